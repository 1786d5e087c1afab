//! Turns one file of a patch into steps on the disk, each of which can be taken back.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use agentd_policy::PLACEHOLDER;
use agentd_protocol::tool::Change;
use agentd_workspace::edit::hunks;
use agentd_workspace::edit::patch::{Action, FilePatch, Hunk};
use agentd_workspace::{diff, hash};

use crate::tools::files::change::{self, Current, Existing, PLACEHOLDER_IN_TEXT, Plan, Rewritten};
use crate::tools::files::target::Target;
use crate::tools::files::{notebook, write};
use crate::tools::{Scope, ToolError};

/// One file of a patch, with the places that its paths lead to. Its methods block.
pub(super) struct Job {
    file: FilePatch,
    target: Target,
    destination: Option<Target>,
}

/// A change to one path that has passed its checks.
pub(super) enum Step<'a> {
    Write {
        target: &'a Target,
        plan: Plan,
        /// The file that is moved here, and whose mode this one gets.
        origin: Option<&'a Target>,
    },
    Delete {
        target: &'a Target,
        bytes: Vec<u8>,
        permissions: Permissions,
        change: Change,
    },
}

impl Job {
    pub(super) fn new(file: FilePatch, scope: &Scope) -> Result<Self, ToolError> {
        let target = Target::new(scope, &file.path)?;
        let destination = match &file.action {
            Action::Update {
                move_to: Some(path),
                ..
            } => Some(Target::new(scope, path)?),
            _ => None,
        };
        let destination = destination.filter(|it| it.on_host != target.on_host);

        let only_edits = matches!(file.action, Action::Update { .. }) && destination.is_none();
        let may_write = scope
            .journal
            .read(|state| state.profile.permits("write_file"));
        if !only_edits && !may_write {
            return Err("This agent may edit files, but not add, move or delete them.".into());
        }
        Ok(Self {
            file,
            target,
            destination,
        })
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Target> {
        std::iter::once(&self.target).chain(&self.destination)
    }

    /// Runs every check and computes the new content, without writing anything.
    pub(super) fn plan(&self, scope: &Scope) -> Result<Vec<Step<'_>>, ToolError> {
        let target = &self.target;
        let current = Current::read(&self.file.path, scope, target)?;
        let plan = match (&self.file.action, &self.destination) {
            (Action::Delete, _) => return Ok(vec![self.deletion(current.bytes, scope)?]),
            (Action::Update { sections, move_to }, Some(destination)) => {
                let path = move_to.as_deref().unwrap_or_default();
                let place = Current::read(path, scope, destination)?;
                return self.plan_move(current, sections, destination, place, scope);
            }
            (Action::Update { sections, .. }, None) => {
                change::plan(current, target, |old| patched(target, &old, sections))?
            }
            (Action::Add(text), _) => {
                change::plan(current, target, |old| write::replace_all(target, old, text))?
            }
        };
        Ok(vec![Step::Write {
            target,
            plan,
            origin: None,
        }])
    }

    /// Shows what one of this job's steps does. Text with a NUL in it has no diff, nor has text that
    /// replaces a binary file, so such text is shown whole.
    pub(super) fn preview(&self, step: &Step) -> String {
        let mut preview = step.preview();
        let only_moves = matches!(&self.file.action, Action::Update { sections, .. }
            if sections.iter().all(Vec::is_empty));
        if let Step::Write { plan, .. } = step
            && !only_moves
            && plan.change.diff.is_empty()
            && plan.old.bytes.as_ref() != Some(&plan.content)
        {
            for line in String::from_utf8_lossy(&plan.content).split_terminator('\n') {
                preview += &format!("  {line}\n");
            }
        }
        preview
    }

    /// `place` is what is at the destination now.
    fn plan_move<'a>(
        &'a self,
        current: Current,
        sections: &[Vec<Hunk>],
        destination: &'a Target,
        place: Current,
        scope: &Scope,
    ) -> Result<Vec<Step<'a>>, ToolError> {
        let target = &self.target;
        if place.bytes.is_some() {
            let name = &destination.name;
            return Err(
                format!("{name} exists already. Delete it first, in another patch.").into(),
            );
        }
        let deletion = self.deletion(current.bytes.clone(), scope)?;
        let (content, note) = if sections.iter().all(Vec::is_empty) {
            (current.bytes.unwrap_or_default(), String::new())
        } else {
            let plan = change::plan(current, target, |old| patched(target, &old, sections))?;
            (plan.content, plan.note)
        };
        let creation = Step::Write {
            target: destination,
            plan: Plan {
                old: place,
                change: diff::between(destination.name.as_str().into(), None, Some(&content)),
                content,
                note,
            },
            origin: Some(target),
        };
        Ok(vec![creation, deletion])
    }

    fn deletion(&self, bytes: Option<Vec<u8>>, scope: &Scope) -> Result<Step<'_>, ToolError> {
        let target = &self.target;
        // A target is what a link leads to, and nobody means to delete that.
        if is_link(&target.unresolved, scope)? {
            let path = &self.file.path;
            return Err(format!("{path} is a link. Move or delete it with a command.").into());
        }
        let bytes = bytes.ok_or_else(|| target.explain(&ErrorKind::NotFound.into()))?;
        let metadata = fs::metadata(&target.path).map_err(|error| target.explain(&error))?;
        Ok(Step::Delete {
            target,
            change: diff::between(target.name.as_str().into(), Some(&bytes), None),
            permissions: metadata.permissions(),
            bytes,
        })
    }
}

fn is_link(path: &Path, scope: &Scope) -> Result<bool, ToolError> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(false);
    };
    let folder = Target::new(scope, &folder.to_string_lossy())?;
    Ok(folder.path.join(name).is_symlink())
}

fn patched(
    target: &Target,
    existing: &Existing,
    sections: &[Vec<Hunk>],
) -> Result<Rewritten, ToolError> {
    let mut text = existing.text(target)?.to_owned();
    // The model saw the placeholder in place of a secret, so such a hunk can never match.
    let mut quoted = sections.iter().flatten().flat_map(Hunk::before);
    if quoted.any(|line| line.contains(PLACEHOLDER)) && !text.contains(PLACEHOLDER) {
        return Err(PLACEHOLDER_IN_TEXT.into());
    }

    let mut note = String::new();
    for section in sections {
        let edited = hunks::apply(&text, section)
            .map_err(|error| notebook::with_advice(target, format!("{}: {error}", target.name)))?;
        for line in edited.inexact_at {
            note +=
                &format!(" The match at line {line} was inexact; the file's indentation is kept.");
        }
        text = edited.text;
    }
    Ok(Rewritten { text, note })
}

impl Step<'_> {
    pub(super) fn deletes(&self) -> bool {
        matches!(self, Self::Delete { .. })
    }

    /// The step's diff. An empty or a binary file has none, and must be seen all the same.
    fn preview(&self) -> String {
        let (verb, target, change) = match self {
            Self::Write { target, plan, .. } => ("Write", target, &plan.change),
            Self::Delete { target, change, .. } => ("Delete", target, change),
        };
        if change.diff.is_empty() {
            return format!("{verb} {}\n", target.name);
        }
        change.diff.clone()
    }

    pub(super) fn perform(&self) -> Result<(), ToolError> {
        let (target, done) = match self {
            Self::Write {
                target,
                plan,
                origin: Some(origin),
            } => (target, copy(origin, target, &plan.content)),
            Self::Write { target, plan, .. } => (target, change::write(target, &plan.content)),
            Self::Delete { target, .. } => (target, fs::remove_file(&target.path)),
        };
        done.map_err(|error| target.explain(&error))
    }

    pub(super) fn revert(&self) -> Result<(), ToolError> {
        let (target, done) = match self {
            Self::Write { target, plan, .. } => match &plan.old.bytes {
                Some(bytes) => (target, change::write(target, bytes)),
                None => (target, fs::remove_file(&target.path)),
            },
            Self::Delete {
                target,
                bytes,
                permissions,
                ..
            } => (target, create(target, permissions.clone(), bytes)),
        };
        done.map_err(|error| target.explain(&error))
    }

    pub(super) fn report(&self, scope: &Scope) -> String {
        match self {
            Self::Write { target, plan, .. } => plan.report(scope, target),
            Self::Delete { target, .. } => format!("Deleted {}.", target.name),
        }
    }

    /// The file whose content the model now knows, with that content's hash.
    pub(super) fn seen(&self) -> Option<(PathBuf, String)> {
        match self {
            // To move a file is not to read it.
            Self::Write {
                target,
                plan,
                origin: None,
            } => Some((target.on_host.clone(), hash(&plan.content))),
            _ => None,
        }
    }

    pub(super) fn into_change(self) -> Change {
        match self {
            Self::Write { plan, .. } => plan.change,
            Self::Delete { change, .. } => change,
        }
    }
}

fn copy(origin: &Target, target: &Target, content: &[u8]) -> io::Result<()> {
    create(target, fs::metadata(&origin.path)?.permissions(), content)
}

/// Creates a file that has its mode before it has its content, which may be private.
fn create(target: &Target, permissions: Permissions, content: &[u8]) -> io::Result<()> {
    change::write(target, b"")?;
    let filled = fs::set_permissions(&target.path, permissions)
        .and_then(|()| change::write(target, content));
    if filled.is_err() {
        _ = fs::remove_file(&target.path);
    }
    filled
}
