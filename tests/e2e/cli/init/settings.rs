//! What `init` writes and trusts, and what it leaves as it is.

use super::*;

fn project() -> Project {
    let package = r#"{"scripts": {"test": "node -v"}}"#;
    Project::new(&[("package.json", package)]).prepared("true")
}

#[test]
fn nothing_is_tried_or_written_without_the_users_say() {
    let project = project();
    let rig = &project.rig;
    assert_has(rig.ctl(["init"]).exits(2).stderr, "npm run test");

    let mut init = rig.agentctl(["init"]).terminal();
    assert_has(init.wait_stdout("/yes or /no:"), project.host());
    init.send("n\n");
    init.finish().exits(1);
    assert!(!rig.exists(".agentd"));
}

#[test]
fn settings_that_are_there_are_kept_and_completed() {
    let project = project();
    let rig = &project.rig;
    let theirs = "# ours\n[validate]\ncommand = 'node --version' # quick\n[sandbox]\nhosts = \
                  ['old.example.com:443']\n";
    rig.write(".agentd/config.toml", theirs);
    project.init().ok();
    let written = rig.read(".agentd/config.toml");
    assert_has(
        &written,
        "# ours\n[validate]\ncommand = 'node --version' # quick\n",
    );
    assert_eq!(project.check(), "node --version");
    assert_eq!(
        project.hosts(),
        json!(["old.example.com:443", project.host()])
    );
    assert_has(project.setting("worktrees", "setup"), "npm install");

    assert_has(project.init().ok().stdout, "already");
    assert_eq!(rig.read(".agentd/config.toml"), written);
}

#[test]
fn a_check_in_the_settings_that_cannot_start_is_reported_and_kept() {
    let project = project();
    let settings = "validate.command = 'no-such-runner'\n";
    project.rig.write(".agentd/config.toml", settings);
    assert_has(
        project.init().exits(1).stderr,
        "needs a program that is missing",
    );
    assert_eq!(project.check(), "no-such-runner");
}

#[test]
fn only_the_three_settings_are_trusted_and_only_as_they_were_shown() {
    let project = project();
    let rig = &project.rig;
    rig.write(".agentd/config.toml", "permissions.allow = ['Bash']\n");
    assert_has(project.init().ok().stderr, "agentctl trust");
    assert_eq!(project.setting("permissions", "allow"), json!([]));
    assert_eq!(project.check(), "npm run test");
    assert_eq!(project.hosts(), json!([project.host()]));
    let shown = rig
        .client()
        .call("config/show", json!({"cwd": rig.project}));
    assert_eq!(shown["inert"], json!(["permissions.allow"]));

    // A script's run does not stop for a check that it takes to be inert.
    rig.model.play([say("Hello.")]);
    assert_has(rig.ctl(["run", "Hello"]).ok().stderr, "without 1 setting");

    rig.sh("sed -i 's/npm run test/npm run other/' .agentd/config.toml");
    assert_eq!(project.check(), Value::Null);
    let all = json!({"cwd": rig.project, "keys": ["permissions.allow"]});
    assert_eq!(rig.client().refused("workspace/trust", all)["code"], -32602);
    rig.ctl(["trust", "--revoke"]).ok();
    assert_eq!(project.hosts(), json!([]));
}

#[test]
fn the_protocol_proposes_with_or_without_a_trial_and_writes_nothing() {
    let project = project();
    let rig = &project.rig;
    let untried = rig
        .client()
        .call("config/propose", json!({"cwd": rig.project}));
    assert_eq!(untried["command"], "npm run test");
    assert_eq!(untried["tried"], Value::Null);

    let params = json!({"cwd": rig.project, "trial": true});
    let proposal = rig.client().call("config/propose", params);
    assert_eq!(proposal["hosts"], json!([project.host()]));
    assert_eq!(proposal["tried"][0]["command"], proposal["setup"]);
    assert_eq!(proposal["tried"][1]["outcome"], "passed");
    assert!(!rig.exists(".agentd"));
}

#[test]
fn outside_git_the_check_is_saved_untried() {
    let rig = Rig::new([]).file("test_app.py", PLAIN_TEST);
    assert_has(rig.ctl(["init", "--yes"]).ok().stderr, "nothing was tried");
    let check = rig.ctl(["config", "get", "validate.command"]).ok().stdout;
    assert_eq!(check, "python3 -m unittest discover\n");
}
