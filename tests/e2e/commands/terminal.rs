//! Jobs with a terminal, into which the model types.

use super::*;

fn start(shell: &Shell, command: &str) -> String {
    shell
        .call("bash", json!({"command": command, "terminal": true}))
        .ok();
    shell.latest_job()
}

fn input(job: &str, command: &str, wait_for: &str) -> Value {
    json!({"job": job, "command": command, "wait_for": wait_for})
}

fn type_into(shell: &Shell, job: &str, command: &str, wait_for: &str) -> Outcome {
    shell.call("job_input", input(job, command, wait_for))
}

#[test]
fn a_repl_keeps_its_state_stays_in_the_sandbox_and_can_be_interrupted() {
    let rig = rig().file(".env", "API_TOKEN=tok-4f9a7c2e81d35b60\n");
    let shell = Shell::sandboxed(&rig);
    let job = start(&shell, "python3 -qi");
    let run = |code: &str, wait_for| type_into(&shell, &job, code, wait_for).ok().to_owned();

    run("def double(x):\n    return 2 * x\n\nimport sys, time", "");
    assert_has(
        run("double(21), sys.stdin.isatty()", r"\)$"),
        "(42, True)\n",
    );
    let coloured = r"print('\x1b]0;title\x07tok-4f9a\x1b[1m7c2e81d35b60\x1b[0m', 'end')";
    assert_has(run(coloured, "end"), "[REDACTED by agentd] end\n");
    let outside = rig.home.join("outside");
    run(&format!("open({outside:?}, 'w'); 1/0"), "Error");
    assert!(!outside.exists());

    run(
        "open('made', 'w').close(); print('asleep'); time.sleep(300)",
        "asleep",
    );
    rig.ctl(["undo"]).ok();
    assert!(!rig.exists("made"));
    assert_has(run("^C", r"KeyboardInterrupt\s+>>> "), "KeyboardInterrupt");
    assert_has(run("double(4)", "8"), "8\n");
    assert_has(run("^D", "never"), "ended with exit code 0");
    type_into(&shell, &job, "1", "").fails("Nothing was typed");
}

#[test]
fn a_debugger_answers_and_ends_with_the_daemon() {
    let rig = rig().file("buggy.py", "total = 6 * 7\nprint(total)\n");
    let shell = Shell::sandboxed(&rig);
    let job = start(&shell, "python3 -m pdb buggy.py");
    assert_has(
        type_into(&shell, &job, "next\np total", "42").ok(),
        "-> print(total)",
    );
    type_into(&shell, &job, "p tot\t", "").fails("only plain lines");
    type_into(&shell, &job, &"x".repeat(5000), "").fails("in a line");
    let plain = shell.start("sleep 300");
    type_into(&shell, &plain, "x", "").fails("has no input");

    assert_ne!(rig.processes("buggy.py"), [0; 0]);
    rig.stop();
    assert_eq!(rig.processes("buggy.py"), [0; 0]);
}

#[test]
fn typing_into_a_job_with_more_access_always_asks() {
    let allow = r#"echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'"#;
    let rig = rig().settings(&format!(
        "permissions.allow = ['job_input', 'Bash(echo *)']\n\
         hooks.PreToolUse = [{{ matcher = 'job_input', hooks = [{{ command = {allow:?} }}] }}]"
    ));
    let shell = Shell::sandboxed(&rig);
    let arguments = json!({"command": "sh", "terminal": true, "access": ["unconfined"]});
    let turn = shell.begin("bash", arguments);
    shell.session.answer("allow");
    shell.end(&turn).ok();
    let job = shell.latest_job();

    for (decision, is_written) in [("deny", false), ("allow", true)] {
        let command = "echo x > ~/outside; echo written";
        let turn = shell.begin("job_input", input(&job, command, "written"));
        let request = shell.session.answer(decision);
        assert_eq!(request["preview"], command);
        assert_has(&request["reason"], "beyond the sandbox");
        shell.end(&turn);
        assert_eq!(rig.home.join("outside").exists(), is_written);
    }
}

#[test]
fn rules_and_hooks_for_commands_hold_for_what_is_typed() {
    let rig = rig().file("kept", "").settings(
        "permissions.deny = ['Bash(rm *)']\n\
         hooks.PreToolUse = [{ matcher = 'Bash', hooks = [{ command = '! grep -q banned || exit 2' }] }]",
    );
    let shell = Shell::sandboxed(&rig);
    let python = start(&shell, "python3 -qi");
    let turn = shell.begin("bash", json!({"command": "sh", "terminal": true}));
    shell.session.answer("allow");
    shell.end(&turn).ok();
    let sh = shell.latest_job();
    for (job, command, reason) in [
        (&sh, "true\nrm kept", "Bash(rm *)"),
        (&python, "!rm kept", "Bash(rm *)"),
        (&python, "banned", "hook"),
    ] {
        let outcome = type_into(&shell, job, command, "");
        assert_eq!(outcome.0["status"], "denied");
        assert_has(outcome.text(), reason);
    }
    assert_has(type_into(&shell, &python, "print(1 + 1)", "2").ok(), "2\n");

    // The next line could complete what the rule denies.
    let turn = shell.begin("job_input", input(&sh, "alias x=rm", ""));
    assert_has(&shell.session.answer("deny")["reason"], "a shell");
    shell.end(&turn);
    assert!(rig.exists("kept"));
}

#[test]
fn a_rule_that_lets_a_job_start_does_not_let_the_model_type() {
    let rig = rig().settings("permissions.allow = ['Bash(python3 -qi)']");
    let shell = Shell {
        rig: &rig,
        session: rig.session_in("default"),
    };
    let job = start(&shell, "python3 -qi");
    // As a command, this would be harmless.
    let turn = shell.begin("job_input", input(&job, "ls", ""));
    assert_has(&shell.session.answer("deny")["title"], "Type into python3");
    shell.end(&turn);

    rig.configure("permissions.allow = ['job_input']");
    assert_has(type_into(&shell, &job, "6 * 7", "42").ok(), "42");
}
