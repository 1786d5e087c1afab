//! `agentctl init`, with the real package managers and a registry of the test's own.

mod checks;
mod hosts;
mod languages;
mod settings;

use std::path::PathBuf;

use axum::http::{StatusCode, Uri, header};

use crate::harness::*;

/// A project whose package managers use a registry that has the packages `seven` and `eight`.
struct Project {
    rig: Rig,
    registry: Server,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let rig = Rig::new([]);
        for (path, content) in files {
            rig.write(path, content);
        }
        let registry = serve(rig.root.join("registry"));
        let url = &registry.url;
        let cargo = format!(
            "source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+{url}/cargo/'\n"
        );
        rig.write(rig.home.join(".cargo/config.toml"), cargo);
        let home = std::env::home_dir().unwrap();
        let rustup = std::env::var_os("RUSTUP_HOME").map_or(home.join(".rustup"), PathBuf::from);
        let rig = rig
            .env("RUSTUP_HOME", rustup)
            .env("PIP_INDEX_URL", format!("{url}/simple"))
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("UV_DEFAULT_INDEX", format!("{url}/simple"))
            .env("npm_config_registry", format!("{url}/npm"))
            .env("npm_config_update_notifier", "false")
            .env("YARN_REGISTRY", format!("{url}/npm"))
            .env("GOPROXY", format!("{url}/go"))
            .env("GOSUMDB", "off")
            .env("GOFLAGS", "-modcacherw")
            // The registry stands in for every other host too, so nothing leaves this machine.
            .env("http_proxy", url)
            .env("https_proxy", url)
            .env("no_proxy", "127.0.0.1");
        let project = Self { rig, registry };
        project.publish(&project.registry.url);
        project
    }

    /// Fills the registry. Its Python index links to files at `download_url`.
    fn publish(&self, download_url: &str) {
        let folder = self.rig.root.join("registry");
        let arguments = [folder.to_str().unwrap(), &self.registry.url, download_url];
        let script = self.rig.program("python3").args(["-"]).args(arguments);
        script.pipe(include_str!("packages.py")).ok();
    }

    /// Runs what the project's developer has run, and commits the files.
    fn prepared(self, script: &str) -> Self {
        self.rig.sh(script);
        self.rig
            .sh("git init -q && git add -A && git commit -q -m Start");
        self
    }

    /// The registry's entry in `sandbox.hosts`.
    fn host(&self) -> &str {
        self.registry.url.trim_start_matches("http://")
    }

    /// Runs `init --yes`, and asserts that it changes no file but the settings.
    #[track_caller]
    fn init(&self) -> Ran {
        let before = self.fingerprint();
        let ran = self.rig.ctl(["init", "--yes"]);
        assert_eq!(self.fingerprint(), before);
        ran
    }

    fn fingerprint(&self) -> String {
        self.rig.sh(
            "find . \\( -name .git -o -name .agentd \\) -prune -o -type f -print0 | sort -z | \
             xargs -0 cksum | cksum; git worktree list; git for-each-ref",
        )
    }

    /// The value of a setting in force, or null.
    fn setting(&self, section: &str, key: &str) -> Value {
        let params = json!({"cwd": self.rig.project});
        self.rig.client().call("config/show", params)["settings"][section][key].clone()
    }

    fn check(&self) -> Value {
        self.setting("validate", "command")
    }

    fn hosts(&self) -> Value {
        self.setting("sandbox", "hosts")
    }

    /// Runs a task whose agent runs `edit` and nothing else, with nobody to approve anything.
    /// Returns the names of the files that the run changed.
    #[track_caller]
    fn run_task(&self, edit: &str, verify: &str) -> String {
        let rig = &self.rig;
        rig.model.play([bash(edit), say("Done.")]);
        rig.ctl(["task", "add", "Edit", "--verify", verify]).ok();
        let flags = ["task", "run", "--wait", "--on-ask=deny", "--retries=0"];
        // Each stage may install the dependencies anew, so each has a wait of its own.
        let running = rig.agentctl(flags).spawn();
        running.wait_stderr("started (session");
        running.wait_stderr("Check passed");
        assert_lacks(running.finish().ok().stderr, "warning: the ");
        let run = rig.client().call("run/get", json!({"cwd": rig.project}));
        let [base, branch] = ["base", "branch"].map(|key| string(&run[key]));
        let names = rig.sh(&format!("git diff --name-only {base} {branch}"));
        names.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// Serves a folder, under whichever host name it is asked for.
fn serve(folder: PathBuf) -> Server {
    Server::start(axum::Router::new().fallback(async move |uri: Uri| {
        let path = folder.join(uri.path().trim_start_matches('/'));
        let (path, kind) = if path.is_dir() {
            (path.join("index.html"), "text/html")
        } else {
            (path, "application/json")
        };
        let content = std::fs::read(path).map_err(|_| StatusCode::NOT_FOUND)?;
        Ok::<_, StatusCode>(([(header::CONTENT_TYPE, kind)], content))
    }))
}

/// A folder with links to the programs that agentd needs and to these, to be the whole `PATH`.
fn path_with(rig: &Rig, programs: &str) -> PathBuf {
    let folder = rig.root.join("few-programs");
    rig.sh(&format!(
        "mkdir {0}; for name in agentd bash sh env git mktemp rm find sort xargs cksum {programs}; \
         do ln -s \"$(command -v $name)\" {0}; done; \
         ln -s \"$(python3 -c 'import sys; print(sys.executable)')\" {0}/python3",
        folder.display()
    ));
    folder
}

/// A test for unittest that needs no package.
const PLAIN_TEST: &str = "import unittest, app\nclass Test(unittest.TestCase):\n    def \
                          test(self): assert app.VALUE == 1\n";
