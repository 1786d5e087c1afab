//! What users add to the agent: instruction files, skills and commands, kinds of subagent, hooks,
//! and plugins, which bundle several of those.

pub(crate) mod agents;
mod cache;
mod definition;
pub(crate) mod hooks;
pub(crate) mod instructions;
pub(crate) mod plugins;
pub(crate) mod skills;
pub(crate) mod survey;
