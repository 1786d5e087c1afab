//! A workflow's steps as tasks.
//!
//! `expansion` turns a template into tasks. Each try of a step is an attempt, whose `Expand` action
//! is in `evaluation`. `failure` turns a step's failure policy into changes to the graph.

mod builtins;
mod current;
mod evaluation;
pub(super) mod expansion;
mod failure;
mod landed;
mod merge;
mod nested;
pub(super) mod repeats;
pub(super) mod templates;
mod unless;
mod variables;
mod waiting;

pub(super) use self::current::CurrentStep;
pub(super) use self::evaluation::expand;
pub(super) use self::failure::apply_failure_policy;
pub(super) use self::nested::{cancel_nested_run, nested_run_id};
pub(super) use self::unless::skip_needless_gate;
pub(super) use self::waiting::{Polled, wait_for_event};
