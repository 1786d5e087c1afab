//! The daemon's events, their folds, and the decisions that follow from them. Nothing here does
//! I/O.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod bounds;
mod error;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod id_prefix;
#[cfg(any(test, feature = "testing"))]
pub mod property;
pub mod session;
pub mod tasks;
mod tokens;

pub use self::bounds::{
    MAX_COMMAND_BYTES, MAX_COMMAND_OUTPUT_BYTES, MAX_GLOB_BYTES, MAX_STEP_OUTPUT_BYTES,
    STACK_BYTES, shallow, within,
};
pub use self::error::ApiError;
pub use self::id_prefix::only_match;
pub use self::session::*;
pub use self::tokens::{BYTES_PER_TOKEN, MAX_BYTES_PER_TOKEN, MIN_BYTES_PER_TOKEN, estimate};
