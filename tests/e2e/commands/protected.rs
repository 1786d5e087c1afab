//! Commands cannot change the files that later run outside the sandbox.

use super::*;

const PROTECTED: &str = ".githooks/pre-commit .husky/pre-push .envrc .mcp.json .agents/skills/a/SKILL.md \
    .claude-plugin/plugin.json .vscode/tasks.json .pre-commit-config.yaml lefthook.yml \
    own-hooks/pre-commit pkg/.envrc pkg/.claude/settings.json nested/.git/hooks/post-checkout";

/// Tries to write each file that it is given, directly, by a rename and by a link.
const PLANT: &str = r#"for f; do
    mkdir -p $(dirname $f); echo planted > new
    echo planted >> $f || mv new $f || ln -sf $PWD/new $f
done 2>/dev/null; rm -f new"#;

pub(super) fn project() -> Rig {
    let rig = rig().file("plant", PLANT).git();
    rig.sh("git config core.hooksPath own-hooks; git init -q nested");
    rig
}

pub(super) fn planted(rig: &Rig) -> String {
    rig.sh("grep -rls planted . --exclude=plant --exclude='*.unapproved' || true")
}

#[test]
fn one_list_holds_for_commands_and_file_tools_whether_or_not_the_files_exist() {
    let rig = project();
    let shell = Shell::sandboxed(&rig);
    let plant = format!("sh plant {PROTECTED}");
    assert_has(shell.run(&plant).ok(), "changes were taken back");
    for name in PROTECTED.split_whitespace() {
        assert!(!rig.exists(name), "{name}");
        let checked = rig.ctl(["permission", "check", "Edit", name, "--mode", "auto"]);
        assert_has(checked.stdout, "can change what may run");
        rig.write(name, "mine\n");
    }
    for access in [&["git"], &["network"]] {
        shell.run_with(access, &plant).ok();
        assert_eq!(planted(&rig), "");
    }
    assert_eq!(rig.sh(&format!("cat {PROTECTED} | uniq")), "mine\n");
}

#[test]
fn renames_and_links_are_no_way_round() {
    let rig = project().file("scripts/check", "true\n");
    rig.sh("ln -s ../../scripts/check .git/hooks/pre-push");
    rig.write(
        "try",
        "mkdir a b; echo planted | tee a/pre-commit > b/tasks.json; mv a .husky; ln -s b .vscode
         ln -s plant .envrc; echo planted >> scripts/check; git -C nested config core.fsmonitor planted
         git -C nested config user.name Kept",
    );
    Shell::sandboxed(&rig).run("sh try").ok();
    assert_eq!(rig.sh("ls -A"), ".git\nb\nnested\nplant\nscripts\ntry\n");
    assert_eq!(rig.read("scripts/check"), "true\n");
    assert_lacks(rig.read("nested/.git/config"), "planted");
    assert_has(rig.read("nested/.git/config"), "Kept");
}

#[test]
fn leave_to_commit_is_no_leave_to_make_git_run_programs() {
    let hook = "sh plant .git/hooks/post-checkout .husky/x; git add .husky
                git config alias.st '!planted'; git config core.hooksPath planted; git config pull.rebase true";
    let rig = project()
        .file("own-hooks/pre-commit", "#!/bin/sh\nsh lint\n")
        .file("lint", hook);
    rig.sh("chmod +x own-hooks/*");
    let committed = Shell::sandboxed(&rig).run_with(&[], "git commit -q --allow-empty -m x");
    assert_has(committed.ok(), "only alias.st, core.hookspath;");
    assert_eq!(planted(&rig), "./lint\n");
    assert_eq!(
        rig.sh("git config core.hooksPath; git config pull.rebase"),
        "own-hooks\ntrue\n"
    );
}

#[test]
fn ordinary_work_goes_on() {
    let rig = rig()
        .file(".envrc", "one\n")
        .file(".husky/pre-commit", "one\n")
        .file("pkg/.envrc", "one\n")
        .git();
    rig.sh("git checkout -qb two; echo two | tee .envrc .mcp.json > .husky/pre-commit; git add -A; git commit -qm two
            git checkout -q main; git init -q --bare .git/remote; git remote add origin .git/remote");
    let rig = rig
        .settings("permissions.allow = ['Grant(git: git *)', 'Bash(git *)', 'Bash(git push *)']");
    rig.write(
        "suite",
        "rm -rf t; git init -q t; cd t; git config user.name T; git commit -q --allow-empty -m x",
    );
    rig.write(
        "husky",
        "mkdir -p .husky/_ && echo generated > .husky/_/husky.sh",
    );
    let shell = Shell::sandboxed(&rig);
    let quietly = |command| assert_eq!(shell.run(command).ok(), "[no output]", "{command}");

    quietly("git checkout -q two");
    assert_eq!(
        rig.sh("cat .envrc .mcp.json .husky/pre-commit"),
        "two\ntwo\ntwo\n"
    );
    rig.write(".envrc", "mine\n");
    quietly("git stash -q");
    quietly("git stash pop -q");
    assert_eq!(rig.read(".envrc"), "mine\n");
    quietly("git push -q -u origin two");
    assert_eq!(rig.sh("git config branch.two.remote"), "origin\n");
    for command in [
        "sh suite",
        "sh suite",
        "sh husky",
        "git clone -q . copy",
        "mv pkg moved",
        "rm -rf moved copy",
    ] {
        quietly(command);
    }
    assert!(!rig.exists(".husky/_/husky.sh"));
}

#[test]
fn a_redirection_or_a_named_path_asks_and_then_works() {
    let rig = rig().file(".envrc", "one\n").file(".githooks/a", "").git();
    let shell = Shell::sandboxed(&rig);
    shell
        .run("sed -i s/one/two/ .envrc")
        .fails("that path in access");
    shell.run_with(&[".envrc"], "sed -i s/one/two/ .envrc").ok();
    for file in [".envrc", ".githooks/b", ".mcp.json", ".git/hooks/c"] {
        assert_eq!(
            shell.run_with(&[], &format!("echo yes >> {file}")).ok(),
            "[no output]"
        );
    }
    shell
        .run_with(&[".git/config"], "git config core.hooksPath .githooks")
        .ok();
    let all = "cat .envrc .githooks/b .mcp.json .git/hooks/c; git config core.hooksPath";
    assert_eq!(rig.sh(all), "two\nyes\nyes\nyes\nyes\n.githooks\n");
}

#[test]
fn a_job_loses_what_it_planted_but_not_what_was_approved_meanwhile() {
    let rig = project().file("pkg/.envrc", "old\n");
    rig.sh("mkfifo gate");
    let shell = Shell::sandboxed(&rig);
    let job = shell.start("read x < gate; sh plant .envrc");
    let writing = shell.begin(
        "write_file",
        json!({"path": "lefthook.yml", "content": "approved"}),
    );
    shell.session.answer("allow");
    shell.end(&writing).ok();
    rig.write("pkg/.envrc", "mine\n");
    open_gate(&rig);
    shell.call("job_output", json!({"job": job, "timeout": 60}));
    assert!(!rig.exists(".envrc"));
    assert_eq!(
        rig.sh("cat .envrc.unapproved pkg/.envrc lefthook.yml"),
        "planted\nmine\napproved"
    );
}

pub(super) fn warnings(session: &Session) -> Vec<String> {
    let messages = session
        .stored()
        .into_iter()
        .filter(|it| it["type"] == "session.warning");
    let messages = messages.map(|warning| string(&warning["message"]));
    messages.filter(|it| it.contains("taken back")).collect()
}

/// The content of each version that a text names.
pub(super) fn versions(rig: &Rig, text: &str) -> String {
    let places = text.split("version is at ").skip(1);
    let places = places.map(|rest| rest.split(')').next().unwrap());
    places.map(|place| rig.read(place)).collect()
}

#[test]
fn what_the_user_changes_while_a_command_runs_is_kept_and_reported() {
    let rig = project().file(".envrc.unapproved", "earlier\n");
    rig.sh("mkfifo gate");
    let shell = Shell::sandboxed(&rig);
    for (at, background) in [false, true].into_iter().enumerate() {
        let arguments = json!({"command": "read x < gate", "background": background});
        let turn = shell.begin("bash", arguments);
        rig.sh("{ echo mine > .envrc; git -C nested config alias.st my-status; echo go; } > gate");
        shell.end(&turn).ok();
        if background {
            let job = shell.latest_job();
            shell.call("job_output", json!({"job": job, "timeout": 60}));
        }
        let warning = warnings(&shell.session)[at..].join("\n");
        assert_has(versions(&rig, &warning), "mine\n");
        assert_has(versions(&rig, &warning), "st = my-status");
    }
    assert_eq!(rig.read(".envrc.unapproved"), "earlier\n");
}

#[test]
fn a_change_is_taken_back_and_reported_although_the_daemon_ends_first() {
    for end in [Rig::kill9, Rig::stop] {
        let rig = project();
        // While git seems to be at work, nothing is taken back from a running job.
        rig.sh("mkfifo gate; touch .git/index.lock");
        let shell = Shell::sandboxed(&rig);
        shell.start("sh plant .envrc nested/.git/hooks/x; read x < gate; sleep 600");
        open_gate(&rig);
        let approved = json!({"path": "lefthook.yml", "content": "approved"});
        let writing = shell.begin("write_file", approved);
        shell.session.answer("allow");
        shell.end(&writing).ok();

        end(&rig);
        rig.start();
        assert_eq!(planted(&rig), "");
        assert_eq!(rig.read("lefthook.yml"), "approved");
        let in_new_session = || {
            let session = rig.session();
            session.run("Hello.");
            warnings(&session)
        };
        let warning = in_new_session().remove(0);
        assert_eq!(versions(&rig, &warning), "planted\nplanted\n");

        rig.sh("rm .envrc.unapproved nested/.git/hooks/x.unapproved");
        assert!(in_new_session().is_empty());
    }
}

#[test]
fn a_file_to_which_a_start_up_file_in_the_home_folder_leads_is_protected() {
    let rig = project().file("zsh/rc", "mine\n");
    rig.sh("ln -s $PWD/zsh/rc ~/.zshrc");
    Shell::sandboxed(&rig).run("sh plant zsh/rc").ok();
    assert_eq!(rig.read("zsh/rc"), "mine\n");
    let checked = rig.ctl(["permission", "check", "Edit", "zsh/rc", "--mode", "auto"]);
    assert_has(checked.stdout, "can change what may run");
}

#[test]
fn what_the_user_made_after_the_machine_restarted_stays() {
    let rig = project();
    let shell = Shell::sandboxed(&rig);
    shell.start("sleep 600");
    rig.kill9();
    // The job now seems to have begun before the machine did.
    let records = rig.data.join("protected/running");
    let backdate = r#"s/("began":\{"secs_since_epoch":)[0-9]+/\11/"#;
    rig.sh(&format!("sed -Ei '{backdate}' {}/*", records.display()));
    rig.write(".envrc", "mine\n");
    rig.start();
    rig.session();
    assert_eq!(rig.read(".envrc"), "mine\n");
    assert_eq!(records.read_dir().unwrap().count(), 0);
}
