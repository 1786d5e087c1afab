//! Fills a backup's folder, so that it is either complete or has nothing that looks like a backup.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use agentd_config::Config;
use agentd_policy::{Policy, Secrets};
use agentd_protocol::Env;
use agentd_protocol::backup::Backup;
use agentd_store::{SessionFilter, Store, check_database, copy_database};
use agentd_workspace::saved_work::Screen;
use agentd_workspace::secret_values::{Freshness, SecretSources};
use agentd_workspace::{CHECKPOINTS_FILE, export_checkpoints};
use anyhow::{Context, Result};
use tokio::fs;

use super::{create_private_folder, manifest, records, user_files, work};
use crate::secrets::learn_settings;

/// Writes one backup.
pub(super) struct Writer {
    pub(super) config: Config,
    pub(super) store: Store,
    /// The client's environment.
    pub(super) env: Arc<Env>,
}

impl Writer {
    /// Creates `folder` if necessary and fills it. A failure leaves no new folder behind.
    pub(super) async fn write(&self, folder: &Path) -> Result<Backup> {
        // An existing folder is filled and not replaced, because it may be a link, a mount point or
        // the working directory of the user's shell.
        let is_new = !fs::try_exists(folder).await?;
        create_private_folder(folder).await?;

        // The staging folder's name says that it is no backup, should a crash leave it.
        let staging = folder.join(".agentd-unfinished-backup");
        let backup = self.fill(folder, &staging).await;
        _ = fs::remove_dir_all(staging).await;
        if backup.is_err() && is_new {
            _ = fs::remove_dir(folder).await;
        }
        backup
    }

    /// Copies everything into `staging`, and then moves the copies into `folder`.
    async fn fill(&self, folder: &Path, staging: &Path) -> Result<Backup> {
        let paths = self.config.paths().clone();
        let data = staging.join("data");
        let config = staging.join("config");
        create_private_folder(&data).await?;
        create_private_folder(&config).await?;

        // Checkpoints and commits are on disk before the events that name them. Copying the events
        // first therefore leaves no event without what it names.
        let database = paths.database();
        copy_database(&database, &data.join(manifest::DATABASE))
            .await
            .with_context(|| format!("cannot copy {}", database.display()))?;
        let screen = self.screen().await?;
        let secrets = screen.secrets.clone().with_evident();
        records::redact(data.join(manifest::DATABASE), secrets).await?;
        let mut warnings = Vec::from_iter(self.copy_checkpoints(&data, &screen).await?);
        warnings.extend(work::save_all(self, &screen, &data).await?);

        let top = staging.to_owned();
        let copy_files = move || {
            let warnings = user_files::save(&paths, &screen, &top)?;
            anyhow::Ok((warnings, manifest::write(&top)?))
        };
        let (file_warnings, bytes) = agentd_exec::blocking(copy_files).await??;
        warnings.extend(file_warnings);

        // A restore looks for `data`, so `data` appears last.
        fs::rename(config, folder.join("config")).await?;
        fs::rename(data, folder.join("data")).await?;
        for changed in folder.ancestors().take(2) {
            fs::File::open(changed).await?.sync_all().await?;
        }
        Ok(Backup::new(folder, bytes).warnings(warnings))
    }

    /// Damaged checkpoints cost only the undo of earlier turns, so the rest is saved without them.
    async fn copy_checkpoints(&self, data: &Path, screen: &Screen) -> Result<Option<String>> {
        let file = self.config.paths().data.join(CHECKPOINTS_FILE);
        if !fs::try_exists(&file).await? {
            return Ok(None);
        }
        let copy = data.join(CHECKPOINTS_FILE);
        let Err(error) = export_checkpoints(&file, &copy, screen).await else {
            return Ok(None);
        };
        // The fault may also be that of the backup's own disk.
        if check_database(&file).await.is_ok() {
            return Err(error.context(format!("cannot copy {}", file.display())));
        }
        _ = fs::remove_file(copy).await;
        Ok(Some(format!(
            "{} is damaged and is left out, so this backup cannot undo earlier turns; all else is \
             saved, and `agentctl doctor` says what to do",
            file.display()
        )))
    }

    /// Gathers the known secrets of the user, and of the folder of every session and schedule.
    async fn screen(&self) -> Result<Screen> {
        let mut folders = BTreeSet::new();
        let sessions = self.store.sessions();
        for session in sessions.list(SessionFilter::default(), u32::MAX).await? {
            folders.extend(session.worktree.map(|worktree| worktree.path));
            folders.insert(session.cwd);
        }
        let schedules = self.store.schedules().await?;
        folders.extend(schedules.into_iter().map(|schedule| schedule.cwd));
        Secrets::collect(&self.config.user(), &self.env);
        let paths = self.config.paths();
        let mut projects = Vec::new();
        for folder in folders {
            let Ok(folder) = fs::canonicalize(folder).await else {
                continue;
            };
            let config = self.config.project(&folder).await;
            learn_settings(&config, &self.env, Vec::new());
            let sources = SecretSources::new(&config.project).with_home(&paths.home);
            sources.learn(Freshness::Now).await;
            projects.push((
                config.project.root.clone(),
                Policy::of_project(&config, paths),
            ));
        }
        Ok(Screen {
            secrets: Secrets::known(),
            projects: Arc::new(projects),
        })
    }
}
