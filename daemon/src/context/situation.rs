//! Tells the model where it stands: the date, git, the permission mode, the sandbox, the project's
//! check, and whether anyone is watching.
//!
//! These facts change, so they go into a notice and leave the cached prefix alone. A later notice
//! holds only the facts that have changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agentd_core::State;
use agentd_exec::{Confinement, with_git_env};
use agentd_protocol::session::PermissionMode;
use agentd_text::headline;
use agentd_workspace::Repository;
use agentd_workspace::status::{Position, Uncommitted};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::tools::Scope;

/// A prompt waits no longer than this for `git status`.
const STATUS_WAIT: Duration = Duration::from_secs(1);
/// The length to which a branch's name, a command or a list is cut.
const MAX_QUOTE_BYTES: usize = 200;
const ADDED_FOLDERS: &str = "added folders";

/// Facts that the model has not been told.
pub(crate) struct Situation {
    /// Each fact's topic and its sentence, in the order in which they are told.
    facts: Vec<(&'static str, String)>,
}

/// What a model has been told: the sentence for each topic.
pub(crate) type Told = BTreeMap<String, String>;

impl Situation {
    /// Finds the facts that differ from what the model was `told`. A small model acts on whatever
    /// it reads, so it gets the date alone.
    pub(crate) async fn since(told: &Told, scope: &Scope, size: ModelSize) -> Self {
        let is_news = |topic: &str, sentence: &String| told.get(topic) != Some(sentence);
        let mut facts = vec![("date", date(scope))];
        if size == ModelSize::Ordinary {
            if let Some(position) = git_position(scope).await {
                // The model knows of its own changes, so they are counted again only when something
                // else has been checked out.
                let has_moved = is_news("git", &position);
                facts.push(("git", position));
                if has_moved {
                    facts.extend(git_changes(scope).await.map(|it| ("changes", it)));
                }
            }
            if scope.moved_to().is_some() || told.contains_key("folder") {
                facts.push(("folder", folder(scope)));
            }
            // A phase that only reads ends within the turn, and its ban must not outlast it.
            if scope.journal.read(|state| state.mode_now() == state.mode) {
                facts.push(("mode", mode(scope)));
            }
            facts.push(("sandbox", sandbox(scope)));
            facts.push(("check", check(scope)));
            facts.push(("watcher", scope.journal.read(watcher).to_owned()));
        }
        let added = scope.policy.added_folders();
        if !added.is_empty() || told.contains_key(ADDED_FOLDERS) {
            facts.extend(Self::of_added_folders(added).facts);
        }
        facts.retain(|(topic, sentence)| is_news(topic, sentence));
        Self { facts }
    }

    /// The one fact of which folders the user has added to the session's workspace.
    pub(crate) fn of_added_folders(folders: &[PathBuf]) -> Self {
        let names = folders.iter().map(|it| format!("`{}`", it.display()));
        let names = names.collect::<Vec<_>>().join(", ").replace("</", "<\\/");
        let sentence = if folders.is_empty() {
            "The folders that the user had added are no longer part of the workspace.".to_owned()
        } else {
            format!(
                "The user has added to the workspace, for file tools and commands alike: {names}."
            )
        };
        Self {
            facts: vec![(ADDED_FOLDERS, sentence)],
        }
    }

    /// The notice's text, or `None` if there is no news.
    pub(crate) fn text(&self) -> Option<String> {
        let sentences: Vec<&str> = self.facts.iter().map(|(_, it)| it.as_str()).collect();
        (!sentences.is_empty()).then(|| format!("Situation: {}", sentences.join(" ")))
    }

    /// What the log records beside that text.
    pub(crate) fn into_told(self) -> Told {
        let owned = |(topic, sentence): (&str, String)| (topic.to_owned(), sentence);
        self.facts.into_iter().map(owned).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ModelSize {
    Small,
    Ordinary,
}

impl ModelSize {
    pub(crate) fn of(model: &agentd_llm::Model) -> Self {
        if model.small {
            Self::Small
        } else {
            Self::Ordinary
        }
    }
}

fn date(scope: &Scope) -> String {
    let clients_zone = scope.env.get("TZ").and_then(|it| TimeZone::get(it).ok());
    let today = Timestamp::now().to_zoned_datetime(clients_zone.unwrap_or_else(TimeZone::system));
    format!("Today is {}.", today.strftime("%A, %Y-%m-%d"))
}

/// `None` outside git, and where the repository cannot be read.
async fn git_position(scope: &Scope) -> Option<String> {
    if let Some(worktree) = scope.journal.read(|state| state.worktree.clone()) {
        let branch = quote(&worktree.branch);
        return Some(format!(
            "You work in a git worktree of your own, and agentd keeps your work on the branch \
             {branch}."
        ));
    }
    let project = &scope.config.project;
    if !project.is_git {
        return None;
    }
    let repository = Repository(project.root.clone());
    let Position { branch, operation } = repository.position().await.ok()?;
    let head = match branch {
        Some(name) => format!("Git is on the branch {}", quote(&name)),
        None => "Git's HEAD is detached".to_owned(),
    };
    Some(match operation {
        Some(operation) => format!("{head}, in the middle of a {operation}."),
        None => format!("{head}."),
    })
}

/// `None` in a worktree, which holds only the session's own work, and where git is slow or fails.
async fn git_changes(scope: &Scope) -> Option<String> {
    if scope.journal.read(|state| state.worktree.is_some()) {
        return None;
    }
    let root = &scope.config.project.root;
    let repository = Repository(root.clone());
    let counting = with_git_env(scope.env.clone(), root, repository.uncommitted());
    let counted = tokio::time::timeout(STATUS_WAIT, counting).await;
    let Uncommitted {
        changed,
        untracked,
        conflicted,
    } = counted.ok()?.ok()?;

    let counts = [
        (changed, "changed"),
        (untracked, "untracked"),
        (conflicted, "in conflict"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(n, kind)| format!("{n} {kind}")).collect();
    if counts.is_empty() {
        return Some("Nothing is uncommitted so far.".to_owned());
    }
    Some(format!("Uncommitted paths so far: {}.", counts.join(", ")))
}

fn folder(scope: &Scope) -> String {
    let current = scope.current_folder();
    let seen = scope.policy.view().seen(&current);
    format!("The current folder is {}.", seen.display())
}

fn mode(scope: &Scope) -> String {
    let mode = scope.policy.mode();
    let has_sandbox = scope.exec.confinement() != Confinement::None;
    let meaning = match mode {
        PermissionMode::Plan => "change nothing",
        PermissionMode::DontAsk => "only reads and what the user's rules allow will run",
        PermissionMode::BypassPermissions => "nothing needs approval",
        PermissionMode::Auto if has_sandbox => "edits and sandboxed commands need no approval",
        PermissionMode::Auto | PermissionMode::AcceptEdits => {
            "commands need approval, edits do not"
        }
        _ => "edits and commands need approval",
    };
    format!("The permission mode is {mode}: {meaning}.")
}

fn sandbox(scope: &Scope) -> String {
    if !scope.policy.is_sandboxed() {
        return "Commands run with no sandbox.".to_owned();
    }
    let settings = &scope.config.settings;
    let mut writable = vec!["the project".to_owned(), "/tmp".to_owned()];
    let more = settings.sandbox.writable.iter();
    let more = more.chain(&settings.permissions.additional_directories);
    writable.extend(more.map(|folder| folder.display().to_string()));

    let hosts: Vec<_> = scope
        .policy
        .allowed_hosts()
        .map(|it| it.to_string())
        .collect();
    let network = if settings.sandbox.network {
        "the network".to_owned()
    } else if hosts.is_empty() || !scope.policy.has_proxy() {
        "no network".to_owned()
    } else {
        format!("only the hosts {}", list(&hosts))
    };
    let writable = list(&writable);
    format!("In the sandbox, commands write to {writable}, do not commit, and reach {network}.")
}

fn check(scope: &Scope) -> String {
    match &scope.config.settings.validate.command {
        Some(command) => format!("The project's check is {}.", quote(command)),
        None => "No check is set for the whole project.".to_owned(),
    }
}

fn watcher(state: &State) -> &'static str {
    let is_attended = state.turn.as_ref().is_some_and(|it| it.options.attended);
    if state.is_unattended() {
        "Nobody can answer, so a call that needs approval is denied."
    } else if state.parent.is_some() {
        "You report to another agent, and a call that needs approval waits for the user."
    } else if is_attended {
        "The user is watching."
    } else {
        "Nobody is watching, so a question or an approval may wait for hours."
    }
}

/// A repository chooses its branches' names, and a name must not be able to end the notice.
fn quote(text: &str) -> String {
    let text = headline(text, MAX_QUOTE_BYTES);
    format!("`{}`", text.replace("</", "<\\/"))
}

fn list(items: &[String]) -> String {
    headline(&items.join(", "), MAX_QUOTE_BYTES)
}
