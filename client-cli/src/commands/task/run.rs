//! `agentctl task run`: previews a run of tasks, starts it, and follows it if asked to.

use agentd_protocol::id::PlanId;
use agentd_protocol::plan::PlanGet;
use agentd_protocol::run::{RunPreview, TaskRun};
use agentd_protocol::task::TaskStatus;
use anyhow::{Result, ensure};

use super::{RunFlags, display, trial, watch};
use crate::commands::service;
use crate::ctl::{Ctl, env, key};
use crate::input;
use crate::output::{self, human};

/// Run the tasks that are ready, and merge each that passes its check into a new branch
///
/// The run starts from your checkout as it is, uncommitted work included, and does not change the
/// checkout. It does not start if the project's set-up or check cannot. The permission mode is auto
/// unless you give another. The [tasks] settings hold the default limits.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Run only these tasks and their dependencies [default: all pending tasks]
    tasks: Vec<String>,
    /// Run only the pending tasks of this plan
    #[arg(long, value_name = "ID", conflicts_with = "tasks")]
    plan: Option<String>,
    /// Follow the run, and exit with its result
    #[arg(long, group = "manner")]
    wait: bool,
    /// Print only the run's id, and return once it has started
    #[arg(short, long, group = "manner")]
    detach: bool,
    /// List the tasks that would run, and start nothing
    #[arg(short = 'n', long, group = "manner")]
    dry_run: bool,
    #[command(flatten)]
    flags: RunFlags,
    /// Make this many attempts at each task, and land the best one that passes
    #[arg(long, value_name = "COUNT")]
    attempts: Option<u32>,
    /// Have the verifier read each task's diff before it lands, and send its findings back
    #[arg(long)]
    review: bool,
    /// Send a failed check back to its task's agent at most this many times
    #[arg(long, value_name = "COUNT")]
    retries: Option<u32>,
    /// Allow at most this many model calls in one turn of a task
    #[arg(long, value_name = "COUNT")]
    max_steps: Option<u32>,
    /// Pause once the run has spent this many US dollars [default: budget.run]
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    max_cost: Option<f64>,
    /// Let a task work for at most this long, such as 90s, 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = input::seconds)]
    timeout: Option<u64>,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let tasks = match args.plan {
        Some(plan) => pending_tasks_of_plan(ctl, PlanId::from(plan)).await?,
        None => args.tasks,
    };
    let options = args.flags.work.options();

    let params = RunPreview::new(&ctl.cwd)
        .task_ids(tasks.clone())
        .permission_mode(options.permission_mode);
    let preview = if args.dry_run {
        ctl.report(&params, |preview| display::print_table(&preview.tasks))
            .await?
    } else {
        ctl.call(&params).await?
    };
    for warning in &preview.warnings {
        warn!("{warning}");
    }
    if args.dry_run {
        trial::describe(&args.flags, preview.trial.as_ref());
        return Ok(());
    }

    args.flags.work.resolve_trust(ctl).await?;
    trial::before_run(ctl, &args.flags, None, args.flags.from.clone()).await?;
    let models = Some(args.flags.work.models()).filter(|models| models.len() > 1);
    let params = TaskRun::new(&ctl.cwd)
        .attempts(args.attempts)
        .models(models.unwrap_or_default())
        .review(args.review)
        .skip_trial(true)
        .task_ids(tasks)
        .parallel(args.flags.parallel)
        .from(args.flags.from)
        .with_options(options)
        .retries(args.retries)
        .max_steps(args.max_steps)
        .max_cost(args.max_cost)
        .timeout(args.timeout)
        .env(env())
        .idempotency_key(key());
    let started = ctl.call_with_retry(&params).await?;
    for warning in &started.warnings {
        if !preview.warnings.contains(warning) {
            warn!("{warning}");
        }
    }

    let id = human::id(started.run_id.as_str());
    if ctl.json {
        output::json(&serde_json::to_value(&started)?);
    } else if args.detach {
        say!("{id}");
    } else {
        let count = human::count(preview.tasks.len(), "task");
        match &started.branch {
            Some(branch) => say!("Run {id} has begun {count} on branch {branch}."),
            None => say!("Run {id} has begun {count} in place."),
        }
    }

    display::note_budget(&started);
    service::note_reboot_risk(ctl).await;
    if args.wait {
        return watch::follow(ctl, Some(started.run_id), watch::Since::Start).await;
    }
    note!("It goes on without you. `agentctl task watch {id}` follows it.");
    Ok(())
}

/// Returns the ids of a plan's pending tasks. Having none is an error, because the daemon would
/// take an empty list for all the project's tasks.
async fn pending_tasks_of_plan(ctl: &Ctl, plan_id: PlanId) -> Result<Vec<String>> {
    let plan = ctl.call(&PlanGet::new(&ctl.cwd).plan_id(plan_id)).await?;
    let pending: Vec<String> = plan
        .tasks
        .iter()
        .filter(|task| task.status == TaskStatus::Pending)
        .map(|task| task.task_id.to_string())
        .collect();
    ensure!(!pending.is_empty(), "that plan has no pending task");
    Ok(pending)
}
