//! Decides what a backup may hold of a file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use agentd_policy::{Policy, Secrets};

use crate::secret_files::{has_private_key, is_named_like_secret};
use crate::{MAX_FILE_BYTES, read};

/// Tells secrets from the rest.
#[derive(Clone)]
pub struct Screen {
    pub secrets: Secrets,
    /// The root of each project, with its rules.
    pub projects: Arc<Vec<(PathBuf, Policy)>>,
}

/// What a backup may hold of a file.
#[derive(PartialEq)]
pub enum Screened {
    Whole,
    /// This content, which has a placeholder for each known secret.
    Redacted(Vec<u8>),
    Nothing,
}

impl Screen {
    /// Whether a file is left out whatever it holds. Deny rules count only for an absolute path.
    pub fn hides(&self, path: &Path) -> bool {
        let denies = |(root, policy): &(PathBuf, Policy)| {
            let relative = path.strip_prefix(root);
            relative.is_ok_and(|relative| policy.denies_reading(relative))
        };
        is_named_like_secret(path) || self.projects.iter().any(denies)
    }

    pub fn judge(&self, path: &Path, content: &[u8]) -> Screened {
        if self.hides(path) || has_private_key(content) {
            return Screened::Nothing;
        }
        let text = String::from_utf8_lossy(content);
        let redacted = self.secrets.redact(&text);
        if redacted == text {
            Screened::Whole
        } else if let Cow::Borrowed(_) = text {
            Screened::Redacted(redacted.as_bytes().to_vec())
        } else {
            // What is not text would not work with a placeholder in it.
            Screened::Nothing
        }
    }

    /// Copies what may be kept of a file, and says what that was. This blocks.
    pub fn copy(&self, from: &Path, name: &Path, to: &Path) -> io::Result<Screened> {
        let screened = if self.hides(name) {
            Screened::Nothing
        } else if from.metadata()?.len() > MAX_FILE_BYTES {
            Screened::Whole
        } else {
            self.judge(name, &read::whole(from, MAX_FILE_BYTES)?)
        };
        if screened != Screened::Nothing {
            fs::create_dir_all(to.with_file_name(""))?;
        }
        match &screened {
            Screened::Whole => _ = fs::copy(from, to)?,
            Screened::Redacted(content) => {
                fs::write(to, content)?;
                fs::set_permissions(to, from.metadata()?.permissions())?;
            }
            Screened::Nothing => {}
        }
        Ok(screened)
    }
}
