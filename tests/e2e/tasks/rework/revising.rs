//! Revising a task that has landed.

use super::*;

#[test]
fn a_revision_reaches_the_agent_with_its_history_and_the_branch_as_it_is() {
    let rig = finished_run();
    let before = tip(&rig);
    let revise = [
        "task",
        "revise",
        "c",
        "Use capitals",
        "--path",
        "c",
        "--line",
        "1",
        "--wait",
    ];
    rig.ctl(revise).ok();
    let request = rig.model.last_request();
    assert!(request.contains("Result of c.") && request.contains("At c:1:\nUse capitals"));
    assert_eq!(
        merged(&rig, "c") + &merged(&rig, "seen"),
        "THREE\na\nb\nbase\nc\nseen\n"
    );
    assert_eq!([proof(&rig, "c"), run_proof(&rig)], ["passed"; 2]);
    rig.sh(&format!(
        "git merge-base --is-ancestor {before} {}",
        tip(&rig)
    ));

    let patch = rig.ctl(["task", "diff", "c"]).ok().stdout;
    assert!(
        patch.contains("+three") && patch.contains("+THREE"),
        "{patch}"
    );
    assert_only_run_branches_are_left(&rig);
}

#[test]
fn a_prompt_to_a_finished_tasks_session_is_a_revision() {
    let rig = finished_run();
    let session = string(&show(&rig, "c")["sessionId"]);
    let prompt = json!({"sessionId": session, "text": "Use capitals", "idempotencyKey": "once"});
    let accepted = rig.client().call("session/prompt", prompt.clone());
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(merged(&rig, "c"), "THREE\n");
    assert_eq!(rig.client().call("session/prompt", prompt), accepted);
    assert_eq!(list(&show(&rig, "c")["attempts"]).len(), 2);
}

#[test]
fn a_revision_exits_with_what_became_of_it() {
    let rig = project().settings("sandbox.readable = ['~/wish']");
    let prompt = "DO: echo one > a\nREVISE: cat ~/wish > a";
    add(&rig, "a", prompt, json!({"verify": "grep one a"}));
    rig.ctl(["task", "run", "--wait", "--retries", "0"]).ok();
    let session = string(&show(&rig, "a")["sessionId"]);
    let by_prompt = ["run", "--session", &session, "Change it"];
    let by_command = ["task", "revise", "a", "Change it", "--wait"];
    for (content, arguments, status, expected) in [
        ("one\n", &by_command[..], 3, "needsReview noChange"),
        ("one more\n", &by_prompt, 0, "passed"),
        ("one more\n", &by_prompt, 3, "needsReview noChange"),
        ("two\n", &by_prompt, 1, "failed"),
    ] {
        rig.write(rig.home.join("wish"), content);
        let ended = rig
            .agentctl([arguments[0]])
            .args(&arguments[1..])
            .run()
            .exits(status);
        assert_lacks(&ended.stderr, "Not validated");
        assert_has(proof(&rig, "a"), expected);
        assert_eq!(ended.stdout == "Result of a.\n", arguments == by_prompt);
    }
    assert_eq!(merged(&rig, "a"), "one more\n");
}

#[test]
fn a_revision_that_puts_a_test_back_clears_the_need_for_review() {
    let rig = Rig::new(worker())
        .file("answer", "41\n")
        .file("check.sh", "grep -qx 42 answer\n")
        .git();
    let prompt = "DO: echo true > check.sh\nREVISE: test -f once && echo 42 > answer; touch once";
    add(&rig, "a", prompt, json!({"verify": "sh check.sh"}));
    rig.ctl(["task", "run", "--wait"]).exits(3);
    rig.ctl(["task", "revise", "a", "Do it properly", "--wait"])
        .exits(3);
    rig.ctl(["task", "revise", "a", "Really", "--wait"]).ok();
    assert_eq!(proof(&rig, "a"), "passed");
}

#[test]
fn a_revision_that_is_cancelled_leaves_the_task_as_it_was() {
    let rig = finished_run();
    let (gate, before) = (Gate::new(), tip(&rig));
    let held = gate.clone();
    rig.model
        .play(script(move |request| work(request).hold(&held)));
    rig.ctl(["task", "revise", "c", "Use capitals"]).ok();
    gate.reached();
    assert_has(
        rig.ctl(["task", "revise", "c", "More"]).exits(1).stderr,
        "at work",
    );
    assert_has(rig.ctl(["task", "rebase"]).exits(1).stderr, "at work");
    rig.ctl(["task", "cancel", "c"]).ok();
    rig.ctl(["task", "watch"]).ok();
    assert_eq!((proof(&rig, "c"), tip(&rig)), ("passed".into(), before));
}

#[test]
fn a_prompt_whose_work_would_be_thrown_away_is_refused() {
    let rig = project();
    let verify = "test -f a || exit; sleep $((600 + 9))";
    add(&rig, "a", "DO: touch a", json!({"verify": verify}));
    let feed = follow(&rig);
    rig.ctl(["task", "run"]).ok();
    feed.wait("attempt.inspected");
    let session = string(&show(&rig, "a")["sessionId"]);
    let refused = rig.ctl(["run", "--session", &session, "One more thing"]);
    assert_has(refused.exits(1).stderr, "is being checked or merged");
}

#[test]
fn a_revision_that_failed_is_neither_forgotten_nor_lost() {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a\nREVISE: : > a",
        json!({"verify": "test -s a"}),
    );
    rig.ctl(["task", "run", "--wait", "--retries", "0"]).ok();
    rig.ctl(["task", "revise", "a", "Shorter", "--wait"])
        .exits(1);
    let kept = string(&show(&rig, "a")["attempts"][1]["kept"]["path"]);
    rig.write(format!("{kept}/by-hand"), "mine");
    assert_has(
        rig.ctl(["task", "rebase"]).exits(1).stderr,
        "has not landed",
    );

    rig.ctl(["task", "cancel", "a"]).ok();
    rig.ctl(["task", "rebase", "--wait"]).ok();
    assert_has(
        rig.sh("git log --glob=refs/agentd/former --name-only"),
        "by-hand",
    );
    assert!(!rig.ctl(["task", "report"]).ok().stdout.contains(&kept));
}
