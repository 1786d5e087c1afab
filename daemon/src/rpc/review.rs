//! The methods with which a client reviews the changes of a run or a session, and follows a run in
//! time.

use agentd_core::ApiError;
use agentd_core::tasks::{briefing, rework};
use agentd_protocol::changes::{ChangeGroups, FileDiff, ReviewDiff, ReviewFiles};
use agentd_protocol::code;
use agentd_protocol::review::{SessionRevise, TaskRevise};
use agentd_protocol::task::Task;
use agentd_protocol::timeline::RunTimeline;
use agentd_protocol::turn::{Accepted, SessionPrompt};

use super::Router;
use crate::access::Caller;
use crate::review::FileQuery;
use crate::session::{Mentions, TurnReview};
use crate::tasks::{RevisionGuard, Rework, RunQuery, RunReview};

#[derive(Clone)]
pub(crate) struct Reviews {
    pub(crate) runs: RunReview,
    pub(crate) turns: TurnReview,
    pub(crate) rework: Rework,
    pub(crate) guard: RevisionGuard,
}

pub(crate) fn register(router: &mut Router, reviews: &Reviews) {
    router.method(reviews, files);
    router.method(reviews, diff);
    router.method_with_caller(reviews, revise_task);
    router.method_with_caller(reviews, revise_session);
    router.method(&reviews.runs, |runs, params: RunTimeline| async move {
        let RunTimeline { run_id, cwd, .. } = params;
        runs.timeline(RunQuery { run_id, cwd }).await
    });
}

async fn files(reviews: Reviews, params: ReviewFiles) -> Result<ChangeGroups, ApiError> {
    let groups = match (params.run_id, params.session_id) {
        (Some(run), None) => reviews.runs.files(run).await?,
        (None, Some(session)) => reviews.turns.files(&session).await?,
        _ => return Err(ApiError::invalid("give either runId or sessionId")),
    };
    Ok(ChangeGroups::new(groups))
}

async fn diff(reviews: Reviews, params: ReviewDiff) -> Result<FileDiff, ApiError> {
    let query = FileQuery {
        file_id: params.file_id,
        context: params.context,
    };
    match (params.run_id, params.session_id, params.turn_id) {
        (Some(run), None, None) => reviews.runs.diff(run, params.task_id, query).await,
        (None, Some(session), Some(turn)) => reviews.turns.diff(&session, &turn, query).await,
        _ => Err(ApiError::invalid(
            "give either runId, or sessionId with turnId",
        )),
    }
}

async fn revise_task(
    reviews: Reviews,
    params: TaskRevise,
    caller: Caller,
) -> Result<Task, ApiError> {
    if caller.is_device() {
        reviews.guard.check_task(&params).await?;
    }
    reviews.rework.revise(params).await
}

async fn revise_session(
    reviews: Reviews,
    params: SessionRevise,
    caller: Caller,
) -> Result<Accepted, ApiError> {
    rework::check_comments(&params.comments)?;
    let id = &params.session_id;
    if caller.is_device() {
        reviews.guard.check_session(id).await?;
        // Comments on nothing would be a prompt.
        if reviews.turns.files(id).await?.is_empty() {
            let message = "this session has changed no file, so there is nothing to comment on";
            return Err(ApiError::new(code::FORBIDDEN, message));
        }
    }
    let comments = reviews.turns.follow(id, params.comments).await?;
    let prompt = SessionPrompt::new(id, briefing::revise(&comments))
        .env(params.env)
        .idempotency_key(params.idempotency_key);
    reviews.rework.prompt(prompt, Mentions::Ignore).await
}
