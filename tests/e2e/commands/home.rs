//! What a command sees of the home folder, and of the folders beside its project.

use super::*;

/// Files that no build needs, from the home folder.
const PRIVATE: &str = ".bash_history .zshrc .my.cnf .config/hub .gemini/oauth_creds.json \
    .claude/projects/p/chat.jsonl .local/share/fish/fish_history .local/share/some-app/data \
    .local/state/some-app/data .cache/mozilla/page .cache/some-app/token .cargo/credentials.toml \
    .m2/settings-security.xml .gradle/daemon/9/daemon.log .fly/auth.json other/.env \
    other/deep/er/id_rsa other/secrets/db";

/// Files that a build needs, from the home folder.
const NEEDED: &str = ".cache/some-app/data .cargo/registry/crate .local/share/uv/python/version \
    .m2/repository/jar .rustup/toolchains/stable .tool-versions other/rules.mk other/.env.example";

fn with_files(names: &str, text: &str, rig: Rig) -> Rig {
    for name in names.split_whitespace() {
        rig.write(rig.home.join(name), format!("{text} {name}\n"));
    }
    rig
}

fn shell_in<'a>(rig: &'a Rig, folder: &str) -> Shell<'a> {
    let cwd = rig.home.join(folder);
    rig.write(cwd.join("look"), "grep -rsh -e SECRET -e needed ~; true");
    let session = rig.session_with(json!({"permissionMode": "auto", "cwd": cwd}));
    Shell { rig, session }
}

fn with_path(rig: Rig, folders: &[&str]) -> Rig {
    let mut path = format!("{}:/usr/bin:/bin", bin_dir().display());
    for folder in folders {
        path = format!("{}:{path}", rig.home.join(folder).display());
    }
    rig.env("PATH", path)
}

#[test]
fn commands_and_searches_see_what_a_build_needs_wherever_the_project_lies() {
    let rig = with_files(PRIVATE, "SECRET", with_files(NEEDED, "needed", rig()));
    let rig = with_files("Documents/tax notes.txt", "personal", rig);
    let rig = with_path(rig, &[".fly/bin"]).file("../home/.fly/bin/fly", "");
    let is_leaked = |text: &str| {
        text.lines()
            .any(|line| line.contains("SECRET ") && !line.contains("grep"))
    };

    rig.configure("permissions.allow = ['Bash(sh look)']");
    for project in ["app", ""] {
        let shell = shell_in(&rig, project);
        let search = json!({"pattern": "SECRET|needed", "path": "~"});
        let by_command = shell.run("sh look");
        let by_tool = shell.call("grep", search);
        for seen in [by_command.ok(), by_tool.ok()] {
            assert!(!is_leaked(seen), "in ~/{project}: {seen}");
            for name in NEEDED.split_whitespace() {
                assert_has(seen, &format!("needed {name}"));
            }
        }
    }
    shell_in(&rig, "app")
        .run("sh -c 'cat ~/Documents/tax || cat ~/notes.txt'")
        .fails("No such file");

    // Beside a project in a folder of settings lie other programs' settings.
    let shell = shell_in(&rig, ".config/editor");
    assert!(!is_leaked(shell.run("sh look").ok()));
}

#[test]
fn a_secret_that_appears_beside_the_project_is_hidden_from_the_next_command() {
    let rig = rig()
        .file("../home/src/lib/a/code", "needed\n")
        .file("../home/elsewhere/x", "SECRET\n");
    let shell = shell_in(&rig, "src/app");
    assert_eq!(shell.run("cat ../lib/a/code").ok(), "needed\n");
    rig.write("../home/src/lib/a/.env", "SECRET\n");
    rig.write(
        "../home/src/lib/.git/config",
        "url = https://SECRET@h.example/needed\n",
    );
    let seen = shell.run("cat ../lib/a/.env ../lib/.git/config ~/elsewhere/x");
    assert_lacks(seen.fails("https://h.example/needed"), "SECRET");
    assert_has(
        seen.text(),
        r#"sandbox.readable = ["~/src/lib/a/.env", "~/src/lib/.git/config", "~/elsewhere/x"]"#,
    );

    assert_eq!(
        shell.run_with(&["~/elsewhere/x"], "cat ~/elsewhere/x").ok(),
        "SECRET\n"
    );
    rig.configure(
        "sandbox.readable = ['~/src/lib/a/.env']\npermissions.allow = ['Read(~/elsewhere/**)']",
    );
    shell.run("cat ../lib/a/.env ~/elsewhere/x").ok();
}

#[test]
fn a_command_that_the_user_approves_sees_the_file_that_it_names() {
    let rig = rig()
        .file("../home/notes/a", "named\n")
        .file("../home/notes/b", "other\n");
    let shell = Shell {
        rig: &rig,
        session: rig.session_in("default"),
    };
    assert_eq!(shell.run_with(&[], "cat ~/notes/a").ok(), "named\n");
    rig.write("script", "cat ~/notes/b");
    shell.run_with(&[], "sh script").fails("sandbox.readable");
}

#[test]
fn a_program_comes_with_its_installation() {
    let rig = with_path(
        rig(),
        &[
            ".manager/shims",
            ".local/bin",
            "../project/.venv/bin",
            "../project/own/bin",
        ],
    );
    let rig = rig.file("../home/.private/key", "SECRET");
    let kit = rig.home.join("opt/kit");
    let rig = rig.env("KIT_HOME", kit);
    rig.sh(r#"cd ~; make() { mkdir -p $(dirname $1); printf '#!/bin/sh\n%s\n' "$2" > $1; chmod +x $1; }
        make .manager/shims/shimmed 'exec ~/.manager/versions/1/run'; make .manager/versions/1/run 'echo 1'
        make .apps/v2/bin/linked 'cat ~/.apps/v2/lib/data'; make .apps/v2/lib/data 2
        mkdir -p .local/bin; ln -s v2 .apps/current; ln -s ../../.apps/current/bin/linked .local/bin
        make opt/kit/bin/kit 'echo 3'
        make .pythons/3/bin/python3 'echo 4'
        cd ../project; mkdir -p .venv/bin; ln -s ~/.pythons/3/bin/python3 .venv/bin/python
        echo "home = $HOME/.pythons/3/bin" > .venv/pyvenv.cfg"#);
    let shell = Shell::sandboxed(&rig);
    let all = "shimmed && linked | tail -1 && $KIT_HOME/bin/kit && .venv/bin/python";
    assert_eq!(shell.run(all).ok(), "1\n2\n3\n4\n");

    // What a command can write does not decide what the next one sees.
    rig.write("point", "mkdir own; ln -s ~/.private own/bin; ln -s ~/.private/key .venv/bin/x; echo \"home = $HOME/.private\" > .venv/pyvenv.cfg");
    shell.run("sh point").ok();
    shell.run("cat ~/.private/key").fails("No such file");
}

/// Settings with a mirror and a login each, and git's in the places where people keep them.
pub(super) fn write_settings(rig: &Rig) {
    for (name, text) in [
        (
            ".npmrc",
            "registry=https://mirror.example/\n//mirror.example/:_authToken=SECRET\n",
        ),
        (
            ".config/pip/pip.conf",
            "[global]\nindex-url = https://me:SECRET@mirror.example/\n",
        ),
        (
            ".m2/settings.xml",
            "<settings><servers>SECRET</servers><url>https://mirror.example/</url></settings>",
        ),
        (
            ".gradle/gradle.properties",
            "repository=https://mirror.example/\nnexus=SECRET\n",
        ),
        (
            ".dotfiles/gitconfig",
            "[include]\npath = ~/.gitconfig.local\n[core]\nexcludesFile = ~/.ignored\n",
        ),
        (
            ".gitconfig.local",
            "[user]\nname = Included\nemail = a@example.com\n[github]\ntoken = SECRET\n",
        ),
        (".ignored", "*.scratch\n"),
    ] {
        rig.write(rig.home.join(name), text);
    }
    rig.sh("ln -sf .dotfiles/gitconfig ~/.gitconfig");
}

#[test]
fn settings_are_shown_without_their_logins() {
    let rig = rig().git();
    write_settings(&rig);
    let shell = Shell::sandboxed(&rig);
    let seen =
        shell.run("cat ~/.npmrc ~/.config/pip/pip.conf ~/.m2/*.xml ~/.gradle/*; git config -l");
    assert_lacks(seen.ok(), "SECRET");
    assert_eq!(seen.text().matches("https://mirror.example/").count(), 4);
    assert_has(seen.text(), "user.name=Included");
    assert_eq!(
        shell.run("touch a.scratch; git status --short").ok(),
        "[no output]"
    );
}

#[test]
fn dotfiles_are_hidden_where_they_really_lie() {
    let private =
        "setup/zsh/exports setup/rc .dotfiles/netrc dotfiles/aws/credentials other/my.cnf";
    let needed = "setup/bin/tool .dotfiles/bin/tool other/rules.mk";
    let rig = with_files(private, "SECRET", with_files(needed, "needed", rig()));
    let rig = with_path(rig, &["setup/bin", ".dotfiles/bin"]);
    rig.sh("cd ~; git init -q setup; ln -s setup/rc .zshrc; ln -s other/my.cnf .my.cnf");
    let seen = shell_in(&rig, "app").run("sh look");
    for name in private.split_whitespace() {
        assert_lacks(seen.ok(), name);
    }
    for name in needed.split_whitespace() {
        assert_has(seen.ok(), name);
    }
}

#[test]
fn a_folder_beside_the_project_with_too_many_secrets_shows_only_its_toolchains() {
    let rig = with_path(rig(), &["../big/kit/bin"]);
    rig.sh("mkdir -p ../big/kit/bin ../small; cd ../big
            for n in $(seq 300); do echo SECRET > $n.env; done
            echo SECRET > kit/.env; echo needed | tee kit/bin/tool > ../small/code");
    rig.write(
        "look",
        "grep -rsh -e SECRET -e needed ../big ../small; true",
    );
    assert_eq!(
        Shell::sandboxed(&rig).run("sh look").ok(),
        "needed\nneeded\n"
    );
}
