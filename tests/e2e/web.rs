//! `web_fetch`. Every request ends at the test's own server, which is also the proxy for the names
//! under `.test`.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use parking_lot::Mutex;

use crate::harness::*;

struct Site {
    server: Server,
    /// The host and path of each request.
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let visits = Arc::<Mutex<Vec<String>>>::default();
        let noted = visits.clone();
        let serve = move |request: Request| {
            let host = request.headers()[header::HOST]
                .to_str()
                .unwrap()
                .split(':')
                .next()
                .unwrap();
            noted.lock().push(format!("{host}{}", request.uri().path()));
            page(request.uri().clone())
        };
        Self {
            server: Server::start(axum::Router::new().fallback(serve)),
            visits,
        }
    }

    fn rig(&self, urls: &[&str], settings: &str) -> Rig {
        let calls = urls
            .iter()
            .map(|url| call("web_fetch", json!({"url": url})));
        let script = by_step(calls.chain([say("done")]).collect::<Vec<_>>());
        Rig::new(script)
            .env("HTTP_PROXY", &self.server.url)
            // The daemon looks each name up, and must ask no name server.
            .env("RES_OPTIONS", "attempts:0")
            .settings(settings)
    }
}

async fn page(uri: axum::http::Uri) -> Response {
    match uri.path() {
        "/go" => Redirect::to(uri.query().unwrap()).into_response(),
        "/loop" => Redirect::to("/loop").into_response(),
        "/long" => (0..20_000)
            .map(|n| format!("línea {n}\n"))
            .collect::<String>()
            .into_response(),
        "/endless" => {
            let chunks = futures_util::stream::repeat_with(|| Ok::<_, std::io::Error>("more\n"));
            axum::body::Body::from_stream(chunks).into_response()
        }
        "/stuck" => std::future::pending().await,
        "/image" => ([(header::CONTENT_TYPE, "image/png")], "PNG").into_response(),
        "/paper" => pdf(&["", "BT /F 12 Tf 50 700 Td (Last words) Tj ET"]).into_response(),
        "/gone" => (StatusCode::NOT_FOUND, "try /docs").into_response(),
        _ => Html(
            "<nav>Menu</nav><h1>Guide</h1><script>track()</script><p>Use <code>make</code>.</p>",
        )
        .into_response(),
    }
}

#[test]
fn a_domain_asks_once_and_its_pages_come_as_markdown() {
    let site = Site::start();
    let rig = site.rig(
        &[
            "http://docs.test/a",
            "http://DOCS.test/b",
            "http://other.test/",
        ],
        "",
    );
    let session = rig.session_in("default");
    let id = session.prompt("go");
    assert_has(session.answer("always"), "http://docs.test/a");
    assert_has(session.answer("deny"), "other.test");
    let turn = session.finish(&id).ok();
    assert_eq!(
        turn.output(0),
        "http://docs.test/a (200 OK)\n\n# Guide\n\nUse `make`."
    );
    assert_eq!(*site.visits.lock(), ["docs.test/a", "docs.test/b"]);
    assert!(!rig.model.request(0).tools().contains(&"web_fetch"));
    assert_has(rig.model.request(0).system(), "web_fetch");
}

#[test]
fn a_pdf_comes_as_text_unless_it_was_cut() {
    let site = Site::start();
    let rig = site.rig(&["http://docs.test/paper"], "");
    let turn = rig.session().run("go").ok();
    assert_has(turn.output(0), "[page 2]\nLast words");

    rig.configure("web.max_bytes = 1024");
    let turn = rig.session().run("go").ok();
    assert_has(turn.output(0), "Save it with a command");
}

#[test]
fn each_redirect_is_judged_again() {
    let site = Site::start();
    let targets = [
        "/a",
        "http://friend.test/b",
        "http://stranger.test/",
        "http://foe.test/",
        &site.server.url,
        "file:///x",
        "/loop",
    ];
    let urls = targets.map(|target| format!("http://docs.test/go?{target}"));
    let rules = "permissions.allow = ['WebFetch(domain:docs.test)', \
                 'WebFetch(domain:friend.test)']\npermissions.deny = ['WebFetch(domain:foe.test)']";
    let turn = site
        .rig(&urls.each_ref().map(String::as_str), rules)
        .session_in("default")
        .run("go")
        .ok();
    let expected = [
        "# Guide",
        "friend.test/b (200 OK)",
        "needs approval",
        "denied",
        "local address",
        "no web address",
        "more than 10",
    ];
    for (index, part) in expected.into_iter().enumerate() {
        assert_has(turn.output(index), part);
    }
    assert!(
        site.visits
            .lock()
            .iter()
            .all(|visit| visit.starts_with("docs.test") || visit == "friend.test/b")
    );
}

#[test]
fn a_local_address_needs_a_rule_that_names_it_in_any_mode() {
    let site = Site::start();
    let spellings = ["127.0.0.1", "2130706433", "localhost", "[::ffff:127.0.0.1]"];
    let urls = spellings.map(|host| site.server.url.replace("127.0.0.1", host));
    let rig = site.rig(
        &urls.each_ref().map(String::as_str),
        "permissions.allow = ['WebFetch', 'WebFetch(domain:127.*)']",
    );
    let turn = rig.session().run("go").ok();
    (0..urls.len()).for_each(|index| {
        assert_has(
            turn.output(index),
            "only if the user has the allow rule WebFetch(domain:",
        )
    });
    assert!(site.visits.lock().is_empty());

    rig.configure(
        "permissions.allow = ['WebFetch(domain:127.0.0.1)', 'WebFetch(domain:localhost)']",
    );
    let turn = rig.session().run("go").ok();
    assert_eq!(
        [0, 1, 2, 3].map(|index| string(&turn.tool(index)["status"])),
        ["ok", "ok", "ok", "error"]
    );
}

#[test]
fn a_long_page_is_read_in_parts_that_add_up() {
    let site = Site::start();
    let rig = site.rig(&[], "");
    let next = regex::Regex::new(r"Go on with offset (\d+)").unwrap();
    rig.model.play(script(move |request| {
        let offset = match request.results().last() {
            None => Some(0),
            Some(result) => next
                .captures(result)
                .map(|found| found[1].parse::<usize>().unwrap()),
        };
        offset.map_or(say("done"), |offset| {
            call(
                "web_fetch",
                json!({"url": "http://docs.test/long", "offset": offset}),
            )
        })
    }));
    let turn = rig.session().run("go").ok();
    let parts = turn.all("tool.finished");
    let part = |event: &&Value| {
        string(&event["output"])
            .split_once("\n\n")
            .unwrap()
            .1
            .split("\n\n[Bytes")
            .next()
            .unwrap()
            .to_owned()
    };
    assert!(parts.len() > 2);
    assert!(
        parts.iter().map(part).collect::<String>()
            == (0..20_000)
                .map(|n| format!("línea {n}\n"))
                .collect::<String>()
    );
}

#[test]
fn what_cannot_be_fetched_says_why() {
    let site = Site::start();
    let rows = [
        ("http://docs.test/endless", "Only the first 1000 bytes"),
        ("http://docs.test/image", "not text but image/png"),
        ("http://docs.test/gone", "(404 Not Found)\n\ntry /docs"),
        ("docs.test/a", "no web address"),
        ("http://me:secret@docs.test/", "user name or a password"),
    ];
    let turn = site
        .rig(&rows.map(|(url, _)| url), "web.max_bytes = 1000")
        .session()
        .run("go")
        .ok();
    rows.iter()
        .enumerate()
        .for_each(|(index, (_, why))| assert_has(turn.output(index), why));
    assert_eq!(turn.tool(2)["status"], "error");
    let turn = site
        .rig(&["http://docs.test/stuck"], "web.timeout = 1")
        .session()
        .run("go")
        .ok();
    assert_has(turn.output(0), "did not arrive in 1 s");
}
