//! A workflow's steps as tasks.
//!
//! `expansion` turns a template into tasks. Each try of a step is an attempt, whose `Expand` action
//! is in `evaluation`. `failure` turns a step's failure policy into changes to the graph.

mod current;
mod evaluation;
pub(super) mod expansion;
mod failure;
mod landed;
mod nested;
pub(super) mod repeats;
pub(super) mod templates;
mod variables;

pub(super) use self::current::CurrentStep;
pub(super) use self::evaluation::expand;
pub(super) use self::failure::apply_failure_policy;
pub(super) use self::nested::{cancel_nested_run, nested_run_id};
