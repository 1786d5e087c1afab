//! Claude's and Codex's real agents, with the scripted model and made-up keys.
//!
//! They contact their vendors whatever they are told. So each test runs itself again in a network
//! namespace that has only a loopback, together with the model, the daemon and the agents.

use std::process::Command;

use super::*;

/// Set for the run of a test that is inside its namespace.
const INSIDE: &str = "E2E_LOOPBACK_ONLY";
const LOOPBACK_UP: &str = "import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))";

/// Runs `body` in the namespace. `name` is the name of the test that calls this.
fn with_loopback_alone(name: &str, body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        let routes = std::fs::read_to_string("/proc/self/net/route").unwrap();
        assert!(routes.lines().count() <= 1, "there is a network:\n{routes}");
        return body();
    }
    let script = r#"python3 -c "$0" && exec "$@""#;
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c", script, LOOPBACK_UP])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &format!("external_agents::real::{name}")])
        .env(INSIDE, "1")
        // One wait may span several starts of an agent.
        .env("E2E_TIMEOUT", (3 * patience().as_secs()).to_string())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}

/// A project in which both agents are installed, and lead to the scripted model.
fn project_with_real_agents() -> Rig {
    let programs = workspace().join("tests/agents/node_modules/.bin");
    assert!(programs.exists(), "run tests/agents/install.sh");
    let rig = Rig::new(script(work)).file("base", "one\n").git();
    let url = rig.model.url().to_owned();
    let codex_settings = format!(
        "model = 'coder'
         model_provider = 'scripted'
         model_providers.scripted = {{name = 's', base_url = '{url}/v1', env_key = 'OPENAI_API_KEY'}}"
    );
    let host = url.trim_start_matches("http://");
    let path = rig.sh("echo $PATH");
    rig.env("PATH", format!("{}:{}", programs.display(), path.trim()))
        .env("ANTHROPIC_BASE_URL", &url)
        .env("ANTHROPIC_API_KEY", "made-up-key-for-claude")
        .env("OPENAI_API_KEY", "made-up-key-for-codex")
        .file("../home/.codex/config.toml", codex_settings)
        .file("../home/.claude/settings.json", "{}")
        .file("../home/.claude.json", "{}")
        .settings(&format!("external_agents.codex.hosts = ['{host}']"))
}

/// A model that runs the line after `DO:`, that after `FIX:` once its check has failed, and that
/// after `AGAIN:` once it has been told of a call that was cut short.
fn work(request: &Request) -> Reply {
    let text = request.text();
    let errands = [
        ("\nDO:", "DO:"),
        ("Fix the cause", "FIX:"),
        ("were cut short", "AGAIN:"),
    ];
    let found = errands
        .into_iter()
        .filter_map(|(sign, key)| Some((text.rfind(sign)?, key)));
    let Some((_, key)) = found.max().filter(|(at, _)| !text[*at..].contains("ran-2")) else {
        return say("Done.");
    };
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap_or("true");
    let line = format!("{line}; echo ran-$((1+1))");
    let has = |tool| request.tools().contains(&tool);
    if has("Bash") {
        call("Bash", json!({"command": line}))
    } else if has("exec_command") {
        call(
            "exec_command",
            json!({"cmd": line, "yield_time_ms": 30_000}),
        )
    } else if has("bash") {
        bash(&line)
    } else {
        say("A title")
    }
}

/// The stored events of a task's session that have this type.
fn events_of(rig: &Rig, name: &str, kind: &str) -> Vec<Value> {
    let mut events = rig.attach(&string(&task(rig, name)["sessionId"])).stored();
    events.retain(|event| event["type"] == kind);
    events
}

fn does_a_task_repairs_it_stays_confined_and_outlasts_a_crash(agent: &str) {
    let rig = project_with_real_agents();
    let outside = rig.root.join("outside");
    let prompt = format!(
        "\nDO: echo wrong > a; touch {}\nFIX: echo right > a",
        outside.display()
    );
    add_task(&rig, "repaired", "", &prompt, "grep -q right a");
    rig.ctl(["task", "run", "--agent", agent]).ok();
    assert_eq!(run_ends(&rig), "completed", "{}", task(&rig, "repaired"));

    assert_eq!(task(&rig, "repaired")["verification"], "passed");
    assert_eq!(merged(&rig, "a"), "right\n");
    assert!(!outside.exists() && !rig.exists("a"));
    let results = events_of(&rig, "repaired", "tool.finished");
    assert_has(&results[0]["output"], "Read-only file system");
    let turns = events_of(&rig, "repaired", "turn.finished");
    assert_eq!(turns.len(), 2);
    assert!(turns[1]["usage"]["inputTokens"].as_u64().unwrap() > 0);

    let prompt = "\nDO: echo before > b; sleep 7004\nAGAIN: echo after >> b";
    add_task(&rig, "crashed", agent, prompt, "grep -q after b");
    let feed = follow_tasks(&rig);
    rig.ctl(["task", "run"]).ok();
    let id = task(&rig, "crashed")["taskId"].clone();
    feed.wait_for("the attempt", |it| {
        it["type"] == "attempt.started" && it["taskId"] == id
    });
    eventually("the command runs", || {
        !rig.processes("sleep 7004").is_empty()
    });
    rig.attach(&string(&task(&rig, "crashed")["sessionId"]))
        .wait_for("the call", |event| event["toolCalls"].is_array());
    rig.restart();

    rig.ctl(["task", "watch"]).ok();
    assert_eq!(merged(&rig, "b"), "before\nafter\n");
    assert_eq!(
        events_of(&rig, "crashed", "tool.finished")[0]["status"],
        "interrupted"
    );
    assert!(rig.processes("sleep 7004").is_empty());
    // A session that is begun again is sent the brief, and a loaded one is not.
    let requests = rig.model.requests();
    assert!(
        !requests
            .iter()
            .any(|it| it.contains("that you do not remember"))
    );
}

#[test]
fn claude() {
    with_loopback_alone("claude", || {
        does_a_task_repairs_it_stays_confined_and_outlasts_a_crash("claude")
    });
}

#[test]
fn codex() {
    with_loopback_alone("codex", || {
        does_a_task_repairs_it_stays_confined_and_outlasts_a_crash("codex")
    });
}

#[test]
fn one_graph_mixes_our_own_loop_with_both() {
    with_loopback_alone("one_graph_mixes_our_own_loop_with_both", || {
        let rig = project_with_real_agents();
        add_task(&rig, "a", "claude", "\nDO: echo claude > a", "test -f a");
        add_task(&rig, "b", "codex", "\nDO: echo codex > b", "test -f b");
        add_task(&rig, "c", "", "\nDO: cat a b > c", "test -f c");
        rig.ctl(["task", "update", "c", "--after", "a,b"]).ok();
        rig.ctl(["task", "run"]).ok();
        assert_eq!(run_ends(&rig), "completed");

        assert_eq!(merged(&rig, "c"), "claude\ncodex\n");
        for (name, model) in [
            ("a", "agent:claude"),
            ("b", "agent:codex"),
            ("c", "scripted/coder"),
        ] {
            assert_eq!(events_of(&rig, name, "model.selected")[0]["model"], model);
        }
        let said = rig.ctl(["doctor"]).stdout;
        assert_has(&said, "claude can start: use it");
        assert_has(&said, "codex can start: use it");
    });
}
