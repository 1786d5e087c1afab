//! The part of the fold that follows runs and their assessments.

use std::collections::{BTreeMap, BTreeSet};

use agentd_protocol::id::{CommitId, RunId};
use agentd_protocol::proof::{AssessmentFinished, AssessmentStarted, AssessmentWaiting, Subject};
use agentd_protocol::review::{FollowUp, RunRebuilding};
use agentd_protocol::run::{Run, RunStarted, RunStatus, RunStatusChanged};
use agentd_protocol::task::{TaskStatus, Verification};

use super::{Update, forget_work};
use crate::Entry;
use crate::tasks::attempt::Waiting;
use crate::tasks::evidence::{Answer, Evidence, LiveAssessment};
use crate::tasks::graph::{Landed, Reland, RunState};
use crate::tasks::merge_queue::MergeQueue;

impl Update<'_> {
    pub(super) fn add_run(&mut self, started: &RunStarted) {
        let Entry { at, seq, .. } = *self.entry;
        let id = &started.run_id;
        let spec = started.spec.clone();
        let run = Run::new(
            id,
            RunStatus::Running,
            spec,
            BTreeMap::new(),
            at,
            at,
            seq,
            seq,
        )
        // Many workflows change no file, and then have nothing to apply.
        .applied(started.source.is_some())
        .verification(Verification::Unverified);
        let start = started.commit.clone().map(CommitId::from);
        let state = RunState {
            run,
            ready: BTreeSet::new(),
            tasks: BTreeSet::new(),
            tip: start.clone(),
            start,
            landed: Vec::new(),
            evidence: Evidence::default(),
            edits: 0,
            rewinding_from: None,
            relands: Vec::new(),
            verifying: None,
            broken: Vec::new(),
            merge_queue: MergeQueue::default(),
            source: started.source.clone(),
            steps: Vec::new(),
            is_restored: false,
        };
        self.graph.runs.insert(id.clone(), state);
        for task in &started.task_ids {
            if let Some(index) = self.graph.index_of(task) {
                // The user has named any task with an owner that the run takes.
                self.graph.nodes[index].is_taken = false;
                self.set_run(index, Some(id));
            }
        }
    }

    pub(super) fn change_run_status(&mut self, change: &RunStatusChanged) -> Option<()> {
        let id = &change.run_id;
        let run = self.touch_run(id)?;
        let former = std::mem::replace(&mut run.status, change.status);
        run.reason = change.reason.clone();
        run.spec.max_cost = change.max_cost.or(run.spec.max_cost);
        run.verification = change.verification.or(Some(Verification::Unverified));
        run.flags = change.flags.clone();
        self.state(id)?.is_restored |= change.restored;

        if change.status.has_ended() {
            self.state(id)?.verifying = None;
            let broken = change.broken.iter();
            let broken = broken.filter_map(|task| self.graph.index_of(task));
            self.set_broken(id, broken.collect())?;
        } else if former.has_ended() {
            self.reopen_run(id, former)?;
        }
        Some(())
    }

    fn reopen_run(&mut self, id: &RunId, former: RunStatus) -> Option<()> {
        self.set_broken(id, Vec::new())?;
        let state = self.state(id)?;
        state.evidence.forget_failures();
        if state.verifying.is_some() {
            return Some(());
        }
        // Outside git, the user may have changed the folder since.
        state.edits += 1;

        // The work that the user has called off does not start again with a revision.
        let releases = former == RunStatus::Cancelled && state.source.is_none();
        for index in state.tasks.clone() {
            let node = &mut self.graph.nodes[index];
            node.repairs = 0;
            node.is_repair_called_off = false;
            if releases && node.task.status != TaskStatus::Skipped && node.completion.is_none() {
                self.set_run(index, None);
            }
        }
        Some(())
    }

    /// Has these completed tasks count as failed, in place of those that did so far.
    fn set_broken(&mut self, id: &RunId, broken: Vec<usize>) -> Option<()> {
        let former = std::mem::replace(&mut self.state(id)?.broken, broken.clone());
        for index in former.into_iter().chain(broken.iter().copied()) {
            self.change_task(index, |node| {
                if let (TaskStatus::Completed, Some(done)) = (node.task.status, &node.completion) {
                    node.task.verification = if broken.contains(&index) {
                        Verification::Failed
                    } else {
                        done.proof.verification
                    };
                }
            });
        }
        Some(())
    }

    pub(super) fn begin_verifying(&mut self, id: &RunId) -> Option<()> {
        let state = self.state(id)?;
        state.verifying = Some(state.run.status);
        let tip = state.last_commit();
        let mut commits = vec![tip.clone()];
        for answer in state.evidence.answers(&tip, &Subject::Changes) {
            if let Answer::Inspection(inspection) = answer {
                commits.push(inspection.commit.clone());
                commits.extend(inspection.originals.clone().map(|it| it.commit));
            }
        }
        for commit in &commits {
            state.evidence.forget_checks(commit);
        }
        Some(())
    }

    pub(super) fn begin_rebuilding(&mut self, event: &RunRebuilding) -> Option<()> {
        let run = self.touch_run(&event.run_id)?;
        let former_base = run.spec.base.replace(event.base.to_string());
        run.applied = false;
        for task in &event.without {
            let index = self.graph.index_of(task)?;
            forget_work(&mut self.graph.nodes[index]);
        }

        let state = self.graph.runs.get_mut(&event.run_id)?;
        state.start = Some(event.commit.clone());
        state.tip = Some(event.commit.clone());
        let unmoved = state.rewinding_from.take();
        state.rewinding_from = unmoved.or(former_base.map(CommitId::from));
        state.evidence.forget_changes();

        let mut relands = in_former_order(&std::mem::take(&mut state.landed));
        relands.append(&mut state.relands);
        // A task that changed nothing has only its check to pass again.
        let with_changes: BTreeSet<usize> = relands.iter().map(|it| it.task).collect();
        for &task in state.tasks.difference(&with_changes) {
            let changes = Vec::new();
            relands.push(Reland { task, changes });
        }
        relands.retain(|it| self.graph.nodes[it.task].completion.is_some());

        for Reland { task, changes } in relands.iter().rev().cloned() {
            let node = &mut self.graph.nodes[task];
            node.follow_up = Some(FollowUp::Reland { changes });
            node.changes.clear();
            node.repairs = 0;
        }
        state.relands = relands;
        Some(())
    }

    pub(super) fn add_assessment(&mut self, started: &AssessmentStarted) {
        let assessment = LiveAssessment {
            id: started.assessment_id.clone(),
            run: started.run_id.clone(),
            commit: started.commit.clone(),
            subject: started.subject.clone(),
            waiting: None,
            has_asked: false,
            is_finished: false,
        };
        let id = started.assessment_id.clone();
        if let Subject::Review { task_id, .. } = &started.subject
            && let Some(index) = self.graph.index_of(task_id)
        {
            self.graph.nodes[index].reviews.push(id.as_str().into());
        }
        self.graph.assessments.insert(id, assessment);
        self.touch_run(&started.run_id);
    }

    pub(super) fn hold_assessment(&mut self, event: &AssessmentWaiting) -> Option<()> {
        let assessment = self.graph.assessments.get_mut(&event.assessment_id)?;
        assessment.has_asked |= event.asks;
        assessment.waiting = event.reason.clone().map(|reason| Waiting {
            reason,
            asks: event.asks,
            polls: false,
            outage: event.outage,
        });
        Some(())
    }

    pub(super) fn finish_assessment(&mut self, event: &AssessmentFinished) -> Option<()> {
        let assessment = self.graph.assessments.get_mut(&event.assessment_id)?;
        assessment.waiting = None;
        // An answer may have been on its way when the assessment was withdrawn.
        if std::mem::replace(&mut assessment.is_finished, true) {
            return None;
        }
        let evidence = &mut self.graph.runs.get_mut(&assessment.run)?.evidence;
        evidence.add(&assessment.commit, &assessment.subject, Answer::of(event)?);
        if let (Subject::Check(spec), Some(_)) = (&assessment.subject, &event.check)
            && assessment.has_asked
        {
            evidence.approved.push(spec.clone());
        }
        Some(())
    }
}

/// A revision may build on the work before it, and so keeps its place. A repair joins the work that
/// it repairs, which would otherwise break the same check again.
fn in_former_order(landed: &[Landed]) -> Vec<Reland> {
    let mut relands: Vec<Reland> = Vec::new();
    for landing in landed {
        let is_last = |position: &usize| position + 1 == relands.len();
        let earlier = relands.iter().rposition(|it| it.task == landing.task);
        match earlier.filter(|position| landing.is_repair || is_last(position)) {
            Some(position) => relands[position].changes.push(landing.change.clone()),
            None => relands.push(Reland {
                task: landing.task,
                changes: vec![landing.change.clone()],
            }),
        }
    }
    relands
}
