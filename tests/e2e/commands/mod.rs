//! The model's commands: in the foreground, as jobs, and in the sandbox.

mod everyday;
mod foreground;
mod grants;
mod home;
mod jobs;
mod machines;
mod ports;
mod protected;
mod protected_meanwhile;
mod proxy;
mod sandbox;
mod terminal;
mod toolchains;

use crate::harness::*;

/// A session whose model makes whatever call the test wants next.
struct Shell<'a> {
    rig: &'a Rig,
    session: Session,
}

/// A `tool.finished` event.
struct Outcome(Value);

fn rig() -> Rig {
    Rig::new(script(|_| say("done")))
}

impl<'a> Shell<'a> {
    fn plain(rig: &'a Rig) -> Self {
        Self {
            rig,
            session: rig.session(),
        }
    }

    fn sandboxed(rig: &'a Rig) -> Self {
        Self {
            rig,
            session: rig.session_in("auto"),
        }
    }

    #[track_caller]
    fn run(&self, command: &str) -> Outcome {
        self.call("bash", json!({"command": command}))
    }

    /// Runs a command that asks for more than the sandbox gives, and allows it.
    #[track_caller]
    fn run_with(&self, access: &[&str], command: &str) -> Outcome {
        let turn = self.begin("bash", json!({"command": command, "access": access}));
        self.session.answer("allow");
        self.end(&turn)
    }

    /// Starts a job, and gives its id.
    #[track_caller]
    fn start(&self, command: &str) -> String {
        self.call("bash", json!({"command": command, "background": true}))
            .ok();
        self.latest_job()
    }

    #[track_caller]
    fn latest_job(&self) -> String {
        string(
            &list(&self.session.call("job/list", json!({}))["jobs"])
                .last()
                .expect("a job")["jobId"],
        )
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Outcome {
        self.end(&self.begin(tool, arguments))
    }

    /// Starts a turn with this call, and gives the turn's id.
    fn begin(&self, tool: &str, arguments: Value) -> String {
        play_once(self.rig, call(tool, arguments));
        self.session.prompt(GO)
    }

    #[track_caller]
    fn end(&self, turn: &str) -> Outcome {
        Outcome(self.session.finish(turn).tool(0).clone())
    }
}

const GO: &str = "Make the call.";

/// Answers the prompt [`GO`] with this reply, and all else, such as the notice of a job's end, with
/// a word.
fn play_once(rig: &Rig, reply: Reply) {
    let mut reply = Some(reply);
    rig.model.play(script(move |request| {
        reply
            .take_if(|_| request.news().contains(GO))
            .unwrap_or_else(|| say("done"))
    }));
}

impl Outcome {
    fn text(&self) -> &str {
        self.0["output"].as_str().unwrap()
    }

    #[track_caller]
    fn ok(&self) -> &str {
        assert_eq!(self.0["status"], "ok", "{}", self.text());
        self.text()
    }

    /// Asserts that it failed and said this.
    #[track_caller]
    fn fails(&self, words: &str) -> &str {
        assert_eq!(self.0["status"], "error", "{}", self.text());
        assert_has(self.text(), words);
        self.text()
    }
}

/// Waits until a line can be written to the named pipe `gate`, and writes it.
fn open_gate(rig: &Rig) {
    rig.sh("echo go > gate");
}
