//! Submodules in worktrees, and work that is done inside them.

use super::*;

/// A project with the submodule `lib`, which has the submodule `lib/deep`. Their upstreams are
/// gone, so nothing can be fetched.
fn with_submodules(script: impl Into<Script>) -> Rig {
    let rig = Rig::new(script).file("base", "one\n").git();
    rig.sh(
        "add() { git -c protocol.file.allow=always submodule add -q \"$@\"; git commit -qm Sub; }
         for name in deep lib; do
             git init -q ../$name; echo $name > ../$name/$name.txt
             git -C ../$name add .; git -C ../$name commit -qm First
         done
         (cd ../lib; add ../deep deep); add ../lib lib
         git -c protocol.file.allow=always submodule update -q --init --recursive
         rm -rf ../lib ../deep",
    );
    rig
}

fn users_submodules(rig: &Rig) -> String {
    rig.sh("find lib .git/modules -type f | sort | xargs cksum")
}

fn kept_worktree(rig: &Rig, task: &str) -> String {
    string(&show(rig, task)["attempts"][0]["kept"]["path"])
}

fn session_of(rig: &Rig, task: &str) -> String {
    string(&show(rig, task)["attempts"][0]["sessionId"])
}

#[test]
fn a_worktree_has_nested_submodules_in_which_git_works() {
    let rig = with_submodules(worker());
    let before = users_submodules(&rig);
    let work = "DO: cat lib/lib.txt lib/deep/deep.txt > seen; git -C lib/deep log --format=%s >> \
                seen; git status --short >> seen; mkdir lib/__pycache__; touch lib/__pycache__/a";
    let verify = "test -s lib/deep/deep.txt && test ! -e lib/junk && touch lib/junk lib/deep/junk";
    add(&rig, "a", work, json!({"verify": verify}));
    add(&rig, "b", "DO: touch b", json!({"verify": verify}));
    rig.ctl(["task", "run", "--wait", "--retries", "0"]).ok();
    assert_eq!(merged(&rig, "seen"), "lib\ndeep\nFirst\n?? seen\n");
    assert_eq!(
        rig.ctl(["task", "apply", "--json"]).ok().json()["paths"],
        json!(["b", "seen"])
    );
    assert_eq!(users_submodules(&rig), before);
    assert_only_run_branches_are_left(&rig);
}

#[test]
fn a_sandboxed_command_cannot_change_a_submodules_repository() {
    let rig = with_submodules(worker());
    let before = users_submodules(&rig);
    let script = "for file in $(find lib/.git lib/deep/.git -type f); do\n\
                  chmod u+w $file; echo broken > $file; done; touch tried\n";
    rig.write("careless.sh", script);
    let verify = "test -e tried && git -C lib fsck && git -C lib/deep fsck";
    add(&rig, "a", "DO: sh careless.sh", json!({"verify": verify}));
    rig.ctl(["task", "run", "--wait", "--retries", "0"]).ok();
    assert_eq!(users_submodules(&rig), before);
}

#[test]
fn a_submodule_is_at_the_commit_that_the_run_starts_from() {
    let rig = with_submodules(worker());
    rig.sh("cd lib; echo newer > lib.txt; git commit -qam Newer; echo draft > deep/draft");
    add(
        &rig,
        "a",
        "DO: cat lib/lib.txt > a; ls lib/deep >> a",
        json!({}),
    );
    assert_has(
        rig.ctl(["task", "run", "--wait"]).ok().stderr,
        "uncommitted work in submodules is left out (commit it there to take it along): lib\n",
    );
    assert_eq!(merged(&rig, "a"), "newer\ndeep.txt\n");

    add(&rig, "b", "DO: cp lib/lib.txt b", json!({}));
    rig.ctl(["task", "run", "--wait", "--from", "HEAD"]).ok();
    assert_eq!(merged(&rig, "b"), "lib\n");
}

#[test]
fn a_submodule_follows_the_runs_branch() {
    let gate = Gate::new();
    let rig = with_submodules([after(&gate).bash("touch made"), say("done")]);
    let verify = "! git grep -q moved -- base || grep -q newer lib/lib.txt";
    add(&rig, "a", "", json!({"verify": verify}));
    let feed = follow(&rig);
    rig.ctl(["task", "run", "--retries", "0"]).ok();
    gate.reached();
    rig.sh(&format!(
        "(cd lib; echo newer > lib.txt; git commit -qam Newer); echo moved > base
         git commit -qam Moved; git branch -f {}",
        branch(&rig)
    ));
    gate.open();
    assert_eq!(run_ends(&feed), "completed", "{}", show(&rig, "a"));
    assert_eq!(merged(&rig, "base") + &merged(&rig, "made"), "moved\n");
}

#[test]
fn work_in_a_submodule_blocks_its_task_and_is_kept_until_it_is_applied() {
    for (work, file) in [
        ("echo mine > lib/new", "lib/new"),
        ("echo mine > lib/deep/deep.txt", "lib/deep/deep.txt"),
        (
            "(cd lib; echo mine > lib.txt; git commit -qam Mine); git commit -qam Moved",
            "lib/lib.txt",
        ),
    ] {
        let rig = with_submodules(worker());
        rig.sh("git config submodule.lib.ignore all");
        let prompt = format!("DO: touch top; {work}");
        add(&rig, "a", &prompt, json!({"verify": "true"}));
        let ran = rig.ctl(["task", "run", "--wait", "--mode", "bypassPermissions"]);
        assert_has(ran.exits(1).stderr, "has work in the submodule lib");
        assert_eq!(statuses(&rig), "a=blocked");
        let kept = kept_worktree(&rig, "a");
        assert_eq!(rig.read(format!("{kept}/{file}")), "mine\n");

        let session = session_of(&rig, "a");
        let heads = rig.sh("git submodule status --recursive");
        let applied = rig.ctl(["session", "apply", "--json", &session]).ok();
        assert_eq!(applied.json()["paths"], json!(["top", file]));
        assert_eq!(rig.read(file), "mine\n");
        assert_eq!(rig.sh("git submodule status --recursive"), heads);
        assert!(!rig.exists(kept));
    }
}

#[test]
fn work_that_no_merge_can_carry_keeps_a_sessions_worktree() {
    for (prepare, work, refusal) in [
        (
            "git submodule deinit -q -f lib",
            "echo mine > lib/new",
            "is not checked out",
        ),
        (
            "true",
            "cd lib; echo mine > lib.txt; git stash -q",
            "has commits that are not checked out",
        ),
        (
            "true",
            "(cd lib; echo mine > lib.txt; git commit -qam Mine); git submodule update -q",
            "has commits that are not checked out",
        ),
    ] {
        let rig = with_submodules([bash(work), say("done")]);
        rig.sh(prepare);
        let session =
            rig.session_with(json!({"worktree": true, "permissionMode": "bypassPermissions"}));
        session.run("work").ok();
        assert_has(rig.ctl(["session", "apply"]).exits(1).stderr, refusal);
        let refused = rig.ctl(["session", "delete", &session.id]).exits(1);
        assert_has(refused.stderr, "never applied");
        let pruned = rig.ctl(["session", "prune", "--older-than", "0s", "--yes"]);
        assert_lacks(pruned.ok().stdout, "Deleted 1");
        rig.ctl(["session", "delete", "--force", &session.id]).ok();
    }
}

#[test]
fn a_conflict_in_a_submodule_changes_nothing_anywhere() {
    let rig = with_submodules([bash("touch top; echo agent > lib/lib.txt"), say("done")]);
    rig.ctl(["run", "--worktree", "--mode", "auto", "work"])
        .ok();
    rig.write("lib/lib.txt", "user\n");
    let refused = rig.ctl(["session", "apply"]).exits(1);
    assert_has(refused.stdout, "conflicts in 1 file:\n  lib/lib.txt");
    assert!(!rig.exists("top"));
    assert_eq!(rig.read("lib/lib.txt"), "user\n");
}

#[test]
fn a_subagents_work_in_a_submodule_reaches_its_parent() {
    let spawn = call("run_subagent", json!({"task": "write", "worktree": true}));
    let work = bash("echo child > lib/deep/new");
    let rig = with_submodules([spawn, work, say("written"), say("done")]);
    let turn = rig.session().run("delegate").ok();
    assert_has(turn.output(0), "merged into your folder: lib/deep/new");
    assert_eq!(rig.read("lib/deep/new"), "child\n");
}

#[test]
fn a_fork_starts_with_the_work_in_a_submodule() {
    let rig = with_submodules([
        bash("echo first > lib/deep/new"),
        say("done"),
        bash("cp lib/deep/new copy"),
        say("done"),
    ]);
    rig.ctl(["run", "--worktree", "--mode", "auto", "work"])
        .ok();
    let fork = rig.attach(rig.ctl(["session", "fork"]).ok().stdout.trim());
    fork.run("go on").ok();
    fork.call("session/apply", json!({}));
    assert_eq!(
        rig.read("copy") + &rig.read("lib/deep/new"),
        "first\nfirst\n"
    );
}

#[test]
fn a_workflow_that_goes_on_after_a_failure_keeps_the_work_in_a_submodule() {
    let rig = with_submodules([]);
    let template = "steps = [
        { id = 'looks', run = 'touch lib/junk; false', keep_changes = false, on_failure = 'continue' },
        { id = 'works', run = 'echo mine > lib/new', on_failure = 'continue' },
        { id = 'next', run = 'touch next', on_failure = 'continue' },
    ]";
    rig.write(rig.data.join("workflows/w.toml"), template);
    let ran = rig.ctl(["workflow", "run", "w"]);
    assert_has(ran.stdout + &ran.stderr, "has work in the submodule lib");
    let left = rig.sh("cd \"$AGENTD_HOME\"/worktrees/*/lib; ls; cat new");
    assert_eq!(left, "deep\nlib.txt\nnew\nmine\n");
}

#[test]
fn a_submodule_has_its_ignored_files_and_a_new_one_keeps_the_worktree() {
    let rig = with_submodules([bash("cp lib/generated.h lib/results.csv"), say("done")]);
    rig.write(".git/modules/lib/info/exclude", "*.h\n*.csv\n");
    rig.write("lib/generated.h", "generated\n");
    rig.ctl(["run", "--worktree", "--mode", "auto", "work"])
        .ok();
    let applied = rig.ctl(["session", "apply", "--json"]).ok();
    assert_eq!(applied.json()["ignored"], json!(["lib/results.csv"]));
    let kept = rig.sh("cat \"$AGENTD_HOME\"/worktrees/*/lib/results.csv");
    assert_eq!(kept, "generated\n");
}

#[test]
fn work_in_a_submodule_outlasts_the_worktrees_folder() {
    let rig = with_submodules([bash("echo more >> lib/deep/deep.txt"), say("done")]);
    let session = rig.session_with(json!({"permissionMode": "auto", "worktree": true}));
    session.run("work").ok();
    rig.sh("rm -rf $AGENTD_HOME/worktrees");
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("lib/deep/deep.txt"), "deep\nmore\n");
    assert_eq!(rig.sh("git -C lib/deep for-each-ref refs/agentd"), "");
}
