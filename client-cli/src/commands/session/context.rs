//! `agentctl session context`: prints how many tokens each part of the next request takes.

use agentd_protocol::context::{Context, SessionContext};
use anyhow::Result;

use super::SessionArg;
use crate::ctl::{Ctl, env};
use crate::output::{self, Table, human};

/// Show what fills the model's context window
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Print the next request as it would be sent
    #[arg(long)]
    request: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let session = args.session.find(ctl).await?;
    let params = SessionContext::new(session.session_id)
        .request(args.request)
        .env(env());
    if !args.request {
        return ctl.print(&params, print_context).await;
    }

    let context = ctl.call(&params).await?;
    output::json(&context.request.unwrap_or_default());
    Ok(())
}

fn print_context(context: &Context) {
    let window = u64::from(context.context_window);
    if window == 0 {
        say!(
            "{} looks after its own window. The prompts and replies take about {} tokens.",
            context.model,
            human::amount(context.tokens)
        );
        return;
    }
    let mut table = Table::new(["section", "tokens", "of the window"]);
    for section in &context.sections {
        let percent = 100.0 * section.tokens as f64 / window as f64;
        table.row([
            section.name.as_str().into(),
            human::amount(section.tokens).into(),
            format!("{percent:.1}%").into(),
        ]);
    }
    table.print_or("");

    say!(
        "\n{} of {} tokens in {}. Room is made above {}.",
        human::amount(context.tokens),
        human::amount(window),
        context.model,
        human::amount(context.limit)
    );
}
