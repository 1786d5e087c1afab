//! The task that watches one job: it records the job's output, stops the job on request, and
//! appends `job.finished` to the session's log.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::{Entry, State};
use agentd_exec::{Exit, Process, TextPipe};
use agentd_protocol::Time;
use agentd_protocol::job::{JobFinished, JobStatus};
use agentd_store::{Journal, StoreError};
use tokio::sync::mpsc;

use super::network::{LookRequest, NetworkWatch};
use super::{Jobs, Kind, RunningJob, StartedCommand, Transcript};
use crate::tools::Scope;
use crate::tools::bash::{guard_job, take_back, with_notes};

/// How many bytes from the end of a job's output its `job.finished` event holds.
const MAX_EVENT_OUTPUT_BYTES: usize = 2 << 10;
/// The pause between attempts to record the end of a job while the store fails.
const STORE_RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Monitor {
    pub(super) jobs: Jobs,
    pub(super) running: Arc<RunningJob>,
    pub(super) transcript: Transcript,
    pub(super) scope: Scope,
    pub(super) kind: Kind,
}

/// How a job ended by itself.
struct Exited {
    /// `None` for leftover processes, which are not the daemon's children.
    code: Option<i32>,
}

impl Monitor {
    /// Watches the job until its end is recorded.
    pub(super) async fn run(
        mut self,
        mut started: StartedCommand,
        looks: mpsc::Receiver<LookRequest>,
    ) {
        let protected = started.shell.protected.clone();
        let mut notes = Vec::new();
        let exited = self.watch(&mut started, looks, &mut notes).await;
        notes.extend(self.running.take_network_notes());

        let job = &self.running.job;
        let has_exited = exited.is_some();
        let finished = if let Some(Exited { code }) = exited {
            let leftover_note = self
                .jobs
                .finish_shell(started, &mut self.transcript, &job.command, &self.scope)
                .await;
            notes.extend(leftover_note);
            JobFinished::new(&job.job_id, JobStatus::Exited).exit_code(code)
        } else {
            self.transcript.stop(started.shell).await;
            JobFinished::new(&job.job_id, JobStatus::Stopped)
        };
        notes.extend(take_back(protected, &self.jobs.exec, &self.scope).await);
        self.transcript.close().await;
        if let Some(watched) = &self.scope.watched {
            let scope = &self.scope;
            let running_turn = scope
                .journal
                .read(|state| Some(state.turn.as_ref()?.id.clone()));
            let is_in_its_turn = running_turn.as_ref() == Some(&scope.turn_id);
            let was_awaited = has_exited && is_in_its_turn && !self.jobs.exec.is_closing();
            watched.watch.job_ended(was_awaited).await;
        }

        let capture = &self.running.output;
        let mut output = capture.borrow().last(MAX_EVENT_OUTPUT_BYTES).to_owned();
        let skipped = capture.borrow().total() - output.len() as u64;
        if skipped > 0 {
            output = format!("[{}]\n{output}", self.jobs.note_on_earlier(job, skipped));
        }
        self.scope.overhear(&output).await.redact_in(&mut output);
        if !notes.is_empty() {
            output = with_notes(output, &notes);
        }
        // A job that the daemon's shutdown ended is left open. The next daemon reports it as lost.
        if !self.jobs.exec.is_closing() {
            record_end(&self.scope.journal, job.started_at, finished.output(output)).await;
        }

        self.jobs.remove(&self.running);
        self.running.ended.cancel();
    }

    /// Waits for the job as [`Self::wait_for_exit`] does. Meanwhile it follows the job's network, and
    /// guards the protected files, of which it adds `notes`.
    async fn watch(
        &mut self,
        started: &mut StartedCommand,
        mut looks: mpsc::Receiver<LookRequest>,
        notes: &mut Vec<String>,
    ) -> Option<Exited> {
        let process = &started.shell.process;
        let output = &mut started.shell.output;
        let protected = &started.shell.protected;
        let scope = self.scope.clone();
        let stop = self.running.stop.clone();
        let guard = async {
            guard_job(protected, process, &scope, notes).await;
            stop.cancel();
            std::future::pending::<Infallible>().await
        };
        let Some(network) = &started.network else {
            drop(looks);
            return tokio::select! {
                exited = self.wait_for_exit(process, output) => exited,
                never = guard => match never {},
            };
        };

        let watch = NetworkWatch {
            network,
            running: &self.running.clone(),
            journal: &self.scope.journal.clone(),
        };
        let exited = tokio::select! {
            exited = self.wait_for_exit(process, output) => exited,
            never = watch.run(process, &mut looks) => match never {},
            never = guard => match never {},
        };
        watch.record_connections();
        exited
    }

    /// Records the job's output until the job exits. Returns `None` if it is to be stopped first.
    async fn wait_for_exit(&mut self, process: &Process, output: &mut TextPipe) -> Option<Exited> {
        let stop = &self.running.stop;

        if self.kind == Kind::Leftover {
            let all_gone = stop.run_until_cancelled(process.wait_for_descendants());
            self.transcript.record_until(output, all_gone).await?;
            return Some(Exited { code: None });
        }

        let shell_exit = stop.run_until_cancelled(process.wait());
        let exit = self.transcript.record_until(output, shell_exit).await?;
        // The job lasts while any process holds its output open. So `server &` is part of the job,
        // but a build tool's daemon, which closes the output, is not.
        while let Some(text) = stop.run_until_cancelled(output.next()).await? {
            self.transcript.record(&text).await;
        }
        Some(Exited {
            code: exit.ok().map(Exit::code),
        })
    }
}

/// Records the end of a job. If the disk is full, a background task keeps trying, or else the
/// session would wait for the job for ever.
async fn record_end(journal: &Arc<Journal<State>>, started_at: Time, finished: JobFinished) {
    if try_record_end(journal, started_at, &finished).await.is_ok() {
        return;
    }

    let journal = journal.clone();
    tokio::spawn(async move {
        // Once this task holds the last handle, the session is gone and nothing waits for the job.
        while Arc::strong_count(&journal) > 1 {
            let recorded = try_record_end(&journal, started_at, &finished).await;
            if recorded.is_ok() {
                return;
            }
            tokio::time::sleep(STORE_RETRY_DELAY).await;
        }
    });
}

/// Appends `job.finished`, if the session has this very job as running. The start time tells the
/// job from a later one that got its id.
async fn try_record_end(
    journal: &Journal<State>,
    started_at: Time,
    finished: &JobFinished,
) -> Result<(), StoreError> {
    let (commit, ()) = journal.transact(|state| {
        let is_running = state
            .running_jobs()
            .any(|job| job.id == finished.job_id && job.started_at == started_at);
        let mut entries = Vec::new();
        if is_running {
            entries.push(Entry::new(finished.clone()));
        }
        Ok::<_, StoreError>((entries.into(), ()))
    })?;
    commit.wait().await
}
