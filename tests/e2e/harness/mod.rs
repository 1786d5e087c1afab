//! Drives the real `agentd` and `agentctl` against a scripted model. `docs/development.md` has
//! examples.

mod client;
mod disk;
mod github;
mod model;
mod outside;
mod pdf;
mod processes;
mod program;
mod rig;
mod server;
mod session;
mod tests;
mod waiting;

pub(crate) use client::*;
pub(crate) use disk::*;
pub(crate) use github::*;
pub(crate) use model::*;
pub(crate) use outside::*;
pub(crate) use pdf::pdf;
pub(crate) use program::*;
pub(crate) use rig::*;
pub(crate) use serde_json::{Value, json};
pub(crate) use server::*;
pub(crate) use session::*;
pub(crate) use waiting::*;
