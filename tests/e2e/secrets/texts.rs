//! Every other way in, and the ways out: exports and reports.

use super::*;

#[test]
fn prompts_piped_text_instructions_and_tasks_lose_their_secrets() {
    let rig = rig()
        .file("AGENTS.md", format!("Deploy with {}.\n", key(1)))
        .file(
            "notes.txt",
            format!("See https://h.example/a?token={}\n", key(2)),
        );
    rig.start();
    let ctl = |program: Program| program.env("DEPLOY_TOKEN", key(1)).env("MYSQL_PWD", key(3));
    let log = format!(
        "401 for {}\nPOST https://hooks.example/T0/{}\n",
        key(3),
        key(4)
    );
    ctl(rig.agentctl(["run", "Fix this, see @notes.txt"]))
        .pipe(log)
        .ok();
    assert_eq!(sent(&rig).matches(PLACEHOLDER).count(), 4);

    let title = format!("Rotate {}", key(5));
    let add = rig
        .agentctl(["task", "add", &title])
        .env("OLD_TOKEN", key(5));
    add.run().ok();
    assert_has(rig.ctl(["task", "list"]).ok().stdout, "Rotate [REDACTED");
    assert_kept(&rig, 1..=5);
}

#[test]
fn a_call_of_the_users_runs_exactly_and_no_model_or_export_has_its_secret() {
    let rig = rig().env("DEPLOY_TOKEN", key(1));
    let session = rig.session_in("auto");
    let command = format!("echo {} > used", key(1));
    let arguments = json!({"name": "bash", "arguments": {"command": command}});
    session.finish(&string(&session.call("session/call", arguments)["turnId"]));
    assert_eq!(rig.read("used").trim(), key(1));

    // This value becomes a known secret only after the log has it.
    rig.write("long", format!("{}\n{}", key(2), "filler\n".repeat(20_000)));
    play(&rig, &session, [bash("cat long")]);
    assert_lacks(sent(&rig), &key(1));
    rig.write(".env", format!("TOKEN={}\n", key(2)));
    for format in ["markdown", "jsonl"] {
        let export = rig
            .ctl(["session", "export", "--format", format])
            .ok()
            .stdout;
        assert_lacks(&export, &key(1));
        assert_lacks(&export, &key(2));
        rig.write("export", export);
    }
    rig.ctl(["session", "import", "export"]).ok();
}

#[test]
fn an_exports_title_lacks_a_value_that_became_a_secret_later() {
    let value = "madeup-Zq81xT4vLp09";
    let rig = Rig::new([say("Done.")]);
    rig.session().run(&format!("why {value}")).ok();
    let export = || rig.ctl(["session", "export"]).ok().stdout;
    assert_has(export(), &format!("# why {value}"));
    rig.write(".env", format!("TOKEN={value}\n"));
    assert_lacks(export(), value);
}

#[test]
fn a_value_that_the_model_made_up_is_not_hidden_from_it() {
    let rig = rig();
    let url = format!("postgres://app:{}@localhost/test\n", key(1));
    let write = call("write_file", json!({"path": "db.txt", "content": url}));
    let turn = play(&rig, &rig.session_in("auto"), [write, bash("cat db.txt")]);
    assert_eq!(turn.output(1), url);
}

#[test]
fn a_workflows_agents_and_its_report_get_placeholders() {
    let rig = rig().file(".gitignore", ".env\n").git();
    rig.write(".env", format!("API_KEY={}\n", key(1)));
    let template = r#"
        inputs = { ticket = {}, token = {} }
        [[steps]]
        id = "configure"
        run = 'echo "token=$GIVEN" > app.conf'
        env = { GIVEN = "{{ inputs.token }}" }
        [[steps]]
        id = "work"
        agent = "{{ inputs.ticket }} {{ inputs.token }}"
    "#;
    rig.write(rig.data.join("workflows/w.toml"), template);
    let ticket = format!("ticket=It fails with {}", key(1));
    let token = format!("token={}", key(2));
    let run = rig.agentctl(["workflow", "run", "w", &ticket, &token]);
    run.env("DEPLOY_TOKEN", key(2)).run().ok();
    assert_has(sent(&rig), "It fails with [REDACTED");
    assert_lacks(sent(&rig), &key(2));

    rig.restart();
    let report = rig
        .agentctl(["workflow", "report"])
        .env("DEPLOY_TOKEN", key(2));
    let report = report.run().ok().stdout;
    assert_has(&report, "+token=[REDACTED");
    assert_lacks(&report, &key(2));
    assert_has(rig.ctl(["task", "diff"]).ok().stdout, &key(2));
    assert_kept(&rig, [1]);
}

#[test]
fn a_secret_that_first_appears_in_output_is_in_no_live_text_or_log_file() {
    let rig = rig();
    let url = |number| format!("https://h.example/a?token={}\n", key(number));
    rig.write("split", url(1));
    rig.write("flood", (100..3100).map(url).collect::<String>());
    let label = "PRIVATE KEY-----";
    let pem = format!("-----BEGIN {label}\n{}\n-----END {label}\n", key(2));
    rig.write("pem", pem);
    let session = rig.session_in("auto");
    let in_two = |file: &str| format!("head -c 36 {file}; sleep 0.2; tail -c +37 {file}");
    let turn = play(
        &rig,
        &session,
        [
            bash(&format!("{}; {}", in_two("split"), in_two("pem"))),
            bash("cat flood; seq 100000"),
        ],
    );
    assert_has(turn.output(0), "a?token=[REDACTED");
    assert_lacks(json!(session.seen()), "Zq81");
    assert_lacks(json!(session.seen()), "Lp09");
    assert_kept(&rig, [1, 2].into_iter().chain((100..3100).step_by(97)));
}

#[test]
fn a_schedule_and_a_changed_task_are_stored_without_their_secrets() {
    let rig = rig();
    rig.write(".env", format!("API_KEY={}\n", key(1)));
    let text = |number| format!("Use {} at https://h.example/?sig={}", key(1), key(number));
    rig.write(
        rig.data.join("workflows/w.toml"),
        "inputs = { ticket = {} }\n[[steps]]\nid = 'a'\nagent = '{{ inputs.ticket }}'",
    );
    let add = || rig.agentctl(["schedule", "add", "--cron", "0 3 29 2 *"]);
    add().args([text(2)]).run().ok();
    let input = format!("ticket={}", text(3));
    let with_input = add().args(["--workflow", "w", "--input", &input]);
    with_input.run().ok();
    rig.ctl(["task", "add", "Rotate", "--name", "t"]).ok();
    rig.ctl(["task", "update", "t", "--prompt", &text(4)]).ok();
    assert_kept(&rig, 1..=4);
}

#[test]
fn a_url_in_a_typed_command_or_an_approval_stays_here_after_a_restart_too() {
    let rig = rig();
    let url = |number| format!("https://me:{}@h.example/", key(number));
    let session = rig.session_in("auto");
    play(&rig, &session, []);
    let arguments = json!({"name": "bash", "arguments": {"command": format!(": {}", url(1))}});
    session.finish(&string(&session.call("session/call", arguments)["turnId"]));

    rig.restart();
    rig.model
        .play([bash(&format!("touch {}", url(2))), say("no")]);
    rig.ctl([
        "run", "-c", "--mode", "default", "--on-ask", "deny", "Go on",
    ]);
    assert_has(sent(&rig), "me:[REDACTED");
    assert_lacks(sent(&rig), &key(1));

    let mut copies = Vec::new();
    for format in ["markdown", "jsonl"] {
        let export = rig.ctl(["session", "export", "--format", format]);
        copies.push(export.ok().stdout);
    }
    rig.ctl(["backup", "saved"]).ok();
    copies.push(String::from_utf8_lossy(&rig.bytes("saved/data/agentd.db")).into());
    for copy in copies {
        assert_has(&copy, "touch https://me:[REDACTED");
        assert_lacks(&copy, &key(1));
        assert_lacks(&copy, &key(2));
    }
}

#[test]
fn a_committed_login_is_hidden_and_a_committed_link_is_not() {
    let link = format!("![](https://h.example/badge.svg?token={})\n", key(1));
    let login = format!("db = 'postgres://app:{}@db/app'\n", key(2));
    let rig = rig().file("README.md", &link).file("db.py", login).git();
    let turn = play(&rig, &rig.session_in("auto"), [bash("cat README.md db.py")]);
    assert_has(turn.output(0), &link);
    assert_kept(&rig, [2]);
}
