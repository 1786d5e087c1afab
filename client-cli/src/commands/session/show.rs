//! `agentctl session show`: prints a session's fields, and then its transcript.

use agentd_protocol::Event;
use agentd_protocol::session::{Session, SessionEvents};
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::SessionArg;
use crate::ctl::Ctl;
use crate::describe;
use crate::follow::printer::{Form, Printer};
use crate::output::style::DIM;
use crate::output::{self, Line, human};

/// Show where a session stands, and its conversation so far
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Leave the conversation out
    #[arg(long)]
    short: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let session = args.session.find(ctl).await?;

    if ctl.json {
        let mut json = serde_json::to_value(&session)?;
        if !args.short {
            let mut events = Vec::new();
            visit_events(ctl, &session, |raw| {
                events.push(raw);
                Ok(())
            })
            .await?;
            json["events"] = events.into();
        }
        output::json(&json);
        return Ok(());
    }

    print_fields(&session);
    if args.short {
        return Ok(());
    }
    say!();
    let mut printer = Printer::new(Form::Transcript);
    visit_events(ctl, &session, |raw| {
        printer.print(&Event::deserialize(&raw)?, &raw);
        Ok(())
    })
    .await
}

/// Passes each stored event to `visit` as the daemon sent it, loading one page at a time.
async fn visit_events(
    ctl: &Ctl,
    session: &Session,
    mut visit: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let mut params = SessionEvents::new(&session.session_id);
    while params.after < session.last_seq {
        let mut page = ctl.client().await?.call_raw(&params).await?;
        let events: Vec<Value> = serde_json::from_value(page["events"].take())?;

        // An empty page ends the loop.
        let last_seq = events.last().and_then(|event| event["seq"].as_u64());
        params.after = last_seq.unwrap_or(u64::MAX);
        for event in events {
            visit(event)?;
        }
    }
    Ok(())
}

/// Prints a session's fields, one on each line, leaving out the empty ones.
pub(super) fn print_fields(session: &Session) {
    let last_active = format!(", active {}", human::ago(session.updated_at));
    let queued: Vec<&str> = session
        .queued_turn_ids
        .iter()
        .map(|id| human::id(id.as_str()))
        .collect();

    print_field("Session", session.session_id.as_str());
    print_field("Title", &session.title);
    print_field("Folder", human::path(&session.cwd));
    for folder in &session.additional_directories {
        print_field("Added", human::path(folder));
    }
    print_field("Worktree", describe::worktree(session).unwrap_or_default());
    print_field("Status", describe::status(session).dim(last_active));
    if let Some(parent) = &session.parent_id {
        print_field("Parent", parent.as_str());
    }
    if let Some(model) = &session.model {
        print_field("Model", model);
    }
    if let Some(effort) = session.effort {
        print_field("Effort", effort.as_str());
    }
    print_field("Mode", session.permission_mode.as_str());
    print_field("Allows", session.allow.join(", "));
    print_field("Queued", queued.join(", "));
    if session.running_jobs > 0 {
        print_field("Jobs", format!("{} running", session.running_jobs));
    }
    print_field("Usage", describe::usage(&session.usage));
}

fn print_field(name: &str, value: impl Into<Line>) {
    let value = value.into();
    if value.width() > 0 {
        Line::styled(DIM, format!("{name:9}")).join(value).say();
    }
}
