//! Prepares the daemon's own calls to git and `gh`, so that they find what the user's would find,
//! never prompt, and leave nothing running.

use std::env::{join_paths, split_paths, var_os};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use agentd_protocol::Env;
use tokio::process::Command;

use super::mark::Mark;

/// Overrides for a repository's settings. Hooks and the file monitor are programs that the
/// repository chooses, and automatic maintenance would outlive the call.
const SETTINGS: [&str; 4] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// Variables that point git at a repository, or that git sets for the duration of one command. A
/// program that was started from a git hook inherits them, and they would win over the call's own
/// folder and arguments.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

tokio::task_local! {
    static CLIENT: Client;
}

/// Whoever the running task works for.
struct Client {
    env: Arc<Env>,
    /// Any folder of the checkout that the work is for.
    checkout: PathBuf,
}

/// Gives each [`git`] command that `work` makes a client's environment, in which git finds that
/// user's filters and settings. Like a tracing span, this does not reach a task that `work` spawns.
pub fn with_git_env<F: Future>(
    env: Arc<Env>,
    checkout: &Path,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    let checkout = checkout.to_owned();
    CLIENT.scope(Client { env, checkout }, Box::pin(work))
}

/// The environment that [`with_git_env`] has given the running task.
pub fn git_env() -> Arc<Env> {
    let env = CLIENT.try_with(|client| client.env.clone());
    env.unwrap_or_default()
}

/// A `git` command that runs in `dir`, with no hooks, file monitor, maintenance or prompt, and with
/// messages in English. Outside [`with_git_env`] it has the daemon's environment.
pub fn git(dir: &Path) -> Command {
    let mut git = Command::new(program());
    git.arg("-C").arg(dir);
    for setting in SETTINGS {
        git.args(["-c", setting]);
    }
    for_client(git, dir)
}

/// A `gh` command that runs in `dir` with the same environment as [`git`], and prints plain text.
pub fn gh(dir: &Path) -> Command {
    let mut gh = for_client(Command::new("gh"), dir);
    gh.current_dir(dir);
    for name in ["CLICOLOR_FORCE", "DEBUG", "GH_DEBUG", "GH_FORCE_TTY"] {
        gh.env_remove(name);
    }
    gh.envs([("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1")]);
    gh
}

fn for_client(mut command: Command, dir: &Path) -> Command {
    command.stdin(Stdio::null()).process_group(0);
    _ = CLIENT.try_with(|client| {
        command.env_clear();
        command.envs(var_os("HOME").map(|home| ("HOME", home)));
        command.envs(client.env.iter());
        command.env("PATH", client.search_path(dir));
    });
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command.envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_OPTIONAL_LOCKS", "0"),
        ("LC_ALL", "C"),
    ]);
    if let Some(mark) = Mark::next() {
        command.env(mark.name, mark.value);
    }
    command
}

impl Client {
    /// The client's `PATH`, and then the daemon's. Git runs outside the sandbox, so a folder in
    /// which an agent can write must not stand in for a program that is installed elsewhere.
    fn search_path(&self, dir: &Path) -> OsString {
        let clients = self.env.get("PATH").map(OsString::from);
        let mut folders = Vec::new();
        for path in clients.into_iter().chain(var_os("PATH")) {
            folders.extend(split_paths(&path).filter(|folder| folder.is_absolute()));
        }
        let mut above = self.checkout.ancestors();
        let top = above
            .find(|folder| folder.join(".git").exists())
            .unwrap_or(dir);
        folders.sort_by_key(|folder| folder.starts_with(dir) || folder.starts_with(top));
        join_paths(folders).unwrap_or_default()
    }
}

/// The git on the daemon's own `PATH`. If there is none, the command's `PATH` decides.
fn program() -> PathBuf {
    let is_executable = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    split_paths(&var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("git"))
        .find(is_executable)
        .unwrap_or_else(|| "git".into())
}
