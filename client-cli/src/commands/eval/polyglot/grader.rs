//! Runs an exercise's original tests in the sandbox, on a fresh copy that has only the solution
//! files of the contestant's.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agentd_protocol::config::{WorkspaceTrust, WorkspaceUntrust};
use anyhow::{Result, bail};
use tokio::process::Command;

use super::exercise::{Exercise, Files, TEST_SCRIPT};
use super::language::Language;
use super::scratch::{Boundary, Content, Scratch};
use crate::commands::eval::attempt::Evaluator;
use crate::commands::eval::turn::Work;
use crate::exit::{Exit, usage};

const LOG_FILE: &str = "tests.log";
/// How much of the end of the tests' output is kept.
const MAX_LOG_BYTES: usize = 1 << 20;
/// How many of its first characters, and how many of its last, a contestant is shown.
const FEEDBACK_CHARS: usize = 8000;
/// How many of its last characters go into the report.
const SUMMARY_CHARS: usize = 300;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// Tests solutions, and whether this machine can test them at all.
pub(super) struct Grader<'a, 'b> {
    pub(super) evaluator: &'a mut Evaluator<'b>,
    pub(super) boundary: Boundary,
}

/// How a script in the sandbox ended.
pub(super) struct TestRun {
    pub(super) passed: bool,
    output: String,
}

/// What the reference solution has shown of an exercise's tests.
#[derive(Clone, Copy)]
pub(super) struct Calibration {
    /// Whether their output says that they ran to their end. Then code that exits early fails.
    shows_end: bool,
}

/// Why something cannot be tested on this machine.
pub(super) struct Obstacle(pub(super) String);

impl Grader<'_, '_> {
    /// Fails if a command in the sandbox can read any of these files.
    pub(super) async fn check_hidden(&mut self, files: &[PathBuf]) -> Result<()> {
        let mut script = String::new();
        for file in files {
            let name = file.to_string_lossy();
            let name = shlex::try_quote(&name)?;
            script +=
                &format!("[ -n \"$(head -c 9 {name} 2>/dev/null)\" ] && echo {name} && exit 1\n");
        }
        let run = self.run_alone(&(script + "exit 0\n")).await?;
        if !run.passed {
            return Err(usage(format!(
                "the reference solutions cannot be hidden, which takes a sandbox (see `agentctl \
                 doctor`) and no setting that opens them: {}",
                run.summary()
            )));
        }
        Ok(())
    }

    /// Looks for a language's programs in the sandbox.
    pub(super) async fn probe(&mut self, language: &Language) -> Result<Option<Obstacle>> {
        let run = self.run_alone(language.probe).await?;
        let needs = language.needs;
        let why = format!(
            "the toolchain is missing: it needs {needs} ({})",
            run.summary()
        );
        Ok((!run.passed).then_some(Obstacle(why)))
    }

    /// Downloads what an exercise needs, and tests its reference solution. If that fails, the
    /// machine lacks something, and no contestant could pass.
    pub(super) async fn calibrate(
        &mut self,
        exercise: &Exercise,
    ) -> Result<Result<Calibration, Obstacle>> {
        let scratch = Scratch::of(exercise, Content::Reference)?;
        let mut failed_download = self.download(exercise.language, &scratch.folder).await?;
        scratch.write(&exercise.reference)?;
        if exercise.reference.contains_key(Path::new("Cargo.toml")) {
            failed_download = self.download(exercise.language, &scratch.folder).await?;
        }

        // A failed download does no harm if the caches have all that is needed.
        let run = self.run(&scratch).await?;
        Ok(match (run.passed, failed_download) {
            (true, _) => Ok(Calibration {
                shows_end: (exercise.language.ran_to_end)(&run.output),
            }),
            (false, Some(obstacle)) => Err(obstacle),
            (false, None) => Err(Obstacle(format!(
                "its reference solution fails on this machine: {}",
                run.summary()
            ))),
        })
    }

    /// Tests a contestant's solution.
    pub(super) async fn grade(
        &mut self,
        exercise: &Exercise,
        calibration: Calibration,
        solution: &Files,
    ) -> Result<TestRun> {
        let scratch = Scratch::of(exercise, Content::Contestant)?;
        scratch.write(solution)?;
        let mut run = self.run(&scratch).await?;
        if run.passed && calibration.shows_end && !(exercise.language.ran_to_end)(&run.output) {
            run.passed = false;
            run.output += "\nThe code skipped tests, or exited before their end.";
        }
        Ok(run)
    }

    /// Runs a script in an empty folder.
    async fn run_alone(&mut self, script: &str) -> Result<TestRun> {
        let scratch = Scratch::new(Path::new("probe"), Content::Contestant)?;
        scratch.write(&[(TEST_SCRIPT.into(), script.into())].into())?;
        self.run(&scratch).await
    }

    /// Runs a folder's test script. Its output goes to a file, since a tool's result is cut.
    async fn run(&mut self, scratch: &Scratch) -> Result<TestRun> {
        let folder = &scratch.folder;
        scratch.link_packages(&self.boundary)?;
        scratch.confine(&self.boundary, "")?;
        let command = format!(
            "set -o pipefail; bash {TEST_SCRIPT} 2>&1 | tail -c {MAX_LOG_BYTES} > {LOG_FILE}"
        );

        let ctl = self.evaluator.ctl;
        ctl.call(&WorkspaceTrust::new(folder)).await?;
        let work = Work::Tests { command: &command };
        let outcome = self.evaluator.run_turn(folder, work).await;
        ctl.call(&WorkspaceUntrust::new(folder)).await?;
        let outcome = outcome?;

        if let Some(reason) = outcome.stopped {
            return Ok(TestRun {
                passed: false,
                output: format!("The tests were stopped: {reason}"),
            });
        }
        let Some(call) = outcome.last_call else {
            let error = outcome.finished.error.unwrap_or_default();
            bail!("the tests did not run: {error}");
        };
        let output = match scratch.read(Path::new(LOG_FILE)) {
            Some(log) => String::from_utf8_lossy(&log).into_owned(),
            None => call.output,
        };
        Ok(TestRun {
            passed: call.exit_code == Some(0),
            // The contestant's copy has the same files in another folder.
            output: output.replace(&format!("{}/", folder.display()), ""),
        })
    }

    /// Runs a language's download outside the sandbox, so that it fills the user's own caches, which
    /// every sandbox sees. No contestant has touched the folder.
    async fn download(&mut self, language: &Language, folder: &Path) -> Result<Option<Obstacle>> {
        let Some(script) = language.download else {
            return Ok(None);
        };
        let mut command = Command::new("bash");
        command
            .args(["-c", script])
            .env("PACKAGES", &self.boundary.packages)
            .current_dir(folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);

        let why = tokio::select! {
            output = command.output() => match output? {
                output if output.status.success() => return Ok(None),
                output => one_line(first(&String::from_utf8_lossy(&output.stderr), SUMMARY_CHARS)),
            },
            () = tokio::time::sleep(DOWNLOAD_TIMEOUT) => "out of time".to_owned(),
            _ = self.evaluator.interrupts.recv() => return Err(Exit::Interrupted.into()),
        };
        Ok(Some(Obstacle(format!(
            "its dependencies cannot be downloaded: {why}"
        ))))
    }
}

impl TestRun {
    /// The output for a contestant. Compilers say most at the start, and test runners at the end.
    pub(super) fn feedback(&self) -> String {
        let start = first(&self.output, FEEDBACK_CHARS);
        let rest = &self.output[start.len()..];
        let end = last(rest, FEEDBACK_CHARS);
        if end.len() == rest.len() {
            return self.output.clone();
        }
        format!("{start}\n[A part is left out. `bash {TEST_SCRIPT}` prints all.]\n{end}")
    }

    /// The end of the output, on one line.
    pub(super) fn summary(&self) -> String {
        last(&one_line(&self.output), SUMMARY_CHARS).to_owned()
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn first(text: &str, chars: usize) -> &str {
    text.char_indices()
        .nth(chars)
        .map_or(text, |(end, _)| &text[..end])
}

fn last(text: &str, chars: usize) -> &str {
    let start = text.char_indices().nth_back(chars - 1);
    start.map_or(text, |(start, _)| &text[start..])
}
