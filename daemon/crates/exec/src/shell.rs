//! Runs one of the model's commands in a shell that never waits for a person, and that reports the
//! folder in which it ended.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_protocol::Env;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::net::unix::pipe;

use super::launch::launch;
use super::sandbox::PreparedSandbox;
use super::terminal::{Keyboard, Terminal};
use super::{Process, ProtectedFiles, Spawn, TextPipe};

/// The descriptor on which [`SCRIPT`] reports its last folder. The number is far from those that
/// scripts pick for themselves.
const FOLDER_REPORT_FD: RawFd = 97;

/// The longest report of a folder, in bytes: the longest path and a line break.
const MAX_FOLDER_REPORT_BYTES: usize = 4097;

/// What the shell runs: it arranges to print its folder at exit, and then evaluates the command.
///
/// The command comes in a variable, so that it needs no quoting and `pkill -f` does not find its
/// own shell.
const SCRIPT: &str = r#"[ -z "$BASH_VERSION" ] || trap '{ builtin pwd -P >&97; } 2>/dev/null' EXIT
agentd_command=$AGENTD_COMMAND; unset AGENTD_COMMAND; eval "$agentd_command""#;

/// Variables that keep programs from opening an editor, a pager or a prompt.
const UNATTENDED_ENV: [(&str, &str); 13] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("MANPAGER", "cat"),
    ("PAGER", "cat"),
    // Otherwise a server's "listening" stays in its buffer.
    ("PYTHONUNBUFFERED", "1"),
    // Otherwise Python's prompt warns that it cannot draw on a dumb terminal.
    ("PYTHON_BASIC_REPL", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
    ("VISUAL", "true"),
];

/// Variables that name a program which opens a dialog for a password. They are removed.
const ASKPASS_VARIABLES: [&str; 2] = ["GIT_ASKPASS", "SSH_ASKPASS"];

/// Whether a command's standard output shares a pipe with its standard error, which keeps their
/// order exact.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Together,
    Apart,
    /// Both go to a terminal, which is also the command's input.
    Terminal,
}

/// A running shell command.
pub struct Shell {
    pub process: Process,
    /// All that the command prints, except what goes to the `stdout` field.
    pub output: TextPipe,
    /// The command's standard output, present only with [`Streams::Apart`].
    pub stdout: Option<TextPipe>,
    /// Present only with [`Streams::Terminal`].
    pub keyboard: Option<Keyboard>,
    pub protected: ProtectedFiles,
    folder_report: PipeReader,
}

impl Shell {
    /// Starts the command. This blocks.
    pub(super) fn start(
        command: String,
        cwd: PathBuf,
        mut env: Env,
        sandbox: Option<PreparedSandbox<'_>>,
        streams: Streams,
    ) -> io::Result<Self> {
        set_unattended(&mut env, &cwd);
        env.insert("AGENTD_COMMAND".into(), command);
        // On one line, so that the line numbers in the shell's errors are those of the command.
        let script = SCRIPT.replace('\n', "; ");
        let spawn = Spawn {
            env,
            ..Spawn::shell(&script, &cwd, &Env::new())
        };

        let mut keyboard = None;
        let (input, output, output_writer) = if streams == Streams::Terminal {
            let terminal = Terminal::open()?;
            keyboard = Some(terminal.keyboard);
            let input = terminal.device.try_clone()?;
            (input, terminal.screen, OwnedFd::from(terminal.device))
        } else {
            let (reader, writer) = io::pipe()?;
            (File::open("/dev/null")?, text_pipe(reader)?, writer.into())
        };
        let (folder_report, report_writer) = io::pipe()?;
        // A shell that reports nothing must not block `last_folder`.
        fcntl(&folder_report, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let stdout_pipe = match streams {
            Streams::Together | Streams::Terminal => None,
            Streams::Apart => Some(io::pipe()?),
        };
        let stdout_writer = match &stdout_pipe {
            Some((_, writer)) => writer.as_fd(),
            None => output_writer.as_fd(),
        };

        let descriptors = [
            (input.as_fd(), libc::STDIN_FILENO),
            (stdout_writer, libc::STDOUT_FILENO),
            (output_writer.as_fd(), libc::STDERR_FILENO),
            (report_writer.as_fd(), FOLDER_REPORT_FD),
        ];
        let protected = ProtectedFiles(sandbox.as_ref().and_then(PreparedSandbox::guard));
        let process = launch(spawn, &descriptors, sandbox)?;
        Ok(Self {
            process,
            output,
            keyboard,
            stdout: stdout_pipe
                .map(|(reader, _)| text_pipe(reader))
                .transpose()?,
            protected,
            folder_report,
        })
    }

    /// The folder in which the shell exited. A shell that was killed, or replaced by `exec`, does
    /// not report one.
    pub fn last_folder(&mut self) -> Option<PathBuf> {
        let mut bytes = [0; MAX_FOLDER_REPORT_BYTES];
        let count = self.folder_report.read(&mut bytes).ok()?;
        let folder = PathBuf::from(OsStr::from_bytes(bytes[..count].strip_suffix(b"\n")?));
        // The folder is stored as JSON, and the command could have written anything to the pipe.
        let is_plain_text = folder.to_str().is_some_and(|text| !text.contains('\0'));
        (folder.is_absolute() && is_plain_text).then_some(folder)
    }
}

/// Sets the variables of a program that starts in `cwd`, and that must never wait for a person.
pub(super) fn set_unattended(env: &mut Env, cwd: &Path) {
    env.retain(|name, _| !ASKPASS_VARIABLES.contains(&name.as_str()));
    env.extend(UNATTENDED_ENV.map(|(name, value)| (name.to_owned(), value.to_owned())));
    env.insert("PWD".into(), cwd.to_string_lossy().into_owned());
}

fn text_pipe(reader: PipeReader) -> io::Result<TextPipe> {
    pipe::Receiver::from_owned_fd(reader.into()).map(TextPipe::new)
}
