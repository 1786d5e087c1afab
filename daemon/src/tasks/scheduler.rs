//! The loop of one task graph: end the runs that are over, start the attempts and assessments that
//! are due, and keep the executor going on each of them that has something to do.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use agentd_core::Entry;
use agentd_core::tasks::{Action, Graph, decisions, next_action, outage_change, run_ending};
use agentd_protocol::id::{AssessmentId, AttemptId, RunId};
use agentd_store::StoreError;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::executor::{Executor, RETRY_DELAY};
use super::loaded::LoadedGraph;
use super::notifier::OutageNotices;
use super::run_end::RunEnd;

/// How long a graph with nothing to do stays loaded, for the next request.
const LINGER: Duration = Duration::from_secs(10);
/// No event can say that the daemon's own disk is full, so it is looked at this often during work.
const OWN_DISK_POLL: Duration = Duration::from_secs(2);

pub(crate) struct Scheduler {
    pub(crate) executor: Executor,
    pub(crate) run_end: RunEnd,
}

/// What the executor can be busy with.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Execution {
    Attempt(AttemptId),
    Assessment(AssessmentId),
}

impl Scheduler {
    /// Schedules a graph's work, and returns once there has been none for a while.
    pub(super) async fn run_until_idle(&self, graph: &Arc<LoadedGraph>) {
        let mut executions = JoinSet::new();
        let mut executing: HashSet<Execution> = HashSet::new();
        let mut notices = OutageNotices::new(&self.run_end.notifier, graph);
        let mut next_look = Instant::now() + OWN_DISK_POLL;
        loop {
            if graph.journal.failure().is_some() {
                notices.look_at_own_disk().await;
                reload(graph).await;
                // The write that failed may have been the very record of the outage.
                notices.look_at_own_disk().await;
                // The disk is probably still full.
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            }
            if self.advance_runs(graph, &notices).await.is_err() {
                continue;
            }
            graph.changes.send_replace(());
            notices.look_for_pauses().await;

            for execution in graph.read(|graph| executions_due(graph, &executing)) {
                executing.insert(execution.clone());
                executions.spawn(execution.run(self.executor.clone(), graph.clone()));
            }
            tokio::select! {
                () = graph.journal.changed() => {}
                Some(Ok(ended)) = executions.join_next() => {
                    executing.remove(&ended);
                }
                () = sleep_until(next_look), if notices.needs_looks() => {
                    notices.look_at_own_disk().await;
                    next_look = Instant::now() + OWN_DISK_POLL;
                }
                () = tokio::time::sleep(LINGER), if executing.is_empty() => return,
            }
        }
    }

    /// Whether the graph would do nothing until a client changes it.
    pub(super) fn is_idle(graph: &Graph) -> bool {
        let has_work =
            |state| run_ending(graph, state).is_some() || !decisions(graph, state).is_empty();
        graph.live.is_empty() && graph.assessments.is_empty() && !graph.open_runs().any(has_work)
    }

    /// Clears what a killed daemon left in the repositories of the open runs.
    pub(super) async fn recover(&self, graph: &LoadedGraph) {
        let runs = graph.unrecovered.lock().await.clone();
        for run in &runs {
            self.executor.recover(graph, run).await;
        }
    }

    /// Ends the runs that are over, starts attempts in the others, and records their outages.
    async fn advance_runs(
        &self,
        graph: &LoadedGraph,
        notices: &OutageNotices<'_>,
    ) -> Result<(), StoreError> {
        // A run's worktrees go before its end is recorded, since nothing looks at it afterwards.
        let over = graph.read(runs_that_are_over);
        if !over.is_empty() {
            graph.journal.sync().await?;
        }
        for run in &over {
            self.run_end.clean_up(graph, run).await;
        }

        let decided = graph.journal.transact(|graph| {
            let mut entries = Vec::new();
            let mut ended = Vec::new();
            let mut held_up = Vec::new();
            for state in graph.open_runs() {
                let id = &state.run.run_id;
                if let Some(change) = outage_change(graph, state) {
                    entries.push(Entry::new(change));
                    if state.run.outage.is_none() {
                        held_up.push(id.clone());
                    }
                }
                match run_ending(graph, state) {
                    None => entries.extend(decisions(graph, state)),
                    Some(ending) if over.contains(id) => {
                        entries.push(Entry::new(ending));
                        ended.push((id.clone(), state.verifying.is_some()));
                    }
                    // The run became over just now. That event wakes the loop again.
                    Some(_) => {}
                }
            }
            if entries.is_empty() {
                Err(())
            } else {
                Ok((entries.into(), (ended, held_up)))
            }
        });
        let Ok((commit, (ended, held_up))) = decided else {
            return Ok(());
        };
        commit.wait().await?;
        for run in &held_up {
            notices.began(run).await;
        }
        for (run, was_verifying) in &ended {
            // Whoever has the checks repeated waits for the result.
            if !was_verifying {
                self.run_end.announce(graph, run).await;
            }
            self.run_end.envs.delete_if_ended(graph, run).await;
        }
        Ok(())
    }
}

/// After a failed write, the graph in memory is ahead of the disk. This goes back to what the disk
/// has, from which each attempt continues as it would after a crash.
async fn reload(graph: &LoadedGraph) {
    while graph.journal.reload().await.is_err() {
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

fn runs_that_are_over(graph: &Graph) -> Vec<RunId> {
    let endings = graph.open_runs().filter_map(|it| run_ending(graph, it));
    endings.map(|ending| ending.run_id).collect()
}

/// What has something to do, and the executor is not busy with already.
fn executions_due(graph: &Graph, executing: &HashSet<Execution>) -> Vec<Execution> {
    let attempts = graph.live.keys().cloned().map(Execution::Attempt);
    let assessments = graph.assessments.keys().cloned().map(Execution::Assessment);
    let has_work = |execution: &Execution| match execution {
        Execution::Attempt(id) => next_action(graph, id) != Action::Wait,
        Execution::Assessment(_) => true,
    };
    let all = attempts.chain(assessments);
    all.filter(|it| !executing.contains(it) && has_work(it))
        .collect()
}

impl Execution {
    /// Returns itself, so that the scheduler knows to look at it again.
    async fn run(self, executor: Executor, graph: Arc<LoadedGraph>) -> Self {
        match self.clone() {
            Self::Attempt(id) => executor.execute(graph, id).await,
            Self::Assessment(id) => executor.assess(graph, id).await,
        }
        self
    }
}
