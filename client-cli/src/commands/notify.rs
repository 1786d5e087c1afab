//! `agentctl notify`: tries the notices that the daemon posts to `notify.url`.

use agentd_protocol::notify::{NoticeSent, NotifyTest};
use anyhow::Result;

use crate::ctl::Ctl;

/// Try the notices that reach your phone or chat when you are needed or work ends
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Post one notice to notify.url now
    Test,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::Test => ctl.print(&NotifyTest::new(), print_sent).await,
    }
}

fn print_sent(sent: &NoticeSent) {
    say!("Sent a test notice in the {} format.", sent.format);
    match &sent.link {
        Some(link) => say!("It links to {link}"),
        None => say!("It has no link, because the page is off. `agentctl web` turns it on."),
    }
}
