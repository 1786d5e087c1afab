//! Takes out the new statements that end a program with success as soon as their file is loaded.
//!
//! Such a statement also ends the test runner that loads the file, before any test has failed.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::files::Files;
use super::names::{ending_of, has};

/// The languages in which loading a file runs it. Shell scripts often end with such a statement.
const SCRIPTS: &str = "cjs cts js jsx lua mjs mts php pl py rb ts tsx";

/// An exit with the status 0 that is not indented, and so is in no function or condition.
static EXIT: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"(?:import \w+; *)?(?:(?:os|sys|process|Process|Deno)\.)?";
    let exit = r"(?:_?exit!?|reallyExit|quit|raise SystemExit) *(?:\( *0? *\)|0)?";
    Regex::new(&format!(r"(?mR)^{before}{exit};? *(?:(?:#|//).*)?$")).expect("a valid pattern")
});

/// Returns the text without such exits of each file that had none before.
pub(super) fn remove(files: &Files) -> Vec<(PathBuf, String)> {
    let has_exit = |text: &String| EXIT.is_match(text);
    files
        .changed()
        .filter(|path| has(&ending_of(path), SCRIPTS))
        .filter(|path| !files.old_text(path).as_ref().is_some_and(has_exit))
        .filter_map(|path| {
            let text = files.new_text(path).filter(has_exit)?;
            Some((path.to_owned(), EXIT.replace_all(&text, "").into_owned()))
        })
        .collect()
}
