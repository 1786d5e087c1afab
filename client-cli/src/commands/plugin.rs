//! `agentctl plugin`: installs and manages plugins.
//!
//! An install or an update first shows the plugin to the user, and then sends the digest of what
//! was shown, so that the daemon can refuse if the source has changed meanwhile.

use std::path::PathBuf;

use agentd_protocol::config::Severity;
use agentd_protocol::plugin::{
    Origin, Plugin, PluginDisable, PluginEnable, PluginInstall, PluginList, PluginRemove,
    PluginRollback, PluginShow, PluginUpdate, PluginValidate, Plugins,
};
use anyhow::{Result, bail};

use super::marketplace;
use super::skill::{field, has_error, problem_line};
use crate::ask;
use crate::ctl::{Ctl, env};
use crate::exit::Exit;
use crate::output::{Line, Table, human, reveal, style};

/// How many characters of a commit id or a digest are shown.
const SHORT_ID_CHARS: usize = 12;

/// Install and manage plugins
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show what a plugin would run, and install it for all projects
    #[command(after_help = "\
Examples:
  agentctl plugin install ./my-plugin
  agentctl plugin install review@my-marketplace
  agentctl plugin install https://example.com/plugins.git --path review --rev v2")]
    Install {
        #[command(flatten)]
        source: SourceArgs,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
    /// List the installed plugins
    List,
    /// Show what an installed plugin contains and runs
    Show {
        /// The plugin's name, from `agentctl plugin list`
        name: String,
    },
    /// Check a plugin without installing it; exit with 1 if it is broken
    Validate(SourceArgs),
    /// Turn a plugin on again
    Enable {
        /// The plugin's name, from `agentctl plugin list`
        name: String,
    },
    /// Turn a plugin off, and keep its files
    Disable {
        /// The plugin's name, from `agentctl plugin list`
        name: String,
    },
    /// Update a plugin from the source that it was installed from
    Update {
        /// The plugin's name, from `agentctl plugin list`
        name: String,
        /// Follow this branch, tag or full commit id from now on
        #[arg(long)]
        rev: Option<String>,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
    /// Restore a plugin's files from before its last update
    Rollback {
        /// The plugin's name, from `agentctl plugin list`
        name: String,
    },
    /// Delete a plugin with all its versions
    Remove {
        /// The plugin's name, from `agentctl plugin list`
        name: String,
    },
    /// Manage the marketplaces from which plugins are installed by name
    #[command(subcommand)]
    Marketplace(marketplace::Verb),
}

/// The arguments that say where a plugin comes from.
#[derive(clap::Args)]
struct SourceArgs {
    /// The plugin's source: a folder, the URL of a git repository, NAME or NAME@MARKETPLACE
    source: String,
    /// Use this branch, tag or full commit id
    #[arg(long)]
    rev: Option<String>,
    /// Look for the plugin in this folder within the source
    #[arg(long)]
    path: Option<PathBuf>,
}

impl SourceArgs {
    fn into_origin(self) -> Origin {
        Origin::new(self.source).revision(self.rev).path(self.path)
    }
}

#[derive(clap::Args)]
struct ConfirmFlag {
    /// Do not ask first. Without a terminal, nothing is asked either
    #[arg(short, long)]
    yes: bool,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::Install { source, confirm } => install(ctl, source.into_origin(), confirm).await,
        Verb::List => ctl.print(&PluginList::new(&ctl.cwd), print_plugins).await,
        Verb::Show { name } => {
            ctl.print(&PluginShow::new(&ctl.cwd, name), print_details)
                .await
        }
        Verb::Marketplace(verb) => marketplace::run(verb, ctl).await,
        Verb::Validate(source) => validate(ctl, source.into_origin()).await,
        Verb::Enable { name } => {
            ctl.print(&PluginEnable::new(&name), |_| say!("Enabled {name}."))
                .await
        }
        Verb::Disable { name } => {
            ctl.print(&PluginDisable::new(&name), |_| say!("Disabled {name}."))
                .await
        }
        Verb::Update { name, rev, confirm } => update(ctl, &name, rev, confirm).await,
        Verb::Rollback { name } => {
            let params = PluginRollback::new(&ctl.cwd, name);
            ctl.print(&params, |plugin| print_change("Rolled back to", plugin))
                .await
        }
        Verb::Remove { name } => {
            ctl.print(&PluginRemove::new(&name), |_| say!("Removed {name}."))
                .await
        }
    }
}

async fn install(ctl: &Ctl, origin: Origin, confirm: ConfirmFlag) -> Result<()> {
    let params = PluginValidate::new(&ctl.cwd, origin.clone()).env(env());
    let candidate = ctl.call(&params).await?;
    review(&candidate, "Install it?", confirm).await?;

    let params = PluginInstall::new(&ctl.cwd, origin)
        .env(env())
        .digest(candidate.digest);
    ctl.print(&params, |plugin| print_change("Installed", plugin))
        .await
}

async fn validate(ctl: &Ctl, origin: Origin) -> Result<()> {
    let params = PluginValidate::new(&ctl.cwd, origin).env(env());
    let plugin = ctl.report(&params, print_details).await?;
    if has_error(&plugin.problems) {
        return Err(Exit::Failed.into());
    }
    Ok(())
}

async fn update(ctl: &Ctl, name: &str, rev: Option<String>, confirm: ConfirmFlag) -> Result<()> {
    let installed = ctl.call(&PluginShow::new(&ctl.cwd, name)).await?;
    let params = PluginUpdate::new(&ctl.cwd, name).revision(rev).env(env());
    let candidate = ctl.call(&params.clone().preview(true)).await?;

    let has_changed = candidate.digest != installed.digest;
    if has_changed {
        let question = format!("Update it from {}?", version(&installed));
        review(&candidate, &question, confirm).await?;
    }

    // The call is made even when the files are the same, because `--rev` may still be new.
    let action = if has_changed {
        "Updated to"
    } else {
        "No change to"
    };
    let params = params.digest(candidate.digest);
    ctl.print(&params, |plugin| print_change(action, plugin))
        .await
}

/// Shows a plugin, and fails if it is broken or if the user declines it.
async fn review(plugin: &Plugin, question: &str, confirm: ConfirmFlag) -> Result<()> {
    for line in details(plugin) {
        line.note();
    }
    if has_error(&plugin.problems) {
        bail!("{} is broken, so nothing was changed", plugin.name);
    }

    let must_ask = !confirm.yes && ask::is_possible();
    if must_ask && !ask::confirm(question).await? {
        bail!("nothing was changed");
    }
    Ok(())
}

fn print_change(action: &str, plugin: &Plugin) {
    say!("{action} {} {}.", plugin.name, version(plugin));
}

fn print_plugins(list: &Plugins) {
    let mut table = Table::new(["name", "version", "state", "from"]);
    for plugin in &list.plugins {
        let state = if !plugin.enabled {
            Line::styled(style::DIM, "disabled")
        } else if has_error(&plugin.problems) {
            Line::styled(style::RED, "broken")
        } else {
            "enabled".into()
        };
        table.row([
            plugin.name.as_str().into(),
            version(plugin).into(),
            state,
            origin_arguments(&plugin.origin).into(),
        ]);
    }
    table.print_or("No plugins. `agentctl plugin install` takes a folder or a git URL.");
}

fn print_details(plugin: &Plugin) {
    for line in details(plugin) {
        line.say();
    }
}

/// Describes a plugin and all that it runs. A `Table` could cut off a part of a command.
fn details(plugin: &Plugin) -> Vec<Line> {
    let heading = Line::styled(style::BOLD, &plugin.name).plain(format!(" {}", version(plugin)));
    let mut lines = vec![heading];
    if !plugin.description.is_empty() {
        lines.push(plugin.description.as_str().into());
    }
    lines.push(field("from", &origin_arguments(&plugin.origin)));
    if let Some(commit) = &plugin.commit {
        lines.push(field("commit", commit));
    }
    if let Some(folder) = &plugin.folder {
        let state = if plugin.enabled {
            "enabled"
        } else {
            "disabled"
        };
        let earlier = human::count(plugin.earlier_versions as usize, "earlier version");
        lines.push(field("state", &format!("{state}, with {earlier}")));
        lines.push(field("files", &human::path(folder)));
    }

    lines.extend(contents(plugin));

    // Other notes matter only to someone who is deciding whether to install.
    let is_installed = plugin.folder.is_some();
    for problem in &plugin.problems {
        if problem.severity != Severity::Note || problem.unsupported || !is_installed {
            lines.push(problem_line(problem));
        }
    }
    lines
}

/// Lists a plugin's skills, agents and programs.
fn contents(plugin: &Plugin) -> Vec<Line> {
    let mut lines = Vec::new();
    for skill in &plugin.skills {
        lines.push(field(skill.kind.as_str(), &skill.name));
        if !skill.allow.is_empty() {
            lines.push(field("  allows", &skill.allow.join(", ")));
        }
        for command in &skill.commands {
            lines.push(field("  runs", &reveal(command)));
        }
    }
    for agent in &plugin.agents {
        lines.push(field("agent", agent));
    }

    if !plugin.programs.is_empty() {
        lines.push(Line::styled(
            style::YELLOW,
            "These run without asking, outside the sandbox:",
        ));
    }
    for program in &plugin.programs {
        let description = format!("{}: {}", program.name, program.command);
        lines.push(field(program.kind.as_str(), &reveal(&description)));
    }
    lines
}

/// Returns the plugin's declared version, if any, with the start of its commit id or its digest.
fn version(plugin: &Plugin) -> String {
    let full_id = plugin.commit.as_ref().unwrap_or(&plugin.digest);
    let id: String = full_id.chars().take(SHORT_ID_CHARS).collect();
    match &plugin.version {
        Some(version) => format!("{version} ({id})"),
        None => id,
    }
}

/// Returns an origin as the arguments that `plugin install` takes.
fn origin_arguments(origin: &Origin) -> String {
    let mut text = match &origin.name {
        Some(name) => format!("{name}@{}", origin.source),
        None => origin.source.clone(),
    };
    if let Some(path) = &origin.path {
        text += &format!(" --path {}", path.display());
    }
    if let Some(revision) = &origin.revision {
        text += &format!(" --rev {revision}");
    }
    text
}
