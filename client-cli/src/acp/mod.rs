//! The bridge to editors: version 1 of the Agent Client Protocol (ACP) on standard input and
//! output, and the daemon's protocol on the other side.
//!
//! This file reads the editor's messages. It answers those that create, list or load sessions, and
//! passes the others to the [`Conversation`] of their session.

mod asking;
mod buffers;
mod calls;
mod commands;
mod conversation;
mod editor;
mod markdown;
mod permission;
mod pickers;
mod prompt;
mod setup;
mod status;
mod transcript;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{self as acp, CancelNotification, ClientRequest};
use agent_client_protocol::{Agent, Error, on_receive_notification, on_receive_request};
use agentd_protocol::history::SessionDelete;
use agentd_protocol::id::SessionId;
use agentd_protocol::index::IndexPrepare;
use agentd_protocol::session::{
    PermissionMode, Session, SessionCreate, SessionEnd, SessionGet, SessionList, SessionUpdate,
};
use anyhow::{Result, anyhow};
use conversation::{Action, Conversation};
use editor::{Editor, Reply};
use futures_util::future::join_all;
use setup::Servers;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, LocalSet};

use crate::choices::Choices;
use crate::ctl::{Ctl, is_top_level};
use crate::exit::usage;
use crate::launch;

/// How many of the editor's messages may wait, in all and for each session.
const MAX_QUEUED_MESSAGES: usize = 64;
/// How long the bridge waits for SessionEnd hooks after the editor has left. The hooks run to their
/// end either way.
const SESSION_END_TIMEOUT: Duration = Duration::from_secs(2);

/// A message from the editor. One queue holds both kinds, so that a cancel keeps its place between
/// two prompts.
enum Incoming {
    Request(Box<ClientRequest>, Reply),
    Cancel(CancelNotification),
}

/// Routes the editor's messages.
#[derive(Clone)]
struct Bridge {
    ctl: Rc<Ctl>,
    /// The options from the command line, which apply to each new session.
    choices: Choices,
    editor: Editor,
    /// The queue of each session that is open in the editor.
    conversations: Rc<RefCell<HashMap<SessionId, mpsc::Sender<Action>>>>,
}

/// Serves an editor until it closes standard input. Work under way goes on in the daemon.
pub(crate) async fn serve(ctl: &Ctl, choices: Choices) -> Result<()> {
    let (requests, mut incoming) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let cancels = requests.clone();
    let (transport, unsent) = editor::stdio();
    let connection = Agent
        .v1()
        .on_receive_request(
            async move |request: ClientRequest, responder, _| {
                let request = Incoming::Request(request.into(), Reply(responder));
                requests
                    .send(request)
                    .await
                    .map_err(|_| Error::internal_error())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancels
                    .send(Incoming::Cancel(cancel))
                    .await
                    .map_err(|_| Error::internal_error())
            },
            on_receive_notification!(),
        )
        .connect_with(transport, async |link| {
            let editor = Editor::new(link.clone(), unsent);
            let mut bridge = Bridge {
                ctl: ctl.within(&ctl.cwd, None).into(),
                choices,
                editor,
                conversations: Rc::default(),
            };

            // The tasks that answer requests which need the daemon.
            let mut answering = JoinSet::new();
            loop {
                tokio::select! {
                    biased;
                    Some(_) = answering.join_next() => {}
                    Some(message) = incoming.recv(), if answering.len() < MAX_QUEUED_MESSAGES => {
                        bridge.route(message, &mut answering).await
                    }
                    () = link.incoming_closed(), if answering.is_empty() => break,
                }
            }
            let _ = tokio::time::timeout(SESSION_END_TIMEOUT, bridge.end_sessions()).await;
            Ok(())
        });
    LocalSet::new()
        .run_until(connection)
        .await
        .map_err(|error| anyhow!("lost the editor: {error}"))
}

impl Bridge {
    /// Passes a message for an open session to its conversation, in order, and starts a task in
    /// `answering` for any other. This never waits for the daemon, because that would hold up every
    /// session's cancel.
    async fn route(&mut self, message: Incoming, answering: &mut JoinSet<()>) {
        let (request, reply) = match message {
            Incoming::Request(request, reply) => (*request, reply),
            Incoming::Cancel(cancel) => {
                if let Ok(actions) = self.conversation(&cancel.session_id) {
                    let _ = actions.send(Action::Cancel).await;
                }
                return;
            }
        };
        let bridge = self.clone();
        match request {
            ClientRequest::InitializeRequest(hello) => {
                self.editor.can_read_buffers = hello.client_capabilities.fs.read_text_file;
                reply.send(Ok(setup::initialize_response()));
            }
            ClientRequest::NewSessionRequest(new) => {
                answering.spawn_local(async move { reply.send(bridge.create(new).await) });
            }
            ClientRequest::ListSessionsRequest(list) => {
                answering.spawn_local(async move { reply.send(bridge.list(list).await) });
            }
            ClientRequest::LoadSessionRequest(load) => {
                answering.spawn_local(async move { bridge.load(load, reply).await });
            }
            ClientRequest::SetSessionModeRequest(change) => {
                match change.mode_id.0.parse::<PermissionMode>() {
                    Ok(mode) => {
                        let action = |reply| Action::SetMode(mode, reply);
                        self.forward(&change.session_id, reply, action).await;
                    }
                    Err(why) => reply.fail(&usage(why)),
                }
            }
            ClientRequest::SetSessionConfigOptionRequest(choice) => {
                let id = choice.session_id.clone();
                let action = |reply| Action::SetOption(choice, reply);
                self.forward(&id, reply, action).await;
            }
            ClientRequest::PromptRequest(request) => {
                let action = |reply| Action::Prompt(request.prompt, reply);
                self.forward(&request.session_id, reply, action).await;
            }
            _ => {
                let _ = reply.0.respond_with_error(Error::method_not_found());
            }
        }
    }

    /// Queues an action for a session's conversation, or fails the request if the session is not
    /// open.
    async fn forward(
        &self,
        id: &acp::SessionId,
        reply: Reply,
        action: impl FnOnce(Reply) -> Action,
    ) {
        match self.conversation(id) {
            Ok(actions) => {
                let _ = actions.send(action(reply)).await;
            }
            Err(error) => reply.fail(&error),
        }
    }

    async fn create(&self, new: acp::NewSessionRequest) -> Result<acp::NewSessionResponse> {
        let servers = setup::servers(new.mcp_servers)?;
        let id = self
            .choices
            .create_from(&self.ctl, SessionCreate::new(new.cwd))
            .await?;

        let update = SessionUpdate::new(&id).mcp_servers(servers.clone());
        let session = self.ctl.call_with_retry(&update).await;
        if session.is_err() {
            // The editor never learns the id, so the session would only be left behind.
            let _ = self.ctl.call(&SessionDelete::new(&id)).await;
        }
        let session = session?;
        let pickers = self.follow(&session, servers).await?;
        Ok(acp::NewSessionResponse::new(id.to_string())
            .modes(setup::modes(session.permission_mode))
            .config_options(pickers))
    }

    /// Opens an existing session. Its conversation replays the history, and then answers.
    async fn load(&self, load: acp::LoadSessionRequest, reply: Reply) {
        let id = load.session_id.clone();
        match self.open_existing(load).await {
            Ok((mode, servers)) => {
                let action = |reply| Action::Load(mode, servers, reply);
                self.forward(&id, reply, action).await;
            }
            Err(error) => reply.fail(&error),
        }
    }

    async fn open_existing(
        &self,
        load: acp::LoadSessionRequest,
    ) -> Result<(PermissionMode, Servers)> {
        let servers = setup::servers(load.mcp_servers)?;
        let id = SessionId::from(&*load.session_id.0);

        // The daemon accepts the start of an id, but updates to the editor carry the whole id.
        let found = self.ctl.call_with_retry(&SessionGet::new(&id)).await?;
        if found.session_id != id {
            let whole = found.session_id;
            return Err(usage(format!(
                "give the session's whole id, which is {whole}"
            )));
        }

        // An editor that has no MCP servers must not remove those of another editor.
        let new_servers = Some(servers.clone()).filter(|servers| !servers.is_empty());
        let update = SessionUpdate::new(id).mcp_servers(new_servers);
        let session = self.ctl.call_with_retry(&update).await?;
        self.follow(&session, servers.clone()).await?;
        Ok((session.permission_mode, servers))
    }

    /// Starts the conversation of a session. A session that is open already keeps its conversation,
    /// and with it the prompts that wait for their answers. Returns the session's pickers.
    async fn follow(
        &self,
        session: &Session,
        servers: Servers,
    ) -> Result<Vec<acp::SessionConfigOption>> {
        // Loading the index only gives the first prompt a head start, so a failure is ignored.
        let _ = self.ctl.call(&IndexPrepare::new(&session.cwd)).await;
        let conversation =
            Conversation::open(&self.ctl, self.editor.panel(session), session, servers).await?;
        let pickers = conversation.pickers.shown.clone();
        let mut open = self.conversations.borrow_mut();
        if open
            .get(&session.session_id)
            .is_none_or(mpsc::Sender::is_closed)
        {
            let (actions, queue) = mpsc::channel(MAX_QUEUED_MESSAGES);
            tokio::task::spawn_local(conversation.run(queue));
            open.insert(session.session_id.clone(), actions);
        }
        Ok(pickers)
    }

    async fn list(&self, list: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let page = self
            .ctl
            .call_with_retry(&SessionList::new().cwd(list.cwd).cursor(list.cursor))
            .await?;
        let top_level = page.sessions.into_iter().filter(is_top_level);
        let sessions = top_level.map(|session| {
            acp::SessionInfo::new(session.session_id.to_string(), session.cwd)
                .title(Some(session.title).filter(|title| !title.is_empty()))
                .updated_at(session.updated_at.to_string())
        });
        Ok(acp::ListSessionsResponse::new(sessions.collect()).next_cursor(page.next_cursor))
    }

    /// Returns the queue of a session that is open in the editor.
    fn conversation(&self, id: &acp::SessionId) -> Result<mpsc::Sender<Action>> {
        match self.conversations.borrow().get(&SessionId::from(&*id.0)) {
            Some(actions) if !actions.is_closed() => Ok(actions.clone()),
            _ => Err(usage(format!(
                "session {id} is not open in this editor: load it, or start a new one"
            ))),
        }
    }

    /// Runs the SessionEnd hooks of the open sessions, if a daemon is running.
    async fn end_sessions(&self) {
        let Ok(Some((client, _))) = launch::find(&self.ctl.paths).await else {
            return;
        };
        let open: Vec<SessionId> = self.conversations.borrow().keys().cloned().collect();
        let calls = open
            .iter()
            .map(async |id| client.call(&SessionEnd::new(id)).await);
        join_all(calls).await;
    }
}
