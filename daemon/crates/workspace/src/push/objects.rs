//! Reads git's objects as a push sends them, which is without the stand-ins of `git replace`.

use std::io::{Seek, Write};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Take};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::Repository;
use crate::repository::failure;

/// A git command that reads these lines.
pub(super) async fn command(
    repository: &Repository,
    arguments: &[&str],
    lines: impl IntoIterator<Item = String>,
) -> Result<Command> {
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    let input = agentd_exec::blocking(move || {
        let mut file = tempfile::tempfile()?;
        file.write_all(text.as_bytes())?;
        file.rewind().map(|()| file)
    });
    let input = input.await??;
    let mut git = plain_git(repository);
    git.args(arguments).stdin(input);
    Ok(git)
}

/// The output of a git command that reads these lines.
pub(super) async fn git(
    repository: &Repository,
    arguments: &[&str],
    lines: impl IntoIterator<Item = String>,
) -> Result<Vec<u8>> {
    output(command(repository, arguments, lines).await?).await
}

/// What git says about each of these objects in this format. Those that it lacks are left out.
pub(super) async fn describe(
    repository: &Repository,
    format: &str,
    names: impl IntoIterator<Item = String>,
) -> Result<Vec<String>> {
    let check = format!("--batch-check={format}");
    let mut git = command(repository, &["cat-file", &check], names).await?;
    git.env("GIT_NO_LAZY_FETCH", "1");
    let output = output(git).await?;
    let output = String::from_utf8_lossy(&output);
    let found = output.lines().filter(|line| !line.ends_with(" missing"));
    Ok(found.map(str::to_owned).collect())
}

/// The commits that these commits and tags stand for, as far as the repository has them.
pub(super) async fn commits<'a>(
    repository: &Repository,
    ids: impl Iterator<Item = &'a str>,
) -> Result<Vec<String>> {
    let peeled: Vec<String> = ids.map(|id| format!("{id}^{{commit}}")).collect();
    describe(repository, "%(objectname)", peeled).await
}

/// Reads one object after another from one process.
pub(super) struct Reader {
    _git: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Reader {
    pub(super) fn start(repository: &Repository) -> Result<Self> {
        let mut git = plain_git(repository);
        git.args(["cat-file", "--batch"]).stderr(Stdio::null());
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self {
            requests: git.stdin.take().context("git takes no input")?,
            answers: BufReader::new(git.stdout.take().context("git has no output")?),
            _git: git,
        })
    }

    /// The object's content and one more line break. All of it must be read before the next call.
    pub(super) async fn open(&mut self, id: &str) -> Result<Take<&mut BufReader<ChildStdout>>> {
        let request = format!("{id}\n");
        self.requests.write_all(request.as_bytes()).await?;
        let mut header = String::new();
        self.answers.read_line(&mut header).await?;
        let Some(Ok(size)) = header.split_whitespace().nth(2).map(str::parse::<u64>) else {
            bail!("git cannot read the object {id}");
        };
        Ok((&mut self.answers).take(size + 1))
    }
}

fn plain_git(repository: &Repository) -> Command {
    let mut git = agentd_exec::git(&repository.0);
    git.arg("--no-replace-objects").kill_on_drop(true);
    git
}

async fn output(mut git: Command) -> Result<Vec<u8>> {
    let output = git.output().await.context("cannot run git")?;
    if !output.status.success() {
        return Err(failure(&output));
    }
    Ok(output.stdout)
}
