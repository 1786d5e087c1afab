//! Makes one approval of a host hold for a whole run, or for a session with its subagents.

use std::sync::atomic::{AtomicBool, Ordering};

use agentd_core::{ApiError, Entry, State};
use agentd_protocol::approval::{ApprovalAnswered, ApprovalRequested, Decision};
use agentd_protocol::id::ApprovalId;
use agentd_store::Statement;

use super::{Session, Sessions, tree};

/// Until a host is approved, each session asks the database for its hosts only once.
static HAS_NEW_HOSTS: AtomicBool = AtomicBool::new(false);

/// The statements that record the hosts which an answer approves. They commit with the answer.
pub(super) async fn approved_by(
    sessions: &Sessions,
    session: &Session,
    approval: &ApprovalId,
    decision: Decision,
) -> Result<Vec<Statement>, ApiError> {
    let hosts = session.journal.read(|state| {
        let request = pending(state).find(|request| request.approval_id == *approval)?;
        Some(request.hosts.clone())
    });
    let hosts = hosts.unwrap_or_default();
    if hosts.is_empty() || decision == Decision::Deny {
        return Ok(Vec::new());
    }
    HAS_NEW_HOSTS.store(true, Ordering::SeqCst);
    let owner = owner(sessions, session).await?;
    let approve = |host: &String| Statement::approve_host(&owner, host);
    Ok(hosts.iter().map(approve).collect())
}

/// The allow rules for the approved hosts. If they cannot be read, a command asks again.
pub(super) async fn rules(sessions: &Sessions, session: &Session) -> Vec<String> {
    // Only a call needs them, so the other steps are spared the query.
    let has_calls = |state: &State| state.turn.iter().any(|turn| !turn.calls.is_empty());
    if !session.journal.read(has_calls) {
        return Vec::new();
    }
    let query = || approved(sessions, session);
    let hosts = if HAS_NEW_HOSTS.load(Ordering::SeqCst) {
        query().await
    } else {
        session.earlier_hosts.get_or_try_init(query).await.cloned()
    };
    let hosts = hosts.unwrap_or_default();
    hosts.iter().map(agentd_policy::host_rule).collect()
}

/// Looks at every request that waits for hosts, now that more hosts are approved.
pub(super) async fn release_waiting(sessions: &Sessions) -> Result<(), ApiError> {
    let tables = sessions.store().sessions();
    for (_, approval) in tables.approvals(None, 0, u32::MAX).await? {
        if approval.request.hosts_only
            && let Ok(session) = sessions.open(&approval.session_id).await
        {
            release(sessions, &session).await;
        }
    }
    Ok(())
}

/// Allows a session's request if it asks only for hosts that have been approved since, and returns
/// whether it did. A runner calls this before it waits, because the approval may have come just
/// before its request, or just before a crash.
pub(super) async fn release(sessions: &Sessions, session: &Session) -> bool {
    let journal = &session.journal;
    if !journal.read(|state| pending(state).any(|request| request.hosts_only)) {
        return false;
    }
    let approved = approved(sessions, session).await.unwrap_or_default();
    let is_settled = |request: &&ApprovalRequested| {
        request.hosts_only && request.hosts.iter().all(|host| approved.contains(host))
    };

    let released = journal.transact(|state| {
        let turn = state.turn.as_ref().ok_or(())?;
        let request = pending(state).find(is_settled).ok_or(())?;
        let answered = ApprovalAnswered::new(&request.approval_id, Decision::Allow);
        let entry = Entry::in_turn(&turn.id, answered.clone());
        Ok((entry.into(), (state.parent.clone(), answered)))
    });
    let (commit, (parent, answered)) = match released {
        Ok(released) => released,
        Err(()) => return false,
    };
    if commit.wait().await.is_ok() {
        tree::announce_to_ancestors(sessions, parent, answered.into()).await;
    }
    true
}

fn pending(state: &State) -> impl Iterator<Item = &ApprovalRequested> {
    state.turn.iter().flat_map(|turn| turn.pending_approvals())
}

async fn approved(sessions: &Sessions, session: &Session) -> Result<Vec<String>, ApiError> {
    let owner = owner(sessions, session).await?;
    Ok(sessions.store().approved_hosts(&owner).await?)
}

/// The id of the session's run, or else of the session at the top of its tree.
async fn owner(sessions: &Sessions, session: &Session) -> Result<String, ApiError> {
    if let Some(run) = session.journal.read(|state| state.profile.run.clone()) {
        return Ok(run);
    }
    let parent = session.journal.read(|state| state.parent.clone());
    let root = tree::chain_to_root(sessions, parent).await?.pop();
    let id = root.map_or_else(|| session.id.clone(), |root| root.session_id);
    Ok(id.to_string())
}
