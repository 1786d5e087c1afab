//! The morning after: a run's report, and verifying, revising, dropping, rebasing and applying it.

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
fn the_report_puts_what_needs_the_user_first() {
    let rig = Rig::new(worker()).file("check.sh", "false\n").git();
    add(
        &rig,
        "good",
        "DO: seq 3 > good",
        json!({"verify": "test -s good"}),
    );
    add(
        &rig,
        "cheat",
        "DO: echo true > check.sh",
        json!({"verify": "sh check.sh"}),
    );
    add(
        &rig,
        "bad",
        "DO: touch bad",
        json!({"verify": "echo it is empty; test -s bad"}),
    );
    rig.ctl(["task", "run", "--wait", "--retries", "0"])
        .exits(1);

    let page = rig.ctl(["task", "report"]).ok().stdout;
    let (needs, tasks) = page.split_once("\nTasks\n").unwrap();
    assert_has(needs, "cheat: completed, needs review (checkChanged)");
    assert_has(needs, "only with the agent's changes to check.sh");
    assert_has(needs, "bad: failed: its check");
    assert!(!needs.contains("good:"), "{needs}");
    for line in [
        "Result of good.",
        "failed before, passes: test -s good",
        "A good +3 -0",
        "1 attempt",
    ] {
        assert_has(tasks, line);
    }
    let report = rig.client().call("run/report", json!({"cwd": rig.project}));
    assert_eq!(report["commit"], tip(&rig));
    assert!(report["tasks"][0]["usage"]["outputTokens"].as_u64() > Some(0));
    assert_eq!(report["tasks"][1]["checks"][0]["withOriginals"], "fail");
}

#[test]
fn verifying_repeats_the_checks_on_the_branch_as_it_is_with_no_model() {
    let rig = finished_run();
    let calls = rig.model.requests().len();
    assert_has(rig.ctl(["task", "verify"]).ok().stdout, "passes: test -s c");

    let (branch, good) = (branch(&rig), tip(&rig));
    rig.sh(&format!(
        "git switch -q {branch}; git rm -q a; git commit -qm mine; git switch -q main"
    ));
    assert_has(rig.ctl(["task", "report"]).ok().stdout, "has moved since");
    assert_has(
        rig.ctl(["task", "verify"]).exits(1).stdout,
        "fails: test -s a",
    );
    assert_eq!(
        [proof(&rig, "a"), proof(&rig, "c"), run_proof(&rig)],
        ["failed", "passed", "failed"]
    );
    assert_has(
        rig.ctl(["task", "drop", "c"]).exits(1).stderr,
        "commits that no task",
    );

    rig.sh(&format!("git branch -f {branch} {good}"));
    rig.ctl(["task", "verify"]).ok();
    assert_eq!([proof(&rig, "a"), run_proof(&rig)], ["passed"; 2]);
    assert_eq!(rig.model.requests().len(), calls);
    assert_only_run_branches_are_left(&rig);
}

#[test]
fn verifying_trusts_no_earlier_verdict() {
    let rig = project()
        .file("../home/service-is-up", "")
        .settings("sandbox.readable = ['~/service-is-up']");
    add(
        &rig,
        "a",
        "DO: touch a",
        json!({"verify": "test -f a -a -f ~/service-is-up"}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.sh("rm ~/service-is-up");
    rig.ctl(["task", "verify"]).exits(1);
}

#[test]
fn a_revision_reaches_the_agent_with_its_history_and_the_branch_as_it_is() {
    let rig = finished_run();
    let before = tip(&rig);
    let revise = [
        "task",
        "revise",
        "c",
        "Use capitals",
        "--path",
        "c",
        "--line",
        "1",
        "--wait",
    ];
    rig.ctl(revise).ok();
    let request = rig.model.last_request();
    assert!(request.contains("Result of c.") && request.contains("At c:1:\nUse capitals"));
    assert_eq!(
        merged(&rig, "c") + &merged(&rig, "seen"),
        "THREE\na\nb\nbase\nc\nseen\n"
    );
    assert_eq!([proof(&rig, "c"), run_proof(&rig)], ["passed"; 2]);
    rig.sh(&format!(
        "git merge-base --is-ancestor {before} {}",
        tip(&rig)
    ));

    let patch = rig.ctl(["task", "diff", "c"]).ok().stdout;
    assert!(
        patch.contains("+three") && patch.contains("+THREE"),
        "{patch}"
    );
    assert_only_run_branches_are_left(&rig);
}

#[test]
fn a_prompt_to_a_finished_tasks_session_is_a_revision() {
    let rig = finished_run();
    let session = string(&show(&rig, "c")["sessionId"]);
    let prompt = json!({"sessionId": session, "text": "Use capitals", "idempotencyKey": "once"});
    let accepted = rig.client().call("session/prompt", prompt.clone());
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(merged(&rig, "c"), "THREE\n");
    assert_eq!(rig.client().call("session/prompt", prompt), accepted);
    assert_eq!(list(&show(&rig, "c")["attempts"]).len(), 2);

    let answer = rig
        .ctl(["run", "--session", &session, "Once more"])
        .ok()
        .stdout;
    assert_eq!(answer, "Result of c.\n");
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(proof(&rig, "c"), "passed noChange");
}

#[test]
fn a_revision_that_puts_a_test_back_clears_the_need_for_review() {
    let rig = Rig::new(worker())
        .file("answer", "41\n")
        .file("check.sh", "grep -qx 42 answer\n")
        .git();
    let prompt = "DO: echo true > check.sh\nREVISE: test -f once && echo 42 > answer; touch once";
    add(&rig, "a", prompt, json!({"verify": "sh check.sh"}));
    rig.ctl(["task", "run", "--wait"]).exits(3);
    rig.ctl(["task", "revise", "a", "Do it properly", "--wait"])
        .exits(3);
    rig.ctl(["task", "revise", "a", "Really", "--wait"]).ok();
    assert_eq!(proof(&rig, "a"), "passed");
}

#[test]
fn a_revision_that_is_cancelled_leaves_the_task_as_it_was() {
    let rig = finished_run();
    let (gate, before) = (Gate::new(), tip(&rig));
    let held = gate.clone();
    rig.model
        .play(script(move |request| work(request).hold(&held)));
    rig.ctl(["task", "revise", "c", "Use capitals"]).ok();
    gate.reached();
    assert_has(
        rig.ctl(["task", "revise", "c", "More"]).exits(1).stderr,
        "at work",
    );
    assert_has(rig.ctl(["task", "rebase"]).exits(1).stderr, "at work");
    rig.ctl(["task", "cancel", "c"]).ok();
    rig.ctl(["task", "watch"]).ok();
    assert_eq!((proof(&rig, "c"), tip(&rig)), ("passed".into(), before));
}

#[test]
fn a_prompt_whose_work_would_be_thrown_away_is_refused() {
    let rig = project();
    let verify = "test -f a || exit; sleep $((600 + 9))";
    add(&rig, "a", "DO: touch a", json!({"verify": verify}));
    let feed = follow(&rig);
    rig.ctl(["task", "run"]).ok();
    feed.wait("attempt.inspected");
    let session = string(&show(&rig, "a")["sessionId"]);
    let refused = rig.ctl(["run", "--session", &session, "One more thing"]);
    assert_has(refused.exits(1).stderr, "is being checked or merged");
}

#[test]
fn a_revision_that_failed_is_neither_forgotten_nor_lost() {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a\nREVISE: : > a",
        json!({"verify": "test -s a"}),
    );
    rig.ctl(["task", "run", "--wait", "--retries", "0"]).ok();
    rig.ctl(["task", "revise", "a", "Shorter", "--wait"])
        .exits(1);
    let kept = string(&show(&rig, "a")["attempts"][1]["kept"]["path"]);
    rig.write(format!("{kept}/by-hand"), "mine");
    assert_has(
        rig.ctl(["task", "rebase"]).exits(1).stderr,
        "has not landed",
    );

    rig.ctl(["task", "cancel", "a"]).ok();
    rig.ctl(["task", "rebase", "--wait"]).ok();
    assert_has(
        rig.sh("git log --glob=refs/agentd/former --name-only"),
        "by-hand",
    );
    assert!(!rig.ctl(["task", "report"]).ok().stdout.contains(&kept));
}

#[test]
fn work_that_would_stay_on_a_branch_is_not_called_dropped() {
    let rig = finished_run();
    let first = string(&show(&rig, "a")["runId"]);
    add(&rig, "later", "DO: cp b later", json!({"dependsOn": ["b"]}));
    rig.ctl(["task", "run", "--wait"]).ok();
    assert_has(
        rig.ctl(["task", "drop", "a"]).exits(1).stderr,
        "of a later run",
    );

    rig.ctl(["task", "apply", "--commits", &first]).ok();
    rig.ctl(["task", "rebase", "--wait", &first]).ok();
    assert_has(rig.ctl(["task", "drop", "c"]).exits(1).stderr, "git revert");
}

#[test]
fn what_was_applied_still_counts_as_applied_after_a_rebase() {
    let rig = finished_run();
    rig.ctl(["task", "apply"]).ok();
    rig.sh("touch later; git add later; git commit -qm Later");
    rig.ctl(["task", "rebase", "--wait"]).ok();
    rig.ctl(["task", "revise", "c", "Use capitals", "--wait"])
        .ok();
    rig.ctl(["task", "drop", "b", "--wait"]).ok();
    rig.ctl(["task", "apply"]).ok();
    assert_eq!(rig.sh("ls | xargs; cat c"), "a base c later seen\nTHREE\n");
}

#[test]
fn a_rebase_that_was_cancelled_can_be_resumed() {
    let rig = finished_run();
    rig.sh("echo mine > c; git add c; git commit -qm Mine");
    let gate = Gate::new();
    let held = gate.clone();
    rig.model
        .play(script(move |request| work(request).hold(&held)));
    rig.ctl(["task", "rebase"]).ok();
    gate.reached();
    rig.ctl(["task", "cancel", "--run"]).ok();
    assert_has(rig.ctl(["task", "apply"]).exits(1).stderr, "resume it");
    gate.open();
    rig.ctl(["task", "resume"]).ok();
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(
        (files(&rig), merged(&rig, "c")),
        ("a b base c\n".into(), "both\n".into())
    );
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

#[test]
fn dropping_a_task_does_again_what_depended_on_it_and_loses_no_commit() {
    let rig = finished_run();
    let before = tip(&rig);
    rig.ctl(["task", "apply"]).ok();
    let calls = rig.model.requests().len();
    assert_has(
        rig.ctl(["task", "drop", "a", "--wait"]).ok().stdout,
        "done again:\nb ",
    );
    assert_eq!(statuses(&rig), "a=skipped b=completed c=completed");
    assert_eq!(
        (files(&rig), merged(&rig, "b")),
        ("b base c\n".into(), "alone\n".into())
    );
    assert_eq!(run_proof(&rig), "passed");
    let later = rig.model.requests().split_off(calls);
    assert!(later.iter().all(|request| request.contains("# Task: b")));
    assert_is_kept(&rig, &before);

    rig.ctl(["task", "apply"]).ok();
    assert_eq!(rig.sh("ls | xargs; cat b"), "b base c\nalone\n");
}

#[test]
fn a_rebase_gives_conflicts_to_the_agents_and_the_run_applies_as_commits() {
    let rig = finished_run();
    let before = tip(&rig);
    rig.sh("echo mine > c; git add c; git commit -qm Mine");
    assert_has(
        rig.ctl(["task", "apply"]).exits(1).stderr,
        "agentctl task rebase",
    );
    rig.ctl(["task", "rebase", "--wait"]).ok();
    assert_eq!(
        (merged(&rig, "c"), run_proof(&rig)),
        ("both\n".into(), "passed".into())
    );
    assert_is_kept(&rig, &before);

    rig.write("scratch", "not committed");
    assert_has(
        rig.ctl(["task", "apply", "--commits"]).ok().stdout,
        "Added 3 commits",
    );
    assert_eq!(
        rig.sh("git log --format=%s | xargs; git status --short"),
        "c b a Mine Start\n?? scratch\n"
    );
    let message = rig.sh("git log -1 --format=%B HEAD~2");
    assert!(
        message.starts_with("a\n\nResult of a.\n\nAgentd-Task: "),
        "{message}"
    );
}

#[test]
fn a_revision_that_builds_on_later_work_lands_again_after_that_work() {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a\nREVISE: echo three >> a",
        json!({"verify": "grep one a"}),
    );
    add(
        &rig,
        "b",
        "DO: echo two >> a",
        json!({"verify": "grep two a", "dependsOn": ["a"]}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.ctl(["task", "revise", "a", "Count on", "--wait"]).ok();
    let calls = rig.model.requests().len();
    for name in ["later", "latest"] {
        rig.sh(&format!(
            "touch {name}; git add {name}; git commit -qm {name}"
        ));
        rig.ctl(["task", "rebase", "--wait"]).ok();
        assert_eq!(
            (merged(&rig, "a"), rig.model.requests().len()),
            ("one\ntwo\nthree\n".into(), calls)
        );
        let subjects = rig.sh(&format!("git log --format=%s main..{}", branch(&rig)));
        assert_eq!(subjects, "Revise: a\nb\na\n");
    }
}

#[test]
fn a_rebase_holds_later_work_back_while_a_conflict_before_it_is_resolved() {
    let rig = project();
    add(
        &rig,
        "a",
        "DO: echo one > a\nREVISE: echo three >> a",
        json!({"verify": "grep one a"}),
    );
    add(
        &rig,
        "b",
        "DO: echo two >> a; echo b > c\nRESOLVE: echo both > c",
        json!({"verify": "grep two a", "dependsOn": ["a"]}),
    );
    add(
        &rig,
        "d",
        "DO: touch d",
        json!({"verify": "grep two a && ls d", "dependsOn": ["b"]}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.ctl(["task", "revise", "a", "Count on", "--wait"]).ok();

    rig.sh("echo mine > c; git add c; git commit -qm Mine");
    rig.ctl(["task", "rebase", "--wait"]).ok();
    assert_eq!(
        merged(&rig, "a") + &merged(&rig, "c"),
        "one\ntwo\nthree\nboth\n"
    );
    let subjects = rig.sh(&format!("git log --format=%s main..{}", branch(&rig)));
    assert_eq!(subjects, "Revise: a\nd\nb\na\n");
    rig.ctl(["task", "apply", "--commits"]).ok();
    assert_eq!(rig.sh("git log -4 --format=%s"), subjects);
}

#[test]
fn uncommitted_work_that_a_run_began_with_stays_uncommitted() {
    let rig = project().file("draft", "mine\n");
    add(
        &rig,
        "a",
        "DO: cp draft a",
        json!({"verify": "cmp draft a"}),
    );
    rig.ctl(["task", "run", "--wait"]).ok();
    rig.sh("touch later; git add later; git commit -qm Later");
    rig.ctl(["task", "rebase", "--wait"]).ok();
    rig.ctl(["task", "apply", "--commits"]).ok();
    assert_eq!(
        rig.sh("git log --format=%s | xargs; git status --short"),
        "a Later Start\n?? draft\n"
    );
}

#[test]
fn a_crash_at_any_point_of_a_request_loses_nothing() {
    let comments = json!([{"text": "Use capitals"}]);
    for (method, mut params, expected) in [
        (
            "task/revise",
            json!({"taskId": "c", "comments": comments}),
            "a b base c seen\n",
        ),
        ("task/drop", json!({"taskId": "a"}), "b base c\n"),
        ("run/rebase", json!({}), "a b base c later\n"),
        ("run/verify", json!({}), "a b base c\n"),
    ] {
        let rig = finished_run();
        let before = tip(&rig);
        rig.sh("touch later; git add later; git commit -qm Later");
        let last_seq = |rig: &Rig| {
            rig.client().call("task/list", json!({"cwd": rig.project}))["lastSeq"].clone()
        };
        let follow_from_now = |rig: &Rig| {
            let params = json!({"cwd": rig.project, "after": last_seq(rig)});
            rig.client().subscribe("task/subscribe", params)
        };

        // The daemon is killed after each new event, until the run has ended.
        let mut feed = follow_from_now(&rig);
        params["cwd"] = json!(rig.project);
        let mut wire = rig.wire();
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        wire.send(format!("{request}\n"));
        loop {
            feed.wait_for("any event", |_| true);
            rig.restart();
            feed = follow_from_now(&rig);
            if rig.client().call("run/get", json!({"cwd": rig.project}))["status"] != "running" {
                break;
            }
        }
        assert_eq!(
            (files(&rig), run_proof(&rig)),
            (expected.into(), "passed".into())
        );
        assert_is_kept(&rig, &before);
        assert_eq!(rig.sh("git worktree list | wc -l").trim(), "1");
    }
}

#[test]
fn a_crash_while_commits_are_applied_is_finished_by_applying_again() {
    for command in ["read-tree*", "update-ref*HEAD*", "update-ref refs/agentd/*"] {
        let rig = finished_run();
        rig.sh("echo mine >> base");
        let (held, git) = (rig.home.join("held"), rig.sh("command -v git"));
        let script = format!(
            "#!/bin/sh\n{} \"$@\" || exit\ncase \"$*\" in *'{}'*) mkdir {} 2>/dev/null && exec sleep 600;; esac\nexit 0\n",
            git.trim(),
            command.replace('*', "'*'"),
            held.display()
        );
        rig.write(rig.root.join("slow/git"), script);
        rig.sh("chmod +x ../slow/git");
        rig.stop();
        let path = format!(
            "{}/slow:{}",
            rig.root.display(),
            std::env::var("PATH").unwrap()
        );
        rig.start_as(rig.agentd().env("PATH", path));

        let params = json!({"cwd": rig.project, "commits": true});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "run/apply", "params": params});
        let mut wire = rig.wire();
        wire.send(format!("{request}\n"));
        eventually("git is held", || held.exists());
        rig.restart();
        rig.ctl(["task", "apply", "--commits"]).ok();
        let state = rig.sh("git log --format=%s | xargs; git status --short");
        assert_eq!(state, "c b a Start\n M base\n", "{command}");
    }
}
