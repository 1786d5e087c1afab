//! `agentctl acp`. Every message from it is checked against the protocol's schema on its way to the
//! SDK.

mod content;
mod pickers;
mod requests;
mod servers;
mod turns;

use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use crate::harness::*;

/// `tests/interop/acp-editor.mjs` with one session. It has the waits of a [`Feed`] of all that the
/// editor is told.
struct Editor {
    session: String,
    remote: Client,
    feed: Feed,
    node: Child,
}

impl Editor {
    /// With no session yet.
    fn start(rig: &Rig, flags: &[&str]) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let script = workspace().join("tests/interop/acp-editor.mjs");
        let mut node = rig
            .program("node")
            .args([script])
            .args(["agentctl", "acp"])
            .args(flags)
            .cwd(&rig.home)
            .0;
        node.stdin(OwnedFd::from(theirs.try_clone().unwrap()))
            .stdout(OwnedFd::from(theirs));
        let (node, remote) = (node.spawn().unwrap(), Client::over(ours));
        let editor = Self {
            session: String::new(),
            feed: remote.subscribe("editor/subscribe", json!({})),
            remote,
            node,
        };
        let fs = json!({"readTextFile": true, "writeTextFile": true});
        editor.remote.call(
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": {"fs": fs}}),
        );
        editor
    }

    fn open(rig: &Rig, mode: &str) -> Self {
        Self::with_servers(rig, mode, json!([]))
    }

    fn with_servers(rig: &Rig, mode: &str, servers: Value) -> Self {
        rig.client();
        let mut editor = Self::start(rig, &["--mode", mode]);
        let created = editor.remote.call(
            "session/new",
            json!({"cwd": rig.project, "mcpServers": servers}),
        );
        assert_eq!(created["modes"]["currentModeId"], mode);
        editor.session = string(&created["sessionId"]);
        editor
    }

    fn load(rig: &Rig, session: &str) -> Self {
        let mut editor = Self::start(rig, &[]);
        session.clone_into(&mut editor.session);
        editor.reload(rig);
        editor
    }

    fn reload(&self, rig: &Rig) {
        self.call(
            "session/load",
            json!({"cwd": rig.project, "mcpServers": []}),
        );
    }

    #[track_caller]
    fn call(&self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = json!(self.session);
        self.remote.call(method, params)
    }

    /// Prompts, and gives what `answer` takes.
    fn prompt(&self, text: &str) -> Value {
        self.prompt_with(json!([{"type": "text", "text": text}]))
    }

    fn prompt_with(&self, blocks: Value) -> Value {
        let params = json!({"sessionId": self.session, "prompt": blocks});
        self.remote.call(
            "editor/begin",
            json!({"method": "session/prompt", "params": params}),
        )
    }

    /// A prompt's stop reason, or else its error.
    #[track_caller]
    fn answer(&self, prompt: &Value) -> Value {
        let answer = self.wait_ever("the prompt's answer", |it| {
            it["type"] == "answer" && it["id"] == *prompt
        });
        answer
            .get("error")
            .unwrap_or(&answer["result"]["stopReason"])
            .clone()
    }

    /// Prompts, and asserts that the turn ends in the ordinary way.
    #[track_caller]
    fn run(&self, text: &str) {
        assert_eq!(
            self.answer(&self.prompt(text)),
            "end_turn",
            "{}",
            self.said()
        );
    }

    /// Answers the next permission request, and gives it.
    #[track_caller]
    fn choose(&self, option: &str) -> Value {
        let request = self.wait("permission");
        let outcome = json!({"outcome": "selected", "optionId": option});
        self.remote.call(
            "editor/choose",
            json!({"requestId": request["requestId"], "outcome": outcome}),
        );
        request
    }

    fn all(&self, kind: &str) -> Vec<Value> {
        self.seen()
            .into_iter()
            .filter(|update| update["type"] == kind)
            .collect()
    }

    fn text(&self, kind: &str) -> String {
        self.all(kind)
            .iter()
            .map(|chunk| string(&chunk["content"]["text"]))
            .collect()
    }

    fn said(&self) -> String {
        self.text("agent_message_chunk")
    }

    #[track_caller]
    fn hear(&self, text: &str) {
        self.wait_ever(text, |it| {
            it["content"]["text"]
                .as_str()
                .is_some_and(|said| said.contains(text))
        });
    }

    /// Each call's last update.
    fn results(&self) -> Vec<Value> {
        let is_last =
            |update: &Value| update["status"] == "completed" || update["status"] == "failed";
        self.all("tool_call_update")
            .into_iter()
            .filter(is_last)
            .collect()
    }
}

impl Deref for Editor {
    type Target = Feed;

    fn deref(&self) -> &Feed {
        &self.feed
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.node.kill().ok();
        self.node.wait().ok();
    }
}
