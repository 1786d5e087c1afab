//! The flags that choose a session's model, permission mode and effort. Every command that creates
//! or changes a session shares them.

use std::str::FromStr;

use agentd_protocol::external::{OWN_AGENT, as_model};
use agentd_protocol::id::SessionId;
use agentd_protocol::session::{Effort, PermissionMode, SessionCreate, SessionUpdate};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::ctl::{Ctl, env, key};

/// What the user chose for a session. The settings decide whatever was not chosen.
#[derive(clap::Args, Clone, Default, PartialEq)]
pub(crate) struct Choices {
    /// Use this permission mode, which decides what runs without asking
    #[arg(long, value_parser = one_of::<PermissionMode>(PermissionMode::NAMES))]
    pub(crate) mode: Option<PermissionMode>,
    /// Use this model, given as PROVIDER/MODEL
    #[arg(long, short)]
    pub(crate) model: Option<String>,
    /// Hand the work to this external agent, such as claude or codex
    #[arg(long, value_name = "NAME", conflicts_with = "model")]
    pub(crate) agent: Option<String>,
    /// Set how hard a reasoning model thinks
    #[arg(long, value_parser = one_of::<Effort>(Effort::NAMES))]
    pub(crate) effort: Option<Effort>,
    /// From now on, send this session only to models on this machine
    #[arg(long)]
    pub(crate) local_only: bool,
}

impl Choices {
    /// Creates a session with these choices in the current folder.
    pub(crate) async fn create(&self, ctl: &Ctl) -> Result<SessionId> {
        self.create_from(ctl, SessionCreate::new(&ctl.cwd)).await
    }

    /// Creates a session from `params`, with these choices added.
    pub(crate) async fn create_from(&self, ctl: &Ctl, params: SessionCreate) -> Result<SessionId> {
        let params = params
            .permission_mode(self.mode)
            .model(self.named_model())
            .effort(self.effort)
            .local_only(self.local_only)
            .env(env())
            .idempotency_key(key());
        Ok(ctl.call_with_retry(&params).await?.session_id)
    }

    /// The model or the agent that was named, as the daemon takes a model.
    pub(crate) fn named_model(&self) -> Option<String> {
        let agent = self.agent.as_deref().filter(|name| *name != OWN_AGENT);
        agent.map(as_model).or(self.model.clone())
    }

    /// Applies these choices to an existing session. Makes no call if nothing was chosen.
    pub(crate) async fn apply(&self, ctl: &Ctl, session: &SessionId) -> Result<()> {
        if *self != Self::default() {
            ctl.call_with_retry(&self.update(session)).await?;
        }
        Ok(())
    }

    /// Returns the params of the call that applies these choices to a session.
    pub(crate) fn update(&self, session: &SessionId) -> SessionUpdate {
        SessionUpdate::new(session)
            .permission_mode(self.mode)
            .model(self.named_model())
            .effort(self.effort)
            .local_only(self.local_only)
    }
}

/// Returns a parser for one of the protocol's enums, whose names the help and completions list.
pub(crate) fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
