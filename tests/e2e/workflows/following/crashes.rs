//! However the daemon is killed, a revision is pushed once, and each comment is answered once.

use super::*;

/// Holds the remote at one of its hooks for as long as the file of that name exists in `$HUB/stops`.
const HOLD: &str = r#"#!/bin/sh
stop=../../stops/$(basename "$0")
if [ "$(basename "$0")" = post-receive ]; then cat >> ../../pushes; fi
if [ -e "$stop" ]; then touch "$stop.reached"; fi
while [ -e "$stop" ]; do sleep 0.02; done
"#;

#[test]
fn red_ci_and_two_comments_become_green_although_the_daemon_is_killed_at_each_stage() {
    let rig = reviewed();
    let github = GitHub::of(&rig);
    let body = "DO: echo TODO >> app";
    github.call(
        "add_issue",
        json!({"number": 1, "title": "Add a part", "body": body}),
    );
    github.set(json!({"page_size": 2, "hold": "pulls/100/comments$"}));
    // Each of the agents, and the check, is held once.
    let [revising, drafting] = [Gate::new(), Gate::new()];
    let gates = [revising.clone(), drafting.clone()];
    rig.model.play(script(move |request| {
        let reply = reviser(request);
        if request.contains("# Step: Revise") && request.step() == 1 {
            reply.hold(&gates[0])
        } else if request.contains("# Step: Write the replies") {
            reply.hold(&gates[1])
        } else {
            reply
        }
    }));
    let test = "if grep -q second app && [ -e HUB/slow ]; then sleep 3141; fi";
    let test = test.replace("HUB", &rig.root.join("hub").display().to_string());
    rig.write("../hub/slow", "");
    rig.ctl([
        "implement",
        "--ticket",
        "1",
        "--follow",
        "--test",
        &test,
        "--detach",
    ])
    .ok();
    for title in ["Push the branch", "Open the pull request"] {
        let asked = gate(&rig);
        assert_has(string(&asked["title"]), title);
        answer(&rig, &asked, "allow");
    }

    let consent = gate(&rig);
    assert_has(
        string(&consent["title"]),
        "Keep pushing fixes to agentd/ticket-",
    );
    rig.restart();
    let branch = github.branches("acme/app").remove(0);
    let opening = github.git("acme/app", &format!("rev-parse {branch}"));
    rig.write("../hub/pushes", "");
    for hook in ["pre-receive", "post-receive"] {
        rig.write(format!("../hub/acme/app.git/hooks/{hook}"), HOLD);
        rig.write(format!("../hub/stops/{hook}"), "");
    }
    rig.sh("chmod +x $HUB/acme/app.git/hooks/*");
    write(&rig, "line", "stranger", "DO: echo stranger >> app");
    write(&rig, "line", "maintainer", "DO: echo first >> app");
    write(&rig, "line", "maintainer", "DO: echo second >> app");
    answer(&rig, &gate(&rig), "allow");

    // The request takes effect, and the daemon never learns of that.
    let kill_in_request = |next: &str| {
        eventually("a request is held", || !github.rows("held").is_empty());
        rig.kill9();
        github.set(json!({"hold": ""}));
        eventually("it is released", || github.rows("held").is_empty());
        github.set(json!({"hold": next}));
        rig.start();
    };
    kill_in_request("/logs$");
    kill_in_request("/replies$");

    revising.reached();
    rig.restart();
    revising.open();
    eventually("the test runs", || !rig.processes("sleep 3141").is_empty());
    rig.kill9();
    rig.sh("rm $HUB/slow");
    rig.start();
    drafting.reached();
    rig.restart();
    drafting.open();

    for (hook, pushed) in [("pre-receive", 0), ("post-receive", 1)] {
        let reached = format!("../hub/stops/{hook}.reached");
        eventually(&reached, || rig.exists(&reached));
        assert_eq!((pushes(&rig), replies(&rig).len()), (pushed, 0));
        github.set(json!({"ci": "running"}));
        rig.restart();
        rig.sh(&format!("rm $HUB/stops/{hook}"));
    }
    kill_in_request("/replies$");
    kill_in_request("");

    let watch = "follow/round.1/watch";
    waits(&rig, watch, "CI is running");
    rig.restart();
    for (trouble, said) in [
        (json!({"rate_limited": "check-runs"}), "rate limit"),
        (
            json!({"rate_limited": "", "logged_in": false}),
            "gh auth login",
        ),
    ] {
        github.set(trouble);
        rig.ctl(["workflow", "resume"]).ok();
        waits(&rig, watch, said);
    }
    assert_told(&rig, "needs you: gh is not logged in");
    rig.restart();
    github.set(json!({"logged_in": true, "ci": "done"}));
    rig.ctl(["workflow", "resume"]).ok();
    let ended = rig.ctl(["workflow", "watch"]).ok();
    assert_has(&ended.stdout, &format!("{GITHUB_URL}/pull/100\n"));
    assert_has(&ended.stdout, "The pull request is green.");

    assert_eq!(rig.read("../hub/notices").matches("gh auth").count(), 1);
    assert_eq!(pushes(&rig), 1);
    assert_eq!(
        github.git("acme/app", &format!("rev-parse {branch}^")),
        opening
    );
    let app = github.git("acme/app", &format!("show {branch}:app"));
    assert_eq!(app, "one\nfirst\nsecond\n");
    let pushed = github.git("acme/app", &format!("rev-parse {branch}"));
    let replies = replies(&rig);
    let threads: Vec<_> = replies.iter().map(|it| &it["in_reply_to_id"]).collect();
    assert_eq!(threads, [2, 3]);
    for reply in &replies {
        assert_has(
            string(&reply["body"]),
            &format!("agentd pushed {}", pushed.trim()),
        );
    }
    assert_eq!(revisions(&rig).len(), 1);
    assert_eq!(github.pulls()[0]["state"], "OPEN");
    assert!(approvals(&rig).is_empty());
    assert_no_worktree_is_left(&rig);
}
