//! Steps that need no model: a command, a tool call, and the gate that may come before either.
//!
//! A call that a restart cut short ends its attempt. The next one asks `done_if` whether it took effect, and acts
//! only if it did not. Without `done_if`, each try of a gated call goes back to the human.

use agentd_protocol::approval::{ApprovalKind, Decision};
use agentd_protocol::attempt::{Attempt, AttemptGated, GateAnswer};
use agentd_protocol::id::TurnId;
use agentd_protocol::task::TaskStatus;
use agentd_protocol::tool::{SessionCall, ToolStatus};
use agentd_protocol::turn::TurnStatus;
use agentd_protocol::{Env, EventKind, Time};
use serde_json::{Value, json};

use super::{INTERRUPTED, Try};
use crate::log::text::{ends, headline, tail};
use crate::log::{Clearance, Entry, blob_name};
use crate::store::StreamId;
use crate::tasks::job::Stop;
use crate::tasks::{attempt, results};
use crate::workflows::{Command, Rights};

/// Restarts in a row, after which the step itself may be their cause.
const MOST_INTERRUPTIONS: usize = 20;
const DIFF_BYTES: usize = 100 << 10;
const REASON_BYTES: usize = 1500;
const MAY_BE_DONE: &str = "An earlier try did not end well, but it may have happened already. Check that first.";

/// A call for the pipeline.
struct Call {
    tool: String,
    arguments: Value,
    /// For the command, and for `done_if`.
    variables: Env,
    rights: Rights,
    /// As a human reads it.
    shown: String,
}

struct Reply {
    status: ToolStatus,
    exit_code: Option<i32>,
    text: String,
    /// What a human said, if it asked.
    answer: Option<(Decision, Option<String>, Time)>,
}

impl Try<'_> {
    pub(super) async fn run_command(&self) -> Result<Value, Stop> {
        let Command { text, variables, rights } = self.step.command(&self.variables)?;
        let place = if rights.is_unconfined { "outside the sandbox, with your credentials" } else { "this" };
        let values: String = variables.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
        let shown = format!("Runs {place}:\n{}", indented(&format!("{text}{values}")));
        self.carry_out(Call { tool: "bash".into(), arguments: self.shell(&text), variables, rights, shown }).await
    }

    pub(super) async fn call_tool(&self, name: &str) -> Result<Value, Stop> {
        let tool = self.variables.text(name)?;
        if tool != name && !tool.starts_with("mcp__") {
            return Err(Stop::failed(format!("a value can name only an MCP tool, and not {:?}", headline(&tool, 80))));
        }
        let arguments = Value::from(self.variables.table(&self.step.arguments.clone().unwrap_or_default())?);
        let shown = format!("Calls {tool} with:\n{}", indented(&format!("{arguments:#}")));
        let Command { variables, rights, .. } = self.step.command(&self.variables)?;
        self.carry_out(Call { tool, arguments, variables, rights, shown }).await
    }

    /// The output is what the human wrote with their answer.
    pub(super) async fn wait_at_gate(&self, question: &str) -> Result<Value, Stop> {
        self.open().await?;
        let question = self.variables.text(question)?;
        let rest = question.trim().split_once('\n').map_or("", |(_, rest)| rest.trim());
        let answer = self.gate(&headline(&question, 200), self.preview(rest).await?, "").await?;
        let message = Value::from(answer.message.clone().unwrap_or_default());
        if answer.allowed { Ok(message) } else { Err(Stop::Fails(refusal(&answer), message)) }
    }

    async fn carry_out(&self, call: Call) -> Result<Value, Stop> {
        self.open().await?;
        let (earlier, fresh) = self.job.board.journal.read(|graph| {
            let node = &graph.nodes[self.progress.task];
            (node.attempts[..node.attempts.len() - 1].to_vec(), node.fresh)
        });
        let tries = &earlier[fresh.min(earlier.len())..];
        if tries.iter().rev().take_while(|attempt| was_interrupted(attempt)).count() >= MOST_INTERRUPTIONS {
            return Err(Stop::failed(format!("it was interrupted {MOST_INTERRUPTIONS} times in a row")));
        }
        let is_gated = call.rights.is_gated;
        let may_have_acted =
            earlier.iter().any(|attempt| !is_gated || attempt.gate.as_ref().is_some_and(|it| it.allowed));
        if may_have_acted && let Some(output) = self.look_for_effect(&call).await? {
            return Ok(output);
        }
        if is_gated {
            self.have_approved(&call, tries, may_have_acted).await?;
        }
        let check = self.step.is_check().then(|| headline(call.arguments["command"].as_str().unwrap_or_default(), 200));
        let reply = self.send("act", &call.tool, call.arguments.clone(), check, self.clearance(&call)).await?;
        match reply.status {
            ToolStatus::Ok => Ok(reply.text.into()),
            ToolStatus::Denied => Err(Stop::Ends(TaskStatus::Blocked, format!("it may not run: {}", reply.text))),
            _ => Err(Stop::Fails(failure(&reply), reply.text.into())),
        }
    }

    /// The output of `done_if`, if that says that an earlier attempt took effect.
    async fn look_for_effect(&self, call: &Call) -> Result<Option<Value>, Stop> {
        let Some(probe) = &self.step.done_if else { return Ok(None) };
        let reply = self.send("done_if", "bash", self.shell(probe.trim()), None, self.clearance(call)).await?;
        match reply.exit_code {
            Some(0) => Ok(Some(reply.text.into())),
            Some(1) => Ok(None),
            _ => {
                Err(Stop::failed(format!("it cannot be told whether an earlier try took effect: {}", failure(&reply))))
            }
        }
    }

    /// An approval holds for the later `tries` of the very same action, as long as they are known to be needed.
    async fn have_approved(&self, call: &Call, tries: &[Attempt], may_have_acted: bool) -> Result<(), Stop> {
        let preview = self.preview(&call.shown).await?;
        let goes_on = |attempt: &&Attempt| {
            self.step.done_if.is_some() && (attempt.outcome == Some(TaskStatus::Failed) || was_interrupted(attempt))
        };
        let given = tries.iter().rev().take_while(goes_on).find_map(|attempt| attempt.gate.as_ref());
        if given.is_some_and(|gate| gate.allowed && gate.digest == blob_name(preview.as_bytes())) {
            return Ok(());
        }
        let is_in_doubt = self.step.done_if.is_none() && may_have_acted;
        let answer = self.gate(&self.job.task.spec.title, preview, if is_in_doubt { MAY_BE_DONE } else { "" }).await?;
        if answer.allowed { Ok(()) } else { Err(Stop::Ends(TaskStatus::Blocked, refusal(&answer))) }
    }

    async fn gate(&self, title: &str, preview: String, warning: &str) -> Result<GateAnswer, Stop> {
        let job = self.job;
        let recorded = job.board.journal.read(|graph| graph.attempt(self.progress.task)?.gate.clone());
        if let Some(answer) = recorded {
            return Ok(answer);
        }
        let of_run = job.run.spec.title.as_ref().map(|run| format!(" ({run})")).unwrap_or_default();
        let (title, digest) = (format!("{title}{of_run}"), blob_name(preview.as_bytes()));
        let preview = format!("{warning}\n\n{preview}").trim_start_matches('\n').to_owned();
        let asking = Clearance::Gate { kind: ApprovalKind::Gate, title: title.clone(), preview };
        let reply = self.send("gate", "confirm", json!({}), None, asking).await?;
        let unasked = || Stop::Ends(TaskStatus::Blocked, format!("its gate could not ask: {}", reply.text));
        let (decision, message, at) = reply.answer.clone().ok_or_else(unasked)?;
        let answer =
            GateAnswer::new(title, matches!(decision, Decision::Allow | Decision::Always), at, digest).message(message);
        job.record(AttemptGated::new(&job.task.task_id, &job.id, answer.clone())).await?;
        Ok(answer)
    }

    /// The action, its consequence, and all that the run has changed.
    async fn preview(&self, action: &str) -> Result<String, Stop> {
        let consequence = self.variables.text(self.step.consequence.as_deref().unwrap_or_default())?;
        let mut parts = vec![consequence.trim().to_owned(), action.to_owned()];
        if let Some((base, tip)) = self.range() {
            let repository = results::branch(&self.job.run)?.repository;
            // A push takes along all that lies below the run: the snapshot of the checkout, and unpushed commits.
            let is_snapshot = repository.git(["log", "--no-show-signature", "-1", "--format=%s", base, "--"]).await?
                == results::SNAPSHOT;
            let below = repository.commit_of(&format!("{base}^")).await?.filter(|_| is_snapshot);
            let (base, whose) = below
                .as_deref()
                .map_or((base, "The run's changes"), |head| (head, "Your uncommitted work and the run's changes"));
            if !repository.git(["remote"]).await?.is_empty() {
                let unpushed = [
                    "log",
                    "--no-show-signature",
                    "--max-count=20",
                    "--format=%h %s",
                    base,
                    "--not",
                    "--remotes",
                    "--",
                ];
                let unpushed = repository.git(unpushed).await?;
                parts.extend(
                    (!unpushed.is_empty()).then(|| {
                        format!("The latest commits below the run that no remote has:\n{}", indented(&unpushed))
                    }),
                );
            }
            let diff = repository.patch(base, tip).await?;
            parts.push(match diff.len() {
                0 => "The run has changed no file.".to_owned(),
                1..=DIFF_BYTES => format!("{whose}:\n{diff}"),
                _ => format!("{whose}, in part (`git diff {base} {tip}` has all):\n{}", ends(&diff, DIFF_BYTES)),
            });
        }
        parts.retain(|part| !part.is_empty());
        Ok(parts.join("\n\n"))
    }

    /// Makes a call as a turn of its own, or finds the turn that this attempt made before a restart.
    async fn send(
        &self,
        key: &str,
        tool: &str,
        arguments: Value,
        check: Option<String>,
        clearance: Clearance,
    ) -> Result<Reply, Stop> {
        let job = self.job;
        job.unless_cancelled(async {}).await?;
        let call = SessionCall::new(&job.session, tool, arguments).env(job.env().await).idempotency_key(key.to_owned());
        let turn = job.tasks.0.sessions.call(call, check, Some(clearance)).await?.turn_id;
        let (finished, _) = job.attend(&turn, &job.progress().await?, self.seconds()).await?;
        match self.reply(&turn).await? {
            _ if finished.status == TurnStatus::Cancelled => Err(attempt::unfinished(finished)),
            Some(reply) if reply.status == ToolStatus::Interrupted => {
                Err(Stop::Ends(TaskStatus::Pending, INTERRUPTED.into()))
            }
            Some(reply) => self.mark_set_up().await.map(|()| reply),
            None => Err(attempt::unfinished(finished)),
        }
    }

    /// The result of the call that a turn was, whole.
    async fn reply(&self, turn: &TurnId) -> Result<Option<Reply>, Stop> {
        let (store, stream) = (self.job.tasks.store(), StreamId::from(&self.job.session));
        let (mut id, mut answer) = (None, None);
        let entries = self.job.tasks.log_of(&self.job.session).await?;
        for Entry { kind, detail, at, .. } in entries.into_iter().filter(|entry| entry.turn.as_ref() == Some(turn)) {
            match kind {
                // The worktree's set-up command may follow it.
                EventKind::CallQueued(queued) => id = id.or(Some(queued.call_id)),
                EventKind::ApprovalAnswered(answered) => answer = Some((answered.decision, answered.message, at)),
                EventKind::ToolFinished(finished) if Some(&finished.call_id) == id.as_ref() => {
                    let whole = match &detail.whole_output {
                        Some(blob) => store.blob(&stream, blob).await?,
                        None => None,
                    };
                    let text = whole.map_or(finished.output, |bytes| String::from_utf8_lossy(&bytes).into_owned());
                    let (status, exit_code) = (finished.status, finished.exit_code);
                    return Ok(Some(Reply { status, exit_code, text: without_notes(&text).to_owned(), answer }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn shell(&self, command: &str) -> Value {
        json!({ "command": command, "timeout": self.seconds() })
    }

    fn clearance(&self, call: &Call) -> Clearance {
        let (unconfined, approved) = (call.rights.is_unconfined, call.rights.is_gated);
        Clearance::Step { variables: call.variables.clone(), unconfined, approved }
    }
}

fn was_interrupted(attempt: &Attempt) -> bool {
    attempt.outcome == Some(TaskStatus::Pending) && attempt.reason.as_deref() == Some(INTERRUPTED)
}

fn refusal(answer: &GateAnswer) -> String {
    format!("it was not approved{}", answer.message.as_ref().map(|why| format!(": {why}")).unwrap_or_default())
}

fn failure(reply: &Reply) -> String {
    let how = reply.exit_code.map_or_else(|| "it failed".to_owned(), |code| format!("it exited with {code}"));
    format!("{how}:\n{}", tail(&reply.text, REASON_BYTES))
}

/// What a command printed, without the remarks that the tool adds for a model.
fn without_notes(text: &str) -> &str {
    let (before, last) = text.trim_end().rsplit_once('\n').unwrap_or(("", text.trim_end()));
    if last == "[no output]" || last.starts_with("[the shell is now in ") { before } else { text }.trim_end()
}

/// So that no line of a value can pass for a part of the gate's own text.
fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}
