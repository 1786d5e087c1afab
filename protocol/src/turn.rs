//! Turns: a prompt, the work that it causes, and its end.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{MessageId, ScheduleId, SessionId, TurnId};
use crate::message::Usage;
use crate::outage::Outage;
use crate::{Env, Time};

method! {
    /// Submits a prompt, and answers once it is on disk. It also resumes a paused turn. An exact
    /// request such as `git status`, or `!` and a command, becomes a `call.queued` that needs no
    /// model.
    "session/prompt" => pub struct SessionPrompt {
        session_id: SessionId,
        text: String,
    } optional {
        attachments: Vec<Attachment>,
        #[serde(deserialize_with = "crate::declare::known")]
        delivery: Delivery,
        /// Permission rules that hold for this turn alone.
        allow: Vec<String>,
        /// How the turn is to run. The options are ignored when `delivery` is `steer`.
        options: TurnOptions,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> Accepted;

    /// Ends the running turn, or withdraws the queued turn that `turnId` names. The rest of the
    /// queue stays.
    "session/cancel" => pub struct SessionCancel {
        session_id: SessionId,
    } optional {
        turn_id: Option<TurnId>,
    } -> Affected;

    /// Resumes the paused turn of a session and those of its subagents, for example with a key that
    /// was missing.
    "session/resume" => pub struct SessionResume {
        session_id: SessionId,
    } optional {
        /// The turn's new budget, in US dollars.
        max_cost: Option<f64>,
        env: Option<Env>,
    } -> Affected;
}

/// Something that goes to the model with a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Attachment {
    Image(ImageAttachment),
    File(FileAttachment),
    Buffer(BufferAttachment),
    /// A type from a later release.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

wire! {
    /// A PNG, JPEG, GIF or WebP image.
    #[serde(deny_unknown_fields)]
    pub struct ImageAttachment {
        media_type: String,
        /// The image's bytes, in base64.
        data: String,
    }

    /// A file on disk, text or image, or some of its lines, counted from 1.
    #[serde(deny_unknown_fields)]
    pub struct FileAttachment {
        path: PathBuf,
    } optional {
        start_line: Option<u32>,
        end_line: Option<u32>,
    }

    /// An editor's unsaved text.
    #[serde(deny_unknown_fields)]
    pub struct BufferAttachment {
        path: PathBuf,
        text: String,
    } optional {
        start_line: Option<u32>,
    }

    /// A prompt or a call is on disk, and will run.
    pub struct Accepted {
        /// The new turn or, when `delivery` is `steer`, the running turn.
        turn_id: TurnId,
    }

    /// The turn that a request acted on.
    pub struct Affected {} optional {
        /// Absent when there was no turn to act on.
        turn_id: Option<TurnId>,
    }

    /// A prompt is in the inbox. A `message.user` with the same id follows when the model gets it.
    pub struct PromptQueued {
        message_id: MessageId,
        text: String,
        delivery: Delivery,
    } optional {
        /// The names of its attachments.
        attachments: Vec<String>,
        allow: Vec<String>,
        options: TurnOptions,
    }

    /// How one turn is to run.
    #[derive(Default)]
    pub struct TurnOptions {} optional {
        /// Begin with a plan for the user to accept.
        plan: bool,
        /// Skip the project's checks.
        no_validate: bool,
        /// Pause when the turn and its subagents have spent this many US dollars.
        max_cost: Option<f64>,
        /// Fail after this many model calls.
        max_steps: Option<u32>,
        /// The schedule that started the turn. `maxCost` is then the budget of its firing, which
        /// also counts the tokens of a model whose price is unknown.
        schedule_id: Option<ScheduleId>,
        /// A JSON schema that the answer must fit.
        output_schema: Option<serde_json::Value>,
        /// Someone waits for this turn. It fails, rather than pause, when the provider refuses the
        /// key or has never answered at its address.
        attended: bool,
        /// What becomes of a call that needs a human, in this turn and in its subagents. A plan
        /// always waits.
        #[serde(deserialize_with = "crate::declare::known")]
        on_ask: crate::run::OnAsk,
    }

    /// How many lines were added to and removed from one file.
    pub struct FileCount {
        path: PathBuf,
        added: u32,
        removed: u32,
    }

    /// A turn began.
    pub struct TurnStarted {}

    /// The turn waits until `until`, or for `session/resume`.
    pub struct TurnPaused {
        reason: PauseReason,
        /// The cause and the way out.
        message: String,
    } optional {
        until: Option<Time>,
        /// Set if the turn waits for its surroundings. It pauses again until they work.
        outage: Option<Outage>,
    }

    /// A paused turn went on.
    pub struct TurnResumed {}

    /// The daemon stopped during this turn, and has resumed it. Drop the deltas that no message
    /// replaced.
    pub struct TurnRecovered {}

    /// A client asked to end the turn; `turn.finished` follows.
    pub struct TurnCancelling {}

    /// A turn ended.
    pub struct TurnFinished {
        status: TurnStatus,
        /// The model's last text in this turn.
        answer: String,
        usage: Usage,
        checks: Vec<Check>,
    } optional {
        /// Why the turn failed, and the way out.
        error: Option<String>,
        error_code: Option<FailureCode>,
        /// The first 200 of the files that the turn changed. `session/diff` has the changes.
        files: Vec<FileCount>,
        /// What the project's checks say of the changes. Set only if files changed.
        validation: Option<crate::phase::Validation>,
        /// The usage together with that of the subagents so far. Set only if there are subagents.
        tree_usage: Option<Usage>,
    }

    /// A command or a verifier that judged the work.
    pub struct Check {
        name: String,
        verdict: Verdict,
    } optional {
        /// The end of its output.
        output: String,
    }
}

wire_enum! {
    /// When a prompt reaches the model.
    #[derive(Default)]
    pub enum Delivery {
        /// The prompt becomes a turn of its own, after the turns before it.
        #[default]
        Queue = "queue",
        /// The prompt joins the running turn at its next step.
        Steer = "steer",
    }

    pub enum TurnStatus {
        Completed = "completed",
        Cancelled = "cancelled",
        Failed = "failed",
    }

    /// Why a turn is paused.
    pub enum PauseReason {
        MissingKey = "missingKey",
        RateLimit = "rateLimit",
        Budget = "budget",
        /// The session and its subagents have made `budget.calls` model calls since the last
        /// prompt.
        Calls = "calls",
        /// The daemon was restarted ten times while the turn made no progress.
        Restarts = "restarts",
        /// The provider, a disk, the project's folder or the start of a process has failed.
        Outage = "outage",
        /// The turn was open in a backup that has been restored, and may have gone on since.
        Restored = "restored",
    }

    /// Why a turn failed.
    pub enum FailureCode {
        /// No model is set, or the one named does not exist.
        Settings = "settings",
        /// The provider refused the request, or fails on it alone.
        Provider = "provider",
        /// The conversation does not fit the window, and compaction could not make it fit.
        Context = "context",
        /// The model kept repeating a call with the same result.
        Loop = "loop",
        /// The output limit kept cutting the model's reply.
        Truncated = "truncated",
        /// A hook blocked the prompt or stopped the turn.
        Hook = "hook",
        /// The prompt is a `/name` that is broken, denied or ambiguous, or that its server refused.
        Command = "command",
        /// The turn used all the steps that it was allowed.
        Steps = "steps",
        /// The call that was the whole turn failed or was denied.
        Tool = "tool",
        /// The project's check kept failing.
        Check = "check",
        /// The user did not accept the changes.
        Rejected = "rejected",
        /// The answer repeatedly failed to fit its schema.
        Output = "output",
        /// The agent of an attempt called `give_up`. The error is its reason.
        GaveUp = "gaveUp",
        Internal = "internal",
    }

    pub enum Verdict {
        Pass = "pass",
        Fail = "fail",
        Partial = "partial",
    }
}
