//! Makes a call one that undo can take back. What the call can change is saved first. What cannot be
//! saved is kept out of a command's reach, or else the user is asked.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use agentd_core::Stage;
use agentd_exec::{Confinement, WriteCounter};
use agentd_policy::{Access, Extent, Footprint};
use agentd_protocol::session::{PermissionMode, Warning};
use agentd_workspace::{Author, Checkpoints, Exposure, MAX_UNSAVED_PATHS, Watch, shown};
use anyhow::Result;

use super::clear::Cleared;
use super::pipeline::Found;
use super::record::Ending;
use super::{Call, Effect, Scope};

/// How many paths a message names.
const MAX_NAMED_PATHS: usize = 5;
/// Pieces of the errors that a program gets for a read-only file, in lower case.
const READ_ONLY_SIGNS: [&str; 4] = ["read-only", "readonly", "resource busy", "erofs"];

/// What undo needs of a call that is cleared to run.
pub(super) enum Saved {
    /// The call changes nothing that anyone would undo.
    Nothing,
    Watched(Watched),
    Asks(Question),
}

/// Why the user must be asked first.
pub(super) struct Question {
    pub(super) reason: String,
    /// The allow rule that would end the question, if there is one.
    pub(super) always: Option<String>,
}

/// A call whose changes are being recorded.
#[derive(Clone)]
pub(crate) struct Watched {
    pub(super) watch: Watch,
    /// What its sandbox must keep read-only, because no checkpoint holds it.
    pub(super) read_only: Vec<PathBuf>,
}

/// Saves what a call can change.
pub(super) async fn save(
    checkpoints: &Checkpoints,
    found: &Found,
    cleared: &Cleared,
    scope: &Scope,
) -> Result<Saved> {
    let changes_project = found.effect() == Effect::Changes && found.open.copy().is_none();
    if !changes_project || !has_undo(scope) {
        return Ok(Saved::Nothing);
    }
    let (footprint, author) = footprint(&cleared.accesses, scope);
    if footprint.is_exact() && footprint.targets.is_empty() {
        return Ok(Saved::Nothing);
    }

    let extent = footprint.extent;
    let owners = scope.owners.clone();
    let watching = checkpoints.watch(&scope.config, owners, footprint, author);
    let watch = watching.await?;
    if is_in_plain_sandbox(cleared, scope) {
        watch.set_guarded();
    }
    let exposure = watch.exposure();
    let mut read_only = Vec::new();
    if must_protect(found, cleared, scope) {
        match protect(exposure, extent, cleared, scope) {
            Ok(paths) => read_only = paths,
            Err(reason) => {
                watch.during(async {}).await;
                let always = rule_for(&cleared.accesses).filter(|_| exposure.targets.is_empty());
                return Ok(Saved::Asks(Question { reason, always }));
            }
        }
    }

    let may_change_unlisted = extent == Extent::Anything && read_only.is_empty();
    if let Some(gap) = gap(exposure, may_change_unlisted, scope) {
        watch.add_gap(gap).await?;
    }
    Ok(Saved::Watched(Watched { watch, read_only }))
}

/// Runs work of the turn that is no call but may change any file, such as a hook that formats.
pub(crate) async fn as_part_of_turn<T>(
    checkpoints: &Checkpoints,
    scope: &Scope,
    work: impl Future<Output = T>,
) -> T {
    if !has_undo(scope) {
        return work.await;
    }
    let watching = async {
        let owners = scope.owners.clone();
        let anything = Footprint::anything();
        let watching = checkpoints.watch(&scope.config, owners, anything, Author::Other);
        let watch = watching.await?;
        if let Some(gap) = gap(watch.exposure(), false, scope) {
            watch.add_gap(gap).await?;
        }
        anyhow::Ok(watch)
    };
    match watching.await {
        Ok(watch) => watch.during(work).await,
        Err(error) => {
            let message = format!("Undo may miss some of this turn's changes: {error:#}");
            scope.append(Warning::new(message));
            work.await
        }
    }
}

/// Runs another vendor's agent, which may change any file without a word. `work` gets a scope in
/// whose sandbox the user's files that undo could not bring back are read-only.
pub(crate) async fn as_agents_work<F: Future>(
    checkpoints: &Checkpoints,
    scope: &Scope,
    work: impl FnOnce(Scope) -> F,
) -> Result<F::Output> {
    let mut scope = scope.clone();
    if !has_undo(&scope) {
        return Ok(work(scope).await);
    }
    let owners = scope.owners.clone();
    let watching = checkpoints.watch(&scope.config, owners, Footprint::anything(), Author::Other);
    let watch = watching.await?;
    watch.set_guarded();

    let exposure = watch.exposure();
    let protects = scope.policy.view().worktree.is_none()
        && scope.policy.mode() != PermissionMode::BypassPermissions
        && exposure.others.len() <= MAX_UNSAVED_PATHS;
    let read_only = if protects {
        exposure.others.clone()
    } else {
        Vec::new()
    };
    if let Some(gap) = gap(exposure, read_only.is_empty(), &scope) {
        watch.add_gap(gap).await?;
    }
    scope.watched = Some(Watched {
        watch: watch.clone(),
        read_only,
    });
    Ok(watch.during(Box::pin(work(scope))).await)
}

/// Notes, while a call waits for its command, in which times that command writes to no file.
pub(super) async fn note_pauses(counter: WriteCounter, call: &Call) -> Infallible {
    match &call.scope.watched {
        // Outside the sandbox, a command can have a service such as Docker write for it.
        Some(watched) if !call.sandbox.unconfined => watched.watch.note_pauses(counter).await,
        _ => std::future::pending().await,
    }
}

/// Whether the call is a command that gets no access to files beyond that of every command.
fn is_in_plain_sandbox(cleared: &Cleared, scope: &Scope) -> bool {
    let grant = &cleared.grant;
    matches!(cleared.accesses.first(), Some(Access::Command(_)))
        && scope.exec.confinement() == Confinement::Namespaces
        && cleared.segments.is_empty()
        && grant.writable.is_empty()
        && !grant.unconfined
        && !grant.git
}

impl Watched {
    /// Tells the model how to go on, if its command seems to have met a file that was protected.
    pub(super) fn explain(&self, ending: &mut Ending, scope: &Scope) {
        if self.read_only.is_empty() {
            return;
        }
        let output = ending.output.text.to_lowercase();
        if READ_ONLY_SIGNS.iter().any(|sign| output.contains(sign)) {
            ending.notes.push(format!(
                "[These are read-only, because they are too large for undo to bring back: {}. To \
                 change or delete one, run the command again with its folder in access, which asks \
                 the user.]",
                names(&self.read_only, &scope.cwd)
            ));
        }
    }
}

fn has_undo(scope: &Scope) -> bool {
    scope.journal.read(|state| !state.profile.without_undo)
}

fn footprint(accesses: &[Access], scope: &Scope) -> (Footprint, Author) {
    let policy = &scope.policy;
    for access in accesses {
        match access {
            Access::Command(command) => {
                let mut footprint = policy.footprint(command);
                // The user does not edit in a worktree, so a test run's changes there are not in doubt.
                if footprint.extent == Extent::Testing && policy.view().worktree.is_some() {
                    footprint.extent = Extent::Routine;
                }
                return (footprint, Author::Other);
            }
            Access::Write(_) => {
                let files = accesses.iter().filter_map(|access| match access {
                    Access::Write(path) => Some(policy.locate(path)),
                    _ => None,
                });
                // A file in the session's `/tmp` is not the user's.
                let files = files.filter(|file| !policy.view().is_temporary(file));
                return (Footprint::of_files(files), Author::FileTool);
            }
            _ => {}
        }
    }
    (Footprint::anything(), Author::Other)
}

/// Whether the call is a command on the user's own files, which the user has not written or seen.
fn must_protect(found: &Found, cleared: &Cleared, scope: &Scope) -> bool {
    let open = &found.open;
    let is_command = |access: &Access| matches!(access, Access::Command(_));
    let is_vouched_for = matches!(open.stage, Stage::Answered(..) | Stage::Started { .. })
        || open.clearance().is_some()
        || open.is_repeatable()
        || scope.policy.mode() == PermissionMode::BypassPermissions;
    cleared.accesses.iter().any(is_command)
        && !is_vouched_for
        && scope.policy.view().worktree.is_none()
}

/// Returns what a command's sandbox must keep read-only, or else why the user must be asked.
fn protect(
    exposure: &Exposure,
    extent: Extent,
    cleared: &Cleared,
    scope: &Scope,
) -> Result<Vec<PathBuf>, String> {
    let too_large = |paths: &[PathBuf]| {
        let names = names(paths, &scope.cwd);
        format!("undo could not bring back what is too large to save: {names}")
    };
    if !exposure.targets.is_empty() {
        return Err(too_large(&exposure.targets));
    }
    if extent != Extent::Anything {
        return Ok(Vec::new());
    }

    let can_protect = scope.exec.confinement() == Confinement::Namespaces
        && !cleared.grant.unconfined
        && !cleared.grant.git
        && exposure.others.len() <= MAX_UNSAVED_PATHS;
    match &exposure.unscanned {
        None if can_protect || exposure.others.is_empty() => Ok(exposure.others.clone()),
        _ if cleared.is_by_rule => Ok(Vec::new()),
        None => Err(too_large(&exposure.others)),
        Some(why) => Err(format!(
            "undo could not take back what it does, because {why}, and no rule allows it"
        )),
    }
}

/// Returns the rule that allows exactly this command, if it is one program with plain words.
fn rule_for(accesses: &[Access]) -> Option<String> {
    let Some(Access::Command(command)) = accesses.first() else {
        return None;
    };
    let is_plain = |it: char| it.is_ascii_alphanumeric() || " ./_-".contains(it);
    let text = command.text.trim();
    text.chars().all(is_plain).then(|| format!("Bash({text})"))
}

/// Says which changes of a call its checkpoint would not even notice.
fn gap(exposure: &Exposure, may_change_unlisted: bool, scope: &Scope) -> Option<String> {
    if let Some(why) = &exposure.unscanned {
        return Some(format!(
            "There was no scan, because {why}: of what commands did, only the files that they name \
             are covered."
        ));
    }
    (may_change_unlisted && !exposure.unlisted.is_empty()).then(|| {
        let names = names(&exposure.unlisted, &scope.cwd);
        format!("What commands did in {names} is not covered (checkpoints.max_files).")
    })
}

/// Names the first few paths, and counts the rest.
fn names(paths: &[PathBuf], cwd: &Path) -> String {
    let named = paths.iter().take(MAX_NAMED_PATHS);
    let mut names: Vec<String> = named
        .map(|it| shown(it, cwd).display().to_string())
        .collect();
    if paths.len() > MAX_NAMED_PATHS {
        names.push(format!("{} more", paths.len() - MAX_NAMED_PATHS));
    }
    names.join(", ")
}
