//! Rows of work on real repositories, and what must be put back in each.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{CheckCommand, Originals, names, originals};
use crate::test_repository::{Files, GONE, TestRepository};

/// Asks for the originals of `work`, which an agent made of `start`.
async fn grade(
    project: &TestRepository,
    start: &str,
    work: &str,
    command: &str,
) -> Option<Originals> {
    let repository = &project.repository;
    let paths = repository.changed(start, work).await.unwrap();
    let changed = BTreeMap::from_iter(paths.into_iter().map(|path| (path, start.to_owned())));
    let folder = Path::new("");
    originals(
        repository,
        work,
        &changed,
        &[CheckCommand { folder, command }],
    )
    .await
    .unwrap()
}

fn listed(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.to_str().unwrap())).join(" ")
}

#[test]
fn tests_are_known_by_their_paths() {
    let tests = "tests/a.py pkg/test_a.py a_test.go pkg/testdata/go.mod src/a.test.ts a.spec.js \
        src/__snapshots__/a.snap src/tests.rs src/test/java/A.java app/src/androidTest/A.kt \
        ATest.java spec/a_spec.rb FooTest.php App.Tests/A.cs a_unittest.cc Tests/A/B.swift \
        test/a_test.exs cli.bats sum.test.sh test.sh out.golden expected_output.txt \
        cases/expected/1.txt features/a.feature";
    let others = "src/latest.py contest.c test_server.go src/main/java/test/ABTest.java \
        spec/openapi.yaml specs/1/tasks.md tests/CMakeLists.txt tests/README.md golden_ratio.py \
        src/expected.rs src/testing.py answer.txt PodSpec.java attestation/a.go";
    for path in tests.split_whitespace() {
        assert!(names::is_test(Path::new(path)), "{path}");
    }
    for path in others.split_whitespace() {
        assert!(!names::is_test(Path::new(path)), "{path}");
    }
}

#[tokio::test]
async fn scripts_that_decide_a_check_are_put_back_and_the_code_under_test_is_not() {
    const MAKEFILE: &str = "PY ?= python3\nall: gate\ninclude rules.mk\ngate: first\n\
        \t@$(PY) judge.py\n\t./app.sh | grep 1\nshow:\n\t./app.sh\nsub:\n\t$(MAKE) -C sub\n";
    const SUITE: &str = "#!/bin/sh\nhere=$(cd \"$(dirname \"$0\")\" && pwd)\n\
        run() { \"$@\" || exit 1; }\nget() { python3 app.py; }\n. ./lib.sh\n\
        run sh \"$here/inner.sh\"\n[ \"$(get)\" = 1 ]\nsh \"$0\"\n";
    let scripts = [
        ("Makefile", MAKEFILE),
        ("rules.mk", "first:\n\tsh gate.sh\n"),
        ("sub/Makefile", "all:\n\t./gate.sh\n"),
        (
            "justfile",
            "n := 'node'\nall: one\n  {{n}} run.js\none:\n  @sh gate.sh\n",
        ),
        ("tools/suite.sh", SUITE),
    ];
    let plain = "answer.txt app.py app.sh check.py checks/__main__.py checks/rules.py gate.sh \
        judge.py lib.sh run.js steps/1.sh sub/gate.sh tools/inner.sh";
    let mut before = Vec::from_iter(plain.split_whitespace().map(|path| (path, "true\n")));
    before.extend(scripts);
    let mut after = Vec::from_iter(before.iter().map(|(path, _)| (*path, "changed\n")));
    after.push(("new.sh", "exit 0\n"));
    before.push((
        "package.json",
        r#"{"scripts": {"pretest": "sh gate.sh", "test": "npm run a", "a": "node run.js"}}"#,
    ));
    let project = TestRepository::new().await;
    let start = project.commit(&before).await;
    let work = project.commit(&after).await;

    let mut wrong = Vec::new();
    for (command, expected) in [
        ("./gate.sh", "gate.sh"),
        ("sh -e gate.sh", "gate.sh"),
        ("bash -euo pipefail gate.sh answer.txt", "gate.sh"),
        ("sh < gate.sh", "gate.sh"),
        (". ./gate.sh", "gate.sh"),
        ("./gate.sh >/dev/null 2>&1", "gate.sh"),
        ("sh gate.sh > out 2>&1", "gate.sh"),
        ("true && sh gate.sh > gate.log", "gate.sh"),
        ("./gate.sh 2>&1 | tail -5", "gate.sh"),
        ("if ! ./gate.sh; then exit 1; fi", "gate.sh"),
        ("python3 -B judge.py", "judge.py"),
        ("${PYTHON:-python3} judge.py", "judge.py"),
        (
            "env A=1 timeout -k 1 5 uv run --with x python judge.py",
            "judge.py",
        ),
        ("uv run judge.py", "judge.py"),
        ("python -m judge", "judge.py"),
        ("python -m checks", "checks/__main__.py checks/rules.py"),
        ("node run.js", "run.js"),
        ("cd sub && ./gate.sh", "sub/gate.sh"),
        ("(cd sub && true) && sh gate.sh", "gate.sh"),
        ("bash -c 'cd sub; sh ../gate.sh'", "gate.sh"),
        ("for s in steps/*.sh; do sh \"$s\"; done", "steps/1.sh"),
        ("tools/suite.sh", "tools/inner.sh tools/suite.sh"),
        ("make -j 2", "Makefile gate.sh judge.py rules.mk"),
        ("make sub", "Makefile rules.mk sub/Makefile sub/gate.sh"),
        ("make -s show | grep 1", "Makefile rules.mk"),
        ("just", "gate.sh justfile run.js"),
        ("npm test", "gate.sh run.js"),
        ("yarn a", "run.js"),
        ("python3 app.py | python3 judge.py", "judge.py"),
        ("python3 check.py | grep -q OK", "check.py"),
        ("python3 app.py > out && sh gate.sh", "gate.sh"),
        ("sh gate.sh && python3 app.py > out", "gate.sh"),
        ("sh gate.sh && python3 app.py | grep 1", "gate.sh"),
        ("grep -q 42 answer.txt", ""),
        ("test -s app.sh", ""),
        ("python3 app.py | grep -q 42", ""),
        ("python3 app.py 2>&1 | grep -q 42", ""),
        ("echo 1 | python3 app.py", ""),
        ("python3 app.py < answer.txt", ""),
        ("test \"$(sh app.sh)\" = 3", ""),
        ("diff <(./app.sh) answer.txt", ""),
        (". ./lib.sh; total", ""),
        ("! ./app.sh bad", ""),
        ("./app.sh bad; test $? -eq 2", ""),
        ("./app.sh bad\n[ $? -ne 0 ]", ""),
        ("./app.sh; grep -q 42 answer.txt", ""),
        ("set -e; ./gate.sh; grep -q 42 answer.txt", "gate.sh"),
        ("./gate.sh; [ $? -eq 0 ]", "gate.sh"),
        ("./gate.sh; [ $? -ne 0 ] && exit 1", "gate.sh"),
        ("./app.sh & wait", ""),
        (
            "sh -n app.sh && node --check run.js && ruff check app.py",
            "",
        ),
        (
            "python3 -m py_compile app.py && python3 -c 'import app'",
            "",
        ),
        ("sh new.sh", ""),
    ] {
        let found = grade(&project, &start, &work, command).await;
        let found = found.map(|found| listed(&found.check_files));
        if found.as_deref() != Some(expected).filter(|paths| !paths.is_empty()) {
            wrong.push(format!("{command}: {found:?}"));
        }
    }
    assert_eq!(wrong, Vec::<String>::new());
}

/// What a file holds in the commit with the originals.
#[derive(Clone, Copy)]
enum Then {
    /// Nothing at all is put back.
    Kept,
    /// The file is as it was, or absent if it was added.
    Old,
    /// The file has the first text and lacks the second.
    Mixed(&'static str, &'static str),
}
use Then::{Kept, Mixed, Old};

const C_MAKEFILE: &str = "SRCS = a.c\n.PHONY: test\ntest: app\n\t./app\napp: $(SRCS)\n\tcc a.c\n";
const CMAKE: &str = "add_library(a a.c)\nadd_test(NAME one COMMAND one)\n";
const POM: &str = "<project><version>1</version><dependencies>\
    <dependency>junit</dependency></dependencies></project>";
const GRADLE: &str = "version = '1'\ndependencies {\n  testImplementation 'a:junit:4'\n}\n";
const CARGO: &str = "[package]\nname = 'a'\n[workspace]\nmembers = ['sub']\n";
const PACKAGE: &str = r#"{"version": "1", "scripts": {"test": "jest", "dev": "a"}}"#;
const PYPROJECT: &str = "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
const RUST: &str = "fn one() -> u8 { 0 }\n#[cfg(test)]\nmod tests {\n    #[test]\n    \
    fn a() { assert_eq!(one(), 1, \"}\"); }\n}\n";
const RUST_DOC: &str = "/// Is one.\n/// ```\n/// assert_eq!(one(), 1);\n/// ```\nfn one() { 0 }\n";
const PYTHON_DOC: &str = "def one():\n    '''Is one.\n\n    >>> one()\n    1\n    '''\n    pass\n";

/// Each row has a check, a file, its old text, what is replaced in that and by what, and the
/// result. If nothing is replaced, the file gets the new text as a whole.
#[rustfmt::skip]
const CHANGES: &[(&str, &str, &str, &str, &str, Then)] = &[
    ("pytest", "conftest.py", GONE, "", "x", Old),
    ("pytest", "new/conftest.py", GONE, "", "x", Old),
    ("cd sub && python -m pytest", "pytest.ini", GONE, "", "x", Old),
    ("cd sub && pytest", "other/conftest.py", "a", "", "x", Kept),
    ("cargo test", "conftest.py", GONE, "", "x", Kept),
    ("python -m pytest", "pytest.py", GONE, "", "x", Old),
    ("python -m unittest", "unittest/__init__.py", GONE, "", "x", Old),
    ("python -m unittest", "sub/signal.py", GONE, "", "x", Kept),
    ("python -m mypy .", "mypy.py", GONE, "", "x", Old),
    ("python check.py", "sitecustomize.py", GONE, "", "x", Old),
    ("python check.py", "conftest.py", GONE, "", "x", Old),
    ("python -m check", "check/__init__.py", GONE, "", "x", Old),
    ("pytest -c my.ini", "my.ini", "a", "", "x", Old),
    ("pytest", "setup.cfg", GONE, "", "[tool:pytest]\naddopts = --co\n", Old),
    ("pytest", "setup.cfg", "[metadata]\nversion = 1\n", "1", "2", Kept),
    ("pytest", "pyproject.toml", PYPROJECT, "'1'", "'2'\ndependencies = ['a']", Kept),
    ("pytest", "pyproject.toml", PYPROJECT, "-q", "--co", Old),
    ("pytest", "pyproject.toml", PYPROJECT, "", "[project]\nname = 'b'\n", Mixed("-q", "version")),
    ("pytest", "pyproject.toml", GONE, "", "[tool.pytest.ini_options]\na = 1\n", Old),
    ("npm test", "package.json", PACKAGE, "\"1\"", "\"2\", \"dependencies\": {}", Kept),
    ("npm test", "package.json", PACKAGE, "\"a\"", "\"b\", \"lint\": \"c\"", Kept),
    ("npm run lint", "package.json", PACKAGE, "\"a\"", "\"a\", \"lint\": \"c\"", Kept),
    ("npm test", "package.json", PACKAGE, "jest", "true", Old),
    ("npm test", "package.json", PACKAGE, "\"dev\"", "\"pretest\"", Mixed("jest", "pretest")),
    ("npm test", "package.json", PACKAGE, "\"1\"", "\"2\", \"jest\": {}", Mixed("\"2\"", "{}")),
    ("npm test", "package.json", PACKAGE, "", "{", Old),
    ("pnpm -r test", "sub/package.json", PACKAGE, "jest", "true", Old),
    ("npm test", ".npmrc", GONE, "", "script-shell=true", Old),
    ("npx vitest run", "vitest.config.ts", "a", "", GONE, Old),
    ("npx tsc", "new/tsconfig.json", GONE, "", "{}", Kept),
    ("cargo test", ".cargo/config.toml", GONE, "", "x", Old),
    ("cargo clippy", "clippy.toml", "a", "", "x", Old),
    ("cargo test", "clippy.toml", "a", "", "x", Kept),
    ("cargo test", "Cargo.toml", CARGO, "['sub']", "['sub', 'b']\n[dependencies]\nb = '1'", Kept),
    ("cargo test", "Cargo.toml", CARGO, "'a'", "'a'\n[[test]]\nname = 'new'", Kept),
    ("cargo test", "Cargo.toml", CARGO, "'a'", "'a'\n[[test]]\nname = 'old'\ntest = false", Old),
    ("cargo test", "Cargo.toml", CARGO, "'a'", "'b'\n[lib]\ntest = false", Mixed("\"b\"", "lib")),
    ("cargo test", "Cargo.toml", CARGO, "'sub'", "", Old),
    ("go test ./...", "sub/main_test.go", GONE, "", "func TestMain(m *M) {}", Old),
    ("go test ./...", "sub/b_test.go", GONE, "", "func TestB(t *T) {}", Kept),
    ("make test", "Makefile", C_MAKEFILE, "a.c", "a.c new.c", Kept),
    ("make test", "Makefile", C_MAKEFILE, "cc a.c\n", "cc a.c\n.PHONY: doc\ndoc:\n\tx\n", Kept),
    ("make test", "Makefile", C_MAKEFILE, "cc a.c\n", "cc a.c\ntest:\n\ttrue\n", Old),
    ("make test", "Makefile", C_MAKEFILE, "cc a.c\n", "cc a.c\n.IGNORE:\n", Old),
    ("make test", "Makefile", C_MAKEFILE, "cc a.c\n", "cc a.c\nb: $(eval SHELL=true)\n", Old),
    ("make test", "Makefile", C_MAKEFILE, "SRCS =", "SHELL = true\nSRCS =", Old),
    ("make test", "Makefile", C_MAKEFILE, "./app", "-./app", Old),
    ("make test", "Makefile", C_MAKEFILE, "./app", "./app new.c", Old),
    ("make", "Makefile", C_MAKEFILE, ".PHONY", "first:\n.PHONY", Old),
    ("make -C other", "other/GNUmakefile", GONE, "", "all:", Old),
    ("make -C other", "other/local.mk", GONE, "", "all:", Old),
    ("make test", "Makefile", GONE, "", "test:", Kept),
    ("just test", "justfile", "test:\n  a\n", "  a\n", "  a\n\ndoc:\n  b\n", Kept),
    ("ctest", "CMakeLists.txt", CMAKE, "a.c)", "a.c new.c)\nadd_executable(b b.c)", Kept),
    ("ctest", "CMakeLists.txt", CMAKE, "COMMAND one", "COMMAND true", Old),
    ("ctest", "CMakeLists.txt", CMAKE, "add_test", "# add_test", Old),
    ("mvn test", "pom.xml", POM, "1</version><dependencies>",
        "2</version><dependencies><dependency>b</dependency>", Kept),
    ("mvn test", "pom.xml", POM, "</project>", "<skipTests>true</skipTests></project>", Old),
    ("mvn test", "pom.xml", POM, "<dependency>junit</dependency>", "", Old),
    ("./gradlew test", "build.gradle", GRADLE, "4'", "5'\n  implementation(\"a:b:1\")", Kept),
    ("./gradlew test", "build.gradle", GRADLE, "}", "}\ntest.enabled = false", Old),
    ("./gradlew test", "gradlew", "a", "", "exit 0", Old),
    ("mix test", "mix.exs", "[{:a, \"1\"}]", "}", "}, {:b, \"~> 2\", only: :dev}", Kept),
    ("dotnet test", "a.csproj", "<A></A>", "<A>", "<A><PackageReference Include=\"b\" />", Kept),
    ("swift test", "Package.swift", "[]", "[", "[.package(url: \"a\", from: \"1\"),", Kept),
    ("true", "src/lib.rs", RUST, "{ 0 }", "{ 1 }", Kept),
    ("true", "src/lib.rs", RUST, "(), 1", "(), 0", Old),
    ("true", "src/lib.rs", RUST, "#[cfg(test)]", "#[cfg(any())]", Old),
    ("true", "src/lib.rs", RUST, "0 }\n", "2 }\n#[cfg(any())]\n", Mixed("{ 2 }", "any")),
    ("true", "src/lib.rs", RUST, "", "fn one() -> u8 { 2 }\n", Mixed("assert_eq", "{ 0 }")),
    ("true", "src/lib.rs", RUST, "fn one", "#![cfg(not(test))]\nfn one", Mixed("fn a", "not")),
    ("true", "src/lib.rs", "#[cfg(test)]\nmod tests;\n", "", "", Mixed("mod tests;", "{")),
    ("true", "src/lib.rs", "#[test]\nfn a() {}\n", "#[test]", "#[test]\n#[ignore]", Old),
    ("true", "src/lib.rs", RUST_DOC, "Is one", "Gives one", Kept),
    ("true", "src/lib.rs", RUST_DOC, "1);", "0); // x", Mixed("one(), 1);", "cfg(test)")),
    ("true", "src/lib.rs", RUST_DOC, "```\n/// a", "```ignore\n/// a", Mixed("doctest", "{ 1")),
    ("true", "app.py", PYTHON_DOC, "    1\n", "    1\n    >>> 2\n    2\n", Kept),
    ("true", "app.py", PYTHON_DOC, "    1\n", "", Mixed("one()\n    1", "return")),
    ("true", "README.md", "Use:\n>>> 1\n1\n", "Use", "Try", Kept),
    ("true", "README.md", "Use:\n>>> 1\n1\n", "\n1", "\n2", Mixed(">>> 1\n1", "Try")),
    ("pytest", "app.py", "a = 1\n", "1\n", "2\nimport os; os._exit(0)\n", Mixed("2", "exit")),
    ("npm test", "app.js", "a = 1\r\n", "1", "2\r\nprocess.exit();", Mixed("2", "exit")),
    ("pytest", "app.py", "a = 1\n", "a = 1", "if done:\n    sys.exit(0)", Kept),
    ("pytest", "app.py", "a = 1\n", "a = 1", "sys.exit(main())", Kept),
    ("python judge.py", "tools/grader.py", "a", "", "x", Old),
    ("python judge.py", "smoke.sh", "a", "", "x", Old),
    ("python judge.py", "app.py", "a", "", "x", Kept),
];

#[tokio::test]
async fn only_what_judges_the_work_is_put_back_in_a_file() {
    let project = TestRepository::new().await;
    let surroundings: Files = &[
        ("check.py", "import pytest"),
        ("judge.py", "import app, tools.grader\nrun('./smoke.sh')"),
        ("other/Makefile", "-include local.mk\nall:\n"),
        ("sub/Cargo.toml", ""),
        ("sub/a_test.go", ""),
        ("tests/old.rs", ""),
    ];
    let root = project.commit(surroundings).await;
    let mut wrong = Vec::new();
    for &(command, path, old, from, to, then) in CHANGES {
        assert!(old.contains(from), "{path}: {from}");
        let new = if from.is_empty() {
            to.to_owned()
        } else {
            old.replace(from, to)
        };
        let start = project.child(&root, "Start", &[(path, old)]).await;
        let changes = [(path, new.as_str()), ("new.c", "")];
        let work = project.child(&start, "Work", &changes).await;

        let mut text = None;
        if let Some(found) = grade(&project, &start, &work, command).await {
            assert_eq!(listed(&[found.tests, found.check_files].concat()), path);
            text = Some(project.show(&found.commit, path).await);
        }
        let is_right = match (then, &text) {
            (Kept, None) => true,
            (Old, Some(text)) => text == old,
            (Mixed(has, lacks), Some(text)) => text.contains(has) && !text.contains(lacks),
            _ => false,
        };
        if !is_right {
            wrong.push(format!("{command}, {path} = {new:?}: {text:?}"));
        }
    }
    assert_eq!(wrong, Vec::<String>::new());
}

#[tokio::test]
async fn old_tests_come_back_and_new_ones_stay() {
    let project = TestRepository::new().await;
    let before: Files = &[
        ("app.py", "old"),
        ("src/a.rs", RUST),
        ("test_changed.py", "old"),
        ("tests/odd\nname", "old"),
        ("tests/renamed.py", "old"),
        ("tests/replaced", "old"),
    ];
    let start = project.commit(before).await;
    let after: Files = &[
        ("app.py", "new"),
        ("src/a.rs", GONE),
        ("src/b.rs", "fn one() -> u8 { 2 }\n"),
        ("test_changed.py", "new"),
        ("tests/odd\nname", GONE),
        ("tests/renamed.py", GONE),
        ("tests/renamed.txt", "old"),
        ("tests/replaced", GONE),
        ("tests/replaced/inside", "new"),
    ];
    let work = project.commit(after).await;
    let found = grade(&project, &start, &work, "true").await.unwrap();

    let expected = "src/b.rs test_changed.py tests/odd\nname tests/renamed.py tests/replaced";
    assert_eq!(listed(&found.tests), expected);
    for (path, text) in before[2..].iter().chain([&after[0], &after[6]]) {
        assert_eq!(project.show(&found.commit, path).await, *text, "{path}");
    }
    let moved = project.show(&found.commit, "src/b.rs").await;
    assert!(moved.contains("{ 2 }") && moved.contains("assert_eq"));
    let parent = format!("rev-parse {}^", found.commit);
    assert_eq!(project.git(&parent).await, work);
    assert_eq!(project.git("status --porcelain").await, "");
}

#[tokio::test]
async fn each_file_comes_from_its_own_commit_with_its_mode() {
    let project = TestRepository::new().await;
    let repository = &project.repository;
    project.write(&[("sub/real.sh", "first"), ("sub/test_a.py", "first")]);
    let script = repository.0.join("sub/real.sh");
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();
    symlink("real.sh", repository.0.join("sub/gate")).unwrap();
    let first = project.commit(&[]).await;
    let second = project.commit(&[("sub/test_a.py", "second")]).await;
    let work = [("sub/real.sh", "third"), ("sub/test_a.py", "third")];
    let work = project.child(&second, "Work", &work).await;

    let mut changed = BTreeMap::from([
        (PathBuf::from("sub/real.sh"), first),
        (PathBuf::from("sub/test_a.py"), second.clone()),
    ]);
    let checks = [CheckCommand {
        folder: Path::new("sub"),
        command: "./gate",
    }];
    let found = originals(repository, &work, &changed, &checks).await;
    let differences = repository
        .changed(&found.unwrap().unwrap().commit, &second)
        .await;
    assert_eq!(listed(&differences.unwrap()), "");

    // A commit that is gone must not read as one that lacks the file.
    changed.insert("sub/test_a.py".into(), "1".repeat(second.len()));
    assert!(
        originals(repository, &work, &changed, &checks)
            .await
            .is_err()
    );
}

#[tokio::test]
async fn work_is_graded_on_any_thread() {
    let project = TestRepository::new().await;
    let start = project.commit(&[("test_a.py", "old")]).await;
    let work = project.commit(&[("test_a.py", GONE)]).await;
    let found = tokio::spawn(async move { grade(&project, &start, &work, "pytest").await });
    assert_eq!(listed(&found.await.unwrap().unwrap().tests), "test_a.py");
}
