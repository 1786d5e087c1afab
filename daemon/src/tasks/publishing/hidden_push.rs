//! Refuses a push that no command's text shows, as one in a script, if the run's work must stay.
//!
//! Such a command may not push at all, so it runs, and only its `git push` is made to fail.

use agentd_config::Config;
use agentd_protocol::id::CommitId;
use agentd_protocol::work::{Work, WorkOrder};
use agentd_text::{ends, shell_word};
use agentd_workspace::Repository;
use agentd_workspace::push::{self, Outgoing};

use super::preview;
use super::pushes::known_secrets;
use crate::tasks::executor::{CurrentAttempt, Stop};

/// Only `git push` reads this setting. At a value that it does not know, it prints the value and
/// stops. Unlike a hook, that holds with `--no-verify`, and leaves the user's own hooks in place.
const PUSH_SETTING: &str = "push.recurseSubmodules";
/// How `git -c` hands a setting down. A script that sets `GIT_CONFIG_COUNT` does not undo it.
const SETTINGS_VARIABLE: &str = "GIT_CONFIG_PARAMETERS";
/// The reason for a step's failure quotes little more than this of its output.
const MAX_REASON_BYTES: usize = 1200;

/// Applies to a command that has the user's credentials, and whose text shows no push.
pub(in crate::tasks) async fn guard(
    attempt: &CurrentAttempt,
    order: &mut WorkOrder,
    config: &Config,
) -> Result<(), Stop> {
    let Work::Call(call) = &mut order.work else {
        return Ok(());
    };
    // The tests that a check runs may push to repositories of their own.
    let is_action = call.tool == "bash" && call.check.is_none() && !call.probe;
    if !is_action || !call.unconfined || !attempt.state.pushes.is_empty() {
        return Ok(());
    }
    let screening = Box::pin(refusal(attempt, config));
    if let Some(reason) = attempt.unless_stopped(screening).await?? {
        let reason = ends(&reason, MAX_REASON_BYTES);
        let setting = format!("{PUSH_SETTING}=\nagentd stops this step: {reason}");
        call.variables
            .insert(SETTINGS_VARIABLE.to_owned(), shell_word(&setting));
    }
    Ok(())
}

/// Why the commit that the step starts from must not be pushed, if it must not.
async fn refusal(attempt: &CurrentAttempt, config: &Config) -> anyhow::Result<Option<String>> {
    let (Some(run_base), Some(commit)) = (&attempt.run.spec.base, &attempt.state.base) else {
        return Ok(None);
    };
    let repository = Repository(attempt.run.spec.cwd.clone());
    let mut push = push::by_tracking_refs(&repository, commit).await?;
    // Nothing tells what is public in a project with no remote, so the user's commits are left out.
    if repository.git(["remote"]).await?.is_empty() {
        let below = repository.below_uncommitted_work(run_base).await?;
        let users = below.unwrap_or_else(|| run_base.clone());
        push = push.had(vec![CommitId::from(users)]);
    }
    let outgoing = Outgoing::of(&push).await?;
    if outgoing.commits.is_empty() {
        return Ok(None);
    }

    let secrets = known_secrets(attempt, config).await;
    let objections = outgoing.objections(&secrets).await?;
    if objections.is_empty() {
        return Ok(None);
    }
    let reason = preview::refusal(attempt, &objections);
    Ok(Some(secrets.redact(&reason).into_owned()))
}
