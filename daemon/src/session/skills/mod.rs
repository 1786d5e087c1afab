//! Skills in a session. `guide` lists them in the system text and expands a user's `/name`, and
//! `tool` lets the model load them. This file holds what both ways of loading share.
//!
//! Loading a skill runs nothing itself. A skill's commands are queued as calls, and pass through
//! the tool pipeline like any others.

mod guide;
mod inventory;
mod listing;
mod tool;

use agentd_policy::{Access, Origin, Subject};
use agentd_protocol::EventKind;
use agentd_protocol::id::CallId;
use agentd_protocol::permission::Ruling;
use agentd_protocol::session::Warning;
use agentd_protocol::tool::CallQueued;
use serde_json::{Value, json};

pub(crate) use self::guide::SkillGuide;
pub(crate) use self::inventory::Inventory;
pub(crate) use self::tool::LoadSkill;
use crate::extensions::skills::{Catalogue, Skill, Skills};
use crate::tools::Scope;
use crate::tools::excerpt::Keep;

/// The skills that the session's model may load.
fn offered<'a>(catalogue: &'a Catalogue, scope: &Scope) -> Vec<&'a Skill> {
    if !may_use(scope, tool::NAME) {
        return Vec::new();
    }
    let skills = catalogue.skills.values();
    skills
        .filter(|skill| skill.about.for_model && denial(skill, scope).is_none())
        .collect()
}

/// What loading a skill accesses. A rule may name a skill by its full name or its short name.
fn accesses(skill: &Skill) -> Vec<Access> {
    let access = |name: &str| Access::Named {
        kind: "Skill",
        name: name.into(),
    };
    vec![access(&skill.about.name), access(skill.short_name())]
}

/// Says why a permission rule denies the skill, if one does.
fn denial(skill: &Skill, scope: &Scope) -> Option<String> {
    let verdict = scope.policy.judge(&Subject {
        tool: tool::NAME,
        source: &Origin::BuiltIn,
        accesses: &accesses(skill),
    });
    (verdict.decision == Ruling::Deny).then_some(verdict.reason)
}

/// The kind of subagent that is to run the skill. `None` if the skill names no kind, or if the
/// session may start no subagent and so follows the skill itself.
fn agent_for<'a>(skill: &'a Skill, scope: &Scope) -> Option<&'a String> {
    let may_delegate = scope.config.settings.agents.max_depth > 0 && may_use(scope, "run_subagent");
    skill.about.agent.as_ref().filter(|_| may_delegate)
}

/// Returns a skill's text for the model, and the events that grant the skill's rights and queue its
/// commands.
fn load(skill: &Skill, arguments: &str, scope: &Scope) -> (String, Vec<EventKind>) {
    let refusal = if scope.config.disables_skill_commands() {
        Some("the settings disable the commands of skills")
    } else {
        (!may_use(scope, "bash")).then_some("this agent may not use bash")
    };
    let loaded = skill.load(
        arguments,
        &scope.config.project.root,
        &scope.session_id,
        refusal,
    );
    let mut events = vec![loaded.event.into()];
    if skill.about.inert {
        let message = format!(
            "The allowed-tools and commands of {} are left out until `agentctl trust`.",
            skill.about.name
        );
        events.push(Warning::new(message).into());
    }
    for command in loaded.commands {
        events.push(queued_call("bash", json!({ "command": command })));
    }
    (loaded.text, events)
}

/// Returns the texts of the skills that a kind of agent starts with. They only instruct: their
/// rules, hooks and commands count once the agent loads them itself.
pub(super) async fn preloaded(names: &[String], skills: &Skills, scope: &Scope) -> String {
    let mut all = String::new();
    if names.is_empty() {
        return all;
    }
    let catalogue = skills.catalogue(&scope.config, &scope.cwd).await;
    let may_load = |skill: &&Skill| skill.about.for_model && denial(skill, scope).is_none();
    for name in names {
        let Some(skill) = catalogue.find(name).ok().flatten().filter(may_load) else {
            scope.warn_once(format!(
                "A subagent starts without its skill {name}, which is missing or closed to the model."
            ));
            continue;
        };
        let refusal = Some("load the skill to run it");
        let loaded = skill.load("", &scope.config.project.root, &scope.session_id, refusal);
        let what = format!("The skill {name}");
        all += "\n\n";
        all += &scope.excerpt_of(&what, &loaded.text, Keep::Start, scope.budget);
    }
    all
}

fn queued_call(tool: &str, arguments: Value) -> EventKind {
    CallQueued::new(CallId::generate(), tool, arguments).into()
}

/// Whether the session's profile has this tool.
fn may_use(scope: &Scope, tool: &str) -> bool {
    scope.journal.read(|state| state.profile.permits(tool))
}
