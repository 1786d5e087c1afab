//! Workflows: templates, their steps and gates, and those that are built in.

mod backlog;
mod built_in;
mod crashes;
mod following;
mod gates;
mod proof;
mod publishing;
mod pushes;
mod steps;
mod templates;
mod tickets;
mod waiting;

use crate::harness::*;

/// What a ticket's text holds to see whether any shell reads it.
const HOSTILE: &str = "$(touch \"$HUB/ran\") `touch $HUB/ran` '; touch $HUB/ran; ' {{ run.id }}";

/// A repository with one file, and a workflow `w` of the user's own.
fn project(template: &str, script: impl Into<Script>) -> Rig {
    let rig = Rig::new(script).file("base", "one\n").git();
    define(&rig, "w", template);
    let hub = rig.root.join("hub");
    std::fs::create_dir(&hub).unwrap();
    rig.env("HUB", hub)
}

fn define(rig: &Rig, name: &str, template: &str) {
    rig.write(rig.data.join(format!("workflows/{name}.toml")), template);
}

fn no_model() -> Script {
    script(|_| http_error(400, "no model is to be asked"))
}

/// A project on the mock of GitHub, with a milestone `v1` of three tickets. The second is wrong at
/// first, and the third builds on the first.
fn hosted() -> Rig {
    let rig = project("steps = [{ id = 'a', value = 1 }]", script(developer));
    let rig = GitHub::host(rig);
    for (number, body) in [
        (1, &*format!("DO: echo good > part1\n{HOSTILE}")),
        (2, "DO: echo bad > part2\nFIX: echo good > part2"),
        (3, "DO: cp part1 part3"),
    ] {
        let title = format!("Add part{number} {HOSTILE}");
        let issue = json!({"number": number, "title": title, "body": body, "milestone": "v1"});
        GitHub::of(&rig).call("add_issue", issue);
    }
    rig.settings("validate.command = 'touch litter; ! grep -q bad part*'")
}

/// Does each step of the built-in workflows. It runs the line after `DO:` in a ticket, and to fix
/// that after `FIX:`.
fn developer(request: &Request) -> Reply {
    let text = request.text();
    let line = |key: &str| {
        text.lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap_or_default()
            .to_owned()
    };
    let work = |key: &str| match text.contains("ran-2") {
        true => say("It is done."),
        false => bash(&format!("{}; echo ran-$((1+1))", line(key))),
    };
    match line("# Step: ").as_str() {
        "Order the tickets" => say(json!({"builds_on": {"3": 1, "2": "77"}}).to_string()),
        "Gather context" => say("The notes: each part is a file."),
        "Implement" => work("DO: "),
        "Verify" => {
            let title = format!("Add {}", line("Add "));
            say(json!({"done": true, "problems": [], "title": title, "description": "Adds a part."}).to_string())
        }
        step if step.starts_with("Fix ") => work("FIX: "),
        step => http_error(400, &format!("no reply for the step {step}")),
    }
}

#[track_caller]
fn state(rig: &Rig) -> Value {
    rig.client()
        .call("workflow/status", json!({"cwd": rig.project}))
}

/// Such as "a=completed b=blocked".
#[track_caller]
fn statuses(rig: &Rig) -> String {
    let status = |step: &Value| format!("{}={}", string(&step["path"]), string(&step["status"]));
    list(&state(rig)["steps"])
        .iter()
        .map(status)
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn step(rig: &Rig, path: &str) -> Value {
    let step = list(&state(rig)["steps"])
        .into_iter()
        .find(|step| step["path"] == path)
        .expect(path);
    rig.client()
        .call("task/get", json!({"taskId": step["taskId"]}))
}

fn approvals(rig: &Rig) -> Vec<Value> {
    list(&rig.client().call("approval/list", json!({}))["approvals"])
}

/// The oldest approval, once there is one.
#[track_caller]
fn gate(rig: &Rig) -> Value {
    let feed = rig.client().subscribe("daemon/subscribe", json!({}));
    approvals(rig)
        .into_iter()
        .next()
        .unwrap_or_else(|| feed.wait("approval.requested"))
}

#[track_caller]
fn answer(rig: &Rig, gate: &Value, decision: &str) {
    rig.client().call(
        "approval/answer",
        json!({"approvalId": gate["approvalId"], "decision": decision}),
    );
}

/// The JSON lines of a file in `$HUB`.
fn hub(rig: &Rig, name: &str) -> Vec<Value> {
    let rows = std::fs::read_to_string(rig.root.join("hub").join(name)).unwrap_or_default();
    rows.lines()
        .map(|row| serde_json::from_str(row).unwrap())
        .collect()
}

fn pushed(rig: &Rig) -> Vec<String> {
    GitHub::of(rig).branches("acme/app")
}

fn pulls(rig: &Rig) -> Vec<Value> {
    GitHub::of(rig).pulls()
}

#[track_caller]
fn on_branch(rig: &Rig, command: &str) -> String {
    rig.sh(&command.replace("BRANCH", &string(&state(rig)["run"]["branch"])))
}

#[track_caller]
fn assert_no_worktree_is_left(rig: &Rig) {
    assert_eq!(rig.sh("git worktree list | wc -l").trim(), "1");
    assert_eq!(
        files_under(&rig.data.join("worktrees")),
        [""; 0].map(std::path::PathBuf::from)
    );
}
