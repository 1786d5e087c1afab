//! `agentctl task import`: adds the tasks of a file in one call. Each format has a module.

mod backlog;
mod beads;
mod drafts;
mod native;
mod order;
mod spec_kit;
mod task_master;

use std::path::{Path, PathBuf};

use agentd_protocol::task::{NewTasks, TaskImport, TaskList};
use anyhow::{Result, bail};
use serde_json::json;

use self::backlog::Backlog;
use self::drafts::{Assignees, Source};
use crate::ctl::{Ctl, key};
use crate::exit::usage;
use crate::input;
use crate::output::human;

/// Add the tasks of a file, also one of Task Master, beads or spec-kit; if one is wrong, none is
/// added
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl task import .taskmaster/tasks/tasks.json    Task Master
  agentctl task import .beads/issues.jsonl             beads
  agentctl task import specs/001-login/tasks.md        spec-kit
  agentctl task import tasks.toml                      TOML or JSON of this shape:

  [[tasks]]
  name = \"parse\"
  title = \"Parse the config\"
  prompt = \"Read it with the toml crate.\"
  verify = \"cargo test config\"

  [[tasks]]
  title = \"Document it\"
  depends_on = [\"parse\"]

An optional [plan] table has a title, a text and a list of criteria.")]
pub(super) struct Args {
    /// The file to read, or - for standard input. Its name decides its format
    file: PathBuf,
    /// Read this tag of a Task Master file [default: its current tag]
    #[arg(long)]
    tag: Option<String>,
    /// Do not make another tool's assignees the tasks' owners, so that a run takes those tasks too
    #[arg(long)]
    ignore_assignees: bool,
}

/// What a file holds.
enum Content {
    Native(native::TaskFile),
    Foreign(Backlog),
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let text = if args.file == Path::new("-") {
        input::prompt(&[]).await?
    } else {
        input::read_text(&args.file)?
    };
    // Some of the parsers do not accept lines that end in a bare CR.
    let content = parse(&args, &text.replace('\r', "\n")).map_err(|error| {
        let problem = format!("{error:#}");
        usage(format!("{}: {}", args.file.display(), problem.trim_end()))
    })?;

    match content {
        Content::Native(file) => {
            let (drafts, plan) = file.into_drafts();
            add(ctl, TaskImport::new(&ctl.cwd, drafts).plan(plan)).await
        }
        Content::Foreign(backlog) => add_backlog(ctl, &args, backlog).await,
    }
}

fn parse(args: &Args, text: &str) -> Result<Content> {
    let extension = args.file.extension().unwrap_or_default();
    let extension = extension.to_ascii_lowercase();
    let unfenced = without_fence(text).filter(|_| extension != "md");
    let text = unfenced.as_deref().unwrap_or(text);
    if extension == "json" && !text.trim_start().starts_with(['{', '[']) {
        bail!("it is not JSON: it must start with {{ or [");
    }
    if extension == "json" && task_master::is_its_shape(text) {
        let backlog = task_master::parse(text, &args.file, args.tag.as_deref())?;
        return Ok(Content::Foreign(backlog));
    }
    if args.tag.is_some() {
        bail!("--tag is only for a file of Task Master");
    }
    Ok(match extension.to_str() {
        Some("jsonl") => Content::Foreign(beads::parse(text)?),
        Some("md") => Content::Foreign(spec_kit::parse(text)?),
        _ => Content::Native(native::parse(text)?),
    })
}

/// Returns the content of a file that is one fenced code block, as a model's answer often is. Its
/// lines keep their numbers.
fn without_fence(text: &str) -> Option<String> {
    let (before, block) = text.split_once("```")?;
    let (_language, rest) = block.split_once('\n')?;
    let content = rest.trim_end().strip_suffix("```")?;
    before
        .trim()
        .is_empty()
        .then(|| format!("{before}\n{content}"))
}

async fn add_backlog(ctl: &Ctl, args: &Args, backlog: Backlog) -> Result<()> {
    let listing = TaskList::new().cwd(ctl.cwd.clone()).without_old_steps(true);
    let existing = ctl.list(&listing).await?.tasks;
    let assignees = if args.ignore_assignees {
        Assignees::Ignore
    } else {
        Assignees::Own
    };
    for warning in &backlog.warnings {
        warn!("{warning}");
    }
    let import = drafts::choose(&backlog, &Source::of(&args.file)?, &existing, assignees);

    if import.drafts.is_empty() {
        ctl.print_result(json!({ "taskIds": [] }), print_count)?;
    } else {
        add(ctl, TaskImport::new(&ctl.cwd, import.drafts)).await?;
    }
    for remark in backlog.remarks.iter().chain(&import.remarks) {
        note!("{remark}");
    }
    Ok(())
}

async fn add(ctl: &Ctl, params: TaskImport) -> Result<()> {
    let params = params.idempotency_key(key()).env(crate::ctl::env());
    ctl.print(&params, print_count).await
}

fn print_count(added: &NewTasks) {
    say!("Added {}.", human::count(added.task_ids.len(), "task"));
}
