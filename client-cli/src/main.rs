//! `agentctl`, the command-line client of agentd. It keeps no state of its own, and reaches the
//! daemon only through the public protocol.

#[macro_use]
mod output;

mod acp;
mod ask;
mod brief;
mod browser;
mod choices;
mod cli;
mod commands;
mod ctl;
mod describe;
mod exit;
mod follow;
mod input;
mod interactive;
mod launch;
mod models;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    exit::conclude(run(cli::parse()))
}

fn run(cli: cli::Cli) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(cli.run());

    // Dropping the runtime would wait for a thread that may still be reading from the terminal.
    runtime.shutdown_background();
    outcome
}
