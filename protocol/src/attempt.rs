//! Attempts. An attempt is one try at a task within a run, and its events are in the project's task
//! stream.

use std::path::PathBuf;

use serde_json::Value;

use crate::Time;
use crate::agent::Worktree;
use crate::id::{AttemptId, CommitId, RunId, SessionId, TaskId};
use crate::outage::OutageCause;
use crate::proof::{CheckSpec, Inspection, Proof};
use crate::publish::PlannedPush;
use crate::task::TaskStatus;
use crate::turn::{Check, Verdict};

wire! {
    /// One try at a task within a run.
    pub struct Attempt {
        attempt_id: AttemptId,
        run_id: RunId,
        session_id: SessionId,
        started_at: Time,
    } optional {
        /// How the attempt ended; absent while it runs. The task gets the same status, unless a
        /// step's failure policy gives it another.
        outcome: Option<TaskStatus>,
        cause: Option<EndCause>,
        reason: Option<String>,
        /// The attempt's worktree, if it was kept because it holds work that is not merged.
        kept: Option<Worktree>,
        finished_at: Option<Time>,
        gate: Option<GateAnswer>,
        context: Option<ContextBundle>,
    }

    /// What a human said at a step's gate.
    pub struct GateAnswer {
        title: String,
        allowed: bool,
        answered_at: Time,
        /// A digest of the action and the diff that were shown.
        digest: String,
    } optional {
        message: Option<String>,
    }

    /// What an agent's step was given besides its prompt.
    pub struct ContextBundle {
        bytes: u64,
        digest: String,
    } optional {
        /// Whether the bundle's code was retrieved earlier, for the same request and the same
        /// files.
        cached: bool,
        /// Says which of the user's texts the agent was given only in part.
        warnings: Vec<String>,
    }

    /// A human answered the step's gate.
    pub struct AttemptGated {
        task_id: TaskId,
        attempt_id: AttemptId,
        gate: GateAnswer,
    }

    /// The step's agent was given its context.
    pub struct AttemptBriefed {
        task_id: TaskId,
        attempt_id: AttemptId,
        context: ContextBundle,
    }

    /// The step started or resumed its nested run.
    pub struct AttemptNested {
        task_id: TaskId,
        attempt_id: AttemptId,
        nested_run_id: RunId,
    }

    /// The scheduler claimed the task.
    pub struct AttemptStarted {
        task_id: TaskId,
        attempt_id: AttemptId,
        run_id: RunId,
        /// A follow-up goes on in the session of the attempt that landed the task.
        attempt_session_id: SessionId,
    } optional {
        /// The attempt's model, where a task's attempts have several.
        model: Option<String>,
    }

    /// The attempt continues from the run's branch as it is now. This happens at the attempt's
    /// start, and whenever the branch has moved.
    pub struct AttemptBased {
        task_id: TaskId,
        attempt_id: AttemptId,
    } optional {
        /// The branch's commit. Absent outside git.
        onto: Option<String>,
        /// A commit of `onto` with the attempt's work so far. Absent outside git.
        commit: Option<String>,
        /// The files in which the attempt's work conflicts with `onto`.
        conflicts: Vec<PathBuf>,
    }

    /// The step's template was filled in, and its work is next.
    pub struct AttemptPrepared {
        task_id: TaskId,
        attempt_id: AttemptId,
    } optional {
        /// A person must approve the step first.
        needs_approval: bool,
        /// A digest of the call that needs the approval. The attempt makes no other call.
        call_digest: Option<String>,
        /// The step has a `done_if` command, which says whether an earlier attempt took effect.
        has_probe: bool,
        /// Set if the step is a check, which must then pass on the run's last commit too.
        check: Option<CheckSpec>,
        /// The step's work lands only if the project's checks pass on it.
        validate: bool,
        /// What the step's command pushes. It may push no more than this.
        pushes: Vec<PlannedPush>,
    }

    /// The step's `done_if` command found that no earlier attempt took effect.
    pub struct AttemptProbed {
        task_id: TaskId,
        attempt_id: AttemptId,
    }

    /// The agent ended a turn or the step did its work, and the daemon committed what it left.
    pub struct AttemptCommitted {
        task_id: TaskId,
        attempt_id: AttemptId,
        answer: String,
        /// How long the attempt has worked so far, in milliseconds, not counting waits.
        worked_ms: u64,
    } optional {
        commit: Option<String>,
        /// A step's result.
        output: Option<Value>,
    }

    /// The daemon has made the commit that is to land, and has looked at what it changes.
    pub struct AttemptInspected {
        task_id: TaskId,
        attempt_id: AttemptId,
        inspection: Inspection,
    }

    /// A check has judged the attempt's work. A failure goes back to the agent.
    pub struct AttemptChecked {
        task_id: TaskId,
        attempt_id: AttemptId,
        check: Check,
        worked_ms: u64,
    } optional {
        /// The commit that was checked.
        commit: Option<String>,
        spec: Option<CheckSpec>,
        /// How the check did on the attempt's starting commit, if that is known yet.
        before: Option<Verdict>,
    }

    /// The verifier has found faults in the attempt's work, which go back to the agent.
    pub struct AttemptReviewed {
        task_id: TaskId,
        attempt_id: AttemptId,
        findings: String,
    }

    /// No check holds the attempt's work back.
    pub struct AttemptProved {
        task_id: TaskId,
        attempt_id: AttemptId,
        proof: Proof,
    }

    /// Work from the merge queue was put together, to be checked and to land as one.
    pub struct BatchFormed {
        run_id: RunId,
        /// The branch's commit.
        onto: CommitId,
        members: Vec<BatchMember>,
    }

    pub struct BatchMember {
        attempt_id: AttemptId,
        /// The attempt's work on top of the members before it.
        commit: CommitId,
    }

    /// The attempt began to wait or, if there is no `reason`, resumed. Waiting does not count in
    /// `workedMs`.
    pub struct AttemptWaiting {
        task_id: TaskId,
        attempt_id: AttemptId,
        worked_ms: u64,
    } optional {
        reason: Option<String>,
        /// Whether the attempt waits for a human's answer. It holds no slot meanwhile.
        asks: bool,
        /// Whether the attempt is a workflow's step that waits for an outside event. It holds no slot
        /// meanwhile, and goes on by itself.
        polls: bool,
        /// Set if the attempt waits for its surroundings. Its run starts no task meanwhile.
        outage: Option<OutageCause>,
    }

    /// The attempt's work was chosen for its task, and is in the run's merge queue. An attempt that
    /// is in the queue already keeps its place. One that has to fix a check, resolve a conflict or
    /// wait for a person leaves the queue.
    pub struct AttemptQueued {
        task_id: TaskId,
        attempt_id: AttemptId,
    }

    /// The run's branch is about to move. The task is done as soon as the branch holds the commit
    /// `to`.
    pub struct AttemptMerging {
        task_id: TaskId,
        attempt_id: AttemptId,
        from: String,
        to: String,
    } optional {
        /// The attempt's proof, with what the checks of its batch have added.
        proof: Option<Proof>,
    }

    /// A client cancelled the task.
    pub struct AttemptCancelling {
        task_id: TaskId,
        attempt_id: AttemptId,
    }

    /// The attempt ended.
    pub struct AttemptFinished {
        task_id: TaskId,
        attempt_id: AttemptId,
        outcome: TaskStatus,
    } optional {
        cause: Option<EndCause>,
        reason: Option<String>,
        /// The result of a step that failed.
        output: Option<Value>,
    }

    /// The daemon has cleaned up after the attempt.
    pub struct AttemptClosed {
        task_id: TaskId,
        attempt_id: AttemptId,
    } optional {
        kept: Option<Worktree>,
    }
}

wire_enum! {
    /// Why an attempt ended, where its outcome alone does not say.
    pub enum EndCause {
        /// A restart cut the step's call short.
        Interrupted = "interrupted",
        RunCancelled = "runCancelled",
        /// The run's branch moved while a gate showed it.
        ApprovalOutdated = "approvalOutdated",
        /// The step became one task for each item of its list.
        FannedOut = "fannedOut",
        /// Another attempt completed the task.
        Superseded = "superseded",
    }
}
