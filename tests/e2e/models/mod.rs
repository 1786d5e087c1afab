//! Models: the four APIs, JSON mode, the choice on a first run, and what goes wrong with providers.

mod apis;
mod choice;
mod failures;
mod history;
mod json_mode;
mod local;
mod prices;
mod replies;
mod settings;
mod setup;

use crate::harness::*;

/// A project whose test fails until `sum.sh` adds.
fn broken_project(script: impl Into<Script>) -> Rig {
    Rig::new(script)
        .file("sum.sh", "echo $(($1 - $2))\n")
        .file("test.sh", "[ $(sh sum.sh 2 3) = 5 ] && echo passed\n")
}

/// The calls that mend it.
fn mending_calls() -> [(&'static str, Value); 3] {
    [
        ("read_file", json!({"path": "sum.sh"})),
        (
            "edit_file",
            json!({"path": "sum.sh", "edits": [{"old": "$1 - $2", "new": "$1 + $2"}]}),
        ),
        ("bash", json!({"command": "sh test.sh"})),
    ]
}

/// One event of a Chat Completions stream.
fn chunk(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
}

/// The text of a turn's warnings.
fn warnings(turn: &Turn) -> String {
    turn.all("session.warning")
        .iter()
        .map(|warning| string(&warning["message"]) + "\n")
        .collect()
}

/// Asserts that the turn failed, and gives its error.
#[track_caller]
fn failure(turn: &Turn) -> String {
    assert_eq!(turn.status(), "failed", "{}", turn.finished);
    string(&turn.finished["error"])
}
