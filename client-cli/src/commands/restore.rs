//! `agentctl restore`: stops the daemon, has `agentd` restore a backup, and starts the daemon again.

use std::path::PathBuf;

use agentd_protocol::backup::BackupRestored;
use agentd_protocol::daemon::DaemonStop;
use anyhow::{Context, Result};

use crate::ctl::Ctl;
use crate::launch;
use crate::output::human;

/// Bring a backup back; what it replaces is kept
///
/// The daemon is stopped meanwhile. Your present databases move to a folder that you can restore in
/// turn. Of settings, branches and worktrees, only what you lack comes back. Tasks that have landed
/// since the backup are not repeated, and other work that was open waits until you resume it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl restore ~/backups/agentd-monday")]
pub(crate) struct Args {
    /// The folder that `agentctl backup` wrote
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let paths = &ctl.paths;
    let folder = std::path::absolute(args.folder)?;
    let restore = ["--restore".as_ref(), folder.as_os_str()];
    launch::run_program(&[&restore[..], &["--check".as_ref()]].concat()).await?;

    // Connecting would have a service manager start a daemon that is not running.
    if launch::daemon_exists(paths)
        && let Some((client, _)) = launch::find(paths).await?
    {
        launch::stop(paths, &client, DaemonStop::new()).await?;
    }
    let no_new_daemon = launch::lock_data_folder(paths).await?;
    let report = launch::run_program(&restore).await?;
    drop(no_new_daemon);

    ctl.print_result(serde_json::from_slice(&report)?, |report| {
        print_restored(report, &human::path(&folder).to_string());
    })?;
    let started = launch::start(paths).await;
    started.map(drop).context("the backup is restored")
}

fn print_restored(report: &BackupRestored, backup: &str) {
    say!("Restored {backup}.");
    if let Some(replaced) = &report.replaced {
        let replaced = human::path(replaced);
        say!("What it replaced is in {replaced}, which you can restore in turn.");
    }
    for note in &report.notes {
        say!("{note}");
    }
    for warning in &report.warnings {
        warn!("{warning}");
    }
}
