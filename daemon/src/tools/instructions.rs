//! Sends the model the instruction files (such as `AGENTS.md`) of a subfolder, when a call first
//! touches a file in that folder, and the rules that name a file when a call first touches it.

use agentd_core::{Detail, Entry, State};
use agentd_policy::Access;
use agentd_protocol::id::MessageId;
use agentd_protocol::message::{NoticeKind, NoticeQueued};

use super::Scope;
use super::excerpt::Keep;
use crate::extensions::instructions::{Instructions, Reader};

/// Loads the instruction files that govern these accesses and that the model has not been sent.
pub(super) async fn load_for(accesses: &[Access], scope: &Scope) -> Vec<Instructions> {
    let mut paths = Vec::new();
    for access in accesses {
        let (Access::Read(path) | Access::Write(path)) = access else {
            continue;
        };
        paths.push(scope.policy.view().in_worktree(path).into_owned());
    }
    if paths.is_empty() {
        return Vec::new();
    }

    let already_sent = scope
        .journal
        .read(|state| state.conversation.instructions.clone());
    let mut reader = Reader::new(scope.config.clone(), scope.policy.clone(), already_sent);
    let cwd = scope.cwd.clone();
    let read = move || {
        paths
            .iter()
            .flat_map(|path| reader.for_file(path, &cwd))
            .collect()
    };
    let files = tokio::task::spawn_blocking(read).await.unwrap_or_default();
    fit(files, scope.budget, scope)
}

/// Cuts the files to `max_bytes` together, and warns the user of all that the model is not shown.
/// The longest files give way, so that one of them cannot crowd out the others.
pub(crate) fn fit(
    mut files: Vec<Instructions>,
    mut max_bytes: usize,
    scope: &Scope,
) -> Vec<Instructions> {
    let mut shortest_first: Vec<_> = files.iter_mut().collect();
    shortest_first.sort_by_key(|file| file.text.len());
    let count = shortest_first.len();
    for (index, file) in shortest_first.into_iter().enumerate() {
        if let Some(warning) = file.warning.take() {
            scope.warn_of_cut(warning);
        }
        let share = max_bytes / (count - index);
        max_bytes -= share.min(file.text.len());
        let name = scope.policy.view().seen(&file.path).display().to_string();
        file.text = scope.excerpt_of(&name, &file.text, Keep::Start, share);
    }
    files
}

/// Returns the log entry that sends these files to the model. It leaves out the files that a
/// parallel call has sent since they were loaded.
pub(super) fn notice(mut files: Vec<Instructions>, state: &State) -> Option<Entry> {
    files.retain(|file| !state.conversation.instructions.contains(&file.path));
    let (text, instructions) = Instructions::render(files)?;

    let notice = NoticeQueued::new(MessageId::generate(), NoticeKind::Context, text);
    let detail = Detail {
        instructions,
        ..Detail::default()
    };
    Some(Entry::new(notice).with(detail))
}
