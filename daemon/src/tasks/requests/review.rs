//! Shows a run's changes for a review, task by task, and the run's course in time.

use std::collections::HashMap;
use std::path::Path;

use agentd_core::ApiError;
use agentd_core::tasks::{Graph, timeline};
use agentd_protocol::changes::{ChangeGroup, FileDiff};
use agentd_protocol::id::{CommitId, RunId, TaskId};
use agentd_protocol::review::CommitRange;
use agentd_protocol::run::Run;
use agentd_protocol::timeline::Timeline;
use agentd_store::StreamId;
use agentd_workspace::Repository;
use agentd_workspace::diff::review::Counting;

use crate::review::{FileQuery, show};
use crate::tasks::branch;
use crate::tasks::graphs::{Graphs, RunQuery};

#[derive(Clone)]
pub(crate) struct RunReview {
    pub(crate) graphs: Graphs,
}

/// The commits of one task or, without a task, all others on the run's branch.
struct Series {
    task: Option<TaskId>,
    ranges: Vec<CommitRange>,
}

impl RunReview {
    pub(crate) async fn files(&self, id: RunId) -> Result<Vec<ChangeGroup>, ApiError> {
        let (run, all) = self.series(id).await?;
        let (tasks, ranges): (Vec<_>, Vec<_>) =
            all.into_iter().map(|it| (it.task, it.ranges)).unzip();
        let repository = Repository(run.spec.cwd);
        let listed = repository.changed_files(&ranges, Counting::Lines).await?;

        let mut groups = Vec::new();
        for (task, files) in tasks.into_iter().zip(listed) {
            let files: Vec<_> = files.iter().map(|it| it.listed(Path::new(""))).collect();
            if !files.is_empty() {
                groups.push(ChangeGroup::new(files).task_id(task));
            }
        }
        Ok(groups)
    }

    pub(crate) async fn diff(
        &self,
        id: RunId,
        task: Option<TaskId>,
        query: FileQuery,
    ) -> Result<FileDiff, ApiError> {
        let (run, all) = self.series(id).await?;
        let series = all.into_iter().find(|series| series.task == task);
        let ranges = Vec::from_iter(series.map(|series| series.ranges));
        let repository = Repository(run.spec.cwd);
        let listed = repository.changed_files(&ranges, Counting::Nothing).await?;
        let file = query.find(listed.concat())?;
        let contents = repository.contents(&file).await?;
        show(&self.graphs.config, &repository.0, file, contents, query).await
    }

    pub(crate) async fn timeline(&self, query: RunQuery) -> Result<Timeline, ApiError> {
        let (graph, id) = self.graphs.load_run(&query).await?;
        let reading = |graph: &Graph| {
            let own_checks = timeline::own_checks(graph, &id);
            Ok((
                graph.run(&id).clone(),
                timeline::attempts(graph, &id),
                own_checks,
            ))
        };
        let (run, mut timeline, own_checks) = graph.read_committed(reading).await?;

        let stream = StreamId::of_tasks(&graph.project);
        let has_ended = run.status.has_ended();
        let range = run.first_seq..=if has_ended { run.last_seq } else { u64::MAX };
        let store = &self.graphs.store;
        let events = store.events_of_types(&stream, range, timeline::EVENT_TYPES);
        timeline.checks = timeline::checks(&events.await?, &id, &own_checks);
        for check in timeline.checks.iter_mut().filter(|_| has_ended) {
            check.finished_at.get_or_insert(run.updated_at);
        }
        Ok(timeline)
    }

    /// Everything between the run's base and its branch, which is what an apply would bring.
    async fn series(&self, id: RunId) -> Result<(Run, Vec<Series>), ApiError> {
        let query = RunQuery {
            run_id: Some(id),
            cwd: None,
        };
        let (graph, id) = self.graphs.load_run(&query).await?;
        let run = graph.run(&id).await?;
        // The branch of a run that is at work is ahead of the log for a moment at each landing.
        let tip = match branch::of(&run) {
            Ok(branch) if run.status.has_ended() => branch.tip().await?.map(CommitId::from),
            _ => None,
        };
        let reading = |graph: &Graph| Ok(by_task(graph, &id, tip));
        Ok((run, graph.read_committed(reading).await?))
    }
}

/// `tip` is where the branch is, if that may be elsewhere than the log has it.
fn by_task(graph: &Graph, id: &RunId, tip: Option<CommitId>) -> Vec<Series> {
    let state = &graph.runs[id];
    let Some(mut reached) = state.run.spec.base.as_deref().map(CommitId::from) else {
        return Vec::new();
    };
    let mut all: Vec<Series> = Vec::new();
    let mut positions = HashMap::new();
    let mut add = |task: Option<usize>, range: CommitRange| {
        if range.from == range.to {
            return;
        }
        let position = *positions.entry(task).or_insert(all.len());
        if position == all.len() {
            let task = task.map(|index| graph.task(index).task_id.clone());
            let ranges = Vec::new();
            all.push(Series { task, ranges });
        }
        all[position].ranges.push(range);
    };
    for landed in &state.landed {
        add(None, CommitRange::new(reached, landed.change.from.clone()));
        add(Some(landed.task), landed.change.clone());
        reached = landed.change.to.clone();
    }
    let tip = tip.filter(|_| state.run.status.has_ended() && state.rewinding_from.is_none());
    if let Some(tip) = tip.or(state.tip.clone()) {
        add(None, CommitRange::new(reached, tip));
    }

    for series in &mut all {
        series.ranges = branch::joined(&series.ranges);
    }
    all
}
