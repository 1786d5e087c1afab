//! Skills and agents as people write them for Claude Code, and what `doctor` says of the rest.

use super::{load, obliging, plugin, sent, skill, warnings};
use crate::harness::*;

#[test]
fn arguments_count_from_zero_and_have_names() {
    let rig = obliging();
    let write = |name: &str, front: &str, body: &str| {
        let file = rig.home.join(format!(".claude/skills/{name}/SKILL.md"));
        rig.write(file, skill(front, body));
    };
    write(
        "move",
        "name: Mover\ndescription: d",
        "Move $0 from $1 to $2, in ${CLAUDE_SESSION_ID}.",
    );
    write(
        "fix",
        "description: d\narguments: [issue, branch]",
        "Fix $issue on $branch. !`echo \"$branch\" $0 > got`",
    );

    let session = rig.session_in("auto");
    let expected = format!("Move menu from top left to right, in {}.", session.id);
    assert_has(
        sent(&rig, &session, "/move menu 'top left' right"),
        &expected,
    );
    session.run("/fix 12 main").ok();
    assert_has(rig.model.last_request().text(), "Fix 12 on main.");
    assert_eq!(rig.read("got"), "main 12\n");
}

#[test]
fn an_agent_with_examples_keeps_its_keys_and_starts_with_its_skills() {
    let front = "name: tidier\ndescription: Tidies code.\n\nExamples:\n\nContext: after a change\n\
                 user: \"tidy this\"\nassistant: I will: at once\ntools: Read\nskills: style";
    let spawn = call("run_subagent", json!({"task": "t", "agent": "tidier"}));
    let rig = Rig::new([spawn, say("tidied"), say("done")])
        .file(
            ".claude/agents/tidier.md",
            skill(front, "Remove what is unused."),
        )
        .file(
            ".claude/skills/style/SKILL.md",
            skill("description: d", "HOUSE STYLE"),
        );
    assert_has(rig.session().run("go").ok().output(0), "tidied");

    let child = rig.model.request(1);
    assert_has(child.system(), "HOUSE STYLE");
    assert!(child.tools().contains(&"read_file") && !child.tools().contains(&"bash"));
}

#[test]
fn a_skill_names_its_paths_and_the_model_of_its_subagent() {
    let front = "description: Audits.\ncontext: fork\nmodel: haiku\npaths: src/**/*.sql";
    let rig = Rig::new([load("audit"), say("found"), say("done")])
        .settings("agents.models.haiku = 'scripted/small'\nmodels.'scripted/small'.context_window = 200000")
        .file(".claude/skills/audit/SKILL.md", skill(front, "BODY"));
    rig.session().run("go").ok();
    assert_has(
        rig.model.request(0).system(),
        "Only for work on src/**/*.sql. Audits.",
    );
    assert_eq!(rig.model.request(1).body["model"], "small");
    assert_lacks(rig.ctl(["doctor"]).stdout, "unsupported");
}

#[test]
fn a_projects_agents_and_commands_link_only_to_others_of_their_kind() {
    let rig = obliging();
    rig.write(
        rig.home.join("diary.md"),
        skill("description: PRIVATE", "PRIVATE"),
    );
    for kind in ["agents", "commands"] {
        let shared = rig.home.join(format!("team/{kind}/shared.md"));
        rig.write(shared, skill("description: d", "SHARED"));
        rig.sh(&format!(
            "mkdir -p .claude/{kind} && ln -s ~/diary.md ~/team/{kind}/shared.md .claude/{kind}"
        ));
    }
    let report = rig.ctl(["doctor"]).stdout;
    assert_has(&report, "diary.md, which is no agent");
    assert_has(&report, "diary.md, which is no command");
    assert_lacks(&report, "shared.md, which");
    assert_has(sent(&rig, &rig.session(), "/shared"), "SHARED");
    assert_lacks(rig.model.last_request().text(), "PRIVATE");
}

#[test]
fn doctor_names_what_is_unsupported_and_never_as_ok() {
    let settings = json!({
        "statusLine": {},
        "env": {"ANTHROPIC_MODEL": "m"},
        "sandbox": {"excludedCommands": []},
        "permissions": {"allow": ["Workflow(scan)"]},
        "hooks": {
            "TeammateIdle": [{"hooks": [{"command": "true"}]}],
            "Stop": [{"hooks": [{"type": "agent", "prompt": "p"}]}],
        },
    });
    let agent = "description: d\nmemory: user\nmodel: opus\ntools: Read, Telepathy";
    let rig = obliging()
        .file(".claude/settings.json", settings.to_string())
        .file(".claude/output-styles/terse.md", "Be terse.")
        .file(".claude/agents/a.md", skill(agent, "b"))
        .file(
            ".claude/skills/s/SKILL.md",
            skill("description: d\neffort: high\nmodel: haiku", "b"),
        );
    let manifest = r#"{"name": "p", "userConfig": {}}"#;
    let source = plugin(&rig, "p", &[("plugin.json", manifest), (".lsp.json", "{}")]);
    rig.ctl(["plugin", "install", &source]).ok();

    let report = rig.ctl(["doctor"]).stdout;
    for word in [
        "statusLine",
        "ANTHROPIC_MODEL",
        "sandbox.excludedCommands",
        "Workflow(scan)",
        "TeammateIdle",
        "type is \"agent\"",
        "output-styles",
        "key memory",
        "\"opus\"",
        "Telepathy",
        "key effort",
        "only with `context: fork`",
        "userConfig",
        ".lsp.json",
    ] {
        let lines = report
            .lines()
            .filter(|line| line.contains(word) && !line.contains("inert"));
        let healths: Vec<_> = lines.filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(healths, ["unsupported"], "{word} in {report}");
    }
    assert_lacks(warnings(&rig.session().run("hi").ok()), "effort");
}

#[test]
fn a_task_list_in_a_code_fence_is_imported() {
    let rig = obliging()
        .file(
            "tasks.json",
            "```json\n{\"tasks\": [{\"title\": \"Parse it\"}]}\n```\n",
        )
        .file("prose.json", "Here are the tasks:")
        .git();
    assert_has(
        rig.ctl(["task", "import", "tasks.json"]).ok().stdout,
        "1 task",
    );
    assert_has(
        rig.ctl(["task", "import", "prose.json"]).exits(2).stderr,
        "not JSON",
    );
}
