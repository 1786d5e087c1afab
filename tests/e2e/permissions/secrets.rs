//! Known secrets stay out of the log and the model's sight.

use super::*;

const SECRET: &str = "ghp_4711abcdef0815";

fn rig() -> Rig {
    with_permissions("")
        .settings("commands.keep_keys = ['GITHUB_TOKEN']")
        .env("GITHUB_TOKEN", SECRET)
        .file("config.ini", format!("token={SECRET}\nport=1\n"))
}

#[test]
fn tool_and_hook_output_is_redacted_before_it_is_stored() {
    let rig = rig().settings(
        r#"
        hooks.UserPromptSubmit = [{ hooks = [{ command = 'echo "context $GITHUB_TOKEN"' }] }]
        hooks.PostToolUse = [{ hooks = [{ command = 'echo "objection $GITHUB_TOKEN" >&2; exit 2' }] }]
        "#,
    );
    let session = rig.session();
    let long = "seq 20000; echo token=$GITHUB_TOKEN";
    for call in [
        bash("echo token=$GITHUB_TOKEN"),
        bash(long),
        read("config.ini"),
        call("grep", json!({"pattern": "token"})),
    ] {
        assert_has(attempt(&rig, &session, call).output, "token=[REDACTED");
    }
    let seen = rig.model.last_request().text();
    ["context [REDACTED", "objection [REDACTED"]
        .iter()
        .for_each(|part| assert_has(&seen, part));
    assert_lacks(json!(session.seen()), SECRET);
    rig.stop();
    // Checkpoints hold the project's own files as they are, or undo could not restore them.
    for file in files_under(&rig.data)
        .iter()
        .filter(|file| !file.to_string_lossy().contains("/checkpoints"))
    {
        assert!(
            !String::from_utf8_lossy(&rig.bytes(file)).contains(SECRET),
            "{}",
            file.display()
        );
    }
}

#[test]
fn the_models_own_words_are_never_altered() {
    let rig = rig();
    rig.model.play([say(SECRET)]);
    assert_eq!(rig.session().run("go").answer(), SECRET);
}

#[test]
fn the_placeholder_never_replaces_a_secret_in_a_file() {
    let rig = rig();
    let session = rig.session();
    let shown = attempt(&rig, &session, bash("head -1 config.ini"))
        .output
        .trim()
        .to_owned();
    attempt(&rig, &session, read("config.ini"));
    let rewrite = call(
        "write_file",
        json!({"path": "config.ini", "content": format!("{shown}\nport=2\n")}),
    );
    for call in [rewrite, bash(&format!("echo '{shown}' > config.ini"))] {
        assert_ne!(attempt(&rig, &session, call).fate, "ok");
    }
    assert_has(rig.read("config.ini"), SECRET);
}
