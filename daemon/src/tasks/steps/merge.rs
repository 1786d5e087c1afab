//! A step that brings the changes of a commit into the run's branch.
//!
//! The attempt takes those changes for its own work. So they are resolved, checked and landed as the
//! work of a task is when the branch has moved.

use agentd_config::Config;
use agentd_core::Entry;
use agentd_core::tasks::Ending;
use agentd_core::tasks::briefing::file_list;
use agentd_protocol::attempt::{AttemptBased, AttemptPrepared};
use agentd_workspace::in_unicode;

use super::current::CurrentStep;
use crate::tasks::branch;
use crate::tasks::executor::Stop;

/// `commit` is the step's text that names the commit.
pub(super) async fn prepare(
    step: &CurrentStep<'_>,
    commit: &str,
    config: &Config,
) -> Result<(), Stop> {
    let attempt = step.attempt;
    let checkout = &attempt.run.spec.cwd;
    let Some(tip) = attempt.state.base.as_deref() else {
        return Err(Stop::failed("a merge needs a git repository"));
    };
    let repository = branch::of(&attempt.run)?.repository;
    let name = step.variables.text(commit)?;
    let theirs = branch::named_base(checkout, name.trim()).await?.commit;
    let Ok(common) = repository.git(["merge-base", tip, &theirs]).await else {
        return Err(Stop::failed(format!(
            "{theirs} and the run's branch have no commit in common"
        )));
    };

    let merged = repository.replay(&common, &theirs, tip).await?;
    let conflicts = in_unicode(&merged.conflicts);
    let project = config.project(checkout).await;
    if !conflicts.is_empty() && !project.settings.tasks.resolve_conflicts {
        let files = file_list(&conflicts);
        let reason = format!("the merge has conflicts in {files}");
        return Err(Stop::End(Ending::blocked(reason)));
    }
    let title = &attempt.task.spec.title;
    let result = repository.commit(&merged.tree, &[tip], title).await?;

    let task = &attempt.task.task_id;
    let based = || AttemptBased::new(task, attempt.id());
    let on_branch = based().onto(tip.to_owned()).commit(result);
    let entries = vec![
        Entry::new(AttemptPrepared::new(task, attempt.id()).validate(true)),
        Entry::new(based().onto(common).commit(theirs)),
        Entry::new(on_branch.conflicts(conflicts)),
    ];
    Ok(attempt.graph.commit(|_| Ok(entries)).await?)
}
