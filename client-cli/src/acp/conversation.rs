//! One session that is open in the editor. A task handles the editor's actions and the daemon's
//! events one at a time, so a prompt's updates reach the editor before its answer.
//!
//! Approvals are handled in `asking.rs`, `/commands` in `commands.rs`, and the pickers and the
//! usage in `status.rs`.

use std::time::Duration;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{self as acp, StopReason};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::session::{PermissionMode, Session, SessionGet, SessionStatus, SessionUpdate};
use agentd_protocol::turn::{FailureCode, SessionCancel, TurnFinished, TurnStatus};
use agentd_protocol::{Event, EventKind};
use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use tokio::sync::mpsc;

use super::asking::OpenRequest;
use super::editor::{Panel, Reply};
use super::markdown::prose;
use super::permission::{self, Choice};
use super::pickers::Pickers;
use super::prompt::Prompt;
use super::setup::{self, Servers};
use super::transcript::{self, Transcript};
use super::{buffers, commands};
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::follow::feed::{Feed, Item};
use crate::follow::question;

/// An editor stays open, so the bridge waits for a stopped daemon without a limit.
const RECONNECT_TIMEOUT: Duration = Duration::MAX;
const RESUME_HINT: &str =
    "Send `/continue` to go on, `/continue DOLLARS` for a new budget, or `/cancel`.";

/// What the editor asks of an open session.
pub(super) enum Action {
    Load(PermissionMode, Servers, Reply),
    SetMode(PermissionMode, Reply),
    SetOption(acp::SetSessionConfigOptionRequest, Reply),
    Prompt(Vec<acp::ContentBlock>, Reply),
    Cancel,
}

/// The state of one session that is open in the editor.
pub(super) struct Conversation {
    pub(super) ctl: Ctl,
    pub(super) id: SessionId,
    pub(super) panel: Panel,
    pub(super) transcript: Transcript,
    pub(super) pickers: Pickers,
    /// The digest of the untrusted items that the user was last shown.
    pub(super) shown_trust_digest: Option<String>,
    servers: Servers,
    title: String,
    feed: Feed,
    /// The `seq` up to which events are history, which a replay shows and does not act on.
    last_seq: u64,
    has_sent_commands: bool,
    /// The requests to load the session, which are answered once the replay has caught up.
    open_loads: Vec<(PermissionMode, Reply)>,
    pub(super) open_prompts: Vec<OpenPrompt>,
    /// When the user stops a turn while a request is open, the editor says so twice: as the
    /// request's outcome, and then as a cancel. The second must not end another turn.
    pub(super) skips_next_cancel: bool,
    pub(super) open_request: Option<OpenRequest>,
    /// The wait for the editor's response to `open_request`.
    pub(super) pending_choice: Option<LocalBoxFuture<'static, Result<Choice, Error>>>,
}

/// A prompt from the editor, which is answered when its turn ends.
pub(super) struct OpenPrompt {
    turn: TurnId,
    reply: Reply,
    is_cancelled: bool,
}

impl Conversation {
    /// Starts to follow a session from its latest event.
    pub(super) async fn open(
        ctl: &Ctl,
        panel: Panel,
        session: &Session,
        servers: Servers,
    ) -> Result<Self> {
        let in_folder = ctl.within(&session.cwd, None);
        Ok(Self {
            feed: Feed::open(
                ctl,
                &session.session_id,
                session.last_seq,
                RECONNECT_TIMEOUT,
            )
            .await?,
            pickers: Pickers::open(&in_folder, session).await?,
            ctl: in_folder,
            id: session.session_id.clone(),
            panel,
            transcript: Transcript::new(&session.cwd),
            shown_trust_digest: None,
            servers,
            title: session.title.clone(),
            last_seq: session.last_seq,
            has_sent_commands: false,
            open_loads: Vec::new(),
            open_prompts: Vec::new(),
            skips_next_cancel: false,
            open_request: None,
            pending_choice: None,
        })
    }

    /// Serves the session until the bridge ends. If the session can no longer be followed, every
    /// request that is open or queued fails with the cause.
    pub(super) async fn run(mut self, mut actions: mpsc::Receiver<Action>) {
        let Err(error) = self.serve(&mut actions).await else {
            return;
        };
        let notice = format!("This session can no longer be followed: {error:#}");
        self.panel.remark(&prose(&notice));

        for (_, reply) in self.open_loads {
            reply.fail(&error);
        }
        for prompt in self.open_prompts {
            prompt.reply.fail(&error);
        }
        actions.close();
        while let Some(action) = actions.recv().await {
            match action {
                Action::Load(.., reply)
                | Action::SetMode(_, reply)
                | Action::SetOption(_, reply)
                | Action::Prompt(_, reply) => reply.fail(&error),
                Action::Cancel => {}
            }
        }
    }

    /// Handles actions, choices and events. Only a failure of the feed ends the loop with an error;
    /// other errors are shown to the user.
    async fn serve(&mut self, actions: &mut mpsc::Receiver<Action>) -> Result<()> {
        loop {
            let outcome = tokio::select! {
                biased;
                action = actions.recv() => match action {
                    Some(Action::Load(mode, servers, reply)) => {
                        self.open_loads.push((mode, reply));
                        self.servers = servers;
                        self.replay().await?;
                        Ok(())
                    }
                    Some(Action::SetMode(mode, reply)) => {
                        reply.send(self.set_mode(mode).await);
                        Ok(())
                    }
                    Some(Action::SetOption(choice, reply)) => {
                        reply.send(self.set_option(&choice).await);
                        Ok(())
                    }
                    Some(Action::Prompt(blocks, reply)) => self.prompt(blocks, reply).await,
                    Some(Action::Cancel) if std::mem::take(&mut self.skips_next_cancel) => Ok(()),
                    Some(Action::Cancel) => self.cancel().await,
                    None => return Ok(()),
                },
                Some(choice) = OptionFuture::from(self.pending_choice.as_mut()) => {
                    self.on_choice(choice).await
                }
                () = self.pickers.receive_models() => {
                    self.send_pickers().await;
                    Ok(())
                }
                // Events are read only as fast as the editor reads its updates.
                item = self.panel.wait_for_room().then(|()| self.feed.next()) => {
                    self.on_item(item?).await
                }
            };
            if let Err(error) = outcome {
                self.panel.remark(&prose(&format!("error: {error:#}")));
            }
        }
    }

    /// Shows the session again from its first event, and then goes on with live events.
    async fn replay(&mut self) -> Result<()> {
        self.withdraw();
        self.feed = Feed::open(&self.ctl, &self.id, 0, RECONNECT_TIMEOUT).await?;
        self.transcript = Transcript::new(&self.ctl.cwd);
        self.has_sent_commands = false;
        Ok(())
    }

    async fn set_mode(&self, mode: PermissionMode) -> Result<acp::SetSessionModeResponse> {
        self.ctl
            .call_with_retry(&SessionUpdate::new(&self.id).permission_mode(Some(mode)))
            .await?;
        Ok(acp::SetSessionModeResponse::new())
    }

    async fn prompt(&mut self, blocks: Vec<acp::ContentBlock>, reply: Reply) -> Result<()> {
        self.skips_next_cancel = false;
        match self.begin(blocks).await {
            Ok(Some(turn)) => {
                self.open_prompts.push(OpenPrompt {
                    turn,
                    reply,
                    is_cancelled: false,
                });
                self.ask_again().await?;
            }
            Ok(None) => self.finish_command(reply).await?,
            Err(error) => reply.fail(&error),
        }

        // A session gets its title from its first prompt.
        if self.title.is_empty() {
            self.title = self.session().await?.title;
            if !self.title.is_empty() {
                self.panel.show(transcript::title(self.title.clone()));
            }
        }
        Ok(())
    }

    /// Acts on a prompt, which may be the answer to the open request. Returns the turn to wait for.
    async fn begin(&mut self, blocks: Vec<acp::ContentBlock>) -> Result<Option<TurnId>> {
        let prompt = Prompt::read(blocks, &self.ctl.cwd).await?;
        // A daemon that has restarted has forgotten the MCP servers of an idle session.
        if !self.servers.is_empty() {
            let update = SessionUpdate::new(&self.id).mcp_servers(self.servers.clone());
            self.ctl.call_with_retry(&update).await?;
        }

        let is_command = commands::parse(&prompt.text).is_some();
        let request = match &self.open_request {
            Some(open) if open.awaits_text && !is_command => &open.request,
            _ => return self.run_prompt(prompt).await,
        };
        if !prompt.attachments.is_empty() {
            return Err(usage(
                "an answer is plain text: send it without attachments",
            ));
        }
        let turn = self.session().await?.turn_id;
        question::send(&self.ctl, permission::answer_in_text(request, prompt.text)).await?;
        self.withdraw();
        Ok(turn)
    }

    /// Answers a command that began no turn, once the editor has been shown what the command did.
    async fn finish_command(&mut self, reply: Reply) -> Result<()> {
        let outcome = self.catch_up().await;
        reply.stop(StopReason::EndTurn);
        outcome
    }

    /// Handles all the events that the session has stored so far.
    async fn catch_up(&mut self) -> Result<()> {
        let last_stored = self.session().await?.last_seq;
        while self.last_seq < last_stored {
            let item = self.feed.next().await?;
            self.on_item(item).await?;
        }
        Ok(())
    }

    /// Withdraws this editor's queued prompts, and ends the running turn, whoever began it.
    pub(super) async fn cancel(&mut self) -> Result<()> {
        for prompt in &mut self.open_prompts {
            prompt.is_cancelled = true;
        }
        self.pending_choice = None;
        if let Some(open) = &mut self.open_request {
            open.awaits_text = false;
            open.is_refused = true;
        }

        let session = self.session().await?;
        for turn in &session.queued_turn_ids {
            if self.open_prompts.iter().any(|prompt| prompt.turn == *turn) {
                let cancel = SessionCancel::new(&self.id).turn_id(turn.clone());
                self.ctl.call_with_retry(&cancel).await?;
            }
        }

        // Between two turns, a cancel that names no turn would withdraw the next one in the queue.
        let is_between_turns = session.turn_id.is_none() && !session.queued_turn_ids.is_empty();
        if !is_between_turns {
            let cancel = SessionCancel::new(&self.id);
            self.ctl.call_with_retry(&cancel).await?;
        }
        Ok(())
    }

    async fn on_item(&mut self, item: Item) -> Result<()> {
        match item {
            Item::Event(event, _) => self.on_event(*event).await,
            Item::Pending(pending) => {
                // All stored events have been delivered, so any replay is complete.
                for (mode, reply) in std::mem::take(&mut self.open_loads) {
                    self.send_usage().await;
                    let loaded = acp::LoadSessionResponse::new()
                        .modes(setup::modes(mode))
                        .config_options(self.pickers.shown.clone());
                    reply.send(Ok(loaded));
                }
                if !self.has_sent_commands {
                    self.has_sent_commands = true;
                    self.send_commands().await;
                    if self.session().await?.status == SessionStatus::Paused {
                        self.panel.remark(RESUME_HINT);
                    }
                }
                self.ask_oldest(pending).await?;
            }
            Item::Lost if !self.open_prompts.is_empty() => self
                .panel
                .remark("Lost the daemon; waiting for it to come back."),
            _ => {}
        }
        Ok(())
    }

    /// Shows an event in the editor, and acts on it unless it is being replayed.
    async fn on_event(&mut self, event: Event) {
        for update in self.transcript.updates(&event) {
            self.panel.show(update);
        }
        let Some(seq) = event.seq.filter(|seq| *seq > self.last_seq) else {
            return;
        };
        self.last_seq = seq;
        self.update_status(&event.kind).await;
        match event.kind {
            EventKind::TurnPaused(paused) if paused.until.is_none() => {
                self.release_prompts(RESUME_HINT)
            }
            EventKind::TurnFinished(finished) => {
                self.on_turn_finished(event.turn_id.as_ref(), &finished)
                    .await
            }
            _ => {}
        }
    }

    /// Warns of buffers that differ from the turn's files, and answers the turn's prompts.
    async fn on_turn_finished(&mut self, turn: Option<&TurnId>, finished: &TurnFinished) {
        self.withdraw_for_turn(turn);
        let files = finished.files.iter().map(|file| file.path.clone());
        if let Some(warning) = buffers::conflicts(&self.panel, &self.ctl.cwd, files).await {
            self.panel.remark(&warning);
        }

        let ended = self
            .open_prompts
            .extract_if(.., |prompt| Some(&prompt.turn) == turn);
        for prompt in ended {
            let reason = if prompt.is_cancelled {
                Ok(StopReason::Cancelled)
            } else {
                stop_reason(finished)
            };
            prompt.reply.send(reason.map(acp::PromptResponse::new));
        }
    }

    /// Shows a remark and answers the open prompts, so that the user can type. Editors forbid
    /// typing while a prompt is open. The turn itself is not affected.
    pub(super) fn release_prompts(&mut self, markdown: &str) {
        self.panel.remark(markdown);
        let open = self
            .open_prompts
            .extract_if(.., |prompt| !prompt.is_cancelled);
        for prompt in open {
            prompt.reply.stop(StopReason::EndTurn);
        }
    }

    /// Fetches the present state of the session.
    pub(super) async fn session(&self) -> Result<Session> {
        self.ctl.call_with_retry(&SessionGet::new(&self.id)).await
    }
}

/// Tells the editor why a turn ended. A failure that ACP has no reason for becomes an error.
fn stop_reason(finished: &TurnFinished) -> Result<StopReason> {
    use FailureCode::{Check, Hook, Rejected, Steps, Tool, Truncated};
    match (finished.status, finished.error_code) {
        (TurnStatus::Cancelled, _) => Ok(StopReason::Cancelled),
        (TurnStatus::Completed, _) | (_, Some(Check | Hook | Rejected | Tool)) => {
            Ok(StopReason::EndTurn)
        }
        (_, Some(Steps)) => Ok(StopReason::MaxTurnRequests),
        (_, Some(Truncated)) => Ok(StopReason::MaxTokens),
        _ => Err(anyhow!(
            "{}",
            finished.error.as_deref().unwrap_or("the turn failed")
        )),
    }
}
