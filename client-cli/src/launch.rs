//! Finds the daemon, starts it when none answers, and stops it.
//!
//! Two locks are involved. A daemon holds its lock file for as long as it lives. A client locks
//! the data folder while it starts or stops a daemon, so that two clients never do so at once.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use agentd_protocol::daemon::{DaemonInfo, DaemonStop, Info};
use agentd_protocol::{Client, ClientError, Paths, code};
use anyhow::{Context, Result, anyhow, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use semver::Version;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use crate::exit::{refusal, usage};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long a client that follows events waits for a daemon that was stopped on purpose.
pub(crate) const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a daemon may take to start, to stop, or to answer `daemon/info`.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a service manager has to restart a crashed daemon before the client starts one.
const RESTART_GRACE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How much of a failed daemon's standard error is read, and for how long.
const MAX_STDERR_BYTES: u64 = 64 << 10;
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

/// Connects to the daemon. Starts the daemon if none runs, and replaces an older one that is idle.
pub(crate) async fn connect(paths: &Paths) -> Result<Client> {
    if let Some((client, info)) = find(paths).await? {
        let was_stopped =
            info.version != VERSION && stop_if_outdated(paths, &client, &info.version).await?;
        if !was_stopped {
            print_warnings(&info);
            return Ok(client);
        }
        note!("Restarting the daemon, which was version {}.", info.version);
    }

    let (client, _) = start(paths).await?;
    Ok(client)
}

/// Stops a daemon of another version if a newer one can safely take its place, and returns whether
/// it did. Otherwise a warning says why the daemon stays.
async fn stop_if_outdated(paths: &Paths, client: &Client, running: &str) -> Result<bool> {
    if is_newer_than_client(running) {
        warn!("the daemon ({running}) is newer than this agentctl ({VERSION})");
        return Ok(false);
    }

    let outdated = format!("the daemon ({running}) is older than this agentctl ({VERSION})");
    let installed = installed_version().await;
    if installed.is_none_or(|installed| installed == running) {
        warn!("{outdated}, and no newer agentd is installed");
        return Ok(false);
    }
    if let Err(error) = check_settings().await {
        warn!("{outdated}. {error}");
        return Ok(false);
    }

    match stop(paths, client, DaemonStop::new().if_idle(true)).await {
        Ok(()) => Ok(true),
        Err(error) if refusal(&error) == Some(code::CONFLICT) => {
            warn!(
                "{outdated} and is busy. It is replaced once it is idle, or now by `agentctl \
                 daemon restart`."
            );
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

fn is_newer_than_client(version: &str) -> bool {
    match (Version::parse(version), Version::parse(VERSION)) {
        (Ok(daemon), Ok(client)) => daemon.cmp_precedence(&client).is_gt(),
        _ => false,
    }
}

/// Waits for a daemon that went away. A daemon that crashed is started again. A daemon that was
/// stopped on purpose is only waited for, for at most `max_wait`.
pub(crate) async fn reconnect(paths: &Paths, max_wait: Duration) -> Result<Client> {
    let began = Instant::now();
    loop {
        if let Some((client, _)) = find(paths).await? {
            return Ok(client);
        }

        // Only a crash leaves the socket behind.
        let waited = began.elapsed();
        if paths.socket.exists() && waited > RESTART_GRACE {
            let (client, _) = start(paths).await?;
            return Ok(client);
        }
        if waited > max_wait {
            bail!(
                "the daemon was stopped. Open turns go on at its next start: `agentctl daemon \
                 start`"
            );
        }
        sleep((waited / 8).clamp(POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
    }
}

/// Connects to the daemon if one is running, whatever its version.
pub(crate) async fn find(paths: &Paths) -> Result<Option<(Client, Info)>> {
    let socket = paths.socket.display();
    let client = match Client::connect(paths).await {
        Ok(client) => client,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(error).context(format!("cannot use the socket {socket}"));
        }
        Err(_) => return Ok(None),
    };

    let Ok(answer) = timeout(DAEMON_TIMEOUT, client.call(&DaemonInfo::new())).await else {
        bail!("the daemon at {socket} does not answer: see `agentctl daemon logs`");
    };
    match answer {
        Ok(info) => Ok(Some((client, info))),
        Err(ClientError::Disconnected(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Starts the daemon and connects to it. If a daemon is already there, connects to that one.
pub(crate) async fn start(paths: &Paths) -> Result<(Client, Info)> {
    let _lock = lock_data_folder(paths).await?;
    let deadline = Instant::now() + DAEMON_TIMEOUT;
    let mut spawned: Option<Child> = None;

    while Instant::now() < deadline {
        if let Some((client, info)) = find(paths).await? {
            print_warnings(&info);
            return Ok((client, info));
        }

        if let Some(child) = &mut spawned {
            if let Some(status) = child.try_wait()? {
                let message = read_error_message(child).await;
                if !daemon_exists(paths) {
                    return Err(start_failure(status, &message));
                }
                // Our daemon lost the lock to another, such as a service manager's.
                spawned = None;
            }
        } else if !daemon_exists(paths) {
            spawned = Some(spawn_daemon(paths)?);
        }
        sleep(POLL_INTERVAL).await;
    }

    let seconds = DAEMON_TIMEOUT.as_secs();
    bail!("the daemon did not come up within {seconds} s: see `agentctl daemon logs`")
}

fn print_warnings(info: &Info) {
    for warning in &info.warnings {
        warn!("{warning}");
    }
}

fn start_failure(status: ExitStatus, message: &str) -> anyhow::Error {
    let message = if message.is_empty() {
        format!("the daemon could not start: it ended with {status}")
    } else {
        format!("the daemon could not start: {message}")
    };

    // Like the client, the daemon exits with 2 when its settings are wrong.
    if status.code() == Some(2) {
        usage(message)
    } else {
        anyhow!(message)
    }
}

/// Fails if a new daemon would not start. Call this before stopping a daemon to replace it.
pub(crate) async fn check_settings() -> Result<()> {
    let mut child = spawn(Command::new(program()).arg("--check"))?;
    if child.wait().await?.success() {
        return Ok(());
    }

    let message = read_error_message(&mut child).await;
    Err(usage(format!(
        "Nothing was stopped, because a new daemon could not start: {message}"
    )))
}

/// Runs `agentd` for a job other than serving, and returns what it printed.
pub(crate) async fn run_program(arguments: &[&OsStr]) -> Result<Vec<u8>> {
    let mut command = Command::new(program());
    let child = spawn_with_output(command.args(arguments), Stdio::piped())?;
    let output = child.wait_with_output().await?;
    let message = without_prefixes(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(2) => Err(usage(message)),
        Some(_) => Err(anyhow!(message)),
        None => bail!("agentd ended with {}; try again", output.status),
    }
}

/// Stops the daemon, and waits until it has released its files.
pub(crate) async fn stop(paths: &Paths, client: &Client, params: DaemonStop) -> Result<()> {
    let _lock = lock_data_folder(paths).await?;
    match client.call(&params).await {
        Ok(_) => {}
        Err(ClientError::Disconnected(_)) => {
            // Another client has stopped this daemon, and may have started the next one already.
            if find(paths).await?.is_some() {
                return Ok(());
            }
        }
        Err(error) => return Err(error.into()),
    }

    let exited = async {
        client.closed().await;
        while daemon_exists(paths) {
            sleep(POLL_INTERVAL).await;
        }
    };
    if timeout(DAEMON_TIMEOUT, exited).await.is_err() {
        let seconds = DAEMON_TIMEOUT.as_secs();
        bail!("the daemon did not stop within {seconds} s: see `agentctl daemon logs`");
    }
    Ok(())
}

/// Returns the `agentd` beside this program, or else the bare name, to be looked up on `PATH`.
pub(crate) fn program() -> PathBuf {
    match std::env::current_exe().map(|client| client.with_file_name("agentd")) {
        Ok(beside) if beside.is_file() => beside,
        _ => "agentd".into(),
    }
}

/// Returns whether `AGENTD_HOME` replaces the XDG folders.
pub(crate) fn is_agentd_home_set() -> bool {
    std::env::var_os("AGENTD_HOME").is_some_and(|home| !home.is_empty())
}

/// Waits until no other client is starting or stopping the daemon. Returns `None` if the folder
/// cannot be locked, because the daemon then gives the better explanation when it fails to start.
pub(crate) async fn lock_data_folder(paths: &Paths) -> Result<Option<File>> {
    let folder = paths.data.clone();
    let lock = move || -> io::Result<File> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let file = File::open(folder)?;
        file.lock()?;
        Ok(file)
    };
    Ok(tokio::task::spawn_blocking(lock).await?.ok())
}

/// Returns whether a daemon holds the lock file. That daemon may be starting or stopping.
pub(crate) fn daemon_exists(paths: &Paths) -> bool {
    let Ok(file) = File::open(paths.lock_file()) else {
        return false;
    };
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// Spawns the daemon in a new process session, so that it outlives this terminal.
fn spawn_daemon(paths: &Paths) -> Result<Child> {
    close_inherited_files_on_exec();

    let mut command = Command::new(program());
    command.current_dir("/");
    if is_agentd_home_set() {
        // A relative path would mean another folder to a daemon that runs in `/`.
        command.env("AGENTD_HOME", &paths.data);
    }

    let detach = || {
        nix::unistd::setsid()?;
        Ok(())
    };
    // SAFETY: setsid is async-signal-safe.
    unsafe { command.pre_exec(detach) };
    spawn(&mut command)
}

/// Spawns an `agentd` command, keeping only its standard error.
fn spawn(command: &mut Command) -> Result<Child> {
    spawn_with_output(command, Stdio::null())
}

fn spawn_with_output(command: &mut Command, stdout: Stdio) -> Result<Child> {
    command
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(Stdio::piped());
    command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            usage("agentd is neither beside agentctl nor on PATH: keep the two in one folder")
        }
        _ => anyhow!("cannot start {}: {error}", program().display()),
    })
}

/// Keeps the daemon from inheriting our caller's pipes, which it would hold open for ever.
fn close_inherited_files_on_exec() {
    let Ok(entries) = std::fs::read_dir("/dev/fd") else {
        return;
    };
    let descriptors = entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok());

    for descriptor in descriptors.filter(|&descriptor| descriptor > 2) {
        // SAFETY: the descriptor is only flagged. If it has been closed meanwhile, fcntl fails.
        let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
        let _ = fcntl(borrowed, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
    }
}

/// Returns what a failed `agentd` wrote to standard error, without its prefixes.
async fn read_error_message(child: &mut Child) -> String {
    let mut bytes = Vec::new();
    if let Some(stderr) = child.stderr.take() {
        let mut stderr = stderr.take(MAX_STDERR_BYTES);
        let _ = timeout(STDERR_TIMEOUT, stderr.read_to_end(&mut bytes)).await;
    }
    without_prefixes(&bytes)
}

fn without_prefixes(stderr: &[u8]) -> String {
    String::from_utf8_lossy(stderr)
        .trim()
        .trim_start_matches("agentd: ")
        .trim_start_matches("error: ")
        .to_owned()
}

/// Returns the version of the `agentd` that this client would start.
async fn installed_version() -> Option<String> {
    let output = Command::new(program())
        .arg("--version")
        .output()
        .await
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.split_whitespace().last().map(str::to_owned)
}
