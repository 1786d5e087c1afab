//! Copies of what the daemon stores.

use std::path::PathBuf;

use crate::Env;

method! {
    /// Copies the databases, the user's settings and the unapplied work of sessions and runs into a
    /// new folder, while work goes on. No secret is copied.
    "backup/create" => pub struct BackupCreate {} optional {
        /// The absolute path of a new or empty folder. By default the backup goes in the data
        /// folder.
        path: Option<PathBuf>,
        idempotency_key: Option<String>,
        /// The client's environment, in which git runs. Its secrets are kept out of the backup.
        env: Option<Env>,
    } -> Backup;
}

wire! {
    /// Where a backup was written, and its size.
    pub struct Backup {
        path: PathBuf,
        bytes: u64,
    } optional {
        /// What was left out, and why.
        warnings: Vec<String>,
    }

    /// What `agentctl restore --json` prints. No method restores, because no daemon may run then.
    pub struct BackupRestored {} optional {
        /// The folder that holds what was replaced. It can be restored like a backup.
        replaced: Option<PathBuf>,
        /// What was found to be done since the backup was made.
        notes: Vec<String>,
        /// What the user has to enter again, resume or look at.
        warnings: Vec<String>,
    }
}
