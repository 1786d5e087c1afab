//! All `/commands` that can be typed: the client's own, and those that the daemon expands.

use agentd_protocol::command::{Command, CommandList};
use anyhow::{Result, bail};

use super::table::{self, Action, BUILT_INS, GIVING_WAY, OWN_PREFIX};
use crate::ctl::env;
use crate::interactive::chat::Chat;
use crate::interactive::menu::Entry;

/// Every command, for completion and `/help`. The client's own come first.
pub(in crate::interactive) async fn entries(chat: &Chat<'_>) -> Vec<Entry> {
    let defined = defined_commands(chat).await;
    let mut entries = Vec::new();
    for built_in in BUILT_INS {
        let name = built_in.name;
        if !defined.iter().any(|command| replaces(command, name)) {
            entries.push(entry(name, built_in.summary));
        } else if GIVING_WAY.contains(&name) {
            entries.push(entry(&format!("{OWN_PREFIX}{name}"), built_in.summary));
        }
    }
    for command in &defined {
        entries.push(entry(&command.name, &summary(command)));
    }
    entries
}

/// Fails for a lone `/word` that names no command, which is not worth a model's time.
pub(in crate::interactive) async fn refuse_typo(chat: &Chat<'_>, text: &str) -> Result<()> {
    let Some(word) = text.strip_prefix('/') else {
        return Ok(());
    };
    if !word.chars().all(|c| c.is_ascii_alphabetic() || c == '-') {
        return Ok(());
    }
    // A plugin's `kit:review` also answers to `review`.
    let is_named = |command: &Command| command.name.rsplit(':').next() == Some(word);
    if !defined_commands(chat).await.iter().any(is_named) {
        bail!("there is no command {text}: /help lists them");
    }
    Ok(())
}

/// Whether a skill or a command file takes the place of the built-in command with this name.
pub(super) async fn is_replaced(chat: &Chat<'_>, name: &str) -> bool {
    if !can_be_replaced(name) {
        return false;
    }
    let defined = defined_commands(chat).await;
    defined.iter().any(|command| replaces(command, name))
}

fn can_be_replaced(name: &str) -> bool {
    let action = table::parse(&format!("/{name}")).map(|(action, _)| action);
    GIVING_WAY.contains(&name) || matches!(action, Some(Action::Prompt(_)))
}

fn replaces(command: &Command, built_in: &str) -> bool {
    // The daemon finds a plugin's `kit:export` as `export` too, and ignores case.
    let short_name = command.name.rsplit(':').next().unwrap_or_default();
    command.name == built_in
        || (GIVING_WAY.contains(&built_in) && short_name.eq_ignore_ascii_case(built_in))
}

/// The commands that the daemon expands, without those that a built-in command hides. If the daemon
/// cannot be asked, there are none.
async fn defined_commands(chat: &Chat<'_>) -> Vec<Command> {
    let list = CommandList::new(&chat.cwd).env(env());
    let Ok(listed) = chat.ctl.list(&list).await else {
        return Vec::new();
    };
    let mut commands = listed.commands;
    commands.retain(|command| {
        let typed = format!("/{}", command.name);
        table::parse(&typed).is_none() || can_be_replaced(&command.name)
    });
    commands
}

fn entry(name: &str, summary: &str) -> Entry {
    Entry::new(format!("/{name}"), summary, format!("/{name} "))
}

/// The hint for the command's arguments, and the first sentence of its description.
fn summary(command: &Command) -> String {
    let sentence = command.description.split(". ").next().unwrap_or_default();
    match &command.argument_hint {
        Some(hint) => format!("{hint}  {sentence}"),
        None => sentence.to_owned(),
    }
}
