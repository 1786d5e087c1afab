//! Writes the work order of an assessment: a check, or a question to the verifier.

use agentd_core::tasks::{Graph, LiveAssessment, briefing};
use agentd_protocol::id::CommitId;
use agentd_protocol::proof::{CheckSpec, Subject};
use agentd_protocol::run::Run;
use agentd_protocol::work::{
    AgentWork, CheckWork, ContextRequest, Reading, Work, WorkLimits, WorkOrder, WorkRole,
    WorkSetup, WorktreeStart,
};
use agentd_text::headline;

use super::orders::{agents_rights, model_of, users_rights};
use crate::trial::SETUP_SECONDS;

/// Returns `None` for an assessment that needs no worker.
pub(super) fn order(graph: &Graph, assessment: &LiveAssessment) -> Option<WorkOrder> {
    let run = graph.run(&assessment.run);
    let (work, setup) = match &assessment.subject {
        Subject::Check(spec) => check(graph, run, spec),
        Subject::Review { task_id, base } => {
            let task = graph.task(graph.index_of(task_id)?);
            let reading = Reading::new().changes_since(base.clone());
            let work = AgentWork::new(briefing::review(task)).reading(reading);
            let title = &task.spec.title;
            verifier(
                run,
                format!("Review: {title}"),
                with_diff(work, title, base),
            )
        }
        Subject::Criteria { plan_id } => {
            let plan = graph.plans.iter().rfind(|plan| plan.plan_id == *plan_id)?;
            let mut work = AgentWork::new(briefing::criteria(plan));
            if let Some(base) = &run.spec.base {
                work = with_diff(work, &plan.title, &base.as_str().into());
            }
            verifier(run, format!("Judge the plan: {}", plan.title), work)
        }
        _ => return None,
    };

    let commit = &assessment.commit;
    let start = |name| WorktreeStart::new(name, commit.clone(), commit.clone());
    let setup = setup
        .worktree(worktree_name(assessment, run).map(start))
        .run_id(graph.root(&run.run_id).clone());
    Some(WorkOrder::new(assessment.id.as_str(), 0u32, work, setup))
}

pub(super) fn worktree_name(assessment: &LiveAssessment, run: &Run) -> Option<String> {
    run.spec.branch.as_ref()?;
    match &assessment.subject {
        Subject::Changes => None,
        Subject::Check(CheckSpec {
            lane: Some(lane), ..
        }) => Some(lane.clone()),
        _ => Some(assessment.id.to_string()),
    }
}

fn check(graph: &Graph, run: &Run, spec: &CheckSpec) -> (Work, WorkSetup) {
    let approved = &graph.runs[&run.run_id].evidence.approved;
    let by_model = spec.by_model && !approved.contains(spec);
    let projects = run.spec.checks.iter().find(|it| it.command == spec.command);
    let timeout = projects.map_or(run.spec.timeout, |check| check.timeout);
    let work = CheckWork::new(&spec.command)
        .by_model(by_model)
        .variables(spec.variables.clone())
        .timeout(timeout);

    let rights = if by_model {
        agents_rights(&run.spec)
    } else {
        users_rights(&run.spec)
    };
    // The command and the set-up before it each have a limit of their own, which comes first.
    let limits = WorkLimits::new(1u32, timeout.saturating_add(2 * SETUP_SECONDS));
    let title = format!("Check: {}", headline(&spec.command, 190));
    let setup = WorkSetup::new(title, WorkRole::Check, &run.spec.cwd, limits, rights);
    (Work::Check(work), setup.folder(&spec.folder))
}

fn verifier(run: &Run, title: String, work: AgentWork) -> (Work, WorkSetup) {
    let spec = &run.spec;
    let limits = WorkLimits::new(spec.max_steps, spec.timeout);
    // An opinion is not worth a night's wait for an approval.
    let rights = agents_rights(spec).unattended(true).no_publishing(true);
    let setup = WorkSetup::new(title, WorkRole::Verifier, &spec.cwd, limits, rights)
        .model(model_of(
            None,
            spec.models.first().or(spec.model.as_ref()).cloned(),
        ))
        .effort(spec.effort);
    (Work::Agent(work.discard_changes(true)), setup)
}

fn with_diff(work: AgentWork, title: &str, base: &CommitId) -> AgentWork {
    work.context(ContextRequest::new(title, title).run_base(base.clone()))
}
