//! Has the daemon read back all that a folder of kept data holds, and go on from it.

use super::*;

pub(super) fn check(folder: &Path) {
    check_settings(&folder.join("config.toml"));

    let rig = Rig::new(script(|_| say("Still here.")))
        .file("undoable", "after\n")
        .git();
    rig.ctl(["task", "add", "any"]).ok();
    rig.stop();
    let here = places(&rig);
    rig.sh("rm \"$AGENTD_HOME\"/agentd.db*");
    for name in DATABASES {
        rig.write(rig.data.join(name), rig.bytes(folder.join(name)));
    }
    relocate(&rig.data, PLACEHOLDERS, [&here[0], &here[1]]);
    let before = rig.root.join("before.db");
    rig.write(&before, rig.bytes(rig.data.join("agentd.db")));

    check_streams(&rig, &before);
    check_lists(&rig, &before);
    check_gates(&rig, &before);
    check_labels(&rig, &before);
    go_on(&rig);
    check_histories(&rig, &before);
    assert_has(rig.ctl(["doctor"]).stdout, "is sound");
    assert_lacks(rig.log(), "ERROR");
}

fn check_settings(file: &Path) {
    let rig = Rig::new([]);
    rig.write(rig.settings_file(), rig.bytes(file));
    let shown = rig.client().call("config/show", json!({}));
    assert_eq!(shown["problems"], json!([]));
    assert_keeps(
        &shown["settings"],
        &toml::from_str(&rig.read(file)).unwrap(),
        "settings",
    );
}

/// An export is made from the parsed events, so it lacks whatever the daemon no longer understands.
fn check_streams(rig: &Rig, before: &Path) {
    let client = rig.client();
    for stream in sql(before, "SELECT DISTINCT stream FROM events") {
        let rows = "SELECT json_object('event', json(event), 'detail', json(coalesce(detail, \
                    '{}'))) FROM events";
        let stored = sql_json(
            before,
            &format!("{rows} WHERE stream = '{stream}' ORDER BY seq"),
        );
        if stream.starts_with("tasks:") {
            let feed = client.subscribe("task/subscribe", json!({"cwd": rig.project}));
            for (row, seq) in stored.iter().zip(1..) {
                assert_keeps(
                    &feed.wait_for("the next event", |event| event["seq"] == seq),
                    &row["event"],
                    &stream,
                );
            }
            continue;
        }
        let (mut lines, mut params) = (Vec::new(), json!({"sessionId": stream}));
        // Another vendor's agent keeps its context to itself.
        let model = &client.call("session/get", params.clone())["model"];
        if !model.as_str().is_some_and(|it| it.starts_with("agent:")) {
            client.call("session/context", params.clone());
        }
        loop {
            let page = client.call("session/export", params.clone());
            lines.extend(
                list(&page["lines"])
                    .iter()
                    .map(|line| serde_json::from_str::<Value>(&string(line)).unwrap()),
            );
            params["cursor"] = page["nextCursor"].clone();
            if params["cursor"].is_null() {
                break;
            }
        }
        lines.retain(|line| line["line"] == "event");
        assert_keeps(&json!(lines[..stored.len()]), &json!(stored), &stream);
    }
}

fn check_lists(rig: &Rig, before: &Path) {
    let (client, here) = (rig.client(), json!({"cwd": rig.project}));
    for (method, params, id, rows) in [
        (
            "session/list",
            json!({}),
            "sessionId",
            "SELECT summary FROM sessions",
        ),
        (
            "approval/list",
            json!({}),
            "approvalId",
            "SELECT pending FROM approvals WHERE pending NOT NULL",
        ),
        (
            "memory/list",
            here.clone(),
            "memoryId",
            "SELECT memory FROM memories",
        ),
        (
            "task/list",
            here.clone(),
            "taskId",
            "SELECT summary FROM tasks",
        ),
        (
            "run/list",
            here.clone(),
            "runId",
            "SELECT summary FROM runs",
        ),
        (
            "schedule/list",
            json!({}),
            "scheduleId",
            "SELECT json_remove(schedule, '$.spent') FROM schedules",
        ),
    ] {
        let result = client.call(method, params);
        let listed = result
            .as_object()
            .unwrap()
            .values()
            .find_map(Value::as_array)
            .unwrap();
        for mut row in sql_json(before, rows) {
            let found = listed
                .iter()
                .find(|item| item[id] == row[id])
                .unwrap_or(&Value::Null);
            // Taking up open work is an event of its own.
            row.as_object_mut()
                .unwrap()
                .retain(|key, _| key != "updatedAt" && key != "lastSeq");
            assert_keeps(found, &row, method);
        }
    }
    for task in sql(before, "SELECT id FROM tasks") {
        client.call("task/get", json!({"taskId": task}));
    }
    let calls = sql_json(before, "SELECT '' || count(*) FROM spending").remove(0);
    assert_eq!(
        client.call("usage/stats", json!({}))["total"]["calls"],
        calls
    );
    assert_has(
        client.call("session/search", json!({"query": "tidy"})),
        "Tidy",
    );
    assert_has(
        client.call("memory/list", json!({"cwd": rig.project, "query": "tabs"})),
        "tabs",
    );
}

/// Clients get each call's title and each approval's parts, whichever release stored it.
fn check_labels(rig: &Rig, before: &Path) {
    let streams = "SELECT DISTINCT stream FROM events WHERE type = 'approval.requested'";
    let streams = sql(before, streams);
    assert!(!streams.is_empty());

    for event in streams.iter().flat_map(|id| rig.attach(id).stored()) {
        if event["type"] == "tool.started" {
            assert_has(string(&event["title"]), &string(&event["name"]));
            assert!(event["kind"].is_string(), "{event}");
        }
        if event["type"] == "approval.requested" && event["preview"].is_string() {
            let parts = list(&event["previewParts"]);
            let whole: String = parts.iter().map(|part| string(&part["text"])).collect();
            assert_eq!(whole, event["preview"]);
        }
    }
}

/// Clients can tell the call of a gate from a tool's, whichever release stored it.
fn check_gates(rig: &Rig, before: &Path) {
    let rows = "SELECT json_object('stream', stream, 'kind', detail ->> '$.clearance.gate.kind')
                FROM events WHERE detail -> '$.clearance.gate' NOT NULL";
    let gates = sql_json(before, rows);
    assert!(!gates.is_empty());

    for gate in gates {
        let events = rig.attach(&string(&gate["stream"])).stored();
        let asks: Vec<_> = events
            .iter()
            .filter_map(|event| event.get("asks"))
            .collect();
        assert_eq!(asks, [&gate["kind"]]);
    }
}

/// The open turn ends, a key is still known as used, and a change can be undone.
fn go_on(rig: &Rig) {
    let client = rig.client();
    let asked = &client.call("approval/list", json!({}))["approvals"][0];
    let session = rig.attach(&string(&asked["sessionId"]));
    client.call(
        "approval/answer",
        json!({"approvalId": asked["approvalId"], "decision": "deny"}),
    );
    session.finish(&string(&asked["turnId"])).ok();
    let again = client.call(
        "session/create",
        json!({"cwd": rig.project, "idempotencyKey": "kept"}),
    );
    assert_eq!(again["sessionId"], session.id);
    session.call("session/undo", json!({}));
    assert_eq!(rig.read("undoable"), "before\n");
}

/// No event stores these texts, yet a stored session must show its model the same history as ever.
fn check_histories(rig: &Rig, before: &Path) {
    let cases = [
        (
            "type = 'message.notice' AND event ->> 'text' LIKE '%Use tabs.'",
            format!(
                "<notice>\n# Instructions from {}/lib/AGENTS.md\nUse tabs.\n</notice>",
                rig.project.display()
            ),
        ),
        (
            "type = 'call.queued' AND event ->> '$.arguments.command' = 'echo hello'",
            "<notice>\nThis ran without you: bash {\"command\":\"echo hello\"}\nhello\n\n</notice>"
                .to_owned(),
        ),
        (
            "type = 'context.trimmed'",
            "[Old output, dropped to save room. Call the tool again if you need it.]".to_owned(),
        ),
    ];
    for (event, text) in cases {
        let streams = sql(before, &format!("SELECT stream FROM events WHERE {event}"));
        rig.attach(&streams[0]).run("Are you there?").ok();
        assert_has(rig.model.last_request().text(), &text);
    }
}

/// A later release may add fields, and nothing else.
#[track_caller]
pub(super) fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(key, value)| assert_keeps(&now[key], value, &format!("{path}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter()
                .zip(then)
                .enumerate()
                .for_each(|(at, (now, then))| assert_keeps(now, then, &format!("{path}.{at}")));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}
