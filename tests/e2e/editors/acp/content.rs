//! Attachments, diffs, buffers and commands.

use super::Editor;
use crate::editors::edit;
use crate::harness::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[test]
fn mentions_embedded_text_and_images_reach_the_model() {
    let rig = Rig::new([say("Seen.")])
        .file("a b.txt", "one\ntwo\nthree\n")
        .file(".env", "the treasure")
        .settings("models.'scripted/coder'.images = true\npermissions.deny = ['Read(.env)']");
    let editor = Editor::open(&rig, "default");
    let uri = |name: &str| format!("file://{}/{name}", rig.project.display());
    let prompt = editor.prompt_with(json!([
        {"type": "text", "text": "Compare "},
        {"type": "resource_link", "name": "a b.txt", "uri": uri("a%20b.txt#L2:2")},
        {"type": "text", "text": " with "},
        {"type": "resource", "resource": {"uri": uri("new.rs#L7:8"), "text": "fn unsaved() {}"}},
        {"type": "resource_link", "name": "docs", "uri": "docs:///page"},
        {"type": "image", "mimeType": "image/png", "data": PIXEL},
    ]));
    assert_eq!(editor.answer(&prompt), "end_turn");
    let request = rig.model.request(0);
    assert_has(request.text(), "Compare a b.txt with new.rs docs:///page");
    assert_has(request.text(), "\"a b.txt:2-2\">\ntwo\n<");
    assert_has(request.text(), "from line 7)\">\nfn unsaved() {}");
    assert_has(&request.body, PIXEL);
    let denied = editor
        .prompt_with(json!([{"type": "resource", "resource": {"uri": uri(".env"), "text": "x"}}]));
    assert_has(editor.answer(&denied), "a permission rule denies");
}

#[test]
fn changes_show_as_diffs_live_and_in_a_replay() {
    let lines: String = (1..=20).map(|number| format!("line {number}\n")).collect();
    let write = call(
        "write_file",
        json!({"path": "new.txt", "content": "fresh\n"}),
    );
    let rig = Rig::new([
        edit("a.txt", "line 20", "the end"),
        write,
        bash("echo '```'; exit 3"),
        say("Done."),
    ])
    .file("a.txt", lines);
    let editor = Editor::open(&rig, "bypassPermissions");
    editor.run("go");
    for editor in [&editor, &Editor::load(&rig, &editor.session)] {
        let kinds: Vec<_> = editor
            .all("tool_call")
            .iter()
            .map(|call| string(&call["kind"]))
            .collect();
        assert_eq!(kinds, ["edit", "edit", "execute"]);
        let [edited, written, failed] = &editor.results()[..] else {
            panic!("{:?}", editor.results())
        };
        let (old, new) = (
            "line 17\nline 18\nline 19\nline 20\n",
            "line 17\nline 18\nline 19\nthe end\n",
        );
        assert_eq!(
            edited["content"],
            json!([{"type": "diff", "path": rig.path("a.txt"), "oldText": old, "newText": new}])
        );
        assert_eq!(
            edited["locations"],
            json!([{"path": rig.path("a.txt"), "line": 17}])
        );
        assert_eq!(
            (
                &written["content"][0]["oldText"],
                &written["content"][0]["newText"]
            ),
            (&Value::Null, &json!("fresh\n"))
        );
        assert_eq!(failed["status"], "failed");
        assert!(string(&failed["content"][0]["content"]["text"]).starts_with("````\n```\n"));
        assert_eq!(editor.said(), "Done.");
    }
}

#[test]
fn a_stale_buffer_is_reported_and_never_mixed_with_the_disk() {
    let read = call("read_file", json!({"path": "a.txt"}));
    let rig = Rig::new([
        bash("echo v2 >a.txt; echo new >>crlf.txt"),
        read,
        edit("a.txt", "v2", "v3"),
        say("Done."),
    ])
    .file("a.txt", "v1\n")
    .file("crlf.txt", "\u{feff}é\r\n");
    let editor = Editor::open(&rig, "default");
    editor.remote.call(
        "editor/buffer",
        json!({"path": rig.path("a.txt"), "text": "v1\n"}),
    );
    editor.remote.call(
        "editor/buffer",
        json!({"path": rig.path("crlf.txt"), "text": "é\nnew\n"}),
    );
    let prompt = editor.prompt("go");
    editor.choose("allow");
    let request = editor.choose("allow");
    assert_eq!(editor.answer(&prompt), "end_turn");
    assert_has(rig.model.request(2).results()[1], "v2");
    assert_eq!(request["toolCall"]["content"][0]["oldText"], "v2\n");
    assert_has(
        &request["toolCall"]["content"],
        "differs from the disk in: a.txt.",
    );
    assert_has(editor.said(), "differs from the disk in: a.txt.");
    assert_eq!(
        (rig.read("a.txt").as_str(), editor.all("write").len()),
        ("v3\n", 0)
    );
}

#[test]
fn after_a_cd_the_editor_is_shown_the_file_that_is_meant() {
    let look = bash("cd app").call("read_file", json!({"path": "a.txt"}));
    let input = "*** Begin Patch\n*** Update File: a.txt\n-new\n+newer\n*** End Patch";
    let patch = call("apply_patch", json!({"input": input}));
    let rig = Rig::new([look, edit("a.txt", "inner", "new"), patch, say("Done.")])
        .settings("permissions.allow = ['Bash']")
        .file("a.txt", "outer\n")
        .file("app/a.txt", "inner\n");
    let editor = Editor::open(&rig, "default");
    let meant = json!(rig.path("app/a.txt"));
    let buffer = json!({"path": meant, "text": "unsaved\n"});
    editor.remote.call("editor/buffer", buffer);
    let prompt = editor.prompt("go");
    let request = editor.choose("allow");
    assert_has(editor.choose("deny"), "from the disk in: app/a.txt.");
    assert_eq!(editor.answer(&prompt), "end_turn");

    assert_eq!(request["toolCall"]["content"][0]["path"], meant);
    let updates = editor.seen();
    let shown = updates.iter().map(|update| &update["locations"][0]["path"]);
    let shown: Vec<_> = shown.filter(|path| !path.is_null()).collect();
    assert_eq!(shown, [&meant; 3]);
    assert_has(&rig.model.request(0).situations[0], "The user is watching");
}

#[test]
fn commands_are_offered_and_run() {
    let rig = Rig::new([edit("a.txt", "one", "two"), say("Greeted."), say("SUMMARY")])
        .file("a.txt", "one\n")
        .file(
            ".claude/commands/greet.md",
            "---\ndescription: Greets\nargument-hint: NAME\n---\nSay hello to $ARGUMENTS",
        );
    let editor = Editor::open(&rig, "acceptEdits");
    let offered = list(&editor.wait("available_commands_update")["availableCommands"]);
    assert_eq!(
        offered.last().unwrap(),
        &json!({"name": "greet", "description": "Greets", "input": {"hint": "NAME"}})
    );
    editor.run("/greet Ada");
    assert_has(rig.model.request(0).text(), "Say hello to Ada");
    editor.run("/undo");
    assert_eq!(rig.read("a.txt"), "one\n");
    assert_has(editor.said(), "Restored 1 file");
    editor.run("!echo direct");
    assert_has(&editor.results()[1]["content"], "direct");
    editor.run("/compact the greeting");
    let session = rig.attach(&editor.session);
    assert_eq!(
        session.wait("compaction.queued")["instructions"],
        "the greeting"
    );
    editor.run("/model scripted/other");
    assert_eq!(
        session.call("session/get", json!({}))["model"],
        "scripted/other"
    );
}
