//! `agentctl backup`: has the daemon copy its databases, the settings and the work into a folder.

use std::path::PathBuf;

use agentd_protocol::backup::{Backup, BackupCreate};
use anyhow::Result;

use crate::ctl::{Ctl, env};
use crate::output::human;

/// Copy the databases, your settings and all unapplied work, without stopping the daemon
///
/// Keys, other secrets, environments and plugins are left out. `agentctl restore` brings a backup
/// back.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl backup
  agentctl backup ~/backups/agentd-monday")]
pub(crate) struct Args {
    /// The folder to write, which must be new or empty [default: a new folder under backups/ in the
    /// data folder]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let folder = args.folder.map(std::path::absolute).transpose()?;
    ctl.print(&BackupCreate::new().path(folder).env(env()), print_backup)
        .await
}

fn print_backup(backup: &Backup) {
    for warning in &backup.warnings {
        warn!("{warning}");
    }
    let size = human::amount(backup.bytes);
    say!("Backed up {size}B to {}.", human::path(&backup.path));
}
