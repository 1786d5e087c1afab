//! What a request is made of: the base prompt, instructions and attachments.

use base64::Engine;
use serde_json::json;

use crate::harness::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nnot much of an image";

fn in_order(text: &str, parts: &[&str]) {
    let places: Vec<usize> = parts
        .iter()
        .map(|part| {
            text.find(part)
                .unwrap_or_else(|| panic!("no {part} in {text}"))
        })
        .collect();
    assert!(places.is_sorted(), "{parts:?} are out of order in {text}");
}

#[test]
fn sections_come_in_order_from_the_user_down_to_the_working_folder() {
    let utf16: Vec<u8> = "\u{feff}NEAREST é\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let rig = Rig::new([say("ok")])
        .settings("[prompt]\nbase = \"OWN BASE\"\nappend = \"APPENDED\"\n")
        .file("AGENTS.md", "\u{feff}ROOT, see @docs/more.md\r\n")
        .file("CLAUDE.md", "@AGENTS.md\n")
        .file("docs/more.md", "IMPORTED, and back to @../AGENTS.md")
        .file("app/CLAUDE.md", utf16)
        .git();
    rig.write(rig.data.join("AGENTS.md"), "USERS OWN");
    rig.ctl(["run", "-C", "app", "hi"]).ok();
    let system = rig.model.request(0).system();
    in_order(
        &system,
        &[
            "OWN BASE",
            "APPENDED",
            "project/app",
            "USERS OWN",
            "ROOT",
            "IMPORTED",
            "NEAREST é",
        ],
    );
    assert_eq!(system.matches("ROOT").count(), 1);
    assert_lacks(system, "You are agentd");
}

#[test]
fn a_project_cannot_import_what_is_outside_it_or_denied() {
    let rig = Rig::new([say("ok")])
        .settings("[permissions]\ndeny = [\"Read(private.md)\"]\n")
        .file("AGENTS.md", "RULES @../outside.md @private.md @~/notes.md")
        .file("private.md", "HIDDEN");
    rig.write(rig.root.join("outside.md"), "HIDDEN");
    rig.write(rig.home.join("notes.md"), "HIDDEN");
    rig.sh("ln -s ../outside.md CLAUDE.md");
    rig.session().run("hi").ok();
    assert_has(rig.model.request(0).system(), "RULES");
    assert_lacks(rig.model.request(0).system(), "HIDDEN");
}

#[test]
fn deeper_instructions_arrive_once_when_their_files_are_touched() {
    let read = |path: &str| json!({"path": path});
    let rig = Rig::new([
        call("read_file", read("lib/a")).call("read_file", read("lib/b")),
        call("read_file", read("lib/a")),
        say("ok"),
    ])
    .file("lib/AGENTS.md", "DEEP RULE")
    .file("lib/a", "a")
    .file("lib/b", "b");
    rig.session().run("hi").ok();
    let counts: Vec<_> = rig
        .model
        .requests()
        .iter()
        .map(|request| request.text().matches("DEEP RULE").count())
        .collect();
    assert_eq!(counts, [0, 1, 1]);
}

#[test]
fn huge_instructions_are_cut_to_a_share_of_the_window() {
    let rig = Rig::new([say("ok")])
        .window(8000)
        .file("AGENTS.md", "rule é ".repeat(50_000));
    rig.session().run("hi").ok();
    assert_has(
        rig.model.request(0).system(),
        "For the rest, call read_output",
    );
}

#[test]
fn a_mention_attaches_a_file_or_an_image_and_anything_else_stays_text() {
    let rig = Rig::new([say("ok"), say("ok")])
        .settings("[permissions]\ndeny = [\"Read(private)\"]\n")
        .file("my notes.md", "NOTED")
        .file("shot.png", PNG)
        .file("private", "HIDDEN");
    let session = rig.session();
    let turn = session
        .run("See @\"my notes.md\" and @shot.png, not @private or @nobody.")
        .ok();
    assert_eq!(
        turn.all("message.user")[0]["attachments"],
        json!(["my notes.md", "shot.png"])
    );
    rig.restart();
    rig.attach(&session.id).run("again").ok();
    for request in rig.model.requests() {
        assert_has(request.text(), "NOTED");
        assert_has(&request.body, &base64::prelude::BASE64_STANDARD.encode(PNG));
        assert_lacks(request.text(), "HIDDEN");
    }
}

#[test]
fn session_context_shows_the_sections_and_the_exact_next_request() {
    let gate = Gate::new();
    let rig = Rig::new([bash("echo hi"), after(&gate).say("ok")]).file("AGENTS.md", "RULES");
    rig.session().prompt("work");
    gate.reached();
    assert_eq!(
        rig.ctl(["session", "context", "--request"]).ok().json(),
        rig.model.request(1).body
    );
    let table = rig.ctl(["session", "context"]).ok().stdout;
    in_order(
        &table,
        &[
            "base",
            "environment",
            "instructions",
            "tools",
            "replies",
            "tool results",
            "of 200.0k tokens",
        ],
    );
}
