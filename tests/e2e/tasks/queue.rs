//! Batches in the merge queue, and the repair of a check that a later task has broken.

use super::*;

fn events(feed: &Feed, kind: &str) -> Vec<Value> {
    let mut events = feed.seen();
    events.retain(|event| event["type"] == kind);
    events
}

/// Three tasks in a row. The second removes the file that the first one's check wants.
fn chain_with_a_break(fix: &str) -> Rig {
    let rig = project();
    add(&rig, "first", "DO: touch a", json!({"verify": "test -f a"}));
    let breaking = format!("DO: mv a b\nFIX: {fix}");
    let second = json!({"verify": "test -f b", "dependsOn": ["first"]});
    add(&rig, "second", &breaking, second);
    let third = json!({"verify": "test -f c", "dependsOn": ["second"]});
    add(&rig, "third", "DO: touch c", third);
    rig
}

#[test]
fn a_break_on_the_last_commit_goes_back_to_the_agent_that_caused_it() {
    let rig = chain_with_a_break("touch a");
    let ran = rig.ctl(["task", "run", "--wait"]).ok();
    assert_has(ran.stderr, "second second: broke a check: test -f a");
    assert_eq!(run_proof(&rig), "passed");
    assert_eq!(merged(&rig, "a"), "");
    let request = rig.model.last_request();
    assert!(request.contains("# Task: second") && request.contains("Result of second."));
    assert_only_run_branches_are_left(&rig);

    rig.ctl(["task", "apply", "--commits"]).ok();
    assert_eq!(
        rig.sh("git log --format=%s; ls"),
        "third\nsecond\nfirst\nStart\na\nb\nbase\nc\n"
    );
}

#[test]
fn a_repair_that_does_not_succeed_fails_the_run_and_names_the_task() {
    let rig = chain_with_a_break("true");
    let ran = rig
        .ctl(["task", "run", "--wait", "--retries", "1"])
        .exits(1);
    let reason = "task second (second) broke the check `test -f a` of first";
    assert_has(ran.stderr, reason);
    assert_eq!(
        statuses(&rig),
        "first=completed second=failed third=completed"
    );
    assert_eq!([proof(&rig, "first"), run_proof(&rig)], ["failed"; 2]);
    assert_has(rig.ctl(["task", "report"]).ok().stdout, reason);

    rig.ctl(["task", "drop", "second", "--wait"]).ok();
    assert_eq!([proof(&rig, "first"), run_proof(&rig)], ["passed"; 2]);
}

#[test]
fn a_repair_that_undoes_its_task_has_not_passed() {
    let rig = project().settings("validate.command = 'true'");
    add(&rig, "a", "DO: touch a", json!({"verify": "test -f a"}));
    add(
        &rig,
        "b",
        "DO: mv a b\nFIX: mv b a",
        json!({"dependsOn": ["a"]}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    assert_eq!(
        [proof(&rig, "b"), run_proof(&rig)],
        ["unverified noChange", "unverified"]
    );
}

#[test]
fn no_task_is_blamed_for_a_change_outside_the_repository() {
    let rig = project()
        .file("../home/state/service", "")
        .settings("sandbox.readable = ['~/state']");
    add(
        &rig,
        "a",
        "DO: touch a",
        json!({"verify": "test -f a -a -f ~/state/service"}),
    );
    add(&rig, "b", "DO: touch b", json!({"dependsOn": ["a"]}));
    let gate = Gate::new();
    let held = gate.clone();
    rig.model.play(script(move |request| {
        if request.contains("# Task: b") {
            work(request).hold(&held)
        } else {
            work(request)
        }
    }));
    rig.ctl(["task", "run"]).ok();
    gate.reached();
    rig.sh("rm ~/state/service");
    gate.open();
    assert_has(
        rig.ctl(["task", "watch"]).exits(1).stderr,
        "outside the repository",
    );
    assert_eq!(list(&show(&rig, "b")["attempts"]).len(), 1);

    rig.sh("touch ~/state/service");
    rig.ctl(["task", "resume"]).ok();
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(proof(&rig, "a"), "passed");
}

#[test]
fn waiting_results_land_as_one_batch_which_is_bisected_when_it_fails() {
    // A check on `slow` and `lead` together waits, so that the others gather behind that batch.
    let rig = project()
        .file("../home/state/other", "")
        .settings("sandbox.readable = ['~/state']");
    let go = rig.home.join("state/go");
    let hold = format!(
        "until ! test -f lead -a -f slow || test -f {}; do sleep 0.1; done",
        go.display()
    );
    add(&rig, "lead", "DO: touch lead", json!({}));
    add(&rig, "slow", "DO: touch slow", json!({"verify": hold}));
    let names = ["a", "b", "c", "d"];
    for name in names {
        let verify = "test ! -f b || test ! -f c || test -f glue";
        let prompt = format!("DO: touch {name}\nFIX: touch glue");
        add(&rig, name, &prompt, json!({"verify": verify}));
    }
    let (begun, second, rest) = (Gate::new(), Gate::new(), Gate::new());
    let gates = (begun.clone(), second.clone(), rest.clone());
    rig.model.play(script(move |request| {
        work(request).hold(match request.step() {
            0 => &gates.0,
            _ if request.contains("# Task: lead") => &gates.0,
            _ if request.contains("# Task: slow") => &gates.1,
            _ => &gates.2,
        })
    }));
    let feed = follow(&rig);
    rig.ctl(["task", "run", "-j", "6"]).ok();
    begun.reached_by(6);
    begun.open();
    feed.wait("attempt.finished");
    second.open();
    feed.wait("batch.formed");
    rest.open();
    for _ in names {
        feed.wait("attempt.queued");
    }
    rig.write(&go, "");
    assert_eq!(run_ends(&feed), "completed");

    assert_eq!(list(&events(&feed, "batch.formed")[2]["members"]).len(), 4);
    let mut failures = events(&feed, "attempt.checked");
    failures.retain(|event| event["check"]["verdict"] == "fail");
    let blamed = string(&show(&rig, &string(&failures[0]["taskId"]))["name"]);
    assert!(
        failures.len() == 1 && ["b", "c"].contains(&blamed.as_str()),
        "{failures:?}"
    );
    assert_eq!(merged(&rig, "glue"), "");
    assert_eq!(
        rig.sh(&format!("git rev-list --count main..{}", branch(&rig))),
        "6\n"
    );

    // The four tasks have one check, which has run on each commit once, or twice if it failed.
    let mut runs = std::collections::HashMap::<String, usize>::new();
    let withdrawn: Vec<_> = events(&feed, "assessment.finished")
        .into_iter()
        .filter(|event| event["check"]["verdict"] != "pass")
        .map(|event| event["assessmentId"].clone())
        .collect();
    for started in events(&feed, "assessment.started") {
        if !withdrawn.contains(&started["assessmentId"]) {
            *runs
                .entry(format!("{} {}", started["commit"], started["subject"]))
                .or_default() += 1;
        }
    }
    assert!(runs.values().all(|passes| *passes == 1), "{runs:?}");
}

#[test]
fn a_crash_at_each_stage_of_a_repair_loses_nothing() {
    for stage in [
        "assessment.started",
        "batch.formed",
        "attempt.merging",
        "task.reopened",
    ] {
        let rig = chain_with_a_break("touch a");
        let feed = follow(&rig);
        rig.ctl(["task", "run"]).ok();
        feed.wait(stage);
        rig.restart();
        rig.ctl(["task", "watch"]).ok();
        assert_eq!(run_proof(&rig), "passed", "{stage}");
        assert_eq!(
            rig.sh(&format!("git rev-list --count main..{}", branch(&rig))),
            "4\n"
        );
        assert_only_run_branches_are_left(&rig);
    }
}
