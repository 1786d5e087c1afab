//! Lists what a compiler has finished in a build folder: what a check could run without building.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::kinds::{is_compiled_program, is_listed};

// The names in each list are separated by spaces.

const BUILD_FOLDERS: &str = ".build _build build builddir dist out target zig-out";
/// The files that make any folder a build folder.
const BUILD_MARKS: [&str; 3] = ["CMakeCache.txt", "build.ninja", ".rustc_info.json"];
/// The folders in a build folder that hold intermediate files, dependencies and downloaded tools.
const INNER_FOLDERS: &str = "\
    .fingerprint CMakeFiles _deps build deps doc incremental node_modules site-packages \
    subprojects tmp toolchains vcpkg_installed";
const MAX_DEPTH: usize = 4;

/// The products in the checkout's ignored `entry`, relative to the checkout. This blocks.
pub(super) fn list(checkout: &Path, entry: &Path) -> Vec<PathBuf> {
    let folder = checkout.join(entry);
    let is_build_folder = is_listed(BUILD_FOLDERS, entry.file_name())
        || BUILD_MARKS.iter().any(|mark| folder.join(mark).exists());
    if !is_build_folder && !entry.ends_with("bin") {
        return Vec::new();
    }

    let is_cargos = folder.join(".rustc_info.json").exists();
    let is_product = |path: &Path| {
        if is_cargos {
            is_cargo_product(path)
        } else if is_build_folder {
            is_finished(path)
        } else {
            // A `bin` also holds downloaded tools, which no build would bring back.
            is_compiled_program(path) && is_projects_program(checkout, entry, path)
        }
    };
    let walk = WalkBuilder::new(&folder)
        .standard_filters(false)
        .max_depth(Some(MAX_DEPTH))
        .filter_entry(|found| {
            let is_inner = is_listed(INNER_FOLDERS, Some(found.file_name()));
            !is_inner && !found.path().parent().is_some_and(holds_classes)
        })
        .build();
    walk.flatten()
        .filter(|found| !found.path_is_symlink() && is_product(found.path()))
        .filter_map(|found| Some(found.path().strip_prefix(checkout).ok()?.to_owned()))
        .collect()
}

fn is_finished(path: &Path) -> bool {
    let is_object = is_listed("o", path.extension());
    holds_classes(path)
        || is_listed("jar war", path.extension())
        || (!is_object && is_compiled_program(path))
}

fn holds_classes(path: &Path) -> bool {
    is_listed("classes test-classes", path.file_name())
}

/// Cargo links what it has finished into a profile's folder, and into `examples` there.
fn is_cargo_product(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).take(2);
    folders.any(|folder| folder.join(".fingerprint").is_dir()) && is_compiled_program(path)
}

/// Whether a program is named after the project, or after a source beside its folder.
fn is_projects_program(checkout: &Path, entry: &Path, program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default();
    let package = checkout.join(entry.parent().unwrap_or(Path::new("")));
    let has_source = |folder: &&str| {
        let entries = package.join(folder).read_dir().into_iter().flatten();
        entries
            .flatten()
            .any(|source| source.path().file_stem() == Some(name))
    };
    package.file_name() == Some(name) || ["", "cmd", "src"].iter().any(has_source)
}
