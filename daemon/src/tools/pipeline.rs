//! The pipeline through which every tool call passes: find the tool, clear the call, save a
//! checkpoint, record the start, run the tool, and record the result.
//!
//! The pipeline keeps no state. A call's stage is in the session's log, so after an approval or a
//! crash the same code goes on from there.

mod outage;

use std::time::{Duration, Instant};

use agentd_config::Config;
use agentd_core::{CallFault, Clearance, OpenCall, Stage, ToolCall};
use agentd_exec::Streams;
use agentd_protocol::approval::ApprovalRequested;
use agentd_protocol::tool::{ToolStarted, ToolStatus};
use agentd_store::{Commit, LiveSource, StoreError};
use agentd_text::headline;
use agentd_workspace::Checkpoints;
use futures_util::future::{try_join, try_join_all};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::approval_order::{Line, Place};
use super::clear::{Cleared, Held, ask_anyway, clear};
use super::files::{anchor_path, unwrap_patch};
use super::record::{self, Ending};
use super::registry::{Registered, may_call};
use super::tool::Role;
use super::undoable::{self, Saved, Watched, as_part_of_turn};
use super::{Call, Effect, Registry, Scope, Tool, ToolError, call_hooks, find_tools, gate};
use crate::extensions::hooks::{HookEvent, HookInput, Hooks};

/// How long a cancelled tool has to return what it has.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
/// The same for a call that started a subagent, which must end its own call and then have its
/// worktree removed.
const DELEGATE_GRACE: Duration = Duration::from_secs(30);
/// The most calls of one turn that run in parallel.
const MAX_PARALLEL_CALLS: usize = 16;

pub(crate) struct Pipeline {
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) hooks: Hooks,
    pub(crate) checkpoints: Checkpoints,
}

/// A call with the tool that it names.
pub(super) struct Found {
    pub(super) open: OpenCall,
    pub(super) tool: Registered,
}

impl Pipeline {
    /// Takes the first of these calls as far as it can go, together with the calls after it that
    /// may run in parallel with it. The caller calls this again for the calls that are left.
    pub(crate) async fn advance(
        &self,
        calls: Vec<OpenCall>,
        scope: &Scope,
        cancel: &CancellationToken,
    ) -> Result<(), StoreError> {
        let mut batch: Vec<Found> = Vec::new();
        for mut open in calls.into_iter().take(MAX_PARALLEL_CALLS) {
            let lookup = self.find(&mut open, scope);
            let Some(found) = cancel.run_until_cancelled(lookup).await else {
                return Ok(());
            };
            match found {
                Ok(tool) if tool.tool.spec().effect.is_parallel() => {
                    batch.push(Found { open, tool });
                }
                // Any other call waits until the calls before it have ended, and is then alone.
                _ if !batch.is_empty() => break,
                Ok(tool) => {
                    batch.push(Found { open, tool });
                    break;
                }
                Err(ending) => {
                    let span = call_span(&open.call);
                    return record::finish(&open, ending, scope).instrument(span).await;
                }
            }
        }

        let mut line = Line::default();
        let calls = batch.into_iter().map(|found| {
            let span = call_span(&found.open.call);
            self.advance_call(found, line.join(), scope, cancel)
                .instrument(span)
        });
        try_join_all(calls).await?;
        Ok(())
    }

    /// Finds the tool that a call names, or returns the result with which the call ends at once.
    /// A call to `call_tool` is replaced in `open` by the call that it holds.
    async fn find(&self, open: &mut OpenCall, scope: &Scope) -> Result<Registered, Ending> {
        if let Some(Clearance::Gate(_)) = open.clearance() {
            return Ok(gate::stand_in());
        }
        if let Some(fault) = &open.call.fault {
            return Err(explain_fault(fault).into());
        }
        find_tools::unwrap(&mut open.call)?;
        if open.direct.is_none() {
            unwrap_patch(&mut open.call)?;
        }
        anchor_path(&mut open.call, scope);

        let name = &open.call.name;
        let is_from_model = open.direct.is_none();
        if is_from_model && !may_call(scope, name) {
            let text = format!("This agent may not use {name}.");
            return Err(Ending::bare(ToolStatus::Denied, text));
        }
        let found = self.registry.lookup(scope, name).await;

        // A call that has started but is still open was interrupted, for instance by a crash. It
        // runs again only if that is known to be safe.
        let was_interrupted = matches!(open.stage, Stage::Started { .. });
        let is_safe_tool = |entry: &Registered| entry.tool.spec().effect != Effect::Changes;
        if was_interrupted && !open.is_repeatable() && !found.as_ref().is_ok_and(is_safe_tool) {
            return Err(Ending::unknown());
        }
        Ok(found?)
    }

    /// Takes one call to its result, or to the approval that it must wait for. A call that is
    /// cancelled before it starts is left open.
    async fn advance_call(
        &self,
        mut found: Found,
        place: Place,
        scope: &Scope,
        cancel: &CancellationToken,
    ) -> Result<(), StoreError> {
        let clearing = clear(&mut found, scope, &self.hooks, &self.config);
        let Some(decision) = cancel.run_until_cancelled(clearing).await else {
            return Ok(());
        };

        let decision = match decision {
            Ok(cleared) => match undoable::save(&self.checkpoints, &found, &cleared, scope).await {
                _ if cancel.is_cancelled() => return Ok(()),
                Ok(Saved::Nothing) => Ok((cleared, None)),
                Ok(Saved::Watched(watched)) => Ok((cleared, Some(watched))),
                Ok(Saved::Asks(question)) => Err(ask_anyway(&found, question, scope).await),
                Err(_) if outage::pause_if_found(scope).await => return Ok(()),
                Err(error) => Err(Held::from(ToolError(format!(
                    "Nothing ran, because no checkpoint could be saved for undo: {error:#}"
                )))),
            },
            Err(held) => Err(held),
        };

        let ending = match decision {
            Err(Held::Asks(request)) => return self.ask(*request, place, scope, cancel).await,
            Err(Held::Ends(ending)) => {
                drop(place);
                *ending
            }
            Ok((cleared, watched)) => {
                drop(place);
                let run = Box::pin(self.run(&found, cleared, watched, scope, cancel));
                if found.effect() == Effect::Changes {
                    match outage::unless_surroundings_fail(&found.open, scope, run).await? {
                        Some(ending) => ending,
                        None => return Ok(()),
                    }
                } else {
                    run.await?
                }
            }
        };

        if ending.status == ToolStatus::Denied {
            let call = &found.open.call;
            let input = HookInput::PermissionDenied {
                call_id: &call.id,
                tool: &call.name,
                arguments: &call.arguments,
                reason: &ending.output.text,
            };
            scope.hook(&self.hooks, input).await;
        }
        record::finish(&found.open, ending, scope).await
    }

    /// Records a call's approval request, after those of the calls before it.
    async fn ask(
        &self,
        request: ApprovalRequested,
        place: Place,
        scope: &Scope,
        cancel: &CancellationToken,
    ) -> Result<(), StoreError> {
        place.wait_until_first().await;
        // A cancel makes the earlier calls drop their places without asking.
        if cancel.is_cancelled() {
            return Ok(());
        }

        tracing::debug!(approval = %request.approval_id, kind = %request.kind, "waiting");
        // The append fixes the order, so the next call need not wait for the disk.
        let recorded = scope.append(request);
        drop(place);
        recorded.wait().await
    }

    /// Records the start of a cleared call, runs its tool, and then runs the PostToolUse hooks.
    async fn run(
        &self,
        found: &Found,
        cleared: Cleared,
        watched: Option<Watched>,
        scope: &Scope,
        cancel: &CancellationToken,
    ) -> Result<Ending, StoreError> {
        let call = &found.open.call;
        let mut commit = record_start(found, scope);
        if let Some(commit) = commit.take_if(|_| !found.tool.tool.waits_for_its_start()) {
            commit.wait().await?;
        }
        let (recorded, start_is_on_disk) = watch::channel(commit.is_none());

        let is_workflow_step = matches!(found.open.clearance(), Some(Clearance::Step { .. }));
        let streams = if is_workflow_step {
            Streams::Apart
        } else {
            Streams::Together
        };
        let live_source = LiveSource::Call(call.id.clone());
        let mut call_scope = scope.clone();
        call_scope.watched.clone_from(&watched);
        if is_workflow_step {
            // A result that a tool cuts to this size is too large for a step, and is not used.
            call_scope.budget = 2 * agentd_core::MAX_STEP_OUTPUT_BYTES;
        }
        let running = Call {
            scope: call_scope,
            id: call.id.clone(),
            sandbox: cleared.grant,
            segments: cleared.segments,
            variables: cleared.variables,
            streams,
            role: Role::of(&found.open),
            cancel: cancel.clone(),
            live: scope.journal.live(&scope.turn_id, live_source),
            answer: cleared.answer,
            start_is_on_disk,
        };
        // This is a test's only way to see that a bug ends one turn and not the daemon. A release
        // build has no such switch.
        debug_assert!(
            scope.env.get("AGENTD_PANIC_IN") != Some(&call.name),
            "asked to panic"
        );

        tracing::debug!("started");
        let started = Instant::now();
        let run = run_until_cancelled(&*found.tool.tool, &call.arguments, &running);
        let run = async {
            Ok(match &watched {
                Some(watched) => watched.watch.during(run).await,
                None => run.await,
            })
        };
        let recording = async move {
            if let Some(commit) = commit {
                commit.wait().await?;
                recorded.send_replace(true);
            }
            Ok::<_, StoreError>(())
        };
        let ((), mut ending) = try_join(recording, run).await?;
        tracing::debug!(elapsed = ?started.elapsed(), "the tool returned");

        if ending.status != ToolStatus::Interrupted {
            let hooks = call_hooks::after(call, &mut ending, scope, &self.hooks);
            let hooks = Box::pin(cancel.run_until_cancelled(hooks));
            // Such a hook often formats what the call has written.
            let has_hooks = self.hooks.any(&scope.config, HookEvent::PostToolUse)
                || !scope.own_hooks.is_empty();
            let finished = if watched.is_some() && has_hooks {
                as_part_of_turn(&self.checkpoints, scope, hooks).await
            } else {
                hooks.await
            };
            if finished.is_none() {
                call_hooks::withhold_unseen(call, &mut ending, scope);
            }
        } else {
            call_hooks::withhold_unseen(call, &mut ending, scope);
        }
        if let Some(watched) = &watched {
            watched.explain(&mut ending, scope);
        }
        ending.notes.extend(cleared.notes);
        // Notes are for a model, and would pass for a part of a step's output.
        if is_workflow_step {
            ending.notes.clear();
        }
        ending.touched = cleared.accesses;
        Ok(ending)
    }
}

impl Found {
    pub(super) fn effect(&self) -> Effect {
        self.tool.tool.spec().effect
    }
}

impl Effect {
    fn is_parallel(self) -> bool {
        matches!(self, Self::Reads | Self::Delegates)
    }
}

/// Returns the span of a call's lines in the daemon's log. No such line may hold the call's
/// arguments or output, which can contain secrets.
fn call_span(call: &ToolCall) -> Span {
    // The name and the id come from a model, so each is cut to one short line.
    let tool = headline(&call.name, 80);
    let id = headline(call.id.as_str(), 80);
    tracing::info_span!("call", %tool, %id)
}

/// Tells the model why the arguments that it sent could not be read.
fn explain_fault(fault: &CallFault) -> ToolError {
    match fault {
        CallFault::Cut => include_str!("cut_call.md").trim().into(),
        CallFault::Malformed(reason) => ToolError(format!(
            "The arguments are no JSON object ({reason}). Nothing ran; call again."
        )),
    }
}

/// Appends `tool.started`, unless the call is being repeated. Returns the commit if it must be on
/// disk before the call has any effect, because a crash would otherwise hide that the call ran.
fn record_start(found: &Found, scope: &Scope) -> Option<Commit> {
    if matches!(found.open.stage, Stage::Started { .. }) {
        return None;
    }
    let call = &found.open.call;
    let started = ToolStarted::new(&call.id, &call.name, call.arguments.clone());
    let commit = scope.append(started);
    (found.effect() != Effect::Reads).then_some(commit)
}

/// Runs a tool. After a cancel the tool gets a grace period to return, and is then dropped.
async fn run_until_cancelled(tool: &dyn Tool, arguments: &Value, call: &Call) -> Ending {
    let grace = match tool.spec().effect {
        Effect::Reads => Duration::ZERO,
        Effect::Delegates => DELEGATE_GRACE,
        Effect::Records | Effect::Changes => CANCEL_GRACE,
    };
    let grace_is_over = async {
        call.cancel.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    let result = tokio::select! {
        biased;
        result = tool.run(arguments, call) => result,
        () = grace_is_over => {
            let text = "The user cancelled this call while it ran.";
            return Ending::bare(ToolStatus::Interrupted, text);
        }
    };

    let mut ending = match result {
        Ok(output) => Ending::from(output),
        Err(error) => Ending::from(error),
    };
    // A failure after a cancel is taken to be the cancel's doing.
    if call.cancel.is_cancelled() && ending.status != ToolStatus::Ok {
        ending.status = ToolStatus::Interrupted;
    }
    ending
}
