//! Runs the user's hooks, by the contract that scripts written for Claude Code expect.
//!
//! This file picks the hooks that match an event. `run` runs one hook, and `outcome` joins the
//! answers of several.
//!
//! A hook that guards a tool call or a prompt fails closed: when it breaks or loses its trust, what
//! it guards is blocked.

mod answer;
mod condition;
pub(crate) mod declared;
mod explain;
pub(crate) mod exports;
mod input;
mod outcome;
mod replacement;
mod run;
pub(super) mod tool_names;
pub(crate) mod transcript;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_config::hooks::Hook;
use agentd_exec::{Exec, WorktreeView};
use agentd_policy::Coverage;
pub(crate) use agentd_protocol::hook::HookEvent;
use agentd_protocol::hook::HookFinished;
use agentd_protocol::id::SessionId;
use agentd_protocol::session::PermissionMode;
use agentd_protocol::{Env, Paths};
use tokio::sync::Semaphore;

pub(crate) use self::explain::list;
use self::exports::Exports;
pub(crate) use self::input::HookInput;
pub(crate) use self::outcome::{HookOutcome, HookPermission};
use self::outcome::{guarded_thing, run_together};
use self::run::{Run, RunContext};

/// How many hooks run in the background at once. The next one waits for a place.
const MAX_IN_BACKGROUND: usize = 32;

/// The handle through which hooks are run. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Hooks {
    exec: Exec,
    /// What `~` means in a hook's `if` and in a call.
    home: PathBuf,
    pub(crate) exports: Exports,
    background_limiter: Arc<Semaphore>,
}

/// The session in which hooks run.
pub(crate) struct HookScope<'a> {
    pub(crate) config: &'a ProjectConfig,
    pub(crate) session_id: &'a SessionId,
    pub(crate) cwd: &'a Path,
    /// Set if the session works in a worktree.
    pub(crate) worktree: Option<&'a WorktreeView>,
    pub(crate) env: &'a Env,
    /// The secrets to redact, besides those in the settings and the environment.
    pub(crate) secrets: Vec<String>,
    pub(crate) mode: PermissionMode,
    pub(crate) session: SessionFacts,
}

/// What only a real session has. The hooks of a run or a schedule get the default.
#[derive(Clone, Default)]
pub(crate) struct SessionFacts {
    /// The hooks in the files of the session's kind of agent and of its skills.
    pub(crate) hooks: Arc<[Hook]>,
    /// A subagent's kind.
    pub(crate) agent: Option<String>,
    /// The folder to which a command's `cd` has led. Hooks still run in the session's own.
    pub(crate) current_folder: Option<PathBuf>,
    /// Where the files that the session sees are on the host.
    pub(crate) view: agentd_exec::FileView,
    /// The file that holds the conversation so far.
    pub(crate) transcript: Option<PathBuf>,
    /// The file in which SessionStart hooks may export variables.
    pub(crate) env_file: Option<PathBuf>,
    pub(crate) wake: Option<Wake>,
}

/// Gives the model the objection of a hook that ran in the background.
pub(crate) type Wake = Arc<dyn Fn(&str) + Send + Sync>;

impl HookScope<'_> {
    fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.config.hooks.iter().chain(self.session.hooks.iter())
    }

    /// The folder from which a call's relative paths lead.
    fn current_folder(&self) -> &Path {
        self.session.current_folder.as_deref().unwrap_or(self.cwd)
    }

    /// A hook sees the user's checkout at its path, where the session sees its worktree.
    fn on_host(&self, seen: PathBuf) -> PathBuf {
        let in_worktree = self.worktree.and_then(|worktree| worktree.behind(&seen));
        in_worktree.unwrap_or(seen)
    }
}

impl Hooks {
    pub(crate) fn new(exec: &Exec, paths: &Paths) -> Self {
        Self {
            exec: exec.clone(),
            home: paths.home.clone(),
            exports: Exports::new(paths),
            background_limiter: Arc::new(Semaphore::new(MAX_IN_BACKGROUND)),
        }
    }

    /// Whether the settings have any hook for an event.
    pub(crate) fn any(&self, config: &ProjectConfig, event: HookEvent) -> bool {
        config.hooks.iter().any(|hook| hook.event == event)
    }

    /// Whether any hook would run for this input.
    pub(crate) fn any_matches(&self, scope: &HookScope, input: &HookInput) -> bool {
        let mut hooks = scope.hooks();
        hooks.any(|hook| hook.event == input.event() && input.is_matched_by(hook, scope))
    }

    /// Runs the matching hooks side by side, and waits for those that are not `async`. `record` is
    /// called for every run, also for one that ends later in the background.
    pub(crate) async fn run(
        &self,
        scope: &HookScope<'_>,
        input: HookInput<'_>,
        record: impl Fn(HookFinished) + Send + Sync + 'static,
    ) -> HookOutcome {
        if let Some(blocked) = self.block_for_lapsed_guard(scope, &input) {
            return blocked;
        }
        let scope = &HookScope {
            cwd: self.folder_for(scope, &input).await,
            secrets: scope.secrets.clone(),
            session: scope.session.clone(),
            ..*scope
        };
        let (background, foreground): (Vec<_>, Vec<_>) = self
            .prepare_runs(scope, &input)
            .into_iter()
            .partition(Run::is_async);

        let record = Arc::new(record);
        for run in background {
            let permit = self.background_limiter.clone().acquire_owned().await;
            let record = record.clone();
            let wake = scope.session.wake.clone();
            tokio::spawn(async move {
                let (finished, answer) = run.execute().await;
                if let Some((wake, objection)) = wake.zip(answer.wake) {
                    wake(&objection);
                }
                record(finished);
                drop(permit);
            });
        }
        run_together(foreground, &input, scope.mode, &*record).await
    }

    /// The folder in which the hooks run. A notification may be about the very fault that would
    /// keep its hooks from starting, so it waits for processes and can do without its folder.
    async fn folder_for<'a>(&'a self, scope: &HookScope<'a>, input: &HookInput<'_>) -> &'a Path {
        let is_notification = matches!(input, HookInput::Notification { .. });
        if !is_notification || !self.any(scope.config, HookEvent::Notification) {
            return scope.cwd;
        }
        crate::surroundings::until_processes_start().await;
        match tokio::fs::try_exists(scope.cwd).await {
            Ok(true) => scope.cwd,
            _ => &self.home,
        }
    }

    fn prepare_runs(&self, scope: &HookScope, input: &HookInput) -> Vec<Run> {
        let hooks = self.matching(scope, input);
        if hooks.is_empty() {
            return Vec::new();
        }
        let context = Arc::new(RunContext::new(&self.exec, scope, input));
        hooks
            .into_iter()
            .map(|(hook, coverage)| Run::new(hook, coverage, scope, context.clone()))
            .collect()
    }

    /// Returns the hooks that apply to the input. Of several that do the same, it keeps the first.
    fn matching<'a>(&self, scope: &'a HookScope, input: &HookInput) -> Vec<(&'a Hook, Coverage)> {
        let mut hooks = Vec::<(&Hook, Coverage)>::new();
        for hook in scope.hooks() {
            let coverage = self.coverage(hook, scope, input);
            // A guard with a defect stays, to be reported as broken and so to block.
            if coverage == Coverage::Nothing || (hook.defect.is_some() && !hook.is_guard()) {
                continue;
            }
            match hooks.iter_mut().find(|(other, _)| is_same(hook, other)) {
                Some((_, widest)) => *widest = coverage.max(*widest),
                None => hooks.push((hook, coverage)),
            }
        }
        hooks
    }

    /// Returns how much of the input the hook's matcher and its `if` cover.
    fn coverage(&self, hook: &Hook, scope: &HookScope, input: &HookInput) -> Coverage {
        if hook.event != input.event() || !input.is_matched_by(hook, scope) {
            return Coverage::Nothing;
        }
        match (&hook.condition, input.call()) {
            (Some(rule), Some(call)) => {
                condition::coverage(rule, call.tool, call.arguments, scope, &self.home)
            }
            _ => Coverage::Whole,
        }
    }

    /// Blocks the input if it has a guard that may not run, because the project has changed since
    /// it was trusted. Otherwise any change to a project would lift its guards.
    fn block_for_lapsed_guard(&self, scope: &HookScope, input: &HookInput) -> Option<HookOutcome> {
        let event = input.event();
        let thing = guarded_thing(event)?;
        let guard = scope.config.lapsed_hooks().find(|hook| {
            hook.is_guard() && self.coverage(hook, scope, input) != Coverage::Nothing
        })?;

        let reason = format!(
            "The project has changed since it was trusted, so its {event} hook in {} cannot run. \
             The {thing} is blocked until the user runs `agentctl trust` in {}, or `agentctl trust \
             --revoke` to go on without the project's hooks.",
            guard.file.display(),
            scope.config.project.root.display()
        );
        Some(HookOutcome {
            blocked: Some(reason),
            ..HookOutcome::default()
        })
    }
}

/// Whether the hook's answer could replace an output of this tool.
pub(crate) fn may_replace_output(hook: &Hook, tool: &str) -> bool {
    hook.event == HookEvent::PostToolUse
        && !hook.is_async
        && hook.defect.is_none()
        && tool_names::all(tool).any(|name| hook.matches(name))
}

/// Whether two hooks would run the same command in the same way.
fn is_same(left: &Hook, right: &Hook) -> bool {
    left.command == right.command
        && left.args == right.args
        && left.is_async == right.is_async
        && left.rewake == right.rewake
        && left.variables == right.variables
        && left.defect == right.defect
}
