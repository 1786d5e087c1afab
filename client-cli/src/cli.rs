//! The command line: the list of commands, from which clap makes the parser, the help, the
//! completions and the manual pages.

use std::path::PathBuf;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use crate::ctl::Ctl;
use crate::exit::usage;
use crate::output::style::BOLD;
use crate::{commands, interactive};

/// A coding agent that you can walk away from
#[derive(clap::Parser)]
#[command(name = "agentctl", version, max_term_width = 100)]
#[command(after_help = include_str!("examples.txt"))]
pub(crate) struct Cli {
    /// Work in this folder instead of the current one
    #[arg(
        short = 'C',
        long,
        global = true,
        value_name = "DIR",
        display_order = 900
    )]
    directory: Option<PathBuf>,
    /// Print JSON instead of text
    #[arg(long, global = true, display_order = 901)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    interactive: interactive::Args,
}

impl Cli {
    /// Runs the command, or opens the interactive client when no command was given.
    pub(crate) async fn run(self) -> Result<()> {
        let ctl = Ctl::new(self.directory.as_deref(), self.json)?;
        let Some(command) = self.command else {
            return Box::pin(interactive::run(self.interactive, &ctl)).await;
        };

        // Options before the command belong to the interactive client, and would be ignored.
        if self.interactive != interactive::Args::default() {
            return Err(usage(
                "put the options after the command, as in `agentctl run --mode plan PROMPT`",
            ));
        }
        command.run(&ctl).await
    }
}

/// Declares the `Command` enum and the groups in which the help lists the commands.
///
/// Each command is a module of `commands` with an `Args` struct and a `run` function. The doc
/// comment on `Args` is the command's help.
macro_rules! commands {
    ($($heading:literal { $($variant:ident => $module:ident,)* })*) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($($variant(commands::$module::Args),)*)*
        }

        /// Each heading of the help, with the names of the commands under it.
        const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module)),*])),*];

        impl Command {
            async fn run(self, ctl: &Ctl) -> Result<()> {
                match self {
                    $($(Self::$variant(args) => {
                        Box::pin(commands::$module::run(args, ctl)).await
                    })*)*
                }
            }
        }
    };
}

commands! {
    "Work" {
        Run => run,
        Attach => attach,
        Status => status,
        Top => top,
        Web => web,
        Acp => acp,
        Session => session,
        Approval => approval,
        Job => job,
        Agent => agent,
        Eval => eval,
        Task => task,
        Plan => plan,
        Schedule => schedule,
        Implement => implement,
        Milestone => milestone,
        Workflow => workflow,
    }
    "Changes" {
        Diff => diff,
        Undo => undo,
        Checkpoint => checkpoint,
    }
    "Code search" {
        Search => search,
        Symbol => symbol,
        Index => index,
    }
    "Settings and extensions" {
        Setup => setup,
        Init => init,
        Model => model,
        Config => config,
        Route => route,
        Memory => memory,
        Trust => trust,
        Permission => permission,
        Hook => hook,
        Notify => notify,
        Mcp => mcp,
        Skill => skill,
        Plugin => plugin,
    }
    "The daemon" {
        Daemon => daemon,
        Service => service,
        Backup => backup,
        Restore => restore,
        Doctor => doctor,
        Stats => stats,
    }
    "Your shell" {
        Completions => completions,
        Man => man,
    }
}

/// Parses the program's arguments, or exits with the help or a usage error.
pub(crate) fn parse() -> Cli {
    let parsed = definition()
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches));
    parsed.unwrap_or_else(|mut error| {
        if let Some(tip) = tip_for_unknown_command(&error) {
            error.remove(ContextKind::SuggestedSubcommand);
            error.insert(
                ContextKind::Suggested,
                ContextValue::StyledStrs(vec![tip.into()]),
            );
        }
        error.exit()
    })
}

/// Runs a command for the interactive client. The help and usage errors are only printed, because
/// they must not end the program there.
pub(crate) async fn run_words(words: Vec<String>, ctl: &Ctl) -> Result<()> {
    let arguments = std::iter::once("agentctl".to_owned()).chain(words);
    let matches = definition().try_get_matches_from(arguments);
    match matches.and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => command.run(ctl).await,
        Err(message) => {
            say!("{}", message.to_string().trim_end());
            Ok(())
        }
    }
}

/// Returns the definition of the whole command line, with its examples and its help layout.
pub(crate) fn definition() -> clap::Command {
    let definition = Cli::command().mut_subcommands(with_examples);
    let template = help_template(&definition);
    definition.help_template(template)
}

/// Lays out the top-level help with the commands under headings, which clap cannot do by itself.
fn help_template(definition: &clap::Command) -> String {
    let heading = BOLD.underline();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (group, names) in GROUPS {
        template += &format!("\n{heading}{group}:{heading:#}\n");
        for command in names
            .iter()
            .filter_map(|name| definition.find_subcommand(name))
        {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            template += &format!("  {BOLD}{name:12}{BOLD:#} {about}\n");
        }
    }
    format!("{template}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}")
}

/// Adds to a command's help the lines of `command_examples.txt` that begin with `agentctl NAME`.
fn with_examples(command: clap::Command) -> clap::Command {
    let examples: Vec<&str> = include_str!("command_examples.txt")
        .lines()
        .filter(|line| line.split(' ').nth(1) == Some(command.get_name()))
        .collect();
    if examples.is_empty() {
        return command;
    }

    let mut text = format!("Examples:\n  {}", examples.join("\n  "));
    if let Some(notes) = command.get_after_help() {
        text += &format!("\n\n{notes}");
    }
    command.after_help(text)
}

/// Guesses what someone who is used to other agents meant by a word that is not a command here.
fn tip_for_unknown_command(error: &clap::Error) -> Option<&'static str> {
    const PROMPT_TIP: &str =
        "to send a prompt, use `agentctl run PROMPT`, or `agentctl` alone to talk";

    if error.kind() != ErrorKind::InvalidSubcommand {
        return None;
    }
    let word = error.get(ContextKind::InvalidSubcommand)?.to_string();
    if word.contains(' ') {
        return Some(PROMPT_TIP);
    }

    // The tips below do not fit an unknown verb of a command that exists.
    if std::env::args_os().nth(1)? != word.as_str() {
        return None;
    }
    match word.as_str() {
        "resume" | "continue" => {
            Some("`agentctl attach [ID]` resumes a session; `agentctl session list` has the ids")
        }
        "login" | "auth" => Some("`agentctl setup` stores a provider's key"),
        "exec" | "ask" => Some("`agentctl run PROMPT` does one job and prints the answer"),
        "start" | "stop" | "restart" | "logs" => Some("that is a verb of `agentctl daemon`"),
        // For a misspelt command, clap's suggestion is the better one.
        _ if error.get(ContextKind::SuggestedSubcommand).is_some() => None,
        _ => Some(PROMPT_TIP),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_well_formed_and_has_help() {
        fn check(command: &clap::Command) {
            assert!(
                command.get_about().is_some(),
                "`{}` has no help",
                command.get_name()
            );
            for verb in command.get_subcommands() {
                check(verb);
            }
        }
        check(&super::definition());
        super::definition().debug_assert();
    }
}
