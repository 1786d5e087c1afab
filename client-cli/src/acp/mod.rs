//! The bridge to editors: version 1 of the Agent Client Protocol on one side, the daemon's protocol on the other.

mod asking;
mod buffers;
mod calls;
mod commands;
mod conversation;
mod editor;
mod markdown;
mod permission;
mod prompt;
mod setup;
mod transcript;

use std::collections::HashMap;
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
use conversation::{Conversation, Order};
use editor::{Editor, Reply};
use futures_util::future::join_all;
use setup::Servers;
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use crate::choices::Choices;
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::launch;

/// How many of the editor's messages may wait, in all and for each session.
const BACKLOG: usize = 64;
/// How long SessionEnd hooks may keep the bridge after the editor has left. They run to their end either way.
const FAREWELL: Duration = Duration::from_secs(2);

/// One queue holds both kinds, so that a cancel keeps its place between two prompts.
enum Incoming {
    Request(Box<ClientRequest>, Reply),
    Cancel(CancelNotification),
}

struct Bridge<'a> {
    ctl: &'a Ctl,
    choices: Choices,
    editor: Editor,
    conversations: HashMap<SessionId, mpsc::Sender<Order>>,
}

/// Serves until the editor closes standard input. Work under way goes on.
pub(crate) async fn serve(ctl: &Ctl, choices: Choices) -> Result<()> {
    let (requests, mut incoming) = mpsc::channel(BACKLOG);
    let cancels = requests.clone();
    let (transport, unsent) = editor::stdio();
    let connection = Agent
        .v1()
        .on_receive_request(
            async move |request: ClientRequest, responder, _| {
                let request = Incoming::Request(request.into(), Reply(responder));
                requests.send(request).await.map_err(|_| Error::internal_error())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancels.send(Incoming::Cancel(cancel)).await.map_err(|_| Error::internal_error())
            },
            on_receive_notification!(),
        )
        .connect_with(transport, async |link| {
            let editor = Editor::new(link.clone(), unsent);
            let mut bridge = Bridge { ctl, choices, editor, conversations: HashMap::new() };
            loop {
                tokio::select! {
                    biased;
                    Some(message) = incoming.recv() => bridge.take(message).await,
                    () = link.incoming_closed() => break,
                }
            }
            let _ = tokio::time::timeout(FAREWELL, bridge.leave()).await;
            Ok(())
        });
    LocalSet::new().run_until(connection).await.map_err(|error| anyhow!("lost the editor: {error}"))
}

impl Bridge<'_> {
    async fn take(&mut self, message: Incoming) {
        let (request, reply) = match message {
            Incoming::Request(request, reply) => (*request, reply),
            Incoming::Cancel(cancel) => {
                if let Ok(orders) = self.conversation(&cancel.session_id) {
                    let _ = orders.send(Order::Cancel).await;
                }
                return;
            }
        };
        match request {
            ClientRequest::InitializeRequest(hello) => {
                self.editor.has_buffers = hello.client_capabilities.fs.read_text_file;
                reply.send(Ok(setup::introduction()));
            }
            ClientRequest::NewSessionRequest(new) => reply.send(self.create(new).await),
            ClientRequest::LoadSessionRequest(load) => match self.load(load).await {
                Ok((orders, session, servers)) => drop(orders.send(Order::Load(session.into(), servers, reply)).await),
                Err(error) => reply.refuse(&error),
            },
            ClientRequest::ListSessionsRequest(list) => reply.send(self.list(list).await),
            ClientRequest::SetSessionModeRequest(change) => reply.send(self.set_mode(change).await),
            ClientRequest::PromptRequest(prompt) => match self.conversation(&prompt.session_id) {
                Ok(orders) => drop(orders.send(Order::Prompt(prompt.prompt, reply)).await),
                Err(error) => reply.refuse(&error),
            },
            _ => drop(reply.0.respond_with_error(Error::method_not_found())),
        }
    }

    async fn create(&mut self, new: acp::NewSessionRequest) -> Result<acp::NewSessionResponse> {
        let servers = setup::servers(new.mcp_servers)?;
        let id = self.choices.create_from(self.ctl, SessionCreate::new(new.cwd)).await?;
        let session = self.ctl.insist(&SessionUpdate::new(&id).mcp_servers(servers.clone())).await;
        if session.is_err() {
            let _ = self.ctl.call(&SessionDelete::new(&id)).await;
        }
        let session = session?;
        self.follow(&session, servers).await?;
        Ok(acp::NewSessionResponse::new(id.to_string()).modes(setup::modes(session.permission_mode)))
    }

    /// A session that is open already keeps its conversation, and with it the prompts that wait for their answers.
    async fn load(&mut self, load: acp::LoadSessionRequest) -> Result<(mpsc::Sender<Order>, Session, Servers)> {
        let servers = setup::servers(load.mcp_servers)?;
        let id = SessionId::from(&*load.session_id.0);
        let whole = self.ctl.insist(&SessionGet::new(&id)).await?.session_id;
        if whole != id {
            return Err(usage(format!("give the session's whole id, which is {whole}")));
        }
        // An editor that brings none must not take away those of another.
        let brought = Some(servers.clone()).filter(|servers| !servers.is_empty());
        let session = self.ctl.insist(&SessionUpdate::new(id).mcp_servers(brought)).await?;
        if self.conversation(&load.session_id).is_err() {
            self.follow(&session, servers.clone()).await?;
        }
        Ok((self.conversation(&load.session_id)?.clone(), session, servers))
    }

    async fn follow(&mut self, session: &Session, servers: Servers) -> Result<()> {
        // It only gives the first prompt a head start.
        let _ = self.ctl.call(&IndexPrepare::new(&session.cwd)).await;
        let (orders, queue) = mpsc::channel(BACKLOG);
        let conversation = Conversation::open(self.ctl, self.editor.about(session), session, servers).await?;
        tokio::task::spawn_local(conversation.run(queue));
        self.conversations.insert(session.session_id.clone(), orders);
        Ok(())
    }

    async fn list(&self, list: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let page = self.ctl.insist(&SessionList::new().cwd(list.cwd).cursor(list.cursor)).await?;
        let own = page.sessions.into_iter().filter(|session| session.parent_id.is_none() && session.agent.is_none());
        let sessions = own.map(|session| {
            acp::SessionInfo::new(session.session_id.to_string(), session.cwd)
                .title(Some(session.title).filter(|title| !title.is_empty()))
                .updated_at(session.updated_at.to_string())
        });
        Ok(acp::ListSessionsResponse::new(sessions.collect()).next_cursor(page.next_cursor))
    }

    async fn set_mode(&self, change: acp::SetSessionModeRequest) -> Result<acp::SetSessionModeResponse> {
        let mode = Some(change.mode_id.0.parse::<PermissionMode>().map_err(usage)?);
        self.ctl.insist(&SessionUpdate::new(&*change.session_id.0).permission_mode(mode)).await?;
        Ok(acp::SetSessionModeResponse::new())
    }

    fn conversation(&self, id: &acp::SessionId) -> Result<&mpsc::Sender<Order>> {
        let open = self.conversations.get(&SessionId::from(&*id.0)).filter(|orders| !orders.is_closed());
        open.ok_or_else(|| usage(format!("session {id} is not open in this editor: load it, or start a new one")))
    }

    /// It starts no daemon.
    async fn leave(&self) {
        if let Ok(Some((client, _))) = launch::find(&self.ctl.paths).await {
            join_all(self.conversations.keys().map(async |id| client.call(&SessionEnd::new(id)).await)).await;
        }
    }
}
