//! Queues work for a session: prompts, direct tool calls, compactions, and notices from other
//! sessions. Work is on disk before it is acknowledged, and the session's runner then picks it up.

use std::path::Path;

use agentd_core::{ApiError, Clearance, Detail, Entry, Gate, Purpose, State, within};
use agentd_protocol::approval::ApprovalKind;
use agentd_protocol::context::{CompactionQueued, SessionCompact};
use agentd_protocol::id::{CallId, MessageId, SessionId, TurnId};
use agentd_protocol::message::{NoticeKind, NoticeQueued};
use agentd_protocol::session::Warning;
use agentd_protocol::tool::{CallQueued, SessionCall};
use agentd_protocol::turn::{Accepted, Attachment, Delivery, PromptQueued, SessionPrompt};
use agentd_protocol::{Env, EventKind, Method, code};
use agentd_store::{Batch, Receipt};

use super::control::{check_cost, resume_entry};
use super::scope::Scopes;
use super::session_envs::SessionEnvs;
use super::{Session, Sessions, limits};
use crate::context::{Attached, Fitting, attach};
use crate::routing::FastPath;
use crate::tools::{Scope, fit};

const MAX_PROMPT_BYTES: usize = 1 << 20;
/// Bounds the user's words that go with a compaction or with the answer to an approval.
pub(super) const MAX_REMARK_BYTES: usize = 64 << 10;
const MAX_SCHEMA_BYTES: usize = 256 << 10;
const MAX_TITLE_BYTES: usize = 200;
const MAX_TOOL_NAME_BYTES: usize = 256;
/// How many items may wait in one session's inbox.
const MAX_QUEUED: usize = 256;

/// Queues work for sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Inbox {
    pub(super) sessions: Sessions,
    pub(super) envs: SessionEnvs,
    pub(super) scopes: Scopes,
}

/// Whether `@path` in a prompt attaches that file.
#[derive(Clone, Copy)]
pub(crate) enum Mentions {
    Attach,
    /// For a text that quotes comments or a program's output, where `@name` is mostly code.
    Ignore,
}

/// A notice from one session to another: a message, or a subagent's report.
pub(super) struct AgentNotice {
    pub(super) text: String,
    /// Whether the notice starts a turn in an idle session.
    pub(super) wakes: bool,
    /// Events that the receiver's log gets with the notice. Only a report has any.
    pub(super) events: Vec<EventKind>,
}

impl Inbox {
    /// Queues a prompt that a user wrote. If the prompt is an exact request for one tool, that call
    /// is queued instead and needs no model. Such a call runs as the user's own, so text that a
    /// model wrote must go to [`Self::prompt`].
    pub(crate) async fn submit(&self, params: SessionPrompt) -> Result<Accepted, ApiError> {
        check_prompt_size(&params.text)?;
        let session = self.sessions.open(&params.session_id).await?;
        let cwd = session.journal.read(|state| state.current_folder().clone());
        // The other options bound a model or skip the checks, and a call has neither.
        let needs_model = !params.attachments.is_empty()
            || params.options.plan
            || params.options.output_schema.is_some();
        match fast_path(&params.text, &cwd).await {
            Some(path) if !needs_model => {
                let call = SessionCall::new(params.session_id, path.tool, path.arguments)
                    .on_ask(params.options.on_ask)
                    .env(params.env)
                    .idempotency_key(params.idempotency_key);
                self.call(call, None, Some(Clearance::UserWritten)).await
            }
            _ => self.prompt(params).await,
        }
    }

    /// Queues a prompt for the model.
    pub(crate) async fn prompt(&self, params: SessionPrompt) -> Result<Accepted, ApiError> {
        self.prompt_with(params, Mentions::Attach).await
    }

    pub(crate) async fn prompt_with(
        &self,
        params: SessionPrompt,
        mentions: Mentions,
    ) -> Result<Accepted, ApiError> {
        check_prompt(&params)?;
        let session = self.sessions.open(&params.session_id).await?;
        self.envs.update(&session.id, params.env)?;

        let text = params.text;
        let entry = async {
            let scope = self.scopes.build(&session, &TurnId::generate()).await;
            scope.config.usable()?;
            let files = params
                .attachments
                .iter()
                .filter_map(attached_file)
                .collect();
            scope.learn_secrets_of_prompt(&text, files).await;
            let mentioning = match mentions {
                Mentions::Attach => text.as_str(),
                Mentions::Ignore => "",
            };
            let attached = read_attachments(scope.clone(), mentioning, params.attachments).await?;
            scope.overhear(&attached.text).await;
            attached.excerpts.save(&session.journal);
            for warning in attached.warnings {
                session.journal.append(Entry::new(Warning::new(warning)));
            }
            let sent = (!attached.text.is_empty()).then(|| format!("{text}{}", attached.text));
            let prompt = PromptQueued::new(MessageId::generate(), &text, params.delivery)
                .attachments(attached.names)
                .allow(params.allow)
                .options(params.options);
            Ok(Entry::new(prompt).with(Detail {
                sent,
                images: attached.images,
                ..Detail::default()
            }))
        };
        // Each layer below would hold a copy of this large future, and so would every caller.
        let entry = Box::pin(entry);
        self.enqueue::<SessionPrompt>(&session, params.idempotency_key, params.delivery, entry)
            .await
    }

    /// Queues a turn that makes one tool call. With `check`, the call's result is recorded as the
    /// check of that name. `clearance` says why the call may need no approval.
    pub(crate) async fn call(
        &self,
        params: SessionCall,
        check: Option<String>,
        clearance: Option<Clearance>,
    ) -> Result<Accepted, ApiError> {
        if !params.arguments.is_object() {
            return Err(ApiError::invalid("arguments must be an object"));
        }
        let name_bytes = params.name.len();
        within("the tool's name", name_bytes, MAX_TOOL_NAME_BYTES, "bytes")?;
        let session = self.sessions.open(&params.session_id).await?;
        self.envs.update(&session.id, params.env)?;

        if let Some(command) = params.arguments["command"].as_str()
            && session.journal.read(|state| state.title.is_empty())
        {
            self.title_without_secrets(&session, command).await;
        }

        let call = CallQueued::new(CallId::generate(), params.name, params.arguments)
            .check(check)
            .on_ask(params.on_ask);
        let entry = Entry::new(call).with(Detail {
            clearance,
            ..Detail::default()
        });
        let entry = async { Ok(entry) };
        self.enqueue::<SessionCall>(&session, params.idempotency_key, Delivery::Queue, entry)
            .await
    }

    /// A session without a title takes it from its first command, which the log holds as it is.
    async fn title_without_secrets(&self, session: &Session, command: &str) {
        let scope = self.scopes.build(session, &TurnId::generate()).await;
        let mut title = command.to_owned();
        if scope.overhear(command).await.redact_in(&mut title) {
            let title = agentd_text::headline(&title, MAX_TITLE_BYTES);
            let updated = agentd_protocol::session::SessionUpdated::new().title(title);
            session.journal.append(Entry::new(updated));
        }
    }

    /// Queues a turn that asks the user the question of a workflow's gate, and does nothing else.
    /// The turn's `approval.answered` event holds the answer. A second request with the same key
    /// returns the turn of the first.
    pub(crate) async fn ask_at_gate(
        &self,
        id: &SessionId,
        title: String,
        preview: String,
        idempotency_key: String,
        env: Option<Env>,
    ) -> Result<Accepted, ApiError> {
        let session = self.sessions.open(id).await?;
        self.envs.update(id, env)?;
        let gate = Gate {
            kind: ApprovalKind::Gate,
            title,
            preview,
        };
        let entry = async { Ok(gate.into_entry()) };
        // Stored homes hold the keys of their open gates among those of `session/call`.
        self.enqueue::<SessionCall>(&session, Some(idempotency_key), Delivery::Queue, entry)
            .await
    }

    /// Queues a turn that replaces the older messages by a summary.
    pub(crate) async fn compact(&self, params: SessionCompact) -> Result<Accepted, ApiError> {
        let subject = "the text of the instructions";
        within(
            subject,
            params.instructions.len(),
            MAX_REMARK_BYTES,
            "bytes",
        )?;
        let session = self.sessions.open(&params.session_id).await?;
        self.envs.update(&session.id, params.env)?;

        let compaction = CompactionQueued::new().instructions(params.instructions);
        let entry = async { Ok(Entry::new(compaction)) };
        self.enqueue::<SessionCompact>(&session, params.idempotency_key, Delivery::Queue, entry)
            .await
    }

    /// The turn of the prompt that the session has accepted with this idempotency key.
    pub(crate) async fn prompt_with_key(
        &self,
        id: &SessionId,
        key: &str,
    ) -> Result<Option<Accepted>, ApiError> {
        let scope = key_scope(SessionPrompt::NAME, id);
        Ok(self.sessions.store().earlier_result(&scope, key).await?)
    }

    /// Whether the session has accepted a prompt or a call with this idempotency key.
    pub(crate) async fn has_turn_with_key(
        &self,
        id: &SessionId,
        key: &str,
    ) -> Result<bool, ApiError> {
        let store = self.sessions.store();
        for method in [SessionPrompt::NAME, SessionCall::NAME] {
            let scope = key_scope(method, id);
            let earlier: Option<Accepted> = store.earlier_result(&scope, key).await?;
            if earlier.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Queues a notice from another session, once for each `key`. A receiver that has lost its
    /// environment takes the sender's.
    pub(super) async fn post(
        &self,
        id: &SessionId,
        key: &str,
        notice: AgentNotice,
        sender: &Scope,
    ) -> Result<(), ApiError> {
        let carry_out = |receipt| self.post_once(id, notice, sender, receipt);
        self.sessions
            .store()
            .once(&key_scope("post", id), Some(key), carry_out)
            .await
    }

    async fn post_once(
        &self,
        id: &SessionId,
        notice: AgentNotice,
        sender: &Scope,
        receipt: Receipt,
    ) -> Result<(), ApiError> {
        let session = self.sessions.open(id).await?;
        let _queue = session.queue_lock.lock().await;
        self.envs.variables.inherit(id, &sender.env).await;
        self.envs.servers.inherit(id, &sender.servers).await;
        self.envs.save(id).await?;

        let stream = session.journal.stream();
        let (commit, ()) = session.journal.transact(|state| {
            // A report is never refused, because its sender could not send it again.
            let is_report = !notice.events.is_empty();
            if !is_report && state.inbox.backlog() >= MAX_QUEUED {
                return Err(ApiError::conflict(
                    "its inbox is full; wait until it has caught up",
                ));
            }
            let mut batch = Batch::default();
            for event in notice.events {
                batch.entries.push(Entry {
                    turn: state.turn.as_ref().map(|turn| turn.id.clone()),
                    ..Entry::new(event)
                });
            }
            batch.statements.extend(receipt.statement(stream, &())?);

            let mut detail = Detail::default();
            let text = sender.secrets().redact(&notice.text).into_owned();
            let statements = &mut batch.statements;
            let text = fit(text, sender.budget, stream, &mut detail, statements);
            let queued = NoticeQueued::new(MessageId::generate(), NoticeKind::Agent, text)
                .wakes(notice.wakes);
            batch.entries.push(Entry::new(queued).with(detail));
            Ok((batch, ()))
        })?;
        Ok(commit.wait().await?)
    }

    /// Queues an entry as a turn of its own, or as a steer of the running turn. New work also
    /// resumes a paused turn. `entry` is awaited only if the key is new, so a repeated request
    /// succeeds even when its attachments are gone.
    async fn enqueue<M: Method<Result = Accepted>>(
        &self,
        session: &Session,
        key: Option<String>,
        delivery: Delivery,
        entry: impl Future<Output = Result<Entry, ApiError>>,
    ) -> Result<Accepted, ApiError> {
        let scope = key_scope(M::NAME, &session.id);
        let carry_out = |receipt| async move {
            self.enqueue_once(session, delivery, entry.await?, receipt)
                .await
        };
        self.sessions
            .store()
            .once(&scope, key.as_deref(), carry_out)
            .await
    }

    async fn enqueue_once(
        &self,
        session: &Session,
        delivery: Delivery,
        mut entry: Entry,
        receipt: Receipt,
    ) -> Result<Accepted, ApiError> {
        let queue = session.queue_lock.lock().await;
        self.envs.save(&session.id).await?;
        let (commit, accepted) = session.journal.transact(|state| {
            if state.inbox.backlog() >= MAX_QUEUED {
                return Err(ApiError::conflict(format!(
                    "the queue is full at {MAX_QUEUED}; wait, or withdraw a turn"
                )));
            }
            let accepted = Accepted::new(turn_for(state, delivery));
            entry.turn = Some(accepted.turn_id.clone());
            let mut batch = Batch::from(entry);
            batch.entries.extend(resume_entry(state));
            let stream = session.journal.stream();
            batch
                .statements
                .extend(receipt.statement(stream, &accepted)?);
            Ok((batch, accepted))
        })?;
        drop(queue);
        commit.join().await?;
        if session.journal.read(|state| state.has_children) {
            Box::pin(limits::resume_subagents(&self.sessions, &session.id)).await?;
        }
        Ok(accepted)
    }
}

/// Keeps the idempotency keys of different methods and sessions apart. The text is stored.
fn key_scope(method: &str, id: &SessionId) -> String {
    format!("{method} {id}")
}

/// The turn that new work joins: the running conversation for a steer, and otherwise a new turn.
fn turn_for(state: &State, delivery: Delivery) -> TurnId {
    if let Some(turn) = &state.turn
        && delivery == Delivery::Steer
        && turn.purpose == Purpose::Converse
        && !turn.cancelling
    {
        return turn.id.clone();
    }
    TurnId::generate()
}

/// Reads a prompt's attachments and the files that it names as `@path`, with secrets redacted.
async fn read_attachments(
    scope: Scope,
    prompt: &str,
    attachments: Vec<Attachment>,
) -> Result<Attached, ApiError> {
    if attachments.is_empty() && !prompt.contains('@') {
        return Ok(Attached::default());
    }
    let prompt = prompt.to_owned();
    let read = move || {
        let fitting = Fitting {
            secrets: &scope.secrets(),
            max_bytes: 2 * scope.budget,
        };
        let mut attached = attach(&prompt, attachments, &scope.cwd, &scope.policy, fitting)?;
        if !attached.text.is_empty() && scope.moved_to().is_some() {
            let start = scope.policy.view().seen(&scope.cwd);
            attached.text += &format!(
                "\n\n[The attachments' relative names start at {}, not at the current folder.]",
                start.display()
            );
        }
        Ok(attached)
    };
    agentd_exec::blocking(read).await?
}

fn attached_file(attachment: &Attachment) -> Option<std::path::PathBuf> {
    match attachment {
        Attachment::File(file) => Some(file.path.clone()),
        Attachment::Buffer(buffer) => Some(buffer.path.clone()),
        _ => None,
    }
}

/// Returns the one tool call that a prompt asks for, if the prompt is such an exact request.
pub(super) async fn fast_path(text: &str, cwd: &Path) -> Option<FastPath> {
    // Most prompts are no exact request whichever files exist, and need no look at the disk.
    FastPath::parse(text, |_| true)?;
    let text = text.to_owned();
    let cwd = cwd.to_owned();
    let parse = move || FastPath::parse(&text, |path| cwd.join(path).exists());
    tokio::task::spawn_blocking(parse).await.ok()?
}

fn check_prompt(params: &SessionPrompt) -> Result<(), ApiError> {
    check_prompt_size(&params.text)?;
    if params.text.trim().is_empty() && params.attachments.is_empty() {
        return Err(ApiError::invalid(
            "the prompt is empty: give it text or an attachment",
        ));
    }
    check_cost(params.options.max_cost)?;
    if let Some(schema) = &params.options.output_schema {
        let bytes = schema.to_string().len();
        within("the output schema", bytes, MAX_SCHEMA_BYTES, "bytes")?;
        if let Err(error) = jsonschema::validator_for(schema) {
            return Err(ApiError::invalid(format!(
                "the output schema is not a JSON schema: {error}"
            )));
        }
    }
    agentd_policy::check_rules(&params.allow)?;
    Ok(())
}

pub(super) fn check_prompt_size(text: &str) -> Result<(), ApiError> {
    if text.len() > MAX_PROMPT_BYTES {
        return Err(ApiError::new(
            code::TOO_LARGE,
            "the prompt is longer than the limit of 1 MiB; save it in a file, and name that",
        ));
    }
    Ok(())
}
