//! Runs the project's check before the model's first call, when the request is about failing tests.
//! Where no check is set, that is the one which `agentctl init` would propose.

use std::time::Duration;

use agentd_core::{Clearance, Entry};
use agentd_llm::Model;
use agentd_protocol::session::PermissionMode;

use super::validate::check_call;
use crate::context::analysis::Wording;
use crate::manifests::{self, Checkout};
use crate::tools::Scope;

/// The end of a turn waits no longer than this for a check to offer.
const OFFER_WAIT: Duration = Duration::from_millis(500);

/// The entries that queue the checks which are to run before `model` is called, if there are any.
pub(super) async fn calls(scope: &Scope, request: &Wording, model: &Model) -> Vec<Entry> {
    let options = scope
        .journal
        .read(|state| Some(state.turn.as_ref()?.options.clone()));
    let options = options.unwrap_or_default();
    let mode = scope.policy.mode();
    if options.no_validate || mode == PermissionMode::Plan || !request.is_about_failing_tests() {
        return Vec::new();
    }

    let mut commands = configured(scope);
    // An empty command is how the settings say that there is no check.
    if commands.iter().any(|command| command.trim().is_empty()) {
        return Vec::new();
    }
    // A large model runs the tests itself, unless that needs an approval which nobody will give.
    let is_helpless = mode == PermissionMode::AcceptEdits
        && !options.attended
        && scope.policy.is_sandboxed()
        && commands.is_empty()
        && request.file_names().next().is_none()
        && request.symbols().is_empty();
    if !model.small && !is_helpless {
        return Vec::new();
    }
    if commands.is_empty()
        && let Some(command) = proposed(scope).await
    {
        scope.warn_once(format!(
            "No check is set, so this turn uses `{command}`. `agentctl init` tries it and saves it."
        ));
        commands.push(command);
    }
    let calls = commands.into_iter();
    calls.map(|command| check_call(scope, command)).collect()
}

/// Tells the user of the check that could have covered a turn's changes.
pub(super) async fn offer(scope: &Scope) {
    if let Ok(Some(command)) = tokio::time::timeout(OFFER_WAIT, proposed(scope)).await {
        scope.warn_once(format!(
            "No check is set. `agentctl init` proposes `{command}`, tries it and saves it."
        ));
    }
}

/// Who vouches for a check. A proposed one has only the user's request for passing
/// tests. That is enough where the project may be edited without asking and the sandbox holds the
/// command to the same. Anywhere else it asks, as a model's command would.
pub(super) fn clearance(scope: &Scope) -> Option<Clearance> {
    let is_configured = !configured(scope).is_empty();
    let is_contained =
        scope.policy.mode() == PermissionMode::AcceptEdits && scope.policy.is_sandboxed();
    (is_configured || is_contained).then_some(Clearance::UserWritten)
}

/// The project's main check, or else all its further checks.
fn configured(scope: &Scope) -> Vec<String> {
    let settings = &scope.config.settings.validate;
    match &settings.command {
        Some(command) => vec![command.clone()],
        None => settings
            .checks
            .iter()
            .map(|it| it.command.clone())
            .collect(),
    }
}

async fn proposed(scope: &Scope) -> Option<String> {
    let home = &scope.policy.paths().home;
    let checkout = Checkout::new(&scope.config.project.root, home, (*scope.env).clone());
    let reading = tokio::task::spawn_blocking(move || manifests::read(&checkout));
    manifests::check(&reading.await.ok()?.ok()?)
}
