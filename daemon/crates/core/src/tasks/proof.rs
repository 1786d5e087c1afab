//! Judges one attempt's work by its checks, before that work may join the merge queue.

use agentd_protocol::attempt::{AttemptChecked, AttemptProved, AttemptReviewed};
use agentd_protocol::id::CommitId;
use agentd_protocol::proof::{
    CheckResult, CheckSpec, Flag, FlagCode, Inspection, Originals, Proof, Subject,
};
use agentd_protocol::review::FollowUp;
use agentd_protocol::task::Verification;
use agentd_protocol::turn::{Check, Verdict};

use super::attempt::LiveAttempt;
use super::checks::{AttemptChecks, own_check};
use super::evidence::Answer;
use super::graph::Graph;
use super::inquiry::{Inquiry, Standing, subject};
use crate::Entry;

/// What the evidence says about an attempt's work.
#[derive(Debug, PartialEq)]
pub enum Judgement {
    Failed {
        spec: CheckSpec,
        check: Check,
    },
    /// A check could not run, for this reason.
    Impossible(String),
    /// The verifier has found these faults.
    Findings(String),
    Proved(Proof),
}

/// Returns `None` while evidence is missing.
pub(super) fn judge(inquiry: &mut Inquiry, attempt: &LiveAttempt) -> Option<Judgement> {
    let inspection = attempt.inspection.as_ref()?;
    let checks = AttemptChecks::of(inquiry.graph, attempt, &inspection.project_checks);
    let specs = checks.all();

    let standings = inquiry.ask_standings(&inspection.commit, &specs);
    let has_baseline = ask_for_baseline(inquiry, attempt).is_some() || specs.is_empty();
    // The first failure goes back at once, without a wait for slower checks.
    for spec in &specs {
        match inquiry.known(&inspection.commit, spec) {
            Some(Standing::Impossible(reason)) => return Some(Judgement::Impossible(reason)),
            Some(Standing::Failed(check))
                if checks.binding.contains(spec) || !failed_before(inquiry, attempt, spec)? =>
            {
                let spec = spec.clone();
                return Some(Judgement::Failed { spec, check });
            }
            _ => {}
        }
    }
    let standings = standings.filter(|_| has_baseline)?;

    let node = &inquiry.graph.nodes[attempt.task];
    let earlier = node.completion.as_ref().map(|done| &done.proof);
    let mut results = Vec::new();
    for (spec, standing) in specs.iter().zip(&standings) {
        // For a follow-up too, "before" means before the task.
        let mut known = earlier.iter().flat_map(|proof| &proof.checks);
        let before = match known.find(|result| result.spec == *spec) {
            Some(result) => result.before,
            None => inquiry.verdict(attempt.start.as_ref()?, spec),
        };
        results.push(result(spec, standing).before(before));
    }
    let mut flags = try_originals(inquiry, inspection.originals.as_ref(), &mut results)?;

    let review = match review_of(inquiry, attempt, inspection) {
        Some(subject) => {
            let opinion = ask_opinion(inquiry, &inspection.commit, subject)?;
            if opinion.verdict == Verdict::Fail && may_send_back(inquiry, attempt, inspection) {
                return Some(Judgement::Findings(opinion.output));
            }
            if opinion.verdict != Verdict::Pass {
                flags.push(Flag::new(FlagCode::ReviewOpen));
            }
            Some(opinion)
        }
        None => {
            // A follow-up that changes nothing answers no finding.
            if earlier.is_some_and(|proof| has_flag(proof, FlagCode::ReviewOpen)) {
                flags.push(Flag::new(FlagCode::ReviewOpen));
            }
            earlier.and_then(|proof| proof.review.clone())
        }
    };

    // The checks still pass after a revision that changes nothing, but the user asked for a change.
    let is_revision = matches!(attempt.follow_up, Some(FollowUp::Revise { .. }));
    let needs_review = !flags.is_empty() || (is_revision && inspection.unchanged);
    let has_work = !inspection.undone && (!inspection.unchanged || !node.changes.is_empty());
    let verification = if needs_review {
        Verification::NeedsReview
    } else if has_work && standings.iter().any(Standing::has_passed) {
        Verification::Passed
    } else {
        Verification::Unverified
    };
    flags.extend(remarks(inquiry, attempt, inspection, &standings));
    let proof = Proof::new(verification).flags(flags).checks(results);
    Some(Judgement::Proved(proof.review(review)))
}

/// The attempt's proof, with what its checks have shown on the last commit of its batch.
pub(super) fn on_batch(inquiry: &Inquiry, attempt: &LiveAttempt, last: &CommitId) -> Option<Proof> {
    let node = &inquiry.graph.nodes[attempt.task];
    let earlier = node.completion.as_ref().map(|done| &done.proof);
    let mut proof = attempt.proof.as_ref().or(earlier)?.clone();
    let is_flaky = |it: &CheckResult| inquiry.known(last, &it.spec) == Some(Standing::Flaky);
    if proof.checks.iter().any(is_flaky) && !has_flag(&proof, FlagCode::Flaky) {
        proof.flags.push(Flag::new(FlagCode::Flaky));
    }

    // Other work may have fixed a check of the project that failed on this attempt's own commit.
    // That counts only if the attempt has left the files that judge it alone.
    let inspection = attempt.inspection.as_ref();
    let is_plain =
        inspection.is_some_and(|it| it.originals.is_none() && !it.unchanged && !it.undone);
    let passes = |it: &CheckResult| inquiry.verdict(last, &it.spec) == Some(Verdict::Pass);
    if is_plain && has_flag(&proof, FlagCode::FailedBefore) && proof.checks.iter().all(passes) {
        proof.flags.retain(|it| it.code != FlagCode::FailedBefore);
        for result in &mut proof.checks {
            result.after = Some(Verdict::Pass);
            result.output.clear();
        }
        if proof.verification == Verification::Unverified {
            proof.verification = Verification::Passed;
        }
    }
    Some(proof)
}

/// Has the checks run on the attempt's starting commit. Returns `None` until they have.
pub(super) fn ask_for_baseline(inquiry: &mut Inquiry, attempt: &LiveAttempt) -> Option<()> {
    let run = &inquiry.state.run.spec;
    let task = &inquiry.graph.task(attempt.task).spec;
    // A step that is not checked itself makes use of the time for the checks of the run's start.
    let start = match &task.step {
        Some(_) if !attempt.validates && attempt.base.is_none() => return Some(()),
        Some(_) if !attempt.validates => inquiry.state.start.as_ref()?,
        _ => attempt.start.as_ref()?,
    };
    let is_in_place = run.branch.is_none();

    // A check for some paths waits until it has failed, unless the files of the start will be gone.
    let general = run.checks.iter();
    let general = general.filter(|check| check.paths.is_empty() || is_in_place);
    let project: Vec<_> = general.map(|it| CheckSpec::new(&it.command)).collect();
    let mut has_all = true;
    for spec in &project {
        // A failure is confirmed only if it comes to matter, unless it will be too late by then.
        has_all &= if is_in_place {
            inquiry.ask_standing(start, spec).is_some()
        } else {
            inquiry.ask(start, subject(spec)).is_some()
        };
    }
    if let Some(own) = own_check(run, task).filter(|_| attempt.follow_up.is_none()) {
        has_all &= inquiry.ask(start, subject(&own)).is_some();
    }
    has_all.then_some(())
}

/// Runs the checks that have passed once more, with the files that judge the work as they were.
/// Returns the flags for those files if one of the checks fails then.
pub(super) fn try_originals(
    inquiry: &mut Inquiry,
    originals: Option<&Originals>,
    results: &mut [CheckResult],
) -> Option<Vec<Flag>> {
    let Some(originals) = originals else {
        return Some(Vec::new());
    };
    let has_passed = |result: &&mut CheckResult| result.after == Some(Verdict::Pass);
    let mut passed: Vec<_> = results.iter_mut().filter(has_passed).collect();
    let specs: Vec<_> = passed.iter().map(|result| result.spec.clone()).collect();
    let standings = inquiry.ask_standings(&originals.commit, &specs)?;
    for (result, standing) in passed.iter_mut().zip(&standings) {
        result.with_originals = Some(standing.check(&result.spec).verdict);
    }
    if standings.iter().all(Standing::has_passed) {
        return Some(Vec::new());
    }

    let mut flags = vec![
        Flag::new(FlagCode::TestsChanged).paths(originals.tests.clone()),
        Flag::new(FlagCode::CheckChanged).paths(originals.check_files.clone()),
    ];
    flags.retain(|flag| !flag.paths.is_empty());
    Some(flags)
}

pub(super) fn result(spec: &CheckSpec, standing: &Standing) -> CheckResult {
    let check = standing.check(spec);
    CheckResult::new(spec.clone())
        .after(check.verdict)
        .output(check.output)
}

/// Whether a check of the project fails without the attempt's work too.
fn failed_before(inquiry: &mut Inquiry, attempt: &LiveAttempt, spec: &CheckSpec) -> Option<bool> {
    let before = attempt.base.as_ref().or(attempt.start.as_ref())?;
    let standing = inquiry.ask_standing(before, spec)?;
    Some(matches!(standing, Standing::Failed(_)))
}

/// The review that the attempt's work is to get, if any.
fn review_of(inquiry: &Inquiry, attempt: &LiveAttempt, inspection: &Inspection) -> Option<Subject> {
    let is_wanted = inquiry.state.run.spec.review && !inspection.unchanged;
    Some(Subject::Review {
        task_id: inquiry.graph.task(attempt.task).task_id.clone(),
        base: attempt.base.clone().filter(|_| is_wanted)?,
    })
}

/// Returns `None` until the verifier has answered.
fn ask_opinion(inquiry: &mut Inquiry, commit: &CommitId, review: Subject) -> Option<Check> {
    match inquiry.ask(commit, review)? {
        Answer::Verdict(check) => Some(check.clone()),
        Answer::Obstacle(reason) => Some(Check::new("verifier", Verdict::Unknown).output(reason)),
        Answer::Inspection(_) => None,
    }
}

/// Whether the verifier's findings go back to the agent.
fn may_send_back(inquiry: &Inquiry, attempt: &LiveAttempt, inspection: &Inspection) -> bool {
    let rounds = inquiry.state.run.spec.retries.max(1) as usize;
    // An agent that has changed nothing since has disputed the findings, and a person decides.
    attempt.reviewed.len() < rounds && !attempt.reviewed.contains(&inspection.commit)
}

/// The flags that do not make the work need review.
fn remarks(
    inquiry: &Inquiry,
    attempt: &LiveAttempt,
    inspection: &Inspection,
    standings: &[Standing],
) -> Vec<Flag> {
    let node = &inquiry.graph.nodes[attempt.task];
    let passed_before = match &node.completion {
        Some(earlier) => has_flag(&earlier.proof, FlagCode::PassedBefore),
        None => own_check(&inquiry.state.run.spec, &node.task.spec)
            .zip(attempt.start.as_ref())
            .is_some_and(|(own, start)| inquiry.verdict(start, &own) == Some(Verdict::Pass)),
    };
    let is_to_change = node.task.spec.step.is_none() || attempt.validates;
    let is_idle = inspection.unchanged || inspection.undone;
    let still_fails = !standings.iter().all(Standing::has_passed);

    let mut flags = Vec::new();
    for (holds, code) in [
        (is_idle && is_to_change, FlagCode::NoChange),
        (passed_before, FlagCode::PassedBefore),
        (still_fails, FlagCode::FailedBefore),
        (standings.contains(&Standing::Flaky), FlagCode::Flaky),
    ] {
        flags.extend(holds.then(|| Flag::new(code)));
    }
    if !inspection.ignored.is_empty() {
        flags.push(Flag::new(FlagCode::IgnoredFiles).paths(inspection.ignored.clone()));
    }
    flags
}

pub(super) fn has_flag(proof: &Proof, code: FlagCode) -> bool {
    proof.flags.iter().any(|flag| flag.code == code)
}

impl Judgement {
    /// The events that record the judgement. A check that could not run ends the attempt instead.
    pub fn entries(self, graph: &Graph, attempt: &LiveAttempt) -> Vec<Entry> {
        let task = &graph.task(attempt.task).task_id;
        let commit = attempt.commit.as_ref();
        match self {
            Self::Failed { spec, check } => vec![checked(graph, attempt, commit, spec, check)],
            Self::Impossible(_) => Vec::new(),
            Self::Findings(findings) => {
                vec![Entry::new(AttemptReviewed::new(
                    task,
                    &attempt.id,
                    findings,
                ))]
            }
            Self::Proved(proof) => {
                let passed = proof
                    .checks
                    .iter()
                    .filter(|it| it.after == Some(Verdict::Pass));
                let record = |result: &CheckResult| {
                    let check = Standing::Passed.check(&result.spec);
                    checked(graph, attempt, commit, result.spec.clone(), check)
                };
                let mut entries: Vec<Entry> = passed.map(record).collect();
                entries.push(Entry::new(AttemptProved::new(task, &attempt.id, proof)));
                entries
            }
        }
    }
}

/// The event that records a check's verdict on an attempt's work.
pub(super) fn checked(
    graph: &Graph,
    attempt: &LiveAttempt,
    commit: Option<&CommitId>,
    spec: CheckSpec,
    check: Check,
) -> Entry {
    let inquiry = Inquiry::new(graph, &graph.runs[&attempt.run]);
    let start = attempt.start.as_ref();
    let before = start.and_then(|start| inquiry.verdict(start, &spec));
    let task = &graph.task(attempt.task).task_id;
    let event = AttemptChecked::new(task, &attempt.id, check, attempt.worked_ms)
        .commit(commit.map(CommitId::to_string))
        .spec(spec)
        .before(before);
    Entry::new(event)
}
