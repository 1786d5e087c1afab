//! Puts into words all that a push would send, or why it is refused. No list here is ever cut.

use std::path::Path;

use agentd_config::Config;
use agentd_core::tasks::{Graph, RunState};
use agentd_protocol::id::CommitId;
use agentd_protocol::publish::{PlannedPush, PushedRef};
use agentd_text::head;
use agentd_workspace::Repository;
use agentd_workspace::push::{self, Commit, File, FileFate, Objection, Outgoing};
use anyhow::Result;

use super::pushes::known_secrets;
use crate::tasks::executor::CurrentAttempt;
use crate::workflows::indented;

/// The text of a gate whose command pushes. The diffs are left out if they do not fit `room`.
pub(in crate::tasks) async fn of_pushes(attempt: &CurrentAttempt, room: usize) -> Result<String> {
    let mut parts = Vec::new();
    let mut all: Vec<(&PlannedPush, Outgoing)> = Vec::new();
    for push in &attempt.state.pushes {
        let outgoing = Outgoing::of(push).await?;
        let refs: Vec<String> = push.refs.iter().map(ref_line).collect();
        parts.push(if refs.is_empty() {
            format!("The push changes nothing on {}.", push.address)
        } else {
            let refs = indented(&refs.join("\n"));
            let lists = lists(attempt, &outgoing).await?;
            format!("The push to {}:\n{refs}\n\n{lists}", push.address)
        });
        let is_new = all.iter().all(|(_, other)| other.ids() != outgoing.ids());
        if is_new && !outgoing.commits.is_empty() {
            all.push((push, outgoing));
        }
    }

    for (push, outgoing) in &all {
        let used: usize = parts.iter().map(|part| part.len() + 2).sum();
        parts.push(match outgoing.patches(room.saturating_sub(used)).await? {
            Some(patches) => patches,
            None => format!(
                "The diffs are too large to show. `git log -p --cc {}` prints them.",
                range(push)
            ),
        });
    }
    Ok(parts.join("\n\n"))
}

/// The lists for a gate after which a push may come that no text shows, as from a script.
pub(in crate::tasks) async fn of_possible_push(
    attempt: &CurrentAttempt,
    config: &Config,
    room: usize,
) -> Result<Option<String>> {
    let repository = Repository(attempt.run.spec.cwd.clone());
    let Some(commit) = &attempt.state.base else {
        return Ok(None);
    };
    if repository.git(["remote"]).await?.is_empty() {
        return Ok(None);
    }
    let push = push::by_tracking_refs(&repository, commit).await?;
    let outgoing = Outgoing::of(&push).await?;
    if outgoing.commits.is_empty() {
        return Ok(None);
    }

    let lists = lists(attempt, &outgoing).await?;
    if lists.len() > room {
        return Ok(Some(format!(
            "No remote has the commits that `git log {}` lists, which are too many to show.",
            range(&push)
        )));
    }
    let mut text = format!("If this work is pushed, to judge by your last fetch:\n\n{lists}");
    let secrets = known_secrets(attempt, config).await;
    let objections = outgoing.objections(&secrets).await?;
    if !objections.is_empty() {
        text = format!("DO NOT PUSH this work: {}.\n\n{text}", causes(&objections));
    }
    Ok(Some(text))
}

/// The reason for which a step with such a push is blocked.
pub(super) fn refusal(attempt: &CurrentAttempt, objections: &[Objection]) -> String {
    let is_snapshot = |it: &Objection| matches!(it, Objection::UncommittedWork(_));
    let is_of_tasks =
        attempt.run.spec.workflow.as_deref() == Some(agentd_protocol::publish::WORKFLOW);
    let advice = match (objections.iter().any(is_snapshot), is_of_tasks) {
        (true, true) => {
            "Commit those files or put them aside with `git stash -u`, and run `agentctl task rebase`"
        }
        (true, false) => "Commit those files, or start the run with --from HEAD",
        (false, _) => {
            "A later commit that removes a secret does not help: do the work again, or rewrite \
             those commits and push them yourself"
        }
    };
    format!("its push is refused: {}.\n{advice}.", causes(objections))
}

/// The run whose work ends in this commit. A run that publishes it has no evidence of its own.
pub(in crate::tasks) fn maker_of<'a>(graph: &'a Graph, commit: &CommitId) -> Option<&'a RunState> {
    let has_made = |state: &&RunState| {
        state.tip.as_ref() == Some(commit) && state.start.as_ref() != Some(commit)
    };
    graph.runs.values().find(has_made)
}

fn causes(objections: &[Objection]) -> String {
    let cause = |objection: &Objection| match objection {
        Objection::UncommittedWork(paths) => {
            let names: Vec<String> = paths.iter().map(|path| name(path)).collect();
            format!("it holds your uncommitted work in {}", names.join(", "))
        }
        Objection::SecretInFile { path, commit } => {
            format!(
                "{} has a known secret in commit {}",
                name(path),
                short(commit)
            )
        }
        Objection::SecretInMessage { id } => {
            format!("the message of {} has a known secret", short(id))
        }
    };
    Vec::from_iter(objections.iter().map(cause)).join("; ")
}

async fn lists(attempt: &CurrentAttempt, outgoing: &Outgoing) -> Result<String> {
    if outgoing.commits.is_empty() {
        return Ok("The remote has all of these commits already.".to_owned());
    }
    let commits: Vec<String> = outgoing.commits.iter().map(commit_line).collect();
    let files: Vec<String> = outgoing.files().await?.iter().map(file_line).collect();
    let mut text = format!(
        "Commits that the remote gains ({}):\n{}\n\nFiles in them ({}):\n{}",
        commits.len(),
        indented(&commits.join("\n")),
        files.len(),
        indented(&files.join("\n")),
    );
    let start = attempt.graph.read(|graph| {
        let commit = attempt.state.base.as_ref()?;
        maker_of(graph, commit)
            .unwrap_or(&graph.runs[&attempt.run.run_id])
            .start
            .clone()
    });
    if let Some(start) = start.filter(|start| outgoing.ids().contains(&start.to_string())) {
        let start = short(&start);
        text += &format!("\n\nCommit {start} and those below it are NOT the work of this run.");
    }
    Ok(text)
}

fn ref_line(pushed: &PushedRef) -> String {
    let name = &pushed.name;
    match pushed.object.as_deref().map(short) {
        None => format!("DELETES {name}"),
        Some(id) if pushed.overwrites => format!("OVERWRITES {name} with {id}"),
        Some(id) => format!("sets {name} to {id}"),
    }
}

fn commit_line(commit: &Commit) -> String {
    let kind = if commit.is_merge { ", a merge" } else { "" };
    let Commit {
        subject, author, ..
    } = commit;
    format!("{} {subject} ({author}{kind})", short(&commit.id))
}

fn file_line(file: &File) -> String {
    let fate = match file.fate {
        FileFate::Added => "added",
        FileFate::Changed => "changed",
        FileFate::Removed => "removed",
        FileFate::AddedAndRemoved => "added and removed again, and sent all the same",
        FileFate::ChangedAndRemoved => "changed and then removed, and sent all the same",
    };
    let kind = match file.lfs_bytes {
        Some(bytes) => format!("; {bytes} bytes go to Git LFS"),
        None if file.is_submodule => "; a submodule".to_owned(),
        None => String::new(),
    };
    format!("{} ({fate}{kind})", name(&file.path))
}

/// A file's name on one line.
fn name(path: &Path) -> String {
    match path.to_str() {
        Some(name) if !name.contains(char::is_control) => name.to_owned(),
        _ => format!("{path:?}"),
    }
}

/// The commits of a push, as arguments of `git log`.
fn range(push: &PlannedPush) -> String {
    let sent = push.refs.iter().filter_map(|it| it.object.as_deref());
    let mut words: Vec<String> = sent.map(|id| short(id).to_owned()).collect();
    words.extend(push.had.iter().map(|id| format!("^{}", short(id))));
    words.join(" ")
}

fn short(id: &str) -> &str {
    head(id, 12)
}
