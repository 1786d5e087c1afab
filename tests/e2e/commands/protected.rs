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

fn project() -> Rig {
    let rig = rig().file("plant", PLANT).git();
    rig.sh("git config core.hooksPath own-hooks; git init -q nested");
    rig
}

fn planted(rig: &Rig) -> String {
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
    assert_has(committed.ok(), "alias.st, core.hookspath is as it was");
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
