//! A step that the daemon answers itself, from git, from GitHub or from its own log.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::wait::Wait;

/// A `builtin` step as the template has it.
#[derive(Debug)]
pub(crate) struct BuiltinStep {
    pub(crate) name: Builtin,
    /// The values may contain template tags.
    pub(crate) arguments: Map<String, Value>,
    pub(crate) wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Builtin {
    /// Checks the remote, the login and the right to push, and says where a pull request goes.
    FindDestination,
    /// Lists the open tickets of a milestone or a label, apart from those that are taken.
    ListTickets,
    /// Takes a ticket for this run, unless it has a pull request or another run has taken it.
    ClaimTicket,
    /// Finds the branch and the head of a pull request that is to be followed.
    FindPullRequest,
    /// Says whether a pull request has work, is to be waited for, or needs no more following.
    WatchPullRequest,
    /// Makes the one commit that a round of following pushes.
    CommitRevision,
    /// Makes sure that a pull request is open, and that nobody else has moved its branch.
    ReachPullRequest,
    /// Posts the replies of a round of following.
    AnswerComments,
}
