//! A worktree's folder is never the only copy of its work: git and backups have it too, and nothing
//! deletes work that it cannot check.

use super::*;

fn folder(rig: &Rig, session: &Session) -> String {
    let path = rig.data.join("worktrees").join(&session.id);
    path.display().to_string()
}

#[track_caller]
fn on_branch(rig: &Rig, session: &Session, file: &str) -> String {
    rig.sh(&format!("git show agentd/{}:{file}", session.id))
}

#[test]
fn however_a_turn_stops_its_work_is_on_the_branch_and_the_agents_git_is_as_it_was() {
    let rig = project("");
    let work = "echo staged > staged; git add staged; echo done > work";
    let (session, _) = in_worktree(&rig, []);
    session.call(
        "session/update",
        json!({"permissionMode": "bypassPermissions"}),
    );
    play(&rig, &session, [bash(work)]);
    assert_eq!(on_branch(&rig, &session, "work"), "done\n");

    rig.model
        .play([bash("echo failed > work"), http_error(400, "no")]);
    assert_eq!(session.run("Fail.").status(), "failed");
    assert_eq!(on_branch(&rig, &session, "work"), "failed\n");

    rig.model.play(script({
        let mut replies = [bash("echo paused > work")].into_iter();
        move |_| {
            let limited = || http_error(429, "slow down").header("retry-after", "3600");
            replies.next().unwrap_or_else(limited)
        }
    }));
    let turn = session.prompt("Pause.");
    session.wait("turn.paused");
    assert_eq!(on_branch(&rig, &session, "work"), "paused\n");

    rig.write(format!("{}/work", folder(&rig, &session)), "cancelled\n");
    session.call("session/cancel", json!({}));
    assert_eq!(session.finish(&turn).status(), "cancelled");
    assert_eq!(on_branch(&rig, &session, "work"), "cancelled\n");

    let look = format!(
        "cd {}; git status -s; git log --format=%s",
        folder(&rig, &session)
    );
    assert_eq!(rig.sh(&look), "A  staged\n?? work\nStart\n");
}

#[test]
fn a_lost_folder_is_made_again_between_turns_and_within_one() {
    let rig = project("");
    let (session, _) = in_worktree(&rig, [bash("echo first > work")]);
    // A branch that the user is on does not move, and its work is kept all the same.
    rig.sh(&format!("git switch -q agentd/{}", session.id));
    play(&rig, &session, [bash("echo second >> work")]);
    assert_eq!(
        rig.sh("git status -s; cat work; git switch -q main"),
        "first\n"
    );
    let lose = format!("rm -rf {}", folder(&rig, &session));
    rig.sh(&lose);

    let gate = Gate::new();
    rig.model
        .play([after(&gate).bash("echo third >> work"), say("done")]);
    let turn = session.prompt("Go on.");
    gate.reached();
    rig.sh(&lose);
    gate.open();
    assert_has(
        json!(session.finish(&turn).ok().all("session.warning")),
        "made again",
    );

    rig.sh(&lose);
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("work"), "first\nsecond\nthird\n");
    assert_eq!(rig.sh("git for-each-ref refs/agentd refs/heads/agentd"), "");
}

#[test]
fn work_that_cannot_be_checked_is_not_deleted() {
    let faults = [
        ("mv ../project ../away", "mv away project"),
        ("mv .git ../away", "mv away project/.git"),
        (
            "git for-each-ref --format='delete %(refname)' refs/agentd | git update-ref --stdin",
            ":",
        ),
        (
            "git branch -D $(git branch --list --format='%(refname:short)' 'agentd/*')",
            ":",
        ),
    ];
    let rig = project("");
    let (session, _) = in_worktree(&rig, [bash("echo mine > work")]);
    for (fault, repair) in faults {
        rig.sh(fault);
        let client = rig.client();
        let pruned = client.call("session/prune", json!({"before": "2999-01-01T00:00:00Z"}));
        assert_eq!(pruned["sessions"], json!([]), "{fault}");
        let refusal = client.refused("session/delete", json!({"sessionId": session.id}));
        assert_has(refusal, "--force");
        let repairing = rig.program("sh").args(["-c", repair]);
        repairing.cwd(&rig.root).run().ok();
    }
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("work"), "mine\n");
}

#[test]
fn a_backup_brings_work_back_whatever_the_repository_has_lost() {
    const LOSE_DATA: &str = "agentctl daemon stop; rm -rf $AGENTD_HOME";
    const PRUNE: &str = "git worktree prune
        git for-each-ref --format='delete %(refname)' refs/agentd refs/heads/agentd |
            git update-ref --stdin
        git reflog expire --expire=now --all; git gc -q --prune=now";
    const NEW_HISTORY: &str = "rm -rf .git; git init -q; git add -A; git commit -qm Other";
    let losses = [
        (format!("{LOSE_DATA}; {PRUNE}"), true),
        (format!("{LOSE_DATA}; {NEW_HISTORY}"), false),
        (NEW_HISTORY.to_owned(), false),
    ];
    for (loss, has_same_commits) in losses {
        let rig = project("*.csv\n");
        let work = "echo two >> base; printf '\\377\\0' > new; echo 1,2 > results.csv";
        let (session, _) = in_worktree(&rig, [bash(work)]);
        let tip = || rig.sh(&format!("git rev-parse agentd/{}", session.id));
        let before = tip();
        rig.ctl(["backup", "../copy"]).ok();
        rig.sh(&loss);

        rig.ctl(["restore", "../copy"]).ok();
        assert_eq!(tip() == before, has_same_commits, "{loss}");
        assert_eq!(rig.read(folder(&rig, &session) + "/results.csv"), "1,2\n");
        rig.ctl(["session", "apply"]).ok();
        assert_eq!(
            rig.sh("git status -s; cat base"),
            " M base\n?? new\none\ntwo\n"
        );
        assert_eq!(rig.bytes("new"), b"\xff\0");
        rig.sh("git fsck --no-dangling");
    }
}

#[test]
fn a_backup_has_the_files_of_a_repository_inside_a_worktree() {
    let rig = project("");
    let (session, _) = in_worktree(&rig, []);
    let inner = folder(&rig, &session) + "/inner";
    rig.sh(&format!(
        "git init -q {inner}; cd {inner}; echo mine > work; git add -A; git commit -qm Work"
    ));
    rig.ctl(["backup", "../copy"]).ok();
    rig.sh("agentctl daemon stop; rm -rf $AGENTD_HOME");
    rig.ctl(["restore", "../copy"]).ok();
    assert_eq!(rig.read(inner + "/work"), "mine\n");
}

#[test]
fn a_daemon_without_its_database_leaves_worktrees_for_the_restore() {
    let rig = project("*.csv\n");
    let (session, _) = in_worktree(&rig, []);
    rig.ctl(["backup", "../copy"]).ok();
    play(&rig, &session, [bash("echo mine | tee work results.csv")]);
    rig.sh("agentctl daemon stop; rm $AGENTD_HOME/agentd.db*");
    let before = json!({"before": "2999-01-01T00:00:00Z"});
    rig.client().call("session/prune", before);

    rig.ctl(["restore", "../copy"]).ok();
    assert_eq!(rig.read(folder(&rig, &session) + "/results.csv"), "mine\n");
    assert_lacks(rig.ctl(["session", "apply"]).ok().stderr, "was gone");
    assert_eq!(rig.read("work"), "mine\n");
}

#[test]
fn a_restore_leaves_newer_work_as_it_is() {
    let rig = project("");
    let (session, _) = in_worktree(&rig, [bash("echo older > work")]);
    rig.ctl(["backup", "../copy"]).ok();
    play(&rig, &session, [bash("echo newer > work")]);
    rig.sh("agentctl daemon stop; rm -rf $AGENTD_HOME");
    assert_has(rig.ctl(["restore", "../copy"]).ok().stderr, "newer work");
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("work"), "newer\n");
}

#[test]
fn a_backup_has_no_secret_of_a_worktrees_files_or_commits() {
    let rig = project("*.local\n").env("SERVICE_TOKEN", "SECRET-known-1");
    let (session, _) = in_worktree(&rig, []);
    let (earlier, _) = in_worktree(&rig, []);
    let commit = "git add -A; git commit -qm Work";
    rig.sh(&format!(
        "cd {}; echo SECRET > id_rsa; {commit}; rm id_rsa; echo work > work; {commit}
         cd {}; echo SECRET > .env; echo SECRET > .env.local; echo \"key $SERVICE_TOKEN\" > code
         truncate -s 33M dump; echo \"$SERVICE_TOKEN\" >> dump; cp dump dump.local",
        folder(&rig, &earlier),
        folder(&rig, &session),
    ));
    assert_has(
        rig.ctl(["backup", "../copy"]).ok().stderr,
        ".env, .env.local, dump, dump.local",
    );

    let unpacked = rig.sh("git init -q ../look; cd ../look
         for pack in ../copy/data/work/*/*.pack; do git unpack-objects -q < $pack; done
         git cat-file --batch --batch-all-objects | tr -cd '[:print:]\\n'
         grep -rl SECRET ../copy | sed 's/^/SECRET in /'");
    assert_lacks(&unpacked, "SECRET");
    assert_has(&unpacked, "key [REDACTED");
    assert_has(&unpacked, "work\n");
}
