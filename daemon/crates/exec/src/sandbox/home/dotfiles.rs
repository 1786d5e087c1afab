//! Hides the user's dotfiles where they really lie, which is often a repository beside the project.
//!
//! Such a repository holds logins under names of any kind, so no search of it could find them all.

use std::path::{Path, PathBuf};

use super::surveyor::Surveyor;
use super::{Look, known};
use crate::protected;
use crate::sandbox::layout::real_path;
use crate::sandbox::listings::is_among;

/// Call it last. What a build needs from among the dotfiles has a look of its own, and stays shown.
pub(super) fn hide(surveyor: &mut Surveyor) {
    for folder in [surveyor.home.to_owned(), surveyor.locate(".config")] {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
        for link in links {
            let is_dotfile = link.file_name().as_encoded_bytes().starts_with(b".");
            if is_dotfile || folder != surveyor.home {
                hide_target(surveyor, &link.path());
            }
        }
    }

    let beside = surveyor.project.parent().unwrap_or(surveyor.project);
    for name in known::DOTFILES.split_ascii_whitespace() {
        for folder in [surveyor.home.join(name), beside.join(name)] {
            if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                hide_if_shown(surveyor, folder);
            }
        }
    }
}

fn hide_target(surveyor: &mut Surveyor, link: &Path) {
    let Some(target) = real_path(link).filter(|it| !surveyor.tool_folders.contains(it)) else {
        return;
    };
    // A shell's or git's settings mark the whole repository that they lie in.
    let name = Path::new(link.file_name().unwrap_or_default());
    if protected::is_listed(name) || is_among(name, ".config fish git") {
        let mut above = target.ancestors();
        if let Some(repository) = above.find(|it| it.join(".git").exists()) {
            hide_if_shown(surveyor, repository.to_owned());
        }
    }
    if !surveyor.found.looks.contains_key(&target) {
        hide_if_shown(surveyor, target);
    }
}

fn hide_if_shown(surveyor: &mut Surveyor, path: PathBuf) {
    let looks = &surveyor.found.looks;
    let is_shown = path
        .ancestors()
        .any(|it| looks.get(it) == Some(&Look::Shown));
    let is_projects = surveyor.project.starts_with(&path) || surveyor.is_in_project(&path);
    if is_shown && !is_projects && !surveyor.holds_home(&path) {
        surveyor.found.looks.insert(path, Look::Unlisted);
    }
}
