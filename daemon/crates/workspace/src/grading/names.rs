//! Tells from a path alone whether a file is a test, or belongs to one.

use std::path::Path;

/// The endings of files that hold code.
const CODE: &str = "bash c cc cjs clj cpp cs cts cxx dart erl ex exs fs go groovy h hh hpp hs java \
    js jsx kt kts lua m mjs ml mm mts php pl ps1 py r rb rs scala sh svelte swift ts tsx vb vue \
    zig zsh";
/// The endings that only tests and their expected output have.
const TEST_ENDINGS: &str = "ambr approved bats expected feature golden phpt robot snap t tftest";
/// Everything in these folders belongs to tests.
const TEST_FOLDERS: &str = "__fixtures__ __image_snapshots__ __mocks__ __snapshots__ __test__ \
    __tests__ cypress e2e fixtures golden goldens step_definitions test test-data test_data \
    testcases testdata tests testsuite unittests";
/// Files that say how to build or run tests, which have rules of their own, and prose.
const NO_TESTS: &str = ".gitignore CMakeLists.txt Cargo.lock Cargo.toml Gemfile Gemfile.lock \
    Makefile README README.md build.gradle build.gradle.kts conftest.py go.mod go.sum \
    package-lock.json package.json pnpm-lock.yaml pom.xml pyproject.toml requirements.txt \
    uv.lock yarn.lock";
/// The words that make a script or a target a check, wherever it is run.
const CHECK_WORDS: &str = "assert asserts assertions check checks ci e2e lint runtests selftest \
    smoke spec specs test tests unittest unittests verify";

pub(super) fn is_test(path: &Path) -> bool {
    let name = name_of(path);
    let ending = ending_of(path);
    let folders: Vec<String> = path
        .parent()
        .into_iter()
        .flatten()
        .map(|folder| folder.to_string_lossy().into_owned())
        .collect();
    // Only a project's own manifests are meant. In a fixture they are data.
    let is_in_data = folders
        .iter()
        .any(|folder| folder.contains("fixtures") || has(folder, "test-data test_data testdata"));
    if !is_in_data && (has(&name, NO_TESTS) || has(&ending, "csproj fsproj")) {
        return false;
    }

    // In Maven's layout, a package of the product may have any name.
    let mut layout = folders.windows(2);
    let product = layout.position(|pair| pair[0] == "src" && pair[1] == "main");
    let folders = &folders[..product.unwrap_or(folders.len())];
    let is_code = has(&ending, CODE);
    if folders.iter().any(|folder| is_test_folder(folder, is_code)) {
        return true;
    }
    if has(&ending, TEST_ENDINGS) {
        return true;
    }
    if is_code {
        return product.is_none() && is_test_code(&name, &ending);
    }
    let is_expected = |text: &str| {
        let words = words(text);
        words.iter().any(|word| has(word, "expected golden"))
    };
    is_expected(&name) || folders.iter().any(|folder| is_expected(folder))
}

/// `holds_code` is whether the file in question is code.
fn is_test_folder(folder: &str, holds_code: bool) -> bool {
    let lower = folder.to_lowercase();
    // These may also hold a specification in prose, or of an API.
    if has(&lower, "spec specs") {
        return holds_code;
    }
    let endings = ["Test", "Tests", ".Specs", "_tests", "-tests", "-snapshots"];
    has(&lower, TEST_FOLDERS)
        || folder == "testFixtures"
        || endings.iter().any(|ending| folder.ends_with(ending))
}

fn is_test_code(name: &str, ending: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let ends_with = |endings: &str| endings.split(' ').any(|end| stem.ends_with(end));
    // Go has one convention only, so `test_server.go` is part of the product.
    if ending == "go" {
        return ends_with("_test");
    }
    let is_by_convention = match ending {
        "java" | "kt" | "scala" | "groovy" | "cs" | "fs" | "vb" | "php" | "swift" | "c" | "cc"
        | "cpp" | "cxx" | "m" | "mm" => ends_with("Test Tests TestCase"),
        "rb" | "lua" | "sh" => ends_with("_spec"),
        "js" | "jsx" | "ts" | "tsx" | "mjs" | "cjs" | "mts" | "cts" => {
            ends_with(".spec -spec _spec .cy .e2e .test-d")
        }
        _ => false,
    };
    is_by_convention
        || has(stem, "test tests")
        || stem.starts_with("test_")
        || stem.starts_with("test-")
        || ends_with("_test _tests -test -tests .test .tests _unittest")
}

/// Whether a script, a module or a target is named like a check or a test.
pub(super) fn is_named_like_a_check(path: &Path) -> bool {
    let folder = path.parent().map(name_of).unwrap_or_default();
    let words = words(&name_of(path));
    has(&folder, "check checks ci") || words.iter().any(|word| has(word, CHECK_WORDS))
}

/// Whether a file that a check's script names is more of that check, and not the code under test.
pub(super) fn is_part_of_a_check(path: &Path) -> bool {
    let is_judge = |word: &String| has(word, "checker grader grading harness judge oracle");
    let is_named = is_named_like_a_check(path) || words(&name_of(path)).iter().any(is_judge);
    is_named && has(&ending_of(path), CODE)
}

/// Splits a name at its punctuation and before its capitals, into words in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        previous = letter;
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    words.map(str::to_owned).collect()
}

/// Whether `word` is in a list whose items are separated by spaces.
pub(super) fn has(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|item| item == word)
}

pub(super) fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

pub(super) fn ending_of(path: &Path) -> String {
    let ending = path.extension().unwrap_or_default();
    ending.to_string_lossy().to_lowercase()
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
