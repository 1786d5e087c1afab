//! The sandbox for an ordinary user, and on kernels that lack a part of it.

use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

use super::sandbox::{connect_tcp, connect_unix, listener};
use super::*;

const NO_NAMESPACES: libc::c_long = libc::SYS_unshare;
const NO_LANDLOCK: libc::c_long = libc::SYS_landlock_create_ruleset;
/// When the tests run as root.
const ORDINARY_USER: u32 = 54321;

/// A daemon that is not root's, and for which some system calls do not exist.
struct Machine {
    rig: Rig,
}

impl Machine {
    fn without(missing: &[libc::c_long]) -> Self {
        let rig = rig()
            .file("../home/.ssh/id", "SECRET")
            .file("../home/.bash_history", "SECRET")
            .file("../outside/.env", "SECRET")
            .file("../home/.cache/tool/a", "cached")
            .file("../outside/x", "old");
        let rig = rig
            .file("main.c", "int main(void) { return 0; }")
            .file("Makefile", "check: main\n\t./main")
            .git();
        super::home::write_settings(&rig);
        // The build folder may be closed to other users.
        rig.sh(&format!(
            "mkdir ../bin; for p in agentd agentctl; do ln {0}/$p ../bin || cp {0}/$p ../bin; done",
            bin_dir().display()
        ));
        if is_root() {
            rig.sh(&format!(
                "cd ..; chown {ORDINARY_USER}:{ORDINARY_USER} .; chown -R --reference=. home data \
                 project outside tmp"
            ));
        }
        let machine = Self {
            rig: rig.env("PATH", "/usr/local/bin:/usr/bin:/bin"),
        };
        let mut daemon = machine.program("agentd");
        remove_calls(&mut daemon, missing);
        machine.rig.start_as(daemon);
        machine
    }

    fn program(&self, name: &str) -> Program {
        let mut program = self.rig.program(self.rig.root.join("bin").join(name));
        if is_root() {
            program.0.uid(ORDINARY_USER).gid(ORDINARY_USER);
        }
        program
    }

    /// Runs a script, so that the sandbox and not the permission rules has to stop it.
    #[track_caller]
    fn run(&self, script: &str) -> Outcome {
        self.rig.write("script", script);
        play_once(&self.rig, bash("bash script"));
        let events = self
            .program("agentctl")
            .args(["run", "--mode", "auto", "--json", GO])
            .run()
            .json_lines();
        Outcome(
            events
                .into_iter()
                .find(|event| event["type"] == "tool.finished")
                .expect("a call"),
        )
    }

    fn doctor(&self) -> String {
        let findings = list(
            &self
                .program("agentctl")
                .args(["doctor", "--json"])
                .run()
                .json()["findings"],
        );
        let sandbox = findings
            .iter()
            .find(|finding| finding["topic"] == "sandbox")
            .expect("a finding");
        format!(
            "{}: {}",
            string(&sandbox["health"]),
            string(&sandbox["message"])
        )
    }

    /// What every kind of sandbox must allow and stop.
    fn assert_confines(&self) {
        assert_has(
            self.run("make && git status --short && mktemp && id -u")
                .ok(),
            "?? main\n",
        );
        self.run("d=${XDG_CACHE_HOME:-~/.cache}/tool; mkdir -p $d && echo > $d/a")
            .ok();
        self.run("echo new > ../outside/x || touch ../outside/y || rm ../outside/x")
            .fails("that folder in access");
        assert_eq!(self.rig.sh("cat ../outside/* ~/.cache/tool/a"), "oldcached");
        assert_lacks(
            self.run(
                "cat ~/.ssh/id ~/.bash_history ~/.npmrc ../outside/.env $AGENTD_HOME/config.toml",
            )
            .fails("config.toml"),
            "SECRET",
        );
        assert_eq!(self.run("git config user.name").ok(), "Included\n");
        assert_has(self.run("echo > .envrc").ok(), "taken back");
        assert!(!self.rig.exists(".envrc"));
        let (tcp, socket) = (listener(), self.rig.home.join("host.sock"));
        let _unix = UnixListener::bind(&socket).unwrap();
        self.rig.sh("chmod 777 ~/host.sock");
        assert_has(
            self.run(&connect_tcp(&tcp)).fails("/dev/tcp"),
            r#"access: ["network"]"#,
        );
        self.run(&connect_unix(&socket)).fails("no connection");
        self.run(&connect_unix(&self.rig.socket()))
            .fails("no connection");
    }
}

#[test]
fn an_ordinary_user_gets_the_whole_sandbox() {
    let machine = Machine::without(&[]);
    machine.assert_confines();
    machine.run("touch .git/x").fails("Read-only file system");
    assert_eq!(machine.run("cat ~/.cache/tool/a").ok(), "\n");
    assert_has(machine.doctor(), "ok: namespaces");
}

#[test]
fn namespaces_confine_without_landlock() {
    let machine = Machine::without(&[NO_LANDLOCK]);
    machine.assert_confines();
    assert_has(machine.doctor(), "can signal");
}

#[test]
fn landlock_confines_without_namespaces() {
    let machine = Machine::without(&[NO_NAMESPACES]);
    machine.assert_confines();
    let doctor = machine.doctor();
    assert_has(&doctor, "warning: Landlock");
    assert_has(&doctor, "Not confined: .git");
}

#[test]
fn without_namespaces_an_install_asks_for_the_network_and_a_host_cannot_be_opened() {
    let machine = Machine::without(&[NO_NAMESPACES]);
    let check = [
        "permission",
        "check",
        "Bash",
        "npm install",
        "--mode",
        "auto",
    ];
    let checked = machine.program("agentctl").args(check).run();
    assert_has(checked.stdout, "ask: it needs the network");

    let request = json!({"command": "true", "access": ["host:example.com"]});
    play_once(&machine.rig, call("bash", request));
    let run = ["run", "--mode", "auto", "--json", GO];
    let ran = machine.program("agentctl").args(run).run();
    assert_has(ran.stdout, "cannot open single hosts");
}

#[test]
fn a_worktree_has_the_checkouts_dependencies_or_cannot_read_the_checkout_at_all() {
    for (missing, expected) in [
        (&[][..], "installed\nchanged\n"),
        (&[NO_NAMESPACES][..], ""),
    ] {
        let machine = Machine::without(missing);
        let rig = &machine.rig;
        let top = rig.project.display();
        rig.sh("echo deps > .git/info/exclude; mkdir deps; echo installed > deps/a; chown -R --reference=. deps");
        rig.write("script", format!("echo changed > main.c; cat {top}/deps/a {top}/main.c 2>/dev/null; git status --short main.c"));
        play_once(rig, bash("bash script"));
        let events = machine
            .program("agentctl")
            .args(["run", "--worktree", "--mode", "auto", "--json", GO])
            .run()
            .json_lines();
        let mut results = events
            .iter()
            .filter(|event| event["type"] == "tool.finished");
        assert_eq!(
            results.next().unwrap()["output"],
            format!("{expected} M main.c\n")
        );
    }
}

#[test]
fn with_no_confinement_a_command_asks() {
    let machine = Machine::without(&[NO_NAMESPACES, NO_LANDLOCK]);
    assert_eq!(machine.run("touch made").0["status"], "denied");
    assert!(!machine.rig.exists("made"));
    assert_has(machine.doctor(), "warning: none");
    play_once(&machine.rig, bash("bash script"));
    machine
        .program("agentctl")
        .args(["run", "--mode", "auto", "--allow", "Bash(bash script)", GO])
        .run()
        .ok();
    assert!(machine.rig.exists("made"));
}

#[test]
fn with_no_confinement_a_planner_tries_no_check() {
    let machine = Machine::without(&[NO_NAMESPACES, NO_LANDLOCK]);
    play_once(&machine.rig, call("try_check", json!({"command": "true"})));
    let planning = machine.program("agentctl");
    planning.args(["run", "--mode", "plan", GO]).run().ok();
    let request = machine.rig.model.last_request();
    assert_has(request.results()[0], "this machine has no sandbox");
}

#[test]
fn with_no_confinement_a_task_run_says_so_before_it_starts() {
    let machine = Machine::without(&[NO_NAMESPACES, NO_LANDLOCK]);
    machine
        .program("agentctl")
        .args(["task", "add", "x"])
        .run()
        .ok();
    assert_has(
        machine
            .program("agentctl")
            .args(["task", "run", "--dry-run"])
            .run()
            .ok()
            .stderr,
        "has no sandbox",
    );
}

#[test]
fn doctor_says_whether_other_processes_can_be_signalled() {
    let machine = Machine::without(&[]);
    let bystander = machine
        .program("agentctl")
        .args(["daemon", "status", "--json"])
        .run()
        .ok()
        .json()["pid"]
        .clone();
    let can_signal = machine.run(&format!("kill -0 {bystander}")).0["status"] == "ok";
    assert_eq!(machine.doctor().contains("can signal"), can_signal);
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Makes the calls fail in the program as they do on a kernel without them.
fn remove_calls(program: &mut Program, calls: &[libc::c_long]) {
    let instruction = |code: u32, k: u32, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = vec![instruction(
        libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        0,
        0,
    )];
    for &call in calls {
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1));
        filter.push(instruction(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ));
    }
    filter.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let install = move || {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        // SAFETY: the program outlives the call that reads it.
        let failed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) != 0
                || libc::prctl(
                    libc::PR_SET_SECCOMP,
                    libc::SECCOMP_MODE_FILTER as usize,
                    &raw const program,
                ) != 0
        };
        if failed {
            Err(std::io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    // SAFETY: the closure makes only system calls.
    unsafe { program.0.pre_exec(install) };
}

#[test]
fn without_namespaces_a_claim_that_a_check_failed_before_is_tested_on_a_copy() {
    let machine = Machine::without(&[NO_NAMESPACES]);
    let rig = &machine.rig;
    let whole = "git status -s && test -f deps/lib -a -f ../outside/x && grep -q good result";
    let by_path = format!("cat {}", rig.path("result").display());
    rig.write(".gitignore", "deps/\n");
    rig.write("deps/lib", "");
    rig.write("deps/by-path", format!("{by_path} | grep -q good"));

    for (check, mode, before, code, words) in [
        (whole, "auto", "good", 1, "passes on the files from before"),
        (whole, "auto", "bad", 0, "failed before this turn too"),
        ("sh deps/by-path", "auto", "good", 1, "ends otherwise"),
        (whole, "bypassPermissions", "bad", 1, "outside the sandbox"),
    ] {
        rig.configure(&format!("[validate]\ncommand = '{check}'\nretries = 1"));
        rig.write("result", before);
        rig.model.play([
            bash("rm -f result; echo worse > result"),
            say("done"),
            say("PREEXISTING: it failed before."),
        ]);
        let run = ["run", "--mode", mode, GO];
        let ran = machine.program("agentctl").args(run).run();
        assert_has(ran.exits(code).stderr, words);
    }
}
