//! The one list of the files that grant rights, or that later run outside the sandbox.
//!
//! The policy asks before a file tool or a redirection changes such a file. The sandbox keeps every
//! other command from doing so (`sandbox/guard`).

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use agentd_protocol::Env;

use crate::git_settings;
use crate::links::is_direct;
use crate::repository::git_folders;
pub use crate::sandbox::approve;

/// Files and folders at any depth, each as a folder's name or `""`, and the names in that folder.
const PROTECTED: &[(&str, &[&str])] = &[
    // Agents' rules, hooks and servers.
    (
        "",
        &[
            ".agentd",
            ".agents",
            ".claude",
            ".claude-plugin",
            ".codex",
            ".mcp.json",
        ],
    ),
    (".cursor", &["hooks.json", "mcp.json"]),
    (".gemini", &["settings.json"]),
    // Git, and the programs that manage its hooks.
    (
        "",
        &[
            ".git",
            ".gitconfig",
            ".githooks",
            ".husky",
            ".huskyrc",
            ".huskyrc.js",
            ".huskyrc.json",
            ".lefthook",
            ".lefthook-local",
            ".lefthook-local.yml",
            ".lefthook.json",
            ".lefthook.toml",
            ".lefthook.yaml",
            ".lefthook.yml",
            ".pre-commit-config.yaml",
            ".pre-commit-config.yml",
            "lefthook-local.yaml",
            "lefthook-local.yml",
            "lefthook.json",
            "lefthook.toml",
            "lefthook.yaml",
            "lefthook.yml",
        ],
    ),
    // Shells.
    (
        "",
        &[
            ".bash_login",
            ".bash_profile",
            ".bashrc",
            ".envrc",
            ".profile",
            ".zprofile",
            ".zshenv",
            ".zshrc",
        ],
    ),
    // Editors.
    ("", &[".exrc", ".nvim.lua", ".nvimrc"]),
    (".devcontainer", &["devcontainer.json"]),
    (".idea", &["runConfigurations", "watcherTasks.xml"]),
    (
        ".vscode",
        &["launch.json", "mcp.json", "settings.json", "tasks.json"],
    ),
    (".zed", &["settings.json", "tasks.json"]),
];

/// Whether a path is on the list, or lies in a folder that is.
pub fn is_listed(path: &Path) -> bool {
    holder(path).is_some()
}

/// The folder in which the outermost listed name of a path starts. Case is ignored, as some file
/// systems do.
pub(crate) fn holder(path: &Path) -> Option<PathBuf> {
    let parts: Vec<&OsStr> = path.iter().collect();
    let starts_at = |at: &usize| {
        PROTECTED.iter().any(|(folder, names)| {
            let name = if folder.is_empty() {
                Some(&parts[*at])
            } else {
                let is_in_folder = parts[*at].eq_ignore_ascii_case(folder);
                parts.get(at + 1).filter(|_| is_in_folder)
            };
            name.is_some_and(|name| names.iter().any(|it| name.eq_ignore_ascii_case(it)))
        })
    };
    let at = (0..parts.len()).find(starts_at)?;
    Some(parts[..at].iter().collect())
}

/// The listed paths, relative to the folder that holds them.
pub(crate) fn listed() -> impl Iterator<Item = PathBuf> {
    let rows = PROTECTED.iter();
    rows.flat_map(|(folder, names)| names.iter().map(move |name| Path::new(folder).join(name)))
}

/// Whether a listed path starts with this name.
#[cfg(target_os = "linux")]
pub(crate) fn begins_listed(name: &OsStr) -> bool {
    PROTECTED.iter().any(|(folder, names)| {
        name.eq_ignore_ascii_case(folder)
            || (folder.is_empty() && names.iter().any(|it| name.eq_ignore_ascii_case(it)))
    })
}

/// The files and folders of a project that are protected under a name of their own: those that git
/// is set up to use, and those to which a listed name at the project's root or in the home folder
/// leads. This blocks.
pub fn unlisted(root: &Path, home: &Path, env: &Env) -> Vec<PathBuf> {
    let mut paths = used_by_git(root, home, env);
    paths.extend(targets_of_listed(root).filter(|target| !root.starts_with(target)));
    paths.extend(linked_from_home(root, home));
    paths
}

/// What the home folder's listed names lead to in a project, such as the `zshrc` of a repository of
/// dotfiles. This blocks.
pub(crate) fn linked_from_home(root: &Path, home: &Path) -> Vec<PathBuf> {
    if home.starts_with(root) {
        return Vec::new();
    }
    let is_inside = |target: &PathBuf| target.starts_with(root) && target != root;
    targets_of_listed(home).filter(is_inside).collect()
}

/// Where the listed names that exist in a folder really are.
fn targets_of_listed(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = listed().map(|name| folder.join(name));
    let existing = paths.filter(|path| path.exists());
    existing.filter_map(|path| path.canonicalize().ok())
}

/// Git's settings files, the folder that `core.hooksPath` names, and the scripts to which hooks are
/// links. They need not exist. This blocks.
pub(crate) fn used_by_git(root: &Path, home: &Path, env: &Env) -> Vec<PathBuf> {
    let repository = git_folders(root).pop();
    let mut starts = git_settings::global_files(home, env);
    starts.extend(repository.iter().map(|folder| folder.join("config")));

    let mut paths = Vec::new();
    let mut hook_folders = Vec::from_iter(repository.map(|folder| folder.join("hooks")));
    for file in git_settings::read(starts, home) {
        for value in file.values("core.hookspath") {
            let folder = git_settings::path_in(value, root, home);
            paths.push(folder.clone());
            hook_folders.push(folder);
        }
        paths.push(file.path);
    }
    for hook in hook_folders.iter().flat_map(|it| it.read_dir()).flatten() {
        let link = hook
            .ok()
            .filter(|hook| hook.file_type().is_ok_and(|it| it.is_symlink()));
        paths.extend(link.map(|link| link.path()));
    }

    // A plain `collect` drops each `.` in a path that does not exist.
    let real = |path: PathBuf| {
        let target = (!is_direct(&path)).then(|| path.canonicalize().ok());
        target
            .flatten()
            .unwrap_or_else(|| path.components().collect())
    };
    let paths = paths.into_iter().map(real);
    paths.filter(|path| !root.starts_with(path)).collect()
}
