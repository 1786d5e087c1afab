//! Sessions that last: todos, the prompt's sections, large results, compaction and the brief.

mod compaction;
mod instructions;
mod prompt;
mod situation;

use serde_json::json;

use crate::harness::*;

fn todos(steps: &[(&str, &str)]) -> Reply {
    let step = |(content, status): &(&str, &str)| json!({"content": content, "status": status, "activeForm": format!("Doing {content}")});
    call(
        "todo_write",
        json!({"todos": steps.iter().map(step).collect::<Vec<_>>()}),
    )
}

#[test]
fn todos_replace_the_list_and_only_one_may_be_in_progress() {
    let rig = Rig::new([
        todos(&[("read", "in_progress"), ("mend", "in_progress")]),
        todos(&[("read", "done")]),
        todos(&[("read", "in_progress"), ("mend", "pending")]),
        todos(&[("mend", "completed")]),
        say("done"),
    ]);
    let progress = rig.ctl(["run", "work"]).ok().stderr;
    assert_has(progress, "▸ read");
    let results = rig.model.last_request().results().join("\n");
    assert_has(&results, "At most one todo may be in_progress");
    assert_has(&results, "todos/0/status");
    let brief = rig.ctl(["session", "brief", "--json"]).ok().json();
    assert_eq!(
        brief["todos"],
        json!([{"content": "mend", "status": "completed", "activeForm": "Doing mend"}])
    );
}

#[test]
fn a_stale_list_earns_one_reminder() {
    let rig = Rig::new(script(|request| match request.step() {
        0 => todos(&[("the long job", "in_progress")]),
        step @ 1..20 => bash(&format!("echo {step}")),
        _ => say("done"),
    }));
    let turn = rig.session().run("work").ok();
    let reminders = turn.notices();
    assert_eq!(reminders.len(), 1);
    assert_has(&reminders[0]["text"], "[in_progress] the long job");
}

#[test]
fn a_large_result_is_stored_and_the_model_can_page_through_it() {
    let rig = Rig::new([]).window(8000);
    let report: String = (0..3000).map(|line| format!("line {line} é\n")).collect();
    let whole = report.clone();
    rig.model.play(script(move |request| {
        match (request.texts(Role::User)[0], request.results().as_slice()) {
            ("CHILD", _) => say(&whole).usage(100, 0, 10),
            (_, []) => call("run_subagent", json!({"task": "CHILD"})),
            (_, [cut]) => call(
                "read_output",
                serde_json::from_str(&cut[cut.rfind('{').unwrap()..cut.len() - 2]).unwrap(),
            ),
            _ => say("done"),
        }
    }));
    let turn = rig.session().run("PARENT").ok();
    let (cut, page) = (turn.output(0), turn.output(1));
    assert!(cut.len() < 4500, "{}", cut.len());
    assert_has(cut, "line 2999");
    let head = &cut[cut.find("line 0").unwrap()..cut.find("\n[...").unwrap()];
    assert!(report.starts_with(&format!(
        "{head}{}",
        &page[..page.rfind("\n[Bytes").unwrap()]
    )));
}

#[test]
fn the_brief_says_where_a_session_stands_to_the_user_and_after_a_crash_to_the_model() {
    let gate = Gate::new();
    let rig = Rig::new(by_step([
        todos(&[("mend the parser", "in_progress")]),
        call("write_file", json!({"path": "parser.rs", "content": "x"})),
        bash("make test"),
        call("read_file", json!({"path": "private"})),
        after(&gate).call("ask_user", json!({"question": "Tabs or spaces?"})),
    ]))
    .settings("[permissions]\ndeny = [\"Read(private)\"]\n")
    .file("Makefile", "test:\n\tfalse\n");
    let session = rig.session();
    session.prompt("Mend the parser, please");
    gate.reached();
    (0..4).for_each(|_| drop(session.wait("tool.finished")));
    rig.restart();
    gate.open();
    rig.attach(&session.id).wait("approval.requested");

    let facts = [
        "Mend the parser, please",
        "mend the parser",
        "parser.rs",
        "make test",
        "read_file: Denied",
    ];
    let told = rig
        .model
        .last_request()
        .texts(Role::User)
        .last()
        .unwrap()
        .to_string();
    let (attached, resumed) = (
        rig.agentctl(["attach"]).spawn(),
        rig.ctl(["session", "resume"]).ok(),
    );
    for shown in [attached.wait_stderr("Cost"), resumed.stdout] {
        facts
            .iter()
            .chain(&["Tabs or spaces?", "1 restart"])
            .for_each(|fact| assert_has(&shown, fact));
    }
    facts.iter().for_each(|fact| assert_has(&told, fact));
    let evidence = list(&rig.ctl(["session", "evidence", "--json"]).ok().json()["evidence"]);
    assert_eq!(
        evidence
            .iter()
            .map(|it| (string(&it["kind"]), it["verdict"].clone()))
            .collect::<Vec<_>>(),
        [
            ("check".to_owned(), json!("fail")),
            ("denial".to_owned(), json!(null))
        ]
    );
}

#[test]
fn the_brief_names_each_file_and_each_check_once() {
    let write = call("write_file", json!({"path": "notes", "content": "x"}));
    let rig = Rig::new([write, bash("touch made"), say("done"), say("still done")])
        .settings("validate = { command = 'false', retries = 1 }");
    let session = rig.session();
    assert_eq!(session.run("work").all("check.finished").len(), 2);
    let brief = session.call("session/brief", json!({}));
    assert_eq!(
        (&brief["filesChanged"], list(&brief["evidence"]).len()),
        (&json!(["made", "notes"]), 1)
    );
}
