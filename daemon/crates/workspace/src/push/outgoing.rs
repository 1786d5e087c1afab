//! Lists every commit and every file that a remote would gain from a push.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Stdio;

use agentd_protocol::publish::PlannedPush;
use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;

use super::objects::{self, Reader};
use crate::Repository;
use crate::repository::{GITLINK_MODE, split_at_nul};

/// For a merge these show only what differs from all its parents, which is what it adds by itself.
const DIFF_TREE: [&str; 6] = [
    "diff-tree",
    "--stdin",
    "-r",
    "--root",
    "--always",
    "--ignore-submodules=none",
];
/// The sizes that a pointer of Git LFS can have.
const POINTER_BYTES: std::ops::Range<u64> = 100..1024;

pub struct Outgoing {
    pub(super) repository: Repository,
    /// Each commit comes after its parents.
    pub commits: Vec<Commit>,
    /// The commits and tags that the refs get.
    pub(super) tips: Vec<String>,
}

pub struct Commit {
    pub id: String,
    pub author: String,
    pub subject: String,
    pub is_merge: bool,
    pub(super) changes: Vec<Change>,
}

/// One version of a file.
pub(super) struct Change {
    pub(super) path: PathBuf,
    /// The file's content in the commit's parents.
    pub(super) old: Vec<String>,
    /// `None` if the commit removes the file.
    pub(super) new: Option<String>,
    pub(super) is_submodule: bool,
}

/// What all the commits together do with a file.
pub struct File {
    pub path: PathBuf,
    pub fate: FileFate,
    pub is_submodule: bool,
    /// The size of its versions that Git LFS uploads.
    pub lfs_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileFate {
    Added,
    Changed,
    Removed,
    /// The file is gone in the end, and an earlier commit sends its content all the same.
    AddedAndRemoved,
    ChangedAndRemoved,
}

/// What stands in a commit for a file that Git LFS keeps.
pub(super) struct Pointer {
    pub(super) hash: String,
    bytes: u64,
}

impl Outgoing {
    pub async fn of(push: &PlannedPush) -> Result<Self> {
        let repository = Repository(push.repository.clone());
        let tips = push.refs.iter().filter_map(|it| it.object.clone());
        let tips: Vec<String> = tips.collect();
        let mut range = tips.clone();
        range.extend(push.had.iter().map(|commit| format!("^{commit}")));
        let listing = [
            "rev-list",
            "--stdin",
            "--topo-order",
            "--reverse",
            "--no-commit-header",
            "--encoding=UTF-8",
            "--format=%H%x00%P%x00%an%x00%s",
        ];
        let listing = objects::git(&repository, &listing, range).await?;
        let listing = String::from_utf8_lossy(&listing);
        let commits: Option<Vec<Commit>> = listing.lines().map(Commit::parse).collect();

        let mut outgoing = Self {
            repository,
            commits: commits.context("git listed commits in an unknown format")?,
            tips,
        };
        outgoing.read_changes().await?;
        Ok(outgoing)
    }

    async fn read_changes(&mut self) -> Result<()> {
        let arguments = [&DIFF_TREE[..], &["-c", "--raw", "-z", "--no-renames"]].concat();
        let output = objects::git(&self.repository, &arguments, self.ids()).await?;
        let mut by_commit: HashMap<String, Vec<Change>> = HashMap::new();
        let mut commit = String::new();
        let mut fields = split_at_nul(&output).into_iter();
        while let Some(field) = fields.next() {
            let field = field.to_string_lossy();
            if field.starts_with(':') {
                let change = fields.next().and_then(|path| Change::parse(&field, path));
                let change = change.context("git listed changes in an unknown format")?;
                by_commit.entry(commit.clone()).or_default().push(change);
            } else {
                field.trim().clone_into(&mut commit);
            }
        }
        for commit in &mut self.commits {
            commit.changes = by_commit.remove(&commit.id).unwrap_or_default();
        }
        ensure!(by_commit.is_empty(), "git listed changes of other commits");
        Ok(())
    }

    pub async fn files(&self) -> Result<Vec<File>> {
        let pointers = self.pointers().await?;
        let mut versions: BTreeMap<&PathBuf, Vec<&Change>> = BTreeMap::new();
        for change in self.changes() {
            versions.entry(&change.path).or_default().push(change);
        }
        let file = |(path, versions): (&PathBuf, Vec<&Change>)| {
            let contents = versions.iter().filter_map(|it| it.new.as_ref());
            let sizes = contents.filter_map(|id| Some(pointers.get(id)?.bytes));
            File {
                path: path.clone(),
                fate: FileFate::of(&versions),
                is_submodule: versions.iter().any(|it| it.is_submodule),
                lfs_bytes: sizes.reduce(u64::saturating_add),
            }
        };
        Ok(versions.into_iter().map(file).collect())
    }

    /// Each commit with its message and its changes, unless that is longer than `max_bytes`.
    pub async fn patches(&self, max_bytes: usize) -> Result<Option<String>> {
        let form = ["--cc", "-p", "--find-renames", "--pretty=medium"];
        let arguments = [&DIFF_TREE[..], &form].concat();
        let mut git = objects::command(&self.repository, &arguments, self.ids()).await?;
        let mut git = git.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let output = git.stdout.take().context("git has no output")?;
        let mut bytes = Vec::new();
        let mut output = output.take(max_bytes as u64 + 1);
        if output.read_to_end(&mut bytes).await? > max_bytes {
            return Ok(None);
        }
        ensure!(git.wait().await?.success(), "git cannot show the commits");
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Some(text).filter(|text| text.len() <= max_bytes))
    }

    /// The pointers of Git LFS among the new contents, by their ids.
    pub(super) async fn pointers(&self) -> Result<HashMap<String, Pointer>> {
        let blobs = self.changes().filter(|change| !change.is_submodule);
        let blobs: Vec<String> = blobs.filter_map(|change| change.new.clone()).collect();
        let format = "%(objectname) %(objectsize)";
        let sizes = objects::describe(&self.repository, format, blobs).await?;

        let mut reader = Reader::start(&self.repository)?;
        let mut pointers = HashMap::new();
        for line in &sizes {
            let (id, size) = line.split_once(' ').unwrap_or_default();
            if size.parse().is_ok_and(|size| POINTER_BYTES.contains(&size)) {
                let mut content = Vec::new();
                reader.open(id).await?.read_to_end(&mut content).await?;
                pointers.extend(Pointer::parse(&content).map(|it| (id.to_owned(), it)));
            }
        }
        Ok(pointers)
    }

    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.commits.iter().flat_map(|commit| &commit.changes)
    }

    pub fn ids(&self) -> Vec<String> {
        self.commits.iter().map(|it| it.id.clone()).collect()
    }
}

impl Commit {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(4, '\0');
        Some(Self {
            id: fields.next()?.to_owned(),
            is_merge: fields.next()?.contains(' '),
            author: fields.next()?.to_owned(),
            subject: fields.next()?.to_owned(),
            changes: Vec::new(),
        })
    }
}

impl Change {
    /// Reads a colon for each parent, the modes and the ids of all sides, and a status.
    fn parse(line: &str, path: PathBuf) -> Option<Self> {
        let words: Vec<&str> = line.trim_start_matches(':').split(' ').collect();
        let (_status, words) = words.split_last()?;
        let (modes, ids) = words.split_at(words.len() / 2);
        let (new, old) = ids.split_last()?;
        let existing = |id: &&str| id.bytes().any(|it| it != b'0').then(|| (*id).to_owned());
        Some(Self {
            path,
            old: old.iter().filter_map(existing).collect(),
            new: existing(new),
            is_submodule: *modes.last()? == GITLINK_MODE,
        })
    }
}

impl FileFate {
    fn of(versions: &[&Change]) -> Self {
        let is_new = versions.first().is_some_and(|first| first.old.is_empty());
        let is_gone = versions.last().is_some_and(|last| last.new.is_none());
        let is_sent = versions.iter().any(|version| version.new.is_some());
        match (is_new, is_gone) {
            (true, false) => Self::Added,
            (false, false) => Self::Changed,
            (true, true) => Self::AddedAndRemoved,
            (false, true) if is_sent => Self::ChangedAndRemoved,
            (false, true) => Self::Removed,
        }
    }
}

impl Pointer {
    fn parse(content: &[u8]) -> Option<Self> {
        let text = str::from_utf8(content).ok()?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
        value("version https://")?;
        let is_hash = |it: &&str| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit());
        Some(Self {
            hash: value("oid sha256:").filter(is_hash)?.to_owned(),
            bytes: value("size ")?.parse().ok()?,
        })
    }
}
