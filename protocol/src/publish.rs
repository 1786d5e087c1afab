//! Publishing a run's work: pushing it, and opening its pull request.

use std::path::PathBuf;

use crate::Env;
use crate::id::{CommitId, RunId};
use crate::run::{NewRun, RunOptions};
use crate::workflow::Inputs;

/// The workflow that `run/publish` starts.
pub const WORKFLOW: &str = "publish-run";

run_options! {
    /// Starts the workflow `publish-run`, which pushes a completed run's commits and opens a pull
    /// request with the run's report. A run that has not passed is published only as a draft.
    "run/publish" => pub struct RunPublish {} optional {
        run_id: Option<RunId>,
        cwd: Option<PathBuf>,
        /// Inputs of that workflow, such as `remote`, `base`, `title`, `draft` and `yes`.
        inputs: Inputs,
        /// The budget in US dollars, in place of `budget.run`.
        max_cost: Option<f64>,
        env: Option<Env>,
        idempotency_key: Option<String>,
    } -> NewRun;
}

wire! {
    /// What one `git push` sends to one address.
    pub struct PlannedPush {
        /// The top of the repository that it pushes from.
        repository: PathBuf,
        /// The remote's address, without any login.
        address: String,
    } optional {
        refs: Vec<PushedRef>,
        /// The remote has these commits and their history, so the push leaves them out.
        had: Vec<CommitId>,
    }

    /// A ref that a push changes on the remote.
    pub struct PushedRef { name: String } optional {
        /// The commit or the tag that the ref gets. Without one, the ref is deleted.
        object: Option<String>,
        /// The ref loses commits that it has now.
        overwrites: bool,
    }
}
