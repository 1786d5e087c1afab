//! Dropping a task and rebasing a run, which both build its branch again.

use super::*;

#[test]
fn work_that_would_stay_on_a_branch_is_not_called_dropped() {
    let rig = finished_run();
    let first = string(&show(&rig, "a")["runId"]);
    add(&rig, "later", "DO: cp b later", json!({"dependsOn": ["b"]}));
    rig.ctl(["task", "run", "--wait"]).ok();
    assert_has(
        rig.ctl(["task", "drop", "a"]).exits(1).stderr,
        "of a later run",
    );

    rig.ctl(["task", "apply", "--commits", &first]).ok();
    rig.ctl(["task", "rebase", "--wait", &first]).ok();
    assert_has(rig.ctl(["task", "drop", "c"]).exits(1).stderr, "git revert");
}

#[test]
fn what_was_applied_still_counts_as_applied_after_a_rebase() {
    let rig = finished_run();
    rig.ctl(["task", "apply"]).ok();
    rig.sh("touch later; git add later; git commit -qm Later");
    rig.ctl(["task", "rebase", "--wait"]).ok();
    rig.ctl(["task", "revise", "c", "Use capitals", "--wait"])
        .ok();
    rig.ctl(["task", "drop", "b", "--wait"]).ok();
    rig.ctl(["task", "apply"]).ok();
    assert_eq!(rig.sh("ls | xargs; cat c"), "a base c later seen\nTHREE\n");
}

#[test]
fn a_rebase_that_was_cancelled_can_be_resumed() {
    let rig = finished_run();
    rig.sh("echo mine > c; git add c; git commit -qm Mine");
    let gate = Gate::new();
    let held = gate.clone();
    rig.model
        .play(script(move |request| work(request).hold(&held)));
    rig.ctl(["task", "rebase"]).ok();
    gate.reached();
    rig.ctl(["task", "cancel", "--run"]).ok();
    assert_has(rig.ctl(["task", "apply"]).exits(1).stderr, "resume it");
    gate.open();
    rig.ctl(["task", "resume"]).ok();
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(
        (files(&rig), merged(&rig, "c")),
        ("a b base c\n".into(), "both\n".into())
    );
}

#[test]
fn dropping_a_task_does_again_what_depended_on_it_and_loses_no_commit() {
    let rig = finished_run();
    let before = tip(&rig);
    rig.ctl(["task", "apply"]).ok();
    let calls = rig.model.requests().len();
    assert_has(
        rig.ctl(["task", "drop", "a", "--wait"]).ok().stdout,
        "done again:\nb ",
    );
    assert_eq!(statuses(&rig), "a=skipped b=completed c=completed");
    assert_eq!(
        (files(&rig), merged(&rig, "b")),
        ("b base c\n".into(), "alone\n".into())
    );
    assert_eq!(run_proof(&rig), "passed");
    let later = rig.model.requests().split_off(calls);
    assert!(later.iter().all(|request| request.contains("# Task: b")));
    assert_is_kept(&rig, &before);

    rig.ctl(["task", "apply"]).ok();
    assert_eq!(rig.sh("ls | xargs; cat b"), "b base c\nalone\n");
}

#[test]
fn a_rebase_gives_conflicts_to_the_agents_and_the_run_applies_as_commits() {
    let rig = finished_run();
    let before = tip(&rig);
    rig.sh("echo mine > c; git add c; git commit -qm Mine");
    assert_has(
        rig.ctl(["task", "apply"]).exits(1).stderr,
        "agentctl task rebase",
    );
    rig.ctl(["task", "rebase", "--wait"]).ok();
    assert_eq!(
        (merged(&rig, "c"), run_proof(&rig)),
        ("both\n".into(), "passed".into())
    );
    assert_is_kept(&rig, &before);

    rig.write("scratch", "not committed");
    assert_has(
        rig.ctl(["task", "apply", "--commits"]).ok().stdout,
        "Added 3 commits",
    );
    assert_eq!(
        rig.sh("git log --format=%s | xargs; git status --short"),
        "c b a Mine Start\n?? scratch\n"
    );
    let message = rig.sh("git log -1 --format=%B HEAD~2");
    assert!(
        message.starts_with("a\n\nResult of a.\n\nAgentd-Task: "),
        "{message}"
    );
}

#[test]
fn a_revision_that_builds_on_later_work_lands_again_after_that_work() {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a\nREVISE: echo three >> a",
        json!({"verify": "grep one a"}),
    );
    add(
        &rig,
        "b",
        "DO: echo two >> a",
        json!({"verify": "grep two a", "dependsOn": ["a"]}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.ctl(["task", "revise", "a", "Count on", "--wait"]).ok();
    let calls = rig.model.requests().len();
    for name in ["later", "latest"] {
        rig.sh(&format!(
            "touch {name}; git add {name}; git commit -qm {name}"
        ));
        rig.ctl(["task", "rebase", "--wait"]).ok();
        assert_eq!(
            (merged(&rig, "a"), rig.model.requests().len()),
            ("one\ntwo\nthree\n".into(), calls)
        );
        let subjects = rig.sh(&format!("git log --format=%s main..{}", branch(&rig)));
        assert_eq!(subjects, "Revise: a\nb\na\n");
    }
}

#[test]
fn a_rebase_holds_later_work_back_while_a_conflict_before_it_is_resolved() {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a\nREVISE: echo three >> a",
        json!({"verify": "grep one a"}),
    );
    add(
        &rig,
        "b",
        "DO: echo two >> a; echo b > c\nRESOLVE: echo both > c",
        json!({"verify": "grep two a", "dependsOn": ["a"]}),
    );
    add(
        &rig,
        "d",
        "DO: touch d",
        json!({"verify": "grep two a && ls d", "dependsOn": ["b"]}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.ctl(["task", "revise", "a", "Count on", "--wait"]).ok();

    rig.sh("echo mine > c; git add c; git commit -qm Mine");
    rig.ctl(["task", "rebase", "--wait"]).ok();
    assert_eq!(
        merged(&rig, "a") + &merged(&rig, "c"),
        "one\ntwo\nthree\nboth\n"
    );
    let subjects = rig.sh(&format!("git log --format=%s main..{}", branch(&rig)));
    assert_eq!(subjects, "Revise: a\nd\nb\na\n");
    rig.ctl(["task", "apply", "--commits"]).ok();
    assert_eq!(rig.sh("git log -4 --format=%s"), subjects);
}

#[test]
fn uncommitted_work_that_a_run_began_with_stays_uncommitted() {
    let rig = project().file("draft", "mine\n");
    add(
        &rig,
        "a",
        "DO: cp draft a",
        json!({"verify": "cmp draft a"}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.sh("touch later; git add later; git commit -qm Later");
    rig.ctl(["task", "rebase", "--wait"]).ok();
    rig.ctl(["task", "apply", "--commits"]).ok();
    assert_eq!(
        rig.sh("git log --format=%s | xargs; git status --short"),
        "a Later Start\n?? draft\n"
    );
}
