//! How a session learns the secrets around it, before it stores a text that may hold some.

use std::path::{Path, PathBuf};

use agentd_config::secret::Secret;
use agentd_core::{Message, State};
use agentd_policy::{Access, Secrets, absolute};
use agentd_store::Journal;
use agentd_workspace::secret_values::{Freshness, SecretSources};

use super::Scope;

/// The most words of a command or a prompt that are tried as the names of secret files.
const MAX_WORDS: usize = 1000;

impl Scope {
    /// Returns the secrets that must be redacted from what this session stores and sends.
    pub(crate) fn secrets(&self) -> Secrets {
        Secrets::known()
    }

    /// Learns the secrets of the session's settings and environment.
    pub(crate) fn learn_secret_settings(&self) {
        crate::secrets::learn_changed_settings(&self.config, &self.env, &self.servers);
    }

    /// Learns the secrets in the project's files.
    pub(crate) async fn learn_secrets_of_project(&self) {
        self.secret_sources().learn(Freshness::Recent).await;
    }

    /// Learns what the project's secret files hold now, and the secret files that a call touched.
    pub(crate) async fn learn_secrets_after(&self, touched: &[Access]) {
        let mut paths = Vec::new();
        for access in touched {
            match access {
                Access::Read(path) | Access::Write(path) => paths.push(self.cwd.join(path)),
                Access::Input(input) => paths.extend(self.paths_in(&input.text, &input.cwd)),
                Access::Command(command) => {
                    paths.extend(self.paths_in(&command.text, &command.cwd))
                }
                _ => {}
            }
        }
        // A file tool names all that it may have made.
        let is_file = |access: &Access| matches!(access, Access::Read(_) | Access::Write(_));
        let freshness = if !touched.is_empty() && touched.iter().all(is_file) {
            Freshness::Recent
        } else {
            Freshness::Now
        };
        self.learn_secret_files(paths, freshness).await;
    }

    /// Learns the secrets in a prompt, and in the secret files that it names or has attached.
    pub(crate) async fn learn_secrets_of_prompt(&self, text: &str, attached: Vec<PathBuf>) {
        let mut paths = self.paths_in(text, &self.cwd);
        paths.extend(attached.iter().map(|path| self.cwd.join(path)));
        self.learn_secret_files(paths, Freshness::Now).await;
        self.overhear(text).await;
    }

    /// Learns the secrets in a text's URLs and private keys, and returns all that are known.
    pub(crate) async fn overhear(&self, text: &str) -> Secrets {
        let is_models_own = |secret: &Secret| is_made_up(secret, &self.journal);
        self.secret_sources().overhear(text, is_models_own).await
    }

    pub(super) fn secret_sources(&self) -> SecretSources {
        let mut sources = SecretSources::new(&self.config.project);
        if let Some(worktree) = &self.policy.view().worktree {
            sources = sources.made_from(&worktree.checkout);
        }
        match self.env.get("HOME") {
            Some(home) => sources.with_home(Path::new(home)),
            None => sources,
        }
    }

    async fn learn_secret_files(&self, seen: Vec<PathBuf>, freshness: Freshness) {
        let view = self.policy.view();
        let on_host = seen.iter().map(|path| view.on_host(path).into_owned());
        let sources = self.secret_sources().with_files(on_host);
        sources.learn(freshness).await;
    }

    /// Each word of a text that could be a path, as one.
    fn paths_in(&self, text: &str, cwd: &Path) -> Vec<PathBuf> {
        let home = Path::new(self.env.get("HOME").map_or("/", String::as_str));
        let words = text.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=@,".contains(c));
        let words = words.filter(|word| !word.is_empty());
        let with_folder = words.clone().filter(|word| word.contains('/'));
        let with_folder = with_folder.map(|word| absolute(word, cwd, home));
        let mut paths: Vec<PathBuf> = with_folder.take(MAX_WORDS).collect();

        // The search of the project finds what lies in the session's folder. A `cd`, in this text
        // or before it, may lead to a folder that it does not reach.
        let mut folder = cwd.to_owned();
        let own_folder = self.policy.view().seen(&self.cwd);
        let mut previous = "";
        for word in words.take(MAX_WORDS) {
            if matches!(previous, "cd" | "pushd") {
                folder = absolute(word, &folder, home);
            } else if folder != *own_folder {
                paths.push(absolute(word, &folder, home));
            }
            previous = word;
        }
        paths
    }
}

/// A value that the model has made up, as for a test, is no secret from it.
pub(super) fn is_made_up(secret: &Secret, journal: &Journal<State>) -> bool {
    let messages = journal.read(|state| state.conversation.messages());
    messages.iter().any(|message| match &**message {
        Message::Assistant(reply) => {
            let mut calls = reply.calls.iter();
            calls.any(|call| holds(&call.arguments, &secret.value))
        }
        _ => false,
    })
}

fn holds(json: &serde_json::Value, text: &str) -> bool {
    use serde_json::Value;

    match json {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        _ => false,
    }
}
