//! `agentctl implement`: starts the workflow `ticket`, with inputs made from the flags.

use std::path::PathBuf;

use anyhow::Result;

use super::workflow::launch::{Launch, TicketFlags, read_input_file};
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::input;

/// Take a ticket to a pull request
///
/// This runs the workflow `ticket` from HEAD, in a worktree. Its steps gather context, implement,
/// test, fix, verify and commit. The push and the pull request each wait for your approval. A
/// ticket that has an open pull request is skipped.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl implement \"add a --quiet flag\" --test 'cargo test'
  agentctl implement --ticket 42 --detach
  agentctl implement --ticket ENG-7 --tool mcp__tracker__get_issue")]
pub(crate) struct Args {
    /// What to implement. With --ticket or --file, this text is added to the ticket
    text: Vec<String>,
    /// Fetch this ticket: a GitHub issue's number or URL, or an id for --tool
    #[arg(short, long, value_name = "ID")]
    ticket: Option<String>,
    /// Read the ticket from this file, whose first line is the title
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["ticket", "tool"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: TicketFlags,
    #[command(flatten)]
    launch: Launch,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let text = ticket_text(&args, ctl).await?;
    let text = text.trim();
    let mut inputs = args.flags.inputs();

    if let Some(id) = args.ticket {
        inputs.insert("id".into(), id.into());
    } else if text.is_empty() || inputs.contains_key("tool") {
        return Err(usage(
            "say what to implement: give its text, --file PATH, or --ticket ID, which --tool needs",
        ));
    } else if looks_like_ticket_id(text) {
        let id = text.trim_start_matches('#');
        return Err(usage(format!("to fetch that ticket, give --ticket {id}")));
    }
    if !text.is_empty() {
        inputs.insert("text".into(), text.into());
    }

    args.launch.start(ctl, "ticket", inputs).await
}

/// Returns the text that the user gave. Standard input is read only if no flag supplies a ticket.
async fn ticket_text(args: &Args, ctl: &Ctl) -> Result<String> {
    let words = args.text.join(" ");
    if let Some(path) = &args.file {
        // The first line becomes the title, which should not keep a Markdown heading's marks.
        let file = read_input_file(ctl, path)?;
        Ok(format!(
            "{}\n\n{words}",
            file.trim_start_matches(['#', ' '])
        ))
    } else if args.ticket.is_some() {
        Ok(words)
    } else {
        input::prompt(&args.text).await
    }
}

/// Returns whether the text is only a reference such as `42`, `#42` or the address of an issue.
fn looks_like_ticket_id(text: &str) -> bool {
    let number = match text.rsplit_once("/issues/") {
        Some((site, number)) if site.starts_with("https://") && !site.contains(' ') => number,
        _ => text.trim_start_matches('#'),
    };
    number.parse::<u64>().is_ok()
}
