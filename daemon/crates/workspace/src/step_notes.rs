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
}

pub async fn write(branch: &Branch, commit: &str, note: &StepNote) -> Result<()> {
    let folder = folder(branch).await?;
    tokio::fs::create_dir_all(&folder).await?;
    let file = folder.join(commit);
    let json = serde_json::to_vec(note)?;
    // A command may write in this folder, so a link is replaced and not followed.
    let replace = move || replace_file(&file, 0o600, |new| new.write_all(&json));
    Ok(agentd_exec::blocking(replace).await??)
}

pub async fn read(branch: &Branch, commit: &str) -> Option<StepNote> {
    let file = folder(branch).await.ok()?.join(commit);
    let json = agentd_exec::blocking(move || crate::read::whole(&file, MAX_FILE_BYTES)).await;
    serde_json::from_slice(&json.ok()?.ok()?).ok()
}

pub(crate) async fn forget(branch: &Branch) -> Result<()> {
    // Most branches have no notes.
    _ = tokio::fs::remove_dir_all(folder(branch).await?).await;
    Ok(())
}

async fn folder(branch: &Branch) -> Result<PathBuf> {
    let git_folder = branch.repository.common_folder().await?;
    Ok(git_folder.join("agentd-steps").join(&branch.name))
}
