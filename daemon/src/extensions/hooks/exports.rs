//! Keeps the variables that a session's SessionStart hooks export for its commands.
//!
//! The hooks write shell text to a file. That text is run once, and only the variables that it sets
//! are kept. They may be secret, so they are in an owner-only file and never in the log.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_config::write_atomic;
use agentd_exec::{Exec, Spawn, blocking};
use agentd_protocol::id::SessionId;
use agentd_protocol::{Env, Paths};
use anyhow::ensure;

/// The variables that name the file to a hook.
pub(super) const FILE_VARIABLES: [&str; 2] = ["CLAUDE_ENV_FILE", "AGENTD_ENV_FILE"];
/// The variables that a shell sets by itself.
const SHELL_VARIABLES: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];
const TIMEOUT: Duration = Duration::from_secs(60);

/// The exported variables of all sessions. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Exports {
    folder: PathBuf,
}

impl Exports {
    pub(crate) fn new(paths: &Paths) -> Self {
        Self {
            folder: paths.data.join("hook-env"),
        }
    }

    /// Returns what the session's hooks have exported.
    pub(crate) async fn of(&self, session: &SessionId) -> Env {
        let json = tokio::fs::read(self.variables_file(session)).await;
        serde_json::from_slice(&json.unwrap_or_default()).unwrap_or_default()
    }

    /// Creates the empty file that the hooks are given.
    pub(crate) async fn begin(&self, session: &SessionId) -> anyhow::Result<PathBuf> {
        let folder = self.folder.clone();
        let script = self.script_file(session);
        let create = move || {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            fs::write(&script, "").map(|()| script)
        };
        Ok(blocking(create).await??)
    }

    /// Runs what the hooks have written, in the session's folder and environment, and keeps the
    /// variables that it sets.
    pub(crate) async fn collect(
        &self,
        session: &SessionId,
        exec: &Exec,
        cwd: &Path,
        env: &Env,
    ) -> anyhow::Result<()> {
        let script = self.script_file(session);
        if tokio::fs::metadata(&script).await?.len() == 0 {
            return Ok(tokio::fs::remove_file(&script).await?);
        }

        // The file's text is replaced by the variables that it leaves.
        let command = r#"set -a; . "$0"; command -p env -0 > "$0""#;
        let spawn = Spawn::shell(command, cwd, env).args([&script]);
        let finished = exec.run(spawn, &[], TIMEOUT).await?;
        let listing = tokio::fs::read(&script).await?;
        tokio::fs::remove_file(&script).await?;
        let has_passed = finished.exit.is_some_and(|exit| exit.code() == 0);
        ensure!(
            has_passed && listing.ends_with(&[0]),
            "it did not run to its end"
        );

        let listing = String::from_utf8_lossy(&listing);
        let mut variables = self.of(session).await;
        for (name, value) in listing.split('\0').filter_map(|pair| pair.split_once('=')) {
            let is_unchanged = env.get(name).is_some_and(|before| before == value);
            if !is_unchanged && !SHELL_VARIABLES.contains(&name) {
                variables.insert(name.to_owned(), value.to_owned());
            }
        }
        let file = self.variables_file(session);
        let json = serde_json::to_vec(&variables)?;
        Ok(blocking(move || write_atomic(&file, &json)).await??)
    }

    /// Removes the files of a deleted session.
    pub(crate) async fn forget(&self, session: &SessionId) {
        for file in [self.variables_file(session), self.script_file(session)] {
            _ = tokio::fs::remove_file(file).await;
        }
    }

    fn variables_file(&self, session: &SessionId) -> PathBuf {
        self.folder.join(format!("{session}.json"))
    }

    fn script_file(&self, session: &SessionId) -> PathBuf {
        self.folder.join(format!("{session}.sh"))
    }
}
