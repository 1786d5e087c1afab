//! Writing a prompt.

use super::Terminal;
use crate::harness::*;

#[test]
fn lines_are_typed_or_pasted_and_sent_as_one_prompt() {
    let rig = Rig::new([say("Got it.")]);
    let terminal = Terminal::open(&rig, "");
    terminal.write("one");
    terminal.press("C-j");
    terminal.enter("two\\");
    terminal.tmux(&[
        "set-buffer",
        "three\n\tfour 日本",
        ";",
        "paste-buffer",
        "-p",
    ]);
    terminal.sees("› one\n  two\n  three\n      four 日本");
    assert_eq!(terminal.state("#{cursor_x}"), "15");
    terminal.press("Enter");
    terminal.rests_after("Got it.");
    assert_has(rig.model.request(0).news(), "one\ntwo\nthree\n\tfour 日本");
}

#[test]
fn the_history_outlives_the_client_and_is_searched() {
    let rig = Rig::new(["First.", "Second.", "Third.", "Fourth.", "Fifth."].map(say));
    let earlier = Terminal::open(&rig, "");
    for (prompt, answer) in [
        ("about apples", "First."),
        ("about pears, with max_token=100", "Second."),
        (" a secret", "Third."),
        ("use sk-ant-api03-Zq81xT4vLp09Rk27mW5cYb63", "Fourth."),
        ("set DB_PASSWORD=Zq81xT4vLp09", "Fifth."),
    ] {
        earlier.enter(prompt);
        earlier.rests_after(answer);
    }
    let terminal = Terminal::open(&rig, "");
    terminal.write("draft");
    terminal.press("Up");
    terminal.sees("› about pears");
    terminal.press("Down");
    terminal.sees("› draft");
    terminal.press("C-r");
    terminal.enter("appl");
    terminal.sees("› about apples");
}

#[test]
fn the_users_editor_gets_the_terminal_and_the_text() {
    let rig = Rig::new([say("Got it.")]).env("EDITOR", "sh ./edit");
    let rig = rig.file("edit", "echo editing; read more; echo \" $more\" >> \"$1\"");
    let terminal = Terminal::open(&rig, "");
    terminal.write("begun here,");
    terminal.press("C-g");
    terminal.sees("editing");
    terminal.enter("ended there");
    terminal.sees("› begun here, ended there");
    terminal.press("Enter");
    terminal.rests_after("Got it.");
    assert_has(rig.model.request(0).news(), "begun here, ended there");
}

#[test]
fn a_mention_is_completed_and_attached() {
    let rig = Rig::new([say("Read.")])
        .file("docs/my notes.md", "the content")
        .file("built/notes.o", "");
    let rig = rig.file(".gitignore", "built\n");
    let terminal = Terminal::open(&rig, "");
    terminal.write("see @nts");
    assert_lacks(terminal.sees("▸ docs/my notes.md"), "notes.o");
    terminal.press("Tab");
    terminal.enter("and @nobody");
    terminal.rests_after("Read.");
    assert_has(rig.model.request(0).news(), "the content");
    assert_has(
        rig.model.request(0).news(),
        "see @\"docs/my notes.md\" and @nobody",
    );
}

#[test]
fn the_index_loads_while_the_user_types() {
    let rig = Rig::new([]).file("lib.rs", "fn main() {}\n").git();
    Terminal::open(&rig, "");
    eventually("there is an index", || {
        !files_under(&rig.data.join("cache/index")).is_empty()
    });
}
