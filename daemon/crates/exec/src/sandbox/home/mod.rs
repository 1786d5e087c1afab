//! Works out what a command sees of the home folder, and of the folders beside its project.
//!
//! The home folder is empty but for what a [`Survey`] finds that a build needs. Finding that takes
//! far longer than a command may wait, so a survey is kept until a folder that it read has changed.

mod dotfiles;
mod known;
mod logins;
mod secrets;
mod settings;
mod surveyor;
mod toolchains;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentd_protocol::{Env, Paths};

use self::secrets::Walks;
use self::surveyor::{Surveyor, Trace};
use super::layout::{Layout, View, real_path};
use super::listings::{Recent, Stamp, is_among};
use crate::Sandbox;
use crate::repository::git_folders;

/// So many of a survey's stamps are compared before each command. They cover the home folder, and
/// then the folders beside the project from the top down.
const STAMPS_FOR_EACH_COMMAND: usize = 500;
/// How often the other stamps are compared.
const FULL_COMPARISON_INTERVAL: Duration = Duration::from_secs(5);

/// The entries of the home folder that stay as they are when that folder is the workspace.
const PART_OF_A_PROJECT: &str = ".agentd .git .gitattributes .github .gitignore .gitmodules";

static SURVEYS: Recent<Subject, Kept> = Recent::new(8);

/// All that a survey depends on, apart from the file system.
#[derive(PartialEq, Clone)]
struct Subject {
    home: PathBuf,
    /// The user's checkout, also for a command in a worktree.
    project: PathBuf,
    /// The variables that may hold paths.
    env: Env,
}

#[derive(Default)]
struct Kept {
    /// The survey, and when all of its stamps were last compared.
    survey: Option<(Arc<Survey>, Instant)>,
    walks: Walks,
}

/// What was found in the home folder and beside the project. No path has a link in it.
#[derive(Default)]
pub(super) struct Survey {
    /// The command's home folder, and the daemon's if that is another.
    homes: Vec<PathBuf>,
    /// The daemon's own files and folders that exist.
    pub(super) daemon_paths: Vec<PathBuf>,
    /// The well-known places of logins that exist, each with the view that hides it.
    pub(super) credentials: Vec<(PathBuf, View)>,
    /// The folders in whose place a project has one of its own, each with a name for that.
    pub(super) replaced: Vec<(&'static str, PathBuf)>,
    /// The project's files to which protected names in the home folder lead.
    pub(super) linked_from_home: Vec<PathBuf>,
    looks: BTreeMap<PathBuf, Look>,
    /// Variables that lead tools to settings without logins, where no mount can.
    redirections: Vec<(&'static str, PathBuf)>,
    stamps: Vec<(PathBuf, Stamp)>,
}

/// What a survey says of one path.
#[derive(Clone, PartialEq)]
enum Look {
    Shown,
    /// A link on the way to something that is shown.
    Link(PathBuf),
    /// Hidden, apart from what is shown inside it.
    Unlisted,
    /// A secret file beside the project.
    Secret,
    /// A tool's login or history.
    Login,
    /// Settings that hold a login. A copy without the login lies at this path.
    Scrubbed(PathBuf),
}

impl Survey {
    /// The survey for a command with this home folder and environment. This blocks.
    pub(super) fn current(sandbox: &Sandbox, paths: &Paths, home: &Path, env: &Env) -> Arc<Self> {
        let worktree = sandbox.worktree.as_ref();
        let holds_path = |(name, value): &(&String, &String)| {
            let is_about_shell = || is_among(name, "_ OLDPWD PWD");
            *name == "PATH" || (value.starts_with(['/', ':']) && !is_about_shell())
        };
        let variables = env.iter().filter(holds_path);
        let subject = Subject {
            home: home.to_owned(),
            project: worktree
                .map_or(&sandbox.workspace, |it| &it.checkout)
                .clone(),
            env: variables
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
        };

        let kept = SURVEYS.get(subject.clone());
        let mut kept = kept.lock();
        if let Some((survey, compared)) = &mut kept.survey {
            let mut count = STAMPS_FOR_EACH_COMMAND;
            if compared.elapsed() > FULL_COMPARISON_INTERVAL {
                count = usize::MAX;
                *compared = Instant::now();
            }
            let mut stamps = survey.stamps.iter().take(count);
            if stamps.all(|(path, stamp)| stamp.matches(Stamp::of(path))) {
                return survey.clone();
            }
        }
        let survey = Arc::new(Surveyor::new(&subject, paths).survey(&mut kept.walks));
        kept.survey = Some((survey.clone(), Instant::now()));
        survey
    }

    /// Hides the home folder in a layout, and shows what a build needs. The layout must already
    /// have all that the settings and the command's access open or hide, which takes precedence.
    pub(super) fn apply(&self, layout: &mut Layout, sandbox: &Sandbox) {
        let is_open = |view: &View| matches!(view, View::ReadOnly | View::Writable);
        let opened: Vec<PathBuf> = layout
            .entries()
            .filter(|(path, view)| is_open(view) && !self.holds_home(path))
            .map(|(path, _)| path.to_owned())
            .collect();
        let is_opened = |path: &Path| opened.iter().any(|root| path.starts_with(root));
        // Git would take a hidden file for a deleted one, and commit the deletion.
        let may_commit = sandbox.grant.git && !git_folders(&sandbox.workspace).is_empty();
        let may_be_committed = |path: &Path| may_commit && path.starts_with(&sandbox.workspace);

        for home in &self.homes {
            match layout.view_of(home) {
                View::Writable if may_be_committed(home) => {}
                View::Writable => hide_dot_entries(home, layout),
                View::ReadOnly => layout.set_if_unset(home.clone(), View::Unlisted),
                _ => {}
            }
        }

        for (path, look) in &self.looks {
            if opened.contains(path) || may_be_committed(path) {
                continue;
            }
            let view = layout.view_of(path);
            let is_unlisted = *view == View::Unlisted;
            let new_view = match look {
                Look::Shown if is_unlisted => View::ReadOnly,
                Look::Link(target) if is_unlisted => View::Link(target.clone()),
                Look::Unlisted if *view == View::ReadOnly && !is_opened(path) => View::Unlisted,
                Look::Unlisted if is_unlisted => View::Unlisted,
                Look::Secret if *view == View::Writable && is_opened(path) => continue,
                Look::Secret if sandbox.shown.contains(path) => continue,
                Look::Secret if is_open(view) => View::Hidden,
                Look::Login if is_open(view) => View::Blank,
                // Git replaces a repository's settings by renaming, which a mount would stop.
                Look::Scrubbed(_) if *view == View::Writable && path.ends_with(".git/config") => {
                    continue;
                }
                Look::Scrubbed(copy) if is_unlisted || is_open(view) => {
                    View::Scrubbed(copy.clone())
                }
                _ => continue,
            };
            layout.set(path.clone(), new_view);
        }
    }

    pub(super) fn holds_home(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| home.starts_with(path))
    }

    /// For a sandbox without mounts, in which settings that hold a login cannot be opened: points
    /// git and npm at the copies without one.
    pub(super) fn redirect(&self, layout: &mut Layout, env: &mut Env) {
        let is_scrubbed = |(_, view): (&Path, &View)| matches!(view, View::Scrubbed(_));
        if !layout.entries().any(is_scrubbed) {
            return;
        }
        for (variable, copy) in &self.redirections {
            env.insert((*variable).to_owned(), copy.to_string_lossy().into_owned());
            if let Some(folder) = copy.parent().and_then(real_path) {
                layout.set(folder, View::ReadOnly);
            }
        }
    }
}

/// Shows the links on the way to a path, which would be hidden with the folders that hold them.
pub(super) fn show_links(path: &Path, layout: &mut Layout) {
    for (step, target) in Trace::of(path).steps {
        if let Some(target) = target
            && layout.view_of(&step) == &View::Unlisted
        {
            layout.set(step, View::Link(target));
        }
    }
}

/// A home folder that is writable cannot be replaced by an empty one. So this hides the entries in
/// which programs keep their data, one by one.
fn hide_dot_entries(home: &Path, layout: &mut Layout) {
    let settings = home.join(".config");
    let entries_of = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let dot_entries = entries_of(home).filter(|entry| {
        let name = entry.file_name();
        name.as_encoded_bytes().starts_with(b".") && !is_among(name, PART_OF_A_PROJECT)
    });
    let is_link = settings.is_symlink();
    for entry in dot_entries.chain(entries_of(&settings).filter(|_| !is_link)) {
        let path = entry.path();
        if path != settings && !path.is_symlink() && layout.view_of(&path) == &View::Writable {
            layout.set_if_unset(path, View::Unlisted);
        }
    }
}
