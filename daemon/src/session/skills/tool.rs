//! The tool `load_skill`, with which the model gets a skill's instructions or has a subagent follow
//! them.

use std::sync::{Arc, LazyLock};

use agentd_policy::Access;
use agentd_protocol::Paths;
use agentd_protocol::tool::ToolKind;
use agentd_text::headline;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{accesses, agent_for, load, offered};
use crate::extensions::agents::Agents;
use crate::extensions::skills::{Catalogue, Skill, Skills};
use crate::session::subagent::{Spawner, SubagentRequest};
use crate::tools::excerpt::Keep;
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

pub(super) const NAME: &str = "load_skill";

/// The tool is declared along with the list of skills, so a session without skills spends no tokens
/// on it.
pub(super) static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Get a skill's instructions.";
    Spec::new::<Arguments>(NAME, description, Exposure::OnDemand, Effect::Delegates)
        .labelled(ToolKind::Read, Subject::Argument("name"))
});

/// The tool `load_skill`.
pub(crate) struct LoadSkill {
    pub(crate) skills: Skills,
    pub(crate) spawner: Spawner,
    pub(crate) paths: Arc<Paths>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    name: String,
    #[serde(default)]
    arguments: String,
}

#[async_trait]
impl Tool for LoadSkill {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let Arguments { name, arguments } = parse(arguments)?;
        let catalogue = self.skills.catalogue(&scope.config, &scope.cwd).await;
        let skill = find_skill(&catalogue, &name, scope)?;
        let mut accesses = accesses(skill);
        if let Some(kind) = agent_for(skill, scope) {
            let agents = Agents::load(&self.paths, &scope.config).await;
            accesses.push(Access::Named {
                kind: "Agent",
                name: agents.get(kind).map_or(kind, |agent| &agent.name).clone(),
            });
        }
        Ok(Intent {
            accesses,
            title: format!("Load the skill {}", skill.about.name),
            preview: arguments,
            choices: None,
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let Arguments { name, arguments } = parse(arguments)?;
        let scope = &call.scope;
        let catalogue = self.skills.catalogue(&scope.config, &scope.cwd).await;
        let skill = find_skill(&catalogue, &name, scope)?;
        if !skill.about.for_model && !is_from_user(call) {
            return Err(ToolError(format!(
                "Only the user can invoke {0}, as /{0}.",
                skill.about.name
            )));
        }

        if let Some(agent) = agent_for(skill, scope) {
            // The subagent loads the skill, so only the subagent gets the skill's rights and the
            // output of its commands.
            let request = SubagentRequest {
                task: format!("/{} {arguments}", without_slash(&name)),
                agent: Some(agent.clone()),
                model: skill.model.clone(),
                ..SubagentRequest::default()
            };
            return self.spawner.run(request, call).await;
        }
        let (text, events) = load(skill, arguments.trim(), scope);
        let what = format!("The skill {}", skill.about.name);
        let text = scope.excerpt_of(&what, &text, Keep::Start, scope.budget);
        Ok(Output {
            events,
            ..Output::text(text)
        })
    }
}

/// A skill's name without the leading slash, which models copy from users.
pub(super) fn without_slash(name: &str) -> &str {
    name.trim().trim_start_matches('/')
}

/// Whether the call was queued for the user, and not requested by the model.
fn is_from_user(call: &Call) -> bool {
    call.scope.journal.read(|state| {
        let mut calls = state.turn.iter().flat_map(|turn| &turn.calls);
        calls.any(|open| open.call.id == call.id && open.direct.is_some())
    })
}

/// Finds a skill by name. The error lists the skills that the model may load.
fn find_skill<'a>(
    catalogue: &'a Catalogue,
    name: &str,
    scope: &Scope,
) -> Result<&'a Skill, ToolError> {
    if let Some(skill) = catalogue.find(without_slash(name))? {
        return Ok(skill);
    }
    let offered = offered(catalogue, scope);
    let names: Vec<&str> = offered.iter().map(|skill| &*skill.about.name).collect();
    let advice = if names.is_empty() {
        "There are none.".to_owned()
    } else {
        format!("Use one of: {}.", names.join(", "))
    };
    let name = headline(name, 80);
    Err(ToolError(format!(
        "There is no skill named {name:?}. {advice}"
    )))
}
