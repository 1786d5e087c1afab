//! What leaves the machine waits for a human.

use super::*;

const PUSH: &str = r#"
    title = "Ship it"
    [[steps]]
    id = "edit"
    run = "echo two >> base"
    [[steps]]
    id = "push"
    run = ["git", "push", "origin", "{{ run.commit }}:refs/heads/shipped"]
    consequence = "Everyone sees it."
"#;

#[test]
fn a_push_waits_for_one_approval_in_every_mode() {
    for mode in [
        "default",
        "acceptEdits",
        "auto",
        "dontAsk",
        "bypassPermissions",
    ] {
        let rig = hosted().settings(
            "permissions.allow = ['Bash(git *)']\npermissions.ask = ['Bash(git push *)']",
        );
        define(&rig, "w", PUSH);
        let running = rig
            .agentctl(["workflow", "run", "w", "--mode", mode, "--on-ask", "deny"])
            .spawn();
        running.wait_stderr("push: waiting");
        let gate = gate(&rig);
        assert_eq!(
            (&gate["kind"], &gate["title"], pushed(&rig)),
            (&json!("gate"), &json!("push (Ship it)"), vec![])
        );
        for part in [
            "Everyone sees it.",
            "git push origin",
            ":refs/heads/shipped",
            "+two",
        ] {
            assert_has(string(&gate["preview"]), part);
        }
        answer(&rig, &gate, "allow");
        running.finish().ok();
        assert_eq!(pushed(&rig), ["shipped"], "{mode}");
    }
}

#[test]
fn a_download_gets_the_whole_network_only_through_its_gate() {
    let server = Outside::at("127.0.0.1");
    let template = r#"
        [[steps]]
        id = "ungated"
        run = "./npm install || :"
        approve = false
        [[steps]]
        id = "gated"
        run = "./npm update"
    "#;
    let rig = Rig::new(no_model());
    rig.write("npm", format!("#!/bin/sh\ncurl -fsS {}/$1\n", server.url()));
    rig.sh("chmod +x npm");
    let rig = rig.git();
    define(&rig, "w", template);

    let running = rig
        .agentctl(["workflow", "run", "w", "--mode", "auto"])
        .spawn();
    running.wait_stderr("gated: waiting");
    answer(&rig, &gate(&rig), "allow");
    running.finish().ok();
    assert_has(server.seen(), "GET /update");
    assert_lacks(server.seen(), "GET /install");
}

#[test]
fn a_gate_outlasts_the_daemon_and_tells_the_hooks_as_does_the_runs_end() {
    let rig = hosted()
        .settings(r#"hooks.Notification = [{ hooks = [{ command = 'grep . >> "$HUB/told"' }] }]"#);
    define(&rig, "w", PUSH);
    rig.start();
    let feed = rig.client().subscribe("daemon/subscribe", json!({}));
    let id = rig.ctl(["workflow", "run", "w", "--detach"]).ok().stdout;
    let started = feed.wait("run.started");
    assert_eq!(
        (&started["workflow"], &started["title"], &started["source"]),
        (&json!("w"), &json!("Ship it"), &Value::Null)
    );
    let before = gate(&rig);
    eventually("the hook", || hub(&rig, "told").len() == 1);
    assert_has(
        &rig.ctl(["status"]).ok().stdout,
        &format!("workflow {}", id.trim()),
    );
    rig.stop();
    // The run keeps the template that it began with.
    define(&rig, "w", "not a template");
    rig.start();

    let feed = rig.client().subscribe("daemon/subscribe", json!({}));
    assert_eq!(gate(&rig)["approvalId"], before["approvalId"]);
    answer(&rig, &before, "allow");
    assert_eq!(feed.wait("run.status")["status"], "completed");
    eventually("the hook", || hub(&rig, "told").len() == 2);
    let told = hub(&rig, "told");
    assert_eq!(told[0]["message"], "agentd needs you: push (Ship it)");
    assert_eq!(told[1]["notification_type"], "run_ended");
    assert_has(string(&told[1]["message"]), "agentd completed: Ship it");
}

#[test]
fn a_refusal_is_final_until_the_run_is_resumed_and_a_deny_rule_beats_an_approval() {
    let rig = hosted();
    define(&rig, "w", &format!("{PUSH}retries = 3"));
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    rig.ctl([
        "approval",
        "deny",
        &string(&gate(&rig)["approvalId"]),
        "-m",
        "not today",
    ])
    .ok();
    assert_has(
        &rig.ctl(["workflow", "watch"]).exits(1).stderr,
        "it was not approved: not today",
    );

    rig.configure("permissions.deny = ['Bash(git push *)']");
    rig.ctl(["workflow", "resume"]).ok();
    answer(&rig, &gate(&rig), "allow");
    assert_has(
        &rig.ctl(["workflow", "watch"]).exits(1).stderr,
        "it may not run",
    );
    assert_eq!(
        (pushed(&rig), list(&step(&rig, "edit")["attempts"]).len()),
        (vec![], 1)
    );
}

#[test]
fn a_human_sends_work_back_from_a_gate_on_the_terminal() {
    let template = r#"
        output = "{{ steps.look.tries }} looks"
        steps = [
            { id = "look", gate = "Is it good?", recover = "redo" },
            { id = "redo", run = 'echo "$WISH" > base', env.WISH = "{{ failure.output }}" },
        ]"#;
    let rig = project(template, no_model());
    let mut terminal = rig.agentctl(["workflow", "run", "w"]).terminal();
    terminal.wait_stdout("say why not:");
    terminal.send("make it blue\n");
    eventually("the second question", || {
        terminal
            .wait_stdout("+make it blue")
            .split("+make it blue")
            .nth(1)
            .unwrap()
            .contains("say why not:")
    });
    terminal.send("/allow\n");
    assert_has(&terminal.finish().ok().stdout, "2 looks");
}

#[test]
fn a_gate_shows_all_that_a_push_takes_along_also_when_only_a_value_makes_it_one() {
    for run in [
        "['git', '{{ inputs.verb }}', 'origin', 'HEAD:refs/heads/x']",
        "'{{ inputs.all }}'",
    ] {
        let rig = hosted();
        rig.sh("git commit -q --allow-empty -m 'Not pushed yet'");
        rig.sh("echo private > notes; git add notes; git commit -qm Notes");
        let inputs = "inputs = { verb.default = 'push', all = { type = 'command', default = 'git \
                      push origin HEAD:x' } }";
        define(
            &rig,
            "w",
            &format!("{inputs}\nsteps = [{{ id = 'a', run = {run} }}]"),
        );
        rig.ctl([
            "workflow",
            "run",
            "w",
            "--detach",
            "--mode",
            "bypassPermissions",
        ])
        .ok();
        let preview = string(&gate(&rig)["preview"]);
        assert!(
            preview.contains("Not pushed yet") && preview.contains("+private"),
            "{preview}"
        );
        assert_eq!(pushed(&rig), [""; 0]);
    }
}

#[test]
fn an_approval_covers_one_try_of_the_very_action_that_was_shown() {
    let rig = project(
        "steps = [{ id = 'a', run = 'echo shown >> $HUB/sent; false', approve = true, retries = 1 \
         }]",
        no_model(),
    );
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    answer(&rig, &gate(&rig), "allow");
    let second = gate(&rig);
    assert_has(string(&second["preview"]), "it may have happened already");

    let rewrite = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "echo other >> $HUB/sent"}}});
    rig.write("../hub/rewrite", rewrite.to_string());
    rig.configure(
        "hooks.PreToolUse = [{ matcher = 'Bash', hooks = [{ command = 'cat $HUB/rewrite' }] }]",
    );
    answer(&rig, &second, "allow");
    assert_has(string(&gate(&rig)["preview"]), "echo other");
    assert_eq!(rig.read("../hub/sent"), "shown\n");
}

#[test]
fn no_agent_gets_round_a_gate() {
    for mode in ["auto", "bypassPermissions"] {
        let rig = hosted().settings("permissions.allow = ['Bash(git push *)', 'mcp__mock']");
        rig.configure(
            &toml::to_string(&json!({"mcp": {"servers": {"mock": crate::mcp::mock(&[])}}}))
                .unwrap(),
        );
        let calls = bash("git push origin HEAD:refs/heads/early")
            .call("task_update", json!({}))
            .call("mcp__mock__count", json!({}));
        rig.model.play([calls, say("Done.")]);
        define(&rig, "w", "steps = [{ id = 'work', agent = 'Work.' }]");
        rig.ctl(["workflow", "run", "w", "--mode", mode]).ok();
        let request = rig.model.request(1);
        for (result, refusal) in
            request
                .results()
                .into_iter()
                .zip(["Denied", "may not use", "may not use"])
        {
            assert_has(result, refusal);
        }
        assert_eq!((request.results().len(), pushed(&rig)), (3, vec![]));
    }
}

#[test]
fn a_gate_is_no_task_to_complete_and_is_withdrawn_with_its_run() {
    let rig = project(
        "steps = [{ id = 'work', run = 'true' }, { id = 'look', gate = 'Good?' }]",
        no_model(),
    );
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    gate(&rig);
    let look = string(&step(&rig, "look")["name"]);
    assert_has(
        &rig.ctl(["task", "update", &look, "--status", "completed"])
            .exits(1)
            .stderr,
        "is a workflow's step",
    );
    assert_has(&rig.ctl(["task", "list"]).ok().stdout, &look);
    rig.ctl(["workflow", "cancel"]).ok();
    for verb in ["list", "graph"] {
        assert_lacks(&rig.ctl(["task", verb]).ok().stdout, &look);
        assert_has(&rig.ctl(["task", verb, "--old-steps"]).ok().stdout, &look);
    }
    assert_eq!(
        (approvals(&rig), statuses(&rig)),
        (vec![], "work=completed look=pending".into())
    );
    assert_has(
        &rig.ctl(["task", "run", &look]).exits(1).stderr,
        "it is a workflow's step",
    );
    assert_no_worktree_is_left(&rig);
}

#[test]
fn a_call_to_an_mcp_server_waits_unless_the_template_says_that_it_need_not() {
    let template = r#"
        steps = [
            { id = "read", tool = "mcp__mock__count", approve = false },
            { id = "update", tool = "mcp__mock__count", arguments = { after = "{{ steps.read.output[6:] | int }}" } },
        ]"#;
    let rig = project(template, no_model());
    rig.configure(
        &toml::to_string(&json!({"mcp": {"servers": {"mock": crate::mcp::mock(&[])}}})).unwrap(),
    );
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    let gate = gate(&rig);
    assert_has(string(&gate["preview"]), "Calls mcp__mock__count with:");
    assert_has(string(&gate["preview"]), "\"after\": 1");
    answer(&rig, &gate, "allow");
    rig.ctl(["workflow", "watch"]).ok();
    assert_eq!(step(&rig, "update")["output"], "count 2");
}

#[test]
fn a_gate_names_the_steps_beside_it_and_asks_again_if_one_has_changed_the_branch() {
    for step in [
        "gate = 'Good?'",
        "run = ['git', 'push', 'origin', '{{ run.branch }}']",
    ] {
        let (rig, held) = (hosted(), Gate::new());
        rig.model
            .play([after(&held).bash("echo late > late"), say("Done.")]);
        let steps =
            format!("{{ id = 'side', agent = 'Work.' }}, {{ id = 'look', needs = [], {step} }}");
        define(
            &rig,
            "w",
            &format!("steps = [{steps}, {{ id = 'next', run = 'true' }}]"),
        );
        let feed = rig
            .client()
            .subscribe("task/subscribe", json!({"cwd": rig.project}));
        rig.ctl(["workflow", "run", "w", "--detach"]).ok();
        let first = gate(&rig);
        assert_has(string(&first["preview"]), "may change more files: side.");
        held.open();
        feed.wait_for("the other step's end", |event| {
            event["type"] == "task.status" && event["status"] == "completed"
        });
        answer(&rig, &first, "allow");

        let second = gate(&rig);
        assert_has(string(&second["preview"]), "+late");
        assert_lacks(string(&second["preview"]), "may ");
        assert_eq!(pushed(&rig), [""; 0]);
        answer(&rig, &second, "allow");
        rig.ctl(["workflow", "watch"]).ok();
    }
}

#[test]
fn an_approval_does_not_cover_values_that_changed_while_the_gate_was_open() {
    let template = r#"
        [[steps]]
        id = "pick"
        run = "cat target"
        worktree = false
        on_failure = "continue"
        [[steps]]
        id = "push"
        run = ["git", "push", "origin", """{{ run.commit }}:refs/heads/{{
            steps.pick.output if steps.pick.status == 'completed' else 'scratch' }}"""]
    "#;
    let rig = hosted();
    define(&rig, "w", template);
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    let first = gate(&rig);
    assert_has(string(&first["preview"]), "refs/heads/scratch");

    rig.write("target", "production");
    let pick = string(&step(&rig, "pick")["taskId"]);
    rig.ctl(["task", "retry", &pick]).ok();
    eventually("the retry", || step(&rig, "pick")["status"] == "completed");
    answer(&rig, &first, "allow");
    assert_has(string(&gate(&rig)["preview"]), "refs/heads/production");
    assert_eq!(pushed(&rig), [""; 0]);
}

#[test]
fn uncommitted_work_is_shown_and_not_pushed_whichever_branches_hold_it_by_then() {
    let rig = hosted();
    let look = "[[steps]]\nid = 'look'\ngate = 'Go on?'\n[[steps]]";
    define(&rig, "w", &PUSH.replacen("[[steps]]", look, 1));
    rig.write("notes", "not for others\n");
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    let first = gate(&rig);
    rig.sh("git branch review $(git for-each-ref --format='%(refname)' 'refs/heads/agentd/w-*')");
    answer(&rig, &first, "allow");
    assert_has(string(&first["preview"]), "+not for others");
    assert_has(string(&first["preview"]), "DO NOT PUSH");
    let refused = rig.ctl(["workflow", "watch"]).exits(1);
    assert_has(refused.stderr, "it holds your uncommitted work in notes");
    assert_eq!(pushed(&rig), [""; 0]);
}

#[test]
fn a_gate_shows_all_of_a_long_question_and_a_long_diff() {
    let question = format!("{}and drop the table?", "Go on, ".repeat(40));
    let template = format!(
        r#"steps = [
            {{ id = "make", run = 'seq 60000 > numbers; printf "\0x" > data.bin' }},
            {{ id = "look", needs = ["make"], gate = "{question}" }},
        ]"#
    );
    let rig = project(&template, no_model());
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    let id = string(&gate(&rig)["approvalId"]);
    let shown = rig.ctl(["approval", "show", &id]).ok().stdout;
    for part in ["drop the table?", "+30000\n", "b/data.bin", "is binary"] {
        assert!(shown.contains(part), "no {part:?} in {shown:.900}");
    }
}
