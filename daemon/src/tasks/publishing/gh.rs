//! Reads from GitHub through the user's `gh`, with the run's environment.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_text::headline;

const TIMEOUT: Duration = Duration::from_secs(120);
/// The status with which `gh` says that nobody is logged in.
const NO_LOGIN: i32 = 4;

pub(in crate::tasks) struct Gh {
    folder: PathBuf,
    /// As `HOST/OWNER/NAME`. If it is empty, `gh` chooses by the folder's remotes.
    repository: String,
}

#[derive(Debug, thiserror::Error)]
pub(in crate::tasks) enum GhError {
    #[error("gh is not installed")]
    Missing,
    #[error("gh is not logged in: run `gh auth login`, and then `agentctl workflow resume`")]
    NoLogin,
    #[error("GitHub's rate limit is reached: run `agentctl workflow resume` in a while")]
    RateLimited,
    #[error("no remote of this project is on a GitHub host that gh is logged in to")]
    NotGitHub,
    #[error("GitHub has no such thing, or hides it from you: {0}")]
    NotFound(String),
    #[error("gh failed: {0}")]
    Other(String),
}

impl Gh {
    pub(in crate::tasks) fn new(folder: &Path) -> Self {
        Self::for_repository(folder, "")
    }

    pub(in crate::tasks) fn for_repository(folder: &Path, repository: &str) -> Self {
        Self {
            folder: folder.to_owned(),
            repository: repository.to_owned(),
        }
    }

    /// Returns what `gh` prints, without white space at the ends.
    pub(in crate::tasks) async fn run<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Result<String, GhError> {
        let mut gh = agentd_exec::gh(&self.folder);
        gh.args(arguments).kill_on_drop(true);
        if !self.repository.is_empty() {
            gh.env("GH_REPO", &self.repository);
        }
        // `gh api` takes the repository from that variable, and not its host.
        if let [host, _, _] = self.repository.split('/').collect::<Vec<_>>()[..] {
            gh.env("GH_HOST", host);
        }
        let output = match tokio::time::timeout(TIMEOUT, gh.output()).await {
            Ok(Ok(output)) => output,
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => return Err(GhError::Missing),
            Ok(Err(error)) => return Err(GhError::Other(error.to_string())),
            Err(_) => {
                let reason = format!("it did not answer within {} s", TIMEOUT.as_secs());
                return Err(GhError::Other(reason));
            }
        };
        match output.status.code() {
            Some(0) => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            Some(NO_LOGIN) => Err(GhError::NoLogin),
            _ => Err(GhError::read(&String::from_utf8_lossy(&output.stderr))),
        }
    }
}

impl GhError {
    /// `gh` exits with 1 for all of these, so only its message tells them apart.
    fn read(message: &str) -> Self {
        let first_line = headline(message, 300);
        if message.contains("known GitHub host") {
            Self::NotGitHub
        } else if message.to_lowercase().contains("rate limit") {
            Self::RateLimited
        } else if message.contains("HTTP 401") || message.contains("gh auth login") {
            Self::NoLogin
        } else if message.contains("HTTP 404") || message.contains("Could not resolve to") {
            Self::NotFound(first_line)
        } else {
            Self::Other(first_line)
        }
    }
}

impl From<GhError> for String {
    fn from(error: GhError) -> Self {
        error.to_string()
    }
}
