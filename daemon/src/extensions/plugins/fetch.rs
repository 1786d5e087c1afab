//! Resolves where a plugin comes from, and checks it out if that is a git repository.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_config::secret::{HIDDEN, url_password};
use agentd_core::ApiError;
use agentd_protocol::Env;
use agentd_protocol::plugin::Origin;

/// How long each git command may take.
const GIT_TIMEOUT: Duration = Duration::from_secs(300);
/// The client's variables that git gets, so that it logs in and connects as it would in the user's
/// shell. Their case does not matter.
const GIT_VARIABLES: [&str; 10] = [
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_SSL_CAINFO",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];

/// Returns a URL as it is, and a folder as its canonical path. A relative folder starts at `cwd`.
pub(super) async fn resolve_source(source: &str, cwd: &Path) -> Result<String, ApiError> {
    if source.trim().is_empty() {
        return Err(ApiError::invalid(
            "the source is empty: give a folder or a git URL",
        ));
    }
    if is_url(source) {
        return Ok(source.to_owned());
    }
    match tokio::fs::canonicalize(cwd.join(source)).await {
        Ok(folder) => Ok(folder.to_string_lossy().into_owned()),
        Err(error) => Err(ApiError::not_found(format!(
            "{source:?} is no folder ({error}) and no git URL, and no added marketplace has a plugin \
             of that name"
        ))),
    }
}

/// Does the same as [`resolve_source`], and also takes `owner/repository` for one on GitHub. A
/// revision may follow that after an `@`, and a URL after a `#`.
pub(super) async fn resolve_marketplace(source: &str, cwd: &Path) -> Result<Origin, ApiError> {
    if let Some((url, revision)) = source.rsplit_once('#').filter(|(url, _)| is_url(url)) {
        return Ok(Origin::new(url).revision(revision.to_owned()));
    }
    if let Ok(resolved) = resolve_source(source, cwd).await {
        return Ok(Origin::new(resolved));
    }
    let (short, revision) = match source.split_once('@') {
        Some((short, revision)) => (short, Some(revision.to_owned())),
        None => (source, None),
    };
    let Some(url) = on_github(short) else {
        let message = format!("{source:?} is no folder, git URL or owner/repository");
        return Err(ApiError::not_found(message));
    };
    Ok(Origin::new(url).revision(revision))
}

/// Returns the URL that `owner/repository` stands for.
pub(super) fn on_github(short: &str) -> Option<String> {
    let (owner, repository) = short.split_once('/')?;
    let is_name = |name: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed)
    };
    (is_name(owner) && is_name(repository)).then(|| format!("https://github.com/{short}"))
}

/// Returns the folder with a resolved origin's files. For a repository that is the new folder
/// `checkout`, and its commit is returned too.
pub(super) async fn files_of(
    origin: &Origin,
    checkout: PathBuf,
    env: &Env,
) -> Result<(PathBuf, Option<String>), ApiError> {
    if !is_url(&origin.source) && origin.revision.is_none() {
        return Ok((origin.source.as_str().into(), None));
    }
    let commit = check_out(origin, &checkout, env).await?;
    Ok((checkout, Some(commit)))
}

/// Creates `folder`, checks the origin's revision out in it, and returns the commit.
async fn check_out(origin: &Origin, folder: &Path, env: &Env) -> Result<String, ApiError> {
    let source = origin.source.as_str();
    let revision = origin.revision.as_deref().unwrap_or("HEAD");
    // git would read these characters as an option or a refspec.
    if revision.is_empty() || revision.starts_with(['-', '+']) || revision.contains([':', '*']) {
        let message = format!("{revision:?} is no branch, tag or commit");
        return Err(ApiError::invalid(message));
    }
    tokio::fs::create_dir(folder)
        .await
        .map_err(ApiError::failed)?;

    fetch_revision(source, revision, folder, env)
        .await
        .map_err(|cause| {
            let shown = without_password(source);
            let cause = cause.replace(source, &shown);
            ApiError::failed(format!("cannot fetch {revision} of {shown}: {cause}"))
        })
}

/// Whether git reads a source as a URL: `scheme://…` or `user@host:path`.
pub(super) fn is_url(source: &str) -> bool {
    let before_slash = source.split('/').next().unwrap_or_default();
    source.contains("://") || (before_slash.contains('@') && before_slash.contains(':'))
}

/// Hides the password in a URL. Over HTTPS the user's name is hidden too, since it may be a token.
pub(super) fn without_password(source: &str) -> String {
    match https_login(source).or(url_password(source)) {
        Some(secret) if !secret.is_empty() => {
            source.replacen(&format!("{secret}@"), &format!("{HIDDEN}@"), 1)
        }
        _ => source.to_owned(),
    }
}

fn https_login(url: &str) -> Option<&str> {
    let authority = url.strip_prefix("https://")?.split('/').next()?;
    let (login, _host) = authority.split_once('@')?;
    Some(login)
}

/// Uses `git fetch`, because `git clone` cannot take a commit as the revision.
async fn fetch_revision(
    source: &str,
    revision: &str,
    folder: &Path,
    env: &Env,
) -> Result<String, String> {
    let init = ["init", "--quiet", "--template="];
    let fetch = [
        "fetch",
        "--quiet",
        "--depth=1",
        "--no-tags",
        "--no-recurse-submodules",
        "--",
        source,
        revision,
    ];
    let checkout = [
        "-c",
        "core.autocrlf=false",
        "checkout",
        "--quiet",
        "--detach",
        "FETCH_HEAD",
    ];
    run_git(&init, folder, env).await?;
    run_git(&fetch, folder, env).await?;
    run_git(&checkout, folder, env).await?;
    run_git(&["rev-parse", "HEAD"], folder, env).await
}

/// Returns what git prints, or why it failed.
async fn run_git(arguments: &[&str], folder: &Path, env: &Env) -> Result<String, String> {
    let is_passed = |name: &str| {
        GIT_VARIABLES
            .iter()
            .any(|passed| passed.eq_ignore_ascii_case(name))
    };
    let mut git = agentd_exec::git(folder);
    git.args(arguments)
        .envs(env.iter().filter(|(name, _)| is_passed(name)))
        // Other transports, such as `ext::`, can run commands.
        .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
        .kill_on_drop(true);

    let output = tokio::time::timeout(GIT_TIMEOUT, git.output())
        .await
        .map_err(|_| "git did not finish within five minutes")?
        .map_err(|error| format!("git does not start: {error}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_told_from_folders_and_shown_without_secrets() {
        for (source, url, shown) in [
            (
                "https://me:pw@host/a.git",
                true,
                "https://(hidden)@host/a.git",
            ),
            ("https://token@host/a@b", true, "https://(hidden)@host/a@b"),
            ("http://me:pw@host/a", true, "http://me:(hidden)@host/a"),
            ("git@host:a/b.git", true, "git@host:a/b.git"),
            ("./a@b:c", false, "./a@b:c"),
        ] {
            assert_eq!(
                (is_url(source), without_password(source).as_str()),
                (url, shown)
            );
        }
    }
}
