//! For each limit past which input is refused, a way to send input of any size.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::senders::*;
use crate::harness::*;

/// The row's name, words of the refusal, and what sends input of a given size.
type Probe = (&'static str, &'static str, fn(&Rig, usize) -> Outcome);

pub(super) const PROBES: &[Probe] = &[
    ("a request", "16 MiB", |rig, n| {
        let request = r#"{"jsonrpc":"2.0","id":1,"method":"daemon/info"}"#;
        answered(
            rig.wire()
                .ask(request.to_owned() + &" ".repeat(n - request.len())),
        )
    }),
    ("levels of nesting in params", "64 levels", |rig, n| {
        task(rig, json!({"metadata": nested(n - 1)}))
    }),
    ("requests in a batch", "1 to 64", |rig, n| {
        answered(rig.wire().ask(json!(vec![
            json!({"jsonrpc": "2.0", "id": 1, "method": "daemon/info"});
            n
        ])))
    }),
    ("subscriptions on a connection", "2048", |rig, n| {
        let client = rig.client();
        (0..n).try_for_each(|_| outcome(client.try_call("daemon/subscribe", json!({}))))
    }),
    ("an idempotency key", "256 bytes", |rig, n| {
        in_project(rig, "session/create", json!({"idempotencyKey": text(n)}))
    }),
    (
        "a variable in `env`, as `NAME=value`",
        "131071",
        |rig, n| {
            let env = json!({"A": text(n - 2), "PATH": "/usr/bin:/bin"});
            tool_with(
                &rig.session(),
                json!({"name": "bash", "arguments": {"command": "true"}, "env": env}),
            )
        },
    ),
    ("all of `env`", "2097152", |rig, n| {
        let variable = |index: usize| {
            (
                format!("V{index:02}"),
                json!(text((n >> 5) - 4 + usize::from(index < n % 32))),
            )
        };
        in_project(
            rig,
            "session/create",
            json!({"env": (0..32).map(variable).collect::<serde_json::Map<_, _>>()}),
        )
    }),
    ("a prompt", "1 MiB", |rig, n| {
        prompt(rig, json!({"text": text(n)}))
    }),
    ("attachments of a prompt", "32 attachments", |rig, n| {
        prompt(
            rig,
            json!({"attachments": vec![json!({"type": "buffer", "path": "a", "text": "a"}); n]}),
        )
    }),
    ("an attached image", "5 MiB", |rig, n| {
        let image = json!({"type": "image", "mediaType": "image/png", "data": BASE64_STANDARD.encode(png(1, n))});
        prompt(rig, json!({"attachments": [image]}))
    }),
    ("an attached file", "16 MiB", |rig, n| {
        rig.write("../attached", text(n));
        prompt(
            rig,
            json!({"attachments": [{"type": "file", "path": "../attached"}]}),
        )
    }),
    ("an output schema", "262144", |rig, n| {
        prompt(
            rig,
            json!({"options": {"outputSchema": object("title", n)}}),
        )
    }),
    ("rules in `allow`, for a turn or a run", "1000", |rig, n| {
        prompt(rig, json!({"allow": vec!["Bash(ls)"; n]}))
    }),
    ("one of those rules", "4096", |rig, n| {
        prompt(rig, json!({"allow": [format!("Bash({})", text(n - 6))]}))
    }),
    ("folders added to a session", "32", |rig, n| {
        let folders = (0..n).map(|index| rig.home.join(format!("folder{index}")));
        let folders: Vec<_> = folders.collect();
        for folder in &folders {
            rig.write(folder.join("file"), "");
        }
        in_session(
            &rig.session(),
            "session/update",
            json!({"addDirectories": folders}),
        )
    }),
    ("a model's name", "256", |rig, n| {
        in_project(
            rig,
            "session/create",
            json!({"model": format!("scripted/{}", text(n - 9))}),
        )
    }),
    ("a tool's name in `session/call`", "256", |rig, n| {
        in_session(
            &rig.session(),
            "session/call",
            json!({"name": text(n), "arguments": {}}),
        )
    }),
    ("instructions for a compaction", "65536", |rig, n| {
        in_session(
            &rig.session(),
            "session/compact",
            json!({"instructions": text(n)}),
        )
    }),
    (
        "the message with an approval's answer",
        "65536",
        |rig, n| {
            let session = rig.session_in("default");
            session.call(
                "session/call",
                json!({"name": "bash", "arguments": {"command": "touch asked"}}),
            );
            let id = &session.wait("approval.requested")["approvalId"];
            outcome(rig.client().try_call(
                "approval/answer",
                json!({"approvalId": id, "decision": "deny", "message": text(n)}),
            ))
        },
    ),
    (
        "prompts and messages waiting in a session",
        "256",
        |rig, n| {
            let session = rig.session();
            session.prompt("HOLD");
            session.wait("message.user");
            (0..n).try_for_each(|_| in_session(&session, "session/prompt", json!({"text": "next"})))
        },
    ),
    ("a search of sessions", "1000 bytes", |rig, n| {
        in_project(rig, "session/search", json!({"query": text(n)}))
    }),
    ("a session file to import", "1 GiB", |rig, n| {
        in_project(
            rig,
            "session/import",
            json!({"path": sparse(rig, "../import", n)}),
        )
    }),
    (
        "levels of nesting in a model's arguments",
        "64 levels",
        |rig, n| {
            let session = rig.session();
            let output = session.run(&format!("NEST {n}")).ok().output(0).to_owned();
            assert_gapless(&session.stored());
            if output.contains("levels") {
                Err(output)
            } else {
                Ok(())
            }
        },
    ),
    ("todos", "more than 50", |rig, n| {
        tool(
            rig,
            "todo_write",
            json!({"todos": vec![json!({"content": "a", "status": "pending"}); n]}),
        )
    }),
    ("characters in a todo", "longer than 300", |rig, n| {
        tool(
            rig,
            "todo_write",
            json!({"todos": [{"content": "é".repeat(n), "status": "pending"}]}),
        )
    }),
    ("a command", "130048", |rig, n| {
        tool(
            rig,
            "bash",
            json!({"command": format!(": {}", text(n - 2))}),
        )
    }),
    ("running jobs in a session", "32 jobs", |rig, n| {
        let (session, arguments) = (
            rig.session(),
            json!({"command": "sleep 600", "background": true}),
        );
        (0..n)
            .try_for_each(|_| tool_with(&session, json!({"name": "bash", "arguments": arguments})))
    }),
    ("a file to change", "32 MiB", |rig, n| {
        tool(
            rig,
            "edit_file",
            json!({"path": sparse(rig, "../changed", n), "edits": [{"old": "a", "new": "b"}]}),
        )
    }),
    (
        "a file that `write_file` replaces unread",
        "you have not read it",
        |rig, n| {
            rig.write("../unread", "a".repeat(n));
            tool(
                rig,
                "write_file",
                json!({"path": "../unread", "content": "b"}),
            )
        },
    ),
    ("files in one patch", "200 files", |rig, n| {
        let files: String = (0..n)
            .map(|it| format!("*** Add File: ../patched/{it}\n"))
            .collect();
        let input = format!("*** Begin Patch\n{files}*** End Patch");
        tool(rig, "apply_patch", json!({"input": input}))
    }),
    ("a PDF to read", "256 MiB", |rig, n| {
        rig.sh(&format!(
            "printf %%PDF- > ../large.pdf; truncate -s {n} ../large.pdf"
        ));
        tool(rig, "read_file", json!({"path": "../large.pdf"}))
    }),
    ("a line that is typed into a job", "4000", |rig, n| {
        type_into_job(rig, text(n))
    }),
    ("all that one call types into a job", "16384", |rig, n| {
        type_into_job(rig, (text(999) + "\n").repeat(n / 1000) + &text(n % 1000))
    }),
    ("an image to read", "3750000", |rig, n| {
        read_image(rig, png(1, n))
    }),
    ("pixels on a side of an image to read", "8000", |rig, n| {
        read_image(rig, png(n as u32, 100))
    }),
    (
        "subagents at work, `agents.max_running`",
        "8 are at work",
        |rig, n| {
            let (session, errand) = (
                rig.session(),
                json!({"task": "HOLD", "agent": "explore", "background": true}),
            );
            (0..n).try_for_each(|_| {
                tool_with(
                    &session,
                    json!({"name": "run_subagent", "arguments": errand}),
                )
            })
        },
    ),
    (
        "subagents for one prompt, `agents.max_total`",
        "32 were started",
        |rig, n| {
            let (session, errand) = (rig.session(), json!({"task": "look", "agent": "explore"}));
            (0..n).try_for_each(|_| {
                tool_with(
                    &session,
                    json!({"name": "run_subagent", "arguments": errand}),
                )
            })
        },
    ),
    (
        "characters in a message between agents",
        "longer than 50000",
        |rig, n| {
            let session = rig.session();
            tool_with(
                &session,
                json!({"name": "run_subagent", "arguments": {"task": "look", "name": "child"}}),
            )?;
            tool_with(
                &session,
                json!({"name": "send_message", "arguments": {"to": "child", "text": text(n)}}),
            )
        },
    ),
    ("tasks in one request", "50000", |rig, n| {
        in_project(
            rig,
            "task/import",
            json!({"tasks": vec![json!({"title": "a"}); n]}),
        )
    }),
    ("a task's name", "64 bytes", |rig, n| {
        task(rig, json!({"name": text(n)}))
    }),
    ("a task's title or owner", "500 bytes", |rig, n| {
        task(rig, json!({"title": text(n)}))
    }),
    (
        "a task's prompt or output, or a plan",
        "262144",
        |rig, n| task(rig, json!({"prompt": text(n)})),
    ),
    ("a task's check", "130048", |rig, n| {
        task(rig, json!({"verify": text(n)}))
    }),
    ("a task's metadata, as JSON", "16384", |rig, n| {
        task(rig, json!({"metadata": object("key", n)}))
    }),
    ("`parallel` of a run", "1 to 64", |rig, n| {
        let id = rig
            .client()
            .call("task/create", json!({"cwd": rig.project, "title": "a"}))["taskId"]
            .take();
        in_project(rig, "task/run", json!({"taskIds": [id], "parallel": n}))
    }),
    ("`attempts` of a run", "1 to 8", |_, n| {
        let rig = &in_git();
        let id = rig
            .client()
            .call("task/create", json!({"cwd": rig.project, "title": "a"}))["taskId"]
            .take();
        in_project(rig, "task/run", json!({"taskIds": [id], "attempts": n}))
    }),
    ("comments in a revision", "1000", |_, n| {
        revision(vec![json!({"text": "a"}); n])
    }),
    ("those comments together", "262144", |_, n| {
        revision(vec![json!({"text": text(n)})])
    }),
    ("a memory", "1000 bytes", |rig, n| {
        in_project(
            rig,
            "memory/add",
            json!({"text": "tea ".repeat(n)[..n - 1].to_owned() + "!"}),
        )
    }),
    (
        "memories of your own, or of a project",
        "1000 memories",
        |rig, n| {
            let (client, cwd) = (rig.client(), folder(rig, "memories", n));
            // Those of different agents count together, and are not compared with each other.
            let fact = |index| json!({"cwd": cwd, "scope": "agent", "agent": format!("kind{index}"), "text": "tea"});
            (0..n).try_for_each(|index| outcome(client.try_call("memory/add", fact(index))))
        },
    ),
    ("a search of the index", "1048576", |rig, n| {
        in_project(rig, "index/search", json!({"query": text(n)}))
    }),
    ("results of that search", "1 to 200", |rig, n| {
        in_project(rig, "index/search", json!({"query": "a", "limit": n}))
    }),
    ("a settings file", "8 MiB", |rig, n| {
        let cwd = folder(rig, "settings", n);
        rig.write(cwd.join(".agentd/config.toml"), format!("#{}", text(n - 1)));
        in_project(rig, "session/create", json!({"cwd": cwd}))
    }),
    (
        "the file of a skill, a command or an agent",
        "256 KiB",
        |rig, n| skill(rig, text(n - SKILL.len())),
    ),
    ("shell commands in a skill", "32 shell", |rig, n| {
        skill(rig, (0..n).map(|n| format!("!`echo {n}`\n")).collect())
    }),
    ("a plugin", "512 MiB", |rig, n| {
        rig.write(
            "../plugin/.claude-plugin/plugin.json",
            r#"{"name": "large"}"#,
        );
        let file = sparse(rig, "../plugin/large", n);
        in_project(
            rig,
            "plugin/install",
            json!({"origin": {"source": file.parent()}}),
        )
    }),
    ("a template", "256 KiB", |rig, n| {
        template(rig, format!("{STEP}#{}", text(n - STEP.len() - 1)))
    }),
    ("steps of a template", "1 to 200", |rig, n| {
        template(
            rig,
            (0..n)
                .map(|n| format!("[[steps]]\nid = 's{n}'\nvalue = 1\n"))
                .collect(),
        )
    }),
    ("a step's id or an input's name", "up to 40", |rig, n| {
        template(rig, STEP.replace("only", &text(n)))
    }),
    ("a step's `retries`", "up to 10", |rig, n| {
        template(
            rig,
            format!("[[steps]]\nid = 'a'\nrun = 'true'\nretries = {n}"),
        )
    }),
    (
        "levels of workflows within each other",
        "4 deep",
        |rig, n| {
            let outer =
                |level: usize| format!("[[steps]]\nid = 'a'\nworkflow = 'level{}'", level - 1);
            for level in 1..n {
                rig.write(
                    rig.data.join(format!("workflows/level{level}.toml")),
                    if level == 1 {
                        STEP.into()
                    } else {
                        outer(level)
                    },
                );
            }
            template(rig, outer(n))
        },
    ),
    ("the inputs of a run, as JSON", "512 KiB", |rig, n| {
        template(rig, format!("[inputs.note]\n{STEP}"))?;
        in_project(
            rig,
            "workflow/preview",
            json!({"workflow": "tried", "inputs": {"note": text(n - 2)}}),
        )
    }),
    ("schedules", "256 schedules", |_, n| {
        let own = super::senders::rig();
        (0..n).try_for_each(|_| schedule(&own, json!({})))
    }),
    ("a schedule's name", "64 bytes", |rig, n| {
        schedule(rig, json!({"name": text(n)}))
    }),
    ("a cron expression", "256 bytes", |rig, n| {
        schedule(
            rig,
            json!({"cron": format!("0 0 29 2{}*", " ".repeat(n - 9))}),
        )
    }),
    ("a schedule's prompt or inputs", "64 KiB", |rig, n| {
        schedule(rig, json!({"prompt": text(n)}))
    }),
    (
        "MCP servers that a client brings to a session",
        "128 MCP servers",
        |rig, n| {
            let servers: serde_json::Map<_, _> = (0..n)
                .map(|n| (format!("s{n}"), json!({"command": "true"})))
                .collect();
            in_session(
                &rig.session(),
                "session/update",
                json!({"mcpServers": servers}),
            )
        },
    ),
    ("their names and definitions", "256 KiB", |rig, n| {
        in_session(
            &rig.session(),
            "session/update",
            json!({"mcpServers": {"s": object("command", n - 1)}}),
        )
    }),
];
