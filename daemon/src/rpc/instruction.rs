//! The `instruction/*` methods, which list the instruction files in use and send one anew.

use agentd_protocol::Done;
use agentd_protocol::instruction::{InstructionFiles, InstructionList, InstructionReload};

use super::{Router, page};
use crate::session::Views;

pub(crate) fn register(router: &mut Router, views: &Views) {
    router.method(views, |views, params: InstructionList| async move {
        let session = params.session_id.as_ref();
        let mut files = views.instruction_files(&params.cwd, session).await?;
        let next = page::slice(&mut files, params.cursor, params.limit)?;
        Ok(InstructionFiles::new(files).next_cursor(next))
    });
    router.method(views, |views, params: InstructionReload| async move {
        let reloading = views.reload_instructions(&params.session_id, &params.file);
        reloading.await.map(|()| Done::new())
    });
}
