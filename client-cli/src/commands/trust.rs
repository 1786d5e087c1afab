//! `agentctl trust`, and the question about trust that other commands ask in a new project.
//!
//! A project's settings that run commands or grant rights are ignored until the user trusts them.
//! Trust is sent with the digest of the settings that the user was shown, so that the daemon can
//! refuse if they have changed meanwhile.

use std::path::Path;

use agentd_protocol::config::{
    TrustItem, Workspace, WorkspaceStatus, WorkspaceTrust, WorkspaceUntrust,
};
use anyhow::Result;

use super::config::check_problems;
use crate::ask;
use crate::ctl::Ctl;
use crate::exit::Exit;
use crate::output::{Line, human, reveal, style};

/// Trust this project's hooks, servers, allow rules and commands, as they are now
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show what needs trust and whether it is trusted, and change nothing
    #[arg(long, conflicts_with_all = ["revoke", "yes"])]
    show: bool,
    /// Stop trusting the project
    #[arg(long)]
    revoke: bool,
    /// Do not ask first. Without a terminal, nothing is asked either
    #[arg(short, long)]
    yes: bool,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    if args.revoke {
        return ctl
            .print(&WorkspaceUntrust::new(&ctl.cwd), print_state)
            .await;
    }
    if args.show {
        let workspace = ctl
            .report(&WorkspaceStatus::new(&ctl.cwd), print_all_items)
            .await?;
        return check_problems(&workspace.problems);
    }

    let workspace = ctl.call(&WorkspaceStatus::new(&ctl.cwd)).await?;
    check_problems(&workspace.problems)?;
    if !workspace.trusted && !ctl.json {
        print_new_items(&workspace);
        let must_ask = !args.yes && ask::is_possible();
        if must_ask && !ask::confirm("Trust this project?").await? {
            print_state(&workspace);
            return Err(Exit::Failed.into());
        }
    }

    let params = WorkspaceTrust::new(&ctl.cwd).digest(workspace.digest);
    ctl.print(&params, print_state).await
}

/// Asks the user to trust a project that needs it, or only warns if there is no terminal. Returns
/// the keys of the settings that stay ignored.
pub(crate) async fn offer(ctl: &Ctl, cwd: &Path) -> Result<Vec<String>> {
    let workspace = ctl.call(&WorkspaceStatus::new(cwd)).await?;
    if workspace.trusted {
        return Ok(Vec::new());
    }

    if ask::is_possible() && !ctl.json {
        note!("This project has settings that run commands or grant rights:");
        print_new_items(&workspace);
        if ask::confirm("Trust this project?").await? {
            ctl.call(&WorkspaceTrust::new(cwd).digest(workspace.digest))
                .await?;
            return Ok(Vec::new());
        }
    }

    let mut inert: Vec<_> = workspace.items.into_iter().map(|item| item.key).collect();
    inert.retain(|key| !workspace.trusted_keys.contains(key));
    let count = human::count(inert.len(), "setting");
    warn!(
        "going on without {count} of this project: see `agentctl trust --show`, then `agentctl \
         trust` or --trust"
    );
    Ok(inert)
}

/// Trusts the project without showing its settings, for `--trust`.
pub(crate) async fn grant(ctl: &Ctl, cwd: &Path) -> Result<()> {
    ctl.call(&WorkspaceTrust::new(cwd)).await?;
    Ok(())
}

/// Returns one sentence that says whether the project is trusted.
pub(crate) fn state(workspace: &Workspace) -> String {
    let root = workspace.root.display();
    if !workspace.trusted && !workspace.trusted_keys.is_empty() {
        let keys = workspace.trusted_keys.join(", ");
        format!("{root} is not trusted, apart from {keys}. All else is inert.")
    } else if !workspace.trusted {
        format!("{root} is not trusted: its hooks, servers, allow rules and commands are inert.")
    } else if workspace.items.is_empty() {
        format!("Nothing in {root} needs trust.")
    } else {
        format!("{root} is trusted, until these settings change.")
    }
}

/// Lists all the settings that need trust.
pub(crate) fn items(workspace: &Workspace) -> Vec<Line> {
    item_lines(workspace, |_| true)
}

fn print_state(workspace: &Workspace) {
    say!("{}", state(workspace));
}

fn print_all_items(workspace: &Workspace) {
    for line in items(workspace) {
        line.say();
    }
    print_state(workspace);
}

/// Lists the new settings, and only counts those trusted before, so that a change stands out.
fn print_new_items(workspace: &Workspace) {
    for line in item_lines(workspace, |item| item.new) {
        line.note();
    }

    let trusted_before = workspace.items.iter().filter(|item| !item.new).count();
    if trusted_before > 0 {
        let count = human::count(trusted_before, "setting");
        note!("And {count} that you trusted before: see `agentctl trust --show`.");
    }
}

/// Lists settings under their files. A `Table` could cut off a part of what is to be trusted.
fn item_lines(workspace: &Workspace, is_shown: fn(&TrustItem) -> bool) -> Vec<Line> {
    let shown: Vec<_> = workspace
        .items
        .iter()
        .filter(|item| is_shown(item))
        .collect();
    // In a project that was never trusted, every setting is new and none needs a mark.
    let was_trusted = workspace.items.iter().any(|item| !item.new);

    let mut lines = Vec::new();
    for items in shown.chunk_by(|first, second| first.file == second.file) {
        lines.push(Line::styled(style::BOLD, items[0].file.to_string_lossy()));
        for item in items {
            let mark = if item.new && was_trusted {
                "  (new) "
            } else {
                "  "
            };
            let line = Line::styled(style::YELLOW, mark)
                .dim(format!("{}: ", item.key))
                .plain(reveal(&item.value).replace('\n', "\n      "));
            lines.push(line);
        }
    }
    lines
}
