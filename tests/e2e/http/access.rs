//! Who is let in, who can turn HTTP on, and who can learn the token.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use super::{ON, Web, request};
use crate::harness::*;

/// The addresses on which the rig's daemon listens for TCP, as the kernel writes them.
pub(super) fn listeners(rig: &Rig) -> Vec<String> {
    let process = format!("/proc/{}", rig.pid());
    let open = fs::read_dir(format!("{process}/fd"))
        .unwrap()
        .filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    let open: Vec<_> = open.map(|target| target.display().to_string()).collect();
    let tables = ["tcp", "tcp6"]
        .map(|name| fs::read_to_string(format!("{process}/net/{name}")).unwrap_or_default());
    let rows = tables
        .iter()
        .flat_map(|table| table.lines())
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    let own = rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9])));
    own.map(|row| row[1].to_owned()).collect()
}

#[test]
fn no_port_is_open_until_the_user_asks_and_then_one_on_loopback() {
    let rig = Rig::new([]);
    assert_has(
        rig.ctl(["daemon", "http"]).exits(2).stderr,
        "agentctl config set http.enabled true",
    );
    assert!(listeners(&rig).is_empty() && !rig.exists(rig.data.join("http.token")));
    rig.ctl(["config", "set", "http.enabled", "true"]).ok();
    assert_has(
        rig.ctl(["daemon", "restart"]).ok().stdout,
        "HTTP at http://127.0.0.1:",
    );
    let port: u16 = Web::of(&rig)
        .address
        .strip_prefix("127.0.0.1:")
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(listeners(&rig), [format!("0100007F:{port:04X}")]);
}

#[test]
fn even_a_trusted_project_cannot_turn_it_on() {
    let rig = Rig::new([]).file(
        ".agentd/config.toml",
        "[http]\nenabled = true\n[validate]\ncommand = 'true'\n",
    );
    rig.ctl(["trust", "--yes"]).ok();
    rig.stop();
    rig.start_as(rig.agentd().cwd(&rig.project));
    assert!(listeners(&rig).is_empty());
    assert_has(rig.ctl(["doctor"]).stdout, "never a project's");
    assert_has(
        rig.ctl(["config", "set", "--project", "http.port", "1"])
            .exits(2)
            .stderr,
        "never a project's",
    );
}

#[test]
fn a_request_without_the_token_or_from_a_web_page_runs_nothing() {
    let rig = Rig::new([])
        .settings(ON)
        .settings("http.origins = ['HTTP://localhost:5173/']");
    let web = Web::of(&rig);
    let (token, host) = (&web.token, format!("Host: {}\r\n", web.address));
    let bearer = format!("Authorization: Bearer {token}\r\n");
    let create = request("session/create", json!({"cwd": rig.project})).to_string();
    for (headers, status) in [
        (host.clone(), 401),
        (format!("{host}Authorization: Bearer \r\n"), 401),
        (
            format!("{host}Authorization: Bearer {}\r\n", &token[..63]),
            401,
        ),
        (
            format!("{host}Authorization: Bearer {}\r\n", "0".repeat(64)),
            401,
        ),
        (format!("{host}Cookie: token={token}\r\n"), 401),
        (format!("{host}Origin: http://localhost:5173\r\n"), 401),
        (format!("{host}Origin: https://page.example\r\n"), 403),
        (
            format!("{host}{bearer}Origin: https://page.example\r\n"),
            403,
        ),
        (
            format!("{host}{bearer}Origin: http://localhost:5174\r\n"),
            403,
        ),
        (format!("{host}{bearer}Origin: null\r\n"), 403),
        (format!("Host: page.example\r\n{bearer}"), 403),
        (format!("Host: localhost.page.example:80\r\n{bearer}"), 403),
        (bearer.clone(), 403),
    ] {
        assert_eq!(
            web.send(&format!("POST /rpc?token={token}"), &headers, &create)
                .0,
            status,
            "{headers}"
        );
        assert_eq!(
            web.send("GET /metrics", &headers, "").0,
            status,
            "{headers}"
        );
        assert_eq!(
            web.send("GET /healthz", &headers, "").0,
            if status == 401 { 200 } else { 403 },
            "{headers}"
        );
    }
    let protocols = format!("agentd, bearer.{token}");
    let page = |origin| web.upgrade(&[("origin", origin), ("sec-websocket-protocol", &protocols)]);
    assert_eq!(web.upgrade(&[]).err(), Some(401));
    assert_eq!(page("https://page.example").err(), Some(403));
    let listed = page("http://localhost:5173")
        .unwrap()
        .ask(request("session/list", json!({})));
    assert_eq!(listed["result"]["sessions"], json!([]));
    assert_has(
        web.send(
            "POST /rpc",
            &format!("Host: localhost:9\r\n{bearer}"),
            &create,
        )
        .1,
        "sessionId",
    );
    assert_lacks(rig.log(), token);
    assert_has(
        rig.ctl(["config", "set", "http.origins", "['*']"])
            .exits(2)
            .stderr,
        "is no origin",
    );
}

#[test]
fn the_token_is_private_lasts_and_is_replaced_once_others_could_read_it() {
    let rig = Rig::new([]).settings(ON);
    let (first, file) = (Web::of(&rig).token, rig.data.join("http.token"));
    rig.restart();
    assert_eq!(Web::of(&rig).token, first);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    rig.restart();
    let web = Web::of(&rig);
    assert_eq!(
        web.send(
            "GET /metrics",
            &web.headers().replace(&web.token, &first),
            ""
        )
        .0,
        401
    );
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    rig.write(&file, "");
    rig.restart();
    assert_eq!(Web::of(&rig).token.len(), 64);
}

#[test]
fn the_model_cannot_learn_the_token_whatever_the_rules_allow() {
    let read = || call("read_file", json!({"path": "link"}));
    let grep = || {
        call(
            "grep",
            json!({"pattern": "^[0-9a-f]{64}$", "path": "../data"}),
        )
    };
    let script = [
        read(),
        grep(),
        bash("sh reverse"),
        say("done"),
        read(),
        grep(),
        bash("sh show"),
        say("done"),
    ];
    let rig = Rig::new(script).settings(ON);
    rig.configure(&format!(
        "permissions.allow = ['Bash', 'Read(/{}/**)']",
        rig.data.display()
    ));
    rig.write("reverse", "echo began; fold -w1 link | tac | tr -d '\\n'");
    rig.write("show", "cat link");
    let token = Web::of(&rig).token;
    rig.sh("ln -s ../data/http.token link");
    rig.write(rig.data.join("decoy"), "0".repeat(64));
    let [confined, free] =
        ["auto", "bypassPermissions"].map(|mode| rig.session_in(mode).run("work").ok());
    for turn in [&confined, &free] {
        assert_eq!(turn.tool(0)["status"], "denied");
        assert_has(turn.output(1), "decoy");
        assert_lacks(turn.output(1), "http.token");
        assert_lacks(json!(turn.events), &token);
    }
    assert_has(confined.output(2), "began");
    assert_lacks(
        confined.output(2),
        &token[..32].chars().rev().collect::<String>(),
    );
    assert_has(free.output(2), "REDACTED");
}

#[test]
fn a_port_that_is_taken_is_reported_and_the_daemon_works_on() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let rig = Rig::new([say("Fine.")])
        .settings(ON)
        .settings(&format!("http.port = {}", address.port()));
    assert_eq!(rig.session().run("hello").answer(), "Fine.");
    assert_has(
        rig.ctl(["daemon", "http"]).exits(1).stderr,
        &format!("cannot listen on {address}"),
    );
    assert_has(rig.ctl(["doctor"]).exits(1).stdout, "change http.port");
    assert!(!rig.exists(rig.data.join("http.token")));
}

#[test]
fn the_token_for_metrics_opens_nothing_else_and_turning_http_off_ends_the_other() {
    let rig = Rig::new([]).settings(ON);
    let web = Web::of(&rig);
    let scraper = web.headers().replace(
        &web.token,
        rig.ctl(["daemon", "http", "--metrics-token"])
            .ok()
            .stdout
            .trim(),
    );
    assert_eq!(web.send("GET /metrics", &scraper, "").0, 200);
    assert_eq!(
        web.send(
            "POST /rpc",
            &scraper,
            &request("daemon/info", json!({})).to_string()
        )
        .0,
        401
    );
    assert_eq!(web.send("GET /rpc", &scraper, "").0, 401);
    for enabled in [false, true] {
        rig.configure(&format!("http.enabled = {enabled}"));
        rig.restart();
    }
    assert_ne!(Web::of(&rig).token, web.token);
}

#[test]
fn a_peer_with_no_token_cannot_keep_its_connection() {
    let rig = Rig::new([]).settings(ON);
    let web = Web::of(&rig);
    for line in [
        "GET /healthz",
        "PUT /healthz",
        "GET /none",
        "GET /metrics",
        "PUT /rpc",
    ] {
        let (mut stream, mut response) = (web.connect(), String::new());
        stream
            .write_all(format!("{line} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert_has(response, "connection: close");
    }
}
