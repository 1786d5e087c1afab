//! Models: the four APIs, JSON mode, the choice on a first run, and what goes wrong with providers.

mod apis;
mod choice;
mod failures;
mod gateways;
mod history;
mod json_mode;
mod local;
mod prices;
mod quirks;
mod replies;
mod sdk_types;
mod search;
mod settings;
mod setup;

use crate::harness::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// A rig whose model is a hosted one, such as `gemini/gemini-3.8-flash`, behind the test's server.
fn hosted(model: &str, api: Api, script: impl Into<Script>) -> Rig {
    let rig = Rig::new(script).settings(&format!("model = '{model}'"));
    let (provider, _) = model.split_once('/').unwrap();
    rig.configure(&rig.model.provider(provider, api));
    rig.settings(&format!("providers.{provider}.local = false"))
}

/// Runs a turn whose prompt has an image.
fn run_with_image(session: &Session) -> Turn {
    let image = json!({"type": "image", "mediaType": "image/png", "data": PNG});
    let prompt = json!({"text": "look", "attachments": [image]});
    session.finish(&string(&session.call("session/prompt", prompt)["turnId"]))
}

/// A stream of these events, and no others.
fn events(events: &[Value]) -> Reply {
    let frames = events.iter().map(|event| format!("data: {event}\n\n"));
    raw(frames.collect::<String>())
}

/// A script of `tests/interop`, run by the Python that has the SDKs.
fn python(rig: &Rig, script: &str) -> Program {
    let folder = workspace().join("tests/interop");
    let python = folder.join("venv/bin/python");
    assert!(python.exists(), "run tests/interop/install.sh");
    rig.program(python).args([folder.join(script)])
}

#[track_caller]
fn assert_costs(usage: &Value, dollars: f64) {
    let cost = usage["cost"].as_f64().unwrap_or(f64::NAN);
    assert!((cost - dollars).abs() < 1e-9, "{usage} is not ${dollars}");
}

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
