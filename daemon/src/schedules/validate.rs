//! Checks a new schedule. A mistake is refused while the user is there to fix it, because nobody
//! is watching when the schedule fires.

use agentd_config::{Config, ProjectConfig};
use agentd_core::ApiError;
use agentd_protocol::id::ScheduleId;
use agentd_protocol::schedule::{Schedule, ScheduleAdd, ScheduleStatus};
use agentd_protocol::workflow::{Workflow, WorkflowPreview};
use agentd_protocol::{Time, code};

use super::timetable::Timetable;
use crate::routing::Router;
use crate::secrets;
use crate::session::folder;
use crate::tasks::WorkflowStarter;

/// The maximum length of a schedule's name, in bytes.
const MAX_NAME_BYTES: usize = 64;
/// The maximum size of a schedule's prompt, or of its inputs as JSON, in bytes.
const MAX_WORK_BYTES: usize = 64 << 10;

/// Checks that the work of a schedule can start in its project.
pub(super) struct Validator {
    pub(super) workflows: WorkflowStarter,
    pub(super) config: Config,
}

impl Validator {
    pub(super) async fn check_work(&self, schedule: &Schedule) -> Result<(), ApiError> {
        let config = self.config.project(&schedule.cwd).await;
        config.usable()?;
        Router::check(schedule.options.model.as_deref(), &config.settings)?;
        agentd_policy::check_rules(&schedule.options.allow)?;
        config
            .settings
            .permissions
            .permit(schedule.options.permission_mode)?;

        match (&schedule.prompt, &schedule.workflow) {
            (Some(_), Some(_)) => Err(ApiError::invalid("give a prompt or a workflow, not both")),
            (None, Some(name)) => self.check_workflow(schedule, name).await,
            (_, None) => check_prompt(schedule, &config),
        }
    }

    async fn check_workflow(&self, schedule: &Schedule, name: &str) -> Result<(), ApiError> {
        if schedule.worktree || schedule.max_steps.is_some() {
            return Err(ApiError::invalid(
                "a workflow has its own worktree and limits of steps; give those only with a \
                 prompt",
            ));
        }
        let inputs = serde_json::to_string(&schedule.inputs).map_err(ApiError::failed)?;
        check_size(&inputs)?;

        if self.workflow_of(schedule, name).await?.untrusted {
            return Err(ApiError::new(
                code::UNTRUSTED,
                format!("the workflow {name} is not trusted; `agentctl trust` shows it"),
            ));
        }
        Ok(())
    }

    /// Redacts the prompt and the inputs as each firing would, so that they are not stored with
    /// their secrets.
    pub(super) async fn redact_work(&self, schedule: &mut Schedule) -> Result<(), ApiError> {
        let config = self.config.project(&schedule.cwd).await;
        secrets::learn(&config, None).await;
        if let Some(prompt) = &mut schedule.prompt {
            let known = secrets::overhear(prompt, &config.project).await;
            known.redact_in(prompt);
        }
        if let Some(name) = &schedule.workflow {
            let declared = self.workflow_of(schedule, name).await?.inputs;
            secrets::redact_inputs(&mut schedule.inputs, &declared, &config.project).await;
        }
        Ok(())
    }

    async fn workflow_of(&self, schedule: &Schedule, name: &str) -> Result<Workflow, ApiError> {
        let request = WorkflowPreview::new(&schedule.cwd, name)
            .inputs(schedule.inputs.clone())
            .permission_mode(schedule.options.permission_mode);
        Ok(self.workflows.preview(request).await?.workflow)
    }
}

/// Checks the fields of a request, and builds a schedule that has no next time yet.
pub(super) async fn new_schedule(params: ScheduleAdd) -> Result<Schedule, ApiError> {
    if let Some(name) = &params.name {
        check_name(name)?;
    }
    check_cost("maxCost", params.max_cost)?;
    check_cost("totalCost", params.total_cost)?;
    if params.max_steps == Some(0) {
        return Err(ApiError::invalid("maxSteps must be 1 or more"));
    }

    let options = params.options();
    let cwd = folder(&params.cwd).await?;
    let time_zone = params.time_zone.unwrap_or_else(|| "UTC".to_owned());
    // Times are stored and compared in whole milliseconds.
    let at = params.at.map(|at| Time::from_unix_millis(at.unix_millis()));
    let schedule = Schedule::new(
        ScheduleId::generate(),
        cwd,
        ScheduleStatus::Active,
        time_zone,
        Time::now(),
        options,
    );
    Ok(schedule
        .name(params.name)
        .cron(params.cron)
        .at(at)
        .prompt(params.prompt)
        .workflow(params.workflow)
        .inputs(params.inputs)
        .worktree(params.worktree)
        .max_steps(params.max_steps)
        .max_cost(params.max_cost)
        .total_cost(params.total_cost))
}

/// Returns the first time at which a new schedule fires, or an error if it would never fire.
pub(super) fn first_time(schedule: &Schedule) -> Result<Time, ApiError> {
    let first = Timetable::of(schedule)?.next_after(schedule.created_at);
    first.ok_or_else(|| match schedule.at {
        Some(at) => ApiError::invalid(format!("{at} is in the past")),
        None => ApiError::invalid("no date matches this cron expression"),
    })
}

/// Checks the cost limit in the request's field `field`.
pub(super) fn check_cost(field: &str, dollars: Option<f64>) -> Result<(), ApiError> {
    if dollars.is_some_and(|dollars| dollars <= 0.0) {
        return Err(ApiError::invalid(format!(
            "{field} must be more than 0 dollars"
        )));
    }
    Ok(())
}

/// A prompt that breaks the project must not end as completed because its check waits for trust.
pub(super) fn check_trust(schedule: &Schedule, config: &ProjectConfig) -> Result<(), ApiError> {
    if schedule.options.no_validate {
        return Ok(());
    }
    config.require_trusted_check()
}

fn check_name(name: &str) -> Result<(), ApiError> {
    // A name that starts with a dash would be read as a flag on the command line.
    let is_valid = (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.starts_with('-')
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !is_valid {
        return Err(ApiError::invalid(format!(
            "a name has up to {MAX_NAME_BYTES} bytes of letters, digits, '_', '.' and, after the \
             first, '-'"
        )));
    }
    Ok(())
}

/// Checks a schedule that names no workflow, and so must have a prompt.
fn check_prompt(schedule: &Schedule, config: &ProjectConfig) -> Result<(), ApiError> {
    if !schedule.inputs.is_empty() {
        return Err(ApiError::invalid("only a workflow has inputs"));
    }
    if schedule.worktree && !config.project.is_git {
        return Err(ApiError::invalid(format!(
            "a worktree needs git, and {} has none",
            schedule.cwd.display()
        )));
    }
    let prompt = schedule.prompt.as_deref().unwrap_or_default();
    if prompt.trim().is_empty() {
        return Err(ApiError::invalid("the prompt is empty"));
    }
    check_size(prompt)?;
    check_trust(schedule, config)
}

fn check_size(text: &str) -> Result<(), ApiError> {
    if text.len() > MAX_WORK_BYTES {
        let message = format!(
            "a schedule's prompt or inputs are limited to {} KiB; save the text in a file, and \
             name that",
            MAX_WORK_BYTES >> 10
        );
        return Err(ApiError::new(code::TOO_LARGE, message));
    }
    Ok(())
}
