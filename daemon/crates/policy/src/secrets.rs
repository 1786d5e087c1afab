//! The secrets that this daemon knows, and their redaction.
//!
//! There is one set for the whole daemon, because a key of one project is no less secret in the
//! session of another. It is only in memory, and a value stays in it after its source has changed.

mod dumps;
mod escapes;
mod matcher;
mod readings;
mod variables;

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, LazyLock};

use agentd_config::secret::{self, Evidence, Secret};
use agentd_config::{Settings, http, keys};
use agentd_protocol::Env;
use parking_lot::Mutex;
use serde_json::Value;

use self::matcher::Matcher;
pub use self::variables::CommandEnv;
pub(crate) use self::variables::is_kept;

/// The text that replaces a secret. It is written in two pieces because the agent may not write
/// the placeholder, and could otherwise not edit this very file.
pub const PLACEHOLDER: &str = concat!("[REDACTED", " by agentd]");

/// Past this many, the oldest secret is forgotten until its source is read again.
const MAX_KNOWN: usize = 10_000;

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Known {
    oldest_first: VecDeque<Secret>,
    all: HashSet<Secret>,
    secrets: Secrets,
    forgotten: u64,
}

/// A set of values to redact. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Secrets {
    matcher: Option<Arc<Matcher>>,
    /// See [`Self::with_evident`].
    hides_evident: bool,
}

impl Secrets {
    /// All that the daemon knows now.
    pub fn known() -> Self {
        KNOWN.lock().secrets.clone()
    }

    /// Adds to what the daemon knows, and returns all of that.
    pub fn remember(secrets: impl IntoIterator<Item = Secret>) -> Self {
        let secrets = Vec::from_iter(secrets);
        let mut known = KNOWN.lock();
        let mut has_grown = false;
        for secret in secrets {
            if known.all.insert(secret.clone()) {
                known.oldest_first.push_back(secret);
                has_grown = true;
            }
        }
        while known.oldest_first.len() > MAX_KNOWN
            && let Some(oldest) = known.oldest_first.pop_front()
        {
            known.all.remove(&oldest);
            known.forgotten += 1;
        }
        if has_grown {
            known.secrets = Self::of(&known.oldest_first);
        }
        known.secrets.clone()
    }

    /// How many secrets have made room for others. While this stays the same, all that the daemon
    /// has learned is still known.
    pub fn forgotten() -> u64 {
        KNOWN.lock().forgotten
    }

    pub fn is_known(secret: &Secret) -> bool {
        KNOWN.lock().all.contains(secret)
    }

    /// Remembers the secrets among a client's variables.
    pub fn remember_env(env: &Env) -> Self {
        Self::remember(in_env(env))
    }

    /// Remembers the providers' keys and the secrets in the settings and the variables, and returns
    /// all that the daemon knows.
    pub fn collect(settings: &Settings, env: &Env) -> Self {
        Self::collect_with(settings, env, Vec::new())
    }

    /// Does what [`Self::collect`] does, and remembers the passwords among `values` too.
    pub fn collect_with(settings: &Settings, env: &Env, mut values: Vec<String>) -> Self {
        let mut settings_json = serde_json::to_value(settings).unwrap_or_default();
        values.extend(secret::hide(&mut settings_json));
        values.extend(settings.stored_keys.of_all_servers().cloned());
        let passwords = values.iter().filter_map(|it| Secret::password("", it));

        let mut keys: Vec<String> = settings.stored_keys.values().cloned().collect();
        for name in &settings.key_variables() {
            keys.extend(env.get(name).cloned());
        }
        Self::remember(passwords.chain(as_keys(keys)).chain(in_env(env)));
        Self::remember_own_keys()
    }

    /// Remembers the keys that the daemon holds only in memory, and returns all that it knows.
    pub fn remember_own_keys() -> Self {
        Self::remember(as_keys(keys::printed().into_iter().chain(http::token())))
    }

    /// A set of just these secrets.
    pub fn of<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        Self {
            matcher: Matcher::new(secrets).map(Arc::new),
            hides_evident: false,
        }
    }

    /// Also redacts the secrets that each text gives away by its URLs and private keys, without
    /// remembering them. A text that was stored exactly may be older than all that the daemon knows.
    #[must_use]
    pub fn with_evident(mut self) -> Self {
        self.hides_evident = true;
        self
    }

    pub fn is_empty(&self) -> bool {
        self.matcher.is_none() && !self.hides_evident
    }

    /// Replaces each secret in `text` with [`PLACEHOLDER`]. The text keeps its lines.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut evident = None;
        if self.hides_evident {
            evident = Matcher::new(&secret::in_text(text));
        }
        let spans = matcher::spans(self.matcher.as_deref().into_iter().chain(&evident), text);
        if spans.is_empty() {
            return text.into();
        }
        let mut redacted = String::with_capacity(text.len());
        let mut copied = 0;
        for span in spans {
            redacted += &text[copied..span.start];
            redacted += PLACEHOLDER;
            copied = span.end;
        }
        (redacted + &text[copied..]).into()
    }

    /// The parts of `text` that are these secrets.
    pub fn found_in<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let spans = matcher::spans(self.matcher.as_deref().into_iter(), text);
        spans.into_iter().map(|span| &text[span]).collect()
    }

    /// Redacts a text in place, and returns whether it held a secret.
    pub fn redact_in(&self, text: &mut String) -> bool {
        let Cow::Owned(redacted) = self.redact(text) else {
            return false;
        };
        *text = redacted;
        true
    }

    /// Redacts each string in a value, and returns whether any held a secret.
    pub fn redact_json(&self, value: &mut Value) -> bool {
        let redact = |found: bool, inner: &mut Value| self.redact_json(inner) | found;
        match value {
            Value::String(text) => self.redact_in(text),
            Value::Array(items) => items.iter_mut().fold(false, redact),
            Value::Object(fields) => fields.values_mut().fold(false, redact),
            _ => false,
        }
    }

    /// How many bytes at the end of `text` a stream must hold back before it redacts the rest,
    /// because its next piece may complete a secret.
    pub fn unfinished(&self, text: &str) -> usize {
        self.matcher.as_ref().map_or(0, |it| it.unfinished(text))
    }
}

fn in_env(env: &Env) -> impl Iterator<Item = Secret> {
    env.iter()
        .flat_map(|(name, value)| secret::in_variable(name, &format!("{name}="), value))
}

/// These are secrets however they look.
fn as_keys(keys: impl IntoIterator<Item = String>) -> impl Iterator<Item = Secret> {
    keys.into_iter()
        .filter_map(|key| Secret::anywhere(key.trim(), Evidence::Strong))
}
