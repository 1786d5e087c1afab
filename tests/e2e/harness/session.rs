//! A session as its client sees it, and the record of one turn.

use std::ops::Deref;

use serde_json::{Value, json};

use super::client::{Client, Feed, brief};
use super::waiting::excerpt;

/// A session, followed from its first event. It has the waits of its [`Feed`].
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) client: Client,
    feed: Feed,
}

impl Session {
    #[track_caller]
    pub(crate) fn follow(client: Client, id: &str) -> Self {
        let feed = client.subscribe("session/subscribe", json!({"sessionId": id}));
        Self {
            id: id.to_owned(),
            client,
            feed,
        }
    }

    /// Prompts, and waits for that turn to finish.
    #[track_caller]
    pub(crate) fn run(&self, text: &str) -> Turn {
        self.finish(&self.prompt(text))
    }

    /// Prompts, and returns the turn's id.
    #[track_caller]
    pub(crate) fn prompt(&self, text: &str) -> String {
        string(&self.call("session/prompt", json!({"text": text}))["turnId"])
    }

    /// Waits for a turn to finish, if it has not yet.
    #[track_caller]
    pub(crate) fn finish(&self, turn: &str) -> Turn {
        let finished = self.wait_ever("turn.finished", |e| {
            e["type"] == "turn.finished" && e["turnId"] == turn
        });
        Turn {
            finished,
            events: self
                .seen()
                .into_iter()
                .filter(|event| event["turnId"] == turn)
                .collect(),
        }
    }

    /// Waits for the next approval request, answers it, and returns the request.
    #[track_caller]
    pub(crate) fn answer(&self, decision: &str) -> Value {
        let request = self.wait("approval.requested");
        self.client.call(
            "approval/answer",
            json!({"approvalId": request["approvalId"], "decision": decision}),
        );
        request
    }

    /// Calls a method with this session's id added to the params.
    #[track_caller]
    pub(crate) fn call(&self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = json!(self.id);
        self.client.call(method, params)
    }

    /// The whole stored log.
    #[track_caller]
    pub(crate) fn stored(&self) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        loop {
            let after = events.last().map_or(json!(0), |event| event["seq"].clone());
            let page = list(&self.call("session/events", json!({"after": after}))["events"]);
            if page.is_empty() {
                return events;
            }
            events.extend(page);
        }
    }
}

impl Deref for Session {
    type Target = Feed;

    fn deref(&self) -> &Feed {
        &self.feed
    }
}

/// A finished turn.
pub(crate) struct Turn {
    /// Its `turn.finished` event.
    pub(crate) finished: Value,
    /// All its events that this client received, deltas included.
    pub(crate) events: Vec<Value>,
}

impl Turn {
    pub(crate) fn status(&self) -> &str {
        self.finished["status"].as_str().unwrap()
    }

    /// Asserts that the turn completed.
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert!(
            self.status() == "completed",
            "the turn did not complete:\n{}",
            self.listing()
        );
        self
    }

    /// The text of the last assistant message.
    #[track_caller]
    pub(crate) fn answer(&self) -> &str {
        let Some(message) = self.all("message.assistant").pop() else {
            panic!("no answer:\n{}", self.listing())
        };
        message["text"].as_str().unwrap()
    }

    /// Its events of one type.
    pub(crate) fn all(&self, kind: &str) -> Vec<&Value> {
        self.events
            .iter()
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// Its notices to the model, apart from that of the situation, which every session gets.
    pub(crate) fn notices(&self) -> Vec<&Value> {
        let mut notices = self.all("message.notice");
        notices.retain(|notice| notice["kind"] != "situation");
        notices
    }

    /// The `tool.finished` event at this position, counted from 0.
    #[track_caller]
    pub(crate) fn tool(&self, index: usize) -> &Value {
        let Some(&event) = self.all("tool.finished").get(index) else {
            panic!("no call {index}:\n{}", self.listing())
        };
        event
    }

    /// The output in the `tool.finished` event at this position.
    #[track_caller]
    pub(crate) fn output(&self, index: usize) -> &str {
        self.tool(index)["output"].as_str().unwrap()
    }

    fn listing(&self) -> String {
        excerpt(self.events.iter().map(brief))
    }
}

/// Asserts that a log is numbered 1, 2, 3 and so on.
#[track_caller]
pub(crate) fn assert_gapless(log: &[Value]) {
    let gapless = !log.is_empty() && log.iter().zip(1..).all(|(event, seq)| event["seq"] == seq);
    assert!(
        gapless,
        "{}",
        json!(log.iter().map(|event| &event["seq"]).collect::<Vec<_>>())
    );
}

/// A JSON value that must be a string.
#[track_caller]
pub(crate) fn string(value: &Value) -> String {
    let Some(text) = value.as_str() else {
        panic!("expected a string, got {value}")
    };
    text.to_owned()
}

/// A JSON value that must be an array.
#[track_caller]
pub(crate) fn list(value: &Value) -> Vec<Value> {
    let Some(items) = value.as_array() else {
        panic!("expected an array, got {value}")
    };
    items.clone()
}

/// Asserts that the text holds the part, and shows both if not.
#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(
        text.contains(part),
        "expected {part:?} in:\n{}",
        excerpt(text.lines())
    );
}

/// Asserts that the text does not hold the part.
#[track_caller]
pub(crate) fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(
        !text.contains(part),
        "did not expect {part:?} in:\n{}",
        excerpt(text.lines().filter(|l| l.contains(part)))
    );
}
