//! What a sandboxed command can and cannot reach.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;

use super::*;

/// A command that succeeds if it can connect to the listener.
pub(super) fn connect_tcp(listener: &TcpListener) -> String {
    format!(
        "echo hello > /dev/tcp/127.0.0.1/{}",
        listener.local_addr().unwrap().port()
    )
}

pub(super) fn connect_unix(socket: &Path) -> String {
    format!(
        "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or die qq(no connection: $!)' {}",
        socket.display()
    )
}

pub(super) fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

#[test]
fn only_the_workspace_is_writable() {
    let rig = rig().file("../outside/kept", "old").file("sub/x", "");
    let shell = Shell::sandboxed(&rig);
    shell
        .run("echo a > new && mkdir d && mv new sub/ && ln sub/new d/link && echo > /dev/null")
        .ok();
    assert_eq!(rig.read("d/link"), "a\n");
    assert_eq!(shell.run("cat ../outside/kept").ok(), "old");
    for command in [
        "touch ../outside/new",
        "echo > ../outside/kept",
        "rm ../outside/kept",
        "chmod 0 ../outside/kept",
        "touch ~/new",
        "ln -s ../outside out; touch out/new",
    ] {
        assert_has(
            shell.run(command).fails("Read-only file system"),
            "that folder in access",
        );
    }
    assert_eq!(rig.sh("ls ../outside; cat ../outside/kept"), "kept\nold");
}

#[test]
fn a_workspace_outside_the_temporary_folders_is_confined_alike() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (project, socket) = (folder.path().join("a, b:c"), folder.path().join("s"));
    let rig = rig().file(project.join("x"), "");
    rig.program("git")
        .args(["init", "-q"])
        .cwd(&project)
        .run()
        .ok();
    let _host = UnixListener::bind(&socket).unwrap();
    let shell = Shell {
        rig: &rig,
        session: rig.session_with(json!({"permissionMode": "auto", "cwd": project})),
    };
    shell.run("touch made").ok();
    shell.run("touch ../made").fails("Read-only file system");
    shell.run(&connect_unix(&socket)).fails("no connection");
    assert!(project.join("made").exists());
}

#[test]
fn the_temporary_folder_belongs_to_the_session() {
    let rig = rig();
    let (one, other) = (Shell::sandboxed(&rig), Shell::sandboxed(&rig));
    let file = format!("{}.scratch", rig.root.display());
    let name = Path::new(&file).file_name().unwrap().to_str().unwrap();
    one.run(&format!(
        "echo mine > /tmp/{name}; mktemp; echo > /dev/shm/{name}"
    ))
    .ok();
    assert_eq!(one.run(&format!("cat $TMPDIR/{name}")).ok(), "mine\n");
    other.run(&format!("cat /tmp/{name}")).fails("No such file");
    assert!(!Path::new("/tmp").join(name).exists() && !Path::new("/dev/shm").join(name).exists());
}

#[test]
fn the_repository_and_settings_are_read_only() {
    let rig = rig()
        .file(".agentd/notes", "")
        .file(".claude/notes", "")
        .git()
        .file("new", "");
    let shell = Shell::sandboxed(&rig);
    assert_eq!(
        shell
            .run("git status --short && git log --format=%s && git diff")
            .ok(),
        "?? new\nStart\n"
    );
    rig.write(
        "try",
        "for f; do touch $f/x || mv $f moved || rm -r $f; done",
    );
    shell
        .run("sh try .git .agentd .claude")
        .fails("Read-only file system");
    assert_eq!(
        rig.sh("ls .agentd .claude; git status --short"),
        ".agentd:\nnotes\n\n.claude:\nnotes\n?? new\n?? try\n"
    );
    rig.write("save", "git add new");
    shell.run("sh save").fails(r#"access: ["git"]"#);
}

#[test]
fn settings_folders_cannot_be_created_and_leave_no_trace() {
    let rig = rig().file("try", "mkdir -p $1 && echo > $1/settings.json");
    let shell = Shell::sandboxed(&rig);
    rig.sh("mkfifo gate");
    let job = shell.start("read x < gate; sh try .agentd");
    shell.run("sh try .claude").fails("Read-only file system");
    open_gate(&rig);
    shell.call("job_output", json!({"job": job, "timeout": 60}));
    assert_has(
        rig.ctl(["job", "logs", &job]).ok().stdout,
        "Read-only file system",
    );
    eventually("the stand-ins are gone", || {
        rig.sh("ls -A") == "gate\ntry\n"
    });
}

#[test]
fn a_worktree_in_the_daemons_folder_is_a_workspace() {
    let rig = rig()
        .file("a", "1")
        .file("save", "git commit -qam Change")
        .git();
    let worktree = rig.data.join("worktrees/p/one");
    rig.sh(&format!(
        "git worktree add -q -b one {0} && git worktree add -q -b two {0}/../two",
        worktree.display()
    ));
    let shell = Shell {
        rig: &rig,
        session: rig.session_with(json!({"permissionMode": "auto", "cwd": worktree})),
    };
    assert_eq!(
        shell
            .run("echo 2 > a; git status --short; sh -c 'ls $0' ..")
            .ok(),
        " M a\none\n"
    );
    rig.write(worktree.join("try"), "echo > .git");
    shell.run("sh try").fails("Read-only file system");
    shell.run("sh save").fails(r#"access: ["git"]"#);
    shell.run_with(&["git"], "sh save").ok();
    assert_eq!(rig.sh("git show one:a; cat a"), "2\n1");
}

#[test]
fn credentials_and_the_daemon_are_hidden() {
    let rig = rig()
        .file("../home/.ssh/id", "SECRET")
        .file("../home/.netrc", "SECRET")
        .file("../home/.editorconfig", "plain");
    let rig = rig
        .file("../home/.npmrc", "//host/:_authToken=SECRET")
        .file("../home/.cargo/credentials.toml", "SECRET");
    let shell = Shell::sandboxed(&rig);
    rig.write(
        "look",
        "grep -r SECRET ~; ls $AGENTD_HOME ~/.ssh /run; cat ~/.editorconfig",
    );
    let outcome = shell.run("sh look");
    assert_has(outcome.ok(), "plain");
    for hidden in ["SECRET", "agentd.db", "config.toml", "agentd.sock", "lock"] {
        assert_lacks(outcome.text(), hidden);
    }
    shell
        .run(&connect_unix(&rig.socket()))
        .fails("no connection");
    rig.write(
        "look",
        format!("cat /proc/{0}/environ || ls /proc/{0}/root/", rig.pid()),
    );
    shell.run("sh look").fails("Permission denied");
}

#[test]
fn a_home_folder_as_workspace_keeps_its_secrets() {
    let rig = rig()
        .file("../home/.config/gh/hosts.yml", "SECRET")
        .file("../home/try", "mv .config moved; grep -r SECRET .c* m*");
    let shell = Shell {
        rig: &rig,
        session: rig.session_with(json!({"permissionMode": "auto", "cwd": rig.home})),
    };
    assert_lacks(shell.run_with(&[], "sh try").fails("busy"), "SECRET");
    shell.run_with(&[], "sh -c 'echo > $0/mine' .config").ok();
}

#[test]
fn what_read_rules_deny_is_hidden() {
    let rig = rig()
        .file(".env", "SECRET")
        .file("private/key", "SECRET")
        .file("notes/a", "SECRET")
        .file("look", "cat .env private/key notes/a");
    let rig = rig.settings(
        "permissions.deny = ['Read(.env)', 'Read(private/**)']\nsandbox.hidden = ['notes']",
    );
    assert_lacks(
        Shell::sandboxed(&rig)
            .run("sh look")
            .fails("Permission denied"),
        "SECRET",
    );
}

#[test]
fn the_hosts_listeners_are_out_of_reach() {
    let rig = rig();
    let (tcp, socket) = (listener(), rig.home.join("host.sock"));
    let _unix = UnixListener::bind(&socket).unwrap();
    let (plain, sandboxed) = (Shell::plain(&rig), Shell::sandboxed(&rig));
    rig.write("tcp", connect_tcp(&tcp));
    plain.run("bash tcp").ok();
    plain.run(&connect_unix(&socket)).ok();
    assert_has(
        sandboxed.run("bash tcp").fails("Connection refused"),
        r#"access: ["network"]"#,
    );
    sandboxed.run(&connect_unix(&socket)).fails("no connection");
}

#[test]
fn a_sessions_commands_share_one_loopback() {
    let server = "$s = IO::Socket::INET->new(LocalAddr => '127.0.0.1:8123', Listen => 5) or die;
                  $u = IO::Socket::UNIX->new(Local => '/tmp/own.sock', Listen => 5) or die;
                  syswrite STDOUT, qq(listening\\n); print {$s->accept} qq(hello\\n); sleep 300";
    let rig = rig()
        .file("server.pl", server)
        .file("get", "head -1 < /dev/tcp/127.0.0.1/8123");
    let (shell, other) = (Shell::sandboxed(&rig), Shell::sandboxed(&rig));
    let job = shell.start("perl -MIO::Socket server.pl");
    assert_has(
        shell
            .call("job_output", json!({"job": job, "wait_for": "listening"}))
            .ok(),
        "listening",
    );
    other.run("bash get").fails("Connection refused");
    assert_eq!(shell.run("bash get").ok(), "hello\n");
    shell.run(&connect_unix(Path::new("/tmp/own.sock"))).ok();
}

#[test]
fn a_command_has_no_privileges_but_can_have_a_terminal() {
    let rig = rig();
    let shell = Shell::sandboxed(&rig);
    let status = shell.run("grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status");
    assert_eq!(
        status.ok(),
        "CapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n"
    );
    assert_eq!(shell.run("id -u").ok(), rig.sh("id -u"));
    assert_eq!(
        shell
            .run("python3 -c 'import os; print(os.ttyname(os.openpty()[1]))'")
            .ok(),
        "/dev/pts/0\n"
    );
}

#[test]
fn deleting_the_cache_folder_does_no_harm() {
    let rig = rig().file("../home/.npm/x", "");
    let shell = Shell::sandboxed(&rig);
    shell.run("mktemp && touch ~/.npm/y").ok();
    rig.sh("chmod -R u+rwx $AGENTD_HOME/cache/t*; rm -r $AGENTD_HOME/cache/t*");
    shell.run("mktemp && touch ~/.npm/y").ok();
}
