//! The file tools, and undoing what a turn did.

mod apply_patch;
mod compiled;
mod documents;
mod editing;
mod ignored;
mod large;
mod limits;
mod others;
mod patches;
mod reading;
mod undo;

use crate::harness::*;

fn read(path: &str) -> Reply {
    call("read_file", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("edit_file", edit_arguments(path, old, new))
}

fn edit_arguments(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "edits": [{"old": old, "new": new}]})
}

/// A rig whose model has nothing to say until [`turn`] gives it something.
fn rig() -> Rig {
    Rig::new(Vec::new())
}

/// Runs a turn that makes these calls and then ends.
fn turn(rig: &Rig, session: &Session, calls: impl Into<Vec<Reply>>) -> Turn {
    let mut replies = calls.into();
    replies.push(say("done"));
    rig.model.play(replies);
    session.run("make the change").ok()
}

fn assert_refused(turn: &Turn, index: usize, advice: &str) {
    assert_eq!(
        turn.tool(index)["status"],
        "error",
        "{}",
        turn.output(index)
    );
    assert_has(turn.output(index), advice);
}
