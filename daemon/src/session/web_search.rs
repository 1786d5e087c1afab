//! `web_search`: has a model's provider search the web, and returns the findings with their pages.

use std::sync::{Arc, LazyLock};

use agentd_llm::{Llm, Model, Searched};
use agentd_policy::Access;
use agentd_protocol::phase::ModelCall;
use agentd_protocol::tool::ToolKind;
use agentd_text::headline;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::steps::record_spending;
use crate::routing::{Chooser, Router};
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

/// How much of a page's title is shown.
const MAX_TITLE_BYTES: usize = 200;

pub(crate) struct WebSearch {
    pub(crate) llm: Llm,
    pub(crate) routing: Router,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Keywords or a question.
    query: String,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Search the web. Returns a summary and the pages' URLs, for web_fetch.";
    Spec::new::<Arguments>("web_search", description, Exposure::OnDemand, Effect::Reads)
        .labelled(ToolKind::Fetch, Subject::Argument("query"))
});

#[async_trait]
impl Tool for WebSearch {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    fn is_offered(&self, scope: &Scope) -> bool {
        !scope.local_only
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let query = query(arguments)?;
        let model = self.model(scope).await?;
        Ok(Intent {
            title: format!("Search the web with {}", model.name),
            accesses: vec![Access::WebSearch],
            preview: query,
            choices: None,
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let scope = &call.scope;
        let query = query(arguments)?;
        let query = scope.secrets().with_evident().redact(&query).into_owned();
        let model = self.model(scope).await?;

        let on_dropped = |usage| record_spending(scope, &model, usage);
        let (output, usage) = match self.llm.search(&model, &query, &on_dropped).await {
            Ok(searched) => (Output::text(describe(&searched)), Some(searched.usage)),
            Err(error) => (
                Output::failure(error.to_string()),
                error.spent.map(|it| *it),
            ),
        };
        Ok(Output {
            asked: usage.map(|usage| ModelCall::new(&model.name, usage)),
            ..output
        })
    }
}

impl WebSearch {
    /// Returns the model that `web.search_model` names, or else the session's.
    async fn model(&self, scope: &Scope) -> Result<Arc<Model>, ToolError> {
        if scope.local_only {
            return Err("This session is local-only, so it cannot search the web.".into());
        }
        let settings = &scope.config.settings;
        let of_session = scope.journal.read(|state| {
            let selected = state.conversation.selected.as_ref();
            selected.map(|it| it.model.clone()).or(state.model.clone())
        });
        let chooser = Chooser {
            router: &self.routing,
            settings,
            env: &scope.env,
            local_only: scope.local_only,
        };
        let name = settings.web.search_model.clone().or(of_session);
        let model = chooser.model(name.as_deref()).await?;
        if !model.can_search() {
            return Err(ToolError(format!(
                "The provider of {} has no web search. Use web_fetch if you know an address. The \
                 user can name a model that searches in web.search_model.",
                model.name
            )));
        }
        Ok(model)
    }
}

fn query(arguments: &Value) -> Result<String, ToolError> {
    let Arguments { query } = parse(arguments)?;
    let query = query.trim();
    if query.is_empty() {
        return Err("The query is empty.".into());
    }
    Ok(query.to_owned())
}

fn describe(searched: &Searched) -> String {
    let mut text = searched.answer.trim().to_owned();
    if searched.sources.is_empty() {
        text += "\n\nThe search named no page.";
    } else {
        text += "\n\nPages:";
    }
    for source in &searched.sources {
        let title = headline(&source.title, MAX_TITLE_BYTES);
        text += format!("\n- {} {title}", source.url).trim_end();
    }
    text.trim_start().to_owned()
}
