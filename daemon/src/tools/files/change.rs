//! What the tools that change files share: the checks, the diff for an approval, and the write.
//!
//! A tool for one file only says how to get the new text from the old, by implementing [`Rewrite`]
//! on its arguments.

use std::fs;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;

use agentd_index::lint;
use agentd_policy::{Access, PLACEHOLDER};
use agentd_protocol::tool::Change;
use agentd_workspace::text::{Format, Text};
use agentd_workspace::{Checkpoints, MAX_FILE_BYTES, diff, hash, read};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::blocking;
use super::target::Target;
use crate::tools::{Call, Intent, Output, Scope, Spec, Tool, ToolError, parse};

/// The error for a change that would replace a secret with the placeholder that the model saw.
pub(super) const PLACEHOLDER_IN_TEXT: &str = "Your text has the placeholder that hides a secret \
     from you; the file must keep the real value. Use edit_file on the text round it, and leave \
     the placeholder out of `old` and `new`. To add a line at the end, append it with a command.";

/// A tool that writes new text to a file. `R` is the type of its arguments.
pub(crate) struct Rewriter<R> {
    spec: Spec,
    checkpoints: Checkpoints,
    arguments: PhantomData<fn(R)>,
}

/// The arguments of a [`Rewriter`].
pub(crate) trait Rewrite: DeserializeOwned + Send + 'static {
    /// The first word of an approval's title.
    const VERB: &str;

    fn spec() -> Spec;

    /// The file to change, as the call names it.
    fn path(&self) -> &str;

    /// Computes the file's new text. It writes nothing.
    fn rewrite(&self, target: &Target, existing: Existing) -> Result<Rewritten, ToolError>;
}

/// What is in the file before the change. `was_read` says whether the model has seen it.
pub(crate) enum Existing<'a> {
    Nothing,
    Text { text: &'a str, was_read: bool },
    Binary { was_read: bool },
}

impl<'a> Existing<'a> {
    /// The text that an edit needs.
    pub(super) fn text(&self, target: &Target) -> Result<&'a str, ToolError> {
        match self {
            Self::Text { text, .. } => Ok(text),
            Self::Nothing => Err(target.explain(&ErrorKind::NotFound.into())),
            Self::Binary { .. } => {
                Err(format!("{} holds binary data. Use a command.", target.name).into())
            }
        }
    }
}

/// The new text of a file.
pub(crate) struct Rewritten {
    pub(super) text: String,
    /// Sentences for the model, which follow the one that says what changed. Each starts with a
    /// space.
    pub(super) note: String,
}

/// A change that has passed its checks and is ready to be written.
pub(super) struct Plan {
    pub(super) old: Current,
    /// The new bytes, in the encoding that the file had.
    pub(super) content: Vec<u8>,
    pub(super) change: Change,
    pub(super) note: String,
}

/// A file that may be changed, as it is now.
pub(super) struct Current {
    /// `None` if the file does not exist yet.
    pub(super) bytes: Option<Vec<u8>>,
    was_read: bool,
}

impl<R: Rewrite> Rewriter<R> {
    pub(crate) fn new(checkpoints: &Checkpoints) -> Self {
        Self {
            spec: R::spec(),
            checkpoints: checkpoints.clone(),
            arguments: PhantomData,
        }
    }
}

#[async_trait]
impl<R: Rewrite> Tool for Rewriter<R> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let request: R = parse(arguments)?;
        blocking(scope, move |scope| intent(&request, scope)).await
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let request: R = parse(arguments)?;
        let checkpoints = self.checkpoints.clone();
        blocking(&call.scope, move |scope| {
            apply(&request, scope, &checkpoints)
        })
        .await
    }
}

/// Says what the change would touch, with its diff as the preview.
fn intent<R: Rewrite>(request: &R, scope: &Scope) -> Result<Intent, ToolError> {
    let target = Target::new(scope, request.path())?;
    let mut accesses = vec![Access::Write(target.unresolved.clone())];
    // Both the diff and the advice after a failed match reveal what is in the file.
    if target.path.exists() {
        accesses.push(Access::Read(target.unresolved.clone()));
    }

    let preview = match plan_for(request, scope, &target) {
        Ok(plan) => plan.change.diff,
        // Nobody is asked to approve a call that must fail, unless the error could reveal a file
        // that may be read only with approval.
        Err(error) if scope.policy.reads_freely(&target.unresolved) => return Err(error),
        Err(_) => String::new(),
    };
    Ok(Intent {
        accesses,
        title: format!("{} {}", R::VERB, target.name),
        preview,
        choices: None,
    })
}

/// Checks the change again under the file's lock, and writes it.
fn apply(
    request: &impl Rewrite,
    scope: &Scope,
    checkpoints: &Checkpoints,
) -> Result<Output, ToolError> {
    let target = Target::new(scope, request.path())?;
    let name = &target.name;
    let _lock = checkpoints.locks().lock(&target.on_host);
    let plan = plan_for(request, scope, &target)?;

    let seen = [(target.on_host.clone(), hash(&plan.content))].into();
    if plan.old.bytes.as_ref() == Some(&plan.content) {
        let text = format!("{name} already holds exactly this. Go on to the next step.");
        return Ok(Output {
            seen,
            ..Output::text(text)
        });
    }

    write(&target, &plan.content).map_err(|error| target.explain(&error))?;
    Ok(Output {
        seen,
        text: plan.report(scope, &target),
        changes: vec![plan.change],
        ..Output::default()
    })
}

/// Writes a file whose change has been allowed.
pub(super) fn write(target: &Target, content: &[u8]) -> io::Result<()> {
    agentd_exec::protected::approve(&target.on_host, content);
    agentd_workspace::write(&target.path, content)?;
    // Again, for a command that began during the write.
    agentd_exec::protected::approve(&target.on_host, content);
    Ok(())
}

impl Plan {
    /// Tells the model that the change is made.
    pub(super) fn report(&self, scope: &Scope, target: &Target) -> String {
        let verb = match self.old.bytes {
            Some(_) => "Changed",
            None => "Created",
        };
        let Change { added, removed, .. } = &self.change;
        let mut text = format!("{verb} {} (+{added} -{removed}).{}", target.name, self.note);
        if scope.policy.view().is_temporary(&target.on_host) {
            let real = target.on_host.display();
            text += &format!(" This /tmp is the sandbox's; the user finds the file at {real}.");
        }
        text
    }
}

impl Current {
    /// Reads the file that a call names as `path`. Fails if the file must not be changed.
    pub(super) fn read(path: &str, scope: &Scope, target: &Target) -> Result<Self, ToolError> {
        if path.ends_with('/') {
            return Err(target.explain(&ErrorKind::IsADirectory.into()));
        }

        let bytes = match read::whole(&target.path, MAX_FILE_BYTES) {
            Ok(bytes) => Some(bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(target.explain(&error)),
        };
        let seen_hash = scope
            .journal
            .read(|state| state.seen.get(&target.on_host).cloned());
        let was_read = seen_hash.is_some();
        if was_read && bytes.is_some() && seen_hash != bytes.as_deref().map(hash) {
            return Err(ToolError(format!(
                "{} has changed since you read it. Call read_file, then redo your change.",
                target.name
            )));
        }
        check_writable(target)?;
        Ok(Self { bytes, was_read })
    }
}

fn plan_for(request: &impl Rewrite, scope: &Scope, target: &Target) -> Result<Plan, ToolError> {
    let old = Current::read(request.path(), scope, target)?;
    plan(old, target, |existing| request.rewrite(target, existing))
}

/// Computes the new content and checks it, without writing anything.
pub(super) fn plan(
    current: Current,
    target: &Target,
    rewrite: impl FnOnce(Existing) -> Result<Rewritten, ToolError>,
) -> Result<Plan, ToolError> {
    let name = &target.name;
    let old_bytes = &current.bytes;
    let was_read = current.was_read;
    let old_text = old_bytes.as_deref().and_then(Text::decode);
    let existing = match (old_bytes, &old_text) {
        (None, _) => Existing::Nothing,
        (Some(_), None) => Existing::Binary { was_read },
        (Some(bytes), Some(text)) => {
            check_round_trip(target, text, bytes)?;
            let text = &text.content;
            Existing::Text { text, was_read }
        }
    };
    let mut rewritten = rewrite(existing)?;

    let old = old_text.as_ref().map_or("", |text| &text.content);
    let new = &rewritten.text;
    if let Some(line) = lint::broken_at(name, old, new) {
        rewritten.note += &format!(
            " The file now has a syntax error near line {line}. Fix it, unless your next edit does."
        );
    }
    if new.matches(PLACEHOLDER).count() > old.matches(PLACEHOLDER).count() {
        return Err(PLACEHOLDER_IN_TEXT.into());
    }

    let format = old_text.map_or_else(Format::plain, |text| text.format);
    let content = format
        .encode(new)
        .map_err(|error| format!("Cannot write {name}: {error}. Use an escape or other words."))?;
    Ok(Plan {
        change: diff::between(name.into(), old_bytes.as_deref(), Some(&content)),
        old: current,
        content,
        note: rewritten.note,
    })
}

/// Refuses a read-only file. The write replaces the file by a rename, which its mode would not
/// stop.
fn check_writable(target: &Target) -> Result<(), ToolError> {
    if fs::metadata(&target.path).is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(ToolError(format!(
            "{} is read-only. If it is meant to change, make it writable first.",
            target.name
        )));
    }
    Ok(())
}

/// Refuses a file whose bytes would be damaged by decoding and encoding them again.
fn check_round_trip(target: &Target, text: &Text, bytes: &[u8]) -> Result<(), ToolError> {
    if !text.round_trips(bytes) {
        return Err(ToolError(format!(
            "{} has bytes that are not valid {}. Change it with a command.",
            target.name,
            text.format.name()
        )));
    }
    Ok(())
}
