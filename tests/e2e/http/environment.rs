//! Work that the page starts has the variables of the shell that ran `agentctl web`.

use super::{Web, request};
use crate::harness::*;

const KEY: &str = "sk-scripted-0123456789abcdef";

#[test]
fn the_pages_work_has_the_shells_key_until_a_restart_and_its_path_after_one_too() {
    let rig = Rig::new(script(|request| match request.step() {
        0 => bash("echo \"${PATH%%:*}\""),
        _ => say("done"),
    }))
    .settings("providers.scripted.api_key_env = 'SCRIPTED_KEY'")
    .git();
    rig.start();
    let page = Web::log_in(&rig, &["--no-open"]);
    let tools = rig.home.join("tools").display().to_string();
    let open_from_shell = || {
        let web = rig.agentctl(["web", "--no-open"]).env("SCRIPTED_KEY", KEY);
        web.env("PATH", format!("{tools}:/usr/bin:/bin")).run().ok();
    };
    let call = |method: &str, params: Value| page.post(request(method, params))["result"].take();
    let start = |method: &str, mut params: Value| {
        let create = json!({"cwd": rig.project, "permissionMode": "bypassPermissions"});
        let session = rig.attach(&string(&call("session/create", create)["sessionId"]));
        params["sessionId"] = json!(session.id);
        let turn = string(&call(method, params)["turnId"]);
        (session, turn)
    };
    let used_key = || rig.model.last_request().headers["authorization"] == format!("Bearer {KEY}");

    open_from_shell();
    let (session, turn) = start("session/prompt", json!({"text": "work"}));
    assert_has(session.finish(&turn).ok().output(0), &tools);
    assert!(used_key());

    rig.model.forget();
    call("task/create", json!({"cwd": rig.project, "title": "a"}));
    let run = json!({"cwd": rig.project, "permissionMode": "auto"});
    assert_has(call("task/run", run), "runId");
    eventually("the task's agent has run a command", || {
        let requests = rig.model.requests();
        requests
            .iter()
            .any(|it| it.results().concat().contains(&tools))
    });
    assert!(used_key());

    rig.restart();
    rig.client().call("daemon/info", json!({}));
    for file in files_under(&rig.root) {
        let bytes = std::fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{file:?}");
    }
    let (session, turn) = start("session/prompt", json!({"text": "!echo \"$PATH\""}));
    assert_has(session.finish(&turn).ok().output(0), &tools);
    let (session, turn) = start("session/prompt", json!({"text": "work"}));
    assert_eq!(session.wait("turn.paused")["reason"], "missingKey");

    open_from_shell();
    call("session/resume", json!({"sessionId": session.id}));
    session.finish(&turn).ok();
}
