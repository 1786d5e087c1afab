//! One project's task graph in memory, with the journal that appends to its stream.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use agentd_core::tasks::Graph;
use agentd_core::{ApiError, Entry};
use agentd_protocol::EventKind;
use agentd_protocol::id::RunId;
use agentd_protocol::run::Run;
use agentd_store::{Batch, Journal, Receipt};
use serde::Serialize;
use tokio::sync::{Mutex, Notify, RwLock, watch};

/// A graph stays loaded for as long as anyone but its scheduler holds it.
pub(super) struct LoadedGraph {
    /// The key of the project.
    pub(super) project: String,
    pub(super) journal: Arc<Journal<Graph>>,
    /// The journal wakes only one waiter, the scheduler, which passes the news on through this.
    pub(super) changes: watch::Sender<()>,
    /// Held while a run is reopened and while its environment is deleted, so that a run which has
    /// just been reopened cannot lose its environment.
    pub(super) env_lock: Mutex<()>,
    /// Held while the branch of a run that is being rebuilt is moved back.
    pub(super) rewind_lock: Mutex<()>,
    /// Held while a ticket is claimed, so that two runs cannot both find it free.
    pub(super) claim_lock: Mutex<()>,
    branch_locks: parking_lot::Mutex<HashMap<RunId, Weak<RwLock<()>>>>,
    /// Has the attempts that wait for their surroundings look again at once.
    pub(super) resumed: Notify,
    /// The runs whose repository may still hold what an earlier daemon left half done.
    pub(super) unrecovered: Mutex<HashSet<RunId>>,
}

impl LoadedGraph {
    pub(super) fn new(project: &str, journal: Arc<Journal<Graph>>) -> Self {
        let open_runs = journal.read(|graph| {
            let ids = graph.open_runs().map(|state| state.run.run_id.clone());
            ids.collect()
        });
        Self {
            project: project.to_owned(),
            journal,
            changes: watch::Sender::new(()),
            env_lock: Mutex::new(()),
            rewind_lock: Mutex::new(()),
            claim_lock: Mutex::new(()),
            branch_locks: parking_lot::Mutex::default(),
            resumed: Notify::new(),
            unrecovered: Mutex::new(open_runs),
        }
    }

    /// A landing writes this lock, and a call that was approved for the run's branch as it is reads
    /// it. No such call outlives the daemon, so the lock need not either.
    pub(super) fn branch_lock(&self, run: &RunId) -> Arc<RwLock<()>> {
        let mut locks = self.branch_locks.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(run).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(run.clone(), Arc::downgrade(&lock));
        lock
    }

    /// Reads the graph as it is in memory, with events that may not be on disk yet.
    pub(super) fn read<T>(&self, view: impl FnOnce(&Graph) -> T) -> T {
        self.journal.read(view)
    }

    /// Reads the graph, and waits until what was read is on disk. Answers to clients and side
    /// effects rest on this, so that no crash or full disk can take their grounds away.
    pub(super) async fn read_committed<T>(
        &self,
        view: impl FnOnce(&Graph) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let result = self.journal.read(view);
        self.journal.sync().await?;
        result
    }

    pub(super) async fn run(&self, id: &RunId) -> Result<Run, ApiError> {
        self.read_committed(|graph| Ok(graph.run(id).clone())).await
    }

    /// Waits until a condition holds for the graph in memory.
    pub(super) async fn until(&self, condition: impl Fn(&Graph) -> bool) {
        let mut changes = self.changes.subscribe();
        while !self.read(&condition) {
            _ = changes.changed().await;
        }
    }

    /// Appends one event, and waits for the disk.
    pub(super) async fn record(&self, event: impl Into<EventKind>) -> Result<(), ApiError> {
        Ok(self.journal.append(Entry::new(event)).wait().await?)
    }

    /// Appends the events that `decide` returns, with no other append in between, and waits for
    /// the disk.
    pub(super) async fn commit(
        &self,
        decide: impl FnOnce(&Graph) -> Result<Vec<Entry>, ApiError>,
    ) -> Result<(), ApiError> {
        self.commit_with_receipt(&Receipt::default(), |graph| Ok((decide(graph)?, ())))
            .await
    }

    /// As [`commit`](Self::commit), and also stores the result for a repeat of the request.
    pub(super) async fn commit_with_receipt<T: Serialize>(
        &self,
        receipt: &Receipt,
        decide: impl FnOnce(&Graph) -> Result<(Vec<Entry>, T), ApiError>,
    ) -> Result<T, ApiError> {
        let decided = self.journal.transact(|graph| {
            let (entries, result) = decide(graph)?;
            let statement = receipt.statement(self.journal.stream(), &result)?;
            Ok((
                Batch {
                    entries,
                    statements: statement.into_iter().collect(),
                },
                result,
            ))
        });
        match decided {
            Ok((commit, result)) => {
                commit.wait().await?;
                Ok(result)
            }
            // A refusal, too, must rest only on what is on disk.
            Err(refusal) => {
                self.journal.sync().await?;
                Err(refusal)
            }
        }
    }
}
