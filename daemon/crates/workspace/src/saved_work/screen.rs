//! Decides what a backup may hold of a file.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use agentd_policy::{Policy, Secrets};

use crate::secret_files::{has_private_key, is_named_like_secret};
use crate::secret_values::evident;
use crate::{MAX_FILE_BYTES, read};

/// How much of a large file is searched at a time.
const PIECE_BYTES: u64 = 4 << 20;
/// How much of one piece is searched again with the next, for a secret that lies across both.
const OVERLAP_BYTES: usize = 64 << 10;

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

    /// This blocks.
    pub fn judge(&self, path: &Path, content: &[u8]) -> Screened {
        if self.hides(path) || has_private_key(content) {
            return Screened::Nothing;
        }
        let text = String::from_utf8_lossy(content);
        let mut redacted = self.secrets.redact(&text);
        if let Cow::Owned(further) = self.evident_in(path, &text).redact(&redacted) {
            redacted = further.into();
        }
        if redacted == text {
            Screened::Whole
        } else if let Cow::Borrowed(_) = text {
            Screened::Redacted(redacted.as_bytes().to_vec())
        } else {
            // What is not text would not work with a placeholder in it.
            Screened::Nothing
        }
    }

    /// The secrets that only this file tells of. A relative path may be any project's.
    fn evident_in(&self, path: &Path, text: &str) -> Secrets {
        let roots = self.projects.iter().map(|(root, _)| root.as_path());
        let own = roots.clone().find(|root| path.starts_with(root));
        let checkouts = roots.filter(|root| own.is_none_or(|own| own == *root));
        let name = own.and_then(|root| path.strip_prefix(root).ok());
        let found = evident::in_file(name.unwrap_or(path), text, &checkouts.collect());
        Secrets::of(&found)
    }

    /// Judges a file that is too large for memory, and so is kept whole or not at all. This blocks.
    pub(super) fn judge_large(&self, path: &Path, mut content: impl Read) -> io::Result<Screened> {
        let mut piece = Vec::new();
        while content.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
            if self.judge(path, &piece) != Screened::Whole {
                return Ok(Screened::Nothing);
            }
            piece.drain(..piece.len().saturating_sub(OVERLAP_BYTES));
        }
        Ok(Screened::Whole)
    }

    /// Copies what may be kept of a file, and says what that was. This blocks.
    pub fn copy(&self, from: &Path, name: &Path, to: &Path) -> io::Result<Screened> {
        let screened = if self.hides(name) {
            Screened::Nothing
        } else if from.metadata()?.len() > MAX_FILE_BYTES {
            self.judge_large(name, read::open(from)?)?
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
