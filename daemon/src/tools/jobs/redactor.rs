//! Redacts a command's output as it arrives, also of the secrets that first appear in it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentd_config::secret::{self, Secret};
use agentd_core::State;
use agentd_policy::Secrets;
use agentd_store::Journal;
use agentd_workspace::secret_values::{Freshness, SecretSources};

use crate::tools::Scope;
use crate::tools::secrets::is_made_up;

/// While output arrives, the secret files are looked at this often. The command may be writing one.
const LEARNING_INTERVAL: Duration = Duration::from_millis(250);
/// The most secrets that are learned from one output. Further ones are hidden only where they
/// stand, so that a log full of signed URLs is not slow and displaces no known secret.
const MAX_OVERHEARD: usize = 500;

/// Redacts one stream of output.
pub(super) struct Redactor {
    sources: SecretSources,
    journal: Arc<Journal<State>>,
    learned_at: Option<Instant>,
    /// What the output has given away so far, whether or not it proved to be secret.
    overheard: HashSet<Secret>,
    /// What the latest piece gave away, once there is too much to learn.
    unlearned: Secrets,
    /// The end of what has been passed on, as it came. It may hold the start of a URL or a key.
    lead_in: String,
    /// The latest bytes of the output, held back while they may be the start of a secret.
    held_back: String,
}

impl Redactor {
    pub(super) fn new(scope: &Scope) -> Self {
        Self {
            sources: scope.secret_sources(),
            journal: scope.journal.clone(),
            learned_at: None,
            overheard: HashSet::new(),
            unlearned: Secrets::default(),
            lead_in: String::new(),
            held_back: String::new(),
        }
    }

    /// Takes the next piece of output, and returns what can be shown so far.
    pub(super) async fn push(&mut self, text: &str) -> String {
        let is_due = |at: Instant| at.elapsed() > LEARNING_INTERVAL;
        if self.learned_at.is_none_or(is_due) {
            self.sources.learn(Freshness::Now).await;
            self.learned_at = Some(Instant::now());
        }

        let start = self.lead_in.len();
        let output = [self.lead_in.as_str(), self.held_back.as_str(), text].concat();
        let decided = start.max(output.len() - secret::undecided(&output));
        let secrets = self.overhear(&output[..decided]).await;
        let settled = decided - secrets.unfinished(&output[start..decided]);

        secret::lead_in(&output[..settled]).clone_into(&mut self.lead_in);
        output[settled..].clone_into(&mut self.held_back);
        self.redact(&output[start..settled], &secrets)
    }

    /// Takes the last piece of output, and returns all that is left to show.
    pub(super) async fn finish(&mut self, text: &str) -> String {
        let rest = std::mem::take(&mut self.held_back) + text;
        let output = std::mem::take(&mut self.lead_in) + &rest;
        let secrets = self.overhear(&output).await;
        self.redact(&rest, &secrets)
    }

    fn redact(&self, text: &str, known: &Secrets) -> String {
        known.redact(&self.unlearned.redact(text)).into_owned()
    }

    /// Learns what `text` gives away, and returns all that the daemon knows.
    async fn overhear(&mut self, text: &str) -> Secrets {
        let found = secret::in_text(text);
        let count = self.overheard.len();
        if count <= MAX_OVERHEARD {
            self.overheard.extend(found.iter().cloned());
        }
        if self.overheard.len() > MAX_OVERHEARD {
            self.unlearned = Secrets::of(&found);
            return Secrets::known();
        }
        if self.overheard.len() == count {
            return Secrets::known();
        }
        let is_exempt = |secret: &Secret| is_made_up(secret, &self.journal);
        self.sources.overhear(text, is_exempt).await
    }
}
