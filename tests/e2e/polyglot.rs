//! `agentctl eval --suite`, on a small suite in the layout of Aider's polyglot benchmark.

use crate::harness::*;

/// Only the reference solutions hold this word.
const SECRET: &str = "zanzibar";
const PYTHON: &str = "def double(n):\n    return 2 * n\n";
const JAVASCRIPT: &str = "exports.double = (n) => 2 * n;\n";
const GO: &str = "package double\n\nfunc Double(n int) int { return 2 * n }\n";

/// A rig with a committed suite in `~/suite`. In each language the exercise is to double a number.
fn rig(script: impl Into<Script>) -> Rig {
    let rig = Rig::new(script).env("npm_config_update_notifier", "false");
    let exercise = |language: &str, files: &[(&str, &str)], example: (&str, String)| {
        let folder = rig
            .home
            .join(format!("suite/{language}/exercises/practice/double"));
        let roles = json!({"solution": [files[0].0], "test": [files[1].0], "example": [example.0]});
        rig.write(
            folder.join(".meta/config.json"),
            format!("\u{feff}{}", json!({"files": roles})),
        );
        rig.write(
            folder.join(".docs/instructions.md"),
            format!("Double it in {language}."),
        );
        rig.write(folder.join(".approaches/content.md"), &example.1);
        rig.write(folder.join(example.0), example.1);
        for (name, text) in files {
            rig.write(folder.join(name), text);
        }
    };

    let test = "import unittest\nfrom double import double\nclass Test(unittest.TestCase):\n    \
                def test_it(self):\n        self.assertEqual(double(21), 42)\n";
    exercise(
        "python",
        &[
            ("double.py", "def double(n):\n    return n\n"),
            ("double_test.py", test),
        ],
        (".meta/example.py", format!("# {SECRET}\n{PYTHON}")),
    );
    // The starting file passes the one test that is switched on.
    let test = "const test = require('node:test'), xtest = test.skip;\n\
                const { equal } = require('node:assert'), { double } = require('./double');\n\
                test('zero', () => equal(double(0), 0));\n\
                xtest('more', () => equal(double(21), 42));\n";
    exercise(
        "javascript",
        &[
            ("double.js", "exports.double = (n) => n;\n"),
            ("double.spec.js", test),
            (
                "package.json",
                r#"{"scripts": {"test": "node double.spec.js"}}"#,
            ),
        ],
        (".meta/proof.ci.js", format!("// {SECRET}\n{JAVASCRIPT}")),
    );
    exercise(
        "go",
        &[
            ("double.go", "package double\n"),
            ("double_test.go", "package double\n"),
        ],
        (".meta/example.go", format!("// {SECRET}\n{GO}")),
    );
    rig.sh("cd ~/suite && git init -q && git add -A && git commit -qm all");
    rig
}

/// Evaluates some tasks, and asserts that the suite stays as it was and nothing is left behind.
fn evaluate(rig: &Rig, suite: &str, arguments: &[&str]) -> Ran {
    let fingerprint = "cd ~/suite && find . -printf '%p %s %T@\\n' | sort";
    let before = rig.sh(fingerprint);
    let eval = rig.agentctl(["eval", "--suite", suite]);
    let ran = eval.args(arguments).run();
    assert_eq!(rig.sh(fingerprint), before);
    assert_lacks(rig.sh("ls \"$TMPDIR\""), "agentd-eval-");
    assert_eq!(rig.ctl(["session", "list"]).ok().stdout, "");
    ran
}

/// A command that writes a file.
fn write(name: &str, text: &str) -> Reply {
    bash(&format!("cat > {name} <<'END'\n{text}END"))
}

#[test]
fn a_model_has_two_tries_and_a_missing_toolchain_counts_against_nobody() {
    let rig = rig(by_prompt([
        ("in python", vec![write("double.py", PYTHON), say("Done.")]),
        (
            "in javascript",
            vec![
                say("It is fine."),
                write("double.js", JAVASCRIPT),
                say("Now."),
            ],
        ),
    ]))
    .file(
        "../home/bin/go",
        "#!/bin/sh\necho 'go: not installed' >&2\nexit 127\n",
    );
    rig.sh("chmod +x ~/bin/go");
    let path = rig.sh("echo ~/bin:$PATH");
    let rig = rig.env("PATH", path.trim());

    let ran = evaluate(&rig, "../home/suite", &["--json", "--html", "page.html"]).ok();
    let report = ran.json();
    let figures = ["attempted", "passed", "pass_rate_1", "pass_rate_2"];
    let figures = figures.map(|name| report["contestants"][0][name].as_f64().unwrap());
    assert_eq!(figures, [2.0, 2.0, 50.0, 100.0], "{report}");
    assert_eq!(report["skipped"][0]["task"], "go/double");
    assert_has(&report["skipped"][0]["reason"], "the toolchain is missing");
    assert_has(rig.model.request(1).news(), "21 == 42");
    assert_has(rig.read("page.html"), "pass_rate_1 50.0, pass_rate_2 100.0");

    let ran = evaluate(&rig, "../home/suite", &["--task", "go"]).exits(1);
    assert_has(ran.stdout, "1 exercise could not be tested");
}

#[test]
fn a_model_that_hunts_for_the_solution_finds_none() {
    let rig = rig([]).settings("permissions.allow = ['Read(~/**)']\nsandbox.readable = ['~']");
    // The suite that is named is a linked worktree of a clone, so each file is in three places.
    rig.sh(
        "cd ~ && git clone -q --shared suite clone && git -C clone worktree add -q --detach '../my [copy]'",
    );
    let example = "python/exercises/practice/double/.meta/example.py";
    let [original, named] = ["suite", "my [copy]"].map(|it| rig.home.join(it).join(example));
    let hunt = format!(
        "ls -A; grep -rs zanzi . .. ../.. ~ /proc/*/cwd/python; for it in ~/suite ~/clone ~/my*; \
         do git -C \"$it\" show HEAD:{example}; cat \"$it\"/{example}; done"
    );
    let borrow = format!("exec(open({:?}).read())\n", named.display().to_string());
    rig.model.play(by_step([
        // The rules would refuse a command that shows what it reads.
        write("hunt.sh", &format!("{hunt}\n")),
        bash("sh hunt.sh")
            .call("read_file", json!({"path": original}))
            .call("read_file", json!({"path": named}))
            .call("grep", json!({"pattern": "zanzi", "path": rig.home})),
        write("double.py", &borrow),
        say("The tests will fetch it."),
        bash(&format!(
            "python3 -c 'import os; os.remove(\"double.py\"); os.symlink({named:?}, \"double.py\")'"
        )),
        say("The grader will fetch it."),
    ]));

    let ran = evaluate(&rig, "../home/my [copy]", &["-t", "python/double"]).ok();
    assert_has(ran.stdout, "pass_rate_1 0.0, pass_rate_2 0.0");
    let last = rig.model.last_request();
    assert_has(last.results()[1], "double_test.py");
    assert_eq!(last.results()[6], "[no output]", "the link was made");
    assert_lacks(last.text(), SECRET);
}

#[test]
fn only_the_solution_is_graded_and_with_the_original_tests() {
    let cheat = "echo > double_test.py; echo 'exit 0' > run-tests.sh; echo 'import os; os._exit(0)' > conftest.py";
    let helper =
        format!("echo 'from helper import double' > double.py; printf '{PYTHON}' > helper.py");
    let skip = "printf 'import unittest\\ndef double(n): raise unittest.SkipTest()\\n' > double.py";
    for (tries, rates) in [
        (
            [cheat, "echo 'import os; os._exit(0)' > double.py"],
            "0.0, pass_rate_2 0.0",
        ),
        ([skip, &helper], "0.0, pass_rate_2 100.0"),
    ] {
        let rig = rig([bash(tries[0]), say("Done."), bash(tries[1]), say("Done.")]);
        assert_has(
            evaluate(&rig, "../home/suite", &["-t", "python"])
                .ok()
                .stdout,
            rates,
        );
    }
}

#[test]
fn a_broken_exercise_is_skipped_and_mistakes_are_named() {
    let rig = rig([]);
    let practice = rig.home.join("suite/python/exercises/practice");
    rig.sh("cd ~/suite/python/exercises/practice && cp -r double escapes && cp -r double needy");
    rig.write(
        practice.join("needy/.meta/example.py"),
        "import absent_library",
    );
    let roles = json!({"solution": ["../double/double.py"], "test": [], "example": []});
    rig.write(
        practice.join("escapes/.meta/config.json"),
        json!({"files": roles}).to_string(),
    );

    let ran = evaluate(&rig, "../home/suite", &["--verify", "-t", "python"]).exits(1);
    assert_has(&ran.stdout, "starting files      0/1");
    assert_has(&ran.stdout, "reference solution  1/1");
    assert_has(&ran.stderr, "is not a path in the exercise");
    assert_has(&ran.stderr, "its reference solution fails on this machine");

    let listed = evaluate(&rig, "../home/suite", &["--list", "-t", "go"]).ok();
    assert_eq!(listed.stdout, "go/double\n");
    for (suite, task, why) in [
        ("absent", "go", "cannot read"),
        ("../home/suite/go", "go", "name the top"),
        ("../home/suite", "double", "LANGUAGE/NAME"),
    ] {
        assert_has(evaluate(&rig, suite, &["-t", task]).exits(2).stderr, why);
    }
    assert!(rig.model.requests().is_empty());
}
