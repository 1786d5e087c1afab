//! `agentctl memory`: lists and edits the facts that the agent keeps between sessions.

use agentd_protocol::instruction::{InstructionFiles, InstructionList};
use agentd_protocol::memory::{
    Memories, Memory, MemoryAdd, MemoryEdit, MemoryForget, MemoryKind, MemoryList, MemoryScope,
};
use anyhow::Result;

use crate::choices::one_of;
use crate::ctl::{Ctl, env, key};
use crate::output::{Line, Table, human};

/// See and change what the agent remembers between sessions
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List or search your memories and this project's
    List {
        /// List only the memories that share a word with this query, the most relevant first
        query: Vec<String>,
    },
    /// List the instruction files, such as AGENTS.md, that the model is given here
    Files,
    /// Save a fact
    Add {
        /// The fact to save. It should be one fact that will stay true
        #[arg(required = true)]
        text: Vec<String>,
        /// Set the memory's kind. User and feedback memories are in every request; the others are
        /// included when they are relevant to the prompt
        #[arg(long, default_value = "project")]
        #[arg(value_parser = one_of::<MemoryKind>(MemoryKind::NAMES))]
        kind: MemoryKind,
        /// Choose where the memory applies [default: user for the kind user, otherwise project]
        #[arg(long, value_parser = one_of::<MemoryScope>(MemoryScope::NAMES))]
        scope: Option<MemoryScope>,
        /// Give the memory only to this kind of subagent
        #[arg(long, value_name = "KIND")]
        agent: Option<String>,
    },
    /// Change a memory's text or kind
    Edit {
        /// The memory's id, from `memory list`
        id: String,
        /// The memory's new text
        #[arg(required_unless_present = "kind")]
        text: Vec<String>,
        /// Change the memory to this kind
        #[arg(long, value_parser = one_of::<MemoryKind>(MemoryKind::NAMES))]
        kind: Option<MemoryKind>,
    },
    /// Delete a memory
    Forget {
        /// The memory's id, from `memory list`
        id: String,
    },
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::List { query } => {
            let params = MemoryList::new(&ctl.cwd).query(join_if_any(&query));
            ctl.print(&params, print_memories).await
        }
        Verb::Files => {
            let params = InstructionList::new(&ctl.cwd).session_id(ctl.own_session().cloned());
            ctl.print(&params, print_files).await
        }
        Verb::Add {
            text,
            kind,
            scope,
            agent,
        } => {
            let params = MemoryAdd::new(&ctl.cwd, text.join(" "))
                .kind(kind)
                .scope(scope)
                .agent(agent)
                .env(env())
                .idempotency_key(key());
            ctl.print(&params, print_saved).await
        }
        Verb::Edit { id, text, kind } => {
            let params = MemoryEdit::new(&ctl.cwd, id)
                .text(join_if_any(&text))
                .kind(kind)
                .env(env());
            ctl.print(&params, print_saved).await
        }
        Verb::Forget { id } => {
            let params = MemoryForget::new(&ctl.cwd, id);
            ctl.print(&params, |_| say!("Forgotten.")).await
        }
    }
}

fn join_if_any(words: &[String]) -> Option<String> {
    if words.is_empty() {
        None
    } else {
        Some(words.join(" "))
    }
}

fn print_saved(memory: &Memory) {
    say!("Saved as {}.", human::id(memory.memory_id.as_str()));
    if !matches!(memory.kind, MemoryKind::User | MemoryKind::Feedback) {
        note!(
            "The model sees this memory when a prompt shares words with it. With --kind feedback, \
             the model always sees it."
        );
    }
}

fn print_files(list: &InstructionFiles) {
    if list.files.is_empty() {
        note!("No instruction files. The model would read AGENTS.md.");
    }
    for file in &list.files {
        let size = format!("  {} bytes", human::amount(file.bytes));
        Line::from(human::path(&file.file)).dim(size).say();
        if let Some(warning) = &file.warning {
            warn!("{warning}");
        }
    }
}

fn print_memories(list: &Memories) {
    let mut table = Table::new(["id", "kind", "scope", "saved", "text"]);
    for memory in &list.memories {
        let scope = match &memory.agent {
            Some(agent) => format!("agent {agent}"),
            None => memory.scope.to_string(),
        };
        table.row([
            human::id(memory.memory_id.as_str()).into(),
            memory.kind.as_str().into(),
            scope.into(),
            human::ago(memory.updated_at).into(),
            memory.text.as_str().into(),
        ]);
    }
    table.print_or("No memories. `agentctl memory add TEXT` saves one.");
}
