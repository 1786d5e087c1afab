//! The editor's pickers for a session's mode, model and effort, which ACP calls config options.

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    self as acp, SessionConfigOption, SessionConfigOptionCategory as Category,
    SessionConfigSelectOption,
};
use agentd_protocol::config::ConfigShow;
use agentd_protocol::model::{ModelInfo, ModelShow};
use agentd_protocol::session::{Effort, Session, SessionUpdate};
use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::timeout;

use super::setup::MODES;
use crate::ctl::{Ctl, env};
use crate::exit::usage;
use crate::models;

const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";
/// The effort of a session that has none of its own.
const DEFAULT_EFFORT: &str = "default";

/// How long a session's opening waits for an answer that depends on a provider.
const BRIEF_WAIT: Duration = Duration::from_secs(1);
/// How long the providers may take to list their models, which are then sent as an update.
const LISTING_WAIT: Duration = Duration::from_secs(60);

/// What the pickers of one session offer, and what the editor has been shown.
pub(super) struct Pickers {
    models: Vec<String>,
    /// The wait for the providers' models, while they have not come.
    listing: Option<LocalBoxFuture<'static, Vec<String>>>,
    /// The session's model as it was last looked up.
    model: Option<ModelInfo>,
    pub(super) shown: Vec<SessionConfigOption>,
}

impl Pickers {
    /// Finds what a session's pickers offer. `ctl` is for the session's folder.
    pub(super) async fn open(ctl: &Ctl, session: &Session) -> Result<Self> {
        let show = ConfigShow::new().cwd(session.cwd.clone());
        let settings = ctl.call_with_retry(&show).await?.settings;
        let mut pickers = Self {
            models: models::configured(&settings, None),
            listing: None,
            model: None,
            shown: Vec::new(),
        };

        // Nobody has asked for this listing, so a local-only session does not contact the providers.
        if !session.local_only && settings["routing"]["local_only"] != true {
            let ctl = ctl.within(&ctl.cwd, None);
            let listing = async move { models::of_providers(&ctl, LISTING_WAIT).await };
            pickers.listing = Some(listing.boxed_local());
            _ = timeout(BRIEF_WAIT, pickers.receive_models()).await;
        }
        pickers.refresh(ctl, session).await;
        Ok(pickers)
    }

    /// Waits for the providers' models, and forever once they have come. Safe to cancel.
    pub(super) async fn receive_models(&mut self) {
        let Some(listing) = &mut self.listing else {
            return std::future::pending().await;
        };
        let listed = listing.await;
        self.listing = None;
        models::add_new(&mut self.models, listed);
    }

    /// Brings `shown` up to date with the session. Returns whether that has changed it.
    pub(super) async fn refresh(&mut self, ctl: &Ctl, session: &Session) -> bool {
        let is_current =
            |info: &ModelInfo| session.model.as_ref().is_none_or(|it| *it == info.model);
        if !self.model.as_ref().is_some_and(is_current) {
            let show = ModelShow::new(&ctl.cwd).model(session.model.clone());
            let show = show.env(env());
            self.model = timeout(BRIEF_WAIT, ctl.call_if_running(&show))
                .await
                .ok()
                .flatten();
        }

        let mut options = vec![mode_picker(session)];
        let looked_up = self.model.as_ref().map(|info| &info.model);
        if let Some(current) = looked_up.or(session.model.as_ref()) {
            // A model stays on offer when the user has left it.
            models::add_new(&mut self.models, vec![current.clone()]);
            options.push(model_picker(current, &self.models));
        }
        let efforts = self.model.as_ref().map(|info| info.efforts.as_slice());
        options.extend(effort_picker(session.effort, efforts.unwrap_or_default()));

        let has_changed = options != self.shown;
        self.shown = options;
        has_changed
    }
}

/// Adds the user's choice in one of the pickers to an update of the session.
pub(super) fn with_choice(
    update: SessionUpdate,
    choice: &acp::SetSessionConfigOptionRequest,
) -> Result<SessionUpdate> {
    let Some(value) = choice.value.as_value_id() else {
        return Err(usage("the value must be one of the option's choices"));
    };
    Ok(match (&*choice.config_id.0, &*value.0) {
        (MODE, mode) => update.permission_mode(Some(mode.parse().map_err(usage)?)),
        (MODEL, model) => update.model(model.to_owned()),
        (EFFORT, DEFAULT_EFFORT) => update.default_effort(true),
        (EFFORT, effort) => update.effort(Some(effort.parse().map_err(usage)?)),
        (other, _) => {
            return Err(usage(format!(
                "there is no option {other:?}, only {MODE}, {MODEL} and {EFFORT}"
            )));
        }
    })
}

/// An editor that has config options shows them in place of the modes, so the mode is one too.
fn mode_picker(session: &Session) -> SessionConfigOption {
    let choices = MODES.map(|(mode, name, about)| {
        SessionConfigSelectOption::new(mode.as_str(), name).description(about)
    });
    let current = session.permission_mode.as_str();
    SessionConfigOption::select(MODE, "Mode", current, Vec::from(choices)).category(Category::Mode)
}

fn model_picker(current: &str, models: &[String]) -> SessionConfigOption {
    let choice = |name: &String| SessionConfigSelectOption::new(name.clone(), name);
    let choices: Vec<_> = models.iter().map(choice).collect();
    SessionConfigOption::select(MODEL, "Model", current.to_owned(), choices)
        .category(Category::Model)
}

/// There is no picker for a model that does not think.
fn effort_picker(current: Option<Effort>, offered: &[Effort]) -> Option<SessionConfigOption> {
    if offered.is_empty() {
        return None;
    }
    let choice = |effort: Effort| SessionConfigSelectOption::new(effort.as_str(), effort.as_str());
    let default = SessionConfigSelectOption::new(DEFAULT_EFFORT, DEFAULT_EFFORT);
    let mut choices = vec![default.description("As the settings or the provider choose")];
    choices.extend(offered.iter().copied().map(choice));
    // The current value must be among the choices, even if it was chosen for another model.
    if let Some(lacking) = current.filter(|effort| !offered.contains(effort)) {
        choices.push(choice(lacking).description("This model lacks it, and gets its nearest"));
    }

    let current = current.map_or(DEFAULT_EFFORT, Effort::as_str);
    let picker = SessionConfigOption::select(EFFORT, "Effort", current, choices);
    Some(picker.category(Category::ThoughtLevel))
}
