//! `ask_user`: a question for the user.
//!
//! The pipeline asks the question as it would ask for an approval, so the wait survives a restart.
//! The tool runs only once there is an answer.

use std::sync::LazyLock;

use agentd_protocol::tool::ToolKind;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse};

pub(crate) struct AskUser;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    question: String,
    #[serde(default)]
    choices: Vec<String>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Ask the user, only when you cannot go on without their decision. They may \
                       be away for hours.";
    Spec::new::<Arguments>("ask_user", description, Exposure::Core, Effect::Records)
        .labelled(ToolKind::Other, Subject::Argument("question"))
});

#[async_trait]
impl Tool for AskUser {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, _: &Scope) -> Result<Intent, ToolError> {
        let Arguments { question, choices } = parse(arguments)?;
        if question.trim().is_empty() {
            return Err("The question is empty. Say what you need to know.".into());
        }
        Ok(Intent {
            title: question,
            choices: Some(choices),
            ..Intent::default()
        })
    }

    async fn run(&self, _: &Value, call: &Call) -> Result<Output, ToolError> {
        let text = match &call.answer {
            Some(answer) if !answer.trim().is_empty() => format!("The user answered: {answer}"),
            _ => "The user gave no answer. Use your own judgement.".to_owned(),
        };
        Ok(Output::text(text))
    }
}
