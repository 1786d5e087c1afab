//! The variables, the rules and the later kinds of hook in a `.claude/settings.json`.

use super::hooks::{prints, with_hooks};
use super::*;

#[test]
fn a_projects_variables_wait_for_trust_and_its_secrets_stay_out_of_the_sandbox() {
    let secret = "Zq81xT4vLp09madeup";
    let env = json!({"STAGE": "testing", "PORT": 80, "PATH": "$PATH:/extra", "SHOP_TOKEN": secret});
    let rig = with_permissions("").file(".claude/settings.json", json!({"env": env}).to_string());
    let session = rig.session_in("auto");
    let look = || bash("echo \"<$STAGE $PORT $SHOP_TOKEN> ${PATH##*:}\"; ls -d /");
    assert_has(attempt(&rig, &session, look()).output, "<  >");

    let shown = rig.ctl(["trust"]).ok().stderr;
    assert_has(&shown, "env.STAGE");
    assert_has(
        attempt(&rig, &session, look()).output,
        "<testing 80 > /extra\n/",
    );
    let file = attempt(&rig, &session, read(".claude/settings.json")).output;
    assert_has(&file, "SHOP_TOKEN");
    assert_lacks(
        shown + &file + &rig.ctl(["config", "show"]).ok().stdout,
        secret,
    );
}

#[test]
fn a_background_hook_wakes_the_model_a_few_times() {
    let command = "until [ -e go ]; do sleep 0.02; done; jq .stop_hook_active >&2; exit 2";
    let hook = json!({"command": command, "asyncRewake": true, "rewakeMessage": "Review:"});
    let rig = with_hooks(&[("Stop", "", hook)]);
    let session = rig.session();
    session.run("go").ok();
    assert_eq!(rig.model.requests().len(), 1);

    rig.write("go", "");
    session.wait_ever("an objection that wakes nobody", |event| {
        event["type"] == "notice.queued" && event["wakes"] != true
    });
    assert_eq!(rig.model.requests().len(), 6);
    assert_has(rig.model.request(1).news(), "Review:\nfalse");
    assert_has(rig.model.request(2).news(), "Review:\ntrue");
}

#[test]
fn a_deferred_call_waits_for_the_user_even_across_a_restart() {
    let defers = prints(json!({"hookSpecificOutput": {"permissionDecision": "defer"}}));
    let rig = with_hooks(&[("PreToolUse", "", defers)]);
    rig.model.play([write("a"), say("done")]);
    let session = rig.session_in("auto");
    let turn = session.prompt("go");
    session.wait("approval.requested");
    rig.restart();
    assert!(!rig.exists("a"));

    let session = rig.attach(&session.id);
    session.answer("allow");
    session.finish(&turn).ok();
    assert!(rig.exists("a"));
}

#[test]
fn a_rule_for_a_git_subcommand_carries_its_access() {
    let rig = with_permissions("allow = ['Bash(git branch:*)', 'Bash(git tag -l:*)']").git();
    let rows = [
        ("git branch topic", "ok"),
        ("git tag v1", "asked"),
        ("git tag -l -d v1", "asked"),
    ];
    expect(&rig, &rig.session_in("default"), &rows);
    assert_has(rig.sh("git branch"), "topic");
}
