//! One step's rewrites: plans them, asks the model for each, and makes one reply of them all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::{Message, Reply, Turn};
use agentd_llm::{Llm, LlmError, Model, Sampling};
use agentd_protocol::message::StopReason;
use agentd_protocol::tool::ToolStatus;
use serde_json::json;

use super::asker::Asker;
use super::flaw::Flaw;
use super::plan::{self, Plan, Target};
use super::prompt::{Approach, Prompt, SYSTEM};
use super::reviewer::Reviewer;
use super::{calls, reply, trial};
use crate::context::analysis::wording::is_code_path;
use crate::context::analysis::{self, Example, Source, Wording, code_block};
use crate::tools::Scope;

/// How many replies the model may write for one target. A failing check brings further rounds.
const MAX_TRIES: u32 = 8;
const MAX_TRIES_WITH_CHECK: u32 = 4;
/// The first reply to a question is the model's likeliest. Later ones must differ from it.
const RETRY_TEMPERATURE: f64 = 0.7;
const VARYING_TEMPERATURE: f64 = 1.0;
/// The tokens that a reply may have beyond those of the code that it rewrites, and for a new file.
const SPARE_TOKENS: u32 = 400;
const NEW_FILE_TOKENS: u32 = 1500;
/// How many functions the model chooses from.
const MAX_SUSPECTS: usize = 4;
/// A request with one of these words wants existing code changed.
const CHANGE_WORDS: &str = "fix implement refactor repair";
/// A request with one of these words says that the code is wrong.
const FAULT_WORDS: &str = "bug cause crashes fails fix repair should wrong";

/// The rewrites of one step.
pub(in crate::session) struct Job {
    request: Wording,
    /// The sources as the rewrites start from them.
    sources: Vec<Source>,
    /// The text that each source has on the disk, by its path.
    current: BTreeMap<String, String>,
    plan: Plan,
    /// The output of the check that fails on `sources`.
    failure: String,
    /// How often a failed check has come back in this turn.
    round: u32,
    /// The calls with which an edit is tried.
    examples: Vec<Example>,
    /// How many edits have failed their trials.
    misses: u32,
    system: String,
}

impl Job {
    /// Returns `None` if the request is no edit of a file's text, and an error for the user if it is
    /// one and its place is not known.
    pub(super) async fn plan(
        scope: &Scope,
        turn: &Turn,
        request: Wording,
        history: &[Message],
    ) -> Result<Option<Self>, String> {
        let output_of = |runs: &[agentd_core::CheckRun]| -> String {
            let failed = runs.iter().filter(|run| run.status == ToolStatus::Error);
            failed.map(|run| run.output.as_str()).collect()
        };
        let first_failure = output_of(&turn.checking.initial);
        // Odd rounds go on from the last edit, with its failure. Even rounds start afresh, because
        // a wrong edit misleads the model.
        let round = turn.tally.repairs;
        let is_fresh = round.is_multiple_of(2);
        let failure = if is_fresh {
            first_failure.clone()
        } else {
            output_of(&turn.checking.round)
        };

        let mut findings = analysis::analyse(scope, &request, &first_failure).await;
        let misses = if round == 0 {
            trial::misses(history).count() as u32
        } else {
            0
        };
        let sources = &mut findings.sources;
        let current = sources.iter().map(|it| (it.path.clone(), it.text.clone()));
        let current: BTreeMap<_, _> = current.collect();
        for source in sources {
            if misses > 0 && calls::has_created(&source.path, history) {
                source.text.clear();
                findings.new_files.push(source.path.clone());
            } else if is_fresh {
                source.text = calls::before(&source.path, &source.text, history);
            } else if calls::changed_paths(history).any(|path| path == source.path) {
                source.line = None;
            }
        }

        let system = system(scope);
        let no_validate = turn.options.no_validate;
        let planning = tokio::task::spawn_blocking(move || {
            let plan = if first_failure.is_empty() {
                plan::for_request(&findings, &request)
            } else {
                plan::for_failure(&findings, &request)
            };
            let examples = if no_validate {
                Vec::new()
            } else {
                trial::plan(&request, &findings.sources)
            };
            Self {
                request,
                sources: findings.sources,
                current,
                plan,
                failure,
                round,
                examples,
                misses,
                system,
            }
        });
        let job = planning.await.map_err(|error| error.to_string())?;
        job.if_possible()
    }

    fn if_possible(self) -> Result<Option<Self>, String> {
        let (Plan::All(targets) | Plan::OneOf(targets)) = &self.plan;
        if self.request.is_about_files_themselves() {
            Ok(None)
        } else if !targets.is_empty() {
            Ok(Some(self))
        } else if self.failure.is_empty() && !self.request.has_any(CHANGE_WORDS) {
            Ok(None)
        } else {
            Err(
                "This model can only rewrite a short file or a function, and none was found that \
                 fits the request. Name the file and the function, or use a larger model."
                    .to_owned(),
            )
        }
    }

    /// The hashes of the files that the rewrites are made from.
    pub(in crate::session) fn seen(&self) -> BTreeMap<PathBuf, String> {
        let sources = self.sources.iter();
        sources
            .map(|it| (it.on_host.clone(), it.hash.clone()))
            .collect()
    }

    /// Returns a reply whose calls make the edits. It has none if the model wrote nothing usable.
    pub(in crate::session) async fn run(
        &self,
        llm: &Llm,
        scope: &Scope,
        model: &Model,
    ) -> Result<Reply, LlmError> {
        let mut asker = Asker {
            llm,
            scope,
            model,
            system: &self.system,
            reply: reply(model, String::new()),
        };
        let targets = match &self.plan {
            Plan::All(targets) => targets.as_slice(),
            Plan::OneOf(suspects) => std::slice::from_ref(self.choose(suspects, &mut asker).await?),
        };

        let mut sources = self.sources.clone();
        let mut texts: BTreeMap<_, _> = sources
            .iter()
            .map(|it| (it.path.clone(), it.text.clone()))
            .collect();
        for target in targets {
            match self.rewrite(target, &sources, &mut asker).await? {
                Some(text) => {
                    for source in sources.iter_mut().filter(|it| it.path == target.path) {
                        source.text.clone_from(&text);
                    }
                    texts.insert(target.path.clone(), text);
                }
                None if target.must_change => {
                    asker.reply.text = format!("I found no usable edit for {}.", target.path);
                    // The last edit stays, and its trial fails again and so counts this round.
                    if self.misses > 0 {
                        self.add_trial(&mut asker.reply, &self.current, scope);
                    }
                    return Ok(asker.reply);
                }
                None => {}
            }
        }

        let mut reply = asker.reply;
        for (path, text) in &texts {
            let old = self.current.get(path).map_or("", String::as_str);
            if old != text {
                reply.calls.push(calls::changing(path, old, text));
            }
        }
        reply.stop = StopReason::ToolCalls;
        if self.failure.is_empty() && self.round == 0 && !reply.calls.is_empty() {
            self.add_trial(&mut reply, &texts, scope);
        }
        Ok(reply)
    }

    /// `texts` are those that the files have after the reply's edits, by their paths.
    fn add_trial(&self, reply: &mut Reply, texts: &BTreeMap<String, String>, scope: &Scope) {
        let files = texts.iter().map(|(path, text)| (&**path, &**text));
        if let Some(call) = trial::call(scope, &self.examples, &files.collect::<Vec<_>>()) {
            reply.calls.push(call);
            reply.stop = StopReason::ToolCalls;
        }
    }

    /// A failing check tries the suspects in turn. Without one the model chooses, and the next
    /// suspect has its turn when half of the trials have failed.
    async fn choose<'a>(
        &self,
        suspects: &'a [Target],
        asker: &mut Asker<'_>,
    ) -> Result<&'a Target, LlmError> {
        let suspects = &suspects[..suspects.len().min(MAX_SUSPECTS)];
        let names: Vec<_> = suspects
            .iter()
            .filter_map(|it| it.function.as_ref())
            .collect();
        if !self.failure.is_empty() || self.round > 0 || names.len() < 2 {
            return Ok(&suspects[self.round as usize / 2 % suspects.len()]);
        }

        let blocks = suspects
            .iter()
            .map(|it| code_block(&it.path, &it.shown()) + "\n");
        let prompt = format!(
            "{}{}\n\nWhich function has the line that must be changed?",
            blocks.collect::<String>(),
            self.request.text
        );
        let schema = json!({
            "type": "object",
            "properties": {"function": {"enum": names}},
            "required": ["function"],
            "additionalProperties": false,
        });
        let answer = asker.ask_for_json(prompt, &schema).await?;
        let is_chosen = |it: &Target| it.function.as_deref() == answer["function"].as_str();
        let chosen = suspects.iter().position(is_chosen).unwrap_or(0);
        let is_doubted = self.misses >= trial::MAX_MISSES / 2;
        Ok(&suspects[(chosen + usize::from(is_doubted)) % suspects.len()])
    }

    /// How to ask for a target's reply with this number, counted over all rounds, and at which
    /// temperature.
    fn approach(&self, target: &Target, number: u32, flaw: Option<&Flaw>) -> (Approach, f64) {
        let is_fault = is_code_path(&target.path) && self.request.has_any(FAULT_WORDS);
        let is_stuck = is_fault && flaw == Some(&Flaw::Unchanged);
        match number {
            0 => (Approach::Describe, 0.0),
            // The check's output differs from round to round, and so varies the question.
            _ if !self.failure.is_empty() => (Approach::Describe, RETRY_TEMPERATURE),
            1 if is_stuck => (Approach::Diagnose, 0.0),
            1 => (Approach::Direct, 0.0),
            _ if is_stuck || self.misses > 0 => (Approach::Vary, VARYING_TEMPERATURE),
            _ => (Approach::Direct, RETRY_TEMPERATURE),
        }
    }

    /// Asks until the target's new text has no flaw. Returns `None` if no reply is of any use.
    async fn rewrite(
        &self,
        target: &Target,
        sources: &[Source],
        asker: &mut Asker<'_>,
    ) -> Result<Option<String>, LlmError> {
        let current = self.current.get(&target.path).map_or("", String::as_str);
        let reviewer = Arc::new(Reviewer::new(target, &self.request, current, sources).await);
        let references = &reviewer.references;
        let tokens = match target.shown().len() {
            0 => NEW_FILE_TOKENS,
            bytes => bytes as u32 / 2 + SPARE_TOKENS,
        };
        let is_fixing_tests = !self.failure.is_empty() && self.request.is_about_failing_tests();
        let request = if is_fixing_tests {
            format!(
                "{}\nThe test is right, and the bug is in {}.",
                self.request.text, target.path
            )
        } else {
            self.request.text.clone()
        };

        let tries = if self.failure.is_empty() {
            MAX_TRIES
        } else {
            MAX_TRIES_WITH_CHECK
        };
        let mut last_flaw = None;
        let mut doubtful = None;
        for attempt in 0..tries {
            let seed = (self.round + self.misses) * tries + attempt;
            let (approach, temperature) = self.approach(target, seed, last_flaw.as_ref());
            // Other files can distract the model, so every second try does without optional ones.
            let needs_references =
                attempt.is_multiple_of(2) || target.text.is_empty() || is_fixing_tests;
            let prompt = Prompt {
                target,
                request: &request,
                references: if needs_references { references } else { "" },
                failure: &self.failure,
                flaw: last_flaw.as_ref(),
                approach,
            };
            let sampling = Sampling {
                temperature,
                seed,
                stop: prompt.stop(),
            };
            let written = asker.ask(prompt.text(), sampling, tokens, None).await?;
            let code = written.and_then(|text| prompt.code_in(&text));

            let reviewer = reviewer.clone();
            let reviewing = tokio::task::spawn_blocking(move || reviewer.review(&code?));
            let reviewed = reviewing.await.ok().flatten();
            last_flaw = Some(match reviewed {
                Some((text, None)) => return Ok(Some(text)),
                Some((_, Some(Flaw::Unchanged))) if !target.must_change => return Ok(None),
                Some((text, Some(flaw))) => {
                    if flaw.is_doubt() {
                        doubtful.get_or_insert(text);
                    }
                    flaw
                }
                None => Flaw::Incomplete,
            });
            tracing::debug!(attempt, "the rewrite has a flaw");
        }
        Ok(doubtful)
    }
}

/// The short system text, with the user's own additions and instruction files.
fn system(scope: &Scope) -> String {
    let prefix = scope
        .journal
        .read(|state| state.conversation.prefix.clone());
    let mut sections = prefix.sections.iter();
    let instructions = sections.find(|(name, _)| name == "instructions");
    let mut parts = vec![SYSTEM];
    parts.extend(scope.config.settings.prompt.append.as_deref());
    parts.extend(instructions.map(|(_, text)| text.as_str()));
    parts.join("\n\n")
}
