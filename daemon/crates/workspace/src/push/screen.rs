//! Finds what of a push must stay on this machine: known secrets, and the user's uncommitted work.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agentd_policy::Secrets;
use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::objects::{self, Reader};
use super::outgoing::{Change, Commit, Outgoing, Pointer};
use crate::repository::UNCOMMITTED_WORK;
use crate::secret_values::{evident, looks_typed};

/// How much of a large file is searched at a time.
const PIECE_BYTES: u64 = 4 << 20;
/// How much of one piece is searched again with the next, for a secret that lies across both.
const OVERLAP_BYTES: usize = 64 << 10;

pub enum Objection {
    /// A commit is the snapshot of these uncommitted files, from which a run started.
    UncommittedWork(Vec<PathBuf>),
    SecretInFile {
        path: PathBuf,
        commit: String,
    },
    /// The id is that of a commit or a tag.
    SecretInMessage {
        id: String,
    },
}

struct Search<'a> {
    checkout: &'a Path,
    secrets: &'a Secrets,
}

impl Outgoing {
    pub async fn objections(&self, secrets: &Secrets) -> Result<Vec<Objection>> {
        let checkout = &self.repository.0;
        let search = Search { checkout, secrets };
        let pointers = self.pointers().await?;
        let mut reader = Reader::start(&self.repository)?;
        let mut objections = Vec::new();

        for id in self.ids().into_iter().chain(self.tags().await?) {
            let found = search.all(Path::new(""), reader.open(&id).await?).await?;
            if !found.is_empty() {
                objections.push(Objection::SecretInMessage { id });
            }
        }
        for commit in &self.commits {
            if commit.subject == UNCOMMITTED_WORK {
                let paths = commit.changes.iter().map(|change| change.path.clone());
                objections.push(Objection::UncommittedWork(paths.collect()));
            }
            for change in commit.changes.iter().filter(|change| !change.is_submodule) {
                let Some(id) = &change.new else { continue };
                let holds_secret = match pointers.get(id) {
                    Some(pointer) => self.is_in_lfs(&search, &change.path, pointer).await?,
                    None => search.is_added(&mut reader, commit, change, id).await?,
                };
                let name = change.path.to_string_lossy();
                if holds_secret || (change.old.is_empty() && !secrets.found_in(&name).is_empty()) {
                    objections.push(Objection::SecretInFile {
                        path: change.path.clone(),
                        commit: commit.id.clone(),
                    });
                }
            }
        }
        Ok(objections)
    }

    /// The tags that have a message of their own.
    async fn tags(&self) -> Result<Vec<String>> {
        let format = "%(objecttype) %(objectname)";
        let kinds = objects::describe(&self.repository, format, self.tips.clone()).await?;
        let tags = kinds.iter().filter_map(|line| line.strip_prefix("tag "));
        Ok(tags.map(str::to_owned).collect())
    }

    async fn is_in_lfs(&self, search: &Search<'_>, path: &Path, pointer: &Pointer) -> Result<bool> {
        let setting = ["config", "--type=path", "--get", "lfs.storage"];
        let storage = self.repository.git(setting).await;
        let mut file = self.repository.common_folder().await?;
        file.push(storage.as_deref().unwrap_or("lfs"));
        let hash = pointer.hash.as_str();
        file.extend(["objects", &hash[..2], &hash[2..4], hash]);
        match tokio::fs::File::open(file).await {
            Ok(content) => Ok(!search.all(path, content).await?.is_empty()),
            // What is not here cannot be uploaded.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

impl Search<'_> {
    /// Whether a change brings in a secret. One that the file had before is on the remote already,
    /// or is found in the earlier commit that brought it in.
    async fn is_added(
        &self,
        reader: &mut Reader,
        commit: &Commit,
        change: &Change,
        content: &str,
    ) -> Result<bool> {
        let path = &change.path;
        let mut found = self.all(path, reader.open(content).await?).await?;
        if found.is_empty() {
            return Ok(false);
        }
        // The file may have had another name.
        let removed = commit.changes.iter().filter(|it| it.new.is_none());
        let mut earlier: Vec<&String> = change.old.iter().collect();
        earlier.extend(removed.flat_map(|it| &it.old));
        for id in earlier {
            // The earlier version may be a submodule's commit, which is not here.
            if let Ok(content) = reader.open(id).await {
                let known = self.all(path, content).await?;
                found.retain(|secret| !known.contains(secret));
            }
        }
        Ok(!found.is_empty())
    }

    /// Reads `content` to its end, and returns its secrets.
    async fn all(
        &self,
        path: &Path,
        mut content: impl AsyncRead + Unpin,
    ) -> Result<HashSet<String>> {
        let mut found = HashSet::new();
        let mut piece = Vec::new();
        loop {
            let mut next = (&mut content).take(PIECE_BYTES);
            if next.read_to_end(&mut piece).await? == 0 {
                return Ok(found);
            }
            // Without its zeros, text in UTF-16 reads as any other.
            piece.retain(|byte| *byte != 0);
            let text = String::from_utf8_lossy(&piece).into_owned();
            let secrets = self.secrets.clone();
            let checkout = self.checkout.to_owned();
            let path = path.to_owned();
            let search = move || secrets_in(&text, &path, &checkout, &secrets);
            found.extend(agentd_exec::blocking(search).await?);
            piece.drain(..piece.len().saturating_sub(OVERLAP_BYTES));
        }
    }
}

/// The known secrets in a text, and the keys that their shape gives away. This blocks.
fn secrets_in(text: &str, path: &Path, checkout: &Path, secrets: &Secrets) -> Vec<String> {
    let evident = evident::in_file(path, text, &BTreeSet::from([checkout]));
    let evident = evident.into_iter().filter(|it| !looks_typed(it));
    let known = secrets.found_in(text).into_iter().map(str::to_owned);
    known.chain(evident.map(|it| it.value)).collect()
}
