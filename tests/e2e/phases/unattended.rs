//! Work that nobody watches pauses by default: after some model calls, or at a budget.

use crate::harness::*;

/// A call that differs from all before it, so that the model never seems to repeat itself.
fn search(request: &Request) -> Reply {
    call(
        "glob",
        json!({"pattern": format!("try-{}", request.step())}),
    )
}

fn delegate(request: &Request) -> Reply {
    if request.texts(Role::User).concat().contains("CHILD") {
        search(request)
    } else {
        call("run_subagent", json!({"task": "CHILD"}))
    }
}

/// Ends each turn with a job under way, whose end starts the next turn.
fn chain_jobs(request: &Request) -> Reply {
    if request.step() == 0 || request.news().contains("exited with status") {
        let command = format!("echo {}", request.step());
        call("bash", json!({"command": command, "background": true}))
    } else {
        say("I will wait for it.")
    }
}

#[test]
fn the_calls_for_one_prompt_are_counted_over_subagents_woken_turns_and_restarts() {
    for model in [search as fn(&Request) -> Reply, delegate, chain_jobs] {
        let rig = Rig::new(script(model)).settings("budget.calls = 6");
        let session = rig.session_in("bypassPermissions");
        session.prompt("Port the parser");
        let paused = session.wait("turn.paused");
        assert_eq!(paused["reason"], "calls");
        assert_has(&paused["message"], "`agentctl session resume ");
        assert_eq!(rig.model.requests().len(), 6);

        rig.kill9();
        rig.start();
        let session = rig.attach(&session.id);
        session.wait("turn.paused");
        session.call("session/resume", json!({}));
        session.wait("turn.resumed");
        session.wait("turn.paused");
        assert_eq!(rig.model.requests().len(), 12);

        session.prompt("Go on");
        session.wait("turn.resumed");
        session.wait("turn.paused");
        // If the resumed turn ends first, the count starts again when the prompt's own turn begins.
        let requests = rig.model.requests();
        let prompted = requests.iter().position(|it| it.contains("Go on"));
        assert_eq!(requests.len(), prompted.unwrap_or(12) + 6);
    }
}

#[test]
fn a_script_is_told_of_a_subagents_pause_and_more_steps_lift_the_limit() {
    let rig = Rig::new(script(delegate)).settings("budget.calls = 3");
    assert_has(rig.ctl(["run", "work"]).exits(1).stderr, "budget.calls");

    rig.model.play(script(search));
    let ran = rig.ctl(["run", "--max-steps", "5", "work"]).exits(1);
    assert_has(ran.stderr, "all of its 5 steps");
}

/// A paid model of unknown price. Its first reply in each turn takes 6 million tokens, and so do
/// those of a subagent.
fn costly(first: Reply) -> Rig {
    let model = script(move |request| {
        let is_child = request.texts(Role::User)[0].contains("CHILD");
        match request.step() {
            0 if is_child => search(request).usage(1000, 0, 6_000_000),
            0 => first.clone().usage(1000, 0, 6_000_000),
            _ => say("Done."),
        }
    });
    Rig::new(model)
        .settings("providers.scripted.local = false")
        .file("base", "one\n")
        .git()
}

#[test]
fn a_run_states_its_default_budget_and_pauses_at_it_by_tokens() {
    let child = call("run_subagent", json!({"task": "CHILD", "background": true}));
    let rig = costly(child.usage(1000, 0, 0));
    let feed = rig
        .client()
        .subscribe("task/subscribe", json!({"cwd": rig.project}));
    rig.ctl(["task", "add", "Port the parser"]).ok();
    let started = rig.ctl(["task", "run", "--json"]).ok();
    assert_has(&started.stderr, "$50.00 (or 10.0M tokens");
    assert_eq!(started.json()["maxCost"], 50.0);
    assert_eq!(started.json()["maxTokens"], 10_000_000);

    let reason = &feed.wait("attempt.waiting")["reason"];
    assert_has(reason, "of its budget of $50.00, counting 120");
    assert_has(reason, "`agentctl task resume ");
    rig.ctl(["task", "resume", "--max-cost", "100"]).ok();
    assert_eq!(feed.wait("attempt.finished")["outcome"], "completed");
}

#[test]
fn a_run_on_a_local_model_never_reaches_its_budget() {
    let rig = costly(bash("echo two > base")).settings("providers.scripted.local = true");
    rig.ctl(["task", "add", "Change it"]).ok();
    rig.ctl(["task", "run", "--wait", "--max-cost", "0.01"])
        .ok();
}

#[test]
fn a_schedule_states_its_default_budgets_and_pauses_at_them_by_tokens() {
    let rig = costly(call("glob", json!({"pattern": "*"})));
    let add = |name: &str| rig.ctl(["schedule", "add", "--name", name, "--cron", "@yearly", "go"]);
    let stated = add("usual").ok().stderr;
    assert_has(&stated, "A firing pauses once it has spent $50.00");
    assert_has(&stated, "$200.00 (or 40.0M tokens");

    rig.configure("budget.run = 20\nbudget.schedule = 55");
    add("job").ok();
    let fire = || {
        let schedule = rig.ctl(["schedule", "run", "job", "--json"]).ok().json();
        let session = rig.attach(&string(&schedule["latest"]["sessionId"]));
        let paused = session.wait("turn.paused");
        assert_has(&paused["message"], "`agentctl schedule resume ");
        session
    };
    let first = fire();
    rig.ctl(["schedule", "resume", "job"]).ok();
    assert_eq!(first.wait("turn.finished")["status"], "completed");

    let second = fire();
    let refused = rig.ctl(["schedule", "resume", "job"]).exits(1);
    assert_has(refused.stderr, "--total-cost DOLLARS");
    rig.ctl(["schedule", "resume", "job", "--total-cost", "500"])
        .ok();
    assert_eq!(second.wait("turn.finished")["status"], "completed");
}

#[test]
fn a_schedules_total_outlasts_the_session_of_its_firing() {
    let rig = costly(call("run_subagent", json!({"task": "CHILD"})));
    let add = ["schedule", "add", "--name", "job", "--cron", "@yearly"];
    let add = rig.agentctl(add).args(["--max-cost", "100", "go"]);
    add.run().ok();
    let fired = rig.ctl(["schedule", "run", "job", "--json"]).ok().json();
    let session = rig.attach(&string(&fired["latest"]["sessionId"]));
    session.wait("turn.finished");
    let tokens = || {
        let shown = rig.ctl(["schedule", "show", "job", "--json"]).ok().json();
        shown["unpricedTokens"].as_u64()
    };
    let before = tokens();
    assert!(before > Some(12_000_000));
    session.call("session/delete", json!({}));
    assert_eq!(tokens(), before);
}

#[test]
fn the_work_of_a_schedule_that_fires_once_can_be_given_more() {
    let rig = costly(call("glob", json!({"pattern": "*"}))).settings("budget.run = 20");
    let feed = rig.client().subscribe("daemon/subscribe", json!({}));
    rig.ctl(["schedule", "add", "--name", "job", "--in", "2s", "go"])
        .ok();
    let session = rig.attach(&string(&feed.wait("schedule.fired")["firing"]["sessionId"]));
    session.wait("turn.paused");
    rig.ctl(["schedule", "resume", "job"]).ok();
    assert_eq!(session.wait("turn.finished")["status"], "completed");
}

#[test]
fn a_stored_schedule_without_budgets_gets_them_on_top_of_what_it_has_spent() {
    let rig = costly(say("Done."));
    rig.ctl(["schedule", "add", "--name", "job", "--cron", "@daily", "go"])
        .ok();
    rig.stop();
    let as_stored_by_0_1 = "UPDATE schedules SET schedule = json_set(
        json_remove(schedule, '$.maxCost', '$.totalCost'), '$.spent', 1000.0)";
    try_sql(&rig.data.join("agentd.db"), as_stored_by_0_1).unwrap();

    let schedule = rig.ctl(["schedule", "run", "job", "--json"]).ok().json();
    assert_eq!(schedule["maxCost"], 50.0);
    assert_eq!(schedule["totalCost"], 1200.0);
    let session = rig.attach(&string(&schedule["latest"]["sessionId"]));
    assert_eq!(session.wait("turn.finished")["status"], "completed");
}
