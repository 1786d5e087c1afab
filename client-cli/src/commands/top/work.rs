//! A session or a run, which `top` lists side by side and treats alike.

use agentd_protocol::Time;
use agentd_protocol::run::{Run, RunCancel, RunResume, RunStatus};
use agentd_protocol::session::{Session, SessionStatus};
use agentd_protocol::turn::{SessionCancel, SessionResume};
use anyhow::Result;

use crate::ctl::{Ctl, env};

/// What one row of `top` stands for, as it was when the board was loaded.
#[derive(Clone)]
pub(super) enum Work {
    Session(Box<Session>),
    Run(Box<Run>),
}

/// How much a piece of work needs the user. The most urgent sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// It waits for an approval or an answer.
    Waiting,
    Paused,
    Running,
    /// The session is idle, or the run has ended.
    Over,
}

impl Work {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Session(session) => session.session_id.as_str(),
            Self::Run(run) => run.run_id.as_str(),
        }
    }

    pub(super) fn created_at(&self) -> Time {
        match self {
            Self::Session(session) => session.created_at,
            Self::Run(run) => run.created_at,
        }
    }

    pub(super) fn updated_at(&self) -> Time {
        match self {
            Self::Session(session) => session.updated_at,
            Self::Run(run) => run.updated_at,
        }
    }

    pub(super) fn urgency(&self) -> Urgency {
        match self {
            Self::Session(session) => match session.status {
                SessionStatus::Waiting => Urgency::Waiting,
                SessionStatus::Paused => Urgency::Paused,
                SessionStatus::Running => Urgency::Running,
                _ => Urgency::Over,
            },
            Self::Run(run) => match run.status {
                status if status.has_ended() => Urgency::Over,
                RunStatus::Paused => Urgency::Paused,
                // A step may wait for an outside event. One that needs the user has a row of its own.
                _ if run.outage.is_some() => Urgency::Waiting,
                _ => Urgency::Running,
            },
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.urgency() == Urgency::Paused
    }

    pub(super) fn is_over(&self) -> bool {
        self.urgency() == Urgency::Over
    }

    /// Cancels the run, or the turn that the session had when the board was loaded.
    pub(super) async fn cancel(self, ctl: &Ctl) -> Result<()> {
        match self {
            Self::Session(session) => {
                let cancel = SessionCancel::new(session.session_id).turn_id(session.turn_id);
                ctl.call(&cancel).await?;
            }
            Self::Run(run) => {
                ctl.call(&RunCancel::new().run_id(run.run_id)).await?;
            }
        }
        Ok(())
    }

    /// Resumes the paused turn or run, in this client's environment.
    pub(super) async fn resume(self, ctl: &Ctl) -> Result<()> {
        match self {
            Self::Session(session) => {
                ctl.call(&SessionResume::new(session.session_id).env(env()))
                    .await?;
            }
            Self::Run(run) => {
                ctl.call(&RunResume::new().run_id(run.run_id).env(env()))
                    .await?;
            }
        }
        Ok(())
    }
}
