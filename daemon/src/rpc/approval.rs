//! The `approval/*` methods, which list and answer the approvals that turns wait for.

use agentd_core::ApiError;
use agentd_protocol::Done;
use agentd_protocol::approval::{ApprovalAnswer, ApprovalList, Approvals};

use super::{Router, page};
use crate::session::{Control, Sessions};

pub(crate) fn register(router: &mut Router, sessions: &Sessions, control: &Control) {
    router.method(sessions, list);
    router.method(control, |control, params: ApprovalAnswer| async move {
        control.answer(params).await.map(|()| Done::new())
    });
}

async fn list(sessions: Sessions, params: ApprovalList) -> Result<Approvals, ApiError> {
    // An unknown session is an error, and not an empty list.
    if let Some(id) = &params.session_id {
        sessions.summary(id).await?;
    }
    let limit = page::limit(params.limit)?;
    let after = page::cursor(params.cursor.as_deref())?.unwrap_or(0);

    let mut found = sessions
        .store()
        .sessions()
        .approvals(params.session_id.as_ref(), after, limit + 1)
        .await?;
    let next = page::cut(&mut found, limit, |(position, _)| position.to_string());
    let mut approvals = Vec::new();
    for (_, mut approval) in found {
        approval.request = sessions.store().presented_request(approval.request);
        approvals.push(approval);
    }
    Ok(Approvals::new(approvals).next_cursor(next))
}
