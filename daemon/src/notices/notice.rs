//! What a notice says.
//!
//! A notice leaves the machine, and a title, a prompt, a command or an error may hold code or a
//! secret that nobody could recognise. So a notice is made of types, and its only free text is the
//! name of the project's folder.

use std::path::Path;

use agentd_policy::Secrets;
use agentd_protocol::approval::{ApprovalKind, ApprovalRequested};
use agentd_protocol::id::{ApprovalId, RunId, ScheduleId, SessionId};
use agentd_protocol::outage::OutageCause;
use agentd_protocol::run::RunStatus;
use agentd_protocol::task::Verification;
use agentd_protocol::turn::{PauseReason, TurnStatus};
use agentd_store::{Store, StoreError, StreamId};
use agentd_text::head;
use serde::{Deserialize, Serialize};

const MAX_PROJECT_CHARACTERS: usize = 40;
const SHORT_ID_BYTES: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Notice {
    /// One sentence.
    pub(super) text: String,
    /// The page's view of the matter, as the part of its address after `#`.
    pub(super) view: String,
    /// Whether work has ended, as opposed to being held up.
    pub(super) is_end: bool,
    /// Whether nothing goes on until a person acts.
    pub(super) needs_user: bool,
    pub(super) lapse: Option<Lapse>,
}

/// The work that a notice is about.
pub(crate) enum About {
    Session(SessionId),
    Run(RunId),
    Schedule(ScheduleId),
}

/// What has happened to the work.
pub(crate) enum News<'a> {
    Asks(&'a ApprovalRequested),
    Paused(PauseReason),
    /// It waits for a fault to pass, and then goes on by itself.
    Outage(OutageCause),
    /// It has stopped for a reason that only its own view gives.
    NeedsUser,
    TurnEnded(TurnStatus),
    RunEnded(RunStatus, Option<Verification>),
    CouldNotStart,
}

/// What makes a notice that has not been posted yet pointless.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Lapse {
    Answered(ApprovalId),
    /// A session's turn goes on or ends, after the event with this `seq`.
    Resumed(SessionId, u64),
    /// A session's model answers or its turn ends. A turn resumes for each try during an outage,
    /// so that says nothing.
    Recovered(SessionId, u64),
    NextTurn(SessionId, u64),
}

impl Notice {
    /// `project` is the root of the project that the work is in.
    pub(crate) fn new(about: &About, project: &Path, news: &News) -> Self {
        let (noun, id) = match about {
            About::Session(id) => ("Session", id.as_str()),
            About::Run(id) => ("Run", id.as_str()),
            About::Schedule(id) => ("Schedule", id.as_str()),
        };
        let id = head(id, SHORT_ID_BYTES);
        let project = project_name(project);
        Self {
            text: format!("{noun} {id} in {project} {}.", news.predicate()),
            view: view(about, news),
            is_end: matches!(news, News::TurnEnded(_) | News::RunEnded(..)),
            needs_user: matches!(news, News::Asks(_) | News::Paused(_) | News::NeedsUser),
            lapse: None,
        }
    }

    /// Has the notice dropped if this happens before it is posted.
    pub(crate) fn unless(mut self, lapse: Lapse) -> Self {
        self.lapse = Some(lapse);
        self
    }

    pub(super) fn test() -> Self {
        Self {
            text: "This is a test. Notices from agentd reach you here.".to_owned(),
            view: "/".to_owned(),
            is_end: false,
            needs_user: false,
            lapse: None,
        }
    }
}

impl News<'_> {
    fn predicate(&self) -> String {
        let predicate = match *self {
            Self::Asks(request) => match request.kind {
                ApprovalKind::Question => "has a question for you",
                ApprovalKind::Plan => "has a plan for you to approve",
                ApprovalKind::Changes => "has changes for you to accept",
                ApprovalKind::Gate => "waits for you at a gate",
                _ => "needs your approval",
            },
            Self::Paused(PauseReason::Budget | PauseReason::Calls) => {
                "is paused, because it has used up its budget"
            }
            Self::Paused(PauseReason::MissingKey) => "is paused, because an API key is missing",
            Self::Paused(_) => "is paused, and needs you",
            Self::Outage(cause) => {
                return format!("waits, because {}, and will go on by itself", fault(cause));
            }
            Self::NeedsUser => "has stopped, and needs you",
            Self::TurnEnded(TurnStatus::Completed) => "has completed",
            Self::RunEnded(RunStatus::Completed, verification) => match verification {
                Some(Verification::Passed) => "has completed, and its checks passed",
                Some(Verification::NeedsReview) => "has completed, and needs review",
                Some(Verification::Failed) => "has completed, but its checks fail",
                _ => "has completed, unverified",
            },
            Self::TurnEnded(_) | Self::RunEnded(..) => "has failed",
            Self::CouldNotStart => "could not start its work",
        };
        predicate.to_owned()
    }
}

impl Lapse {
    pub(super) async fn has_happened(&self, store: &Store) -> Result<bool, StoreError> {
        let (session, after, types): (_, _, &[&str]) = match self {
            Self::Answered(id) => return Ok(!store.sessions().is_pending(id).await?),
            Self::Resumed(session, seq) => (session, seq, &["turn.resumed", "turn.finished"]),
            Self::Recovered(session, seq) => {
                (session, seq, &["message.assistant", "turn.finished"])
            }
            Self::NextTurn(session, seq) => (session, seq, &["turn.started"]),
        };
        let stream = StreamId::from(session);
        store.has_event_after(&stream, *after, types).await
    }
}

fn fault(cause: OutageCause) -> &'static str {
    match cause {
        OutageCause::Quota => "the provider's credit or quota is used up",
        OutageCause::Key => "the provider refuses the key",
        OutageCause::Disk => "a disk is full",
        OutageCause::Folder => "its folder is missing",
        OutageCause::Processes => "no process can start",
        _ => "the provider does not answer",
    }
}

fn view(about: &About, news: &News) -> String {
    match (about, news) {
        (_, News::Asks(request)) => format!("/inbox/{}", request.approval_id),
        (About::Run(id), News::RunEnded(RunStatus::Completed, _)) => format!("/run/{id}/review"),
        (About::Run(id), _) => format!("/run/{id}"),
        (About::Session(id), _) => format!("/session/{id}"),
        (About::Schedule(_), _) => "/".to_owned(),
    }
}

/// The name of a project's folder, in characters that are neither markup, a mention nor a link in
/// any chat.
fn project_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or(root.as_os_str());
    let name = name.to_string_lossy();
    let redacted = Secrets::known().redact(&name).into_owned();
    let words = redacted.split(|character: char| !character.is_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return "a project".to_owned();
    }
    let joined = words.join("-");
    joined.chars().take(MAX_PROJECT_CHARACTERS).collect()
}
