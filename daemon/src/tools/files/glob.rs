//! `glob`: lists the files whose paths match a pattern.

use std::path::Path;
use std::sync::LazyLock;

use agentd_protocol::tool::ToolKind;
use agentd_workspace::search;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::target::Target;
use super::{blocking, describe_results};
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

pub(crate) struct Glob;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    #[serde(default)]
    path: String,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Find files by name, such as *.rs or src/**/*.{c,h}.";
    Spec::new::<Arguments>("glob", description, Exposure::Core, Effect::Reads)
        .labelled(ToolKind::Search, Subject::Argument("pattern"))
});

#[async_trait]
impl Tool for Glob {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        blocking(scope, move |scope| {
            let (folder, _) = arguments.folder_and_pattern(scope)?;
            Ok(folder.read_intent(&format!("Find {:?} in", arguments.pattern)))
        })
        .await
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        let own_call = call.clone();
        blocking(&call.scope, move |scope| {
            let (folder, pattern) = arguments.folder_and_pattern(scope)?;
            folder.check_exists()?;

            let names = search::glob(&pattern)?;
            let results = folder.search(scope, Some(names), &own_call.cancel, |search| {
                search.files()
            });
            Ok(describe_results(results, &folder, &own_call))
        })
        .await
    }
}

impl Arguments {
    /// Returns the folder to walk and the pattern to match within it.
    ///
    /// The literal start of a pattern may lead anywhere, as in `../other/*.rs`. That start becomes
    /// part of the folder, so that the policy judges it.
    fn folder_and_pattern(&self, scope: &Scope) -> Result<(Target, String), ToolError> {
        let first_wildcard = self.pattern.find(['*', '?', '[', '{', '\\']);
        let literal_start = &self.pattern[..first_wildcard.unwrap_or(self.pattern.len())];
        let Some(last_slash) = literal_start.rfind('/') else {
            return Ok((Target::new(scope, &self.path)?, self.pattern.clone()));
        };

        let (subfolder, rest) = self.pattern.split_at(last_slash + 1);
        let folder = Path::new(&self.path).join(subfolder);
        let rest = if rest.is_empty() { "**" } else { rest };
        // Without `./`, a pattern that has no slash left would match at any depth.
        let pattern = format!("./{rest}");
        Ok((Target::new(scope, &folder.to_string_lossy())?, pattern))
    }
}
