//! Lists the instruction files in use for a client, and gives a model the new text of one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_core::{ApiError, Detail, Entry};
use agentd_policy::Policy;
use agentd_protocol::id::{MessageId, SessionId, TurnId};
use agentd_protocol::instruction::InstructionFile;
use agentd_protocol::message::{NoticeKind, NoticeQueued};

use super::{Views, folder};
use crate::extensions::instructions::{Instructions, Reader};
use crate::tools::{self, Scope};

impl Views {
    /// The instruction files of a session, or else those that a new session in `cwd` would get.
    pub(crate) async fn instruction_files(
        &self,
        cwd: &Path,
        session: Option<&SessionId>,
    ) -> Result<Vec<InstructionFile>, ApiError> {
        let files = match session {
            Some(id) => self.read_for_session(id).await?.1,
            None => {
                let cwd = folder(cwd).await?;
                let config = self.scopes.config.project(&cwd).await;
                let policy = Policy::of_project(&config, &self.scopes.paths);
                self.read(config, policy.into(), cwd, Vec::new()).await?
            }
        };
        let describe = |file: Instructions| {
            InstructionFile::new(file.path, file.text.len() as u64).warning(file.warning)
        };
        Ok(files.into_iter().map(describe).collect())
    }

    /// Queues a notice with the present text of an instruction file, and of any others that the
    /// model lacks, such as the file's new imports.
    pub(crate) async fn reload_instructions(
        &self,
        id: &SessionId,
        file: &Path,
    ) -> Result<(), ApiError> {
        let (scope, mut files) = self.read_for_session(id).await?;
        let journal = &scope.journal;
        // The first request reads all the files anyway.
        if journal.read(|state| state.conversation.selected.is_none()) {
            return Ok(());
        }

        let real = tokio::fs::canonicalize(file).await;
        let file = real.unwrap_or_else(|_| file.to_owned());
        let given = journal.read(|state| state.conversation.instructions.clone());
        files.retain(|found| found.path == file || !given.contains(&found.path));
        let files = tools::instructions::fit(files, scope.budget, &scope);
        let (new_text, instructions) = Instructions::render(files).unwrap_or_default();

        let mut text = String::new();
        if given.contains(&file) {
            let name = scope.policy.view().seen(&file).display().to_string();
            text = format!("The user has changed {name}, so its earlier text no longer holds.\n\n");
        }
        text += &new_text;
        if text.is_empty() {
            return Ok(());
        }
        let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Context, text.trim());
        let entry = Entry::new(notice).with(Detail {
            instructions,
            ..Detail::default()
        });
        Ok(journal.append(entry).wait().await?)
    }

    async fn read_for_session(
        &self,
        id: &SessionId,
    ) -> Result<(Scope, Vec<Instructions>), ApiError> {
        let session = self.sessions.open(id).await?;
        let scope = self.scopes.build(&session, &TurnId::generate()).await;
        let given = session
            .journal
            .read(|state| state.conversation.instructions.clone());
        let files = self
            .read(
                scope.config.clone(),
                scope.policy.clone(),
                scope.cwd.clone(),
                given,
            )
            .await?;
        Ok((scope, files))
    }

    /// Reads the files that a fresh prefix would hold. `given` are those that the model has had.
    async fn read(
        &self,
        config: Arc<ProjectConfig>,
        policy: Arc<Policy>,
        cwd: PathBuf,
        given: Vec<PathBuf>,
    ) -> Result<Vec<Instructions>, ApiError> {
        let mut reader = Reader::new(config, policy, Vec::new());
        let read = move || {
            let mut files = reader.at_start(&cwd);
            for path in &given {
                files.extend(reader.again(path));
            }
            files
        };
        agentd_exec::blocking(read).await
    }
}
