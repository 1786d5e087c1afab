//! `agentctl eval`: has each contestant attempt each task of a suite, and reports the
//! results. A contestant is a model, a file of settings, or another agent's command.

mod attempt;
mod baseline;
mod polyglot;
mod report;
mod suite;
mod turn;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use self::attempt::{Evaluator, Solver};
use self::baseline::Baseline;
use self::polyglot::{Checkout, Listed};
use self::report::{Contestant, Report, Results};
use self::suite::{Suite, Task};
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::input;
use crate::output::{self, Table};

/// Measure models, routing set-ups and other agents on small coding tasks
///
/// Each task runs in a scratch folder, and is judged by a check that the agent never sees. With no
/// --model, --setup or --baseline, your settings are measured as they are. Ctrl-C stops, and
/// reports the tasks that ran.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl eval --model ollama/qwen3.5:9b --setup hybrid.toml --html report.html
  agentctl eval --model ollama/qwen3.5:9b --baseline 'other-agent --yes {prompt}'
  agentctl eval --suite ~/src/polyglot-benchmark --task python --task go/bowling")]
pub(crate) struct Args {
    /// Measure this model, given as PROVIDER/MODEL; may be repeated
    #[arg(short, long)]
    model: Vec<String>,
    /// Measure your settings with this file applied on top, such as a [routing] table; may be
    /// repeated
    #[arg(long, value_name = "FILE")]
    setup: Vec<PathBuf>,
    /// Measure this command, with no sandbox. The task's prompt replaces the argument {prompt}, and
    /// is also in $AGENTD_EVAL_PROMPT
    #[arg(long, value_name = "COMMAND")]
    baseline: Vec<String>,
    /// Run the exercises of Aider's polyglot benchmark from this checkout, with two tries at each
    #[arg(long, value_name = "FOLDER")]
    suite: Option<PathBuf>,
    /// Run only this task, or with --suite this language; may be repeated
    #[arg(short, long, value_name = "NAME")]
    task: Vec<String>,
    /// End an attempt after this many model calls
    #[arg(long, value_name = "COUNT", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: u32,
    /// End an attempt after this long, given in seconds or as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = input::seconds)]
    timeout: u64,
    /// Also write the report to this file as a web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List the tasks
    #[arg(long, conflicts_with_all = ["model", "setup", "baseline", "html", "verify"])]
    list: bool,
    /// Test the suite itself: each check must fail on the starting files, and pass on the
    /// reference solution
    #[arg(long, conflicts_with_all = ["model", "setup", "baseline"])]
    verify: bool,
}

/// The tasks that are to be attempted.
enum Selection<'a> {
    BuiltIn(Vec<&'a Task>),
    Polyglot(&'a Checkout, Vec<&'a Listed>),
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let suite = Suite::built_in()?;
    let checkout = args.suite.as_deref().map(Checkout::open).transpose()?;
    let selection = match &checkout {
        Some(checkout) => Selection::Polyglot(checkout, checkout.select(&args.task)?),
        None => Selection::BuiltIn(suite.select(&args.task)?),
    };
    if args.list {
        match &selection {
            Selection::BuiltIn(tasks) => print_tasks(ctl, tasks),
            Selection::Polyglot(_, exercises) => print_exercises(ctl, exercises),
        }
        return Ok(());
    }

    let (names, solvers): (Vec<_>, Vec<_>) = named_solvers(&args, ctl)?.into_iter().unzip();
    let mut results = Results {
        contestants: names.into_iter().map(Contestant::new).collect(),
        skipped: Vec::new(),
    };
    if let Some(path) = &args.html {
        check_writable(path)?;
    }

    let mut evaluator = Evaluator {
        ctl,
        suite: &suite,
        max_steps: args.max_steps,
        timeout: Duration::from_secs(args.timeout),
        interrupts: signal(SignalKind::interrupt())?,
        is_first_task: true,
    };
    let outcome = match &selection {
        Selection::BuiltIn(tasks) => {
            attempt_all(&mut evaluator, tasks, &solvers, &mut results.contestants).await
        }
        Selection::Polyglot(checkout, exercises) => {
            polyglot::attempt_all(&mut evaluator, checkout, exercises, &solvers, &mut results).await
        }
    };

    // The attempts that ran are reported even after an error or an interrupt.
    let has_attempts = results.contestants.iter().any(|it| it.attempted > 0);
    if has_attempts || !results.skipped.is_empty() {
        write_report(&args, ctl, &results)?;
    }
    outcome?;
    ensure!(has_attempts, "no exercise can be tested on this machine");

    if args.verify {
        verify(&selection, &results)?;
    }
    Ok(())
}

/// Fails if the results of the starting files and of the reference solutions show a broken suite.
fn verify(selection: &Selection<'_>, results: &Results) -> Result<()> {
    // The polyglot suite has exercises in refactoring, whose starting files pass.
    if let (Selection::BuiltIn(tasks), [untouched, solved]) = (selection, &results.contestants[..])
    {
        ensure!(
            untouched.passed == 0,
            "a check passes on its starting files"
        );
        ensure!(
            solved.passed == tasks.len(),
            "a check fails on its reference solution"
        );
    }
    ensure!(
        results.skipped.is_empty(),
        "some exercises cannot be tested on this machine"
    );
    Ok(())
}

/// Has every contestant attempt one task before any attempts the next. That way a mistake in any
/// set-up shows at once, and the contestants can be compared even if the evaluation is cut short.
async fn attempt_all(
    evaluator: &mut Evaluator<'_>,
    tasks: &[&Task],
    solvers: &[Solver],
    contestants: &mut [Contestant],
) -> Result<()> {
    evaluator.check_machine().await?;
    for task in tasks {
        for (contestant, solver) in contestants.iter_mut().zip(solvers) {
            let attempt = evaluator.attempt(task, solver).await?;
            attempt.progress_line(&contestant.name).note();
            contestant.add(attempt);
        }
        evaluator.is_first_task = false;
    }
    Ok(())
}

/// Returns the name and the solver of each contestant that the arguments ask for.
fn named_solvers(args: &Args, ctl: &Ctl) -> Result<Vec<(String, Solver)>> {
    if args.verify {
        return Ok(vec![
            ("starting files".into(), Solver::Nothing),
            ("reference solution".into(), Solver::Reference),
        ]);
    }

    let mut solvers = Vec::new();
    for model in &args.model {
        let solver = Solver::Agent {
            model: Some(model.clone()),
            settings: None,
        };
        solvers.push((model.clone(), solver));
    }
    for path in &args.setup {
        let solver = Solver::Agent {
            model: None,
            settings: Some(read_settings(path)?),
        };
        solvers.push((path.display().to_string(), solver));
    }
    for command in &args.baseline {
        let solver = Solver::Baseline(Baseline::parse(command, &ctl.cwd)?);
        solvers.push((command.clone(), solver));
    }
    if solvers.is_empty() {
        let solver = Solver::Agent {
            model: None,
            settings: None,
        };
        solvers.push(("your settings".into(), solver));
    }
    Ok(solvers)
}

fn read_settings(path: &Path) -> Result<String> {
    let text = input::read_text(path)?;
    if let Err(error) = text.parse::<toml::Table>() {
        return Err(usage(format!("{} is not TOML: {error}", path.display())));
    }
    Ok(text)
}

/// Fails now, rather than after a long evaluation, if a file cannot be written. Keeps its content.
fn check_writable(path: &Path) -> Result<()> {
    match std::fs::File::options()
        .create(true)
        .append(true)
        .open(path)
    {
        Ok(_) => Ok(()),
        Err(error) => Err(usage(format!("cannot write {}: {error}", path.display()))),
    }
}

fn write_report(args: &Args, ctl: &Ctl, results: &Results) -> Result<()> {
    let report = Report {
        max_steps: args.max_steps,
        timeout_seconds: args.timeout,
        results,
    };
    if ctl.json {
        output::json(&serde_json::to_value(&report)?);
    } else {
        report.print();
    }

    if let Some(path) = &args.html {
        std::fs::write(path, report.to_html())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn print_tasks(ctl: &Ctl, tasks: &[&Task]) {
    if ctl.json {
        output::json(&serde_json::json!({ "tasks": tasks }));
        return;
    }
    let mut table = Table::new(["task", "prompt"]);
    for task in tasks {
        table.row([task.name.as_str().into(), task.prompt.as_str().into()]);
    }
    table.print_or("There are no tasks.");
}

fn print_exercises(ctl: &Ctl, exercises: &[&Listed]) {
    if ctl.json {
        let tasks = exercises
            .iter()
            .map(|it| serde_json::json!({ "name": it.name }));
        output::json(&serde_json::json!({ "tasks": tasks.collect::<Vec<_>>() }));
        return;
    }
    for exercise in exercises {
        say!("{}", exercise.name);
    }
}
