//! The user's own texts in a session: what is cut can be read, and the user is told.

use super::*;

#[test]
fn the_model_reaches_the_rest_of_the_users_texts_in_a_worktree_and_the_user_is_told() {
    let rig = Rig::new(thorough(|_| say("Done.")))
        .settings("context.result_bytes = 8000")
        .file("CLAUDE.md", "A SHORT RULE")
        .file("notes", haystack("IN-AN-ATTACHMENT", 40_000))
        .git();
    let at_home = |name: &str, text: String| rig.write(rig.home.join(name), text);
    at_home(".claude/CLAUDE.md", haystack("IN-INSTRUCTIONS", 140_000));
    at_home(".claude/commands/long.md", haystack("IN-A-SKILL", 40_000));
    at_home("said", haystack("IN-A-HOOK", 20_000));
    let hooks = json!([{"hooks": [{"type": "command", "command": "cat ~/said"}]}]);
    let settings = json!({"hooks": {"UserPromptSubmit": hooks}});
    at_home(".claude/settings.json", settings.to_string());
    for number in 0..5 {
        let text = format!("Preference-{number}: {}", "be brief ".repeat(90));
        let memory = json!({"cwd": rig.project, "kind": "user", "text": text});
        rig.client().call("memory/add", memory);
    }

    let ran = rig.ctl(["run", "--worktree", "/long @notes"]).ok();
    for what in [
        "CLAUDE.md has",
        "notes has",
        "The skill long has",
        "A hook's output has",
        "the other 3",
    ] {
        assert_has(&ran.stderr, what);
    }
    assert_has(rig.model.request(0).system(), "A SHORT RULE");
    for needle in [
        "IN-INSTRUCTIONS",
        "IN-AN-ATTACHMENT",
        "IN-A-SKILL",
        "IN-A-HOOK",
        "Preference-0",
    ] {
        assert_reached(&rig, needle);
    }
}

#[test]
fn an_imported_session_still_has_the_rest_of_what_was_cut() {
    let rig = Rig::new([say("Done.")]).file("notes", haystack("IN-AN-ATTACHMENT", 130_000));
    rig.ctl(["run", "See @notes"]).ok();
    let export = rig.ctl(["session", "export", "--format", "jsonl"]).ok();

    let other = Rig::new(thorough(|_| say("Done."))).file("export", export.stdout);
    other.ctl(["session", "import", "export"]).ok();
    other.ctl(["run", "--continue", "Read on"]).ok();
    assert_reached(&other, "IN-AN-ATTACHMENT");
}

#[test]
fn the_log_that_the_end_of_a_job_names_can_be_read_from_a_worktree() {
    let rig = Rig::new(script(|request| {
        let text = request.text();
        match text.split_once("the log is ") {
            _ if request.step() == 0 => call(
                "bash",
                json!({"command": "seq -f n%g 5000", "background": true}),
            ),
            Some((_, rest)) if !text.contains("n17\n") => {
                bash(&format!("head -n 20 {}", rest.split(']').next().unwrap()))
            }
            _ => say("Done."),
        }
    }))
    .file("base", "one\n")
    .git();
    rig.ctl(["run", "--worktree", "--mode", "auto", "--detach", "Count"])
        .ok();
    eventually("the start of the log reaches the model", || {
        let requests = rig.model.requests();
        requests.iter().any(|it| it.text().contains("n17\n"))
    });
}

#[test]
fn the_question_whether_to_keep_changes_shows_all_of_a_huge_diff() {
    let write = "printf '%5000000s\\n' LAST-OF-A > a; echo ALL-OF-Z > z";
    let rig = Rig::new([bash(write), say("Done.")]).settings("phases.accept = true");
    let session = rig.session();
    session.prompt("Write them");
    let preview = string(&session.wait("approval.requested")["preview"]);
    assert!(preview.contains("LAST-OF-A\n") && preview.contains("+ALL-OF-Z\n"));

    // The form to read leaves out the huge file, and only that one.
    let diff = rig
        .client()
        .call("session/diff", json!({"sessionId": session.id}));
    assert_eq!(diff["changes"][0]["diff"], "");
    assert_has(&diff["changes"][1]["diff"], "+ALL-OF-Z");
}
