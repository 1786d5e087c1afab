//! Tells a session in plan mode what the daemon checks anyway, and what a task's own check is for.

use agentd_protocol::session::PermissionMode;
use async_trait::async_trait;

use super::tool;
use crate::context::{ContextProvider, Passage};
use crate::tools::Scope;
use crate::tools::excerpt::Keep;

const ADVICE: &str = "If you save tasks with plan_save, make each `verify` specific to its task: \
     it must fail now, and pass once the task is done. A task that must change existing tests, or \
     the scripts that its check runs, will need the user's review, so prefer tests in new files.";

/// Adds the section on checks to a planner's system text.
pub(crate) struct PlannerGuide;

#[async_trait]
impl ContextProvider for PlannerGuide {
    async fn section(&self, scope: &Scope, bytes: usize) -> Option<(String, Passage)> {
        let (is_planner, has_tool) = scope.journal.read(|state| {
            let is_planner =
                state.mode == PermissionMode::Plan && state.profile.permits("plan_save");
            (is_planner, state.profile.permits(tool::NAME))
        });
        if !is_planner {
            return None;
        }

        let mut text = ADVICE.to_owned();
        if has_tool && tool::hindrance(scope).is_none() {
            text += " Try each `verify` first with the tool try_check {command}, which runs it in \
                     a throw-away copy of the project.";
        }
        text += &format!("\n{}", project_checks(scope));
        let text = scope.secrets().redact(&text);
        Some((
            "checks".to_owned(),
            scope.excerpt(&text, Keep::Ends, bytes).into(),
        ))
    }
}

/// The settings hold a project's own checks only once the user has trusted them.
fn project_checks(scope: &Scope) -> String {
    let settings = &scope.config.settings.validate;
    let is_on = |command: &str| !command.trim().is_empty();
    let mut lines = Vec::new();
    for command in settings.command.iter().filter(|command| is_on(command)) {
        lines.push(format!("- `{command}`"));
    }
    for check in settings.checks.iter().filter(|check| is_on(&check.command)) {
        let paths = check.paths.join(", ");
        lines.push(format!("- `{}`, for changes in {paths}", check.command));
    }

    if lines.is_empty() {
        return "The project has no check, so a task without `verify` stays unverified.".to_owned();
    }
    format!(
        "The daemon runs the project's checks for every task anyway. So do not repeat them in \
         `verify`, and let each task leave them passing:\n{}",
        lines.join("\n")
    )
}
