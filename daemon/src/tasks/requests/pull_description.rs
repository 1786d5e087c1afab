//! A run's report as the description of its pull request. Others read it, so it has no path of
//! this machine and no output of a command.

use agentd_core::tasks::short_id;
use agentd_protocol::proof::{CheckResult, Flag, FlagCode};
use agentd_protocol::review::{Report, TaskReport};
use agentd_protocol::task::{TaskKind, TaskStatus, Verification};
use agentd_protocol::turn::Verdict;
use agentd_text::headline;

use super::workflow_report::{code_block, cost, duration, escaped};
use crate::workflows::as_text;

/// GitHub takes 65,536 characters. Past this size the remaining tasks are only counted.
const MAX_BYTES: usize = 40_000;
/// How many of a task's files are named. The pull request's own list has them all.
const MAX_FILES: usize = 12;

pub(super) fn title(report: &Report) -> String {
    let tasks = tasks(report);
    let first = tasks.first().map_or("", |it| it.task.spec.title.as_str());
    match (&report.run.spec.title, tasks.len()) {
        (Some(title), _) => title.clone(),
        (None, 0) => format!("Run {}", short_id(&report.run.run_id)),
        (None, 1) => first.to_owned(),
        (None, count) => format!("{}, and {} more", headline(first, 160), count - 1),
    }
}

pub(super) fn write(report: &Report) -> String {
    let run = &report.run;
    let mut text = match run.verification {
        Some(Verification::Passed) => "Every check passes on the last commit.\n",
        Some(Verification::NeedsReview) => "**This work needs review**, for the reasons below.\n",
        _ => "**This work is unverified**: no check proves all of it.\n",
    }
    .to_owned();
    text += &flags(&run.flags);
    if !report.checks.is_empty() {
        text += &format!("\n## Checks\n\n{}", checks(&report.checks));
    }

    text += "\n## Tasks\n";
    let tasks = tasks(report);
    for (index, task) in tasks.iter().enumerate() {
        if text.len() > MAX_BYTES {
            let more = tasks.len() - index;
            text += &format!("\nThe commits describe the other {more} tasks.\n");
            break;
        }
        text += &section(task);
    }
    for opinion in &report.opinions {
        if let Some(check) = &opinion.check {
            let verdict = check.verdict;
            text += &format!("\n## The plan's criteria\n\nA model's opinion: {verdict}.\n\n");
            for criterion in &opinion.criteria {
                text += &format!("- {}\n", escaped(criterion));
            }
        }
    }

    let millis = run.updated_at.unix_millis() - run.created_at.unix_millis();
    text + &format!(
        "\n---\nMade by agentd in run `{}`, which took {}. Cost: {}.",
        short_id(&run.run_id),
        duration(millis.max(0)),
        cost(&run.usage.unwrap_or_default())
    )
}

/// Most steps of a workflow say nothing about its work.
fn tasks(report: &Report) -> Vec<&TaskReport> {
    let is_of_note = |it: &&TaskReport| {
        let spec = &it.task.spec;
        let has_changed_files = !it.files.is_empty() && spec.kind != TaskKind::Commit;
        it.task.status == TaskStatus::Completed && (spec.step.is_none() || has_changed_files)
    };
    report.tasks.iter().filter(is_of_note).collect()
}

fn section(report: &TaskReport) -> String {
    let task = &report.task;
    let mut text = format!("\n### {}\n\n", escaped(&task.spec.title));
    if let Some(output) = task
        .output
        .as_ref()
        .filter(|_| task.spec.kind == TaskKind::Agent)
    {
        text += &format!("{}\n\n", escaped(&as_text(output)));
    }
    text += &format!("Verification: {}\n", task.verification);
    text += &flags(&task.flags);
    if let Some(review) = &report.review {
        let verdict = review.verdict;
        text += &format!("\nThe verifier's review, a model's opinion: {verdict}\n");
    }
    if !report.checks.is_empty() {
        text += &format!("\n{}", checks(&report.checks));
    }

    text.push('\n');
    for file in report.files.iter().take(MAX_FILES) {
        let path = escaped(&file.path.to_string_lossy());
        text += &format!("- {path} (+{} -{})\n", file.added, file.removed);
    }
    if let Some(more @ 1..) = report.files.len().checked_sub(MAX_FILES) {
        text += &format!("- and {more} more files\n");
    }
    text
}

fn checks(checks: &[CheckResult]) -> String {
    let line = |check: &CheckResult| {
        let before = match check.before {
            Some(Verdict::Pass) => "passed before, ",
            Some(_) => "failed before, ",
            None => "",
        };
        let after = match (check.after, check.with_originals) {
            (Some(Verdict::Pass), Some(Verdict::Fail)) => "passes only with the agent's files",
            (Some(Verdict::Pass), _) => "passes",
            (Some(_), _) => "FAILS",
            (None, _) => "has not run",
        };
        format!("{before}{after}: {}", headline(&check.spec.command, 200))
    };
    code_block("text", &Vec::from_iter(checks.iter().map(line)).join("\n"))
}

fn flags(flags: &[Flag]) -> String {
    let paragraph = |flag: &Flag| {
        let meaning = match flag.code {
            FlagCode::NoChange => "The agent changed nothing",
            FlagCode::PassedBefore => "The check passed before the work too",
            FlagCode::FailedBefore => "A check of the project fails, as it did before the work",
            FlagCode::CheckChanged | FlagCode::TestsChanged => {
                "A check passes only with the agent's changes to these files"
            }
            FlagCode::Flaky => "A check failed, and passed when it was run again",
            FlagCode::IgnoredFiles => "The agent made files that git ignores",
            FlagCode::ReviewOpen => "The verifier did not accept the work",
            code => code.as_str(),
        };
        let paths: Vec<_> = flag.paths.iter().map(|it| it.to_string_lossy()).collect();
        match escaped(&paths.join(", ")).as_str() {
            "" => format!("\n**{meaning}.**\n"),
            paths => format!("\n**{meaning}:** {paths}\n"),
        }
    };
    flags.iter().map(paragraph).collect()
}
