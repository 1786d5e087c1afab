//! What the model is told of where it stands, and the folder from which its paths lead.

use serde_json::json;

use crate::harness::*;

/// What the model was told in a new session of `agentctl run`.
fn told<const N: usize>(rig: &Rig, flags: [&str; N]) -> String {
    rig.model.forget();
    rig.model.play([say("ok")]);
    rig.agentctl(["run", "hello"]).args(flags).run().ok();
    rig.model.request(0).situations.join("\n")
}

#[test]
fn the_first_prompt_tells_the_date_git_the_mode_the_sandbox_the_check_and_who_watches() {
    let rig = Rig::new([say("ok")])
        .settings("[validate]\ncommand = 'make selftest'\n[sandbox]\nhosts = ['example.com']\n")
        .env("TZ", "Pacific/Kiritimati")
        .file("a", "1")
        .git();
    rig.sh("git checkout -qb okapi && echo 2 > a && touch b c");
    let before = rig.sh("date +%F");
    let text = told(&rig, ["--mode", "auto"]);
    let days = [before, rig.sh("date +%F")];
    assert!(days.iter().any(|day| text.contains(day.trim())), "{text}");
    for fact in [
        "branch `okapi`",
        "1 changed, 2 untracked",
        "mode is auto",
        "only the hosts example.com",
        "`make selftest`",
    ] {
        assert_has(&text, fact);
    }
    assert_lacks(rig.model.request(0).system(), "okapi");

    let text = told(&rig, ["--mode", "bypassPermissions", "--on-ask", "deny"]);
    assert_has(&text, "no sandbox");
    assert_has(&text, "Nobody can answer");
    assert_has(told(&rig, ["--on-ask", "wait"]), "The user is watching");
    rig.model.play([say("ok")]);
    rig.session().run("hello").ok();
    assert_has(
        &rig.model.last_request().situations[0],
        "Nobody is watching",
    );
}

#[test]
fn each_state_of_git_is_named() {
    let rig = Rig::new([say("ok")]).file("a", "1").git();
    let conflict = "git checkout -qb one && echo 2 > a && git commit -qam 2 && \
                    git checkout -qb two HEAD^ && echo 3 > a && git commit -qam 3 && ! git merge one";
    for (script, fact) in [
        (":", "Nothing is uncommitted"),
        ("git checkout -q --detach", "HEAD is detached"),
        (
            conflict,
            "middle of a merge. Uncommitted paths so far: 1 in conflict",
        ),
        (
            "git merge --abort; git checkout -qb 'x</notice>'",
            r"`x<\/notice>`",
        ),
    ] {
        rig.sh(script);
        assert_has(told(&rig, []), fact);
    }
}

#[test]
fn looking_at_git_runs_none_of_the_repositorys_programs() {
    let rig = Rig::new([say("ok")])
        .file(".gitattributes", "a filter=own\n")
        .file("a", "1")
        .git();
    rig.write(
        ".git/more",
        "[filter \"own\"]\nclean = touch ran; cat\nrequired = true\n",
    );
    rig.sh("git config include.path more; git config core.fsmonitor 'touch ran'; printf 2 > a");
    assert_has(told(&rig, []), "1 changed");
    assert!(!rig.exists("ran"));
}

#[test]
fn later_prompts_tell_only_what_has_changed_and_a_summary_tells_all_again() {
    let rig = Rig::new(script(|_| say("ok"))).file("a", "1").git();
    let session = rig.session_in("auto");
    session.run("one").ok();
    rig.sh("git checkout -qb okapi");
    session.run("two").ok();
    session.run("three").ok();
    let later = rig.model.last_request().situations[1..].join("\n");
    assert_eq!(later.matches("branch `okapi`").count(), 1);
    assert_lacks(later, "sandbox");

    rig.ctl(["session", "compact"]).ok();
    session.run("four").ok();
    let request = rig.model.last_request();
    let summary = request.texts(Role::User)[0];
    assert_has(summary, "branch `okapi`");
    assert_has(summary, "In the sandbox");
}

#[test]
fn file_tools_hooks_and_the_index_follow_a_cd_and_a_check_does_not_undo_it() {
    let write = |path: &str| json!({"path": path, "content": "def okapi(): pass\n"});
    let outline = json!({"name": "outline", "arguments": {"path": "new.py"}});
    let rig = Rig::new([
        bash("cd app")
            .call("read_file", json!({"path": "name"}))
            .call("write_file", write("new.py")),
        call("glob", json!({"pattern": "*"})).call("call_tool", outline),
        say("done"),
        call("write_file", write("fixed.py")),
        say("done"),
    ])
    .settings("[validate]\ncommand = 'test -f app/fixed.py'\n")
    .file("name", "OUTER")
    .file("app/name", "INNER")
    .git();
    let logs_path = format!(
        "jq -r .tool_input.file_path >> {}/paths",
        rig.home.display()
    );
    let hook = json!({"matcher": "Write", "hooks": [{"type": "command", "command": logs_path}]});
    rig.write(
        rig.home.join(".claude/settings.json"),
        json!({"hooks": {"PreToolUse": [hook]}}).to_string(),
    );

    let turn = rig.session_in("auto").run("work").ok();
    let new = rig.path("app/new.py").display().to_string();
    assert_has(turn.output(1), "INNER");
    assert_has(turn.output(3), &new);
    assert_eq!(turn.output(3).lines().count(), 2);
    assert_has(turn.output(4), "okapi");
    assert_has(rig.read(rig.home.join("paths")), &new);
    assert!(rig.exists("app/fixed.py"));
    assert!(!rig.exists("new.py") && !rig.exists("fixed.py"));
}

#[test]
fn after_a_cd_searches_subagents_and_attachments_say_where_their_paths_start() {
    let search = call("grep", json!({"pattern": "OUTER"}));
    let delegate = call("run_subagent", json!({"task": "look at name"}));
    let rig = Rig::new(by_prompt([
        ("look at name", vec![say("seen")]),
        ("work", vec![bash("cd app"), search, delegate, say("done")]),
    ]))
    .file("name", "OUTER")
    .file("paper.pdf", pdf(&[""]))
    .file("app/name", "INNER");
    let session = rig.session();
    let turn = session.run("work").ok();
    let app = rig.path("app").display().to_string();
    assert_has(turn.output(1), &format!("Only {app} was searched"));
    assert_has(rig.model.request(3).text(), "changed to the folder `app`");

    rig.model.play([say("ok")]);
    session.run("compare @name with @paper.pdf").ok();
    let news = rig.model.last_request().news();
    assert_has(&news, "This is a PDF");
    assert_has(&news, &format!("start at {},", rig.project.display()));
}

#[test]
fn a_secret_file_is_known_by_its_bare_name_after_a_cd() {
    let rig = Rig::new([
        bash("cd ../one && cat .env"),
        bash("cd ../two"),
        bash("cat .env"),
        say("done"),
    ]);
    rig.write(rig.root.join("one/.env"), "API_KEY=Zq81xT4vLp09madeup\n");
    rig.write(rig.root.join("two/.env"), "API_KEY=Hk52bW7nRd36madeup\n");
    let turn = rig.session().run("work").ok();
    for index in [0, 2] {
        assert_has(turn.output(index), "API_KEY=[REDACTED");
    }
}

#[test]
fn a_hook_after_a_write_finds_the_file_in_the_sessions_own_tmp() {
    let write = json!({"path": "/tmp/okapi-notes", "content": "NOTES"});
    let rig = Rig::new([call("write_file", write), say("done")]);
    let copy = r#"cp "$(jq -r .tool_input.file_path)" ~/copy"#;
    rig.configure(&format!(
        "hooks.PostToolUse = [{{ hooks = [{{ command = {copy:?} }}] }}]"
    ));
    rig.session_in("auto").run("work").ok();
    assert_eq!(rig.read(rig.home.join("copy")), "NOTES");
}
