//! The pickers that `/model`, `/effort`, `/mode` and `/resume` open when they have no argument.

use std::path::Path;
use std::time::Duration;

use agentd_protocol::session::{Effort, PermissionMode, Session, SessionList};
use anyhow::{Result, bail};

use crate::ctl::is_top_level;
use crate::interactive::chat::Chat;
use crate::interactive::menu::Entry;
use crate::interactive::picker::{Picker, Purpose};
use crate::output::human;
use crate::{describe, models};

/// How many of the latest sessions `/resume` looks at.
const MAX_SESSIONS: u32 = 200;
/// How long `/model` waits for the providers to list their models.
const MODEL_LIST_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn efforts() -> Picker {
    argument_picker("Effort", "effort", Effort::NAMES)
}

pub(super) fn modes() -> Picker {
    argument_picker("Mode", "mode", PermissionMode::NAMES)
}

/// Offers the models that the settings or the session name, then those that the providers list.
pub(super) async fn models(chat: &Chat<'_>) -> Result<Picker> {
    let in_use = chat.conversation.model.as_deref();
    let mut models = models::configured(&chat.settings().await?, in_use);
    let ctl = chat.ctl.within(&chat.cwd, None);
    models::add_new(
        &mut models,
        models::of_providers(&ctl, MODEL_LIST_TIMEOUT).await,
    );
    if models.is_empty() {
        bail!("no model was found: use /model PROVIDER/MODEL, or run `agentctl setup`");
    }
    Ok(argument_picker("Model", "model", &models))
}

/// Offers the sessions that the user started, those of this folder first.
pub(super) async fn sessions(chat: &Chat<'_>) -> Result<Picker> {
    let latest = SessionList::new().limit(MAX_SESSIONS);
    let mut sessions = chat.ctl.list(&latest).await?.sessions;
    sessions.retain(is_top_level);
    sessions.sort_by_key(|session| session.cwd != chat.cwd);
    let entries = sessions
        .iter()
        .map(|session| session_entry(session, &chat.cwd));
    Ok(Picker::new(
        "Sessions",
        entries.collect(),
        Purpose::RunCommand,
    ))
}

fn session_entry(session: &Session, cwd: &Path) -> Entry {
    let id = &session.session_id;
    let label = format!("{}  {}", human::id(id.as_str()), session.title);
    let status = describe::status(session).text();
    let mut detail = format!("{status} · {}", human::ago(session.updated_at));
    if session.cwd != cwd {
        detail += &format!(" · {}", human::path(&session.cwd));
    }
    Entry::new(label, detail, format!("/resume {id}"))
}

/// A picker that runs `/command` with the chosen argument.
fn argument_picker(title: &'static str, command: &str, arguments: &[impl AsRef<str>]) -> Picker {
    let entries = arguments
        .iter()
        .map(AsRef::as_ref)
        .map(|argument| Entry::new(argument, "", format!("/{command} {argument}")));
    Picker::new(title, entries.collect(), Purpose::RunCommand)
}
