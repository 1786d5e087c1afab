//! Calls have titles and kinds, and approvals have typed previews, so that clients know no tool.

use crate::harness::*;

const SECRET: &str = "tok-8f3Kq9ZrT2mWx7Lp4VbN";

/// Each part's kind and, for a diff, what it says about its file.
fn outline(request: &Value) -> Vec<String> {
    let outline = |part: &Value| {
        let fields = ["kind", "change", "path", "added", "removed"].map(|name| &part[name]);
        let given = fields.iter().filter(|field| !field.is_null());
        let words: Vec<_> = given.map(|it| it.to_string().replace('"', "")).collect();
        words.join(" ")
    };
    let parts = request["previewParts"].as_array();
    parts.into_iter().flatten().map(outline).collect()
}

#[test]
fn each_call_has_a_title_and_a_kind_that_are_neither_stored_nor_sent_to_the_model() {
    // The cut of a title would fall into the secret.
    let long = format!("echo {} {SECRET}\necho more", "x".repeat(180));
    let long_title = format!("bash echo {} ", "x".repeat(180));
    let todos = json!({"todos": [{"content": "Work", "status": "completed"}]});
    let held = json!({"name": "glob", "arguments": {"pattern": "*.rs"}});
    let calls = [
        ("read_file", json!({"path": "a"}), "read_file a", "read"),
        (
            "grep",
            json!({"path": ".", "pattern": "one"}),
            "grep one",
            "search",
        ),
        (
            "bash",
            json!({"command": "true\n  true\n"}),
            "bash true true",
            "execute",
        ),
        (
            "bash",
            json!({"command": long}),
            long_title.as_str(),
            "execute",
        ),
        ("todo_write", todos, "todo_write", "todo"),
        ("call_tool", held, "glob *.rs", "search"),
        (
            "write_file",
            json!({"file": 1}),
            r#"write_file {"file":1}"#,
            "edit",
        ),
        (
            "no_such_tool",
            json!({"query": "q"}),
            "no_such_tool q",
            "other",
        ),
    ];
    let all = calls.iter().fold(reply(), |reply, (name, arguments, ..)| {
        reply.call(name, arguments.clone())
    });
    let rig = Rig::new([all, say("done")])
        .file("a", "one\n")
        .env("SERVICE_TOKEN", SECRET);
    let session = rig.session_in("bypassPermissions");
    let turn = session.run("work").ok();

    let requested = list(&turn.all("message.assistant")[0]["toolCalls"]);
    assert_eq!(requested.len(), calls.len());
    for (call, (_, _, title, kind)) in requested.iter().zip(&calls) {
        let shown = string(&call["title"]);
        assert!(shown.starts_with(title) && shown.len() <= 200, "{shown}");
        assert_eq!(call["kind"], *kind, "{shown}");
        assert_lacks(json!([call["title"], call["subject"]]), &SECRET[..6]);
    }
    let started = turn.all("tool.started");
    assert_eq!(started.len(), 6);
    for (started, requested) in started.iter().zip(&requested) {
        assert_eq!(started["title"], requested["title"]);
    }
    assert_eq!(started[0]["path"], "a");
    assert!(string(&started[3]["subject"]).ends_with("\necho more"));

    let mut replayed = session.stored();
    replayed.retain(|event| event["type"] == "tool.started");
    assert_eq!(json!(replayed), json!(started));
    let shown = rig.ctl(["session", "show"]).ok().stdout;
    assert_has(shown, "bash true true");
    let exported = rig.ctl(["session", "export"]).ok().stdout;
    assert_has(exported, "bash true true");
    let stored = rig.ctl(["session", "export", "--format", "jsonl"]).ok();
    assert_has(&stored.stdout, "tool.started");
    assert_lacks(stored.stdout, "bash true true");
    assert_lacks(rig.model.request(1).text(), "bash true true");
}

#[test]
fn an_approval_shows_its_whole_command_or_each_files_diff_wherever_it_is_served() {
    let rig = Rig::new([]).file("a", "one\n").file("gone", "");
    let outside = rig.root.join("outside");
    let outside = outside.display();
    let patch = format!(
        "*** Begin Patch\n*** Update File: a\n-one\n+two\n*** Delete File: gone\n\
         *** Add File: {outside}\n{}*** End Patch",
        "+line\n".repeat(5000)
    );
    let created = format!("diff created {outside} 5000");
    // The title names three files, and the arguments do not say where the fourth is.
    let disguised = "*** Begin Patch\n*** Add File: b\n+b\n*** Add File: c\n+c\n\
                     *** Add File: d\n+d\n*** Add File: ../outside\n+e\n*** End Patch";
    let fourth = format!("diff created {outside} 1");
    let rows = [
        (
            call("apply_patch", json!({"input": disguised})),
            "edit",
            vec![
                "diff created b 1",
                "diff created c 1",
                "diff created d 1",
                fourth.as_str(),
            ],
        ),
        (
            bash("cat > p <<END\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\nEND"),
            "execute",
            vec!["command"],
        ),
        (
            call("apply_patch", json!({"input": patch})),
            "edit",
            vec!["diff modified a 1 1", "text", created.as_str()],
        ),
        (
            call("write_file", json!({"path": "empty", "content": ""})),
            "edit",
            vec!["json"],
        ),
        (
            call("ask_user", json!({"question": "Which?", "choices": ["a"]})),
            "other",
            vec![],
        ),
    ];
    let everything = rig.client().subscribe("daemon/subscribe", json!({}));
    for (asking, kind, parts) in rows {
        rig.model.play([asking, say("done")]);
        let session = rig.session_in("default");
        let turn = session.prompt("work");
        let asked = session.wait("approval.requested");
        assert_eq!(outline(&asked), parts);
        assert_eq!(asked["toolKind"], kind);
        if let Some(preview) = asked["preview"].as_str() {
            let parts = list(&asked["previewParts"]);
            let whole: String = parts.iter().map(|part| string(&part["text"])).collect();
            assert_eq!(whole, preview);
        }

        let listed = session.call("approval/list", json!({}));
        assert_eq!(outline(&listed["approvals"][0]), parts);
        let brief = session.call("session/brief", json!({}));
        assert_eq!(outline(&brief["approvals"][0]), parts);
        assert_eq!(outline(&everything.wait("approval.requested")), parts);
        let denial = json!({"approvalId": asked["approvalId"], "decision": "deny"});
        session.client.call("approval/answer", denial);
        session.finish(&turn).ok();
    }
}

#[test]
fn a_nul_does_not_hide_what_a_patch_writes() {
    let patch = "*** Begin Patch\n*** Add File: run.sh\n+rm -r x\n+#\0\n*** End Patch";
    let rig = Rig::new([call("apply_patch", json!({"input": patch}))]);
    let session = rig.session_in("default");
    session.prompt("work");
    let asked = session.wait("approval.requested");
    assert_eq!(asked["preview"], "Write run.sh\n  rm -r x\n  #\0\n");
}

#[test]
fn a_gate_has_its_words_and_then_a_diff_for_each_file() {
    let rig = Rig::new([]).file("a", "one\n").file("b", "gone\n").git();
    let template = r#"
        [[steps]]
        id = "edit"
        run = "echo two >> a; rm b; printf '\\0' > 'new file'"
        [[steps]]
        id = "ask"
        gate = "Go on?"
    "#;
    rig.write(rig.data.join("workflows/w.toml"), template);
    let everything = rig.client().subscribe("daemon/subscribe", json!({}));
    let _running = rig.agentctl(["workflow", "run", "w"]).spawn();
    let gate = everything.wait("approval.requested");
    let files = [
        "diff modified a 1",
        "diff deleted b 1",
        "diff created new file",
    ];
    assert_eq!(outline(&gate)[0], "text");
    assert_eq!(outline(&gate)[1..], files);
}
