//! What the model is sent besides the conversation: the system text and the tools (`prefix`), what
//! other features add to them (`provider`), attachments, a small model's analysis,
//! memories, the situation, and the texts of
//! a compaction.

pub(crate) mod analysis;
mod attach;
mod memories;
mod prefix;
mod provider;
pub(crate) mod situation;
pub(crate) mod summary;

pub(crate) use self::attach::{Attached, Fitting, attach};
pub(crate) use self::memories::{EXTRACT_MEMORIES, MemoryProvider};
pub(crate) use self::prefix::Assembler;
pub(crate) use self::provider::{ContextProvider, Expansion, Passage};
