//! Settings, trust, permission rules and hooks, as a session and `agentctl` meet them.

mod claude_settings;
mod editing;
mod hook_answers;
mod hook_files;
mod hook_keys;
mod hooks;
mod questions;
mod restrictions;
mod rules;
mod secrets;
mod settings;
mod trust;

use crate::harness::*;

/// A rig with this body of `[permissions]`, whose model only answers.
fn with_permissions(permissions: &str) -> Rig {
    Rig::new(script(|_| say("done"))).settings(&format!("[permissions]\n{permissions}"))
}

fn write(path: &str) -> Reply {
    call("write_file", json!({"path": path, "content": "new\n"}))
}

fn read(path: &str) -> Reply {
    call("read_file", json!({"path": path}))
}

/// What became of one call.
struct Attempt {
    /// The call's status, or `asked` if it asked; it is then denied.
    fate: String,
    output: String,
    turn: Turn,
}

/// Has the model make one call in a turn of its own.
#[track_caller]
fn attempt(rig: &Rig, session: &Session, call: Reply) -> Attempt {
    rig.model.play([call, say("done")]);
    let id = session.prompt("go");
    let is_outcome =
        |event: &Value| event["type"] == "approval.requested" || event["type"] == "turn.finished";
    let event = session.wait_ever("an approval or the end", |event| {
        event["turnId"] == id && is_outcome(event)
    });
    let asked = event["type"] == "approval.requested";
    if asked {
        session.client.call(
            "approval/answer",
            json!({"approvalId": event["approvalId"], "decision": "deny"}),
        );
    }
    let turn = session.finish(&id);
    let fate = if asked {
        "asked".into()
    } else {
        string(&turn.tool(0)["status"])
    };
    Attempt {
        fate,
        output: turn.output(0).to_owned(),
        turn,
    }
}

/// Runs each command in a turn of its own, and compares its fate.
#[track_caller]
fn expect(rig: &Rig, session: &Session, rows: &[(&str, &str)]) {
    for (command, expected) in rows {
        let Attempt { fate, output, .. } = attempt(rig, session, bash(command));
        assert_eq!(fate, *expected, "{command}: {output}");
    }
}
