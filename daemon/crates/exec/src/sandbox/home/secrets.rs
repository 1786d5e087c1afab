//! Shows the folders beside the project, and hides the secret files in all that is shown.
//!
//! A folder beside the project is searched to the bottom. A toolchain or a cache is searched only
//! near its top, where tools keep their logins and histories.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::FileType;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::surveyor::Surveyor;
use super::{Look, known, settings};
use crate::has_secret_name;
use crate::sandbox::known_caches;
use crate::sandbox::layout::real_path;
use crate::sandbox::listings::{Listings, is_among};

/// The most entries that are read beside the project, and for how long.
const MAX_ENTRIES: usize = 250_000;
const MAX_SEARCH_TIME: Duration = Duration::from_secs(5);
/// The most secret files that are hidden one by one beside the project. Each costs every command a
/// mount.
const MAX_SECRETS: usize = 200;
/// How many levels of a toolchain or a cache are searched.
const TOOL_LEVELS: usize = 3;
/// A larger `.pem` file is a bundle of certificates.
const MAX_KEY_BYTES: u64 = 64 << 10;

/// Folders that hold only installed packages or build output.
const INSTALLED: &str = "__pycache__ node_modules site-packages";
/// These often export keys. A folder of dotfiles has them with or without the dot.
const SHELL_FILES: &str = "bash_aliases bash_profile bashrc config.fish zprofile zshenv zshrc";
/// A tool's file or folder with such a word in its name holds logins, or what the user has typed.
const PRIVATE_WORDS: &str = "\
    auth cookie cookies credential credentials creds hist history login logins oauth passwords \
    secret secrets security session sessions token tokens";
const DATA_EXTENSIONS: &str =
    "bak bin dat db ini json jsonl log sqlite sqlite3 toml txt xml yaml yml";
const SETTINGS_EXTENSIONS: &str = "cfg conf config gradle ini kts properties sbt toml yaml yml";
const SETTINGS_NAMES: &str = ".condarc .npmrc .yarnrc config npmrc settings";

/// What the searches remember, so that the next ones read only the folders that have changed.
#[derive(Default)]
pub(super) struct Walks {
    tools: Listings,
    neighbours: Listings,
}

/// The search of one folder beside the project.
struct Neighbour {
    root: PathBuf,
    unsearched: VecDeque<PathBuf>,
    secrets: Vec<PathBuf>,
}

pub(super) fn hide(surveyor: &mut Surveyor, walks: &mut Walks) {
    walks.tools.begin();
    walks.neighbours.begin();
    let cache = real_path(known_caches::in_home(".cache", surveyor.home, surveyor.env));
    for folder in surveyor.tool_folders.clone() {
        let is_cache = Some(&folder) == cache.as_ref();
        hide_logins(surveyor, &mut walks.tools, folder, is_cache);
    }

    let mut roots = show_neighbours(surveyor, &mut walks.neighbours);
    // Go's cache is also where projects used to lie.
    let go_sources = real_path(surveyor.home.join("go/src"));
    roots.extend(go_sources.filter(|it| !surveyor.project.starts_with(it)));
    let mut neighbours = search(surveyor, &mut walks.neighbours, roots);

    neighbours.sort_by_key(|neighbour| neighbour.secrets.len());
    let mut room = MAX_SECRETS;
    for neighbour in neighbours {
        if !neighbour.unsearched.is_empty() || neighbour.secrets.len() > room {
            hide_all_but_toolchains(surveyor, &mut walks.tools, neighbour.root);
            continue;
        }
        room -= neighbour.secrets.len();
        for secret in neighbour.secrets {
            surveyor.found.looks.insert(secret, Look::Secret);
        }
    }
}

/// Hides a folder beside the project whose secret files cannot be hidden one by one.
fn hide_all_but_toolchains(surveyor: &mut Surveyor, listings: &mut Listings, root: PathBuf) {
    if surveyor.is_in_home(&root) {
        surveyor.found.looks.insert(root, Look::Unlisted);
        return;
    }
    // Toolchains outside the home folder have not been searched, and the folder may itself be one.
    let looks = surveyor.found.looks.iter();
    let shown = looks.filter(|(path, look)| path.starts_with(&root) && **look == Look::Shown);
    let mut toolchains: Vec<PathBuf> = shown.map(|(path, _)| path.clone()).collect();
    toolchains.retain(|path| path.is_dir() && !surveyor.tool_folders.contains(path));
    for folder in toolchains {
        hide_logins(surveyor, listings, folder, false);
    }
    surveyor.found.looks.entry(root).or_insert(Look::Unlisted);
}

/// Hides the logins and histories near the top of a toolchain or a cache.
fn hide_logins(surveyor: &mut Surveyor, listings: &mut Listings, top: PathBuf, is_cache: bool) {
    let mut pending = vec![(top, 1)];
    while let Some((folder, level)) = pending.pop() {
        let listing = listings.list(&folder, may_hold_login);
        surveyor.found.stamps.push((folder.clone(), listing.stamp));

        for name in listing
            .marked
            .iter()
            .filter(|it| !listing.folders.contains(it))
        {
            let file = folder.join(name);
            if is_tools_settings(name) && !has_private_word(name) {
                if !matches!(surveyor.found.looks.get(&file), Some(Look::Scrubbed(_))) {
                    settings::scrub(surveyor, &file, &file);
                }
            } else if has_private_word(name) || is_secret_file(&file) {
                surveyor.found.looks.insert(file, Look::Login);
            }
        }
        for name in &listing.folders {
            let subfolder = folder.join(name);
            let is_private_cache = is_cache
                && (has_private_word(name) || level == 1 && is_among(name, known::PRIVATE_CACHES));
            if is_passed_over(surveyor, &subfolder) {
                continue;
            }
            if is_private_cache || is_secret_folder(name) {
                surveyor.found.looks.insert(subfolder, Look::Unlisted);
            } else if level < TOOL_LEVELS && !is_among(name, known::CONTENT) {
                pending.push((subfolder, level + 1));
            }
        }
    }
}

/// Shows what lies beside the project, and returns the folders among it.
fn show_neighbours(surveyor: &mut Surveyor, listings: &mut Listings) -> Vec<PathBuf> {
    let (home, project) = (surveyor.home, surveyor.project);
    let parent = if surveyor.holds_home(project) {
        home
    } else {
        project.parent().unwrap_or(project)
    };
    // Beside a project in `~/.config` lie other programs' settings.
    let mut above = parent.strip_prefix(home).into_iter().flatten();
    if is_among(parent, known::SYSTEM_FOLDERS) || above.any(starts_with_dot) {
        return Vec::new();
    }

    let listing = listings.list(parent, may_be_secret);
    surveyor
        .found
        .stamps
        .push((parent.to_owned(), listing.stamp));
    let is_mixed = surveyor.is_in_home(parent)
        && (surveyor.holds_home(parent) || surveyor.is_personal(parent));
    let mut folders = Vec::new();
    for name in &listing.folders {
        let folder = parent.join(name);
        let is_unrelated = is_mixed && (starts_with_dot(name) || surveyor.is_personal(&folder));
        if is_secret_folder(name) {
            surveyor.found.looks.insert(folder, Look::Secret);
        } else if !is_unrelated && !is_passed_over(surveyor, &folder) {
            folders.push(folder);
        }
    }

    if is_mixed {
        for folder in &folders {
            surveyor.show(folder);
        }
        // A link shows nothing by itself, and may lead to another disk.
        for entry in parent.read_dir().into_iter().flatten().flatten() {
            if let Ok(target) = entry.path().read_link() {
                surveyor
                    .found
                    .looks
                    .insert(entry.path(), Look::Link(target));
            }
        }
    } else {
        surveyor.found.looks.insert(parent.to_owned(), Look::Shown);
    }
    if !is_mixed || surveyor.holds_home(project) {
        for secret in secrets_among(surveyor, parent, &listing.marked) {
            surveyor.found.looks.insert(secret, Look::Secret);
        }
    }
    folders
}

/// Searches the folders by turns, so that a huge one cannot use up the limit before a small one is
/// done.
fn search(surveyor: &mut Surveyor, listings: &mut Listings, roots: Vec<PathBuf>) -> Vec<Neighbour> {
    let start = |root: PathBuf| Neighbour {
        unsearched: [root.clone()].into(),
        root,
        secrets: Vec::new(),
    };
    let mut pending: VecDeque<Neighbour> = roots.into_iter().map(start).collect();
    let mut done = Vec::new();
    let began = Instant::now();
    let mut entries = 0;
    while entries < MAX_ENTRIES
        && began.elapsed() < MAX_SEARCH_TIME
        && let Some(mut neighbour) = pending.pop_front()
    {
        let Some(folder) = neighbour.unsearched.pop_front() else {
            done.push(neighbour);
            continue;
        };
        let listing = listings.list(&folder, may_be_secret);
        surveyor.found.stamps.push((folder.clone(), listing.stamp));
        entries += listing.size.unwrap_or(0);
        neighbour
            .secrets
            .extend(secrets_among(surveyor, &folder, &listing.marked));

        for name in &listing.folders {
            let subfolder = folder.join(name);
            let is_build = name == "target" && subfolder.join("CACHEDIR.TAG").exists();
            if is_secret_folder(name) {
                neighbour.secrets.push(subfolder);
            } else if name == ".git" {
                // A remote's address may hold a token.
                let file = subfolder.join("config");
                if file.is_file() {
                    settings::scrub(surveyor, &file, &file);
                }
            } else if !is_build
                && !is_among(name, INSTALLED)
                && !is_passed_over(surveyor, &subfolder)
            {
                neighbour.unsearched.push_back(subfolder);
            }
        }
        pending.push_back(neighbour);
    }
    done.extend(pending);
    done
}

/// The secret files among the entries that a listing has marked.
fn secrets_among(surveyor: &mut Surveyor, folder: &Path, names: &[OsString]) -> Vec<PathBuf> {
    let mut secrets = Vec::new();
    for name in names {
        let file = folder.join(name);
        if name == ".npmrc" {
            settings::scrub(surveyor, &file, &file);
        } else if name == "secrets" {
            // The names of the files in it do not tell by themselves.
            let entries = file.read_dir().into_iter().flatten().flatten();
            let inside = entries
                .map(|entry| entry.path())
                .filter(|it| it.is_file() && !it.is_symlink());
            secrets.extend(inside.filter(|it| it.extension().is_none() || is_secret_file(it)));
        } else if is_secret_file(&file) {
            secrets.push(file);
        }
    }
    secrets
}

/// Whether a folder has a view or a search of its own.
fn is_passed_over(surveyor: &Surveyor, folder: &Path) -> bool {
    let found = &surveyor.found;
    let is = |path: &PathBuf| path.as_os_str() == folder.as_os_str();
    // A project whose `bin` is on the `PATH` is still a project.
    let is_toolchain = || surveyor.tool_folders.contains(folder) && !folder.join(".git").exists();
    folder.as_os_str() == surveyor.project.as_os_str()
        || found.homes.iter().any(is)
        || found.daemon_paths.iter().any(is)
        || found.replaced.iter().any(|(_, path)| is(path))
        || is_toolchain()
}

/// Whether a file is named like a secret, and is not one of the public files that are.
pub(super) fn is_secret_file(file: &Path) -> bool {
    let Some(name) = file.file_name() else {
        return false;
    };
    let folder = file.parent().and_then(Path::file_name).unwrap_or_default();
    if file.extension().is_some_and(|it| it == "pem") {
        let text = agentd_config::read_text_within(file, MAX_KEY_BYTES);
        return text.is_ok_and(|text| text.contains("PRIVATE KEY") || !text.contains("-----BEGIN"));
    }
    // Go's own defaults are in `go.env`.
    name != "go.env" && (is_shells(name) || has_secret_name(&Path::new(folder).join(name)))
}

fn may_be_secret(name: &OsStr, kind: FileType) -> bool {
    if kind.is_dir() {
        return name == "secrets";
    }
    kind.is_file() && (is_shells(name) || has_secret_name(Path::new(name)))
}

fn may_hold_login(name: &OsStr, kind: FileType) -> bool {
    kind.is_file()
        && (may_be_secret(name, kind) || has_private_word(name) || is_tools_settings(name))
}

/// Whether all that a folder holds is secret, as with `.ssh`.
fn is_secret_folder(name: &OsStr) -> bool {
    starts_with_dot(name) && has_secret_name(&Path::new(name).join("any.file"))
}

fn is_shells(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_history = name.starts_with('.') && name.ends_with("history");
    is_history || is_among(name.trim_start_matches('.'), SHELL_FILES)
}

fn has_private_word(name: &OsStr) -> bool {
    let extension = Path::new(name).extension();
    let name = name.to_string_lossy();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    extension.is_none_or(|it| is_among(it, DATA_EXTENSIONS))
        && words.any(|word| is_among(word, PRIVATE_WORDS))
}

fn is_tools_settings(name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    let stem = text.split(['.', '-', '_']).next().unwrap_or_default();
    let extension = Path::new(name).extension();
    is_among(name, SETTINGS_NAMES)
        || extension.is_some_and(|it| {
            is_among(it, SETTINGS_EXTENSIONS)
                || is_among(stem, SETTINGS_NAMES) && is_among(it, DATA_EXTENSIONS)
        })
}

fn starts_with_dot(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
