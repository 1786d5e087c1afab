//! `agentctl session set`: changes the choices, the folders or the title of an existing session.

use std::path::{Path, PathBuf};

use agentd_protocol::session::Session;
use anyhow::Result;

use super::SessionArg;
use super::show::print_fields;
use crate::choices::Choices;
use crate::ctl::Ctl;
use crate::exit::usage;

/// Change a session's mode, model, effort, folders or title; the change applies from its next step
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    choices: Choices,
    /// Set the title that lists show
    #[arg(long)]
    title: Option<String>,
    /// Take back what approvals have allowed for this session, such as all edits
    #[arg(long)]
    ask_again: bool,
    /// Add this folder to the session's workspace, for file tools and commands; may be repeated
    #[arg(long, value_name = "FOLDER")]
    add_dir: Vec<PathBuf>,
    /// Take an added folder out of the workspace again; may be repeated
    #[arg(long, value_name = "FOLDER")]
    remove_dir: Vec<PathBuf>,
}

pub(super) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    let changes_folders = !args.add_dir.is_empty() || !args.remove_dir.is_empty();
    if args.choices == Choices::default()
        && args.title.is_none()
        && !args.ask_again
        && !changes_folders
    {
        return Err(usage(
            "say what to change: --mode, --model, --effort, --local-only, --ask-again, --add-dir, \
             --remove-dir or --title",
        ));
    }

    let session = args.session.find(ctl).await?;
    let added: Vec<_> = args.add_dir.iter().map(|folder| ctl.path(folder)).collect();
    let removed = args
        .remove_dir
        .iter()
        .map(|folder| added_folder(&session, &ctl.path(folder)));
    let params = args
        .choices
        .update(&session.session_id)
        .title(args.title)
        .add_directories(added)
        .remove_directories(removed.collect::<Result<Vec<_>>>()?)
        .ask_again(args.ask_again);
    ctl.print(&params, print_fields).await
}

/// Returns the session's name for a folder that was added to it. The folder may be gone.
pub(crate) fn added_folder(session: &Session, path: &Path) -> Result<PathBuf> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if !session.additional_directories.contains(&real) {
        let name = path.display();
        return Err(usage(format!("{name} was not added to this session")));
    }
    Ok(real)
}
