//! The interactive client's session: the calls that act on it, and the feed of its events.

use std::path::PathBuf;
use std::time::Duration;

use agentd_protocol::Event;
use agentd_protocol::config::ConfigShow;
use agentd_protocol::context::SessionBrief;
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::index::IndexPrepare;
use agentd_protocol::model::ModelShow;
use agentd_protocol::session::{Session, SessionEnd, SessionList};
use agentd_protocol::tool::SessionCall;
use agentd_protocol::turn::{Delivery, SessionCancel, SessionPrompt, TurnOptions, TurnStatus};
use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::conversation::Conversation;
use super::mention;
use super::transcript::Transcript;
use crate::choices::Choices;
use crate::ctl::{Ctl, env, key};
use crate::follow::feed::{Feed, Item};
use crate::launch::VERSION;
use crate::output::style::{BOLD, DIM, YELLOW};
use crate::output::{self, Line, human};
use crate::{brief, cli, exit, terminal};

/// How many of a session's last events are shown when the client attaches to it.
const MAX_REPLAYED_EVENTS: u64 = 600;
/// How long opening and leaving wait for an answer that they can do without.
const OPTIONAL_CALL_TIMEOUT: Duration = Duration::from_millis(700);

/// One session at a time, with what is known and shown of it. This type knows nothing of keys.
pub(super) struct Chat<'a> {
    pub(super) ctl: &'a Ctl,
    /// The session's folder, which after `/resume` may not be the client's own.
    pub(super) cwd: PathBuf,
    /// What the next new session is created with.
    choices: Choices,
    /// `None` until the first prompt creates the session, so that a look leaves nothing behind.
    session: Option<AttachedSession>,
    pub(super) conversation: Conversation,
    pub(super) transcript: Transcript,
    /// The turn that this client steered last.
    pub(super) steered_turn: Option<TurnId>,
    /// Whether the session's events have stopped coming.
    pub(super) is_daemon_away: bool,
}

/// A session that exists in the daemon. Its feed starts at its first event.
struct AttachedSession {
    id: SessionId,
    /// `None` after the feed has failed.
    feed: Option<Feed>,
    /// The `seq` of the last event from before the client attached.
    attached_at: u64,
    /// Where the work stood when the client attached. It is shown after the replayed events.
    brief: Vec<Line>,
}

impl<'a> Chat<'a> {
    pub(super) fn new(ctl: &'a Ctl, choices: Choices) -> Self {
        let (columns, _) = terminal::size();
        Self {
            ctl,
            cwd: ctl.cwd.clone(),
            choices,
            session: None,
            conversation: Conversation::default(),
            transcript: Transcript::new(columns - 1),
            steered_turn: None,
            is_daemon_away: false,
        }
    }

    /// Leaves the current session for another, or with `None` for a new one.
    pub(super) async fn open(&mut self, session: Option<Session>) -> Result<()> {
        self.detach().await;
        match session {
            Some(session) => self.attach(session).await,
            None => self.preview_new_session().await,
        }
    }

    async fn attach(&mut self, session: Session) -> Result<()> {
        let id = session.session_id;
        self.cwd = session.cwd;
        self.greet(&format!("session {}", human::id(id.as_str())))
            .await;
        if session.last_seq > MAX_REPLAYED_EVENTS {
            let note = "… `agentctl session show` has the earlier part";
            self.transcript.remark(Line::styled(DIM, note));
        }

        let has_begun = session.turn_id.is_some() || session.last_turn.is_some();
        let brief = if has_begun {
            self.brief(&id).await?
        } else {
            Vec::new()
        };
        self.follow(id.clone(), session.last_seq, brief).await?;

        let open_subagents = SessionList::new().open(true).parent_id(id);
        for child in self.ctl.list(&open_subagents).await?.sessions {
            self.conversation
                .update_subagent(child.session_id, child.status, child.title);
        }
        Ok(())
    }

    /// The session's brief, without the parts that the screen shows anyway.
    async fn brief(&self, id: &SessionId) -> Result<Vec<Line>> {
        let mut brief = self.ctl.call(&SessionBrief::new(id)).await?;
        brief.todos.clear();
        brief.approvals.clear();
        brief
            .last_turn
            .take_if(|turn| turn.status == TurnStatus::Completed);
        Ok(brief::lines(&brief))
    }

    /// Shows the mode, the effort and the model that a new session would get.
    async fn preview_new_session(&mut self) -> Result<()> {
        let settings = self.settings().await?;
        let configured_mode = settings["permissions"]["mode"]
            .as_str()
            .and_then(|name| name.parse().ok());
        self.conversation.mode = self.choices.mode.or(configured_mode).unwrap_or_default();
        self.conversation.effort = self.choices.effort;
        self.greet("new session").await;

        let lookup = self.find_model(self.choices.named_model());
        match timeout(OPTIONAL_CALL_TIMEOUT, lookup).await {
            Ok(Ok(model)) => self.conversation.model = Some(model),
            Ok(Err(error)) => {
                let warning = Line::styled(YELLOW, "warning: ").plain(format!("{error:#}"));
                self.transcript.remark(warning);
            }
            // The first turn will name its model.
            Err(_timed_out) => {}
        }
        Ok(())
    }

    /// Shows the opening line. Also has the daemon load the folder's index while the user types, so
    /// that the first prompt gets its excerpts.
    async fn greet(&mut self, session_label: &str) {
        let place = format!(" {VERSION} · {} · {session_label}", human::path(&self.cwd));
        self.transcript
            .remark(Line::styled(BOLD, "agentd").dim(place));

        if let Ok(client) = self.ctl.client().await {
            let prepare = IndexPrepare::new(&self.cwd);
            tokio::spawn(async move { _ = client.call(&prepare).await });
        }
    }

    async fn follow(&mut self, id: SessionId, last_seq: u64, brief: Vec<Line>) -> Result<()> {
        let feed = Feed::open(self.ctl, &id, 0, Duration::MAX).await?;
        self.session = Some(AttachedSession {
            id,
            feed: Some(feed),
            attached_at: last_seq,
            brief,
        });
        Ok(())
    }

    /// Lets go of the session, if there is one, and says how to come back to it.
    pub(super) async fn detach(&mut self) {
        let conversation = std::mem::take(&mut self.conversation);
        let was_daemon_away = std::mem::take(&mut self.is_daemon_away);
        let Some(session) = self.session.take() else {
            return;
        };
        if !was_daemon_away {
            let end = SessionEnd::new(&session.id);
            let _ = timeout(OPTIONAL_CALL_TIMEOUT, self.ctl.call(&end)).await;
        }

        let lead = if conversation.turn.is_some() {
            "The work goes on. To come back: "
        } else {
            "To come back: "
        };
        let command = format!("agentctl attach {}", human::id(session.id.as_str()));
        self.transcript
            .remark(Line::styled(DIM, lead).plain(command));
    }

    /// The session's id, or `None` while no prompt has created the session.
    pub(super) fn session_id(&self) -> Option<&SessionId> {
        self.session.as_ref().map(|session| &session.id)
    }

    /// The session's id. The session is created now if no prompt has done that.
    pub(super) async fn create_session_if_needed(&mut self) -> Result<SessionId> {
        if let Some(id) = self.session_id() {
            return Ok(id.clone());
        }
        let ctl = self.ctl.within(&self.cwd, None);
        let id = self.choices.create(&ctl).await?;
        self.follow(id.clone(), 0, Vec::new()).await?;
        Ok(id)
    }

    /// The settings that apply in the session's folder.
    pub(super) async fn settings(&self) -> Result<Value> {
        let show = ConfigShow::new().cwd(self.cwd.clone());
        Ok(self.ctl.call(&show).await?.settings)
    }

    /// The full name of a model, or with `None` of the one that the daemon would choose.
    pub(super) async fn find_model(&self, name: Option<String>) -> Result<String> {
        let show = ModelShow::new(&self.cwd).model(name).env(env());
        Ok(self.ctl.call(&show).await?.model)
    }

    /// Sends a prompt, with the files that it mentions.
    pub(super) async fn prompt(&mut self, text: &str, delivery: Delivery) -> Result<()> {
        let prompt = SessionPrompt::new(self.create_session_if_needed().await?, text)
            .delivery(delivery)
            .options(TurnOptions::new().attended(true))
            .attachments(mention::attachments(&self.cwd, text))
            .env(env())
            .idempotency_key(key());
        let turn = self.ctl.call_with_retry(&prompt).await?.turn_id;
        if delivery == Delivery::Steer {
            self.steered_turn = Some(turn);
        }
        Ok(())
    }

    /// Runs a shell command in the session, with no model.
    pub(super) async fn run_shell(&mut self, command: &str) -> Result<()> {
        let id = self.create_session_if_needed().await?;
        let call = SessionCall::new(id, "bash", json!({ "command": command }))
            .env(env())
            .idempotency_key(key());
        self.ctl.call_with_retry(&call).await?;
        Ok(())
    }

    /// Runs a command of `agentctl` on this session, and puts what it prints in the transcript.
    pub(super) async fn run_agentctl(&mut self, words: Vec<String>) -> Result<()> {
        let ctl = self.ctl.within(&self.cwd, self.session_id());
        let (outcome, lines) = output::capture(Box::pin(cli::run_words(words, &ctl))).await;
        if !lines.is_empty() {
            self.transcript.block(lines);
        }
        outcome
    }

    /// Cancels the turn under way, if there is one.
    pub(super) async fn interrupt(&self) -> Result<()> {
        if let (Some(id), Some(turn)) = (self.session_id(), &self.conversation.turn) {
            let cancel = SessionCancel::new(id).turn_id(turn.id.clone());
            self.ctl.call_with_retry(&cancel).await?;
        }
        Ok(())
    }

    /// Changes the session's model, mode or effort, and keeps the change for the next new session.
    pub(super) async fn choose(&mut self, change: Choices) -> Result<()> {
        if let Some(id) = self.session_id() {
            change.apply(self.ctl, id).await?;
        }
        if let Some(model) = change.model {
            self.choices.model = Some(model.clone());
            self.choices.agent = None;
            self.conversation.model = Some(model);
        }
        if let Some(mode) = change.mode {
            self.choices.mode = Some(mode);
            self.conversation.mode = mode;
        }
        if let Some(effort) = change.effort {
            self.choices.effort = Some(effort);
            self.conversation.effort = Some(effort);
        }
        Ok(())
    }

    /// Waits for the next item of the session's feed, and forever if there is none. Safe to cancel.
    pub(super) async fn next_item(&mut self) -> Result<Item> {
        match self
            .session
            .as_mut()
            .and_then(|session| session.feed.as_mut())
        {
            Some(feed) => feed.next().await,
            None => std::future::pending().await,
        }
    }

    /// Whether an event has happened since the client attached, and is not a replay.
    pub(super) fn is_live(&self, event: &Event) -> bool {
        let attached_at = self
            .session
            .as_ref()
            .map_or(0, |session| session.attached_at);
        event.seq.is_none_or(|seq| seq > attached_at)
    }

    /// Applies an event to the conversation. One that is too old to show changes only its state.
    pub(super) fn apply(&mut self, event: Event) {
        let Some(session) = &mut self.session else {
            return;
        };
        let last_hidden = session.attached_at.saturating_sub(MAX_REPLAYED_EVENTS);
        let ends_replay = event.seq == Some(session.attached_at);

        self.transcript.is_muted = event.seq.is_some_and(|seq| seq <= last_hidden);
        self.conversation.apply(event, &mut self.transcript);
        self.transcript.is_muted = false;

        if ends_replay && !session.brief.is_empty() {
            let width = self.transcript.width;
            self.transcript
                .block(session.brief.drain(..).map(|line| line.fit(width)));
        }
    }

    /// Drops a feed that has failed, and says how to try again.
    pub(super) fn stop_following(&mut self, error: anyhow::Error) {
        let Some(session) = &mut self.session else {
            return;
        };
        session.feed = None;
        self.is_daemon_away = true;
        let id = human::id(session.id.as_str());
        let context = format!("no longer following the session (`/resume {id}` tries again)");
        self.show_error(&error.context(context));
    }

    pub(super) fn show_error(&mut self, error: &anyhow::Error) {
        if let Some(message) = exit::error_line(error) {
            self.transcript.remark(message);
        }
    }
}
