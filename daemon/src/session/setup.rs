//! Queues the project's set-up command in a worktree that needs it.

use agentd_core::{Clearance, Detail, Entry};
use agentd_protocol::id::CallId;
use agentd_protocol::tool::CallQueued;
use agentd_text::{headline, shell_word};
use agentd_workspace::setup;
use serde_json::json;

use crate::tools::Scope;

const TIMEOUT_SECONDS: u32 = 1800;

/// What follows the set-up command in its turn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Before {
    Work,
    /// The set-up then counts as a check too. Otherwise a manifest that cannot be installed would
    /// pass on the dependencies that were there before.
    Check,
}

/// The entry that queues `command`, if the session's worktree is due for it.
pub(super) async fn call_if_due(
    scope: &Scope,
    command: Option<&str>,
    before: Before,
) -> anyhow::Result<Option<Entry>> {
    let worktree = scope.journal.read(|state| state.worktree.clone());
    let (Some(command), Some(worktree)) = (command, worktree) else {
        return Ok(None);
    };
    if !setup::is_due(&worktree.path).await? {
        return Ok(None);
    }

    let is_at_top = scope.moved_to().is_none();
    let script = if is_at_top && scope.cwd == worktree.path {
        command.to_owned()
    } else {
        let top = shell_word(&scope.policy.view().seen(&worktree.path).to_string_lossy());
        format!("(cd {top} && {{ {command}\n}})")
    };
    let arguments = json!({ "command": script, "timeout": TIMEOUT_SECONDS });
    let name = (before == Before::Check).then(|| format!("set-up: {}", headline(command, 190)));
    let call = CallQueued::new(CallId::generate(), "bash", arguments).check(name);
    Ok(Some(Entry::in_turn(&scope.turn_id, call).with(Detail {
        clearance: Some(Clearance::Setup),
        ..Detail::default()
    })))
}
