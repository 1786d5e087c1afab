//! A step that waits for an outside event, and a list that ends early.

use super::*;

/// The reason for which the step at `path` waits, once that has `text` in it.
#[track_caller]
pub(super) fn waits(rig: &Rig, path: &str, text: &str) {
    eventually(&format!("{path} waits because of {text:?}"), || {
        let steps = list(&state(rig)["steps"]);
        let mut own = steps.iter().filter(|step| step["path"] == path);
        own.any(|step| step["waiting"].as_str().is_some_and(|it| it.contains(text)))
    });
}

#[test]
fn a_wait_holds_no_slot_leaves_nothing_behind_and_survives_a_restart() {
    let rig = project(
        r#"
        output = "{{ steps.deployed.output.version }}"
        [[steps]]
        id = "deployed"
        run = 'echo >> polls; cat status || { echo "try $$" >&2; exit 7; }'
        schema = { type = "object" }
        wait = { until = "output.live", status = "version {{ output.version }}", interval = 1 }
        [[steps]]
        id = "beside"
        needs = []
        value = 1
        "#,
        no_model(),
    );
    rig.ctl(["workflow", "run", "w", "--parallel", "1", "--detach"])
        .ok();
    waits(&rig, "deployed", "it exited with 7");
    eventually("the other step has had the slot", || {
        statuses(&rig) == "deployed=in_progress beside=completed"
    });

    let more_polls = |count: usize| {
        let wanted = rig.read("polls").len() + count;
        eventually("more polls", || rig.read("polls").len() >= wanted);
    };
    more_polls(1);
    let events = state(&rig)["run"]["lastSeq"].clone();
    more_polls(2);
    assert_eq!(state(&rig)["run"]["lastSeq"], events);

    rig.write("status", r#"{"live": false, "version": 1}"#);
    waits(&rig, "deployed", "version 1");
    rig.kill9();
    rig.write("status", r#"{"live": true, "version": 2}"#);
    rig.start();
    assert_eq!(rig.ctl(["workflow", "watch"]).ok().stdout, "2\n");
    assert_eq!(list(&step(&rig, "deployed")["attempts"]).len(), 1);
    let sessions = rig.client().call("session/list", json!({}));
    assert_eq!(sessions["sessions"], json!([]));
}

#[test]
fn a_wait_ends_at_its_timeout_at_a_missing_program_and_at_a_cancel() {
    let rig = project("steps = [{ id = 'a', value = 1 }]", no_model());
    for (step, reason) in [
        ("run = 'false', wait.timeout = 1", "waited for 1 s in vain"),
        ("run = 'no-such-program', wait = {}", "exited with 127"),
        ("run = 'true', wait = {}, check = true", "cannot have a"),
        ("value = 1, wait = {}", "wait has no meaning"),
    ] {
        define(&rig, "w", &format!("steps = [{{ id = 'a', {step} }}]"));
        let ran = rig.ctl(["workflow", "run", "w"]);
        assert_has(&ran.stderr, reason);
        assert_lacks(&ran.stderr, "completed:");
    }

    define(
        &rig,
        "w",
        "steps = [{ id = 'a', run = 'false', wait = {} }]",
    );
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    waits(&rig, "a", "it exited with 1");
    rig.ctl(["workflow", "cancel"]).ok();
    assert_eq!(state(&rig)["run"]["status"], "cancelled");
}

#[test]
fn the_items_of_a_list_with_until_run_in_turn_and_stop_there() {
    let rig = project(
        r#"
        output = "{{ steps.sums.output }}"
        [[steps]]
        id = "sums"
        for_each = "[1, 2, 3, 4, 5]"
        until = "output >= 6"
        value = "{{ (earlier | last or 0) + item }}"
        "#,
        no_model(),
    );
    assert_eq!(rig.ctl(["workflow", "run", "w"]).ok().stdout, "1\n3\n6\n");
}
