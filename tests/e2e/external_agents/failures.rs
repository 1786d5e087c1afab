//! Agents that misbehave, reach a limit or lose their login, and the ends of their processes.

use super::*;

/// It leaves a process with another Unix session and another environment behind, and then waits.
const LONG_COMMAND: &str = "run env -i HOME=\"$HOME\" setsid sleep 7002 & sleep 7003";

fn assert_nothing_runs(rig: &Rig) {
    eventually("the agent's processes end", || {
        rig.processes("sleep 700").is_empty() && rig.processes("scripted.py").is_empty()
    });
}

#[test]
fn an_agent_that_hangs_dies_or_prints_junk_fails_its_own_attempt_alone() {
    let rig = project()
        .settings(&scripted_agent("hasty", &[]))
        .settings("external_agents.hasty.timeout = 5");
    let rows = [
        ("hang", "hasty", "hangs: it sent nothing for 5 seconds"),
        ("die", "fake", "ended before it had answered (exit"),
        ("junk", "fake", "over 50 lines of something else"),
        ("line", "fake", "a line of over 16 MiB"),
        ("babble", "fake", "over 8 MiB of text"),
        ("nag", "fake", "it does not read its input"),
    ];
    for (how, agent, _) in rows {
        add_task(&rig, how, agent, &acts([how]), "true");
    }
    add_task(
        &rig,
        "fine",
        "fake",
        &acts(["write made", "say Done."]),
        "test -f made",
    );
    rig.ctl(["task", "run", "-j", "2"]).ok();
    assert_eq!(run_ends(&rig), "failed");

    for (how, _, expected) in rows {
        assert_eq!(task(&rig, how)["status"], "failed");
        assert_has(&task(&rig, how)["reason"], expected);
    }
    assert_has(&task(&rig, "hang")["reason"], "my last words");
    assert_has(&task(&rig, "die")["reason"], "my last words");
    assert_has(&task(&rig, "junk")["reason"], "not json");
    assert_eq!(merged(&rig, "made"), "new\n");
    assert_nothing_runs(&rig);
}

#[test]
fn the_limits_on_steps_and_time_hold() {
    let rig = project();
    let steps = acts(["run touch 1", "run touch 2", "run touch 3", "say Done."]);
    let ran = rig.ctl([
        "run",
        "--agent",
        "fake",
        "--mode",
        "auto",
        "--max-steps",
        "2",
        &steps,
    ]);
    assert_has(ran.exits(1).stderr, "all of its 2 steps");
    assert!(rig.exists("2") && !rig.exists("3"));

    add_task(&rig, "slow", "fake", &acts([LONG_COMMAND]), "true");
    rig.ctl(["task", "run", "--wait", "--timeout", "2"])
        .exits(1);
    assert_has(&task(&rig, "slow")["reason"], "all of its 2 seconds");
    assert_nothing_runs(&rig);
}

#[test]
fn a_cancel_ends_the_whole_process_tree() {
    let rig = project();
    let session = session(&rig, "fake", "auto");
    let turn = session.prompt(&acts([LONG_COMMAND]));
    eventually("the command runs", || rig.processes("sleep 7002").len() > 1);
    session.call("session/cancel", json!({}));

    let turn = session.finish(&turn);
    assert_eq!(
        (turn.status(), &turn.tool(0)["status"]),
        ("cancelled", &json!("interrupted"))
    );
    assert_eq!(turn.finished["usage"]["unreported"], true);
    assert_nothing_runs(&rig);
}

#[test]
fn after_a_crash_the_session_is_loaded_or_begun_again_and_told_what_was_cut_short() {
    let rig = project().settings(&scripted_agent("forgetful", &["--forgetful"]));
    let rows = [
        (
            "fake",
            "auto",
            "In a loaded session",
            "its outcome is unknown",
        ),
        (
            "forgetful",
            "auto",
            "In a new session",
            "its outcome is unknown",
        ),
        (
            "fake",
            "default",
            "In a loaded session",
            "it waited for approval",
        ),
    ];
    let turns = rows.map(|(agent, mode, ..)| {
        let session = session(&rig, agent, mode);
        let turn = session.prompt(&format!("The goal.{}", acts([LONG_COMMAND])));
        session.wait(if mode == "auto" {
            "tool.started"
        } else {
            "approval.requested"
        });
        (session.id.clone(), turn)
    });
    rig.restart();

    for ((session, turn), (.., start, outcome)) in turns.iter().zip(rows) {
        let turn = rig.attach(session).finish(turn).ok();
        assert_eq!(turn.tool(0)["status"], "interrupted");
        for part in [start, outcome, "The goal.", "The daemon was restarted"] {
            assert_has(turn.answer(), part);
        }
    }
    assert_eq!(
        rig.client().call("approval/list", json!({}))["approvals"],
        json!([])
    );
    assert_nothing_runs(&rig);
}

#[test]
fn a_usage_limit_or_a_lost_login_pauses_the_run() {
    let rig = project()
        .settings(&scripted_agent("locked", &["--login"]))
        .settings("external_agents.locked.login = ['~/.scripted/login']")
        .file("../limited", "");
    let limit = format!("limit {}", rig.root.join("limited").display());
    add_task(
        &rig,
        "a",
        "fake",
        &acts([&limit, "write a", "say Done."]),
        "test -f a",
    );
    let feed = follow_tasks(&rig);
    let cause =
        || feed.wait_for("an outage", |event| event["outage"].is_object())["outage"].clone();

    rig.ctl(["task", "run"]).ok();
    assert_eq!(cause()["cause"], "quota");
    let paused = rig
        .attach(&string(&task(&rig, "a")["sessionId"]))
        .wait("turn.paused");
    assert_has(&paused["until"], "2099-01-01");

    add_task(
        &rig,
        "b",
        "locked",
        &acts(["write b", "say Done."]),
        "test -f b",
    );
    rig.sh("rm ../limited");
    rig.ctl(["task", "resume"]).ok();
    assert_eq!(run_ends(&rig), "completed");

    let running = rig.agentctl(["task", "run", "b", "--wait"]).spawn();
    running.wait_stderr("The agent locked is not signed in");
    rig.write("../home/.scripted/login", "made up");
    rig.ctl(["task", "resume"]).ok();
    running.finish().ok();
    assert_eq!(merged(&rig, "b"), "new\n");
}

#[test]
fn work_falls_back_from_agent_to_agent_to_model_and_from_a_model_to_an_agent() {
    let rig = project()
        .settings(&scripted_agent("locked", &["--login"]))
        .settings("routing.fallback = ['agent:locked', 'scripted/coder']");
    rig.model.play([say("The model has finished.")]);
    let prompt = acts(["say I began.", "write half", "limit /"]);
    let turn = session(&rig, "fake", "auto").run(&prompt).ok();

    assert_eq!(turn.answer(), "The model has finished.");
    let selected = turn.all("model.selected").into_iter();
    let names: Vec<_> = selected.map(|event| string(&event["model"])).collect();
    assert_eq!(names, ["agent:fake", "agent:locked", "scripted/coder"]);
    assert_has(rig.model.request(0).text(), "I began.");
    assert_has(rig.model.request(0).news(), "# Files changed\n- half");

    let rig = project().settings("routing.fallback = ['agent:fake']");
    rig.model.play(script(|_| {
        http_error(429, "slow down").header("retry-after", "3600")
    }));
    let turn = rig
        .session_in("auto")
        .run(&acts(["say The agent has finished."]))
        .ok();
    assert_eq!(turn.answer(), "The agent has finished.\n");
}
