//! The `session/*` methods that create sessions, give them work, and read and follow them. Those
//! about a session's past are in `history`, and those about its files in `checkpoint`.

use std::path::PathBuf;

use agentd_core::ApiError;
use agentd_protocol::Done;
use agentd_protocol::agent::SessionApply;
use agentd_protocol::context::{
    EvidenceList, SessionBrief, SessionCompact, SessionContext, SessionEvidence,
};
use agentd_protocol::session::{
    SessionCreate, SessionEnd, SessionEvents, SessionGet, SessionList, SessionSubscribe,
    SessionUpdate, Sessions as Listing,
};
use agentd_protocol::tool::SessionCall;
use agentd_protocol::turn::{Affected, SessionCancel, SessionResume};
use agentd_store::{SessionFilter, Store, StreamId};
use serde_json::value::RawValue;

use super::router::{Closed, Pump, pump};
use super::{Router, page};
use crate::session::{SessionParts, Sessions, Views};

pub(crate) fn register(router: &mut Router, parts: &SessionParts) {
    let SessionParts {
        sessions,
        lifecycle,
        inbox,
        control,
        views,
        ..
    } = parts;
    router.method(lifecycle, |lifecycle, params: SessionCreate| async move {
        lifecycle.create(params).await
    });
    router.method(lifecycle, |lifecycle, params: SessionUpdate| async move {
        lifecycle.update(params).await
    });
    router.method(sessions, |sessions, params: SessionGet| async move {
        sessions.find(&params.session_id).await
    });
    router.method(lifecycle, |lifecycle, params: SessionEnd| async move {
        lifecycle
            .end(&params.session_id)
            .await
            .map(|()| Done::new())
    });
    router.method(inbox, |inbox, params: SessionCall| async move {
        inbox.call(params, None, None).await
    });
    router.method(inbox, |inbox, params: SessionCompact| async move {
        inbox.compact(params).await
    });
    router.method(control, |control, params: SessionCancel| async move {
        let turn_id = control.cancel(&params.session_id, params.turn_id).await?;
        Ok(Affected::new().turn_id(turn_id))
    });
    router.method(control, |control, params: SessionResume| async move {
        let turn_id = control
            .resume(&params.session_id, params.max_cost, params.env)
            .await?;
        Ok(Affected::new().turn_id(turn_id))
    });
    router.method(views, |views, params: SessionBrief| async move {
        views.brief(&params.session_id).await
    });
    router.method(views, |views, params: SessionContext| async move {
        views.context(params).await
    });
    router.method(lifecycle, |lifecycle, params: SessionApply| async move {
        lifecycle.apply(params).await
    });
    router.method(views, evidence);
    router.method(sessions, list);
    router.raw_method(&(sessions.clone(), parts.transfer.clone()), events);
    router.subscription(sessions, |sessions, params: SessionSubscribe| async move {
        // An unknown session is an error, and not an empty stream.
        sessions.summary(&params.session_id).await?;
        follow(sessions.store(), (&params.session_id).into(), params.after).await
    });
}

/// Lists sessions, the most recently updated first.
async fn list(sessions: Sessions, params: SessionList) -> Result<Listing, ApiError> {
    let limit = page::limit(params.limit)?;
    let older_than = match &params.cursor {
        Some(cursor) => Some(parse_list_cursor(cursor).ok_or_else(page::wrong_cursor)?),
        None => None,
    };
    let cwd = listed_folder(params.cwd).await?;

    let filter = SessionFilter {
        cwd: cwd.as_deref(),
        parent: params.parent_id.as_ref(),
        with_work: params.open,
        top_level: params.top_level,
        older_than,
    };
    let mut found = sessions.store().sessions().list(filter, limit + 1).await?;
    let next = page::cut(&mut found, limit, |last| {
        format!("{} {}", last.updated_at.unix_millis(), last.session_id)
    });
    Ok(Listing::new(found).next_cursor(next))
}

/// Splits a cursor of `session/list` into the update time and the id of the last session listed.
fn parse_list_cursor(cursor: &str) -> Option<(i64, &str)> {
    let (unix_millis, id) = cursor.split_once(' ')?;
    Some((unix_millis.parse().ok()?, id))
}

/// Returns the folder by which to filter sessions. The folder need not exist, so that the sessions
/// of a deleted folder can still be listed.
pub(super) async fn listed_folder(cwd: Option<PathBuf>) -> Result<Option<PathBuf>, ApiError> {
    match cwd {
        Some(cwd) if !cwd.is_absolute() => Err(ApiError::invalid("cwd must be an absolute path")),
        Some(cwd) => Ok(Some(tokio::fs::canonicalize(&cwd).await.unwrap_or(cwd))),
        None => Ok(None),
    }
}

/// Returns stored events as the JSON text that the store serves, without parsing them.
async fn events(
    (sessions, transfer): (Sessions, crate::session::Transfer),
    params: SessionEvents,
) -> Result<Box<RawValue>, ApiError> {
    let summary = sessions.summary(&params.session_id).await?;
    let limit = page::limit(params.limit.or(Some(page::MAX_LIMIT)))?;
    let stream = StreamId::from(&params.session_id);
    // The secrets are learned first, so that a title is not cut in the middle of one.
    let secrets = if params.redacted {
        Some(transfer.secrets_of(&summary.cwd).await)
    } else {
        None
    };
    let events = sessions
        .store()
        .events(&stream, params.after, limit)
        .await?;

    let texts: Vec<&str> = events.iter().map(|(_, json)| json.get()).collect();
    let mut result = format!(r#"{{"events":[{}]}}"#, texts.join(","));
    if let Some(secrets) = secrets {
        let mut json: serde_json::Value =
            serde_json::from_str(&result).map_err(ApiError::failed)?;
        secrets.redact_json(&mut json);
        result = json.to_string();
    }
    RawValue::from_string(result).map_err(ApiError::failed)
}

async fn evidence(views: Views, params: SessionEvidence) -> Result<EvidenceList, ApiError> {
    let limit = page::limit(params.limit)?;
    let after = page::cursor(params.cursor.as_deref())?.unwrap_or(0);
    let mut found = views
        .evidence(&params.session_id, after, limit as usize + 1)
        .await?;
    let next = page::cut(&mut found, limit, |last| last.seq.to_string());
    Ok(EvidenceList::new(found).next_cursor(next))
}

/// Returns a pump that sends a stream's stored events after `after`, and then its live ones.
pub(super) async fn follow(store: &Store, stream: StreamId, after: u64) -> Result<Pump, ApiError> {
    let mut follower = store.follow(&stream, after);
    let last = store.last_seq(&stream).await?;
    if after > last {
        return Err(ApiError::invalid(format!(
            "after is {after}, but the last event is {last}"
        )));
    }

    Ok(pump(|sink| async move {
        loop {
            let events = follower.next().await.map_err(|error| {
                tracing::error!(%error, "cannot follow a stream");
                Closed
            })?;
            for event in events {
                sink.send_json(event).await?;
            }
        }
    }))
}
