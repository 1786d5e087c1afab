//! The `memory/*` methods, with which the user lists, adds, edits and deletes long-term memories.

use agentd_config::{Config, ProjectConfig};
use agentd_core::ApiError;
use agentd_protocol::memory::{
    Memories, Memory, MemoryAdd, MemoryEdit, MemoryForget, MemoryList, MemoryScope,
};
use agentd_protocol::{Done, Method, Time};
use agentd_store::{Receipt, Statement, Store, StreamId};

use super::config::load_project;
use super::{Router, page};
use crate::memory::{self, MemoryView, Reader};

type Handles = (Store, Config);

pub(crate) fn register(router: &mut Router, store: &Store, config: &Config) {
    let handles = (store.clone(), config.clone());
    router.method(&handles, list);
    router.method(&handles, add);
    router.method(&handles, edit);
    router.method(&handles, forget);
}

async fn list((store, config): Handles, params: MemoryList) -> Result<Memories, ApiError> {
    let project = load_project(&config, &params.cwd).await?;
    let view = users_view(&store, &project);
    let mut found = match &params.query {
        Some(query) => view.relevant(query).await?,
        None => view.all().await?,
    };
    let next = page::slice_long(&mut found, params.cursor, params.limit)?;
    Ok(Memories::new(found).next_cursor(next))
}

async fn add((store, config): Handles, params: MemoryAdd) -> Result<Memory, ApiError> {
    let project = load_project(&config, &params.cwd).await?;
    let view = users_view(&store, &project);
    let carry_out = async |receipt: Receipt| {
        let scope = requested_scope(&params)?;
        let memory = memory::draft(&params.text, params.kind, scope, params.agent.clone())?;
        let secrets = crate::secrets::learn(&project, params.env.as_ref()).await;
        let mut statements = view.admit(&memory, &secrets).await?;

        // The receipt holds only the id, so that a memory that is forgotten leaves no copy.
        let stream = StreamId::of_kind("memories", &project.project.key);
        statements.extend(receipt.statement(&stream, &memory.memory_id)?);
        store.write(statements).await?;
        Ok(memory.memory_id)
    };
    let key = params.idempotency_key.as_deref();
    let id = store.once(MemoryAdd::NAME, key, carry_out).await?;
    view.find(&id).await
}

/// Returns the scope of a new memory. Naming a kind of subagent implies the scope `agent`.
fn requested_scope(params: &MemoryAdd) -> Result<Option<MemoryScope>, ApiError> {
    match (&params.agent, params.scope) {
        (None, scope) => Ok(scope),
        (Some(_), None | Some(MemoryScope::Agent)) => Ok(Some(MemoryScope::Agent)),
        (Some(_), Some(_)) => Err(ApiError::invalid(
            "a memory for one kind of subagent has the scope agent: leave out the scope",
        )),
    }
}

async fn edit((store, config): Handles, params: MemoryEdit) -> Result<Memory, ApiError> {
    let project = load_project(&config, &params.cwd).await?;
    let view = users_view(&store, &project);

    let mut memory = view.find(&params.memory_id).await?;
    if let Some(text) = &params.text {
        memory.text = memory::one_line(text);
    }
    if let Some(kind) = params.kind {
        memory.kind = kind;
    }
    memory.updated_at = Time::now();

    let secrets = crate::secrets::learn(&project, params.env.as_ref()).await;
    let statements = view.admit(&memory, &secrets).await?;
    store.write(statements).await?;
    Ok(memory)
}

async fn forget((store, config): Handles, params: MemoryForget) -> Result<Done, ApiError> {
    let project = load_project(&config, &params.cwd).await?;
    let memory = users_view(&store, &project).find(&params.memory_id).await?;
    let statement = Statement::forget_memory(&memory.memory_id);
    store.write(vec![statement]).await?;
    Ok(Done::new())
}

/// Returns the memories that the user sees in a project, which include those of its subagents.
fn users_view<'a>(store: &'a Store, config: &'a ProjectConfig) -> MemoryView<'a> {
    MemoryView {
        store,
        project: &config.project,
        reader: Reader::User,
    }
}
