//! Reads a git command for what it asks of the repository: where it runs, whether it is ordinary
//! work, whether it signs, and which remote it names.

use std::path::PathBuf;

use super::arguments::Arguments;
use super::{Word, git, is_system_program, list_contains};
use crate::shell::{Folders, Part};

/// The subcommands of ordinary work, each with all the flags that it may have. None of these flags
/// forces, deletes, rewrites, or skips a hook.
const ORDINARY: &[(&str, &str)] = &[
    (
        "add stage",
        "-A -N -n -u -v --all --chmod --dry-run --intent-to-add --no-all --renormalize --update \
         --verbose",
    ),
    (
        "commit",
        "-F -S -a -i -m -o -q -s -v --all --allow-empty --author --cleanup --date --file --fixup \
         --gpg-sign --include --message --no-edit --only --quiet --signoff --trailer --verbose",
    ),
    ("branch", "-q --no-track --quiet"),
    ("checkout", "-b -q --no-track --quiet"),
    ("switch", "-c -q --create --no-track --quiet"),
    ("restore", "-S -q --quiet --staged"),
    ("rm", "-q -r --cached --ignore-unmatch --quiet"),
    ("mv", "-v --verbose"),
];

/// A git command.
pub(crate) struct GitLine<'a> {
    part: &'a Part,
    /// The words between `git` and the subcommand.
    options: &'a [Word],
    pub(crate) subcommand: &'a str,
    /// The words after the subcommand.
    rest: &'a [Word],
    arguments: Arguments<'a>,
}

impl<'a> GitLine<'a> {
    /// Returns `None` for another program, and for git with no subcommand.
    pub(crate) fn of(part: &'a Part) -> Option<Self> {
        if part.program() != "git" {
            return None;
        }
        let words = part.arguments();
        let command = git::without_options(words);
        let (subcommand, rest) = command.split_first()?;
        Some(Self {
            part,
            options: &words[..words.len() - command.len()],
            subcommand: subcommand.text(),
            rest,
            arguments: Arguments::split(rest, value_flags(subcommand.text())),
        })
    }

    /// Whether any of the listed flags is given.
    pub(crate) fn has(&self, flags: &str) -> bool {
        self.arguments.has(flags)
    }

    pub(crate) fn operand(&self, index: usize) -> Option<&'a Word> {
        self.arguments.operands.get(index).copied()
    }

    /// The value of the first of the listed flags that is given.
    pub(crate) fn value(&self, flags: &str) -> Option<&Word> {
        self.arguments.values(flags).first().copied()
    }

    /// The folders in which git may look for its repository.
    pub(crate) fn folders(&self) -> Folders {
        let mut folders = self.part.folders.clone();
        for folder in self.option_values("-C") {
            folders = folder.paths(&folders);
        }
        folders
    }

    /// The settings that `-c` gives, with their keys in lower case.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (String, String)> {
        self.option_values("-c").map(|word| {
            let (key, value) = word.text().split_once('=').unwrap_or((word.text(), "true"));
            (key.to_lowercase(), value.to_owned())
        })
    }

    fn option_values(&self, name: &'static str) -> impl Iterator<Item = &'a Word> + use<'a> {
        let pairs = self.options.windows(2);
        pairs.filter_map(move |pair| (pair[0].text() == name).then_some(&pair[1]))
    }

    /// Whether an option names the repository, so that the folder does not show it.
    pub(crate) fn names_repository(&self) -> bool {
        let names = |option: &Word| {
            let text = option.text();
            text.starts_with("--git-dir") || text.starts_with("--work-tree") || text == "--bare"
        };
        self.options.iter().any(names)
    }

    /// Whether the command only makes a branch, stages or commits.
    pub(crate) fn is_ordinary(&self) -> bool {
        let Some((_, flags)) = ORDINARY
            .iter()
            .find(|(subcommands, _)| list_contains(subcommands, self.subcommand))
        else {
            return false;
        };
        let does_only_that = match self.subcommand {
            "checkout" => self.has("-b"),
            "switch" => self.has("-c --create"),
            "restore" => self.has("-S --staged"),
            _ => true,
        };
        does_only_that
            && self.arguments.has_only(flags)
            && self.is_plain_git()
            && self.shows_all_flags()
    }

    /// Whether it is the installed git, with no variable or option that could change what it runs.
    fn is_plain_git(&self) -> bool {
        let mut options = self.options.iter();
        while let Some(option) = options.next() {
            let is_plain = match option.text() {
                "-C" => options.next().is_some_and(|folder| !folder.is_dynamic()),
                other => list_contains("-P --no-pager", other),
            };
            if !is_plain {
                return false;
            }
        }
        self.part.variables.is_empty() && is_system_program(&self.part.words[0])
    }

    /// Whether no word can turn into a flag when the shell fills it in.
    fn shows_all_flags(&self) -> bool {
        // `git add` has no flag that takes the next word, so nothing after `--` can be a flag.
        if list_contains("add stage", self.subcommand) {
            let mut before_dashes = self.rest.iter().take_while(|word| word.text() != "--");
            return before_dashes.all(|word| word.value.is_some());
        }

        let messages = self.arguments.values("-m --message");
        let is_message =
            |word: &Word| word.is_quoted && messages.iter().any(|text| text.raw == word.raw);
        let mut operands = self.arguments.operands.iter();
        let mut computed = self.rest.iter().filter(|word| word.is_dynamic());
        operands.all(|word| !word.is_dynamic()) && computed.all(is_message)
    }

    /// The files that the command takes a message or a list of paths from.
    pub(crate) fn files_read(&self) -> Vec<Option<PathBuf>> {
        if !list_contains("commit merge tag", self.subcommand) {
            return Vec::new();
        }
        let mut files = self
            .arguments
            .values("-F -t --file --pathspec-from-file --template");
        files.retain(|file| file.text() != "-");
        self.paths_of(&files)
    }

    /// The files of the checkout that ordinary work moves or deletes.
    pub(crate) fn files_changed(&self) -> Vec<Option<PathBuf>> {
        if list_contains("mv rm", self.subcommand) && !self.has("--cached") {
            self.paths_of(&self.arguments.operands)
        } else {
            Vec::new()
        }
    }

    fn paths_of(&self, words: &[&Word]) -> Vec<Option<PathBuf>> {
        let folders = self.folders();
        let paths = |word: &&Word| {
            // Git has patterns of its own, which may stand for any file.
            if word.text().starts_with(':') || word.text().contains(['*', '?', '[', '\\']) {
                vec![None]
            } else {
                word.paths(&folders)
            }
        };
        words.iter().flat_map(paths).collect()
    }
}

/// The flags of a subcommand that take a value.
fn value_flags(subcommand: &str) -> &'static str {
    match subcommand {
        "commit" => {
            "-C -F -c -m -t --author --cleanup --date --file --fixup --message \
             --pathspec-from-file --squash --template --trailer"
        }
        "tag" => "-F -m -u --file --local-user --message",
        "merge" => "-F -X -m -s --file --message --strategy",
        "checkout" => "-b",
        "switch" => "-c --create",
        "push" => "-o --exec --push-option --receive-pack --repo",
        "fetch" | "pull" | "ls-remote" => {
            "-X -j -o -s --deepen --depth --filter --jobs --refmap --shallow-exclude \
             --shallow-since --strategy --upload-pack"
        }
        "clone" => {
            "-b -c -j -o -u --branch --config --depth --filter --jobs --origin --reference \
             --separate-git-dir --shallow-since --template --upload-pack"
        }
        _ => "",
    }
}
