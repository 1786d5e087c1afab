//! Queries on the tree that a session forms with its subagents, their subagents, and so on.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::{ApiError, State};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::message::Usage;
use agentd_protocol::session::{PermissionMode, Session as Summary};
use agentd_protocol::{EventKind, Time};
use agentd_store::{Payer, SessionFilter, Store, StoreError};
use agentd_workspace::Owner;

use super::{Session, Sessions};

/// A session's own subagents, oldest first.
pub(super) async fn children(store: &Store, id: &SessionId) -> Result<Vec<Summary>, StoreError> {
    let filter = SessionFilter {
        parent: Some(id),
        ..SessionFilter::default()
    };
    let mut children = store.sessions().list(filter, u32::MAX).await?;
    children.sort_by_key(|child| child.created_at);
    Ok(children)
}

/// All the sessions below a session, each after its parent.
pub(super) async fn descendants(store: &Store, id: &SessionId) -> Result<Vec<Summary>, StoreError> {
    let mut found = children(store, id).await?;
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(store, &parent.session_id).await?);
        next += 1;
    }
    Ok(found)
}

/// The session `first`, its parent, and so on up to the root.
pub(super) async fn chain_to_root(
    sessions: &Sessions,
    first: Option<SessionId>,
) -> Result<Vec<Summary>, ApiError> {
    let mut chain = Vec::new();
    let mut next = first;
    while let Some(id) = next {
        let summary = sessions.summary(&id).await?;
        next = summary.parent_id.clone();
        chain.push(summary);
    }
    Ok(chain)
}

/// Opens the session at the top of this session's tree, whose budgets the whole tree spends.
pub(super) async fn open_root(
    sessions: &Sessions,
    id: &SessionId,
) -> Result<Arc<Session>, ApiError> {
    let session = sessions.open(id).await?;
    let parent = session.journal.read(|state| state.parent.clone());
    match chain_to_root(sessions, parent).await?.pop() {
        Some(root) => sessions.open(&root.session_id).await,
        None => Ok(session),
    }
}

/// Returns a session's turn, and the present or last turn of each session above it that works in the
/// same folder. Undoing any of them takes back what this turn changes.
pub(super) async fn owners(sessions: &Sessions, session: &Session, turn: &TurnId) -> Vec<Owner> {
    let mut owners = vec![Owner {
        session: session.id.clone(),
        turn: turn.clone(),
    }];
    let cwd = session.journal.read(|state| state.cwd.clone());
    let mut next = session.journal.read(|state| state.parent.clone());
    while let Some(id) = next
        && let Ok(ancestor) = sessions.open(&id).await
    {
        next = ancestor.journal.read(|state| {
            let running = state.turn.as_ref().map(|turn| &turn.id);
            let turn = running.or(state.last_turn.as_ref().map(|(turn, _)| turn));
            owners.push(Owner {
                session: id,
                turn: turn.filter(|_| state.cwd == cwd)?.clone(),
            });
            state.parent.clone()
        });
    }
    owners
}

/// The limits that a session's ancestors put on it.
pub(super) struct InheritedLimits {
    /// The strictest of the session's mode and its ancestors' present modes.
    pub(super) mode: PermissionMode,
    /// Whether any ancestor is local-only.
    pub(super) local_only: bool,
    /// The allow rules that approvals have given the ancestors.
    pub(super) allow: Vec<String>,
    /// The folders that the user has added to the ancestors' workspaces.
    pub(super) folders: Vec<PathBuf>,
}

/// Returns the limits on a session that has this parent and this mode. If the ancestors cannot be
/// read, the strictest limits apply.
pub(super) async fn inherited_limits(
    sessions: &Sessions,
    parent: Option<SessionId>,
    mode: PermissionMode,
) -> InheritedLimits {
    let Ok(ancestors) = chain_to_root(sessions, parent).await else {
        return InheritedLimits {
            mode: PermissionMode::Plan,
            local_only: true,
            allow: Vec::new(),
            folders: Vec::new(),
        };
    };
    let modes = ancestors.iter().map(|ancestor| ancestor.permission_mode);
    InheritedLimits {
        mode: modes.fold(mode, agentd_policy::stricter),
        local_only: ancestors.iter().any(|ancestor| ancestor.local_only),
        folders: ancestors
            .iter()
            .flat_map(|ancestor| ancestor.additional_directories.clone())
            .collect(),
        allow: ancestors
            .into_iter()
            .flat_map(|ancestor| ancestor.allow)
            .collect(),
    }
}

/// Shows a subagent's event, such as an approval, to the clients that follow `parent` or any
/// session above it. The event is not stored in their logs.
pub(super) async fn announce_to_ancestors(
    sessions: &Sessions,
    parent: Option<SessionId>,
    event: EventKind,
) {
    for ancestor in chain_to_root(sessions, parent).await.unwrap_or_default() {
        let stream = (&ancestor.session_id).into();
        sessions.store().announce(&stream, event.clone());
    }
}

/// What a session and all below it have used since a time. `None` if it has no subagents.
pub(super) async fn usage(
    store: &Store,
    session: &Session,
    since: Time,
) -> Result<Option<Usage>, StoreError> {
    if !session.journal.read(|state: &State| state.has_children) {
        return Ok(None);
    }
    session.journal.sync().await?;
    let (usage, _) = store
        .spending()
        .total(Payer::Tree(&session.id), since)
        .await?;
    Ok(Some(usage))
}
