//! The table of the interactive client's own `/commands`.

/// A `/command` that the client handles itself.
pub(super) struct BuiltIn {
    pub(super) name: &'static str,
    /// What `/help` and completion say of the command.
    pub(super) summary: &'static str,
    pub(super) action: Action,
}

/// What a [`BuiltIn`] does.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Help,
    Model,
    Effort,
    Mode,
    Plan,
    New,
    Resume,
    Compact,
    Rewind,
    Continue,
    Withdraw,
    Permissions,
    AddDir,
    Memory,
    Export,
    Quit,
    /// Sends this prompt, followed by the arguments.
    Prompt(&'static str),
    /// Runs this command of `agentctl` with the arguments.
    Agentctl(&'static str),
    /// Like `Agentctl`, but fails while there is no session.
    AgentctlOnSession(&'static str),
    /// Like `Agentctl`, but runs the subcommand `list` if there are no arguments.
    AgentctlOrList(&'static str),
}

/// In the order in which `/help` lists them.
pub(super) const BUILT_INS: &[BuiltIn] = &[
    BuiltIn {
        name: "help",
        summary: "list the commands and keys",
        action: Action::Help,
    },
    BuiltIn {
        name: "model",
        summary: "change the model",
        action: Action::Model,
    },
    BuiltIn {
        name: "effort",
        summary: "change how hard the model thinks",
        action: Action::Effort,
    },
    BuiltIn {
        name: "mode",
        summary: "change what runs without asking",
        action: Action::Mode,
    },
    BuiltIn {
        name: "permissions",
        summary: "list the permission rules; allow, ask, deny or remove changes them",
        action: Action::Permissions,
    },
    BuiltIn {
        name: "add-dir",
        summary: "add a folder to this session's workspace",
        action: Action::AddDir,
    },
    BuiltIn {
        name: "plan",
        summary: "switch to plan mode, and send what follows",
        action: Action::Plan,
    },
    BuiltIn {
        name: "new",
        summary: "start a new session; work in this one goes on",
        action: Action::New,
    },
    BuiltIn {
        name: "resume",
        summary: "switch to another session",
        action: Action::Resume,
    },
    BuiltIn {
        name: "compact",
        summary: "summarise the conversation, to make room",
        action: Action::Compact,
    },
    BuiltIn {
        name: "context",
        summary: "show what fills the model's window",
        action: Action::AgentctlOnSession("session context"),
    },
    BuiltIn {
        name: "cost",
        summary: "show this session's tokens and cost by model",
        action: Action::AgentctlOnSession("session cost"),
    },
    BuiltIn {
        name: "memory",
        summary: "list the instruction files and memories; add, edit or forget changes them",
        action: Action::Memory,
    },
    BuiltIn {
        name: "export",
        summary: "write the conversation to a file",
        action: Action::Export,
    },
    BuiltIn {
        name: "brief",
        summary: "say where the work stands",
        action: Action::AgentctlOnSession("session brief"),
    },
    BuiltIn {
        name: "diff",
        summary: "show what this session changed",
        action: Action::AgentctlOnSession("diff"),
    },
    BuiltIn {
        name: "undo",
        summary: "take back the last turn's changes to files",
        action: Action::AgentctlOnSession("undo"),
    },
    BuiltIn {
        name: "rewind",
        summary: "go back to before a prompt: the conversation, the files or both",
        action: Action::Rewind,
    },
    BuiltIn {
        name: "review",
        summary: "review the uncommitted changes, or what you name",
        action: Action::Prompt(include_str!("../prompts/review.md")),
    },
    BuiltIn {
        name: "init",
        summary: "draft an AGENTS.md for this project",
        action: Action::Prompt(include_str!("../prompts/init.md")),
    },
    BuiltIn {
        name: "mcp",
        summary: "list the MCP servers",
        action: Action::AgentctlOrList("mcp"),
    },
    BuiltIn {
        name: "agents",
        summary: "list the subagents",
        action: Action::AgentctlOrList("agent"),
    },
    BuiltIn {
        name: "jobs",
        summary: "list the background commands",
        action: Action::AgentctlOrList("job"),
    },
    BuiltIn {
        name: "tasks",
        summary: "list the project's tasks, or run a command of `agentctl task`, such as report",
        action: Action::AgentctlOrList("task"),
    },
    BuiltIn {
        name: "doctor",
        summary: "check the settings, the model and the sandbox",
        action: Action::Agentctl("doctor"),
    },
    BuiltIn {
        name: "continue",
        summary: "let a paused turn go on, with a new budget in dollars if you give one",
        action: Action::Continue,
    },
    BuiltIn {
        name: "withdraw",
        summary: "take the last queued prompt back into the editor",
        action: Action::Withdraw,
    },
    BuiltIn {
        name: "quit",
        summary: "leave; work under way goes on",
        action: Action::Quit,
    },
];

/// Before a built-in command's name, this makes sure that no skill takes the command's place.
pub(super) const OWN_PREFIX: &str = "agentd:";

/// The commands that give way to a skill of their name, because users have had such skills since
/// before these commands existed.
pub(super) const GIVING_WAY: [&str; 5] = ["permissions", "add-dir", "memory", "export", "cost"];

/// Splits off the first word of a text. Neither part has blanks around it.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

/// Splits `/name arguments` into the action and its arguments, if the name is a built-in one.
pub(super) fn parse(text: &str) -> Option<(Action, &str)> {
    let (name, arguments) = first_word(text);
    let name = name.strip_prefix('/')?;
    let name = name.strip_prefix(OWN_PREFIX).unwrap_or(name);
    let name = match name {
        "exit" => "quit",
        "clear" => "new",
        name => name,
    };
    let command = BUILT_INS.iter().find(|command| command.name == name)?;
    Some((command.action, arguments))
}
