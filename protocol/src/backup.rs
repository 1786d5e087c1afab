//! Copies of what the daemon stores.

use std::path::PathBuf;

method! {
    /// Copies the databases and the user's settings into a new folder, while work goes on. Keys stay behind.
    "backup/create" => pub struct BackupCreate {} optional {
        /// An absolute path at which nothing is yet, or an empty folder. By default it is in the data folder.
        path: Option<PathBuf>,
        idempotency_key: Option<String>,
    } -> Backup;
}

wire! {
    pub struct Backup { path: PathBuf, bytes: u64 } optional {
        /// What was left out, and why.
        warnings: Vec<String>,
    }
}
