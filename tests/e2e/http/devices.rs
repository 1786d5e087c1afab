//! What a paired device may do, and how it is listed and revoked.

use super::{Web, request};
use crate::harness::*;
use crate::tasks::{add, project, show};

const FORBIDDEN: i64 = 1008;

/// Every method that a device may call. Each of the others is refused.
const ALLOWED: &str = "\
    approval/answer approval/list checkpoint/list daemon/info daemon/subscribe daemon/unsubscribe \
    job/list job/logs plan/get plan/list review/diff review/files rpc.discover run/get run/list \
    run/report run/timeline schedule/get schedule/list session/brief session/events \
    session/evidence session/get session/list session/revise session/search session/subscribe \
    session/turns session/unsubscribe task/get task/list task/revise task/subscribe \
    task/unsubscribe usage/stats web/revoke workflow/status";

fn login_id(rig: &Rig, index: usize) -> Value {
    rig.ctl(["web", "list", "--json"]).ok().json()["logins"][index]["loginId"].clone()
}

#[test]
fn a_device_is_refused_every_method_that_is_not_listed_for_it() {
    let rig = Rig::new([]);
    let device = Web::log_in(&rig, &["pair"]);
    let check = json!({"loginId": login_id(&rig, 0), "nonce": "n"});
    let announced = device.submit("/login/check", check).unwrap();
    let mut announced: Vec<_> = list(&announced["methods"]).iter().map(string).collect();
    announced.sort();
    assert_eq!(announced.join(" "), ALLOWED);

    let mut link = device.websocket();
    let document = link.ask(request("rpc.discover", json!({})))["result"].take();
    let mut reached = Vec::new();
    for method in list(&document["methods"]) {
        let name = string(&method["name"]);
        // A method that is reached refuses these params itself, so that nothing is done.
        let params = match name.as_str() {
            "approval/answer" => json!({"decision": "deny"}),
            "session/revise" | "task/revise" => json!({}),
            "web/revoke" => continue,
            _ => json!({"misspelt": 1}),
        };
        if link.ask(request(&name, params))["error"]["code"] != FORBIDDEN {
            reached.push(name);
        }
    }
    reached.sort();
    assert_eq!(reached.join(" "), ALLOWED.replace("web/revoke ", ""));
}

#[test]
fn a_device_answers_and_comments_but_adds_no_rule_and_no_variable() {
    let rig = Rig::new([bash("touch made"), say("Done."), say("Renamed.")]).git();
    let device = Web::log_in(&rig, &["pair"]);
    let session = rig.session_in("default");
    let mut link = device.websocket();
    link.ask(request(
        "session/subscribe",
        json!({"sessionId": session.id}),
    ));
    session.prompt("work");
    let id = link.event("approval.requested")["approvalId"].take();

    let answer = |decision: &str| json!({"approvalId": id, "decision": decision});
    let mut with_env = answer("allow");
    with_env["env"] = json!({"PATH": "/nowhere"});
    let comment = json!({"sessionId": session.id, "comments": [{"text": "!touch commanded"}]});
    let mut comment_with_env = comment.clone();
    comment_with_env["env"] = json!({});
    let refused = [
        request("approval/answer", answer("always")),
        request("approval/answer", answer("session")),
        request("approval/answer", with_env),
        request("approval/answer", json!([id, "always"])),
        request("session/revise", comment_with_env),
        request(
            "session/prompt",
            json!({"sessionId": session.id, "text": "more"}),
        ),
        request("config/set", json!({"key": "model", "value": "other"})),
        request("web/link", json!({})),
        request("web/revoke", json!({"all": true})),
        request("web/revoke", json!({"loginId": "another"})),
    ];
    let responses = list(&device.post(json!(refused)));
    assert_eq!(responses.len(), refused.len());
    for (request, response) in refused.iter().zip(responses) {
        assert_eq!(response["error"]["code"], FORBIDDEN, "{request}");
    }
    let twice = request("approval/answer", answer("allow")).to_string();
    let twice = twice.replace(r#""decision""#, r#""decision":"always","decision""#);
    assert_has(&device.post(twice)["error"], "duplicate");
    let mut notification = request("daemon/stop", json!({}));
    notification.as_object_mut().unwrap().remove("id");
    link.send(notification);
    assert_eq!(device.send("GET /metrics", &device.headers(), "").0, 401);

    link.send(request("approval/answer", answer("allow")));
    assert_eq!(link.event("turn.finished")["answer"], "Done.");
    assert!(rig.exists("made"));

    // A comment goes to the model, even if it looks like a command.
    assert_has(device.post(request("session/revise", comment)), "turnId");
    assert_eq!(link.event("turn.finished")["answer"], "Renamed.");
    assert!(!rig.exists("commanded"));
}

#[test]
fn a_device_revises_only_changes_and_only_work_that_asks_or_has_a_sandbox() {
    let rig = project();
    let device = Web::log_in(&rig, &["pair"]);
    let browser = Web::log_in(&rig, &["--no-open"]);
    let revise = |web: &Web, method: &str, mut params: Value| {
        params["comments"] = json!([{"text": "Again."}]);
        web.post(request(method, params))
    };
    let revise_session =
        |web: &Web, id: &Value| revise(web, "session/revise", json!({"sessionId": id}));
    let assert_refused = |response: Value, words: &str| {
        assert_eq!(response["error"]["code"], FORBIDDEN, "{response}");
        assert_has(response, words);
    };

    let landed = |name: &str, mode: &str| {
        let task = add(&rig, name, &format!("DO: echo work > {name}"), json!({}));
        rig.ctl(["task", "run", "--wait", "--mode", mode]).ok();
        json!({"taskId": task})
    };
    let task = landed("unconfined", "bypassPermissions");
    assert_refused(revise(&device, "task/revise", task), "no sandbox");
    // A lower mode for the task's session does not lower that of the run's checks.
    let agent = &show(&rig, "unconfined")["attempts"][0]["sessionId"];
    let lower = json!({"sessionId": agent, "permissionMode": "default"});
    rig.client().call("session/update", lower);
    assert_refused(revise_session(&device, agent), "no sandbox");
    let task = landed("confined", "auto");
    assert_has(&revise(&device, "task/revise", task)["result"], "taskId");
    // The revision changes nothing, so the run ends in need of a review.
    rig.ctl(["task", "watch"]).exits(3);

    rig.model
        .play([bash("touch made"), say("Done."), say("Revised.")]);
    let session = rig.session_in("bypassPermissions");
    session.run("work").ok();
    let unconfined = json!(session.id);
    assert_refused(revise_session(&device, &unconfined), "no sandbox");
    let unchanged = json!(rig.session_in("auto").id);
    assert_refused(revise_session(&device, &unchanged), "changed no file");
    let turn = string(&revise_session(&browser, &unconfined)["result"]["turnId"]);
    assert_eq!(session.finish(&turn).ok().answer(), "Revised.");
}

#[test]
fn a_device_is_paired_by_a_qr_code_and_listed_and_revoking_it_closes_its_socket() {
    let rig = Rig::new([]);
    assert_has(rig.ctl(["web", "pair"]).ok().stderr, "http.hosts");
    rig.ctl(["config", "set", "http.hosts", r#"["box.example"]"#])
        .ok();
    let shown = rig.ctl(["web", "pair"]).ok();
    assert_lacks(&shown.stderr, "http.hosts");
    let (code, url) = shown.stdout.trim_end().rsplit_once('\n').unwrap();
    assert!(url.starts_with("https://box.example/#login="), "{url}");
    // Each line holds two rows of the square.
    let width = code.lines().next().unwrap().chars().count();
    assert_eq!(code.lines().count(), width.div_ceil(2));
    assert_has(code, "█ ▄▄▄▄▄ █");

    let phone = Web::log_in(&rig, &["pair", "--name", "phone"]);
    let tablet = Web::log_in(&rig, &["pair", "--name", "tab\x1b[2Jlet"]);
    let listed = rig.ctl(["web", "list"]).ok().stdout;
    assert_has(&listed, "phone");
    assert_has(&listed, "read, answer, comment");
    assert_lacks(&listed, "\x1b");

    let check = json!({"loginId": login_id(&rig, 0), "nonce": "n"});
    let mut link = phone.websocket();
    link.ask(request("daemon/subscribe", json!({})));
    rig.ctl(["web", "revoke", "nobody"]).exits(2);
    rig.ctl(["web", "revoke", "phone"]).ok();
    assert_eq!(link.close_code(), 4001);
    rig.restart();
    let own = json!({"loginId": login_id(&rig, 0)});
    assert_eq!((phone.status(), tablet.status()), (401, 200));
    assert_eq!(phone.submit("/login/check", check), Err(401));

    // What follows a revocation in the same batch is refused too.
    let batch = json!([
        request("web/revoke", own),
        request("session/list", json!({}))
    ]);
    let responses = tablet.post(batch);
    assert_eq!(responses[0]["result"], json!({}));
    assert_eq!(responses[1]["error"]["code"], FORBIDDEN);

    let browser = Web::log_in(&rig, &["--no-open"]);
    rig.ctl(["web", "revoke", "--all"]).ok();
    assert_eq!((tablet.status(), browser.status()), (401, 401));
}
