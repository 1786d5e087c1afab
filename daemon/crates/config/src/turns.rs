//! The settings of a turn: `[phases]`, `[validate]`, `[routing]` and `[budget]`.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::settings::{nonzero, optional_command};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PhaseSettings {
    /// Begin each request for a change with a plan to accept, as `--plan` does.
    pub plan: bool,
    /// Ask whether a turn's changes may stay, and take them back if not.
    pub accept: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ValidateSettings {
    /// A command that runs in the project's root after each turn that changed files. An empty
    /// command turns the check off.
    #[serde(deserialize_with = "optional_command")]
    pub command: Option<String>,
    /// More commands, each for the changes under some paths.
    pub checks: Vec<ScopedCheck>,
    /// How many seconds each command may take.
    pub timeout: NonZeroU32,
    /// How often a failure goes back to the model.
    pub retries: u32,
    /// What becomes of the changes when the checks still fail.
    pub on_failure: OnFailure,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScopedCheck {
    /// Folders or globs, from the project's root.
    #[serde(deserialize_with = "globs")]
    pub paths: Vec<String>,
    pub command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    Keep,
    Rollback,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RoutingSettings {
    /// The model that classifies a request when the rules do not suffice. Without it, the rules
    /// guess.
    pub analyze: Option<String>,
    /// The model of the plan phase.
    pub plan: Option<String>,
    /// The model of the execute phase.
    pub execute: Option<String>,
    /// The model that fixes what a check found.
    pub validate: Option<String>,
    /// The model that writes the last answer of a turn that changed files, in one more call.
    pub present: Option<String>,
    /// The model for easy turns. The router chooses between it and `cloud` for each turn.
    pub local: Option<String>,
    /// The model for what is too hard for `local`.
    pub cloud: Option<String>,
    /// The first rule that matches a prompt decides.
    pub rules: Vec<RoutingRule>,
    /// The model that decides when no rule or heuristic does. Without it, `local` decides.
    pub classify: Option<String>,
    /// The classifier must be this sure, from 0 to 1, for a turn to stay local.
    #[serde(deserialize_with = "fraction")]
    pub min_confidence: f64,
    /// Start the local model while the classifier decides.
    pub speculate: bool,
    /// Models to use, in order, while the chosen one is down or out of quota.
    pub fallback: Vec<String>,
    /// How many seconds a model that is down is left alone, unless its server names a time.
    pub retry_after: u32,
    /// Send nothing to a model that is not on this machine. No other settings file can turn it
    /// off.
    pub local_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RoutingRule {
    /// A regular expression, matched anywhere in the prompt and in any case.
    #[serde(deserialize_with = "pattern")]
    pub pattern: String,
    /// `local`, `cloud`, or `provider/model`.
    pub model: String,
}

/// Limits in US dollars, apart from `calls`. Work pauses before the first call that would start at
/// or above a limit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BudgetSettings {
    /// How many model calls a session and its subagents make for one prompt before they pause.
    pub calls: NonZeroU32,
    /// For one turn, with its subagents.
    #[serde(deserialize_with = "dollars")]
    pub turn: Option<f64>,
    /// For one session, with its subagents.
    #[serde(deserialize_with = "dollars")]
    pub session: Option<f64>,
    /// For one run of tasks or of a workflow, and for one firing of a new schedule.
    #[serde(deserialize_with = "dollars")]
    pub run: Option<f64>,
    /// For all the firings of a new schedule together.
    #[serde(deserialize_with = "dollars")]
    pub schedule: Option<f64>,
    /// For all sessions in one day.
    #[serde(deserialize_with = "dollars")]
    pub day: Option<f64>,
}

impl RoutingSettings {
    /// Whether any of these settings may choose the model of a conversation.
    pub fn names_a_model(&self) -> bool {
        let models = [
            &self.plan,
            &self.execute,
            &self.validate,
            &self.present,
            &self.local,
            &self.cloud,
        ];
        models.iter().any(|model| model.is_some())
            || !self.rules.is_empty()
            || !self.fallback.is_empty()
    }
}

impl Default for BudgetSettings {
    fn default() -> Self {
        Self {
            calls: nonzero(500),
            turn: None,
            session: None,
            run: Some(50.0),
            schedule: Some(200.0),
            day: None,
        }
    }
}

impl Default for ValidateSettings {
    fn default() -> Self {
        Self {
            command: None,
            checks: Vec::new(),
            timeout: nonzero(600),
            retries: 5,
            on_failure: OnFailure::Keep,
        }
    }
}

impl Default for RoutingSettings {
    fn default() -> Self {
        Self {
            analyze: None,
            plan: None,
            execute: None,
            validate: None,
            present: None,
            local: None,
            cloud: None,
            rules: Vec::new(),
            classify: None,
            min_confidence: 0.6,
            speculate: false,
            fallback: Vec::new(),
            retry_after: 120,
            local_only: false,
        }
    }
}

fn pattern<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let pattern = String::deserialize(input)?;
    regex::Regex::new(&pattern).map_err(D::Error::custom)?;
    Ok(pattern)
}

fn globs<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let globs = Vec::<String>::deserialize(input)?;
    for glob in &globs {
        globset::Glob::new(glob).map_err(D::Error::custom)?;
    }
    Ok(globs)
}

/// A text such as `"$5"` gets the same helpful message as a negative number.
fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(input) {
        Ok(None) => Ok(None),
        Ok(Some(dollars)) if dollars >= 0.0 => Ok(Some(dollars)),
        _ => Err(D::Error::custom(
            "expected US dollars as a number of 0 or more, such as 2.5",
        )),
    }
}

fn fraction<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let number = f64::deserialize(input)?;
    if (0.0..=1.0).contains(&number) {
        return Ok(number);
    }
    Err(D::Error::custom("expected a number from 0 to 1"))
}
