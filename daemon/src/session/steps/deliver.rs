//! The step that moves prompts and notices from the inbox into the conversation. On the way, hooks
//! may block a prompt or add to it, `/name` is expanded, and what bears on the prompt is recalled.

use agentd_core::{Detail, End, Entry, Image, Presence, Queued, Work};
use agentd_mcp::Mcp;
use agentd_protocol::config::Severity;
use agentd_protocol::daemon::Health;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{Notice, NoticeKind, UserMessage};
use agentd_protocol::phase::{Phase, PhaseChanged};
use agentd_protocol::turn::{FailureCode, PromptQueued};

use super::{Models, StepResult};
use crate::context::Assembler;
use crate::context::situation::{ModelSize, Situation};
use crate::extensions::hooks::{HookEvent, HookInput, Hooks};
use crate::session::{HealthChecks, ProjectContext};
use crate::tools::Scope;
use crate::tools::excerpt::Keep;

/// Performs [`agentd_core::Step::Deliver`].
pub(in crate::session) struct Deliverer {
    pub(in crate::session) assembler: Assembler,
    pub(in crate::session) health: HealthChecks,
    pub(in crate::session) hooks: Hooks,
    pub(in crate::session) mcp: Mcp,
    pub(in crate::session) models: Models,
}

impl Deliverer {
    /// Delivers all that is due for the turn in one commit, or nothing if a prompt is refused.
    pub(super) async fn deliver(&self, scope: &Scope) -> StepResult {
        let journal = &scope.journal;
        let due: Vec<_> = journal.read(|state| state.inbox.due(&scope.turn_id).cloned().collect());
        let presence = journal.read(|state| state.presence);
        update_phase(scope, &due);

        let mut entries = Vec::new();
        let is_prompt = |queued: &Queued| matches!(queued.work, Work::Prompt { .. });
        if presence != Presence::Started && due.iter().any(is_prompt) {
            entries = self.start_session(scope, presence).await;
        }
        if due.iter().any(is_prompt) {
            entries.extend(self.situation_notice(scope).await);
        }
        self.mcp.retire_barred(&scope.config);
        let mode = journal.read(|state| state.mode);
        if let Err(error) = scope.config.settings.permissions.permit(Some(mode)) {
            scope.warn_once(format!(
                "This session works in default mode, because {}.",
                error.message
            ));
        }
        for problem in &scope.config.problems {
            if problem.severity != Severity::Note {
                scope.warn_once(problem.to_string());
            }
        }

        for queued in due {
            match queued.work {
                Work::Notice { id, kind, text, .. } => {
                    let text = scope.secrets().redact(&text).into_owned();
                    entries.push(Entry::in_turn(&scope.turn_id, Notice::new(id, kind, text)));
                }
                Work::Prompt {
                    prompt,
                    sent,
                    images,
                } => match self.prompt_entries(scope, *prompt, sent, images).await {
                    Ok(delivered) => entries.extend(delivered),
                    Err(end) => return Ok(Some(end)),
                },
                Work::Call(_) | Work::Compact { .. } => {}
            }
        }
        for entry in &entries {
            if let agentd_protocol::EventKind::Notice(notice) = &entry.kind {
                scope.overhear(&notice.text).await;
            } else if let Some(text) = &entry.detail.sent {
                scope.overhear(text).await;
            }
        }
        journal.append(entries);
        Ok(None)
    }

    /// Returns the notice of what is new in the model's situation, if anything is.
    async fn situation_notice(&self, scope: &Scope) -> Option<Entry> {
        // The router has not chosen yet, and a model that it will pass over must not be contacted.
        let size = if scope.config.settings.routing.names_a_model() {
            ModelSize::Ordinary
        } else {
            let model = self.models.choose(scope).await;
            model.map_or(ModelSize::Ordinary, |model| ModelSize::of(&model))
        };
        let told = scope
            .journal
            .read(|state| state.conversation.situation.clone());
        let situation = Situation::since(&told, scope, size).await;
        let entry = notice(scope, NoticeKind::Situation, &situation.text()?);
        Some(entry.with(Detail {
            situation: situation.into_told(),
            ..Detail::default()
        }))
    }

    /// Returns the entries that deliver a prompt, or how the turn ends if the prompt is refused.
    /// `sent` is the prompt's text followed by its attachments, if it has any.
    async fn prompt_entries(
        &self,
        scope: &Scope,
        prompt: PromptQueued,
        mut sent: Option<String>,
        mut images: Vec<Image>,
    ) -> Result<Vec<Entry>, End> {
        let input = HookInput::UserPromptSubmit {
            prompt: &prompt.text,
        };
        let mut outcome = scope.hook(&self.hooks, input).await;
        if let Some(why) = outcome.blocked.or(outcome.stop) {
            return Err(End::Failed(FailureCode::Hook, why));
        }

        let expanded = self.assembler.expand(scope, &prompt.text).await;
        let expanded =
            expanded.map_err(|error| End::Failed(FailureCode::Command, error.message))?;
        let mut following_events = Vec::new();
        if let Some(expansion) = expanded {
            let input = HookInput::UserPromptExpansion {
                prompt: &prompt.text,
            };
            let on_expansion = scope.hook(&self.hooks, input).await;
            if let Some(why) = on_expansion.blocked.or(on_expansion.stop) {
                return Err(End::Failed(FailureCode::Hook, why));
            }
            outcome.context.extend(on_expansion.context);

            // The expansion takes the place of the typed text, and the attachments stay.
            let attachments = sent
                .as_deref()
                .and_then(|all| all.strip_prefix(&prompt.text));
            let text = scope.secrets().redact(&expansion.text).into_owned();
            sent = Some(text + attachments.unwrap_or_default());
            images.extend(expansion.images);
            following_events = expansion.events;
        }

        let mut entries = Vec::new();
        for text in &outcome.context {
            entries.push(notice(scope, NoticeKind::Hook, text));
        }
        for passage in self.assembler.recall(scope, &prompt.text).await {
            let text = scope.secrets().redact(&passage.text).into_owned();
            entries.push(notice(scope, NoticeKind::Context, &text).with(Detail {
                skills: passage.skills,
                ..Detail::default()
            }));
        }
        let message =
            UserMessage::new(prompt.message_id, prompt.text).attachments(prompt.attachments);
        entries.push(Entry::in_turn(&scope.turn_id, message).with(Detail {
            sent,
            images,
            ..Detail::default()
        }));
        for event in following_events {
            entries.push(Entry::in_turn(&scope.turn_id, event));
        }
        Ok(entries)
    }

    /// Runs before the first prompt of a new or ended session. It warns of what is wrong with the
    /// project's files, and returns the notices that the SessionStart hooks have for the model.
    async fn start_session(&self, scope: &Scope, presence: Presence) -> Vec<Entry> {
        let project = ProjectContext {
            config: scope.config.clone(),
            cwd: scope.cwd.clone(),
            env: scope.env.clone(),
        };
        for finding in self.health.run_at_start(project).await {
            if !matches!(finding.health, Health::Ok | Health::Unsupported) {
                scope.warn_once(finding.message);
            }
        }

        let source = match presence {
            Presence::New => "startup",
            _ => "resume",
        };
        let mut texts = self.run_start_hooks(scope, source).await;
        if presence == Presence::New && scope.journal.read(|state| state.parent.is_some()) {
            let outcome = scope.hook(&self.hooks, HookInput::SubagentStart).await;
            texts.extend(outcome.context);
        }
        texts
            .iter()
            .map(|text| notice(scope, NoticeKind::Hook, text))
            .collect()
    }

    /// Runs the SessionStart hooks, keeps the variables that they export, and returns their context.
    async fn run_start_hooks(&self, scope: &Scope, source: &str) -> Vec<String> {
        let input = HookInput::SessionStart { source };
        if !self.hooks.any(&scope.config, HookEvent::SessionStart) {
            return scope.hook(&self.hooks, input).await.context;
        }

        let exports = &self.hooks.exports;
        let id = &scope.session_id;
        let file = exports.begin(id).await;
        let given = file.as_ref().ok().cloned();
        let outcome = scope.hook_with_env_file(&self.hooks, input, given).await;
        let collected = match file {
            Ok(_) => {
                exports
                    .collect(id, &scope.exec, &scope.cwd, &scope.env)
                    .await
            }
            Err(error) => Err(error),
        };
        if let Err(error) = collected {
            scope.warn_once(format!(
                "The hooks' CLAUDE_ENV_FILE has no effect: {error:#}"
            ));
        }
        outcome.context
    }
}

/// Starts a new turn's first phase. A turn that was presenting its result goes back to executing
/// when more work arrives.
fn update_phase(scope: &Scope, due: &[Queued]) {
    let next = match scope.journal.read(|state| state.turn.as_ref()?.phase) {
        None => Phase::Analyze,
        Some(Phase::Present) if due.iter().any(Queued::wakes) => Phase::Execute,
        Some(_) => return,
    };
    scope.append(PhaseChanged::new(next));
}

/// A notice for the model, cut to the size of a tool's result or less.
fn notice(scope: &Scope, kind: NoticeKind, text: &str) -> Entry {
    let text = match kind {
        NoticeKind::Hook => scope.hook_excerpt(text),
        _ => scope.excerpt(text, Keep::Ends, scope.budget),
    };
    let notice = Notice::new(MessageId::generate(), kind, text);
    Entry::in_turn(&scope.turn_id, notice)
}
