//! `read_output`: pages through a text that was too long to send to the model whole.

use std::sync::LazyLock;

use agentd_core::ToolDecl;
use agentd_protocol::tool::ToolKind;
use agentd_store::Store;
use agentd_text::head;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Effect, Exposure, Output, Spec, Subject, Tool, ToolError, parse};

/// Reads the texts that [`Excerpts`](super::excerpt::Excerpts) stored when it cut them.
pub(crate) struct ReadOutput(pub Store);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    id: String,
    #[serde(default)]
    offset: usize,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<Arguments>(
        "read_output",
        "Read on in a long text that was cut, from an offset in bytes.",
        Exposure::OnDemand,
        Effect::Reads,
    )
    .labelled(ToolKind::Read, Subject::Argument("id"))
});

impl ReadOutput {
    pub(crate) fn declaration() -> ToolDecl {
        SPEC.decl.clone()
    }
}

#[async_trait]
impl Tool for ReadOutput {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let Arguments { id, offset } = parse(arguments)?;
        let Self(store) = self;
        let journal = &call.scope.journal;

        // The result that was cut may still be on its way to the disk.
        journal.sync().await?;
        let Some(stored) = store.blob(journal.stream(), &id).await? else {
            return Err(ToolError(format!(
                "No output is stored as {id:?}. Copy the id from the end of the result that was \
                 cut."
            )));
        };
        let whole = String::from_utf8_lossy(&stored);
        let total = whole.len();
        if offset >= total {
            return Err(ToolError(format!(
                "The output has only {total} bytes. Use a smaller offset."
            )));
        }

        let start = whole.floor_char_boundary(offset);
        let page = head(&whole[start..], call.scope.budget);
        let end = start + page.len();
        let mut position = format!("Bytes {start} to {end} of {total}.");
        if end < total {
            position += &format!(" Go on with offset {end}.");
        }
        Ok(Output::text(format!("{page}\n[{position}]")))
    }
}
