//! `save_memory`, `list_memory` and `delete_memory`: facts that outlast a session.
//!
//! A change to the memories commits together with the result of its call. Each tool therefore
//! syncs the journal before it reads, so that it sees what earlier calls changed.

use std::sync::LazyLock;

use agentd_protocol::memory::{MemoryKind, MemoryScope};
use agentd_protocol::tool::ToolKind;
use agentd_store::{Statement, Store};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Effect, Exposure, Output, Spec, Subject, Tool, ToolError, parse};
use crate::memory;

pub(crate) struct SaveMemory(pub Store);

#[derive(Deserialize, JsonSchema)]
struct SaveArguments {
    text: String,
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = MemoryKind::NAMES))]
    kind: MemoryKind,
    #[schemars(with = "Option<String>", extend("enum" = MemoryScope::NAMES))]
    scope: Option<MemoryScope>,
}

static SAVE_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<SaveArguments>(
        "save_memory",
        "Remember one lasting fact for later sessions: a preference, a correction, something \
         about the project that its files do not show, or where to look. No secrets, and no task \
         state.",
        Exposure::OnDemand,
        Effect::Records,
    )
    .labelled(ToolKind::Think, Subject::Argument("text"))
});

#[async_trait]
impl Tool for SaveMemory {
    fn spec(&self) -> &Spec {
        &SAVE_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let fact: SaveArguments = parse(arguments)?;
        let agent = call.scope.journal.read(|state| state.agent.clone());
        let memory = memory::draft(&fact.text, fact.kind, fact.scope, agent)?;

        call.scope.journal.sync().await?;
        let view = call.scope.memories(&self.0);
        let statements = view.admit(&memory, &call.scope.secrets()).await?;

        let text = format!(
            "Saved as {}, for the scope {}.",
            memory.memory_id, memory.scope
        );
        Ok(Output {
            statements,
            ..Output::text(text)
        })
    }
}

pub(crate) struct ListMemory(pub Store);

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    #[serde(default)]
    query: String,
}

static LIST_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<ListArguments>(
        "list_memory",
        "List what you remember, or recall what bears on a query.",
        Exposure::OnDemand,
        Effect::Reads,
    )
    .labelled(ToolKind::Search, Subject::Argument("query"))
});

#[async_trait]
impl Tool for ListMemory {
    fn spec(&self) -> &Spec {
        &LIST_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let ListArguments { query } = parse(arguments)?;

        call.scope.journal.sync().await?;
        let view = call.scope.memories(&self.0);
        let memories = if query.trim().is_empty() {
            view.all().await?
        } else {
            view.relevant(&query).await?
        };

        let lines: Vec<String> = memories.iter().map(memory::line).collect();
        Ok(Output::list(&lines, "No memories."))
    }
}

pub(crate) struct DeleteMemory(pub Store);

#[derive(Deserialize, JsonSchema)]
struct DeleteArguments {
    id: String,
}

static DELETE_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<DeleteArguments>(
        "delete_memory",
        "Forget a memory that is wrong or out of date.",
        Exposure::OnDemand,
        Effect::Records,
    )
    .labelled(ToolKind::Delete, Subject::Argument("id"))
});

#[async_trait]
impl Tool for DeleteMemory {
    fn spec(&self) -> &Spec {
        &DELETE_SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let DeleteArguments { id } = parse(arguments)?;

        call.scope.journal.sync().await?;
        let memory = call.scope.memories(&self.0).find(&id.into()).await?;
        Ok(Output {
            statements: vec![Statement::forget_memory(&memory.memory_id)],
            ..Output::text(format!("Forgot: {}", memory.text))
        })
    }
}
