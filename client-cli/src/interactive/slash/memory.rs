//! `/memory`, which shows and changes the instruction files in use and the saved memories.

use std::path::{Path, PathBuf};

use agentd_protocol::config::WorkspaceStatus;
use agentd_protocol::instruction::{InstructionList, InstructionReload};
use agentd_protocol::memory::{Memory, MemoryList};
use anyhow::{Context, Result, ensure};

use super::table::first_word;
use super::{arguments, run_agentctl};
use crate::ctl::by_prefix;
use crate::interactive::app::App;
use crate::interactive::chat::Chat;
use crate::interactive::menu::Entry;
use crate::interactive::picker::{Picker, Purpose};
use crate::interactive::{Next, external_editor};
use crate::output::style::{BOLD, DIM};
use crate::output::{Line, human};

/// The instruction file that is offered where there is none yet.
const NEW_FILE: &str = "AGENTS.md";

/// `command` is the command's name as it was typed, with its slash.
pub(super) async fn run(app: &mut App<'_>, command: &str, arguments: &str) -> Result<Next> {
    let chat = &mut app.chat;
    match first_word(arguments) {
        ("", _) => show(chat, command).await?,
        ("edit", "") => app.picker = Some(edit_picker(chat, command).await?),
        ("edit", target) => return edit(app, command, target).await,
        ("forget", "") => app.picker = Some(forget_picker(chat, command).await?),
        ("add", text) => run_with_text(chat, &["add"], text).await?,
        _ => run_agentctl(chat, "memory", arguments).await?,
    }
    Ok(Next::Stay)
}

/// Opens an instruction file in the user's editor, and gives the session's model the new text.
pub(in crate::interactive) async fn edit_instructions(
    chat: &mut Chat<'_>,
    file: &Path,
) -> Result<()> {
    if let Some(folder) = file.parent() {
        tokio::fs::create_dir_all(folder).await?;
    }
    let before = tokio::fs::read(file).await.ok();
    // An editor may have saved the file, and then failed.
    let editing = external_editor::open(file).await;
    if tokio::fs::read(file).await.ok() == before {
        editing?;
        chat.transcript
            .remark(format!("{} is unchanged.", human::path(file)));
        return Ok(());
    }

    if let Some(id) = chat.session_id() {
        chat.ctl.call(&InstructionReload::new(id, file)).await?;
    }
    let name = human::path(file);
    chat.transcript
        .remark(format!("Saved {name}. The model gets it at its next step."));
    editing
}

async fn show(chat: &mut Chat<'_>, command: &str) -> Result<()> {
    for (heading, verb) in [("Instruction files", "files"), ("Memories", "list")] {
        chat.transcript.remark(Line::styled(BOLD, heading));
        run_agentctl(chat, "memory", verb).await?;
    }
    let hint = format!(
        "`{command} edit` picks a file or a memory, `{command} forget` picks a memory, and \
         `{command} add TEXT` saves one."
    );
    chat.transcript.remark(Line::styled(DIM, hint));
    Ok(())
}

/// `target` is a file, a memory's id, or an id with the memory's new text.
async fn edit(app: &mut App<'_>, command: &str, target: &str) -> Result<Next> {
    let chat = &mut app.chat;
    let typed = PathBuf::from(arguments::path(target).unwrap_or_default());
    let path = chat.ctl.within(&chat.cwd, None).path(&typed);
    let real = path.canonicalize().unwrap_or(path);
    if editable_files(chat).await?.contains(&real) {
        return Ok(Next::EditInstructions(real));
    }

    let (id, text) = first_word(target);
    let memory = by_prefix("memory", command, id, memories(chat).await?, |memory| {
        memory.memory_id.as_str()
    });
    let memory = memory.context("that is no instruction file in use")?;
    if text.is_empty() {
        let id = human::id(memory.memory_id.as_str());
        app.editor
            .set(&format!("{command} edit {id} {}", memory.text));
    } else {
        run_with_text(chat, &["edit", memory.memory_id.as_str()], text).await?;
    }
    Ok(Next::Stay)
}

/// Runs a verb of `agentctl memory` on a text as it was typed. A text that starts with an option
/// is split as a shell would split it.
async fn run_with_text(chat: &mut Chat<'_>, verb: &[&str], text: &str) -> Result<()> {
    if text.is_empty() || text.starts_with("--") {
        return run_agentctl(chat, &format!("memory {}", verb.join(" ")), text).await;
    }
    let text = arguments::unquoted(text);
    let words = [&["memory"], verb, &["--", &text]].concat();
    chat.run_agentctl(words.into_iter().map(str::to_owned).collect())
        .await
}

async fn edit_picker(chat: &Chat<'_>, command: &str) -> Result<Picker> {
    let mut entries = Vec::new();
    for file in editable_files(chat).await? {
        let label = human::path(file.strip_prefix(&chat.cwd).unwrap_or(&file));
        let detail = if file.exists() { "file" } else { "new file" };
        let quoted = shlex::try_quote(&file.to_string_lossy())?.into_owned();
        entries.push(Entry::new(
            label,
            detail,
            format!("{command} edit {quoted}"),
        ));
    }
    entries.extend(memory_entries(chat, &format!("{command} edit")).await?);
    Ok(Picker::new("Edit", entries, Purpose::RunCommand))
}

async fn forget_picker(chat: &Chat<'_>, command: &str) -> Result<Picker> {
    let entries = memory_entries(chat, &format!("{command} forget")).await?;
    ensure!(!entries.is_empty(), "there are no memories");
    Ok(Picker::new("Forget", entries, Purpose::RunCommand))
}

/// An entry for each memory, which runs `command` on that memory.
async fn memory_entries(chat: &Chat<'_>, command: &str) -> Result<Vec<Entry>> {
    let entry = |memory: Memory| {
        let run = format!("{command} {}", memory.memory_id);
        Entry::new(memory.text, format!("{} memory", memory.kind), run)
    };
    Ok(memories(chat).await?.into_iter().map(entry).collect())
}

async fn memories(chat: &Chat<'_>) -> Result<Vec<Memory>> {
    Ok(chat.ctl.list(&MemoryList::new(&chat.cwd)).await?.memories)
}

/// The instruction files in use, and the project's and the user's own even if they do not exist.
async fn editable_files(chat: &Chat<'_>) -> Result<Vec<PathBuf>> {
    let list = InstructionList::new(&chat.cwd).session_id(chat.session_id().cloned());
    let in_use = chat.ctl.list(&list).await?.files;
    let mut files: Vec<PathBuf> = in_use.into_iter().map(|file| file.file).collect();

    // A session in a worktree reads that worktree's files, and not those of the checkout.
    let worktree = match chat.session_id() {
        Some(id) => chat.ctl.session(Some(id.as_str())).await?.worktree,
        None => None,
    };
    let root = match worktree {
        Some(worktree) => worktree.path,
        None => chat.ctl.call(&WorkspaceStatus::new(&chat.cwd)).await?.root,
    };
    for folder in [&root, &chat.ctl.paths.config] {
        let file = folder.join(NEW_FILE);
        let file = file.canonicalize().unwrap_or(file);
        if !files.contains(&file) {
            files.push(file);
        }
    }
    Ok(files)
}
