//! The changes of a run and of a session as a review reads them, and comments on their lines.

use super::*;

const TOKEN: &str = "tok-4f9a8c7e6d5b3a21";

/// One change of each kind. The tasks' prompts and the sessions' commands both run it.
const CHANGE: &str = "mv long 'odd \"name\"'; rm gone; chmod +x tool; printf '\\0\\1' > image; \
    printf 'a\\r\\nB\\r\\n' > dos; printf end > open; ln -s base link; : > empty; \
    printf '\\357\\273\\277same\\n' > marked; echo x > \"$(printf 'new\\nline\\377')\"; \
    head -c 17000000 /dev/zero | tr '\\0' x > huge";

fn varied_project() -> Rig {
    let files = [
        ("base", "one\n"),
        ("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n"),
        ("gone", "bye\n"),
        ("tool", "true\n"),
        ("dos", "a\r\nb\r\n"),
        ("open", "end\n"),
        ("marked", "same\n"),
    ];
    let with_file = |rig: Rig, (path, content)| rig.file(path, content);
    files.into_iter().fold(Rig::new(worker()), with_file).git()
}

/// Each file of a subject's only group, with its diff and its notes.
fn described(rig: &Rig, mut subject: Value) -> Vec<String> {
    let listed = rig.client().call("review/files", subject.clone());
    let [group] = &list(&listed["groups"])[..] else {
        panic!("{listed}");
    };
    for id in ["taskId", "turnId"] {
        subject[id] = group[id].clone();
    }
    let describe = |file: &Value| {
        subject["fileId"] = file["fileId"].clone();
        let shown = rig.client().call("review/diff", subject.clone());
        let side = |name: &str| match &file[name] {
            Value::Null => "none".to_owned(),
            side => format!("{} {}", string(&side["path"]), string(&side["mode"])),
        };
        let notes = shown["notes"].as_array().into_iter().flatten();
        let notes: String = notes.map(string).collect();
        format!(
            "{} > {}: {}{notes}",
            side("before"),
            side("after"),
            string(&shown["diff"])
        )
    };
    list(&group["files"]).iter().map(describe).collect()
}

fn latest_run(rig: &Rig) -> Value {
    json!({"runId": rig.client().call("run/get", json!({"cwd": rig.project}))["runId"]})
}

fn file_named(rig: &Rig, subject: &Value, path: &str) -> Value {
    let groups = list(&rig.client().call("review/files", subject.clone())["groups"]);
    let mut files = groups.iter().flat_map(|group| list(&group["files"]));
    files.find(|file| file["path"] == path).unwrap()
}

fn on_line(file: &Value, side: &str, line: u32, text: &str) -> Value {
    let side = &file[side];
    json!({"text": text, "path": side["path"], "line": line, "version": side["version"]})
}

#[test]
fn every_kind_of_change_is_listed_and_shown_alike_for_a_run_and_a_session() {
    let expected = [
        "dos 100644 > dos 100644: @@ -1,2 +1,2 @@\n a\r\n-b\r\n+B\r\n",
        "none > empty 100644: ",
        "gone 100644 > none: @@ -1 +0,0 @@\n-bye\n",
        "none > huge 100644: This file is larger than 16 MiB, so its lines are not shown.",
        "none > image 100644: This is a binary file of 2 bytes.",
        "none > link 120000: @@ -0,0 +1 @@\n+base\n\\ No newline at end of file\n",
        "marked 100644 > marked 100644: The encoding has changed from UTF-8 to UTF-8 with a byte \
         order mark.",
        "none > new\nline\u{fffd} 100644: @@ -0,0 +1 @@\n+x\n",
        "long 100644 > odd \"name\" 100644: ",
        "open 100644 > open 100644: @@ -1 +1 @@\n-end\n+end\n\\ No newline at end of file\n",
        "tool 100644 > tool 100755: ",
    ];
    let rig = varied_project().settings("checkpoints.max_file_mib = 20");
    add(&rig, "all", &format!("DO: umask 22; {CHANGE}"), json!({}));
    rig.ctl(["task", "run", "--wait"]).ok();
    assert_eq!(described(&rig, latest_run(&rig)), expected);

    rig.sh("chmod 644 *");
    rig.model
        .play([bash(&format!("umask 22; {CHANGE}")), say("Done.")]);
    let session = rig.session_in("bypassPermissions");
    session.run("Change it all.").ok();
    assert_eq!(described(&rig, json!({"sessionId": session.id})), expected);
}

#[test]
fn a_diff_hides_secrets_and_denied_files() {
    let rig = project()
        .file(".env", format!("API_TOKEN={TOKEN}\n"))
        .settings("permissions.deny = ['Read(private/**)']");
    let write = "cut -d= -f2 .env > copy; echo OLD_KEY=a1b2c3 > .env.local; \
                 mkdir private; echo plans > private/notes";
    rig.write("write.sh", write);
    rig.model.play([bash("sh write.sh"), say("Done.")]);
    let session = rig.session_in("bypassPermissions");
    session.run("Write them.").ok();

    let shown = described(&rig, json!({"sessionId": session.id})).join("\n");
    for hidden in [TOKEN, "a1b2c3", "plans"] {
        assert_lacks(&shown, hidden);
    }
    assert_has(&shown, ".env.local 100");
    assert_has(&shown, "The secrets in this file are hidden.");
    assert_has(&shown, "A rule denies reading this file");
}

#[test]
fn a_comment_reaches_the_agent_where_its_line_is_now() {
    let rig = project().file("code", "1\n2\n3\n4\n5\n6\n7\n8\n9\n").git();
    let first = "DO: sed -i 's/5/five/;/8/d' code; echo a > own; echo b > kept\n\
                 REVISE: echo more >> own";
    add(&rig, "first", first, json!({}));
    let second = "DO: (echo 0; cat code) > moved; rm code";
    add(&rig, "second", second, json!({"dependsOn": ["first"]}));
    rig.ctl(["task", "run", "--wait"]).ok();
    let run = latest_run(&rig);
    let [code, own, kept] = ["code", "own", "kept"].map(|path| file_named(&rig, &run, path));

    let comments = [
        on_line(&code, "after", 5, "Why a word?"),
        on_line(&code, "before", 8, "Why not eight?"),
        on_line(&own, "after", 1, "Say more than @kept does."),
    ];
    let revise = json!({"cwd": rig.project, "taskId": "first", "comments": comments});
    rig.client().call("task/revise", revise);
    rig.ctl(["task", "watch"]).ok();
    assert_has(
        rig.model.last_request().text(),
        "At moved:6:\nWhy a word?\n\nAt moved:9:\nWhy not eight?\n\nAt own:1:\nSay more than @kept does.",
    );
    let session = show(&rig, "first")["sessionId"].clone();
    let events = rig
        .client()
        .call("session/events", json!({"sessionId": session}));
    let prompts = list(&events["events"]);
    let mut prompts = prompts.iter().filter(|it| it["type"] == "message.user");
    let revision = prompts.next_back().unwrap();
    assert_has(string(&revision["text"]), "@kept");
    assert_eq!(revision["attachments"], Value::Null);

    // The task's two commits are one change, although another task has landed between them.
    let revised = file_named(&rig, &run, "own");
    assert_eq!(
        (&revised["kind"], &revised["added"]),
        (&json!("created"), &json!(2))
    );
    assert_ne!(revised["fileId"], own["fileId"]);
    assert_eq!(file_named(&rig, &run, "kept")["fileId"], kept["fileId"]);
    let outdated = json!({
        "runId": run["runId"], "taskId": show(&rig, "first")["taskId"], "fileId": own["fileId"]
    });
    assert_eq!(rig.client().refused("review/diff", outdated)["code"], 1002);

    // What someone else puts on the branch would be applied too, so it is listed.
    let by_hand = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendored; \
                   git -c user.name=a -c user.email=a@b commit -qm Vendor";
    rig.sh(&format!("git switch -q {}; {by_hand}", branch(&rig)));
    let vendored = file_named(&rig, &run, "vendored");
    let diff = json!({"runId": run["runId"], "fileId": vendored["fileId"]});
    assert_has(rig.client().call("review/diff", diff), "+Subproject commit");
}

#[test]
fn comments_on_a_session_are_one_turn_and_follow_the_file() {
    let rig = project();
    rig.model
        .play([bash("echo two >> base"), say("Done."), say("Revised.")]);
    let session = rig.session_in("bypassPermissions");
    session.run("Add a line.").ok();
    let base = file_named(&rig, &json!({"sessionId": session.id}), "base");
    rig.write("base", "zero\none\ntwo\n");

    let comments = [
        on_line(&base, "after", 2, "!touch ran"),
        json!({"text": "Thanks, @base"}),
    ];
    let revise = json!({"comments": comments, "idempotencyKey": "once"});
    let accepted = session.call("session/revise", revise.clone());
    session.finish(&string(&accepted["turnId"])).ok();
    assert_eq!(session.call("session/revise", revise), accepted);
    assert_has(
        rig.model.last_request().news(),
        "At base:3:\n!touch ran\n\nThanks, @base",
    );
    assert_lacks(rig.model.last_request().news(), "zero");
    assert!(!rig.exists("ran"));
}

#[test]
fn the_timeline_says_for_whom_and_on_what_each_check_ran() {
    let rig = project();
    let prompt = "DO: touch a\nFIX: echo one > a";
    let task = add(&rig, "a", prompt, json!({"verify": "test -s a"}));
    rig.ctl(["task", "run", "--wait"]).ok();

    let timeline = rig.client().call("run/timeline", latest_run(&rig));
    let describe = |check: &Value| {
        assert_eq!(check["taskId"], task);
        assert!(string(&check["startedAt"]) <= string(&check["finishedAt"]));
        format!(
            "{} {}",
            string(&check["purpose"]),
            string(&check["verdict"])
        )
    };
    let mut checks: Vec<_> = list(&timeline["checks"]).iter().map(describe).collect();
    checks.dedup();
    assert_eq!(checks, ["before fail", "work fail", "work pass"]);
    assert_eq!(timeline["attempts"][0]["outcome"], "completed");
    assert_eq!(timeline["queue"], json!([]));
}
