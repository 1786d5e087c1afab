//! Writes an attempt's work orders. Prompts and templates are filled in here, so that the worker
//! needs nothing but the order.

use agentd_core::tasks::{AttemptGoal, briefing};
use agentd_protocol::external::{OWN_AGENT, agent_in, as_model};
use agentd_protocol::id::CommitId;
use agentd_protocol::run::{OnAsk, RunSpec};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::task::TaskKind;
use agentd_protocol::work::{
    AgentWork, Background, CallWork, ContextRequest, Reading, UnmergedWork, Work, WorkLimits,
    WorkOrder, WorkRights, WorkRole, WorkSetup, WorktreeStart,
};
use agentd_text::headline;
use serde_json::json;

use super::attempt::{CurrentAttempt, Stop};
use crate::tasks::steps::CurrentStep;
use crate::workflows::{Action, AgentStep, CallStep, Invocation, Step};

/// The order that works toward a goal. `step` is set if the task is a workflow's step.
pub(super) fn for_goal(
    attempt: &CurrentAttempt,
    step: Option<&CurrentStep>,
    goal: &AttemptGoal,
) -> Result<WorkOrder, Stop> {
    let mut setup = setup(attempt, step.map(CurrentStep::definition));
    let work = match (goal, step) {
        (
            AttemptGoal::Fix {
                check,
                passed_before,
            },
            _,
        ) => {
            let prompt = briefing::fix(&attempt.state, check, *passed_before);
            Work::Agent(task_agent(attempt, prompt))
        }
        (AttemptGoal::Revise(comments), _) => {
            Work::Agent(task_agent(attempt, briefing::revise(comments)))
        }
        (AttemptGoal::Explain, _) => Work::Agent(task_agent(attempt, briefing::EXPLAIN.into())),
        (AttemptGoal::Address(findings), _) => {
            Work::Agent(task_agent(attempt, briefing::address(findings)))
        }
        (
            AttemptGoal::Resolve {
                conflicts,
                unmerged,
                unmerged_base,
            },
            _,
        ) => {
            // A step's own time limit was meant for its work, which may be a short command.
            setup.limits.timeout = setup.limits.timeout.max(attempt.run.spec.timeout);
            let work = task_agent(attempt, briefing::resolve(conflicts));
            let unmerged = UnmergedWork::new(unmerged_base.clone(), unmerged.clone());
            Work::Agent(work.conflicts(conflicts.clone()).unmerged(unmerged))
        }
        (_, None) => {
            let work = attempt
                .graph
                .read(|graph| briefing::task(graph, &attempt.state));
            Work::Agent(task_agent(attempt, work.prompt).background(work.background))
        }
        (_, Some(step)) => match &step.definition().action {
            Action::Agent(agent) => Work::Agent(step_agent(step, agent)?),
            Action::Call(call) => Work::Call(step_call(step, call, goal, setup.limits.timeout)?),
            _ => return Err(Stop::failed("this kind of step has no work to do")),
        },
    };
    let id = attempt.id_in_orders();
    Ok(WorkOrder::new(id, attempt.state.round, work, setup))
}

/// The run's settings for this attempt, with those that its step overrides.
pub(super) fn setup(attempt: &CurrentAttempt, step: Option<&Step>) -> WorkSetup {
    let run = &attempt.run.spec;
    let agent = step.and_then(Step::agent);
    let role = if step.is_some() {
        WorkRole::Step
    } else {
        WorkRole::Task
    };
    let max_steps = agent
        .and_then(|agent| agent.max_steps)
        .unwrap_or(run.max_steps);
    let timeout = step.and_then(Step::timeout).unwrap_or(run.timeout);
    let limits = WorkLimits::new(max_steps, timeout).worked_ms(attempt.state.worked_ms);
    let of_run = attempt.state.model.clone().or(run.model.clone());
    let model = agent.and_then(|agent| agent.model.clone()).or(attempt
        .task
        .spec
        .agent
        .as_deref()
        .map(as_model));
    let model = model_of(model, of_run);
    WorkSetup::new(
        &attempt.task.spec.title,
        role,
        &run.cwd,
        limits,
        rights(attempt, agent),
    )
    .worktree(worktree(attempt))
    .folder(&attempt.task.spec.folder)
    .model(model)
    .effort(run.effort)
    .run_id(attempt.root.clone())
}

/// The model or agent of a task's or a step's `own` choice, or else of its run's. Where agentd's own
/// loop is asked for, that is the run's model or the default.
pub(in crate::tasks) fn model_of(own: Option<String>, of_run: Option<String>) -> Option<String> {
    let is_own_loop = |name: &String| agent_in(name) == Some(OWN_AGENT);
    match own {
        Some(own) if is_own_loop(&own) => of_run.filter(|name| agent_in(name).is_none()),
        Some(own) => Some(own),
        None => of_run.filter(|name| !is_own_loop(name)),
    }
}

/// `agent` is set if the attempt is that of a workflow's agent step.
fn rights(attempt: &CurrentAttempt, agent: Option<&AgentStep>) -> WorkRights {
    let run = &attempt.run.spec;
    let task = &attempt.task.spec;
    let rights = match task.kind {
        TaskKind::Agent => agents_rights(run),
        _ => users_rights(run),
    };
    rights
        .tools(agent.and_then(|agent| agent.tools.clone()))
        // In a workflow, publishing is for the steps that have a gate.
        .no_publishing(task.step.is_some() && task.kind == TaskKind::Agent)
}

pub(super) fn agents_rights(run: &RunSpec) -> WorkRights {
    WorkRights::new(run.permission_mode)
        .allow(run.allow.clone())
        .unattended(run.on_ask == OnAsk::Deny)
        .local_only(run.local_only)
}

/// The rights of a command that the user wrote, or approves at a gate.
pub(super) fn users_rights(run: &RunSpec) -> WorkRights {
    let mut rights = agents_rights(run);
    // `dontAsk` would deny such a command too. The default mode with nobody to ask lets it through,
    // and still denies everything else.
    if rights.permission_mode == PermissionMode::DontAsk {
        rights.permission_mode = PermissionMode::Default;
        rights.unattended = true;
    }
    rights
}

fn worktree(attempt: &CurrentAttempt) -> Option<WorktreeStart> {
    let name = attempt.worktree_name()?;
    Some(WorktreeStart::new(
        name,
        attempt.state.base.clone()?,
        attempt.state.commit.clone()?,
    ))
}

fn task_agent(attempt: &CurrentAttempt, prompt: String) -> AgentWork {
    let state = &attempt.state;
    if state.follow_up.is_some() && state.answers.is_empty() {
        let reminder = attempt.graph.read(|graph| briefing::reminder(graph, state));
        return AgentWork::new(format!("{reminder}\n\n{prompt}"));
    }
    AgentWork::new(prompt)
}

fn step_agent(step: &CurrentStep, agent: &AgentStep) -> Result<AgentWork, Stop> {
    let attempt = step.attempt;
    let prompt = step.variables.text(&agent.prompt)?;
    let request = step.fill(step.template.request.as_deref())?;
    let query = if request.trim().is_empty() {
        &prompt
    } else {
        &request
    };
    let to_read = step.fill(agent.read.as_deref())?;
    let run_base = attempt.run.spec.base.clone().map(CommitId::from);
    let context = ContextRequest::new(&request, query)
        .outputs(step.earlier_outputs(&[&prompt, &request, &to_read]))
        .run_base(run_base.clone())
        .tokens(agent.context_tokens);
    let reading = Reading::new()
        .text(to_read)
        .changes_since(run_base.filter(|_| agent.reads_changes));
    let has_reading = agent.read.is_some() || reading.changes_since.is_some();

    let mut background = Vec::new();
    for (what, source, clipped) in [
        ("The step's text", Some(&agent.prompt), &prompt),
        ("The request", step.template.request.as_ref(), &request),
    ] {
        if let Some(source) = source
            && let Ok(whole) = step.variables.unclipped_text(source)
            && whole != *clipped
        {
            let heading = format!("# {what} in full");
            background.push(Background::new(heading, whole, 0_usize));
        }
    }

    let text = attempt
        .graph
        .read(|graph| briefing::step(graph, &attempt.state, &prompt));
    Ok(AgentWork::new(text)
        .context(context)
        .background(background)
        .reading(has_reading.then_some(reading))
        .output_schema(agent.schema.clone())
        .discard_changes(!agent.keep_changes))
}

/// The step's own call, or its `done_if` command, which has the same variables and rights.
fn step_call(
    step: &CurrentStep,
    call: &CallStep,
    goal: &AttemptGoal,
    timeout: u64,
) -> Result<CallWork, Stop> {
    let filled = step.prepared_call(call)?;
    let shell =
        |command: &str| CallWork::new("bash", json!({ "command": command, "timeout": timeout }));
    let work = match (&call.done_if, filled.invocation) {
        (Some(done_if), _) if *goal == AttemptGoal::Probe => shell(done_if.trim()).probe(true),
        (_, Invocation::Command(command)) => {
            shell(&command).check(filled.is_check.then(|| headline(&command, 200)))
        }
        (_, Invocation::Tool { name, arguments }) => CallWork::new(name, arguments),
    };
    Ok(work
        .variables(filled.variables)
        // `next_action` lets no such call through without its approval.
        .approved(filled.needs_approval)
        .unconfined(filled.unconfined)
        .discard_changes(!call.keep_changes))
}
