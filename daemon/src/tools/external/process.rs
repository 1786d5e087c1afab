//! An agent's process, in the sandbox of its session's commands.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agentd_exec::{Exit, Grant, Piped, Process, ProtectedFiles};
use agentd_protocol::tool::Connection as HostConnection;
use agentd_workspace::{Redirection, environment, shown};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::login_copies;
use crate::external_agents::{Connection, ExternalAgent, Failure, LastOutput, untrusted_files};
use crate::tools::Scope;
use crate::tools::bash::{guard_job, sandbox_of, take_back};
use crate::tools::network::{CommandNetwork, Network};

/// How long an agent's last messages get to arrive after it has ended.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const MAX_NAMED_HOSTS: usize = 5;

/// A running agent. Dropping this ends it, with all that it has started.
pub(crate) struct AgentProcess {
    /// The session's folder, as the agent sees it.
    pub(crate) cwd: PathBuf,
    pub(crate) logins: Vec<PathBuf>,
    pub(crate) output: LastOutput,
    started_at: SystemTime,
    process: Process,
    protected: ProtectedFiles,
    network: Option<CommandNetwork>,
    refused_hosts: Mutex<Vec<String>>,
    _collecting: AbortOnDropHandle<()>,
}

impl AgentProcess {
    /// Starts an agent. It is confined in every permission mode, since it need not ask.
    pub(crate) async fn start(
        agent: &ExternalAgent,
        program: PathBuf,
        only_reads: bool,
        scope: &Scope,
    ) -> anyhow::Result<(Self, Connection)> {
        let mut sandbox = sandbox_of(scope, Grant::default(), None).await?;
        sandbox.is_job = true;
        sandbox.may_download |= scope.policy.allowed_hosts().next().is_some();
        let policy = scope.policy.clone();
        let denied = tokio::task::spawn_blocking(move || policy.denied_files()).await?;
        if denied.is_cut {
            let message = "Deny rules cover too many files for the agent's sandbox to hold them \
                           all. Write rules for their folders.";
            scope.warn_once(message.to_owned());
        }
        sandbox.hidden.extend(denied.unreadable);
        sandbox.protected.extend(denied.unwritable);

        let view = scope.policy.view();
        let cwd = view.seen(&scope.cwd).into_owned();
        let prepare = {
            let agent = agent.clone();
            let scope = scope.clone();
            let cwd = cwd.clone();
            move || {
                let client = (&*scope.config.settings, &*scope.env);
                let mut spawn = agent.prepare(&program, &cwd, client, &mut sandbox);
                if let Some(worktree) = scope.policy.view().same_path_worktree() {
                    let to_checkout = Redirection {
                        from: &worktree.path,
                        to: &worktree.checkout,
                    };
                    spawn.env = environment(&spawn.env, to_checkout);
                }
                (spawn, sandbox)
            }
        };
        let (mut spawn, mut sandbox) = tokio::task::spawn_blocking(prepare).await?;
        let mut logins = Vec::new();
        if let Some(rights) = &mut sandbox.agent {
            rights.only_reads = only_reads;
            rights.replaced = untrusted_files(&scope.config, &scope.cwd);
            logins.clone_from(&rights.logins);
        }

        let mut network = None;
        if !sandbox.grant.network {
            let hosts = agent.hosts(&scope.env);
            let opened = Network::new(&scope.exec).open(scope, hosts).await?;
            opened.set_variables(&mut spawn.env);
            network = Some(opened);
        }
        let started_at = SystemTime::now();
        let (piped, protected) = scope.exec.spawn_confined(spawn, sandbox).await?;
        let Piped {
            process,
            stdin,
            stdout,
            stderr,
        } = piped;
        let (output, collecting) = LastOutput::of(stderr);
        let connection = Connection::new(stdin, stdout, output.clone());
        let started = Self {
            cwd,
            logins,
            output,
            started_at,
            process,
            protected,
            network,
            refused_hosts: Mutex::default(),
            _collecting: collecting,
        };
        Ok((started, connection))
    }

    /// Guards the protected files. Returns only if the agent has ended, or must be stopped.
    pub(crate) async fn watch(&self, scope: &Scope) -> Failure {
        // A process that the agent has left behind may hold its output open.
        let ended = async {
            _ = self.process.wait().await;
            tokio::time::sleep(DRAIN_TIME).await;
        };
        let mut notes = Vec::new();
        tokio::select! {
            () = ended => Failure::Ended,
            () = guard_job(&self.protected, &self.process, scope, &mut notes) => {
                Failure::Refused("it kept changing protected files".to_owned())
            }
        }
    }

    /// The places that the agent has connected to, or tried to, since this was last asked.
    pub(crate) fn new_connections(&self) -> Vec<HostConnection> {
        let Some(network) = &self.network else {
            return Vec::new();
        };
        network.catch_up();
        let connections = network.log.take_new();
        let refused = connections.iter().filter(|it| !it.allowed);
        (self.refused_hosts.lock()).extend(refused.map(|it| it.host.clone()));
        connections
    }

    /// Some of the hosts that the sandbox has refused.
    pub(crate) fn refused_hosts(&self) -> Vec<String> {
        self.new_connections();
        let hosts = self.refused_hosts.lock();
        hosts.iter().take(MAX_NAMED_HOSTS).cloned().collect()
    }

    /// Ends the agent and all that it has started, and takes back its changes to protected files.
    pub(crate) async fn stop(&mut self, scope: &Scope) -> Option<Exit> {
        self.process.stop().await;
        take_back(self.protected.clone(), &scope.exec, scope).await;
        self.remove_login_copies(scope).await;
        let exited = tokio::time::timeout(DRAIN_TIME, self.process.wait()).await;
        exited.ok()?.ok()
    }

    async fn remove_login_copies(&self, scope: &Scope) {
        let logins = self.logins.clone();
        let root = scope.config.project.root.clone();
        let since = self.started_at;
        let removing = move || login_copies::remove(&logins, &root, since);
        let removed = tokio::task::spawn_blocking(removing).await;
        for path in removed.unwrap_or_default() {
            scope.warn_once(format!(
                "{} was removed, because it looks like a copy of the agent's login.",
                shown(&path, &scope.cwd).display()
            ));
        }
    }
}
