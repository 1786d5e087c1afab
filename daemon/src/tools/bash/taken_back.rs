//! Tells the model and the user which changes to protected files were taken back.

use std::path::PathBuf;

use agentd_exec::{Exec, Process, ProtectedFiles, TakenBack};
use agentd_protocol::daemon::{Finding, Health};
use agentd_protocol::session::Warning;

use super::hint::NEEDS_PROTECTED;
use crate::tools::Scope;

/// The most changes that a note names.
const MAX_NAMED_CHANGES: usize = 5;
/// A job is stopped once changes were taken back this often, since they keep coming back.
const MAX_TIMES_FOR_JOB: usize = 10;

/// Takes back an ended command's changes to protected files. If there were any, warns the user, whose
/// changes they may have been, and returns a note for the model.
pub(crate) async fn take_back(files: ProtectedFiles, exec: &Exec, scope: &Scope) -> Option<String> {
    if exec.is_closing() {
        files.take_back_unattended().await;
        return None;
    }
    let changes = files.take_back_changes().await;
    if changes.is_empty() {
        return None;
    }
    scope.append(Warning::new(for_user(&changes)));
    Some(for_model(&changes))
}

/// Guards the protected files while a job runs, and adds the notes for the model to `notes`. Returns
/// only if the job must be stopped.
pub(crate) async fn guard_job(
    files: &ProtectedFiles,
    process: &Process,
    scope: &Scope,
    notes: &mut Vec<String>,
) {
    let take_back = async {
        for _ in 0..MAX_TIMES_FOR_JOB {
            let changes = files.take_back_next(process).await;
            scope.append(Warning::new(format!(
                "{} A job is still running, so first stop the job, or run `git add` with the move.",
                for_user(&changes)
            )));
            notes.push(for_model(&changes));
        }
    };
    tokio::select! {
        never = files.keep_mounts(process) => match never {},
        () = take_back => {}
    }
    notes.dedup();
    notes.push("the job was stopped, because protected files kept changing".to_owned());
}

fn for_model(changes: &[TakenBack]) -> String {
    let named = changes.iter().take(MAX_NAMED_CHANGES);
    let mut list: Vec<String> = named.map(ToString::to_string).collect();
    if changes.len() > MAX_NAMED_CHANGES {
        list.push(format!("{} more", changes.len() - MAX_NAMED_CHANGES));
    }
    let list = list.join(", ");
    format!("changes were taken back: {list}; {NEEDS_PROTECTED}")
}

/// Warns of what was taken back in a workspace while the daemon stopped or started.
pub(crate) async fn set_aside_findings(exec: Exec, workspace: PathBuf) -> Vec<Finding> {
    let changes = exec.still_set_aside(workspace).await;
    if changes.is_empty() {
        return Vec::new();
    }
    let message = format!("{} Otherwise, delete it.", for_user(&changes));
    vec![Finding::new("protected", Health::Warning, message)]
}

fn for_user(changes: &[TakenBack]) -> String {
    let list: Vec<String> = changes.iter().map(ToString::to_string).collect();
    format!(
        "Protected files changed while a command ran, and the changes were taken back: {}. If a \
         change was yours, move its version back within 30 days.",
        list.join(", ")
    )
}
