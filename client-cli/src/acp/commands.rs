//! The part of a [`Conversation`] that submits prompts and runs the `/commands` that the bridge
//! offers an editor. Any other `/name` goes to the daemon as a prompt.

use agent_client_protocol::v1::schema as acp;
use agentd_protocol::checkpoint::SessionUndo;
use agentd_protocol::command::CommandList;
use agentd_protocol::config::{Workspace, WorkspaceStatus, WorkspaceTrust};
use agentd_protocol::context::SessionCompact;
use agentd_protocol::id::TurnId;
use agentd_protocol::session::SessionUpdate;
use agentd_protocol::turn::{SessionPrompt, SessionResume, TurnOptions};
use anyhow::Result;

use super::conversation::Conversation;
use super::markdown::{fenced, prose};
use super::prompt::Prompt;
use crate::commands::trust;
use crate::ctl::{env, key};
use crate::exit::usage;
use crate::input;
use crate::output::Line;

/// The bridge's own commands. Each has a name, a description and a hint of its arguments.
const COMMANDS: [(&str, &str, Option<&str>); 7] = [
    (
        "plan",
        "Begin with a plan for you to accept",
        Some("what to do"),
    ),
    (
        "compact",
        "Summarise the conversation, to make room",
        Some("what to dwell on"),
    ),
    ("undo", "Take back the last turn's changes to files", None),
    ("model", "Show or change the model", Some("provider/model")),
    (
        "continue",
        "Let a paused turn go on",
        Some("a new budget in dollars"),
    ),
    ("cancel", "End the turn under way, whoever began it", None),
    (
        "trust",
        "Trust this project's hooks, servers, allow rules and commands",
        None,
    ),
];

/// Splits a prompt into a name and arguments, if it is one of the bridge's own commands.
pub(super) fn parse(text: &str) -> Option<(&str, &str)> {
    let text = text.trim().strip_prefix('/')?;
    let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    is_built_in(name).then(|| (name, arguments.trim()))
}

fn is_built_in(name: &str) -> bool {
    COMMANDS.iter().any(|(built_in, ..)| *built_in == name)
}

fn available_command(name: &str, description: &str, hint: Option<&str>) -> acp::AvailableCommand {
    let input = hint
        .map(acp::UnstructuredCommandInput::new)
        .map(acp::AvailableCommandInput::Unstructured);
    acp::AvailableCommand::new(name, description).input(input)
}

impl Conversation {
    /// Tells the editor which commands to offer: the bridge's own, and those that the daemon lists.
    pub(super) async fn send_commands(&self) {
        let mut commands = Vec::new();
        for (name, description, hint) in COMMANDS {
            commands.push(available_command(name, description, hint));
        }

        let list = CommandList::new(&self.ctl.cwd).env(env());
        if let Ok(listed) = self.ctl.list(&list).await {
            for command in listed.commands {
                if !is_built_in(&command.name) {
                    let hint = command.argument_hint.as_deref();
                    commands.push(available_command(&command.name, &command.description, hint));
                }
            }
        }

        let update = acp::AvailableCommandsUpdate::new(commands);
        self.panel
            .show(acp::SessionUpdate::AvailableCommandsUpdate(update));
    }

    /// Runs a command or submits a prompt. Returns the turn to wait for, if there is one.
    pub(super) async fn run_prompt(
        &mut self,
        Prompt { text, attachments }: Prompt,
    ) -> Result<Option<TurnId>> {
        let prompt = |text: &str| SessionPrompt::new(&self.id, text).attachments(attachments);
        match parse(&text) {
            Some(("plan", "")) => return Err(usage("say what to plan: /plan GOAL")),
            Some(("plan", goal)) => {
                let options = TurnOptions::new().plan(true);
                return self.submit(prompt(goal).options(options)).await;
            }
            Some(("compact", instructions)) => return self.compact(instructions).await,
            Some(("continue", budget)) => return self.resume(budget).await,
            // "/undo the renaming" is a wish that these commands would not read.
            Some((name @ ("undo" | "cancel" | "trust"), words)) if !words.is_empty() => {
                return Err(usage(format!("/{name} takes no text, so nothing was done")));
            }
            Some(("undo", _)) => {
                let restored = self.ctl.call(&SessionUndo::new(&self.id)).await?;
                if restored.incomplete {
                    self.panel.remark(
                        "Not everything was taken back. `agentctl diff --last` names the rest.",
                    );
                }
            }
            Some(("model", name)) => self.show_or_set_model(name).await?,
            Some(("cancel", _)) => {
                self.cancel().await?;
                self.panel.remark("Cancelled.");
            }
            Some(("trust", _)) => self.trust().await?,
            _ => return self.submit(prompt(&text)).await,
        }
        Ok(None)
    }

    async fn submit(&mut self, prompt: SessionPrompt) -> Result<Option<TurnId>> {
        let workspace = self.workspace().await?;
        self.show_untrusted(workspace);

        let mut prompt = prompt.env(env()).idempotency_key(key());
        prompt.options.attended = true;
        let turn = self.ctl.call_with_retry(&prompt).await?.turn_id;
        self.transcript.editor_turns.insert(turn.clone());
        Ok(Some(turn))
    }

    async fn compact(&self, instructions: &str) -> Result<Option<TurnId>> {
        let compact = SessionCompact::new(&self.id)
            .instructions(instructions)
            .env(env())
            .idempotency_key(key());
        Ok(Some(self.ctl.call_with_retry(&compact).await?.turn_id))
    }

    /// Changes the model unless `name` is empty, and says which model is in use.
    async fn show_or_set_model(&self, name: &str) -> Result<()> {
        let new_model = (!name.is_empty()).then(|| name.to_owned());
        let update = SessionUpdate::new(&self.id).model(new_model);
        let session = self.ctl.call_with_retry(&update).await?;
        let model = session.model.as_deref().unwrap_or("as the settings say");
        self.panel.remark(&prose(&format!("Model: {model}")));
        Ok(())
    }

    async fn resume(&self, budget: &str) -> Result<Option<TurnId>> {
        // The paused turn may be a subagent's, but the editor waits for this session's turn.
        let turn = self.session().await?.turn_id;
        let resume = SessionResume::new(&self.id)
            .max_cost(input::new_budget(budget)?)
            .env(env());
        let resumed = self.ctl.call_with_retry(&resume).await?.turn_id;
        if resumed.is_none() && turn.is_none() {
            self.panel.remark("No turn is paused.");
        }
        Ok(turn)
    }

    /// Trusts the project, but only as the user has been shown it. If the user has not seen its
    /// present state, this shows it instead.
    async fn trust(&mut self) -> Result<()> {
        let workspace = self.workspace().await?;
        let request = WorkspaceTrust::new(&self.ctl.cwd).digest(workspace.digest.clone());
        let is_new_to_user = self.show_untrusted(workspace);
        if is_new_to_user {
            return Ok(());
        }

        let trusted = self.ctl.call_with_retry(&request).await?;
        self.panel.remark(&prose(&trust::state(&trusted)));
        self.send_commands().await;
        Ok(())
    }

    async fn workspace(&self) -> Result<Workspace> {
        let status = WorkspaceStatus::new(&self.ctl.cwd);
        self.ctl.call_with_retry(&status).await
    }

    /// Shows what needs the user's trust, unless the same items were shown before. Returns whether
    /// it showed anything.
    fn show_untrusted(&mut self, workspace: Workspace) -> bool {
        if workspace.trusted || self.shown_trust_digest.as_ref() == Some(&workspace.digest) {
            return false;
        }
        let items: Vec<String> = trust::items(&workspace).iter().map(Line::text).collect();
        let items = fenced(&items.join("\n"));
        let state = prose(&trust::state(&workspace));
        self.panel
            .remark(&format!("{state}\n{items}\nSend `/trust` to trust these."));
        self.shown_trust_digest = Some(workspace.digest);
        true
    }
}
