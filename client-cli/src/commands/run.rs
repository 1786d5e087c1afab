//! `agentctl run`: sends one prompt to a new or an existing session, and follows that turn to its
//! answer.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Instant;

use agentd_protocol::EventKind;
use agentd_protocol::context::SessionBrief;
use agentd_protocol::history::SessionDelete;
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::run::OnAsk;
use agentd_protocol::session::{SessionCreate, SessionEnd, SessionEvents, SessionStatus};
use agentd_protocol::turn::{Attachment, Delivery, SessionPrompt, TurnFinished, TurnOptions};
use anyhow::Result;
use serde_json::json;

use crate::choices::{Choices, one_of};
use crate::commands::task::Revision;
use crate::commands::{diff, setup, trust};
use crate::ctl::{Ctl, env, key};
use crate::exit::{refusal, usage};
use crate::follow::printer::Form;
use crate::follow::{Follower, verdict};
use crate::output::style::DIM;
use crate::output::{self, Line, human};
use crate::{ask, describe, input};

/// Do one job and print the answer
///
/// The answer goes to standard output, and progress to standard error. With --json, the events go
/// to standard output, one on each line. Ctrl-C cancels the turn. Closing the terminal does not
/// cancel it, and `agentctl attach` returns to it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl run \"fix the failing test\"
  cargo test 2>&1 | agentctl run --mode acceptEdits \"fix this\"
  agentctl run --allow 'Bash(cargo test *)' --file src/lib.rs:10-40 \"is this tested?\"
  agentctl run -c --steer --detach \"use the helper that exists\"")]
pub(crate) struct Args {
    /// What the agent is to do. Piped text is added to it
    prompt: Vec<String>,
    /// Continue this folder's latest session
    #[arg(short = 'c', long = "continue", group = "existing")]
    resume: bool,
    /// Continue this session
    #[arg(short, long, value_name = "ID", group = "existing")]
    session: Option<String>,
    /// Join the running turn at its next step, instead of waiting behind it
    #[arg(long, requires = "existing")]
    steer: bool,
    /// Print the session's id and return; approvals wait for `agentctl approval`
    #[arg(short, long)]
    detach: bool,
    /// Work in a git worktree, and leave your checkout alone until `agentctl session apply`
    #[arg(short, long, conflicts_with = "existing")]
    worktree: bool,
    #[command(flatten)]
    choices: Choices,
    /// Choose what happens when a call needs your approval. Without this, it waits on a terminal
    /// or with --detach, and is denied otherwise
    #[arg(long, conflicts_with = "steer", value_parser = one_of::<OnAsk>(OnAsk::NAMES))]
    on_ask: Option<OnAsk>,
    /// Allow the calls that this rule matches, for this turn only
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Trust the project's own settings, hooks and MCP servers without asking
    #[arg(long)]
    trust: bool,
    /// Begin with a plan, and change nothing until you accept it
    #[arg(long)]
    plan: bool,
    /// Skip the project's checks
    #[arg(long)]
    no_validate: bool,
    /// Pause when the turn has spent this many US dollars
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    max_cost: Option<f64>,
    /// Fail after this many model calls
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: Option<u32>,
    /// Require the answer to match the JSON schema in this file
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Attach a file, or some of its lines
    #[arg(short, long, value_name = "PATH[:FIRST-LAST]", value_hint = clap::ValueHint::FilePath)]
    file: Vec<String>,
    /// Attach a PNG, JPEG, GIF or WebP image
    #[arg(short, long, value_name = "PATH")]
    image: Vec<PathBuf>,
}

/// The session that gets the prompt, as it was before the prompt was sent.
struct Target {
    id: SessionId,
    last_seq: u64,
    is_new: bool,
    is_busy: bool,
    has_worktree: bool,
    /// Whether a run has the session work on one of its tasks.
    is_tasks: bool,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    // All input is read first, so that a mistake in it leaves no session behind.
    let (text, attachments) = read_prompt(&args, ctl).await?;
    let options = turn_options(&args)?;

    let target = if args.resume || args.session.is_some() {
        continue_session(&args, ctl).await?
    } else {
        create_session(&args, ctl).await?
    };

    let delivery = if args.steer {
        Delivery::Steer
    } else {
        Delivery::Queue
    };
    let prompt = SessionPrompt::new(&target.id, text)
        .attachments(attachments)
        .delivery(delivery)
        .allow(args.allow.clone())
        .options(options)
        .env(env())
        .idempotency_key(key());

    if args.detach {
        send_and_detach(ctl, &target, &prompt).await
    } else {
        send_and_follow(&args, ctl, &target, &prompt).await
    }
}

/// Returns the prompt's text and its attachments.
async fn read_prompt(args: &Args, ctl: &Ctl) -> Result<(String, Vec<Attachment>)> {
    let mut attachments = Vec::new();
    for name in &args.file {
        attachments.push(input::file(&ctl.cwd, name)?);
    }
    for path in &args.image {
        attachments.push(input::image(path)?);
    }

    let text = input::prompt(&args.prompt).await?;
    if text.is_empty() && attachments.is_empty() {
        return Err(usage(
            "the prompt is empty: give it as an argument, or pipe it in. `agentctl` alone is \
             interactive.",
        ));
    }

    let has_piped_text = text != input::typed(&args.prompt);
    if has_piped_text && text.trim_start().starts_with('!') {
        return Err(usage(
            "a prompt that begins with ! is a command, and piped text is never run as one: give \
             `</dev/null` to run the command, or begin with words that say what to do with the \
             text",
        ));
    }
    Ok((text, attachments))
}

fn turn_options(args: &Args) -> Result<TurnOptions> {
    let schema = args
        .output_schema
        .as_deref()
        .map(input::read_json)
        .transpose()?;
    Ok(TurnOptions::new()
        .attended(!args.detach)
        .plan(args.plan)
        .no_validate(args.no_validate)
        .max_cost(args.max_cost)
        .max_steps(args.max_steps)
        .on_ask(args.on_ask.unwrap_or_default())
        .output_schema(schema))
}

async fn continue_session(args: &Args, ctl: &Ctl) -> Result<Target> {
    let session = ctl.session(args.session.as_deref()).await?;
    resolve_trust(args, ctl, &session.cwd).await?;
    args.choices.apply(ctl, &session.session_id).await?;

    Ok(Target {
        id: session.session_id,
        last_seq: session.last_seq,
        is_new: false,
        is_busy: session.status != SessionStatus::Idle,
        has_worktree: session.worktree.is_some(),
        is_tasks: session.agent.as_deref() == Some("task"),
    })
}

async fn create_session(args: &Args, ctl: &Ctl) -> Result<Target> {
    resolve_trust(args, ctl, &ctl.cwd).await?;
    setup::offer(ctl, &args.choices).await?;

    let params = SessionCreate::new(&ctl.cwd).worktree(args.worktree);
    Ok(Target {
        id: args.choices.create_from(ctl, params).await?,
        last_seq: 0,
        is_new: true,
        is_busy: false,
        has_worktree: args.worktree,
        is_tasks: false,
    })
}

/// Trusts the project if `--trust` was given, and otherwise offers to.
async fn resolve_trust(args: &Args, ctl: &Ctl, cwd: &Path) -> Result<()> {
    if args.trust {
        return trust::grant(ctl, cwd).await;
    }
    let untrusted_keys = trust::offer(ctl, cwd).await?;

    // A script would take exit status 0 to mean that the project's check passed. The prefix matches
    // `validate.command` and `validate.checks`.
    let is_script = ctl.json || !ask::is_possible();
    let skips_check = untrusted_keys
        .iter()
        .any(|key| key.starts_with("validate.c"));
    if is_script && skips_check && !args.no_validate {
        return Err(usage(
            "this project's check is not trusted yet: give --trust to run it, or --no-validate to \
             go without",
        ));
    }
    Ok(())
}

async fn send(ctl: &Ctl, target: &Target, prompt: &SessionPrompt) -> Result<TurnId> {
    match ctl.call_with_retry(prompt).await {
        Ok(accepted) => Ok(accepted.turn_id),
        Err(error) => {
            // An empty session would be the folder's latest, which the next `--continue` takes.
            if target.is_new && refusal(&error).is_some() {
                let _ = ctl.call(&SessionDelete::new(&target.id)).await;
            }
            Err(error)
        }
    }
}

async fn send_and_detach(ctl: &Ctl, target: &Target, prompt: &SessionPrompt) -> Result<()> {
    if target.is_new && target.has_worktree {
        // Nobody follows the session, whose first events say what its worktree lacks.
        for event in ctl.call(&SessionEvents::new(&target.id)).await?.events {
            if let EventKind::Warning(warning) = event.kind {
                warn!("{}", warning.message);
            }
        }
    }
    let turn = send(ctl, target, prompt).await?;
    if ctl.json {
        output::json(&json!({ "sessionId": target.id, "turnId": turn }));
    } else {
        say!("{}", target.id);
    }
    Ok(())
}

async fn send_and_follow(
    args: &Args,
    ctl: &Ctl,
    target: &Target,
    prompt: &SessionPrompt,
) -> Result<()> {
    // The subscription comes first, because the pieces of a streamed reply are not stored.
    let mut follower = Follower::open(ctl, &target.id, target.last_seq, Form::Answer).await?;
    follower.waits_without_terminal = args.on_ask == Some(OnAsk::Wait);
    let mut revision = None;
    if target.is_tasks {
        revision = Revision::by_prompt(ctl, &target.id).await?;
    }
    let began = Instant::now();
    let turn = send(ctl, target, prompt).await?;
    if target.is_busy && !args.steer {
        note!("Queued behind the turn that is under way.");
    }

    let finished = follower.turn(&turn).await?;
    if !ctl.json {
        print_summary(ctl, target, &turn, &finished, began).await;
    }

    // The session is the run's until the revision has been checked and has landed.
    if let Some(revision) = revision {
        revision.follow(ctl).await?;
        return verdict(&finished);
    }

    // A steered turn belongs to whoever started it, and so does the end of its session.
    if !args.steer
        && let Err(error) = ctl.call(&SessionEnd::new(&target.id)).await
    {
        warn!("could not end the session: {error:#}");
    }
    verdict(&finished)
}

/// Prints what the turn changed and cost, and what it left running.
async fn print_summary(
    ctl: &Ctl,
    target: &Target,
    turn: &TurnId,
    finished: &TurnFinished,
    began: Instant,
) {
    if !finished.files.is_empty()
        && std::io::stderr().is_terminal()
        && let Err(error) = diff::print_excerpt(ctl, &target.id, turn).await
    {
        warn!("could not show the changes: {error:#}");
    }
    for line in describe::result(finished) {
        line.note();
    }

    let id = human::id(target.id.as_str());
    let time = human::duration(began.elapsed().as_millis() as u64);
    let usage = describe::usage(&finished.tree_usage.unwrap_or(finished.usage));
    Line::styled(DIM, format!("Session {id}: {time}, {usage}")).note();

    let brief = ctl.call(&SessionBrief::new(&target.id)).await;
    if brief.is_ok_and(|brief| !brief.agents.is_empty() || !brief.jobs.is_empty()) {
        note!("Work goes on in the background. `agentctl attach --follow {id}` follows it.");
    }
    if target.is_tasks {
        note!("This is a task's session. `agentctl task report` says what becomes of its work.");
    } else if target.has_worktree {
        note!("The changes are in a worktree. `agentctl session apply {id}` brings them here.");
    }
}
