//! Tells which commands act as the user, and so need what the sandbox hides: a signing key or a
//! login.
//!
//! Keys are behind agents, keyrings and helper programs of many kinds, so the only access with
//! which all of them work is to run outside the sandbox.

mod git_settings;
mod remotes;

use std::path::Path;

use agentd_config::rule::Need;

pub use self::git_settings::GitSettings;
pub(crate) use self::git_settings::Repository;
use self::remotes::{Remote, remotes};
use crate::programs::{self, GitLine, list_contains};
use crate::shell::{Part, Word};
use crate::{HostRuling, Policy, absolute, resolve};

/// Programs, and those of their subcommands that act on an account at a registry.
const PUBLISHING: &[(&str, &str)] = &[
    (
        "npm pnpm yarn bun",
        "access deprecate dist-tag owner publish unpublish whoami",
    ),
    ("cargo", "owner publish yank"),
    ("deno flit hatch pdm poetry uv", "publish"),
    ("twine", "upload"),
    ("gem", "owner push yank"),
];

/// Variables with which `gh` works without its stored login.
const GH_TOKENS: [&str; 3] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"];

/// Access that a command needs in order to act as the user.
pub(crate) struct CredentialNeed {
    pub(crate) need: Need,
    pub(crate) purpose: Purpose,
    pub(crate) certainty: Certainty,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Signing,
    Login,
    /// Pushing to a repository elsewhere on this machine.
    LocalPush,
}

/// How surely a command fails without the access.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Certainty {
    /// It may work without, as a fetch from a public repository does.
    Possible,
    /// It may work without, but not without the whole network.
    PossibleWithNetwork,
    Sure,
}

/// What one command needs in order to act as the user.
pub(crate) fn credential_needs(
    policy: &Policy,
    settings: &GitSettings,
    part: &Part,
) -> Vec<CredentialNeed> {
    let only_explains = |word: &Word| list_contains("-V --help --version", word.text());
    if part.arguments().iter().any(only_explains) {
        return Vec::new();
    }

    let mut credential_needs = Vec::new();
    if let Some(git) = GitLine::of(part) {
        let repository = settings.of(&git);
        let signs = signing(&git, &repository, policy).filter(|_| !is_read_only(part));
        credential_needs.extend(signs.map(|certainty| unconfined(Purpose::Signing, certainty)));
        for remote in remotes(&git, &repository) {
            credential_needs.extend(for_remote(&remote, &git, &repository, policy));
        }
    } else {
        let logs_in = login(&part.words, policy);
        credential_needs.extend(logs_in.map(|certainty| unconfined(Purpose::Login, certainty)));
    }

    if shows_credentials(policy) {
        for credential in credential_needs
            .iter_mut()
            .filter(|credential| credential.certainty == Certainty::Sure)
        {
            credential.certainty = match credential.purpose {
                Purpose::Signing => Certainty::Possible,
                _ => Certainty::PossibleWithNetwork,
            };
        }
    }
    credential_needs
}

fn is_read_only(part: &Part) -> bool {
    programs::usage(&part.words).is_read_only
}

fn unconfined(purpose: Purpose, certainty: Certainty) -> CredentialNeed {
    CredentialNeed {
        need: Need::Unconfined,
        purpose,
        certainty,
    }
}

/// Whether the settings show sandboxed commands the keys of ssh, gpg or `gh`.
fn shows_credentials(policy: &Policy) -> bool {
    let holds_keys = |name: &std::ffi::OsStr| [".ssh", ".gnupg", "gh"].iter().any(|n| name == *n);
    let readable = &policy.settings.sandbox.readable;
    readable.iter().flatten().any(holds_keys)
}

/// Whether a git command signs a commit or a tag.
fn signing(git: &GitLine, repository: &Repository, policy: &Policy) -> Option<Certainty> {
    let signs_commits = git.has("-S --gpg-sign") || repository.is_on("commit.gpgsign");
    let signs_commits = signs_commits && !git.has("--no-gpg-sign --abort --dry-run --quit");
    let certainty = match git.subcommand {
        "am" | "cherry-pick" | "commit" | "revert" if signs_commits => Certainty::Sure,
        // These make no commit if they can move the branch forward.
        "merge" | "pull" | "rebase" if signs_commits && !git.has("--ff-only") => {
            Certainty::Possible
        }
        "tag" if signs_tag(git, repository) => Certainty::Sure,
        _ => return None,
    };

    // A key file that the sandbox does not hide may be all that is needed.
    let uses_ssh = repository.value("gpg.format") == Some("ssh");
    let key = repository.value("user.signingkey").filter(|_| uses_ssh);
    let key = key.map(|key| resolve(&absolute(key, &policy.root, &policy.paths.home)));
    if key.is_some_and(|key| key.is_file() && !policy.places().is_private(&key)) {
        return Some(Certainty::Possible);
    }
    Some(certainty)
}

fn signs_tag(git: &GitLine, repository: &Repository) -> bool {
    let is_annotated_by_message = git.has("-F -m --file --message") && !git.has("-a --annotate");
    let signs = git.has("-s -u --local-user --sign")
        || repository.is_on("tag.gpgsign")
        || (is_annotated_by_message && repository.is_on("tag.forcesignannotated"));
    signs && !git.has("-d -v --delete --no-sign --verify")
}

fn for_remote(
    remote: &Remote,
    git: &GitLine,
    repository: &Repository,
    policy: &Policy,
) -> Option<CredentialNeed> {
    let certainty = match remote {
        Remote::Open => return None,
        Remote::Folder(path) => return for_folder(path, git, policy),
        Remote::Http(_) if !has_http_login(repository, policy) => return None,
        Remote::Http(Some(host)) => match policy.judge_connection(host, &[]) {
            HostRuling::NotApproved => Certainty::PossibleWithNetwork,
            // Outside the sandbox no `Host` rule would hold.
            HostRuling::Denied(_) => return None,
            HostRuling::Named | HostRuling::Matched => Certainty::Possible,
        },
        Remote::Http(None) | Remote::Unknown => Certainty::Possible,
        Remote::Ssh => {
            // Another command for ssh may bring its own key, and a submodule may need no fetch.
            let has_own_ssh = repository.value("core.sshcommand").is_some()
                || policy.env.contains_key("GIT_SSH_COMMAND")
                || policy.env.contains_key("GIT_SSH");
            if has_own_ssh || git.subcommand == "submodule" {
                Certainty::PossibleWithNetwork
            } else {
                Certainty::Sure
            }
        }
    };
    Some(unconfined(Purpose::Login, certainty))
}

/// Whether git has anywhere to get a password or a certificate from.
fn has_http_login(repository: &Repository, policy: &Policy) -> bool {
    let mut helpers = repository.named("credential", "helper");
    helpers.any(|(_, helper)| !helper.is_empty())
        || repository.named("http", "sslkey").next().is_some()
        || policy.home().join(".netrc").exists()
}

/// A push to a folder needs no login, but it writes to that folder.
fn for_folder(path: &Path, git: &GitLine, policy: &Policy) -> Option<CredentialNeed> {
    let folder = resolve(&absolute(path, &policy.root, policy.home()));
    let is_writable = policy.places().is_in_workspace(&folder);
    // The command's text can name any folder, so only a repository is offered.
    let is_repository = folder.join("HEAD").is_file() || folder.join(".git/HEAD").is_file();
    (git.subcommand == "push" && is_repository && !is_writable).then_some(CredentialNeed {
        need: Need::Write(folder),
        purpose: Purpose::LocalPush,
        certainty: Certainty::Possible,
    })
}

fn reaches_sandbox(variable: &str, policy: &Policy) -> bool {
    policy.env.contains_key(variable) && crate::secrets::is_kept(&policy.settings, variable)
}

/// Whether a command other than git logs in as the user.
fn login(words: &[Word], policy: &Policy) -> Option<Certainty> {
    let (program, rest) = words.split_first()?;
    let arguments: Vec<&str> = rest.iter().map(Word::text).collect();
    let operands = || {
        arguments
            .iter()
            .filter(|word| !word.starts_with(['-', '+']))
    };
    match (program.program(), arguments.as_slice()) {
        (python, ["-m", ..]) if python.starts_with("python") => login(&rest[1..], policy),
        ("npx" | "uvx", _) => login(rest, policy),
        ("uv" | "poetry" | "pipx", ["run", ..]) | ("yarn", ["npm", ..]) => {
            let launched = if arguments[0] == "run" {
                &rest[1..]
            } else {
                rest
            };
            login(launched, policy)
        }
        ("gh", _) if GH_TOKENS.iter().any(|name| reaches_sandbox(name, policy)) => {
            let runs_git = |word: &&str| list_contains("checkout clone create fork sync", word);
            operands()
                .take(2)
                .any(runs_git)
                .then_some(Certainty::Possible)
        }
        ("gh", _) => Some(Certainty::Sure),
        ("glab" | "scp" | "sftp" | "ssh" | "ssh-copy-id", _) => {
            Some(Certainty::PossibleWithNetwork)
        }
        ("rsync", _) => {
            let names_host = |word: &&str| word.split('/').next().is_some_and(|s| s.contains(':'));
            operands()
                .any(names_host)
                .then_some(Certainty::PossibleWithNetwork)
        }
        (name, _) => {
            let (_, subcommands) = PUBLISHING
                .iter()
                .find(|(programs, _)| list_contains(programs, name))?;
            // A second word counts because the first may be a flag's value, as in `--filter web`.
            let first = operands().next()?;
            let skips_value = arguments[0].starts_with('-');
            let second = operands().nth(1).filter(|_| skips_value);
            let mut candidates = [first].into_iter().chain(second);
            let publishes = candidates.any(|word| list_contains(subcommands, word));
            (publishes && !arguments.contains(&"--dry-run"))
                .then_some(Certainty::PossibleWithNetwork)
        }
    }
}
