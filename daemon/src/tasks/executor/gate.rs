//! The `Ask` action: shows a person what a step is about to do, and records their answer.

use agentd_core::tasks::{Ending, Question};
use agentd_protocol::Time;
use agentd_protocol::attempt::{AttemptGated, GateAnswer};
use agentd_text::headline;

use super::work::stop_for;
use super::{CurrentAttempt, Executor, Stop, gate_preview, orders};
use crate::tasks::branch;
use crate::tasks::publishing::preview;
use crate::tasks::steps::{CurrentStep, repeats};
use crate::worker::GateQuestion;
use crate::workflows::Action;

const MAY_BE_DONE: &str =
    "An earlier try did not end well, but it may have happened already. Check that first.";

const APPROVED_IN_ADVANCE: &str = "approved when the run was started";

/// What a gate asks about.
struct Subject {
    title: String,
    /// The command or call, or the rest of a gate step's question.
    action: String,
    consequence: String,
    /// Whether the answer is about whatever the branch holds. Any other action is tied to the
    /// commit that was shown, through its worktree or `run.commit`.
    is_about_branch: bool,
    /// Whether a push may follow that no command's text shows.
    may_hide_push: bool,
}

impl Executor {
    pub(super) async fn ask(
        &self,
        attempt: &CurrentAttempt,
        question: Question,
    ) -> Result<(), Stop> {
        let step = CurrentStep::load(attempt)?;
        let subject = Subject::of(&step)?;
        if let Action::Call(call) = &step.definition().action
            && let Some(condition) = &call.approved_if
            && step.variables.holds(condition)?
        {
            let digest = attempt.state.call_digest.clone().unwrap_or_default();
            let answer = GateAnswer::new(subject.title, true, Time::now(), digest);
            return record(attempt, answer.message(APPROVED_IN_ADVANCE.to_owned())).await;
        }

        let preview = gate_preview::write(attempt, &subject.consequence, &subject.action).await?;
        let digest = preview.digest;
        if let Some(earlier) = question.earlier_approval
            && earlier.digest == digest
        {
            return record(attempt, earlier).await;
        }

        // Warnings are not part of the digest, since they change from one try to the next.
        let mut parts = warnings(&step, &subject, question.may_be_done);
        if subject.may_hide_push {
            let room = gate_preview::MAX_TEXT_BYTES - preview.text.len();
            parts.extend(preview::of_possible_push(attempt, &self.config, room).await?);
        }
        parts.push(preview.text);
        let asked = GateQuestion {
            title: subject.title.clone(),
            preview: parts.join("\n\n"),
        };
        let setup = orders::setup(attempt, Some(step.definition()));
        let id = attempt.id_in_orders();
        let asking = |link| self.worker.ask(&id, &setup, asked, link);
        let result = self.with_link(attempt, asking).await?;
        let reply = result.map_err(|not_done| stop_for(attempt, not_done))?;

        if reply.allowed && subject.is_about_branch {
            let tip = branch::tip(&attempt.graph, &attempt.run.run_id).await?;
            if tip != attempt.state.base {
                return Err(Stop::End(Ending::ApprovalOutdated));
            }
        }
        let answer = GateAnswer::new(subject.title, reply.allowed, reply.at, digest);
        record(attempt, answer.message(reply.message)).await
    }
}

impl Subject {
    fn of(step: &CurrentStep) -> Result<Self, Stop> {
        let run = &step.attempt.run.spec;
        let mut subject = match &step.definition().action {
            Action::Gate(gate) => {
                let question = step.variables.text(&gate.question)?;
                let title = headline(&question, 200);
                // A first line that is too long for the title is shown with the rest.
                let rest = question.trim().strip_prefix(&title).unwrap_or(&question);
                Self {
                    title,
                    action: rest.trim().to_owned(),
                    consequence: step.fill(gate.consequence.as_deref())?,
                    is_about_branch: true,
                    may_hide_push: true,
                }
            }
            Action::Call(call) => {
                let filled = step.prepared_call(call)?;
                Self {
                    title: step.attempt.task.spec.title.clone(),
                    is_about_branch: run
                        .branch
                        .as_ref()
                        .is_some_and(|name| filled.mentions(name)),
                    may_hide_push: filled.unconfined && step.attempt.state.pushes.is_empty(),
                    action: filled.description,
                    consequence: step.fill(call.consequence.as_deref())?,
                }
            }
            _ => return Err(Stop::failed("this kind of step has no gate")),
        };
        if let Some(run_title) = &run.title {
            subject.title += &format!(" ({run_title})");
        }
        Ok(subject)
    }
}

/// What the person should know before they read the preview.
fn warnings(step: &CurrentStep, subject: &Subject, may_be_done: bool) -> Vec<String> {
    let index = step.attempt.state.task;
    let mut warnings = Vec::new();
    if may_be_done {
        warnings.push(MAY_BE_DONE.to_owned());
    }
    let repeat = step
        .attempt
        .graph
        .read(|graph| repeats::of_step(graph, index, &step.template));
    warnings.extend(repeat);
    warnings.extend(gate_preview::checks(step.attempt));
    if subject.is_about_branch {
        let others = step.concurrent_writers();
        if !others.is_empty() {
            warnings.push(format!(
                "These steps do not wait for your answer, and may change more files: {}.",
                others.join(", ")
            ));
        }
    }
    warnings
}

async fn record(attempt: &CurrentAttempt, answer: GateAnswer) -> Result<(), Stop> {
    attempt
        .record(AttemptGated::new(
            &attempt.task.task_id,
            attempt.id(),
            answer,
        ))
        .await
}
