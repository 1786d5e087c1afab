//! What is known of everyday programs: which only read, which files they touch, and what they need
//! beyond the sandbox.

mod arguments;
mod git;
mod git_line;
mod narrow;
mod needs;
mod readers;
mod scripts;
mod writers;

pub(super) use self::git::without_options as git_without_options;
pub(super) use self::git_line::GitLine;
pub(super) use self::narrow::{runs_no_input, safe_prefix_length};
pub(super) use self::needs::needs;
pub(super) use self::readers::find_roots;
pub(super) use self::writers::{Written, is_routine, only_tests, writes};
use super::shell::Word;

/// What a command does to files, as far as its words show.
#[derive(Clone, Debug, Default)]
pub(super) struct Usage {
    /// Whether the command changes nothing, runs nothing else, and reads nothing but `files`.
    pub(super) is_read_only: bool,
    pub(super) files: Vec<(FileUse, Word)>,
}

/// What a command does to one file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileUse {
    /// The command sees only names, sizes and the like.
    Lists,
    Reads,
    /// An unknown program has this argument, which may be a file that the program reads.
    Mentions,
    /// The command reads the files under this folder.
    Searches(SearchScope),
    Writes,
}

/// Which of the files under a folder a recursive search reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SearchScope {
    Everything,
    /// All but hidden files and those that git ignores, as `rg` does.
    Visible,
    /// All but the files that git ignores, as `git grep` does.
    Tracked,
}

/// Tells what a command does to files. The globs in `words` must be expanded already.
pub(super) fn usage(words: &[Word]) -> Usage {
    let Some((program, arguments)) = words.split_first() else {
        return Usage::default();
    };
    let name = program.program();
    let mut usage = if name == "git" {
        git::usage(arguments)
    } else {
        readers::usage(name, arguments)
    };
    usage.is_read_only &= is_system_program(program);
    usage
}

/// Whether the word names an installed program, rather than a file that only shares its name.
pub(super) fn is_system_program(program: &Word) -> bool {
    let is_installed =
        |path: &str| matches!(path.rsplit_once('/'), None | Some(("/bin" | "/usr/bin", _)));
    program.value.as_deref().is_some_and(is_installed)
}

/// Whether `name` is in a list of names that are separated by spaces, as the tables here are.
pub(super) fn list_contains(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}
