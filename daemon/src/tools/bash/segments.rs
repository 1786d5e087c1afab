//! Runs a line whose commands have different access, as one shell after another.

use std::time::Instant;

use agentd_policy::{Condition, Segment};

use super::{Arguments, Bash, NO_OUTPUT, with_notes};
use crate::tools::{Call, Output, ToolError};

const NARROWED: &str = "each command of this line had only the access that it is known to need; to \
                        give one more, run it in a call of its own";

impl Bash {
    /// Runs the call's segments as `&&`, `||` and `;` would, within one time limit.
    pub(super) async fn run_segments(
        &self,
        line: &Arguments,
        call: &Call,
    ) -> Result<Output, ToolError> {
        let began = Instant::now();
        let mut whole = Output::default();
        let mut notes = Vec::new();
        for segment in &call.segments {
            let is_due = match segment.condition {
                Condition::Always => true,
                Condition::AfterSuccess => !whole.failed,
                Condition::AfterFailure => whole.failed,
            };
            if !is_due {
                continue;
            }
            if let Some(note) = obstacle(segment, call) {
                notes.push(note);
                whole.failed = true;
                whole.exit_code = None;
                break;
            }

            let arguments = Arguments {
                command: segment.text.clone(),
                access: line.access.clone(),
                spent: began.elapsed(),
                ..*line
            };
            let call = Call {
                sandbox: segment.grant.clone(),
                ..call.clone()
            };
            let cwd = whole.shell_cwd.clone();
            let cwd = cwd.unwrap_or_else(|| call.scope.current_folder());
            let output = self.run_command(&arguments, cwd, &call).await;
            whole = joined(
                whole,
                output.unwrap_or_else(|error| Output::failure(error.0)),
            );
            // The segment did not start, timed out or was cancelled.
            if whole.exit_code.is_none() {
                break;
            }
        }

        if whole.failed && !line.access.is_empty() {
            notes.push(NARROWED.to_owned());
        }
        whole.text = with_notes(whole.text, &notes);
        Ok(whole)
    }
}

/// Why the rest of the line must not run, if anything has come up since it was cleared.
fn obstacle(segment: &Segment, call: &Call) -> Option<String> {
    if call.cancel.is_cancelled() {
        return Some("stopped by the user".to_owned());
    }
    let policy = &call.scope.policy;
    let mut folders = segment.git_folders.iter();
    let folder = folders.find(|folder| !policy.is_own_repository(folder))?;
    Some(format!(
        "the rest did not run, because {} is in another repository now; run it in a call of its own",
        folder.display()
    ))
}

/// The result of the segments so far, followed by the next one's.
fn joined(mut earlier: Output, mut next: Output) -> Output {
    earlier.connections.append(&mut next.connections);
    let mut text = earlier.text;
    if next.text != NO_OUTPUT {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &next.text;
    }
    let streams = earlier.stdout.into_iter().chain(next.stdout.take());
    Output {
        text,
        stdout: streams.reduce(|so_far, more| so_far + &more),
        connections: earlier.connections,
        shell_cwd: next.shell_cwd.or(earlier.shell_cwd),
        ..next
    }
}
