//! The JSON-RPC server.
//!
//! `socket` and `http` are the transports. They pass each request to `dispatch`, which finds its
//! method in the table that `router` built at start-up. Each of the other modules registers one
//! group of methods. Those only translate requests into calls on the daemon's parts.

pub(crate) mod approval;
pub(crate) mod backup;
pub(crate) mod checkpoint;
pub(crate) mod config;
pub(crate) mod daemon;
mod dispatch;
pub(crate) mod history;
pub(crate) mod hook;
pub(crate) mod http;
pub(crate) mod index;
pub(crate) mod instruction;
mod intake;
pub(crate) mod job;
pub(crate) mod mcp;
pub(crate) mod memory;
pub(crate) mod metrics;
pub(crate) mod model;
mod openrpc;
mod page;
mod params;
pub(crate) mod permission;
pub(crate) mod plugin;
pub(crate) mod review;
mod router;
pub(crate) mod routing;
pub(crate) mod run;
pub(crate) mod schedule;
pub(crate) mod session;
pub(crate) mod skill;
pub(crate) mod socket;
pub(crate) mod task;
pub(crate) mod web;
pub(crate) mod work;
pub(crate) mod workflow;

pub(crate) use self::router::Router;
