//! Starts the process that a [`Spawn`] describes, as the leader of a new Unix session.
//!
//! All that needs memory is prepared first, because between `clone` and `exec` the child may only
//! make system calls (see `child.rs`).

use std::ffi::{CString, OsStr};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::SigSet;
use nix::unistd::{AccessFlags, access};

use super::child::{self, Failure, check};
use super::mark::Mark;
use super::process::Process;
use super::sandbox::PreparedSandbox;
use super::spawn::Spawn;

pub(super) const SHELL: &str = "bash";
/// Where programs are looked for when the environment has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The highest signal number on Linux.
const LAST_SIGNAL: i32 = 64;

/// The cause of a start that failed because the working folder is gone, or out of the program's
/// reach.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoFolder(io::Error);

/// Starts a program, which receives each of the `descriptors` under the number beside it. This
/// blocks until the program is loaded.
pub(super) fn launch(
    mut spawn: Spawn,
    descriptors: &[(BorrowedFd<'_>, RawFd)],
    sandbox: Option<PreparedSandbox<'_>>,
) -> io::Result<Process> {
    let mark = Mark::next();
    if let Some(mark) = &mark {
        spawn.env.insert(mark.name.clone(), mark.value.clone());
    }

    let program = c_string(find_program(&spawn)?)?;
    let cwd = c_string(&spawn.cwd)?;
    let args = c_strings(std::iter::once(&spawn.program).chain(&spawn.args))?;
    let env = c_strings(
        spawn
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    )?;
    let argv = null_terminated_pointers(&args);
    let envp = null_terminated_pointers(&env);

    // The child shares this memory, so the daemon sees what the child writes here.
    let mut has_no_folder = false;
    let mut steps = || {
        // SAFETY: every pointer is to a string or list that outlives the child's use of it.
        unsafe {
            check(libc::setsid(), "start a session for", &program)?;
            if let Some(mark) = mark.as_ref().filter(|_| spawn.is_agent) {
                mark.set_limit();
            }
            if let Some(sandbox) = &sandbox {
                sandbox.enter()?;
            }
            // Only now, because the sandbox mounts other things at the same paths.
            check(libc::chdir(cwd.as_ptr()), "enter", &cwd)
                .inspect_err(|_| has_no_folder = true)?;
            pass_descriptors(descriptors)?;
            // If the input is a terminal, its Ctrl-C must reach the program. Otherwise this fails.
            libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY as _, 0);
            reset_signals();
            let result = libc::execve(program.as_ptr(), argv.as_ptr(), envp.as_ptr());
            check(result, "run", &program).map(drop)
        }
    };

    // SAFETY: the steps make only system calls.
    match unsafe { child::start(0, &mut steps) } {
        Ok(pid) => Ok(Process::new(
            pid,
            mark,
            sandbox.map(PreparedSandbox::into_lease),
        )),
        Err(error) if has_no_folder => Err(io::Error::new(error.kind(), NoFolder(error))),
        Err(error) => Err(error),
    }
}

pub(super) fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| {
        io::Error::new(
            ErrorKind::InvalidInput,
            "a command, path or variable cannot hold a NUL byte",
        )
    })
}

fn c_strings(texts: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    texts.map(c_string).collect()
}

fn null_terminated_pointers(strings: &[CString]) -> Vec<*const libc::c_char> {
    strings
        .iter()
        .map(|string| string.as_ptr())
        .chain([std::ptr::null()])
        .collect()
}

/// Finds the program's file on the `PATH` that the program itself will have.
fn find_program(spawn: &Spawn) -> io::Result<PathBuf> {
    if spawn.program.as_bytes().contains(&b'/') {
        return Ok(spawn.cwd.join(&spawn.program));
    }

    let search = |path: &str| {
        path.split(':')
            .map(Path::new)
            // A relative entry would let a project supply its own `bash` or `git`.
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(&spawn.program))
            .find(|file| access(file, AccessFlags::X_OK).is_ok() && file.is_file())
    };
    let path = spawn.env.get("PATH").map_or(DEFAULT_PATH, String::as_str);
    match search(path) {
        Some(program) => Ok(program),
        None if spawn.program == SHELL => {
            Ok(search(DEFAULT_PATH).unwrap_or_else(|| "/bin/sh".into()))
        }
        None => Err(io::Error::new(
            ErrorKind::NotFound,
            format!("cannot find {} on the PATH", spawn.program.display()),
        )),
    }
}

/// Runs in the child, and leaves the program exactly these descriptors. The standard streams must
/// come first, and no source may be one of them, so that no `dup2` overwrites a later source.
fn pass_descriptors(descriptors: &[(BorrowedFd<'_>, RawFd)]) -> Result<(), Failure<'static>> {
    // SAFETY: these calls take only integers, and the child has a descriptor table of its own.
    unsafe {
        // The daemon may have inherited descriptors that stay open across `exec`. The result is
        // ignored because old kernels lack the call.
        #[cfg(target_os = "linux")]
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        );
        for (source, number) in descriptors {
            let copied = libc::dup2(source.as_raw_fd(), *number);
            check(copied, "pass on", c"a pipe")?;
            // `dup2` leaves close-on-exec set if the source already has the wanted number.
            check(libc::fcntl(*number, libc::F_SETFD, 0), "pass on", c"a pipe")?;
        }
    }
    Ok(())
}

/// Runs in the child. Ignored and blocked signals would survive `exec`, but `yes | head` relies on
/// SIGPIPE, and stopping a program relies on SIGTERM.
fn reset_signals() {
    for signal in 1..=LAST_SIGNAL {
        // SAFETY: the child has a table of handlers of its own.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let _ = SigSet::empty().thread_set_mask();
}
