//! A turn as the user watches it, steers it and walks away from it.

use super::Terminal;
use crate::cli::only_session;
use crate::harness::*;

#[test]
fn markdown_streams_into_the_scrollback() {
    let gate = Gate::new();
    let long: String = (1..=40)
        .map(|number| format!("- item {number}\n"))
        .collect();
    let reply = say("# Plan\n\nUse **this**:\n\n```rust\nfn main() {}\n")
        .hold(&gate)
        .say(format!("```\n\n{long}"));
    let rig = Rig::new([reply.usage(50_000, 0, 0)]);
    let terminal = Terminal::open(&rig, "");
    terminal.enter("hello");
    terminal.sees("Plan\n\nUse this:\n\nfn main() {}");
    assert_has(terminal.styled(), "\x1b[35mfn");
    gate.open();
    let text = terminal.rests_after("• item 40");
    assert_has(&text, "$ agentctl");
    assert_has(&text, "default mode · scripted/coder · 25% of 200.0k");
    for once in ["› hello", "Plan", "fn main", "• item 1\n"] {
        assert_eq!(text.matches(once).count(), 1, "{once} in {text}");
    }
    assert_lacks(&text, "Working");
}

#[test]
fn calls_are_short_until_they_are_expanded() {
    let edit = call(
        "edit_file",
        json!({"path": "a.txt", "edits": [{"old": "old", "new": "new"}]}),
    );
    let rig = Rig::new([
        call("read_file", json!({"path": "a.txt"})),
        edit,
        bash("seq 101 110"),
        say("Done."),
    ]);
    let rig = rig.file("a.txt", "first\nold\n");
    let terminal = Terminal::open(&rig, "--mode bypassPermissions");
    terminal.enter("go");
    let text = terminal.rests_after("Done.");
    assert_has(
        &text,
        "• read_file a.txt\n• edit_file a.txt  +1 -1\n     1  first\n     2 -old\n     2 +new",
    );
    assert_has(terminal.styled().replace("\x1b[49m", ""), "\x1b[32m+new");
    assert_has(&text, "more lines (ctrl-o)");
    assert_lacks(&text, "│ 102");
    terminal.press("C-o");
    terminal.sees("│ 102");
    terminal.press("q");
    assert_eq!(terminal.rests_after("Done."), text);
}

#[test]
fn todos_output_and_reasoning_are_live() {
    let todo = |content, status| json!({"content": content, "status": status, "activeForm": format!("Now: {content}")});
    let todos = json!({"todos": [todo("read", "completed"), todo("build", "in_progress"), todo("test", "pending")]});
    let gate = Gate::new();
    let build = think("weighing it up")
        .hold(&gate)
        .bash("echo compi''ling; sleep 600");
    let rig = Rig::new([call("todo_write", todos), build]);
    let terminal = Terminal::open(&rig, "--mode bypassPermissions");
    terminal.enter("go");
    assert_has(
        terminal.sees("weighing it up"),
        "  ✓ read\n  ▸ build\n  ○ test",
    );
    gate.open();
    assert_has(terminal.sees("│ compiling"), "Now: build");
    terminal.press("Escape");
    terminal.rests_after("Interrupted");
    eventually("the command ends", || rig.processes("sleep 600").is_empty());
}

#[test]
fn typing_during_a_turn_steers_or_queues() {
    let gate = Gate::new();
    let rig = Rig::new([
        after(&gate).bash("true"),
        say("Steered."),
        say("Next turn."),
    ]);
    let terminal = Terminal::open(&rig, "--mode bypassPermissions");
    terminal.enter("start");
    terminal.sees("Working");
    // What is typed before the first request joins the prompt.
    rig.model.request(0);
    terminal.enter("go left");
    for queued in ["afterwards", "a mistake"] {
        terminal.write(queued);
        terminal.press("Tab");
        terminal.sees(&format!("queued: {queued}"));
    }
    terminal.sees("steering: go left");
    terminal.enter("/withdraw");
    terminal.sees("› a mistake");
    terminal.press("C-c");
    gate.open();
    assert_lacks(terminal.rests_after("Next turn."), "mistake");
    assert_has(rig.model.request(1).news(), "go left");
    assert!(!rig.model.request(1).contains("afterwards"));
    assert_has(rig.model.request(2).news(), "afterwards");
}

#[test]
fn a_steer_that_an_interrupt_overtakes_returns_to_the_editor() {
    let rig = Rig::new([say("Slowly ").stall(), say("Terse.")]);
    let terminal = Terminal::open(&rig, "");
    terminal.enter("start");
    terminal.sees("Slowly");
    terminal.enter("be terse");
    terminal.sees("steering: be terse");
    terminal.press("Escape");
    terminal.sees("› be terse");
    terminal.press("Enter");
    terminal.rests_after("Terse.");
    assert_has(rig.model.request(1).news(), "be terse");
}

#[test]
fn commands_and_compactions_show_while_they_wait_and_can_be_withdrawn() {
    let gate = Gate::new();
    let rig = Rig::new([after(&gate).say("Done.")]);
    let terminal = Terminal::open(&rig, "--mode bypassPermissions");
    terminal.enter("start");
    terminal.sees("Working");
    for typed in ["!echo $((6 * 7))", "/compact the plums"] {
        terminal.enter(typed);
        terminal.sees(&format!("queued: {typed}"));
    }
    terminal.enter("/withdraw");
    terminal.sees("› /compact the plums");
    terminal.press("C-c");
    gate.open();
    assert_lacks(terminal.rests_after("│ 42"), "queued:");
}

#[test]
fn leaving_detaches_and_another_terminal_takes_over_in_mid_reply() {
    let gate = Gate::new();
    let rig = Rig::new([say("The first half").hold(&gate).say(" and the second.")]);
    let first = Terminal::open(&rig, "");
    first.enter("hello");
    first.sees("The first half");
    first.press("C-d");
    let command = format!("agentctl attach {}", &only_session(&rig)[..8]);
    first.sees(&format!("The work goes on. To come back: {command}"));
    let second = Terminal::run(&rig, &command);
    assert_has(second.sees("The first half"), "› hello");
    gate.open();
    assert_eq!(
        second
            .rests_after("The first half and the second.")
            .matches("first half")
            .count(),
        1
    );
}

#[test]
fn it_rides_through_a_restart_and_leaves_a_stopped_daemon_alone() {
    let gate = Gate::new();
    let rig = Rig::new(by_step([
        say("Almost").hold(&gate).say(" there."),
        say("Still here."),
    ]));
    let terminal = Terminal::open(&rig, "");
    terminal.enter("hello");
    terminal.sees("Almost");
    rig.restart();
    terminal.sees("The daemon restarted");
    gate.open();
    terminal.rests_after("Almost there.");
    rig.ctl(["daemon", "stop"]).ok();
    terminal.sees("The daemon is away");
    rig.ctl(["daemon", "status"]).exits(1);
    terminal.enter("again");
    assert_lacks(terminal.rests_after("Still here."), "away");
}

#[test]
fn a_prompt_that_is_refused_stays_in_the_editor() {
    let rig = Rig::new([say("Heard.")]);
    let terminal = Terminal::open(&rig, "--model nobody/nothing");
    terminal.enter("a long thought");
    terminal.until("the error", |text| {
        text.contains("error: ") && text.contains("› a long thought")
    });
    terminal.press("C-c");
    terminal.enter("/model scripted/coder");
    terminal.press("Up Up Enter");
    terminal.rests_after("Heard.");
    assert_has(rig.model.request(0).news(), "a long thought");
}

#[test]
fn the_phase_is_live_and_the_turn_ends_with_its_files_and_checks() {
    let gate = Gate::new();
    let rig = Rig::new([after(&gate).bash("echo new > made.txt"), say("Done.")]).git();
    let go = rig.root.join("go");
    rig.configure(&format!(
        "validate.command = 'until [ -e {} ]; do sleep 0.05; done'",
        go.display()
    ));
    let terminal = Terminal::open(&rig, "--mode bypassPermissions");
    terminal.enter("add a file");
    terminal.sees("Working · execute phase");
    gate.open();
    terminal.sees("· validate phase");
    rig.write(go, "");
    assert_lacks(
        terminal.rests_after("  made.txt +1 -0\nThe project's checks passed."),
        "phase",
    );
}

#[test]
fn attaching_says_where_the_work_stands_after_what_was_said() {
    let rig = Rig::new([
        call("write_file", json!({"path": "made.txt", "content": ""})),
        say("Done."),
    ]);
    rig.session().run("make a file").ok();
    let text = Terminal::run(&rig, "agentctl attach").rests_after("Changed    made.txt");
    assert_has(
        text.split_once("Done.").unwrap().1,
        "Goal       make a file",
    );
}

#[test]
fn the_status_line_of_an_imported_session_has_its_own_mode() {
    let rig = Rig::new([say("One.")]);
    let session = rig.session();
    session.run("hello").ok();
    rig.write(
        "export",
        rig.ctl(["session", "export", "--format", "jsonl", &session.id])
            .ok()
            .stdout,
    );
    let copy = string(
        &rig.ctl(["session", "import", "export", "--json"])
            .ok()
            .json()["sessionId"],
    );
    let text = Terminal::run(&rig, &format!("agentctl attach {copy}")).rests_after("Forked from");
    assert_has(text, "  default mode");
}

#[test]
fn the_cost_includes_that_of_subagents() {
    let delegate = call("run_subagent", json!({"task": "CHILD"})).usage(0, 0, 100);
    let parent = vec![delegate, say("All done.").usage(0, 0, 100)];
    let rig = Rig::new(by_prompt([
        ("PARENT", parent),
        ("CHILD", vec![say("Found.").usage(0, 0, 1000)]),
    ]));
    rig.configure("models.'scripted/coder'.price = { input = 0, output = 1000 }");
    let terminal = Terminal::open(&rig, "");
    terminal.enter("PARENT");
    assert_has(terminal.rests_after("All done."), "$1.20");
    terminal.enter("/agents");
    terminal.until("the list", |text| {
        text.rsplit_once("All done.").unwrap().1.contains("CHILD")
    });
}
