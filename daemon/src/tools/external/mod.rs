//! Another vendor's agent among the tools: its process in the sandbox, and its calls before the
//! rules, the hooks and the user.
//!
//! The agent runs its calls itself. Each is described as the built-in tool that does the same, so
//! that the user's rules and hooks hold for it unchanged.

mod call;
mod login_copies;
mod permission;
mod process;

pub(crate) use self::call::ExternalCall;
pub(crate) use self::permission::{Permission, Unasked};
pub(crate) use self::process::AgentProcess;
