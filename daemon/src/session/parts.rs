//! Builds the parts of the session layer at start-up, and hands each the handles that it needs.

use std::sync::Arc;

use agentd_config::Config;
use agentd_exec::Exec;
use agentd_llm::Llm;
use agentd_mcp::Mcp;
use agentd_protocol::Paths;
use agentd_store::Store;
use agentd_workspace::Checkpoints;

use super::phases::Analyzer;
use super::runner::Runner;
use super::scope::Scopes;
use super::session_envs::SessionEnvs;
use super::steps::{Budgets, Compactor, Deliverer, Finisher, ModelCaller, Models, Notifier, Steps};
use super::subagent::{Reports, Spawner};
use super::{
    Control, Creator, DefaultEnv, Deleter, HealthChecks, History, Inbox, Lifecycle, Sessions,
    Transfer, Undo, Views, Worktrees,
};
use crate::context::Assembler;
use crate::extensions::hooks::Hooks;
use crate::notices::Notices;
use crate::routing::Router;
use crate::tools::Pipeline;
use crate::tools::jobs::Jobs;

/// The parts that the rest of the daemon uses. This struct exists only during start-up: each
/// feature clones the few parts that it needs.
pub(crate) struct SessionParts {
    pub(crate) sessions: Sessions,
    pub(crate) creator: Creator,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) inbox: Inbox,
    pub(crate) control: Control,
    pub(crate) views: Views,
    pub(crate) history: History,
    pub(crate) transfer: Transfer,
    pub(crate) deleter: Deleter,
    pub(crate) undo: Undo,
    pub(crate) worktrees: Worktrees,
    pub(crate) spawner: Spawner,
}

/// The rest of the daemon, as far as sessions depend on it.
pub(crate) struct Services<'a> {
    pub(crate) paths: &'a Paths,
    pub(crate) config: &'a Config,
    pub(crate) default_env: &'a DefaultEnv,
    pub(crate) store: &'a Store,
    pub(crate) exec: &'a Exec,
    pub(crate) jobs: &'a Jobs,
    pub(crate) llm: &'a Llm,
    pub(crate) mcp: &'a Mcp,
    pub(crate) routing: &'a Router,
    pub(crate) hooks: &'a Hooks,
    pub(crate) notices: &'a Notices,
    pub(crate) checkpoints: &'a Checkpoints,
    pub(crate) assembler: &'a Assembler,
    pub(crate) health: &'a HealthChecks,
}

impl SessionParts {
    /// Builds the parts, each from those before it. The runners send tool calls to `pipeline`.
    pub(crate) fn new(services: &Services, pipeline: Pipeline) -> Self {
        let paths = Arc::new(services.paths.clone());
        let sessions = Sessions::new(services.store);
        let envs = SessionEnvs::new(&paths, services.default_env);
        let scopes = Scopes {
            sessions: sessions.clone(),
            envs: envs.clone(),
            config: services.config.clone(),
            exec: services.exec.clone(),
            paths: paths.clone(),
        };
        let models = Models {
            store: services.store.clone(),
            routing: services.routing.clone(),
            assembler: services.assembler.clone(),
        };
        let worktrees = Worktrees {
            sessions: sessions.clone(),
            config: services.config.clone(),
            exec: services.exec.clone(),
            folder: paths.worktrees(),
        };
        let creator = Creator {
            sessions: sessions.clone(),
            envs: envs.clone(),
            worktrees: worktrees.clone(),
        };
        let lifecycle = Lifecycle {
            sessions: sessions.clone(),
            creator: creator.clone(),
            worktrees: worktrees.clone(),
            envs: envs.clone(),
            scopes: scopes.clone(),
            config: services.config.clone(),
            hooks: services.hooks.clone(),
        };
        let inbox = Inbox {
            sessions: sessions.clone(),
            envs: envs.clone(),
            scopes: scopes.clone(),
        };
        let control = Control {
            sessions: sessions.clone(),
            envs: envs.clone(),
            jobs: services.jobs.clone(),
        };
        let views = Views {
            sessions: sessions.clone(),
            scopes: scopes.clone(),
            models: models.clone(),
            llm: services.llm.clone(),
        };
        let undo = Undo {
            sessions: sessions.clone(),
            restore_lock: Arc::default(),
            checkpoints: services.checkpoints.clone(),
        };
        let history = History {
            sessions: sessions.clone(),
            creator: creator.clone(),
            undo: undo.clone(),
        };
        let transfer = Transfer {
            sessions: sessions.clone(),
            creator: creator.clone(),
            config: services.config.clone(),
            import_lock: Arc::default(),
        };
        let deleter = Deleter {
            sessions: sessions.clone(),
            lifecycle: lifecycle.clone(),
            worktrees: worktrees.clone(),
            envs: envs.clone(),
            jobs: services.jobs.clone(),
            mcp: services.mcp.clone(),
            checkpoints: services.checkpoints.clone(),
            client_env: None,
        };
        let reports = Reports {
            sessions: sessions.clone(),
            inbox: inbox.clone(),
            worktrees: worktrees.clone(),
        };
        let spawner = Spawner {
            sessions: sessions.clone(),
            creator: creator.clone(),
            control: control.clone(),
            reports: reports.clone(),
            checkpoints: services.checkpoints.clone(),
            paths,
            spawn_lock: Arc::default(),
        };
        let parts = Self {
            sessions,
            creator,
            lifecycle,
            inbox,
            control,
            views,
            history,
            transfer,
            deleter,
            undo,
            worktrees,
            spawner,
        };

        let steps = parts.steps(services, pipeline, scopes, models, reports);
        parts.sessions.set_runner(Runner {
            sessions: parts.sessions.clone(),
            envs,
            steps,
        });
        parts
    }

    /// Builds what performs the steps of the loop.
    fn steps(
        &self,
        services: &Services,
        pipeline: Pipeline,
        scopes: Scopes,
        models: Models,
        reports: Reports,
    ) -> Steps {
        let notifier = Notifier {
            sessions: self.sessions.clone(),
            notices: services.notices.clone(),
            hooks: services.hooks.clone(),
        };
        let budgets = Budgets {
            sessions: self.sessions.clone(),
            notifier: notifier.clone(),
        };
        Steps {
            deliverer: Deliverer {
                assembler: services.assembler.clone(),
                health: services.health.clone(),
                hooks: services.hooks.clone(),
                mcp: services.mcp.clone(),
                models: models.clone(),
            },
            analyzer: Analyzer {
                llm: services.llm.clone(),
                models: models.clone(),
                budgets: budgets.clone(),
            },
            model_caller: ModelCaller {
                llm: services.llm.clone(),
                routing: services.routing.clone(),
                models: models.clone(),
                budgets: budgets.clone(),
                notifier: notifier.clone(),
            },
            compactor: Compactor {
                llm: services.llm.clone(),
                assembler: services.assembler.clone(),
                hooks: services.hooks.clone(),
                models,
                budgets,
                notifier: notifier.clone(),
            },
            finisher: Finisher {
                sessions: self.sessions.clone(),
                control: self.control.clone(),
                reports: reports.clone(),
                undo: self.undo.clone(),
                checkpoints: services.checkpoints.clone(),
                notifier: notifier.clone(),
            },
            scopes,
            pipeline,
            reports,
            notifier,
            worktrees: self.worktrees.clone(),
            hooks: services.hooks.clone(),
            checkpoints: services.checkpoints.clone(),
        }
    }
}
