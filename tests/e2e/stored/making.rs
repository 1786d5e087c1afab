//! Has the daemon write every kind of record.

use base64::Engine;

use super::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const SETTINGS: &str = r#"
discover = []
providers.scripted.default_model = "coder"
models."scripted/coder" = { images = true, price = { input = 1.0, output = 5.0 } }
models."scripted/narrow".context_window = 8000
permissions.ask = ["Bash(mkdir *)"]
index.attach = false
worktrees.setup = "true"
hooks.PostToolUse = [{ matcher = "Glob", hooks = [{ command = """echo '{"continue": false}'""" }] }]
"#;

pub(super) fn make(folder: &Path) {
    let rig = Rig::new([]).api(Api::Anthropic).settings(SETTINGS);
    let rig = rig
        .file("notes", "one\n")
        .file("undoable", "before\n")
        .file("lib/AGENTS.md", "Use tabs.")
        .file("lib/a", "");
    let rig = rig
        .file(
            "pixel.png",
            base64::engine::general_purpose::STANDARD
                .decode(PIXEL)
                .unwrap(),
        )
        .git();
    rig.write(
        rig.data.join("skills/tidy/SKILL.md"),
        "---\ndescription: Tidies.\ndisallowed-tools: Bash(shred *)\n\
         hooks: {PreCompact: [{hooks: [{command: 'true'}]}]}\n---\nTidy up.\n",
    );
    for scene in [
        tools,
        network,
        interruptions,
        subagents,
        external_agent,
        full_windows,
        phases,
        tasks,
        rework,
        outage,
        workflows,
        schedules,
        long_texts,
        many_calls,
        restore,
        open_work,
    ] {
        scene(&rig);
    }

    // A backup would lack what the daemon can make again, which a user's own databases hold too.
    for name in DATABASES {
        let copy = format!("VACUUM INTO '{}'", folder.join(name).display());
        sql(&rig.data.join(name), &copy);
    }
    let here = places(&rig);
    relocate(folder, [&here[0], &here[1]], PLACEHOLDERS);
    rig.write(folder.join("config.toml"), every_setting());
    for file in files_under(folder) {
        let text = String::from_utf8_lossy(&rig.bytes(&file)).into_owned();
        for path in [Path::new(rig.root.file_name().unwrap()), workspace()] {
            assert!(
                !text.contains(path.to_str().unwrap()),
                "{file:?} holds {path:?}"
            );
        }
    }
}

fn every_setting() -> String {
    fn drop_nulls(value: &mut Value) {
        if let Value::Object(table) = value {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(drop_nulls);
        }
    }
    let rig = Rig::new([])
        .without_settings()
        .settings(include_str!("settings.toml"));
    let mut settings = rig.client().call("config/show", json!({}))["settings"].take();
    drop_nulls(&mut settings);
    toml::to_string(&settings).unwrap()
}

/// The model gives these replies, and after them a short answer to anything.
fn play<const N: usize>(rig: &Rig, replies: [Reply; N]) {
    let mut replies = replies.into_iter();
    rig.model.play(script(move |_| {
        replies.next().unwrap_or_else(|| say("Done."))
    }));
}

fn settle(rig: &Rig) {
    let client = rig.client();
    eventually("all work has ended", || {
        client.call("session/list", json!({"open": true}))["sessions"] == json!([])
    });
}

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({"path": path, "content": content}))
}

fn prompt_with(session: &Session, params: Value) -> String {
    string(&session.call("session/prompt", params)["turnId"])
}

fn external_agent(rig: &Rig) {
    let script = workspace().join("tests/agents/scripted.py");
    rig.configure(&format!(
        "external_agents.fake.command = ['python3', {script:?}]"
    ));
    let session = rig.session_with(json!({"model": "agent:fake", "permissionMode": "auto"}));
    session
        .run("ACT run true\nACT spend 0.25\nACT say Done.")
        .ok();
    session.run("ACT say No usage.").ok();
}

fn tools(rig: &Rig) {
    let session = rig.session();
    let todo = json!({"content": "tidy", "status": "completed", "activeForm": "Tidying"});
    play(
        rig,
        [
            think("First a look.").call("read_file", json!({"path": "lib/a"})),
            call("todo_write", json!({"todos": [todo]})),
            reply().call_text("bash", "{oops"),
            write("made", "new\n"),
            reply().call_text("bash", "{\"command\": \"ec").length(),
            bash("cd lib"),
            call("bash", json!({"command": "true", "background": true})),
        ],
    );
    let picture = json!({"type": "file", "path": rig.path("pixel.png")});
    let first = prompt_with(
        &session,
        json!({"text": "Tidy @notes", "attachments": [picture]}),
    );
    session.finish(&first).ok();
    settle(rig);
    session.call("session/undo", json!({}));
    session.run("/tidy").ok();
    session.run("!echo hello").ok();
    play(rig, [call("glob", json!({"pattern": "*"}))]);
    session.run("A hook halts this");
    session.call("session/rewind", json!({}));
    session.call("session/end", json!({}));
    rig.ctl(["memory", "add", "We indent with tabs."]).ok();
}

fn network(rig: &Rig) {
    let outside = Outside::at("127.0.0.1");
    let session = rig.session_in("auto");
    let fetch = format!("curl -s {}", outside.url());
    let serve = "perl -MIO::Socket -e '$s = IO::Socket::INET->new(Listen => 1); sleep 300'";
    let access = [format!("host:{}", outside.address)];
    play(
        rig,
        [
            call("bash", json!({"command": fetch, "access": access})),
            call(
                "bash",
                json!({"command": format!("{fetch}; {serve}"), "background": true}),
            ),
        ],
    );
    let turn = session.prompt("Fetch and serve");
    session.answer("allow");
    session.finish(&turn).ok();
    let job = session.wait_ever("a port", |event| event["type"] == "job.listening");
    rig.client()
        .call("job/stop", json!({"jobId": job["jobId"]}));
}

fn interruptions(rig: &Rig) {
    let session = rig.session();
    let overflow = http_error(400, "prompt is too long: 200001 tokens > 200000 maximum");
    play(rig, [say("Half").cut(), say("Whole."), overflow]);
    session.run("The stream is cut").ok();
    session.run("The window overflows");
    session.finish(&string(
        &session.call("session/compact", json!({}))["turnId"],
    ));

    let turn = prompt_with(
        &session,
        json!({"text": "This pauses", "options": {"maxCost": 0.0}}),
    );
    session.wait("turn.paused");
    let gates = [Gate::new(), Gate::new()];
    play(rig, gates.each_ref().map(|gate| say("Half").hold(gate)));
    session.call("session/resume", json!({"maxCost": 1.0}));
    gates[0].reached();
    rig.restart();
    gates[1].reached();
    let session = rig.attach(&session.id);
    session.call("session/cancel", json!({}));
    session.finish(&turn);
    session.call("session/fork", json!({}));
    rig.write("../library/notes.txt", "");
    let library = rig.root.join("library");
    session.call(
        "session/update",
        json!({"addDirectories": [library], "defaultEffort": true}),
    );

    // A stream has a snapshot only once it is long.
    for count in 0..512 {
        session.call("session/update", json!({"title": format!("Title {count}")}));
    }
}

fn subagents(rig: &Rig) {
    let session =
        rig.session_with(json!({"permissionMode": "bypassPermissions", "worktree": true, "model": "scripted/narrow"}));
    play(
        rig,
        [
            call("run_subagent", json!({"task": "Report"})),
            say("A long report. ".repeat(500)),
        ],
    );
    session.run("Delegate").ok();
    play(
        rig,
        [call(
            "run_subagent",
            json!({"task": "Report later", "background": true}),
        )],
    );
    session.run("Delegate in the background").ok();
    settle(rig);
}

fn full_windows(rig: &Rig) {
    let narrow = || {
        rig.session_with(json!({"permissionMode": "bypassPermissions", "model": "scripted/narrow"}))
    };
    play(
        rig,
        std::array::from_fn::<_, 8, _>(|step| bash(&format!("seq {step} 900"))),
    );
    narrow().run("Results are trimmed").ok();

    let mut steps = 0..;
    rig.model.play(script(move |request| {
        match request.system().starts_with("You write the summary") {
            true => say(" "),
            false => say("Much thought. ".repeat(300)).call(
                "read_file",
                json!({"path": format!("no-{}", steps.next().unwrap())}),
            ),
        }
    }));
    narrow().run("The summary fails");

    play(rig, [say("Cut.").usage(2000, 0, 1)]);
    rig.session()
        .run(&format!(
            "The server drops most of this.{}",
            " word".repeat(8000)
        ))
        .ok();
}

fn phases(rig: &Rig) {
    let settings = rig.read(rig.settings_file());
    rig.configure(
        "validate.command = 'true'\nrouting = { local = 'scripted/coder', cloud = \
         'scripted/narrow' }",
    );
    let session = rig.session();
    play(rig, [say("1. Mend it."), write("notes", "two\n")]);
    let turn = prompt_with(
        &session,
        json!({"text": "fix the typo", "options": {"plan": true}}),
    );
    session.answer("allow");
    session.finish(&turn).ok();

    rig.configure("validate.command = 'false'");
    let claim = say("PREEXISTING: it never passed.");
    play(rig, [write("claimed", ""), say("Done."), claim]);
    session.run("fix the other typo").ok();

    rig.write(rig.settings_file(), &settings);
    rig.ctl(["config", "unset", "model"]).ok();
    rig.configure("discover = ['scripted']");
    rig.session().run("The model is found").ok();
    rig.write(rig.settings_file(), &settings);
}

fn tasks(rig: &Rig) {
    rig.model.play(script(|request| {
        match request
            .text()
            .lines()
            .find_map(|line| line.strip_prefix("Run: "))
        {
            Some(command) if request.step() == 0 => bash(command),
            _ => say("Done."),
        }
    }));
    let task = |name, command| json!({"name": name, "title": name, "prompt": format!("Run: {command}"), "verify": "true"});
    let tasks = [
        task("a", "touch a"),
        task("b", "touch b"),
        task("asks", "mkdir c"),
    ];
    let client = rig.client();
    client.call(
        "task/import",
        json!({"cwd": rig.project, "tasks": tasks, "plan": {"title": "Files", "text": "Make them."}}),
    );
    client.call(
        "task/update",
        json!({"cwd": rig.project, "taskId": "a", "title": "The first"}),
    );
    let feed = client.subscribe("task/subscribe", json!({"cwd": rig.project}));
    rig.ctl(["task", "run"]).ok();
    feed.wait("attempt.waiting");
    rig.ctl(["task", "cancel", "asks"]).ok();
    rig.ctl(["task", "watch"]);
    rig.ctl(["task", "apply"]).ok();
    settle(rig);
}

/// A run with a review and a check that asks, which is then revised, rebased and verified.
fn rework(rig: &Rig) {
    rig.model.play(script(|request| match request.step() {
        _ if request.contains("# Review: ") => say("It is too short.\nVERDICT: FAIL"),
        0 => bash("touch reviewed"),
        _ => say("Done."),
    }));
    let settings = rig.read(rig.settings_file());
    let feed = rig.client().subscribe("daemon/subscribe", json!({}));
    rig.ctl([
        "task",
        "add",
        "Reviewed",
        "--name",
        "reviewed",
        "--verify",
        "ls reviewed",
    ])
    .ok();
    rig.configure("validate.command = 'true'\npermissions.ask = ['Bash(ls reviewed)']");
    rig.ctl([
        "task",
        "run",
        "reviewed",
        "--review",
        "--retries",
        "1",
        "-j",
        "1",
    ])
    .ok();
    let is_over = |event: &Value| event["type"] == "run.status" && event["status"] == "completed";
    let question = feed.wait("approval.requested");
    // An answer that comes at once would leave no record of the wait.
    let waits = "SELECT 'yes' FROM events WHERE type = 'assessment.waiting'";
    eventually("the check is known to wait", || {
        !sql(&rig.data.join("agentd.db"), waits).is_empty()
    });
    rig.configure("validate.command = ':'\npermissions.ask = []");
    let answer = json!({"approvalId": question["approvalId"], "decision": "allow"});
    rig.client().call("approval/answer", answer);
    feed.wait_for("the run's end", is_over);

    rig.ctl(["task", "revise", "reviewed", "Once more", "--wait"]);
    rig.ctl(["task", "rebase", "--wait"]).exits(3);
    rig.ctl(["task", "verify"]).exits(3);
    rig.write(rig.settings_file(), settings);
    settle(rig);
}

fn outage(rig: &Rig) {
    play(rig, [http_error(402, "No credit")]);
    rig.ctl(["task", "add", "Waits", "--name", "waits"]).ok();
    rig.ctl(["task", "run", "waits", "--wait"]).ok();
    settle(rig);
}

fn workflows(rig: &Rig) {
    let outer = r#"
        description = "Has each kind of step"
        inputs.word = { default = "hello" }
        steps = [
            { id = "think", agent = "Say {{ inputs.word }}." },
            { id = "work", run = 'echo "$WORD" > word', env.WORD = "{{ steps.think.output }}" },
            { id = "look", tool = "read_file", arguments.path = "word" },
            { id = "again", run = "test -e \"$HOME/tried\" || ! touch \"$HOME/tried\"", done_if = "false", retries = 1 },
            { id = "agree", gate = "Go on?" },
            { id = "keep", commit = "Add a word" },
            { id = "nest", workflow = "inner", for_each = "[1]" },
        ]"#;
    rig.write(rig.data.join("workflows/outer.toml"), outer);
    rig.write(
        rig.data.join("workflows/inner.toml"),
        "description = 'Is nested'\nsteps = [{ id = 'one', value = 1 }]",
    );
    play(rig, []);
    let add = rig.agentctl([
        "schedule",
        "add",
        "--name",
        "flow",
        "--at",
        "2999-01-01 09:00",
        "--tz",
        "UTC",
    ]);
    add.args([
        "--workflow",
        "outer",
        "--input",
        "word=hi",
        "--mode",
        "bypassPermissions",
    ])
    .run()
    .ok();
    let bulletins = rig.client().subscribe("daemon/subscribe", json!({}));
    let run =
        string(&rig.ctl(["schedule", "run", "flow", "--json"]).ok().json()["latest"]["runId"]);
    rig.ctl([
        "approval",
        "allow",
        &string(&bulletins.wait("approval.requested")["approvalId"]),
    ])
    .ok();
    rig.ctl(["workflow", "watch", &run]).ok();
    settle(rig);
}

/// None may come due in the life of the data.
fn schedules(rig: &Rig) {
    play(rig, []);
    rig.ctl([
        "schedule",
        "add",
        "--tz",
        "UTC",
        "--at",
        "2999-01-01 09:00",
        "--worktree",
        "--local-only",
        "Much later",
    ])
    .ok();
    let limits = [
        "--max-steps",
        "9",
        "--max-cost",
        "1",
        "--total-cost",
        "9",
        "--on-ask",
        "deny",
        "--allow",
        "Bash(ls)",
    ];
    let choices = [
        "--mode",
        "plan",
        "--model",
        "scripted/coder",
        "--effort",
        "low",
    ];
    let add = rig.agentctl([
        "schedule",
        "add",
        "--name",
        "yearly",
        "--cron",
        "@yearly",
        "--tz",
        "Europe/Paris",
        "Review",
    ]);
    add.args(limits).args(choices).run().ok();
    rig.ctl(["schedule", "pause", "yearly"]).ok();
    rig.ctl(["schedule", "run", "yearly"]).ok();
    settle(rig);
}

/// A step's prompt is cut, and it reads a text in parts.
fn long_texts(rig: &Rig) {
    let template = r#"
        description = "Has texts that outgrow the window"
        [[steps]]
        id = "read"
        model = "scripted/narrow"
        agent = "{{ 'Look closely. ' * 500 }}"
        read = "{{ 'Some words. ' * 500 }}""#;
    rig.write(rig.data.join("workflows/long.toml"), template);
    play(rig, []);
    let ran = rig.ctl(["workflow", "run", "long"]).ok();
    assert_has(ran.stderr, "The prompt has");
    assert!(
        rig.model
            .requests()
            .iter()
            .any(|it| it.contains(", part 2 of"))
    );
    settle(rig);
}

fn many_calls(rig: &Rig) {
    let settings = rig.read(rig.settings_file());
    rig.configure("budget.calls = 1");
    play(rig, [call("read_file", json!({"path": "notes"}))]);
    let session = rig.session();
    let turn = session.prompt("This takes two calls");
    assert_eq!(session.wait("turn.paused")["reason"], "calls");
    session.call("session/resume", json!({}));
    session.finish(&turn).ok();
    rig.write(rig.settings_file(), settings);
}

/// A restore pauses a workflow and its step's turn.
fn restore(rig: &Rig) {
    rig.write(
        rig.data.join("workflows/held.toml"),
        "description = 'Is restored'\nsteps = [{ id = 'think', agent = 'Think.' }]",
    );
    let gate = Gate::new();
    play(rig, [say("Half").hold(&gate)]);
    rig.ctl(["workflow", "run", "held", "--detach"]).ok();
    gate.reached();
    rig.ctl(["backup", "../copy"]).ok();
    let restored = rig.ctl(["restore", "../copy"]).ok();
    assert_has(restored.stderr, "workflow resume");
    rig.ctl(["workflow", "resume"]).ok();
    rig.ctl(["workflow", "watch"]).ok();
    settle(rig);
}

/// What `opening` goes on from.
fn open_work(rig: &Rig) {
    let session =
        rig.session_with(json!({"permissionMode": "acceptEdits", "idempotencyKey": "kept"}));
    play(
        rig,
        [
            call("read_file", json!({"path": "undoable"})),
            write("undoable", "after\n"),
        ],
    );
    session.run("Change it").ok();
    play(rig, [bash("mkdir asked")]);
    session.prompt("This waits for an answer");
    session.wait("approval.requested");
}
