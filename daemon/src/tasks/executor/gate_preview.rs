//! The text that a gate shows: the action, its consequence, and all that a push would take along.
//!
//! An approval stores a digest of this text, so a change to its wording makes open runs ask again.

use agentd_core::blob_name;
use agentd_core::tasks::briefing::file_list;
use agentd_core::tasks::known_proof;
use agentd_protocol::turn::Verdict;
use agentd_text::headline;
use agentd_workspace::Repository;
use agentd_workspace::diff::without_binary_data;

use super::CurrentAttempt;
use crate::tools::MAX_PREVIEW_BYTES;
use crate::workflows::indented;

/// What a gate shows.
pub(super) struct Preview {
    pub(super) text: String,
    /// Stands for the text, and for the content of the binary files that the text only names.
    pub(super) digest: String,
}

/// Fails if there is too much to show, so that nobody approves what they could not read.
pub(super) async fn write(
    attempt: &CurrentAttempt,
    consequence: &str,
    action: &str,
) -> anyhow::Result<Preview> {
    let mut parts = vec![consequence.trim().to_owned(), action.to_owned()];
    let mut changes = String::new();
    if let (Some(run_base), Some(tip)) = (&attempt.run.spec.base, &attempt.state.base) {
        let repository = Repository(attempt.run.spec.cwd.clone());
        let (from, whose) = match repository.below_uncommitted_work(run_base).await? {
            Some(head) => (head, "Your uncommitted work and the run's changes"),
            None => (run_base.clone(), "The run's changes"),
        };
        parts.extend(unpushed_commits(&repository, &from).await?);
        changes = diff(&repository, &from, tip, whose).await?;
    }
    let with_changes = |changes: &str| {
        let all = parts.iter().map(String::as_str).chain([changes]);
        let filled: Vec<&str> = all.filter(|part| !part.is_empty()).collect();
        filled.join("\n\n")
    };

    let text = with_changes(&without_binary_data(&changes));
    anyhow::ensure!(
        text.len() <= MAX_PREVIEW_BYTES,
        "the changes are too large to show for approval (over {} MiB); read them with `agentctl \
         task diff`, and take them with `agentctl task apply`",
        MAX_PREVIEW_BYTES >> 20
    );
    let digest = blob_name(with_changes(&changes).as_bytes());
    Ok(Preview { text, digest })
}

/// Says how the run's checks do on the commit that the gate shows. This is no part of the digest.
pub(super) fn checks(attempt: &CurrentAttempt) -> Option<String> {
    let commit = attempt.state.base.as_ref()?;
    let proof = attempt
        .graph
        .read(|graph| known_proof(graph, &graph.runs[&attempt.run.run_id], commit))?;

    let mut lines = Vec::new();
    for check in &proof.checks {
        let outcome = match (check.after, check.with_originals) {
            (Some(Verdict::Pass), Some(Verdict::Fail)) => "NEEDS REVIEW",
            (Some(Verdict::Pass), _) => "passes",
            _ if check.before == Some(Verdict::Fail) => "FAILS, as it did before",
            _ => "FAILS",
        };
        lines.push(format!("{outcome}: {}", headline(&check.spec.command, 200)));
    }
    for flag in proof.flags.iter().filter(|flag| !flag.paths.is_empty()) {
        let files = file_list(&flag.paths);
        lines.push(format!(
            "A check passes only because an agent changed {files}."
        ));
    }
    lines.extend(
        proof
            .obstacle
            .map(|why| format!("They could not run: {why}")),
    );
    (!lines.is_empty())
        .then(|| format!("The checks of this work:\n{}", indented(&lines.join("\n"))))
}

async fn unpushed_commits(repository: &Repository, tip: &str) -> anyhow::Result<Option<String>> {
    if repository.git(["remote"]).await?.is_empty() {
        return Ok(None);
    }
    let log = [
        "log",
        "--no-show-signature",
        "--max-count=20",
        "--format=%h %s",
    ];
    let commits = repository
        .git(log.into_iter().chain([tip, "--not", "--remotes", "--"]))
        .await?;
    if commits.is_empty() {
        return Ok(None);
    }
    let commits = indented(&commits);
    Ok(Some(format!(
        "The latest commits below the run that no remote has:\n{commits}"
    )))
}

async fn diff(
    repository: &Repository,
    from: &str,
    to: &str,
    whose: &str,
) -> anyhow::Result<String> {
    let diff = repository.patch(from, to).await?;
    if diff.is_empty() {
        return Ok("The run has changed no file.".to_owned());
    }
    Ok(format!("{whose}:\n{diff}"))
}
