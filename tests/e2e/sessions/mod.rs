//! Sessions through the protocol: their queue, their followers, approvals, and the keys that
//! clients bring.

mod approvals;
mod catalogue;
mod debug_log;
mod following;
mod keys;
mod presenting;
mod queue;
