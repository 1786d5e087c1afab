//! Finds and loads the workflows that a project can run.
//!
//! A template comes from the project, from the user's folder or from the daemon itself. If several
//! have the same name, the first in that order is used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{ProjectConfig, read_text};
use agentd_core::ApiError;
use agentd_protocol::code;
use agentd_protocol::external::{OWN_AGENT, agent_in};
use agentd_protocol::task::TaskKind;
use agentd_protocol::workflow::Workflow;
use agentd_text::head;

use super::check::{check_nested_inputs, check_template};
use super::error::{Key, TemplateError};
use super::language::has_tags;
use super::step::{Action, Step};
use super::template::Template;
use crate::external_agents::ExternalAgent;
use crate::routing::Router;

/// The name of the workflow that follows a pull request.
pub(crate) const FOLLOW: &str = "follow";
/// The name of the workflow that makes and pushes one revision for it.
pub(crate) const FOLLOW_ROUND: &str = "follow-round";
/// The name and the text of each built-in template.
const BUILT_IN: [(&str, &str); 6] = [
    (FOLLOW, include_str!("built_in/follow.toml")),
    (FOLLOW_ROUND, include_str!("built_in/follow_round.toml")),
    ("milestone", include_str!("built_in/milestone.toml")),
    ("review", include_str!("built_in/review.toml")),
    (
        "ticket",
        concat!(
            include_str!("built_in/ticket.toml"),
            "\n",
            include_str!("built_in/publishing.toml")
        ),
    ),
    (
        agentd_protocol::publish::WORKFLOW,
        concat!(
            include_str!("built_in/publish_run.toml"),
            "\n",
            include_str!("built_in/publishing.toml")
        ),
    ),
];
/// The maximum size of a template's file, in bytes.
const MAX_TEMPLATE_BYTES: usize = 256 << 10;
/// The maximum length of a chain of workflows that start each other, including the outermost.
const MAX_NESTING: usize = 4;

/// The templates that are available in one project.
pub(crate) struct Catalogue {
    /// The templates in order of precedence.
    sources: Vec<Source>,
    config: Arc<ProjectConfig>,
    built_in_tools: Vec<String>,
}

/// A template that has passed its checks, as have all the templates that it may start.
pub(crate) struct Loaded {
    pub(crate) template: Template,
    /// The workflow as clients see it.
    pub(crate) outline: Workflow,
    /// The texts of this template and of all that it may start, by name. A run stores them.
    pub(crate) texts: BTreeMap<String, String>,
    /// Whether any of those templates has an agent step, and so needs a model.
    pub(crate) has_agents: bool,
    /// The agents that those steps name, as `agent:NAME`, with `None` for a step that names none.
    pub(crate) agents: BTreeSet<Option<String>>,
}

/// The text of a template, and where the text came from.
struct Source {
    name: String,
    /// `None` for a built-in template.
    file: Option<PathBuf>,
    /// The text, or the reason why the file could not be read.
    text: Result<String, String>,
    is_untrusted: bool,
}

/// The nested templates that are loaded already, by name and depth. Without this cache the work
/// could grow exponentially with the depth.
type NestedCache = BTreeMap<(String, usize), Arc<Loaded>>;

impl Catalogue {
    /// Collects the templates of the project, of `user_folder` and of the daemon. This blocks.
    pub(crate) fn read(
        config: Arc<ProjectConfig>,
        user_folder: &Path,
        built_in_tools: Vec<String>,
    ) -> Self {
        let mut sources = Vec::new();

        // The project's files are not read again, so a run uses exactly the text that was trusted.
        for item in &config.trust.items {
            if item.key == "workflow" {
                sources.push(Source {
                    name: workflow_name(&item.file),
                    file: Some(config.project.root.join(&item.file)),
                    text: Ok(item.value.clone()),
                    is_untrusted: !config.is_trusted(),
                });
            }
        }
        if let Ok(entries) = user_folder.read_dir() {
            for entry in entries.flatten() {
                let file = entry.path();
                if file
                    .extension()
                    .is_some_and(|extension| extension == "toml")
                {
                    sources.push(Source::read(file));
                }
            }
        }
        for (name, text) in BUILT_IN {
            sources.push(Source {
                name: name.into(),
                file: None,
                text: Ok(text.into()),
                is_untrusted: false,
            });
        }

        Self {
            sources,
            config,
            built_in_tools,
        }
    }

    /// Adds `file` with the highest precedence, and returns its workflow's name. This blocks.
    pub(crate) fn include(&mut self, file: PathBuf) -> String {
        let source = Source::read(file);
        let name = source.name.clone();
        self.sources.insert(0, source);
        name
    }

    /// Removes the untrusted templates that hide another template, and returns their names.
    pub(crate) fn set_aside_untrusted(&mut self) -> Vec<String> {
        let trusted_names: BTreeSet<String> = self
            .sources
            .iter()
            .filter(|source| !source.is_untrusted)
            .map(|source| source.name.clone())
            .collect();
        let removed = self.sources.extract_if(.., |source| {
            source.is_untrusted && trusted_names.contains(&source.name)
        });
        removed.map(|source| source.name).collect()
    }

    /// Lists the workflows by name. A template that does not load is listed with its problem.
    pub(crate) fn list(&self) -> Vec<Workflow> {
        let mut by_name = BTreeMap::new();
        for source in &self.sources {
            by_name.entry(&source.name).or_insert(source);
        }
        by_name
            .into_values()
            .map(|source| match self.load(&source.name) {
                Ok(loaded) => loaded.outline,
                Err(error) => source.outline().problem(error.message),
            })
            .collect()
    }

    /// Parses and checks the workflow `name`, and all the workflows that it may start.
    pub(crate) fn load(&self, name: &str) -> Result<Loaded, ApiError> {
        let Some(source) = self.source(name) else {
            let advice = if name.ends_with(".toml") {
                "to run a file, put it in .agentd/workflows and give its name"
            } else {
                "`agentctl workflow list` shows them"
            };
            return Err(ApiError::not_found(format!(
                "there is no workflow {:?}; {advice}",
                head(name, 80)
            )));
        };
        self.load_source(source, &[], &mut NestedCache::new())
    }

    /// Loads `source` as a workflow that `callers` start, of which the first is the outermost.
    fn load_source(
        &self,
        source: &Source,
        callers: &[&str],
        cache: &mut NestedCache,
    ) -> Result<Loaded, ApiError> {
        let text = source.text()?;
        let locate = |error: TemplateError| source.error(Some(error.line(text)), &error.message);
        let template = Template::parse(text).map_err(locate)?;
        check_template(&template).map_err(locate)?;

        let chain = [callers, &[source.name.as_str()]].concat();
        let mut outline = template.describe(source.outline());
        let mut texts = BTreeMap::from([(source.name.clone(), text.to_owned())]);
        let agent_steps = template
            .steps
            .iter()
            .filter(|it| it.kind() == TaskKind::Agent);
        let named = |step: &Step| {
            step.agent()?
                .model
                .clone()
                .filter(|it| agent_in(it).is_some())
        };
        let mut agents: BTreeSet<_> = agent_steps.map(named).collect();

        for (index, step) in template.steps.iter().enumerate() {
            let key = Key::step(index);
            self.check_tools_and_model(step, &key).map_err(locate)?;
            let Action::Workflow(nested) = &step.action else {
                continue;
            };

            let inner_source = self
                .nested_source(&nested.name, &chain)
                .map_err(|message| locate(key.child("workflow").error(message)))?;
            let inner = self.load_nested(inner_source, &chain, cache)?;
            let mut nested = nested.clone();
            // The user's own `ticket` need not have every input that the built-in one has.
            if source.file.is_none() {
                nested
                    .inputs
                    .retain(|name, _| inner.template.has_input(name));
            }
            check_nested_inputs(&template, &nested, &inner.template, &key).map_err(locate)?;

            texts.extend(inner.texts.clone());
            agents.extend(inner.agents.iter().cloned());
            outline.untrusted |= inner.outline.untrusted;
        }

        Ok(Loaded {
            template,
            outline,
            texts,
            has_agents: !agents.is_empty(),
            agents,
        })
    }

    fn load_nested(
        &self,
        source: &Source,
        callers: &[&str],
        cache: &mut NestedCache,
    ) -> Result<Arc<Loaded>, ApiError> {
        let cache_key = (source.name.clone(), callers.len());
        if let Some(loaded) = cache.get(&cache_key) {
            return Ok(loaded.clone());
        }
        let loaded = Arc::new(self.load_source(source, callers, cache)?);
        cache.insert(cache_key, loaded.clone());
        Ok(loaded)
    }

    /// Finds the workflow `name`, and checks that the last of `callers` may start it.
    fn nested_source(&self, name: &str, callers: &[&str]) -> Result<&Source, String> {
        let Some(source) = self.source(name) else {
            return Err(format!("there is no workflow {name:?}"));
        };
        // How deep the built-in workflows nest in each other is nothing that a user can change.
        let is_too_deep = source.file.is_some() && callers.len() >= MAX_NESTING;
        if callers.contains(&name) || is_too_deep {
            return Err(format!(
                "workflows nest up to {MAX_NESTING} deep, and never in themselves: {} -> {name}",
                callers.join(" -> ")
            ));
        }
        Ok(source)
    }

    /// Checks that the tools and the model that `step` names exist in this project.
    fn check_tools_and_model(&self, step: &Step, key: &Key) -> Result<(), TemplateError> {
        if let Some(name) = step.tool_name()
            && !has_tags(name)
        {
            self.check_tool(name, &key.child("tool"))?;
        }
        let agent = step.agent();
        if let Some(tools) = agent.and_then(|agent| agent.tools.as_ref()) {
            for name in tools {
                self.check_tool(name, &key.child("tools"))?;
            }
        }
        let model = agent.and_then(|agent| agent.model.as_deref());
        let settings = &self.config.settings;
        match model.and_then(agent_in) {
            Some(OWN_AGENT) => {}
            named => {
                let key = key.child(if named.is_some() { "agent" } else { "model" });
                Router::check(model, settings).map_err(|error| key.error(error.to_string()))?;
            }
        }
        if let Some(name) = agent.map(|agent| agent.prompt.trim())
            && ExternalAgent::find(name, settings).is_ok()
        {
            return Err(key.child("agent").error(format!(
                "without a prompt key, agent is the step's prompt. To have {name} do the step, \
                 add prompt = \"…\""
            )));
        }
        Ok(())
    }

    fn check_tool(&self, name: &str, key: &Key) -> Result<(), TemplateError> {
        // The tools of an MCP server are unknown until the server runs, so any such name passes.
        if name.starts_with("mcp__") || self.built_in_tools.iter().any(|tool| tool == name) {
            return Ok(());
        }
        Err(key.error(format!(
            "there is no tool {name:?}; an MCP server's tool is named mcp__SERVER__TOOL"
        )))
    }

    fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }
}

impl Source {
    /// Reads a file that the user chose, and which therefore needs no trust.
    fn read(file: PathBuf) -> Self {
        Self {
            name: workflow_name(&file),
            text: read_text(&file).map_err(|error| error.to_string()),
            file: Some(file),
            is_untrusted: false,
        }
    }

    /// Returns what is known about the workflow without parsing its template.
    fn outline(&self) -> Workflow {
        Workflow::new(&self.name)
            .file(self.file.clone())
            .untrusted(self.is_untrusted)
    }

    /// Returns the template's text, unless it is unreadable or too large.
    fn text(&self) -> Result<&str, ApiError> {
        let message = match &self.text {
            Ok(text) if text.len() <= MAX_TEMPLATE_BYTES => return Ok(text),
            Ok(_) => format!(
                "the file is larger than the limit of {} KiB",
                MAX_TEMPLATE_BYTES >> 10
            ),
            Err(reason) => format!("the file cannot be read: {reason}"),
        };
        Err(self.error(None, &message))
    }

    /// Returns an error in the form `FILE:LINE: MESSAGE`.
    fn error(&self, line: Option<u32>, message: &str) -> ApiError {
        let mut position = match &self.file {
            Some(file) => file.display().to_string(),
            None => format!("{} (built in)", self.name),
        };
        if let Some(line) = line {
            position += &format!(":{line}");
        }
        ApiError::new(code::SETTINGS, format!("{position}: {message}"))
    }
}

/// A workflow is named after its file, without the extension.
fn workflow_name(file: &Path) -> String {
    file.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
