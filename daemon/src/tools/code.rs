//! The tools that query the code index: `search_code`, `find_symbol`, `find_references` and
//! `outline`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use agentd_index::{Asker, Index, Page, Search};
use agentd_policy::Access;
use agentd_protocol::index::{Reference, Symbol, SymbolKind};
use agentd_protocol::tool::ToolKind;
use agentd_text::headline;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse};

/// How many files `search_code` returns unless the call sets a limit.
const DEFAULT_SEARCH_RESULTS: u32 = 6;
/// The most definitions or references that one call returns.
const MAX_PAGE_RESULTS: u32 = 50;
/// The size limit of the outline of a folder, in bytes.
const MAX_MAP_BYTES: usize = 6000;

pub(crate) struct SearchCode(pub Index);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchArguments {
    query: String,
    /// Only below this folder
    path: Option<PathBuf>,
    #[schemars(range(min = 1, max = 30))]
    limit: Option<u32>,
}

static SEARCH_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Search the codebase for the files most relevant to a description, an error \
                       message or a whole bug report with its stack trace. Gives ranked excerpts. \
                       For an exact string or a pattern, use grep.";
    spec::<SearchArguments>("search_code", description)
        .labelled(ToolKind::Search, Subject::Argument("query"))
});

#[async_trait]
impl Tool for SearchCode {
    fn spec(&self) -> &Spec {
        &SEARCH_SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let SearchArguments { query, path, .. } = parse(arguments)?;
        let title = format!("Search the code for {}", headline(&query, 60));
        Ok(read_intent(title, path.as_deref(), scope))
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let SearchArguments { query, path, limit } = parse(arguments)?;
        let search = Search {
            query,
            limit: limit.unwrap_or(DEFAULT_SEARCH_RESULTS) as usize,
            path,
            explain: false,
            env: Some(Arc::clone(&call.scope.env)),
        };
        let found = self.0.search(&Asker::from(&call.scope), search).await?;

        let excerpts = found.results.iter().map(agentd_index::describe_match);
        let if_empty =
            "No file matches. Try other words, or grep, which also reads generated files.";
        Ok(list(excerpts.collect(), None, if_empty))
    }
}

pub(crate) struct FindSymbol(pub Index);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SymbolArguments {
    /// Such as parse, Parser.parse or Parser::parse
    name: String,
    #[schemars(with = "Option<String>", extend("enum" = SymbolKind::NAMES))]
    kind: Option<SymbolKind>,
    /// How many results to skip
    #[serde(default)]
    offset: u32,
}

static SYMBOL_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Find the definition of a function, method, class, type or constant: its \
                       file, lines and signature.";
    spec::<SymbolArguments>("find_symbol", description)
        .labelled(ToolKind::Search, Subject::Argument("name"))
});

#[async_trait]
impl Tool for FindSymbol {
    fn spec(&self) -> &Spec {
        &SYMBOL_SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let SymbolArguments { name, .. } = parse(arguments)?;
        let title = format!("Find the definition of {name}");
        Ok(read_intent(title, None, scope))
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let SymbolArguments { name, kind, offset } = parse(arguments)?;
        let asker = Asker::from(&call.scope);
        let found = self.0.symbol(&asker, &name, kind, page(offset)).await?;

        let lines = found.symbols.iter().map(describe_symbol).collect();
        let if_empty = "No definition has this name. Try search_code, or grep.";
        Ok(list(lines, found.next_cursor, if_empty))
    }
}

fn describe_symbol(symbol: &Symbol) -> String {
    let path = symbol.path.display();
    let name = symbol.qualified_name();
    format!(
        "{path}:{}-{} {} {name}: {}",
        symbol.line, symbol.end_line, symbol.kind, symbol.signature
    )
}

pub(crate) struct FindReferences(pub Index);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReferencesArguments {
    /// Such as parse, Parser.parse or Parser::parse
    name: String,
    /// How many results to skip
    #[serde(default)]
    offset: u32,
}

static REFERENCES_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Find the callers and other usages of a symbol, leaving out comments and \
                       strings. It matches by name.";
    spec::<ReferencesArguments>("find_references", description)
        .labelled(ToolKind::Search, Subject::Argument("name"))
});

#[async_trait]
impl Tool for FindReferences {
    fn spec(&self) -> &Spec {
        &REFERENCES_SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let ReferencesArguments { name, .. } = parse(arguments)?;
        Ok(read_intent(format!("Find the uses of {name}"), None, scope))
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let ReferencesArguments { name, offset } = parse(arguments)?;
        let asker = Asker::from(&call.scope);
        let found = self.0.references(&asker, &name, page(offset)).await?;

        let lines = found.references.iter().map(describe_reference).collect();
        let if_empty = "No parsed code uses this name. grep also finds it in other text.";
        Ok(list(lines, found.next_cursor, if_empty))
    }
}

fn describe_reference(reference: &Reference) -> String {
    let mut place = format!("{}:{}", reference.path.display(), reference.line);
    if let Some(enclosing) = &reference.symbol {
        place += &format!(" in {enclosing}");
    }
    format!("{place}: {}", reference.text)
}

pub(crate) struct Outline(pub Index);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OutlineArguments {
    /// The current folder unless given
    path: Option<PathBuf>,
}

static OUTLINE_SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Outline a file (its definitions with their lines, and its dependencies) or \
                       a folder (a map of the repository's structure and main files).";
    spec::<OutlineArguments>("outline", description)
        .labelled(ToolKind::Read, Subject::Argument("path"))
});

#[async_trait]
impl Tool for Outline {
    fn spec(&self) -> &Spec {
        &OUTLINE_SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let OutlineArguments { path } = parse(arguments)?;
        let path = path.unwrap_or_else(|| scope.current_folder());
        let title = format!("Outline {}", path.display());
        Ok(read_intent(title, Some(&path), scope))
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let OutlineArguments { path } = parse(arguments)?;
        let path = path.unwrap_or_else(|| ".".into());
        let path = call.scope.policy.view().in_worktree(&path).into_owned();
        let max_bytes = call.scope.budget.min(MAX_MAP_BYTES);
        let asker = Asker::from(&call.scope);
        let outline = self.0.outline(&asker, path, max_bytes).await?;

        let text = match &outline.file {
            Some(file) => agentd_index::describe_file(file),
            None => outline.map,
        };
        Ok(Output::text(text))
    }
}

impl From<&Scope> for Asker {
    fn from(scope: &Scope) -> Self {
        Self {
            cwd: scope.cwd.clone(),
            moved_to: scope.moved_to(),
            config: Arc::clone(&scope.config),
            policy: Arc::clone(&scope.policy),
            local_only: scope.local_only,
        }
    }
}

fn spec<Arguments: JsonSchema>(name: &str, description: &str) -> Spec {
    Spec::new::<Arguments>(name, description, Exposure::OnDemand, Effect::Reads)
}

/// Returns the intent to read `path`, or the session's whole folder if there is no path.
fn read_intent(title: String, path: Option<&Path>, scope: &Scope) -> Intent {
    let path = match path {
        Some(path) => scope.current_folder().join(path),
        None => scope.cwd.clone(),
    };
    Intent {
        accesses: vec![Access::Read(path)],
        title,
        ..Intent::default()
    }
}

fn page(offset: u32) -> Page {
    Page {
        start: offset,
        length: MAX_PAGE_RESULTS,
    }
}

/// Lists one page of results, and says how to get the next page if there is one.
fn list(mut lines: Vec<String>, next_cursor: Option<String>, if_empty: &str) -> Output {
    if let Some(offset) = next_cursor {
        lines.push(format!("There are more: call again with offset {offset}."));
    }
    Output::list(&lines, if_empty)
}
