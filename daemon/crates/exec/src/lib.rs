//! Starts programs, confines them in a sandbox, and sees to it that none outlives the daemon.
//!
//! [`Exec`] is the entry point. Each program gets a mark in its environment (`mark.rs`), by which
//! the daemon finds all that the program started, even after a crash.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod blocking;
mod capture;
mod child;
mod cleanup;
mod credentials;
mod environ;
mod escapes;
mod exit;
mod folders;
mod git;
mod git_settings;
mod grant;
mod heap;
mod launch;
mod links;
mod loopback;
mod mark;
mod members;
mod process;
mod procfs;
pub mod protected;
mod report;
mod repository;
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
mod secret_names;
mod shell;
mod spawn;
mod taken_back;
mod terminal;
mod text;
mod view;
mod worktree_view;
mod write_counter;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agentd_protocol::id::SessionId;
use agentd_protocol::{Env, Paths};

pub use self::blocking::{blocking, task_failed};
pub use self::capture::Capture;
pub use self::credentials::credential_places;
pub use self::escapes::without_escapes;
pub use self::exit::Exit;
pub use self::folders::remove_tree;
use self::folders::{DAY, SharedFolders};
pub use self::git::{gh, git, git_env, with_git_env};
pub use self::grant::{Abilities, AgentRights, Confinement, Grant, Sandbox};
pub use self::heap::return_free_memory;
pub use self::launch::NoFolder;
pub use self::links::is_direct;
pub use self::loopback::{ListeningSocket, Loopback, SocketTables};
use self::mark::Mark;
pub use self::process::Process;
pub use self::sandbox::MountedLayers;
pub use self::sandbox::Visibility;
use self::sandbox::{Sandboxes, placeholders};
pub use self::secret_names::has_secret_name;
pub use self::shell::{Shell, Streams};
pub use self::spawn::{Finished, Piped, Spawn};
pub use self::taken_back::{ProtectedFiles, TakenBack};
pub use self::terminal::Keyboard;
pub use self::text::TextPipe;
pub use self::view::{FileView, TEMPORARY_FOLDERS};
pub use self::worktree_view::{Layer, WorktreeView};
pub use self::write_counter::WriteCounter;

/// How long processes get between SIGTERM and SIGKILL while the daemon starts or stops.
const SHORT_GRACE: Duration = Duration::from_millis(500);

/// How long a session's outputs are kept after their last use.
const OUTPUT_LIFETIME: Duration = DAY.saturating_mul(7);

/// The daemon's way to run programs. Cheap to clone.
#[derive(Clone)]
pub struct Exec(Arc<Inner>);

struct Inner {
    /// The mark that every process of this daemon carries.
    mark: &'static Mark,
    /// A file that exists from start-up until all processes have been ended. If it is missing at
    /// the next start, the daemon stopped cleanly and there are no survivors to search for.
    running_file: PathBuf,
    is_closing: AtomicBool,
    sandboxes: Sandboxes,
    /// For each session, a folder for its long outputs and job logs.
    outputs: Arc<SharedFolders<PathBuf>>,
}

impl Exec {
    pub fn new(paths: &Paths) -> Self {
        Self(Arc::new(Inner {
            mark: Mark::of_daemon(&paths.data),
            running_file: paths.data.join("agentd.running"),
            is_closing: AtomicBool::new(false),
            sandboxes: Sandboxes::new(paths),
            outputs: SharedFolders::new(paths.cache.join("output"), OUTPUT_LIFETIME),
        }))
    }

    /// Starts a program with pipes on its standard streams. Keep reading `stderr`, or the program
    /// will block.
    pub async fn spawn(&self, spawn: Spawn) -> io::Result<Piped> {
        let exec = self.clone();
        let start = move || {
            let mounts = match &spawn.worktree {
                Some(worktree) => exec.0.sandboxes.prepare_layers(worktree)?,
                None => None,
            };
            Piped::start(spawn, mounts)
        };
        tokio::task::spawn_blocking(start).await?
    }

    /// Runs a program to its end, or until the timeout, with `input` on its standard input.
    /// Dropping the future ends the program.
    pub async fn run(&self, spawn: Spawn, input: &[u8], timeout: Duration) -> io::Result<Finished> {
        self.spawn(spawn).await?.finish(input, timeout).await
    }

    /// Starts one of the model's commands in bash. Without a `sandbox` the command
    /// runs on the host as it is. With an unconfined one it gets only its worktree's mounts.
    /// The sandbox is worked out at once, and the command starts only when `may_start` has succeeded.
    pub async fn shell(
        &self,
        command: &str,
        cwd: PathBuf,
        mut env: Env,
        sandbox: Option<Sandbox>,
        streams: Streams,
        may_start: impl Future<Output = io::Result<()>> + Send + 'static,
    ) -> io::Result<Shell> {
        let exec = self.clone();
        let command = command.to_owned();
        let start = move || {
            let prepared = match sandbox {
                Some(sandbox) if sandbox.grant.unconfined => match &sandbox.worktree {
                    Some(worktree) => exec.0.sandboxes.prepare_unconfined(worktree, &mut env)?,
                    None => None,
                },
                Some(sandbox) => {
                    let outputs = exec.output_folder(&sandbox.session);
                    Some(exec.0.sandboxes.prepare(&sandbox, &outputs, &mut env)?)
                }
                None => None,
            };
            tokio::runtime::Handle::current().block_on(may_start)?;
            if prepared.is_none() {
                placeholders::clear_around(&cwd);
            }
            Shell::start(command, cwd, env, prepared, streams)
        };
        tokio::task::spawn_blocking(start).await?
    }

    /// Starts a program in a sandbox, with pipes on its standard streams.
    pub async fn spawn_confined(
        &self,
        mut spawn: Spawn,
        sandbox: Sandbox,
    ) -> io::Result<(Piped, ProtectedFiles)> {
        let exec = self.clone();
        let start = move || {
            let outputs = exec.output_folder(&sandbox.session);
            let prepared = exec
                .0
                .sandboxes
                .prepare(&sandbox, &outputs, &mut spawn.env)?;
            shell::set_unattended(&mut spawn.env, &spawn.cwd);
            spawn.is_agent = sandbox.agent.is_some();
            let protected = ProtectedFiles(prepared.guard());
            Ok((Piped::start(spawn, Some(prepared))?, protected))
        };
        tokio::task::spawn_blocking(start).await?
    }

    /// Clears away what was kept in the workspace for a session's next command. Call it when the
    /// session's turn ends or has to wait.
    pub async fn tidy_up_after(&self, session: &SessionId) {
        if placeholders::may_be_kept_for(session) {
            let session = session.clone();
            _ = tokio::task::spawn_blocking(move || placeholders::release(&session)).await;
        }
    }

    /// Clears away what a killed daemon had kept for the next command of a turn in `cwd`.
    pub async fn tidy_up_after_crash(&self, cwd: PathBuf) {
        _ = tokio::task::spawn_blocking(move || placeholders::clear_abandoned(&cwd)).await;
    }

    /// The loopback that a session's sandboxed commands share. This blocks, and fails on a machine
    /// without namespaces.
    pub fn loopback(&self, session: &SessionId) -> io::Result<Loopback> {
        self.0.sandboxes.network(session).map(Loopback)
    }

    /// Whether a worktree can be mounted over this checkout. This blocks.
    pub fn can_cover(&self, checkout: &Path) -> bool {
        self.0.sandboxes.can_cover(checkout)
    }

    /// Mounts a worktree's layers for as long as the result is held. Returns `None` if the worktree
    /// has none. This blocks.
    pub fn mount_layers(&self, worktree: &WorktreeView) -> io::Result<Option<Arc<MountedLayers>>> {
        self.0.sandboxes.mount_layers(worktree)
    }

    /// Where the folder is that a session's sandbox shows as `/tmp`. It need not exist.
    pub fn temporary_folder(&self, session: &SessionId) -> PathBuf {
        self.0.sandboxes.temporary_folder(session)
    }

    /// How far this machine lets commands be confined.
    pub fn confinement(&self) -> Confinement {
        self.abilities().confinement
    }

    /// What this machine's kernel offers for a sandbox. The first call probes the kernel, which
    /// takes under a millisecond.
    pub fn abilities(&self) -> &Abilities {
        self.0.sandboxes.abilities()
    }

    /// Where a session's long outputs and job logs are.
    pub fn output_folder(&self, session: &SessionId) -> PathBuf {
        self.0.outputs.path(session.as_str())
    }

    /// Creates a session's output folder, which does not expire while the result is held. This
    /// blocks.
    pub fn use_output_folder(&self, session: &SessionId) -> io::Result<Arc<PathBuf>> {
        self.0.outputs.get(session.as_str(), |folder| {
            folders::create_or_touch(&folder).map(|()| folder)
        })
    }

    /// Deletes a session's outputs and temporary files.
    pub async fn forget(&self, session: &SessionId) {
        let exec = self.clone();
        let session = session.clone();
        let delete = move || {
            exec.0.outputs.delete(session.as_str());
            exec.0.sandboxes.forget(&session);
        };
        let _ = tokio::task::spawn_blocking(delete).await;
    }

    /// Ends what earlier daemons of this home left running, and takes back their commands' changes
    /// to protected files. Call it at start-up, holding the instance lock.
    pub async fn end_survivors(&self) {
        let created = tokio::fs::File::create_new(&self.0.running_file).await;
        let stopped_cleanly = created.is_ok();
        if stopped_cleanly {
            return;
        }

        let this_run = self.0.mark;
        let any_run = this_run.of_any_run();
        let is_survivor = move |pid| any_run.is_on(pid) && !this_run.is_on(pid);
        let count = cleanup::end_all(is_survivor, SHORT_GRACE).await;
        if count > 0 {
            tracing::info!("ended {count} processes that the last daemon left running");
        }
        self.take_back_unchecked().await;
    }

    /// Ends every process that this daemon started. Call it last when stopping.
    pub async fn close(&self) {
        self.0.is_closing.store(true, Ordering::Relaxed);
        let this_run = self.0.mark;
        cleanup::end_all(move |pid| this_run.is_on(pid), SHORT_GRACE).await;
        self.take_back_unchecked().await;
        _ = tokio::task::spawn_blocking(placeholders::clear_all).await;
        let _ = tokio::fs::remove_file(&self.0.running_file).await;
    }

    async fn take_back_unchecked(&self) {
        let exec = self.clone();
        let _ = tokio::task::spawn_blocking(move || exec.0.sandboxes.take_back_unchecked()).await;
    }

    /// The changes in a workspace that were taken back when no session could tell the user, and whose
    /// versions the user has not yet moved or deleted.
    pub async fn still_set_aside(&self, workspace: PathBuf) -> Vec<TakenBack> {
        let exec = self.clone();
        let read = move || exec.0.sandboxes.still_set_aside(&workspace);
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }

    /// Whether a process that ends now may have been ended by [`Self::close`].
    pub fn is_closing(&self) -> bool {
        self.0.is_closing.load(Ordering::Relaxed)
    }
}
