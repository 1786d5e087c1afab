//! `agentctl top`.

use super::Terminal;
use crate::harness::*;

#[test]
fn those_that_wait_come_first_and_are_answered_attached_to_and_cancelled() {
    let asks = vec![bash("touch made"), say("Made it.")];
    let rig = Rig::new(by_prompt([
        ("the asker", asks),
        ("the worker", vec![say("Busy here").stall()]),
    ]));
    let (asker, worker) = (rig.session_in("default"), rig.session());
    let asked = asker.prompt("the asker");
    asker.wait("approval.requested");
    let terminal = Terminal::run(&rig, "agentctl top");
    assert_has(terminal.sees("[allow]"), "touch made");
    let working = worker.prompt("the worker");
    let text = terminal.sees("1 running · 1 waiting for you");
    assert!(text.find("the asker") < text.find("the worker"), "{text}");
    assert_eq!(
        rig.ctl(["top", "--json"]).ok().json()["sessions"][0]["sessionId"],
        asker.id
    );

    terminal.press("Right Enter");
    asker.finish(&asked).ok();
    assert!(rig.exists("made"));
    terminal.until("the worker first", |text| {
        text.find("the worker") < text.find("the asker")
    });
    terminal.press("Up Enter");
    terminal.sees("Busy here");
    terminal.press("C-d");
    terminal.sees("q quit");
    rig.ctl(["daemon", "stop"]).ok();
    terminal.sees("the daemon is away");
    let worker = rig.attach(&worker.id);
    terminal.sees("1 running");
    terminal.press("C-x");
    terminal.sees("Press ctrl-x again");
    terminal.press("C-x");
    assert_eq!(worker.finish(&working).status(), "cancelled");
    terminal.press("q");
    terminal.loses("q quit");
}

#[test]
fn a_run_shows_with_its_attempts_and_is_answered_resumed_and_cancelled() {
    let rig = Rig::new([bash("touch made"), say("Busy here").stall()])
        .file("base", "")
        .git();
    let terminal = Terminal::run(&rig, "agentctl top");
    terminal.sees("No sessions yet");
    rig.ctl(["task", "add", "Paint the shed", "--name", "paint"])
        .ok();
    let client = rig.client();
    let run = client.call(
        "task/run",
        json!({"cwd": rig.project, "permissionMode": "default"}),
    );
    let run = json!({"runId": run["runId"]});
    let text = terminal.until("the request", |text| {
        text.contains("[allow]") && text.contains("↳ Paint the shed")
    });
    assert!(
        text.find("run: 1 in_progress").unwrap() < text.find("↳ Paint").unwrap(),
        "{text}"
    );
    assert_eq!(terminal.state("#{window_bell_flag}"), "1");
    assert_eq!(
        rig.ctl(["top", "--json"]).ok().json()["runs"][0]["runId"],
        run["runId"]
    );
    terminal.press("Right Enter");
    terminal.loses("waiting for you");

    terminal.press("Up Enter");
    terminal.sees("paint  in_progress");
    terminal.press("q");
    terminal.sees("enter details");
    terminal.tmux(&["resize-window", "-x", "44", "-y", "24"]);
    assert_has(terminal.loses("FOLDER"), "↳ Paint the shed");
    client.call("run/pause", run.clone());
    terminal.sees("ctrl-r resume");
    terminal.press("C-r");
    terminal.loses("ctrl-r resume");
    terminal.press("C-x");
    terminal.sees("again to cancel the run");
    terminal.press("C-x");
    terminal.sees("cancelled");
    assert_eq!(client.call("run/get", run)["status"], "cancelled");
}

#[test]
fn a_gate_in_a_nested_workflow_is_answered_from_the_outer_run() {
    let rig = Rig::new([]).file("base", "").git();
    rig.write(
        rig.data.join("workflows/outer.toml"),
        "steps = [{ id = 'nested', workflow = 'inner' }]",
    );
    rig.write(
        rig.data.join("workflows/inner.toml"),
        "steps = [{ id = 'look', gate = 'Is it good?' }]",
    );
    rig.ctl(["workflow", "run", "outer", "--detach"]).ok();
    eventually("the gate waits", || {
        rig.client().call("approval/list", json!({}))["approvals"] != json!([])
    });
    let terminal = Terminal::run(&rig, "agentctl top");
    let text = terminal.sees("[go ahead]");
    assert_has(
        text.lines().find(|line| line.starts_with('▸')).unwrap(),
        "run: outer",
    );
    assert_has(&text, "↳ run: inner");
    assert_has(&text, "Is it good?");
    terminal.press("Right Enter");
    terminal.until("only the outer run, ended", |text| {
        text.contains("completed") && !text.contains('↳')
    });
    terminal.press("Enter");
    terminal.sees("nested");
    terminal.press("q");
    terminal.sees("enter details");
}
