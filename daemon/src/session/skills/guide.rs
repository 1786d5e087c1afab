//! Tells the model which skills there are, and expands `/name` at the start of a prompt into a
//! skill's text or an MCP server's prompt.

use agentd_core::{ApiError, OpenCall, SkillList, Stage, ToolDecl};
use agentd_mcp::Mcp;
use agentd_protocol::EventKind;
use agentd_protocol::config::Severity;
use agentd_protocol::id::SessionId;
use agentd_protocol::session::Warning;
use async_trait::async_trait;
use serde_json::json;

use super::{agent_for, denial, listing, load, offered, queued_call, tool};
use crate::context::{ContextProvider, Expansion, Passage};
use crate::extensions::skills::{Catalogue, Skill, Skills};
use crate::session::Sessions;
use crate::tools::Scope;
use crate::tools::excerpt::Keep;

/// How similar, from 0 to 1, a skill's name must be to an unknown name to be suggested for it.
const MIN_SIMILARITY: f64 = 0.75;

/// Provides the context that has to do with skills.
pub(crate) struct SkillGuide {
    pub(crate) sessions: Sessions,
    pub(crate) skills: Skills,
    pub(crate) mcp: Mcp,
}

#[async_trait]
impl ContextProvider for SkillGuide {
    async fn section(&self, scope: &Scope, bytes: usize) -> Option<(String, Passage)> {
        let catalogue = self.skills.catalogue(&scope.config, &scope.cwd).await;
        let list = listing::section(&offered(&catalogue, scope), bytes)?;
        if list.skills == Some(SkillList::Cut) {
            let warning = "Your skills do not all fit the model's window. It is shown the names of \
                           some, and is told how to list the others.";
            scope.warn_once(warning.to_owned());
        }
        Some((listing::SECTION.to_owned(), list))
    }

    fn tool(&self) -> Option<ToolDecl> {
        Some(tool::SPEC.decl.clone())
    }

    /// Announces the skills that were added after the system text was written.
    async fn recall(&self, scope: &Scope, _prompt: &str, bytes: usize) -> Option<Passage> {
        let journal = &scope.journal;
        // Before the first request there is no system text yet, and it will list all the skills.
        if journal.read(|state| state.conversation.prefix.sections.is_empty()) {
            return None;
        }
        let catalogue = self.skills.catalogue(&scope.config, &scope.cwd).await;
        let mut skills = offered(&catalogue, scope);
        journal.read(|state| {
            skills.retain(|skill| !state.conversation.knows_skill(&skill.about.name));
        });
        listing::announcement(&skills, bytes)
    }

    async fn expand(
        &self,
        scope: &Scope,
        name: &str,
        arguments: &str,
    ) -> Result<Option<Expansion>, ApiError> {
        // A model writes a subagent's task, and must not reach through that task what only the user
        // may invoke. So a subagent expands only the skill that its parent is loading.
        let parent = scope.journal.read(|state| state.parent.clone());
        if let Some(parent) = &parent
            && !self.is_loading(parent, name).await?
        {
            return Ok(None);
        }
        let is_from_user = parent.is_none();

        let catalogue = self.skills.catalogue(&scope.config, &scope.cwd).await;
        let Some(skill) = catalogue.find(name)? else {
            return self.expand_other(scope, &catalogue, name, arguments).await;
        };
        let name = &skill.about.name;
        if is_from_user && !skill.about.for_user {
            return Err(ApiError::invalid(format!(
                "only the model loads {name}: it has `user-invocable: false`"
            )));
        }
        if let Some(why) = denial(skill, scope) {
            return Err(ApiError::invalid(format!("/{name} is denied: {why}")));
        }

        let (text, events) = if is_from_user && agent_for(skill, scope).is_some() {
            delegate(name, arguments)
        } else {
            load_within_budget(skill, arguments, scope)
        };
        Ok(Some(Expansion {
            text,
            images: Vec::new(),
            events,
        }))
    }
}

impl SkillGuide {
    /// Whether a session has a running call of `load_skill` for this name.
    async fn is_loading(&self, id: &SessionId, name: &str) -> Result<bool, ApiError> {
        let session = self.sessions.open(id).await?;
        Ok(session.journal.read(|state| {
            let mut calls = state.turn.iter().flat_map(|turn| &turn.calls);
            calls.any(|open| skill_loaded_by(open) == Some(name))
        }))
    }

    /// Handles a name that no skill has. It may be an MCP server's prompt, or the name of a skill
    /// whose file is broken. Otherwise the prompt is plain text.
    async fn expand_other(
        &self,
        scope: &Scope,
        catalogue: &Catalogue,
        name: &str,
        arguments: &str,
    ) -> Result<Option<Expansion>, ApiError> {
        if let Some(content) = self.mcp.expand(&scope.place(), name, arguments).await {
            let content = content?;
            return Ok(Some(Expansion {
                text: content.text,
                images: content.images,
                events: Vec::new(),
            }));
        }

        let files = [format!("{name}.md"), format!("{name}/SKILL.md")];
        for problem in &catalogue.problems {
            let is_its_file = files.iter().any(|file| problem.file.ends_with(file));
            if is_its_file && problem.severity == Severity::Error {
                return Err(ApiError::invalid(format!("/{name} is broken: {problem}")));
            }
        }

        let names: Vec<_> = catalogue.skills.values().map(Skill::short_name).collect();
        if let Some(near) = agentd_text::closest(name, &names, MIN_SIMILARITY) {
            scope.append(Warning::new(format!(
                "There is no /{name}, so it is sent as text. Did you mean /{near}?"
            )));
        }
        Ok(None)
    }
}

/// The prompt and the queued `load_skill` call for a skill that runs in a subagent.
fn delegate(name: &str, arguments: &str) -> (String, Vec<EventKind>) {
    let text = format!(
        "/{name} {arguments}\n\nThis skill runs in a subagent. Pass on its report, which follows."
    );
    let call = queued_call(tool::NAME, json!({ "name": name, "arguments": arguments }));
    (text, vec![call])
}

/// Loads a skill, and cuts its text to twice the size of a tool's result.
fn load_within_budget(skill: &Skill, arguments: &str, scope: &Scope) -> (String, Vec<EventKind>) {
    let (text, events) = load(skill, arguments, scope);
    let max_bytes = 2 * scope.budget + arguments.len();
    let what = format!("The skill {}", skill.about.name);
    let text = scope.excerpt_of(&what, &text, Keep::Start, max_bytes);
    (text, events)
}

/// The skill that a running call loads, with `load_skill` directly or through `call_tool`.
fn skill_loaded_by(open: &OpenCall) -> Option<&str> {
    let called = match &*open.call.name {
        "call_tool" => open.call.arguments["name"].as_str()?,
        name => name,
    };
    match &open.stage {
        Stage::Started { arguments, .. } if called == tool::NAME => {
            arguments["name"].as_str().map(tool::without_slash)
        }
        _ => None,
    }
}
