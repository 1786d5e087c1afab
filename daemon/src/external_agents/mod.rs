//! Other vendors' agents: which there are, what each needs, and the Agent Client Protocol.
//!
//! `tools::external` starts such an agent and judges its calls, and `session::steps::external` has
//! it do a prompt. No vendor's name or quirk appears there.

mod connection;
mod doctor;
mod failure;
mod known;
mod report;
mod tokens;

use std::path::{Path, PathBuf};
use std::time::Duration;

use agentd_config::external_agents::ExternalAgentSettings;
use agentd_config::rule::HostPattern;
use agentd_config::{ProjectConfig, Settings};
use agentd_exec::{AgentRights, Confinement, Exec, Grant, Sandbox, Spawn};
use agentd_policy::{CommandEnv, absolute};
use agentd_protocol::Env;
use agentd_protocol::external::{OWN_AGENT, as_model};
use agentd_protocol::session::PermissionMode;
use agentd_text::headline;
use nix::unistd::{AccessFlags, access};

pub(crate) use self::connection::{Connection, Incoming, LastOutput, OpenSession};
pub(crate) use self::doctor::findings;
pub(crate) use self::failure::Failure;
use self::known::{KNOWN, Known};
pub(crate) use self::report::{CallReport, Update};
pub(crate) use self::tokens::redact;

/// An agent's name is also that of a folder.
const MAX_NAME_BYTES: usize = 64;

/// One agent, as the settings and agentd's own table describe it.
#[derive(Clone)]
pub(crate) struct ExternalAgent {
    pub(crate) name: String,
    /// It has at least the program.
    command: Vec<String>,
    own: ExternalAgentSettings,
    known: Option<&'static Known>,
}

/// Why an agent cannot be used, and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unusable(pub(crate) String);

impl ExternalAgent {
    /// Finds an agent by its name, whether or not it is installed.
    pub(crate) fn find(name: &str, settings: &Settings) -> Result<Self, Unusable> {
        let by_name = KNOWN.iter().find(|known| known.name == name);
        let own = settings.external_agents.get(name);
        if by_name.is_none() && own.is_none() {
            return Err(no_such_agent(name, settings));
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let fits = (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain);
        if !fits || name == OWN_AGENT {
            return Err(Unusable(format!(
                "an agent's name must be up to {MAX_NAME_BYTES} letters, digits, - and _, and not \
                 {OWN_AGENT}, which means agentd's own loop"
            )));
        }

        let own = own.cloned().unwrap_or_default();
        let command: Vec<String> = match by_name {
            _ if !own.command.is_empty() => own.command.clone(),
            Some(known) => known.command.split(' ').map(str::to_owned).collect(),
            None => return Err(Unusable(format!("set external_agents.{name}.command"))),
        };
        // Under another name, a known program still needs its own settings and hosts.
        let known = by_name.or_else(|| KNOWN.iter().find(|known| known.is_run_by(&command)));
        Ok(Self {
            name: name.to_owned(),
            command,
            own,
            known,
        })
    }

    /// The names of the known agents, and then those of the user's.
    fn names(settings: &Settings) -> Vec<&str> {
        let mut names: Vec<&str> = KNOWN.iter().map(|known| known.name).collect();
        let own = settings.external_agents.keys().map(String::as_str);
        names.extend(own.filter(|name| KNOWN.iter().all(|known| known.name != *name)));
        names
    }

    /// The agent's name where a model's is expected.
    pub(crate) fn model(&self) -> String {
        as_model(&self.name)
    }

    /// How long the agent may be silent.
    pub(crate) fn timeout(&self) -> Duration {
        // Longer times would overflow a clock.
        Duration::from_secs(self.own.timeout.get().min(u32::MAX.into()))
    }

    pub(crate) fn never_asks(&self) -> bool {
        self.known.is_some_and(|known| known.never_asks)
    }

    /// Says so if a mode needs approval for each change, and the agent is known never to ask.
    pub(crate) fn cannot_write_in(&self, mode: PermissionMode) -> Option<String> {
        let edits_ask = matches!(mode, PermissionMode::Default | PermissionMode::DontAsk);
        (edits_ask && self.never_asks()).then(|| {
            format!(
                "The agent {} never asks for permission, so in {mode} mode it can only read. Use \
                 `--mode auto` to let it change files.",
                self.name
            )
        })
    }

    pub(crate) fn budget_warning(&self) -> String {
        format!(
            "A budget cannot be enforced while the agent {} works. It is checked between the \
             agent's prompts, and counts only the usage that the agent reports. The limits on time \
             and steps hold.",
            self.name
        )
    }

    pub(crate) fn how_to_sign_in(&self) -> &'static str {
        let known = self.known.map(|known| known.sign_in);
        known.unwrap_or("sign in with its own program")
    }

    /// Returns the agent's program, if this machine can run it. `project` holds the folders whose
    /// programs must not pass for the agent.
    pub(crate) async fn locate(
        &self,
        exec: &Exec,
        env: &Env,
        project: &[&Path],
    ) -> Result<PathBuf, Unusable> {
        let program = self.find_program(env, project).await?;
        if exec.confinement() != Confinement::Namespaces {
            return Err(Unusable(format!(
                "the agent {} runs only in a sandbox with user namespaces, and this machine has \
                 none; `agentctl doctor` says why",
                self.name
            )));
        }
        Ok(program)
    }

    pub(crate) async fn find_program(
        &self,
        env: &Env,
        project: &[&Path],
    ) -> Result<PathBuf, Unusable> {
        let program = &self.command[0];
        let candidates: Vec<PathBuf> = if program.contains('/') {
            let base = project.first().copied().unwrap_or(Path::new("/"));
            vec![absolute(program, base, &home(env))]
        } else {
            let folders = env.get("PATH").into_iter().flat_map(std::env::split_paths);
            let is_projects = |folder: &Path| {
                let mut roots = project.iter().filter(|root| !home(env).starts_with(root));
                roots.any(|root| folder.starts_with(root))
            };
            let folders = folders.filter(|folder| folder.is_absolute() && !is_projects(folder));
            folders.map(|folder| folder.join(program)).collect()
        };
        let is_program = |file: &PathBuf| file.is_file() && access(file, AccessFlags::X_OK).is_ok();
        let search = move || candidates.into_iter().find(is_program);
        let found = tokio::task::spawn_blocking(search).await.ok().flatten();
        found.ok_or_else(|| {
            let advice = match self.known.filter(|_| self.own.command.is_empty()) {
                Some(known) => format!("install it with `npm install -g {}`", known.package),
                None => format!("check external_agents.{}.command", self.name),
            };
            Unusable(format!(
                "the agent {} is not installed, because there is no program {program}: {advice}",
                self.name
            ))
        })
    }

    /// The hosts of the agent's vendor, those that its variables name in their place, and the user's.
    pub(crate) fn hosts(&self, env: &Env) -> Vec<HostPattern> {
        let mut names: Vec<String> = self.listed(|it| it.hosts).map(str::to_owned).collect();
        for variable in self.listed(|known| known.addresses) {
            let address = self.own.env.get(variable).or(env.get(variable));
            let url = address.and_then(|address| url::Url::parse(address).ok());
            names.extend(url.and_then(|url| {
                let port = url.port_or_known_default()?;
                Some(format!("{}:{port}", url.host_str()?))
            }));
        }
        let parsed = names.iter().filter_map(|name| name.parse().ok());
        parsed.chain(self.own.hosts.iter().cloned()).collect()
    }

    /// Describes the agent's start, and adds to `sandbox` what the agent needs. Of the secrets in
    /// the client's environment it gets only its own. This blocks.
    pub(crate) fn prepare(
        &self,
        program: &Path,
        cwd: &Path,
        (settings, client): (&Settings, &Env),
        sandbox: &mut Sandbox,
    ) -> Spawn {
        let mut env = CommandEnv::new(settings, client, &Grant::default()).env;
        for key in self.keys().chain(self.listed(|known| known.addresses)) {
            env.extend(client.get(key).map(|value| (key.to_owned(), value.clone())));
        }
        // Node's own HTTP client ignores the sandbox's proxy otherwise.
        env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        for (name, value) in self.known.iter().flat_map(|known| known.env) {
            env.insert((*name).to_owned(), (*value).to_owned());
        }
        env.extend(self.own.env.clone());

        let home = home(&env);
        let expand = |word: &String| match word.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => PathBuf::from(word),
        };
        let arguments: Vec<PathBuf> = self.command[1..].iter().map(expand).collect();
        let scripts = arguments.iter().map(PathBuf::as_path);
        for file in scripts.chain([program]).filter(|file| file.is_absolute()) {
            sandbox.readable.extend(installation(file));
        }
        // The sandbox shows the installation of each program on the PATH.
        if let Some(folder) = program.parent().filter(|folder| folder.ends_with("bin")) {
            let path = env.entry("PATH".into()).or_default();
            if !std::env::split_paths(path).any(|listed| listed == folder) {
                *path += &format!(":{}", folder.display());
            }
        }
        sandbox.agent = Some(self.rights(&env));
        Spawn::new(program, cwd, &env).args(arguments)
    }

    /// The agent's folders, settings and logins for a user with this environment.
    pub(crate) fn rights(&self, env: &Env) -> AgentRights {
        let home = home(env);
        let in_home = |path: &PathBuf| absolute(path, &home, &home);
        let mut rights = AgentRights {
            name: self.name.clone(),
            settings: self.own.settings.iter().map(in_home).collect(),
            logins: self.own.login.iter().map(in_home).collect(),
            ..AgentRights::default()
        };
        let in_home = self.listed(|known| known.home_settings);
        rights.settings.extend(in_home.map(|name| home.join(name)));
        for folder in self.known.iter().flat_map(|known| known.folders) {
            let moved = env.get(folder.variable).map(PathBuf::from);
            let base = moved.filter(|path| path.is_absolute());
            let base = base.unwrap_or_else(|| home.join(folder.usual));
            let path: PathBuf = base.iter().chain(Path::new(folder.inner)).collect();
            let inside = |name| path.join(name);
            (rights.settings).extend(folder.settings.split_whitespace().map(inside));
            (rights.logins).extend(folder.logins.split_whitespace().map(inside));
            rights.folders.push(path);
        }
        rights
    }

    /// The names of the secret variables that the agent gets.
    fn keys(&self) -> impl Iterator<Item = &str> {
        let own = self.own.keys.iter().map(String::as_str);
        own.chain(self.listed(|known| known.keys))
    }

    /// The words of one of a known agent's lists.
    fn listed<'a>(
        &self,
        list: fn(&Known) -> &'static str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let words: &'a str = self.known.map_or("", list);
        words.split_whitespace()
    }
}

/// Agents read these files of a project by themselves, and would run the hooks and servers in them.
/// So until the project is trusted, each is replaced by a text that has none.
pub(crate) fn untrusted_files(config: &ProjectConfig, cwd: &Path) -> Vec<(PathBuf, &'static str)> {
    const FILES: [(&str, &str); 3] = [
        (".claude/settings.json", "{}"),
        (".claude/settings.local.json", "{}"),
        (".mcp.json", r#"{"mcpServers": {}}"#),
    ];
    if config.trust.inert_keys().is_empty() {
        return Vec::new();
    }
    let folders = cwd
        .ancestors()
        .take_while(|it| it.starts_with(&config.project.root));
    let files = |folder: &Path| FILES.map(|(name, empty)| (folder.join(name), empty));
    folders.flat_map(files).collect()
}

fn home(env: &Env) -> PathBuf {
    let named = env.get("HOME").map(PathBuf::from);
    named.or_else(std::env::home_dir).unwrap_or_default()
}

/// What must be readable for a program or a script to run: the file, the file that it links to, and
/// the packages around that.
fn installation(file: &Path) -> Vec<PathBuf> {
    let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else {
        return Vec::new();
    };
    let packages = real.ancestors().filter(|it| it.ends_with("node_modules"));
    let packages = packages.last().map(Path::to_owned);
    packages.into_iter().chain([file.to_owned()]).collect()
}

fn no_such_agent(name: &str, settings: &Settings) -> Unusable {
    Unusable(format!(
        "there is no external agent {:?}: use one of {}, or add [external_agents.NAME] to your \
         settings. A project's table needs `agentctl trust`. Kinds of subagent, such as explore, \
         are not chosen in this way",
        headline(name, MAX_NAME_BYTES),
        ExternalAgent::names(settings).join(", ")
    ))
}
