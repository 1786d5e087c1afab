//! What stands between a run's work and a pull request.
//!
//! `pushes` holds any step's push to what its gate has shown, which `preview` writes, and
//! `hidden_push` guards a script's. The other modules are the `builtin` steps before any work.

pub(super) mod claim;
pub(super) mod destination;
pub(super) mod gh;
pub(super) mod hidden_push;
pub(super) mod preview;
mod pull_requests;
mod push_plan;
pub(super) mod pushes;
pub(super) mod tickets;
