//! `/permissions`, `/add-dir`, `/memory`, `/export` and `/cost`.

use super::Terminal;
use crate::cli::only_session;
use crate::harness::*;

#[test]
fn permissions_lists_adds_and_removes_rules_which_count_at_once() {
    let write = call("write_file", json!({"path": "b", "content": "b"}));
    let rig = Rig::new([
        bash("touch 'a b'"),
        write,
        say("One."),
        bash("touch 'a b'"),
        say("Two."),
    ]);
    let terminal = Terminal::open(&rig, "");
    terminal.enter("/permissions allow Bash(touch 'a b'");
    terminal.sees("must end with");
    terminal.enter("/permissions allow Bash(touch 'a b')");
    terminal.sees("Saved allow Bash(touch 'a b')");
    terminal.enter("go");
    terminal.sees("[session]");
    assert!(rig.exists("a b"));
    rig.attach(&only_session(&rig)).answer("session");
    terminal.rests_after("One.");

    terminal.enter("/permissions deny Bash(touch *) --user");
    terminal.enter("/permissions");
    let listing = terminal.sees("This session: mode default, allow Edit(/**)");
    assert_has(listing, "deny      Bash(touch *)");
    assert_has(rig.read(rig.settings_file()), "Bash(touch *)");
    terminal.enter("again");
    terminal.rests_after("Two.");
    assert_has(rig.model.last_request().news(), "Bash(touch *)");

    terminal.enter("/permissions remove Edit(/**)");
    terminal.sees("Removed allow Edit(/**) (this session)");
    terminal.enter("/permissions remove");
    terminal.sees("Remove the rule ›");
    terminal.enter("allow");
    terminal.sees("Removed allow Bash(touch 'a b')");
    let rules = list(&rig.ctl(["permission", "list", "--json"]).ok().json()["rules"]);
    assert_eq!((rules.len(), &rules[0]["decision"]), (1, &json!("deny")));
    let session = rig.attach(&only_session(&rig));
    assert_eq!(session.call("session/get", json!({}))["allow"], Value::Null);
}

#[test]
fn add_dir_opens_a_folder_to_tools_and_commands_until_it_is_removed() {
    let rig = Rig::new([]).file("../home/my lib/a.txt", "from the library\n");
    let library = rig.home.join("my lib");
    let write = json!({"path": library.join("b.txt"), "content": "b"});
    rig.model.play([
        call("write_file", write).bash("cp ~/my\\ lib/a.txt ~/my\\ lib/c.txt"),
        say("One."),
        bash("cp ~/my\\ lib/a.txt ~/my\\ lib/d.txt"),
        say("Two."),
    ]);
    let terminal = Terminal::open(&rig, "--mode auto");
    terminal.enter("/add-dir ~/absent");
    terminal.sees("is not a folder");
    terminal.enter("/add-dir ~/my lib");
    terminal.sees("Also in this session's workspace: ~/my lib");
    rig.restart();
    terminal.enter("go");
    terminal.rests_after("One.");
    let first = rig.model.request(0).situations.concat();
    assert_eq!(
        first.matches(library.to_str().unwrap()).count(),
        1,
        "{first}"
    );
    assert_eq!(rig.read(library.join("b.txt")), "b");
    assert_eq!(rig.read(library.join("c.txt")), "from the library\n");

    terminal.enter("/add-dir --remove ~/my lib");
    terminal.sees("no added folders");
    let session = rig.attach(&only_session(&rig));
    let prompt = json!({"text": "again", "options": {"onAsk": "deny"}});
    session.finish(&string(&session.call("session/prompt", prompt)["turnId"]));
    assert_has(
        rig.model.request(2).situations.concat(),
        "no longer part of the workspace",
    );
    assert!(!rig.exists(library.join("d.txt")));
}

#[test]
fn memory_shows_and_changes_instruction_files_and_memories() {
    let rig = Rig::new([say("One."), say("Two.")])
        .file("AGENTS.md", "Be brief. @docs/style.md")
        .file("docs/style.md", "Use tabs.")
        .file("edit", "echo 'Use spaces.' > \"$1\"")
        .env("EDITOR", "sh ./edit");
    let terminal = Terminal::open(&rig, "");
    terminal.enter("/memory add The build's logs are in the attic");
    terminal.sees("Saved as");
    terminal.enter("/memory");
    let shown = terminal.sees("picks a file");
    for part in ["project/AGENTS.md", "docs/style.md", "The build's logs"] {
        assert_has(&shown, part);
    }

    terminal.enter("go");
    terminal.rests_after("One.");
    terminal.enter("/memory edit docs/style.md");
    terminal.rests_after("The model gets it");
    terminal.enter("again");
    terminal.rests_after("Two.");
    let [before, after] = [0, 1].map(|index| rig.model.request(index));
    assert_eq!(before.system(), after.system());
    assert_has(after.news(), "Use spaces.");
    assert_lacks(after.news(), "Be brief.");

    terminal.enter("/memory edit");
    terminal.sees("Edit ›");
    terminal.enter("attic");
    terminal.loses("Edit ›");
    terminal.enter(" and the cellar");
    terminal.until("the edit", |text| text.matches("Saved as").count() == 2);
    assert_has(
        rig.ctl(["memory", "list"]).ok().stdout,
        "attic and the cellar",
    );
    terminal.enter("/memory forget");
    terminal.sees("Forget ›");
    terminal.press("Enter");
    terminal.sees("Forgotten.");
    assert_eq!(rig.ctl(["memory", "list"]).ok().stdout, "");
}

#[test]
fn export_writes_the_conversation_and_replaces_a_file_only_when_told_to() {
    let rig = Rig::new([say("Pears are fine.")]).file("my notes.md", "mine");
    let terminal = Terminal::open(&rig, "");
    terminal.enter("about pears");
    terminal.rests_after("Pears are fine.");
    terminal.enter("/export my notes.md");
    terminal.sees("--force");
    assert_eq!(rig.read("my notes.md"), "mine");

    terminal.enter("/export --force my notes.md");
    terminal.enter("/export");
    terminal.enter("/export ~/all.jsonl");
    terminal.sees("Exported to ~/all.jsonl");
    let markdown = rig.ctl(["session", "export"]).ok().stdout;
    assert_has(&markdown, "## Agent\n\nPears are fine.");
    assert_eq!(rig.read("my notes.md"), markdown);
    assert_eq!(
        rig.read(format!("session-{}.md", &only_session(&rig)[..8])),
        markdown
    );
    rig.ctl(["session", "import", "../home/all.jsonl"]).ok();
}

#[test]
fn cost_counts_this_session_with_its_subagents_by_model() {
    let delegate = call("run_subagent", json!({"task": "CHILD", "agent": "helper"}));
    let rig = Rig::new(by_prompt([
        (
            "PARENT",
            vec![
                delegate.usage(1000, 0, 100),
                say("Done.").usage(2000, 0, 100),
            ],
        ),
        ("CHILD", vec![say("Found.").usage(500, 0, 50)]),
        ("OTHER", vec![say("Other.").usage(9000, 0, 900)]),
    ]))
    .settings("models.'scripted/coder'.price = { input = 100.0, output = 1000.0 }")
    .settings("models.'scripted/small'.price = { input = 20.0, output = 200.0 }")
    .settings("models.'scripted/small'.context_window = 200000")
    .file(
        "../home/.claude/agents/helper.md",
        "---\nname: helper\ndescription: Helps\nmodel: scripted/small\n---\nHelp.",
    );
    rig.session().run("OTHER").ok();
    let terminal = Terminal::open(&rig, "");
    terminal.enter("PARENT");
    terminal.rests_after("Done.");
    terminal.enter("/cost");
    let shown = terminal.sees("\ntotal ");
    for (name, figures) in [
        ("scripted/coder", ["2", "3.0k", "200", "$0.50"]),
        ("scripted/small", ["1", "500", "50", "$0.02"]),
        ("total", ["3", "3.5k", "250", "$0.52"]),
    ] {
        let row = shown.lines().find(|line| line.starts_with(name)).unwrap();
        let cells: Vec<_> = row.split_whitespace().collect();
        assert_eq!([cells[1], cells[2], cells[3], cells[6]], figures, "{shown}");
    }
}

#[test]
fn a_skill_keeps_its_name_and_the_built_in_command_stays_in_reach() {
    let skill = "---\ndescription: Estimates\n---\nEstimate the cost of $ARGUMENTS.";
    let rig = Rig::new([say("Cheap.")]).file(".claude/skills/cost/SKILL.md", skill);
    let terminal = Terminal::open(&rig, "");
    terminal.enter("/cost a rewrite");
    assert_has(
        terminal.rests_after("Cheap."),
        "The built-in command is /agentd:cost.",
    );
    assert_has(
        rig.model.request(0).news(),
        "Estimate the cost of a rewrite.",
    );
    terminal.enter("/agentd:cost");
    terminal.sees("CALLS");
    assert_eq!(rig.model.requests().len(), 1);
}
