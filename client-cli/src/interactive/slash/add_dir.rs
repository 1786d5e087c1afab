//! `/add-dir`, which adds a folder to the session's workspace, or takes one out again.

use std::path::Path;

use agentd_protocol::session::{SessionGet, SessionUpdate};
use anyhow::{Result, bail, ensure};

use super::{arguments, require_session};
use crate::commands::session::set::added_folder;
use crate::interactive::chat::Chat;
use crate::output::human;

const USAGE: &str = "`/add-dir FOLDER` adds a folder, and `/add-dir --remove FOLDER` takes it out";

/// Makes the change, if there is one, and says which folders the session now has.
pub(super) async fn run(chat: &mut Chat<'_>, arguments: &str) -> Result<()> {
    let ctl = chat.ctl.within(&chat.cwd, None);
    let (flags, text) = arguments::flags_and_text(arguments);
    let folder = arguments::path(text).map(|typed| ctl.path(Path::new(&typed)));

    let session = match (flags.as_slice(), folder, chat.session_id()) {
        ([], None, None) => bail!(USAGE),
        ([], None, Some(id)) => ctl.call(&SessionGet::new(id)).await?,
        ([], Some(folder), _) => {
            // A typo must not leave an empty session behind.
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
            let id = chat.create_session_if_needed().await?;
            let update = SessionUpdate::new(id).add_directories([folder]);
            ctl.call_with_retry(&update).await?
        }
        (["--remove"], Some(folder), _) => {
            let session = ctl.call(&SessionGet::new(require_session(chat)?)).await?;
            let folder = added_folder(&session, &folder)?;
            let update = SessionUpdate::new(session.session_id).remove_directories([folder]);
            ctl.call_with_retry(&update).await?
        }
        _ => bail!(USAGE),
    };

    let folders = session.additional_directories.iter();
    let names: Vec<_> = folders.map(|folder| human::path(folder)).collect();
    chat.transcript.remark(if names.is_empty() {
        format!("This session has no added folders. {USAGE}.")
    } else {
        format!("Also in this session's workspace: {}", names.join(", "))
    });
    Ok(())
}
