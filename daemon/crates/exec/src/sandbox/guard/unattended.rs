//! Takes back the changes of commands whose end nobody saw, and remembers them for the user.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Guard, RECORDS_FOLDER, record, versions};
use crate::TakenBack;
use crate::sandbox::placeholders;

/// The file that has one [`Notice`] on each line.
const NOTICES_FILE: &str = "notices.jsonl";

#[derive(Serialize, Deserialize)]
struct Notice {
    workspace: PathBuf,
    change: TakenBack,
}

impl Guard {
    /// For a command whose end nobody has waited for. This blocks.
    pub(in crate::sandbox) fn check_if_due(&self) {
        if !self.is_checked.load(Ordering::Relaxed) {
            self.check_unattended();
        }
    }

    /// Takes back what the command has changed, when no session can tell the user. This blocks.
    pub(crate) fn check_unattended(&self) {
        for change in self.check() {
            tracing::warn!("a change was taken back: {change}");
            let workspace = self.search.workspace.clone();
            if let Err(error) = save(&self.folder, &Notice { workspace, change }) {
                tracing::warn!("cannot save the notice of it: {error}");
            }
        }
    }
}

fn save(folder: &Path, notice: &Notice) -> io::Result<()> {
    let path = folder.join(NOTICES_FILE);
    let file = File::options().append(true).create(true).open(path)?;
    record::write_line(&file, notice)
}

/// Checks each guard that has a record in the guards' `folder`. No command may be running. This
/// blocks.
pub(in crate::sandbox) fn check_recorded(folder: &Path) {
    let mut guards = record::load_all(&folder.join(RECORDS_FOLDER));
    for guard in &mut guards {
        // No command outlives the machine, so whatever changed since its start is the user's work.
        guard.ended_by = boot_time().filter(|booted| *booted > guard.began);
        guard.check_unattended();
        placeholders::clear_abandoned(&guard.search.workspace);
    }
    versions::delete_expired(folder);
}

fn boot_time() -> Option<SystemTime> {
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    let seconds = uptime.split_whitespace().next()?.parse().ok()?;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(seconds).ok()?)
}

/// What was taken back unattended in a workspace, and still lies where it was put. This blocks.
pub(in crate::sandbox) fn still_set_aside(folder: &Path, workspace: &Path) -> Vec<TakenBack> {
    let mut notices = current_notices(folder);
    notices.retain(|notice| notice.workspace == workspace);
    notices.into_iter().map(|notice| notice.change).collect()
}

/// Where the versions lie that were taken back unattended, in any workspace. This blocks.
pub(super) fn kept_versions(folder: &Path) -> Vec<PathBuf> {
    let notices = current_notices(folder).into_iter();
    notices.filter_map(|notice| notice.change.kept).collect()
}

fn current_notices(folder: &Path) -> Vec<Notice> {
    let path = folder.join(NOTICES_FILE);
    let Ok(text) = fs::read_to_string(&path) else {
        return Vec::new();
    };
    let is_there = |kept: &PathBuf| kept.symlink_metadata().is_ok();
    let mut notices: Vec<Notice> = text.lines().flat_map(serde_json::from_str).collect();
    notices.retain(|notice| notice.change.kept.as_ref().is_some_and(is_there));
    if notices.is_empty() {
        _ = fs::remove_file(path);
    }
    notices
}
