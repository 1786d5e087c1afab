//! Jobs: commands that run in the background and outlive their turn.
//!
//! The start and the end of a job are events of its session. This module keeps what is needed only
//! while a job runs: its process, its latest output and the way to stop it.

mod logs;
mod monitor;
mod network;
mod redactor;
mod terminal;
mod tools;
mod transcript;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use agentd_core::{Entry, State};
use agentd_exec::{Capture, Exec, Shell};
use agentd_protocol::id::{JobId, SessionId};
use agentd_protocol::job::{ForwardedPort, Job, JobStarted, JobStatus};
use agentd_text::head;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::monitor::Monitor;
use self::network::LookRequest;
use self::terminal::Terminal;
pub(crate) use self::terminal::{JobInput, Rights};
pub(crate) use self::tools::{JobOutput, JobStop};
pub(crate) use self::transcript::Transcript;
use super::network::{CommandNetwork, ConnectionLog};
use super::{Scope, ToolError};

/// The most jobs that one session may have running.
const MAX_RUNNING: usize = 32;
/// How long the processes that a shell leaves behind get to end by themselves. The `tee` in
/// `> >(tee log)` is such a process.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// The most leftover processes that a note names.
const MAX_NAMED_PROCESSES: usize = 5;

/// The jobs that run in this daemon, of all sessions. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Jobs {
    exec: Exec,
    running: Arc<Mutex<BTreeMap<JobId, Arc<RunningJob>>>>,
}

struct RunningJob {
    job: Job,
    output: watch::Receiver<Capture>,
    /// How many bytes of the output the model has been sent.
    seen: AtomicU64,
    /// `None` for a job that has no proxy, because it has the host's network or none at all.
    connections: Option<Arc<ConnectionLog>>,
    ports: Mutex<Vec<ForwardedPort>>,
    terminal: Option<Terminal>,
    look_requests: mpsc::Sender<LookRequest>,
    /// Cancelling this token stops the job.
    stop: CancellationToken,
    /// Fires once `job.finished` is in the session's state.
    ended: CancellationToken,
}

/// A command's shell, with the network that must last as long as its processes do.
pub(super) struct StartedCommand {
    pub(super) shell: Shell,
    pub(super) network: Option<CommandNetwork>,
    /// Set if the shell has a terminal.
    pub(super) rights: Option<Rights>,
}

/// How a job came about.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The model asked for a background command.
    Requested,
    /// A command left processes running when its shell exited.
    Leftover,
}

impl Jobs {
    pub(crate) fn new(exec: &Exec) -> Self {
        Self {
            exec: exec.clone(),
            running: Arc::default(),
        }
    }

    /// Returns the running jobs of all sessions, oldest first.
    pub(crate) fn running(&self) -> Vec<Job> {
        let mut jobs: Vec<Job> = self
            .running
            .lock()
            .values()
            .map(|running| running.job.clone().ports(running.ports.lock().clone()))
            .collect();
        jobs.sort_by_key(|job| job.started_at.unix_millis());
        jobs
    }

    /// Stops a job if it is running, and waits until its session has recorded the end.
    pub(crate) async fn stop(&self, job: &Job) {
        if let Some(running) = self.find(job) {
            running.stop.cancel();
            running.ended.cancelled().await;
        }
    }

    /// Stops a session's jobs, and deletes the session's logs and temporary files.
    pub(crate) async fn forget(&self, session: &SessionId) {
        let mut jobs = self.running();
        jobs.retain(|job| job.session_id == *session);
        join_all(jobs.iter().map(|job| self.stop(job))).await;
        self.exec.forget(session).await;
    }

    /// Fails if the session may not start another job.
    pub(super) fn check_limit(&self, scope: &Scope) -> Result<(), ToolError> {
        if scope.journal.read(|state| state.running_jobs().count()) < MAX_RUNNING {
            return Ok(());
        }
        Err(ToolError(format!(
            "{MAX_RUNNING} jobs are running, which is the limit. End one with job_stop."
        )))
    }

    /// Makes a job of a shell that has just been started.
    pub(super) fn start(&self, started: StartedCommand, command: &str, scope: &Scope) -> JobId {
        self.add(started, command, scope, Kind::Requested)
    }

    /// Records the last output of a shell that has exited. If the shell left processes running,
    /// they become a job, and the returned note tells the model so.
    pub(super) async fn finish_shell(
        &self,
        mut started: StartedCommand,
        transcript: &mut Transcript,
        command: &str,
        scope: &Scope,
    ) -> Option<String> {
        let shell = &mut started.shell;
        let mut leftovers = shell.process.descendants().await;
        if !leftovers.is_empty() {
            let grace = tokio::time::timeout(LEFTOVER_GRACE, shell.process.wait_for_descendants());
            let _ = transcript.record_until(&mut shell.output, grace).await;
            leftovers = shell.process.descendants().await;
        }
        transcript.record(&shell.output.written()).await;
        if leftovers.is_empty() {
            shell.process.release();
            return None;
        }

        let names: Vec<String> = leftovers
            .iter()
            .take(MAX_NAMED_PROCESSES)
            .map(|process| format!("{} (pid {})", process.name, process.pid))
            .collect();
        let names = names.join(", ");
        if self.check_limit(scope).is_err() {
            shell.process.stop().await;
            return Some(format!(
                "ended {names}, since {MAX_RUNNING} jobs are running already"
            ));
        }
        let id = self.add(started, command, scope, Kind::Leftover);
        Some(format!(
            "still running as job {id}: {names}; see job_output {{job}} and job_stop {{job}}"
        ))
    }

    fn find(&self, job: &Job) -> Option<Arc<RunningJob>> {
        let running = self.running.lock().get(&job.job_id).cloned()?;
        // A fork has the jobs of its origin in its history, but they are not its own.
        (running.job.session_id == job.session_id).then_some(running)
    }

    /// Records the start of a job, and spawns the task that watches it.
    fn add(&self, mut started: StartedCommand, command: &str, scope: &Scope, kind: Kind) -> JobId {
        // The lock makes choosing the id and recording it one step.
        let mut jobs = self.running.lock();
        let session = &scope.session_id;
        let id = scope.journal.read(|state| next_id(session, state));
        let entry = Entry::new(JobStarted::new(&id, command).leftover(kind == Kind::Leftover));
        let transcript = Transcript::of_job(&self.exec, scope, &id);
        let (look_requests, look_receiver) = mpsc::channel(1);
        let terminal = started.shell.keyboard.take().zip(started.rights.take());
        let running = Arc::new(RunningJob {
            job: Job::new(&id, session, command, JobStatus::Running, entry.at),
            output: transcript.subscribe(),
            seen: AtomicU64::new(0),
            connections: started.network.as_ref().map(|network| network.log.clone()),
            ports: Mutex::default(),
            terminal: terminal.map(|(keyboard, rights)| Terminal { keyboard, rights }),
            look_requests,
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
        });

        let commit = scope.journal.append(entry);
        let stop = running.stop.clone();
        tokio::spawn(async move {
            // Nobody could find a job that a full disk kept out of the log, so it is stopped.
            if commit.join().await.is_err() {
                stop.cancel();
            }
        });

        if let Some(watched) = &scope.watched {
            watched.watch.job_started();
        }
        jobs.insert(id.clone(), running.clone());
        let monitor = Monitor {
            jobs: self.clone(),
            running,
            transcript,
            scope: scope.clone(),
            kind,
        };
        tokio::spawn(monitor.run(started, look_receiver));
        id
    }

    fn remove(&self, running: &Arc<RunningJob>) {
        // The id of a job that never reached the log may belong to another job by now.
        self.running
            .lock()
            .retain(|_, other| !Arc::ptr_eq(other, running));
    }

    /// Returns the path of the file that holds a job's output.
    fn log_path(&self, job: &Job) -> PathBuf {
        let folder = self.exec.output_folder(&job.session_id);
        folder.join(transcript::log_name(&job.job_id))
    }
}

impl RunningJob {
    /// What the model has not been told yet of the job's connections that failed.
    fn take_network_notes(&self) -> Vec<String> {
        let log = self.connections.as_ref();
        log.map(|log| log.take_notes()).unwrap_or_default()
    }
}

/// Converts a job in a session's state to the form that clients see.
pub(crate) fn describe(session: &SessionId, job: &agentd_core::Job) -> Job {
    Job::new(&job.id, session, &job.command, job.status, job.started_at)
        .exit_code(job.exit_code)
        .ports(job.ports.clone())
}

/// Returns the part of a job's id that is the start of its session's id.
pub(crate) fn session_prefix(id: &JobId) -> Option<&str> {
    let (prefix, _number) = id.as_str().rsplit_once('-')?;
    (!prefix.is_empty()).then_some(prefix)
}

/// Returns the id of a session's next job, such as `3fa85f64-2`. It starts like the session's id,
/// so that the id alone leads to the job.
fn next_id(session: &SessionId, state: &State) -> JobId {
    let last_number = state.jobs.iter().filter_map(|job| number(&job.id)).max();
    let next_number = last_number.unwrap_or(0).saturating_add(1);
    format!("{}-{next_number}", head(session.as_str(), 8)).into()
}

fn number(id: &JobId) -> Option<u64> {
    let (_prefix, number) = id.as_str().rsplit_once('-')?;
    number.parse().ok()
}
