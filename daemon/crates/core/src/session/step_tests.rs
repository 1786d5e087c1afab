//! `next_step` by table: a log, and the step that follows from it.

use agentd_protocol::{Event, EventKind};
use serde_json::{Value, json};

use super::*;
use crate::Entry;

fn fold(events: &[Value]) -> State {
    let created = json!({"type": "session.created", "cwd": "/p", "permissionMode": "default"});
    let mut state = State::default();
    for (index, event) in [&created].into_iter().chain(events).enumerate() {
        let mut event = event.clone();
        event["at"] = "2026-01-01T00:00:00Z".into();
        event["turnId"] = event.get("turnId").cloned().unwrap_or("t".into());
        let detail =
            serde_json::from_value(event.get("detail").cloned().unwrap_or(json!({}))).unwrap();
        let event: Event = serde_json::from_value(event).unwrap();
        assert_ne!(event.kind, EventKind::Unknown);
        state.apply(&Entry {
            seq: index as u64 + 1,
            at: event.at,
            turn: event.turn_id,
            kind: event.kind,
            detail,
        });
    }
    state
}

fn event(kind: &str) -> Value {
    json!({"type": kind})
}

fn phase(name: &str) -> Value {
    json!({"type": "phase.changed", "phase": name})
}

fn prompt(turn: &str, id: &str) -> Value {
    json!({"type": "prompt.queued", "turnId": turn, "messageId": id, "text": "go", "delivery": "queue"})
}

fn notice(wakes: bool) -> Value {
    json!({"type": "notice.queued", "messageId": "n", "kind": "job", "text": "ended", "wakes": wakes})
}

fn reply(text: &str, stop: &str, calls: &[&str]) -> Value {
    let calls: Vec<_> = calls
        .iter()
        .map(|id| json!({"callId": id, "name": "bash", "arguments": {}}))
        .collect();
    json!({
        "type": "message.assistant", "messageId": "m", "text": text, "model": "p/m", "stopReason": stop,
        "usage": {"inputTokens": 0, "outputTokens": 0}, "toolCalls": calls,
    })
}

fn result(call: &str, output: &str) -> Value {
    json!({"type": "tool.finished", "callId": call, "name": "bash", "status": "ok", "output": output})
}

fn asks(call: &str) -> Value {
    json!({
        "type": "approval.requested", "approvalId": "a", "kind": "permission", "callId": call, "name": "bash",
        "arguments": {}, "title": "",
    })
}

fn finished(status: &str) -> Value {
    json!({"type": "turn.finished", "status": status, "answer": "", "usage": {"inputTokens": 0, "outputTokens": 0}, "checks": []})
}

/// A turn whose prompt has reached a model with a window of 1,000 tokens, and then these events.
fn turn(then: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let user = json!({"type": "message.user", "messageId": "u", "text": "go"});
    let selected =
        json!({"type": "model.selected", "model": "p/m", "reason": "", "contextWindow": 1000});
    [
        prompt("t", "u"),
        event("turn.started"),
        user,
        phase("execute"),
        selected,
    ]
    .into_iter()
    .chain(then)
    .collect()
}

/// Steps of one call each, with these results.
fn steps(results: impl IntoIterator<Item = String>) -> Vec<Value> {
    results
        .into_iter()
        .flat_map(|output| [reply("", "toolCalls", &["c"]), result("c", &output)])
        .collect()
}

#[test]
fn the_next_step_follows_from_the_log() {
    let cycle = |words: &[&str], count: usize| {
        steps(
            words
                .iter()
                .cycle()
                .take(count)
                .map(|word| word.to_string()),
        )
    };
    let calls = || reply("", "toolCalls", &["c1", "c2"]);
    let told =
        |kind: &str| json!({"type": "message.notice", "messageId": "x", "kind": kind, "text": ""});
    let overflow = || json!({"type": "model.retrying", "attempt": 1, "delayMs": 0, "error": "", "detail": {"setback": "overflow"}});
    let check = || json!({"type": "call.queued", "callId": "c", "name": "bash", "arguments": {}, "check": "tests"});
    let answered = json!({"type": "approval.answered", "approvalId": "a", "decision": "allow"});
    let chatter = (0..8).flat_map(|step| {
        [
            reply(&"word ".repeat(90), "toolCalls", &["c"]),
            result("c", &step.to_string()),
        ]
    });
    for (log, expected) in [
        (vec![], "Wait(None)"),
        (
            vec![prompt("t", "u"), prompt("later", "v")],
            "Begin(Some(TurnId(\"t\")))",
        ),
        (vec![prompt("t", "u"), finished("cancelled")], "Wait(None)"),
        (vec![notice(false)], "Wait(None)"),
        (vec![notice(true)], "Begin(None)"),
        (vec![prompt("t", "u"), event("turn.started")], "Deliver"),
        (turn([phase("analyze")]), "Analyze"),
        (
            turn([phase("plan"), reply("1. Mend", "end", &[])]),
            "SettlePlan",
        ),
        (turn([reply("done", "end", &[]), check()]), "RunTools"),
        (
            turn([reply("done", "end", &[]), check(), result("c", "")]),
            "Judge",
        ),
        (
            turn([
                reply("done", "end", &[]),
                check(),
                result("c", ""),
                told("check"),
                reply("again", "end", &[]),
            ]),
            "Conclude",
        ),
        (
            turn([reply("done", "end", &[]), phase("present")]),
            "WrapUp",
        ),
        (turn([]), "CallModel"),
        (turn([prompt("later", "v")]), "CallModel"),
        (turn([prompt("t", "steer")]), "Deliver"),
        (turn([calls(), prompt("t", "steer")]), "RunTools"),
        (turn([calls(), result("c1", "")]), "RunTools"),
        (turn([calls(), asks("c1")]), "Wait(None)"),
        (turn([calls(), asks("c1"), answered]), "RunTools"),
        (
            turn([calls(), asks("c1"), event("turn.cancelling")]),
            "Finish(Cancelled)",
        ),
        (
            turn([calls(), result("c2", ""), result("c1", "")]),
            "CallModel",
        ),
        (turn([reply("done", "end", &[])]), "Conclude"),
        (turn([reply("done", "end", &[]), notice(false)]), "Conclude"),
        (turn([reply("done", "end", &[]), notice(true)]), "Deliver"),
        (turn([notice(true), finished("cancelled")]), "Wait(None)"),
        (turn([reply("so far", "pause", &[])]), "CallModel"),
        (turn([reply("", "end", &[])]), "Nudge(Reply"),
        (
            turn([reply("", "end", &[]), told("reply"), reply("", "end", &[])]),
            "Conclude",
        ),
        (
            turn([reply("<function=ls></function>", "end", &[])]),
            "Nudge(Reply",
        ),
        (
            turn([reply("Write `<function=ls>` there.", "end", &[])]),
            "Conclude",
        ),
        (turn([reply("cut", "length", &[])]), "Nudge(Reply"),
        (
            turn(vec![reply("cut", "length", &[]); 3]),
            "Finish(Failed(Truncated",
        ),
        (turn(cycle(&["a"], 3)), "CallModel"),
        (turn(cycle(&["a"], 4)), "Nudge(Loop"),
        (
            turn([cycle(&["a"], 4), vec![told("loop")], cycle(&["a"], 1)].concat()),
            "CallModel",
        ),
        (turn(cycle(&["a"], 8)), "Finish(Failed(Loop"),
        (turn(cycle(&["a", "b"], 8)), "Nudge(Loop"),
        (turn(cycle(&["a", "b", "c", "d"], 12)), "CallModel"),
        (turn(vec![event("turn.recovered"); 9]), "CallModel"),
        (turn(vec![event("turn.recovered"); 10]), "Pause"),
        (
            turn(
                [
                    vec![event("turn.recovered"); 9],
                    cycle(&["a"], 1),
                    vec![event("turn.recovered")],
                ]
                .concat(),
            ),
            "CallModel",
        ),
        (
            turn(steps((0..8).map(|step| step.to_string().repeat(400)))),
            "MakeRoom(Trim",
        ),
        (turn(chatter), "MakeRoom(Compact"),
        (
            turn([cycle(&["a", "b"], 2), vec![overflow()]].concat()),
            "MakeRoom(Compact",
        ),
        (
            turn([cycle(&["a", "b"], 2), vec![overflow(); 3]].concat()),
            "Finish(Failed(Context",
        ),
    ] {
        let step = format!("{:?}", next_step(&fold(&log)));
        assert!(
            step.starts_with(expected),
            "expected {expected}, got {step}, after {}",
            Value::from(log)
        );
    }
}

#[test]
fn a_snapshot_holds_the_whole_state() {
    let state = fold(&turn(
        [
            steps(["a".to_owned()]),
            vec![
                reply("", "toolCalls", &["c1", "c2"]),
                asks("c1"),
                notice(true),
            ],
        ]
        .concat(),
    ));
    assert_eq!(
        serde_json::from_str::<State>(&serde_json::to_string(&state).unwrap()).unwrap(),
        state
    );
}

#[test]
fn the_calls_of_an_external_agent_never_reach_the_pipeline() {
    let selected =
        || json!({"type": "model.selected", "model": "agent:a", "reason": "", "contextWindow": 0});
    let external = |stop: &str, calls: &[&str]| {
        let mut reply = reply("text", stop, calls);
        reply["detail"] = json!({"external": {"session": "s", "endsPrompt": calls.is_empty()}});
        reply
    };
    let call = |id| external("toolCalls", &[id]);
    for (then, expected) in [
        (vec![], Step::CallModel),
        (vec![call("c")], Step::CloseExternalPrompt),
        (vec![call("c"), asks("c")], Step::CloseExternalPrompt),
        (vec![call("c"), result("c", "")], Step::CloseExternalPrompt),
        (
            vec![call("c"), result("c", ""), external("pause", &[])],
            Step::CallModel,
        ),
        (
            vec![call("c"), result("c", ""), external("end", &[])],
            Step::Conclude,
        ),
    ] {
        let state = fold(&turn([selected()].into_iter().chain(then)));
        assert_eq!(next_step(&state), expected);
    }
}
