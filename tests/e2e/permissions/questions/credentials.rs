//! A command that needs the user's keys or logins asks once, for the access that it needs.

use std::path::Path;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;

use super::*;

const COMMIT: &str = "git commit -q --allow-empty -m Signed";

/// A project whose user has a scratch ssh key to sign with.
fn with_ssh_key() -> Rig {
    let rig = rig().git();
    rig.sh(
        "mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/scratch
         git config --global gpg.format ssh
         git config --global user.signingkey ~/.ssh/scratch.pub",
    );
    rig
}

fn signing_every_commit() -> Rig {
    let rig = with_ssh_key();
    rig.sh("git config --global commit.gpgsign true");
    rig
}

/// A project whose remote is a local repository behind a stand-in for ssh, which needs the key.
fn with_ssh_remote() -> Rig {
    let ssh = "test -s ~/.ssh/id || { echo 'Permission denied (publickey).' >&2; exit 255; }\n\
               for last; do :; done; exec sh -c \"$last\"";
    let rig = with_program(rig(), "ssh", ssh)
        .file("../home/.ssh/id", "key")
        .git();
    rig.sh(
        "git init -q --bare ../remote.git; git remote add origin example.com:$PWD/../remote.git",
    );
    rig
}

/// Runs a command in `auto` mode. Asserts that it asks once, says why, and succeeds.
#[track_caller]
fn assert_one_approval_suffices(rig: &Rig, command: &str, purpose: &str) {
    let played = play(rig, &rig.session_in("auto"), "allow", [bash(command)]).ok();
    let question = played.only_question();
    assert_eq!(question["access"], json!(["unconfined"]), "{command}");
    assert_has(&question["reason"], "outside the sandbox");
    assert_has(&question["reason"], purpose);
}

#[test]
fn a_commit_or_tag_is_signed_by_flag_or_by_setting() {
    let rig = with_ssh_key();
    let unsigned = play(&rig, &rig.session_in("auto"), "allow", [bash(COMMIT)]).ok();
    assert_eq!(unsigned.only_question()["access"], json!(["git"]));

    for (command, object) in [
        (format!("{COMMIT} -S"), "HEAD"),
        (COMMIT.replace("git", "git -c commit.gpgSign=true"), "HEAD"),
        ("git tag -s v1 -m One".to_owned(), "v1"),
    ] {
        assert_one_approval_suffices(&rig, &command, "signing key");
        assert_has(
            rig.sh(&format!("git cat-file -p {object}")),
            "SSH SIGNATURE",
        );
    }

    rig.sh("git config commit.gpgsign yes; git config tag.gpgsign true");
    assert_one_approval_suffices(&rig, COMMIT, "signing key");
    assert_one_approval_suffices(&rig, "git tag v2 -m Two", "signing key");
    let opted_out = check(&rig, "auto", "git commit --no-gpg-sign -m x", &json!([]));
    assert_eq!(opted_out["access"], json!(["git"]));
}

#[test]
fn a_commit_is_signed_with_gpg() {
    let rig = rig().git();
    rig.sh(
        "gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.com>' ed25519 sign
         git config commit.gpgsign true",
    );
    assert_one_approval_suffices(&rig, COMMIT, "signing key");
    assert_has(rig.sh("git cat-file -p HEAD"), "PGP SIGNATURE");
}

#[test]
fn only_the_signing_part_of_a_line_leaves_the_sandbox() {
    let rig = signing_every_commit().file("suite", "ls ~/.ssh || true");
    let line = bash(&format!("git add -A && {COMMIT} && sh suite"));
    let played = play(&rig, &rig.session_in("auto"), "allow", [line]).ok();
    assert_has(&played.only_question()["reason"], "`git commit");
    assert_lacks(played.turn.output(0), "scratch");
}

#[test]
fn a_session_may_sign_its_commits_unless_hooks_would_run_with_them() {
    let rig = signing_every_commit().file("a", "");
    let session = rig.session_in("auto");
    let work = [bash("git add a"), bash(COMMIT), bash(COMMIT)];
    let played = play(&rig, &session, "session", work).ok();
    let offer = &played.only_question()["forSession"];
    assert_has(&offer["label"], "outside the sandbox");

    let others = [
        bash("git commit --amend -m x"),
        bash_with("unconfined", "git add a"),
    ];
    assert_eq!(play(&rig, &session, "deny", others).asked.len(), 2);

    rig.sh("echo true > .git/hooks/pre-commit");
    let played = play(&rig, &session, "deny", [bash(COMMIT)]);
    assert_lacks(played.only_question(), "forSession");
}

#[test]
fn always_signs_again_but_not_in_a_repository_that_a_command_made() {
    let rig = signing_every_commit();
    let session = rig.session_in("auto");
    let commits = [bash(COMMIT), bash("git commit --allow-empty -m Two")];
    play(&rig, &session, "always", commits).ok().only_question();

    rig.sh("git init -q nested");
    let others = [
        bash("git commit -F ~/.ssh/scratch"),
        bash(&format!("cd nested && {COMMIT}")),
    ];
    let played = play(&rig, &session, "deny", others);
    assert_eq!(played.asked.len(), 2);
    assert_lacks(json!(played.asked), "Grant(");
}

#[test]
fn no_rule_lets_out_a_program_that_the_workspace_has_put_on_the_path() {
    let rig = signing_every_commit();
    let path = rig.sh("printf %s \"$PWD/.venv/bin:$PATH\"");
    let rig = rig.env("PATH", path).file(".venv/bin/python", "");
    for rules in [
        json!(["Git(signed)"]),
        json!(["Grant(unconfined: git commit *)"]),
    ] {
        let decision = |command: &str| check(&rig, "auto", command, &rules)["decision"].clone();
        let piped = format!("{COMMIT} | tail");
        assert_eq!(decision(&piped), "allow");
        for (name, command) in [("ssh-keygen", COMMIT), ("tail", &piped)] {
            let file = rig.path(".venv/bin").join(name);
            rig.write(&file, "");
            assert_eq!(decision(command), "ask", "{name} with {rules}");
            std::fs::remove_file(file).unwrap();
        }
    }
}

#[test]
fn a_message_in_the_sessions_tmp_reaches_a_command_outside_the_sandbox() {
    let rig = signing_every_commit();
    let file = format!(
        "{}.txt",
        Path::new("/tmp")
            .join(rig.root.file_name().unwrap())
            .display()
    );
    let calls = [
        bash(&format!("echo From a file > {file}")),
        bash(&format!("git commit --allow-empty -F {file}")),
    ];
    play(&rig, &rig.session_in("auto"), "allow", calls)
        .ok()
        .only_question();
    assert_eq!(rig.sh("git log -1 --format=%s"), "From a file\n");
}

#[test]
fn a_session_in_a_worktree_signs_too() {
    let rig = signing_every_commit();
    let session = rig.session_with(json!({"permissionMode": "auto", "worktree": true}));
    let line = format!(
        "cd {} && touch a && git add a && {COMMIT}",
        rig.project.display()
    );
    let calls = [bash(&line), bash(COMMIT), bash("git cat-file -p HEAD")];
    let played = play(&rig, &session, "session", calls).ok();
    played.only_question();
    assert_has(played.turn.output(2), "SSH SIGNATURE");
    assert_eq!(rig.sh("git log --format=%s"), "Start\n");
}

#[test]
fn no_rule_hook_or_check_takes_a_command_out_of_the_sandbox_by_itself() {
    let rig = signing_every_commit().settings("permissions.allow = ['Bash(git commit *)']");
    play(&rig, &rig.session_in("auto"), "deny", [bash(COMMIT)]).only_question();
    let denied = play(&rig, &rig.session_in("dontAsk"), "allow", [bash(COMMIT)]).unasked();
    assert_has(denied.turn.output(0), "outside the sandbox");

    let answer = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse",
                                               "permissionDecision": "allow"}});
    let hook = format!("echo '{answer}'");
    rig.configure(&format!(
        "[[hooks.PreToolUse]]\nhooks = [{{ command = {hook:?} }}]"
    ));
    let played = play(&rig, &rig.session_in("auto"), "deny", [bash(COMMIT)]).unasked();
    assert_has(played.turn.output(0), "signing key");
    assert_has(played.turn.output(0), "access: [\"unconfined\"]");

    rig.configure(&format!(
        "hooks.PreToolUse = []\nvalidate.command = '{COMMIT}'"
    ));
    let session = rig.session_in("auto");
    rig.model.play(vec![write("a"), say("done")]);
    let turn = session.run("go");
    assert_has(turn.output(1), "signing key");
    assert_eq!(rig.sh("git log --format=%s"), "Start\n");
}

#[test]
fn an_approval_does_not_grow_when_the_settings_change_during_the_wait() {
    let rig = with_ssh_key();
    rig.model.play(vec![bash(COMMIT), say("done")]);
    let session = rig.session_in("auto");
    let turn = session.prompt("go");
    let first = session.wait("approval.requested");
    rig.sh("git config commit.gpgsign true");
    rig.ctl(["approval", "allow", &string(&first["approvalId"])])
        .ok();
    assert_eq!(session.answer("allow")["access"], json!(["unconfined"]));
    assert_eq!(session.finish(&turn).tool(0)["status"], "ok");
}

#[test]
fn git_reaches_a_remote_over_ssh() {
    let rig = with_ssh_remote();
    let clone = format!(
        "git clone -q example.com:{}/remote.git copy",
        rig.root.display()
    );
    for command in ["git push -u origin main", "git fetch", "git pull", &clone] {
        assert_one_approval_suffices(&rig, command, "login");
    }
    assert_eq!(rig.sh("git -C copy log --format=%s"), "Start\n");
}

#[test]
fn an_ask_rule_also_says_that_the_command_leaves_the_sandbox() {
    let rig = with_ssh_remote().settings("permissions.ask = ['Bash(git push *)']");
    assert_one_approval_suffices(&rig, "git push origin main", "Bash(git push *)");
}

#[test]
fn git_logs_in_over_http_with_the_stored_password() {
    let rig = rig().git();
    rig.sh("git clone -q --bare . ../remote.git; git -C ../remote.git update-server-info");
    let remote = rig.root.join("remote.git");
    let serve = move |uri: Uri, headers: HeaderMap| {
        // This is `me:pass`.
        let login = headers.get("authorization");
        let response = if login.is_none_or(|login| login != "Basic bWU6cGFzcw==") {
            (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response()
        } else {
            let file = std::fs::read(remote.join(&uri.path()[1..]));
            file.map_err(|_| StatusCode::NOT_FOUND).into_response()
        };
        async { response }
    };
    let server = Server::start(axum::Router::new().fallback(serve));
    rig.sh(&format!("git remote add origin {}", server.url));

    // With no stored login, leaving the sandbox would not help.
    let without = check(&rig, "auto", "git fetch", &json!([]));
    assert_lacks(without, "unconfined");

    rig.sh("git config --global credential.helper store");
    rig.write(
        "../home/.git-credentials",
        server.url.replace("//", "//me:pass@") + "\n",
    );
    assert_one_approval_suffices(&rig, "git fetch", "login");
    assert_eq!(rig.sh("git log --format=%s origin/main"), "Start\n");

    // The repository could be public, so a rule that allowed the fetch in the sandbox still does.
    let allowed = check(&rig, "auto", "git fetch", &json!(["Bash(git fetch *)"]));
    assert_eq!(allowed["decision"], "allow");
    assert_lacks(allowed, "unconfined");

    // `git fetch --upload-pack=…` runs any program.
    let saved = &check(&rig, "auto", "git fetch origin", &json!([]))["always"];
    assert_has(saved, "Grant(unconfined: git fetch origin)");
}

#[test]
fn a_push_to_a_folder_asks_for_that_folder_and_stays_in_the_sandbox() {
    let rig = rig().git();
    rig.sh("git init -q --bare ../remote.git; git remote add origin ../remote.git");
    let push = bash("git push -q origin main");
    let played = play(&rig, &rig.session_in("auto"), "allow", [push]).ok();
    let access = &played.only_question()["access"];
    assert_has(access, &format!("write {}/remote.git", rig.root.display()));
    assert_lacks(access, "unconfined");
    assert_eq!(rig.sh("git -C ../remote.git log --format=%s"), "Start\n");
}

#[test]
fn gh_ssh_and_publishing_find_their_logins() {
    let mut rig = rig().file("../home/.config/gh/hosts.yml", "token");
    for name in ["gh", "ssh", "scp", "npm", "cargo", "twine"] {
        rig = with_program(rig, name, "test -s ~/.config/gh/hosts.yml");
    }
    for command in [
        "gh pr create --fill",
        "ssh example.com true",
        "scp a example.com:",
        "npm publish",
        "cargo publish -p core",
        "twine upload dist/a.whl",
    ] {
        assert_one_approval_suffices(&rig, command, "login");
    }
}

#[test]
fn gh_stays_in_the_sandbox_with_a_token_that_it_is_given() {
    let rig = rig().env("GH_TOKEN", "a-scratch-token");
    let access = || {
        let checked = rig.ctl(["permission", "check", "Bash", "gh pr list", "--json"]);
        checked.ok().json()["access"].take()
    };
    assert_has(access(), "unconfined");
    rig.ctl(["config", "set", "commands.keep_keys", "['GH_TOKEN']"])
        .ok();
    assert_eq!(access(), json!(["network"]));
}

#[test]
fn a_script_that_signs_is_pointed_to_the_right_access() {
    let rig = signing_every_commit().file("release", COMMIT);
    let script = bash_with("git", "sh release");
    let played = play(&rig, &rig.session_in("auto"), "allow", [script]);
    assert_has(played.turn.output(0), "access: [\"unconfined\"]");
}
