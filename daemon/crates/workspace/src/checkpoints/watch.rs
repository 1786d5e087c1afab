//! The handle by which a call, and the jobs that it starts, have their changes recorded.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::ProjectConfig;
use agentd_exec::WriteCounter;
use agentd_policy::Footprint;
use agentd_protocol::Time;
use anyhow::Result;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::alibi::Alibi;
use super::blame::{Author, Owner, Writer};
use super::exposure::Exposure;
use super::tracker::Active;
use super::{Checkpoints, HEARTBEAT_MILLIS, turn};
use crate::MAX_FILE_BYTES;

/// How often a running command's count of written bytes is read.
const COUNT_INTERVAL: Duration = Duration::from_millis(100);

/// Counts changes as a call's, until the call and its jobs have ended or all clones are dropped.
#[derive(Clone)]
pub struct Watch(Arc<Inner>);

struct Inner {
    checkpoints: Checkpoints,
    active: Arc<Active>,
    exposure: Exposure,
    running: Mutex<Running>,
    /// Keeps the end of a quick job from overtaking the end of the call that started it.
    ending: tokio::sync::Mutex<()>,
}

struct Running {
    call: bool,
    jobs: usize,
}

impl Checkpoints {
    /// Durably saves what a call can change, before it runs. The first of `owners` is the call's own
    /// turn.
    pub async fn watch(
        &self,
        config: &ProjectConfig,
        owners: Vec<Owner>,
        footprint: Footprint,
        author: Author,
    ) -> Result<Watch> {
        let mut scanner = self.scanner(config);
        if author == Author::FileTool {
            scanner.max_file_bytes = MAX_FILE_BYTES;
            scanner.max_total_bytes = u64::MAX;
        }
        let writer = Writer {
            owners,
            footprint,
            author,
            scanner,
            began: Time::now().unix_millis(),
            is_job: false,
            last_seen: None,
            alibi: Alibi::default(),
        };
        let checkpoints = self.clone();
        self.with_db(move |shared, db| {
            let _no_pruning = shared.prune_lock.read();
            let (active, exposure) = shared.tracker.begin(db, writer)?;
            // The handle is made here, so that it is dropped even if the caller has gone.
            Ok(Watch(Arc::new(Inner {
                checkpoints,
                active,
                exposure,
                ending: tokio::sync::Mutex::default(),
                running: Mutex::new(Running {
                    call: true,
                    jobs: 0,
                }),
            })))
        })
        .await
    }
}

impl Watch {
    pub fn exposure(&self) -> &Exposure {
        &self.0.exposure
    }

    /// Notes in the checkpoints that the call may change more than they will know.
    pub async fn add_gap(&self, gap: String) -> Result<()> {
        let writer = self.0.active.writer();
        let adding = self.0.checkpoints.with_db(move |shared, db| {
            let _recording = shared.tracker.recording.lock();
            for owner in &writer.owners {
                turn::add_gap(db, owner, &writer.scanner.root, &gap)?;
            }
            Ok(())
        });
        adding.await
    }

    /// Runs the call, and then records its changes.
    pub async fn during<T>(&self, call: impl Future<Output = T>) -> T {
        let result = tokio::select! {
            biased;
            result = call => result,
            never = self.show_signs_of_life() => match never {},
        };

        let _in_order = self.0.ending.lock().await;
        let has_jobs = {
            let mut running = self.0.running.lock();
            running.call = false;
            running.jobs > 0
        };
        if has_jobs {
            let active = self.0.active.clone();
            let recording = self.0.checkpoints.with_db(move |shared, db| {
                let _no_pruning = shared.prune_lock.read();
                shared.tracker.continue_as_job(db, &active)
            });
            warn_of_failure(recording.await);
        } else {
            end(self.0.checkpoints.clone(), self.0.active.clone()).await;
        }
        result
    }

    /// Notes that the call's sandbox keeps it from changing protected files.
    pub fn set_guarded(&self) {
        self.0.active.writer.lock().alibi.is_guarded = true;
    }

    /// Notes the times in which the call's command writes to no file. What is saved in such a time
    /// is someone else's.
    pub async fn note_pauses(&self, counter: WriteCounter) -> Infallible {
        let is_exact = self.0.active.writer.lock().footprint.is_exact();
        if is_exact {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(COUNT_INTERVAL).await;
            let start = Time::now().unix_millis();
            if let Some(written) = counter.read().await {
                let span = start..Time::now().unix_millis();
                self.0.active.writer.lock().alibi.add_count(written, span);
            }
        }
    }

    pub fn job_started(&self) {
        self.0.running.lock().jobs += 1;
    }

    /// Records a job's last changes. They count as a call's if the job `was_awaited`: it ran to its
    /// end within its turn.
    pub async fn job_ended(&self, was_awaited: bool) {
        let _in_order = self.0.ending.lock().await;
        let is_last = {
            let mut running = self.0.running.lock();
            running.jobs -= 1;
            running.jobs == 0 && !running.call
        };
        if is_last {
            self.0.active.set_is_job(!was_awaited);
            let checkpoints = &self.0.checkpoints;
            end(checkpoints.clone(), self.0.active.clone()).await;
            if !was_awaited {
                let root = self.0.active.writer().scanner.root;
                checkpoints.0.tracker.unload(&root);
            }
        }
    }

    /// Keeps a file's time fresh. After a crash, it tells the call's changes from later ones.
    async fn show_signs_of_life(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_millis(HEARTBEAT_MILLIS as u64)).await;
            let path = self.0.checkpoints.0.heartbeat_path();
            _ = spawn_blocking(move || std::fs::write(path, "")).await;
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let running = self.running.get_mut();
        if (running.call || running.jobs > 0)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(end(self.checkpoints.clone(), self.active.clone()));
        }
    }
}

async fn end(checkpoints: Checkpoints, active: Arc<Active>) {
    let ending = checkpoints.with_db(move |shared, db| {
        {
            let _no_pruning = shared.prune_lock.read();
            shared.tracker.end(db, &active)?;
        }
        shared.keep_to_quota(db)
    });
    warn_of_failure(ending.await);
}

/// The tracker tries again before its next work, and that work fails if the fault lasts.
fn warn_of_failure(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!("a call's changes are not yet in its checkpoint: {error:#}");
    }
}
