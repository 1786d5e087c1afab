//! Work orders: one piece of an attempt's work, described so fully that any daemon can do it.
//!
//! The scheduler hands each order to its own daemon's worker, and `work/run` offers that worker to
//! other programs. An order holds no environment and no key, so it may be stored or sent on.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Env;
use crate::id::{AttemptId, CommitId, RunId};
use crate::message::Usage;
use crate::session::{Effort, PermissionMode};
use crate::turn::Check;

method! {
    /// Does a work order, and answers when it has ended. An order with the same attempt and round
    /// as an earlier one is not done again, and gets the same outcome. The work is a session with
    /// the attempt's id: `session/cancel` stops it, and `session/delete` removes its worktree.
    "work/run" => pub struct WorkRun { order: WorkOrder } optional {
        env: Option<Env>,
    } -> WorkOutcome;
}

/// What an order asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
#[expect(
    clippy::large_enum_variant,
    reason = "orders are few, and most are for an agent"
)]
pub enum Work {
    Agent(AgentWork),
    Check(CheckWork),
    Call(CallWork),
}

/// How an order ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum WorkOutcome {
    /// The work was done. A check that ran is done whatever its verdict.
    Done(WorkDone),
    /// The work went wrong, and another try may succeed.
    Failed(WorkFailure),
    /// The work cannot go on until a person changes something, such as a deny rule.
    GaveUp {
        reason: String,
    },
    /// The worker's surroundings failed, as on a full disk. Send the same order again later.
    Unavailable {
        reason: String,
    },
    /// A restart cut a call short, so nobody knows whether it took effect.
    Interrupted,
    Cancelled,
    /// An outcome from a later release.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

wire! {
    #[serde(deny_unknown_fields)]
    pub struct WorkOrder {
        attempt_id: AttemptId,
        /// Tells the orders of one attempt apart. An attempt has at most one call and one probe.
        round: u32,
        work: Work,
        setup: WorkSetup,
    }

    /// Where an attempt works, with which model, and within which bounds.
    #[serde(deny_unknown_fields)]
    pub struct WorkSetup {
        /// The title of the attempt's session, and the message of its commits.
        title: String,
        #[serde(deserialize_with = "crate::declare::known")]
        role: WorkRole,
        /// The top of the project's checkout on the worker's machine, or its plain folder.
        checkout: PathBuf,
        limits: WorkLimits,
        rights: WorkRights,
    } optional {
        /// Without a worktree, the work changes the checkout itself.
        worktree: Option<WorktreeStart>,
        /// Where in the project the work is done, if not at the top.
        folder: PathBuf,
        model: Option<String>,
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        effort: Option<Effort>,
        /// The run whose budget the work spends.
        run_id: Option<RunId>,
    }

    /// The worktree that an order works in, and what it holds when the order begins.
    #[serde(deny_unknown_fields)]
    pub struct WorktreeStart {
        /// Orders that give the same name share a worktree, and with it the files that git ignores.
        name: String,
        /// The commit from which the attempt's own changes count.
        base: CommitId,
        /// `base` with the attempt's work so far.
        commit: CommitId,
    }

    #[serde(deny_unknown_fields)]
    pub struct WorkLimits {
        /// The most model calls in one turn.
        max_steps: u32,
        /// The most seconds that the attempt may work. Time spent waiting does not count.
        timeout: u64,
    } optional {
        /// How much of that time the attempt's earlier orders have used.
        worked_ms: u64,
    }

    /// What an attempt may do. The rights of its first order hold for all of them.
    #[serde(deny_unknown_fields)]
    pub struct WorkRights {
        #[serde(deserialize_with = "crate::declare::known")]
        permission_mode: PermissionMode,
    } optional {
        /// Permission rules that hold for this attempt alone.
        allow: Vec<String>,
        /// Deny each call that would ask a person.
        unattended: bool,
        /// Send nothing to a model that is not on the worker's machine.
        local_only: bool,
        /// The only tools that the agent may call.
        tools: Option<Vec<String>>,
        /// No rule or mode lets the agent push, or publish with `gh`, without a person.
        no_publishing: bool,
        /// Deny rules that hold for this attempt alone.
        deny: Vec<String>,
        /// No rule, hook or setting lets a command write outside its folder or leave the sandbox.
        confined: bool,
    }

    /// Give a prompt to the attempt's agent, and commit the files that it leaves.
    #[serde(deny_unknown_fields)]
    pub struct AgentWork { prompt: String } optional {
        /// What the worker adds to the prompt.
        context: Option<ContextRequest>,
        /// Texts that follow the prompt.
        background: Vec<Background>,
        /// What the agent must read whole. If that does not fit the model's window, the agent gets
        /// the prompt once for each part, and the worker joins its answers.
        reading: Option<Reading>,
        /// Run the project's checks before the turn ends.
        validate: bool,
        /// A JSON schema that the answer must fit.
        output_schema: Option<Value>,
        /// Files with merge conflicts, which the agent must resolve.
        conflicts: Vec<PathBuf>,
        /// The work before the merge that led to `conflicts`. With it, the worktree shows them as
        /// git does during a merge. The other side is the worktree's `base`.
        unmerged: Option<UnmergedWork>,
        /// Commit nothing.
        discard_changes: bool,
    }

    /// Of a text above `maxBytes` the agent is shown the two ends, and can ask for the rest.
    #[serde(deny_unknown_fields)]
    pub struct Background { heading: String, text: String, max_bytes: usize }

    #[serde(deny_unknown_fields)]
    pub struct Reading {} optional {
        text: String,
        /// Adds the diff from this commit to the worktree's.
        changes_since: Option<CommitId>,
    }

    /// An attempt's own changes, which are those from `base` to `commit`.
    #[serde(deny_unknown_fields)]
    pub struct UnmergedWork { base: CommitId, commit: CommitId }

    /// What a workflow's agent starts from. The worker adds the git history and the code that it
    /// finds, and cuts the whole to a budget.
    #[serde(deny_unknown_fields)]
    pub struct ContextRequest {
        /// What the whole run is for.
        request: String,
        /// The text for which code is retrieved.
        query: String,
    } optional {
        outputs: Vec<EarlierOutput>,
        /// The commit from which the run's changes count.
        run_base: Option<CommitId>,
        /// The budget. By default it depends on the model's window.
        tokens: Option<usize>,
    }

    /// The output of an earlier step.
    #[serde(deny_unknown_fields)]
    pub struct EarlierOutput { title: String, text: String }

    /// Run a task's check on the worktree's commit, and discard what the check writes.
    #[serde(deny_unknown_fields)]
    pub struct CheckWork { command: String } optional {
        /// A model wrote the command, so it asks wherever a model's command would.
        by_model: bool,
        /// Added to the environment of a command that the user wrote.
        variables: Env,
        /// The most seconds that the command may take. By default it is the attempt's limit.
        timeout: Option<u64>,
    }

    /// Call one tool with no model, and commit the files that the call leaves.
    #[serde(deny_unknown_fields)]
    pub struct CallWork { tool: String, arguments: Value } optional {
        /// Added to a command's environment.
        variables: Env,
        /// A person has approved this very call at a gate, so it does not ask again.
        approved: bool,
        /// Run outside the sandbox, with the user's credentials.
        unconfined: bool,
        /// Report the call as a check of this name. A restart then repeats it.
        check: Option<String>,
        /// The call only finds out whether an earlier attempt took effect.
        probe: bool,
        /// Commit nothing.
        discard_changes: bool,
    }

    pub struct WorkDone {
        /// An agent's answer, or a call's result. For a command that is its standard output.
        output: String,
        usage: Usage,
        /// The attempt's clock.
        worked_ms: u64,
    } optional {
        /// The worktree's starting commit with this order's changes. Absent without a worktree.
        commit: Option<CommitId>,
        /// The result of a check.
        check: Option<Check>,
    }

    pub struct WorkFailure { reason: String } optional {
        /// All that a call printed.
        output: Option<String>,
        exit_code: Option<i32>,
    }
}

wire_enum! {
    /// What an attempt is part of, which decides the standing instructions of its agent.
    pub enum WorkRole {
        Task = "task",
        Step = "step",
        /// Only a check runs, in a worktree whose files nobody wants afterwards.
        Check = "check",
        /// The agent judges other agents' work.
        Verifier = "verifier",
    }
}
