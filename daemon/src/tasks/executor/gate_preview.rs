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
use crate::tasks::publishing::preview;
use crate::tools::MAX_PREVIEW_BYTES;
use crate::workflows::indented;

/// The rest of what an approval can show is for the warnings above the text.
pub(super) const MAX_TEXT_BYTES: usize = MAX_PREVIEW_BYTES - (64 << 10);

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
    let parts = [consequence.trim(), action];
    let mut changes = String::new();
    if !attempt.state.pushes.is_empty() {
        let used: usize = parts.iter().map(|part| part.len() + 2).sum();
        changes = preview::of_pushes(attempt, MAX_TEXT_BYTES.saturating_sub(used)).await?;
    } else if let (Some(run_base), Some(tip)) = (&attempt.run.spec.base, &attempt.state.base) {
        let repository = Repository(attempt.run.spec.cwd.clone());
        let (from, whose) = match repository.below_uncommitted_work(run_base).await? {
            Some(head) => (head, "Your uncommitted work and the run's changes"),
            None => (run_base.clone(), "The run's changes"),
        };
        changes = diff(&repository, &from, tip, whose).await?;
    }
    let with_changes = |changes: &str| {
        let all = parts.iter().copied().chain([changes]);
        let filled: Vec<&str> = all.filter(|part| !part.is_empty()).collect();
        filled.join("\n\n")
    };

    let text = with_changes(&without_binary_data(&changes));
    anyhow::ensure!(
        text.len() <= MAX_TEXT_BYTES,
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
    let proof = attempt.graph.read(|graph| {
        let own = known_proof(graph, &graph.runs[&attempt.run.run_id], commit);
        let of_maker = || known_proof(graph, preview::maker_of(graph, commit)?, commit);
        own.filter(|proof| !proof.checks.is_empty() || proof.obstacle.is_some())
            .or_else(of_maker)
    });
    let proof = proof.unwrap_or_default();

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
    if lines.is_empty() {
        let is_push = !attempt.state.pushes.is_empty();
        return is_push.then(|| "NO CHECK has run on this work.".to_owned());
    }
    let lines = indented(&lines.join("\n"));
    Some(format!("The checks of this work:\n{lines}"))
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
