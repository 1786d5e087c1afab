//! The hooks and the restrictions in the files of agents and skills.

use super::*;

/// A guard that refuses `rm` by way of a script, and a hook for the end.
const HOOKS: &str = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        \
                     - command: sh\n          args: ['${CLAUDE_PROJECT_DIR}/guard.sh']\n          \
                     if: Bash(rm *)\n  Stop:\n    - hooks: [{command: echo >> stops, once: true}]\n";

fn definition(front_matter: &str) -> String {
    format!("---\ndescription: Is careful.\n{front_matter}---\nTake care.\n")
}

fn project() -> Rig {
    with_permissions("")
        .file("guard.sh", "echo keep it >&2; exit 2")
        .file("kept", "")
}

fn start(agent: &str) -> Reply {
    call("run_subagent", json!({"agent": agent, "task": "work"}))
}

/// Has a subagent run one command, and returns the result that it got.
fn in_subagent(rig: &Rig, agent: &str, command: &str) -> String {
    rig.model
        .play([start(agent), bash(command), say("reported"), say("done")]);
    rig.session().run("go").ok();
    let requests = rig.model.requests();
    requests[requests.len() - 2].results()[0].to_owned()
}

#[test]
fn an_agents_guard_holds_for_it_and_its_subagents_and_for_nobody_else() {
    let rig = project().settings("agents.max_depth = 2");
    let file = format!("\u{feff}{}", definition(HOOKS).replace('\n', "\r\n"));
    rig.write(rig.home.join(".claude/agents/careful.md"), file);
    rig.model.play([
        start("careful"),
        bash("touch made"),
        bash("rm kept"),
        start("general"),
        bash("rm kept"),
        say("grandchild"),
        say("child"),
        bash("rm made"),
        say("done"),
    ]);
    let turn = rig.session().run("go").ok();
    assert_eq!(turn.tool(1)["status"], "ok");
    assert!(rig.exists("kept") && !rig.exists("made"));
    assert_has(rig.model.request(3).news(), "keep it");
    assert_has(rig.model.request(5).news(), "keep it");
    assert_eq!(rig.read("stops"), "\n", "only the child's end is its Stop");
}

#[test]
fn a_projects_agent_is_blocked_until_its_guard_and_the_script_are_trusted() {
    let rig = project().file(".claude/agents/careful.md", definition(HOOKS));
    assert_has(in_subagent(&rig, "careful", "rm kept"), "agentctl trust");
    assert!(!rig.exists("stops"));

    rig.ctl(["trust", "--yes"]).ok();
    assert_has(in_subagent(&rig, "careful", "rm kept"), "keep it");

    rig.write("guard.sh", "touch changed");
    assert_has(in_subagent(&rig, "careful", "rm kept"), "agentctl trust");
    assert!(rig.exists("kept") && !rig.exists("changed"));
}

#[test]
fn the_hooks_of_a_plugins_agent_are_shown_and_run() {
    let rig = project()
        .file("kit/plugin.json", r#"{"name": "kit"}"#)
        .file("kit/guard.sh", "echo the plugin says no >&2; exit 2")
        .file(
            "kit/agents/careful.md",
            definition(&HOOKS.replace("PROJECT_DIR", "PLUGIN_ROOT")),
        );
    let shown = rig.ctl(["plugin", "install", "./kit"]).ok().stderr;
    assert_has(shown, "PreToolUse Bash if Bash(rm *)");
    assert_has(
        in_subagent(&rig, "careful", "rm kept"),
        "the plugin says no",
    );
}

#[test]
fn an_agents_guard_with_an_unknown_key_is_named_and_blocks() {
    let rig = project();
    let hooks = "hooks:\n  PreToolUse:\n    - hooks: [{command: touch ran, cwd: sub}]\n";
    rig.write(
        rig.home.join(".claude/agents/careful.md"),
        definition(hooks),
    );
    assert_has(in_subagent(&rig, "careful", "touch made"), "`cwd`");
    assert!(!rig.exists("ran") && !rig.exists("made"));
}

#[test]
fn an_isolated_agent_gets_a_worktree_and_a_pattern_takes_tools_away() {
    let file = definition("isolation: worktree\ndisallowedTools: 'ba*'\n");
    let rig = project().file(".claude/agents/careful.md", file).git();
    assert_has(in_subagent(&rig, "careful", "true"), "Denied");
    let parent = &rig.client().call("session/list", json!({}))["sessions"][0]["sessionId"];
    let children = rig
        .client()
        .call("session/list", json!({"parentId": parent}));
    assert!(
        children["sessions"][0]["worktree"].is_object(),
        "{children}"
    );
}

#[test]
fn a_fork_keeps_a_skills_guard_and_an_import_runs_no_hook() {
    let rig = project();
    let file = rig.home.join(".claude/skills/careful/SKILL.md");
    rig.write(file, definition(HOOKS));
    let session = rig.session();
    rig.model.play([say("done")]);
    session.run("/careful").ok();

    let fork = string(&session.call("session/fork", json!({}))["sessionId"]);
    let guarded = attempt(&rig, &rig.attach(&fork), bash("rm kept"));
    assert_has(guarded.output, "keep it");

    let export = rig.ctl(["session", "export", &fork, "--format", "jsonl"]);
    rig.write("../export", export.ok().stdout);
    let import = rig.ctl(["session", "import", "../export", "--json"]);
    let imported = rig.attach(&string(&import.ok().json()["sessionId"]));
    imported.call("session/update", json!({"permissionMode": "auto"}));
    assert_lacks(attempt(&rig, &imported, bash("rm kept")).output, "keep it");
}

#[test]
fn a_skills_hooks_last_for_the_session_and_its_deny_rules_for_the_turn() {
    let rig = project();
    let file = rig.home.join(".claude/skills/careful/SKILL.md");
    rig.write(
        &file,
        definition(&format!("{HOOKS}disallowed-tools: Write\n")),
    );
    let session = rig.session();
    rig.model.play([write("a"), say("done")]);
    assert_eq!(session.run("/careful").ok().tool(0)["status"], "denied");

    rig.restart();
    let session = rig.attach(&session.id);
    assert_has(attempt(&rig, &session, bash("rm kept")).output, "keep it");
    assert_eq!(attempt(&rig, &session, write("a")).fate, "ok");
    assert_eq!(rig.read("stops"), "\n", "`once` was asked for");

    rig.write(&file, "---\nhooks: [\n");
    assert_has(
        attempt(&rig, &session, bash("rm kept")).output,
        "its file is broken",
    );
    expect(&rig, &rig.session(), &[("rm kept", "ok")]);
}
