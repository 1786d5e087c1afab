//! The task graph and its scheduler.

mod attempts;
mod checkout;
mod conflicts;
mod control;
mod crashes;
mod git_setups;
mod giving_up;
mod graph;
mod importing;
mod network;
mod orders;
mod outages;
mod planner;
mod proof;
mod queue;
mod restored;
mod rework;
mod running;
mod submodules;
mod surroundings;
mod tools;
mod trial;
mod untracked;

use crate::harness::*;

/// An agent that runs the shell line after `DO:` in its task, that after `FIX:` when its check has
/// failed, that after `RESOLVE:` on a conflict, that after `REVISE:` for a revision, and that after
/// `ADDRESS:` for a review's findings. It tries a line again if a crash cut it.
fn worker() -> Script {
    script(work)
}

pub(crate) fn work(request: &Request) -> Reply {
    let text = request.text();
    let line = |key: &str| {
        text.lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap_or("true")
            .to_owned()
    };
    let errands = [
        ("\nDO:", "DO:"),
        ("Fix the cause", "FIX:"),
        ("Between the conflict markers", "RESOLVE:"),
        ("asks for these changes", "REVISE:"),
        ("A reviewer has read", "ADDRESS:"),
    ];
    let latest = errands
        .into_iter()
        .filter_map(|(sign, key)| Some((text.rfind(sign)?, key)))
        .max();
    match latest {
        Some((at, key))
            if !text[at..].contains("ran-2") && !text[at..].contains("nobody is there") =>
        {
            bash(&format!("{}; echo ran-$((1+1))", line(key)))
        }
        _ => say(format!("Result of {}.", line("# Task: "))),
    }
}

/// A repository with one file, and a model that is a `worker`.
pub(crate) fn project() -> Rig {
    Rig::new(worker()).file("base", "one\n").git()
}

/// Adds a task whose title is its name. `more` has further params.
#[track_caller]
pub(crate) fn add(rig: &Rig, name: &str, prompt: &str, more: Value) -> String {
    let mut params = json!({"cwd": rig.project, "title": name, "name": name, "prompt": prompt});
    params
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    string(&rig.client().call("task/create", params)["taskId"])
}

#[track_caller]
pub(crate) fn show(rig: &Rig, task: &str) -> Value {
    rig.client()
        .call("task/get", json!({"cwd": rig.project, "taskId": task}))
}

/// Such as "a=completed b=blocked".
#[track_caller]
fn statuses(rig: &Rig) -> String {
    let tasks = list(&rig.client().call("task/list", json!({"cwd": rig.project}))["tasks"]);
    tasks
        .iter()
        .map(|task| format!("{}={}", string(&task["name"]), string(&task["status"])))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A task's verification with its flags, such as "needsReview testsChanged:a.test.sh".
#[track_caller]
fn proof(rig: &Rig, task: &str) -> String {
    describe_proof(&show(rig, task))
}

/// The same for the latest run.
#[track_caller]
fn run_proof(rig: &Rig) -> String {
    describe_proof(&rig.client().call("run/get", json!({"cwd": rig.project})))
}

fn describe_proof(subject: &Value) -> String {
    let mut text = string(&subject["verification"]);
    for flag in subject["flags"].as_array().into_iter().flatten() {
        text += &format!(" {}", string(&flag["code"]));
        for path in flag["paths"].as_array().into_iter().flatten() {
            text += &format!(":{}", string(path));
        }
    }
    text
}

/// Runs the tasks so that all of them start before any is merged.
fn run_side_by_side(rig: &Rig, tasks: usize) -> String {
    let (gate, feed) = (Gate::new(), follow(rig));
    let held = gate.clone();
    rig.model.play(script(move |request| {
        if request.step() == 0 {
            work(request).hold(&held)
        } else {
            work(request)
        }
    }));
    rig.ctl(["task", "run", "-j", &tasks.to_string()]).ok();
    gate.reached_by(tasks);
    gate.open();
    run_ends(&feed)
}

fn follow(rig: &Rig) -> Feed {
    rig.client()
        .subscribe("task/subscribe", json!({"cwd": rig.project}))
}

#[track_caller]
fn run_ends(feed: &Feed) -> String {
    let has_ended = |event: &Value| {
        ["completed", "failed", "cancelled"]
            .iter()
            .any(|status| event["status"] == *status)
    };
    string(
        &feed.wait_for("the run's end", |event| {
            event["type"] == "run.status" && has_ended(event)
        })["status"],
    )
}

/// The branch of the latest run.
#[track_caller]
fn branch(rig: &Rig) -> String {
    string(&rig.client().call("run/get", json!({"cwd": rig.project}))["branch"])
}

#[track_caller]
fn merged(rig: &Rig, path: &str) -> String {
    rig.sh(&format!("git show {}:{path}", branch(rig)))
}

#[track_caller]
fn assert_only_run_branches_are_left(rig: &Rig) {
    assert_eq!(rig.sh("git worktree list | wc -l").trim(), "1");
    assert_eq!(
        rig.sh("git for-each-ref refs/agentd refs/heads/agentd | grep -v /run- || true"),
        ""
    );
    assert_eq!(
        files_under(&rig.data.join("worktrees")),
        [""; 0].map(std::path::PathBuf::from)
    );
}
