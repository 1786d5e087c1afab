//! Runs each project's task graph. The decisions are pure functions in `agentd_core::tasks`, and
//! the work is done by the `worker`. This module connects the two with the log and with git.
//!
//! - `requests` serves clients. A request only appends events.
//! - `graphs` loads a project's graph on first use, and starts its `scheduler`.
//! - `scheduler` starts attempts and assessments, and ends runs.
//! - `executor` performs an attempt's next action, for tasks and for workflow steps alike, and
//!   makes assessments.
//! - `publishing` vets pushes, and finds where pull requests go and which tickets are taken.
//! - `steps` fills in the templates of workflow steps.

mod branch;
mod catch_up;
mod envs;
mod executor;
mod following;
mod graphs;
mod loaded;
mod notifier;
mod publishing;
mod requests;
mod run_end;
mod scheduler;
mod steps;
mod tools;

pub(crate) use self::branch::base as run_base;
pub(crate) use self::catch_up::catch_up;
pub(crate) use self::envs::RunEnvs;
pub(crate) use self::executor::Executor;
pub(crate) use self::graphs::{Graphs, RunQuery};
pub(crate) use self::notifier::RunNotifier;
pub(crate) use self::requests::{
    PlanDrafter, RevisionGuard, Rework, RunControl, RunPublisher, RunResults, RunReview,
    RunStarter, TaskEditor, WorkflowLibrary, WorkflowStarter, WorkflowViews,
};
pub(crate) use self::run_end::RunEnd;
pub(crate) use self::scheduler::Scheduler;
pub(crate) use self::tools::TaskTool;
