//! Runs the interactive client's own `/commands`, which [`table`] lists.
//!
//! Any other `/name` goes to the daemon as a prompt, and the daemon expands it if a skill or a
//! command file defines the name.

mod add_dir;
mod arguments;
mod catalogue;
mod help;
mod memory;
mod permissions;
mod pickers;
mod rewind;
mod table;

use std::str::FromStr;

use agentd_protocol::context::SessionCompact;
use agentd_protocol::id::SessionId;
use agentd_protocol::session::PermissionMode;
use agentd_protocol::turn::{Delivery, SessionCancel, SessionResume};
use anyhow::{Context, Result};

pub(super) use self::catalogue::{entries, refuse_typo};
pub(super) use self::memory::edit_instructions;
use self::table::{Action, GIVING_WAY, OWN_PREFIX};
use super::Next;
use super::app::App;
use super::chat::Chat;
use crate::choices::Choices;
use crate::ctl::{env, key};
use crate::input;
use crate::output::Line;
use crate::output::style::DIM;

/// Whether the text is one of the client's own commands.
pub(super) fn is_command(text: &str) -> bool {
    table::parse(text).is_some()
}

/// Runs one of the client's own commands. A command that lacks its argument opens a picker, whose
/// entries are the same command with an argument.
pub(super) async fn run(app: &mut App<'_>, text: &str) -> Result<Next> {
    let Some((action, arguments)) = table::parse(text) else {
        return Ok(Next::Stay);
    };
    let chat = &mut app.chat;
    let (command, _) = table::first_word(text);
    let name = command.trim_start_matches('/');
    if catalogue::is_replaced(chat, name).await {
        run_skill(chat, name, text).await?;
        return Ok(Next::Stay);
    }

    match (action, arguments) {
        (Action::Help, _) => {
            app.completer.commands = entries(chat).await.into();
            help::show(&app.completer.commands, &mut chat.transcript);
        }
        (Action::Model, "") => app.picker = Some(pickers::models(chat).await?),
        (Action::Model, name) => set_model(chat, name).await?,
        (Action::Effort, "") => app.picker = Some(pickers::efforts()),
        (Action::Effort, name) => set_effort(chat, name).await?,
        (Action::Mode, "") => app.picker = Some(pickers::modes()),
        (Action::Mode, name) => set_mode(chat, parse_name(name)?).await?,
        (Action::Plan, goal) => plan(chat, goal).await?,
        (Action::New, _) => app.open(None).await?,
        (Action::Resume, "") => app.picker = Some(pickers::sessions(chat).await?),
        (Action::Resume, id) => {
            let session = chat.ctl.session(Some(id)).await?;
            app.open(Some(session)).await?;
        }
        (Action::Compact, instructions) => compact(chat, instructions).await?,
        (Action::Rewind, _) => rewind::run(app, arguments).await?,
        (Action::Continue, budget) => resume_turn(chat, budget).await?,
        (Action::Withdraw, _) => app.editor.set(&withdraw(chat).await?),
        (Action::Quit, _) => return Ok(Next::Leave),
        (Action::Permissions, _) => permissions::run(app, command, arguments).await?,
        (Action::AddDir, _) => add_dir::run(chat, arguments).await?,
        (Action::Memory, _) => return memory::run(app, command, arguments).await,
        (Action::Export, _) => export(chat, arguments).await?,
        (Action::Prompt(prompt), _) => {
            let prompt = format!("{prompt}\n{arguments}");
            chat.prompt(prompt.trim(), Delivery::Queue).await?;
        }
        (Action::AgentctlOnSession(command), _) => {
            require_session(chat)?;
            run_agentctl(chat, command, arguments).await?;
        }
        (Action::AgentctlOrList(command), "") => run_agentctl(chat, command, "list").await?,
        (Action::AgentctlOrList(command) | Action::Agentctl(command), _) => {
            run_agentctl(chat, command, arguments).await?;
        }
    }
    Ok(Next::Stay)
}

/// Sends the text of a skill that has taken a built-in command's name.
async fn run_skill(chat: &mut Chat<'_>, name: &str, text: &str) -> Result<()> {
    if GIVING_WAY.contains(&name) {
        let note = format!("/{name} is a skill here. The built-in command is /{OWN_PREFIX}{name}.");
        chat.transcript.remark(Line::styled(DIM, note));
    }
    chat.prompt(text, Delivery::Queue).await
}

/// Writes the conversation to the named file, or to a new one in the session's folder.
async fn export(chat: &mut Chat<'_>, arguments: &str) -> Result<()> {
    require_session(chat)?;
    let (flags, file) = arguments::flags_and_text(arguments);
    let output = format!("--output={}", arguments::path(file).unwrap_or(".".into()));
    let words = ["session", "export", &output].into_iter().chain(flags);
    chat.run_agentctl(words.map(str::to_owned).collect()).await
}

async fn set_model(chat: &mut Chat<'_>, name: &str) -> Result<()> {
    let change = Choices {
        model: Some(chat.find_model(Some(name.into())).await?),
        ..Choices::default()
    };
    chat.choose(change).await
}

async fn set_effort(chat: &mut Chat<'_>, name: &str) -> Result<()> {
    let change = Choices {
        effort: Some(parse_name(name)?),
        ..Choices::default()
    };
    chat.choose(change).await
}

async fn set_mode(chat: &mut Chat<'_>, mode: PermissionMode) -> Result<()> {
    let change = Choices {
        mode: Some(mode),
        ..Choices::default()
    };
    chat.choose(change).await
}

async fn plan(chat: &mut Chat<'_>, goal: &str) -> Result<()> {
    set_mode(chat, PermissionMode::Plan).await?;
    if !goal.is_empty() {
        chat.prompt(goal, Delivery::Queue).await?;
    }
    Ok(())
}

async fn compact(chat: &Chat<'_>, instructions: &str) -> Result<()> {
    let compact = SessionCompact::new(require_session(chat)?)
        .instructions(instructions)
        .env(env())
        .idempotency_key(key());
    chat.ctl.call_with_retry(&compact).await?;
    Ok(())
}

/// Resumes a paused turn. `budget` is a number of dollars, or empty.
async fn resume_turn(chat: &Chat<'_>, budget: &str) -> Result<()> {
    let resume = SessionResume::new(require_session(chat)?)
        .max_cost(input::new_budget(budget)?)
        .env(env());
    let resumed = chat.ctl.call_with_retry(&resume).await?;
    resumed.turn_id.context("no turn is paused")?;
    Ok(())
}

/// Cancels the work that was queued last, and returns its text.
async fn withdraw(chat: &Chat<'_>) -> Result<String> {
    let mut queue = chat.conversation.queued.iter();
    let last = queue
        .rfind(|queued| queued.delivery == Delivery::Queue)
        .context("no prompt is queued")?;
    let cancel = SessionCancel::new(require_session(chat)?).turn_id(last.turn.clone());
    chat.ctl.call_with_retry(&cancel).await?;
    Ok(last.text.clone())
}

/// Runs `agentctl COMMAND ARGUMENTS`, split into words as a shell would.
async fn run_agentctl(chat: &mut Chat<'_>, command: &str, arguments: &str) -> Result<()> {
    let words = shlex::split(&format!("{command} {arguments}")).context("a quote is not closed")?;
    chat.run_agentctl(words).await
}

fn require_session(chat: &Chat<'_>) -> Result<SessionId> {
    let id = chat.session_id().cloned();
    id.context("this session is still empty: send a prompt, or use /resume")
}

/// Parses the name of a mode or an effort. The error lists the valid names.
fn parse_name<T: FromStr<Err = String>>(name: &str) -> Result<T> {
    name.parse().map_err(anyhow::Error::msg)
}
