//! However the daemon is killed, each ticket gets one branch and one pull request, and none before
//! its approval.

use std::collections::BTreeSet;

use super::*;

/// A step's path, and a point in its work.
type Moment = (String, String);

/// Holds a session still, just before or after its work, for as long as the hook's file exists.
const HOLD: &str = r#"cat > "$HUB/new.$$"; mv "$HUB/new.$$" "$HUB/held/$$"; while [ -e "$HUB/held/$$" ]; do sleep 0.02; done"#;

#[test]
fn a_milestone_ends_in_three_pull_requests_although_the_daemon_is_killed_at_every_step_and_gate() {
    let rig = hosted();
    for event in ["UserPromptSubmit", "Stop", "PreToolUse", "PostToolUse"] {
        rig.configure(&format!(
            "[[hooks.{event}]]\nhooks = [{{ command = '{HOLD}' }}]"
        ));
    }
    let folder = rig.root.join("hub/held");
    std::fs::create_dir(&folder).unwrap();
    let checkout = rig.sh("git rev-parse HEAD; git status --porcelain");
    // The hooks would hold the trial too, before there is a run whose steps can be watched.
    rig.ctl(["milestone", "start", "v1", "--detach", "--no-trial"])
        .ok();

    let (mut killed, mut approved) = (BTreeSet::<Moment>::new(), Vec::<String>::new());
    let mut goes_on = true;
    while goes_on {
        eventually("the next moment of a kill", || {
            let (held, gates, now) = (files_under(&folder), approvals(&rig), state(&rig));
            let count = |title: &str| {
                approved
                    .iter()
                    .filter(|approved| approved.starts_with(title))
                    .count()
            };
            assert!(
                pushed(&rig).len() <= count("Push") && pulls(&rig).len() <= count("Open"),
                "{approved:?}"
            );
            let steps = list(&now["steps"]);
            let mut waiting = BTreeSet::new();
            for file in held {
                match held_at(&steps, &file).filter(|moment| !killed.contains(moment)) {
                    Some(moment) => drop(waiting.insert(moment)),
                    None => std::fs::remove_file(file).unwrap(),
                }
            }
            for gate in gates {
                let moment = (
                    path_of(&steps, &gate["sessionId"]).unwrap(),
                    "gate".to_owned(),
                );
                if killed.contains(&moment) {
                    approved.push(string(&gate["title"]));
                    answer(&rig, &gate, "allow");
                } else {
                    waiting.insert(moment);
                }
            }
            // One kill serves all the tickets, once each has come to a moment of its own.
            let mut at_work = steps
                .iter()
                .filter(|step| has_session(step) && step["status"] == "in_progress");
            let stand_still =
                at_work.all(|step| waiting.iter().any(|(path, _)| step["path"] == *path));
            let known = killed.len();
            killed.extend(passed(&steps));
            if stand_still || killed.len() > known {
                killed.extend(waiting);
            }
            goes_on = now["run"]["status"] == "running";
            killed.len() > known || !goes_on
        });
        rig.kill9();
        files_under(&folder)
            .iter()
            .for_each(|file| std::fs::remove_file(file).unwrap());
        rig.start();
    }

    let state = state(&rig);
    assert_eq!(
        state["run"]["status"],
        "completed",
        "{}",
        rig.ctl(["workflow", "status"]).stdout
    );
    for step in list(&state["steps"])
        .iter()
        .filter(|step| step["status"] == "completed")
    {
        let path = string(&step["path"]);
        let wanted: &[&str] = match (
            string(&step["kind"]).as_str(),
            string(&step["step"]["id"]).as_str(),
        ) {
            (_, "push" | "pull_request") => &[
                "PreToolUse confirm",
                "gate",
                "PreToolUse Bash",
                "PostToolUse Bash",
            ],
            _ if !has_session(step) => &["started", "finished"],
            ("command", _) => &["PreToolUse Bash", "PostToolUse Bash"],
            ("agent", _) => &["UserPromptSubmit", "Stop"],
            _ => &["started", "finished"],
        };
        for moment in wanted {
            assert!(
                killed.contains(&(path.clone(), moment.to_string())),
                "no kill at {moment} of {path}: {killed:?}"
            );
        }
    }
    assert_eq!(
        (approved.len(), BTreeSet::from_iter(&approved).len()),
        (6, 6),
        "{approved:?}"
    );

    let (branches, mut pulls) = (pushed(&rig), pulls(&rig));
    pulls.sort_by_key(|pull| string(&pull["title"]));
    let heads: Vec<_> = pulls.iter().map(|pull| string(&pull["head"])).collect();
    assert_eq!(
        (branches.len(), heads.len()),
        (3, 3),
        "{branches:?} {pulls:?}"
    );
    assert_eq!(BTreeSet::from_iter(&heads), BTreeSet::from_iter(&branches));
    assert_eq!(
        rig.sh("git branch --format='%(refname:short)' | grep -vx main"),
        branches.join("\n") + "\n"
    );
    for (number, (pull, base)) in (1..).zip(pulls.iter().zip(["main", "main", &heads[0]])) {
        let (head, remote) = (string(&pull["head"]), "git -C $HUB/acme/app.git");
        assert_eq!(
            (string(&pull["base"]).as_str(), &pull["title"]),
            (base, &json!(format!("Add part{number} {HOSTILE}")))
        );
        assert_has(
            string(&pull["body"]),
            &format!("Closes {GITHUB_URL}/issues/{number}"),
        );
        assert_eq!(
            rig.sh(&format!("{remote} rev-list --count {base}..{head}")),
            "1\n"
        );
        assert_eq!(
            rig.sh(&format!("{remote} diff --name-only {base} {head}")),
            format!("part{number}\n")
        );
        assert_eq!(
            rig.sh(&format!("{remote} show {head}:part{number}")),
            "good\n"
        );
        assert_eq!(state["output"][number - 1], pull["url"]);
    }
    assert!(!rig.exists("../hub/ran"));
    assert_eq!(
        rig.sh("git rev-parse HEAD; git status --porcelain"),
        checkout
    );
    assert_no_worktree_is_left(&rig);
    rig.sh("git fsck --no-dangling");
}

fn has_session(step: &Value) -> bool {
    step["kind"] == "agent" || step["kind"] == "command"
}

fn path_of(steps: &[Value], session: &Value) -> Option<String> {
    Some(string(
        &steps.iter().find(|step| step["sessionId"] == *session)?["path"],
    ))
}

fn held_at(steps: &[Value], file: &std::path::Path) -> Option<Moment> {
    let input: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).ok()?;
    let moment = format!(
        "{} {}",
        string(&input["hook_event_name"]),
        input["tool_name"].as_str().unwrap_or_default()
    );
    Some((
        path_of(steps, &input["session_id"])?,
        moment.trim().to_owned(),
    ))
}

/// A step with no session cannot be held, so the kill comes as soon as its start or its end shows.
fn passed(steps: &[Value]) -> impl Iterator<Item = Moment> {
    steps
        .iter()
        .filter(|step| !has_session(step))
        .flat_map(|step| {
            let reached = [
                ("started", step["attempts"] != json!([])),
                ("finished", step["status"] == "completed"),
            ];
            reached
                .into_iter()
                .filter(|(_, is)| *is)
                .map(|(name, _)| (string(&step["path"]), name.to_owned()))
        })
}

#[test]
fn an_action_that_was_cut_short_and_cannot_be_checked_goes_back_to_the_human() {
    let run = r#"echo once >> "$HUB/sent"; test -e "$HUB/quick" || exec sleep 611"#;
    let rig = project(
        &format!("[[steps]]\nid = 'send'\nrun = '{run}'\napprove = true"),
        no_model(),
    );
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    answer(&rig, &gate(&rig), "allow");
    eventually("the action", || {
        !rig.processes("sleep 611").is_empty() && rig.exists("../hub/sent")
    });
    rig.restart();

    let again = gate(&rig);
    assert_has(string(&again["preview"]), "it may have happened already");
    assert_eq!(
        (rig.read("../hub/sent").as_str(), rig.processes("sleep 611")),
        ("once\n", vec![])
    );
    rig.write("../hub/quick", "");
    answer(&rig, &again, "allow");
    rig.ctl(["workflow", "watch"]).ok();
    assert_eq!(rig.read("../hub/sent"), "once\nonce\n");
}

#[test]
fn an_action_is_not_repeated_while_its_check_cannot_tell() {
    let template = r#"
        [[steps]]
        id = "send"
        run = 'echo once >> "$HUB/sent"; exec sleep 612'
        done_if = 'test -e "$HUB/online" || exit 2; cat "$HUB/sent"'
        approve = true"#;
    let rig = project(template, no_model());
    rig.ctl(["workflow", "run", "w", "--detach"]).ok();
    answer(&rig, &gate(&rig), "allow");
    eventually("the action", || {
        rig.exists("../hub/sent") && rig.read("../hub/sent") == "once\n"
    });
    rig.restart();
    assert_has(
        &rig.ctl(["workflow", "watch"]).exits(1).stderr,
        "cannot be told whether an earlier try took effect",
    );

    rig.write("../hub/online", "");
    rig.ctl(["workflow", "resume"]).ok();
    rig.ctl(["workflow", "watch"]).ok();
    assert_eq!(
        (
            rig.read("../hub/sent").as_str(),
            &step(&rig, "send")["output"]
        ),
        ("once\n", &json!("once"))
    );
}
