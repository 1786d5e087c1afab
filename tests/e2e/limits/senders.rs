//! What the probes make their input with, and how they send it.

use std::path::PathBuf;

use crate::harness::*;

/// The refusal, if there is one.
pub(super) type Outcome = Result<(), String>;

pub(super) const STEP: &str = "[[steps]]\nid = 'only'\nvalue = 1\n";
pub(super) const SKILL: &str = "---\nname: large\ndescription: A large one.\n---\n";

/// Its model never answers `HOLD`, and answers `NEST n` with a call whose arguments are that deep.
pub(super) fn rig() -> Rig {
    let model = script(|request| {
        let prompts = request.texts(Role::User);
        let depth = prompts.iter().find_map(|text| {
            text.strip_prefix("NEST ")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        });
        match depth {
            Some(depth) if request.step() == 0 => call("glob", nested(depth)),
            _ if request.contains("HOLD") => say("Wait.").stall(),
            _ => say("Done."),
        }
    });
    Rig::new(model).file("base", "")
}

pub(super) fn text(bytes: usize) -> String {
    "a".repeat(bytes)
}

/// An object whose JSON has this many bytes.
pub(super) fn object(key: &str, bytes: usize) -> Value {
    json!({key: text(bytes - json!({key: ""}).to_string().len())})
}

pub(super) fn nested(levels: usize) -> Value {
    (0..levels).fold(json!("[{"), |inner, _| json!({"in": inner}))
}

pub(super) fn png(width: u32, bytes: usize) -> Vec<u8> {
    let mut image = [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(),
        &width.to_be_bytes(),
        &[0, 0, 0, 1],
    ]
    .concat();
    image.resize(bytes, 0);
    image
}

/// A file that takes no room.
pub(super) fn sparse(rig: &Rig, path: &str, bytes: usize) -> PathBuf {
    std::fs::File::create(rig.path(path))
        .unwrap()
        .set_len(bytes as u64)
        .unwrap();
    rig.path(path).canonicalize().unwrap()
}

/// A project of its own for one probe.
pub(super) fn folder(rig: &Rig, name: &str, size: usize) -> PathBuf {
    let folder = rig.root.join(format!("{name}-{size}"));
    std::fs::create_dir(&folder).unwrap();
    folder
}

pub(super) fn outcome(answer: Result<Value, Value>) -> Outcome {
    answer.map(drop).map_err(|error| {
        assert!(
            [-32007, -32602, 1002, 1003]
                .iter()
                .any(|code| error["code"] == *code),
            "{error}"
        );
        string(&error["message"])
    })
}

pub(super) fn answered(response: Value) -> Outcome {
    response
        .get("error")
        .map_or(Ok(()), |error| Err(string(&error["message"])))
}

fn with(mut defaults: Value, params: Value) -> Value {
    defaults
        .as_object_mut()
        .unwrap()
        .extend(params.as_object().unwrap().clone());
    defaults
}

pub(super) fn in_project(rig: &Rig, method: &str, params: Value) -> Outcome {
    outcome(
        rig.client()
            .try_call(method, with(json!({"cwd": rig.project}), params)),
    )
}

pub(super) fn in_session(session: &Session, method: &str, params: Value) -> Outcome {
    outcome(
        session
            .client
            .try_call(method, with(json!({"sessionId": session.id}), params)),
    )
}

pub(super) fn task(rig: &Rig, params: Value) -> Outcome {
    in_project(rig, "task/create", with(json!({"title": "a"}), params))?;
    // What was taken must also come back to a client whose parser has a limit of its own.
    rig.ctl(["task", "list"]).ok();
    Ok(())
}

pub(super) fn prompt(rig: &Rig, params: Value) -> Outcome {
    let session = rig.session();
    let outcome = in_session(
        &session,
        "session/prompt",
        with(json!({"text": "Look."}), params),
    );
    assert_eq!(
        outcome.is_err(),
        session.stored().len() == 1,
        "a prompt is stored if and only if it is taken"
    );
    outcome
}

pub(super) fn tool(rig: &Rig, name: &str, arguments: Value) -> Outcome {
    tool_with(
        &rig.session(),
        json!({"name": name, "arguments": arguments}),
    )
}

pub(super) fn tool_with(session: &Session, params: Value) -> Outcome {
    let accepted = session.client.try_call(
        "session/call",
        with(json!({"sessionId": session.id}), params),
    );
    outcome(accepted.clone())?;
    let turn = session.finish(&string(&accepted.unwrap()["turnId"]));
    if turn.status() == "completed" {
        Ok(())
    } else {
        Err(turn.output(0).to_owned())
    }
}

pub(super) fn type_into_job(rig: &Rig, command: String) -> Outcome {
    let session = rig.session();
    let start = json!({"command": "printf '> '; cat", "terminal": true});
    tool_with(&session, json!({"name": "bash", "arguments": start}))?;
    let job = session.call("job/list", json!({}))["jobs"][0]["jobId"].clone();
    let input = json!({"job": job, "command": command, "wait_for": "a"});
    tool_with(&session, json!({"name": "job_input", "arguments": input}))
}

pub(super) fn read_image(rig: &Rig, image: Vec<u8>) -> Outcome {
    rig.write("../image.png", image);
    tool(rig, "read_file", json!({"path": "../image.png"}))
}

pub(super) fn skill(rig: &Rig, body: String) -> Outcome {
    rig.write("../large/SKILL.md", SKILL.to_owned() + &body);
    let checked = rig.client().call(
        "skill/validate",
        json!({"cwd": rig.project, "path": rig.root.join("large")}),
    );
    let error = list(&checked["problems"])
        .into_iter()
        .find(|problem| problem["severity"] == "error");
    error.map_or(Ok(()), |error| Err(error.to_string()))
}

pub(super) fn template(rig: &Rig, toml: String) -> Outcome {
    rig.write(rig.data.join("workflows/tried.toml"), toml);
    in_project(rig, "workflow/validate", json!({"workflow": "tried"}))
}

pub(super) fn schedule(rig: &Rig, params: Value) -> Outcome {
    in_project(
        rig,
        "schedule/add",
        with(json!({"cron": "@yearly", "prompt": "Look."}), params),
    )
}

/// Sends comments to a task that a run has just landed.
pub(super) fn revision(comments: Vec<Value>) -> Outcome {
    let rig = in_git();
    rig.ctl(["task", "add", "A task", "--name", "a"]).ok();
    rig.ctl(["task", "run", "--wait"]).ok();
    in_project(
        &rig,
        "task/revise",
        json!({"taskId": "a", "comments": comments}),
    )
}

pub(super) fn in_git() -> Rig {
    Rig::new(script(|_| say("Done."))).git()
}
