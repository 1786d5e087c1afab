//! A run that comes from a backup, while its branch has gone on.

use super::*;

/// A chain of three tasks that is backed up while the second is at work, and then runs to its end.
fn backed_up_midway() -> Rig {
    let rig = project();
    for (name, after) in [("a", None), ("b", Some("a")), ("c", Some("b"))] {
        let more =
            json!({"dependsOn": Vec::from_iter(after), "verify": format!("grep {name} log")});
        add(&rig, name, &format!("DO: echo {name} >> log"), more);
    }
    let gate = Gate::new();
    let held = gate.clone();
    rig.model.play(script(move |request| {
        if request.contains("DO: echo b") && request.step() == 0 {
            work(request).hold(&held)
        } else {
            work(request)
        }
    }));
    let feed = follow(&rig);
    rig.ctl(["task", "run"]).ok();
    gate.reached();
    rig.ctl(["backup", "../copy"]).ok();
    gate.open();
    assert_eq!(run_ends(&feed), "completed");
    rig
}

fn run_status(rig: &Rig) -> Value {
    rig.client().call("run/get", json!({"cwd": rig.project}))["status"].clone()
}

#[test]
fn tasks_that_have_landed_since_are_not_repeated_and_the_branch_stays() {
    let rig = backed_up_midway();
    rig.ctl(["task", "revise", "a", "REVISE: touch more"]).ok();
    eventually("the revision lands", || run_status(&rig) == "completed");
    let tip = || rig.sh(&format!("git rev-parse {}", branch(&rig)));
    let before = tip();
    rig.model.forget();

    assert_has(rig.ctl(["restore", "../copy"]).ok().stdout, "b, c, a.");
    eventually("the run ends", || run_status(&rig) == "completed");
    assert!(rig.model.requests().is_empty());
    assert_eq!(statuses(&rig), "a=completed b=completed c=completed");
    assert_eq!(tip(), before);
    assert_has(rig.ctl(["task", "diff", "c"]).ok().stdout, "+c");
    rig.ctl(["task", "report"]).ok();

    // The same holds for an older database that is put in place by hand.
    rig.sh("agentctl daemon stop; cd $AGENTD_HOME; rm agentd.db*; cp ../copy/data/agentd.db .");
    eventually("the run ends", || run_status(&rig) == "completed");
    assert_eq!(tip(), before);
    rig.ctl(["task", "apply", "--commits"]).ok();
    assert_eq!(rig.sh("cat log more"), "a\nb\nc\n");
}

#[test]
fn a_run_whose_branch_is_gone_gets_it_back_and_waits_for_the_user() {
    let rig = backed_up_midway();
    rig.sh("agentctl daemon stop; rm -rf $AGENTD_HOME
            git for-each-ref --format='delete %(refname)' refs/agentd refs/heads/agentd |
                git update-ref --stdin
            git worktree prune; git reflog expire --expire=now --all; git gc -q --prune=now");
    rig.model.forget();

    assert_has(rig.ctl(["restore", "../copy"]).ok().stderr, "task resume");
    assert_eq!(run_status(&rig), "paused");
    assert_eq!(merged(&rig, "log"), "a\n");
    assert!(rig.model.requests().is_empty());
    rig.ctl(["task", "resume"]).ok();
    eventually("the run ends", || run_status(&rig) == "completed");
    assert_eq!(merged(&rig, "log"), "a\nb\nc\n");
}

#[test]
fn a_workflow_waits_for_the_user_and_then_asks_done_if_before_it_acts() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = Rig::new(script(move |_| after(&held).say("Thought.")))
        .file("base", "one\n")
        .git();
    let sent = rig.root.join("sent");
    let rig = rig.env("SENT", &sent);
    let template = r#"
        [[steps]]
        id = "think"
        agent = "Think."
        [[steps]]
        id = "write"
        needs = ["think"]
        run = "echo once >> log; printf Written."
        [[steps]]
        id = "tell"
        needs = ["write"]
        run = 'echo "$TEXT" > $SENT.told'
        env.TEXT = "{{ steps.think.output }} {{ steps.write.output }}"
        sandbox = false
        approve = false
        [[steps]]
        id = "squash"
        needs = ["tell"]
        commit = "Write the log"
        [[steps]]
        id = "send"
        needs = ["squash"]
        run = "echo once >> $SENT"
        done_if = "test -e $SENT"
        sandbox = false
        approve = false
    "#;
    rig.write(rig.data.join("workflows/w.toml"), template);
    let feed = follow(&rig);
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    gate.reached();
    rig.ctl(["backup", "../copy"]).ok();
    gate.open();
    assert_eq!(run_ends(&feed), "completed");

    assert_has(
        rig.ctl(["restore", "../copy"]).ok().stderr,
        "workflow resume",
    );
    assert_eq!(run_status(&rig), "paused");
    rig.sh("rm $SENT.told");
    rig.ctl(["workflow", "resume"]).ok();
    eventually("the run ends", || run_status(&rig) == "completed");
    assert_eq!(rig.sh("cat $SENT.told"), "Thought. Written.\n");
    assert_eq!(rig.read(sent), "once\n");
    assert_eq!(merged(&rig, "log"), "once\n");
}

#[test]
fn items_and_nested_runs_that_began_after_the_backup_are_not_repeated() {
    let gate = Gate::new();
    let held = gate.clone();
    let plan = move |_: &Request| after(&held).say(r#"["a", "b", "a"]"#);
    let rig = Rig::new(script(plan)).file("base", "one\n").git();
    let inner = r#"
        [[steps]]
        id = "first"
        run = "echo first >> inner; printf First."
        [[steps]]
        id = "each"
        needs = ["first"]
        for_each = "['x', 'y']"
        run = 'echo once >> $NAME'
        env.NAME = "{{ item }}"
        [[steps]]
        id = "squash"
        needs = ["each"]
        commit = "{{ steps.first.output }}"
    "#;
    let outer = r#"
        [[steps]]
        id = "plan"
        agent = "List the files."
        schema = { type = "array" }
        [[steps]]
        id = "each"
        needs = ["plan"]
        for_each = "steps.plan.output"
        run = 'echo once >> $NAME; printf $NAME'
        env.NAME = "{{ item }}{{ index }}"
        [[steps]]
        id = "nested"
        needs = ["each"]
        workflow = "inner"
        [[steps]]
        id = "last"
        needs = ["nested"]
        run = "echo once >> last"
    "#;
    rig.write(rig.data.join("workflows/inner.toml"), inner);
    rig.write(rig.data.join("workflows/outer.toml"), outer);
    rig.ctl(["workflow", "run", "outer", "--detach"]).ok();
    let run = string(&rig.client().call("run/get", json!({"cwd": rig.project}))["runId"]);
    let has_completed =
        || rig.client().call("run/get", json!({"runId": run}))["status"] == "completed";
    gate.reached();
    rig.ctl(["backup", "../copy"]).ok();
    gate.open();
    eventually("the run ends", has_completed);
    let branches =
        || rig.sh("git for-each-ref --format='%(refname) %(tree) %(parent) %(subject)' refs/heads");
    let output = |step: &str| show(&rig, &format!("{}/{step}", &run[..8]))["output"].clone();
    let before = (branches(), output("nested"));

    // The model is asked for its plan again, and words it differently.
    rig.model.play(script(|_| say(r#"["B", "A"]"#)));
    rig.ctl(["restore", "../copy"]).ok();
    rig.ctl(["workflow", "resume", &run]).ok();
    eventually("the run ends again", has_completed);
    assert_eq!((branches(), output("nested")), before);
    assert_eq!(output("each"), json!(["a1", "b2", "a3"]));
}
