//! `try_check`, with which a planner runs a check that it has written, although it may change
//! nothing.

use std::sync::LazyLock;

use agentd_exec::Confinement;
use agentd_protocol::session::PermissionMode;
use agentd_protocol::tool::ToolKind;
use agentd_protocol::trial::{TrialOutcome, TriedCommand};
use agentd_protocol::work::WorkRights;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Stage, Trials};
use crate::tools::{Call, Effect, Exposure, Output, Scope, Spec, Subject, Tool, ToolError, parse};
use crate::worker::TrialRole;

pub(super) const NAME: &str = "try_check";

pub(crate) struct TryCheck(pub(crate) Trials);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// Seconds
    timeout: Option<f64>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Try a task's verify command, also in plan mode. It runs in a throw-away \
                       copy of the project as it is now, and what it writes is lost.";
    // A call leaves nothing behind, so it is safe to repeat after a crash.
    Spec::new::<Arguments>(NAME, description, Exposure::OnDemand, Effect::Records)
        .labelled(ToolKind::Execute, Subject::Argument("command"))
});

#[async_trait]
impl Tool for TryCheck {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        if let Some(why) = hindrance(&call.scope) {
            return Err(ToolError(format!("No check can be tried, because {why}.")));
        }

        // The pipeline drops a cancelled call soon, and the worktree must still be removed.
        let cancel = call.cancel.child_token();
        let _stop_when_dropped = cancel.clone().drop_guard();
        let trying = try_check(self.0.clone(), arguments, call.scope.clone(), cancel);
        tokio::spawn(trying.in_current_span()).await?
    }
}

/// Why this session cannot try a check, if it cannot.
pub(super) fn hindrance(scope: &Scope) -> Option<&'static str> {
    use PermissionMode::{Auto, BypassPermissions, Plan};

    let (mode, may_run_commands) = scope
        .journal
        .read(|state| (state.mode_now(), state.profile.permits("bash")));
    let mode = scope.config.settings.permissions.effective(mode);
    if !may_run_commands {
        Some("this agent may not run commands")
    } else if !matches!(mode, Plan | Auto | BypassPermissions) {
        Some("the user approves each command in this mode; use bash")
    } else if !scope.config.project.is_git {
        Some("the project is not in git, so it has no worktrees")
    } else if scope.exec.confinement() == Confinement::None {
        Some("this machine has no sandbox")
    } else {
        None
    }
}

async fn try_check(
    trials: Trials,
    arguments: Arguments,
    scope: Scope,
    cancel: CancellationToken,
) -> Result<Output, ToolError> {
    let root = &scope.config.project.root;
    let stage = Stage::in_worktree(&trials.config, root, None, scope.env.clone()).await?;
    let rights = WorkRights::new(PermissionMode::Auto)
        .deny(scope.journal.read(|state| state.profile.deny.clone()))
        .local_only(scope.local_only)
        .confined(true);
    // A task is checked in the folder where it was added.
    let folder = scope.cwd.strip_prefix(root)?;

    let trial = trials.open_with(stage, rights, folder, cancel).await?;
    let tried = trial
        .run_models_check(&arguments.command, arguments.timeout)
        .await;
    trial.close().await;
    let (role, tried) = tried?;
    Ok(report(role, &tried))
}

/// A check that fails is a good result here, so only one that gave no verdict fails the call.
fn report(role: TrialRole, tried: &TriedCommand) -> Output {
    let verdict = match (role, tried.outcome) {
        (TrialRole::Setup, _) => "The check was not tried, because the project's set-up failed.",
        (_, TrialOutcome::Passed) => {
            "The check passes already, so it cannot show that a task is done."
        }
        (_, TrialOutcome::Failed) => {
            "The check fails now. See whether that is for want of the task's work."
        }
        (_, TrialOutcome::MissingProgram) => {
            "The check fails because a program or script is missing. It can never pass unless \
             the task adds that."
        }
        (_, TrialOutcome::HostRefused) => {
            "The check fails after it was refused a host, as it will be in a run."
        }
        (_, TrialOutcome::NotAllowed) => "The check is not allowed to run.",
        _ => "The check did not run to its end.",
    };

    let mut lines = vec![verdict.to_owned()];
    if tried.ran_tests == Some(false) {
        lines.push("It ran no test.".to_owned());
    }
    lines.extend(tried.exit_code.map(|code| format!("Exit status: {code}")));
    lines.push(format!("The end of the output:\n{}", tried.output));
    Output {
        failed: role == TrialRole::Setup || tried.exit_code.is_none(),
        ..Output::text(lines.join("\n"))
    }
}
