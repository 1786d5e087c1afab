//! What a plugin adds, and the checks of what it declares.

use super::{load, obliging, plugin, sent, skill, warnings};
use crate::harness::*;
use crate::mcp::mock;

fn hook(event: &str, command: &str) -> Value {
    json!({event: [{"hooks": [{"type": "command", "command": command}]}]})
}

#[test]
fn every_part_of_a_plugin_works_and_none_runs_before_it_is_used() {
    let rig = obliging();
    let hooks =
        json!({"hooks": hook("UserPromptSubmit", "sh \"${CLAUDE_PLUGIN_ROOT}/my hook.sh\"")})
            .to_string();
    let servers = json!({"mcpServers": {"m": mock(&[])}}).to_string();
    let source = plugin(
        &rig,
        "folder",
        &[
            (
                ".claude-plugin/plugin.json",
                r#"{"name": "kit", "commands": "./more/extra.md", "tools": ["Bash", "mcp__m__env"]}"#,
            ),
            (
                "skills/pdf/SKILL.md",
                &skill("description: PDFS", "!`cat ${CLAUDE_PLUGIN_ROOT}/data.txt`"),
            ),
            ("data.txt", "DATA"),
            ("more/extra.md", "EXTRA"),
            (
                "agents/critic.md",
                &skill("description: CRITIC", "BE CRITICAL"),
            ),
            ("hooks/hooks.json", &hooks),
            ("my hook.sh", "touch hooked; echo FROM HOOK"),
            (".mcp.json", &servers),
        ],
    );
    let session = rig.session();
    let shown = rig.ctl(["plugin", "install", &source]).ok().stderr;
    for part in [
        "kit:pdf",
        "kit:extra",
        "kit:critic",
        "outside the sandbox",
        "my hook.sh",
        "plugin_kit_m",
        "mock_server.py",
    ] {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, "warning");
    std::fs::remove_dir_all(&source).unwrap();
    let folder = string(&rig.ctl(["plugin", "show", "kit", "--json"]).ok().json()["folder"]);
    assert!(!rig.exists("hooked") && !rig.exists("journal"));

    let child = call("run_subagent", json!({"task": "t", "agent": "critic"}));
    let variable = call(
        "mcp__plugin_kit_m__env",
        json!({"name": "CLAUDE_PLUGIN_ROOT"}),
    );
    rig.configure("permissions.allow = [\"mcp__plugin_kit_m\"]");
    rig.model
        .play([load("pdf"), variable, child, say("judged"), say("done")]);
    let turn = session.run("/kit:extra").ok();
    for part in [
        "- kit:pdf: PDFS",
        "- kit:critic: CRITIC",
        "FROM HOOK",
        "EXTRA",
    ] {
        assert_has(rig.model.request(0).text(), part);
    }
    assert_eq!(
        (turn.output(1).trim(), turn.output(2)),
        ("DATA", folder.as_str())
    );
    assert_has(rig.model.request(3).system(), "BE CRITICAL");
}

#[test]
fn disabling_enabling_and_removing_take_effect_in_a_running_session() {
    let rig = obliging();
    let manifest = json!({"name": "kit", "hooks": hook("UserPromptSubmit", "echo HOOK"), "mcpServers": {"m": mock(&[])}});
    let source = plugin(
        &rig,
        "kit",
        &[
            ("plugin.json", &manifest.to_string()),
            ("commands/go.md", "GO"),
        ],
    );
    rig.ctl(["plugin", "install", &source]).ok();
    let folder = string(&rig.ctl(["plugin", "show", "kit", "--json"]).ok().json()["folder"]);
    let session = rig.session();
    for (verb, is_on) in [
        ("enable", true),
        ("disable", false),
        ("enable", true),
        ("remove", false),
    ] {
        rig.ctl(["plugin", verb, "kit"]).ok();
        assert!(rig.processes("mock_server.py").is_empty(), "{verb}");
        assert_eq!(
            rig.ctl(["mcp", "call", "plugin_kit_m", "count"]).code == 0,
            is_on
        );
        let news = sent(&rig, &session, "/go");
        let has_server = rig
            .ctl(["mcp", "list"])
            .ok()
            .stdout
            .contains("plugin_kit_m");
        assert_eq!(
            [news.contains("GO"), news.contains("HOOK"), has_server],
            [is_on; 3],
            "{verb}"
        );
        assert_eq!(
            rig.ctl(["plugin", "list"]).ok().stdout.contains("disabled"),
            verb == "disable"
        );
    }
    assert!(!rig.exists(folder));
    assert_has(
        rig.ctl(["plugin", "remove", "../kit"]).exits(2).stderr,
        "no plugin is named",
    );
}

#[test]
fn a_wrong_declaration_is_named_and_nothing_is_installed() {
    let rig = obliging();
    rig.write(rig.root.join("sources/outside.md"), "OUTSIDE");
    let with_hook = |command| format!("\"hooks\": {}", hook("Stop", command));
    for (field, expected) in [
        (
            r#""skills": "./gone""#,
            "line 2, key skills: \"./gone\" does not exist",
        ),
        (
            r#""commands": ["../outside.md"]"#,
            "line 2, key commands: \"../outside.md\" leaves the plugin's folder",
        ),
        (r#""agents": "/""#, "leaves the plugin's folder"),
        (r#""agents": 7"#, "give a path"),
        (
            r#""tools": ["teleport"]"#,
            "line 2, key tools: it needs the tool \"teleport\"",
        ),
        (
            r#""resources": ["data.csv"]"#,
            "\"data.csv\" does not exist",
        ),
        (r#""name": "../up""#, "cannot be a name"),
        (r#""version": ,"#, "line 2: not valid JSON"),
        (
            &with_hook("${CLAUDE_PLUGIN_ROOT}/gone.sh"),
            "line 2: \"gone.sh\" does not exist",
        ),
        (
            &with_hook("sh $CLAUDE_PLUGIN_ROOT/../outside.md"),
            "leaves the plugin's folder",
        ),
        (
            &with_hook(""),
            "line 2, key hooks.Stop[0].hooks[0]: a hook needs a `command`",
        ),
    ] {
        let source = plugin(
            &rig,
            "kit",
            &[("plugin.json", &format!("{{\"name\": \"kit\",\n{field}}}"))],
        );
        let checked = rig.ctl(["plugin", "validate", &source]).exits(1).stdout;
        assert_has(&checked, &format!("{source}/plugin.json"));
        assert_has(&checked, expected);
        let install = json!({"cwd": rig.project, "origin": {"source": source}});
        assert_has(
            rig.client().refused("plugin/install", install),
            "nothing was installed",
        );
    }
    assert!(files_under(&rig.data.join("plugins")).is_empty());
}

#[test]
fn links_may_stay_inside_a_plugin_and_may_not_leave_it() {
    let rig = obliging();
    let source = plugin(
        &rig,
        "kit",
        &[("texts/go.md", "GO"), ("commands/.keep", "")],
    );
    rig.sh(&format!(
        "cd '{source}' && ln -s \"$PWD/texts/go.md\" commands/go.md && ln -s .. up"
    ));
    assert_has(
        rig.ctl(["plugin", "install", &source]).exits(1).stderr,
        "kit/up: this link leaves",
    );
    assert_has(
        rig.ctl(["plugin", "validate", &source, "--path", ".."])
            .exits(2)
            .stderr,
        "is no folder of",
    );
    rig.sh(&format!("rm '{source}/up'"));
    rig.ctl(["plugin", "install", &source]).ok();
    std::fs::remove_dir_all(&source).unwrap();
    assert_has(sent(&rig, &rig.session(), "/kit:go"), "GO");
}

#[test]
fn name_clashes_are_reported_and_whole_names_still_work() {
    let rig = obliging();
    let [one, two] =
        ["one", "two"].map(|name| plugin(&rig, name, &[("commands/go.md", &format!("GO {name}"))]));
    rig.ctl(["plugin", "install", &one]).ok();
    assert_has(
        rig.ctl(["plugin", "install", &two]).ok().stderr,
        "two:go clashes with one:go",
    );
    let session = rig.session();
    assert_has(&session.run("/go").finished["error"], "one:go or two:go");
    assert_has(sent(&rig, &session, "/two:go"), "GO two");
    let other = plugin(&rig, "third", &[("plugin.json", r#"{"name": "one"}"#)]);
    assert_has(
        rig.ctl(["plugin", "install", &other]).exits(1).stderr,
        "agentctl plugin remove one",
    );
}

#[test]
fn what_a_plugin_lacks_is_named_at_the_start_and_the_rest_works() {
    let rig = obliging();
    let needy = r#"{"name": "needy", "resources": [{"server": "docs", "uri": "docs://index"}]}"#;
    rig.ctl([
        "plugin",
        "install",
        &plugin(
            &rig,
            "needy",
            &[("plugin.json", needy), ("commands/go.md", "GO")],
        ),
    ])
    .ok();
    rig.ctl([
        "plugin",
        "install",
        &plugin(&rig, "lost", &[("commands/back.md", "BACK")]),
    ])
    .ok();
    std::fs::remove_dir_all(rig.data.join("plugins/lost")).unwrap();
    let session = rig.session();
    let warned = warnings(&session.run("/go").ok());
    assert_has(&warned, "a resource of \"docs\"");
    assert_has(&warned, "agentctl plugin update lost");
    assert_has(rig.model.request(0).news(), "GO");
    rig.ctl(["plugin", "update", "lost"]).ok();
    assert_has(sent(&rig, &session, "/back"), "BACK");

    rig.write(rig.data.join("plugins.json"), "{");
    assert_has(warnings(&rig.session().run("hi").ok()), "plugins.json");
    assert_has(
        rig.ctl(["plugin", "disable", "lost"]).exits(2).stderr,
        "plugins.json",
    );
    assert_eq!(rig.read(rig.data.join("plugins.json")), "{");
}

#[test]
fn in_a_terminal_nothing_is_installed_without_a_yes() {
    let rig = obliging();
    let source = plugin(
        &rig,
        "kit",
        &[(
            "hooks/hooks.json",
            &hook("Stop", "echo stopping").to_string(),
        )],
    );
    for (answer, code) in [("n\n", 1), ("/yes\n", 0)] {
        let mut asking = rig.agentctl(["plugin", "install", &source]).terminal();
        assert_has(asking.wait_stdout("Install it?"), "Stop: echo stopping");
        asking.send(answer);
        asking.finish().exits(code);
        assert_eq!(
            rig.ctl(["plugin", "list"]).ok().stdout.contains("kit"),
            code == 0
        );
    }
}

#[test]
fn a_plugins_data_outlasts_an_update_and_goes_with_it() {
    let rig = obliging();
    let hooks = hook(
        "UserPromptSubmit",
        "cd \"${CLAUDE_PLUGIN_DATA:?}\" && printf x >> count && cat count",
    )
    .to_string();
    let source = plugin(
        &rig,
        "kit",
        &[("hooks/hooks.json", &hooks), (".venv/pyvenv.cfg", "")],
    );
    rig.sh(&format!("ln -s /bin/sh '{source}/.venv/python'"));
    rig.ctl(["plugin", "install", &source]).ok();
    let session = rig.session();
    session.run("one").ok();
    plugin(
        &rig,
        "kit",
        &[("commands/go.md", "In ${CLAUDE_PLUGIN_DATA}.")],
    );
    rig.ctl(["plugin", "update", "kit"]).ok();
    let (news, folder) = (
        sent(&rig, &session, "/go"),
        rig.data.join("plugin-data/kit"),
    );
    assert_has(&news, "xx");
    assert_has(&news, &format!("In {}.", folder.display()));
    rig.ctl(["plugin", "remove", "kit"]).ok();
    assert!(!rig.exists(folder));
}

#[test]
fn a_changed_agent_definition_counts_at_once() {
    let rig = obliging();
    for description in ["FIRST", "OTHER"] {
        rig.write(
            ".claude/agents/critic.md",
            skill(&format!("description: {description}"), "b"),
        );
        for _ in 0..2 {
            rig.session().run("hi").ok();
            assert_has(rig.model.last_request().system(), description);
        }
    }
}
