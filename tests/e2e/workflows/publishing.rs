//! `task publish`: any proved run becomes a pull request.

use super::*;

/// A project on the mock of GitHub, with a task for each name that makes a file of that name.
fn with_tasks(names: &[&str], has_checks: bool) -> Rig {
    let rig = GitHub::host(project("", script(crate::tasks::work)));
    for name in names {
        let prompt = format!("DO: echo one > {name}\nREVISE: echo two > {name}");
        let check = has_checks.then(|| format!("--verify=test -s {name}"));
        let title = format!("Add {name}");
        let adding = rig.agentctl(["task", "add", &title, "--name", name, "--prompt", &prompt]);
        adding.args(check).run().ok();
    }
    rig
}

#[test]
fn a_run_is_pushed_as_its_commits_with_its_report_and_later_work_joins_that_pull_request() {
    let rig = with_tasks(&["a", "b"], true);
    rig.ctl(["task", "run", "--wait", "-j", "1"]).ok();
    let run = rig.ctl(["task", "report", "--json"]).ok().json();
    let branch = string(&run["run"]["branch"]);

    let running = rig.agentctl(["task", "publish"]).spawn();
    running.wait_stderr("push: waiting");
    let pushing = gate(&rig);
    for part in [
        "passes: test -s a",
        "passes: test -s b",
        "gains (2)",
        "b (added)",
    ] {
        assert_has(string(&pushing["preview"]), part);
    }
    assert_lacks(string(&pushing["preview"]), "NOT the work");
    answer(&rig, &pushing, "allow");
    let opening = gate(&rig);
    assert_has(string(&opening["preview"]), "### Add a");
    answer(&rig, &opening, "allow");
    let url = format!("{GITHUB_URL}/pull/100\n");
    assert_eq!(running.finish().ok().stdout, url);

    let github = GitHub::of(&rig);
    let tip = || github.git("acme/app", &format!("rev-parse {branch}"));
    assert_eq!(tip().trim(), run["commit"]);
    let pull = &pulls(&rig)[0];
    assert_eq!(
        [&pull["title"], &pull["head"], &pull["base"]],
        ["Add a, and 1 more", &branch, "main"]
    );
    let body = string(&pull["body"]);
    for part in [
        "Every check passes",
        "failed before, passes: test -s b",
        "- a (+1 -0)",
    ] {
        assert_has(&body, part);
    }
    assert_lacks(&body, rig.root.to_str().unwrap());

    let latest = rig.ctl(["task", "report", "--json"]).ok().json();
    assert_eq!(latest["run"]["runId"], run["run"]["runId"]);
    rig.ctl(["task", "revise", "a", "Say two."]).ok();
    rig.ctl(["task", "watch"]).ok();
    assert_eq!(rig.ctl(["task", "publish", "--yes"]).ok().stdout, url);
    assert_eq!(tip(), rig.sh(&format!("git rev-parse {branch}")));
    assert_eq!(github.git("acme/app", &format!("show {branch}:a")), "two\n");
    assert_eq!(pulls(&rig).len(), 1);
    assert_eq!(rig.sh("git branch --list 'agentd/publish*'"), "");

    rig.ctl(["task", "drop", "b"]).ok();
    rig.ctl(["task", "watch"]);
    let refused = rig.ctl(["task", "publish", "--yes", "--draft"]).exits(1);
    assert_has(refused.stderr, "agentd does not overwrite them");
}

#[test]
fn a_run_that_is_not_proved_or_holds_uncommitted_work_is_not_published() {
    let rig = with_tasks(&["a"], false);
    rig.write("notes", "not for others\n");
    rig.ctl(["task", "run", "--wait"]).ok();
    let refuses = |flags: &[&str], cause: &str| {
        let publishing = rig.agentctl(["task", "publish", "--yes"]).args(flags);
        assert_has(publishing.run().exits(1).stderr, cause);
        assert_eq!(pushed(&rig), [""; 0]);
    };
    refuses(&[], "--draft publishes it");
    refuses(&["--draft"], "it holds your uncommitted work in notes");

    rig.sh("git stash -qu");
    rig.ctl(["task", "rebase"]).ok();
    rig.ctl(["task", "watch"]).ok();
    let branch = string(&rig.ctl(["task", "report", "--json"]).json()["run"]["branch"]);
    let child = format!("$(git commit-tree -m Mine -p {branch} {branch}^{{tree}})");
    rig.sh(&format!("git branch -f {branch} {child}"));
    refuses(&["--draft"], "moved since it was checked");
    rig.sh(&format!("git branch -f {branch} {branch}^"));

    rig.ctl([
        "task",
        "publish",
        "--draft",
        "--branch=topic",
        "--title=Mine",
        "-d",
    ])
    .ok();
    let pushing = gate(&rig);
    assert_has(string(&pushing["preview"]), "NO CHECK has run");
    answer(&rig, &pushing, "allow");
    answer(&rig, &gate(&rig), "allow");
    rig.ctl(["workflow", "watch"]).ok();
    let pull = &pulls(&rig)[0];
    assert_eq!(
        (&pull["title"], &pull["draft"]),
        (&json!("Mine"), &json!(true))
    );
    assert_has(string(&pull["body"]), "This work is unverified");
    assert_eq!(
        GitHub::of(&rig).git("acme/app", "ls-tree --name-only topic"),
        "a\nbase\n"
    );
}

#[test]
fn a_ticket_that_was_kept_local_is_published_with_its_link() {
    let rig = hosted();
    rig.ctl(["implement", "--ticket", "1", "--no-pr"]).ok();
    rig.ctl(["task", "publish", "--yes"]).ok();
    let body = string(&pulls(&rig)[0]["body"]);
    assert_has(body, &format!("Closes {GITHUB_URL}/issues/1"));
    assert_has(
        rig.ctl(["implement", "--ticket", "1"]).ok().stdout,
        "Skipped",
    );
}
