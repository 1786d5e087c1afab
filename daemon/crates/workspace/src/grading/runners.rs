//! The programs that run tests and checks, and the files in which each has its settings.

use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

use super::names::{ending_of, folder_of, has, is_named_like_a_check, name_of};
use super::programs::split_arguments;
use super::reach::{Place, Reach};

/// Each row has a runner's name, the programs that start it, and globs for its settings.
#[rustfmt::skip]
const RUNNERS: &[(&str, &str, &str)] = &[
    ("python", "pytest py.test unittest tox nox", "sitecustomize.py usercustomize.py"),
    ("pytest", "pytest py.test tox nox",
        "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini .coveragerc"),
    ("coverage", "coverage", ".coveragerc"),
    ("tox", "tox", "tox.ini tox.toml toxfile.py"),
    ("nox", "nox", "noxfile.py"),
    ("python-tasks", "hatch pdm poe", "hatch.toml"),
    ("ruff", "ruff", "ruff.toml .ruff.toml"),
    ("flake8", "flake8", ".flake8 tox.ini"),
    ("mypy", "mypy", "mypy.ini .mypy.ini"),
    ("pylint", "pylint", "pylintrc .pylintrc"),
    ("pyright", "pyright basedpyright", "pyrightconfig.json"),
    ("black", "black isort", ".isort.cfg"),
    ("npm", "npm npx pnpm pnpx yarn",
        ".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs node_modules/.bin/*"),
    ("turbo", "turbo nx lerna", "turbo.json nx.json lerna.json"),
    ("jest", "jest react-scripts",
        "jest.config.* jest.*.config.* jest.setup.* jest-setup.* setupTests.*"),
    ("vitest", "vitest",
        "vitest.config.* vitest.*.config.* vitest.workspace.* vitest.setup.* vite.config.* \
         setupTests.*"),
    ("mocha", "mocha _mocha", ".mocharc .mocharc.* mocha.opts"),
    ("ava", "ava", "ava.config.*"),
    ("tap", "tap", ".taprc"),
    ("jasmine", "jasmine", "spec/support/jasmine.*"),
    ("karma", "karma ng", "karma.conf.*"),
    ("playwright", "playwright", "playwright.config.*"),
    ("cypress", "cypress", "cypress.config.* cypress.json"),
    ("nyc", "nyc c8", ".nycrc .nycrc.* nyc.config.* .c8rc .c8rc.*"),
    ("eslint", "eslint", "eslint.config.* .eslintrc .eslintrc.* .eslintignore"),
    ("prettier", "prettier", "prettier.config.* .prettierrc .prettierrc.* .prettierignore"),
    ("biome", "biome", "biome.json biome.jsonc"),
    ("tsc", "tsc vue-tsc tsgo", "tsconfig.json tsconfig.*.json jsconfig.json"),
    ("bun", "bun", "bunfig.toml"),
    ("deno", "deno", "deno.json deno.jsonc"),
    ("cargo", "cargo", ".cargo/config.toml .cargo/config rust-toolchain rust-toolchain.toml"),
    ("cargo-nextest", "cargo-nextest", ".config/nextest.toml"),
    ("cargo-clippy", "cargo-clippy", "clippy.toml .clippy.toml"),
    ("cargo-fmt", "cargo-fmt rustfmt", "rustfmt.toml .rustfmt.toml"),
    ("cargo-deny", "cargo-deny", "deny.toml"),
    ("go", "go gotestsum", ""),
    ("golangci", "golangci-lint staticcheck", ".golangci.* staticcheck.conf"),
    ("rspec", "rspec rake", ".rspec .rspec-local .simplecov"),
    ("rake", "rake rails", "Rakefile rakefile Rakefile.rb rakelib/*.rake"),
    ("rubocop", "rubocop", ".rubocop.yml .rubocop_todo.yml"),
    ("phpunit", "phpunit pest paratest composer", "phpunit.xml phpunit.xml.dist phpunit.dist.xml"),
    ("phpstan", "phpstan psalm composer", "phpstan*.neon phpstan.neon.dist psalm.xml"),
    ("composer", "composer", ""),
    ("gradle", "gradle gradlew", "gradle/wrapper/* junit-platform.properties"),
    ("maven", "mvn mvnw",
        ".mvn/*.config .mvn/extensions.xml .mvn/wrapper/* junit-platform.properties"),
    ("dotnet", "dotnet", "*.runsettings xunit.runner.json Directory.Build.rsp"),
    ("mix", "mix", ".credo.exs .formatter.exs config/test.exs"),
    ("swift", "swift swiftlint xcodebuild", ".swiftlint.yml *.xctestplan"),
    ("cmake", "cmake ctest", "CMakePresets.json CMakeUserPresets.json CTestCustom.cmake"),
    ("clang-tidy", "clang-tidy clang-format", ".clang-tidy .clang-format"),
    ("bazel", "bazel bazelisk", ".bazelrc"),
    ("task", "task", "Taskfile.yml Taskfile.yaml taskfile.yml taskfile.yaml"),
    ("shell", "bats shellcheck shellspec", ".shellcheckrc .shellspec setup_suite.bash"),
    ("pre-commit", "pre-commit", ".pre-commit-config.yaml"),
];

/// The runners that count as reached when a script in another language names them. Their names are
/// no ordinary words.
const MENTIONED: &str = "cargo ctest eslint flake8 gradlew jest mocha mvn mypy npm phpunit \
    playwright pnpm pytest rspec ruff tsc unittest vitest";
/// The programs whose operands are tests, whatever their names are.
const GIVEN_TESTS: &str = "bats mocha phpunit prove py.test pytest rspec unittest";
/// The options with which a runner is given a file of settings.
const SETTINGS_OPTIONS: &str = "-c -p --config --config-file --configuration --project --rcfile \
    --require --settings --bootstrap";
/// The modules that Python's test runners are made of or load. A file of the same name in the
/// working folder is loaded in their place.
const RUNNER_MODULES: &str = "_pytest argparse ast contextlib dataclasses difflib doctest fnmatch \
    importlib iniconfig inspect pluggy pprint py pytest runpy signal subprocess traceback unittest";

/// The globs of all rows, and for each glob its runner and its number of path components.
static SETTINGS: LazyLock<(GlobSet, Vec<(&str, usize)>)> = LazyLock::new(|| {
    let mut set = GlobSet::builder();
    let mut owners = Vec::new();
    for (runner, _, globs) in RUNNERS {
        for glob in globs.split_whitespace() {
            let anywhere = format!("**/{glob}");
            if let Ok(built) = GlobBuilder::new(&anywhere).literal_separator(true).build() {
                set.add(built);
                owners.push((*runner, glob.split('/').count()));
            }
        }
    }
    (set.build().unwrap_or_default(), owners)
});

/// Whether a well-known runner of tests or checks reads its settings from a file of this name.
pub fn configures_a_runner(path: &Path) -> bool {
    SETTINGS.0.is_match(path)
}

pub(super) fn is_runner(program: &str) -> bool {
    RUNNERS.iter().any(|(_, all, _)| has(program, all))
}

/// Records the runners that a program starts, and the files that its arguments give them.
pub(super) fn note(reach: &mut Reach, program: &str, arguments: &[String], place: &Place) {
    if !is_runner(program) {
        return;
    }
    for (runner, programs, _) in RUNNERS {
        if has(program, programs) {
            reach.add_runner(runner, place);
        }
    }

    let (operands, options) = split_arguments(arguments, SETTINGS_OPTIONS);
    for (_, file) in options {
        let paths = reach.old_files(file, place);
        // A manifest has rules of its own.
        let is_manifest =
            |path: &Path| has(&name_of(path), "package.json pyproject.toml setup.cfg");
        let settings = paths.into_iter().filter(|path| !is_manifest(path));
        reach.whole.extend(settings);
    }
    for operand in operands {
        if program == "cargo" {
            note(reach, &format!("cargo-{operand}"), &[], place);
        }
        if !has(program, GIVEN_TESTS) {
            continue;
        }
        let file = operand.split("::").next().unwrap_or_default();
        let mut paths = reach.old_files(file, place);
        paths.extend(reach.old_files(&format!("{}.py", file.replace('.', "/")), place));
        // Any other operand may be the value of an option, as in `pytest --cov app.py`.
        paths.retain(|path| is_named_like_a_check(path));
        reach.whole.extend(paths);
    }
}

/// Records the runners that a script names, which is all that is followed outside the shell.
pub(super) fn note_mentioned(reach: &mut Reach, text: &str, place: &Place) {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    for word in words.filter(|word| has(word, MENTIONED)) {
        note(reach, word, &[], place);
    }
}

/// Whether a changed file holds settings of a runner that is reached, or takes a runner's place.
pub(super) fn is_setting(reach: &Reach, path: &Path) -> bool {
    let (globs, owners) = &*SETTINGS;
    let is_listed = globs.matches(path).into_iter().any(|index| {
        let (runner, depth) = owners[index];
        let folder = path.ancestors().nth(depth).unwrap_or(Path::new(""));
        // The settings of a new folder apply only to new tests, but Python's are code that can
        // switch off any test.
        let can_matter = reach.files.had_folder(folder) || ending_of(path) == "py";
        can_matter && reach.reads(runner, folder)
    });
    is_listed || shadows_python_runner(reach, path) || skips_go_tests(reach, path)
}

fn shadows_python_runner(reach: &Reach, path: &Path) -> bool {
    if reach.files.existed(path) || !has(&ending_of(path), "py pyc") {
        return false;
    }
    let mut module = path.with_extension("");
    if has(&name_of(&module), "__init__ __main__") {
        module.pop();
    }
    let mut folders = reach.runners.get("python").into_iter().flatten();
    has(&name_of(&module), RUNNER_MODULES) && folders.any(|folder| folder == folder_of(&module))
}

/// Whether a new file gives an old package a `TestMain`, which decides whether its tests run and
/// what their failure means.
fn skips_go_tests(reach: &Reach, path: &Path) -> bool {
    let files = reach.files;
    let is_go_test = |path: &Path| name_of(path).ends_with("_test.go");
    let folder = folder_of(path);
    is_go_test(path)
        && reach.reads("go", folder)
        && files
            .were_below(folder)
            .any(|old| is_go_test(old) && folder_of(old) == folder)
        && files
            .new_text(path)
            .is_some_and(|text| text.contains("func TestMain("))
}
