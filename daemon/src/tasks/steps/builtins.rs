//! Does the steps that the daemon answers itself.

use agentd_config::Config;
use agentd_workspace::Repository;
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::current::CurrentStep;
use super::waiting::wait_for_event;
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::tasks::publishing::{claim, destination, pushes, tickets};
use crate::tasks::{RunNotifier, following};
use crate::workflows::{Builtin, BuiltinStep};

pub(super) async fn perform(
    step: &CurrentStep<'_>,
    builtin: &BuiltinStep,
    config: &Config,
    notifier: &RunNotifier,
) -> Result<(), Stop> {
    let attempt = step.attempt;
    let given = Value::from(step.variables.table(&builtin.arguments)?);
    let name = builtin.name;
    match name {
        Builtin::ClaimTicket => return claim::claim(step, arguments(given)?).await,
        // These redact what they read and post.
        Builtin::WatchPullRequest | Builtin::AnswerComments => {
            pushes::known_secrets(attempt, config).await;
        }
        _ => {}
    }
    let once = || attempt.unless_stopped(output(attempt, name, given.clone()).boxed());
    match &builtin.wait {
        Some(wait) => {
            wait_for_event(step, wait, notifier, || {
                once().map(|it| it?.map(Ok)).boxed()
            })
            .await
        }
        None => step.record_result(once().await??).await,
    }
}

/// Does a step that is safe to drop and to repeat.
async fn output(attempt: &CurrentAttempt, name: Builtin, given: Value) -> Result<Value, Stop> {
    let repository = &Repository(attempt.run.spec.cwd.clone());
    Ok(match name {
        Builtin::FindDestination => destination::find(attempt, arguments(given)?).await?,
        Builtin::ListTickets => tickets::list(attempt, arguments(given)?).await?,
        Builtin::ClaimTicket => return Err(Stop::failed("a claim cannot be repeated")),
        Builtin::FindPullRequest => following::find(attempt, arguments(given)?).await?,
        Builtin::WatchPullRequest => following::watch(repository, arguments(given)?).await?,
        Builtin::CommitRevision => following::commit(repository, arguments(given)?).await?,
        Builtin::ReachPullRequest => following::reach(repository, arguments(given)?).await?,
        Builtin::AnswerComments => following::answer(repository, arguments(given)?).await?,
    })
}

/// An argument without a value, such as the output of a skipped step, counts as not given.
fn arguments<T: DeserializeOwned>(mut given: Value) -> Result<T, String> {
    if let Value::Object(table) = &mut given {
        table.retain(|_, value| !value.is_null());
    }
    serde_json::from_value(given).map_err(|error| format!("its arguments are wrong: {error}"))
}
