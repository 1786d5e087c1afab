//! `ticket`, `milestone` and `review`, from each source of tickets.

use super::*;

#[test]
fn a_ticket_becomes_a_pull_request_and_a_report() {
    let rig = hosted()
        .settings("models.'scripted/coder'.price = { input = 10.0, output = 10.0 }")
        .file("mine", "unsaved");
    let running = rig.agentctl(["implement", "--ticket", "2"]).spawn();
    running.wait_stderr("push: waiting");
    answer(&rig, &gate(&rig), "allow");
    running.wait_stderr("pull_request: waiting");
    let opening = gate(&rig);
    for part in [
        "into main is opened in your name",
        "gh pr create",
        "TITLE: Add part2",
        "input:\n    Adds a part.",
        "+good",
    ] {
        assert_has(string(&opening["preview"]), part);
    }
    assert_eq!(pulls(&rig), [""; 0]);
    answer(&rig, &opening, "allow");
    let ran = running.finish().ok();
    assert_eq!(ran.stdout, format!("{GITHUB_URL}/pull/100\n"));
    assert_has(&ran.stderr, "without your uncommitted work");
    assert_eq!(
        on_branch(&rig, "git -C $HUB/acme/app.git ls-tree --name-only BRANCH"),
        "base\npart2\n"
    );
    assert!(
        rig.model
            .requests()
            .iter()
            .any(|it| it.contains("# Step: Implement") && it.contains("each part is a file"))
    );

    rig.sh("git gc -q --prune=now");
    let report = rig.ctl(["workflow", "report"]).ok().stdout;
    let section = |path: &str| {
        report
            .split("\n## ")
            .find(|it| it.starts_with(&format!("`{path}`")))
            .expect(path)
            .to_owned()
    };
    assert_has(section("implement"), "+bad");
    assert_has(section("implement"), "- Cost: $0.0");
    assert_has(section("test"), "Check: fail");
    assert_has(section("test"), "Check: pass");
    assert_has(section("fix.1"), "-bad\n+good");
    assert_has(section("pull_request"), "Approval: allow at 20");
    assert_has(&rig.ctl(["workflow", "status"]).ok().stdout, "fix.1");
}

#[test]
fn a_workflow_that_is_run_again_warns_at_its_start_and_names_the_result_at_the_gate() {
    let template = r#"
        one_of = ["id"]
        inputs.id = {}
        steps = [{ id = "send", run = "echo receipt-7", approve = true }]"#;
    let rig = project(template, no_model());
    let start = ["workflow", "run", "w", "id=1", "--detach"];
    let first = rig.ctl(start).ok();
    assert_lacks(&first.stderr, "had the same");
    answer(&rig, &gate(&rig), "allow");
    rig.ctl(["workflow", "watch"]).ok();

    let other = rig.ctl(["workflow", "run", "w", "id=2", "--dry-run"]);
    assert_lacks(other.ok().stderr, "had the same");
    let id = first.stdout.trim();
    let warning = format!("run {id} (completed) had the same id");
    assert_has(rig.ctl(start).ok().stderr, &warning);
    let warning = format!("Run {id} has done this already for the same id. receipt-7");
    assert_has(string(&gate(&rig)["preview"]), &warning);
}

#[test]
fn what_the_verifier_finds_is_fixed_and_tested_again() {
    let rig = hosted();
    rig.model.play(script(|request| {
        match request.contains("# Step: Verify") && !request.contains("+better") {
            true => say(
                json!({"done": false, "problems": ["too plain"], "title": "t", "description": ""})
                    .to_string(),
            ),
            false => developer(request),
        }
    }));
    rig.write(
        "../ticket.md",
        "\u{feff}# Add part5\r\n\r\nDO: echo plain > part5\r\nFIX: echo better > part5\r\n",
    );
    rig.ctl([
        "implement",
        "--file",
        "../ticket.md",
        "--no-pr",
        "--test",
        "test -s part5",
    ])
    .ok();
    assert_has(
        statuses(&rig),
        "test=completed verify=completed fix.1=completed retest=completed commit=completed \
         draft=skipped push=skipped",
    );
    assert!(
        rig.model
            .requests()
            .iter()
            .any(|it| it.contains("# Step: Fix what verify found") && it.contains("too plain"))
    );
    assert_eq!(
        on_branch(&rig, "git log --format=%s BRANCH; git show BRANCH:part5"),
        "Add part5\nStart\nbetter\n"
    );
}

#[test]
fn a_verifier_that_gives_no_verdict_is_asked_again_and_nothing_is_fixed() {
    let rig = hosted();
    rig.model
        .play(script(|request| match request.contains("# Step: Verify") {
            true => say("It looks fine."),
            false => developer(request),
        }));
    rig.ctl(["implement", "--ticket", "1", "--no-pr"]).exits(1);
    assert_has(statuses(&rig), "verify=failed fix.1=skipped fix.2=skipped");
}

#[test]
fn a_ticket_fails_early_and_clearly() {
    let rig = hosted();
    assert_has(
        &rig.ctl(["implement", "Add it", "--remote", "upstream"])
            .exits(1)
            .stderr,
        "--no-pr",
    );
    assert_has(
        &rig.ctl(["implement", "Add it", "--base", "local"])
            .exits(1)
            .stderr,
        "origin has no branch local",
    );
    assert_has(
        &rig.ctl(["implement", "--ticket", "9"]).exits(1).stderr,
        "Could not resolve to an issue",
    );
    assert_has(
        &rig.ctl(["milestone", "start", "v9"]).exits(1).stderr,
        "there are no open tickets",
    );
    assert_has(
        &rig.ctl(["implement", "--ticket", "1", "--tool", "bash"])
            .exits(2)
            .stderr,
        "^mcp__",
    );
    for id in ["9", "#9", "https://hub.example/acme/app/issues/9"] {
        assert_has(&rig.ctl(["implement", id]).exits(2).stderr, "give --ticket");
    }
    assert_eq!(
        (rig.model.requests().len(), rig.sh("git branch").as_str()),
        (0, "* main\n")
    );
    assert_has(
        &rig.ctl(["implement", "Add nothing\nDO: true"])
            .exits(1)
            .stderr,
        "nothing to commit",
    );
}

#[test]
fn tickets_come_from_an_mcp_tool() {
    let rig = hosted();
    let server = json!({"command": "node", "args": [crate::mcp::node_server("server-filesystem"), rig.project]});
    rig.configure(&toml::to_string(&json!({"mcp": {"servers": {"files": server}}})).unwrap());
    rig.write("ENG-7", "Add part7\nDO: echo good > part7");
    let path = rig.path("ENG-7").display().to_string();
    let by_tool = [
        "--tool",
        "mcp__files__read_text_file",
        "--tool-argument",
        "path",
        "--no-pr",
    ];
    rig.agentctl(["implement", "--ticket", &path])
        .args(by_tool)
        .run()
        .ok();
    assert_eq!(on_branch(&rig, "git show BRANCH:part7"), "good\n");

    rig.model.play(script(|request| {
        match request.contains("List the open tickets") && request.contains("Add part7") {
            true => {
                say(json!({"tickets": [{"number": "E-8", "title": "Add part8", "body": "DO: touch part8"}]})
                    .to_string())
            }
            false => developer(request),
        }
    }));
    rig.agentctl(["milestone", "start", &path])
        .args(by_tool)
        .run()
        .ok();
    rig.sh(&format!(
        "git show {}:part8",
        string(&step(&rig, "each.1")["output"]["branch"])
    ));
}

#[test]
fn a_refused_ticket_holds_up_no_other_and_resuming_repeats_nothing() {
    let rig = hosted();
    rig.write("../a.md", "# Add part4\nDO: touch part4");
    rig.write("../b.md", "Add part5\nDO: touch part5");
    rig.model
        .play(script(|request| match request.contains("# Step: Order") {
            true => say(r#"{"builds_on": {"1": 1}}"#),
            false => developer(request),
        }));
    rig.ctl([
        "milestone",
        "start",
        "--file",
        "../a.md",
        "../b.md",
        "--detach",
        "-j",
        "1",
    ])
    .ok();
    let feed = rig
        .client()
        .subscribe("task/subscribe", json!({"cwd": rig.project}));
    let has_second = |event: &Value| {
        event["type"] == "attempt.waiting" && event["reason"] == "Push the branch (Add part5)"
    };
    feed.wait_for("the second ticket's gate", has_second);
    answer(&rig, &gate(&rig), "deny");
    (0..2).for_each(|_| answer(&rig, &gate(&rig), "allow"));
    rig.ctl(["workflow", "watch"]).exits(1);
    let asked = rig.model.requests().len();

    rig.ctl(["workflow", "resume"]).ok();
    (0..2).for_each(|_| answer(&rig, &gate(&rig), "allow"));
    rig.ctl(["workflow", "watch"]).ok();
    let titles: Vec<_> = pulls(&rig)
        .iter()
        .map(|pull| string(&pull["title"]))
        .collect();
    assert_eq!(
        (titles, rig.model.requests().len()),
        (vec!["Add part5".into(), "Add part4".into()], asked)
    );
}

#[test]
fn a_milestone_is_ordered_by_the_whole_text_of_its_tickets() {
    let rig = hosted();
    let long = format!("{}This needs ticket one.", "Some words. ".repeat(200));
    for (number, body) in [(1, "Short."), (2, &long)] {
        let issue = json!({"number": number, "title": "Add it", "body": body, "milestone": "v1"});
        GitHub::of(&rig).call("add_issue", issue);
    }
    rig.model.play(no_model());
    rig.ctl(["milestone", "start", "v1", "--no-trial"]).exits(1);
    let order = rig.model.request(0).text();
    assert_has(&order, "Short.");
    assert_has(&order, "This needs ticket one.");
}

#[test]
fn a_review_reads_your_changes_or_a_pull_request() {
    let rig = hosted();
    rig.model.play(script(|request| {
        match request.contains("# Step: Review for") {
            true => {
                let problem = if request.contains("+unsaved") {
                    "local"
                } else {
                    "remote"
                };
                say(
                    json!({"findings": [{"path": "base", "severity": "low", "problem": problem}]})
                        .to_string(),
                )
            }
            false => say(format!(
                "{} local findings.",
                request.text().matches("\"local\"").count()
            )),
        }
    }));
    let unchanged = rig.ctl(["workflow", "run", "review"]).exits(1);
    assert_has(unchanged.stderr, "the checkout has no changes since HEAD");
    rig.write("new", "unsaved\n");
    assert_eq!(
        rig.ctl(["workflow", "run", "review"]).ok().stdout,
        "3 local findings.\n"
    );

    rig.sh(
        "echo theirs > new; git add new; git commit -qm Theirs; git push -q origin HEAD:theirs; \
         git reset -q --hard HEAD^",
    );
    let pull = json!({"head": "theirs", "title": "Theirs", "body": ""});
    GitHub::of(&rig).call("add_pull", pull);
    rig.ctl([
        "workflow",
        "run",
        "review",
        "pr=100",
        "comment=true",
        "aspects=style",
        "--detach",
    ])
    .ok();
    let gate = gate(&rig);
    assert!(
        rig.model
            .requests()
            .iter()
            .any(|it| it.contains("Review for style") && it.contains("+theirs"))
    );
    assert_eq!(GitHub::of(&rig).rows("comments"), [""; 0]);
    answer(&rig, &gate, "allow");
    rig.ctl(["workflow", "watch"]).ok();
    assert_has(
        string(&GitHub::of(&rig).rows("comments")[0]["body"]),
        "0 local findings.",
    );
    assert_eq!(rig.sh("git branch"), "* main\n");
}

#[test]
fn a_step_without_its_command_is_skipped_and_nothing_is_fixed() {
    let template = r#"
        inputs.test.type = "command"
        steps = [
            { id = "test", run = "{{ inputs.test }}", check = true, recover = "fix" },
            { id = "fix", agent = "Fix it." },
        ]"#;
    let rig = project(template, no_model());
    let ran = rig.ctl(["workflow", "run", "w"]).ok();
    assert_has(ran.stderr, "there is no test command");
    assert_eq!(statuses(&rig), "test=skipped");
    assert_eq!(state(&rig)["run"]["verification"], "unverified");
}
