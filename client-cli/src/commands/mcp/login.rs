//! `agentctl mcp login`: the client's half of an OAuth login. The daemon listens for the browser's
//! redirect and stores the tokens. The client opens the browser and waits.

use agentd_protocol::code;
use agentd_protocol::mcp::{McpFinishLogin, McpLogin};
use anyhow::Result;

use crate::ctl::{Ctl, env};
use crate::{ask, browser, exit};

/// Log in to a remote server with OAuth, in a browser
#[derive(clap::Args)]
pub(super) struct Args {
    /// The server's name, from `agentctl mcp list`
    server: String,
    /// Print the login address, and do not open a browser
    #[arg(long)]
    no_browser: bool,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let params = McpLogin::new(&ctl.cwd, &args.server).env(env());
    let login = ctl
        .report(&params, |login| {
            say!("Open this address to log in:\n{}", login.url)
        })
        .await?;
    if !args.no_browser {
        // A failure is no error, because the address is on the screen too.
        _ = browser::open(&login.url);
    }

    let finish = McpFinishLogin::new(login.login_id);
    tokio::select! {
        finished = ctl.call(&finish) => {
            finished?;
        }
        finished = finish_with_pasted_address(ctl, &finish) => finished?,
    }
    note!("Logged in to {}.", args.server);
    Ok(())
}

/// Lets the user paste the redirect's address, for a browser on another machine, which cannot reach
/// the daemon's port. Never returns if the user cannot be asked.
async fn finish_with_pasted_address(ctl: &Ctl, finish: &McpFinishLogin) -> Result<()> {
    const QUESTION: &str = "If the browser ends on a page that does not load, paste its address:";

    while ask::is_possible()
        && let Some(address) = ask::line(QUESTION).await?
    {
        match ctl.call(&finish.clone().redirect(address)).await {
            Ok(_) => return Ok(()),
            Err(error) if exit::refusal(&error) == Some(code::INVALID_PARAMS) => warn!("{error}"),
            Err(error) => return Err(error),
        }
    }
    std::future::pending().await
}
