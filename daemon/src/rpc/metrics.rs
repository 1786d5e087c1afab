//! The figures that `/metrics` serves.
//!
//! Requests and events are counted as they happen. All other figures are read from the store or
//! from the system at each scrape.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use agentd_protocol::session::SessionStatus;
use agentd_protocol::tool::ToolStatus;
use agentd_protocol::turn::TurnStatus;
use agentd_protocol::{EventKind, Time};
use agentd_store::{SessionFilter, Store};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

/// A metric with one label, whose values are fixed in the program.
type OneLabel<M> = Family<[(&'static str, &'static str); 1], M>;
/// A metric with two labels, whose values are fixed in the program.
type TwoLabels<M> = Family<[(&'static str, &'static str); 2], M>;
/// A metric that has a model's name among its labels.
type PerModel<M> = Family<Vec<(&'static str, String)>, M>;
type FloatCounter = Counter<f64, AtomicU64>;

pub(crate) struct Metrics {
    /// The metrics that are kept up to date as things happen.
    live: Registry,
    requests: TwoLabels<Counter>,
    request_seconds: OneLabel<Histogram>,
    store: Store,
    database: PathBuf,
}

impl Metrics {
    /// Creates the metrics, and starts counting the store's events.
    pub(crate) fn start(store: &Store, database: PathBuf, daemon_start: Time) -> Self {
        let mut live = Registry::default();
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        live.register("agentd_build", "The release", version);
        let seconds = daemon_start.unix_millis() / 1000;
        let help = "When the daemon started";
        add_gauge(&mut live, "process_start_time_seconds", help, seconds);

        let help = "Answered requests, on any transport";
        let requests = add(&mut live, "agentd_requests", help);
        // The buckets go from 1 ms to 16 s.
        let request_seconds = OneLabel::<Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.001, 4.0, 8))
        });
        let help = "Time taken to answer a request";
        live.register("agentd_request_seconds", help, request_seconds.clone());

        let events = EventCounters::register(&mut live);
        store.observe(move |event: &EventKind| events.count(event));

        Self {
            live,
            requests,
            request_seconds,
            store: store.clone(),
            database,
        }
    }

    /// Counts a request that has been answered.
    pub(super) fn record_request<T, E>(
        &self,
        method: &'static str,
        result: &Result<T, E>,
        duration: Duration,
    ) {
        let outcome = if result.is_ok() { "ok" } else { "error" };
        self.requests
            .get_or_create(&[("method", method), ("outcome", outcome)])
            .inc();
        self.request_seconds
            .get_or_create(&[("method", method)])
            .observe(duration.as_secs_f64());
    }

    /// Returns all figures in the OpenMetrics text format.
    pub(super) async fn text(&self) -> anyhow::Result<String> {
        let database = self.database.clone();
        let mut scraped = tokio::task::spawn_blocking(move || resource_use(&database)).await?;
        add_open_sessions(&mut scraped, &self.store).await?;
        add_approvals(&mut scraped, &self.store).await?;
        add_spending(&mut scraped, &self.store).await?;

        let mut text = String::new();
        encode_registry(&mut text, &self.live)?;
        // Unlike `encode_registry`, this also writes the line that ends the text.
        encode(&mut text, &scraped)?;
        Ok(text)
    }
}

/// The counters of stored events.
struct EventCounters {
    turns: OneLabel<Counter>,
    tool_calls: OneLabel<Counter>,
    retries: Counter,
    compactions: Counter,
}

impl EventCounters {
    fn register(registry: &mut Registry) -> Self {
        let counters = Self {
            turns: add(registry, "agentd_turns", "Finished turns"),
            tool_calls: add(registry, "agentd_tool_calls", "Finished tool calls"),
            retries: add(
                registry,
                "agentd_model_retries",
                "Model calls that failed and were tried again",
            ),
            compactions: add(
                registry,
                "agentd_compactions",
                "Conversations that were summarised",
            ),
        };

        // Prometheus sees the first increase of a series only if the series was at zero before.
        for status in TurnStatus::NAMES {
            add_to_status(&counters.turns, status, 0);
        }
        for status in ToolStatus::NAMES {
            add_to_status(&counters.tool_calls, status, 0);
        }
        counters
    }

    fn count(&self, event: &EventKind) {
        match event {
            EventKind::TurnFinished(turn) => add_to_status(&self.turns, turn.status.as_str(), 1),
            EventKind::ToolFinished(call) => {
                add_to_status(&self.tool_calls, call.status.as_str(), 1);
            }
            EventKind::ModelRetrying(_) => _ = self.retries.inc(),
            EventKind::ContextCompacted(_) => _ = self.compactions.inc(),
            _ => {}
        }
    }
}

fn add_to_status(counters: &OneLabel<Counter>, status: &'static str, amount: u64) {
    counters.get_or_create(&[("status", status)]).inc_by(amount);
}

async fn add_open_sessions(registry: &mut Registry, store: &Store) -> anyhow::Result<()> {
    let filter = SessionFilter {
        with_work: true,
        ..Default::default()
    };
    let open = store.sessions().list(filter, u32::MAX).await?;

    let help = "Sessions and subagents with a turn under way";
    let sessions: OneLabel<Gauge> = add(registry, "agentd_sessions", help);
    for status in [
        SessionStatus::Running,
        SessionStatus::Waiting,
        SessionStatus::Paused,
    ] {
        let with_status = open.iter().filter(|session| session.status == status);
        sessions
            .get_or_create(&[("status", status.as_str())])
            .set(with_status.count() as i64);
    }

    let mut queued_turns = 0;
    let mut jobs = 0;
    for session in &open {
        queued_turns += session.queued_turn_ids.len() as i64;
        jobs += i64::from(session.running_jobs);
    }
    let help = "Turns behind another";
    add_gauge(registry, "agentd_queued_turns", help, queued_turns);
    let help = "Background commands that run";
    add_gauge(registry, "agentd_jobs", help, jobs);
    Ok(())
}

async fn add_approvals(registry: &mut Registry, store: &Store) -> anyhow::Result<()> {
    let approvals = store.sessions().approvals(None, 0, u32::MAX).await?;
    let help = "Approvals and questions that wait for a human";
    add_gauge(registry, "agentd_approvals", help, approvals.len() as i64);

    let seconds = match approvals.first() {
        Some((_, oldest)) => (Time::now().unix_millis() - oldest.at.unix_millis()) / 1000,
        None => 0,
    };
    let help = "How long the oldest of them has waited";
    add_gauge(registry, "agentd_approval_wait_seconds", help, seconds);
    Ok(())
}

async fn add_spending(registry: &mut Registry, store: &Store) -> anyhow::Result<()> {
    let calls: PerModel<Counter> = add(registry, "agentd_model_calls", "Model calls, ever");
    let help = "Tokens, ever; the kinds do not overlap";
    let tokens: PerModel<Counter> = add(registry, "agentd_model_tokens", help);
    let help = "Cost, ever, of the calls that had a price";
    let dollars: PerModel<FloatCounter> = add(registry, "agentd_model_cost_dollars", help);

    for (spent, cost) in store.spending().by_model().await? {
        let model = ("model", spent.name);
        let labels = vec![model.clone()];
        calls.get_or_create(&labels).inc_by(spent.calls);
        dollars.get_or_create(&labels).inc_by(cost);

        let usage = spent.usage;
        let cached = usage.cache_read_tokens + usage.cache_write_tokens;
        for (kind, count) in [
            ("input", usage.input_tokens.saturating_sub(cached)),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ] {
            let labels = vec![model.clone(), ("kind", kind.to_owned())];
            tokens.get_or_create(&labels).inc_by(count);
        }
    }
    Ok(())
}

/// Measures the daemon's use of disk, memory, descriptors and processor time. A figure that this
/// system does not report is left out. This function blocks.
fn resource_use(database: &Path) -> Registry {
    let mut registry = Registry::default();

    let bytes = file_bytes(database) + file_bytes(&database.with_extension("db-wal"));
    let help = "Size of the database and its write-ahead log";
    add_gauge(&mut registry, "agentd_database_bytes", help, bytes);

    if let Some(bytes) = resident_bytes() {
        let help = "Resident memory";
        add_gauge(&mut registry, "process_resident_memory_bytes", help, bytes);
    }
    if let Ok(descriptors) = std::fs::read_dir("/proc/self/fd") {
        let count = descriptors.count() as i64;
        let help = "Open file descriptors";
        add_gauge(&mut registry, "process_open_fds", help, count);
    }
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        let microseconds = (usage.user_time() + usage.system_time()).num_microseconds();
        let seconds: FloatCounter = add(&mut registry, "process_cpu_seconds", "Processor time");
        seconds.inc_by(microseconds as f64 / 1e6);
    }
    registry
}

fn file_bytes(path: &Path) -> i64 {
    path.metadata().map_or(0, |metadata| metadata.len() as i64)
}

fn resident_bytes() -> Option<i64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let (_, after_label) = status.split_once("VmRSS:")?;
    let kibibytes: i64 = after_label.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}

/// Registers a new metric, and returns a handle with which to update it.
fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn add_gauge(registry: &mut Registry, name: &str, help: &str, value: i64) {
    registry.register(name, help, ConstGauge::new(value));
}
