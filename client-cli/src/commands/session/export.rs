//! `agentctl session export`: prints a whole session. The daemon writes the JSON Lines, and this
//! file writes the Markdown from the session's events.

use agentd_protocol::EventKind;
use agentd_protocol::history::SessionExport;
use agentd_protocol::session::{Session, SessionEvents};
use agentd_protocol::turn::TurnStatus;
use anyhow::Result;

use super::SessionArg;
use super::markdown::{self, code_block};
use crate::ctl::Ctl;
use crate::{describe, output};

/// Print a session as Markdown to read, or as JSON Lines for `session import`
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Print in this format [default: markdown, or jsonl with --json]
    #[arg(long)]
    format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Jsonl,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let session = args.session.find(ctl).await?;
    let default_format = if ctl.json {
        Format::Jsonl
    } else {
        Format::Markdown
    };
    match args.format.unwrap_or(default_format) {
        Format::Markdown => print_markdown(ctl, &session).await,
        Format::Jsonl => print_jsonl(ctl, &session).await,
    }
}

async fn print_jsonl(ctl: &Ctl, session: &Session) -> Result<()> {
    let mut params = SessionExport::new(&session.session_id);
    loop {
        let page = ctl.call(&params).await?;
        output::data(&format!("{}\n", page.lines.join("\n")));
        if page.next_cursor.is_none() {
            return Ok(());
        }
        params.cursor = page.next_cursor;
    }
}

async fn print_markdown(ctl: &Ctl, session: &Session) -> Result<()> {
    output::data(&format!(
        "# {}\n\nSession {}, begun {}.\n",
        markdown::title(&session.title),
        session.session_id,
        session.created_at
    ));

    let mut params = SessionEvents::new(&session.session_id).redacted(true);
    loop {
        let events = ctl.call(&params).await?.events;
        let Some(last_seq) = events.last().and_then(|event| event.seq) else {
            return Ok(());
        };
        for block in events
            .iter()
            .filter_map(|event| markdown_block(&event.kind))
        {
            output::data(&format!("\n{}\n", block.trim_end()));
        }
        params.after = last_seq;
    }
}

/// Returns an event as Markdown under a heading that says who speaks, or `None` if a reader has no
/// use for the event.
fn markdown_block(event: &EventKind) -> Option<String> {
    let section = |speaker, text: &str| format!("## {speaker}\n\n{}", markdown::message(text));
    Some(match event {
        EventKind::UserMessage(message) => section("User", &message.text),
        EventKind::AssistantMessage(message) if !message.text.trim().is_empty() => {
            section("Agent", &message.text)
        }
        EventKind::ToolStarted(call) => {
            let call = code_block("", &format!("{} {:#}", call.name, call.arguments));
            format!("## Tool call\n\n{call}")
        }
        EventKind::ToolFinished(call) => {
            let output = code_block("", &call.output);
            let mut block = format!("## Result ({})\n\n{output}", call.status);
            for change in &call.changes {
                block += "\n\n";
                block += &code_block("diff", &change.diff);
            }
            block
        }
        EventKind::TurnFinished(turn) if turn.status != TurnStatus::Completed => {
            let error = turn.error.as_deref().unwrap_or_default();
            let text = format!("The turn ended as {}. {error}", turn.status);
            section("Note", &text)
        }
        other => section("Note", &describe::remark(other)?.text()),
    })
}
