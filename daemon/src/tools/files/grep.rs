//! `grep`: finds the lines of files that match a regular expression.

use std::sync::LazyLock;

use agentd_protocol::tool::ToolKind;
use agentd_workspace::search::{self, Report, Span};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::target::Target;
use super::{blocking, describe_results};
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

/// The most lines that are shown on each side of a match.
const MAX_CONTEXT_LINES: usize = 20;

pub(crate) struct Grep;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    #[serde(default)]
    glob: String,
    // This is declared as signed, which spares every request a `minimum`.
    #[serde(default)]
    #[schemars(with = "i64")]
    context: usize,
    #[serde(default)]
    files_only: bool,
    #[serde(default)]
    multiline: bool,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Search file contents by regex; (?i) ignores case. Skips ignored files.";
    Spec::new::<Arguments>("grep", description, Exposure::Core, Effect::Reads)
        .labelled(ToolKind::Search, Subject::Argument("pattern"))
});

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        let verb = format!("Search for {:?} in", arguments.pattern);
        blocking(scope, move |scope| {
            Ok(arguments.target(scope)?.read_intent(&verb))
        })
        .await
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        let own_call = call.clone();
        blocking(&call.scope, move |_| grep(&arguments, &own_call)).await
    }
}

fn grep(arguments: &Arguments, call: &Call) -> Result<Output, ToolError> {
    let scope = &call.scope;
    let target = arguments.target(scope)?;
    target.check_exists()?;

    let mut text = String::new();
    let span = if arguments.multiline {
        Span::Lines
    } else {
        Span::Line
    };
    let matcher = match search::matcher(&arguments.pattern, span) {
        Ok(matcher) => matcher,
        // Models often search for code such as `main(` without escaping it.
        Err(error) => {
            text += "[The pattern is not a valid regex, so it was taken as plain text.]\n";
            search::matcher(&regex::escape(&arguments.pattern), span)
                .map_err(|_| format!("Wrong pattern: {error}."))?
        }
    };
    let names = match arguments.glob.as_str() {
        "" => None,
        glob => Some(search::glob(glob)?),
    };

    let results = target.search(scope, names, &call.cancel, |search| {
        search.lines(&matcher, arguments.report())
    });
    let mut output = describe_results(results, &target, call);
    output.text.insert_str(0, &text);
    Ok(output)
}

impl Arguments {
    fn target(&self, scope: &Scope) -> Result<Target, ToolError> {
        Target::new(scope, self.path.as_deref().unwrap_or("."))
    }

    fn report(&self) -> Report {
        if self.files_only {
            return Report::Files;
        }
        Report::Lines {
            context: self.context.min(MAX_CONTEXT_LINES),
        }
    }
}
