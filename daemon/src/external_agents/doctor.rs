//! Finds out which agents can start. Each is started in a sandbox with no network, so that this
//! costs nothing and touches no login.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::ProjectConfig;
use agentd_exec::{Exec, Piped, Sandbox};
use agentd_protocol::Env;
use agentd_protocol::daemon::{Finding, Health};
use agentd_protocol::id::SessionId;
use agentd_protocol::outage::OutageCause;
use futures_util::future::join_all;

use super::{Connection, ExternalAgent, Failure, LastOutput};

const TOPIC: &str = "agents";

/// One finding for each agent that is installed or in the settings, and one for all the others.
pub(crate) async fn findings(
    exec: Exec,
    config: Arc<ProjectConfig>,
    env: Arc<Env>,
) -> Vec<Finding> {
    let settings = &config.settings;
    let mut findings = Vec::new();
    let mut present = Vec::new();
    let mut missing = String::new();
    for name in ExternalAgent::names(settings) {
        let agent = match ExternalAgent::find(name, settings) {
            Ok(agent) => agent,
            Err(error) => {
                findings.push(Finding::new(
                    TOPIC,
                    Health::Warning,
                    format!("{name}: {error}"),
                ));
                continue;
            }
        };
        match agent.known {
            Some(known)
                if !settings.external_agents.contains_key(name)
                    && agent
                        .find_program(&env, &[&config.project.root])
                        .await
                        .is_err() =>
            {
                missing += &format!(
                    "\n{name}: `npm install -g {}`, then {}",
                    known.package, known.sign_in
                );
            }
            _ => present.push(agent),
        }
    }

    findings.extend(join_all(present.iter().map(|it| examine(it, &exec, &config, &env))).await);
    if !missing.is_empty() {
        let message = format!("these are not installed, and only `--agent` needs them:{missing}");
        findings.push(Finding::new(TOPIC, Health::Ok, message));
    }
    findings
}

async fn examine(agent: &ExternalAgent, exec: &Exec, config: &ProjectConfig, env: &Env) -> Finding {
    let name = &agent.name;
    let warning = |message| Finding::new(TOPIC, Health::Warning, message);
    let program = match agent.locate(exec, env, &[&config.project.root]).await {
        Ok(program) => program,
        Err(error) => return warning(error.to_string()),
    };

    let session = SessionId::generate();
    let started = start(agent, program, &session, exec, config, env).await;
    exec.forget(&session).await;

    // Only the files' existence is looked at. opencode and others may need no login at all.
    let mut has_login = agent.known.is_none() || agent.keys().any(|key| env.contains_key(key));
    for file in agent.rights(env).logins {
        has_login |= tokio::fs::try_exists(file).await.unwrap_or(false);
    }
    let sign_in = agent.how_to_sign_in();
    match started {
        Ok(Ok(())) if has_login => {
            let message = format!("{name} can start: use it with `--agent {name}`");
            Finding::new(TOPIC, Health::Ok, message)
        }
        Ok(Ok(())) => warning(format!(
            "{name} can start, but no login was found: {sign_in}"
        )),
        Ok(Err((
            Failure::Outage {
                cause: OutageCause::Key,
                ..
            },
            _,
        ))) => warning(format!(
            "{name} can start, and says without the network that it is not signed in: {sign_in}"
        )),
        Ok(Err((failure, output))) => warning(format!("{name} {failure}.{output}")),
        Err(error) => warning(format!("{name} cannot start: {error}")),
    }
}

/// Has the agent begin a session in an empty folder. A failure comes with its last output.
async fn start(
    agent: &ExternalAgent,
    program: PathBuf,
    session: &SessionId,
    exec: &Exec,
    config: &ProjectConfig,
    env: &Env,
) -> anyhow::Result<Result<(), (Failure, String)>> {
    let prepare = {
        let agent = agent.clone();
        let settings = config.settings.clone();
        let env = env.clone();
        let session = session.clone();
        move || {
            let folder = tempfile::tempdir()?;
            let cwd = folder.path().canonicalize()?;
            let mut sandbox = Sandbox::plain(cwd.clone(), None);
            sandbox.session = session;
            TOPIC.clone_into(&mut sandbox.project_key);
            let spawn = agent.prepare(&program, &cwd, (&settings, &env), &mut sandbox);
            anyhow::Ok((folder, spawn, sandbox))
        }
    };
    let (folder, spawn, sandbox) = tokio::task::spawn_blocking(prepare).await??;
    let cwd = spawn.cwd.clone();
    let (piped, _protected) = exec.spawn_confined(spawn, sandbox).await?;
    let Piped {
        mut process,
        stdin,
        stdout,
        stderr,
    } = piped;

    let (output, _collecting) = LastOutput::of(stderr);
    let mut connection = Connection::new(stdin, stdout, output.clone());
    let opened = connection.open_session(agent, &cwd, None).await;
    connection.close().await;
    process.stop().await;
    exec.tidy_up_after(session).await;
    tokio::task::spawn_blocking(move || drop(folder)).await?;
    Ok(opened.map(drop).map_err(|it| (it, output.as_postscript())))
}
