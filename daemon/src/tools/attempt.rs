//! `give_up` and `mark_resolved`: the tools that only the agent of an attempt has.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentd_core::{GIVE_UP, Purpose, State};
use agentd_protocol::agent::Worktree;
use agentd_protocol::tool::ToolKind;
use agentd_workspace::conflicts;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Effect, Exposure, Output, Scope, Spec, Subject, Tool, ToolError, parse};

/// The kind of agent that a task's session is listed as.
pub(crate) const TASK_AGENT: &str = "task";
/// The kind of agent that the session of a workflow's step is listed as.
pub(crate) const STEP_AGENT: &str = "step";

const MARK_RESOLVED: &str = "mark_resolved";

/// Whether a session has one of these tools, whichever tools its profile names. Returns `None` for
/// any other tool.
pub(super) fn offers(state: &State, tool: &str) -> Option<bool> {
    match tool {
        GIVE_UP => Some(is_attempt(state)),
        MARK_RESOLVED => Some(is_attempt(state) && state.worktree.is_some() && may_write(state)),
        _ => None,
    }
}

/// Whether the session has any tool that changes files.
pub(crate) fn may_write(state: &State) -> bool {
    let writers = ["bash", "edit_file", "write_file"];
    writers.iter().any(|tool| state.profile.permits(tool))
}

/// A user may give a subagent the same name, but a subagent has a parent.
pub(crate) fn is_attempt(state: &State) -> bool {
    state.parent.is_none() && matches!(state.agent.as_deref(), Some(TASK_AGENT | STEP_AGENT))
}

/// The session's fold notes a successful call, and `next_step` then ends the turn.
pub(crate) struct GiveUp;

#[derive(Deserialize, JsonSchema)]
struct GiveUpArguments {
    /// What is in the way, and what a person must do about it.
    reason: String,
}

static GIVE_UP_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Stop at once, because the work cannot be done. It is blocked until a person \
                       has read your reason. Your changes are kept, and are not merged.";
    Spec::new::<GiveUpArguments>(GIVE_UP, description, Exposure::Essential, Effect::Records)
        .labelled(ToolKind::Other, Subject::Argument("reason"))
});

#[async_trait]
impl Tool for GiveUp {
    fn spec(&self) -> &Spec {
        &GIVE_UP_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let GiveUpArguments { reason } = parse(arguments)?;
        // A client or a workflow can call any tool, in a turn that has no agent.
        let is_from_agent = call.scope.journal.read(|state| {
            let turn = state.turn.as_ref();
            is_attempt(state) && turn.is_some_and(|turn| turn.purpose == Purpose::Converse)
        });
        if !is_from_agent {
            return Err("Only the agent of a task or of a workflow's step can give up.".into());
        }
        if reason.trim().is_empty() {
            return Err("The reason is empty. Say what is in the way.".into());
        }
        Ok(Output::text("You gave up, and your turn has ended."))
    }
}

/// Stands in for `git add`, which needs an approval because the sandbox keeps `.git` read-only.
pub(crate) struct MarkResolved;

#[derive(Deserialize, JsonSchema)]
struct MarkArguments {
    #[schemars(length(min = 1))]
    paths: Vec<String>,
}

static MARK_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "In a merge conflict, keep these files as they are now, present or removed.";
    Spec::new::<MarkArguments>(
        MARK_RESOLVED,
        description,
        Exposure::Essential,
        Effect::Records,
    )
});

#[async_trait]
impl Tool for MarkResolved {
    fn spec(&self) -> &Spec {
        &MARK_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let MarkArguments { paths } = parse(arguments)?;
        let scope = &call.scope;
        let Some(worktree) = scope.journal.read(|state| state.worktree.clone()) else {
            return Err("There is no merge conflict here.".into());
        };

        let mut output = Output::default();
        for path in &paths {
            // The prompt names files from the top, and `git status` from the session's folder.
            let mut is_marked = conflicts::mark(&worktree, Path::new(path)).await?;
            if !is_marked && let Some(path) = from_top(path, &worktree, scope) {
                is_marked = conflicts::mark(&worktree, &path).await?;
            }
            output.failed |= !is_marked;
            output.text += &if is_marked {
                format!("{path} is marked as resolved.\n")
            } else {
                format!("{path} has no conflict; `git status` lists the files that have one.\n")
            };
        }
        Ok(output)
    }
}

/// A path of the session's, relative to the top of its worktree. A link stands for itself.
fn from_top(path: &str, worktree: &Worktree, scope: &Scope) -> Option<PathBuf> {
    let seen = scope.policy.view().seen(&scope.current_folder()).join(path);
    let folder = scope.policy.locate(seen.parent()?);
    let inner = folder.strip_prefix(&worktree.path).ok()?;
    Some(inner.join(seen.file_name()?))
}
