//! Records the end of a call in the session's log: its result, redacted and fitted to the model's
//! budget, and the events that follow from it.

use std::sync::LazyLock;

use agentd_core::{Detail, Entry, OpenCall, UNKNOWN_OUTCOME};
use agentd_policy::{Access, DiffFilter};
use agentd_protocol::tool::{ToolFinished, ToolStatus};
use agentd_protocol::turn::{Check, Verdict};
use agentd_store::{Batch, Statement, StoreError, StreamId};
use agentd_text::{headline, tail};
use regex::Regex;

use super::excerpt::{Excerpts, Keep};
use super::{Output, Scope, ToolError, check_output, instructions};

/// How many bytes from the end of its output the record of a check holds.
const MAX_CHECK_OUTPUT_BYTES: usize = 2000;
/// How many bytes of the reason for a denial clients are sent apart from the result.
const MAX_REASON_BYTES: usize = 2000;
/// By how many bytes a result may exceed the budget without being cut. This lets a tool that fits
/// its own result to the budget add a line that says so.
const BUDGET_SLACK_BYTES: usize = 400;

/// How a call ended, whether or not its tool ran.
pub(super) struct Ending {
    pub(super) status: ToolStatus,
    pub(super) output: Output,
    /// Paragraphs from hooks or the user, which the model reads after the result.
    pub(super) notes: Vec<String>,
    /// What the call read or wrote, which decides which instruction files the model is sent next.
    pub(super) touched: Vec<Access>,
    /// Why the policy denied the call, for clients to show.
    pub(super) reason: Option<String>,
}

/// Appends `tool.finished` and all that commits with it.
///
/// This does not wait for the disk. The next append that does wait takes this one with it.
pub(super) async fn finish(
    open: &OpenCall,
    ending: Ending,
    scope: &Scope,
) -> Result<(), StoreError> {
    tracing::debug!(status = %ending.status, exit_code = ending.output.exit_code, "finished");
    scope.learn_secrets_after(&ending.touched).await;
    scope.overhear(&ending.output.text).await;
    for text in ending
        .notes
        .iter()
        .chain(ending.output.changes.iter().map(|it| &it.diff))
    {
        scope.overhear(text).await;
    }
    let new_instructions = instructions::load_for(&ending.touched, scope).await;
    let mut batch = result_batch(open, ending, scope);

    scope.journal.transact(|state| {
        if let Some(notice) = instructions::notice(new_instructions, state) {
            batch.entries.push(notice);
        }
        Ok::<_, StoreError>((batch, ()))
    })?;
    Ok(())
}

/// Builds the entries and statements that record a result. `tool.finished` is the last entry.
fn result_batch(open: &OpenCall, ending: Ending, scope: &Scope) -> Batch {
    let status = ending.status;
    let output = ending.output;
    let secrets = scope.secrets();
    let whole_text = DiffFilter::apply(&scope.policy, &output.text);
    let whole_text = secrets.redact(&whole_text).into_owned();

    let mut entries = Vec::new();
    for event in output.events {
        entries.push(Entry::in_turn(&scope.turn_id, event));
    }
    if let Some(check) = as_check(open, status, output.exit_code, &whole_text) {
        entries.push(Entry::in_turn(&scope.turn_id, check));
    }

    let mut statements = output.statements;
    let mut detail = Detail {
        images: output.images,
        seen: output.seen,
        // A check's `cd` must move neither the next check nor the model's shell.
        shell_cwd: output.shell_cwd.filter(|_| open.check_name().is_none()),
        stdout: output.stdout.map(|text| secrets.redact(&text).into_owned()),
        ..Detail::default()
    };
    let budget = scope.budget;
    let stream = scope.journal.stream();
    let mut text = fit(whole_text, budget, stream, &mut detail, &mut statements);
    let mut notes = String::new();
    for note in ending.notes {
        notes += "\n\n";
        let note = secrets.redact(&note);
        notes += &scope.excerpt_of(
            "A hook's or your own note on a call",
            &note,
            Keep::Ends,
            budget / 4,
        );
    }
    text += &notes;
    let summary = scope
        .journal
        .read(|state| check_output::summary(open, status, &text, state));
    detail.sent = summary.map(|line| format!("{line}{notes}"));

    let mut changes = output.changes;
    for change in &mut changes {
        change.diff = agentd_workspace::diff::excerpt(&secrets.redact(&change.diff));
    }
    let reason = ending
        .reason
        .map(|reason| headline(&secrets.redact(&reason), MAX_REASON_BYTES));
    let finished = ToolFinished::new(&open.call.id, &open.call.name, status, text)
        .changes(changes)
        .connections(output.connections)
        .asked(output.asked)
        .exit_code(output.exit_code)
        .reason(reason);
    entries.push(Entry::in_turn(&scope.turn_id, finished).with(detail));
    Batch {
        entries,
        statements,
    }
}

/// Fits a text to a budget in bytes.
///
/// A text that is too long is cut to its start and its end, with a line that tells the model how to
/// read the rest. The statements that store the whole text are then added to `statements`, and the
/// name that it is stored under is put in `detail`.
pub(crate) fn fit(
    text: String,
    budget: usize,
    stream: &StreamId,
    detail: &mut Detail,
    statements: &mut Vec<Statement>,
) -> String {
    if text.len() <= budget + BUDGET_SLACK_BYTES {
        return text;
    }

    let mut excerpts = Excerpts::default();
    let excerpt = excerpts.cut(&text, Keep::Ends, budget).into_owned();
    detail.whole_output = excerpts.last_name();
    statements.extend(excerpts.into_statements(stream));
    excerpt
}

/// Returns the record of a check, if this call was a check and ran to its end.
fn as_check(
    open: &OpenCall,
    status: ToolStatus,
    exit_code: Option<i32>,
    output: &str,
) -> Option<Check> {
    let name = check_name(open, exit_code)?;
    let verdict = match status {
        ToolStatus::Ok => Verdict::Pass,
        ToolStatus::Error => Verdict::Fail,
        _ => return None,
    };
    Some(Check::new(name, verdict).output(tail(output, MAX_CHECK_OUTPUT_BYTES)))
}

/// Returns the name of the check that a call is. A call is a check if the daemon made it as one, or
/// if it is a test command that exited.
fn check_name(open: &OpenCall, exit_code: Option<i32>) -> Option<String> {
    if let Some(name) = open.check_name() {
        return Some(name.to_owned());
    }
    let command = open.call.arguments["command"].as_str()?;
    (exit_code.is_some() && runs_tests(command)).then(|| headline(command, 200))
}

/// Whether a command runs a well-known test runner, and has that runner's exit status as its own.
fn runs_tests(command: &str) -> bool {
    static TEST_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let runners = [
            "cargo (test|nextest)",
            "go test",
            "(python3? -m )?(pytest|unittest)",
            "(npm|pnpm|yarn|bun) (run )?test",
            "make (test|check)",
        ];
        let runner = runners.join("|");
        // A `cd` may come first. Nothing may follow that could replace the exit status.
        let pattern = format!(r"^(cd [^;|&\n]+ && )?({runner})( [^;|&\n]*)?( ?2>&1)?$");
        Regex::new(&pattern).expect("the pattern is valid")
    });

    // This first look spares most daemons the compiling of the pattern.
    let may_match = command.contains("test") || command.contains("check");
    may_match && TEST_COMMAND.is_match(command.trim())
}

impl Ending {
    /// An ending that has only a status and a text.
    pub(super) fn bare(status: ToolStatus, text: impl Into<String>) -> Self {
        Self {
            status,
            output: Output::text(text),
            notes: Vec::new(),
            touched: Vec::new(),
            reason: None,
        }
    }

    /// The ending of a call that was running when the daemon died, and may or may not have had its
    /// effect.
    pub(super) fn unknown() -> Self {
        Self::bare(ToolStatus::Interrupted, UNKNOWN_OUTCOME)
    }
}

impl From<Output> for Ending {
    fn from(output: Output) -> Self {
        let status = if output.failed {
            ToolStatus::Error
        } else {
            ToolStatus::Ok
        };
        Self {
            output,
            ..Self::bare(status, "")
        }
    }
}

impl From<ToolError> for Ending {
    fn from(ToolError(text): ToolError) -> Self {
        Self::bare(ToolStatus::Error, text)
    }
}

#[cfg(test)]
mod tests {
    use super::runs_tests;

    #[test]
    fn a_command_is_a_check_only_when_its_status_is_the_tests() {
        for (command, expected) in [
            ("cargo test", true),
            ("cd api && python -m pytest -k login 2>&1", true),
            ("npm run test", true),
            ("cargo test | tail", false),
            ("cargo test || true", false),
            ("pytest; echo done", false),
            ("echo cargo test", false),
            ("cargo testify", false),
        ] {
            assert_eq!(runs_tests(command), expected, "{command}");
        }
    }
}
