//! The agentd daemon: its sessions, tools, tasks, workflows and schedules, and the RPC server.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod access;
mod app;
mod backup;
mod context;
mod earlier_use;
mod extensions;
mod external_agents;
mod json_schema;
mod manifests;
mod memory;
mod notices;
mod propose;
mod review;
mod routing;
mod rpc;
mod schedules;
mod secrets;
mod session;
mod surroundings;
mod tasks;
mod tools;
mod trial;
mod worker;
mod workflows;

use std::path::Path;
use std::time::Duration;

use agentd_config::Config;
use agentd_protocol::Paths;
use agentd_protocol::backup::BackupRestored;
use anyhow::Context;

use crate::app::Instance;
pub use crate::tools::files::pdf::serve as serve_pdf;
pub use crate::workflows::serve_template;

/// The fewest and the most threads that run async tasks. The daemon mostly waits, so a few are
/// enough on any machine.
const MIN_THREADS: usize = 2;
const MAX_THREADS: usize = 4;
/// Without optimisation, each async function has several copies of the futures that it awaits on the
/// stack.
const STACK_FACTOR: usize = if cfg!(debug_assertions) { 4 } else { 1 };
/// The pause before the daemon exits, which lets the response to `daemon/stop` reach its client.
const EXIT_DELAY: Duration = Duration::from_millis(20);

/// Runs the daemon in the foreground until it is stopped.
pub fn serve(paths: Paths, config: Config, level: tracing::Level) -> anyhow::Result<()> {
    let mut instance = Instance::claim(&paths)?;
    backup::finish(&paths).context("cannot finish a restore that was interrupted")?;
    app::logging::start(&paths, level);
    app::process::prepare();

    let cores = std::thread::available_parallelism().map_or(MIN_THREADS, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.clamp(MIN_THREADS, MAX_THREADS))
        .thread_stack_size(agentd_core::STACK_BYTES * STACK_FACTOR)
        .enable_all()
        .build()?;
    let result = runtime.block_on(app::run(paths, config, &mut instance));

    std::thread::sleep(EXIT_DELAY);
    // Dropping the runtime would wait for blocking work, such as a scan of a large project.
    runtime.shutdown_background();
    result
}

/// Fails unless [`restore`] would accept this folder. A daemon may be running.
pub fn check_backup(folder: &Path) -> anyhow::Result<()> {
    tokio::runtime::Runtime::new()?.block_on(backup::check(folder))
}

/// Brings back the backup in `folder`. Fails if a daemon is running.
pub fn restore(paths: &Paths, folder: &Path) -> anyhow::Result<BackupRestored> {
    let _instance = Instance::claim(paths)?;
    backup::finish(paths).context("cannot finish a restore that was interrupted")?;
    tokio::runtime::Runtime::new()?.block_on(backup::restore(paths, folder))
}
