//! Keeps the work that was open in a backup from repeating what was done after the backup was made.
//!
//! A run's branch tells which tasks have landed since, so such a run goes on by itself. Nothing
//! tells what a turn, a workflow's step or a schedule has done outside, so those wait for the user.

use std::collections::HashSet;
use std::sync::Arc;

use agentd_core::tasks::{Ending, Graph, LiveAttempt, Stage, label, short_id, stop_request};
use agentd_core::{Entry, Purpose, State};
use agentd_protocol::attempt::AttemptWaiting;
use agentd_protocol::backup::BackupRestored;
use agentd_protocol::id::{MessageId, RunId, SessionId};
use agentd_protocol::message::{NoticeKind, NoticeQueued};
use agentd_protocol::run::{Run, RunStatus, RunStatusChanged};
use agentd_protocol::task::TaskKind;
use agentd_protocol::turn::{PauseReason, TurnCancelling, TurnPaused};
use agentd_store::{Journal, RunFilter, SessionFilter, Store, StreamId};
use agentd_text::head;
use agentd_workspace::{Branch, Repository};
use anyhow::{Context, Result};

use crate::schedules::pause_overdue;
use crate::tasks::catch_up;

const PAUSE_MESSAGE: &str = "This turn comes from a backup, and may have gone on after that was \
                             made. `agentctl session resume` goes on with it.";
const NOTICE: &str = "This conversation was restored from a backup. You may have gone on after the \
                      backup was made, so before you do anything that must not happen twice, \
                      check whether it is done already.";

/// What becomes of the open turns in runs.
#[derive(Default)]
struct RunSessions {
    /// The runs that go on.
    going_on: HashSet<String>,
    /// The sessions of checks and reviews, which are safe to repeat.
    assessments: HashSet<SessionId>,
    /// The sessions of attempts that have ended, or whose task has landed.
    superseded: HashSet<SessionId>,
}

/// Returns the open runs whose branch is there to tell what has landed. Call this before a backup's
/// branches are brought back.
pub(super) async fn runs_with_branch(store: &Store) -> Result<HashSet<RunId>> {
    let mut with_branch = HashSet::new();
    for run in runs(store).await? {
        let (Some(name), false) = (&run.spec.branch, run.status.has_ended()) else {
            continue;
        };
        let branch = Branch {
            repository: Repository(run.spec.cwd.clone()),
            name: name.clone(),
        };
        if let Ok(Some(_)) = branch.tip().await {
            with_branch.insert(run.run_id);
            continue;
        }
        // A branch that was deleted after it was applied had come at least that far.
        let journal = open_graph(store, &run.run_id).await?;
        let last_seen = journal.read(|graph| graph.runs[&run.run_id].last_commit());
        if let Ok(Some(applied)) = branch.base().await
            && let Ok(true) = branch.repository.contains(&applied, &last_seen).await
        {
            branch.ensure(&applied, &applied).await?;
        }
    }
    Ok(with_branch)
}

/// Records what has landed, and pauses all that might otherwise be done twice.
pub(super) async fn settle(
    store: &Store,
    with_branch: &HashSet<RunId>,
    report: &mut BackupRestored,
) -> Result<()> {
    let mut sessions = RunSessions::default();
    for run in runs(store).await? {
        // A run that had failed may have been resumed since.
        if run.status.has_ended() && run.status != RunStatus::Failed {
            continue;
        }
        let journal = open_graph(store, &run.run_id).await?;
        let has_caught_up = record_landings(&journal, &run, report).await;
        let knows_landings = has_caught_up && with_branch.contains(&run.run_id);
        if knows_landings && run.spec.workflow.is_none() {
            sessions.going_on.insert(run.run_id.to_string());
        } else if matches!(run.status, RunStatus::Running | RunStatus::Paused) {
            pause_run(&journal, &run, report).await?;
        }
        journal.read(|graph| sessions.add_those_of(graph));
    }

    let busy = SessionFilter {
        with_work: true,
        ..SessionFilter::default()
    };
    for session in store.sessions().list(busy, u32::MAX).await? {
        settle_turn(store, &session.session_id, &sessions, report).await?;
    }
    for name in pause_overdue(store).await? {
        report.warnings.push(format!(
            "schedule {name} is paused, because it may have fired since the backup; `agentctl \
             schedule resume {name}` goes on"
        ));
    }
    Ok(())
}

/// Returns whether the run's branch could be read.
async fn record_landings(journal: &Journal<Graph>, run: &Run, report: &mut BackupRestored) -> bool {
    let Ok(landed) = catch_up(journal, &run.run_id).await else {
        return false;
    };
    let names: Vec<String> = journal.read(|graph| {
        let indexes = landed.iter().filter_map(|task| graph.index_of(task));
        indexes.map(|it| label(graph.task(it)).to_owned()).collect()
    });
    if !names.is_empty() {
        report.notes.push(format!(
            "These tasks of run {} have landed since the backup, and are not repeated: {}.",
            short_id(&run.run_id),
            names.join(", ")
        ));
    }
    true
}

async fn pause_run(journal: &Journal<Graph>, run: &Run, report: &mut BackupRestored) -> Result<()> {
    let id = &run.run_id;
    let (why, command) = match run.spec.workflow {
        Some(_) => ("its unfinished steps may have run since", "workflow"),
        None => ("no branch was there to tell what has landed since", "task"),
    };
    let reason = format!("it comes from a backup, and {why}");
    let paused = RunStatusChanged::new(id, RunStatus::Paused).restored(true);
    let mut entries = vec![Entry::new(paused.reason(reason.clone()))];

    journal.read(|graph| {
        for attempt in graph.live_attempts(id) {
            entries.extend(hold_attempt(graph, attempt));
        }
    });
    journal.append(entries).wait().await?;

    if run.spec.parent.is_none() {
        let id = short_id(id);
        report.warnings.push(format!(
            "run {id} is paused, because {reason}; `agentctl {command} resume {id}` goes on"
        ));
    }
    Ok(())
}

/// The entries that have an attempt wait with its run.
fn hold_attempt(graph: &Graph, attempt: &LiveAttempt) -> Vec<Entry> {
    let task = graph.task(attempt.task);
    match attempt.stage {
        // As after a crash, the step's next attempt finds out whether the action took effect.
        Stage::Prepared { .. } if task.spec.kind != TaskKind::Agent => {
            let ending = Ending::Interrupted;
            let mut entries = vec![Entry::new(ending.event(graph, &attempt.id))];
            entries.extend(ending.task_change(graph, &attempt.id).map(Entry::new));
            entries
        }
        // Resuming a run resumes the turns of those attempts that the log shows as waiting.
        Stage::Prepared { .. } | Stage::Work(_) if !attempt.asks() => {
            let waiting = AttemptWaiting::new(&task.task_id, &attempt.id, attempt.worked_ms);
            vec![Entry::new(waiting.reason(PAUSE_MESSAGE.to_owned()))]
        }
        _ => Vec::new(),
    }
}

async fn settle_turn(
    store: &Store,
    id: &SessionId,
    sessions: &RunSessions,
    report: &mut BackupRestored,
) -> Result<()> {
    // A session whose log is damaged does not go on either.
    let Ok(journal) = Journal::<State>::open(store, &id.into()).await else {
        return Ok(());
    };
    let entries = journal.read(|state| sessions.entries_for(id, state));
    let is_users = journal.read(|state| state.profile.run.is_none() && state.parent.is_none());
    if is_users && !entries.is_empty() {
        let id = head(id.as_str(), 8);
        report.warnings.push(format!(
            "the open turn of session {id} is paused, because it may have gone on since the \
             backup; `agentctl session resume {id}` goes on"
        ));
    }
    Ok(journal.append(entries).wait().await?)
}

impl RunSessions {
    fn add_those_of(&mut self, graph: &Graph) {
        let assessments = graph.assessments.keys();
        self.assessments
            .extend(assessments.map(|id| SessionId::from(id.as_str())));
        for attempt in graph.live.values() {
            if attempt.stage == Stage::Finished || stop_request(graph, &attempt.id).is_some() {
                self.superseded.insert(attempt.session.clone());
            }
        }
    }

    /// The entries that keep a session's open turn from going on by itself, if it must not.
    fn entries_for(&self, id: &SessionId, state: &State) -> Vec<Entry> {
        let Some(turn) = state.turn.as_ref().filter(|turn| !turn.cancelling) else {
            return Vec::new();
        };
        if self.superseded.contains(id) {
            return vec![Entry::in_turn(&turn.id, TurnCancelling::new())];
        }
        let run = state.profile.run.as_ref();
        let goes_on = run.is_some_and(|run| self.going_on.contains(run));
        let waits_for_user = turn.pending_approvals().next().is_some()
            || turn.paused.as_ref().is_some_and(|it| it.until.is_none());
        if goes_on || waits_for_user || self.assessments.contains(id) {
            return Vec::new();
        }

        let paused = TurnPaused::new(PauseReason::Restored, PAUSE_MESSAGE);
        let mut entries = vec![Entry::in_turn(&turn.id, paused)];
        if turn.purpose == Purpose::Converse {
            let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Brief, NOTICE);
            entries.push(Entry::new(notice));
        }
        entries
    }
}

async fn runs(store: &Store) -> Result<Vec<Run>> {
    let all = RunFilter {
        project: None,
        open: false,
        older_than: None,
    };
    Ok(store.tasks().runs(all, u32::MAX).await?)
}

async fn open_graph(store: &Store, run: &RunId) -> Result<Arc<Journal<Graph>>> {
    let found = store.tasks().runs_by_prefix(run.as_str()).await?.pop();
    let (project, _) = found.context("a run has no project")?;
    Ok(Journal::open(store, &StreamId::of_tasks(&project)).await?)
}
