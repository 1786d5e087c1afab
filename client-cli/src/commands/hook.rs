//! `agentctl hook`: lists the hooks that apply to a project, and runs them on a made-up event.

use agentd_protocol::hook::{HookEvent, HookList, HookStatus, HookTest, HookTested, Hooks};
use anyhow::{Result, ensure};
use serde_json::Value;

use super::config::check_problems;
use crate::ctl::{Ctl, env};
use crate::exit::Exit;
use crate::output::{Line, Table, human, style};

/// The width, in columns, of the status before a hook's command.
const STATUS_WIDTH: usize = 9;

/// List the hooks, and test them
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the hooks that apply here, each with its file
    List,
    /// Run an event's hooks on a made-up input; exit with 1 if one breaks or none matches
    Test(TestArgs),
}

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  agentctl hook test PreToolUse Bash --arguments '{\"command\": \"rm -rf /tmp/x\"}'")]
struct TestArgs {
    /// The event, such as PreToolUse or Stop
    event: HookEvent,
    /// The name that matchers are tested against: the tool, or the event's source, kind or reason
    name: Option<String>,
    /// Use these as the tool's arguments
    #[arg(long, value_name = "JSON", value_parser = |text: &str| text.parse::<Value>())]
    arguments: Option<Value>,
    /// Use this text as the prompt, the message or the tool's output
    #[arg(long, default_value = "")]
    text: String,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::List => {
            let hooks = ctl.report(&HookList::new(&ctl.cwd), print_hooks).await?;
            check_problems(&hooks.problems)
        }
        Verb::Test(args) => test(args, ctl).await,
    }
}

async fn test(args: TestArgs, ctl: &Ctl) -> Result<()> {
    let event = args.event;
    let params = HookTest::new(&ctl.cwd, event)
        .name(args.name)
        .arguments(args.arguments)
        .text(args.text)
        .env(env());
    let runs = ctl.report(&params, print_tested).await?.runs;

    ensure!(
        !runs.is_empty(),
        "no trusted {event} hook matches: see `agentctl hook list`"
    );
    if runs.iter().any(|run| run.status == HookStatus::Broke) {
        return Err(Exit::Failed.into());
    }
    Ok(())
}

fn print_hooks(list: &Hooks) {
    let mut table = Table::new(["event", "matcher", "runs", "command", "file"]);
    for hook in &list.hooks {
        let runs = if !hook.active {
            Line::styled(style::YELLOW, "untrusted")
        } else if hook.defect.is_some() {
            Line::styled(style::RED, "never")
        } else if hook.background {
            "background".into()
        } else {
            format!("up to {} s", hook.timeout).into()
        };

        let mut matcher = Line::from(if hook.matcher.is_empty() {
            "*"
        } else {
            &hook.matcher
        });
        if let Some(rule) = &hook.condition {
            matcher = matcher.plain(format!(" if {rule}"));
        }
        table.row([
            hook.event.to_string().into(),
            matcher,
            runs,
            hook.command.as_str().into(),
            human::path(&hook.file).into(),
        ]);
    }
    table.print_or("No hooks.");
}

/// Prints the input, the result of each hook, and what the hooks decided together.
fn print_tested(tested: &HookTested) {
    print_field("input", &tested.input.to_string());

    for run in &tested.runs {
        let color = match run.status {
            HookStatus::Ok => style::GREEN,
            HookStatus::Broke => style::RED,
            _ => style::YELLOW,
        };
        Line::styled(color, format!("{:STATUS_WIDTH$}", run.status))
            .plain(&run.command)
            .dim(format!("  {}", human::duration(run.duration_ms)))
            .say();
        for line in run.reason.lines().chain(run.message.lines()) {
            say!("{}{line}", " ".repeat(STATUS_WIDTH));
        }
    }

    if let Some(permission) = &tested.permission {
        print_field("permission", permission);
    }
    if let Some(arguments) = &tested.updated_input {
        print_field("updated input", &arguments.to_string());
    }
    if let Some(output) = &tested.updated_output {
        print_field("updated output", output);
    }
    for context in &tested.context {
        print_field("context", context);
    }
    if let Some(reason) = &tested.blocked {
        print_field("blocked", reason);
    }
    if let Some(reason) = &tested.stop {
        print_field("stop", reason);
    }
}

fn print_field(label: &str, value: &str) {
    Line::styled(style::DIM, format!("{label}: "))
        .plain(value)
        .say();
}
