//! `agentctl permission`: lists and changes the permission rules, and asks the daemon how it would
//! decide on a tool call.

use agentd_protocol::permission::{
    PermissionAdd, PermissionCheck, PermissionChecked, PermissionList, PermissionRemove,
    PermissionRule, Permissions, RuleScope, Ruling,
};
use agentd_protocol::session::PermissionMode;
use anyhow::Result;

use super::config::check_problems;
use crate::ctl::{Ctl, env};
use crate::output::{Line, Table, human, style};

/// List and change the permission rules, and explain a decision
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the rules that apply here, each with its file
    List,
    /// Say whether a call would run, ask or be denied, and why; nothing runs
    Check(CheckArgs),
    /// Save a rule for what runs without asking
    Allow(AddArgs),
    /// Save a rule for what asks, whatever the mode
    Ask(AddArgs),
    /// Save a rule for what never runs
    Deny(AddArgs),
    /// Remove a rule from each file that has it
    Remove(RemoveArgs),
}

#[derive(clap::Args)]
struct AddArgs {
    /// The rule, such as 'Bash(cargo test *)'. By default it holds for you in this project
    rule: String,
    /// Save the rule for you in every project
    #[arg(long, conflicts_with = "project")]
    user: bool,
    /// Save the rule for everyone in this project, in .agentd/config.toml
    #[arg(long)]
    project: bool,
}

#[derive(clap::Args)]
struct RemoveArgs {
    /// The rule, as `permission list` shows it
    rule: String,
    /// Remove only the allow rule with this text
    #[arg(long, group = "decision")]
    allow: bool,
    /// Remove only the ask rule with this text
    #[arg(long, group = "decision")]
    ask: bool,
    /// Remove only the deny rule with this text
    #[arg(long, group = "decision")]
    deny: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agentctl permission check Bash 'git push'
  agentctl permission check 'Edit(.env)'")]
struct CheckArgs {
    /// The tool: Bash, Read, Edit, WebFetch, Host, Agent, Skill, or a name like mcp__server__tool
    tool: String,
    /// The command, path, address or name that the tool would be called with
    target: Option<String>,
    /// Decide in this permission mode
    #[arg(long)]
    mode: Option<PermissionMode>,
    /// Decide with this extra rule, as `run --allow` would add it
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::List => {
            let permissions = ctl
                .report(&PermissionList::new(&ctl.cwd), print_rules)
                .await?;
            check_problems(&permissions.problems)
        }
        Verb::Check(args) => check(args, ctl).await,
        Verb::Allow(args) => add(Ruling::Allow, args, ctl).await,
        Verb::Ask(args) => add(Ruling::Ask, args, ctl).await,
        Verb::Deny(args) => add(Ruling::Deny, args, ctl).await,
        Verb::Remove(args) => remove(args, ctl).await,
    }
}

async fn add(decision: Ruling, args: AddArgs, ctl: &Ctl) -> Result<()> {
    let scope = match args {
        AddArgs { user: true, .. } => RuleScope::User,
        AddArgs { project: true, .. } => RuleScope::Project,
        _ => RuleScope::Local,
    };
    let params = PermissionAdd::new(&ctl.cwd, decision, args.rule).scope(scope);
    let saved = ctl
        .report(&params, |rule| print_change("Saved", rule))
        .await?;
    if !saved.active {
        warn!("the rule waits for `agentctl trust`, as the project's other settings do");
    }

    let listed = ctl.list(&PermissionList::new(&ctl.cwd)).await?.rules;
    let is_stricter = |rule: &&PermissionRule| rule.rule == saved.rule && rule.decision > decision;
    if let Some(stricter) = listed.iter().find(is_stricter) {
        warn!(
            "the {} rule with the same text wins until you remove it",
            stricter.decision
        );
    }
    Ok(())
}

async fn remove(args: RemoveArgs, ctl: &Ctl) -> Result<()> {
    let decision = match args {
        RemoveArgs { allow: true, .. } => Some(Ruling::Allow),
        RemoveArgs { ask: true, .. } => Some(Ruling::Ask),
        RemoveArgs { deny: true, .. } => Some(Ruling::Deny),
        _ => None,
    };
    let params = PermissionRemove::new(&ctl.cwd, args.rule).decision(decision);
    ctl.print(&params, |removed| {
        for rule in &removed.rules {
            print_change("Removed", rule);
        }
    })
    .await
}

fn print_change(verb: &str, rule: &PermissionRule) {
    let file = rule.file.as_deref().map(human::path).unwrap_or_default();
    Line::from(format!("{verb} "))
        .join(styled_decision(rule.decision))
        .plain(format!(" {}", rule.rule))
        .dim(format!(" ({file})"))
        .say();
}

async fn check(args: CheckArgs, ctl: &Ctl) -> Result<()> {
    // The call may also be written as a rule is, such as `Edit(.env)`.
    let as_rule = args
        .tool
        .strip_suffix(')')
        .and_then(|rule| rule.split_once('('));
    let as_words = (
        args.tool.as_str(),
        args.target.as_deref().unwrap_or_default(),
    );
    let (tool, target) = as_rule.unwrap_or(as_words);

    let params = PermissionCheck::new(&ctl.cwd, tool)
        .target(target)
        .permission_mode(args.mode)
        .allow(args.allow)
        .env(env());
    ctl.print(&params, print_explanation).await
}

fn print_rules(permissions: &Permissions) {
    say!("Mode: {}", permissions.permission_mode);
    for folder in &permissions.additional_directories {
        say!("Also in the workspace: {}", folder.display());
    }

    let mut table = Table::new(["decision", "rule", "file"]);
    for rule in &permissions.rules {
        let decision = if rule.active {
            styled_decision(rule.decision)
        } else {
            Line::styled(style::DIM, "untrusted")
        };
        let file = rule.file.as_deref().map(human::path).unwrap_or_default();
        table.row([decision, rule.rule.as_str().into(), file.into()]);
    }
    table.print_or("No rules.");
}

fn print_explanation(checked: &PermissionChecked) {
    styled_decision(checked.decision)
        .plain(format!(": {}", checked.reason))
        .say();
    print_detail("code", &checked.code.to_string());
    print_detail("mode", checked.permission_mode.as_str());
    for access in &checked.access {
        print_detail("access", access);
    }
    for rule in &checked.always {
        print_detail("always", rule);
    }
    for rule in checked.for_session.iter().flat_map(|offer| &offer.rules) {
        print_detail("session", rule);
    }
}

fn print_detail(label: &str, value: &str) {
    Line::styled(style::DIM, format!("  {label:8}"))
        .plain(value)
        .say();
}

fn styled_decision(decision: Ruling) -> Line {
    let color = match decision {
        Ruling::Allow => style::GREEN,
        Ruling::Deny => style::RED,
        _ => style::YELLOW,
    };
    Line::styled(color, decision.as_str())
}
