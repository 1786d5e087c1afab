//! Sorts out the changes of builds and test runs. What a build writes belongs in no diff, and a
//! source file that changes during a test run was probably saved by the user.

use std::path::Path;

use agentd_policy::Extent;

use super::blame::Writer;
use super::record::{Certainty, Delta, Origin};
use super::rules::{Rules, is_cache};
use super::version::Version;
use crate::ignored::{has_output_folder_name, has_output_name, is_listed};

// The names in each list are separated by spaces.

/// Folders that no checkpoint holds, but that take the user some work to get back.
const COSTLY_FOLDERS: &str = ".idea .terraform .venv Pods bower_components env node_modules venv";
/// Files that a compiler makes on its way to a program or a library.
const OBJECT_EXTENSIONS: &str = "class o pyc pyo";
/// Files that people write, and that test runs seldom do.
const SOURCE_EXTENSIONS: &str = "c cc cfg cjs cpp cs css dart ex exs go gradle h hpp hs ini ipynb \
                                 java js jsx kt lua md mjs php proto py pyi rb rs rst scala scss sh \
                                 sql svelte swift tex tf toml ts tsx txt vue yaml yml zig";
const SOURCE_NAMES: &str = ".gitignore Dockerfile Gemfile Makefile README TODO";
/// Files that people edit, but that test runs also create as reports.
const REPORT_EXTENSIONS: &str = "csv html json xml";

/// Adjusts a change that is about to be recorded as the writer's.
pub(super) fn sort_out(path: &Path, delta: &mut Delta, writer: &Writer, rules: &mut Rules) {
    let is_sure = delta.certainty == Certainty::Own;
    if delta.before == Version::Rebuildable {
        if is_sure && is_loss(writer, path, delta) {
            // This makes undo say that it cannot bring the entry back.
            delta.before = Version::Unsaved;
            if delta.after == Version::Rebuildable {
                delta.after = Version::Unsaved;
            }
        }
    } else if is_built(writer, path, delta, rules) {
        if is_sure {
            delta.origin = Origin::Build;
        } else {
            delta.after = Version::Rebuildable;
        }
    } else if writer.footprint.extent == Extent::Testing
        && !writer.names(path, delta)
        && is_source(path, delta)
        && !rules.ignores(path, false)
    {
        delta.certainty = Certainty::Doubtful;
    }
}

/// Whether the user would miss an entry that no scan saved, and that has been changed or deleted.
fn is_loss(writer: &Writer, path: &Path, delta: &Delta) -> bool {
    let name = path.strip_prefix(&writer.scanner.root).unwrap_or(path);
    (delta.after == Version::Absent && is_costly(path))
        || !(is_cache(name) || may_have_built(writer, path, delta))
}

fn is_built(writer: &Writer, path: &Path, delta: &Delta, rules: &mut Rules) -> bool {
    // A script that writes an object file or a program anew has run a compiler.
    let is_compiled_again = delta.after != Version::Absent
        && !writer.names(path, delta)
        && (is_listed(OBJECT_EXTENSIONS, path.extension())
            || (path.extension().is_none() && rules.is_program(path)));
    (is_compiled_again || may_have_built(writer, path, delta)) && rules.is_output(path)
}

/// Whether a change among build output looks like building, as opposed to destroying what was there.
fn may_have_built(writer: &Writer, path: &Path, delta: &Delta) -> bool {
    let footprint = &writer.footprint;
    if footprint.is_exact() || (footprint.targets.contains(path) && !delta.is_folder()) {
        return false;
    }
    let is_deleted_by_name = delta.after == Version::Absent && footprint.names(path);
    let is_script = footprint.extent == Extent::Anything && !writer.is_job;
    delta.before == Version::Absent || !(is_script || is_deleted_by_name)
}

fn is_costly(path: &Path) -> bool {
    has_output_folder_name(path) || is_listed(COSTLY_FOLDERS, path.file_name())
}

fn is_source(path: &Path, delta: &Delta) -> bool {
    let was_there = delta.before != Version::Absent;
    let is_written_by_people = is_listed(SOURCE_EXTENSIONS, path.extension())
        || is_listed(SOURCE_NAMES, path.file_name())
        || (was_there && is_listed(REPORT_EXTENSIONS, path.extension()));
    is_written_by_people && !has_output_name(path)
}
