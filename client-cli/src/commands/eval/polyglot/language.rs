//! The six languages of the polyglot benchmark: what each needs, and how its tests are run.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// How one language's exercises are tested. The scripts are for bash, and start in a copy of the
/// exercise.
pub(super) struct Language {
    /// The name of its folder in the checkout.
    pub(super) name: &'static str,
    /// The programs that it needs, in words.
    pub(super) needs: &'static str,
    /// A script that fails if those programs are missing.
    pub(super) probe: &'static str,
    /// A script that gets what an exercise depends on, since its tests run with no network.
    /// `$PACKAGES` is a folder that all exercises share.
    pub(super) download: Option<&'static str>,
    /// The script that runs all the tests.
    pub(super) test: &'static str,
    /// Whether the output of that script shows that the tests ran to their end.
    pub(super) ran_to_end: fn(&str) -> bool,
    /// The extensions of its source files.
    pub(super) extensions: &'static [&'static str],
}

pub(super) const LANGUAGES: [Language; 6] = [
    Language {
        name: "cpp",
        needs: "cmake, make and a C++ compiler",
        probe: "cmake --version && make --version && ${CXX:-c++} --version",
        download: None,
        test: "cmake -DEXERCISM_RUN_ALL_TESTS=1 -G 'Unix Makefiles' -S . -B build && make -C build",
        ran_to_end: |output| output.contains("All tests passed"),
        extensions: &["cpp", "h"],
    },
    Language {
        name: "go",
        needs: "go",
        probe: "go version",
        // Otherwise each sandbox would compile the standard library, and keep its own copy of that.
        download: Some("go test -run '^$' testing/iotest"),
        // Only with -v does the test program itself say PASS.
        test: "go test -v ./... 2>&1 | sed -e '/^=== /d' -e '/^ *--- PASS/d'",
        ran_to_end: |output| output.lines().any(|line| line == "PASS"),
        extensions: &["go"],
    },
    Language {
        name: "java",
        needs: "a JDK",
        probe: "\"${JAVA_HOME:+$JAVA_HOME/bin/}javac\" -version",
        download: Some(include_str!("download_java.sh")),
        test: "sh ./gradlew --offline --no-daemon --console=plain test",
        ran_to_end: |output| output.contains(" PASSED") && !output.contains(" SKIPPED"),
        extensions: &["java"],
    },
    Language {
        name: "javascript",
        needs: "node and npm",
        probe: "node --version && npm --version",
        download: Some(
            "cp package.json \"$PACKAGES\" && cd \"$PACKAGES\" && \
             npm install --ignore-scripts --prefer-offline --no-audit --no-fund",
        ),
        test: "npm run test",
        ran_to_end: |output| output.lines().any(|line| line.starts_with("Tests:")),
        extensions: &["js"],
    },
    Language {
        name: "python",
        needs: "python3",
        probe: "python3 --version",
        download: None,
        test: include_str!("test_python.sh"),
        ran_to_end: |output| {
            // A solution can skip the test that calls it, and the runner then succeeds.
            let has_gaps = |line: &str| line.contains(" skipped") || line.contains(" xfailed");
            let is_success = |line: &str| line == "OK" || line.contains(" passed");
            output.lines().any(|it| is_success(it) && !has_gaps(it))
        },
        extensions: &["py"],
    },
    Language {
        name: "rust",
        needs: "cargo",
        probe: "cargo --version",
        download: Some("cargo fetch"),
        test: "cargo test --offline --target-dir target -- --include-ignored",
        ran_to_end: |output| {
            let count = |start: &str| output.lines().filter(|it| it.starts_with(start)).count();
            count("test result: ok") >= count("running ").max(1)
        },
        extensions: &["rs"],
    },
];

/// Switches on the tests that a learner would switch on one by one. In the other languages the test
/// command does that.
pub(super) fn enable_tests(extension: &str, text: &[u8]) -> Vec<u8> {
    static DISABLED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"@Disabled\b(\(("[^"]*"|[^)])*\))?\s*"#).expect("it is valid")
    });
    static CROSSED_OUT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bx(test|it|describe)\(").expect("it is valid"));

    match extension {
        "java" => DISABLED.replace_all(text, &b""[..]).into_owned(),
        "js" => CROSSED_OUT.replace_all(text, &b"${1}("[..]).into_owned(),
        _ => text.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::enable_tests;

    #[test]
    fn skipped_tests_are_switched_on() {
        for (extension, before, after) in [
            ("java", "@Disabled(\"Later (1)\")\r\n  @Test", "@Test"),
            ("java", "@Disabled\n@Test", "@Test"),
            ("java", "import a.Disabled;", "import a.Disabled;"),
            (
                "js",
                "xtest('a'); xit('b'); exit(1)",
                "test('a'); it('b'); exit(1)",
            ),
            ("py", "xit(1)", "xit(1)"),
        ] {
            assert_eq!(enable_tests(extension, before.as_bytes()), after.as_bytes());
        }
    }
}
