//! `todo_write`: the model's list of steps, which clients show and compaction keeps.

use std::sync::LazyLock;

use agentd_protocol::context::{Todo, TodoStatus, TodosUpdated};
use agentd_protocol::tool::ToolKind;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Effect, Exposure, Output, Spec, Subject, Tool, ToolError, parse};

pub(crate) struct TodoWrite;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(length(max = 50))]
    todos: Vec<Step>,
}

/// One item of the list, as the model writes it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Step {
    #[schemars(length(min = 1, max = 300))]
    content: String,
    #[schemars(with = "String", extend("enum" = TodoStatus::NAMES))]
    status: TodoStatus,
    #[schemars(length(min = 1, max = 300))]
    active_form: Option<String>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Replace your todo list, for work of three steps or more. At most one is \
                       in_progress. activeForm is the step while under way: \"Running tests\".";
    Spec::new::<Arguments>("todo_write", description, Exposure::Core, Effect::Records)
        .labelled(ToolKind::Todo, Subject::None)
});

#[async_trait]
impl Tool for TodoWrite {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn run(&self, arguments: &Value, _: &Call) -> Result<Output, ToolError> {
        let Arguments { todos: steps } = parse(arguments)?;
        let count = |status| steps.iter().filter(|step| step.status == status).count();
        if count(TodoStatus::InProgress) > 1 {
            return Err(ToolError::from(
                "At most one todo may be in_progress. Set the others to pending, and call again.",
            ));
        }

        let completed = count(TodoStatus::Completed);
        let text = format!("Saved: {completed} of {} completed.", steps.len());
        let todos: Vec<Todo> = steps.iter().map(Step::to_todo).collect();
        Ok(Output {
            events: vec![TodosUpdated::new(todos).into()],
            ..Output::text(text)
        })
    }
}

impl Step {
    fn to_todo(&self) -> Todo {
        let active_form = self.active_form.as_ref().unwrap_or(&self.content);
        Todo::new(&self.content, self.status, active_form)
    }
}
