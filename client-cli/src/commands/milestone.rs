//! `agentctl milestone`: starts the workflow `milestone`, with inputs made from the flags.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::workflow::launch::{Launch, TicketFlags, read_input_file};
use crate::ctl::Ctl;

/// Take each ticket of a milestone or a label to its own pull request
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl milestone start v2.0 --test 'make test' --max-cost 20 --detach
  agentctl milestone start --label agent --detach
  agentctl milestone start --file tickets/*.md --no-pr

`agentctl workflow` follows and steers the run.")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Fetch the open tickets, order them, and run the workflow `ticket` for each on its own branch
    Start(StartArgs),
}

#[derive(clap::Args)]
struct StartArgs {
    /// The milestone's title or number on GitHub, or its name for --tool
    #[arg(required_unless_present_any = ["file", "label"])]
    name: Option<String>,
    /// Take the open tickets with this label that no run has worked on
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "tool"])]
    label: Option<String>,
    /// Read the tickets from these files. Each holds one ticket, whose first line is the title
    #[arg(short, long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["name", "tool"])]
    file: Vec<PathBuf>,
    #[command(flatten)]
    flags: TicketFlags,
    #[command(flatten)]
    launch: Launch,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let Verb::Start(args) = args.verb;
    let mut inputs = args.flags.inputs();
    for (name, text) in [("name", args.name), ("label", args.label)] {
        inputs.extend(text.map(|text| (name.into(), text.into())));
    }
    if !args.file.is_empty() {
        inputs.insert("tickets".into(), read_tickets(ctl, &args.file)?.into());
    }
    args.launch.start(ctl, "milestone", inputs).await
}

/// Reads one ticket from each file, and numbers the tickets from 1.
fn read_tickets(ctl: &Ctl, files: &[PathBuf]) -> Result<Vec<Value>> {
    let mut tickets = Vec::new();
    for (number, path) in (1..).zip(files) {
        let text = read_input_file(ctl, path)?;
        let (heading, body) = text.split_once('\n').unwrap_or((&text, ""));
        let title = heading.trim_start_matches('#').trim();
        tickets.push(json!({"number": number, "title": title, "body": body.trim()}));
    }
    Ok(tickets)
}
