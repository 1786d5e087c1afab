//! Worktrees that are the project: at the checkout's path, and with what git ignores there.

mod dependencies;
mod kept;
mod only_copies;
mod paths;
mod setup;
mod stash;

use crate::harness::*;

/// A repository with one file and these lines in its `.gitignore`.
fn project(ignored: &str) -> Rig {
    Rig::new(script(|_| say("done")))
        .file("base", "one\n")
        .file(".gitignore", ignored)
        .git()
}

/// Has the model make these calls in a new worktree session, one in each reply.
#[track_caller]
fn in_worktree<const N: usize>(rig: &Rig, calls: [Reply; N]) -> (Session, Turn) {
    let session = rig.session_with(json!({"permissionMode": "auto", "worktree": true}));
    let turn = play(rig, &session, calls);
    (session, turn)
}

#[track_caller]
fn play<const N: usize>(rig: &Rig, session: &Session, calls: [Reply; N]) -> Turn {
    let mut calls = calls.into_iter();
    rig.model
        .play(script(move |_| calls.next().unwrap_or_else(|| say("done"))));
    session.run("Go on.").ok()
}

/// The output of the turn's call at this index, which must have succeeded.
#[track_caller]
fn succeeded(turn: &Turn, index: usize) -> &str {
    assert_eq!(turn.tool(index)["status"], "ok", "{}", turn.output(index));
    turn.output(index)
}

/// Adds a task whose agent runs `command`, if it is not empty.
#[track_caller]
fn add_task(rig: &Rig, name: &str, command: &str, check: &str, after: &[&str]) {
    rig.model.play(script(|request| {
        let text = request.text();
        match text.lines().find_map(|line| line.strip_prefix("DO: ")) {
            Some(command) if request.step() == 0 => bash(command),
            _ => say("done"),
        }
    }));
    let task = json!({
        "cwd": rig.project,
        "title": name,
        "name": name,
        "prompt": format!("DO: {command}"),
        "verify": Some(check).filter(|check| !check.is_empty()),
        "dependsOn": after,
    });
    rig.client().call("task/create", task);
}

/// Runs the tasks with nobody there to approve, and no second try.
fn run_tasks(rig: &Rig) -> Ran {
    rig.ctl([
        "task",
        "run",
        "--wait",
        "--retries",
        "0",
        "--on-ask",
        "deny",
    ])
}

#[track_caller]
fn task(rig: &Rig, name: &str) -> Value {
    rig.client()
        .call("task/get", json!({"cwd": rig.project, "taskId": name}))
}

/// Every file and link of the checkout apart from its repository, with its content.
fn contents(rig: &Rig) -> String {
    rig.sh("find . -path ./.git -prune -o -printf '%p %y %l\\n' -type f -exec cksum {} + | sort")
}

fn worktree_files(rig: &Rig) -> Vec<std::path::PathBuf> {
    files_under(&rig.data.join("worktrees"))
}
