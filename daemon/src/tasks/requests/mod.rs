//! What clients and models can ask about tasks, runs and workflows. Each part holds only the
//! handles that its requests need.

mod control;
mod editor;
mod library;
mod planner;
mod publisher;
mod pull_description;
mod results;
mod review;
mod revision_guard;
mod rework;
mod run_report;
mod starter;
mod views;
mod workflow_report;
mod workflow_starter;

pub(crate) use self::control::RunControl;
pub(crate) use self::editor::TaskEditor;
pub(crate) use self::library::WorkflowLibrary;
pub(crate) use self::planner::PlanDrafter;
pub(crate) use self::publisher::RunPublisher;
pub(crate) use self::results::RunResults;
pub(crate) use self::review::RunReview;
pub(crate) use self::revision_guard::RevisionGuard;
pub(crate) use self::rework::Rework;
pub(crate) use self::starter::RunStarter;
pub(crate) use self::views::WorkflowViews;
pub(crate) use self::workflow_starter::WorkflowStarter;
