//! The HTTP transport. Every request goes to the port that the test's own daemon reported.

mod access;
mod devices;
mod environment;
mod logins;
mod methods;
mod metrics;
mod page_files;

use std::io::{Read, Write};
use std::net::TcpStream;

use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::harness::*;

const ON: &str = "http.enabled = true";

/// A daemon's HTTP side, found as a user finds it.
struct Web {
    address: String,
    token: String,
}

impl Web {
    fn of(rig: &Rig) -> Self {
        let print = |ran: Ran| ran.ok().stdout.trim().to_owned();
        let address = print(rig.ctl(["daemon", "http"]))
            .strip_prefix("http://")
            .unwrap()
            .to_owned();
        Self {
            address,
            token: print(rig.ctl(["daemon", "http", "--token"])),
        }
    }

    /// Makes a one-time link with `agentctl web` and these arguments. Returns a visitor who has no
    /// token yet, and the link's secret.
    fn link(rig: &Rig, args: &[&str]) -> (Self, String) {
        let link = rig.agentctl(["--json", "web"]).args(args).run().ok().json();
        let visitor = Self {
            address: string(&link["address"]).replace("http://", ""),
            token: String::new(),
        };
        let url = string(&link["url"]);
        (visitor, url.split_once("/#login=").unwrap().1.to_owned())
    }

    /// Logs in with a new link, as the page does.
    fn log_in(rig: &Rig, args: &[&str]) -> Self {
        let (visitor, secret) = Self::link(rig, args);
        let admission = visitor.submit("/login", json!({"secret": secret})).unwrap();
        Self {
            token: string(&admission["token"]),
            ..visitor
        }
    }

    /// Posts JSON with no token, as the daemon's own page. Returns the answer, or else the status.
    fn submit(&self, path: &str, body: Value) -> Result<Value, u16> {
        let host = &self.address;
        let headers =
            format!("Host: {host}\r\nOrigin: http://{host}\r\nContent-Type: application/json\r\n");
        match self.send(&format!("POST {path}"), &headers, &body.to_string()) {
            (200, answer) => Ok(serde_json::from_str(&answer).unwrap()),
            (status, _) => Err(status),
        }
    }

    /// The status of a harmless call with the token.
    fn status(&self) -> u16 {
        let info = request("daemon/info", json!({})).to_string();
        self.send("POST /rpc", &self.headers(), &info).0
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(patience())).unwrap();
        stream
    }

    /// The headers of a client that is let in.
    fn headers(&self) -> String {
        format!(
            "Host: {}\r\nAuthorization: Bearer {}\r\n",
            self.address, self.token
        )
    }

    /// The status and the body.
    fn send(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let (head, body) = self.exchange(line, headers, body);
        (head[9..12].parse().unwrap(), body)
    }

    /// The response's head and body. The daemon may answer and close before it has read all.
    fn exchange(&self, line: &str, headers: &str, body: &str) -> (String, String) {
        let mut stream = self.connect();
        let head = format!(
            "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all((head + body).as_bytes()).ok();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).ok();
        let response = String::from_utf8_lossy(&response);
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.to_owned(), body.to_owned())
    }

    fn post(&self, body: impl ToString) -> Value {
        let (status, body) = self.send("POST /rpc", &self.headers(), &body.to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    fn websocket(&self) -> Link {
        self.upgrade(&[("authorization", &format!("Bearer {}", self.token))])
            .unwrap()
    }

    /// A WebSocket, or the status that refused it.
    fn upgrade(&self, headers: &[(&'static str, &str)]) -> Result<Link, u16> {
        let mut request = format!("ws://{}/rpc", self.address)
            .into_client_request()
            .unwrap();
        headers.iter().for_each(|(name, value)| {
            drop(request.headers_mut().insert(*name, value.parse().unwrap()))
        });
        match tungstenite::client(request, self.connect()) {
            Ok((socket, _)) => Ok(Link(socket)),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(refusal))) => {
                Err(refusal.status().into())
            }
            Err(error) => panic!("{error}"),
        }
    }
}

struct Link(WebSocket<TcpStream>);

impl Link {
    fn send(&mut self, text: impl ToString) {
        self.0.send(Message::text(text.to_string())).unwrap();
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(self.0.read().unwrap().to_text().unwrap()).unwrap()
    }

    fn ask(&mut self, text: impl ToString) -> Value {
        self.send(text);
        self.receive()
    }

    /// The code with which the daemon closes the socket next.
    fn close_code(&mut self) -> u16 {
        match self.0.read().unwrap() {
            Message::Close(Some(frame)) => frame.code.into(),
            other => panic!("the socket is still open: {other}"),
        }
    }

    fn event(&mut self, kind: &str) -> Value {
        std::iter::repeat_with(|| self.receive()["params"]["result"].take())
            .find(|it| it["type"] == kind)
            .unwrap()
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}
