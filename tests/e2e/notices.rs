//! Notices reach an ntfy topic or a chat's webhook, and give nothing away.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use crate::harness::*;

pub(crate) const TOPIC: &str = "/topic-Zq81xK4mW7";
const WEBHOOK: &str = "/services/T0/B0/Zq81xK4mW7";
/// The part of both paths that must stay secret.
const KEY: &str = "Zq81xK4mW7";

/// A server that takes any post.
pub(crate) struct Receiver {
    server: Server,
    state: Arc<Mutex<Received>>,
}

#[derive(Default)]
struct Received {
    accepted: Vec<(HeaderMap, String)>,
    is_down: bool,
    refusals: usize,
}

impl Receiver {
    pub(crate) fn start() -> Self {
        let state = Arc::new(Mutex::new(Received::default()));
        let shared = state.clone();
        let take = move |headers: HeaderMap, body: String| async move {
            let mut state = shared.lock();
            if state.is_down {
                state.refusals += 1;
                return (StatusCode::SERVICE_UNAVAILABLE, KEY);
            }
            state.accepted.push((headers, body));
            (StatusCode::OK, "ok")
        };
        let server = Server::start(axum::Router::new().fallback(axum::routing::post(take)));
        Self { server, state }
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.server.url)
    }

    pub(crate) fn setting(&self, path: &str) -> String {
        format!("notify.url = '{}'", self.url(path))
    }

    /// Waits for the accepted post with this index, and returns its headers and its body.
    #[track_caller]
    pub(crate) fn post(&self, index: usize) -> (HeaderMap, String) {
        eventually("a notice is posted", || {
            self.state.lock().accepted.len() > index
        });
        self.state.lock().accepted[index].clone()
    }
}

/// Turns the page on, and returns its address.
fn page(rig: &Rig) -> String {
    string(&rig.ctl(["web", "--no-open", "--json"]).ok().json()["address"])
        .trim_end_matches('/')
        .to_owned()
}

fn prompt_attended(session: &Session) -> String {
    let params = json!({"text": "work", "options": {"attended": true}});
    string(&session.call("session/prompt", params)["turnId"])
}

#[test]
fn an_approval_and_an_end_reach_ntfy_with_a_link_and_none_of_the_work() {
    let receiver = Receiver::start();
    let rig = Rig::new([bash("touch private-code"), say("private answer")])
        .settings(&receiver.setting(TOPIC));
    let page = page(&rig);
    let session = rig.session_in("default");
    let turn = session.prompt("private prompt");
    let asked = session.wait("approval.requested");

    let name = format!("Session {} in project", &session.id[..8]);
    let link = format!("{page}/#/inbox/{}", string(&asked["approvalId"]));
    let (headers, body) = receiver.post(0);
    assert_eq!(body, format!("{name} needs your approval.\n{link}"));
    assert_eq!(headers["click"], *link);
    assert_eq!(headers["title"], "agentd needs you");
    assert_eq!(headers["priority"], "high");

    let answer = json!({"approvalId": asked["approvalId"], "decision": "allow"});
    session.client.call("approval/answer", answer);
    session.finish(&turn).ok();
    let link = format!("{page}/#/session/{}", session.id);
    assert_eq!(receiver.post(1).1, format!("{name} has completed.\n{link}"));
}

#[test]
fn a_burst_is_one_chat_message_in_which_a_folders_name_is_only_text() {
    const FOLDER: &str = "<!channel> @everyone *x*\r\nX-Evil: evil.example";
    let receiver = Receiver::start();
    // Nothing is accepted until all have asked, however slowly they do.
    receiver.state.lock().is_down = true;
    let rig = Rig::new(script(|_| {
        call("ask_user", json!({"question": "<!here>?"}))
    }))
    .settings(&receiver.setting(WEBHOOK))
    .file(format!("{FOLDER}/.agentd/config.toml"), "");
    rig.sh("git init -q ./*example");
    let sessions = [(); 3].map(|()| rig.session_with(json!({"cwd": rig.path(FOLDER)})));
    for session in &sessions {
        session.prompt("work");
        session.wait("approval.requested");
    }
    // What has been answered meanwhile is left out.
    let answered = &sessions[0];
    answered.call("session/cancel", json!({}));
    answered.wait("turn.finished");
    let refusals = receiver.state.lock().refusals;
    eventually("a post that began later is refused", || {
        receiver.state.lock().refusals > refusals
    });
    receiver.state.lock().is_down = false;

    let message: Value = serde_json::from_str(&receiver.post(0).1).unwrap();
    let lines = sessions[1..].iter().map(|session| {
        let id = &session.id[..8];
        format!("Session {id} in channel-everyone-x-X-Evil-evil-example has a question for you.")
    });
    let text = format!("agentd needs you: {}", Vec::from_iter(lines).join("\n"));
    assert_eq!(
        message,
        json!({"text": text, "mrkdwn": false, "unfurl_links": false})
    );
}

#[test]
fn a_turn_that_someone_attends_is_told_of_only_after_the_delay() {
    let receiver = Receiver::start();
    let rig = Rig::new([say("quick"), bash("touch made"), say("unwatched")])
        .settings(&receiver.setting(TOPIC))
        .settings("notify.attended_delay = 3600");
    let watched = rig.session_in("default");
    watched.finish(&prompt_attended(&watched)).ok();
    prompt_attended(&watched);
    watched.wait("approval.requested");
    let unwatched = rig.session();
    unwatched.run("work").ok();
    let id = &unwatched.id[..8];
    assert_eq!(
        receiver.post(0).1,
        format!("Session {id} in project has completed.")
    );

    rig.configure("notify.attended_delay = 1");
    rig.model.play([bash("touch other")]);
    let left = rig.session_in("default");
    prompt_attended(&left);
    let id = &left.id[..8];
    assert_eq!(
        receiver.post(1).1,
        format!("Session {id} in project needs your approval.")
    );
}

#[test]
fn a_run_tells_of_its_gate_its_pause_and_its_end_and_not_of_each_step() {
    let receiver = Receiver::start();
    let gate = Gate::new();
    let rig = Rig::new([after(&gate).bash("touch made"), say("done")])
        .settings(&receiver.setting(TOPIC))
        .file("a", "one\n")
        .git();
    let page = page(&rig);
    let everything = rig.client().subscribe("daemon/subscribe", json!({}));
    rig.ctl(["task", "add", "private title"]).ok();
    rig.ctl(["task", "run", "--mode", "bypassPermissions"]).ok();
    let run = string(&everything.wait("run.started")["runId"]);
    gate.reached();
    let branch = string(&rig.client().call("run/get", json!({"runId": run}))["branch"]);
    rig.sh(&format!("git switch -q {branch}"));
    gate.open();

    let name = format!("Run {} in project", &run[..8]);
    assert_eq!(
        receiver.post(0).1,
        format!("{name} has stopped, and needs you.\n{page}/#/run/{run}")
    );
    rig.sh("git switch -q main");
    rig.ctl(["task", "resume"]).ok();
    assert_eq!(
        receiver.post(1).1,
        format!("{name} has completed, unverified.\n{page}/#/run/{run}/review")
    );

    let template = "steps = [{ id = 'a', run = 'true' }, { id = 'b', gate = 'Private?' }]";
    rig.write(rig.data.join("workflows/w.toml"), template);
    let _running = rig.agentctl(["workflow", "run", "w"]).spawn();
    let run = string(&everything.wait("run.started")["runId"]);
    let asked = string(&everything.wait("approval.requested")["approvalId"]);
    let name = format!("Run {} in project", &run[..8]);
    assert_eq!(
        receiver.post(2).1,
        format!("{name} waits for you at a gate.\n{page}/#/inbox/{asked}")
    );
}

#[test]
fn a_pause_and_an_outage_are_told_in_fixed_words() {
    let no_quota = json!({"error": {"code": "insufficient_quota", "message": "private"}});
    let outage =
        "waits, because the provider's credit or quota is used up, and will go on by itself";
    let needs_key = "providers.scripted.api_key_env = 'SCRIPTED_KEY'";
    for (noun, settings, words) in [
        (
            "Session",
            needs_key,
            "is paused, because an API key is missing",
        ),
        ("Session", "", outage),
        ("Run", "", outage),
    ] {
        let receiver = Receiver::start();
        let refusal = http(429, no_quota.clone());
        let rig = Rig::new(script(move |_| refusal.clone()))
            .settings(&receiver.setting(TOPIC))
            .settings(settings)
            .git();
        let id = if noun == "Run" {
            rig.ctl(["task", "add", "private title"]).ok();
            string(&rig.client().call("task/run", json!({"cwd": rig.project}))["runId"])
        } else {
            let session = rig.session();
            session.prompt("work");
            session.id.clone()
        };
        let expected = format!("{noun} {} in project {words}.", &id[..8]);
        assert_eq!(receiver.post(0).1, expected);
    }
}

#[test]
fn a_failed_post_shows_in_the_doctor_and_is_retried_after_a_crash() {
    let receiver = Receiver::start();
    receiver.state.lock().is_down = true;
    let rig = Rig::new([say("done")]).settings(&receiver.setting(TOPIC));
    let doctor = || {
        let diagnosis = rig.ctl(["doctor", "--json"]).json();
        assert_lacks(&diagnosis, KEY);
        let findings = list(&diagnosis["findings"]);
        let mut findings = findings.into_iter();
        findings.find(|it| it["topic"] == "notices").unwrap()
    };
    rig.session().run("work").ok();
    eventually("the post is retried", || receiver.state.lock().refusals > 1);
    rig.kill9();
    rig.start();
    let finding = doctor();
    assert_eq!(finding["health"], "warning");
    assert_has(finding, "503 Service Unavailable");
    let refused = rig.ctl(["notify", "test"]).exits(1).stderr;
    assert_has(&refused, "503");
    assert_lacks(refused, KEY);

    receiver.state.lock().is_down = false;
    assert_has(rig.ctl(["notify", "test"]).ok().stdout, "ntfy");
    let bodies = receiver.post(0).1 + &receiver.post(1).1;
    assert_has(&bodies, "This is a test.");
    assert_has(&bodies, "has completed.");
    assert_eq!(doctor()["health"], "ok");
    assert_lacks(rig.log(), KEY);
}

#[test]
fn the_url_is_the_users_own_secret() {
    let receiver = Receiver::start();
    let url = receiver.url(TOPIC);
    let rig = Rig::new([bash("cat copied"), say("done")])
        .file(".agentd/config.toml", receiver.setting(TOPIC))
        .file("copied", &url);
    rig.ctl(["trust"]).ok();
    let unset = rig.client().refused("notify/test", json!({}));
    assert_has(unset, "agentctl config set notify.url");
    assert_has(rig.ctl(["doctor"]).stdout, "can set [notify]");
    let in_project = json!({"cwd": rig.project, "key": "notify.url", "value": url});
    let refusal = rig.client().refused("config/set", in_project);
    assert_has(refusal, "never a project's");

    rig.ctl(["config", "set", "notify.url", KEY]).ok();
    let doctor = rig.ctl(["doctor"]).exits(1).stdout;
    assert_has(&doctor, "notify.url is not a URL");
    assert_lacks(doctor, KEY);

    let set = rig.ctl(["config", "set", "notify.url", &url]).ok();
    assert_lacks(set.stdout, KEY);
    assert_lacks(rig.ctl(["config", "show"]).ok().stdout, KEY);
    let turn = rig.session_in("bypassPermissions").run("work").ok();
    assert_eq!(turn.tool(0)["status"], "ok");
    assert_lacks(turn.output(0), KEY);
}
