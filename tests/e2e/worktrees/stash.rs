//! A worktree has a stash of its own, and cannot touch the user's.

use super::*;

/// The user has two entries, and the agent may run any git command.
fn with_users_stash() -> Rig {
    let rig = project("").settings("permissions.allow = ['Bash(git *)', 'Grant(git: git *)']");
    rig.sh("for n in 1 2; do echo draft-$n > base; git stash -q; done");
    rig
}

#[test]
fn an_agent_stashes_and_pops_only_its_own_changes() {
    for users_repository in ["true", "git pack-refs --all"] {
        let rig = with_users_stash();
        rig.sh(users_repository);
        let users_entries = rig.sh("git stash list --format=%H");
        let (_session, turn) = in_worktree(
            &rig,
            [
                bash("git stash pop"),
                bash("echo mine > base"),
                bash("git stash -q"),
                bash("cat base; git stash list | wc -l"),
                bash("git stash pop -q"),
                bash("git stash clear"),
                bash("git switch -qc topic && git commit -qam mine"),
                bash("git prune --expire=now"),
            ],
        );
        assert_eq!(turn.tool(0)["status"], "error");
        assert_eq!(succeeded(&turn, 3), "one\n1\n");
        succeeded(&turn, 7);
        assert_eq!(rig.sh("git show topic:base"), "mine\n");
        assert_eq!(rig.sh("git stash list --format=%H"), users_entries);
        assert_eq!(
            rig.sh("git show stash@{0}:base stash@{1}:base"),
            "draft-2\ndraft-1\n"
        );
    }
}

#[test]
fn what_an_agent_leaves_in_its_stash_outlasts_the_worktree() {
    let rig = with_users_stash();
    let (session, turn) = in_worktree(&rig, [bash("echo mine > base"), bash("git stash -q")]);
    let warning = string(&turn.all("session.warning")[0]["message"]);
    session.call("session/delete", json!({}));
    rig.sh("git gc -q --prune=now");
    rig.sh(warning.split('`').nth(1).unwrap());
    assert_eq!(rig.read("base"), "mine\n");
}

#[test]
fn collecting_garbage_does_not_make_the_agents_stash_the_users() {
    let rig = with_users_stash();
    let users_entries = rig.sh("git stash list --format=%H");
    let calls = [
        bash("echo mine > base"),
        bash("git stash -q"),
        bash("git gc -q"),
    ];
    let (_session, turn) = in_worktree(&rig, calls);
    succeeded(&turn, 2);
    assert_eq!(rig.sh("git stash list --format=%H"), users_entries);
    rig.sh("! grep -s refs/stash .git/packed-refs");
}

#[test]
fn the_stash_is_private_without_a_sandbox_too() {
    let rig = with_users_stash();
    let session =
        rig.session_with(json!({"permissionMode": "bypassPermissions", "worktree": true}));
    let turn = play(
        &rig,
        &session,
        [bash("git stash clear; git stash list | wc -l")],
    );
    assert_eq!(succeeded(&turn, 0), "0\n");
    assert_eq!(rig.sh("git stash list | wc -l"), "2\n");
}
