//! Starts a subagent: checks the limits, and works out its name, rights, model and folder.

use std::sync::Arc;

use agentd_core::{Detail, Entry, Profile, State, blob_name};
use agentd_protocol::Paths;
use agentd_protocol::agent::AgentStarted;
use agentd_protocol::id::{CallId, MessageId, SessionId, TurnId};
use agentd_protocol::session::{PermissionMode, Session as Summary, SessionCreated, SessionStatus};
use agentd_protocol::turn::{Delivery, PromptQueued};
use agentd_text::headline;
use agentd_workspace::{Checkpoints, shown};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Reports;
use crate::extensions::agents::{Agent, Agents, GENERAL, VERIFIER};
use crate::extensions::skills::Skills;
use crate::session::create::ForkOrigin;
use crate::session::{Control, Creator, SessionSetup, Sessions, tree};
use crate::tools::{Call, Output, Scope, ToolError, as_part_of_turn};

/// How much of its task a subagent's title shows.
const MAX_TITLE_BYTES: usize = 72;
const MAX_NAME_BYTES: usize = 40;

/// Starts subagents and waits for them. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Spawner {
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) creator: Creator,
    pub(in crate::session) control: Control,
    pub(in crate::session) reports: Reports,
    pub(in crate::session) checkpoints: Checkpoints,
    pub(in crate::session) paths: Arc<Paths>,
    /// Held from counting the subagents until the new one is on disk, so that parallel calls count
    /// each other.
    pub(in crate::session) spawn_lock: Arc<tokio::sync::Mutex<()>>,
}

/// What a subagent is to do: the arguments of `run_subagent`.
///
/// The fields have plain comments, because a doc comment would be sent to the model.
#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::session) struct SubagentRequest {
    pub(in crate::session) task: String,
    // The kind of agent. The default is the general kind.
    pub(in crate::session) agent: Option<String>,
    pub(in crate::session) name: Option<String>,
    // Whether the call returns at once, and the report comes later through the inbox.
    #[serde(default)]
    pub(in crate::session) background: bool,
    // Whether the subagent starts with a copy of the parent's conversation.
    #[serde(default)]
    pub(in crate::session) fork: bool,
    // Whether the subagent gets a worktree. By default it does if it may write beside another.
    pub(in crate::session) worktree: Option<bool>,
    // The model that a skill names for its subagent. A call cannot set it.
    #[serde(skip)]
    pub(in crate::session) model: Option<String>,
}

impl Spawner {
    /// Starts the call's subagent, or finds it again after a crash. Unless the subagent is to run
    /// in the background, waits for it and returns its report.
    pub(in crate::session) async fn run(
        &self,
        request: SubagentRequest,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let (id, turn) = child_ids(&call.scope.session_id, &call.id);
        let child = match self.sessions.summary(&id).await {
            Ok(child) => child,
            Err(_) => self.spawn(&request, call).await?,
        };
        if request.background {
            let name = child.name.unwrap_or_default();
            let agent = child.agent.unwrap_or_default();
            let text = format!(
                "Started subagent {name:?}. You are told when it ends: do not poll. Go on, or end \
                 your turn to wait."
            );
            return Ok(Output {
                events: vec![AgentStarted::new(&id, &call.id, name, agent, true).into()],
                ..Output::text(text)
            });
        }

        let finished = tokio::select! {
            finished = self.sessions.outcome(&id, &turn) => finished?,
            () = call.cancel.cancelled() => {
                self.control.stop_subagent(&id).await?;
                self.sessions.outcome(&id, &turn).await?
            }
        };
        let result = Box::pin(self.reports.call_result(&child, &turn, &finished));
        if child.worktree.is_some() {
            // Its work is merged into this session's folder.
            return Ok(as_part_of_turn(&self.checkpoints, &call.scope, result).await?);
        }
        Ok(result.await?)
    }

    /// Creates the subagent's session, with its task queued as the first prompt.
    async fn spawn(&self, request: &SubagentRequest, call: &Call) -> Result<Summary, ToolError> {
        let scope = &call.scope;
        let (id, turn) = child_ids(&scope.session_id, &call.id);
        let agents = Agents::load(&self.paths, &scope.config).await;
        let agent = find_agent(&agents, request.agent.as_deref())?;

        let skills = Skills::new(&self.paths);
        let preloaded = crate::session::skills::preloaded(&agent.skills, &skills, scope).await;

        let _spawning = self.spawn_lock.lock().await;
        let siblings = tree::children(self.sessions.store(), &scope.session_id).await?;
        let depth = self.check_limits(scope).await?;
        let name = choose_name(request, agent, &siblings)?;
        let parent = scope.journal.read(State::clone);
        if call.cancel.is_cancelled() || parent.turn.as_ref().is_none_or(|turn| turn.cancelling) {
            return Err("The turn is cancelled, so no subagent was started.".into());
        }

        let mode = match agent.mode {
            Some(mode) => agentd_policy::stricter(parent.mode_now(), mode),
            None => parent.mode_now(),
        };
        let mut profile = child_profile(&parent, agent);
        profile.prompt += &preloaded;
        profile.awaited_turn = (!request.background).then(|| turn.clone());
        if depth >= scope.config.settings.agents.max_depth {
            profile.without_tools.push("run_subagent".to_owned());
        }

        let writes = may_write(mode, &profile);
        let asks_for_worktree = agent.is_isolated.then_some(true).or(request.worktree);
        let in_worktree = asks_for_worktree.unwrap_or_else(|| {
            writes
                && scope.config.project.is_git
                && (starts_another_writer(&parent, call, &agents)
                    || siblings.iter().any(is_writing))
        });

        let created = SessionCreated::new(&parent.cwd, mode)
            .model(choose_model(request, agent, &parent, scope))
            .effort(parent.effort)
            .local_only(scope.local_only)
            .title(headline(&request.task, MAX_TITLE_BYTES))
            .parent_id(scope.session_id.clone())
            .name(name.clone())
            .agent(agent.name.clone());
        let origin = ForkOrigin::session(&scope.session_id, parent.seq);
        let setup = SessionSetup {
            profile: Some(profile),
            env: Some(scope.env.clone()),
            fork_of: request.fork.then_some(origin),
            in_worktree,
            first_entries: vec![first_prompt(request, agent, &parent, &turn)],
            ..SessionSetup::new(id.clone())
        };
        // The call must be on disk before its child is, and a fork copies only committed events.
        scope.journal.sync().await?;
        let child = self.creator.create(created, setup).await?;
        tracing::debug!(child = %id, agent = %agent.name, in_worktree, "started a subagent");

        // The result of a background call carries this event instead.
        if !request.background {
            scope.append(AgentStarted::new(&id, &call.id, name, &agent.name, false));
        }
        Ok(child.journal.read(|state| state.summary(&id)))
    }

    /// Refuses a new subagent that would break a limit of the `agents` settings. Returns the depth
    /// that the subagent would have, which is 1 for a child of the root.
    async fn check_limits(&self, scope: &Scope) -> Result<u32, ToolError> {
        let limits = &scope.config.settings.agents;
        let refuse = |why: &str, setting: &str, advice: &str| {
            let text = format!("No subagent was started: {why} (agents.{setting}). {advice}");
            Err(ToolError(text))
        };

        let ancestors = tree::chain_to_root(&self.sessions, Some(scope.session_id.clone())).await?;
        let depth = ancestors.len() as u32;
        let Some(root) = ancestors.last().filter(|_| depth <= limits.max_depth) else {
            let why = "this is the deepest level allowed";
            return refuse(why, "max_depth", "Do the work yourself.");
        };

        let root = self.sessions.open(&root.session_id).await?;
        let prompted_at = root.journal.read(|state| state.prompted_at);
        let all = tree::descendants(self.sessions.store(), &root.id).await?;
        let for_this_request = all.iter().filter(|agent| agent.created_at >= prompted_at);
        if for_this_request.count() as u32 >= limits.max_total {
            let why = format!("{} were started for this request", limits.max_total);
            return refuse(&why, "max_total", "Do the work yourself.");
        }
        let running = all
            .iter()
            .filter(|agent| agent.status != SessionStatus::Idle);
        if running.count() as u32 >= limits.max_running {
            let why = format!("{} are at work", limits.max_running);
            let advice = "Wait for one to end, or do the work yourself.";
            return refuse(&why, "max_running", advice);
        }
        Ok(depth)
    }
}

/// The ids of a call's subagent and of its first turn. They are derived from the call, so that a
/// call that is repeated after a crash cannot start a second subagent.
pub(super) fn child_ids(parent: &SessionId, call: &CallId) -> (SessionId, TurnId) {
    let id = SessionId::from(&blob_name(format!("{parent} {call}").as_bytes())[..16]);
    let turn = TurnId::from(&blob_name(id.as_str().as_bytes())[..16]);
    (id, turn)
}

/// The definition of the named kind of agent, or of the general kind if none is named.
pub(super) fn find_agent<'a>(
    agents: &'a Agents,
    name: Option<&str>,
) -> Result<&'a Agent, ToolError> {
    let name = name.filter(|name| !name.is_empty()).unwrap_or(GENERAL);
    agents.get(name).ok_or_else(|| {
        let names: Vec<&str> = agents.agents.iter().map(|agent| &*agent.name).collect();
        ToolError(format!(
            "There is no kind of agent named {name:?}. Use one of: {}.",
            names.join(", ")
        ))
    })
}

/// The name that the request asks for, or else the kind of agent with the first free number.
fn choose_name(
    request: &SubagentRequest,
    agent: &Agent,
    siblings: &[Summary],
) -> Result<String, ToolError> {
    // `send_message` takes "parent" to mean the parent.
    let is_taken = |name: &str| {
        let has_name = |sibling: &Summary| sibling.name.as_deref() == Some(name);
        name == "parent" || siblings.iter().any(has_name)
    };
    let name = headline(request.name.as_deref().unwrap_or_default(), MAX_NAME_BYTES);
    if name.is_empty() {
        let numbers = 1..=siblings.len() + 1;
        let mut numbered = numbers.map(|number| format!("{}-{number}", agent.name));
        return Ok(numbered.find(|name| !is_taken(name)).unwrap_or_default());
    }
    if is_taken(&name) {
        return Err(ToolError(format!(
            "The name {name:?} is taken. Pick another, or use send_message to give that subagent \
             more work."
        )));
    }
    Ok(name)
}

/// The model that the settings give this kind of agent, else the model of its definition, else the
/// parent's model. A fork always keeps the parent's model, whose cache holds the conversation.
fn choose_model(
    request: &SubagentRequest,
    agent: &Agent,
    parent: &State,
    scope: &Scope,
) -> Option<String> {
    let configured = &scope.config.settings.agents.models;
    // A definition names an alias that the settings resolve, or a whole `provider/model`.
    let resolve = |model: &String| {
        let whole_name = model.contains('/').then_some(model);
        configured.get(model).or(whole_name).cloned()
    };
    let of_skill = request.model.as_ref().and_then(resolve);
    let of_kind = configured.get(&agent.name).cloned();
    let of_agent = agent.model.as_ref().and_then(resolve);
    if !request.fork
        && let Some(model) = of_skill.or(of_kind).or(of_agent)
    {
        return Some(model);
    }
    let selected = parent.conversation.selected.as_ref()?;
    Some(selected.model.clone())
}

/// The entry that queues the subagent's task.
fn first_prompt(request: &SubagentRequest, agent: &Agent, parent: &State, turn: &TurnId) -> Entry {
    // The allow rules of the parent's turn hold for the child's first turn.
    let allow = parent.turn.as_ref().map(|turn| turn.allow.clone());
    let prompt = PromptQueued::new(MessageId::generate(), &request.task, Delivery::Queue)
        .allow(allow.unwrap_or_default());
    let task = &request.task;
    let sent = if request.fork {
        // A fork keeps its parent's system text, so it learns its role from the prompt.
        let role = &agent.prompt;
        Some(format!(
            "You are now a subagent that was forked from this conversation.\n{role}\n\n{task}"
        ))
    } else if *parent.current_folder() != parent.cwd {
        let folder = shown(parent.current_folder(), &parent.cwd);
        Some(format!(
            "{task}\n\n[The task's author has changed to the folder `{}`, so relative paths in the \
             task may start there. You start in the working folder. Report absolute paths.]",
            folder.display()
        ))
    } else {
        None
    };
    Entry::in_turn(turn, prompt).with(Detail {
        sent,
        ..Detail::default()
    })
}

/// A child's profile, which has only the rights that both the parent and the definition grant.
fn child_profile(parent: &State, agent: &Agent) -> Profile {
    let unattended = parent.is_unattended();
    let deny = [parent.deny_rules().as_slice(), &agent.deny].concat();
    let inherited_hooks = [parent.profile.inherited_hooks.clone(), parent.hook_files()].concat();
    let parent = &parent.profile;
    let tools = match (&parent.tools, &agent.tools) {
        (Some(_), Some(defined)) => {
            let permitted = defined.iter().filter(|tool| parent.permits(tool));
            Some(permitted.cloned().collect())
        }
        (inherited, defined) => inherited.clone().or(defined.clone()),
    };
    Profile {
        without_undo: false,
        prompt: agent.prompt.clone(),
        tools,
        without_tools: [parent.without_tools.as_slice(), &agent.without_tools].concat(),
        allow: parent.allow.clone(),
        deny,
        hooks: agent.hook_file(),
        inherited_hooks,
        unattended,
        confined: parent.confined,
        max_steps: agent.max_steps,
        awaited_turn: None,
        run: parent.run.clone(),
    }
}

fn may_write(mode: PermissionMode, profile: &Profile) -> bool {
    let writers = ["write_file", "edit_file", "edit_notebook", "apply_patch"];
    mode != PermissionMode::Plan && writers.iter().any(|tool| profile.permits(tool))
}

/// Whether the reply that made this call also starts another subagent that may write.
fn starts_another_writer(parent: &State, call: &Call, agents: &Agents) -> bool {
    let is_writer = |agent: &Agent| {
        let mode = agent.mode.unwrap_or(parent.mode);
        may_write(mode, &child_profile(parent, agent))
    };
    let calls = parent.turn.iter().flat_map(|turn| &turn.calls);
    calls
        .filter(|open| open.call.id != call.id && open.call.name == "run_subagent")
        .filter_map(|open| find_agent(agents, open.call.arguments["agent"].as_str()).ok())
        .any(is_writer)
}

/// Whether a subagent is at work and may be changing files.
fn is_writing(sibling: &Summary) -> bool {
    sibling.status != SessionStatus::Idle
        && sibling.permission_mode != PermissionMode::Plan
        && sibling.agent.as_deref() != Some(VERIFIER)
}
