//! Deny rules hold for what git has stored, and for snapshots of uncommitted work.

use super::*;

fn with_denied_files() -> Rig {
    let rig = rig()
        .settings("permissions.deny = ['Read(plans/**)', 'Read(*.private)']")
        .file("a.txt", "first\n")
        .file("plans/my plän.txt", "HIDDEN old\nHIDDEN too\n")
        .file("src/b.private", "HIDDEN old\n")
        .file("z.txt", "last\n")
        .git();
    rig.sh("for f in plans/* src/*; do echo HIDDEN new >> \"$f\"; done; echo changed >> z.txt");
    rig
}

#[test]
fn gits_diffs_leave_out_denied_files() {
    let rig = with_denied_files();
    let session = rig.session_in("auto");
    for command in [
        "git diff",
        "git show --color=always --no-prefix",
        "git log -p --graph",
        "git diff --word-diff",
        "git log -p --oneline | cat; echo last",
    ] {
        let turn = play(&rig, &session, [bash(command)]);
        assert_has(turn.output(0), "The diff of plans/my plän.txt is left out");
        assert_has(turn.output(0), "last");
    }
    let saved = play(
        &rig,
        &session,
        [bash("git show > all.patch"), read("all.patch")],
    );
    assert_has(saved.output(1), "+last");
    assert_lacks(sent(&rig), "HIDDEN");
    assert_lacks(json!(session.seen()), "HIDDEN");
}

#[test]
fn a_review_and_its_snapshot_leave_out_denied_files() {
    let rig = with_denied_files();
    rig.sh("git commit -qam second; echo HIDDEN staged >> src/b.private; git add -A");
    rig.write("c.private", "HIDDEN untracked\n");
    rig.model.play(script(|_| say(r#"{"findings": []}"#)));
    let ran = rig.ctl(["workflow", "run", "review", "base=HEAD~"]).ok();
    assert_has(
        ran.stderr,
        "denies reading is left out: src/b.private, c.private",
    );
    assert_has(sent(&rig), "+changed");
    assert_lacks(sent(&rig), "HIDDEN");
    assert_lacks(rig.ctl(["workflow", "report"]).ok().stdout, "HIDDEN");

    rig.ctl(["run", "--worktree", "Look around"]).ok();
    let stored = rig.sh("git log -p --all");
    assert_lacks(&stored, "HIDDEN staged");
    assert_lacks(&stored, "HIDDEN untracked");
    assert_has(rig.sh("git diff --cached"), "HIDDEN staged");
}

#[test]
fn applying_work_puts_no_denied_file_into_gits_store() {
    let rig = with_denied_files();
    rig.write("c.private", "HIDDEN untracked\n");
    rig.write(
        rig.data.join("workflows/w.toml"),
        "[[steps]]\nid = 'a'\nrun = 'echo more >> a.txt'",
    );
    rig.ctl(["workflow", "run", "w"]).ok();
    rig.ctl(["task", "apply"]).ok();
    rig.ctl(["task", "apply", "--commits"]).ok();
    rig.model.play([bash("echo new > new.txt"), say("done")]);
    rig.ctl(["run", "--worktree", "--mode", "auto", "Add a file"])
        .ok();
    rig.ctl(["session", "apply"]).ok();

    assert_eq!(
        rig.read("a.txt") + &rig.read("new.txt"),
        "first\nmore\nnew\n"
    );
    assert_has(rig.read("src/b.private"), "HIDDEN new");
    let stored = rig.sh("git cat-file --batch-all-objects --batch | grep -a HIDDEN");
    assert_lacks(&stored, "HIDDEN new");
    assert_lacks(&stored, "HIDDEN untracked");
}

#[test]
fn a_denied_file_cannot_be_read_by_its_hash() {
    let rig = with_denied_files();
    let hash = |file: &str| {
        rig.sh(&format!("git rev-parse HEAD:{file}"))
            .trim()
            .to_owned()
    };
    rig.sh("git commit -qam second");
    let earlier = hash("src/b.private");
    rig.sh("echo HIDDEN third >> src/b.private; git commit -qam third");
    let latest = hash("src/b.private");

    let session = rig.session_in("auto");
    for command in [
        format!("git show {latest}"),
        format!("cd src && git cat-file -p {} | head", &earlier[..7]),
        format!("git diff {} {earlier} | tail", hash("a.txt")),
        "git cat-file --batch-all-objects --batch".to_owned(),
    ] {
        let turn = play(&rig, &session, [bash(&command)]);
        assert_eq!(turn.tool(0)["status"], "denied", "{command}");
    }
    let allowed = format!(
        "git show {} && git show -s $(git rev-parse HEAD)",
        hash("a.txt")
    );
    assert_has(play(&rig, &session, [bash(&allowed)]).output(0), "first");
    assert_lacks(sent(&rig), "HIDDEN");
}

#[test]
fn a_pipe_cannot_cut_the_header_off_a_denied_files_diff() {
    let rig = with_denied_files();
    let session = rig.session_in("auto");
    let refused = "a rule denies reading, and the pipe";
    for (command, expected) in [
        ("git diff | tail -n 12", refused),
        ("git --no-pager show HEAD 2>&1 | grep '^+'", refused),
        ("cd src && git diff -- . | tail -n 2", refused),
        ("git log -p | head -n 99 | sed 1,20d", refused),
        ("git diff | head -n 1000", "+changed"),
        ("git diff -U0 HEAD -- z.txt | tail -n 1", "+changed"),
        ("git diff --stat | tail -n 1", "3 files changed"),
        ("git show HEAD:a.txt | sed -n 1p", "first"),
        ("git log --format=%H | grep -c .", "1"),
    ] {
        assert_has(play(&rig, &session, [bash(command)]).output(0), expected);
    }
    assert_lacks(sent(&rig), "HIDDEN");
}
