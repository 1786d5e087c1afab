//! One contestant's attempt at one exercise: a try, and a second one with the tests' output if the
//! first fails.

use std::time::Instant;

use agentd_protocol::config::{WorkspaceTrust, WorkspaceUntrust};
use agentd_protocol::id::SessionId;
use agentd_protocol::message::Usage;
use anyhow::Result;

use super::exercise::{Exercise, Files};
use super::grader::{Calibration, Grader};
use super::scratch::{Content, Scratch};
use crate::commands::eval::attempt::Solver;
use crate::commands::eval::baseline::Baseline;
use crate::commands::eval::report::Attempt;
use crate::commands::eval::turn::Work;

const MAX_TRIES: u8 = 2;

/// An attempt that is under way.
pub(super) struct Tries<'a, 'b, 'c> {
    pub(super) grader: &'a mut Grader<'b, 'c>,
    pub(super) exercise: &'a Exercise,
    pub(super) calibration: Calibration,
    pub(super) attempt: Attempt,
}

/// Who works in a scratch folder.
#[derive(Clone, Copy)]
enum Worker<'a> {
    /// Both tries are turns of this session.
    Session(&'a SessionId),
    Baseline(&'a Baseline),
}

impl Tries<'_, '_, '_> {
    pub(super) async fn run(mut self, solver: &Solver) -> Result<Attempt> {
        self.attempt.tries = Some(1);
        match solver {
            Solver::Agent { model, settings } => {
                self.run_agent(model.as_deref(), settings.as_deref())
                    .await?;
            }
            Solver::Baseline(baseline) => {
                let scratch = self.new_copy()?;
                self.take_tries(&scratch, Worker::Baseline(baseline))
                    .await?;
            }
            // Only an exercise whose reference solution has passed is attempted.
            Solver::Reference => self.attempt.passed = true,
            Solver::Nothing => _ = self.grade(&Files::new()).await?,
        }
        Ok(self.attempt)
    }

    fn new_copy(&self) -> Result<Scratch> {
        let scratch = Scratch::of(self.exercise, Content::Contestant)?;
        scratch.link_packages(&self.grader.boundary)?;
        Ok(scratch)
    }

    /// The folder is trusted only while agentd works in it.
    async fn run_agent(&mut self, model: Option<&str>, setup: Option<&str>) -> Result<()> {
        let scratch = self.new_copy()?;
        let folder = &scratch.folder;
        if let Some(setup) = setup {
            self.grader
                .evaluator
                .validate_settings(folder, setup)
                .await?;
        }
        scratch.confine(&self.grader.boundary, setup.unwrap_or_default())?;

        let ctl = self.grader.evaluator.ctl;
        ctl.call(&WorkspaceTrust::new(folder)).await?;
        let outcome = self.run_session(&scratch, model).await;
        ctl.call(&WorkspaceUntrust::new(folder)).await?;
        outcome
    }

    async fn run_session(&mut self, scratch: &Scratch, model: Option<&str>) -> Result<()> {
        let session = self
            .grader
            .evaluator
            .create_session(&scratch.folder, model)
            .await?;
        let outcome = self.take_tries(scratch, Worker::Session(&session)).await;
        self.grader.evaluator.delete_session(&session).await;
        outcome
    }

    async fn take_tries(&mut self, scratch: &Scratch, worker: Worker<'_>) -> Result<()> {
        let mut prompt = self.exercise.prompt();
        let mut usage = Usage::default();
        for number in 1..=MAX_TRIES {
            self.attempt.tries = Some(number);
            let began = Instant::now();
            self.attempt.stopped = match worker {
                Worker::Session(session) => self.prompt(session, &prompt, &mut usage).await?,
                Worker::Baseline(baseline) => {
                    let evaluator = &mut self.grader.evaluator;
                    evaluator
                        .run_baseline(baseline, &scratch.folder, &prompt)
                        .await?
                }
            };
            self.attempt.spent.duration_ms += began.elapsed().as_millis() as u64;

            let feedback = self.grade(&scratch.solution(self.exercise)).await?;
            if self.attempt.passed {
                break;
            }
            prompt = self.exercise.second_prompt(&feedback);
            // A baseline starts afresh, and so is told the exercise again.
            if matches!(worker, Worker::Baseline(_)) {
                prompt = format!("{}\n\n{prompt}", self.exercise.prompt());
            }
        }
        Ok(())
    }

    /// Runs one turn, and adds to `usage`. Returns why the agent did not finish by itself.
    async fn prompt(
        &mut self,
        session: &SessionId,
        text: &str,
        usage: &mut Usage,
    ) -> Result<Option<String>> {
        let evaluator = &mut self.grader.evaluator;
        let work = Work::Prompt { text, model: None };
        let outcome = evaluator.start_and_follow(session, work).await?;
        evaluator.check_measurable(&outcome)?;

        let finished = outcome.finished;
        *usage += finished.tree_usage.unwrap_or(finished.usage);
        let spent = &mut self.attempt.spent;
        spent.input_tokens = Some(usage.input_tokens);
        spent.output_tokens = Some(usage.output_tokens);
        spent.cost = usage.cost;
        Ok(outcome.stopped.map(|it| it.to_string()).or(finished.error))
    }

    /// Records whether a solution passes, and returns what its contestant is shown if not.
    async fn grade(&mut self, solution: &Files) -> Result<String> {
        let run = self
            .grader
            .grade(self.exercise, self.calibration, solution)
            .await?;
        self.attempt.passed = run.passed;
        self.attempt.failure = (!run.passed).then(|| run.summary());
        Ok(run.feedback())
    }
}
