//! One look at a pull request: whether there is work, whether to wait, or whether following is over.

use std::time::Duration;

use agentd_text::headline;
use agentd_workspace::Repository;

use super::api::Api;
use super::ci::{Ci, Job, Standing, has_jobs_to_come};
use super::comments::Discussion;
use super::pull::{Pull, RemoteBranch, someone_has_pushed};
use super::work::Work;
use super::{Followed, Halt};

/// A commit that has no job after this time has no CI.
const CI_START: Duration = Duration::from_secs(5 * 60);
/// A quick job may pass before the others are there, so CI is not green sooner than this.
const SETTLING: Duration = Duration::from_secs(30);
/// A failure waits this long for the other jobs, so that one round can fix them all.
const OTHER_JOBS: Duration = Duration::from_secs(30 * 60);

/// Returns the work of the next round. Without any, the result says why.
pub(super) async fn look(repository: &Repository, pr: &Followed) -> Result<Work, Halt> {
    let api = Api::new(&repository.0, &pr.url)?;
    let pull = Pull::open(&api).await?;
    if pull.head.sha != pr.head {
        let tip = RemoteBranch::head(repository, pr).await?.tip().await?;
        if tip.as_ref() != Some(&pr.head) {
            return Err(someone_has_pushed(pr));
        }
        return Err(wait("GitHub has not noticed the last push yet"));
    }
    if pull.mergeable == Some(false) {
        return merge(repository, pr, &pull).await;
    }

    let discussion = Discussion::read(&api).await?;
    let unanswered = discussion.unanswered(&pull, &pr.handled).await?;
    let requests = &unanswered.requests;
    let ci = Ci::of(&api, &pr.head).await?;
    let failures = Failures::of(&api, pr, &pull, &ci).await?;
    let is_running = ci.jobs(Standing::Running).next().is_some();
    let waits_for_others = is_running && pull.quiet_for() < OTHER_JOBS;
    if !requests.is_empty() || !(failures.own.is_empty() || waits_for_others) {
        return Ok(Work::revise(&api, &pull, &failures.own, &discussion, requests).await?);
    }

    // These two leave out the jobs' names, so that the status does not change with each job.
    if is_running {
        return Err(wait("CI is running"));
    }
    if failures.has_undecided {
        return Err(wait("a job has failed, and is still running on the base"));
    }
    if let Some(job) = failures.on_base_too.first() {
        return Err(stop_for(
            job,
            &format!("also fails on {}", pull.base.branch),
        ));
    }
    if let Some(job) = failures.unfixed.first() {
        return Err(stop_for(
            job,
            "fails, and the agent has changed nothing for it",
        ));
    }
    let mut message = green(&api, pr, &pull, &ci).await?.to_owned();
    if unanswered.by_others > 0 {
        message += &format!(
            " Comments by people who are not known to have write access are left to you: {}.",
            unanswered.by_others
        );
    }
    Err(Halt::End(message))
}

/// Says how the following ends, for a pull request with no failure and no open request.
async fn green(api: &Api, pr: &Followed, pull: &Pull, ci: &Ci) -> Result<&'static str, Halt> {
    if let Some(job) = ci.jobs(Standing::Held).next() {
        let name = &job.name;
        return Err(Halt::WaitForUser(format!(
            "someone must approve or rerun the job {name}"
        )));
    }
    // A job does not pass by being gone.
    if let Some(name) = pr.failed_jobs.iter().find(|name| !ci.has_job(name)) {
        return Err(wait(format!("the job {name} has not started yet")));
    }
    let quiet = pull.quiet_for();
    if (ci.is_empty() && quiet < CI_START) || has_jobs_to_come(api, &pr.head).await? {
        return Err(wait("CI has jobs that have not started yet"));
    }
    if quiet < SETTLING {
        return Err(wait("more jobs may start"));
    }
    if pull.mergeable.is_none() {
        return Err(wait("GitHub has not looked for conflicts yet"));
    }
    if pull.awaits_review() && quiet.as_secs() / 3600 < pr.review_hours {
        return Err(wait("nothing fails, and a review has been asked for"));
    }
    Ok(if ci.is_empty() {
        "The pull request has no CI, no conflict and no open request."
    } else {
        "The pull request is green."
    })
}

async fn merge(repository: &Repository, pr: &Followed, pull: &Pull) -> Result<Work, Halt> {
    let base = RemoteBranch::head(repository, pr).await?.base_of(pull);
    let Some(tip) = base.tip().await? else {
        return Err(wait(format!("the base {} is gone", pull.base.branch)));
    };
    base.fetch(&tip).await?;
    if repository.contains(&pr.head, &tip).await? {
        return Err(wait("GitHub has not looked for conflicts yet"));
    }
    Ok(Work::merge(pull, tip))
}

/// The failed jobs, by how the job of the same name does on the base.
#[derive(Default)]
struct Failures<'a> {
    own: Vec<&'a Job>,
    on_base_too: Vec<&'a Job>,
    /// An agent has had these, and has found nothing to change.
    unfixed: Vec<&'a Job>,
    has_undecided: bool,
}

impl<'a> Failures<'a> {
    async fn of(api: &Api, pr: &Followed, pull: &Pull, ci: &'a Ci) -> Result<Self, Halt> {
        let mut failures = Self::default();
        if ci.jobs(Standing::Failed).next().is_none() {
            return Ok(failures);
        }
        let base = Ci::of(api, &pull.base.branch).await?;
        for job in ci.jobs(Standing::Failed) {
            if base.has(&job.name, Standing::Failed) {
                failures.on_base_too.push(job);
            } else if pr.unfixed_jobs.contains(&job.name) {
                failures.unfixed.push(job);
            } else if base.has(&job.name, Standing::Running) && pull.quiet_for() < OTHER_JOBS {
                failures.has_undecided = true;
            } else {
                failures.own.push(job);
            }
        }
        Ok(failures)
    }
}

fn stop_for(job: &Job, why: &str) -> Halt {
    let name = headline(&job.name, 60);
    Halt::Stop(format!(
        "the job {name} {why}; once a rerun passes, `agentctl workflow resume` goes on"
    ))
}

fn wait(why: impl Into<String>) -> Halt {
    Halt::Wait(why.into())
}
