//! Turning the page on and off, its one-time links, and what becomes of a login.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::access::listeners;
use super::{ON, Web, request};
use crate::harness::*;

const BROWSER: &[&str] = &["--no-open"];

#[test]
fn a_link_turns_http_on_and_logs_in_once_and_the_login_survives_a_crash() {
    let rig = Rig::new([]);
    rig.start();
    let pid = rig.pid();
    let (visitor, secret) = Web::link(&rig, BROWSER);
    assert_eq!((rig.pid(), listeners(&rig).len()), (pid, 1));

    let log_in = |secret: &str| visitor.submit("/login", json!({"secret": secret}));
    assert_eq!(log_in(&secret[1..]), Err(401));
    assert_eq!(log_in(&"0".repeat(5000)), Err(413));
    let as_token = Web {
        address: visitor.address.clone(),
        token: secret.clone(),
    };
    assert_eq!(as_token.status(), 401);
    let admission = log_in(&secret).unwrap();
    assert_eq!(log_in(&secret), Err(401));

    let (_, unused) = Web::link(&rig, BROWSER);
    rig.restart();
    rig.client().call("daemon/info", json!({}));
    assert_eq!(log_in(&unused), Err(401));
    let web = Web {
        address: visitor.address.clone(),
        token: string(&admission["token"]),
    };
    let create = request("session/create", json!({"cwd": rig.project}));
    assert_has(web.websocket().ask(create), "sessionId");

    // A browser that opens another link keeps the login that it has.
    let again = json!({"secret": Web::link(&rig, BROWSER).1, "token": web.token});
    assert_eq!(web.submit("/login", again), Ok(admission));

    let backup = rig.root.join("backup");
    rig.client().call("backup/create", json!({"path": backup}));
    assert!(
        !files_under(&backup)
            .iter()
            .any(|file| file.ends_with("web.json"))
    );
    for file in files_under(&rig.root) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).into_owned();
        assert!(
            !text.contains(&web.token) && !text.contains(&secret),
            "{file:?}"
        );
    }
}

#[test]
fn turning_the_page_off_closes_the_port_and_its_connections_and_ends_every_token() {
    let rig = Rig::new([]);
    let web = Web::log_in(&rig, BROWSER);
    let owner = Web::of(&rig);
    let (_, unused) = Web::link(&rig, BROWSER);
    let (mut page, mut script) = (web.websocket(), owner.websocket());
    assert_has(
        owner.send("GET /metrics", &owner.headers(), "").1,
        "web/link",
    );

    rig.ctl(["web", "off"]).ok();
    assert_eq!((page.close_code(), script.close_code()), (4001, 1001));
    assert!(listeners(&rig).is_empty());
    assert_has(rig.ctl(["web", "list"]).ok().stderr, "The page is off");

    // The page does not go back to its port, unless a proxy expects it there.
    let saved: Value = serde_json::from_str(&rig.read(rig.data.join("web.json"))).unwrap();
    assert_eq!(saved["port"], Value::Null);
    let address = Web::log_in(&rig, BROWSER).address;
    rig.configure("http.hosts = ['box.example']");
    rig.ctl(["web", "off"]).ok();
    assert_eq!(Web::log_in(&rig, BROWSER).address, address);

    let [web, owner] = [web.token, owner.token].map(|token| Web {
        address: address.clone(),
        token,
    });
    assert_eq!((web.status(), owner.status()), (401, 401));
    assert_eq!(web.submit("/login", json!({"secret": unused})), Err(401));

    rig.ctl(["web", "off"]).ok();
    rig.restart();
    rig.client().call("daemon/info", json!({}));
    assert!(listeners(&rig).is_empty());
}

#[test]
fn with_http_enabled_the_page_comes_and_goes_on_the_same_port() {
    let rig = Rig::new([]).settings(ON);
    let owner = Web::of(&rig);
    let page_status = || owner.send("GET /", "Host: localhost\r\n", "").0;
    assert_eq!(page_status(), 404);

    let web = Web::log_in(&rig, BROWSER);
    assert_eq!((&web.address, page_status()), (&owner.address, 200));
    rig.restart();
    assert_eq!(Web::of(&rig).address, owner.address);

    rig.ctl(["web", "off"]).ok();
    assert_eq!(
        (page_status(), web.status(), owner.status()),
        (404, 401, 200)
    );
}

#[test]
fn when_another_program_has_taken_the_port_the_page_moves_and_every_token_ends() {
    let rig = Rig::new([]);
    let (web, owner) = (Web::log_in(&rig, BROWSER), Web::of(&rig));
    rig.stop();
    let _taken = TcpListener::bind(&web.address).unwrap();

    let address = Web::log_in(&rig, BROWSER).address;
    assert_ne!(address, web.address);
    for token in [web.token, owner.token] {
        let address = address.clone();
        assert_eq!(Web { address, token }.status(), 401);
    }
    assert_has(
        rig.ctl(["doctor"]).stdout,
        "another program had taken the page's port",
    );
}

#[test]
fn the_browser_gets_its_link_in_a_file_that_no_other_user_or_sandboxed_command_can_read() {
    for folder in ["data", "home/snap/firefox/common"] {
        let rig = Rig::new([bash("sh try"), say("done")]).settings("sandbox.network = true");
        let file = rig.root.join(folder).join("agentd-login.html");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let (browser, arguments) = (rig.root.join("browser"), rig.root.join("arguments"));
        rig.write(
            &browser,
            format!("#!/bin/sh\necho \"$@\" > {arguments:?}\n"),
        );
        fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();

        let printed = rig
            .agentctl(["web"])
            .env("BROWSER", browser)
            .run()
            .ok()
            .stdout;
        let expected = format!("{}\n", file.display());
        eventually("the browser starts", || {
            fs::read_to_string(&arguments).is_ok_and(|given| given == expected)
        });
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let (agentctl, socket) = (bin_dir().join("agentctl"), rig.socket());
        rig.write(
            "try",
            format!("echo began; cat {file:?}; ls {socket:?}; {agentctl:?} web --no-open"),
        );
        let turn = rig.session_in("auto").run("work").ok();
        assert_has(turn.output(0), "began");
        assert_lacks(turn.output(0), "#login=");

        let (visitor, _) = Web::link(&rig, BROWSER);
        for link in [printed, rig.read(&file)] {
            let secret = &link.split_once("#login=").unwrap().1[..64];
            assert!(visitor.submit("/login", json!({"secret": secret})).is_ok());
        }
    }
}
