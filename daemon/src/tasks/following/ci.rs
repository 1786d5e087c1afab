//! What CI says about one commit: its check runs and its commit statuses, as one list of jobs.

use serde::Deserialize;

use super::api::{Api, Failure, segment, unless_refused};
use super::job_log::telling_part;

pub(super) struct Ci(Vec<Job>);

pub(super) struct Job {
    pub(super) name: String,
    standing: Standing,
    /// What the job has reported about itself.
    summary: String,
    /// The id of a job of GitHub Actions, which has a log.
    actions_id: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Passed,
    Failed,
    Running,
    /// It was cancelled, or waits for someone's approval. No change to the code would help.
    Held,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    app: Option<App>,
    output: Option<CheckOutput>,
}

#[derive(Deserialize)]
struct App {
    slug: String,
}

#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct WorkflowRuns {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    conclusion: Option<String>,
}

impl Ci {
    /// `revision` is a commit, or the name of a branch.
    pub(super) async fn of(api: &Api, revision: &str) -> Result<Self, Failure> {
        let commit = api.path(&format!("commits/{}", segment(revision)));
        let pages: Vec<CheckRuns> = api.pages(&format!("{commit}/check-runs")).await?;
        let runs: Vec<CheckRun> = pages.into_iter().flat_map(|it| it.check_runs).collect();
        // A workflow that starts twice for one commit often cancels its first run.
        let is_replaced = |run: &CheckRun| {
            standing(run.conclusion.as_deref()) == Standing::Held
                && runs.iter().any(|it| it.name == run.name && it.id > run.id)
        };
        let current = runs.iter().filter(|run| !is_replaced(run));
        let mut jobs: Vec<Job> = current.map(Job::from).collect();

        let pages: Vec<Statuses> = api.pages(&format!("{commit}/status")).await?;
        jobs.extend(pages.into_iter().flat_map(|it| it.statuses).map(Job::from));
        jobs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Self(jobs))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_job(&self, name: &str) -> bool {
        self.0.iter().any(|job| job.name == name)
    }

    pub(super) fn jobs(&self, standing: Standing) -> impl Iterator<Item = &Job> {
        self.0.iter().filter(move |job| job.standing == standing)
    }

    pub(super) fn has(&self, name: &str, standing: Standing) -> bool {
        self.jobs(standing).any(|job| job.name == name)
    }
}

/// Whether GitHub Actions has a workflow for the commit whose jobs are still to come. A job that
/// needs another, or an approval, has no check run before it starts.
pub(super) async fn has_jobs_to_come(api: &Api, commit: &str) -> Result<bool, Failure> {
    let path = api.path(&format!("actions/runs?head_sha={commit}"));
    let pages = unless_refused(api.pages::<WorkflowRuns>(&path).await)?;
    let mut runs = pages.into_iter().flatten().flat_map(|it| it.workflow_runs);
    Ok(runs.any(|run| {
        matches!(
            run.conclusion.as_deref(),
            None | Some("action_required" | "startup_failure")
        )
    }))
}

impl Job {
    /// The job's own report, and the telling part of its log if GitHub still has that.
    pub(super) async fn account(&self, api: &Api) -> Result<String, Failure> {
        let mut account = self.summary.clone();
        if let Some(id) = self.actions_id {
            let path = api.path(&format!("actions/jobs/{id}/logs"));
            let log = unless_refused(api.text(&path).await)?.unwrap_or_default();
            account = format!("{account}\n{log}");
        }
        Ok(telling_part(&account))
    }
}

/// `result` is a check run's conclusion, or the state of a commit status.
fn standing(result: Option<&str>) -> Standing {
    match result {
        None | Some("pending") => Standing::Running,
        Some("success" | "neutral" | "skipped") => Standing::Passed,
        Some("failure" | "error" | "timed_out") => Standing::Failed,
        Some(_) => Standing::Held,
    }
}

impl From<&CheckRun> for Job {
    fn from(run: &CheckRun) -> Self {
        let output = run.output.iter();
        let texts = output.flat_map(|it| [&it.title, &it.summary, &it.text]);
        let texts: Vec<&str> = texts.filter_map(Option::as_deref).collect();
        let is_actions = run
            .app
            .as_ref()
            .is_none_or(|it| it.slug == "github-actions");
        Self {
            name: run.name.clone(),
            standing: standing(run.conclusion.as_deref()),
            summary: texts.join("\n"),
            actions_id: is_actions.then_some(run.id),
        }
    }
}

impl From<Status> for Job {
    fn from(status: Status) -> Self {
        let texts = status.description.into_iter().chain(status.target_url);
        Self {
            name: status.context,
            standing: standing(Some(&status.state)),
            summary: texts.collect::<Vec<_>>().join("\n"),
            actions_id: None,
        }
    }
}
