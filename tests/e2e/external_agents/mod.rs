//! Other vendors' agents: two real ones, and a scripted one for what those do not do on request.

mod confinement;
mod failures;
mod real;
mod sessions;

use crate::harness::*;

/// The settings that define the scripted agent under a name, with these options.
fn scripted_agent(name: &str, options: &[&str]) -> String {
    let script = workspace().join("tests/agents/scripted.py");
    let command = json!([&["python3", script.to_str().unwrap()], options].concat());
    format!("external_agents.{name}.command = {command}\n")
}

/// A repository, and the scripted agent as `fake`.
fn project() -> Rig {
    let rig = Rig::new([]).file("base", "one\n").git();
    rig.settings(&scripted_agent("fake", &[]))
}

fn session(rig: &Rig, agent: &str, mode: &str) -> Session {
    rig.session_with(json!({"model": format!("agent:{agent}"), "permissionMode": mode}))
}

/// A prompt that has the scripted agent do these things.
fn acts<const N: usize>(lines: [&str; N]) -> String {
    lines.map(|line| format!("\nACT {line}")).concat()
}

#[track_caller]
fn add_task(rig: &Rig, name: &str, agent: &str, prompt: &str, check: &str) {
    let named = ["task", "add", name, "--name", name, "--agent", agent];
    let adding = rig.agentctl(named).args(["-p", prompt, "--verify", check]);
    adding.run().ok();
}

#[track_caller]
fn task(rig: &Rig, name: &str) -> Value {
    let params = json!({"cwd": rig.project, "taskId": name});
    rig.client().call("task/get", params)
}

fn follow_tasks(rig: &Rig) -> Feed {
    let params = json!({"cwd": rig.project});
    rig.client().subscribe("task/subscribe", params)
}

/// Waits for the end of the run, and returns its status.
#[track_caller]
fn run_ends(rig: &Rig) -> String {
    let has_ended = |event: &Value| {
        event["type"] == "run.status"
            && (event["status"] == "completed" || event["status"] == "failed")
    };
    string(&follow_tasks(rig).wait_for("the run's end", has_ended)["status"])
}

/// A file on the branch of the latest run.
#[track_caller]
fn merged(rig: &Rig, path: &str) -> String {
    let run = rig.client().call("run/get", json!({"cwd": rig.project}));
    rig.sh(&format!("git show {}:{path}", string(&run["branch"])))
}
