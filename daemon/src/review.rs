//! What the reviews of runs and of sessions share: finding a file among the changes, and making its
//! diff fit to leave the machine.

use std::path::Path;

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_policy::Policy;
use agentd_protocol::changes::FileDiff;
use agentd_workspace::diff::review::{Content, Discretion, FileChange};

/// Which file's diff is wanted, and with how many unchanged lines.
pub(crate) struct FileQuery {
    pub(crate) file_id: String,
    pub(crate) context: Option<u32>,
}

impl FileQuery {
    pub(crate) fn find(&self, files: Vec<FileChange>) -> Result<FileChange, ApiError> {
        let file = files.into_iter().find(|file| file.id() == self.file_id);
        file.ok_or_else(|| {
            ApiError::conflict("no changed file has this id; it may have changed again since")
        })
    }
}

/// Returns the diff of a file in the project that `cwd` belongs to.
pub(crate) async fn show(
    config: &Config,
    cwd: &Path,
    file: FileChange,
    contents: [Content; 2],
    query: FileQuery,
) -> Result<FileDiff, ApiError> {
    let project = config.project(cwd).await;
    let discretion = Discretion {
        policy: Policy::of_project(&project, config.paths()),
        secrets: crate::secrets::learn(&project, None).await.with_evident(),
    };
    agentd_exec::blocking(move || file.diff(&contents, query.context, &discretion)).await
}
