//! Starts a job on a terminal, and records the access by which its input is judged.

use std::path::Path;

use agentd_exec::Grant;

use super::{Arguments, Bash};
use crate::tools::jobs::{Rights, StartedCommand};
use crate::tools::{Call, Output, ToolError};

impl Bash {
    /// Makes a job of a command that has just started on a terminal in `cwd`.
    pub(super) async fn start_on_terminal(
        &self,
        mut started: StartedCommand,
        arguments: &Arguments,
        cwd: &Path,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let scope = &call.scope;
        let cwd = scope.policy.view().seen(cwd).into_owned();
        let has_hosts = !super::access::hosts(&arguments.access)?.is_empty();

        // An approval also shows a command the files outside the project that it names.
        let policy = scope.policy.clone();
        let command = arguments.command.clone();
        let folder = cwd.clone();
        let compare = move || policy.shown_to(Some((&command, &folder))) != policy.shown_to(None);
        let sees_more = tokio::task::spawn_blocking(compare).await?;

        started.rights = Some(Rights {
            cwd,
            has_more_access: call.sandbox != Grant::default() || has_hosts || sees_more,
        });
        let id = self.jobs.start(started, &arguments.command, scope);
        let output = self.jobs.first_prompt(&id, call).await?;
        Ok(Output::text(format!(
            "Started job {id} on a terminal. Tools for it: job_input {{job, command: lines or ^C \
             or ^D, wait_for?: regex, timeout?}}, job_output {{job}} and, when you are done, \
             job_stop {{job}}.\n{output}"
        )))
    }
}
