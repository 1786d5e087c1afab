//! Workflow templates: finding, parsing and checking them, and filling in their values.
//!
//! The `catalogue` finds a template's text. `raw` parses the text into a [`Template`] of [`Step`]s,
//! and `check` looks for mistakes before anything runs. Running the steps is the job of `tasks`.

mod builtin;
mod call;
mod catalogue;
mod check;
mod command;
mod error;
#[cfg(test)]
mod fuzzing;
mod injection;
mod inputs;
mod isolation;
mod language;
mod raw;
mod scope;
mod step;
mod template;
#[cfg(test)]
mod tests;
mod usage;
mod wait;
mod weight;

pub(crate) use self::builtin::{Builtin, BuiltinStep};
pub(crate) use self::call::{CallStep, FilledCall, Invocation, indented};
pub(crate) use self::catalogue::{Catalogue, FOLLOW, FOLLOW_ROUND, Loaded};
pub use self::isolation::serve_one as serve_template;
pub(crate) use self::language::{Variables, as_text};
pub(crate) use self::step::{Action, AgentStep, ForEach, NestedStep, Step};
pub(crate) use self::template::Template;
pub(crate) use self::wait::Wait;
