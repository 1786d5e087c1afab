//! `/permissions`: the verbs of `agentctl permission`, and the rules that only the session has.

use agentd_protocol::permission::PermissionList;
use agentd_protocol::session::{Session, SessionGet, SessionUpdate};
use anyhow::{Result, bail, ensure};

use super::table::first_word;
use super::{arguments, require_session, run_agentctl};
use crate::interactive::app::App;
use crate::interactive::chat::Chat;
use crate::interactive::menu::Entry;
use crate::interactive::picker::{Picker, Purpose};
use crate::output::style::DIM;
use crate::output::{Line, human};

/// The flag of `remove` that names a rule of the session's, and not one of a file.
const SESSION_FLAG: &str = "--session";

/// `command` is the command's name as it was typed, with its slash.
pub(super) async fn run(app: &mut App<'_>, command: &str, arguments: &str) -> Result<()> {
    let chat = &mut app.chat;
    let (verb, rest) = first_word(arguments);
    let (flags, rule) = arguments::flags_and_text(rest);
    let rule = arguments::unquoted(rule);
    match verb {
        "" | "list" => list(chat, command).await,
        "remove" if rest.is_empty() => {
            app.picker = Some(removal_picker(chat, command).await?);
            Ok(())
        }
        "remove" => remove(chat, &flags, rule).await,
        "allow" | "ask" | "deny" if rest.is_empty() => {
            bail!("name a rule, as in `{command} {verb} Bash(cargo test *)`")
        }
        "allow" | "ask" | "deny" => run_verb(chat, verb, &flags, rule).await,
        _ => run_agentctl(chat, "permission", arguments).await,
    }
}

async fn list(chat: &mut Chat<'_>, command: &str) -> Result<()> {
    run_agentctl(chat, "permission", "list").await?;
    if let Some(session) = session(chat).await? {
        let mode = format!("mode {}", session.permission_mode);
        let rules = session.allow.iter().map(|rule| format!("allow {rule}"));
        let folders = session.additional_directories.iter();
        let folders = folders.map(|folder| format!("folder {}", human::path(folder)));
        let own: Vec<_> = [mode].into_iter().chain(rules).chain(folders).collect();
        chat.transcript
            .remark(format!("This session: {}", own.join(", ")));
    }
    let hint = format!(
        "`{command} allow RULE` saves a rule for you in this project; so do ask and deny. Add \
         --user for all your projects, or --project for everyone. `{command} remove` picks a rule."
    );
    chat.transcript.remark(Line::styled(DIM, hint));
    Ok(())
}

/// Removes a rule from the session and from the files. A flag narrows that to one of them.
async fn remove(chat: &mut Chat<'_>, flags: &[&str], rule: String) -> Result<()> {
    let is_sessions = session(chat)
        .await?
        .is_some_and(|it| it.allow.contains(&rule));
    let only_session = flags == [SESSION_FLAG];
    ensure!(
        is_sessions || !only_session,
        "this session has no rule {rule}"
    );

    if is_sessions && (only_session || flags.is_empty()) {
        let update = SessionUpdate::new(require_session(chat)?).revoke([rule.clone()]);
        chat.ctl.call_with_retry(&update).await?;
        chat.transcript
            .remark(format!("Removed allow {rule} (this session)"));

        let saved = chat.ctl.list(&PermissionList::new(&chat.cwd)).await?.rules;
        if only_session || saved.iter().all(|saved| saved.rule != rule) {
            return Ok(());
        }
    }
    run_verb(chat, "remove", flags, rule).await
}

async fn removal_picker(chat: &Chat<'_>, command: &str) -> Result<Picker> {
    let mut entries = Vec::new();
    for rule in session(chat).await?.iter().flat_map(|it| &it.allow) {
        let removal = format!("{command} remove {SESSION_FLAG} {rule}");
        entries.push(Entry::new(format!("allow {rule}"), "this session", removal));
    }
    for saved in chat.ctl.list(&PermissionList::new(&chat.cwd)).await?.rules {
        let label = format!("{} {}", saved.decision, saved.rule);
        let file = saved.file.as_deref().map(human::path).unwrap_or_default();
        let removal = format!("{command} remove --{} {}", saved.decision, saved.rule);
        entries.push(Entry::new(label, file, removal));
    }
    ensure!(!entries.is_empty(), "there are no rules");
    Ok(Picker::new("Remove the rule", entries, Purpose::RunCommand))
}

async fn run_verb(chat: &mut Chat<'_>, verb: &str, flags: &[&str], rule: String) -> Result<()> {
    let words = [&["permission", verb], flags, &["--", &rule]].concat();
    chat.run_agentctl(words.into_iter().map(str::to_owned).collect())
        .await
}

/// The session as it is now, or `None` while no prompt has created it.
async fn session(chat: &Chat<'_>) -> Result<Option<Session>> {
    match chat.session_id() {
        Some(id) => Ok(Some(chat.ctl.call(&SessionGet::new(id)).await?)),
        None => Ok(None),
    }
}
