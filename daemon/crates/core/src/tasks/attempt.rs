//! How far one attempt at a task has come: the fold of that attempt's events.
//!
//! The usual path is `Start`, `Work`, `Inspect`, `Check`, `Candidate`, `Queued`, `Merging`,
//! `Finished`. A failed check, a review's findings or a merge conflict lead back to `Work`.

use std::path::PathBuf;

use agentd_protocol::EventKind;
use agentd_protocol::attempt::{AttemptBased, AttemptChecked, AttemptStarted};
use agentd_protocol::id::{AttemptId, CommitId, RunId, SessionId};
use agentd_protocol::outage::{Outage, OutageCause};
use agentd_protocol::proof::{CheckSpec, Inspection, Proof};
use agentd_protocol::publish::PlannedPush;
use agentd_protocol::review::{Comment, CommitRange, FollowUp};
use agentd_protocol::task::{TaskKind, TaskSpec};
use agentd_protocol::turn::{Check, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::graph::Node;

/// An attempt that has started and has not been cleaned up yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveAttempt {
    pub id: AttemptId,
    /// Has the attempt's id, unless the attempt is a follow-up.
    pub session: SessionId,
    /// Set where the attempts at a task have different models.
    pub model: Option<String>,
    /// The work that the attempt does, in place of its task's own.
    pub follow_up: Option<FollowUp>,
    /// The task's index in the graph.
    pub task: usize,
    pub run: RunId,
    pub stage: Stage,
    /// Numbers the attempt's work orders, so that after a restart each finds its own work again.
    /// Sessions store it, so the events that raise it must never change.
    pub round: u32,
    /// What the run had when the attempt began. Outside git it is a name, and no commit.
    pub start: Option<CommitId>,
    /// The commit of the run's branch that the work is based on. Absent outside git.
    pub base: Option<CommitId>,
    /// `base` with the work so far.
    pub commit: Option<CommitId>,
    /// What the agent said at the end of each turn.
    pub answers: Vec<String>,
    /// A digest of a step's call as it was prepared, if that call needs approval.
    pub call_digest: Option<String>,
    /// What a step's command was found to push when it was prepared.
    pub pushes: Vec<PlannedPush>,
    /// A workflow step's result.
    pub output: Option<Value>,
    /// Whether the step has started or resumed its nested run.
    pub has_nested_run: bool,
    /// Set if the step is a check.
    pub step_check: Option<CheckSpec>,
    /// Whether the step's work must pass the project's checks.
    pub validates: bool,
    /// Describes the latest commit that was made for landing.
    pub inspection: Option<Inspection>,
    /// The checks that have failed on the attempt's work, which may be those of other tasks.
    pub owed_checks: Vec<CheckSpec>,
    /// The commits that the verifier has sent back.
    pub reviewed: Vec<CommitId>,
    pub proof: Option<Proof>,
    /// The latest move of the branch that was recorded for the attempt.
    pub landing: Option<CommitRange>,
    pub failed_checks: u32,
    last_check_passed: bool,
    /// The time that the attempt has worked, without the time that it waited.
    pub worked_ms: u64,
    pub waiting: Option<Waiting>,
    /// Whether a client has cancelled the task.
    pub cancelling: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// The attempt has no starting commit yet.
    Start,
    /// The attempt is a workflow's step whose template has not been filled in yet.
    Template,
    /// The step is filled in, and may have to pass a probe and a gate before its work.
    Prepared {
        needs_approval: bool,
        probe: Probe,
    },
    Work(AttemptGoal),
    /// The work is committed, and the daemon has not looked at it yet.
    Inspect,
    /// The attempt waits for its checks.
    Check,
    /// No check holds the work back.
    Candidate,
    /// The work is in the run's merge queue.
    Queued,
    /// The branch is about to move from one commit to the other, or has moved already.
    Merging {
        from: CommitId,
        to: CommitId,
    },
    /// The outcome is recorded. Only the cleaning up is left.
    Finished,
}

/// The state of a step's `done_if` command, which says whether an earlier attempt took effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probe {
    /// The step has no such command.
    Missing,
    NotRun,
    FoundNoEffect,
}

/// What a work order is to achieve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AttemptGoal {
    /// The task's own work.
    Task,
    /// Run the step's `done_if` command.
    Probe,
    /// Act on the user's comments.
    Revise(Vec<Comment>),
    /// Say why no file has changed, or do the work after all.
    Explain,
    /// Act on the verifier's findings.
    Address(String),
    /// Make a failed check pass. If it `passed_before`, other tasks' work has broken it.
    Fix { check: Check, passed_before: bool },
    /// Resolve conflicts with the run's branch. `unmerged` is the attempt's work before the merge.
    Resolve {
        conflicts: Vec<PathBuf>,
        unmerged: CommitId,
        /// The attempt's base before the merge.
        unmerged_base: CommitId,
    },
}

/// What holds an attempt up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: String,
    /// Whether it is a question to a person, as opposed to a pause for a key or a budget.
    pub asks: bool,
    /// Whether it is an outside event, for which a workflow's step polls.
    pub polls: bool,
    /// Set if it is a fault of the surroundings.
    pub outage: Option<OutageCause>,
}

impl From<Outage> for Waiting {
    fn from(outage: Outage) -> Self {
        Self {
            reason: outage.message,
            asks: false,
            polls: false,
            outage: Some(outage.cause),
        }
    }
}

impl Waiting {
    /// Whether the wait may be so long that other work should have the attempt's slot.
    pub fn frees_slot(&self) -> bool {
        self.asks || self.polls
    }

    /// The fault of the surroundings, if that is what is waited for.
    pub fn outage(&self) -> Option<Outage> {
        Some(Outage::new(self.outage?, &self.reason))
    }
}

impl LiveAttempt {
    pub(super) fn new(task: usize, node: &Node, started: &AttemptStarted) -> Self {
        let follow_up = node.follow_up.clone();
        // Work that lands again needs no agent, unless it has a conflict or fails a check.
        let stage = match follow_up {
            Some(FollowUp::Reland { .. }) => Stage::Queued,
            _ => Stage::Start,
        };
        let owed_checks = match &follow_up {
            Some(FollowUp::Repair { spec, .. }) => vec![spec.clone()],
            _ => Vec::new(),
        };
        Self {
            id: started.attempt_id.clone(),
            session: started.attempt_session_id.clone(),
            model: started.model.clone(),
            task,
            run: started.run_id.clone(),
            stage,
            round: follow_up.as_ref().map_or(0, |_| node.next_round),
            start: None,
            base: None,
            commit: None,
            answers: Vec::new(),
            call_digest: None,
            pushes: Vec::new(),
            output: None,
            has_nested_run: false,
            step_check: None,
            validates: follow_up.is_some(),
            inspection: None,
            owed_checks,
            reviewed: Vec::new(),
            proof: None,
            landing: None,
            failed_checks: 0,
            last_check_passed: follow_up.is_some(),
            worked_ms: 0,
            waiting: None,
            cancelling: false,
            follow_up,
        }
    }

    /// Whether the attempt waits for a person's answer.
    pub fn asks(&self) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| waiting.asks)
    }

    pub(super) fn frees_slot(&self) -> bool {
        self.waiting.as_ref().is_some_and(Waiting::frees_slot)
    }

    /// The fault of the surroundings that the attempt is waiting out.
    pub fn outage(&self) -> Option<Outage> {
        self.waiting.as_ref()?.outage()
    }

    /// Whether the attempt is a check step that has a worktree of its own, in place of its lane.
    pub fn has_fresh_worktree(&self) -> bool {
        let check = self.step_check.as_ref();
        check.is_some_and(|check| check.lane.is_none())
    }

    pub fn is_reland(&self) -> bool {
        matches!(self.follow_up, Some(FollowUp::Reland { .. }))
    }

    /// The changes that are to land, oldest first.
    pub fn changes(&self) -> Vec<CommitRange> {
        match (&self.base, &self.commit, &self.follow_up) {
            (Some(base), Some(commit), _) => vec![CommitRange::new(base.clone(), commit.clone())],
            (_, _, Some(FollowUp::Reland { changes })) => changes.clone(),
            _ => Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, kind: &EventKind, task: &TaskSpec) {
        match kind {
            EventKind::AttemptBased(based) => self.apply_base(based, task),
            EventKind::AttemptPrepared(prepared) => {
                self.call_digest.clone_from(&prepared.call_digest);
                self.pushes.clone_from(&prepared.pushes);
                self.step_check.clone_from(&prepared.check);
                self.validates = prepared.validate;
                self.stage = Stage::Prepared {
                    needs_approval: prepared.needs_approval,
                    probe: if prepared.has_probe {
                        Probe::NotRun
                    } else {
                        Probe::Missing
                    },
                };
            }
            EventKind::AttemptProbed(_) => {
                if let Stage::Prepared { probe, .. } = &mut self.stage {
                    *probe = Probe::FoundNoEffect;
                }
                self.round += 1;
            }
            EventKind::AttemptCommitted(committed) => {
                self.commit = committed.commit.clone().map(CommitId::from);
                self.worked_ms = committed.worked_ms;
                self.answers.push(committed.answer.clone());
                if committed.output.is_some() {
                    self.output = committed.output.clone();
                }
                self.next_round(self.after_work(task));
            }
            EventKind::AttemptInspected(event) => self.apply_inspection(&event.inspection, task),
            EventKind::AttemptChecked(checked) => self.apply_check(checked),
            EventKind::AttemptReviewed(reviewed) => {
                self.reviewed.extend(self.commit.clone());
                let goal = AttemptGoal::Address(reviewed.findings.clone());
                self.next_round(Stage::Work(goal));
            }
            EventKind::AttemptProved(proved) => {
                self.proof = Some(proved.proof.clone());
                self.last_check_passed = true;
                self.stage = Stage::Candidate;
            }
            EventKind::AttemptQueued(_) => self.stage = Stage::Queued,
            EventKind::AttemptMerging(merging) => {
                let from = CommitId::from(merging.from.as_str());
                let to = CommitId::from(merging.to.as_str());
                self.landing = Some(CommitRange::new(from.clone(), to.clone()));
                self.proof = merging.proof.clone().or(self.proof.take());
                self.next_round(Stage::Merging { from, to });
            }
            EventKind::AttemptFinished(_) => {
                self.stage = Stage::Finished;
                self.waiting = None;
            }
            EventKind::AttemptWaiting(event) => {
                self.worked_ms = event.worked_ms;
                self.waiting = event.reason.clone().map(|reason| Waiting {
                    reason,
                    asks: event.asks,
                    polls: event.polls,
                    outage: event.outage,
                });
            }
            EventKind::AttemptNested(_) => self.has_nested_run = true,
            EventKind::AttemptCancelling(_) => self.cancelling = true,
            _ => {}
        }
    }

    /// The attempt got its starting commit, or its work was merged with a branch that has moved.
    fn apply_base(&mut self, based: &AttemptBased, task: &TaskSpec) {
        let changes = self.changes();
        let is_start = self.stage == Stage::Start;
        self.base = based.onto.clone().map(CommitId::from);
        self.commit = based.commit.clone().map(CommitId::from);
        let stage = match (changes.first(), changes.last()) {
            _ if is_start => self.first_stage(task),
            (Some(first), Some(last)) if !based.conflicts.is_empty() => {
                Stage::Work(AttemptGoal::Resolve {
                    conflicts: based.conflicts.clone(),
                    unmerged: last.to.clone(),
                    unmerged_base: first.from.clone(),
                })
            }
            _ => Stage::Inspect,
        };
        self.next_round(stage);
    }

    fn first_stage(&self, task: &TaskSpec) -> Stage {
        Stage::Work(match &self.follow_up {
            Some(FollowUp::Revise { comments }) => AttemptGoal::Revise(comments.clone()),
            Some(FollowUp::Repair { failure, .. }) => AttemptGoal::Fix {
                check: failure.clone(),
                passed_before: true,
            },
            _ if task.step.is_some() => return Stage::Template,
            _ => AttemptGoal::Task,
        })
    }

    /// Many steps only find something out. An agent may also leave files that no commit shows.
    fn after_work(&self, task: &TaskSpec) -> Stage {
        let may_have_changed = match self.base {
            Some(_) => self.commit != self.base || task.kind == TaskKind::Agent,
            None => self.validates,
        };
        if task.step.is_none() || may_have_changed || !self.owed_checks.is_empty() {
            Stage::Inspect
        } else {
            Stage::Candidate
        }
    }

    fn apply_inspection(&mut self, inspection: &Inspection, task: &TaskSpec) {
        if self.base.is_some() {
            self.commit = Some(inspection.commit.clone());
        }
        self.inspection = Some(inspection.clone());

        let is_first_answer = self.answers.len() == 1 && self.owed_checks.is_empty();
        let should_have_changed = task.step.is_none() && !self.is_reland();
        if inspection.unchanged && is_first_answer && should_have_changed {
            self.next_round(Stage::Work(AttemptGoal::Explain));
        } else {
            self.next_round(Stage::Check);
        }
    }

    fn apply_check(&mut self, checked: &AttemptChecked) {
        let passed = checked.check.verdict == Verdict::Pass;
        let passed_before = std::mem::replace(&mut self.last_check_passed, passed);
        self.worked_ms = checked.worked_ms;
        if passed {
            self.next_round(Stage::Candidate);
        } else {
            self.failed_checks += 1;
            let is_new = |spec: &CheckSpec| !self.owed_checks.contains(spec);
            self.owed_checks.extend(checked.spec.clone().filter(is_new));
            let check = checked.check.clone();
            self.next_round(Stage::Work(AttemptGoal::Fix {
                check,
                passed_before,
            }));
        }
    }

    fn next_round(&mut self, stage: Stage) {
        self.stage = stage;
        self.round += 1;
    }
}
