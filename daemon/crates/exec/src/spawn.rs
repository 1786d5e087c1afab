//! Describes a program to start, and runs one with pipes on its standard streams.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_protocol::Env;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::capture::Capture;
use super::exit::Exit;
use super::launch::{SHELL, launch};
use super::process::Process;
use super::sandbox::PreparedSandbox;
use super::text::TextPipe;
use super::worktree_view::WorktreeView;

/// The most that [`Piped::finish`] keeps of each stream, in bytes.
const MAX_CAPTURED_BYTES: usize = 1 << 20;

/// A program to start, unconfined, with exactly this environment.
#[derive(Clone, Debug)]
pub struct Spawn {
    /// A path, or a name to look for on the `PATH` of `env`.
    pub program: OsString,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: Env,
    /// Set for a program that works in a worktree, and needs the dependencies in its layers.
    pub worktree: Option<WorktreeView>,
    /// The program is another vendor's agent.
    pub(super) is_agent: bool,
}

impl Spawn {
    pub fn new(program: impl Into<OsString>, cwd: &Path, env: &Env) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            cwd: cwd.to_owned(),
            env: env.clone(),
            worktree: None,
            is_agent: false,
        }
    }

    /// A command line for bash, or for `sh` on a machine without it.
    pub fn shell(command: &str, cwd: &Path, env: &Env) -> Self {
        Self::new(SHELL, cwd, env).args(["-c", command])
    }

    /// Appends arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }
}

/// A running program with a pipe on each of its standard streams.
pub struct Piped {
    pub process: Process,
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// How a program ended, and the head and tail of what it wrote.
#[derive(Debug)]
pub struct Finished {
    /// `None` when the program ran out of time and was ended.
    pub exit: Option<Exit>,
    pub stdout: String,
    pub stderr: String,
}

impl Piped {
    /// Starts the program. This blocks.
    pub(super) fn start(spawn: Spawn, mounts: Option<PreparedSandbox<'_>>) -> io::Result<Self> {
        let (child_stdin, stdin) = io::pipe()?;
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let descriptors = [
            (child_stdin.as_fd(), libc::STDIN_FILENO),
            (child_stdout.as_fd(), libc::STDOUT_FILENO),
            (child_stderr.as_fd(), libc::STDERR_FILENO),
        ];
        Ok(Self {
            process: launch(spawn, &descriptors, mounts)?,
            stdin: pipe::Sender::from_owned_fd(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
        })
    }

    /// Writes `input` to the program and waits for its exit. Processes that the program leaves
    /// running are not waited for, and carry on.
    pub(super) async fn finish(self, input: &[u8], timeout: Duration) -> io::Result<Finished> {
        let Self {
            mut process,
            mut stdin,
            stdout,
            stderr,
        } = self;
        let mut stdout = TextPipe::new(stdout);
        let mut stderr = TextPipe::new(stderr);
        let mut stdout_capture = Capture::new(MAX_CAPTURED_BYTES);
        let mut stderr_capture = Capture::new(MAX_CAPTURED_BYTES);

        let write_input = async move {
            // A program is free not to read its input.
            let _ = stdin.write_all(input).await;
            drop(stdin);
            // The loop below polls this future again and again, so it must never finish.
            std::future::pending::<()>().await;
        };
        let deadline = tokio::time::sleep(timeout);
        tokio::pin!(write_input, deadline);
        let exit = loop {
            tokio::select! {
                Some(text) = stdout.next() => stdout_capture.push(&text),
                Some(text) = stderr.next() => stderr_capture.push(&text),
                () = &mut write_input => {}
                exit = process.wait() => break Some(exit?),
                () = &mut deadline => break None,
            }
        };

        match exit {
            Some(_) => process.release(),
            None => process.stop().await,
        }
        // A process that carries on may hold the pipes open, so their end is not waited for.
        stdout_capture.push(&stdout.written());
        stderr_capture.push(&stderr.written());
        Ok(Finished {
            exit,
            stdout: stdout_capture.excerpt(),
            stderr: stderr_capture.excerpt(),
        })
    }
}
