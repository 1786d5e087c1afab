//! Reads what a command asks for beyond the plain sandbox, and builds the sandbox that it runs in.

use std::path::{Path, PathBuf};

use agentd_config::rule::HostPattern;
use agentd_exec::{Grant, Sandbox, protected};
use agentd_policy::{Reach, absolute, checks_out, reach, tidy};
use agentd_protocol::Paths;
use agentd_workspace::submodules;

use super::Arguments;
use crate::tools::tool::Role;
use crate::tools::{Call, Scope, ToolError};

/// What starts a word of `access` that asks for a host.
const HOST_PREFIX: &str = "host:";

/// Parses the `access` argument of `bash`. Links in paths are resolved, so that the user approves
/// what will really be written.
pub(super) async fn requested(
    words: &[String],
    cwd: &Path,
    scope: &Scope,
    paths: &Paths,
) -> Result<Grant, ToolError> {
    let mut grant = Grant::default();
    for word in words {
        match word.as_str() {
            "" => {}
            "network" => grant.network = true,
            "git" => grant.git = true,
            "unconfined" => grant.unconfined = true,
            host if host.starts_with(HOST_PREFIX) => {}
            path => grant.writable.push(resolve(path, cwd, scope, paths).await?),
        }
    }
    Ok(grant)
}

/// The hosts among the words of the `access` argument.
pub(super) fn hosts(words: &[String]) -> Result<Vec<HostPattern>, ToolError> {
    let mut hosts = Vec::new();
    for name in words
        .iter()
        .filter_map(|word| word.strip_prefix(HOST_PREFIX))
    {
        let host: HostPattern = name.parse()?;
        if host.is_any_host() {
            return Err("Name the host that the command needs, or ask for network.".into());
        }
        hosts.push(host);
    }
    Ok(hosts)
}

async fn resolve(
    path: &str,
    cwd: &Path,
    scope: &Scope,
    paths: &Paths,
) -> Result<PathBuf, ToolError> {
    let on_host = on_host(scope, &absolute(path, cwd, &paths.home));
    let resolved = tokio::fs::canonicalize(&on_host).await;
    // Access to the folder around a protected file would not open that file.
    let inside = on_host.strip_prefix(&scope.config.project.root);
    if resolved.is_err() && inside.is_ok_and(protected::is_listed) {
        return Ok(tokio::task::spawn_blocking(move || agentd_policy::resolve(&on_host)).await?);
    }
    resolved.map_err(|_| {
        ToolError(format!(
            "Cannot give access to {path:?}. Name network, git, unconfined, host:NAME, or a file or \
             folder that exists; for a new one, name the folder that will hold it."
        ))
    })
}

/// A path into the checkout means the worktree that stands in for it.
fn on_host(scope: &Scope, seen: &Path) -> PathBuf {
    let tidied = tidy(seen);
    let worktree = scope.policy.view().worktree.as_ref();
    let in_worktree = worktree.and_then(|worktree| worktree.behind(&tidied));
    in_worktree.unwrap_or_else(|| seen.to_owned())
}

/// Builds a call's sandbox from what the call was granted, the settings and the permission rules.
/// Returns `None` if the call is to run unconfined, and needs no worktree's mounts.
pub(super) async fn sandbox(
    arguments: &Arguments,
    cwd: &Path,
    call: &Call,
) -> Result<Option<Sandbox>, ToolError> {
    let command = &arguments.command;
    let scope = &call.scope;
    let view = scope.policy.view();
    if call.sandbox.unconfined && view.worktree.is_none() && call.role != Role::CheckOnCopy {
        return Ok(None);
    }
    // Nobody is asked about a check or a set-up command.
    let asked = (call.role == Role::Other).then(|| (command.clone(), view.seen(cwd).into_owned()));
    let mut sandbox = sandbox_of(scope, call.sandbox.clone(), asked).await?;
    let has_hosts = scope.policy.has_proxy() && scope.policy.allowed_hosts().next().is_some();
    sandbox.may_download |= has_hosts && reach(command) != Reach::Machine;
    sandbox.checks_out = checks_out(command);
    sandbox.is_job = arguments.background;
    Ok(Some(sandbox))
}

/// The sandbox of any of a session's programs with this grant. `asked` is the command that the user
/// may have been asked about, with its folder.
pub(in crate::tools) async fn sandbox_of(
    scope: &Scope,
    mut grant: Grant,
    asked: Option<(String, PathBuf)>,
) -> Result<Sandbox, tokio::task::JoinError> {
    let view = scope.policy.view();
    let paths = scope.policy.paths();
    let project = &scope.config.project;
    let settings = &scope.config.settings.sandbox;
    let make_absolute = |list: &[PathBuf]| -> Vec<PathBuf> {
        list.iter()
            .map(|path| {
                on_host(
                    scope,
                    &absolute(path, &view.seen(&project.root), &paths.home),
                )
            })
            .collect()
    };

    // Finding the paths that the rules cover reads the file system.
    let policy = scope.policy.clone();
    let from_rules = tokio::task::spawn_blocking(move || RulePaths {
        shown: policy.shown_to(
            asked
                .as_ref()
                .map(|(text, cwd)| (text.as_str(), cwd.as_path())),
        ),
        unreadable: policy.unreadable(),
        unwritable: policy.unwritable(),
        writable: policy.writable_roots(),
    })
    .await?;

    let mut hidden = make_absolute(&settings.hidden);
    hidden.extend(from_rules.unreadable);
    if grant.git {
        // Git would take a hidden file for a deleted one, and commit the deletion.
        hidden.retain(|path| !path.starts_with(&project.root));
    }

    grant.network |= settings.network;
    let mut readable = make_absolute(&settings.readable);
    let opened = if scope.journal.read(|state| state.profile.confined) {
        &mut readable
    } else {
        &mut grant.writable
    };
    opened.extend(make_absolute(&settings.writable));
    opened.extend(from_rules.writable);

    let mut protected = from_rules.unwritable;
    if let Some(watched) = &scope.watched {
        protected.extend(watched.read_only.iter().cloned());
    }
    if view.worktree.is_some() {
        protected.extend(submodules::git_folders(&project.root).await);
    }

    let may_download = grant.network;

    Ok(Sandbox {
        session: scope.session_id.clone(),
        workspace: project.root.clone(),
        worktree: view.worktree.clone(),
        project_key: project.key.clone(),
        grant,
        may_download,
        readable,
        shown: from_rules.shown,
        hidden,
        protected,
        checks_out: false,
        is_job: false,
        agent: None,
    })
}

/// The paths that the permission rules close or open to commands.
struct RulePaths {
    shown: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
    unwritable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
}
