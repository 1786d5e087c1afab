//! The `task/*` and `plan/*` methods that read and edit a project's task graph.

use agentd_core::ApiError;
use agentd_protocol::plan::{PlanDrafting, PlanGet, PlanList, Plans};
use agentd_protocol::task::{
    NewTask, TaskCreate, TaskDraft, TaskGet, TaskImport, TaskList, TaskSubscribe, TaskUpdate, Tasks,
};
use agentd_store::{StreamId, TaskFilter};

use super::session::follow;
use super::{Router, page};
use crate::tasks::{Graphs, PlanDrafter, TaskEditor};

pub(crate) fn register(router: &mut Router, editor: &TaskEditor) {
    router.method(editor, create);
    router.method(editor, |editor, params: TaskImport| async move {
        editor.add(params, None).await
    });
    router.method(&editor.graphs, list);
    router.method(editor, |editor, params: TaskGet| async move {
        editor.get(&params.task_id, params.cwd.as_deref()).await
    });
    router.method(editor, |editor, params: TaskUpdate| async move {
        editor.update(params, None).await
    });
    router.subscription(&editor.graphs, |graphs, params: TaskSubscribe| async move {
        let stream = StreamId::of_tasks(&graphs.project_key(&params.cwd).await?);
        follow(&graphs.store, stream, params.after).await
    });

    router.method(editor, list_plans);
    router.method(editor, |editor, params: PlanGet| async move {
        editor.plan(params).await
    });
}

pub(crate) fn register_drafting(router: &mut Router, drafter: &PlanDrafter) {
    router.method(drafter, |drafter, params: PlanDrafting| async move {
        drafter.draft(params).await
    });
}

/// `task/create` is `task/import` of one task, and the two share their idempotency keys.
async fn create(editor: TaskEditor, params: TaskCreate) -> Result<NewTask, ApiError> {
    let draft = TaskDraft::new(params.title)
        .name(params.name)
        .prompt(params.prompt)
        .depends_on(params.depends_on)
        .verify(params.verify)
        .owner(params.owner)
        .agent(params.agent)
        .metadata(params.metadata);
    let import = TaskImport::new(params.cwd, [draft])
        .plan_id(params.plan_id)
        .idempotency_key(params.idempotency_key)
        .env(params.env);
    match editor.add(import, None).await?.task_ids.pop() {
        Some(id) => Ok(NewTask::new(id)),
        None => Err(ApiError::conflict(
            "this idempotencyKey has been used to save a plan",
        )),
    }
}

async fn list(graphs: Graphs, params: TaskList) -> Result<Tasks, ApiError> {
    let limit = page::limit(params.limit)?;
    let after = page::cursor(params.cursor.as_deref())?.unwrap_or(0);
    let mut project = None;
    let mut last_seq = 0;
    if let Some(cwd) = &params.cwd {
        let key = graphs.project_key(cwd).await?;
        // This is read before the tasks, so that a subscription from here misses no change.
        last_seq = graphs.store.last_seq(&StreamId::of_tasks(&key)).await?;
        project = Some(key);
    }

    let filter = TaskFilter {
        project: project.as_deref(),
        status: params.status,
        run: params.run_id.as_ref(),
        without_old_steps: params.without_old_steps,
        after,
    };
    let mut found = graphs.store.tasks().list(filter, limit + 1).await?;
    let next = page::cut(&mut found, limit, |(position, _)| position.to_string());
    let tasks: Vec<_> = found.into_iter().map(|(_, task)| task).collect();
    Ok(Tasks::new(tasks).next_cursor(next).last_seq(last_seq))
}

async fn list_plans(editor: TaskEditor, params: PlanList) -> Result<Plans, ApiError> {
    let limit = page::limit(params.limit)?;
    let before = page::cursor(params.cursor.as_deref())?.unwrap_or(usize::MAX);
    let mut found = editor
        .plans(&params.cwd, before, limit as usize + 1)
        .await?;
    let next = page::cut(&mut found, limit, |(position, _)| position.to_string());
    let plans: Vec<_> = found.into_iter().map(|(_, plan)| plan).collect();
    Ok(Plans::new(plans).next_cursor(next))
}
