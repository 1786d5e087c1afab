//! Tries an edit with the calls whose values the user's request quotes.
//!
//! A trial is a `bash` call that follows the edits. It only picks among the model's replies, and is
//! no check: it never makes a turn count as validated.

use std::path::Path;

use agentd_core::{Message, ToolCall};
use agentd_policy::{Access, Command, Origin, Subject};
use agentd_protocol::id::CallId;
use agentd_protocol::permission::Ruling;
use agentd_text::shell_word;
use serde_json::json;

use super::flaw::ends_in_stub;
use crate::context::analysis::wording::extension;
use crate::context::analysis::{Example, Source, Wording, examples};
use crate::tools::Scope;

/// How many edits may fail their trials before the turn does.
pub(super) const MAX_MISSES: u32 = 6;
const TIMEOUT_SECONDS: u32 = 10;
const SCRIPT: &str = include_str!("trial.py");
/// How the script's verdicts start.
const HIT: &str = "As asked: ";
const MISS: &str = "Not as asked: ";

/// The request's examples, unless the user wants nothing run. `sources` are those before any edit.
/// This blocks.
pub(super) fn plan(request: &Wording, sources: &[Source]) -> Vec<Example> {
    let forbids_running = request.has_any("execute executing run running")
        && request.has_any("don dont never no not nothing without");
    if forbids_running {
        return Vec::new();
    }
    examples(request, |name| {
        let heading = format!("def {name}(");
        let mut definers = sources.iter().filter(|it| it.text.contains(&heading));
        definers.all(|it| ends_in_stub(&it.path, &it.text, name))
    })
}

/// Returns the call that tries the examples on these files, each a path and its text. There is none
/// unless the permissions let it run in the sandbox without a question.
pub(super) fn call(
    scope: &Scope,
    examples: &[Example],
    files: &[(&str, &str)],
) -> Option<ToolCall> {
    let mut command = program();
    for example in examples {
        if let Some((path, name)) = place(example, files) {
            for word in [path, name, &example.arguments, &example.value] {
                command += &format!(" {}", shell_word(word));
            }
        }
    }
    (command != program() && runs_unasked(scope, &command)).then(|| ToolCall {
        id: CallId::generate(),
        name: "bash".to_owned(),
        arguments: json!({"command": command, "timeout": TIMEOUT_SECONDS}),
        fault: None,
    })
}

pub(super) fn is_trial(call: &ToolCall) -> bool {
    let command = call.arguments["command"].as_str();
    call.name == "bash" && command.is_some_and(|it| it.starts_with(&program()))
}

/// What was wrong in each of the trials that have failed in these messages.
pub(super) fn misses(messages: &[Message]) -> impl Iterator<Item = &str> {
    verdicts(messages, MISS)
}

/// What a trial in these messages has shown to work.
pub(super) fn hit(messages: &[Message]) -> Option<&str> {
    verdicts(messages, HIT).next()
}

fn verdicts<'a>(messages: &'a [Message], start: &'a str) -> impl Iterator<Item = &'a str> {
    messages.iter().filter_map(move |message| match message {
        Message::Result(result) if result.name == "bash" => {
            let mut lines = result.text.lines().rev();
            lines.find_map(|line| line.strip_prefix(start))
        }
        _ => None,
    })
}

fn program() -> String {
    format!("python3 -B -c {}", shell_word(SCRIPT))
}

/// The one Python file that has an example's function at its top level, and the function's name.
fn place<'a>(example: &'a Example, files: &[(&'a str, &str)]) -> Option<(&'a str, &'a str)> {
    let function = example.function.as_str();
    let (module, name) = function.rsplit_once('.').unwrap_or(("", function));
    let ending = format!("{}.py", module.replace('.', "/"));
    let heading = format!("def {name}(");
    let mut definers = files.iter().filter(|(path, text)| {
        extension(path) == "py"
            && (module.is_empty() || Path::new(path).ends_with(&ending))
            && text.lines().any(|line| line.starts_with(&heading))
    });
    let (path, _) = definers.next()?;
    definers.next().is_none().then_some((*path, name))
}

fn runs_unasked(scope: &Scope, command: &str) -> bool {
    let folder = scope.current_folder();
    let command = Command::new(command, &scope.policy.view().seen(&folder));
    let verdict = scope.policy.judge(&Subject {
        tool: "bash",
        source: &Origin::BuiltIn,
        accesses: &[Access::Command(command)],
    });
    verdict.decision == Ruling::Allow && !verdict.grant.unconfined
}
