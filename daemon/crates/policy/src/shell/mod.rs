//! Takes a shell command apart into the simple commands that it runs and the files that it
//! redirects.
//!
//! Whatever the parser does not follow for certain becomes a [`Doubt`], never a silent gap.

mod constructs;
mod cut;
mod glob;
mod syntax;
mod walk;
mod word;
mod wrappers;

use std::path::{Path, PathBuf};

pub(super) use self::constructs::is_plain_test;
pub use self::cut::Condition;
pub(super) use self::cut::{Piece, cut};
pub(super) use self::glob::expand_globs;
pub(super) use self::word::{Word, is_harmless_variable};
use crate::programs::git_without_options;

/// What a command line does, as far as its text shows.
#[derive(Debug, Default)]
pub(super) struct Script {
    pub(super) parts: Vec<Part>,
    pub(super) redirects: Vec<Redirect>,
    /// The gravest doubt about the line, if the parser has any.
    pub(super) doubt: Option<Doubt>,
}

/// A reason why a script may do more than its parts show, from the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// The script uses syntax that is not followed to the end, such as arithmetic or a function.
    Construct,
    /// The script runs commands that its text does not show, as `$tool x` and `eval "$x"` do.
    Hidden,
    /// The script does not parse, or the shell may read it differently from the parser.
    Syntax,
}

/// One simple command of a script, such as each side of `make | tail`.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) role: Role,
    /// The command as it was typed, with its variables and wrappers.
    pub(super) written: String,
    /// The assignments before the command that could change what it does, each followed by a
    /// space.
    pub(super) variables: String,
    /// The program and its arguments. A bare assignment has none.
    pub(super) words: Vec<Word>,
    /// The folders in which the command may run.
    pub(super) folders: Folders,
    /// A byte of the line that lies in the same pipeline as the command.
    pub(super) offset: usize,
}

/// Which rules a part is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The part must be allowed before the script may run.
    Judged,
    /// Only deny and ask rules see the part. Another part must be allowed in its place, as
    /// `sudo rm x` must for `rm x`.
    Observed,
}

/// A redirection to or from a file.
#[derive(Debug)]
pub(super) struct Redirect {
    pub(super) writes: bool,
    pub(super) target: Word,
    pub(super) folders: Folders,
    /// As in [`Part`].
    pub(super) offset: usize,
}

/// The working folders that a command may have, given the `cd` commands before it. `None` stands
/// for a folder that the text does not show.
pub(super) type Folders = Vec<Option<PathBuf>>;

impl Script {
    /// Parses a command line that starts in `cwd`. `home` is what `~` stands for.
    pub(super) fn parse(text: &str, cwd: &Path, home: &Path) -> Self {
        walk::Walker::new(cwd, home).walk(text)
    }
}

impl Part {
    /// The program's name without its folder.
    pub(super) fn program(&self) -> &str {
        self.words.first().map_or("", Word::program)
    }

    pub(super) fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The command as typed, without wrappers and harmless variables.
    pub(super) fn text(&self) -> String {
        let words: Vec<_> = self.words.iter().map(|word| word.raw.as_str()).collect();
        format!("{}{}", self.variables, words.join(" "))
            .trim_end()
            .to_owned()
    }

    /// The spellings that an allow rule may match: as typed, without wrappers, and without quotes.
    pub(super) fn spellings(&self) -> Vec<String> {
        let mut spellings = vec![self.written.clone(), self.text()];
        // Without its quotes, a program named `'npm test'` would pass for `npm` with an argument.
        if let Some(program) = self.words.first()
            && !program.text().contains(' ')
        {
            let command = unquoted(program.text(), self.arguments());
            spellings.push(format!("{}{command}", self.variables));
        }
        spellings
    }

    /// The spellings that a deny or ask rule may match. They add to [`Self::spellings`] the command
    /// without its variables, without the program's folder, and without git's global options.
    pub(super) fn restriction_spellings(&self) -> Vec<String> {
        let mut typed = vec![self.program()];
        typed.extend(self.arguments().iter().map(|word| word.raw.as_str()));

        let mut spellings = self.spellings();
        spellings.push(typed.join(" "));
        spellings.push(unquoted(self.program(), self.arguments()));
        if self.program() == "git" {
            spellings.push(unquoted("git", git_without_options(self.arguments())));
        }
        spellings
    }
}

/// Joins a program and its arguments into a command, without their quotes.
pub(super) fn unquoted(program: &str, arguments: &[Word]) -> String {
    std::iter::once(program)
        .chain(arguments.iter().map(Word::text))
        .collect::<Vec<_>>()
        .join(" ")
}
