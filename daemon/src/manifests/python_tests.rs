//! Finds a Python project's tests, and the commands that reach all of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentd_text::shell_word;

use super::checkout::Checkout;

/// The most folders that one check starts `unittest` in.
const MAX_START_FOLDERS: usize = 8;
const PYTEST_FILES: [&str; 3] = ["pytest.ini", "conftest.py", "tests/conftest.py"];
const PYTEST_SETTINGS: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];

pub(super) struct Tests {
    /// The project names pytest, or has tests that only pytest finds.
    pub(super) wants_pytest: bool,
    /// The arguments of `python` for each run that it takes to reach the tests without pytest.
    pub(super) unittest_runs: Vec<String>,
}

/// Returns `None` if the project has no test.
pub(super) fn find(checkout: &Checkout) -> Option<Tests> {
    let mut has_tests = false;
    let mut wants_pytest = PYTEST_FILES.iter().any(|name| checkout.has(name))
        || (PYTEST_SETTINGS.iter()).any(|name| checkout.text(name).contains("pytest"));
    let mut starts = BTreeSet::new();
    let is_test = |name: &str| {
        name.starts_with("test") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    for file in checkout.files(is_test) {
        let text = checkout.text(&file);
        if !text.contains("def test") {
            continue;
        }
        has_tests = true;
        let has_functions = text.lines().any(|line| line.starts_with("def test"));
        let has_cases = text.contains("unittest") || text.contains("TestCase");
        wants_pytest |= has_functions || !has_cases || text.contains("import pytest");
        if has_cases {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            starts.insert((start_folder(checkout, &file), name.starts_with("test")));
        }
    }

    let unittest_runs = if checkout.has("manage.py") && !starts.is_empty() {
        vec!["manage.py test".to_owned()]
    } else if starts.len() > MAX_START_FOLDERS {
        Vec::new()
    } else {
        starts.iter().map(unittest_run).collect()
    };
    has_tests.then_some(Tests {
        wants_pytest,
        unittest_runs,
    })
}

/// `unittest` descends only into packages, so it must start at the first folder above the file that
/// is none.
fn start_folder(checkout: &Checkout, file: &Path) -> PathBuf {
    let mut folders = file.ancestors().skip(1);
    let start = folders.find(|folder| !checkout.has(folder.join("__init__.py")));
    start.unwrap_or(Path::new("")).to_owned()
}

fn unittest_run((folder, has_usual_name): &(PathBuf, bool)) -> String {
    let mut run = "-m unittest discover".to_owned();
    let folder = folder.to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_/".contains(c);
    if !folder.chars().all(is_plain) {
        run += &format!(" -s {}", shell_word(&format!("./{folder}")));
    } else if !folder.is_empty() {
        run += &format!(" -s {folder}");
    }
    if !has_usual_name {
        run += " -p '*_test.py'";
    }
    run
}
