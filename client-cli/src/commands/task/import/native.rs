//! Reads agentd's own file of tasks, in TOML or JSON.

use std::collections::BTreeMap;

use agentd_protocol::plan::PlanDraft;
use agentd_protocol::task::TaskDraft;
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

/// Parses a JSON object, a JSON array of tasks, or TOML. The first two characters tell them apart.
pub(super) fn parse(text: &str) -> Result<TaskFile> {
    let mut characters = text.chars().filter(|character| !character.is_whitespace());
    match (characters.next(), characters.next()) {
        (Some('{'), _) => Ok(serde_json::from_str(text)?),
        (Some('['), Some('{' | ']')) => Ok(TaskFile {
            plan: None,
            tasks: serde_json::from_str(text)?,
        }),
        _ => Ok(toml::from_str(text)?),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TaskFile {
    plan: Option<PlanDraft>,
    #[serde(default, alias = "task")]
    tasks: Vec<TaskEntry>,
}

/// A task as the user writes it. Unlike the protocol's [`TaskDraft`], it refuses a misspelt key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskEntry {
    title: String,
    #[serde(alias = "id")]
    name: Option<String>,
    prompt: Option<String>,
    #[serde(alias = "dependsOn", alias = "after")]
    depends_on: Option<Vec<String>>,
    verify: Option<String>,
    owner: Option<String>,
    agent: Option<String>,
    metadata: Option<BTreeMap<String, Value>>,
}

impl TaskFile {
    pub(super) fn into_drafts(self) -> (Vec<TaskDraft>, Option<PlanDraft>) {
        let drafts = self.tasks.into_iter().map(TaskEntry::into_draft).collect();
        (drafts, self.plan)
    }
}

impl TaskEntry {
    fn into_draft(self) -> TaskDraft {
        TaskDraft::new(self.title)
            .name(self.name)
            .prompt(self.prompt.unwrap_or_default())
            .depends_on(self.depends_on.unwrap_or_default())
            .verify(self.verify)
            .owner(self.owner)
            .agent(self.agent)
            .metadata(self.metadata.unwrap_or_default())
    }
}
