//! Asks git about what a command has changed, and takes back the settings that make git run programs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::sandbox::listings::is_among;

/// A command could have left a named pipe where git reads a file.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The sections in which some key names a program, a file to load, or where data is sent. Each has
/// the keys that do not. Any key of another section is harmless.
const SECTIONS: &[(&str, &str)] = &[
    (
        "alias browser credential delta difftool fsmonitor gpg gui guitool help hook http imap \
         include includeif instaweb interactive maintenance man mergetool pager protocol sendemail \
         sequence ssh tar trailer uploadpack url web",
        "postbuffer",
    ),
    (
        "core",
        "abbrev autocrlf bare commentchar compression eol filemode ignorecase logallrefupdates \
         longpaths precomposeunicode quotepath repositoryformatversion safecrlf sharedrepository \
         sparsecheckout sparsecheckoutcone symlinks untrackedcache whitespace",
    ),
    (
        "diff",
        "algorithm colormoved context mnemonicprefix noprefix renamelimit renames",
    ),
    ("filter", "required"),
    (
        "gc",
        "auto autodetach pruneexpire reflogexpire reflogexpireunreachable",
    ),
    ("init", "defaultbranch"),
    ("lfs", "access locksverify repositoryformatversion"),
    ("merge", "conflictstyle ff log renamelimit renames"),
    (
        "receive",
        "denycurrentbranch denydeletes denynonfastforwards",
    ),
    (
        "remote",
        "fetch gh-resolved mirror partialclonefilter promisor prune push pushdefault tagopt",
    ),
    ("submodule", "active branch ignore recurse shallow"),
];

/// What `git lfs install` sets.
const LFS_FILTERS: [&str; 3] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs filter-process",
];

/// The values of each key.
type Settings = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

/// Gives each setting in `file` that could run a program the value that it has in the text `before`,
/// and keeps all other changes. Returns the keys that it set back, or `None` if it could not.
pub(super) fn take_back_settings(file: &Path, before: &[u8]) -> Option<Vec<String>> {
    let before = settings_in(before)?;
    let risky_changes = || {
        let now = settings_in(&std::fs::read(file).ok()?)?;
        let keys: BTreeSet<&Vec<u8>> = before.keys().chain(now.keys()).collect();
        let is_risky = |key: &&Vec<u8>| {
            let (old, new) = (before.get(*key), now.get(*key));
            let mut values = new.or(old).into_iter().flatten();
            old != new && values.any(|value| !is_harmless(file, key, value))
        };
        Some(
            keys.into_iter()
                .filter(is_risky)
                .cloned()
                .collect::<Vec<_>>(),
        )
    };

    let keys = risky_changes()?;
    for key in &keys {
        let edit = |action: &str, value: Option<&[u8]>| {
            let words = [
                b"config",
                b"--file".as_slice(),
                file.as_os_str().as_bytes(),
                action.as_bytes(),
                b"--",
                key,
            ];
            let words: Vec<&[u8]> = words.into_iter().chain(value).collect();
            ask(Path::new("/"), &words, b"")
        };
        edit("--unset-all", None);
        for value in before.get(key).into_iter().flatten() {
            edit("--add", Some(value));
        }
    }
    let is_done = keys.is_empty() || risky_changes()?.is_empty();
    let names = keys
        .iter()
        .map(|key| String::from_utf8_lossy(key).into_owned());
    is_done.then(|| names.collect())
}

fn settings_in(text: &[u8]) -> Option<Settings> {
    let mut settings = Settings::new();
    if text.is_empty() {
        return Some(settings);
    }
    let words: [&[u8]; 6] = [
        b"config",
        b"--file",
        b"-",
        b"--no-includes",
        b"--list",
        b"--null",
    ];
    let listing = ask(Path::new("/"), &words, text)?;
    for entry in listing.split(|byte| *byte == 0).filter(|it| !it.is_empty()) {
        let mut parts = entry.splitn(2, |byte| *byte == b'\n');
        let key = parts.next().unwrap_or_default().to_vec();
        let value = parts.next().unwrap_or(b"true").to_vec();
        settings.entry(key).or_default().push(value);
    }
    Some(settings)
}

fn is_harmless(file: &Path, key: &[u8], value: &[u8]) -> bool {
    let key = String::from_utf8_lossy(key);
    let value = String::from_utf8_lossy(value);
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    match (section, name) {
        // An address such as `ext::program` runs that program.
        ("remote" | "submodule", "url" | "pushurl") | ("branch", "remote" | "pushremote") => {
            let helper = value
                .split_once("::")
                .filter(|(name, _)| !name.contains(['/', '[']));
            helper.is_none() && !value.starts_with('-')
        }
        ("submodule", "update") => !value.starts_with('!'),
        ("core", "worktree") => file.iter().any(|folder| folder == "modules"),
        ("filter", "clean" | "smudge" | "process") => LFS_FILTERS.contains(&value.as_ref()),
        _ => {
            let row = SECTIONS
                .iter()
                .find(|(sections, _)| is_among(section, sections));
            row.is_none_or(|(_, harmless)| is_among(name, harmless))
        }
    }
}

/// Whether a file is the `commondir` that `git worktree add` writes.
pub(super) fn is_pointer_of_worktree(file: &Path, content: &[u8]) -> bool {
    let worktrees = file
        .ancestors()
        .nth(2)
        .filter(|it| it.ends_with("worktrees"));
    let repository = worktrees.and_then(Path::parent);
    file.ends_with("commondir")
        && content == b"../..\n"
        && repository.is_some_and(|it| it.join("HEAD").is_file() && it.join("objects").is_dir())
}

/// Whether the index of the file's repository has this content at the file's path.
pub(super) fn is_as_staged(file: &Path, content: &[u8]) -> bool {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else {
        return false;
    };
    let object = [b":./", name.as_bytes()].concat();
    let staged = ask(folder, &[b"cat-file", b"blob", &object], b"");
    staged.is_some_and(|staged| staged == content || staged == with_unix_line_ends(content))
}

/// Whether the file's repository holds this content anywhere.
pub(super) fn is_stored(file: &Path, content: &[u8]) -> bool {
    let folder = file.parent().unwrap_or(file);
    let holds = |content: &[u8]| {
        let id = ask(
            folder,
            &[b"hash-object", b"--no-filters", b"--stdin"],
            content,
        )?;
        ask(folder, &[b"cat-file", b"-e", id.trim_ascii()], b"")
    };
    holds(content).is_some() || holds(&with_unix_line_ends(content)).is_some()
}

fn with_unix_line_ends(content: &[u8]) -> Vec<u8> {
    let lines = content.split_inclusive(|byte| *byte == b'\n');
    let lines = lines.map(|line| match line.strip_suffix(b"\r\n") {
        Some(text) => [text, b"\n"].concat(),
        None => line.to_vec(),
    });
    lines.flatten().collect()
}

/// Runs git, and returns what it printed if it succeeded. This blocks.
fn ask(folder: &Path, words: &[&[u8]], input: &[u8]) -> Option<Vec<u8>> {
    // Files, unlike pipes, never make either side wait for the other.
    let mut input_file = tempfile::tempfile().ok()?;
    input_file.write_all(input).ok()?;
    input_file.rewind().ok()?;
    let mut output_file = tempfile::tempfile().ok()?;

    let mut git = crate::git(folder).into_std();
    git.args(words.iter().map(|word| OsStr::from_bytes(word)));
    // A repository that lacks an object may be set up to fetch it.
    git.env("GIT_NO_LAZY_FETCH", "1")
        .env("GIT_ALLOW_PROTOCOL", "");
    git.stdin(input_file)
        .stdout(output_file.try_clone().ok()?)
        .stderr(Stdio::null());
    let mut child = git.spawn().ok()?;
    let began = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait().ok()? {
            break status;
        }
        if began.elapsed() > TIMEOUT {
            _ = child.kill();
        }
        std::thread::sleep(POLL_INTERVAL);
    };

    let mut output = Vec::new();
    output_file.rewind().ok()?;
    output_file.read_to_end(&mut output).ok()?;
    status.success().then_some(output)
}
