//! A crash while finished work is changed or applied.

use super::*;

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
