//! Hooks: each event, the contract of existing scripts, and hooks that break.

use super::*;

/// The user's hooks, each as its event, matcher and the body of its table.
pub(super) fn with_hooks(hooks: &[(&str, &str, Value)]) -> Rig {
    let (rig, mut all) = (with_permissions(""), json!({}));
    for (event, matcher, hook) in hooks {
        let hook = if hook.is_string() {
            json!({"type": "command", "command": hook})
        } else {
            hook.clone()
        };
        let mut groups = all[event].as_array().cloned().unwrap_or_default();
        groups.push(json!({"matcher": matcher, "hooks": [hook]}));
        all[event] = groups.into();
    }
    rig.write(
        rig.home.join(".claude/settings.json"),
        json!({"hooks": all}).to_string(),
    );
    rig
}

pub(super) fn prints(answer: Value) -> Value {
    json!(format!("echo '{answer}'"))
}

pub(super) fn logged(rig: &Rig) -> Vec<Value> {
    rig.read("log")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

#[test]
fn each_event_runs_its_hooks_with_the_input_that_scripts_expect() {
    let events =
        "SessionStart UserPromptSubmit PreToolUse PostToolUse PermissionDenied Stop SessionEnd";
    let hooks: Vec<_> = events
        .split(' ')
        .map(|event| (event, "", json!("cat >> \"$CLAUDE_PROJECT_DIR/log\"")))
        .collect();
    let rig = with_hooks(&hooks).settings("permissions.deny = ['Edit(b)']");
    rig.model.play([bash("echo hi"), write("b"), say("done")]);
    let session = rig.session();
    session.run("the prompt").ok();
    session.call("session/end", json!({}));

    let expected = [
        json!({"hook_event_name": "SessionStart", "source": "startup"}),
        json!({"hook_event_name": "UserPromptSubmit", "prompt": "the prompt"}),
        json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "echo hi"}}),
        json!({"hook_event_name": "PostToolUse", "tool_name": "Bash"}),
        json!({"tool_name": "Write", "tool_input": {"file_path": rig.path("b"), "content": "new\n"}}),
        json!({"hook_event_name": "PermissionDenied", "tool_name": "Write"}),
        json!({"hook_event_name": "Stop", "stop_hook_active": false}),
        json!({"hook_event_name": "SessionEnd", "session_id": session.id, "cwd": rig.project}),
    ];
    let inputs = logged(&rig);
    assert_eq!(inputs.len(), expected.len(), "{inputs:?}");
    for (input, expected) in inputs.iter().zip(&expected) {
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(&input[key], value, "{input}"));
    }
    assert_has(&inputs[3]["tool_response"]["stdout"], "hi");
    let runs: Vec<_> = session
        .stored()
        .into_iter()
        .filter(|event| event["type"] == "hook.finished")
        .collect();
    assert!(
        runs.len() == inputs.len() && runs.iter().all(|run| run["status"] == "ok"),
        "{runs:?}"
    );
    assert_eq!(runs[2]["callId"], inputs[2]["tool_use_id"]);
}

#[test]
fn a_compaction_runs_its_hooks() {
    let rig = with_hooks(&[
        ("PreCompact", "manual", json!("cat >> log")),
        ("PostCompact", "", json!("cat >> log")),
    ]);
    rig.model
        .play([say("long ".repeat(5000)), say("more"), say("the summary")]);
    let session = rig.session();
    ["one", "two"]
        .iter()
        .for_each(|prompt| drop(session.run(prompt).ok()));
    let started = session.call("session/compact", json!({"instructions": "keep names"}));
    session.finish(&string(&started["turnId"])).ok();
    let inputs = logged(&rig);
    assert_eq!(
        [
            &inputs[0]["custom_instructions"],
            &inputs[1]["compact_summary"]
        ],
        ["keep names", "the summary"]
    );
}

#[test]
fn notification_hooks_hear_of_an_approval_and_of_the_end() {
    let rig = with_hooks(&[("Notification", "", json!("cat >> log"))]);
    rig.model.play([write("a"), say("done")]);
    let session = rig.session_in("default");
    session.prompt("go");
    session.wait("hook.finished");
    let approval = session.wait_ever("the approval", |event| {
        event["type"] == "approval.requested"
    });
    session.client.call(
        "approval/answer",
        json!({"approvalId": approval["approvalId"], "decision": "allow"}),
    );
    session.wait("hook.finished");
    let kinds: Vec<_> = logged(&rig)
        .iter()
        .map(|input| string(&input["notification_type"]))
        .collect();
    assert_eq!(kinds, ["permission_prompt", "idle_prompt"]);
}

#[test]
fn a_guard_that_breaks_blocks_the_call_and_is_told_apart_from_one_that_denies() {
    let denial = json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "not here"}});
    for (hook, status, words) in [
        (json!("./missing.sh"), "broke", "exited with 127"),
        (
            json!({"command": "sleep 600", "timeout": 0.2}),
            "broke",
            "did not end within 0.2 s",
        ),
        (
            json!(r#"echo 'Hi {"decision": "block"}'"#),
            "broke",
            "no JSON answer",
        ),
        (
            prints(json!({"permissionDecision": "deny"})),
            "broke",
            "`permissionDecision`",
        ),
        (
            prints(json!({"hookSpecificOutput": {"sandbox": true}})),
            "broke",
            "`sandbox`",
        ),
        (
            prints(json!({"decision": "maybe"})),
            "broke",
            "unknown variant",
        ),
        (json!("kill -9 $$"), "broke", "exited with 137"),
        (
            json!("echo not here >&2; exit 2"),
            "blocked",
            "denied the call: not here",
        ),
        (prints(denial), "blocked", "denied the call: not here"),
        (
            prints(json!({"decision": "block", "reason": "not here"})),
            "blocked",
            "denied the call: not here",
        ),
    ] {
        let rig = with_hooks(&[("PreToolUse", "Bash", hook.clone())]);
        let Attempt { fate, output, turn } = attempt(&rig, &rig.session(), bash("touch m"));
        assert_eq!(
            (fate.as_str(), &turn.all("hook.finished")[0]["status"]),
            ("denied", &json!(status)),
            "{hook}"
        );
        assert_has(&output, words);
        assert_eq!(output.contains("broke"), status == "broke");
        assert!(!rig.exists("m") && rig.processes("sleep 600").is_empty());
    }
}

#[test]
fn a_matcher_picks_tools_by_either_name() {
    let block = json!("exit 2");
    let rig = with_hooks(&[
        ("PreToolUse", "Edit|Write", block.clone()),
        ("PreToolUse", "^gl.b$", block),
    ])
    .file("a", "");
    let session = rig.session();
    let todos = call("todo_write", json!({"todos": []}));
    let calls = [
        write("b"),
        call("glob", json!({"pattern": "*"})),
        read("a"),
        todos,
    ];
    assert_eq!(
        calls.map(|call| attempt(&rig, &session, call).fate),
        ["denied", "denied", "ok", "ok"]
    );
}

#[test]
fn a_hook_can_allow_or_ask_but_never_overrules_a_rule() {
    let decides =
        |decision| prints(json!({"hookSpecificOutput": {"permissionDecision": decision}}));
    let rig = with_hooks(&[
        ("PreToolUse", "Bash|Write", decides("allow")),
        ("PreToolUse", "Read", decides("ask")),
    ]);
    let rig = rig.settings("permissions = { deny = ['Bash(rm *)'], ask = ['Bash(mv *)'] }");
    let session = rig.session_in("default");
    expect(
        &rig,
        &session,
        &[("touch m", "ok"), ("rm m", "denied"), ("mv m n", "asked")],
    );
    let unconfined = call(
        "bash",
        json!({"command": "touch m", "access": ["unconfined"]}),
    );
    for call in [read("m"), write(".mcp.json"), unconfined] {
        assert_eq!(attempt(&rig, &session, call).fate, "asked");
    }
    assert_eq!(
        attempt(&rig, &rig.session_in("dontAsk"), read("m")).fate,
        "denied"
    );
}

#[test]
fn updated_input_is_what_is_judged_and_run() {
    let updates = |input| prints(json!({"hookSpecificOutput": {"updatedInput": input}}));
    let hooks = [
        (
            "PreToolUse",
            "Write",
            updates(json!({"file_path": "moved"})),
        ),
        (
            "PreToolUse",
            "Bash",
            updates(json!({"command": "rm moved"})),
        ),
        ("PreToolUse", "Read", updates(json!({"file_path": 7}))),
    ];
    let rig = with_hooks(&hooks).settings("permissions.deny = ['Bash(rm *)']");
    let session = rig.session();
    assert_eq!(
        [write("a"), bash("ls"), read("moved")].map(|call| attempt(&rig, &session, call).fate),
        ["ok", "denied", "denied"]
    );
    assert_eq!(
        (rig.exists("a"), rig.read("moved").as_str()),
        (false, "new\n")
    );
}

#[test]
fn context_and_objections_reach_the_model() {
    let rig = with_hooks(&[
        ("SessionStart", "startup", json!("echo from the start")),
        ("SessionStart", "resume", json!("echo from a resume")),
        (
            "UserPromptSubmit",
            "",
            prints(json!({"hookSpecificOutput": {"additionalContext": "with the prompt"}})),
        ),
        ("PostToolUse", "", json!("echo lint failed >&2; exit 2")),
        ("PostToolUse", "", json!("echo only chatter")),
    ]);
    assert_eq!(attempt(&rig, &rig.session(), write("a")).fate, "ok");
    let seen = rig.model.last_request().text();
    ["from the start", "with the prompt", "lint failed"]
        .iter()
        .for_each(|part| assert_has(&seen, part));
    ["from a resume", "only chatter"]
        .iter()
        .for_each(|part| assert_lacks(&seen, part));
}

#[test]
fn a_blocked_prompt_never_reaches_the_model() {
    let rig = with_hooks(&[(
        "UserPromptSubmit",
        "",
        json!("if grep -q password; then echo no passwords >&2; exit 2; fi"),
    )]);
    let session = rig.session();
    let turn = session.run("my password is 1");
    assert_eq!(turn.status(), "failed");
    assert_has(&turn.finished["error"], "no passwords");
    session.run("hello").ok();
    assert_lacks(rig.model.request(0).text(), "my password");
}

#[test]
fn a_stop_hook_that_always_blocks_cannot_loop() {
    let rig = with_hooks(&[(
        "Stop",
        "",
        json!("cat >> log; echo run the tests >&2; exit 2"),
    )]);
    let turn = rig.session().run("go").ok();
    assert_has(rig.model.request(1).news(), "run the tests");
    let active: Vec<_> = logged(&rig)
        .iter()
        .map(|input| input["stop_hook_active"] == true)
        .collect();
    assert_eq!(active, [false, true, true, true, true, true]);
    assert_has(json!(turn.events), "still does");
}

#[test]
fn a_stop_hook_that_breaks_lets_the_turn_end() {
    let rig = with_hooks(&[("Stop", "", json!("exit 1"))]);
    assert_has(rig.ctl(["run", "go"]).ok().stderr, "exited with 1");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn a_hook_can_end_the_turn() {
    for event in ["PreToolUse", "PostToolUse"] {
        let rig = with_hooks(&[(
            event,
            "",
            prints(json!({"continue": false, "stopReason": "enough for today"})),
        )]);
        let turn = attempt(&rig, &rig.session(), bash("true")).turn;
        assert_has(&turn.finished["error"], "enough for today");
        assert_eq!(rig.model.requests().len(), 1);
    }
}

#[test]
fn a_background_hook_holds_nothing_up_and_is_still_recorded() {
    let rig = with_hooks(&[(
        "PostToolUse",
        "",
        json!({"command": "cat gate; exit 1", "async": true}),
    )]);
    rig.sh("mkfifo gate");
    let session = rig.session();
    let Attempt { fate, turn, .. } = attempt(&rig, &session, bash("true"));
    assert_eq!((fate.as_str(), turn.all("hook.finished").len()), ("ok", 0));
    rig.sh("echo > gate");
    assert_eq!(session.wait("hook.finished")["status"], "broke");
}

#[test]
fn hook_list_and_test_show_what_would_happen() {
    let guard = "if grep -q 'rm -rf'; then echo too risky >&2; exit 2; fi";
    let rig = with_hooks(&[
        ("PreToolUse", "Bash", json!(guard)),
        ("Stop", "", json!("exit 1")),
    ]);
    rig.write(
        ".agentd/config.toml",
        "[[hooks.SessionEnd]]\nhooks = [{ command = 'touch m' }]",
    );
    let listed = rig.ctl(["hook", "list"]).ok().stdout;
    [guard, "untrusted", ".claude/settings.json"]
        .iter()
        .for_each(|part| assert_has(&listed, part));

    let risky = rig.ctl([
        "hook",
        "test",
        "PreToolUse",
        "Bash",
        "--arguments",
        r#"{"command": "rm -rf x"}"#,
    ]);
    assert_has(risky.ok().stdout, "denied the call: too risky");
    assert_eq!(
        rig.ctl(["hook", "test", "PreToolUse", "--json"])
            .ok()
            .json()["runs"][0]["status"],
        "ok"
    );
    assert_has(rig.ctl(["hook", "test", "Stop"]).exits(1).stdout, "broke");
    assert_has(
        rig.ctl(["hook", "test", "SessionEnd"]).exits(1).stderr,
        "no trusted SessionEnd hook",
    );
    assert!(!rig.exists("m"));
}
