//! The phases of a turn: planning, the project's checks, acceptance, and requests that need no
//! model.

mod budgets;
mod check_output;
mod claims;
mod routing;
mod small_models;
mod unattended;

use serde_json::{Value, json};

use crate::harness::*;

const CHECK: &str = "[validate]\ncommand = \"grep -q good result\"\n";

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({"path": path, "content": content}))
}

fn phases(turn: &Turn) -> Vec<String> {
    turn.all("phase.changed")
        .iter()
        .map(|event| string(&event["phase"]))
        .collect()
}

fn prompt_with(session: &Session, text: &str, options: Value) -> String {
    string(&session.call("session/prompt", json!({"text": text, "options": options}))["turnId"])
}

fn answer(session: &Session, decision: &str, message: Option<&str>) -> Value {
    let asked = session.wait("approval.requested");
    session.client.call(
        "approval/answer",
        json!({"approvalId": asked["approvalId"], "decision": decision, "message": message}),
    );
    asked
}

#[test]
fn a_failed_check_goes_back_to_the_model_until_it_passes() {
    let rig = Rig::new([
        write("result", "bad"),
        say("done"),
        write("result", "good"),
        say("mended"),
    ])
    .settings(CHECK);
    let turn = rig.session_in("acceptEdits").run("fix it").ok();
    assert_eq!(phases(&turn), ["analyze", "execute", "validate", "present"]);
    assert_eq!(
        (
            &turn.finished["validation"],
            &turn.finished["checks"][0]["verdict"]
        ),
        (&json!("passed"), &json!("pass"))
    );
    assert_eq!(
        turn.finished["files"],
        json!([{"path": "result", "added": 1, "removed": 0}])
    );
    assert_has(rig.model.request(2).news(), "check failed");
}

#[test]
fn a_check_that_keeps_failing_fails_the_turn_and_the_setting_decides_on_the_changes() {
    for (on_failure, kept) in [("keep", true), ("rollback", false)] {
        let rig = Rig::new(script(|request| {
            if request.step() == 0 {
                write("result", "bad")
            } else {
                say("it is fine")
            }
        }))
        .settings(&format!("{CHECK}on_failure = \"{on_failure}\""));
        assert_has(
            rig.ctl(["run", "--mode", "auto", "fix it"]).exits(1).stderr,
            "checks failed",
        );
        assert_eq!(
            (rig.model.requests().len(), rig.exists("result")),
            (7, kept),
            "{on_failure}"
        );
    }
}

#[test]
fn what_was_not_checked_or_failed_before_is_never_shown_as_passed() {
    let rig = Rig::new([
        write("a", "1"),
        say("done"),
        write("b", "2"),
        say("done"),
        say("PREEXISTING: it never had one"),
        say("hello"),
    ])
    .settings(CHECK);
    assert_has(
        rig.ctl(["run", "--mode", "auto", "--no-validate", "fix it"])
            .ok()
            .stderr,
        "Not validated",
    );
    let session = rig.session();
    let turn = session.run("fix it").ok();
    assert_eq!(
        (
            &turn.finished["validation"],
            &turn.finished["checks"][0]["verdict"]
        ),
        (&json!("preexisting"), &json!("fail"))
    );
    let turn = session.run("hello").ok();
    assert_eq!(
        (phases(&turn), &turn.finished["validation"]),
        (
            ["analyze", "execute", "present"].map(String::from).into(),
            &Value::Null
        )
    );
}

#[test]
fn a_scoped_check_runs_at_the_root_for_its_own_paths_alone() {
    let checks = "[[validate.checks]]\npaths = [\"web\"]\ncommand = \"test -f \
                  web/a\"\n[[validate.checks]]\npaths = [\"api/**/*.go\"]\ncommand = \"false\"\n";
    let rig = Rig::new([bash("touch a"), say("done")])
        .settings(checks)
        .file("web/keep", "")
        .git();
    let turn = rig
        .session_with(json!({"cwd": rig.path("web"), "permissionMode": "auto"}))
        .run("fix it")
        .ok();
    assert_eq!(
        list(&turn.finished["checks"])
            .iter()
            .map(|check| string(&check["name"]))
            .collect::<Vec<_>>(),
        ["test -f web/a"]
    );
}

#[test]
fn a_check_that_a_crash_cut_short_is_run_again() {
    let check =
        "[validate]\ncommand = \"test -e ../second || { touch ../second; echo up; sleep 600; }\"\n";
    let rig = Rig::new([write("a", "1"), say("done")]).settings(check);
    let session = rig.session();
    let turn = session.prompt("fix it");
    session.wait("tool.output");
    rig.restart();
    assert_eq!(
        rig.attach(&session.id).finish(&turn).finished["validation"],
        "passed"
    );
}

#[test]
fn a_headless_run_does_not_skip_a_check_that_waits_for_trust() {
    let rig = Rig::new([write("result", "good"), say("done")]).file(".agentd/config.toml", CHECK);
    assert_has(rig.ctl(["run", "fix it"]).exits(2).stderr, "--trust");
    assert_has(
        rig.ctl(["run", "--trust", "--mode", "auto", "fix it"])
            .ok()
            .stderr,
        "checks passed",
    );
}

#[test]
fn a_plan_is_read_only_and_can_be_revised_and_edited_into_the_todos() {
    let rig = Rig::new([
        write("early", ""),
        say("1. Rewrite all"),
        say("Smaller.\n1. Read\n2. Mend"),
        write("result", ""),
        say("done"),
    ]);
    let session = rig.session();
    let turn = prompt_with(&session, "fix it", json!({"plan": true}));
    assert_eq!(answer(&session, "deny", Some("do less"))["kind"], "plan");
    assert_has(
        &answer(&session, "allow", Some("1. Mend\n2. Test"))["preview"],
        "2. Mend",
    );
    let turn = session.finish(&turn).ok();
    assert_eq!((rig.exists("early"), rig.exists("result")), (false, true));
    assert_eq!(phases(&turn), ["analyze", "plan", "execute", "present"]);
    assert_eq!(
        list(&turn.all("todos.updated")[0]["todos"])
            .iter()
            .map(|todo| string(&todo["content"]))
            .collect::<Vec<_>>(),
        ["Mend", "Test"]
    );
    assert_has(rig.model.request(2).news(), "do less");
    assert_eq!(rig.model.request(0).tools(), rig.model.request(3).tools());
}

#[test]
fn a_rejected_plan_ends_the_turn_and_the_setting_plans_only_changes() {
    let rig = Rig::new([say("1. Mend"), say("It parses.")]).settings("[phases]\nplan = true\n");
    assert_eq!(
        rig.ctl(["run", "--mode", "auto", "fix it"]).ok().stdout,
        "1. Mend\n"
    );
    assert_eq!(rig.model.requests().len(), 1);
    assert!(!phases(&rig.session().run("what does it do?").ok()).contains(&"plan".to_owned()));
}

#[test]
fn by_a_setting_changes_stay_only_if_they_are_accepted() {
    for (decision, status, kept) in [("allow", "completed", true), ("deny", "failed", false)] {
        let rig =
            Rig::new([write("result", "new\n"), say("done")]).settings("[phases]\naccept = true\n");
        let session = rig.session();
        let turn = session.prompt("fix it");
        assert_has(&answer(&session, decision, None)["preview"], "+new");
        assert_eq!(
            (session.finish(&turn).status(), rig.exists("result")),
            (status, kept)
        );
    }
}

#[test]
fn an_edit_that_breaks_the_syntax_says_so_at_once() {
    let edit = |path: &str, new: &str| {
        call(
            "edit_file",
            json!({"path": path, "edits": [{"old": "1", "new": new}]}),
        )
    };
    let rig = Rig::new([
        edit("a.rs", "1 + 2"),
        edit("a.rs", "(1"),
        edit("b.py", "2"),
        say("done"),
    ])
    .file("a.rs", "fn f() -> u8 {\n    1\n}\n")
    .file("b.py", "def broken(:\n  1\n");
    let turn = rig.session().run("fix it").ok();
    assert_eq!(
        [0, 1, 2].map(|index| turn.output(index).contains("syntax error near line 2")),
        [false, true, false]
    );
}

#[test]
fn an_exact_request_runs_through_the_pipeline_with_no_model() {
    let rig = Rig::new([say("from the model")])
        .settings("[permissions]\ndeny = [\"Bash(rm *)\"]\n")
        .file("README.md", "needle\n")
        .git();
    for (prompt, shown) in [
        ("show README.md", "needle"),
        ("grep needle", "README.md"),
        ("git status", "clean"),
        ("!touch made; ls", "made"),
    ] {
        assert_has(rig.ctl(["run", prompt]).ok().stdout, shown);
    }
    for prompt in ["ls  README.md", "![ -f made ] && ls"] {
        let bounded = rig.ctl([
            "run",
            "--no-validate",
            "--max-cost",
            "1",
            "--max-steps",
            "1",
            prompt,
        ]);
        assert_has(bounded.ok().stdout, "README.md");
    }
    rig.ctl(["run", "!rm made"]).exits(1);
    assert!(rig.model.requests().is_empty() && rig.exists("made"));
    assert_eq!(
        rig.ctl(["run", "git status is slow here"]).ok().stdout,
        "from the model\n"
    );
    rig.model.play([say("a picture")]);
    assert_eq!(
        rig.ctl(["run", "![shot](a.png) shows it"]).ok().stdout,
        "a picture\n"
    );
}

#[test]
fn a_script_can_bound_the_steps_and_the_shape_of_the_answer() {
    let schema = json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    let rig = Rig::new([
        say("three"),
        say("```json\n{\"count\": 3}\n```"),
        bash("echo 1"),
        bash("echo 2"),
    ])
    .file("s.json", schema.to_string());
    assert_eq!(
        rig.ctl(["run", "--output-schema", "s.json", "how many?"])
            .ok()
            .json(),
        json!({"count": 3})
    );
    assert_has(
        rig.ctl(["run", "--max-steps", "2", "work"]).exits(1).stderr,
        "2 steps",
    );
    rig.model.play(script(|_| say("{}")));
    assert_has(
        rig.ctl(["run", "--output-schema", "s.json", "how many?"])
            .exits(1)
            .stderr,
        "does not fit the schema",
    );
}

#[test]
fn a_background_subagent_has_its_own_changes_checked() {
    let gate = Gate::new();
    let start = call("run_subagent", json!({"task": "CHILD", "background": true}));
    let bad = after(&gate).call("write_file", json!({"path": "result", "content": "bad"}));
    let child = vec![bad, say("done"), write("result", "good"), say("mended")];
    let rig = Rig::new(by_prompt([
        ("PARENT", vec![start, say("waiting"), say("heard")]),
        ("CHILD", child),
    ]))
    .settings(CHECK);
    let session = rig.session();
    session.run("PARENT").ok();
    gate.open();
    assert_has(&session.wait("message.notice")["text"], "mended");
}
