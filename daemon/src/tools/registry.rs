//! Finds tools by name or by a query, among the built-in tools and those of sources such as MCP
//! servers.

use std::sync::{Arc, OnceLock};

use agentd_core::ToolDecl;
use agentd_text::headline;
use jsonschema::{ValidationError, Validator};
use parking_lot::RwLock;
use serde_json::Value;

use super::{Exposure, Matches, Scope, Source, Tool, ToolError, attempt, search};
use crate::json_schema;

/// The most violations of a schema that one error reports.
const MAX_VIOLATIONS: usize = 5;
/// The size limit of the text for one violation, in bytes.
const MAX_VIOLATION_BYTES: usize = 200;

/// All tools of the daemon. It is filled at start-up, and its clones share their content.
#[derive(Clone, Default)]
pub(crate) struct Registry {
    tools: Arc<RwLock<Vec<Registered>>>,
    sources: Arc<RwLock<Vec<Arc<dyn Source>>>>,
}

/// A tool with the validator of its arguments.
#[derive(Clone)]
pub(crate) struct Registered {
    pub(crate) tool: Arc<dyn Tool>,
    /// The tool's schema, compiled on first use. It is `None` if the schema does not compile.
    validator: Arc<OnceLock<Option<Validator>>>,
}

impl Registry {
    /// Adds a built-in tool. Tools are declared to models in the order in which they were added.
    pub(crate) fn add(&self, tool: impl Tool + 'static) {
        self.tools.write().push(Registered::new(Arc::new(tool)));
    }

    pub(crate) fn add_source(&self, source: Arc<dyn Source>) {
        self.sources.write().push(source);
    }

    /// Returns the names of the built-in tools.
    pub(crate) fn names(&self) -> Vec<String> {
        let tools = self.tools.read();
        tools.iter().map(|entry| entry.name().to_owned()).collect()
    }

    /// Returns the tools to declare to a model: those that the session may call, up to this
    /// exposure.
    pub(crate) fn declared(&self, scope: &Scope, exposure: Exposure) -> Vec<ToolDecl> {
        self.callable(scope)
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| spec.exposure <= exposure)
            .map(|spec| spec.decl.clone())
            .collect()
    }

    /// Returns the lines of the system prompt that say what `find_tools` can find.
    pub(crate) async fn summary(&self, scope: &Scope) -> String {
        let tools = self.on_demand(scope);
        let names: Vec<&str> = tools.iter().map(|tool| &*tool.spec().decl.name).collect();
        let mut lines = vec![format!(
            "More tools, whose arguments find_tools gives: {}.",
            names.join(", ")
        )];
        for source in self.sources() {
            if let Some(summary) = source.summary(scope).await {
                lines.push(summary);
            }
        }
        lines.join("\n")
    }

    /// Returns the tool with this name. It does not check that the session may call the tool.
    pub(crate) async fn lookup(&self, scope: &Scope, name: &str) -> Result<Registered, ToolError> {
        if let Some(entry) = self.built_in(name) {
            return Ok(entry);
        }
        for source in self.sources() {
            if let Some(found) = source.lookup(scope, name).await {
                return found.map(Registered::new);
            }
        }
        Err(no_such_tool(scope, name))
    }

    /// Returns the tools that match a query, among those that are not declared to models.
    pub(crate) async fn search(&self, scope: &Scope, query: &str) -> Matches {
        let mut candidates = self.on_demand(scope);
        let mut notes = Vec::new();

        // No server is started, or waited for, to find a built-in tool by its name.
        if !search::only_names(&candidates, query) {
            for source in self.sources() {
                let mut matches = source.search(scope, query).await;
                let is_callable = |tool: &Arc<dyn Tool>| may_call(scope, &tool.spec().decl.name);
                matches.tools.retain(is_callable);
                candidates.extend(matches.tools);
                notes.extend(matches.notes);
            }
        }
        Matches {
            tools: search::rank(candidates, query),
            notes,
        }
    }

    pub(super) fn built_in(&self, name: &str) -> Option<Registered> {
        let tools = self.tools.read();
        tools.iter().find(|entry| entry.name() == name).cloned()
    }

    /// Returns the built-in tools that the session may call.
    fn callable(&self, scope: &Scope) -> Vec<Arc<dyn Tool>> {
        let tools = self.tools.read();
        tools
            .iter()
            .filter(|entry| may_call(scope, entry.name()) && entry.tool.is_offered(scope))
            .map(|entry| entry.tool.clone())
            .collect()
    }

    /// Returns the built-in tools that the session may call, and must first find.
    fn on_demand(&self, scope: &Scope) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.callable(scope);
        tools.retain(|tool| tool.spec().exposure == Exposure::OnDemand);
        tools
    }

    /// Copies the list, so that no lock is held while a source is awaited.
    fn sources(&self) -> Vec<Arc<dyn Source>> {
        self.sources.read().clone()
    }
}

/// Whether the session's model may call this tool.
pub(super) fn may_call(scope: &Scope, name: &str) -> bool {
    scope
        .journal
        .read(|state| attempt::offers(state, name).unwrap_or_else(|| state.profile.permits(name)))
}

/// Returns the error for an unknown name, which lists the tools that were declared to the model.
fn no_such_tool(scope: &Scope, name: &str) -> ToolError {
    let prefix = scope
        .journal
        .read(|state| state.conversation.prefix.clone());
    let declared: Vec<&str> = prefix.tools.iter().map(|tool| tool.name.as_str()).collect();

    let mut message = format!("There is no tool named {:?}.", headline(name, 80));
    if !declared.is_empty() {
        message += &format!(" Use one of: {}.", declared.join(", "));
    }
    ToolError(message)
}

impl Registered {
    pub(super) fn new(tool: Arc<dyn Tool>) -> Self {
        Self {
            tool,
            validator: Arc::default(),
        }
    }

    fn name(&self) -> &str {
        &self.tool.spec().decl.name
    }

    /// Checks a call's arguments against the tool's schema. If the schema does not compile, every
    /// call passes, and the tool's own server judges it.
    pub(crate) fn validate(&self, arguments: &Value) -> Result<(), ToolError> {
        let schema = &self.tool.spec().decl.parameters;
        let compile = || jsonschema::validator_for(schema).ok();
        let violations_by = |validator: &Option<Validator>| -> Vec<String> {
            let errors = validator.iter().flat_map(|it| it.iter_errors(arguments));
            let first = errors.take(MAX_VIOLATIONS);
            first.map(|error| describe_violation(&error)).collect()
        };
        let violations = if json_schema::has_references(schema) {
            // To drop a validator recurses too, so this one is not kept.
            json_schema::with_stack_for(schema, arguments, || violations_by(&compile())).map_err(
                |error| ToolError(format!("The arguments could not be checked: {error}")),
            )?
        } else {
            violations_by(self.validator.get_or_init(compile))
        };
        if violations.is_empty() {
            return Ok(());
        }
        Err(ToolError(format!(
            "Wrong arguments for {}: {}. Its schema: {schema}",
            self.name(),
            violations.join("; ")
        )))
    }
}

fn describe_violation(error: &ValidationError<'_>) -> String {
    let mut message = error.to_string();
    // The message starts with the value, and a long value would crowd out what is wrong with it.
    if message.len() > MAX_VIOLATION_BYTES {
        message = error.masked().to_string();
    }
    let message = headline(&message, MAX_VIOLATION_BYTES);

    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("{path}: {message}"),
        None => message,
    }
}
