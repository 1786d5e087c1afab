//! The flags that several verbs of `agentctl task` share, some also with workflows and schedules.

use std::collections::BTreeMap;

use agentd_protocol::external::{OWN_AGENT, agent_in, as_model};
use agentd_protocol::run::{OnAsk, RunOptions};
use agentd_protocol::session::{Effort, PermissionMode};
use anyhow::Result;
use serde_json::Value;

use crate::choices::one_of;
use crate::commands::trust;
use crate::ctl::Ctl;
use crate::exit::usage;
use crate::input;

/// The fields of a task that both `task add` and `task update` set.
#[derive(clap::Args)]
pub(super) struct Fields {
    /// Give these details to the task's agent; - reads them from standard input
    #[arg(short, long)]
    prompt: Option<String>,
    /// Name all the tasks that must be done first; '' means none
    #[arg(
        short,
        long,
        visible_alias = "depends-on",
        value_name = "TASK",
        value_delimiter = ','
    )]
    after: Option<Vec<String>>,
    /// Complete the task only when this command exits with 0; '' means no check
    #[arg(long, value_name = "COMMAND")]
    pub(super) verify: Option<String>,
    /// Name who is responsible for the task; '' means nobody
    #[arg(long)]
    pub(super) owner: Option<String>,
    /// Have this external agent do the task, or agentd for a model; '' leaves it to the run
    #[arg(long, value_name = "NAME")]
    pub(super) agent: Option<String>,
    /// Attach a note for people and programs; an empty VALUE removes the note
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::key_value)]
    meta: Vec<(String, String)>,
}

impl Fields {
    /// Returns the prompt, which `-` reads from standard input.
    pub(super) async fn prompt(&self) -> Result<Option<String>> {
        match self.prompt.as_deref() {
            Some("-") => Ok(Some(input::prompt(&[]).await?)),
            _ => Ok(self.prompt.clone()),
        }
    }

    /// Returns the tasks of `--after`: `None` if it was not given, and no tasks for `--after ''`.
    pub(super) fn dependencies(&self) -> Option<Vec<String>> {
        let mut tasks = self.after.clone()?;
        tasks.retain(|task| !task.is_empty());
        Some(tasks)
    }

    /// Returns the notes of `--meta`, with null for a key that is to be removed.
    pub(super) fn metadata(&self) -> BTreeMap<String, Value> {
        let mut metadata = BTreeMap::new();
        for (key, text) in &self.meta {
            let value = if text.is_empty() {
                Value::Null
            } else {
                text.as_str().into()
            };
            metadata.insert(key.clone(), value);
        }
        metadata
    }
}

/// The flags of every command that starts a run of tasks or of a workflow.
#[derive(clap::Args)]
pub(crate) struct RunFlags {
    /// Work on this many tasks or steps at a time
    #[arg(short = 'j', long, value_name = "COUNT")]
    pub(crate) parallel: Option<u32>,
    /// Start from this commit
    #[arg(long, value_name = "REF")]
    pub(crate) from: Option<String>,
    /// Start without trying the project's set-up and check first
    #[arg(long)]
    pub(crate) no_trial: bool,
    #[command(flatten)]
    pub(crate) work: WorkFlags,
}

/// The flags for unattended work, which runs and schedules share.
#[derive(clap::Args)]
pub(crate) struct WorkFlags {
    /// Use this permission mode, which decides what runs without asking
    #[arg(long, value_parser = one_of::<PermissionMode>(PermissionMode::NAMES))]
    mode: Option<PermissionMode>,
    /// Use this model, given as PROVIDER/MODEL. The attempts of `task run` take several in turn
    #[arg(long = "model", short, value_name = "MODEL", value_delimiter = ',')]
    models: Vec<String>,
    /// Hand the work to this external agent, such as claude. The attempts of `task run` take
    /// several in turn, after any models
    #[arg(long = "agent", value_name = "NAME", value_delimiter = ',')]
    agents: Vec<String>,
    /// Set how hard a reasoning model thinks
    #[arg(long, value_parser = one_of::<Effort>(Effort::NAMES))]
    effort: Option<Effort>,
    /// Send this work only to models on this machine
    #[arg(long)]
    local_only: bool,
    /// Choose what happens when an agent's call needs your approval
    #[arg(long, default_value = "wait", value_parser = one_of::<OnAsk>(OnAsk::NAMES))]
    on_ask: OnAsk,
    /// Allow the calls that this rule matches, for this work only
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Trust the project's own settings, hooks, workflows and MCP servers without asking
    #[arg(long)]
    trust: bool,
    /// Go without the project's checks
    #[arg(long)]
    no_validate: bool,
}

impl WorkFlags {
    pub(crate) fn options(&self) -> RunOptions {
        RunOptions::new()
            .permission_mode(self.mode)
            .model(
                self.models()
                    .into_iter()
                    .next()
                    .filter(|it| agent_in(it) != Some(OWN_AGENT)),
            )
            .effort(self.effort)
            .local_only(self.local_only)
            .no_validate(self.no_validate)
            .on_ask(self.on_ask)
            .allow(self.allow.clone())
    }

    /// The models and the agents that were named, each as the daemon takes a model.
    pub(super) fn models(&self) -> Vec<String> {
        let agents = self.agents.iter().map(|name| as_model(name));
        self.models.iter().cloned().chain(agents).collect()
    }

    /// Refuses several models for work that has no attempts to give them to.
    pub(crate) fn check_single_model(&self) -> Result<()> {
        if self.models().len() > 1 {
            return Err(usage(
                "only `agentctl task run` takes more than one model or agent",
            ));
        }
        Ok(())
    }

    /// Trusts the project if `--trust` was given, and otherwise offers to.
    pub(crate) async fn resolve_trust(&self, ctl: &Ctl) -> Result<()> {
        if self.trust {
            trust::grant(ctl, &ctl.cwd).await?;
        } else {
            trust::offer(ctl, &ctl.cwd).await?;
        }
        Ok(())
    }
}
