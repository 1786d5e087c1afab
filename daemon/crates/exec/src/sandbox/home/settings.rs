//! Shows the settings of git and of package managers. One that holds a login is shown as a copy
//! without it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::surveyor::Surveyor;
use super::{Look, known, logins, toolchains};
use crate::git_settings::{self, File};
use crate::repository::git_folders;
use crate::sandbox::listings::is_among;

/// A larger file is not searched for logins, and is hidden.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

pub(super) fn show(surveyor: &mut Surveyor) {
    for name in known::PLAIN_SETTINGS.split_ascii_whitespace() {
        surveyor.show(&surveyor.locate(name));
    }
    for name in known::SETTINGS.split_ascii_whitespace() {
        show_file(surveyor, &surveyor.locate(name));
    }

    let usual = known::SETTINGS_WITH_PATHS.split_ascii_whitespace();
    let mut files: Vec<PathBuf> = usual.map(|name| surveyor.locate(name)).collect();
    let variables = surveyor.env.iter();
    let named = variables.filter(|(name, _)| is_among(name, known::SETTINGS_VARIABLES));
    files.extend(named.map(|(_, value)| PathBuf::from(value)));
    for file in files {
        let text = show_file(surveyor, &file).unwrap_or_default();
        for path in paths_in(&text, surveyor.home) {
            toolchains::show_named(surveyor, &path);
        }
    }

    let is_moved = |name: &String| name.eq_ignore_ascii_case("npm_config_userconfig");
    if let Some(copy) = copy_of(surveyor, &surveyor.locate(".npmrc"))
        && !surveyor.env.keys().any(is_moved)
    {
        surveyor
            .found
            .redirections
            .push(("npm_config_userconfig", copy));
    }
    show_git(surveyor);
}

fn show_git(surveyor: &mut Surveyor) {
    let (home, project) = (surveyor.home, surveyor.project);
    let global = git_settings::global_files(home, surveyor.env);
    let files = git_settings::read(global.clone(), home);
    for file in &files {
        show_file(surveyor, &file.path);
        for path in paths_for_git(file, project, home) {
            toolchains::show_named(surveyor, &path);
        }
    }
    if files
        .iter()
        .any(|file| copy_of(surveyor, &file.path).is_some())
    {
        redirect_git(surveyor, &global, &files);
    }

    // A command could have made the repository, so its settings may name only what looks like git's.
    let Some(repository) = git_folders(project).pop() else {
        return;
    };
    let is_gits = |path: &Path| {
        let name = path.strip_prefix(home).unwrap_or(path).to_string_lossy();
        let is_plain = !name.contains("..");
        is_plain
            && ["gitconfig", "git/", "hooks", "ignore"]
                .iter()
                .any(|it| name.contains(it))
    };
    surveyor.watch(&repository.join("config"));
    for file in git_settings::read(vec![repository.join("config")], home) {
        if is_gits(&file.path) && !file.path.starts_with(&repository) {
            show_file(surveyor, &file.path);
        }
        for path in paths_for_git(&file, project, home)
            .iter()
            .filter(|it| is_gits(it))
        {
            toolchains::show_named(surveyor, path);
        }
    }
    let lenders = agentd_config::read_text(repository.join("objects/info/alternates"));
    for folder in lenders.unwrap_or_default().lines().map(Path::new) {
        if folder.ends_with("objects") && folder.join("pack").is_dir() {
            surveyor.show(folder);
        }
    }
}

fn paths_for_git(file: &File, project: &Path, home: &Path) -> Vec<PathBuf> {
    let keys = known::GIT_PATH_KEYS.split_ascii_whitespace();
    let values = keys.flat_map(|key| file.values(key));
    values
        .map(|value| git_settings::path_in(value, project, home))
        .collect()
}

/// Git stops at a settings file that it cannot open. So for a sandbox without mounts this saves all
/// of them without logins, as copies that include each other.
fn redirect_git(surveyor: &mut Surveyor, global: &[PathBuf], files: &[File]) {
    let folder = copies_folder(surveyor);
    let place = |file: &Path| folder.join(copy_name(file)).with_extension("git");
    for file in files {
        let text = agentd_config::read_text(&file.path).unwrap_or_default();
        let includes = file.includes(surveyor.home);
        let redirected = |line: &str| {
            let value = line
                .split_once('=')
                .map(|(_, it)| it.trim().trim_matches('"'));
            match includes.iter().find(|(written, _)| Some(*written) == value) {
                Some((_, included)) => format!("path = {:?}\n", place(included)),
                None => format!("{line}\n"),
            }
        };
        let text: String = logins::without(&file.path, &text)
            .lines()
            .map(redirected)
            .collect();
        save(surveyor, &place(&file.path), &text);
    }

    let include = |file: &PathBuf| format!("[include]\npath = {:?}\n", place(file));
    let text: String = global.iter().map(include).collect();
    let first = folder.join(copy_name(Path::new(&text)));
    if save(surveyor, &first, &text) {
        surveyor
            .found
            .redirections
            .push(("GIT_CONFIG_GLOBAL", first));
    }
}

/// Shows a settings file, and returns what a command reads in it.
fn show_file(surveyor: &mut Surveyor, file: &Path) -> Option<String> {
    let real = surveyor.follow(file).filter(|real| real.is_file())?;
    surveyor.show(&real)?;
    scrub(surveyor, &real, file)
}

/// Puts a copy without logins in the place of a file that holds any, and returns what a command
/// reads there. `name` is the path by which tools know the file, which tells its format.
pub(super) fn scrub(surveyor: &mut Surveyor, real: &Path, name: &Path) -> Option<String> {
    surveyor.watch(real);
    let Ok(text) = agentd_config::read_text_within(real, MAX_SETTINGS_BYTES) else {
        surveyor.found.looks.insert(real.to_owned(), Look::Login);
        return None;
    };
    let kept = logins::without(name, &text);
    if kept != text {
        let copy = copies_folder(surveyor).join(copy_name(real));
        let look = if save(surveyor, &copy, &kept) {
            Look::Scrubbed(copy)
        } else {
            Look::Login
        };
        surveyor.found.looks.insert(real.to_owned(), look);
    }
    Some(kept)
}

/// The copy that stands in for a file, if it has one.
fn copy_of(surveyor: &Surveyor, file: &Path) -> Option<PathBuf> {
    match surveyor.found.looks.get(&file.canonicalize().ok()?)? {
        Look::Scrubbed(copy) => Some(copy.clone()),
        _ => None,
    }
}

fn copies_folder(surveyor: &Surveyor) -> PathBuf {
    surveyor.paths.cache.join("settings")
}

fn copy_name(file: &Path) -> String {
    blake3::hash(file.as_os_str().as_encoded_bytes()).to_hex()[..16].to_owned()
}

/// Returns whether the copy now holds the text.
fn save(surveyor: &mut Surveyor, copy: &Path, text: &str) -> bool {
    let is_saved = std::fs::read(copy).is_ok_and(|saved| saved == text.as_bytes())
        || agentd_config::atomic::write_atomic(copy, text.as_bytes()).is_ok();
    // The daemon's cache may be deleted at any time.
    surveyor.watch(copy);
    is_saved
}

/// The paths that a settings file names, in any of the ways to write the home folder.
fn paths_in(text: &str, home: &Path) -> Vec<PathBuf> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"(?-u:[= \t"'>]|file://)(~|\$\{user\.home\}|\$\{?HOME\}?)?(/[^ \t\r\n"'<>,;]+)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    if text.is_empty() {
        return Vec::new();
    }
    let settings = text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    let found = settings.flat_map(|line| PATH.captures_iter(line));
    let paths = found.map(|found| match found.get(1) {
        Some(_) => home.join(found[2].trim_start_matches('/')),
        None => PathBuf::from(&found[2]),
    });
    paths.collect()
}
