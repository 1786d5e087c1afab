//! A project's tasks as plain data, and every decision that follows from that data alone.
//!
//! [`Graph`] is the fold of the project's task stream. The functions here read a graph and return
//! events or actions. The daemon appends the events and performs the actions:
//!
//! - [`decisions`] says which attempts and assessments start, and [`run_ending`] how a run ends.
//! - [`outage_change`] says when a run begins and ceases to wait for its surroundings.
//! - [`next_action`] says what an attempt does next, and [`next_landing`] what the merge queue does.
//! - `proof` and `run_proof` say what the checks have shown about an attempt and about a run.
//! - [`edit`], [`selection`], [`steering`] and [`rework`] answer the requests of people and models.

mod action;
mod assessing;
mod attempt;
pub mod briefing;
pub mod catch_up;
pub mod checks;
mod conclusion;
pub mod edit;
mod ending;
mod evidence;
mod fold;
mod graph;
mod inquiry;
mod merge_queue;
pub mod order;
mod proof;
#[cfg(test)]
mod properties;
pub mod rework;
mod run_proof;
mod scheduling;
pub mod selection;
#[cfg(test)]
mod simulation;
pub mod status;
pub mod steering;
#[cfg(test)]
mod tests;
pub mod timeline;
mod validation;

pub use self::action::{Action, Cleanup, Question, next_action, stop_request};
pub use self::attempt::{AttemptGoal, LiveAttempt, Probe, Stage, Waiting};
pub use self::conclusion::run_ending;
pub use self::ending::Ending;
pub use self::evidence::LiveAssessment;
pub use self::fold::Changed;
pub use self::graph::{
    Completion, Graph, Landed, Node, Reland, RunState, label, short_id, unknown_task,
};
pub use self::merge_queue::{Landing, next_landing};
pub use self::proof::Judgement;
pub use self::run_proof::{RunProof, fails_as_before, known_opinions, known_proof};
pub use self::scheduling::{decisions, outage_change};

/// The source of everything that decides what a snapshot of a [`Graph`] means.
pub const FOLD_SOURCE: &[&str] = &[
    include_str!("attempt.rs"),
    include_str!("ending.rs"),
    include_str!("evidence.rs"),
    include_str!("fold/attempts.rs"),
    include_str!("fold/mod.rs"),
    include_str!("fold/runs.rs"),
    include_str!("graph.rs"),
    include_str!("merge_queue.rs"),
];
