//! Shows a session's changes for a review, turn by turn.

use agentd_config::Config;
use agentd_core::ApiError;
use agentd_protocol::changes::{ChangeGroup, FileDiff};
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::review::Comment;
use agentd_text::headline;
use agentd_workspace::Record;
use agentd_workspace::diff::review::Counting;

use super::undo::{MAX_TITLE_BYTES, Undo, status_of};
use crate::review::{FileQuery, show};

#[derive(Clone)]
pub(crate) struct TurnReview {
    pub(crate) undo: Undo,
    pub(crate) config: Config,
}

impl TurnReview {
    /// A group for each turn that changed files, whether it is undone or not.
    pub(crate) async fn files(&self, id: &SessionId) -> Result<Vec<ChangeGroup>, ApiError> {
        let timeline = self.undo.recovered_timeline(id).await?;
        let store = self.undo.sessions.store();
        let mut groups = Vec::new();
        for turn in &timeline.turns {
            let records = timeline.checkpoints.iter();
            let records: Vec<Record> = records
                .filter(|it| it.turn_id == turn.id)
                .cloned()
                .collect();
            let Some(status) = records.last().map(status_of) else {
                continue;
            };
            let gaps: Vec<_> = records.iter().filter_map(|it| it.gap.clone()).collect();
            let listing = self
                .undo
                .checkpoints
                .changed_files(records, Counting::Lines);
            let files = listing.await?.into_iter();
            let files: Vec<_> = files.map(|file| file.listed(&timeline.cwd)).collect();

            let mut group = ChangeGroup::new(files)
                .turn_id(turn.id.clone())
                .title(headline(&turn.prompt, MAX_TITLE_BYTES))
                .status(status)
                .gaps(gaps);
            if let Some(end) = store.turn_end(&id.into(), &turn.id).await? {
                group = group.validation(end.validation).checks(end.checks);
            }
            groups.push(group);
        }
        Ok(groups)
    }

    pub(crate) async fn diff(
        &self,
        id: &SessionId,
        turn: &TurnId,
        query: FileQuery,
    ) -> Result<FileDiff, ApiError> {
        let timeline = self.undo.recovered_timeline(id).await?;
        let checkpoints = &self.undo.checkpoints;
        let listing = checkpoints.changed_files(timeline.of_turn(turn)?, Counting::Nothing);
        let file = query.find(listing.await?)?;
        let contents = checkpoints.contents(file.clone()).await?;
        show(&self.config, &timeline.cwd, file, contents, query).await
    }

    /// Moves comments on earlier versions of files to where their lines are now.
    pub(crate) async fn follow(
        &self,
        id: &SessionId,
        comments: Vec<Comment>,
    ) -> Result<Vec<Comment>, ApiError> {
        let timeline = self.undo.recovered_timeline(id).await?;
        let checkpoints = &self.undo.checkpoints;
        let following = checkpoints.follow_comments(&timeline.cwd, timeline.checkpoints, comments);
        Ok(following.await?)
    }
}
