//! The agentd protocol: wire types, the methods that carry them, and a client for the daemon's
//! socket. The client needs the `client` feature, which is on by default.
//!
//! Each method is declared once, as the struct of its params (see [`Method`]). Every type is
//! `#[non_exhaustive]` and every enum has an `Unknown` variant, so a program built against one
//! release keeps working with later daemons.

#[macro_use]
mod declare;

pub mod agent;
pub mod approval;
pub mod attempt;
pub mod backup;
pub mod changes;
pub mod checkpoint;
#[cfg(feature = "client")]
pub mod client;
pub mod code;
pub mod command;
pub mod config;
pub mod context;
pub mod daemon;
pub mod event;
pub mod external;
pub mod history;
pub mod hook;
pub mod id;
pub mod index;
pub mod instruction;
pub mod job;
pub mod mcp;
pub mod memory;
pub mod message;
pub mod model;
pub mod notify;
pub mod outage;
pub mod paths;
pub mod permission;
pub mod phase;
pub mod plan;
pub mod plugin;
pub mod proof;
pub mod publish;
pub mod review;
pub mod run;
pub mod schedule;
pub mod session;
pub mod skill;
pub mod task;
pub mod time;
pub mod timeline;
pub mod tool;
pub mod trial;
pub mod turn;
pub mod usage;
pub mod web;
pub mod work;
pub mod workflow;

#[cfg(feature = "client")]
pub use client::{Client, ClientError};
pub use declare::{Done, Env, Method, Subscription};
pub use event::{Event, EventKind};
pub use paths::Paths;
pub use time::Time;

/// The protocol's version, as `daemon/info` reports it. Additions do not change it.
pub const PROTOCOL: u32 = 1;

/// The longest request that the daemon reads, in bytes.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
