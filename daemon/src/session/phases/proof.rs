//! Decides whether a small model's fix of failing tests has been shown to work.

use agentd_core::{Message, State, Turn};
use agentd_protocol::phase::RequestKind;
use agentd_protocol::tool::ChangeKind;
use agentd_workspace::Checkpoints;
use agentd_workspace::grading::configures_a_runner;

use super::analyze::first_prompt;
use super::{is_user_session, turn_changes};
use crate::context::analysis::Wording;
use crate::context::analysis::wording::{is_in, is_test_path};
use crate::session::steps::Models;
use crate::tools::Scope;

/// These programs may name a test's file, and do not run it.
const FILE_COMMANDS: &str =
    "cat cd cp echo find git grep head ls mkdir mv rg rm sed tail test touch wc";

/// Why the turn's changes cannot count as a fix, if they cannot.
pub(super) async fn doubt(
    checkpoints: &Checkpoints,
    models: &Models,
    scope: &Scope,
    turn: &Turn,
) -> Option<String> {
    let prompt = scope.journal.read(|state| {
        let is_users = is_user_session(state)
            && state.conversation.request_turn.as_ref() == Some(&scope.turn_id);
        is_users.then(|| first_prompt(state))
    })?;
    let request = Wording::new(&prompt);
    let is_fix = turn.kind == Some(RequestKind::Edit) && request.is_about_failing_tests();
    if !is_fix || turn.options.no_validate || !models.choose(scope).await.ok()?.small {
        return None;
    }

    let diff = turn_changes(checkpoints, scope).await?;
    let has_check = turn.validation.is_some() || scope.config.settings.validate.command.is_some();
    if !has_check && !scope.journal.read(has_just_passed_tests) {
        let why = "No check is set or was found, so nothing shows that the tests pass now. Set \
                   one with `agentctl config set validate.command`.";
        return Some(why.to_owned());
    }
    if (has_check && !turn.must_pass_checks()) || request.allows_test_changes() {
        return None;
    }
    let mut paths = diff.changes.iter().map(|it| &it.path);
    if let Some(settings) = paths.find(|path| configures_a_runner(path)) {
        return Some(format!(
            "The model changed {}, which says how the tests run, so the passing check does not \
             show a fix. `agentctl undo` takes that back.",
            settings.display()
        ));
    }
    let mut existing = diff
        .changes
        .iter()
        .filter(|it| it.kind != ChangeKind::Created);
    let test = existing.find(|it| is_test_path(&it.path.to_string_lossy()))?;
    Some(format!(
        "The model changed the test {}, so the passing check does not show a fix. `agentctl undo` \
         takes that back. If the test is wrong, say \"update the failing test\".",
        test.path.display()
    ))
}

/// Whether the model's last call was a command that ran tests, and succeeded.
fn has_just_passed_tests(state: &State) -> bool {
    let mut latest_first = state.conversation.items.iter().rev();
    let last_result = latest_first.find_map(|item| match &*item.message {
        Message::Result(result) => Some(result),
        _ => None,
    });
    let Some(result) = last_result.filter(|it| it.name == "bash" && !it.failed) else {
        return false;
    };
    let call = latest_first.find_map(|item| match &*item.message {
        Message::Assistant(reply) => reply.calls.iter().find(|it| it.id == result.call_id),
        _ => None,
    });
    let command = call.and_then(|call| call.arguments["command"].as_str());
    command.is_some_and(runs_tests)
}

/// Whether a command's exit status is that of tests. `cat test_a.py` and `make test | tail` succeed
/// whatever the tests do.
fn runs_tests(command: &str) -> bool {
    let last = command.rsplit("&&").next().unwrap_or(command).trim();
    let program = last.split_whitespace().next().unwrap_or_default();
    last.contains("test") && !last.contains(['|', ';']) && !is_in(FILE_COMMANDS, program)
}

#[cfg(test)]
mod tests {
    use super::runs_tests;

    #[test]
    fn a_command_that_only_names_tests_proves_nothing() {
        for (command, expected) in [
            ("cd lib && python3 test_a.py 2>&1", true),
            ("cat test_a.py", false),
            ("cd tests && ls", false),
            ("make test | tail", false),
            ("make test; echo done", false),
        ] {
            assert_eq!(runs_tests(command), expected, "{command}");
        }
    }
}
