//! Read-only views of a session for clients: its brief, its evidence and its context window.

use agentd_core::{ApiError, Conversation, Message, estimate, pressure};
use agentd_llm::Llm;
use agentd_protocol::context::{Brief, Context, ContextSection, Evidence, SessionContext};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::session::SessionStatus;
use agentd_protocol::{Time, code};

use super::scope::Scopes;
use super::steps::Models;
use super::{Sessions, tree};

/// How many open approvals a brief shows.
const MAX_APPROVALS: u32 = 100;

/// Builds views of sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Views {
    pub(super) sessions: Sessions,
    pub(super) scopes: Scopes,
    pub(super) models: Models,
    pub(super) llm: Llm,
}

impl Views {
    /// Says where a session stands, for a user who comes back to it.
    pub(crate) async fn brief(&self, id: &SessionId) -> Result<Brief, ApiError> {
        let store = self.sessions.store();
        let session = self.sessions.open(id).await?;
        let rows = store
            .sessions()
            .approvals(Some(id), 0, MAX_APPROVALS)
            .await?;
        let mut approvals = Vec::new();
        for (_, mut approval) in rows {
            approval.request = store.presented_request(approval.request);
            approvals.push(approval);
        }

        let brief = session.journal.read(|state| {
            let request = state.conversation.request.iter();
            let prompts: Vec<_> = request.map(|(_, text)| text.as_str()).collect();
            let jobs = state.running_jobs().map(|job| job.command.clone());
            let last_turn = state.last_turn.as_ref();
            Brief::new(
                state.summary(id),
                prompts.join("\n"),
                state.conversation.todos.clone(),
                state.working.changed.clone(),
                state.working.evidence.clone(),
                approvals,
                jobs.collect::<Vec<_>>(),
                state.working.since_user,
            )
            .paused(state.turn.as_ref().and_then(|turn| turn.paused.clone()))
            .last_turn(last_turn.map(|(_, finished)| finished.clone()))
        });
        // A client may subscribe from the brief's `lastSeq`, so that event must be on disk.
        session.journal.sync_through(brief.session.last_seq).await?;

        let mut busy_agents = tree::descendants(store, id).await?;
        busy_agents.retain(|agent| agent.status != SessionStatus::Idle || agent.running_jobs > 0);
        let tree_usage = tree::usage(store, &session, Time::default()).await?;
        Ok(brief.agents(busy_agents).tree_usage(tree_usage))
    }

    /// Returns up to `limit` pieces of evidence from the events after the `seq` `after`.
    pub(crate) async fn evidence(
        &self,
        id: &SessionId,
        mut after: u64,
        limit: usize,
    ) -> Result<Vec<Evidence>, ApiError> {
        self.sessions.summary(id).await?;
        let mut found = Vec::new();
        while found.len() < limit {
            let page = self.sessions.store().entries(&id.into(), after).await?;
            let Some(last) = page.last() else { break };
            after = last.seq;
            found.extend(page.iter().filter_map(agentd_core::evidence));
        }
        found.truncate(limit);
        Ok(found)
    }

    /// Shows how the next request would fill the model's window, and that request if the client
    /// asks for it. Nothing is recorded.
    pub(crate) async fn context(&self, params: SessionContext) -> Result<Context, ApiError> {
        let session = self.sessions.open(&params.session_id).await?;
        let mut scope = self.scopes.build(&session, &TurnId::generate()).await;
        if let Some(env) = params.env {
            scope.env = env.into();
        }
        if !params.request
            && let Some(agent) = self.models.external_agent(&scope).await
        {
            // The agent looks after its own window, so only what the log holds is known.
            return Ok(session.journal.read(|state| {
                let conversation = &state.conversation;
                let tokens = conversation.tokens();
                Context::new(&agent, 0_u32, tokens, 0_u64, sections(conversation))
            }));
        }
        let chosen = self.models.choose(&scope).await;
        let model = chosen.map_err(|error| ApiError::new(code::NO_MODEL, error))?;
        let mut conversation = session.journal.read(|state| state.conversation.clone());
        if let Some(selection) = self.models.selection_entry(&scope, &model).await {
            conversation.apply(&selection);
        }

        let context = Context::new(
            &model.name,
            model.context_window,
            conversation.tokens(),
            pressure::limit(model.context_window),
            sections(&conversation),
        );
        if !params.request {
            return Ok(context);
        }
        let prepared = self.models.prepare(&scope, &conversation).await?;
        let body = self.llm.body(&model, &prepared.request());
        Ok(context.request(body.map_err(ApiError::failed)?))
    }
}

/// The tokens of each section of the system text, of the tools, and of each kind of message.
fn sections(conversation: &Conversation) -> Vec<ContextSection> {
    let prefix = &conversation.prefix;
    let mut sections = Vec::new();
    for (name, text) in &prefix.sections {
        sections.push(ContextSection::new(name, estimate(text)));
    }
    sections.push(ContextSection::new("tools", prefix.tool_tokens()));
    for item in &conversation.items {
        let name = match *item.message {
            Message::User { .. } => "prompts and notices",
            Message::Assistant(_) => "replies",
            Message::Result(_) => "tool results",
        };
        match sections.iter_mut().find(|section| section.name == name) {
            Some(section) => section.tokens += item.tokens,
            None => sections.push(ContextSection::new(name, item.tokens)),
        }
    }
    sections
}
