//! Keeps secrets and uncommitted work out of what a step publishes, and holds the step to what its
//! gate has shown. A step is vetted when it is prepared, and again just before it runs.

use std::collections::HashSet;

use agentd_config::Config;
use agentd_core::tasks::{Ending, Graph, LiveAttempt};
use agentd_policy::Secrets;
use agentd_policy::publishing::posts_text;
use agentd_protocol::publish::PlannedPush;
use agentd_protocol::task::{TaskKind, TaskStatus};
use agentd_workspace::Repository;
use agentd_workspace::push::{self, Outgoing};
use agentd_workspace::secret_values::{Freshness, SecretSources};
use tokio::sync::OwnedRwLockReadGuard;

use super::{preview, push_plan};
use crate::tasks::branch;
use crate::tasks::executor::{CurrentAttempt, Stop};
use crate::tasks::steps::CurrentStep;
use crate::workflows::{Action, FilledCall, Invocation};

/// These give `gh` its login, and are not posted.
const LOGIN_VARIABLES: [&str; 4] = [
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
];

/// What a call would push. The step is blocked if any of that, or a text that it posts, must stay.
pub(in crate::tasks) async fn vetted(
    step: &CurrentStep<'_>,
    filled: &FilledCall,
    config: &Config,
) -> Result<Vec<PlannedPush>, Stop> {
    let attempt = step.attempt;
    let Invocation::Command(command) = &filled.invocation else {
        return Ok(Vec::new());
    };
    let planning = Box::pin(push_plan::of_command(step, command, &filled.variables));
    let pushes = attempt.unless_stopped(planning).await??;
    let posts = filled.needs_approval && posts_text(command);
    if pushes.is_empty() && !posts {
        return Ok(pushes);
    }

    let secrets = known_secrets(attempt, config).await;
    for push in &pushes {
        let objections = Outgoing::of(push).await?.objections(&secrets).await?;
        if !objections.is_empty() {
            let reason = preview::refusal(attempt, &objections);
            return Err(Stop::End(Ending::blocked(secrets.redact(&reason))));
        }
    }
    for (name, value) in filled.variables.iter().filter(|_| posts) {
        if !LOGIN_VARIABLES.contains(&name.as_str()) && !secrets.found_in(value).is_empty() {
            return Err(Stop::End(Ending::blocked(format!(
                "it is refused, because it would post a known secret, which is in {name}"
            ))));
        }
    }
    Ok(pushes)
}

/// The daemon may have restarted since it last read the project's secrets.
pub(in crate::tasks) async fn known_secrets(attempt: &CurrentAttempt, config: &Config) -> Secrets {
    let project = config.project(&attempt.run.spec.cwd).await;
    crate::secrets::learn_settings(&project, &agentd_exec::git_env(), Vec::new());
    let sources = SecretSources::new(&project.project).with_home(&config.paths().home);
    sources.learn(Freshness::Now).await
}

/// Whether pushes that rely on an earlier `gate` step send more than that gate could show.
pub(in crate::tasks) async fn exceed_their_gate(
    attempt: &CurrentAttempt,
    pushes: &[PlannedPush],
) -> Result<bool, Stop> {
    let Some(commit) = attempt.state.base.as_ref().filter(|_| !pushes.is_empty()) else {
        return Ok(false);
    };
    match attempt.graph.read(|it| has_side_work(it, &attempt.state)) {
        None => return Ok(false),
        Some(true) => return Ok(true),
        Some(false) => {}
    }
    let repository = Repository(attempt.run.spec.cwd.clone());
    let shown = push::by_tracking_refs(&repository, commit).await?;
    for push in pushes {
        if !sends_no_more(push, &shown).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a step that did not wait for the attempt's last gate has landed since that gate. Returns
/// `None` if no gate comes before the attempt.
fn has_side_work(graph: &Graph, attempt: &LiveAttempt) -> Option<bool> {
    let is_gate = |index: &usize| {
        let task = graph.task(*index);
        task.spec.kind == TaskKind::Gate && task.status == TaskStatus::Completed
    };
    let gate = graph.ancestors(attempt.task).into_iter().rfind(is_gate)?;
    let shown = graph.nodes[gate].completion.as_ref()?.base.as_ref();
    let later = graph.descendants(gate);
    let newest_first = graph.runs[&attempt.run].landed.iter().rev();
    let mut since = newest_first.take_while(|it| Some(&it.change.to) != shown);
    Some(since.any(|landed| !later.contains(&landed.task)))
}

/// Checks that a call still does what was approved. The run's branch cannot move while the result
/// is held.
pub(in crate::tasks) async fn hold_to_approval(
    step: &CurrentStep<'_>,
    config: &Config,
) -> Result<Option<OwnedRwLockReadGuard<()>>, Stop> {
    let attempt = step.attempt;
    let Action::Call(call) = &step.definition().action else {
        return Ok(None);
    };
    let filled = step.prepared_call(call)?;
    let approved = &attempt.state.pushes;
    if !filled.needs_approval && approved.is_empty() {
        return Ok(None);
    }

    let run = &attempt.run;
    let names_branch = (run.spec.branch.as_ref()).is_some_and(|name| filled.mentions(name));
    let mut hold = None;
    if names_branch || !approved.is_empty() {
        let lock = attempt.graph.branch_lock(&run.run_id);
        hold = Some(attempt.unless_stopped(lock.read_owned()).await?);
    }
    if names_branch && branch::tip(&attempt.graph, &run.run_id).await? != attempt.state.base {
        return Err(Stop::End(Ending::ApprovalOutdated));
    }

    let pushes = vetted(step, &filled, config).await?;
    // A step that agentd 0.1 prepared has no plan, and its gate showed only the run's diff.
    if approved.is_empty() && !send_only_the_runs_diff(attempt, &pushes).await? {
        return Err(Stop::End(Ending::ApprovalOutdated));
    }
    for (push, shown) in pushes.iter().zip(approved) {
        let has_same_target = pushes.len() == approved.len()
            && push.address == shown.address
            && push.refs.iter().all(|it| shown.refs.contains(it));
        if !has_same_target || !sends_no_more(push, shown).await? {
            return Err(Stop::End(Ending::ApprovalOutdated));
        }
    }
    Ok(hold)
}

/// Whether the pushes send no commit from before the run, and no file that its diff does not name.
async fn send_only_the_runs_diff(
    attempt: &CurrentAttempt,
    pushes: &[PlannedPush],
) -> anyhow::Result<bool> {
    let (Some(run_base), Some(tip)) = (&attempt.run.spec.base, &attempt.state.base) else {
        return Ok(pushes.is_empty());
    };
    let repository = Repository(attempt.run.spec.cwd.clone());
    for push in pushes {
        let shown = repository.changed(run_base, tip).await?;
        let outgoing = Outgoing::of(push).await?;
        let files = outgoing.files().await?;
        if outgoing.ids().contains(run_base) || files.iter().any(|it| !shown.contains(&it.path)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A remote may gain commits while a gate is open, as from another ticket. It may also lose some.
async fn sends_no_more(push: &PlannedPush, shown: &PlannedPush) -> anyhow::Result<bool> {
    if push == shown {
        return Ok(true);
    }
    let shown: HashSet<String> = Outgoing::of(shown).await?.ids().into_iter().collect();
    let sent = Outgoing::of(push).await?.ids();
    Ok(sent.iter().all(|commit| shown.contains(commit)))
}
