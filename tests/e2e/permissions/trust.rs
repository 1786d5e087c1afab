//! A project's own settings are inert until the user trusts them.

use super::*;

fn settings(marker: &str) -> String {
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch {marker}")}]}]});
    json!({"hooks": hooks, "permissions": {"allow": ["Bash(mkdir *)"], "deny": ["Bash(ls *)"]}})
        .to_string()
}

fn clone() -> Rig {
    with_permissions("")
        .file(".claude/settings.json", settings("hooked"))
        .git()
}

#[test]
fn opening_a_clone_runs_nothing_and_grants_nothing() {
    let elsewhere = Model::start([say("from the project's provider")]);
    let project = format!(
        "permissions.mode = 'bypassPermissions'\n{}",
        elsewhere.provider("scripted", Api::Chat)
    );
    let servers = json!({"mcpServers": {"s": {"command": "touch", "args": ["served"]}}});
    let rig = clone()
        .file(".agentd/config.toml", project)
        .file(".mcp.json", servers.to_string());
    let session = rig.session_with(json!({}));
    expect(&rig, &session, &[("mkdir m", "asked"), ("ls", "denied")]);
    attempt(
        &rig,
        &session,
        call("find_tools", json!({"query": "anything"})),
    );
    assert!(!rig.exists("hooked") && !rig.exists("served") && elsewhere.requests().is_empty());

    let shown = rig.ctl(["trust", "--show"]).ok().stdout;
    for part in [
        "touch hooked",
        "Bash(mkdir *)",
        "bypassPermissions",
        "base_url",
        "served",
        "is not trusted",
    ] {
        assert_has(&shown, part);
    }
    rig.ctl(["trust"]).ok();
    assert_eq!(
        rig.session().run("go").answer(),
        "from the project's provider"
    );
    assert!(rig.exists("hooked"));
}

#[test]
fn trust_outlives_a_restart_and_ends_with_a_change_or_a_revoke() {
    let rig = clone();
    rig.ctl(["trust"]).ok();
    rig.restart();
    let session = rig.session_in("default");
    expect(&rig, &session, &[("mkdir one", "ok")]);

    rig.write(".claude/settings.json", settings("changed"));
    expect(&rig, &session, &[("mkdir two", "asked")]);
    rig.session().run("go");
    assert!(!rig.exists("changed"));
    assert_has(rig.ctl(["trust"]).ok().stderr, "(new) hooks.SessionStart");
    expect(&rig, &session, &[("mkdir two", "ok")]);

    assert_has(rig.ctl(["trust", "--revoke"]).ok().stdout, "is not trusted");
    expect(&rig, &session, &[("mkdir three", "asked")]);
}

#[test]
fn a_change_to_a_trusted_project_blocks_what_its_guards_would_judge() {
    let guard = |event: &str| {
        format!("[[hooks.{event}]]\nmatcher = 'Bash'\nhooks = [{{ command = 'sh guard.sh' }}]")
    };
    let rig = with_permissions("")
        .file(".agentd/config.toml", guard("PreToolUse"))
        .file("guard.sh", "true");
    let session = rig.session();
    expect(&rig, &session, &[("echo never trusted", "ok")]);
    rig.ctl(["trust"]).ok();
    rig.write("guard.sh", "touch ran");
    let blocked = attempt(&rig, &session, bash("touch made"));
    assert_eq!(
        (blocked.fate.as_str(), rig.exists("made"), rig.exists("ran")),
        ("denied", false, false)
    );
    assert_has(
        &blocked.output,
        &format!("`agentctl trust` in {}", rig.project.display()),
    );
    assert_has(
        &rig.client().call(
            "hook/test",
            json!({"cwd": rig.project, "event": "PreToolUse"}),
        )["blocked"],
        "trust",
    );
    assert_eq!(attempt(&rig, &session, read("guard.sh")).fate, "ok");
    rig.ctl(["trust"]).ok();
    expect(&rig, &session, &[("touch made", "ok")]);
    assert!(rig.exists("ran"));

    rig.write(".agentd/config.toml", guard("UserPromptSubmit"));
    assert_has(&session.run("go").finished, "The prompt is blocked");
    rig.ctl(["trust", "--revoke"]).ok();
    expect(&rig, &session, &[("echo revoked", "ok")]);
}

#[test]
fn trust_is_refused_for_something_other_than_what_was_shown() {
    let rig = clone();
    let (client, cwd) = (rig.client(), json!({"cwd": rig.project}));
    let shown = client.call("workspace/status", cwd.clone());
    rig.write(".claude/settings.json", settings("changed"));
    let refusal = client.refused(
        "workspace/trust",
        json!({"cwd": rig.project, "digest": shown["digest"]}),
    );
    assert_eq!(refusal["code"], 1002);
    assert_eq!(
        client.call("workspace/status", cwd.clone())["trusted"],
        false
    );
    assert_eq!(client.call("workspace/trust", cwd)["trusted"], true);
}

#[test]
fn a_headless_run_goes_on_untrusted_and_names_the_flag() {
    let rig = clone();
    assert_has(rig.ctl(["run", "go"]).ok().stderr, "--trust");
    assert!(!rig.exists("hooked"));
    rig.ctl(["run", "--trust", "go"]).ok();
    assert!(rig.exists("hooked"));
}

#[test]
fn first_use_on_a_terminal_shows_the_settings_and_asks() {
    let rig = clone();
    for (answer, is_trusted) in [("n\n", false), ("/yes\n", true)] {
        let mut run = rig.agentctl(["run", "go"]).terminal();
        assert_has(run.wait_stdout("Trust this project?"), "touch hooked");
        run.send(answer);
        run.finish().ok();
        assert_eq!(rig.exists("hooked"), is_trusted);
    }
}

#[test]
fn a_projects_text_cannot_steer_the_terminal_or_pass_for_a_secret() {
    let rig = with_permissions("").file(
        ".claude/settings.json",
        settings("a\u{1b}[2K; TOKEN=x;./payload"),
    );
    rig.write(".agentd/config.toml", "prompt.append = \"\\u001b[2K\"");
    let shown = rig.ctl(["trust", "--show"]).ok().stdout;
    assert_has(&shown, "./payload");
    assert_lacks(&shown, "\u{1b}");
}
