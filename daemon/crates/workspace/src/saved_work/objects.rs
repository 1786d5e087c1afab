//! Reads, packs and unpacks git's objects by their ids, without touching any ref.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncSeekExt, BufReader, Take};
use tokio::process::Command;

use super::{Screen, Screened};
use crate::repository::failure;
use crate::{MAX_FILE_BYTES, Repository};

/// An object, with the path at which a commit has it. A commit's own path is empty.
pub(super) struct Object {
    pub(super) id: String,
    pub(super) path: PathBuf,
}

/// Returns the verdict on each object that may not be kept whole, by its position in `objects`.
pub(super) async fn screen(
    repository: &Repository,
    objects: &[Object],
    screen: &Screen,
) -> Result<HashMap<usize, Screened>> {
    let ids = list_file(objects.iter().map(|object| object.id.as_str())).await?;
    let mut git = git_reading(repository, &["cat-file", "--batch"], ids.path())?;
    git.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = git.kill_on_drop(true).spawn()?;
    let mut output = BufReader::new(child.stdout.take().context("git has no output")?);

    let mut verdicts = HashMap::new();
    for (position, object) in objects.iter().enumerate() {
        // Git prints `ID TYPE SIZE` on a line, and then the content with one more line break.
        let mut header = String::new();
        output.read_line(&mut header).await?;
        let words: Vec<&str> = header.split_whitespace().collect();
        let [_, kind, size] = words[..] else {
            anyhow::bail!("git cannot read the object {}", object.id);
        };
        let size: u64 = size.parse()?;
        let verdict = judge(screen, &object.path, (&mut output).take(size)).await?;
        output.read_u8().await?;
        if kind != "tree" && verdict != Screened::Whole {
            verdicts.insert(position, verdict);
        }
    }
    ensure!(child.wait().await?.success(), "git cannot read its objects");
    Ok(verdicts)
}

async fn judge(
    screen: &Screen,
    path: &Path,
    mut body: Take<impl AsyncRead + Unpin>,
) -> Result<Screened> {
    let screen = screen.clone();
    let path = path.to_owned();
    if body.limit() <= MAX_FILE_BYTES {
        let mut content = Vec::new();
        body.read_to_end(&mut content).await?;
        return Ok(agentd_exec::blocking(move || screen.judge(&path, &content)).await?);
    }

    let mut copy = tokio::fs::File::from_std(tempfile::tempfile()?);
    io::copy(&mut body, &mut copy).await?;
    copy.rewind().await?;
    let copy = copy.into_std().await;
    Ok(agentd_exec::blocking(move || screen.judge_large(&path, copy)).await??)
}

/// Writes a pack with these objects, and no others.
pub(super) async fn pack<'a>(
    repository: &Repository,
    ids: impl Iterator<Item = &'a str>,
    to: &Path,
) -> Result<()> {
    let ids = list_file(ids).await?;
    let arguments = ["pack-objects", "--quiet", "--stdout"];
    let mut git = git_reading(repository, &arguments, ids.path())?;
    git.stdout(tokio::fs::File::create(to).await?.into_std().await);
    finish(git).await
}

/// Gives the repository the objects of a pack.
pub(super) async fn unpack(repository: &Repository, pack: &Path) -> Result<()> {
    let mut git = git_reading(repository, &["index-pack", "--stdin"], pack)?;
    git.stdout(Stdio::null());
    finish(git).await
}

async fn list_file<'a>(ids: impl Iterator<Item = &'a str>) -> Result<NamedTempFile> {
    let text: String = ids.flat_map(|id| [id, "\n"]).collect();
    let file = NamedTempFile::new()?;
    tokio::fs::write(file.path(), text).await?;
    Ok(file)
}

fn git_reading(repository: &Repository, arguments: &[&str], input: &Path) -> Result<Command> {
    let mut git = agentd_exec::git(&repository.0);
    git.args(arguments).stdin(File::open(input)?);
    Ok(git)
}

/// Unlike `output`, this leaves the standard output where it leads.
async fn finish(mut git: Command) -> Result<()> {
    let child = git.stderr(Stdio::piped()).spawn()?;
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        return Err(failure(&output));
    }
    Ok(())
}
