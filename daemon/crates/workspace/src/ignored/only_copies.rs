//! Finds the ignored files that exist only in a worktree, and that no build would make again.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentd_exec::WorktreeView;
use agentd_protocol::agent::Worktree;
use anyhow::Result;
use ignore::WalkBuilder;
use tokio::task::spawn_blocking;

use super::kinds::is_build_output;
use crate::notes::Notes;
use crate::worktree::is_complete;
use crate::{Repository, in_unicode, read};

/// One file is reason enough to keep a worktree, so no more than this many are named.
const MAX_NAMED: usize = 100;
/// The file that lists the periods of [`Generating`], one on a line.
const PERIODS_FILE: &str = "generated";
/// The file that lists what the agent had made before such a period, as JSON.
const AGENTS_FILES: &str = "made-by-agent.json";

/// Returns the files that would be lost with the worktree, relative to it. `written` are the files
/// that the agent wrote with a file tool, which are its work wherever they lie.
pub async fn only_copies(worktree: &Worktree, written: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    find(worktree, written, MAX_NAMED).await
}

/// Like [`only_copies`], however many they are.
pub(crate) async fn all_only_copies(
    worktree: &Worktree,
    written: Vec<PathBuf>,
) -> Result<Vec<PathBuf>> {
    find(worktree, written, usize::MAX).await
}

async fn find(
    worktree: &Worktree,
    mut written: Vec<PathBuf>,
    limit: usize,
) -> Result<Vec<PathBuf>> {
    if !is_complete(worktree).await? {
        return Ok(Vec::new());
    }
    let mut ignored = super::list_with_submodules(&worktree.path, &worktree.path).await?;
    let notes = Notes::of(&Repository(worktree.path.clone())).await;
    ignored.extend(
        notes
            .unwrap_or_default()
            .copied
            .into_iter()
            .map(PathBuf::from),
    );
    let worktree = worktree.clone();
    let search = move || {
        written.extend(agents_files(&worktree.path));
        let periods = Generating::periods(&worktree.path);
        let is_generated = |file: &PathBuf| {
            let metadata = worktree.path.join(file).metadata();
            metadata.is_ok_and(|file| {
                periods
                    .iter()
                    .any(|period| period.contains(&changed(&file)))
            })
        };
        let is_ignored = |file: &PathBuf| ignored.iter().any(|entry| file.starts_with(entry));

        let by_commands = ignored
            .iter()
            .flat_map(|entry| files_apart_from_builds(&worktree, entry))
            .filter(|file| !is_generated(file));
        let candidates = written.into_iter().filter(is_ignored).chain(by_commands);
        let mut files: Vec<_> = candidates
            .filter(|file| is_only_copy(&worktree, file))
            .take(limit)
            .collect();
        files.sort();
        files.dedup();
        files
    };
    Ok(spawn_blocking(search).await?)
}

/// Notes the only copies before a check or the set-up runs. They stay the agent's work even if that
/// command writes to them too.
pub async fn note_agents_files(worktree: &Worktree) -> Result<()> {
    add_agents_files(worktree, Vec::new()).await
}

/// Like [`note_agents_files`], with files that are the agent's work whenever they were written.
pub(crate) async fn add_agents_files(worktree: &Worktree, written: Vec<PathBuf>) -> Result<()> {
    let files = only_copies(worktree, written).await?;
    if !files.is_empty() {
        let folder = WorktreeView::folder_of(&worktree.path);
        tokio::fs::create_dir_all(&folder).await?;
        tokio::fs::write(
            folder.join(AGENTS_FILES),
            serde_json::to_vec(&in_unicode(&files))?,
        )
        .await?;
    }
    Ok(())
}

fn agents_files(worktree: &Path) -> Vec<PathBuf> {
    let noted = fs::read(WorktreeView::folder_of(worktree).join(AGENTS_FILES));
    serde_json::from_slice(&noted.unwrap_or_default()).unwrap_or_default()
}

/// A period in which the daemon fills a worktree, or runs its set-up or a check there. A file that
/// was last changed in such a period can be had again in the same way. The methods block.
pub struct Generating {
    folder: PathBuf,
    start: i128,
}

impl Generating {
    pub fn begin(worktree: &Path) -> io::Result<Self> {
        let folder = WorktreeView::folder_of(worktree);
        fs::create_dir_all(&folder)?;
        let start = file_clock(&folder)?;
        Ok(Self { folder, start })
    }

    pub fn end(self) -> io::Result<()> {
        let line = format!("{} {}\n", self.start, file_clock(&self.folder)?);
        let path = self.folder.join(PERIODS_FILE);
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(line.as_bytes())
    }

    fn periods(worktree: &Path) -> Vec<RangeInclusive<i128>> {
        let path = WorktreeView::folder_of(worktree).join(PERIODS_FILE);
        let text = fs::read_to_string(path).unwrap_or_default();
        let parse = |line: &str| {
            let (start, end) = line.split_once(' ')?;
            Some(start.parse().ok()?..=end.parse().ok()?)
        };
        text.lines().filter_map(parse).collect()
    }
}

/// The time that the file system would give a file now, which can lag behind the system's clock.
fn file_clock(folder: &Path) -> io::Result<i128> {
    Ok(changed(&tempfile::tempfile_in(folder)?.metadata()?))
}

/// When a file or its metadata was last changed, in nanoseconds. No program can set this time.
fn changed(file: &Metadata) -> i128 {
    i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec())
}

/// The regular files at or under an ignored entry that are not build output.
fn files_apart_from_builds(worktree: &Worktree, entry: &Path) -> Vec<PathBuf> {
    let top = worktree.path.clone();
    let origin = worktree.origin.clone();
    // In a layer, the mark of a tool's folder is in the checkout alone.
    let ignored = entry.to_owned();
    let is_built = move |relative: &Path| {
        is_build_output(&top, &ignored, relative)
            || super::kinds::lies_in_tool_folder(&origin, relative)
    };
    let start = worktree.path.join(entry);
    if is_built(entry) || start.is_symlink() {
        return Vec::new();
    }

    let top = worktree.path.clone();
    let walk = WalkBuilder::new(start)
        .standard_filters(false)
        .filter_entry(move |found| !found.path().strip_prefix(&top).is_ok_and(&is_built))
        .build();
    walk.flatten()
        .filter(|found| found.file_type().is_some_and(|kind| kind.is_file()))
        .filter_map(|found| Some(found.path().strip_prefix(&worktree.path).ok()?.to_owned()))
        .collect()
}

fn is_only_copy(worktree: &Worktree, file: &Path) -> bool {
    let in_worktree = worktree.path.join(file);
    let in_origin = worktree.origin.join(file);
    let size = |path: &Path| path.metadata().map(|file| file.len());
    match (size(&in_worktree), size(&in_origin)) {
        (Err(error), _) => error.kind() != ErrorKind::NotFound,
        (Ok(0), _) => false,
        (Ok(here), Ok(there)) if here == there => !is_same(&in_worktree, &in_origin),
        _ => true,
    }
}

fn is_same(one: &Path, other: &Path) -> bool {
    let digest = |path| -> io::Result<_> {
        Ok(blake3::Hasher::new()
            .update_reader(read::open(path)?)?
            .finalize())
    };
    matches!((digest(one), digest(other)), (Ok(one), Ok(other)) if one == other)
}
