//! Runs the user's Notification hooks and posts a notice when a run ends, pauses itself, or begins
//! to wait out an outage.

use std::collections::{HashMap, HashSet};

use agentd_config::Config;
use agentd_core::tasks::{Graph, short_id};
use agentd_protocol::id::RunId;
use agentd_protocol::outage::{Outage, RunOutage};
use agentd_protocol::run::{Run, RunStatus};
use agentd_protocol::task::Verification;
use agentd_store::Store;

use super::envs::RunEnvs;
use super::loaded::LoadedGraph;
use crate::extensions::hooks::{HookInput, HookScope, Hooks, SessionFacts};
use crate::notices::{About, Audience, News, Notice, Notices};
use crate::surroundings::{Surroundings, until_processes_start};

#[derive(Clone)]
pub(crate) struct RunNotifier {
    pub(crate) store: Store,
    pub(crate) config: Config,
    pub(crate) hooks: Hooks,
    pub(crate) notices: Notices,
    pub(crate) envs: RunEnvs,
}

/// Tells of each outage and each pause of one graph's runs, once.
pub(super) struct OutageNotices<'a> {
    notifier: &'a RunNotifier,
    graph: &'a LoadedGraph,
    /// The runs whose outage is the daemon's own full disk, which no log can hold.
    unstored: HashSet<RunId>,
    /// The runs whose pause is no news any more.
    paused: HashSet<RunId>,
}

impl RunNotifier {
    pub(super) async fn ended(&self, run: Run) {
        let mut message = format!("agentd {}: {}", run.status, name_of(&run));
        if run.verification == Some(Verification::NeedsReview) {
            message += ", and it needs review";
        }
        let news = News::RunEnded(run.status, run.verification);
        self.tell(run, news, "run_ended", message).await;
    }

    /// Tells the user that a run cannot go on without them. Only the hooks are told `why`.
    pub(crate) async fn needs_user(&self, run: Run, why: &str) {
        let message = format!("agentd paused: {} needs you: {why}", name_of(&run));
        self.tell(run, News::NeedsUser, "paused", message).await;
    }

    async fn waits(&self, run: Run, outage: &Outage) {
        let message = format!(
            "agentd paused: {} waits, and will go on by itself. {}",
            name_of(&run),
            outage.message
        );
        let news = News::Outage(outage.cause);
        self.tell(run, news, "paused", message).await;
    }

    /// Posts the news, and runs the hooks in the background so that they do not hold up the
    /// scheduler.
    async fn tell(&self, run: Run, news: News<'_>, kind: &'static str, message: String) {
        // A nested run is only a step.
        if run.spec.parent.is_some() {
            return;
        }
        let notice = Notice::new(&About::Run(run.run_id.clone()), &run.spec.cwd, &news);
        self.notices.post(notice, Audience::Away);

        let env = self.envs.0.of(&run.run_id).await;
        let hooks = self.hooks.clone();
        let config = self.config.clone();
        tokio::spawn(async move {
            // Even reading the settings may need a new thread.
            if run.outage.is_some() {
                until_processes_start().await;
            }
            let spec = &run.spec;
            let scope = HookScope {
                session: SessionFacts::default(),
                worktree: None,
                config: &*config.project(&spec.cwd).await,
                session_id: &run.run_id.as_str().into(),
                cwd: &spec.cwd,
                env: &env,
                secrets: Vec::new(),
                mode: spec.permission_mode,
            };
            let input = HookInput::Notification {
                kind,
                message: &message,
            };
            hooks.run(&scope, input, drop).await;
        });
    }
}

impl<'a> OutageNotices<'a> {
    pub(super) fn new(notifier: &'a RunNotifier, graph: &'a LoadedGraph) -> Self {
        Self {
            notifier,
            graph,
            unstored: HashSet::new(),
            paused: graph.read(self_paused).into_keys().collect(),
        }
    }

    /// Tells of the runs that have paused themselves since the last look.
    pub(super) async fn look_for_pauses(&mut self) {
        let paused = self.graph.read(self_paused);
        let told = std::mem::replace(&mut self.paused, paused.keys().cloned().collect());
        for (id, reason) in paused {
            if !told.contains(&id) {
                let run = self.graph.read(|graph| graph.run(&id).clone());
                self.notifier.needs_user(run, &reason).await;
            }
        }
    }

    /// Call this once the beginning of a run's outage is on disk.
    pub(super) async fn began(&self, id: &RunId) {
        let run = self.graph.read(|graph| graph.run(id).clone());
        if let Some(outage) = run.outage.clone()
            && !self.unstored.contains(id)
        {
            self.notifier.waits(run, &outage).await;
        }
    }

    /// Whether [`Self::look_at_own_disk`] may have news, although no event has come.
    pub(super) fn needs_looks(&self) -> bool {
        let is_at_work = |graph: &Graph| {
            graph.live.values().any(|it| it.waiting.is_none())
                || graph.assessments.values().any(|it| it.waiting.is_none())
        };
        !self.unstored.is_empty() || self.graph.read(is_at_work)
    }

    /// Tells the runs' followers and the hooks that the daemon's disk is full, or has room again.
    pub(super) async fn look_at_own_disk(&mut self) {
        let RunNotifier { store, config, .. } = self.notifier;
        let outage = Surroundings::of_daemon(config.paths()).glance().await;
        let runs: Vec<Run> = self.graph.read(|graph| {
            let runs = graph.open_runs().map(|state| &state.run);
            runs.filter(|run| run.outage.is_none()).cloned().collect()
        });

        for run in runs {
            let id = run.run_id.clone();
            if outage.is_some() == self.unstored.contains(&id) {
                continue;
            }
            let change = RunOutage::new(&id).outage(outage.clone());
            store.announce(self.graph.journal.stream(), change);
            if let Some(outage) = &outage {
                self.unstored.insert(id);
                self.notifier.waits(run, outage).await;
            }
        }
        if outage.is_none() {
            self.unstored.clear();
        }
    }
}

/// The runs that the daemon has paused, with its reasons. A user's pause has no reason.
fn self_paused(graph: &Graph) -> HashMap<RunId, String> {
    let runs = graph.open_runs().map(|state| &state.run);
    runs.filter(|run| run.status == RunStatus::Paused)
        .filter_map(|run| Some((run.run_id.clone(), run.reason.clone()?)))
        .collect()
}

fn name_of(run: &Run) -> String {
    let spec = &run.spec;
    let name = spec.title.as_deref().or(spec.workflow.as_deref());
    format!(
        "{} (run {})",
        name.unwrap_or("tasks"),
        short_id(&run.run_id)
    )
}
