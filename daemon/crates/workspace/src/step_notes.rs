//! Notes what the commit of a workflow's step does not tell, for a database that is older than the
//! branch. The notes are in the repository, so that they last as long as the branch, but in no ref,
//! so that no push carries them.

use std::io::Write;
use std::path::PathBuf;

use agentd_config::atomic::replace_file;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Branch, MAX_FILE_BYTES};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StepNote {
    Output(Value),
    /// The commit has replaced the history that led to this commit.
    Replaces(String),
    /// The list of a step with `for_each`.
    Items(Vec<Value>),
    /// The commit from which a nested run started.
    Base(String),
}

/// `subject` is the id of the commit, the task or the run that the note is about.
pub async fn write(branch: &Branch, subject: &str, note: &StepNote) -> Result<()> {
    let folder = folder(branch).await?;
    tokio::fs::create_dir_all(&folder).await?;
    // The run's report reads the replaced commits, so git must not drop them.
    if let StepNote::Replaces(former) = note {
        let name = format!("{}/{former}", replaced_refs(branch));
        // A killed git may have left its lock, and only this step writes the ref.
        let git_folder = branch.repository.common_folder().await?;
        _ = tokio::fs::remove_file(git_folder.join(format!("{name}.lock"))).await;
        branch.update_ref(&[&name, former]).await?;
    }
    let file = folder.join(subject);
    let json = serde_json::to_vec(note)?;
    // A command may write in this folder, so a link is replaced and not followed.
    let replace = move || replace_file(&file, 0o600, |new| new.write_all(&json));
    Ok(agentd_exec::blocking(replace).await??)
}

pub async fn read(branch: &Branch, subject: &str) -> Option<StepNote> {
    let file = folder(branch).await.ok()?.join(subject);
    let json = agentd_exec::blocking(move || crate::read::whole(&file, MAX_FILE_BYTES)).await;
    serde_json::from_slice(&json.ok()?.ok()?).ok()
}

pub(crate) async fn forget(branch: &Branch) -> Result<()> {
    let folder = folder(branch).await?;
    // Most branches have no notes.
    if !tokio::fs::try_exists(&folder).await.unwrap_or(false) {
        return Ok(());
    }
    let list = [
        "for-each-ref",
        "--format=%(refname)",
        &replaced_refs(branch),
    ];
    for name in branch.repository.git(list).await?.lines() {
        branch.update_ref(&["-d", name]).await?;
    }
    _ = tokio::fs::remove_dir_all(folder).await;
    Ok(())
}

fn replaced_refs(branch: &Branch) -> String {
    format!("refs/agentd/replaced/{}", branch.name)
}

async fn folder(branch: &Branch) -> Result<PathBuf> {
    let git_folder = branch.repository.common_folder().await?;
    Ok(git_folder.join("agentd-steps").join(&branch.name))
}
