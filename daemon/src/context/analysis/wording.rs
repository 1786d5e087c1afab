//! Reads from a request's English words what it is about, with no model involved.

use std::sync::LazyLock;

use regex::Regex;

/// How much of a request is examined.
const MAX_BYTES: usize = 4000;

// Each of these lists has its words in lower case, separated by single spaces.
const CHECK_WORDS: &str = "test tests spec specs suite checks ci pytest unittest";
const FAILURE_WORDS: &str = "fail fails failed failing failure failures broken red pass passing";
/// A request with one of these words wants a file's text changed, as does one that creates.
const EDIT_WORDS: &str = "adjust annotate append bump change comment complete convert correct \
    decrease delete document drop edit extend extract fill finish fix format implement improve \
    increase inline insert mend modify move optimise optimize refactor remove rename repair \
    replace rewrite set shorten should simplify sort swap update";
/// A request that starts with one of these words wants tests written or changed, and not passed.
const TEST_EDIT_WORDS: &str = "add create delete disable generate remove rename skip write";
/// A request that starts with one of these words wants something other than an edit.
const COMMAND_WORDS: &str = "commit copy execute install open print push run start stop tell test";
const CREATION_WORDS: &str = "add create generate make new put save store write";
/// The extensions by which a word is taken for the name of a new file, besides those of code.
const DATA_EXTENSIONS: &str = "cfg conf css csv html ini json md rst sql toml txt xml yaml yml";
const CODE_EXTENSIONS: &str = "c cc cjs cpp cs ex go h hpp java js jsx kt lua mjs php pl py rb rs \
                               scala sh swift ts tsx";
/// The word after one of these is a name in the code.
const NAMING_WORDS: &str = "class constant function method rename variable";

/// A request, with its words.
#[derive(Clone)]
pub(crate) struct Wording {
    pub(crate) text: String,
    /// In lower case, and without the names of files.
    words: Vec<String>,
}

impl Wording {
    pub(crate) fn new(text: &str) -> Self {
        let start = agentd_text::head(text, MAX_BYTES);
        let prose = path_like(start).filter(|(token, _)| !is_file_name(token));
        let words = prose.flat_map(|(token, _)| identifiers(token));
        Self {
            text: text.trim().to_owned(),
            words: words.map(str::to_lowercase).collect(),
        }
    }

    /// Whether the request has one of the words of a list.
    pub(crate) fn has_any(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_in(list, word))
    }

    pub(crate) fn starts_with_any(&self, list: &str) -> bool {
        let mut words = self.words.iter();
        let first = words.find(|word| !is_in("please can could would you now then also", word));
        first.is_some_and(|word| is_in(list, word))
    }

    /// Whether the request says that tests fail, or wants them to pass.
    pub(crate) fn is_about_failing_tests(&self) -> bool {
        let names_test = self.words.iter().any(|word| word.starts_with("test_"))
            || self.file_names().any(is_test_path);
        let is_fixed = |words: &[String]| {
            words[0] == "fix" && words[1..].iter().any(|word| is_in(CHECK_WORDS, word))
        };
        let wants_fix = self.words.windows(2).any(is_fixed) || self.words.windows(3).any(is_fixed);
        // Code has checks too, so this word counts only beside one for a failure.
        let is_failing_check = |words: &[String]| {
            words.iter().any(|word| word == "check")
                && words.iter().any(|word| is_in(FAILURE_WORDS, word))
        };
        let names_check =
            names_test || self.has_any(CHECK_WORDS) || self.words.windows(2).any(is_failing_check);
        let only_runs = self.is_command() && !self.has_any("fix make repair");
        !self.starts_with_any(TEST_EDIT_WORDS)
            && !only_runs
            && (wants_fix || names_check && self.has_any(FAILURE_WORDS))
    }

    /// Whether the request starts with an order that is no edit, such as to run something.
    pub(crate) fn is_command(&self) -> bool {
        self.starts_with_any(COMMAND_WORDS)
    }

    /// Whether the request's own words ask for a change.
    pub(crate) fn asks_for_edit(&self) -> bool {
        let gives_to_code = self.starts_with_any("give") && !self.has_any("me us");
        self.has_any(EDIT_WORDS)
            || gives_to_code
            || self.may_create()
            || self.is_about_failing_tests()
    }

    /// Whether the request wants tests brought up to date, as "update the failing test" does.
    pub(crate) fn allows_test_changes(&self) -> bool {
        let is_filler =
            |word: &&String| is_in("the this these all its", word) || is_in(FAILURE_WORDS, word);
        let words: Vec<_> = self.words.iter().filter(|word| !is_filler(word)).collect();
        let changes_tests = |pair: &[&String]| {
            is_in("adapt adjust outdated rewrite update", pair[0]) && is_in(CHECK_WORDS, pair[1])
        };
        words.windows(2).any(changes_tests) && !self.has_any("don never not")
    }

    /// Whether the request wants a file deleted, moved or renamed, and not its text changed.
    pub(crate) fn is_about_files_themselves(&self) -> bool {
        let tokens = path_like(self.start()).map(|(token, _)| token);
        let is_filler = |token: &&str| is_in("please the file", &token.to_lowercase());
        let object = tokens.filter(|token| !is_filler(token)).nth(1);
        self.starts_with_any("delete move remove rename") && object.is_some_and(is_file_name)
    }

    pub(super) fn may_create(&self) -> bool {
        self.has_any(CREATION_WORDS)
    }

    /// The words that may be paths of existing files.
    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        let is_path = |token: &&str| {
            token.contains(['.', '/']) || token.ends_with("file") || token.starts_with("README")
        };
        path_like(self.start())
            .map(|(token, _)| token)
            .filter(is_path)
    }

    /// The words that are plainly names of files, whether or not those exist.
    pub(crate) fn file_names(&self) -> impl Iterator<Item = &str> {
        let tokens = path_like(self.start()).filter(|(_, next)| *next != Some('('));
        tokens.map(|(token, _)| token).filter(|it| is_file_name(it))
    }

    /// The words that look like names in the code.
    pub(crate) fn symbols(&self) -> Vec<String> {
        let mut symbols = Vec::new();
        let mut previous = String::new();
        for (token, next) in path_like(self.start()) {
            let is_marked = matches!(next, Some('(' | '`')) || is_in(NAMING_WORDS, &previous);
            let is_compound = token.contains('_') || token.chars().skip(1).any(char::is_uppercase);
            if (is_marked || is_compound) && (next == Some('(') || !is_file_name(token)) {
                symbols.extend(identifiers(token).map(str::to_owned));
            }
            previous = token.to_lowercase();
        }
        symbols
    }

    /// Whether the request has this very name.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.words.contains(&name.to_lowercase())
    }

    fn start(&self) -> &str {
        agentd_text::head(&self.text, MAX_BYTES)
    }
}

/// The runs of characters that a path may have, each with the character that follows it.
pub(super) fn path_like(text: &str) -> impl Iterator<Item = (&str, Option<char>)> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\w./-]*\w").expect("the pattern is valid"));
    TOKEN.find_iter(text).map(|found| {
        let token = found.as_str();
        let next = text[found.end()..].chars().next();
        (token.strip_prefix("./").unwrap_or(token), next)
    })
}

pub(crate) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

pub(crate) fn extension(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

pub(crate) fn is_code_path(path: &str) -> bool {
    is_in(CODE_EXTENSIONS, extension(path))
}

pub(crate) fn is_test_path(path: &str) -> bool {
    let mut parts = path.split(['/', '.', '_', '-']);
    let is_marked =
        |part: &str| is_in("test tests spec specs conftest", part) || part.ends_with("Test");
    is_code_path(path) && parts.any(is_marked)
}

fn is_file_name(token: &str) -> bool {
    let is_product = is_in("node.js next.js vue.js react.js", &token.to_lowercase());
    let has_stem = !token.starts_with('.') || token.contains('/');
    has_stem && !is_product && (is_code_path(token) || is_in(DATA_EXTENSIONS, extension(token)))
}

pub(crate) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::Wording;

    #[test]
    fn a_request_is_about_failing_tests_only_if_it_says_so() {
        for (request, expected) in [
            ("fix the failing test", true),
            ("Fix the tests", true),
            ("make the suite pass", true),
            ("src/cart.test.js is red", true),
            ("why does test_total fail?", true),
            ("fix the failing check", true),
            ("run the tests and fix what fails", true),
            ("now run the tests and say which fail", false),
            ("remove the failing test", false),
            ("make parse() check the length and then fail", false),
            ("add a test that fails on an empty cart", false),
            ("total() fails on an empty cart; fix it", false),
            ("fix the typo in the comment of the test", false),
        ] {
            let found = Wording::new(request).is_about_failing_tests();
            assert_eq!(found, expected, "{request}");
        }
    }

    #[test]
    fn a_request_says_whether_code_and_tests_may_change() {
        for (request, edits, changes_tests) in [
            ("give me a summary of a.py", false, false),
            ("give a.py a main function", true, false),
            ("update the failing test", true, true),
            ("update the code so that the tests pass", true, false),
            ("fix it, and don't update the tests", true, false),
        ] {
            let wording = Wording::new(request);
            assert_eq!(wording.asks_for_edit(), edits, "{request}");
            assert_eq!(wording.allows_test_changes(), changes_tests, "{request}");
        }
    }
}
