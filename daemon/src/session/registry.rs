//! Finds sessions in the store, and keeps the loaded ones, each with its journal and its runner.
//!
//! A session never has two journals. It is loaded by one caller at a time, and unloaded only when
//! nothing but its runner holds it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use agentd_core::{ApiError, State, Step, next_step, only_match, outage};
use agentd_protocol::Time;
use agentd_protocol::id::{SessionId, TurnId};
use agentd_protocol::session::Session as Summary;
use agentd_protocol::turn::TurnFinished;
use agentd_store::{Journal, Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::recovery::{self, Interruption, STORE_RETRY_DELAY};
use super::runner::Runner;

/// The registry of sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Sessions(Arc<Registry>);

struct Registry {
    store: Store,
    loaded: Mutex<HashMap<SessionId, Arc<Slot>>>,
    /// Set after the registry is built, because the runner's steps open sessions themselves.
    runner: OnceLock<Arc<Runner>>,
    runner_tasks: TaskTracker,
    stopping: CancellationToken,
}

/// A session's place in the registry. It is empty while the session is being loaded or created.
type Slot = OnceCell<Arc<Session>>;

/// A loaded session. It stays loaded for as long as someone holds it.
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) journal: Arc<Journal<State>>,
    /// Held while work is queued and while a turn finishes, so that a steer cannot fall between two
    /// turns. Whoever needs the session to stay idle holds it too.
    pub(super) queue_lock: tokio::sync::Mutex<()>,
    /// Cancelled when the session is deleted or the daemon stops.
    pub(super) stop_runner: CancellationToken,
    /// The latest wait after which the turn found its surroundings working. The log shows that only
    /// once the next call has ended.
    pub(crate) outlasted: Mutex<Option<outage::Wait>>,
    /// Set while an external agent works, for the message of an attempt that runs out of time.
    pub(crate) agent_output: Mutex<Option<crate::external_agents::LastOutput>>,
    /// The `seq` of the results with which the last step ended, until the next step begins.
    pub(super) secrets_learned_at: Mutex<Option<u64>>,
    /// The hosts that were approved for it before the daemon started.
    pub(super) earlier_hosts: OnceCell<Vec<String>>,
}

impl Sessions {
    pub(super) fn new(store: &Store) -> Self {
        Self(Arc::new(Registry {
            store: store.clone(),
            loaded: Mutex::default(),
            runner: OnceLock::new(),
            runner_tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }))
    }

    /// Sets what runs each loaded session. It must be called before any session is opened.
    pub(super) fn set_runner(&self, runner: Runner) {
        self.0.runner.get_or_init(|| Arc::new(runner));
    }

    /// The store that holds the sessions' logs.
    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    /// Returns the session with this id, and loads it first if it is not loaded.
    pub(crate) async fn open(&self, id: &SessionId) -> Result<Arc<Session>, ApiError> {
        let session = self.get_or_insert(id, self.load(id)).await?;
        // A request must not be refused for an earlier request's failure: there may be room on the
        // disk by now.
        _ = tokio::time::timeout(STORE_RETRY_DELAY, session.journal.recovered()).await;
        Ok(session)
    }

    /// Returns the session with this id. If there is none, `first_commit` is run to store it.
    pub(super) async fn open_or_create(
        &self,
        id: &SessionId,
        first_commit: impl Future<Output = Result<Arc<Journal<State>>, ApiError>>,
    ) -> Result<Arc<Session>, ApiError> {
        let load_or_create = async {
            if self.store().last_seq(&id.into()).await? > 0 {
                return self.load(id).await;
            }
            Ok(self.start_runner(id, first_commit.await?))
        };
        self.get_or_insert(id, load_or_create).await
    }

    /// Returns the stored summary of the session with exactly this id, without loading the session.
    pub(crate) async fn summary(&self, id: &SessionId) -> Result<Summary, ApiError> {
        let matches = self.store().sessions().by_prefix(id.as_str()).await?;
        matches
            .into_iter()
            .find(|summary| summary.session_id == *id)
            .ok_or_else(|| not_found(id))
    }

    /// Like [`Self::summary`], but also accepts the start of an id that no other session shares.
    pub(crate) async fn find(&self, prefix: &SessionId) -> Result<Summary, ApiError> {
        if prefix.as_str().is_empty() {
            return Err(not_found(prefix));
        }
        let matches = self.store().sessions().by_prefix(prefix.as_str()).await?;
        only_match("session", prefix.as_str(), matches)?.ok_or_else(|| not_found(prefix))
    }

    /// Waits until a turn has ended, without keeping its session loaded.
    pub(crate) async fn outcome(
        &self,
        id: &SessionId,
        turn: &TurnId,
    ) -> Result<TurnFinished, StoreError> {
        // Subscribing before the first look means that no end can be missed.
        let mut bulletins = self.store().bulletins();
        loop {
            if let Some(finished) = self.store().turn_end(&id.into(), turn).await? {
                return Ok(finished);
            }
            // Look again after news of this turn, or after news was lost.
            loop {
                match bulletins.recv().await {
                    Ok(event) if event.turn_id.as_ref() != Some(turn) => {}
                    Ok(_) | Err(RecvError::Lagged(_)) => break,
                    Err(RecvError::Closed) => return Err(StoreError::Closed),
                }
            }
        }
    }

    /// Counts the sessions that would be interrupted if the daemon stopped now.
    pub(crate) fn active(&self) -> usize {
        let is_active = |state: &State| {
            !matches!(next_step(state), Step::Wait(_)) || state.running_jobs().next().is_some()
        };
        let loaded = self.0.loaded.lock();
        loaded
            .values()
            .filter_map(|slot| slot.get())
            .filter(|session| session.journal.read(is_active))
            .count()
    }

    /// Stops every runner where it is, as a crash would. The next daemon resumes from the log.
    pub(crate) async fn stop(&self) {
        self.0.stopping.cancel();
        self.0.runner_tasks.close();
        self.0.runner_tasks.wait().await;
    }

    pub(super) fn is_loaded(&self, id: &SessionId) -> bool {
        self.0.loaded.lock().contains_key(id)
    }

    /// Unloads a session if only its runner holds it and `is_idle` is true, and returns whether it
    /// did. Nobody can open the session between that check and the unloading.
    pub(super) fn unload(&self, session: &Arc<Session>, is_idle: impl FnOnce() -> bool) -> bool {
        let mut loaded = self.0.loaded.lock();
        let nobody_is_opening = loaded
            .get(&session.id)
            .is_some_and(|slot| Arc::strong_count(slot) == 1);
        // The slot and the runner hold the session, and the session holds the journal.
        let is_unused = Arc::strong_count(session) == 2 && Arc::strong_count(&session.journal) == 1;
        if !(nobody_is_opening && is_unused && is_idle()) {
            return false;
        }

        loaded.remove(&session.id);
        if loaded.is_empty() {
            loaded.shrink_to_fit();
            tokio::task::spawn_blocking(agentd_exec::return_free_memory);
        }
        true
    }

    /// Drops a deleted session from the registry, whoever still holds it.
    pub(super) fn remove(&self, id: &SessionId) {
        self.0.loaded.lock().remove(id);
    }

    /// Returns the loaded session, or else the one that `make` produces. Only one caller at a time
    /// runs its `make`.
    async fn get_or_insert(
        &self,
        id: &SessionId,
        make: impl Future<Output = Result<Arc<Session>, ApiError>>,
    ) -> Result<Arc<Session>, ApiError> {
        let slot = self.0.loaded.lock().entry(id.clone()).or_default().clone();
        let session = slot.get_or_try_init(|| make).await.cloned();
        if session.is_err() {
            // The empty slot is removed, unless a holder besides the map and this call will try.
            let mut loaded = self.0.loaded.lock();
            if Arc::strong_count(&slot) == 2 && !slot.initialized() {
                loaded.remove(id);
            }
        }
        session
    }

    async fn load(&self, id: &SessionId) -> Result<Arc<Session>, ApiError> {
        let journal = Journal::<State>::open(self.store(), &id.into()).await?;
        if journal.read(|state| state.created_at == Time::default()) {
            return Err(not_found(id));
        }
        recovery::record(id, &journal, Interruption::Restart);
        Ok(self.start_runner(id, journal))
    }

    fn start_runner(&self, id: &SessionId, journal: Arc<Journal<State>>) -> Arc<Session> {
        let loaded_through = journal.read(|state| state.seq);
        let session = Arc::new(Session {
            id: id.clone(),
            journal,
            queue_lock: Default::default(),
            outlasted: Mutex::default(),
            agent_output: Mutex::default(),
            secrets_learned_at: Mutex::default(),
            earlier_hosts: OnceCell::new(),
            stop_runner: self.0.stopping.child_token(),
        });
        let runner = self.0.runner.get().expect("the runner is set at start-up");
        let run = runner.clone().run(session.clone(), loaded_through);
        let until_stopped = session.stop_runner.clone().run_until_cancelled_owned(run);
        self.0.runner_tasks.spawn(until_stopped);
        session
    }
}

fn not_found(id: &SessionId) -> ApiError {
    ApiError::not_found(format!(
        "there is no session {:?}; `agentctl session list` shows them",
        agentd_text::head(id.as_str(), 64)
    ))
}
