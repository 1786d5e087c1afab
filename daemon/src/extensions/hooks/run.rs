//! Runs one hook as a process, with the event as JSON on its standard input.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentd_config::hooks::{Hook, PROJECT_VARIABLES};
use agentd_exec::{Exec, Spawn};
use agentd_policy::{Coverage, Secrets};
use agentd_protocol::hook::{HookFinished, HookStatus};
use agentd_protocol::id::CallId;
use serde_json::Value;

use super::answer::Answer;
use super::input::replace_output;
use super::{HookInput, HookPermission, HookScope, exports};

/// One hook, ready to start. It borrows nothing, so it can outlive the turn.
pub(super) struct Run {
    hook: Hook,
    /// How much of the call the hook's `if` matches.
    coverage: Coverage,
    spawn: Spawn,
    context: Arc<RunContext>,
}

/// What all runs for one event share.
pub(super) struct RunContext {
    exec: Exec,
    input: Value,
    call_id: Option<CallId>,
    secrets: Secrets,
}

impl Run {
    pub(super) fn new(
        hook: &Hook,
        coverage: Coverage,
        scope: &HookScope,
        context: Arc<RunContext>,
    ) -> Self {
        Self {
            hook: hook.clone(),
            coverage,
            spawn: spawn_for(hook, scope),
            context,
        }
    }

    pub(super) fn is_async(&self) -> bool {
        self.hook.is_async
    }

    /// Runs the hook, and returns the event for the log and the answer to act on.
    pub(super) async fn execute(&self) -> (HookFinished, Answer) {
        self.execute_with(&self.context.input).await
    }

    /// Runs the hook as if the tool had given this output.
    pub(super) async fn execute_on(&self, output: &str) -> (HookFinished, Answer) {
        let mut input = self.context.input.clone();
        replace_output(&mut input, output);
        self.execute_with(&input).await
    }

    async fn execute_with(&self, input: &Value) -> (HookFinished, Answer) {
        let Self {
            hook,
            coverage,
            spawn,
            context,
        } = self;

        let started = Instant::now();
        let mut answer = if let Some(defect) = &hook.defect {
            let file = hook.file.display();
            Answer::broken(format!("it was not run, because {defect} (see {file})"))
        } else {
            let stdin = format!("{input}\n");
            let running = context
                .exec
                .run(spawn.clone(), stdin.as_bytes(), hook.timeout);
            Answer::read(hook, input, running.await, &context.secrets)
        };
        let finished = context.finished_event(hook, &answer, started.elapsed());

        // A hook that allows `git status` has not allowed `git status && rm -r src`.
        if *coverage != Coverage::Whole && answer.permission == Some(HookPermission::Allow) {
            answer.permission = None;
        }
        // An `async` hook decides nothing, even when `hook test` waits for it.
        if hook.is_async {
            let objection = hook.rewake.as_ref().zip(answer.blocked);
            answer = Answer {
                wake: objection.map(|(lead_in, reason)| format!("{lead_in}\n{reason}")),
                ..Answer::default()
            };
        }
        (finished, answer)
    }
}

impl RunContext {
    pub(super) fn new(exec: &Exec, scope: &HookScope, input: &HookInput) -> Self {
        let settings = &scope.config.settings;
        Self {
            exec: exec.clone(),
            input: input.to_json(scope),
            call_id: input.call().map(|call| call.id.clone()),
            secrets: Secrets::collect_with(settings, scope.env, scope.secrets.clone()),
        }
    }

    fn finished_event(&self, hook: &Hook, answer: &Answer, duration: Duration) -> HookFinished {
        let (status, reason) = if let Some(failure) = &answer.failure {
            (HookStatus::Broke, failure.as_str())
        } else if let Some(reason) = answer.blocked.as_ref().or(answer.stop.as_ref()) {
            (HookStatus::Blocked, reason.as_str())
        } else {
            (HookStatus::Ok, "")
        };
        let command = hook.command_line();
        HookFinished::new(hook.event.as_str(), self.secrets.redact(&command), status)
            .reason(agentd_text::ends(reason, super::answer::MAX_TEXT_BYTES))
            .message(answer.message.clone())
            .call_id(self.call_id.clone())
            .duration_ms(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX))
    }
}

/// Describes the process that a hook runs as: a shell, or with `args` the hook's program itself.
fn spawn_for(hook: &Hook, scope: &HookScope) -> Spawn {
    let project = hook
        .project_dir
        .as_ref()
        .unwrap_or(&scope.config.project.root);
    let mut variables = hook.variables.clone();
    for name in PROJECT_VARIABLES {
        variables.insert(name.into(), project.to_string_lossy().into());
    }
    // With no shell to expand them, `${CLAUDE_PROJECT_DIR}` and its like are replaced as text.
    let fill_in = |word: &String| {
        let mut word = word.clone();
        for (name, value) in &variables {
            word = word.replace(&format!("${{{name}}}"), value);
        }
        word
    };

    let cwd = hook.base.as_deref().unwrap_or(scope.cwd);
    let mut spawn = match &hook.args {
        Some(args) => {
            Spawn::new(fill_in(&hook.command), cwd, scope.env).args(args.iter().map(fill_in))
        }
        None => Spawn::shell(&hook.command, cwd, scope.env),
    };
    spawn.env.extend(variables);
    if let Some(file) = &scope.session.env_file {
        for name in exports::FILE_VARIABLES {
            spawn.env.insert(name.into(), file.to_string_lossy().into());
        }
    }
    // A formatter or a linter is often among the project's dependencies.
    spawn.worktree = scope.worktree.cloned();
    spawn
}
