//! An agent's work as the events of a session and the tasks of a run.

use super::*;

#[test]
fn an_agents_words_calls_plan_and_usage_are_events_and_its_turn_can_be_undone() {
    let rig = project();
    let session = session(&rig, "fake", "auto");
    let script = [
        "plan Write it",
        "say First.",
        "write made",
        "run exit 3",
        "spend 0.25",
        "say Done.",
    ];
    let turn = session.run(&acts(script)).ok();

    assert_eq!(turn.answer(), "Done.\n");
    assert_eq!(
        turn.all("todos.updated")[0]["todos"][0]["content"],
        "Write it"
    );
    let started = turn.all("tool.started");
    assert_eq!(
        (&started[0]["kind"], &started[0]["path"]),
        (&json!("edit"), &json!("made"))
    );
    assert_eq!(started[1]["title"], "bash exit 3");
    assert_has(&turn.tool(0)["changes"][0]["diff"], "+new");
    assert_eq!(
        (&turn.tool(1)["status"], &turn.tool(1)["exitCode"]),
        (&json!("error"), &json!(3))
    );
    let usage = json!({"inputTokens": 100, "outputTokens": 5, "cacheReadTokens": 30, "cost": 0.25});
    assert_eq!(turn.finished["usage"], usage);

    assert_eq!(rig.read("made"), "new\n");
    rig.ctl(["undo"]).ok();
    assert!(!rig.exists("made"));

    // The next prompt goes to the same session of the agent's, with only what is new.
    let next = session.run("And now?").ok();
    assert_has(next.answer(), "In a loaded session");
    assert_has(next.answer(), "And now?");
    assert_lacks(next.answer(), "ACT");
    assert_lacks(next.answer(), "replayed");
    assert_has(
        rig.ctl(["session", "context"]).ok().stdout,
        "agent:fake looks after its own window",
    );
    assert!(rig.model.requests().is_empty());
}

#[test]
fn usage_that_is_not_reported_is_unknown_and_a_budget_says_what_it_cannot_do() {
    let rig = project();
    let ran = rig
        .ctl([
            "run",
            "--agent",
            "fake",
            "--max-cost",
            "1",
            &acts(["say Hello."]),
        ])
        .ok();
    assert_eq!(ran.stdout.trim(), "Hello.");
    assert_has(&ran.stderr, "usage unknown");
    assert_has(
        &ran.stderr,
        "A budget cannot be enforced while the agent fake works",
    );
    let total = &rig.client().call("usage/stats", json!({}))["total"];
    assert_eq!(
        total["usage"],
        json!({"inputTokens": 0, "outputTokens": 0, "unreported": true})
    );

    // What is reported counts, from the next prompt on.
    let rig = rig.settings("budget.session = 0.5");
    let session = session(&rig, "fake", "auto");
    session.run(&acts(["spend 0.75", "say Done."])).ok();
    session.prompt("More.");
    assert_eq!(session.wait("turn.paused")["reason"], "budget");
}

#[test]
fn requests_for_permission_pass_the_rules_the_hooks_and_the_user() {
    let hook = "[[hooks.PreToolUse]]\nmatcher = 'Bash'\nhooks = [{type = 'command', command = '! grep -q hooked || exit 2'}]";
    let rules = "permissions = {allow = ['Bash(touch ruled)'], deny = ['Bash(touch denied)']}";
    let rig = project().settings(rules).settings(hook);
    let session = session(&rig, "fake", "default");
    let turn = session.prompt(&acts([
        "run touch ruled",
        "run touch denied",
        "run touch hooked",
        "write ../outside",
        "run git push",
        "write allowed",
        "run touch refused",
        "say Done.",
    ]));

    let edit = session.answer("session");
    assert_eq!(
        (&edit["title"], &edit["toolKind"]),
        (&json!("Edit allowed"), &json!("edit"))
    );
    assert_eq!(edit["previewParts"][0]["kind"], "diff");
    let command = session.answer("deny");
    assert_eq!(
        command["previewParts"],
        json!([{"kind": "command", "text": "touch refused"}])
    );
    let turn = session.finish(&turn).ok();

    let statuses: Vec<_> = (0..7)
        .map(|index| string(&turn.tool(index)["status"]))
        .collect();
    assert_eq!(
        statuses.join(" "),
        "ok denied denied denied denied ok denied"
    );
    assert_has(turn.output(3), "nothing beyond its sandbox");
    assert_eq!(
        rig.sh("ls").split_whitespace().collect::<Vec<_>>(),
        ["allowed", "base", "ruled"]
    );

    // The answer for the session holds, and the agent hears why it was refused.
    assert_has(session.run("Why?").ok().answer(), "Bash(touch denied)");
    assert!(
        session
            .run(&acts(["write more", "say Done."]))
            .ok()
            .all("approval.requested")
            .is_empty()
    );
}

#[test]
fn attempts_across_agents_steps_revisions_and_giving_up_work_as_with_a_model() {
    let rig = project().settings(&scripted_agent("other", &[]));
    rig.model
        .play(by_step([bash("echo wrong > a"), say("Done.")]));
    let prompt = acts(["run echo right > a", "say Done."]);
    add_task(&rig, "a", "", &prompt, "grep -q right a");
    let running = [
        "task",
        "run",
        "--wait",
        "--retries",
        "0",
        "--agent",
        "agentd,fake,other",
    ];
    assert_has(rig.ctl(running).ok().stderr, "A budget cannot be enforced");
    assert_eq!(list(&task(&rig, "a")["attempts"]).len(), 3);
    assert_eq!(merged(&rig, "a"), "right\n");

    let revision = acts(["run echo again >> a", "say Done."]);
    rig.ctl(["task", "revise", "a", &revision, "--wait"]).ok();
    assert_eq!(merged(&rig, "a"), "right\nagain\n");

    add_task(
        &rig,
        "b",
        "fake",
        &acts(["say GIVE_UP: there is no database"]),
        "true",
    );
    rig.ctl(["task", "run", "b", "--wait"]);
    assert_eq!(task(&rig, "b")["status"], "blocked");
    assert_has(&task(&rig, "b")["reason"], "there is no database");

    let step = json!(acts(["run echo step > c", "say Done."]));
    let workflow = format!("[[steps]]\nid = 'c'\nagent = 'other'\nprompt = {step}\n");
    rig.write(rig.data.join("workflows/flow.toml"), workflow);
    rig.ctl(["workflow", "run", "flow"]).ok();
    assert_eq!(merged(&rig, "c"), "step\n");
}

#[test]
fn an_agent_that_cannot_be_used_is_refused_with_the_way_out() {
    let rig = project()
        .settings("external_agents.gone.command = ['no-such-program']")
        .settings(&scripted_agent("locked", &["--login"]))
        .file(".agentd/config.toml", scripted_agent("projects", &[]))
        .file(
            "../data/workflows/flow.toml",
            "[[steps]]\nid = 'a'\nagent = 'fake'\n",
        );
    add_task(&rig, "a", "", "Do it.", "true");
    for (line, expected) in [
        ("run --agent explore hi", "Kinds of subagent"),
        ("run --agent projects hi", "needs `agentctl trust`"),
        ("run --agent fake --local-only hi", "local-only"),
        ("run --agent gone hi", "there is no program no-such-program"),
        ("task add b --agent nobody", "there is no external agent"),
        ("task run --agent fake --local-only", "local-only"),
        ("task run --agent gone", "is not installed"),
        ("workflow run flow", "To have fake do the step"),
    ] {
        let ran = rig.agentctl([]).args(line.split(' ')).run();
        assert_ne!(ran.code, 0, "{line}");
        assert_has(ran.stderr, expected);
    }

    // An untrusted project cannot replace an agent either.
    rig.write(
        ".agentd/config.toml",
        "external_agents.fake.command = ['false']",
    );
    let said = rig.ctl(["doctor"]).stdout;
    assert_has(&said, "fake can start");
    assert_has(
        &said,
        "locked can start, and says without the network that it is not signed in",
    );
    assert_has(&said, "check external_agents.gone.command");
    rig.ctl(["trust", "--yes"]).ok();
    assert_has(
        rig.ctl(["doctor"]).stdout,
        "fake ended before it had answered",
    );
}
