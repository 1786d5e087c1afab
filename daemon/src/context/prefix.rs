//! Assembles the prefix: the system text and the tools that start every request of a session.
//!
//! The text consists of ordered sections, each of a bounded size. Nothing in it changes from one
//! request to the next, not even the time, so that the provider's prompt cache hits.

use std::path::PathBuf;
use std::sync::Arc;

use agentd_core::{ApiError, Detail, Prefix};
use agentd_llm::Model;
use agentd_protocol::model::ToolMode;
use agentd_protocol::session::PermissionMode;
use parking_lot::RwLock;

use super::{ContextProvider, Expansion, Passage};
use crate::extensions::instructions::{Instructions, Reader};
use crate::tools::excerpt::Keep;
use crate::tools::files::ApplyPatch;
use crate::tools::{self, Exposure, ReadOutput, Registry, Scope};

/// A longer word after a prompt's leading slash is not taken for a command.
const MAX_COMMAND_NAME_BYTES: usize = 256;
/// Bounds the instruction files together, however large the window is.
const MAX_INSTRUCTION_BYTES: usize = 64 << 10;

/// Builds prefixes, and asks the [`ContextProvider`]s what they add to a prompt. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Assembler {
    tools: Registry,
    providers: Arc<RwLock<Vec<Arc<dyn ContextProvider>>>>,
}

/// The section of the system text that holds the instruction files, such as `AGENTS.md`.
#[derive(Default)]
struct InstructionSection {
    text: String,
    files: Vec<PathBuf>,
}

impl Assembler {
    pub(crate) fn new(tools: Registry) -> Self {
        Self {
            tools,
            providers: Arc::default(),
        }
    }

    /// Registers a provider. Sections come in the order in which their providers were added.
    pub(crate) fn add(&self, provider: Arc<dyn ContextProvider>) {
        self.providers.write().push(provider);
    }

    /// Builds a fresh prefix for a model, as the detail of the event that gives it to the session.
    pub(crate) async fn prefix(&self, scope: &Scope, model: &Model) -> Detail {
        // A token is about four bytes. So the instructions may take a quarter of the window, and
        // each later section a sixteenth.
        let window = model.context_window as usize;
        let instruction_bytes = window.min(MAX_INSTRUCTION_BYTES);
        let section_bytes = window / 4;

        let instructions = self.instructions(scope, instruction_bytes).await;
        let mut sections = vec![
            ("base".to_owned(), base_text(scope, model)),
            ("environment".to_owned(), environment_text(scope, model)),
            ("instructions".to_owned(), instructions.text),
        ];
        let mut tools = if model.small {
            // A small model has no `call_tool`, and must still reach the rest of what is cut.
            let mut tools = self.tools.declared(scope, Exposure::Essential);
            tools.push(ReadOutput::declaration());
            tools
        } else {
            let summary = self.tools.summary(scope).await;
            let summary = scope.excerpt(&summary, Keep::Ends, section_bytes);
            sections.push(("more tools".to_owned(), summary));
            self.tools.declared(scope, Exposure::Core)
        };

        if model.writes_patches() && model.tool_mode == ToolMode::Native {
            ApplyPatch::replace_edit_file(&mut tools, scope);
        }

        let mut skills = None;
        for provider in self.providers() {
            if let Some((name, passage)) = provider.section(scope, section_bytes).await {
                sections.push((name, passage.text));
                skills = skills.or(passage.skills);
                tools.extend(provider.tool());
            }
        }
        sections.retain(|(_, text)| !text.is_empty());
        for (_, text) in &sections {
            scope.overhear(text).await;
        }
        Detail {
            prefix: Some(Prefix { sections, tools }),
            skills,
            instructions: instructions.files,
            ..Detail::default()
        }
    }

    /// Collects what the providers know that bears on a prompt.
    pub(crate) async fn recall(&self, scope: &Scope, prompt: &str) -> Vec<Passage> {
        let mut recalled = Vec::new();
        for provider in self.providers() {
            recalled.extend(provider.recall(scope, prompt, scope.budget / 2).await);
        }
        recalled
    }

    /// Expands a prompt of the form `/name arguments`. Returns `None` if no provider has such a
    /// command, or if the prompt is no command, as when it starts with a path.
    pub(crate) async fn expand(
        &self,
        scope: &Scope,
        prompt: &str,
    ) -> Result<Option<Expansion>, ApiError> {
        let Some(typed) = prompt.trim().strip_prefix('/') else {
            return Ok(None);
        };
        let (name, arguments) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
        if name.is_empty() || name.len() > MAX_COMMAND_NAME_BYTES || name.contains('/') {
            return Ok(None);
        }
        for provider in self.providers() {
            if let Some(expansion) = provider.expand(scope, name, arguments.trim_start()).await? {
                return Ok(Some(expansion));
            }
        }
        Ok(None)
    }

    /// Reads the user's instruction files, those from the project's root down to the session's
    /// folder, and the deeper files that the session has come across so far.
    async fn instructions(&self, scope: &Scope, max_bytes: usize) -> InstructionSection {
        let config = scope.config.clone();
        let mut reader = Reader::new(config, scope.policy.clone(), Vec::new());
        let cwd = scope.cwd.clone();
        let seen = scope
            .journal
            .read(|state| state.conversation.instructions.clone());
        let read = move || {
            let mut files = reader.at_start(&cwd);
            for path in &seen {
                files.extend(reader.again(path));
            }
            files
        };

        let files = tokio::task::spawn_blocking(read).await.unwrap_or_default();
        let files = tools::instructions::fit(files, max_bytes, scope);
        let Some((text, files)) = Instructions::render(files) else {
            return InstructionSection::default();
        };
        let text = format!(
            "Follow these instructions. Where they differ, the file nearest to the code \
             wins.\n\n{text}"
        );
        InstructionSection { text, files }
    }

    /// A copy of the list, so that its lock is not held across an `await`.
    fn providers(&self) -> Vec<Arc<dyn ContextProvider>> {
        self.providers.read().clone()
    }
}

/// The built-in prompt or the user's replacement, then the user's addition, then the agent's role.
fn base_text(scope: &Scope, model: &Model) -> String {
    let settings = &scope.config.settings.prompt;
    let built_in = if model.small {
        include_str!("prompts/small.md")
    } else {
        include_str!("prompts/base.md")
    };
    let role = scope.journal.read(|state| state.profile.prompt.clone());
    let mut parts = vec![
        settings.base.as_deref().unwrap_or(built_in).trim(),
        settings.append.as_deref().unwrap_or_default().trim(),
        role.trim(),
    ];
    parts.retain(|text| !text.is_empty());
    parts.join("\n\n")
}

/// Tells the model where it works, and whether it may change anything.
fn environment_text(scope: &Scope, model: &Model) -> String {
    let mut sentences = Vec::new();
    // A small model that is told the folder copies it into every path, and gets it wrong.
    if !model.small {
        let git = if scope.config.project.is_git {
            ", in a git repository"
        } else {
            ""
        };
        let cwd = scope.policy.view().seen(&scope.cwd);
        let cwd = cwd.display();
        let os = std::env::consts::OS;
        sentences.push(format!("The working folder is {cwd}{git}, on {os}."));
    }
    if scope.journal.read(|state| state.mode) == PermissionMode::Plan {
        sentences.push("Plan mode is on: change nothing.".to_owned());
    }
    sentences.join(" ")
}
