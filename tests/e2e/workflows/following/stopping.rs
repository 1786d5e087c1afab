//! When the following stops, and tells the user.

use super::*;

#[test]
fn a_refusal_of_the_first_question_leaves_the_pull_request_alone() {
    let rig = opened("TODO");
    let pr = format!("pr={GITHUB_URL}/pull/100");
    rig.ctl(["workflow", "run", "follow", &pr, "--no-trial", "--detach"])
        .ok();
    let consent = gate(&rig);
    assert_has(string(&consent["title"]), "Keep pushing fixes to topic?");
    answer(&rig, &consent, "deny");
    assert_eq!(
        rig.ctl(["workflow", "watch"]).ok().stdout,
        "The pull request is not followed.\n"
    );
    assert_eq!((rig.model.requests().len(), pushes(&rig)), (0, 0));
}

#[test]
fn it_stops_when_a_person_has_pushed_before_or_during_a_revision() {
    let rig = opened("two");
    let github = GitHub::of(&rig);
    github.set(json!({"ci": "running"}));
    let running = follow(&rig).spawn();
    running.wait_stderr("CI is running");
    commit_to(&rig, "topic", "echo TODO >> app");
    assert_has(
        &running.finish().exits(1).stderr,
        "someone else has pushed to topic",
    );
    assert_told(&rig, "agentd failed: Follow");

    github.set(json!({"ci": "done"}));
    let revising = Gate::new();
    let held = revising.clone();
    rig.model.play(script(move |it| reviser(it).hold(&held)));
    let running = follow(&rig).spawn();
    revising.reached();
    commit_to(&rig, "topic", "echo theirs >> app");
    revising.open();
    assert_has(&running.finish().exits(1).stderr, "follows it from there");
    assert_eq!(
        github.git("acme/app", "show topic:app"),
        "one\ntwo\nTODO\ntheirs\n"
    );
    assert_eq!(pushes(&rig), 0);
}

#[test]
fn it_stops_when_the_job_fails_on_the_base_too_or_the_agent_changes_nothing() {
    let rig = opened("TODO");
    let github = GitHub::of(&rig);
    commit_to(&rig, "main", "echo TODO > other");
    assert_has(
        &follow(&rig).run().exits(1).stderr,
        "the job lint also fails on main",
    );
    assert_told(&rig, "agentd failed: Follow");
    assert!(rig.model.requests().is_empty());

    commit_to(&rig, "main", "rm other");
    rig.model.play(script(|_| say("I have fixed it.")));
    rig.ctl(["workflow", "resume"]).ok();
    let stopped = rig.ctl(["workflow", "watch"]).exits(1);
    assert_has(
        &stopped.stderr,
        "lint fails, and the agent has changed nothing for it",
    );

    github.set(json!({"jobs": {"lint": "FLAKY"}}));
    rig.ctl(["workflow", "resume"]).ok();
    assert_eq!(
        rig.ctl(["workflow", "watch"]).ok().stdout,
        "The pull request is green.\n"
    );
    assert_eq!((revisions(&rig).len(), pushes(&rig)), (1, 0));
}

#[test]
fn it_pauses_at_its_budget_and_stops_after_ten_rounds() {
    let rig =
        opened("TODO").settings("models.'scripted/coder'.price = { input = 10.0, output = 10.0 }");
    rig.model
        .play(by_step([bash("echo more >> app"), say("Fixed.")]));
    let running = follow(&rig).args(["--max-cost", "0.001"]).spawn();
    running.wait_stderr("revise: waiting");
    assert_told(&rig, "budget");
    assert_eq!(pushes(&rig), 0);

    rig.ctl(["workflow", "resume", "--max-cost", "50"]).ok();
    for round in 1..=10 {
        running.wait_stderr(&format!("round.{round}/push: completed"));
    }
    assert_has(
        &running.finish().exits(1).stderr,
        "there is still work after ten rounds",
    );
    assert_told(&rig, "agentd failed: Follow");
    assert_eq!(pushes(&rig), 10);
}
