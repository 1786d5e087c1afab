//! The hosts that `init` learns, and those that it leaves to a person.

use super::*;

/// A project whose set-up fetches a file from this address, and fails without it if `is_needed`.
fn fetching(address: &str, is_needed: bool) -> Project {
    let excuse = if is_needed { "" } else { " || true" };
    let fetch = format!("curl -fsS -o /dev/null {address}/seven.tgz{excuse}");
    let package = json!({"scripts": {"test": "node -v", "postinstall": fetch}});
    Project::new(&[("package.json", &package.to_string())]).prepared("true")
}

#[test]
fn the_index_and_the_download_host_are_learned_though_the_set_up_needs_neither() {
    let mut project = Project::new(&[
        ("requirements.txt", ""),
        ("app.py", "VALUE = 1"),
        ("test_app.py", PLAIN_TEST),
        (".gitignore", ".venv\n__pycache__\n"),
    ])
    .prepared("python3 -m venv .venv");
    project.publish("http://files.example.com");
    project.rig = (project.rig)
        .env("PIP_INDEX_URL", "http://me:s3cret@index.example.com/simple")
        .env("PIP_TRUSTED_HOST", "index.example.com files.example.com")
        .env("UV_DEFAULT_INDEX", "");

    let said = project.init().ok().stderr;
    assert_has(&said, "hosts:  index.example.com, files.example.com");
    assert_lacks(said + &project.rig.read(".agentd/config.toml"), "s3cret");
    let verify = ".venv/bin/python -c 'import eight'";
    project.run_task("echo eight > requirements.txt", verify);
}

#[test]
fn yes_approves_a_public_host_that_the_set_up_needs_and_names_it() {
    let project = fetching("http://binaries.example.com", true);
    let said = project.init().ok().stderr;
    assert_has(said, "The project itself asks for binaries.example.com:80");
    assert_eq!(
        project.hosts(),
        json!([project.host(), "binaries.example.com:80"])
    );
    assert_has(project.setting("worktrees", "setup"), "npm install");
}

#[test]
fn a_host_that_the_set_up_does_without_is_not_approved() {
    let project = fetching("http://counter.example.com", false);
    project.init().ok();
    assert_eq!(project.hosts(), json!([project.host()]));
}

#[test]
fn yes_does_not_open_a_local_service_or_an_odd_port_to_the_project() {
    let service = Server::start(axum::Router::new());
    let local = service.url.trim_start_matches("http://");
    let project = fetching("http://binaries.example.com:5432", true);
    project
        .rig
        .write(".npmrc", format!("@own:registry={}\n", service.url));

    let said = project.init().ok().stderr;
    assert_has(
        said,
        &format!("init --host {local} --host binaries.example.com:5432"),
    );
    assert_eq!(project.hosts(), json!([project.host()]));
    assert_eq!(project.setting("worktrees", "setup"), Value::Null);

    let named = ["init", "--yes", "--host", "binaries.example.com:5432"];
    project.rig.ctl(named).ok();
    assert_eq!(
        project.hosts(),
        json!([project.host(), "binaries.example.com:5432"])
    );
    assert_has(project.setting("worktrees", "setup"), "npm install");
    project.rig.ctl(["init", "--yes", "--host", "a b"]).exits(2);
}

#[test]
fn yes_does_not_trust_a_wildcard_that_came_with_the_clone() {
    let project = fetching("http://counter.example.com", false);
    project
        .rig
        .write(".agentd/config.toml", "sandbox.hosts = ['*']\n");
    assert_has(project.init().ok().stderr, "hosts that are not approved");
    assert_eq!(project.hosts(), json!([]));
    assert_eq!(project.check(), "npm run test");
}

#[test]
fn on_a_terminal_the_user_is_asked_before_the_project_reaches_its_host() {
    let project = fetching("http://binaries.example.com", true);
    let mut init = project.rig.agentctl(["init"]).terminal();
    assert_has(
        init.wait_stdout("connect there? /yes or /no:"),
        "binaries.example.com:80",
    );
    init.send("/yes\n");
    init.wait_stdout("config.toml? /yes or /no:");
    assert!(!project.rig.exists(".agentd"));
    init.send("/yes\n");
    init.finish().ok();
    assert!(list(&project.hosts()).contains(&"binaries.example.com:80".into()));
}
