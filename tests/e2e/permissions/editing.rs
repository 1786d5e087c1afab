//! Changing what a session may do: saved rules, and the folders of its workspace.

use crate::harness::*;

#[test]
fn rules_are_added_and_removed_in_files_as_people_write_them() {
    let toml = "\u{feff}# Ours.\r\n[permissions]\r\nallow = [\r\n  'Bash(make *)', # builds\r\n  'Bash(ls *)',\r\n]\r\n";
    let json =
        r#"{"permissions": {"allow": ["Bash(ls *)"], "deny": ["Bash(ls *)"]}, "model": "opus"}"#;
    let rig = Rig::new([])
        .file(".agentd/config.toml", toml)
        .file(".claude/settings.json", json);
    let is_trusted = || {
        rig.client()
            .call("workspace/status", json!({"cwd": rig.project}))["trusted"]
            .clone()
    };

    let add = |rule| rig.ctl(["permission", "allow", rule, "--project"]).ok();
    assert_has(add("Bash(npm test)").stderr, "agentctl trust");
    assert_eq!(is_trusted(), false);
    rig.ctl(["trust", "--yes"]).ok();
    assert_eq!(add("Bash(cargo test *)").stderr, "");
    assert_eq!(is_trusted(), true);

    for (words, why) in [
        (["remove", "Bash(ls *)"], "both deny and allow"),
        (["remove", "Bash(rm *)"], "no such rule"),
        (["deny", "Bash(a)|Bash(b)"], "an entry of its own"),
    ] {
        assert_has(rig.agentctl(["permission"]).args(words).run().stderr, why);
    }
    rig.ctl(["permission", "remove", "Bash(ls *)", "--allow"])
        .ok();
    assert_eq!(
        rig.read(".agentd/config.toml"),
        "\u{feff}# Ours.\r\n[permissions]\r\nallow = [\r\n  'Bash(make *)', # builds\r\n  \
         \"Bash(npm test)\",\r\n  \"Bash(cargo test *)\",\r\n]\r\n"
    );
    assert_eq!(
        serde_json::from_str::<Value>(&rig.read(".claude/settings.json")).unwrap(),
        json!({"permissions": {"allow": [], "deny": ["Bash(ls *)"]}, "model": "opus"})
    );
    assert_eq!(is_trusted(), true);
}

#[test]
fn an_added_folder_is_a_subagents_too_and_keeps_its_protected_files() {
    let work = "cd ~/lib && echo a > a.txt; echo evil >> .git/config; echo evil > .envrc";
    let rig = Rig::new(by_prompt([
        (
            "PARENT",
            vec![call("run_subagent", json!({"task": "CHILD"})), say("done")],
        ),
        ("CHILD", vec![bash("sh work.sh"), say("done")]),
    ]))
    .file("work.sh", work);
    rig.sh("git init -q ~/lib && mkdir -p ~/.ssh && ln -s .ssh ~/keys");
    let library = rig.home.join("lib");
    let session = rig.session_in("auto");

    for (folder, why) in [
        (json!("lib"), "absolute"),
        (json!(rig.path("work.sh")), "not a folder"),
        (json!(rig.project), "already"),
        (json!(rig.data), "daemon's own"),
        (json!(rig.home.join("keys")), "credentials"),
        (json!("/"), "no sandbox"),
    ] {
        let update = json!({"sessionId": session.id, "addDirectories": [library, folder]});
        assert_has(
            &session.client.refused("session/update", update)["message"],
            why,
        );
    }
    rig.ctl(["session", "set", "--add-dir", "../home/lib"]).ok();
    session.run("PARENT").ok();
    assert_has(
        rig.model.request(1).situations.concat(),
        library.to_str().unwrap(),
    );
    assert_eq!(rig.read(library.join("a.txt")), "a\n");
    assert_lacks(rig.read(library.join(".git/config")), "evil");
    assert!(!rig.exists(library.join(".envrc")));

    let fork = rig.attach(&string(
        &session.call("session/fork", json!({}))["sessionId"],
    ));
    assert_eq!(
        fork.call("session/get", json!({}))["additionalDirectories"],
        Value::Null
    );
}

#[test]
fn an_added_folder_opens_no_more_than_the_user_named() {
    let rig = Rig::new([]);
    rig.sh("mkdir ~/lib ~/notes && echo a > ~/notes/a.txt && echo b > ~/.bash_history");
    let denials = |session: &Session, names: &[&str]| -> Vec<bool> {
        let read = |name: &&str| call("read_file", json!({"path": rig.home.join(name)}));
        let replies = names.iter().map(read).chain([say("done")]);
        rig.model.play(Vec::from_iter(replies));
        let turn = session.run("go").ok();
        let is_denied = |index| turn.tool(index)["status"] == "denied";
        (0..names.len()).map(is_denied).collect()
    };
    let with_folder = |folder: &std::path::Path| {
        let session = rig.session_in("dontAsk");
        session.call("session/update", json!({"addDirectories": [folder]}));
        session
    };

    let session = with_folder(&rig.home);
    assert_eq!(
        denials(&session, &["notes/a.txt", ".bash_history"]),
        [false, true]
    );

    let session = with_folder(&rig.home.join("lib"));
    rig.sh("rmdir ~/lib && ln -s notes ~/lib");
    assert_eq!(denials(&session, &["notes/a.txt"]), [true]);
}
