//! The methods that show and undo what turns did to files: `session/diff`, `session/undo`,
//! `session/redo` and `checkpoint/*`.

use agentd_protocol::checkpoint::{
    CheckpointList, CheckpointRestore, CheckpointShow, SessionDiff, SessionRedo, SessionUndo,
};
use agentd_workspace::DiffForm;

use super::{Router, page};
use crate::session::undo::{RestoreOptions, Selection, Undo};

pub(crate) fn register(router: &mut Router, undo: &Undo) {
    router.method(undo, |undo, params: SessionDiff| async move {
        undo.diff(
            &params.session_id,
            params.turn_id.as_ref(),
            form(params.patch),
        )
        .await
    });
    router.method(undo, |undo, params: SessionUndo| async move {
        let selection = params.turn_id.map_or(Selection::LastTurn, Selection::Turn);
        let options = RestoreOptions {
            keep: params.keep,
            force: params.force,
            preview: params.preview,
            ..RestoreOptions::default()
        };
        undo.restore(&params.session_id, selection, options).await
    });
    router.method(undo, |undo, params: SessionRedo| async move {
        // A redo is an undo of the latest restore.
        let selection = Selection::LastRestore;
        let options = RestoreOptions {
            keep: params.keep,
            only: params.only,
            preview: params.preview,
            ..RestoreOptions::default()
        };
        undo.restore(&params.session_id, selection, options).await
    });

    router.method(undo, |undo, params: CheckpointList| async move {
        let cursor = page::cursor(params.cursor.as_deref())?;
        let limit = page::limit(params.limit)?;
        undo.list(&params.session_id, cursor, limit).await
    });
    router.method(undo, |undo, params: CheckpointShow| async move {
        undo.show(
            &params.session_id,
            params.turn_id.as_ref(),
            form(params.patch),
        )
        .await
    });
    router.method(undo, |undo, params: CheckpointRestore| async move {
        let selection = Selection::Since(params.turn_id);
        let options = RestoreOptions {
            keep: params.keep,
            force: params.force,
            preview: params.preview,
            ..RestoreOptions::default()
        };
        undo.restore(&params.session_id, selection, options).await
    });
}

fn form(wants_patch: bool) -> DiffForm {
    if wants_patch {
        DiffForm::WithPatch
    } else {
        DiffForm::Readable
    }
}
