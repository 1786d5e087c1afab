//! What the daemon does for a small model: the analysis, the check that it finds, edits in code
//! blocks, and the model that `make run` downloads.

use super::*;

const PROMPT: &str = "fix the failing test";
const BROKEN: &str = "def add(a, b):\n    return a - b\n\n\ndef zero():\n    return 0\n";
const TEST: &str = "import unittest\nfrom lib.calc import add\n\n\nclass T(unittest.TestCase):\n    \
                    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n";

/// A project with a failing test and no settings for a check.
fn project(script: impl Into<Script>) -> Rig {
    Rig::new(script)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .file("lib/calc.py", BROKEN)
        .file("lib/other.py", "def unrelated():\n    return 'far away'\n")
        .file("test_sums.py", TEST)
}

/// Has the server say that its model is small and has no tools.
fn without_tools(rig: Rig) -> Rig {
    let rig = rig.api(Api::Ollama);
    rig.model.describe("coder", 8192, &["completion"]);
    let info = json!({"llama.context_length": 8192, "general.parameter_count": 1_700_000_000});
    let shown = json!({"capabilities": ["completion"], "model_info": info});
    rig.model.route("/api/show", http(200, shown));
    rig
}

fn block(code: &str) -> Reply {
    say(format!(
        "It must change.\n```python\n{code}\n```\nThat is all."
    ))
}

fn returning(value: &str) -> Reply {
    block(&format!("def add(a, b):\n    return {value}"))
}

fn run(rig: &Rig, prompt: &str) -> Ran {
    rig.ctl(["run", "--mode", "acceptEdits", prompt])
}

#[test]
fn a_small_model_starts_with_the_failure_and_its_source_and_no_junk_counts_as_a_fix() {
    let rig = project([
        write("junk.txt", "fixed"),
        say("Fixed."),
        say("PREEXISTING: it failed before."),
    ])
    .settings("models.'scripted/coder'.small = true\nvalidate.retries = 1");
    let ran = run(&rig, PROMPT).exits(1);
    assert_has(&ran.stderr, "this turn uses `python3 -m unittest discover`");
    assert_has(&ran.stderr, "still fails");
    let first = rig.model.request(0).text();
    for part in ["-1 != 5", "return a - b", "add(2, 3)", "lib/other.py"] {
        assert_has(&first, part);
    }
    assert_lacks(&first, "far away");
}

#[test]
fn a_changed_test_or_an_unchecked_change_is_no_fix() {
    let small = "models.'scripted/coder'.small = true";
    let cheat = || {
        let edits = json!([{"old": ", 5)", "new": ", -1)"}]);
        [
            call("read_file", json!({"path": "test_sums.py"})),
            call("edit_file", json!({"path": "test_sums.py", "edits": edits})),
            say("Fixed."),
        ]
    };
    let rig = project(cheat()).settings(small);
    assert_has(run(&rig, PROMPT).exits(1).stderr, "changed the test");
    let rig = project(cheat()).settings(small);
    run(&rig, "update the failing test").ok();

    let rig = project([write("conftest.py", "skip = True\n"), say("Fixed.")])
        .settings(small)
        .settings("validate.command = 'grep -q skip conftest.py'");
    assert_has(run(&rig, PROMPT).exits(1).stderr, "how the tests run");

    let rig = Rig::new([write("junk.txt", "fixed"), say("Fixed.")]).settings(small);
    assert_has(run(&rig, PROMPT).exits(1).stderr, "nothing shows");
}

#[test]
fn what_is_no_plain_edit_is_answered_in_actions() {
    let answer = r#"{"tool": "answer", "arguments": {"text": "Six."}}"#;
    let rig = without_tools(project(script(move |_| say(answer))));
    let session = rig.session_in("acceptEdits");
    for prompt in [
        "count the lines of lib/calc.py",
        "run the tests and say which fail",
        "now fix it",
    ] {
        session.run(prompt).ok();
        assert_lacks(rig.model.last_request().text(), "in one code block");
    }
    assert_eq!(rig.read("lib/calc.py"), BROKEN);
}

#[test]
fn the_analysis_keeps_to_deny_rules_and_hides_secrets() {
    let rig = project([say("No.")])
        .file(".env", "API_TOKEN=zq81Lk2Vw9Xp4Tn7\n")
        .file("client.py", "KEY = 'zq81Lk2Vw9Xp4Tn7'\nPORT = 81\n")
        .settings("models.'scripted/coder'.small = true\npermissions.deny = ['Read(lib/**)']");
    run(&rig, "does client.py use lib/calc.py, add() or .env?").ok();
    let first = rig.model.request(0).text();
    assert_has(&first, "PORT = 81");
    for part in ["zq81Lk2Vw9Xp4Tn7", "return a - b", "other.py"] {
        assert_lacks(&first, part);
    }
}

#[test]
fn a_code_block_becomes_an_edit_that_is_checked_and_tried_again() {
    let rig = without_tools(project([
        returning("a - b"),
        returning("(a * b"),
        returning("a * b"),
        returning("a + b + 1"),
        block("def add(a, b):\n    return a + b\n\nprint(add(1, 2))"),
    ]));
    assert_has(run(&rig, PROMPT).ok().stdout, "lib/calc.py");
    assert_eq!(rig.read("lib/calc.py"), BROKEN.replace('-', "+"));
    assert_eq!(rig.read("test_sums.py"), TEST);

    // The second round goes on from the first edit, and the third starts afresh.
    for (index, code, failure) in [
        (0, "a - b", "-1 != 5"),
        (3, "a * b", "6 != 5"),
        (4, "a - b", "-1 != 5"),
    ] {
        assert_has(rig.model.request(index).text(), code);
        assert_has(rig.model.request(index).text(), failure);
    }
    assert_has(rig.model.request(2).text(), "no syntax error");
}

#[test]
fn a_reply_that_copies_the_code_or_makes_up_a_name_is_asked_for_in_another_way() {
    let replies = ["a - b", "a - b", "a + c", "a + b"].map(returning);
    let rig = without_tools(project(replies));
    run(&rig, "fix add() in calc.py").ok();
    assert_eq!(rig.read("lib/calc.py"), BROKEN.replace('-', "+"));
    for (index, words) in [(1, "What causes"), (2, "a different"), (3, "Define `c`")] {
        assert_has(rig.model.request(index).text(), words);
    }
}

const QUOTING: &str = "add(2, 3) in calc.py returns -1 but should return 5. Fix it.";

#[test]
fn a_call_that_the_request_quotes_picks_the_edit_and_validates_nothing() {
    let rig = without_tools(project(["a * b", "a / 0", "a + b"].map(returning)));
    let turn = rig.session_in("auto").run(QUOTING).ok();
    assert_eq!(rig.read("lib/calc.py"), BROKEN.replace('-', "+"));
    assert_has(rig.model.request(2).text(), "a - b");
    assert_eq!(turn.all("turn.finished")[0]["validation"], "notValidated");

    let rig = without_tools(Rig::new(["a * b", "a + b"].map(returning)));
    let prompt = "Create sums.py, so that add(2, 3) returns 5.";
    let ran = rig.ctl(["run", "--mode", "auto", prompt]).ok();
    assert_has(ran.stdout, "Now add(2, 3) returns 5.");
    assert_lacks(rig.model.request(1).text(), "a * b");

    let rig = without_tools(project(script(|_| returning("a * b"))));
    let ran = rig.ctl(["run", "--mode", "auto", QUOTING]).exits(1);
    assert_has(ran.stderr, "add(2, 3) returns 6, not 5");
}

#[test]
fn a_quoted_call_neither_asks_nor_has_effects() {
    let writing = "open('made', 'w').write('x')";
    for (mode, body, runs) in [("acceptEdits", "a * b", 0), ("auto", writing, 1)] {
        let rig = without_tools(project([returning(body)]));
        let turn = rig.session_in(mode).run(QUOTING).ok();
        assert_eq!(turn.all("tool.started").len(), 1 + runs, "{mode}");
        assert!(!rig.path("made").exists());
    }
}

#[test]
fn a_quoted_call_runs_only_in_the_sandbox_and_only_if_the_user_lets_it() {
    let forbidding = format!("{QUOTING} Don't run anything.");
    for (mode, flags, prompt) in [
        ("bypassPermissions", &[][..], QUOTING),
        ("auto", &["--no-validate"][..], QUOTING),
        ("auto", &[][..], forbidding.as_str()),
    ] {
        let rig = without_tools(project([returning("a * b")]));
        let command = rig.agentctl(["run", "--mode", mode, prompt]);
        command.args(flags.iter().copied()).run().ok();
        assert_has(rig.read("lib/calc.py"), "a * b");
        assert_eq!(rig.model.requests().len(), 1);
    }
}

#[test]
fn a_quoted_call_stays_text_and_a_value_that_only_resembles_is_not_claimed() {
    let rig = without_tools(project(["a + b", "int(a + b)"].map(returning)))
        .file("ast.py", "open('made', 'w')\n");
    let prompt = r#"`add("'$(touch made)", "'")` in calc.py should return "'$(touch made)'"."#;
    let ran = rig.ctl(["run", "--mode", "auto", prompt]).ok();
    assert_has(ran.stdout, r#"returns "'$(touch made)'"."#);
    assert!(!rig.path("made").exists());

    let prompt = "add(2, 3) in calc.py should return '5'.";
    let ran = rig.ctl(["run", "--mode", "auto", prompt]).ok();
    assert_has(&ran.stdout, "I edited");
    assert_lacks(&ran.stdout, "Now");
}

#[test]
fn code_blocks_create_files_rename_across_them_and_keep_a_files_form() {
    let rig = without_tools(Rig::new([
        say("good day"),
        say("{\"on\": true}"),
        block("def two():\n    return 2"),
        block("from a import two\nprint(two())"),
    ]))
    .file("a.py", "\u{feff}def one():\r\n    return 2\r\n")
    .file("b.py", "from a import one\nprint(one())\n");
    run(&rig, "Create note.txt with the text: good day").ok();
    assert_eq!(rig.read("note.txt"), "good day\n");
    run(&rig, "Create flags.json in which on is true").ok();
    assert_eq!(rig.read("flags.json"), "{\"on\": true}\n");
    run(&rig, "Rename one to two in a.py").ok();
    assert_eq!(rig.read("a.py"), "\u{feff}def two():\r\n    return 2\r\n");
    assert_eq!(rig.read("b.py"), "from a import two\nprint(two())\n");
}

#[test]
fn the_source_is_found_from_a_failure_that_names_only_the_first_line_of_its_test() {
    let test = "const { two } = require('./lib');\nrequire('node:test')('two', () => {\n  \
                require('node:assert').equal(two(), 2);\n});\n";
    let rig = without_tools(Rig::new([block("function two() {\n  return 2;\n}")]))
        .settings("validate.command = 'node --test'")
        .file(
            "lib.js",
            "function two() {\n  return 1;\n}\nexports.two = two;\n",
        )
        .file("a.test.js", test);
    run(&rig, PROMPT).ok();
    assert_has(rig.read("lib.js"), "return 2;\n}\nexports.two");
}

#[test]
fn a_turn_fails_and_changes_nothing_if_the_model_could_only_guess() {
    let rig = without_tools(project(script(|_| say("I would rather not."))));
    for (mode, prompt, why) in [
        ("default", PROMPT, "did not run"),
        ("acceptEdits", "fix the bug", "Name the file"),
        ("acceptEdits", "fix add() in calc.py", "no usable edit"),
    ] {
        let ran = rig.ctl(["run", "--mode", mode, prompt]);
        assert_has(ran.exits(1).stderr, why);
    }
    assert_eq!(rig.model.requests().len(), 8);
    assert_eq!(rig.read("lib/calc.py"), BROKEN);

    rig.write("lib/calc.py", BROKEN.replace('-', "+"));
    assert_has(run(&rig, PROMPT).exits(1).stderr, "no failure to fix");
}

#[test]
fn a_large_model_is_checked_if_it_cannot_run_the_tests_and_else_the_check_is_offered() {
    let mended = BROKEN.replace('-', "+");
    let rig = project([
        write("lib/calc.py", &mended),
        say("Fixed."),
        write("notes.txt", "n"),
        say("Done."),
    ]);
    let session = rig.session_in("acceptEdits");
    let turn = session.run(PROMPT).ok();
    assert_has(rig.model.request(0).text(), "-1 != 5");
    assert_eq!(turn.all("turn.finished")[0]["validation"], "passed");

    let turn = session.run("take a note").ok();
    assert_eq!(turn.all("turn.finished")[0]["validation"], "notValidated");
    let warnings = json!(turn.all("session.warning"));
    assert_has(warnings, "proposes `python3 -m unittest discover`");
}

/// A stand-in for Ollama's program. It announces the test's model server as its own, has the
/// starter already, and ends a pull with `$PULL_ERROR` if that is set.
const OLLAMA: &str = r#"#!/bin/sh
case $1 in
serve) echo "Listening on $MODEL_SERVER"; exec tail -f /dev/null ;;
show) [ "$2" = starter ] && echo "FROM /dev/null" ;;
pull) echo "$2" >"$HOME/pulled"; [ -z "$PULL_ERROR" ] || { echo "Error: $PULL_ERROR" >&2; exit 1; } ;;
*) exit 1 ;;
esac
"#;

#[test]
fn make_run_pulls_the_suggested_model_and_takes_the_starter_only_without_the_library() {
    let rig = Rig::new(script(|_| say("Hello")))
        .without_settings()
        .settings("discover = ['ollama']")
        .file("bin/ollama", OLLAMA);
    rig.sh("chmod +x bin/ollama");
    rig.model.describe("any", 8192, &["completion", "tools"]);
    let suggested = rig.ctl(["setup", "--suggest"]).ok().stdout;
    let make = |error: &str| {
        let path = format!(
            "{}:{}",
            rig.path("bin").display(),
            rig.sh("echo $PATH").trim()
        );
        let folder = format!("DIR={}", rig.project.display());
        rig.program("make")
            .args(["run", "PROMPT=hi", &folder])
            .cwd(workspace())
            .env("PATH", path)
            .env("AGENTD_BIN_DIR", bin_dir())
            .env("AGENTD_STARTER_DIR", rig.root.join("starter"))
            .env(
                "MODEL_SERVER",
                rig.model.url().trim_start_matches("http://"),
            )
            .env("PULL_ERROR", error)
            .run()
    };

    assert_lacks(make("").ok().stderr, "SmolLM2");
    assert_eq!(rig.read(rig.home.join("pulled")), suggested);
    assert_eq!(rig.model.last_request().body["model"], suggested.trim());

    let ran = make("pull model manifest: Get \"https://library.invalid/\": no such host").ok();
    assert_has(&ran.stderr, "library cannot be reached");
    assert_has(&ran.stderr, "SmolLM2");
    assert_eq!(rig.model.last_request().body["model"], "starter");

    assert_has(
        make("no space left on device").exits(2).stderr,
        "no space left",
    );
    assert_eq!(rig.model.requests().len(), 2);
}
