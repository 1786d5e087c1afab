//! The Run screen, and drafting, editing and starting a plan.

use super::browser::*;
use crate::harness::*;
use crate::tasks::{add, project, show, work};

fn node(title: &str, standing: &str) -> String {
    format!(
        "css=.graph-node[title={}]:has(.graph-state:has-text('{standing}'))",
        json!(title)
    )
}

fn open_run(rig: &Rig) -> Browser {
    let run = rig.client().call("run/get", json!({"cwd": rig.project}));
    let page = Browser::open(rig);
    page.go(&format!("/run/{}", string(&run["runId"])));
    page
}

/// Holds the first reply of each task whose prompt has this text.
fn hold(rig: &Rig, text: &'static str) -> Gate {
    let gate = Gate::new();
    let held = gate.clone();
    rig.model.play(script(move |request| {
        if request.step() == 0 && request.contains(text) {
            work(request).hold(&held)
        } else {
            work(request)
        }
    }));
    gate
}

#[test]
fn a_run_is_drawn_live_and_steered() {
    let rig = project().settings("sandbox.readable = ['~/signals']");
    rig.write(rig.home.join("signals/keep"), "");
    let more = json!({"title": HOSTILE, "verify": format!("test -f a # {HOSTILE}")});
    add(&rig, "a", &format!("{HOSTILE}\nDO: touch a"), more);
    let more = json!({"verify": "test -f b && test -f ~/signals/b", "dependsOn": ["a"]});
    add(&rig, "b", "DO: touch b", more);
    add(&rig, "c", "DO: touch c", json!({"dependsOn": ["b"]}));
    let gate = hold(&rig, "touch a");
    rig.ctl(["task", "run", "--retries", "0"]).ok();

    let page = open_run(&rig);
    page.wait(&node(HOSTILE, "working"));
    assert_eq!(page.count("css=.graph-node"), 3);
    assert_eq!(
        page.eval("document.querySelectorAll('.graph-edge').length"),
        2
    );
    page.click(&button("Pause"));
    page.wait(&button("Resume"));

    // The page misses nothing that happens around a restart.
    gate.reached();
    rig.kill9();
    gate.open();
    rig.start();
    page.wait(&node(HOSTILE, "passed"));
    page.wait(&node("b", "pending"));
    page.click(&button("Resume"));
    page.wait(&node("b", "failed"));
    page.wait(&node("c", "blocked"));
    page.wait("css=.timeline-checks [aria-label*='failed on the work']");
    page.audit();

    page.tab_to(&node(HOSTILE, "passed"));
    page.press("Enter");
    page.wait(&link("Review its changes"));
    page.wait("css=dialog .run-attempts");
    page.audit();
    page.press("Escape");

    rig.write(rig.home.join("signals/b"), "");
    let gate = hold(&rig, "touch c");
    page.resize(Size::Phone);
    page.click(&button("Retry 1 task"));
    page.wait(&node("c", "working"));
    gate.reached();
    page.click(&button("Cancel"));
    page.click(&button("Cancel the run"));
    page.wait("css=.page-title >> text=cancelled");
    assert_eq!(show(&rig, "b")["verification"], "passed");
}

#[test]
fn one_task_is_cancelled_and_retried() {
    let rig = project();
    add(&rig, "a", "DO: touch a", json!({"verify": "test -f a"}));
    let gate = hold(&rig, "touch a");
    rig.ctl(["task", "run"]).ok();
    gate.reached();

    let page = open_run(&rig);
    page.click(&node("a", "working"));
    page.click(&button("Cancel task"));
    page.click(&button("Cancel the task"));
    page.wait(&button("Retry task"));
    assert_eq!(show(&rig, "a")["status"], "cancelled");

    gate.open();
    page.click(&button("Retry task"));
    page.wait(&link("Review its changes"));
    assert_eq!(show(&rig, "a")["verification"], "passed");
}

#[test]
fn a_step_that_waits_for_an_outside_event_does_not_wait_for_the_user() {
    let rig = project();
    let step = "id = 'a', run = 'true', wait = { until = 'false', status = 'for the deployment' }";
    let template = format!("steps = [{{ {step} }}]");
    rig.write(rig.data.join("workflows/w.toml"), &template);
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();

    let page = open_run(&rig);
    page.wait("css=.note.tone-neutral:has-text('for the deployment')");
    assert_eq!(page.count(&button("Resume")), 0);
    page.go("/");
    page.see("Nothing needs you");
    assert_lacks(page.text("css=.work"), "waiting");
}

#[test]
fn the_merge_queue_shows_what_is_landing_and_a_large_graph_is_listed() {
    let rig = project().settings("sandbox.readable = ['~/signals']");
    rig.write(rig.home.join("signals/keep"), "");
    // Each task's work is checked alone once the file is there. A check of both never ends, and only
    // the queue puts them together.
    let wait = "while test ! -f ~/signals/on || ls a b; do sleep 0.1; done >/dev/null 2>&1";
    for name in ["a", "b"] {
        let verify = format!("test -f {name} && {wait}");
        add(
            &rig,
            name,
            &format!("DO: touch {name}"),
            json!({"verify": verify}),
        );
    }
    let later = |n| json!({"title": format!("Later {n}"), "dependsOn": ["a", "b"]});
    let tasks: Vec<_> = (0..150).map(later).collect();
    rig.client()
        .call("task/import", json!({"cwd": rig.project, "tasks": tasks}));
    let feed = rig
        .client()
        .subscribe("task/subscribe", json!({"cwd": rig.project}));
    rig.ctl(["task", "run", "-j", "2"]).ok();
    feed.wait("attempt.inspected");
    feed.wait("attempt.inspected");
    rig.write(rig.home.join("signals/on"), "");

    let page = open_run(&rig);
    page.wait("css=.run-queue li:has-text('landing')");
    page.see("This graph is too large to draw.");
    page.wait("css=.run-list li:first-child:has-text('queued')");
    page.audit();
    page.click(&button("Show 122 more tasks"));
    page.see("Later 149");
    page.fill(&field("Filter the tasks"), "Later 77");
    page.gone("text=Later 149");
    assert_eq!(page.count("css=.run-list li"), 1);
}

#[test]
fn a_plan_is_drafted_edited_and_started() {
    let task = |name: &str, needs: &[&str]| {
        json!({
            "name": name, "title": name, "prompt": format!("DO: touch {name}"),
            "verify": format!("test -f {name}"), "dependsOn": needs
        })
    };
    let tasks = [task("one", &[]), task("two", &["one"]), task("spare", &[])];
    let plan = json!({"title": HOSTILE, "text": HOSTILE, "criteria": [HOSTILE], "tasks": tasks});
    let gate = Gate::new();
    let rig = project();
    rig.model
        .play([after(&gate).call("plan_save", plan), say("Drafted.")]);
    let page = Browser::open(&rig);
    page.go("/plan");
    page.fill(&field("Project folder"), "/no/such/folder");
    page.fill(&field("Goal"), "Make two files");
    page.click(&button("Draft a plan"));
    page.wait("css=form [role=alert]");
    page.fill(&field("Project folder"), rig.project.to_str().unwrap());
    page.click(&button("Draft a plan"));
    page.see("The agent is drafting the plan");
    gate.open();

    page.wait(&node("two", "pending"));
    assert_has(rig.model.request(0).news(), "The goal:\nMake two files");
    page.audit();
    page.click(&button("Skip spare"));
    page.wait(&node("spare", "skipped"));
    page.click(&button("Edit two"));
    page.fill(&field("Prompt"), "DO: echo edited > two");
    page.audit();
    page.click(&button("Save the task"));
    page.gone("css=dialog");
    assert_eq!(show(&rig, "two")["verifyByModel"], true);

    page.resize(Size::Phone);
    page.click(&button("Add a task"));
    page.fill(&field("Title"), "three");
    page.fill(&field("Prompt"), "DO: cp two three");
    page.fill(&field("Check"), "grep edited three");
    page.click("css=dialog label.check:has-text('two') input");
    page.click(&button("Save the task"));
    page.wait(&node("three", "pending"));

    rig.model.play(script(work));
    page.click(&button("Start"));
    page.see("Agents do 3 tasks.");
    page.click(&button("Start the run"));
    page.wait(&node("three", "passed"));
    page.click(&link("Review the changes"));
    page.wait("css=.diff-added >> text=edited");
}
