//! Writes an agent's prompt, so that it fits the model's window and nothing is out of its reach.
//!
//! In order of priority it holds the part that the agent must read, the order's own text, the run's
//! request, the outputs of earlier steps, the git history with the run's diff, and the code and
//! tests that the index finds.

mod bundle;
mod excerpts;
mod git;

use std::path::PathBuf;
use std::sync::Arc;

use agentd_config::own_env;
use agentd_core::{MIN_BYTES_PER_TOKEN, blob_name};
use agentd_index::{Asker, Index};
use agentd_policy::Secrets;
use agentd_protocol::Env;
use agentd_protocol::attempt::ContextBundle;
use agentd_protocol::work::{AgentWork, ContextRequest, Reading, WorkSetup};

use self::bundle::Bundle;
use self::excerpts::Retriever;
use self::git::Extent;
use super::session::AttemptSession;
use crate::routing::{Chooser, Router};
use crate::tools::excerpt::{Excerpts, Keep, cut_warning, fits};

const DEFAULT_TOKENS: usize = 8000;
/// Stands in when no model is to be had for now. The session then waits for one, or fails.
const UNKNOWN_WINDOW: usize = 32_768;
/// The window that another vendor's agent is taken to have.
const EXTERNAL_AGENT_WINDOW: usize = 200_000;
/// Bounds a prompt, however large the window is.
const MAX_ROOM_BYTES: usize = 768 << 10;
/// A prompt of this size fits any window.
const SHORT_PROMPT_BYTES: usize = 2000;

#[derive(Clone)]
pub(crate) struct ContextBuilder {
    retriever: Retriever,
    routing: Router,
}

/// Writes the prompts of one order.
pub(super) struct Prompter<'a> {
    retriever: &'a Retriever,
    setup: &'a WorkSetup,
    work: &'a AgentWork,
    asker: Asker,
    env: Arc<Env>,
    secrets: Secrets,
    window: usize,
    /// How many bytes a prompt may have.
    pub(super) room: usize,
}

pub(super) struct Prompt {
    pub(super) text: String,
    pub(super) excerpts: Excerpts,
    /// Absent if there is nothing to tell the user about the prompt.
    pub(super) summary: Option<ContextBundle>,
}

/// One part of what the agent must read. `number` counts from 1.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) text: &'a str,
    pub(super) number: usize,
    pub(super) count: usize,
}

impl ContextBuilder {
    /// `cache` is the folder in which retrieved code is kept for later steps.
    pub(crate) fn new(index: Index, routing: Router, cache: PathBuf) -> Self {
        Self {
            retriever: Retriever { index, cache },
            routing,
        }
    }

    /// The prompt of an order that has nothing to read in parts.
    pub(super) async fn prompt(
        &self,
        session: &AttemptSession<'_>,
        work: &AgentWork,
    ) -> anyhow::Result<Prompt> {
        let is_bare = work.context.is_none() && work.background.is_empty();
        if is_bare && work.prompt.len() <= SHORT_PROMPT_BYTES {
            return Ok(Prompt {
                text: work.prompt.clone(),
                excerpts: Excerpts::default(),
                summary: None,
            });
        }
        self.prompter(session, work).await?.compose(None).await
    }

    pub(super) async fn prompter<'a>(
        &'a self,
        session: &AttemptSession<'a>,
        work: &'a AgentWork,
    ) -> anyhow::Result<Prompter<'a>> {
        let setup = session.setup;
        let folder = session
            .worktree
            .as_ref()
            .map_or(&setup.checkout, |worktree| &worktree.path);
        let mut asker = self.retriever.index.asker(folder.clone()).await?;
        asker.local_only |= setup.rights.local_only;
        let env = Arc::new(session.link.env.clone().unwrap_or_else(own_env));
        let secrets = crate::secrets::learn(&asker.config, Some(&env)).await;

        let settings = &asker.config.settings;
        let chooser = Chooser {
            router: &self.routing,
            settings,
            env: &env,
            local_only: asker.local_only,
        };
        let name = setup.model.as_ref().or(settings.routing.execute.as_ref());
        let model = chooser.available(name.map(String::as_str)).await;
        let mut window = model.map_or(UNKNOWN_WINDOW, |model| model.context_window as usize);
        if chooser
            .external_agent(name.map(String::as_str))
            .await
            .is_some()
        {
            window = EXTERNAL_AGENT_WINDOW;
        }
        Ok(Prompter {
            retriever: &self.retriever,
            setup,
            work,
            asker,
            env,
            secrets,
            window,
            // That is about a third of the window. Each compaction repeats the prompt.
            room: MAX_ROOM_BYTES.min(window + window / 4),
        })
    }
}

impl Prompter<'_> {
    /// All that the agent must read, redacted before it is split.
    pub(super) async fn text_of(&self, reading: &Reading) -> anyhow::Result<String> {
        let mut text = reading.text.clone();
        if let (Some(base), Some(start)) = (&reading.changes_since, &self.setup.worktree) {
            let checkout = &self.setup.checkout;
            let changes = git::changes(checkout, base, &start.commit, &self.asker, Extent::Patch);
            text = format!("{text}\n{}", changes.await?);
        }
        let text = self.secrets.redact(text.trim_start_matches('\n'));
        Ok(text.into_owned())
    }

    pub(super) async fn compose(&self, part: Option<Part<'_>>) -> anyhow::Result<Prompt> {
        let context = self.work.context.as_ref();
        // An author who gives a step no context means that.
        let wanted = context.filter(|context| context.tokens != Some(0));
        let request = wanted.map_or("", |context| context.request.trim());
        let request = self.secrets.redact(request);
        let own = self.secrets.redact(&self.work.prompt);
        let to_read = part.map(|part| self.present(part)).unwrap_or_default();

        let mut excerpts = Excerpts::default();
        let mut warnings = Vec::new();
        let mut fit = |what: &str, text: &str, bytes: usize| {
            if !fits(text, bytes) {
                warnings.push(cut_warning(what, text, bytes));
            }
            excerpts.cut(text, Keep::Ends, bytes).into_owned()
        };
        let mut room = self.room.saturating_sub(to_read.len());
        let mut sections = vec![fit("The prompt", &own, room - request.len().min(room / 2))];
        room = room.saturating_sub(sections[0].len());
        let mut added = String::new();
        if !request.is_empty() {
            added = format!("# The request\n\n{}", fit("The request", &request, room));
            room = room.saturating_sub(added.len());
        }

        for background in &self.work.background {
            let text = self.secrets.redact(&background.text);
            let text = excerpts.cut(&text, Keep::Ends, background.max_bytes.min(room));
            room = room.saturating_sub(text.len());
            let section = format!("{}\n{text}", background.heading);
            sections.push(section.trim_end().to_owned());
        }

        let mut cached = false;
        if let Some(context) = wanted {
            let tokens = context.tokens;
            let tokens = tokens.unwrap_or(DEFAULT_TOKENS.min(self.window / 4));
            let budget = tokens.saturating_mul(MIN_BYTES_PER_TOKEN);
            // A long request leaves room for the rest, as long as the window has it.
            let budget = budget - added.len().min(budget / 3);
            let mut bundle = Bundle::new(budget.min(room), excerpts);
            cached = self.gather(&mut bundle, context, part).await?;
            let text;
            (text, excerpts) = bundle.finish();
            added = format!("{added}\n\n{text}").trim().to_owned();
        }

        let has_summary = context.is_some() || !warnings.is_empty();
        let summary = ContextBundle::new(added.len() as u64, blob_name(added.as_bytes()));
        sections.extend([added, to_read]);
        sections.retain(|section| !section.is_empty());
        Ok(Prompt {
            text: sections.join("\n\n"),
            excerpts,
            summary: has_summary.then(|| summary.cached(cached).warnings(warnings)),
        })
    }

    /// Fills the bundle, and returns whether its code came from the cache.
    async fn gather(
        &self,
        bundle: &mut Bundle,
        request: &ContextRequest,
        part: Option<Part<'_>>,
    ) -> anyhow::Result<bool> {
        let Self {
            setup,
            asker,
            secrets,
            ..
        } = self;
        let bytes_each = bundle.room() / 3 / request.outputs.len().max(1);
        for output in &request.outputs {
            let heading = format!("Output of the step \"{}\"", output.title);
            bundle.add(&heading, &secrets.redact(&output.text), bytes_each);
        }

        let commit = setup.worktree.as_ref().map(|start| &start.base);
        if let (Some(run_base), Some(commit)) = (&request.run_base, commit) {
            let extent = if self.reads_changes() {
                Extent::Counts
            } else {
                Extent::Patch
            };
            let history = git::history(&setup.checkout, run_base, commit, asker, extent).await?;
            bundle.add(
                "Git",
                &secrets.redact(history.trim_end()),
                bundle.room() / 2,
            );
        }
        if !bundle.has_room() {
            return Ok(false);
        }

        let query = match part {
            Some(part) if request.request.trim().is_empty() => part.text,
            _ => request.query.as_str(),
        };
        let found = self.retriever.find(asker, query, commit, self.env.clone());
        let found = found.await?;
        let excerpts = found.excerpts.iter().map(|excerpt| secrets.redact(excerpt));
        bundle.add_whole_items("Code and tests that may bear on it", excerpts);
        Ok(found.from_cache)
    }

    /// A part with its heading, and with what the agent must know about the other parts.
    fn present(&self, part: Part<'_>) -> String {
        let Part {
            text,
            number,
            count,
        } = part;
        let heading = if self.reads_changes() {
            "# The changes"
        } else {
            "# The text to read"
        };
        if text.trim().is_empty() && count == 1 {
            return format!("{heading}\n\n[There is nothing.]");
        }
        if count == 1 {
            return format!("{heading}\n\n{text}");
        }
        let scope = if number == count && self.reads_changes() {
            "Report what is wrong in this part. It is the last one, so also look in the files for \
             what the work as a whole lacks, and let any title or summary describe the whole."
        } else {
            "Answer for this part alone. Do not count as missing or as unchecked what may be in \
             another part."
        };
        format!(
            "{heading}, part {number} of {count}\n\nEach part is read by itself, and the answers \
             are joined. {scope}\n\n{text}"
        )
    }

    fn reads_changes(&self) -> bool {
        let reading = self.work.reading.as_ref();
        reading.is_some_and(|reading| reading.changes_since.is_some())
    }
}
