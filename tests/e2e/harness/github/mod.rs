//! A mock of GitHub for the real `gh`, with real bare repositories as its remotes. The Python files
//! beside this one are the server.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use super::{Rig, eventually, list, workspace};

/// The address of the repository `acme/app`, which has the issues and the pull requests.
pub(crate) const GITHUB_URL: &str = "https://github.localhost/acme/app";

pub(crate) struct GitHub<'a>(&'a Rig);

impl<'a> GitHub<'a> {
    /// Starts the mock in `$HUB`, logs `gh` in to it, and pushes the project's `main` to `origin`.
    /// The mock ends with the rig.
    pub(crate) fn host(rig: Rig) -> Rig {
        let hub = rig.root.join("hub");
        let sources = workspace().join("tests/e2e/harness/github");
        let socket = hub.join("socket");
        let settings = format!(
            "version: 1\ngit_protocol: ssh\ntelemetry: disabled\nhttp_unix_socket: {}\n",
            socket.display()
        );
        rig.write(rig.home.join(".config/gh/config.yml"), settings);
        let login = "github.localhost: {user: me, oauth_token: made-up, users: {me: {}}}\n";
        rig.write(rig.home.join(".config/gh/hosts.yml"), login);
        let rig = rig.env("HUB", &hub).env("GH_NO_UPDATE_NOTIFIER", "1");

        rig.sh(&format!(
            r#"mkdir -p "$HUB"
            python3 -B '{sources}/server.py' "$HUB" > "$HUB/log" 2>&1 &
            git config --global core.sshCommand "sh '{sources}/ssh' '$HUB'"
            git config --global ssh.variant simple
            git remote add origin git@github.localhost:acme/app.git"#,
            sources = sources.display()
        ));
        eventually("the mock of GitHub listens", || {
            UnixStream::connect(&socket).is_ok()
        });
        rig.sh(r#"git push -q origin main; rm "$HUB/pushes""#);
        rig
    }

    pub(crate) fn of(rig: &'a Rig) -> Self {
        Self(rig)
    }

    /// Calls a method of `World` in `world.py`.
    #[track_caller]
    pub(crate) fn call(&self, method: &str, arguments: Value) -> Value {
        let body = arguments.to_string();
        let length = body.len();
        let request =
            format!("POST /mock/{method} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}");
        let mut stream = UnixStream::connect(self.0.root.join("hub/socket")).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let Some((_, json)) = answer.split_once("\r\n\r\n") else {
            panic!("the mock of GitHub failed: {}", self.0.read("../hub/log"));
        };
        serde_json::from_str(json).unwrap()
    }

    /// Changes attributes of the world, such as `page_size` or `logged_in`.
    #[track_caller]
    pub(crate) fn set(&self, values: Value) {
        self.call("set", values);
    }

    /// One of the world's lists, such as `comments`, `requests` or `held`.
    #[track_caller]
    pub(crate) fn rows(&self, name: &str) -> Vec<Value> {
        list(&self.call("get", json!({ "name": name })))
    }

    #[track_caller]
    pub(crate) fn pulls(&self) -> Vec<Value> {
        self.rows("pulls")
    }

    /// Runs git in a repository such as `acme/app`.
    #[track_caller]
    pub(crate) fn git(&self, repository: &str, arguments: &str) -> String {
        self.0
            .sh(&format!(r#"git -C "$HUB/{repository}.git" {arguments}"#))
    }

    /// The repository's branches other than `main`, sorted.
    pub(crate) fn branches(&self, repository: &str) -> Vec<String> {
        let heads = self.0.root.join(format!("hub/{repository}.git/refs/heads"));
        let files = super::files_under(&heads);
        let names = files.iter().filter_map(|it| it.strip_prefix(&heads).ok());
        let mut names: Vec<_> = names.map(|name| name.display().to_string()).collect();
        names.retain(|name| name != "main" && !name.ends_with(".lock"));
        names.sort();
        names
    }
}
