//! Who is told what came of a firing.

use super::*;
use crate::notices::{Receiver, TOPIC};

const HOOK: &str = r#"hooks.Notification = [{ matcher = "schedule_.*", hooks = [{ command = 'grep . >> ~/told' }] }]"#;

/// Waits for the hook to have run this often, and gives what it was told last.
#[track_caller]
fn told(rig: &Rig, times: usize) -> Value {
    let lines = || std::fs::read_to_string(rig.home.join("told")).unwrap_or_default();
    eventually("the hook has run", || {
        lines().matches('\n').count() == times
    });
    serde_json::from_str(lines().lines().last().unwrap()).unwrap()
}

#[test]
fn clients_hear_of_each_firing_and_a_hook_of_a_failure_or_a_pause() {
    let price = "models.'scripted/coder'.price = { input = 0.0, output = 1.0 }";
    let rig = Rig::new([say("done").usage(1000, 0, 1_000_000)])
        .settings(price)
        .settings(HOOK)
        .file("inner/file", "");
    let rig = Clocked::new(rig, "06-01T08:30");
    add(
        &rig,
        [
            "-C",
            "inner",
            "--cron",
            "@hourly",
            "--total-cost",
            "0.5",
            "work",
        ],
    );
    let feed = rig.client().subscribe("daemon/subscribe", json!({}));
    let fire_at = |time| {
        rig.pass_to(time);
        let fired = feed.wait("schedule.fired");
        [
            &fired["name"],
            &fired["firing"]["outcome"],
            &fired["status"],
        ]
        .map(string)
    };

    rig.sh("mv inner away");
    assert_eq!(fire_at("06-01T09:00"), ["job", "failed", "active"]);
    let failure = told(&rig, 1);
    assert_eq!(failure["notification_type"], "schedule_failed");
    assert_has(&failure["message"], "No such file");

    rig.sh("mv away inner");
    assert_eq!(fire_at("06-01T10:00"), ["job", "started", "active"]);
    completed(&rig, 2);

    assert_eq!(fire_at("06-01T11:00"), ["job", "skipped", "paused"]);
    let pause = told(&rig, 2);
    assert_eq!(pause["notification_type"], "schedule_paused");
    assert_has(&pause["message"], "agentctl schedule resume job");
}

#[test]
fn a_firing_that_fails_posts_a_notice() {
    let receiver = Receiver::start();
    let rig = answering()
        .settings(HOOK)
        .settings(&receiver.setting(TOPIC));
    let rig = Clocked::new(rig.file("inner/file", ""), "06-01T08:30");
    add(&rig, ["-C", "inner", "--cron", "@hourly", "private prompt"]);
    rig.sh("mv inner away");
    rig.pass_to("06-01T09:00");
    // The notice waits for others to join it, by a clock that moves only when it is told to.
    told(&rig, 1);
    rig.pass_to("06-01T09:01");

    let (_, notice) = receiver.post(0);
    assert!(notice.starts_with("Schedule "), "{notice}");
    assert!(notice.ends_with(" could not start its work."), "{notice}");
}

#[test]
fn a_schedule_whose_time_zone_is_gone_pauses_at_its_time_and_says_so() {
    let rig = Clocked::new(answering().settings(HOOK), "06-01T08:30");
    add(&rig, ["--cron", "@hourly", "work"]);
    rig.kill9();
    let sql = "UPDATE schedules SET schedule = json_set(schedule, '$.timeZone', 'Mars/Olympus')";
    try_sql(&rig.data.join("agentd.db"), sql).unwrap();
    rig.start_at("06-01T09:00");
    assert_has(&told(&rig, 1)["message"], "is paused: the time zone");
    assert_eq!(
        [&firing(&rig, 1)["outcome"], &job(&rig)["status"]],
        ["failed", "paused"]
    );
}
