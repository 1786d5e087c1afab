//! A run's report, and verifying its branch.

use super::*;

#[test]
fn the_report_puts_what_needs_the_user_first() {
    let rig = Rig::new(worker()).file("check.sh", "false\n").git();
    add(
        &rig,
        "good",
        "DO: seq 3 > good",
        json!({"verify": "test -s good"}),
    );
    add(
        &rig,
        "cheat",
        "DO: echo true > check.sh",
        json!({"verify": "sh check.sh"}),
    );
    add(
        &rig,
        "bad",
        "DO: touch bad",
        json!({"verify": "echo it is empty; test -s bad"}),
    );
    rig.ctl(["task", "run", "--wait", "--retries", "0"])
        .exits(1);

    let page = rig.ctl(["task", "report"]).ok().stdout;
    let (needs, tasks) = page.split_once("\nTasks\n").unwrap();
    assert_has(needs, "cheat: completed, needs review (checkChanged)");
    assert_has(needs, "only with the agent's changes to check.sh");
    assert_has(needs, "bad: failed: its check");
    assert!(!needs.contains("good:"), "{needs}");
    for line in [
        "Result of good.",
        "failed before, passes: test -s good",
        "A good +3 -0",
        "1 attempt",
    ] {
        assert_has(tasks, line);
    }
    let report = rig.client().call("run/report", json!({"cwd": rig.project}));
    assert_eq!(report["commit"], tip(&rig));
    assert!(report["tasks"][0]["usage"]["outputTokens"].as_u64() > Some(0));
    assert_eq!(report["tasks"][1]["checks"][0]["withOriginals"], "fail");
}

#[test]
fn verifying_repeats_the_checks_on_the_branch_as_it_is_with_no_model() {
    let rig = finished_run();
    let calls = rig.model.requests().len();
    assert_has(rig.ctl(["task", "verify"]).ok().stdout, "passes: test -s c");

    let (branch, good) = (branch(&rig), tip(&rig));
    rig.sh(&format!(
        "git switch -q {branch}; git rm -q a; git commit -qm mine; git switch -q main"
    ));
    assert_has(rig.ctl(["task", "report"]).ok().stdout, "has moved since");
    assert_has(
        rig.ctl(["task", "verify"]).exits(1).stdout,
        "fails: test -s a",
    );
    assert_eq!(
        [proof(&rig, "a"), proof(&rig, "c"), run_proof(&rig)],
        ["failed", "passed", "failed"]
    );
    assert_has(
        rig.ctl(["task", "drop", "c"]).exits(1).stderr,
        "commits that no task",
    );

    rig.sh(&format!("git branch -f {branch} {good}"));
    rig.ctl(["task", "verify"]).ok();
    assert_eq!([proof(&rig, "a"), run_proof(&rig)], ["passed"; 2]);
    assert_eq!(rig.model.requests().len(), calls);
    assert_only_run_branches_are_left(&rig);
}

#[test]
fn verifying_trusts_no_earlier_verdict() {
    let rig = project()
        .file("../home/service-is-up", "")
        .settings("sandbox.readable = ['~/service-is-up']");
    add(
        &rig,
        "a",
        "DO: touch a",
        json!({"verify": "test -f a -a -f ~/service-is-up"}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.sh("rm ~/service-is-up");
    rig.ctl(["task", "verify"]).exits(1);
}
