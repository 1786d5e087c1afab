//! What needs the user: permissions, plans, questions and trust.

use super::Editor;
use crate::editors::edit;
use crate::harness::*;

fn options(request: &Value) -> Vec<String> {
    list(&request["options"])
        .iter()
        .map(|it| format!("{} {}", string(&it["optionId"]), string(&it["kind"])))
        .collect()
}

#[test]
fn each_option_of_a_request_has_its_effect() {
    let touch = |name: &str| bash(&format!("touch {name}"));
    let rig = Rig::new([
        touch("a"),
        touch("b"),
        touch("c"),
        touch("d"),
        touch("d"),
        say("Done."),
    ]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("go");
    let request = editor.choose("allow");
    assert_eq!(
        options(&request),
        [
            "allow allow_once",
            "always allow_always",
            "deny reject_once",
            "words reject_once"
        ]
    );
    assert_eq!(
        request["toolCall"]["toolCallId"],
        editor.all("tool_call")[0]["toolCallId"]
    );
    assert_eq!(
        request["toolCall"]["content"][0]["content"]["text"],
        "```\ntouch a\n```"
    );
    editor.choose("deny");
    editor.choose("words");
    assert_eq!(editor.answer(&prompt), "end_turn");
    let prompt = editor.prompt("name it d");
    editor.choose("always");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| rig.exists(name)),
        [true, false, false, true]
    );
    assert_has(rig.model.request(3).news(), "denied this call: name it d");
    assert_eq!(editor.all("permission").len(), 4);
}

#[test]
fn a_request_shows_the_characters_that_an_editor_would_not() {
    let write = call("write_file", json!({"path": "a", "content": "x\u{202e}\n"}));
    let rig = Rig::new([bash("touch a \\\r\nrm b"), write, say("Done.")]);
    let editor = Editor::open(&rig, "default");
    editor.prompt("go");
    for shown in ["␍", "+x<U+202E>"] {
        assert_has(&editor.choose("deny")["toolCall"]["content"], shown);
    }
}

#[test]
fn an_edit_offers_all_edits_of_the_session() {
    let write = |path: &str| call("write_file", json!({"path": path, "content": "x"}));
    let rig = Rig::new([write("a"), write("b"), say("Done.")]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("go");
    let request = editor.choose("session");
    assert_has(&request["options"], "Allow all edits in this session");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert!(rig.exists("a") && rig.exists("b"));
}

#[test]
fn requests_in_quick_succession_each_belong_to_a_call_that_was_announced() {
    let replies = (0..20)
        .map(|number| bash(&format!("touch {number}")))
        .chain([say("Done.")]);
    let rig = Rig::new(replies.collect::<Vec<_>>());
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("go");
    let asked: Vec<_> = (0..20)
        .map(|_| editor.choose("deny")["toolCall"]["toolCallId"].clone())
        .collect();
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_eq!(
        editor
            .all("tool_call")
            .iter()
            .map(|call| call["toolCallId"].clone())
            .collect::<Vec<_>>(),
        asked
    );
}

#[test]
fn a_subagents_request_reaches_the_editor_and_its_deny_rules_hold() {
    let rig = Rig::new(by_prompt([
        (
            "PARENT",
            vec![call("run_subagent", json!({"task": "CHILD"})), say("Done.")],
        ),
        (
            "CHILD",
            vec![
                call("read_file", json!({"path": "hidden"})),
                edit("a.txt", "one", "two"),
                say("edited"),
            ],
        ),
    ]))
    .file("a.txt", "one\n")
    .file("hidden", "the treasure")
    .settings("permissions.deny = ['Read(hidden)']");
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("PARENT");
    let request = editor.choose("allow");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_eq!(request["sessionId"], editor.session);
    assert_eq!(
        request["toolCall"]["title"],
        "Subagent general-1: Edit a.txt"
    );
    assert_eq!(request["toolCall"]["content"][0]["newText"], "two\n");
    assert_eq!(
        editor.all("tool_call")[1]["toolCallId"],
        request["toolCall"]["toolCallId"]
    );
    assert_eq!(editor.results().len(), 2);
    assert_eq!(rig.read("a.txt"), "two\n");
    assert_has(rig.model.request(2).news(), "Denied");
}

#[test]
fn a_request_is_withdrawn_when_another_client_answers() {
    let rig = Rig::new([bash("touch made"), say("Done.")]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("go");
    let request = editor.wait("permission");
    let late = Editor::load(&rig, &editor.session);
    late.choose("allow");
    assert_eq!(editor.wait("withdrawn")["requestId"], request["requestId"]);
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_eq!(editor.results()[0]["status"], "completed");
    let replayed = Editor::load(&rig, &editor.session);
    replayed.run("/model");
    assert_eq!(
        (replayed.all("permission").len(), replayed.results().len()),
        (0, 1)
    );
}

#[test]
fn a_request_that_is_cancelled_or_misanswered_runs_nothing() {
    let rig = Rig::new([bash("touch a"), bash("touch b")]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("one");
    let request = editor.wait("permission");
    editor.remote.call(
        "editor/choose",
        json!({"requestId": request["requestId"], "outcome": {"outcome": "cancelled"}}),
    );
    editor.call("session/cancel", json!({}));
    assert_eq!(editor.answer(&prompt), "cancelled");
    let prompt = editor.prompt("two");
    editor.choose("whatever");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_has(editor.said(), "The request still waits");
    editor.run("/cancel");
    let session = rig.attach(&editor.session);
    assert_eq!(
        [(); 2].map(|()| session.wait("turn.finished")["status"].clone()),
        ["cancelled", "cancelled"]
    );
    assert!(!rig.exists("a") && !rig.exists("b"));
}

#[test]
fn one_stop_ends_one_turn_although_the_editor_says_it_twice() {
    let gate = Gate::new();
    let rig = Rig::new([bash("touch a"), after(&gate).say("Theirs.")]);
    let editor = Editor::open(&rig, "default");
    let (prompt, request) = (editor.prompt("one"), editor.wait("permission"));
    let other = rig.attach(&editor.session);
    let theirs = other.prompt("another client's");
    let outcome = json!({"outcome": "cancelled"});
    editor.remote.call(
        "editor/choose",
        json!({"requestId": request["requestId"], "outcome": outcome}),
    );
    assert_eq!(editor.answer(&prompt), "cancelled");
    gate.reached();
    editor.call("session/cancel", json!({}));
    editor.run("/model");
    gate.open();
    assert_eq!(other.finish(&theirs).status(), "completed");
}

#[test]
fn a_request_that_was_left_open_is_put_again_when_a_prompt_waits_behind_it() {
    let rig = Rig::new([bash("touch a"), say("Done."), say("Next.")]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("one");
    editor.choose("whatever");
    assert_eq!(editor.answer(&prompt), "end_turn");
    let prompt = editor.prompt("two");
    editor.choose("allow");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert!(rig.exists("a") && editor.said().ends_with("Next."));
}

#[test]
fn a_plan_is_revised_then_accepted_and_becomes_the_editors_plan() {
    let done =
        json!({"todos": [{"content": "Mend", "status": "completed", "activeForm": "Mending"}]});
    let rig = Rig::new([
        say("1. Rewrite"),
        say("1. Read\n2. Mend"),
        call("todo_write", done),
        say("Done."),
    ]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("/plan fix the bug");
    assert_eq!(
        editor.choose("words")["toolCall"]["content"][0]["content"]["text"],
        "1. Rewrite"
    );
    assert_eq!(editor.answer(&prompt), "end_turn");
    let prompt = editor.prompt("less drastic");
    editor.choose("allow");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_has(rig.model.request(1).news(), "another plan: less drastic");
    let entries = |plan: &Value| {
        let entry = |it: &Value| format!("{} {}", string(&it["content"]), string(&it["status"]));
        list(&plan["entries"])
            .iter()
            .map(entry)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let plans: Vec<_> = editor.all("plan").iter().map(entries).collect();
    let verdicts: Vec<_> = editor
        .results()
        .iter()
        .map(|result| string(&result["status"]))
        .collect();
    assert_eq!(verdicts, ["failed", "completed"]);
    assert_eq!(plans, ["Read pending, Mend pending", "Mend completed"]);
}

#[test]
fn a_question_takes_a_choice_or_the_next_message() {
    let rig = Rig::new([
        call(
            "ask_user",
            json!({"question": "Which colour?", "choices": ["red", "blue"]}),
        ),
        call("ask_user", json!({"question": "What name?"})),
        say("Done."),
    ]);
    let editor = Editor::open(&rig, "default");
    let prompt = editor.prompt("go");
    assert_eq!(editor.choose("choice-2")["options"][1]["name"], "blue");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_has(editor.said(), "What name?");
    editor.run("Bob");
    assert_eq!(
        rig.model.request(2).results(),
        ["The user answered: blue", "The user answered: Bob"]
    );
    assert!(editor.said().ends_with("Done."));
}

#[test]
fn an_untrusted_project_is_explained_and_only_what_was_shown_is_trusted() {
    let rig = Rig::new([say("One."), bash("touch made"), say("Two.")]).file(
        ".agentd/config.toml",
        "permissions.allow = ['Bash(touch other)']",
    );
    let editor = Editor::open(&rig, "default");
    let is_trusted = || {
        rig.client()
            .call("workspace/status", json!({"cwd": rig.project}))["trusted"]
            == true
    };
    editor.run("hello");
    assert_has(editor.said(), "is not trusted");
    assert_has(editor.said(), "Bash(touch other)");
    rig.write(
        ".agentd/config.toml",
        "permissions.allow = ['Bash(touch made)', 'Bash(true)']",
    );
    editor.run("/trust");
    assert_has(editor.said(), "Bash(touch made)");
    assert_has(
        editor.answer(&editor.prompt("/trust is broken")),
        "takes no text",
    );
    assert!(!is_trusted());
    editor.run("/trust");
    assert!(is_trusted());
    editor.run("go");
    assert!(rig.exists("made"));
}
