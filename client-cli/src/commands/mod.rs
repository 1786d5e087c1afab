//! The commands of `agentctl`, one module for each.
//!
//! A command's module has an `Args` struct, whose doc comments are the command's help, and a `run`
//! function. A subcommand, such as the `list` of `agentctl task list`, is called a verb. `cli.rs`
//! lists the commands.

/// Declares the `Verb` enum of a command whose verbs are modules, each with an `Args` and a `run`.
macro_rules! verbs {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        enum Verb {
            $($variant($module::Args),)*
        }

        impl Verb {
            async fn run(self, ctl: &crate::ctl::Ctl) -> anyhow::Result<()> {
                match self {
                    $(Self::$variant(args) => $module::run(args, ctl).await,)*
                }
            }
        }
    };
}

pub(crate) mod acp;
pub(crate) mod agent;
pub(crate) mod approval;
pub(crate) mod attach;
pub(crate) mod backup;
pub(crate) mod checkpoint;
pub(crate) mod completions;
pub(crate) mod config;
pub(crate) mod daemon;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod eval;
pub(crate) mod hook;
pub(crate) mod implement;
pub(crate) mod index;
pub(crate) mod init;
pub(crate) mod job;
pub(crate) mod man;
mod marketplace;
pub(crate) mod mcp;
pub(crate) mod memory;
pub(crate) mod milestone;
pub(crate) mod model;
pub(crate) mod notify;
pub(crate) mod permission;
pub(crate) mod plan;
pub(crate) mod plugin;
pub(crate) mod restore;
pub(crate) mod route;
pub(crate) mod run;
pub(crate) mod schedule;
pub(crate) mod search;
pub(crate) mod service;
pub(crate) mod session;
pub(crate) mod setup;
pub(crate) mod skill;
pub(crate) mod stats;
pub(crate) mod status;
pub(crate) mod symbol;
pub(crate) mod task;
pub(crate) mod top;
pub(crate) mod trust;
pub(crate) mod undo;
pub(crate) mod web;
pub(crate) mod workflow;
