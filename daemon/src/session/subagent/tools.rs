//! The tools with which a model starts subagents, writes to them, watches them, stops them and
//! merges their work.

use std::sync::{Arc, LazyLock};

use agentd_policy::Access;
use agentd_protocol::Paths;
use agentd_protocol::session::{Session as Summary, SessionStatus};
use agentd_protocol::tool::ToolKind;
use agentd_store::Store;
use agentd_text::headline;
use agentd_workspace::worktree;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::report::merge;
use super::spawn::find_agent;
use super::{Spawner, SubagentRequest};
use crate::context::{ContextProvider, Passage};
use crate::extensions::agents::Agents;
use crate::session::inbox::AgentNotice;
use crate::session::{Control, Inbox, Worktrees, tree};
use crate::tools::excerpt::Keep;
use crate::tools::{
    Call, Effect, Exposure, Intent, NoArguments, Output, Scope, Spec, Subject, Tool, ToolError,
    parse,
};

/// How much of an agent's description the system text shows.
const MAX_DESCRIPTION_BYTES: usize = 240;

/// The tool `run_subagent`.
pub(crate) struct RunSubagent(pub(crate) Spawner);

static RUN_SUBAGENT: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<SubagentRequest>(
        "run_subagent",
        "Hand a task to a subagent, and get its report. It sees only the task, or with fork this \
         whole conversation. Several in one reply run in parallel, writers in worktrees of their \
         own.",
        Exposure::Core,
        Effect::Delegates,
    )
    .labelled(ToolKind::Delegate, Subject::Argument("task"))
});

#[async_trait]
impl Tool for RunSubagent {
    fn spec(&self) -> &Spec {
        &RUN_SUBAGENT
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let request: SubagentRequest = parse(arguments)?;
        if request.task.trim().is_empty() {
            return Err("The task is empty. Say all that the subagent needs to know.".into());
        }
        let agents = Agents::load(&self.0.paths, &scope.config).await;
        let name = find_agent(&agents, request.agent.as_deref())?.name.clone();
        Ok(Intent {
            title: format!("Start a {name} subagent"),
            accesses: vec![Access::Named {
                kind: "Agent",
                name,
            }],
            preview: request.task,
            choices: None,
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        self.0.run(parse(arguments)?, call).await
    }
}

/// The tool `send_message`.
pub(crate) struct SendMessage {
    pub(crate) store: Store,
    pub(crate) inbox: Inbox,
}

#[derive(Deserialize, JsonSchema)]
struct MessageArguments {
    to: String,
    #[schemars(length(min = 1, max = 50_000))]
    text: String,
}

static SEND_MESSAGE: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<MessageArguments>(
        "send_message",
        "Send a message to one of your subagents by name, or to \"parent\". It resumes one that \
         has ended.",
        Exposure::OnDemand,
        Effect::Records,
    )
    .labelled(ToolKind::Delegate, Subject::Argument("to"))
});

#[async_trait]
impl Tool for SendMessage {
    fn spec(&self) -> &Spec {
        &SEND_MESSAGE
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let MessageArguments { to, text } = parse(arguments)?;
        let scope = &call.scope;
        let (receiver, sender) = match scope.journal.read(|state| state.parent.clone()) {
            Some(parent) if to == "parent" => {
                let name = scope.journal.read(|state| state.name.clone());
                (parent, format!("subagent {:?}", name.unwrap_or_default()))
            }
            _ => {
                let child = find_child(&self.store, scope, &to).await?;
                (child.session_id, "your parent".to_owned())
            }
        };
        let notice = AgentNotice {
            text: format!("Message from {sender}:\n{text}"),
            wakes: true,
            events: Vec::new(),
        };

        // The call must be on disk before its effect, or after a crash the model would send the
        // message again under another id.
        scope.journal.sync().await?;
        let key = format!("{} {}", scope.session_id, call.id);
        self.inbox.post(&receiver, &key, notice, scope).await?;
        Ok(Output::text("Sent."))
    }
}

/// The tool `subagent_status`.
pub(crate) struct SubagentStatus(pub(crate) Store);

static SUBAGENT_STATUS: LazyLock<Spec> = LazyLock::new(|| {
    Spec::new::<NoArguments>(
        "subagent_status",
        "List your subagents, and where each stands.",
        Exposure::OnDemand,
        Effect::Reads,
    )
    .labelled(ToolKind::Delegate, Subject::None)
});

#[async_trait]
impl Tool for SubagentStatus {
    fn spec(&self) -> &Spec {
        &SUBAGENT_STATUS
    }

    async fn run(&self, _: &Value, call: &Call) -> Result<Output, ToolError> {
        let children = tree::children(&self.0, &call.scope.session_id).await?;
        if children.is_empty() {
            return Ok(Output::text("You have no subagents."));
        }
        let lines: Vec<String> = children.iter().map(status_line).collect();
        Ok(Output::text(lines.join("\n")))
    }
}

fn status_line(child: &Summary) -> String {
    let status = match (child.status, child.last_turn) {
        (SessionStatus::Idle, Some(ended)) => ended.as_str(),
        (SessionStatus::Waiting, _) => "waiting for the user",
        (status, _) => status.as_str(),
    };
    let name = child.name.as_deref().unwrap_or_default();
    format!("{name}: {status}. {}", child.title)
}

/// The tool `stop_subagent`.
pub(crate) struct StopSubagent {
    pub(crate) store: Store,
    pub(crate) control: Control,
}

static STOP_SUBAGENT: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Stop a subagent and all below it.";
    spec_taking_name("stop_subagent", description, Effect::Records)
        .labelled(ToolKind::Delegate, Subject::Argument("name"))
});

#[async_trait]
impl Tool for StopSubagent {
    fn spec(&self) -> &Spec {
        &STOP_SUBAGENT
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let NameArguments { name } = parse(arguments)?;
        let child = find_child(&self.store, &call.scope, &name).await?;
        self.control.stop_subagent(&child.session_id).await?;
        Ok(Output::text("Stopped."))
    }
}

/// The tool `merge_subagent`.
pub(crate) struct MergeSubagent {
    pub(crate) store: Store,
    pub(crate) worktrees: Worktrees,
}

static MERGE_SUBAGENT: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Bring a subagent's changes from its worktree into your folder. A conflict \
                       changes nothing.";
    spec_taking_name("merge_subagent", description, Effect::Changes)
        .labelled(ToolKind::Edit, Subject::Argument("name"))
});

#[async_trait]
impl Tool for MergeSubagent {
    fn spec(&self) -> &Spec {
        &MERGE_SUBAGENT
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let NameArguments { name } = parse(arguments)?;
        let child = find_child(&self.store, scope, &name).await?;
        let Some(worktree) = &child.worktree else {
            return Err("It worked in your own folder, so there is nothing to merge.".into());
        };
        let paths = worktree::unapplied(worktree, &child.title).await?;
        let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let diff = worktree::unapplied_diff(worktree).await?;
        let targets = paths.iter().map(|path| worktree.origin.join(path));
        Ok(Intent {
            title: format!("Merge the changes on branch {}", worktree.branch),
            preview: format!("{}\n\n{diff}", names.join("\n")),
            accesses: targets.map(Access::Write).collect(),
            choices: None,
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let NameArguments { name } = parse(arguments)?;
        let child = find_child(&self.store, &call.scope, &name).await?;
        Ok(merge(&self.worktrees, &child).await?)
    }
}

/// Lists the kinds of agent in the system text of each session that may start subagents.
pub(crate) struct AgentKinds(pub(crate) Arc<Paths>);

#[async_trait]
impl ContextProvider for AgentKinds {
    async fn section(&self, scope: &Scope, bytes: usize) -> Option<(String, Passage)> {
        let may_delegate = scope
            .journal
            .read(|state| state.profile.permits("run_subagent"));
        if !may_delegate {
            return None;
        }
        let agents = Agents::load(&self.0, &scope.config).await;
        let mut list = String::new();
        for agent in agents.agents.iter() {
            let description = headline(&agent.description, MAX_DESCRIPTION_BYTES);
            list += &format!("\n- {}: {description}", agent.name);
        }
        let list = scope.excerpt_of("The list of agents", &list, Keep::Start, bytes);
        let text = format!("Kinds of agent for run_subagent:{list}");
        Some(("subagents".to_owned(), text.into()))
    }
}

#[derive(Deserialize, JsonSchema)]
struct NameArguments {
    name: String,
}

/// The spec of a tool whose only argument is the name of a subagent.
fn spec_taking_name(tool: &str, description: &str, effect: Effect) -> Spec {
    Spec::new::<NameArguments>(tool, description, Exposure::OnDemand, effect)
}

/// Finds one of the session's own subagents by its name or its id.
async fn find_child(store: &Store, scope: &Scope, name: &str) -> Result<Summary, ToolError> {
    let mut children = tree::children(store, &scope.session_id).await?;
    let is_named =
        |child: &Summary| child.name.as_deref() == Some(name) || child.session_id.as_str() == name;
    if let Some(index) = children.iter().position(is_named) {
        return Ok(children.swap_remove(index));
    }
    let names: Vec<&str> = children
        .iter()
        .filter_map(|child| child.name.as_deref())
        .collect();
    Err(ToolError(format!(
        "You have no subagent named {name}. Yours are: {names:?}."
    )))
}
