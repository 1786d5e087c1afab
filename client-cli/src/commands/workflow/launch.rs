//! Starts a workflow. `workflow run`, `implement` and `milestone start` share this code and these
//! flags.

use std::path::Path;

use agentd_protocol::run::NewRun;
use agentd_protocol::workflow::{Inputs, WorkflowPreview, WorkflowRun};
use anyhow::Result;

use super::publishing::PublishFlags;
use super::{display, watch};
use crate::commands::service;
use crate::commands::task::display::note_budget;
use crate::commands::task::{RunFlags, trial};
use crate::ctl::{Ctl, env, key};
use crate::exit::usage;
use crate::input;
use crate::output::{self, human};

/// The flags that say how a workflow is started.
#[derive(clap::Args)]
pub(crate) struct Launch {
    /// Print the run's id, and return once it has started
    #[arg(short, long)]
    detach: bool,
    /// Show the inputs, the steps and the gates, and start nothing
    #[arg(short = 'n', long, conflicts_with = "detach")]
    dry_run: bool,
    /// Pause once the run has spent this many US dollars [default: budget.run]
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    max_cost: Option<f64>,
    #[command(flatten)]
    flags: RunFlags,
}

impl Launch {
    /// Starts the workflow and follows it, unless `--dry-run` or `--detach` says otherwise.
    pub(crate) async fn start(self, ctl: &Ctl, workflow: &str, inputs: Inputs) -> Result<()> {
        self.flags.work.check_single_model()?;
        if self.dry_run {
            return self.preview(ctl, workflow, inputs).await;
        }

        self.flags.work.resolve_trust(ctl).await?;
        let preview = self.preview_params(ctl, workflow, inputs.clone());
        let preview = ctl.call_with_retry(&preview).await?;
        if preview.trial.is_some() {
            trial::before_run(ctl, &self.flags, preview.trial, preview.from).await?;
        }
        let params = WorkflowRun::new(&ctl.cwd, workflow)
            .skip_trial(true)
            .inputs(inputs)
            .parallel(self.flags.parallel)
            .from(self.flags.from)
            .with_options(self.flags.work.options())
            .max_cost(self.max_cost)
            .env(env())
            .idempotency_key(key());
        let started = ctl.call_with_retry(&params).await?;
        announce(ctl, &started, self.detach);
        note_budget(&started);
        attend(ctl, started, self.detach).await
    }

    fn preview_params(&self, ctl: &Ctl, workflow: &str, inputs: Inputs) -> WorkflowPreview {
        WorkflowPreview::new(&ctl.cwd, workflow)
            .inputs(inputs)
            .permission_mode(self.flags.work.options().permission_mode)
            .from(self.flags.from.clone())
            .env(env())
    }

    async fn preview(self, ctl: &Ctl, workflow: &str, inputs: Inputs) -> Result<()> {
        let params = self.preview_params(ctl, workflow, inputs);
        let preview = ctl
            .report(&params, |preview| {
                display::print_outline(&preview.workflow, Some(&preview.inputs));
            })
            .await?;

        for warning in &preview.warnings {
            warn!("{warning}");
        }
        trial::describe(&self.flags, preview.trial.as_ref());
        Ok(())
    }
}

/// Says that a run has started.
pub(crate) fn announce(ctl: &Ctl, started: &NewRun, detach: bool) {
    for warning in &started.warnings {
        warn!("{warning}");
    }
    let id = human::id(started.run_id.as_str());
    if ctl.json {
        output::json(&serde_json::json!(started));
    } else if detach {
        say!("{id}");
    } else {
        note!("Run {id} has begun. Ctrl-C leaves it running.");
    }
}

/// Follows a run that has started, or says how to.
pub(crate) async fn attend(ctl: &Ctl, started: NewRun, detach: bool) -> Result<()> {
    if !detach {
        return watch::follow(ctl, started.run_id).await;
    }
    service::note_reboot_risk(ctl).await;
    let id = human::id(started.run_id.as_str());
    note!("It goes on without you. `agentctl workflow watch {id}` follows it.");
    Ok(())
}

/// The flags for the inputs that the workflows `ticket` and `milestone` both have.
#[derive(clap::Args)]
pub(crate) struct TicketFlags {
    /// Require this command to pass [default: validate.command]
    #[arg(long, value_name = "COMMAND")]
    test: Option<String>,
    /// Keep the work on a local branch: push nothing, and open no pull request
    #[arg(long, conflicts_with = "publishing")]
    no_pr: bool,
    #[command(flatten)]
    publishing: PublishFlags,
    /// Do a ticket even if it has an open pull request, or another run has taken it
    #[arg(long)]
    again: bool,
    /// Fetch tickets with this MCP tool instead of gh
    #[arg(long, value_name = "mcp__SERVER__TOOL")]
    tool: Option<String>,
    /// Pass the id or the name to that tool in this argument
    #[arg(long, value_name = "NAME", requires = "tool")]
    tool_argument: Option<String>,
}

impl TicketFlags {
    /// Returns an input only for each flag that was given, so that a template that the user wrote
    /// need not declare the others.
    pub(crate) fn inputs(self) -> Inputs {
        let texts = [
            ("test", self.test),
            ("tool", self.tool),
            ("argument", self.tool_argument),
        ];

        let mut inputs = self.publishing.inputs();
        for (name, text) in texts {
            if let Some(text) = text {
                inputs.insert(name.into(), text.into());
            }
        }
        if self.again {
            inputs.insert("again".into(), true.into());
        }
        if self.no_pr {
            inputs.insert("publish".into(), false.into());
        }
        inputs
    }
}

/// Reads a file whose text becomes a workflow's input. An empty or binary file is refused.
pub(crate) fn read_input_file(ctl: &Ctl, path: &Path) -> Result<String> {
    let text = input::read_text(&ctl.cwd.join(path))?;
    let text = text.trim();

    let path = path.display();
    if text.is_empty() {
        return Err(usage(format!("cannot read {path}: it is empty")));
    }
    if text.contains('\0') {
        return Err(usage(format!("cannot read {path}: it is not text")));
    }
    Ok(text.to_owned())
}
