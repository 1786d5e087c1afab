//! The morning after: a run's report, and verifying, revising, dropping, rebasing and applying it.

mod crashes;
mod rebuilding;
mod report;
mod reviewing;
mod revising;

use super::*;

/// A run that has completed. `b` builds on `a`, and `c` stands alone.
fn finished_run() -> Rig {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a",
        json!({"verify": "test -s a"}),
    );
    let after_a = json!({"verify": "test -s b", "dependsOn": ["a"]});
    add(&rig, "b", "DO: cat a > b || echo alone > b", after_a);
    let prompt = "DO: echo three > c\nREVISE: ls > seen; echo THREE > c\nRESOLVE: echo both > c";
    add(&rig, "c", prompt, json!({"verify": "test -s c"}));
    rig.ctl(["task", "run", "--wait", "-j", "1"]).ok();
    rig
}

fn files(rig: &Rig) -> String {
    rig.sh(&format!("git ls-tree --name-only {} | xargs", branch(rig)))
}

fn tip(rig: &Rig) -> String {
    rig.sh(&format!("git rev-parse {}", branch(rig)))
        .trim()
        .to_owned()
}

#[track_caller]
fn assert_is_kept(rig: &Rig, commit: &str) {
    rig.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    rig.sh(&format!("git rev-list --quiet {commit}"));
}

#[test]
fn a_request_that_cannot_be_met_says_why() {
    let rig = finished_run();
    add(&rig, "new", "", json!({}));
    for (arguments, status, cause) in [
        (&["revise", "new", "Text"][..], 1, "no run has landed it"),
        (&["drop", "new"], 1, "no run has landed it"),
        (&["revise", "c", " "], 2, "needs comments"),
    ] {
        let refused = rig.agentctl(["task"]).args(arguments).run().exits(status);
        assert_has(refused.stderr, cause);
    }
    rig.sh(&format!("git switch -q {}", branch(&rig)));
    assert_has(
        rig.ctl(["task", "drop", "c"]).exits(1).stderr,
        "is checked out",
    );
    assert_eq!(
        statuses(&rig),
        "a=completed b=completed c=completed new=pending"
    );
}
