//! Starts the daemon, wires its parts together, and shuts it down.
//!
//! Each feature has a module here whose `wire` function builds the feature's parts and registers
//! its tools, RPC methods and doctor's checks.

mod commands;
mod extensions;
mod files;
mod health;
mod http;
mod index;
mod instance;
pub(crate) mod logging;
mod mcp;
mod memory;
mod notices;
mod permissions;
pub(crate) mod process;
mod schedules;
mod subagents;
mod tasks;

use agentd_config::Config;
use agentd_exec::Exec;
use agentd_llm::Llm;
use agentd_mcp::Mcp;
use agentd_protocol::Paths;
use agentd_store::Store;
use agentd_workspace::Checkpoints;
use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub(crate) use self::instance::Instance;
use crate::access::Access;
use crate::backup::Backups;
use crate::context::Assembler;
use crate::extensions::hooks::Hooks;
use crate::notices::Notices;
use crate::session::{DefaultEnv, HealthChecks, RouteExplainer, Services, SessionParts};
use crate::tools::jobs::Jobs;
use crate::tools::{self, Pipeline, Registry};
use crate::{earlier_use, routing, rpc};

/// The handles that features are built from. This struct exists only during start-up, and each
/// feature keeps the few handles that it needs.
struct Core {
    paths: Paths,
    config: Config,
    store: Store,
    access: Access,
    default_env: DefaultEnv,
    exec: Exec,
    jobs: Jobs,
    llm: Llm,
    mcp: Mcp,
    routing: routing::Router,
    hooks: Hooks,
    notices: Notices,
    checkpoints: Checkpoints,
    tools: Registry,
    assembler: Assembler,
    session: SessionParts,
    health: HealthChecks,
    router: rpc::Router,
    /// These run in order before the daemon serves, after the open sessions have been resumed.
    starts: Vec<BoxFuture<'static, anyhow::Result<()>>>,
    /// These run in order when the daemon stops, after the sessions have stopped.
    stops: Vec<BoxFuture<'static, ()>>,
}

/// Starts the daemon, serves until a signal or `daemon/stop` arrives, and shuts down.
pub(crate) async fn run(
    paths: Paths,
    config: Config,
    instance: &mut Instance,
) -> anyhow::Result<()> {
    // The handlers come first, so that a signal during start-up also leads to a clean shutdown.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let mut core = Core::new(paths, config).await?;
    let (listener, socket) = instance.listen(&core.paths)?;
    let stop = CancellationToken::new();
    let http = http::wire(&mut core).await;
    rpc::daemon::register(
        &mut core.router,
        &core.session.sessions,
        socket,
        &http,
        &core.paths,
        stop.clone(),
    );
    rpc::daemon::register_doctor(&mut core.router, &core.config, &core.health);
    wire(&mut core);

    let Core {
        store,
        exec,
        session,
        router,
        starts,
        stops,
        ..
    } = core;
    session
        .lifecycle
        .resume_all()
        .await
        .context("cannot read the open sessions")?;
    for start in starts {
        start.await?;
    }

    let methods = router.finish();
    http.serve(methods.clone());
    let socket_server = tokio::spawn(rpc::socket::serve(listener, methods));
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        pid = std::process::id(),
        "ready"
    );
    _ = sd_notify::notify(&[NotifyState::Ready]);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = stop.cancelled() => {}
    }

    _ = sd_notify::notify(&[NotifyState::Stopping]);
    socket_server.abort();
    http.stop_accepting().await;
    instance.stop_listening();
    session.sessions.stop().await;
    // The store closes before any process is ended, so that no command is recorded as having
    // failed by itself.
    store.close().await;
    for stop in stops {
        stop.await;
    }
    exec.close().await;
    tracing::info!("stopped");
    Ok(())
}

/// Wires every feature. Tools are declared to models in the order in which they are added here, so
/// a change of order changes every new session's prompt.
fn wire(core: &mut Core) {
    rpc::session::register(&mut core.router, &core.session);
    let explainer = RouteExplainer {
        config: core.config.clone(),
        routing: core.routing.clone(),
        store: core.store.clone(),
    };
    rpc::routing::register(&mut core.router, &explainer, &core.session.sessions);
    rpc::instruction::register(&mut core.router, &core.session.views);
    rpc::approval::register(
        &mut core.router,
        &core.session.sessions,
        &core.session.control,
    );
    permissions::wire(core);
    rpc::model::register(
        &mut core.router,
        &core.store,
        &core.routing,
        &core.llm,
        &core.config,
    );
    health::wire(core);
    notices::wire(core);
    rpc::backup::register(&mut core.router, &Backups::new(&core.config, &core.store));

    files::wire(core);
    commands::wire(core);
    let index = index::wire(core);
    core.tools.add(tools::TodoWrite);
    core.tools.add(tools::AskUser);
    core.tools.add(tools::GiveUp);
    core.tools.add(tools::MarkResolved);
    subagents::wire(core);
    let tasks = tasks::wire(core, index);
    memory::wire(core);
    core.tools.add(tools::FindTools(core.tools.clone()));
    core.tools.add(tools::CallTool);
    core.tools.add(tools::ReadOutput(core.store.clone()));
    mcp::wire(core);
    extensions::wire(core);
    schedules::wire(core, tasks);
}

impl Core {
    async fn new(paths: Paths, config: Config) -> anyhow::Result<Self> {
        // Nothing else runs yet, so blocking holds nobody up.
        earlier_use::check(&paths)?;
        let exec = Exec::new(&paths);
        let database = paths.database();
        // Commands that a killed daemon left running are ended before any session resumes.
        let (store, ()) = tokio::join!(Store::open(&database), exec.end_survivors());
        let store = store?;
        store.redact_with(crate::secrets::redact_entry);
        agentd_policy::Secrets::collect(&config.user(), &agentd_config::own_env());

        let llm = Llm::new(&paths.data);
        let tools = Registry::default();
        let known_tools = tools.clone();
        store.present_with(move |event| tools::present(&known_tools, event));
        let notices = Notices::new(&config);
        let health = HealthChecks::default();
        let routing = routing::Router::new(llm.clone());
        let assembler = Assembler::new(tools.clone());
        let hooks = Hooks::new(&exec, &paths);
        let checkpoints = Checkpoints::new(&paths, &config);
        let pipeline = Pipeline {
            registry: tools.clone(),
            config: config.clone(),
            hooks: hooks.clone(),
            checkpoints: checkpoints.clone(),
        };
        let jobs = Jobs::new(&exec);
        let mcp = Mcp::new(&paths, config.clone(), exec.clone());
        let default_env = DefaultEnv::of_daemon();
        let services = Services {
            default_env: &default_env,
            paths: &paths,
            config: &config,
            store: &store,
            exec: &exec,
            jobs: &jobs,
            llm: &llm,
            mcp: &mcp,
            routing: &routing,
            hooks: &hooks,
            notices: &notices,
            checkpoints: &checkpoints,
            assembler: &assembler,
            health: &health,
        };
        let session = SessionParts::new(&services, pipeline);

        Ok(Self {
            access: Access::open(&config, &default_env),
            default_env,
            jobs,
            paths,
            config,
            store,
            exec,
            llm,
            mcp,
            routing,
            hooks,
            notices,
            checkpoints,
            tools,
            assembler,
            session,
            health,
            router: rpc::Router::new(),
            starts: Vec::new(),
            stops: Vec::new(),
        })
    }

    /// Has `start` run before the daemon serves. If it fails, the daemon does not start.
    fn on_start(&mut self, start: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        self.starts.push(start.boxed());
    }

    /// Has `stop` run when the daemon shuts down.
    fn on_stop(&mut self, stop: impl Future<Output = ()> + Send + 'static) {
        self.stops.push(stop.boxed());
    }
}
