//! Protected files stay protected while things change: during a job, and between commands.

use super::protected::{planted, project, versions, warnings};
use super::*;

#[test]
fn what_a_job_plants_is_taken_back_while_it_runs() {
    let rig = project().file(".envrc", "mine\n");
    rig.sh("mkfifo gate");
    let shell = Shell::sandboxed(&rig);
    // This one is a job only because its shell leaves it behind.
    shell
        .run(
            "(read x < gate; sh plant .envrc .husky/x a/b/.envrc nested/.git/hooks/x; sleep 600) &",
        )
        .ok();
    // What the user deletes can have no mount.
    rig.sh("rm .envrc");
    let records = rig.data.join("protected/running");
    let lifted = format!("grep -rl Lifted {} || true", records.display());
    eventually("the file is compared", || !rig.sh(&lifted).is_empty());
    open_gate(&rig);

    let kept = || versions(&rig, &warnings(&shell.session).join("\n"));
    eventually("all is taken back", || kept() == "planted\n".repeat(4));
    assert_eq!(planted(&rig), "");
    let jobs = shell.session.call("job/list", json!({}));
    assert_eq!(jobs["jobs"][0]["status"], "running");
}

#[test]
fn what_the_user_creates_while_a_job_sleeps_stays() {
    let rig = project().file("pkg/.envrc", "old\n");
    rig.sh("mkfifo gate later");
    let shell = Shell::sandboxed(&rig);
    // A rename takes no write, and the job is asleep again before the next check.
    shell.start("read x < gate; echo planted > a; read x < later; mv a .mcp.json; sleep 600");
    let patch = "*** Begin Patch\n*** Delete File: pkg/.envrc\n*** End Patch";
    let deleting = shell.begin("apply_patch", json!({"input": patch}));
    shell.session.answer("allow");
    shell.end(&deleting).ok();

    // Nothing announces that the job has been seen asleep, so each try has a folder of its own.
    let records = rig.data.join("protected/running");
    let excused = format!("grep -rh Excused {} || true", records.display());
    let mut tries = 0;
    let file = loop {
        tries += 1;
        let file = format!("try{tries}/.envrc");
        rig.write(&file, "mine\n");
        let is_excused = || rig.sh(&excused).contains(&file);
        eventually("it is judged", || is_excused() || !rig.exists(&file));
        if is_excused() {
            break file;
        }
        assert!(tries < 5, "the job was never seen asleep");
    };

    open_gate(&rig);
    eventually("it is written", || rig.exists("a"));
    rig.sh("echo go > later");
    eventually("it is taken back", || rig.exists(".mcp.json.unapproved"));
    rig.kill9();
    rig.start();
    rig.session();
    assert_eq!(rig.read(&file), "mine\n");
    for gone in [".mcp.json", "pkg/.envrc", ".agentd"] {
        assert!(!rig.exists(gone), "{gone}");
    }
}

#[test]
fn a_job_that_keeps_planting_is_stopped() {
    let rig = project();
    let shell = Shell::sandboxed(&rig);
    rig.write("again", "while :; do sh plant .envrc; sleep 0.2; done");
    let job = shell.start("sh again");
    shell.call("job_output", json!({"job": job, "timeout": 60}));
    let mut events = shell.session.stored().into_iter();
    let end = events.find(|it| it["type"] == "job.finished").unwrap();
    assert_has(&end["output"], "protected files kept changing");
    assert_eq!(planted(&rig), "");
}

#[test]
fn a_file_that_the_user_saves_during_a_command_stays_read_only_or_hidden() {
    let rig = project()
        .settings("permissions.deny = ['Read(notes)']")
        .file(".envrc", "old\n")
        .file(".vscode/tasks.json", "old\n")
        .file("notes", "old\n")
        .file(
            "try",
            "read x < gate
             for f in .envrc .vscode/tasks.json notes; do
                 until grep -qF \"$PWD/$f \" /proc/self/mountinfo; do sleep 0.01; done
             done
             sh plant .envrc .vscode/tasks.json; cat notes > seen",
        );
    rig.sh("mkfifo gate");
    let shell = Shell::sandboxed(&rig);
    for background in [false, true] {
        let turn = shell.begin(
            "bash",
            json!({"command": "sh try", "background": background}),
        );
        // Editors either rename a new file over the old one, or first rename the old one away.
        rig.sh("{
            for f in .envrc notes; do echo mine > saved; mv saved $f; done
            python3 -c \"import os; f = '.vscode/tasks.json'; os.rename(f, f + '~'); print('mine', file=open(f, 'w'))\"
            echo go
        } > gate");
        shell.end(&turn);
        if background {
            let job = shell.latest_job();
            shell.call("job_output", json!({"job": job, "timeout": 60}));
        }
        assert_eq!(rig.sh("cat .envrc .vscode/tasks.json seen"), "mine\nmine\n");
    }
    assert_eq!(warnings(&shell.session), Vec::<String>::new());
}

/// Each row is a command that prepares a folder, and the file that the next command plants there.
#[test]
fn a_search_that_is_not_repeated_misses_nothing() {
    let rows = [
        ("mkdir -p a/b/c", "a/b/c/.envrc"),
        ("mv a d && mkdir -p a/b/c", "a/b/c/.envrc"),
        ("true", "d/b/.vscode/tasks.json"),
        (
            "mkdir -p d/target/x && touch d/target/CACHEDIR.TAG",
            "d/.envrc",
        ),
        ("rm d/target/CACHEDIR.TAG", "d/target/x/.envrc"),
        ("mkdir d/.git", "d/.husky/x"),
        ("git init -q d", "d/.git/hooks/x"),
    ];
    let rig = project();
    let shell = Shell::sandboxed(&rig);
    for (prepare, file) in rows {
        rig.write("prepare", prepare);
        shell.run("sh prepare").ok();
        assert_has(shell.run(&format!("sh plant {file}")).ok(), "taken back");
        assert!(!rig.exists(file), "{file}");
    }
    // Nor is the user's new file taken for the next command's.
    rig.write("a/b/.envrc", "mine\n");
    assert_eq!(shell.run("touch a/b/.envrc").ok(), "[no output]");
}

#[test]
fn placeholders_last_for_a_turn_and_are_not_in_the_way_of_git() {
    let rig = rig()
        .settings("permissions.allow = ['Grant(git: git *)', 'Bash(git *)']")
        .file("a", "")
        .git();
    let gate = Gate::new();
    rig.model.play([
        bash("touch b"),
        after(&gate).bash("git stash -u -q"),
        bash("touch c"),
        say("done"),
    ]);
    let session = rig.session_in("auto");
    let turn = session.prompt("Go.");
    gate.reached();
    assert!(rig.exists(".agentd"));
    gate.open();
    assert_eq!(session.finish(&turn).output(1), "[no output]");
    eventually("they are gone", || rig.sh("ls -A") == ".git\na\nc\n");
}

#[test]
fn placeholders_do_not_outlast_a_crash_between_commands() {
    let rig = rig();
    let gate = Gate::new();
    rig.model.play([bash("touch b"), after(&gate).bash("true")]);
    rig.session_in("auto").prompt("Go.");
    gate.reached();
    rig.kill9();
    assert!(rig.exists(".agentd"));
    rig.model.play(script(|_| say("done")));
    rig.start();
    eventually("they are gone", || rig.sh("ls -A") == "b\n");
}

#[test]
fn versions_expire_after_30_days() {
    let rig = project();
    let shell = Shell::sandboxed(&rig);
    let folder = rig.data.join("protected/unapproved");
    let plant = |text: &str| {
        rig.write("write", format!("echo {text} > .envrc"));
        let note = shell.run("sh write").ok().to_owned();
        assert_eq!(versions(&rig, &note), format!("{text}\n"));
    };
    let age = |days: u32| {
        rig.sh(&format!(
            "touch -d '{days} days ago' {}/*",
            folder.display()
        ))
    };
    let kept = || rig.sh(&format!("cat {}/*/.envrc* | sort", folder.display()));

    plant("one");
    age(29);
    plant("two");
    assert_eq!(kept(), "one\ntwo\n");
    age(31);
    plant("two");
    assert_eq!(kept(), "two\n");
}
