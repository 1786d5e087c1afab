//! Another program listens on the daemon's port while the daemon is down.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::browser::*;
use crate::harness::*;

#[test]
fn an_open_page_keeps_its_token_from_another_program_on_the_port() {
    let rig = Rig::new([say("Hello.")]);
    let page = Browser::open(&rig);
    page.see("No work yet");
    let token = string(&page.eval("JSON.parse(localStorage['agentd.login']).token"));
    let address = string(&page.eval("location.host"));
    rig.stop();

    let listener = TcpListener::bind(address).unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut requests = Vec::new();
    eventually("the page has tried twice", || {
        requests.extend(answer_with_a_wrong_proof(&listener));
        requests.len() == 2
    });
    drop(listener);
    for request in requests {
        assert!(request.starts_with("POST /login/check "), "{request}");
        assert_lacks(request, &token);
    }

    let session = rig.session();
    session.run("Are you back?").ok();
    page.go("/sessions");
    page.see("Are you back?");
}

/// Returns the request that was waiting, if there was one and it was not for a file.
fn answer_with_a_wrong_proof(listener: &TcpListener) -> Option<String> {
    let (stream, _) = listener.accept().ok()?;
    stream.set_read_timeout(Some(patience())).unwrap();
    let mut reader = BufReader::new(&stream);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        reader.read_line(&mut request).ok().filter(|it| *it > 0)?;
    }
    let length = request
        .lines()
        .find_map(|it| it.strip_prefix("Content-Length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut request).ok()?;

    let body = json!({"proof": "0".repeat(64), "kind": "browser"});
    write!(
        &stream,
        "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}"
    )
    .ok();
    let is_for_file = request.starts_with("GET ") && !request.starts_with("GET /rpc");
    (!is_for_file).then_some(request)
}
