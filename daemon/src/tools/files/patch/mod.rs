//! `apply_patch`: adds, changes, moves and deletes files, all or none. It is declared in place of
//! `edit_file` to the models that were trained on it, and each file passes the same checks.

mod heredoc;
mod hooks;
mod step;

use std::path::Path;
use std::sync::LazyLock;

use agentd_core::ToolDecl;
use agentd_policy::Access;
use agentd_protocol::tool::ToolKind;
use agentd_workspace::Checkpoints;
use agentd_workspace::edit::patch::{self, Action, FilePatch};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::heredoc::unwrap_patch;
pub(crate) use self::hooks::hook_each_file;
use self::step::{Job, Step};
use super::blocking;
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

pub(crate) const APPLY_PATCH: &str = "apply_patch";
/// The most files of one patch. Each is held in memory, and has its hooks run.
const MAX_FILES: usize = 200;
/// How many files an approval's title names. Its preview has all.
const MAX_NAMED_FILES: usize = 3;

pub(crate) struct ApplyPatch(pub(crate) Checkpoints);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    input: String,
    // Where `cd FOLDER && apply_patch` has the patch's relative paths start.
    #[schemars(skip)]
    folder: Option<String>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Edit files, all or none:\n*** Begin Patch\n*** Update File: PATH\n@@ \
                       optional line above\n context\n-old\n+new\n*** Add File: PATH\n+line\n*** \
                       Delete File: PATH\n*** End Patch";
    Spec::new::<Arguments>(
        APPLY_PATCH,
        description,
        Exposure::Internal,
        Effect::Changes,
    )
    .labelled(ToolKind::Edit, Subject::Derived(named_files))
});

#[async_trait]
impl Tool for ApplyPatch {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        blocking(scope, move |scope| intent(&arguments.jobs(scope)?, scope)).await
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        let checkpoints = self.0.clone();
        blocking(&call.scope, move |scope| {
            let mut output = apply(&arguments.jobs(scope)?, scope, &checkpoints)?;
            if arguments.folder.is_some() {
                output.text += "\n[The `cd` held only for this patch.]";
            }
            Ok(output)
        })
        .await
    }
}

impl ApplyPatch {
    /// Declares this tool in place of `edit_file`, if the session may use both.
    pub(crate) fn replace_edit_file(tools: &mut [ToolDecl], scope: &Scope) {
        let is_permitted = scope
            .journal
            .read(|state| state.profile.permits(APPLY_PATCH));
        for tool in tools {
            if is_permitted && tool.name == "edit_file" {
                tool.clone_from(&SPEC.decl);
            }
        }
    }
}

impl Arguments {
    fn files(&self) -> Result<Vec<FilePatch>, ToolError> {
        let mut files = patch::parse(&self.input)?;
        if files.len() > MAX_FILES {
            return Err(format!("A patch may name {MAX_FILES} files. Send it in parts.").into());
        }
        let Some(folder) = &self.folder else {
            return Ok(files);
        };
        let move_into_folder = |path: &mut String| {
            if !path.starts_with("~/") {
                *path = Path::new(folder).join(&path).display().to_string();
            }
        };
        for file in &mut files {
            move_into_folder(&mut file.path);
            if let Action::Update {
                move_to: Some(path),
                ..
            } = &mut file.action
            {
                move_into_folder(path);
            }
        }
        Ok(files)
    }

    /// Finds the patch's files. This blocks.
    fn jobs(&self, scope: &Scope) -> Result<Vec<Job>, ToolError> {
        let files = self.files()?.into_iter();
        let jobs: Vec<Job> = files
            .map(|file| Job::new(file, scope))
            .collect::<Result<_, _>>()?;

        // Sorted, a folder comes right before what is in it.
        let mut targets: Vec<_> = jobs.iter().flat_map(Job::targets).collect();
        targets.sort_by_key(|target| &target.on_host);
        for pair in targets.windows(2) {
            if pair[1].on_host.starts_with(&pair[0].on_host) {
                return Err(patch::Malformed::Repeated(pair[0].name.clone()).into());
            }
        }
        Ok(jobs)
    }
}

/// Lists the paths that a patch names, even if it is malformed.
fn named_files(arguments: &Value) -> String {
    let lines = arguments["input"].as_str().unwrap_or_default().lines();
    let paths = lines.filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(':')?.1.trim()));
    paths.collect::<Vec<_>>().join(", ")
}

/// Says what the patch would touch, with the diffs of all its files as the preview.
fn intent(jobs: &[Job], scope: &Scope) -> Result<Intent, ToolError> {
    let mut accesses = Vec::new();
    let mut names = Vec::new();
    for target in jobs.iter().flat_map(Job::targets) {
        accesses.push(Access::Write(target.unresolved.clone()));
        if target.path.exists() {
            accesses.push(Access::Read(target.unresolved.clone()));
        }
        names.push(target.name.clone());
    }
    if names.len() > MAX_NAMED_FILES {
        let others = names.drain(MAX_NAMED_FILES..).count();
        names.push(format!("and {others} more"));
    }

    let mut previews = Vec::new();
    for job in jobs {
        let reads_freely = || {
            let mut targets = job.targets();
            targets.all(|target| scope.policy.reads_freely(&target.unresolved))
        };
        match job.plan(scope) {
            Ok(steps) => previews.extend(steps.iter().map(|step| job.preview(step))),
            // As for an edit, the error must not reveal a file that is read only with approval.
            Err(error) if reads_freely() => return Err(nothing_changed(error)),
            Err(_) => {}
        }
    }
    Ok(Intent {
        accesses,
        title: format!("Edit {}", names.join(", ")),
        preview: previews.concat(),
        choices: None,
    })
}

/// Checks every file again under its lock, and then changes all of them.
fn apply(jobs: &[Job], scope: &Scope, checkpoints: &Checkpoints) -> Result<Output, ToolError> {
    // Two patches take their locks in the same order, so neither waits for the other for ever.
    let targets = jobs.iter().flat_map(Job::targets);
    let mut paths: Vec<_> = targets.map(|target| &target.on_host).collect();
    paths.sort();
    let locks = checkpoints.locks();
    let _locks: Vec<_> = paths.into_iter().map(|path| locks.lock(path)).collect();

    let mut steps = Vec::new();
    for job in jobs {
        steps.extend(job.plan(scope).map_err(nothing_changed)?);
    }
    // A crash between two steps then loses no text.
    steps.sort_by_key(Step::deletes);
    for (index, step) in steps.iter().enumerate() {
        if let Err(error) = step.perform() {
            return Err(take_back(&steps[..index], error));
        }
    }

    let reports: Vec<String> = steps.iter().map(|step| step.report(scope)).collect();
    Ok(Output {
        seen: steps.iter().filter_map(Step::seen).collect(),
        changes: steps.into_iter().map(Step::into_change).collect(),
        ..Output::text(reports.join("\n"))
    })
}

/// Takes back the steps before one that failed, and returns the error for the model.
fn take_back(done: &[Step], error: ToolError) -> ToolError {
    let stuck = done.iter().rev().filter_map(|step| step.revert().err());
    let stuck: Vec<String> = stuck.map(|ToolError(why)| why).collect();
    if stuck.is_empty() {
        return nothing_changed(error);
    }
    ToolError(format!(
        "{}\nThese files keep their change, because they could not be put back:\n{}",
        error.0,
        stuck.join("\n")
    ))
}

fn nothing_changed(ToolError(why): ToolError) -> ToolError {
    ToolError(format!("{why}\nNo file was changed."))
}
