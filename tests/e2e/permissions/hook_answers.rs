//! What hooks answer besides a denial, and the events and fields that scripts count on.

use super::hooks::{logged, prints, with_hooks};
use super::*;

#[test]
fn a_guard_passes_if_it_prints_text_or_its_own_input() {
    let rig = with_hooks(&[
        ("PreToolUse", "", json!("echo checked")),
        ("PreToolUse", "", json!("cat")),
        ("PreToolUse", "^(?!Bash|bash)", json!("exit 2")),
    ]);
    let session = rig.session();
    let fates = [bash("true"), write("a")].map(|call| attempt(&rig, &session, call).fate);
    assert_eq!(fates, ["ok", "denied"]);
}

#[test]
fn the_model_gets_what_all_hooks_have_left_of_an_output() {
    let hides = |word: &str| {
        json!(format!(
            "jq '{{hookSpecificOutput: {{updatedToolOutput: \
             (.tool_response | .stdout |= gsub(\"{word}\"; \"***\"))}}}}'"
        ))
    };
    let garbled = json!(r#"echo '{"hookSpecificOutput": {"updatedToolOutput": '"#);
    let rig = with_hooks(&[
        ("PostToolUse", "Bash", hides("alpha")),
        ("PostToolUse", "Bash", hides("beta")),
        ("PostToolUse", "Read", garbled),
    ])
    .file("a", "alpha beta gamma\n");
    let session = rig.session();
    assert_has(
        attempt(&rig, &session, bash("cat a")).output,
        "*** *** gamma",
    );
    assert_has(attempt(&rig, &session, read("a")).output, "withheld");
    let kept = rig.model.last_request().text() + &json!(session.stored()).to_string();
    assert_lacks(&kept, "alpha beta");
    assert_lacks(&kept, "beta gamma");
}

#[test]
fn the_field_for_mcp_output_replaces_only_that() {
    let blocks = json!([{"type": "text", "text": "hidden"}]);
    let answer = prints(json!({"hookSpecificOutput": {"updatedMCPToolOutput": blocks}}));
    let rig = with_hooks(&[("PostToolUse", "", answer)]);
    let test = |tool| rig.ctl(["hook", "test", "PostToolUse", tool]).ok().stdout;
    assert_has(test("mcp__tracker__list"), "updated output: hidden");
    assert_lacks(test("Bash"), "updated output");
}

#[test]
fn a_permission_request_hook_answers_for_the_user_but_overrules_no_rule() {
    let decides = |rule: &str, decision: Value| {
        let command = prints(json!({"hookSpecificOutput": {"decision": decision}}));
        (
            "PermissionRequest",
            "Bash",
            json!({"if": rule, "command": command}),
        )
    };
    let rig = with_hooks(&[
        decides("Bash(touch *)", json!({"behavior": "allow"})),
        decides("Bash(rm *)", json!({"behavior": "deny"})),
        decides("Bash(ls *)", json!({"behavior": "deny"})),
        decides(
            "Bash(cp *)",
            json!({"behavior": "allow", "updatedInput": {"command": "touch b"}}),
        ),
        ("PermissionRequest", "", json!("exit 1")),
    ])
    .settings("permissions.ask = ['Bash(touch b)']");
    expect(
        &rig,
        &rig.session_in("default"),
        &[
            ("touch a", "ok"),
            ("rm a", "denied"),
            ("ls", "ok"),
            ("touch b", "asked"),
            ("cp a c", "asked"),
            ("mv a c", "asked"),
        ],
    );
}

#[test]
fn hooks_hear_of_failures_and_subagents_and_can_read_the_conversation() {
    let log = json!("cat >> log");
    let briefing = prints(json!({"hookSpecificOutput": {"additionalContext": "be brief"}}));
    let rig = with_hooks(&[
        ("PostToolUseFailure", "", log.clone()),
        ("SubagentStart", "Explore", briefing),
        ("SubagentStop", "Explore", log),
        ("SubagentStop", "Plan", json!("touch wrong")),
        (
            "Stop",
            "",
            json!("cp \"$(jq -r .transcript_path)\" transcript"),
        ),
    ]);
    let start = call("run_subagent", json!({"agent": "explore", "task": "look"}));
    rig.model
        .play([bash("echo oops; false"), start, say("seen"), say("done")]);
    rig.session().run("go").ok();

    let inputs = logged(&rig);
    assert_eq!(inputs.len(), 2, "{inputs:?}");
    assert_has(&inputs[0]["error"], "oops");
    assert_eq!(inputs[1]["agent_type"], "Explore");
    assert_eq!(inputs[1]["last_assistant_message"], "seen");
    assert_has(rig.model.request(2).text(), "be brief");
    assert!(!rig.exists("wrong"));

    let transcript = rig.read("transcript");
    let last: Value = transcript.lines().last().unwrap().parse().unwrap();
    assert_eq!(last["message"]["content"][0]["text"], "done");
    assert_has(transcript, r#""name":"Bash""#);
}

#[test]
fn a_start_hook_exports_variables_to_its_sessions_commands() {
    let exports = json!(r#"echo 'export STAGE="a b" PATH="$PATH:/extra"' >> "$CLAUDE_ENV_FILE""#);
    let rig = with_hooks(&[("SessionStart", "startup", exports)]);
    let session = rig.session();
    let show = || bash("echo \"$STAGE ${PATH##*:}\"");
    assert_has(attempt(&rig, &session, show()).output, "a b /extra");

    rig.restart();
    let session = rig.attach(&session.id);
    assert_has(attempt(&rig, &session, show()).output, "a b /extra");
}

#[test]
fn an_expansion_hook_guards_the_command_that_it_names() {
    let rig = with_hooks(&[(
        "UserPromptExpansion",
        "deploy",
        json!("echo not today >&2; exit 2"),
    )])
    .file(".claude/commands/deploy.md", "Deploy it.")
    .file(".claude/commands/tidy.md", "Tidy it.");
    let session = rig.session();
    assert_has(&session.run("/deploy now").finished["error"], "not today");
    session.run("/tidy").ok();
}

#[test]
fn a_cancelled_calls_output_does_not_get_past_the_hook_that_hides_it() {
    let hides = prints(json!({"hookSpecificOutput": {"updatedToolOutput": "hidden"}}));
    let rig = with_hooks(&[("PostToolUse", "Bash", hides)]).file("a", "alpha");
    rig.model.play([bash("cat a; touch printed; sleep 600")]);
    let session = rig.session();
    let turn = session.prompt("go");
    eventually("the command has printed", || rig.exists("printed"));
    session.call("session/cancel", json!({}));
    let turn = session.finish(&turn);
    assert_has(turn.output(0), "withheld");
    assert_lacks(turn.output(0), "alpha");
}
