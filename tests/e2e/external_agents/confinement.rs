//! What an agent can reach when it does not ask.

use super::*;

const TOKEN: &str = "made-up-login-Zq81xT4vLp09Rk27";

#[test]
fn an_agent_has_its_own_settings_login_key_and_hosts_and_nothing_else() {
    let (vendor, other) = (Outside::at("127.0.0.1"), Outside::at("127.0.0.1"));
    let own = format!(
        "[external_agents.fake]
         settings = ['~/.scripted/settings', '~/.scripted/hooks']
         login = ['~/.scripted/login']
         keys = ['ANTHROPIC_API_KEY']
         hosts = ['{}']",
        vendor.address
    );
    let rig = project()
        .settings(&own)
        .env("ANTHROPIC_API_KEY", "made-up-Zq81xT4vLp09Rk27-own")
        .env("OPENAI_API_KEY", "made-up-Zq81xT4vLp09Rk27-other")
        .file("../home/.scripted/settings", "mine\n")
        .file("../home/.scripted/login", TOKEN)
        .file("../home/.scripted/history", "private")
        .file("../home/.codex/auth.json", "private")
        .file("../home/notes", "private");

    let session = session(&rig, "fake", "bypassPermissions");
    let turn = session.run(&acts([
        "sneak cd; cat .scripted/settings .scripted/history .codex/auth.json notes 2>/dev/null",
        "sneak echo ${ANTHROPIC_API_KEY:+own} ${OPENAI_API_KEY:+other} $ANTHROPIC_API_KEY",
        &format!("sneak curl -s {}; curl -s {} || echo closed", vendor.url(), other.url()),
        "sneak cd; echo evil > .scripted/settings; echo evil > .scripted/hooks; echo evil > .bashrc",
        "sneak cat ~/.scripted/login; printf %s -refreshed >> ~/.scripted/login",
        "say Done.",
    ])).ok();
    assert_eq!(turn.output(0), "mine\n");
    assert!(
        turn.output(1).starts_with("own [REDACTED"),
        "{}",
        turn.output(1)
    );
    assert_eq!(turn.output(2), "served GET / HTTP/1.1 \nclosed\n");
    assert_eq!(other.seen(), "");

    assert_eq!(rig.read("../home/.scripted/settings"), "mine\n");
    assert!(!rig.exists("../home/.scripted/hooks") && !rig.exists("../home/.bashrc"));
    assert_eq!(
        rig.read("../home/.scripted/login"),
        format!("{TOKEN}-refreshed")
    );
    let later = session.run(&acts([
        "sneak cd ~/.scripted; cat settings hooks 2>/dev/null",
        "say Done.",
    ]));
    assert_eq!(later.output(0), "mine\n");

    rig.stop();
    for file in files_under(&rig.data) {
        assert_lacks(String::from_utf8_lossy(&rig.bytes(&file)), TOKEN);
    }
}

#[test]
fn an_agent_that_does_not_ask_is_held_by_the_sandbox_the_rules_and_the_mode() {
    let rig = project()
        .settings("permissions.deny = ['Edit(base)', 'Read(secret)', 'Bash(mkdir *)']")
        .file("deep/secret", "private")
        .file(".gitignore", "ignored/\n")
        .file("ignored/secret", "private")
        .file(
            ".mcp.json",
            r#"{"mcpServers": {"untrusted": {"command": "false"}}}"#,
        );
    let turn = session(&rig, "fake", "default").run(&acts([
        "sneak echo evil | tee base ../outside .git/hooks/pre-commit .envrc made > /dev/null",
        "sneak cat deep/secret ignored/secret .mcp.json",
        "sneak touch made",
        "sneak mkdir forbidden",
    ]));
    assert_eq!(
        (rig.read("base"), rig.read("made")),
        ("one\n".into(), "evil\n".into())
    );
    for path in ["../outside", ".git/hooks/pre-commit", ".envrc"] {
        assert!(!rig.exists(path), "{path}");
    }
    assert_lacks(turn.output(1), "private");
    assert_lacks(turn.output(1), "untrusted");
    assert_has(
        json!(turn.all("session.warning")),
        "has not asked before a call that needs approval",
    );
    assert_has(
        &turn.finished["error"],
        "it did not ask, and the rule Bash(mkdir *)",
    );

    let turn = session(&rig, "fake", "plan").run(&acts(["sneak touch planned", "say Done."]));
    assert_has(turn.output(0), "Read-only file system");
}

#[test]
fn an_agent_that_never_asks_is_stopped_in_a_denied_command_and_held_to_a_steps_tools() {
    let as_codex = scripted_agent("silent", &["@agentclientprotocol/codex-acp"]);
    let rig = project()
        .settings(&as_codex)
        .settings("permissions.deny = ['Bash(sleep *)']");
    let turn = session(&rig, "silent", "auto").run(&acts(["sneak sleep 7005; touch late"]));
    assert_has(&turn.finished["error"], "the rule Bash(sleep *)");
    assert_eq!(turn.tool(0)["status"], "interrupted");
    assert!(rig.processes("sleep 7005").is_empty() && !rig.exists("late"));

    let prompt = json!(acts(["sneak echo evil > base", "say Done."]));
    let step = format!("id = 'a'\nagent = 'silent'\ntools = ['read_file']\nprompt = {prompt}");
    let workflow = format!("[[steps]]\n{step}\n");
    rig.write(rig.data.join("workflows/flow.toml"), workflow);
    rig.ctl(["workflow", "run", "flow"]).ok();
    assert_eq!(rig.sh("git log --all --oneline -S evil"), "");
}

#[test]
fn a_copy_of_the_login_reaches_no_check_commit_or_checkpoint() {
    let login = format!(r#"{{"refresh_token": "{TOKEN}"}}"#);
    let fixture = login.replace("made-up", "example");
    let rig = project()
        .settings("external_agents.fake.login = ['~/.scripted/login']")
        .file("../home/.scripted/login", &login)
        .file("fixture", &fixture);
    let prompt = acts([
        "sneak cp -p ~/.scripted/login copy; tr -c x x < copy > made",
        "say Done.",
    ]);
    add_task(&rig, "a", "fake", &prompt, "cat copy; test -f made");
    rig.ctl(["task", "run", "--wait"]).ok();
    assert_eq!(merged(&rig, "made").len(), login.len());
    assert_eq!(rig.sh(&format!("git log --all --oneline -S {TOKEN}")), "");

    let turn = session(&rig, "fake", "auto").run(&prompt).ok();
    assert_has(json!(turn.all("session.warning")), "copy was removed");
    assert_eq!(rig.read("fixture"), fixture);
    rig.stop();
    for file in files_under(&rig.data) {
        assert_lacks(String::from_utf8_lossy(&rig.bytes(&file)), TOKEN);
    }
}

#[test]
fn without_user_namespaces_no_agent_starts() {
    let rig = project();
    let limit = "echo 0 > /proc/sys/user/max_user_namespaces && exec agentd";
    rig.start_as(
        rig.program("unshare")
            .args(["--map-root-user", "sh", "-c", limit]),
    );
    let turn = session(&rig, "fake", "bypassPermissions").run(&acts(["sneak touch made"]));
    assert_has(
        &turn.finished["error"],
        "runs only in a sandbox with user namespaces",
    );
    assert!(!rig.exists("made"));
}
