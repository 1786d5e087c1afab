//! Makes the values in a project's secret files known to the daemon, so that they are redacted.
//!
//! `scan` finds the files, `parse` picks the secrets among their values, and `committed` drops those
//! that the repository itself shows to be ordinary.

mod committed;
pub(crate) mod evident;
mod parse;
mod scan;

use std::path::{Path, PathBuf};

use agentd_config::Project;
use agentd_config::secret::{self, Secret};
use agentd_policy::Secrets;
use tokio::task::spawn_blocking;

use self::committed::Candidate;
pub(crate) use self::committed::looks_typed;
pub use self::scan::Freshness;

/// The user's logins that commands tend to print, from the home folder.
const HOME_FILES: [&str; 10] = [
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".git-credentials",
    ".gitconfig",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
];

/// The places that hold the secrets of one project.
#[derive(Clone)]
pub struct SecretSources {
    /// The folder in which the work is done.
    root: PathBuf,
    /// The user's own checkout, which differs from `root` for a worktree.
    checkout: PathBuf,
    /// Further files to read, whatever their names.
    files: Vec<PathBuf>,
    is_git: bool,
}

impl SecretSources {
    pub fn new(project: &Project) -> Self {
        Self {
            root: project.root.clone(),
            checkout: project.root.clone(),
            files: vec![project.main_root.join(".git/config")],
            is_git: project.is_git,
        }
    }

    /// For a worktree, which lacks the secret files of the checkout that it was made from.
    #[must_use]
    pub fn made_from(mut self, checkout: &Path) -> Self {
        checkout.clone_into(&mut self.checkout);
        self
    }

    #[must_use]
    pub fn with_home(mut self, home: &Path) -> Self {
        self.files.extend(HOME_FILES.map(|name| home.join(name)));
        self
    }

    /// Adds those of these paths that are named like secret files, wherever they lie.
    #[must_use]
    pub fn with_files(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let is_secret = |path: &PathBuf| crate::secret_files::is_named_like_secret(path);
        self.files.extend(paths.into_iter().filter(is_secret));
        self
    }

    /// Reads the files that are new or have changed, and returns all that the daemon knows.
    pub async fn learn(&self, freshness: Freshness) -> Secrets {
        let Self {
            root,
            checkout,
            files,
            ..
        } = self.clone();
        let find = move || {
            let mut candidates = scan::candidates(&checkout, files, freshness);
            if root != checkout {
                candidates.extend(scan::candidates(&root, Vec::new(), freshness));
            }
            candidates
        };
        self.admit(spawn_blocking(find).await.unwrap_or_default())
            .await
    }

    /// Learns the secrets that a text gives away by their form, apart from those that `is_exempt`.
    /// Returns all that the daemon knows.
    pub async fn overhear(&self, text: &str, is_exempt: impl Fn(&Secret) -> bool) -> Secrets {
        let mut candidates = Vec::new();
        for secret in secret::in_text(text) {
            if !Secrets::is_known(&secret) && !is_exempt(&secret) {
                candidates.push(Candidate { secret, file: None });
            }
        }
        if self.is_git && !candidates.is_empty() {
            candidates = Box::pin(committed::without_fixtures(&self.root, candidates)).await;
        }
        self.admit(candidates).await
    }

    async fn admit(&self, candidates: Vec<Candidate>) -> Secrets {
        if self.is_git && !candidates.is_empty() {
            // This is rare, and would make the future of every step larger.
            let sorting = Box::pin(committed::without_committed(&self.checkout, candidates));
            Secrets::remember(sorting.await)
        } else {
            Secrets::remember(candidates.into_iter().map(|it| it.secret))
        }
    }
}
