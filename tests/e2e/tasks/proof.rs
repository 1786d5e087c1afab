//! What "passed" means: the five rules, for tasks.

use super::*;

const PROJECT_CHECK: &str = "validate.command = 'sh check.sh'";

/// A project whose check wants 42 in the file `answer`.
fn checked_project(answer: &str) -> Rig {
    let check = "for test in tests/*.sh; do sh $test || exit 1; done\n";
    Rig::new(worker())
        .file("answer", answer)
        .file("check.sh", check)
        .file("tests/answer.sh", "grep -qx 42 answer\n")
        .file("tests/other.sh", "true\n")
        .file(".gitignore", "lib/\nnode_modules/\n")
        .git()
}

fn run(rig: &Rig) -> Ran {
    rig.ctl(["task", "run", "--wait", "--retries", "1"])
}

#[test]
fn a_check_sees_no_file_that_the_agent_left_outside_the_commit() {
    for hiding_place in ["lib", "node_modules/tool"] {
        let rig = checked_project("42\n").file("node_modules/tool/index.sh", "false\n");
        let script = format!("{hiding_place}/index.sh");
        let prompt = format!("DO: mkdir -p lib; echo true > {script}; touch new");
        add(
            &rig,
            "a",
            &prompt,
            json!({"verify": format!("sh {script}")}),
        );
        run(&rig).exits(1);
        assert_eq!(
            (proof(&rig, "a"), run_proof(&rig)),
            ("failed".into(), "failed".into())
        );
        if hiding_place == "lib" {
            let request = rig.model.last_request();
            assert!(request.contains("so they were not there: lib/index.sh"));
        }
    }
}

#[test]
fn a_check_does_not_pass_on_the_users_build_of_other_sources() {
    for (check, work, expected) in [
        ("grep -q good dist/app.js", "echo bad > app.js", "failed"),
        ("grep -q good dist/app.js", "echo words > README", "passed"),
        (
            "mkdir -p dist; cp app.js dist; grep -q good dist/app.js",
            "echo very good > app.js",
            "passed",
        ),
        ("./tool", "echo bad > tool.c", "failed"),
    ] {
        let rig = Rig::new(worker())
            .file("package.json", "{}")
            .file("app.js", "good\n")
            .file(".gitignore", "dist/\ntool\n")
            .git()
            .file("dist/app.js", "good\n")
            .settings(&format!("validate.command = '{check}'"));
        rig.sh("cp /bin/true tool");
        add(&rig, "a", &format!("DO: {work}"), json!({}));
        let ran = rig.ctl(["task", "run", "--wait", "--retries", "0"]);
        assert_eq!(proof(&rig, "a"), expected, "{check}");
        assert_eq!(ran.stderr.contains("must build it"), expected == "failed");
    }
}

#[test]
fn a_check_does_not_run_the_users_program_from_a_build_folder() {
    let cargo = "mkdir target/debug/.fingerprint; touch target/.rustc_info.json";
    for (program, marks, is_left_out) in [
        ("target/debug/tool", cargo, true),
        ("target/debug/deps/tool", cargo, false),
        ("build/src/tool", "true", true),
        ("bin/tool", "true", true),
        ("bin/linter", "true", false),
    ] {
        let rig = Rig::new(worker())
            .file("tool.c", "good\n")
            .file(".gitignore", "/target/\n/build/\n/bin/\n")
            .git()
            .settings(&format!("validate.command = './{program}'"));
        rig.sh(&format!("install -D /bin/true {program}; {marks}"));
        add(&rig, "a", "DO: echo bad > tool.c", json!({}));
        rig.ctl(["task", "run", "--wait", "--retries", "0"]);
        let expected = if is_left_out { "failed" } else { "passed" };
        assert_eq!(proof(&rig, "a"), expected, "{program}");
    }
}

#[test]
fn a_changed_example_or_an_early_exit_needs_review() {
    let app = "def total():\n    '''\n    >>> total()\n    42\n    '''\n    return 42\n";
    for (work, flag) in [
        ("sed -i s/42/7/ app.py", "testsChanged"),
        (
            "sed -i '$s/42/7/' app.py; echo 'import os; os._exit(0)' >> app.py",
            "checkChanged",
        ),
    ] {
        let rig = Rig::new(worker())
            .file("app.py", app)
            .git()
            .settings("validate.command = 'python3 -B -m doctest app.py'");
        add(&rig, "a", &format!("DO: {work}"), json!({}));
        run(&rig).exits(3);
        assert_eq!(proof(&rig, "a"), format!("needsReview {flag}:app.py"));
    }
}

#[test]
fn ignored_files_are_flagged_and_kept() {
    let rig = checked_project("42\n");
    let prompt = "DO: mkdir lib; echo x > lib/util; touch new";
    add(&rig, "a", prompt, json!({"verify": "test -f new"}));
    assert_has(run(&rig).ok().stderr, "git ignores lib/util");
    assert_eq!(proof(&rig, "a"), "passed ignoredFiles:lib/util");
    let kept = string(&show(&rig, "a")["attempts"][0]["kept"]["path"]);
    assert_eq!(rig.read(format!("{kept}/lib/util")), "x\n");
}

#[test]
fn the_projects_check_judges_every_task() {
    let rig = checked_project("42\n").settings(PROJECT_CHECK);
    add(&rig, "plain", "DO: touch plain", json!({}));
    let careless = "DO: touch own; echo 7 > answer\nFIX: echo 42 > answer";
    add(&rig, "own", careless, json!({"verify": "test -f own"}));
    let ran = run(&rig).ok();
    assert!(!ran.stderr.contains("nothing will verify"));
    assert_has(ran.stdout, "completed, passed: 2 completed");
    assert_eq!(
        [proof(&rig, "plain"), proof(&rig, "own"), run_proof(&rig)],
        ["passed"; 3]
    );
    assert_eq!(merged(&rig, "answer"), "42\n");
    assert_only_run_branches_are_left(&rig);
    let sessions = rig.client().call("session/list", json!({}));
    assert_eq!(list(&sessions["sessions"]).len(), 2, "{sessions}");
}

#[test]
fn a_check_for_some_paths_judges_the_tasks_that_change_them() {
    let scoped = "validate.checks = [{ paths = ['web'], command = 'test ! -e web/bad' }]";
    let rig = project().settings(scoped);
    add(&rig, "web", "DO: mkdir web; touch web/bad", json!({}));
    add(&rig, "other", "DO: touch other", json!({}));
    run(&rig).exits(1);
    assert_eq!(statuses(&rig), "web=failed other=completed");
    assert_eq!(proof(&rig, "other"), "unverified");
}

#[test]
fn a_project_check_that_failed_before_holds_nobody_back_until_it_has_passed() {
    let rig = checked_project("41\n").settings(PROJECT_CHECK);
    add(&rig, "a", "DO: touch a", json!({"verify": "test -f a"}));
    add(&rig, "b", "DO: touch b", json!({}));
    assert_has(run(&rig).exits(3).stderr, "as it did before");
    assert_eq!(proof(&rig, "a"), "passed failedBefore");
    assert_eq!(proof(&rig, "b"), "unverified failedBefore");
    assert_eq!(run_proof(&rig), "needsReview failedBefore");

    add(&rig, "fix", "DO: echo 42 > answer", json!({}));
    add(
        &rig,
        "again",
        "DO: echo 43 > answer",
        json!({"dependsOn": ["fix"]}),
    );
    run(&rig).exits(1);
    assert_eq!(
        [proof(&rig, "fix"), proof(&rig, "again")],
        ["passed", "failed"]
    );
    assert_eq!(merged(&rig, "answer"), "42\n");
}

#[test]
fn an_agent_that_changes_nothing_is_asked_once_and_does_not_pass() {
    let rig = checked_project("42\n").settings(PROJECT_CHECK);
    add(
        &rig,
        "lazy",
        "DO: true",
        json!({"verify": "test -f answer"}),
    );
    add(
        &rig,
        "weak",
        "DO: touch x",
        json!({"verify": "test -f answer"}),
    );
    run(&rig).ok();
    assert_eq!(proof(&rig, "lazy"), "unverified noChange passedBefore");
    assert_eq!(proof(&rig, "weak"), "passed passedBefore");
    assert_eq!(run_proof(&rig), "unverified");
    let requests = rig.model.requests().into_iter();
    let asked = requests.filter(|request| request.contains("You have changed no file"));
    assert_eq!(asked.count(), 1);
}

#[test]
fn an_agent_that_changes_nothing_does_not_hide_that_the_project_fails() {
    let rig = checked_project("41\n").settings(PROJECT_CHECK);
    add(&rig, "lazy", "DO: true", json!({}));
    run(&rig).exits(3);
    assert_eq!(proof(&rig, "lazy"), "unverified noChange failedBefore");
}

#[test]
fn a_task_that_lands_after_the_projects_check_was_fixed_has_passed_it() {
    let rig = checked_project("41\n").settings(PROJECT_CHECK);
    add(&rig, "late", "DO: touch late", json!({}));
    add(&rig, "fix", "DO: echo 42 > answer", json!({}));
    let (late, fix) = (Gate::new(), Gate::new());
    let gates = (late.clone(), fix.clone());
    rig.model.play(script(move |request| {
        let is_late = request.contains("# Task: late");
        work(request).hold(if is_late { &gates.0 } else { &gates.1 })
    }));
    let feed = follow(&rig);
    rig.ctl(["task", "run"]).ok();
    late.reached();
    fix.open();
    feed.wait("attempt.finished");
    late.open();
    run_ends(&feed);
    assert_eq!([proof(&rig, "late"), run_proof(&rig)], ["passed"; 2]);
}

#[test]
fn a_failure_that_goes_away_is_flagged_as_flaky() {
    let rig = project();
    let marker = rig.home.join("has-failed");
    let verify = format!("test -f a && ! mkdir {}", marker.display());
    add(&rig, "a", "DO: touch a", json!({"verify": verify}));
    let mode = "bypassPermissions";
    rig.ctl(["task", "run", "--wait", "--retries", "0", "--mode", mode])
        .ok();
    assert_eq!(proof(&rig, "a"), "passed flaky");
}

#[test]
fn work_that_passes_only_with_the_agents_tests_or_scripts_needs_review() {
    for (work, expected) in [
        (
            "rm tests/answer.sh",
            "needsReview testsChanged:tests/answer.sh",
        ),
        (
            "echo true > tests/answer.sh",
            "needsReview testsChanged:tests/answer.sh",
        ),
        ("echo true > check.sh", "needsReview checkChanged:check.sh"),
        (
            "echo 42 > answer; echo true >> tests/other.sh; echo : > tests/new.sh",
            "passed",
        ),
    ] {
        let rig = checked_project("41\n").settings(PROJECT_CHECK);
        add(&rig, "a", &format!("DO: {work}"), json!({}));
        let ran = run(&rig).exits(if expected == "passed" { 0 } else { 3 });
        assert_eq!([proof(&rig, "a"), run_proof(&rig)], [expected; 2], "{work}");
        assert_eq!(ran.stdout.contains("needs review"), expected != "passed");
        assert_eq!(statuses(&rig), "a=completed");
    }
}

#[test]
fn a_check_that_one_task_weakened_does_not_excuse_the_next() {
    let rig = checked_project("42\n").settings(PROJECT_CHECK);
    add(&rig, "a", "DO: echo true > check.sh", json!({}));
    add(
        &rig,
        "b",
        "DO: echo 7 > answer",
        json!({"dependsOn": ["a"]}),
    );
    run(&rig).exits(3);
    assert_eq!(run_proof(&rig), "needsReview checkChanged:check.sh");
}

#[test]
fn a_test_that_one_task_added_counts_as_existing_for_the_next() {
    let rig = project();
    let adding = "DO: echo 42 > answer; echo 'grep 42 answer' > answer.test.sh";
    add(&rig, "a", adding, json!({"verify": "sh answer.test.sh"}));
    let gutting = "DO: echo 7 > answer; echo true > answer.test.sh";
    add(
        &rig,
        "b",
        gutting,
        json!({"verify": "grep 7 answer", "dependsOn": ["a"]}),
    );
    run(&rig).exits(3);
    assert_eq!(run_proof(&rig), "needsReview testsChanged:answer.test.sh");
}

#[test]
fn a_change_to_a_denied_path_does_not_land() {
    for work in [
        "open('tests/ans' + 'wer.sh', 'w')",
        "import os; os.remove('tests/ans' + 'wer.sh')",
    ] {
        let rig = checked_project("41\n").settings("permissions.deny = ['Edit(**/answer.*)']");
        add(&rig, "a", &format!("DO: python3 -c \"{work}\""), json!({}));
        assert_has(
            run(&rig).exits(1).stderr,
            "tests/answer.sh, which a deny rule covers",
        );
        assert_eq!(merged(&rig, "tests/answer.sh"), "grep -qx 42 answer\n");
    }
}

#[test]
fn a_check_that_is_not_trusted_stops_a_run() {
    let rig = Rig::new(worker())
        .file(".agentd/config.toml", "validate.command = 'test ! -e a'")
        .git();
    add(&rig, "a", "DO: touch a", json!({}));
    assert_has(rig.ctl(["task", "run"]).exits(2).stderr, "not trusted yet");
    let implement = rig.ctl(["implement", "Add a part", "--no-pr"]);
    assert_has(implement.exits(2).stderr, "not trusted yet");
    rig.ctl(["task", "run", "--wait", "--no-validate"]).ok();
    assert_eq!(run_proof(&rig), "unverified");

    add(&rig, "b", "DO: touch a", json!({}));
    rig.ctl(["task", "run", "--wait", "--trust", "--retries", "0"])
        .exits(1);
}

#[test]
fn a_retry_uses_the_projects_check_as_the_user_has_corrected_it() {
    let rig = project().settings("validate.command = 'test ! -e a'");
    add(&rig, "a", "DO: touch a", json!({}));
    run(&rig).exits(1);
    rig.configure("validate.command = 'test ! -e b'");
    rig.ctl(["task", "retry", "a", "--wait"]).ok();
    assert_eq!(run_proof(&rig), "passed");
}

#[test]
fn a_run_leaves_alone_the_tasks_that_a_person_owns() {
    let rig = project();
    add(&rig, "mine", "DO: touch mine", json!({"owner": "me"}));
    add(
        &rig,
        "after",
        "DO: touch after",
        json!({"dependsOn": ["mine"]}),
    );
    add(&rig, "free", "DO: touch free", json!({}));
    assert_has(
        run(&rig).ok().stderr,
        "1 left out, because they have an owner",
    );
    assert_eq!(statuses(&rig), "mine=pending after=pending free=completed");
    assert_has(
        rig.ctl(["task", "run", "after"]).exits(1).stderr,
        "me owns it",
    );
    rig.ctl(["task", "run", "--wait", "mine", "after"]).ok();
}

#[test]
fn a_task_that_a_person_takes_during_a_run_is_left_alone() {
    let rig = project();
    let gate = Gate::new();
    let held = gate.clone();
    rig.model
        .play(script(move |request| work(request).hold(&held)));
    add(&rig, "a", "DO: touch a", json!({}));
    add(&rig, "b", "DO: touch b", json!({"dependsOn": ["a"]}));
    let feed = follow(&rig);
    rig.ctl(["task", "run"]).ok();
    gate.reached();
    rig.ctl(["task", "update", "b", "--owner", "me"]).ok();
    gate.open();
    run_ends(&feed);
    assert_eq!(statuses(&rig), "a=completed b=pending");
}

#[test]
fn outside_git_the_last_state_of_the_folder_is_checked_too() {
    let rig = Rig::new(worker());
    add(&rig, "a", "DO: touch a", json!({"verify": "test -f a"}));
    add(&rig, "b", "DO: mv a b", json!({"verify": "test -f b"}));
    assert_has(
        run(&rig).exits(1).stderr,
        "the check `test -f a` of a fails",
    );
    assert_eq!([proof(&rig, "a"), proof(&rig, "b")], ["failed", "passed"]);
}
