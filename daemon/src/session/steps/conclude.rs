//! The step after the model says that it is done. The Stop hooks may send the model back to work.
//! Otherwise the turn goes on to the project's checks.

use agentd_protocol::id::MessageId;
use agentd_protocol::message::{Notice, NoticeKind};
use agentd_protocol::session::Warning;
use agentd_workspace::Checkpoints;

use super::StepResult;
use crate::extensions::hooks::{HookEvent, HookInput, Hooks};
use crate::session::phases;
use crate::tools::{Scope, as_part_of_turn};

/// How often Stop hooks may send the model back to work in one turn.
const MAX_STOP_BLOCKS: u32 = 5;

/// Performs [`agentd_core::Step::Conclude`].
pub(super) async fn conclude(
    hooks: &Hooks,
    checkpoints: &Checkpoints,
    scope: &Scope,
) -> StepResult {
    let journal = &scope.journal;
    let blocks = journal.read(|state| state.turn.as_ref().map_or(0, |turn| turn.tally.stop_blocks));
    // `active` tells a hook that the model is already working on a hook's objection.
    let active = blocks > 0 || journal.read(|state| state.hook_wakes > 0);
    let answer = journal.read(|state| state.turn.as_ref().map(|turn| turn.answer.clone()));
    let answer = &answer.unwrap_or_default();
    let (event, input) = if journal.read(|state| state.parent.is_some()) {
        (
            HookEvent::SubagentStop,
            HookInput::SubagentStop { active, answer },
        )
    } else {
        (HookEvent::Stop, HookInput::Stop { active, answer })
    };

    let running = Box::pin(scope.hook(hooks, input));
    // Such a hook often formats what the turn has written.
    let may_format = (hooks.any(&scope.config, event) || !scope.own_hooks.is_empty())
        && phases::turn_changes(checkpoints, scope).await.is_some();
    let outcome = if may_format {
        as_part_of_turn(checkpoints, scope, running).await
    } else {
        running.await
    };

    // A hook that demands a stop outranks a hook that objects to it.
    // Context is for the model, which reads it only if it goes on.
    let context = (!outcome.context.is_empty()).then(|| outcome.context.join("\n"));
    if let Some(why) = outcome.blocked.or(context)
        && outcome.stop.is_none()
    {
        if blocks < MAX_STOP_BLOCKS {
            let text = scope.hook_excerpt(&why);
            scope.append(Notice::new(MessageId::generate(), NoticeKind::Hook, text));
            return Ok(None);
        }
        scope.append(Warning::new(format!(
            "A Stop hook objected {MAX_STOP_BLOCKS} times, and still does: {why}"
        )));
    }
    phases::validate(checkpoints, scope).await
}
