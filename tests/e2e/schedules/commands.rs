//! What a schedule starts, with which budget and environment, and what is refused.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn the_clients_environment_survives_a_restart_in_a_private_file_and_goes_with_the_schedule() {
    let rig = Clocked::new(
        Rig::new(by_step([bash("printenv FLAVOUR > flavour"), say("done")])),
        "06-01T08:30",
    );
    let add = rig.agentctl([
        "schedule",
        "add",
        "--name",
        "job",
        "--cron",
        "@hourly",
        "--mode",
        "bypassPermissions",
    ]);
    add.args(["work"]).env("FLAVOUR", "quince").run().ok();
    rig.kill9();
    let holders = || {
        let holds = |path: &std::path::PathBuf| {
            std::fs::read(path).is_ok_and(|all| all.windows(6).any(|it| it == b"quince"))
        };
        files_under(&rig.data)
            .into_iter()
            .filter(holds)
            .collect::<Vec<_>>()
    };
    let modes: Vec<_> = holders()
        .iter()
        .map(|path| path.metadata().unwrap().permissions().mode() & 0o777)
        .collect();
    assert_eq!(modes, [0o600]);
    rig.start_at("06-01T09:00");
    completed(&rig, 1);
    assert_eq!(rig.read("flavour"), "quince\n");
    rig.ctl(["schedule", "remove", "job"]).ok();
    assert!(files_under(&rig.data.join("schedule-env")).is_empty());
    assert_has(rig.ctl(["schedule", "list"]).ok().stderr, "No schedules");
}

#[test]
fn a_schedule_pauses_when_its_firings_have_spent_its_budget() {
    let price = "models.'scripted/coder'.price = { input = 0.0, output = 1.0 }";
    let rig = Rig::new(script(|_| say("done").usage(1000, 0, 1_000_000))).settings(price);
    let rig = Clocked::new(rig, "06-01T08:30");
    add(
        &rig,
        [
            "--cron",
            "@hourly",
            "--max-cost",
            "1.25",
            "--total-cost",
            "1.5",
            "work",
        ],
    );
    for (time, number, allowed) in [("06-01T09:00", 1, 1.25), ("06-01T10:00", 2, 0.5)] {
        rig.pass_to(time);
        assert_eq!(
            session_of(&rig, number).wait("prompt.queued")["options"]["maxCost"],
            allowed
        );
        completed(&rig, number);
    }
    rig.pass_to("06-01T11:00");
    assert_eq!(firing(&rig, 3)["outcome"], "skipped");
    assert_has(
        rig.ctl(["schedule", "show", "job"]).ok().stdout,
        "is paused: it has spent $2.00 of its budget of $1.50",
    );
    for verb in ["run", "resume"] {
        assert_has(
            rig.ctl(["schedule", verb, "job"]).exits(1).stderr,
            "--total-cost",
        );
    }
    rig.ctl(["schedule", "resume", "job", "--total-cost", "10"])
        .ok();
    rig.pass_to("06-01T12:00");
    completed(&rig, 4);
    assert_eq!(job(&rig)["spent"], 3.0);
}

#[test]
fn a_firing_has_a_limit_of_steps_and_can_refuse_what_would_ask() {
    let rig = Rig::new(script(|request| {
        bash(&format!("touch made{}", request.step()))
    }))
    .settings("tasks.max_steps = 2");
    add(
        &rig,
        [
            "--cron",
            "@yearly",
            "--on-ask",
            "deny",
            "--allow",
            "Bash(touch made0)",
            "work",
        ],
    );
    assert_has(
        rig.ctl(["schedule", "run", "job"]).ok().stdout,
        "Started session",
    );
    assert_eq!(
        session_of(&rig, 1).wait("turn.finished")["errorCode"],
        "steps"
    );
    assert!(rig.exists("made0") && !rig.exists("made1"));
    assert_has(rig.ctl(["schedule", "list"]).ok().stdout, "failed");
}

#[test]
fn a_schedule_with_no_mode_says_that_its_calls_may_wait() {
    let rig = answering();
    assert_has(
        rig.ctl(["schedule", "add", "--cron", "@yearly", "work"])
            .ok()
            .stderr,
        "approval list",
    );
    let with_mode = rig.ctl([
        "schedule", "add", "--name", "job", "--cron", "@yearly", "--mode", "auto", "work",
    ]);
    assert_lacks(with_mode.ok().stderr, "approval list");
    assert_has(
        rig.ctl(["schedule", "show", "job"]).ok().stdout,
        "Mode:   auto",
    );
}

#[test]
fn a_firing_in_a_worktree_leaves_the_checkout_alone() {
    let rig = Rig::new([
        call("write_file", json!({"path": "made", "content": "x\n"})),
        say("done"),
    ])
    .git();
    add(
        &rig,
        [
            "--cron",
            "@yearly",
            "--worktree",
            "--mode",
            "acceptEdits",
            "work",
        ],
    );
    rig.ctl(["schedule", "run", "job"]).ok();
    completed(&rig, 1);
    assert!(!rig.exists("made"));
    rig.ctl(["session", "apply", &string(&firing(&rig, 1)["sessionId"])])
        .ok();
    assert_eq!(rig.read("made"), "x\n");
}

#[test]
fn a_firing_that_cannot_start_says_why_and_the_schedule_goes_on() {
    let rig = Clocked::new(answering().file("inner/file", ""), "06-01T08:30");
    add(&rig, ["-C", "inner", "--cron", "@hourly", "work"]);
    rig.sh("mv inner away");
    rig.pass_to("06-01T09:00");
    assert_eq!(firing(&rig, 1)["outcome"], "failed");
    assert_has(
        rig.ctl(["schedule", "run", "job"]).exits(1).stderr,
        "No such file",
    );
    rig.sh("mv away inner");
    rig.pass_to("06-01T10:00");
    assert_eq!(completed(&rig, 3), "06-01T10:00");
}

#[test]
fn a_prompt_is_neither_scheduled_nor_fired_while_the_projects_check_lacks_trust() {
    let rig = answering().file(".agentd/config.toml", "validate.command = 'true'");
    assert_has(
        rig.ctl(["schedule", "add", "--cron", "@yearly", "work"])
            .exits(2)
            .stderr,
        "check is not trusted",
    );
    add(&rig, ["--cron", "@yearly", "--trust", "work"]);
    rig.write(".agentd/config.toml", "validate.command = 'echo changed'");
    assert_has(
        rig.ctl(["schedule", "run", "job"]).exits(1).stderr,
        "check is not trusted",
    );
    assert!(sessions(&rig).is_empty());
    rig.ctl(["trust"]).ok();
    rig.ctl(["schedule", "run", "job"]).ok();
    completed(&rig, 2);
}

#[test]
fn a_request_that_is_sent_again_adds_and_fires_once() {
    let rig = answering();
    let client = rig.client();
    let params = json!({"cwd": rig.project, "name": "job", "cron": "@yearly", "prompt": "work", "idempotencyKey": "k"});
    let added = client.call("schedule/add", params.clone());
    assert_eq!(client.call("schedule/add", params), added);
    for _ in 0..2 {
        let run = json!({"scheduleId": string(&added["scheduleId"])[..6], "idempotencyKey": "k"});
        assert_eq!(client.call("schedule/run", run)["nextAt"], added["nextAt"]);
        completed(&rig, 1);
    }
    assert_eq!(sessions(&rig).len(), 1);
}

#[test]
fn a_wrong_schedule_is_refused_with_its_cause() {
    let rig = answering();
    add(&rig, ["--cron", "@daily", "work"]);
    let rows: [(&[&str], &str); 14] = [
        (&["work"], "--cron"),
        (&["--cron", "61 * * * *", "work"], "not a cron expression"),
        (&["--cron", "* * * * * *", "work"], "5 fields"),
        (&["--cron", "0 0 30 2 *", "work"], "no date matches"),
        (
            &["--cron", "@daily", "--tz", "Mars/Olympus", "work"],
            "Europe/Paris",
        ),
        (&["--at", "2001-01-01 09:00", "work"], "in the past"),
        (&["--at", "teatime", "work"], "not a time"),
        (&["--in", "1h"], "prompt is empty"),
        (&["--in", "1h", "--name", "a b", "work"], "letters"),
        (&["--in", "1h", "--max-cost", "NaN", "work"], "US dollars"),
        (&["--in", "1h", "--total-cost", "0", "work"], "more than 0"),
        (&["--in", "1h", "--allow", "Bash(", "work"], "Bash("),
        (
            &["--in", "1h", "--model", "nobody/nothing", "work"],
            "nobody",
        ),
        (&["--in", "1h", "--worktree", "work"], "needs git"),
    ];
    for (args, cause) in rows {
        assert_has(
            rig.agentctl(["schedule", "add"])
                .args(args)
                .run()
                .exits(2)
                .stderr,
            cause,
        );
    }
    assert_has(
        rig.ctl(["schedule", "add", "--name", "job", "--in", "1h", "work"])
            .exits(1)
            .stderr,
        "already",
    );
    assert_has(
        rig.ctl(["schedule", "pause", "other"]).exits(2).stderr,
        "no schedule",
    );
    assert_eq!(
        list(&rig.ctl(["schedule", "list", "--json"]).ok().json()["schedules"]).len(),
        1
    );
}

#[test]
fn resuming_a_schedule_lets_work_go_on_that_its_budget_has_paused() {
    let rig = Rig::new([bash("true").usage(1000, 0, 1_000_000), say("done")])
        .settings("providers.scripted.local = false");
    rig.configure("models.'scripted/coder'.price = { input = 0.0, output = 1.0 }");
    add(
        &rig,
        [
            "--cron",
            "@yearly",
            "--mode",
            "bypassPermissions",
            "--total-cost",
            "0.5",
            "work",
        ],
    );
    rig.ctl(["schedule", "run", "job"]).ok();
    session_of(&rig, 1).wait("turn.paused");
    assert_eq!(job(&rig)["latestStatus"], "paused");
    rig.ctl(["schedule", "resume", "job", "--total-cost", "5"])
        .ok();
    completed(&rig, 1);
    assert_eq!(job(&rig)["latest"]["maxCost"], 5.0);
}
