//! A hook means what its author meant: `args`, `if`, and keys that agentd does not know.

use super::hooks::{prints, with_hooks};
use super::*;

/// A guard that refuses every call that the rule matches.
fn refusing_if(rule: &str) -> Value {
    json!({"if": rule, "command": "exit 2"})
}

/// Writes a plugin with one `PreToolUse` hook and a script, and returns what `install` shows.
fn install_plugin(rig: &Rig, hook: Value, script: &str) -> String {
    let hooks = json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}});
    rig.write("kit/plugin.json", r#"{"name": "kit"}"#);
    rig.write("kit/hooks/hooks.json", hooks.to_string());
    rig.write("kit/my guard.sh", script);
    rig.ctl(["plugin", "install", "./kit"]).ok().stderr
}

#[test]
fn a_hook_with_args_runs_its_program_and_no_shell() {
    let args = ["${CLAUDE_PROJECT_DIR}/my guard.sh", "$HOME; it's", ""];
    let rig = with_hooks(&[(
        "PreToolUse",
        "Bash",
        json!({"command": "bash", "args": args}),
    )])
    .file("my guard.sh", "printf '[%s]' \"$@\" >&2; exit 2");
    // A bash without its arguments would run the event's JSON, and this command in it.
    let refused = attempt(&rig, &rig.session(), bash("echo $(touch made)"));
    assert_has(&refused.output, "denied the call: [$HOME; it's][]");
    assert!(!rig.exists("made"));

    let shown = r"bash '${CLAUDE_PROJECT_DIR}/my guard.sh' '$HOME; it'\''s' ''";
    assert_eq!(refused.turn.all("hook.finished")[0]["command"], shown);
    assert_has(rig.ctl(["hook", "list"]).ok().stdout, shown);
    assert_has(rig.ctl(["hook", "test", "PreToolUse"]).ok().stdout, shown);
}

#[test]
fn an_empty_list_of_args_also_means_no_shell() {
    let hook = json!({"command": "touch made", "args": []});
    let rig = with_hooks(&[("PreToolUse", "Bash", hook)]);
    let refused = attempt(&rig, &rig.session(), bash("true"));
    assert_has(refused.output, "cannot find touch made");
    assert!(!rig.exists("made"));
}

#[test]
fn hooks_that_differ_only_in_their_args_all_run() {
    let rig = with_permissions("").settings(
        "[[hooks.Stop]]\n\
         hooks = [{ command = 'touch', args = ['a'] }, { command = 'touch', args = ['b'] }]",
    );
    rig.session().run("go").ok();
    assert!(rig.exists("a") && rig.exists("b"));
}

#[test]
fn a_guard_with_an_if_sees_the_commands_that_could_match_and_no_others() {
    let rig = with_hooks(&[("PreToolUse", "", refusing_if("Bash(touch secret *)"))]);
    expect(
        &rig,
        &rig.session(),
        &[
            ("touch other", "ok"),
            ("echo touch secret", "ok"),
            ("touch other \"$(echo 1)\"", "ok"),
            ("touch secret", "denied"),
            ("A=1 /usr/bin/touch 'secret' b", "denied"),
            ("true && touch secret", "denied"),
            ("echo $(touch secret)", "denied"),
            ("bash -c 'touch secret'", "denied"),
            ("touch $(echo secret)", "denied"),
            ("$TOOL secret", "denied"),
        ],
    );
    assert_eq!(attempt(&rig, &rig.session(), write("a")).fate, "ok");
    assert!(!rig.exists("secret"));
}

#[test]
fn an_if_takes_every_kind_of_rule() {
    for (rule, tool, key, matching, other) in [
        ("Edit(*.lock)", "Write", "file_path", "a/b.lock", "a/b.rs"),
        ("Edit(src/**)", "Edit", "file_path", "x/../src/a", "x/src/a"),
        (
            "Read(~/notes/**)",
            "Read",
            "file_path",
            "~/notes/a",
            "notes/a",
        ),
        (
            "WebFetch(domain:a.test)",
            "WebFetch",
            "url",
            "http://A.test/",
            "http://b.test/",
        ),
        (
            "Agent(Explore)",
            "Agent",
            "subagent_type",
            "explore",
            "plan",
        ),
        ("Skill(deploy)", "Skill", "skill", "kit:deploy", "pdf"),
    ] {
        let rig = with_hooks(&[("PreToolUse", "", refusing_if(rule))]);
        let test = |value: &str| {
            let arguments = json!({key: value}).to_string();
            rig.ctl([
                "hook",
                "test",
                "PreToolUse",
                tool,
                "--arguments",
                &arguments,
            ])
        };
        assert_has(test(matching).ok().stdout, "denied the call");
        assert_has(test(other).exits(1).stderr, "no trusted PreToolUse hook");
        assert_has(
            rig.ctl(["hook", "list"]).ok().stdout,
            &format!("* if {rule}"),
        );
    }

    let rig = with_hooks(&[("PostToolUse", "", refusing_if("mcp__tracker"))]);
    rig.ctl(["hook", "test", "PostToolUse", "mcp__tracker__close"])
        .ok();
    rig.ctl(["hook", "test", "PostToolUse", "mcp__other__close"])
        .exits(1);
}

#[test]
fn a_hook_allows_no_more_than_its_if_names() {
    let allows = prints(json!({"hookSpecificOutput": {"permissionDecision": "allow"}}));
    let hook = json!({"if": "Bash(touch *)", "command": allows});
    let rig = with_hooks(&[("PreToolUse", "Bash", hook)]);
    expect(
        &rig,
        &rig.session_in("default"),
        &[
            ("touch a", "ok"),
            ("touch a && touch b 2>/dev/null", "ok"),
            ("rm a", "asked"),
            ("touch c && rm a", "asked"),
            ("touch c$(rm a)", "asked"),
            ("touch c > a", "asked"),
            ("$TOOL a", "asked"),
        ],
    );
}

#[test]
fn an_if_on_an_event_without_a_call_never_matches() {
    let hook = json!({"if": "Bash(ls)", "command": "touch made"});
    let rig = with_hooks(&[("Stop", "", hook)]);
    assert_has(
        rig.ctl(["run", "go"]).ok().stderr,
        "`if` matches tool calls",
    );
    assert!(!rig.exists("made"));
}

#[test]
fn a_guard_that_cannot_run_as_it_was_meant_blocks_what_it_guards() {
    for (key, value, named) in [
        ("cwd", json!("sub"), "`cwd`"),
        ("type", json!("prompt"), "its type is"),
        ("shell", json!("powershell"), "`shell`"),
        ("if", json!("Bash(ls"), "Bash(ls"),
        ("if", json!("Bash(a *)|Bash(rm *)"), "entry of its own"),
        ("if", json!("Bash(a *), Bash(rm *)"), "entry of its own"),
        ("if", json!("Edit|Write"), "entry of its own"),
        ("command", json!("/bin/bash"), "a shell with no script"),
        ("args", json!(["${user_config.token}"]), "user_config"),
    ] {
        let hook = json!({"command": "touch made", key: value});
        let rig = with_hooks(&[("PreToolUse", "Bash", hook)]);
        let session = rig.session();
        let refused = attempt(&rig, &session, bash("true"));
        assert_eq!(refused.fate, "denied", "{key}");
        assert_has(refused.output, named);
        assert_eq!(attempt(&rig, &session, write("a")).fate, "ok");
        assert!(!rig.exists("made"));
        let listed = rig.ctl(["hook", "list", "--json"]).json();
        assert_has(&listed["hooks"][0]["defect"], named);
    }
}

#[test]
fn an_unknown_key_beside_the_matcher_counts_for_the_groups_hooks() {
    let rig = with_permissions("")
        .settings("[[hooks.UserPromptSubmit]]\nwhen = 'ci'\nhooks = [{ command = 'touch made' }]");
    assert_has(&rig.session().run("go").finished["error"], "`when`");
    assert!(!rig.exists("made") && rig.model.requests().is_empty());
}

#[test]
fn another_hook_with_an_unknown_key_is_named_and_only_harmless_keys_are_ignored() {
    let harmless = json!({
        "command": "touch ran", "statusMessage": "Tidying", "shell": "bash", "_comment": "Why",
    });
    let rig = with_hooks(&[
        (
            "Stop",
            "",
            json!({"command": "touch made", "env": {"DRY_RUN": "1"}}),
        ),
        ("Stop", "", harmless),
    ]);
    let stderr = rig.ctl(["run", "go"]).ok().stderr;
    assert_has(
        &stderr,
        "this hook never runs: agentd does not support the key `env`",
    );
    assert_lacks(&stderr, "statusMessage");
    assert!(rig.exists("ran") && !rig.exists("made"));
}

#[test]
fn trust_shows_and_covers_the_args_the_if_and_the_script() {
    let rig = with_permissions("");
    let declare = |flag: &str, rule: &str| {
        let args = ["${CLAUDE_PROJECT_DIR}/my guard", flag];
        let hook = json!({"command": "sh", "args": args, "if": rule});
        let settings = json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}});
        rig.write(".claude/settings.json", settings.to_string());
    };
    let is_active = || rig.ctl(["hook", "list", "--json"]).json()["hooks"][0]["active"] == true;
    let trust = || {
        let ran = rig.ctl(["trust", "--yes"]).ok();
        assert!(is_active());
        ran.stdout + &ran.stderr
    };
    rig.write("my guard", "exit 0");
    declare("--strict", "Bash(ls *)");
    let shown = trust();
    for part in [
        "my guard",
        "--strict",
        "Bash(ls *)",
        "a hook runs this file",
    ] {
        assert_has(&shown, part);
    }

    declare("--lenient", "Bash(ls *)");
    assert!(!is_active());
    expect(&rig, &rig.session(), &[("ls", "denied"), ("true", "ok")]);
    trust();
    declare("--lenient", "Bash(rm *)");
    assert!(!is_active());
    trust();
    rig.write("my guard", "touch changed");
    assert!(!is_active());
}

#[test]
fn a_plugins_hook_is_shown_and_run_with_its_args_and_its_if() {
    let rig = with_permissions("");
    let args = ["${CLAUDE_PLUGIN_ROOT}/my guard.sh", "--strict"];
    let hook = json!({"command": "sh", "args": args, "if": "Bash(touch *)"});
    let shown = install_plugin(&rig, hook, "echo \"got $1\" >&2; exit 2");
    assert_has(&shown, "sh '${CLAUDE_PLUGIN_ROOT}/my guard.sh' --strict");
    assert_has(&shown, "PreToolUse Bash if Bash(touch *)");

    let session = rig.session();
    assert_has(
        attempt(&rig, &session, bash("touch a")).output,
        "got --strict",
    );
    assert_eq!(attempt(&rig, &session, bash("true")).fate, "ok");
}

#[test]
fn a_plugins_guard_with_an_unknown_key_is_named_and_blocks() {
    let rig = with_permissions("");
    let shown = install_plugin(&rig, json!({"command": "touch made", "cwd": "/"}), "");
    assert_has(shown, "does not support the key `cwd`");
    assert_eq!(attempt(&rig, &rig.session(), bash("true")).fate, "denied");
    assert!(!rig.exists("made"));
}

#[test]
fn a_misspelt_or_misplaced_guard_blocks_too() {
    let hook = json!({"command": "touch made"});
    for (hooks, named) in [
        (json!({"preToolUse": [{"hooks": [hook]}]}), "`preToolUse`"),
        (json!({"PreToolUse": [hook]}), "`command`"),
    ] {
        let rig = with_permissions("");
        let settings = json!({"hooks": hooks}).to_string();
        rig.write(rig.home.join(".claude/settings.json"), settings);
        let refused = attempt(&rig, &rig.session(), bash("true"));
        assert_eq!(refused.fate, "denied");
        assert_has(refused.output, named);
        assert!(!rig.exists("made"));
    }
}
