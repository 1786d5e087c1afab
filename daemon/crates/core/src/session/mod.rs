//! A session's stored event types, their pure fold, and `next_step`.

mod abandon;
pub mod brief;
mod call;
mod call_count;
mod checking;
mod conversation;
mod entry;
pub mod external;
pub mod fixed_texts;
mod gate;
mod inbox;
mod message;
pub mod outage;
pub mod pressure;
mod state;
mod step;
mod turn;
mod waits;
mod working;

pub use self::abandon::{UNKNOWN_OUTCOME, abandon};
pub use self::call::{OpenCall, Stage};
pub use self::call_count::CallCount;
pub use self::checking::{CheckRun, Checking};
pub use self::conversation::{Conversation, IMAGE_TOKENS, Item};
pub use self::entry::{
    CheckCopy, Clearance, Detail, Entry, Prefix, Profile, Setback, SkillList, ToolDecl,
};
pub use self::gate::Gate;
pub use self::inbox::{Queued, Work};
pub use self::message::{
    CallFault, Image, Message, Replay, Reply, ToolCall, ToolResult, blob_name,
};
pub use self::state::{GIVE_UP, Job, Presence, State};
pub use self::step::{End, Step, holds_call_as_text, next_step};
pub use self::turn::{Confirmation, Move, Purpose, Turn};
pub use self::working::{WorkingMemory, evidence};

/// All that decides what a snapshot of [`State`] means.
pub const FOLD_SOURCE: &[&str] = &[
    include_str!("call.rs"),
    include_str!("call_count.rs"),
    include_str!("checking.rs"),
    include_str!("conversation.rs"),
    include_str!("external.rs"),
    include_str!("fixed_texts.rs"),
    include_str!("gate.rs"),
    include_str!("inbox.rs"),
    include_str!("message.rs"),
    include_str!("outage.rs"),
    include_str!("state.rs"),
    include_str!("turn.rs"),
    include_str!("waits.rs"),
    include_str!("working.rs"),
];
