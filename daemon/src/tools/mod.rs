//! The tools, and the one pipeline through which every call passes.
//!
//! `tool` defines what a tool is, and `registry` finds one by name. `pipeline` takes a call through
//! its stages: `clear` decides whether it may run, and `record` stores its result. Most other
//! modules each implement one tool or a family of tools.

mod approval_order;
mod ask_user;
mod attempt;
pub(crate) mod bash;
pub(crate) mod call_hooks;
pub(crate) mod check_output;
mod clear;
pub(crate) mod code;
mod decision;
pub(crate) mod excerpt;
pub(crate) mod external;
pub(crate) mod files;
mod find_tools;
mod gate;
pub(crate) mod instructions;
pub(crate) mod jobs;
pub(crate) mod mcp;
pub(crate) mod memory;
pub(crate) mod network;
mod pipeline;
mod presenting;
mod read_output;
mod record;
mod registry;
mod rewake;
mod schema;
mod scope;
mod search;
mod secrets;
mod todo_write;
mod tool;
mod undoable;
mod vouched;
pub(crate) mod web;

pub(crate) use self::ask_user::AskUser;
pub(crate) use self::attempt::{
    GiveUp, MarkResolved, STEP_AGENT, TASK_AGENT, is_attempt, may_write,
};
pub(crate) use self::clear::MAX_PREVIEW_BYTES;
pub(crate) use self::find_tools::{CallTool, FindTools};
pub(crate) use self::pipeline::Pipeline;
pub(crate) use self::presenting::{Subject, present};
pub(crate) use self::read_output::ReadOutput;
pub(crate) use self::record::fit;
pub(crate) use self::registry::Registry;
pub(crate) use self::scope::Scope;
pub(crate) use self::todo_write::TodoWrite;
pub(crate) use self::tool::{
    Call, Effect, Exposure, Intent, Matches, NoArguments, Output, Source, Spec, Tool, ToolError,
    parse,
};
pub(crate) use self::undoable::{as_agents_work, as_part_of_turn};
