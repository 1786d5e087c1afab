//! Finds the level of thinking that a model is asked for, among those that it takes.

use agentd_config::models::Api;
use agentd_protocol::session::Effort;
use serde::{Deserialize, Serialize};

use super::model::{Model, Thinking};

/// The levels that providers have, lowest first. They are finer than a session's [`Effort`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// Each effort, with the levels that stand for it. The first of them is its own.
const EFFORTS: [(Effort, &[Level]); 5] = [
    (Effort::None, &[Level::None]),
    (Effort::Low, &[Level::Low]),
    (Effort::Medium, &[Level::Medium]),
    (Effort::High, &[Level::High]),
    (Effort::Max, &[Level::Max, Level::Xhigh]),
];

impl Level {
    pub(super) const ALL: [Self; 7] = [
        Self::None,
        Self::Minimal,
        Self::Low,
        Self::Medium,
        Self::High,
        Self::Xhigh,
        Self::Max,
    ];
    /// The levels that nearly every model has, if it has any.
    pub(super) const COMMON: [Self; 3] = [Self::Low, Self::Medium, Self::High];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
            Self::Max => "max",
        }
    }

    pub(super) fn stands_for(self, effort: Effort) -> bool {
        levels_of(effort).contains(&self)
    }
}

impl Model {
    /// Returns the efforts that the model takes, or all of them if that is unknown.
    pub fn efforts(&self) -> Vec<Effort> {
        let levels = self.levels();
        let is_taken = |effort: &Effort| levels.iter().any(|level| level.stands_for(*effort));
        let efforts = EFFORTS.into_iter().map(|(effort, _)| effort);
        efforts.filter(is_taken).collect()
    }

    /// Returns the effort of a request, or else that of the model's settings.
    pub(super) fn asked_effort(&self, of_request: Option<Effort>) -> Option<Effort> {
        let effort = of_request.or(self.effort);
        effort.filter(|effort| *effort != Effort::Unknown)
    }

    /// Returns the level nearest to `effort` that the model takes and its server has not refused.
    pub(super) fn level_for(&self, effort: Effort, refused: &[Level]) -> Option<Level> {
        let wanted = *levels_of(effort).first()?;
        let mut levels = self.levels();
        // Thinking is turned off only for those who ask for that.
        levels.retain(|level| {
            !refused.contains(level) && (*level != Level::None || *level == wanted)
        });
        let distance = |level: &Level| (*level as u8).abs_diff(wanted as u8);
        levels.into_iter().min_by_key(distance)
    }

    fn levels(&self) -> Vec<Level> {
        let mut levels = match (self.thinking, &self.levels) {
            (Some(Thinking::Never), _) => return Vec::new(),
            // Any level can be turned into a number of tokens.
            (Some(Thinking::Budget), _) => return Level::ALL.to_vec(),
            (_, Some(levels)) => levels.clone(),
            (_, None) => Level::ALL.to_vec(),
        };
        if self.provider.api == Api::Anthropic {
            levels.retain(|level| !matches!(level, Level::None | Level::Minimal));
        }
        levels
    }
}

fn levels_of(effort: Effort) -> &'static [Level] {
    let row = EFFORTS.iter().find(|(listed, _)| *listed == effort);
    row.map_or(&[], |(_, levels)| levels)
}
