//! A full window: trimming, summarising, overflow, and the size of the log.

use serde_json::{Value, json};

use super::todos;
use crate::harness::*;

fn wants_summary(request: &Request) -> bool {
    request.system().starts_with("You write the summary")
}

/// A model that gives `summary` to the summariser, and otherwise works through its steps, counted
/// from 0.
fn worker(
    summary: impl Fn() -> Reply + Send + 'static,
    mut step: impl FnMut(usize) -> Reply + Send + 'static,
) -> Script {
    let mut count = 0..;
    script(move |request| {
        if wants_summary(request) {
            summary()
        } else {
            step(count.next().unwrap())
        }
    })
}

/// A step that no trim can shrink.
fn chatter(step: usize) -> Reply {
    say(format!("Thinking about step {step}. ").repeat(40))
        .call("read_file", json!({"path": format!("missing-{step}")}))
}

fn of_kind<'a>(log: &'a [Value], kind: &str) -> Vec<&'a Value> {
    log.iter().filter(|event| event["type"] == kind).collect()
}

#[test]
fn two_thousand_steps_in_a_small_window_never_lose_the_thread() {
    let rig = Rig::new(worker(
        || say("Much was read."),
        |step| match step {
            0 => todos(&[("THE TODO", "in_progress")]),
            2000 => say("done"),
            _ => say(format!("Step {step}.")).call(
                "read_file",
                json!({"path": "data", "offset": step, "limit": 12}),
            ),
        },
    ))
    .window(16_000)
    .settings("budget.calls = 3000")
    .file("AGENTS.md", "THE RULE")
    .file(
        "data",
        (0..2100)
            .map(|line| format!("line {line} of a file that is long enough to matter\n"))
            .collect::<String>(),
    );
    let session = rig.session();
    let turn = session.prompt("THE REQUEST");
    (0..2000).for_each(|_| drop(session.wait("tool.finished")));
    let turn = session.finish(&turn).ok();
    assert!(
        turn.all("model.retrying").is_empty(),
        "the model rejected a request"
    );
    assert!(!turn.all("context.trimmed").is_empty() && !turn.all("context.compacted").is_empty());
    let requests: Vec<_> = rig
        .model
        .requests()
        .into_iter()
        .filter(|request| !wants_summary(request))
        .collect();
    assert_eq!(requests.len(), 2001);
    for (index, request) in requests.iter().enumerate().skip(1) {
        let body = request.body.to_string();
        assert!(
            ["THE RULE", "THE REQUEST", "THE TODO"]
                .iter()
                .all(|part| body.contains(part)),
            "request {index}"
        );
    }
    let breaks = requests.windows(2).filter(|pair| {
        !list(&pair[1].body["messages"]).starts_with(&list(&pair[0].body["messages"]))
    });
    assert_eq!(
        breaks.count(),
        turn.all("context.trimmed").len() + turn.all("context.compacted").len()
    );
}

#[test]
fn a_compaction_keeps_the_rules_and_the_current_work_and_marks_old_requests_as_done() {
    let rig = Rig::new(worker(
        || say("THE SUMMARY"),
        |step| match step {
            0 => call("read_file", json!({"path": "lib/a"})),
            1 => say("A is done"),
            2 => call("bash", json!({"command": "sleep 600", "background": true})),
            3 => call("write_file", json!({"path": "changed.txt", "content": ""})),
            40 => say("B is done"),
            _ => chatter(step),
        },
    ))
    .window(10_000)
    .file("AGENTS.md", "leave x alone")
    .file("lib/AGENTS.md", "DEEP RULE")
    .file("lib/a", "");
    let session = rig.session();
    session.run("TASK A").ok();
    assert!(
        !session
            .run("TASK B")
            .ok()
            .all("context.compacted")
            .is_empty()
    );
    let last = rig.model.last_request().text();
    for kept in [
        "leave x alone",
        "DEEP RULE",
        "THE SUMMARY",
        "words\nTASK B",
        "sleep 600",
        "changed.txt",
        "are finished",
    ] {
        assert_has(&last, kept);
    }
    assert_lacks(&last, "TASK A");
    assert_has(Value::from(session.stored()), "TASK A");
}

#[test]
fn a_huge_result_in_a_small_window_is_cut_and_needs_no_summary() {
    let rig = Rig::new(worker(
        || say("unused"),
        |step| {
            if step < 12 {
                bash(&format!("seq {step} 30000"))
            } else {
                say("done")
            }
        },
    ))
    .window(8000);
    let turn = rig.session().run("work").ok();
    assert!(turn.all("model.retrying").is_empty());
    assert!(!turn.all("context.trimmed").is_empty());
}

#[test]
fn a_prefix_that_cannot_fit_ends_the_turn_and_says_why() {
    let rig = Rig::new(worker(|| say("short"), |_| say("unused"))).window(600);
    let turn = rig.session().run("work");
    assert_eq!(
        (turn.status(), &turn.finished["errorCode"]),
        ("failed", &json!("context"))
    );
    assert_has(&turn.finished["error"], "larger window");
    assert!(rig.model.requests().len() <= 6);
}

#[test]
fn an_empty_or_failed_summary_leaves_the_session_as_it_was() {
    for (summary, why) in [
        (say(" "), "empty summary"),
        (http_error(400, "no summaries today"), "no summaries today"),
    ] {
        let rig = Rig::new(worker(move || summary.clone(), chatter)).window(8000);
        let session = rig.session();
        let turn = session.run("THE REQUEST");
        assert_eq!(turn.finished["errorCode"], "context");
        assert_eq!(turn.all("session.warning").len(), 3);
        assert_has(&turn.all("session.warning")[0]["message"], why);
        assert_has(rig.ctl(["session", "compact"]).exits(1).stderr, why);
        assert_has(
            &session.call("session/context", json!({"request": true}))["request"],
            "about step 0.",
        );
    }
}

#[test]
fn an_outage_during_a_compaction_is_waited_out() {
    let is_down = std::sync::atomic::AtomicBool::new(true);
    let summary = move || {
        if is_down.swap(false, std::sync::atomic::Ordering::Relaxed) {
            http_error(402, "No credit")
        } else {
            say("THE SUMMARY")
        }
    };
    let step = |step| {
        if step < 60 {
            chatter(step)
        } else {
            say("done")
        }
    };
    let rig = Rig::new(worker(summary, step)).window(8000);
    let turn = rig.session().run("THE REQUEST").ok();
    assert_eq!(turn.all("turn.paused")[0]["outage"]["cause"], "quota");
    assert!(turn.all("session.warning").is_empty());
    assert!(!turn.all("context.compacted").is_empty());
}

#[test]
fn an_overflow_teaches_the_real_window_and_costs_one_compaction() {
    let llama = json!({"error": {"type": "exceed_context_size_error", "message": "exceeds the available context size", "n_ctx": 8000}});
    let anthropic = json!({"error": {"type": "invalid_request_error", "message": "input length and `max_tokens` exceed context limit: 7000 + 4000 > 8000"}});
    let silent = json!({"error": {"code": "context_length_exceeded", "message": "too long"}});
    for (error, window) in [(llama, 8000), (anthropic, 8000), (silent, 200_000)] {
        let step = move |step| match step {
            0..20 => chatter(step),
            20 => http(400, error.clone()),
            _ => say("done"),
        };
        let rig = Rig::new(worker(|| say("THE SUMMARY"), step));
        let turn = rig.session().run("work").ok();
        assert_eq!(turn.all("context.compacted").len(), 1);
        assert_eq!(
            turn.all("model.selected").last().unwrap()["contextWindow"],
            window
        );
        assert!(rig.model.last_request().size < rig.model.request(20).size * 3 / 4);
    }
}

#[test]
fn a_reply_that_a_full_window_cut_is_followed_by_a_compaction() {
    let step = |step| match step {
        0..6 => chatter(step),
        6 => say("half an ans").length().usage(15_990, 0, 10),
        _ => say("wer"),
    };
    let rig = Rig::new(worker(|| say("THE SUMMARY"), step)).window(16_000);
    let turn = rig.session().run("work").ok();
    assert_eq!(
        (
            turn.all("context.compacted").len(),
            &turn.finished["answer"]
        ),
        (1, &json!("half an answer"))
    );
}

#[test]
fn compact_takes_instructions_and_runs_its_hooks() {
    let rig = Rig::new(worker(
        || say("THE SUMMARY"),
        |step| if step < 6 { chatter(step) } else { say("done") },
    ));
    let hook =
        |file: &str| json!([{"hooks": [{"type": "command", "command": format!("cat > {file}")}]}]);
    rig.write(
        rig.home.join(".claude/settings.json"),
        json!({"hooks": {"PreCompact": hook("pre"), "PostCompact": hook("post")}}).to_string(),
    );
    let session = rig.session();
    assert_has(
        rig.ctl(["session", "compact"]).exits(1).stderr,
        "nothing to compact",
    );
    session.run("work").ok();
    rig.ctl(["session", "compact", "keep the paths"]).ok();
    assert_has(rig.model.last_request().news(), "keep the paths");
    assert_has(rig.read("pre"), "manual");
    assert_has(rig.read("post"), "THE SUMMARY");
    assert_has(rig.ctl(["session", "evidence"]).ok().stdout, "compaction");
    session.run("more").ok();
    assert_has(rig.model.last_request().text(), "THE SUMMARY");
    assert_lacks(rig.model.last_request().text(), "about step 0.");

    let before = session.call("session/context", json!({"request": true}));
    rig.stop();
    assert_eq!(
        rig.attach(&session.id)
            .call("session/context", json!({"request": true})),
        before
    );
}

#[test]
fn the_log_grows_by_what_is_said_and_stores_an_image_once() {
    let image = [b"\x89PNG\r\n\x1a\n".as_slice(), &[7; 400_000]].concat();
    let rig = Rig::new(worker(
        || say("summary"),
        |step| say(format!("answer {step} ").repeat(20)).usage(0, 0, 0),
    ))
    .settings("models.'scripted/coder'.context_window = 8000")
    .file("shot.png", image);
    let id = rig.session().id;
    for _resume in 0..5 {
        let session = rig.attach(&id);
        for turn in 0..60 {
            session
                .run(if turn % 10 == 0 {
                    "see @shot.png"
                } else {
                    "go on"
                })
                .ok();
        }
        rig.stop();
    }
    let log = rig.attach(&id).stored();
    assert_gapless(&log);
    assert_eq!(of_kind(&log, "message.user").len(), 300);
    assert!(of_kind(&log, "context.compacted").len() >= 10);
    let size = std::fs::metadata(rig.data.join("agentd.db")).unwrap().len();
    assert!(
        size < 2_500_000,
        "30 copies of the image alone would take 16 MB; the database has {size} bytes"
    );
}

#[test]
fn a_turn_that_a_job_woke_keeps_its_request_through_a_compaction() {
    let step = |step| match step {
        0 => call(
            "bash",
            json!({"command": "until test -e go; do sleep 0.1; done", "background": true}),
        ),
        1 => say("waiting"),
        2..30 => chatter(step),
        _ => say("done"),
    };
    let rig = Rig::new(worker(|| say("short"), step)).window(8000);
    let session = rig.session();
    session.run("THE REQUEST").ok();
    rig.write("go", "");
    session.wait("context.compacted");
    session.wait("turn.finished");
    assert_has(rig.model.last_request().text(), "THE REQUEST");
}

#[test]
fn nothing_is_trimmed_or_summarised_before_the_model_has_seen_it() {
    let reads = || {
        (0..6).fold(reply(), |all, n| {
            all.call("read_file", json!({"path": format!("f{n}")}))
        })
    };
    let rig = Rig::new(worker(
        || say("short"),
        move |step| if step == 0 { reads() } else { say("done") },
    ))
    .window(32_000);
    (0..6).for_each(|n| {
        rig.write(
            format!("f{n}"),
            format!("CONTENT{n} of a line\n").repeat(1700),
        )
    });
    rig.session().run("compare @f0 @f1 @f2").ok();
    assert_eq!(
        rig.model.request(0).text().matches("CONTENT2").count(),
        1700
    );
    assert!(
        rig.model
            .last_request()
            .results()
            .iter()
            .all(|result| result.contains("CONTENT"))
    );
}
