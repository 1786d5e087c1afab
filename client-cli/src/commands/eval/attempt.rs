//! Runs one attempt at one task of `agentctl eval`: creates a scratch folder with the task's files,
//! lets a contestant change them, and runs the task's check.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agentd_protocol::config::{Severity, WorkspaceStatus, WorkspaceTrust, WorkspaceUntrust};
use agentd_protocol::turn::FailureCode;
use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::signal::unix::Signal;

use super::baseline::Baseline;
use super::report::{Attempt, Spent};
use super::suite::{Files, Suite, Task};
use super::turn::{StopReason, TurnOutcome, Work};
use crate::ctl::{Ctl, key};
use crate::exit::{Exit, usage};

pub(super) const SETTINGS_FILE: &str = ".agentd/config.toml";
/// Python that runs a check outside `__main__`, where the code under test could replace the check's
/// functions.
const CHECK_LAUNCHER: &str = "import sys; exec(sys.argv.pop(), {})";
/// How many characters of a failed check's output are reported.
const MAX_FAILURE_CHARS: usize = 300;

/// Runs attempts, and holds what all of them share.
pub(super) struct Evaluator<'a> {
    pub(super) ctl: &'a Ctl,
    pub(super) suite: &'a Suite,
    pub(super) max_steps: u32,
    /// How long a contestant may work on one task.
    pub(super) timeout: Duration,
    pub(super) interrupts: Signal,
    /// True until every contestant has attempted the first task.
    pub(super) is_first_task: bool,
}

/// How a contestant changes a task's files.
pub(super) enum Solver {
    /// agentd runs the task's prompt. `settings` become the settings of the scratch project.
    Agent {
        model: Option<String>,
        settings: Option<String>,
    },
    /// Another agent's command runs the task's prompt.
    Baseline(Baseline),
    /// The suite's reference solution is written, so the check should pass.
    Reference,
    /// The files stay as they are, so the check should fail.
    Nothing,
}

impl Evaluator<'_> {
    /// Fails if a scratch folder would not be a project of its own.
    pub(super) async fn check_scratch_folders(&self) -> Result<()> {
        let (_scratch, folder) = create_scratch_folder()?;
        let root = self.ctl.call(&WorkspaceStatus::new(&folder)).await?.root;
        if root != folder {
            return Err(usage(format!(
                "scratch folders would be part of {}: set TMPDIR to a folder outside it",
                root.display()
            )));
        }
        Ok(())
    }

    /// Fails unless checks can run, so that a fault of the machine never counts against a model.
    pub(super) async fn check_machine(&mut self) -> Result<()> {
        self.check_scratch_folders().await?;
        let (_scratch, folder) = create_scratch_folder()?;
        if let Some(failure) = self.run_check(&folder, "").await? {
            return Err(usage(format!(
                "the checks need to run python3, and cannot: {failure}"
            )));
        }
        Ok(())
    }

    pub(super) async fn attempt(&mut self, task: &Task, solver: &Solver) -> Result<Attempt> {
        let (_scratch, folder) = create_scratch_folder()?;
        write_files(&folder, &task.files).await?;

        let mut attempt = Attempt {
            task: task.name.clone(),
            ..Attempt::default()
        };
        match solver {
            Solver::Agent { model, settings } => {
                let work = Work::Prompt {
                    text: &task.prompt,
                    model: model.as_deref(),
                };
                let outcome = self.run_agent(&folder, work, settings.as_deref()).await?;
                attempt.spent = spent_by(&outcome);
                let stopped = outcome.stopped.map(|reason| reason.to_string());
                attempt.stopped = stopped.or(outcome.finished.error);
            }
            Solver::Baseline(baseline) => {
                let began = Instant::now();
                attempt.stopped = self.run_baseline(baseline, &folder, &task.prompt).await?;
                attempt.spent.duration_ms = began.elapsed().as_millis() as u64;
            }
            Solver::Reference => write_files(&folder, &task.solution).await?,
            Solver::Nothing => {}
        }

        attempt.failure = self.run_check(&folder, &task.check).await?;
        attempt.passed = attempt.failure.is_none();
        Ok(attempt)
    }

    /// Runs another agent on a prompt, and returns how it ended unless it succeeded.
    pub(super) async fn run_baseline(
        &mut self,
        baseline: &Baseline,
        folder: &Path,
        prompt: &str,
    ) -> Result<Option<String>> {
        tokio::select! {
            failure = baseline.run(folder, prompt) => failure,
            () = tokio::time::sleep(self.timeout) => Ok(Some(StopReason::Timeout.to_string())),
            _ = self.interrupts.recv() => Err(Exit::Interrupted.into()),
        }
    }

    /// Runs agentd on a task. The folder is trusted only while the turn runs, and only if there are
    /// settings that need the trust.
    async fn run_agent(
        &mut self,
        folder: &Path,
        work: Work<'_>,
        settings: Option<&str>,
    ) -> Result<TurnOutcome> {
        if let Some(settings) = settings {
            self.validate_settings(folder, settings).await?;
        }
        let text = hide_this_program(settings.unwrap_or_default())?;
        write_file(&folder.join(SETTINGS_FILE), &text).await?;

        if settings.is_some() {
            self.ctl.call(&WorkspaceTrust::new(folder)).await?;
        }
        let outcome = self.run_turn(folder, work).await;
        if settings.is_some() {
            self.ctl.call(&WorkspaceUntrust::new(folder)).await?;
        }

        let outcome = outcome?;
        self.check_measurable(&outcome)?;
        Ok(outcome)
    }

    /// Fails if a turn ended because of a wrong set-up, which says nothing about the model.
    pub(super) fn check_measurable(&self, outcome: &TurnOutcome) -> Result<()> {
        let finished = &outcome.finished;
        if finished.error_code == Some(FailureCode::Settings) {
            return Err(usage(finished.error.clone().unwrap_or_default()));
        }
        if outcome.model_replied {
            return Ok(());
        }

        // A provider's refusal of the first task is taken for a wrong set-up. Its refusal of a
        // later task may be the model's doing.
        let is_refused = self.is_first_task && finished.error_code == Some(FailureCode::Provider);
        let reason = match (&outcome.stopped, &finished.error) {
            (Some(StopReason::Timeout), _) => return Ok(()),
            (Some(reason), _) => reason.to_string(),
            (None, Some(error)) if is_refused => error.clone(),
            (None, _) => return Ok(()),
        };
        bail!("the model gave no usable reply, so there is nothing to measure: {reason}")
    }

    /// Fails if the daemon would ignore a part of the settings, because the results would then be
    /// those of another set-up.
    pub(super) async fn validate_settings(&self, folder: &Path, settings: &str) -> Result<()> {
        write_file(&folder.join(SETTINGS_FILE), settings).await?;
        let workspace = self.ctl.call(&WorkspaceStatus::new(folder)).await?;
        for mut problem in workspace.problems {
            if problem.severity != Severity::Note && problem.file.starts_with(folder) {
                problem.file = "the file of --setup".into();
                return Err(usage(problem.to_string()));
            }
        }
        Ok(())
    }

    /// Runs a check, and returns the reason if it fails. The check is never written to a file, and
    /// has its own session, so that the agent cannot read it.
    async fn run_check(&mut self, folder: &Path, check: &str) -> Result<Option<String>> {
        // The check prints a random marker last, so code under test cannot pass by exiting with 0.
        let end_marker = key();
        let program = format!("{}\n{check}\nprint('{end_marker}')", self.suite.prelude);
        let command = shlex::try_join([
            "python3",
            "-I",
            "-B",
            "-c",
            CHECK_LAUNCHER,
            program.as_str(),
        ])?;

        let outcome = self
            .run_turn(folder, Work::Check { command: &command })
            .await?;
        if let Some(reason) = outcome.stopped {
            return Ok(Some(format!("the check was stopped: {reason}")));
        }
        let Some(call) = outcome.last_call else {
            let error = outcome.finished.error.unwrap_or_default();
            bail!("the check did not run: {error}");
        };

        if call.exit_code != Some(0) {
            Ok(Some(failure_reason(&call.output)))
        } else if call.output.contains(&end_marker) {
            Ok(None)
        } else {
            Ok(Some("the code exited before the check's end".to_owned()))
        }
    }
}

/// Adds this program to the settings' `sandbox.hidden`, because the program holds the checks.
fn hide_this_program(settings: &str) -> Result<String> {
    const NOT_A_LIST: &str = "sandbox.hidden is not a list";

    let mut table: toml::Table = settings.parse()?;
    let sandbox = table.entry("sandbox").or_insert(toml::Table::new().into());
    let sandbox = sandbox.as_table_mut().context(NOT_A_LIST)?;
    let hidden = sandbox
        .entry("hidden")
        .or_insert(toml::Value::Array(Vec::new()));
    let hidden = hidden.as_array_mut().context(NOT_A_LIST)?;

    let program = std::env::current_exe()?;
    hidden.push(program.to_string_lossy().into_owned().into());
    Ok(table.to_string())
}

fn spent_by(outcome: &TurnOutcome) -> Spent {
    let usage = outcome
        .finished
        .tree_usage
        .unwrap_or(outcome.finished.usage);
    Spent {
        duration_ms: outcome.duration.as_millis() as u64,
        input_tokens: Some(usage.input_tokens),
        output_tokens: Some(usage.output_tokens),
        cost: usage.cost,
    }
}

/// Returns the reason that a failed check printed, or else the start of its output.
fn failure_reason(output: &str) -> String {
    let reported = output
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("check failed: "));
    let reason = reported.unwrap_or(output.trim());
    reason.chars().take(MAX_FAILURE_CHARS).collect()
}

/// Returns a guard that deletes the new folder, and the folder's path with no links in it.
fn create_scratch_folder() -> Result<(TempDir, PathBuf)> {
    let scratch = tempfile::Builder::new()
        .prefix("agentd-eval-")
        .tempdir()
        .context("cannot make a scratch folder")?;
    let folder = scratch.path().canonicalize()?;
    Ok((scratch, folder))
}

async fn write_files(folder: &Path, files: &Files) -> Result<()> {
    for (name, text) in files {
        write_file(&folder.join(name), text).await?;
    }
    Ok(())
}

async fn write_file(path: &Path, text: &str) -> Result<()> {
    if let Some(parent) = path.parent() {
        tokio::fs::create_dir_all(parent).await?;
    }
    tokio::fs::write(path, text)
        .await
        .with_context(|| format!("cannot write {}", path.display()))
}
