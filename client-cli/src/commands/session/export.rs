//! `agentctl session export`: prints or saves a whole session. The daemon writes the JSON Lines, and
//! this file writes the Markdown from the session's events.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agentd_protocol::EventKind;
use agentd_protocol::history::SessionExport;
use agentd_protocol::session::{Session, SessionEvents};
use agentd_protocol::tool::ToolKind;
use agentd_protocol::turn::TurnStatus;
use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::SessionArg;
use super::markdown::{self, code_block};
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::output::human;
use crate::{describe, output};

/// Print a session as Markdown to read, or as JSON Lines for `session import`
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Use this format [default: markdown, or jsonl with --json or for a FILE named *.jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this new file, or to a new file in this folder
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Jsonl,
}

/// Takes the export, a piece at a time.
type Sink<'a> = &'a mut dyn FnMut(&str) -> io::Result<()>;

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let session = args.session.find(ctl).await?;
    let path = args.output.map(|typed| ctl.path(&typed));
    let extension = path.as_deref().and_then(Path::extension);
    let default_format = if ctl.json || extension.is_some_and(|name| name == "jsonl") {
        Format::Jsonl
    } else {
        Format::Markdown
    };
    let format = args.format.unwrap_or(default_format);

    let Some(mut path) = path else {
        let mut print = |text: &str| {
            output::data(text);
            Ok(())
        };
        return export(ctl, &session, format, &mut print).await;
    };
    if path.is_dir() {
        path.push(file_name(&session, format));
    }

    // The file appears whole or not at all, and only its owner can read it.
    let cannot_write = || format!("cannot write {}", path.display());
    let folder = path.parent().with_context(cannot_write)?;
    let mut draft = NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let mut write = |text: &str| draft.write_all(text.as_bytes());
    export(ctl, &session, format, &mut write).await?;
    put_in_place(draft, &path, args.force)
}

fn file_name(session: &Session, format: Format) -> String {
    let id = human::id(session.session_id.as_str());
    match format {
        Format::Markdown => format!("session-{id}.md"),
        Format::Jsonl => format!("session-{id}.jsonl"),
    }
}

fn put_in_place(draft: NamedTempFile, path: &Path, may_replace: bool) -> Result<()> {
    let name = human::path(&path.components().collect::<PathBuf>());
    // Renaming over a device such as /dev/null, or over a link, would destroy it.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(usage(format!("{name} exists, and is not a regular file")));
    }
    let placed = if may_replace {
        draft.persist(path)
    } else {
        draft.persist_noclobber(path)
    };
    match placed {
        Ok(_) => note!("Exported to {name}"),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => {
            return Err(usage(format!(
                "{name} exists already: name another file, or give --force to replace it"
            )));
        }
        Err(failure) => return Err(failure.error).context(format!("cannot write {name}")),
    }
    Ok(())
}

async fn export(ctl: &Ctl, session: &Session, format: Format, sink: Sink<'_>) -> Result<()> {
    match format {
        Format::Markdown => export_markdown(ctl, session, sink).await,
        Format::Jsonl => export_jsonl(ctl, session, sink).await,
    }
}

async fn export_jsonl(ctl: &Ctl, session: &Session, sink: Sink<'_>) -> Result<()> {
    let mut params = SessionExport::new(&session.session_id);
    loop {
        let page = ctl.call(&params).await?;
        sink(&format!("{}\n", page.lines.join("\n")))?;
        if page.next_cursor.is_none() {
            return Ok(());
        }
        params.cursor = page.next_cursor;
    }
}

async fn export_markdown(ctl: &Ctl, session: &Session, sink: Sink<'_>) -> Result<()> {
    // Only the events are redacted, so the title is shown only if one of them still has its text.
    let wanted = session.title.trim_end_matches('…');
    let mut title = "Session";
    let mut body = String::new();
    let mut params = SessionEvents::new(&session.session_id).redacted(true);
    loop {
        let events = ctl.call(&params).await?.events;
        let Some(last_seq) = events.last().and_then(|event| event.seq) else {
            break;
        };
        for event in &events {
            if title_source(&event.kind).is_some_and(|text| text.contains(wanted)) {
                title = &session.title;
            }
            if let Some(block) = markdown_block(&event.kind) {
                body += &format!("\n{}\n", block.trim_end());
            }
        }
        params.after = last_seq;
    }

    sink(&format!(
        "# {}\n\nSession {}, begun {}.\n",
        markdown::title(title),
        session.session_id,
        session.created_at
    ))?;
    Ok(sink(&body)?)
}

/// Returns the text in an event from which a session may have taken its title.
fn title_source(event: &EventKind) -> Option<&str> {
    match event {
        EventKind::SessionCreated(created) => created.title.as_deref(),
        EventKind::SessionUpdated(updated) => updated.title.as_deref(),
        EventKind::PromptQueued(prompt) => Some(&prompt.text),
        EventKind::CallQueued(call) if call.label.kind == Some(ToolKind::Execute) => {
            Some(&call.label.subject)
        }
        EventKind::CallQueued(call) => Some(&call.name),
        _ => None,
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
            let call = code_block("", &format!("{}\n{:#}", call.label.title, call.arguments));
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
