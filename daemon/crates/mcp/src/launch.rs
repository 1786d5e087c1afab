//! Turns a definition and a client's environment into exactly what is started.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use agentd_config::mcp::{OauthSettings, ServerSettings};
use agentd_net::Transport;
use agentd_protocol::Env;
use agentd_protocol::id::SessionId;
use regex::{Captures, Regex};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::Place;
use super::definitions::Definition;

/// Variables that differ from one terminal to another; a `*` stands for any ending. No server gets
/// them, so that sessions in different terminals can share a server.
const TERMINAL_VARIABLES: &str = "\
    _ PWD OLDPWD SHLVL COLUMNS LINES COLORTERM COLORFGBG TERM TERM_* \
    TERMINATOR_* TILIX_ID WINDOW WINDOWID STY TMUX TMUX_* ZELLIJ* \
    GPG_TTY SSH_TTY SSH_CLIENT SSH_CONNECTION XDG_SESSION_ID \
    ALACRITTY_* GHOSTTY_* GNOME_TERMINAL_* ITERM_* KITTY_* KONSOLE_* \
    WEZTERM_* WT_* VSCODE_* NVIM* ATUIN_* STARSHIP_* POSH_* P9K_* \
    _P9K_* WSL_INTEROP INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID";

/// All that is needed to start a server. It is the pool's key: sessions whose launches are equal
/// share a server.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Launch {
    pub(super) definition: Definition,
    pub(super) endpoint: Endpoint,
    /// The folder that the server is given as its root.
    pub(super) root: PathBuf,
    /// The session that owns the server, if the server is not shared.
    pub(super) session: Option<SessionId>,
    pub(super) start_timeout: Duration,
    pub(super) call_timeout: Duration,
    pub(super) idle_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Endpoint {
    Program(Program),
    Remote(Box<Remote>),
}

/// A server that runs as a child process.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Program {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) cwd: PathBuf,
    pub(super) env: Env,
}

/// A server that is reached over HTTP.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Remote {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) oauth: OauthSettings,
    pub(super) transport: Transport,
}

/// The two kinds of definition, with the value that each must have.
pub(super) enum Kind<'a> {
    Stdio { command: &'a str },
    Http { url: &'a str },
}

/// Turns a value as it is written in a definition into the value that is used.
type Resolve<'a> = &'a dyn Fn(&str) -> Result<String, String>;

impl Launch {
    pub(super) fn new(definition: Definition, place: &Place) -> Result<Self, String> {
        let settings = &definition.settings;
        let defaults = &place.config.settings.mcp;
        let mut env = Env::clone(&place.env);
        env.extend(definition.provenance.variables.clone());
        // A program gets a stored key only where its definition puts it.
        let mut variables = env.clone();
        variables.extend(definition.keys.clone());
        // A client's values are final: it has filled in its own variables.
        let resolve = |text: &str| {
            if definition.provenance.is_brought {
                Ok(text.to_owned())
            } else {
                expand(text, &variables)
            }
        };

        let endpoint = match Kind::of(settings)? {
            Kind::Stdio { command } => {
                // A server does not inherit the keys of model providers.
                let key_variables = place.config.settings.key_variables();
                let is_passed =
                    |name: &str| !key_variables.contains(name) && !is_terminal_variable(name);
                Endpoint::Program(Program::new(
                    command,
                    settings,
                    &definition.provenance.folder,
                    &env,
                    &resolve,
                    &is_passed,
                )?)
            }
            Kind::Http { url } => {
                Endpoint::Remote(Box::new(Remote::new(url, settings, &env, &resolve)?))
            }
        };

        let seconds = |count: u32| Duration::from_secs(count.into());
        Ok(Self {
            endpoint,
            root: place.config.project.root.clone(),
            session: place.session.clone().filter(|_| !settings.shared),
            start_timeout: seconds(
                settings
                    .start_timeout
                    .unwrap_or(defaults.start_timeout)
                    .get(),
            ),
            call_timeout: seconds(settings.call_timeout.unwrap_or(defaults.call_timeout).get()),
            idle_timeout: seconds(defaults.idle_timeout),
            definition,
        })
    }

    pub(super) fn remote(&self) -> Option<&Remote> {
        match &self.endpoint {
            Endpoint::Program(_) => None,
            Endpoint::Remote(remote) => Some(remote),
        }
    }

    /// Whether this launches the server `name` of the project at `root`, for any session or
    /// environment.
    pub(super) fn is_for(&self, name: &str, root: &Path) -> bool {
        self.definition.name == name && self.root == root
    }
}

impl<'a> Kind<'a> {
    /// Decides from `type`, `command` and `url` which kind of server the settings define.
    pub(super) fn of(settings: &'a ServerSettings) -> Result<Self, String> {
        let non_blank =
            |value: &'a Option<String>| value.as_deref().filter(|value| !value.trim().is_empty());
        let kind = settings
            .kind
            .as_ref()
            .map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        match (
            kind.as_deref(),
            non_blank(&settings.command),
            non_blank(&settings.url),
        ) {
            (Some("sse"), ..) => Err("the legacy SSE transport is not supported: use type \
                                      \"http\" with the server's streamable HTTP address (often \
                                      /mcp in place of /sse), or the command `npx mcp-remote URL`"
                .into()),
            (None, Some(_), Some(_)) => Err("it has both a command and a url: keep one".into()),
            (None, None, None) => Err("it needs a command or a url".into()),
            (None | Some("stdio"), Some(command), _) => Ok(Self::Stdio { command }),
            (None | Some("http" | "streamablehttp"), _, Some(url)) => Ok(Self::Http { url }),
            (Some("stdio"), ..) => Err("a stdio server needs a command".into()),
            (Some("http" | "streamablehttp"), ..) => Err("an http server needs a url".into()),
            (Some(other), ..) => Err(format!(
                "the type {other:?} is not supported: use \"stdio\" or \"http\""
            )),
        }
    }
}

impl Program {
    /// Resolves a program's settings. `is_passed` chooses the variables of `env` that it inherits,
    /// and a relative `cwd` starts from `folder`.
    fn new(
        command: &str,
        settings: &ServerSettings,
        folder: &Path,
        env: &Env,
        resolve: Resolve,
        is_passed: &dyn Fn(&str) -> bool,
    ) -> Result<Self, String> {
        let path = |text: &str| match text.strip_prefix("~/") {
            Some(rest) => Ok(format!("{}/{}", expand("${HOME}", env)?, resolve(rest)?)),
            None => resolve(text),
        };
        let mut passed = env.clone();
        passed.retain(|name, _| is_passed(name));
        passed.extend(resolve_values(&settings.env, resolve)?);

        let command = path(command)?;
        let args = settings
            .args
            .iter()
            .map(|argument| resolve(argument))
            .collect::<Result<_, _>>()?;
        let cwd = match &settings.cwd {
            Some(cwd) => folder.join(path(cwd)?),
            None => folder.to_owned(),
        };
        Ok(Self {
            command,
            args,
            cwd,
            env: passed,
        })
    }
}

impl Remote {
    fn new(
        written: &str,
        settings: &ServerSettings,
        env: &Env,
        resolve: Resolve,
    ) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in resolve_values(&settings.headers, resolve)? {
            let header = HeaderName::try_from(&name)
                .ok()
                .zip(HeaderValue::try_from(value.trim()).ok());
            let (name, value) =
                header.ok_or_else(|| format!("the header {name:?} holds what a header cannot"))?;
            headers.insert(name, value);
        }

        let mut oauth = settings.oauth.clone();
        for value in [&mut oauth.client_id, &mut oauth.client_secret]
            .into_iter()
            .flatten()
        {
            *value = resolve(value)?;
        }

        let url = parse_url(&resolve(written)?)?;
        Ok(Self {
            transport: Transport::to(&url, env),
            url,
            headers,
            oauth,
        })
    }
}

pub(super) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "its url must be an address that starts with http:// or https://".into())
}

fn is_terminal_variable(name: &str) -> bool {
    let matches = |pattern: &str| {
        pattern
            .strip_suffix('*')
            .map_or(pattern == name, |prefix| name.starts_with(prefix))
    };
    TERMINAL_VARIABLES.split_whitespace().any(matches)
}

fn resolve_values(values: &BTreeMap<String, String>, resolve: Resolve) -> Result<Env, String> {
    values
        .iter()
        .map(|(name, value)| Ok((name.clone(), resolve(value)?)))
        .collect()
}

/// Fills in `${VAR}` and `${VAR:-default}`.
fn expand(text: &str, env: &Env) -> Result<String, String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("the pattern is valid")
    });
    let mut missing = None;
    let expanded = REFERENCE.replace_all(text, |found: &Captures| {
        let default = found.get(2).map(|default| default.as_str());
        // As in a shell, a default also replaces an empty value.
        let value = env
            .get(&found[1])
            .map(String::as_str)
            .filter(|value| default.is_none() || !value.is_empty());
        let value = value.or(default);
        if value.is_none() {
            missing = Some(found[1].to_owned());
        }
        value.unwrap_or_default().to_owned()
    });
    match missing {
        Some(name) => Err(format!(
            "the variable {name} is not set: set it, or write ${{{name}:-default}}"
        )),
        None => Ok(expanded.into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_expand_once() {
        let env = Env::from([
            ("A".into(), "${B} $1".into()),
            ("EMPTY".into(), String::new()),
        ]);
        for (text, expected) in [
            ("x${A}y", "x${B} $1y"),
            ("${B:-http://h:1}/${A:-z}", "http://h:1/${B} $1"),
            ("${EMPTY}|${EMPTY:-d}|${B:-}", "|d|"),
            ("$A ${ ${1} ${A", "$A ${ ${1} ${A"),
        ] {
            assert_eq!(expand(text, &env).as_deref(), Ok(expected));
        }
        assert!(
            expand("${B}", &env)
                .unwrap_err()
                .starts_with("the variable B is not set")
        );
    }

    #[test]
    fn a_definition_is_of_one_kind() {
        for (entry, expected) in [
            (json!({"command": "c"}), "stdio"),
            (json!({"url": "u"}), "http"),
            (
                json!({"type": "streamable-http", "url": "u", "command": "c"}),
                "http",
            ),
            (json!({"type": "SSE", "url": "u"}), "use type \"http\""),
            (json!({"type": "ws", "url": "u"}), "\"ws\" is not supported"),
            (json!({"type": "http", "command": "c"}), "needs a url"),
            (json!({"command": "c", "url": "u"}), "keep one"),
            (json!({"command": " "}), "needs a command or a url"),
        ] {
            match Kind::of(&serde_json::from_value(entry).unwrap()) {
                Ok(Kind::Stdio { .. }) => assert_eq!(expected, "stdio"),
                Ok(Kind::Http { .. }) => assert_eq!(expected, "http"),
                Err(error) => assert!(
                    expected.contains(' ') && error.contains(expected),
                    "{error}"
                ),
            }
        }
    }
}
