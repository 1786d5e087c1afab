//! Undo tells a session's changes from those of the user and of other sessions, across crashes too.

use super::*;

/// A script whose text does not show to the daemon what it writes. It writes `$1`, and then goes on
/// until the file `../go` exists.
const SCRIPT: &str = "echo script > $1; echo written; until test -e ../go; do sleep 0.02; done";

fn changed(session: &Session) -> Vec<String> {
    let changes = list(&session.call("session/diff", json!({}))["changes"]);
    changes.iter().map(|it| string(&it["path"])).collect()
}

#[test]
fn edits_between_calls_and_during_a_command_that_cannot_make_them_are_kept() {
    let gate = Gate::new();
    let rig = Rig::new([
        bash("echo shared | xargs sed -i s/one/ONE/"),
        after(&gate).bash("cat ../pipe > copy"),
        edit("shared", "three", "THREE"),
        say("done"),
    ])
    .file("shared", "one\ntwo\nthree\nfour\nfive\n");
    rig.sh("mkfifo ../pipe");
    let session = rig.session();
    let turn = session.prompt("go");
    gate.reached();
    rig.sh("sed -i s/five/mine/ shared; echo mine > thinking");
    gate.open();
    // Opening the pipe waits until the command runs.
    rig.sh("exec 3> ../pipe; echo mine > during; echo copied >&3");
    session.finish(&turn).ok();

    assert_eq!(changed(&session), ["copy", "shared"]);
    assert_lacks(rig.ctl(["diff"]).ok().stdout, "+mine");
    rig.ctl(["session", "rewind"]).ok();
    assert_eq!(
        rig.sh("test ! -e copy && cat shared thinking during"),
        "one\ntwo\nthree\nfour\nmine\nmine\nmine\n"
    );
}

#[test]
fn a_source_that_the_user_saves_during_a_test_run_or_a_plain_edit_is_kept() {
    let rig = rig()
        .file("f", "0")
        .file("Makefile", "test:\n\tcat ../pipe > report\n");
    rig.sh("mkfifo ../pipe");
    let session = rig.session();
    for (command, status) in [
        ("export A=1; sed -i s/0/1/ f; chmod +x f; cat ../pipe", 0),
        ("sed -i s/0/1/ f && make test | tail", 1),
    ] {
        rig.write("app.py", "old");
        rig.model.play([bash(command), say("done")]);
        let turn = session.prompt("go");
        rig.sh("exec 3> ../pipe; echo mine > app.py");
        session.finish(&turn).ok();
        let undone = rig.ctl(["undo"]).exits(status);
        assert_eq!(undone.stderr.contains("them: app.py\n"), status == 1);
        assert_eq!(rig.sh("test ! -e report && cat f app.py"), "0mine\n");
    }
}

#[test]
fn what_the_user_saves_during_a_script_is_kept_or_can_be_had_back() {
    // The script writes one file at its start and one at its end. In between it only prints.
    let script = "echo script > early; sleep 1; echo busy; cat pipe; echo busy; sleep 1
                  echo script > late";
    let rig = Rig::new([bash("sh script"), say("done")])
        .file("script", script)
        .file("notes", "old")
        .file("draft", "old")
        .file(".envrc", "old");
    rig.sh("mkfifo pipe");
    let session = rig.session_in("auto");
    let turn_id = session.prompt("go");
    // An empty file takes no write, so nothing tells who made it.
    rig.sh("exec 3> pipe; echo mine > notes; echo mine > new; : > .envrc; : > draft");
    session.finish(&turn_id).ok();
    rig.sh("rm pipe");

    let undone = rig.ctl(["undo"]).exits(1);
    assert_has(&undone.stderr, "them: .envrc, new, notes\n");
    assert_has(
        &undone.stdout,
        "M draft +1 -0  (not changed by a file tool)",
    );
    assert_has(&undone.stderr, "undo --redo --only");
    assert_eq!(
        rig.sh("cat notes new draft; ls"),
        "mine\nmine\nolddraft\nnew\nnotes\nscript\n"
    );

    // Neither a later undo nor a later edit stands in the way.
    turn(&rig, &session, [edit("notes", "mine", "agent")]);
    rig.ctl(["undo"]).ok();
    rig.write("draft", "later");
    let only = ["undo", "--redo", "--only", "draft"];
    assert_has(rig.ctl(only).exits(1).stderr, "move them out of the way");
    rig.sh("mv draft aside");
    rig.ctl(only).ok();
    assert_eq!(rig.sh("cat draft notes; test ! -e early"), "mine\n");
    let unknown = rig.ctl(["undo", "--redo", "--only", "script"]);
    assert_has(unknown.exits(1).stderr, "no undo of this session");
}

#[test]
fn what_a_scripts_orphan_writes_is_the_scripts() {
    let script = "sh -c '(sleep 0.5; echo new > orphans) &'; sleep 1
                  until test -s orphans; do sleep 0.1; done";
    let rig = Rig::new([bash("sh script"), say("done")]).file("script", script);
    rig.session_in("auto").run("go").ok();
    rig.ctl(["undo"]).ok();
    assert!(!rig.exists("orphans"));
}

#[test]
fn what_another_session_does_during_a_command_is_not_the_commands() {
    let rig = Rig::new(by_prompt([
        ("FIRST", vec![bash("sh script first"), say("done")]),
        (
            "SECOND",
            vec![
                write("tool", "second"),
                bash("echo second > named"),
                bash("echo unclear | xargs touch"),
                say("done"),
            ],
        ),
    ]))
    .file("script", SCRIPT);
    let first = rig.session();
    let turn = first.prompt("FIRST");
    first.wait("tool.output");
    let second = rig.session();
    second.run("SECOND").ok();
    rig.write("../go", "");
    first.finish(&turn).ok();

    assert_eq!(changed(&first), ["first"]);
    assert_eq!(changed(&second), ["named", "tool"]);
    let undone = rig.ctl(["undo", "--session", &first.id]).exits(1);
    assert_has(undone.stderr, "may have changed them: unclear\n");
    assert_eq!(rig.sh("ls"), "named\nscript\ntool\nunclear\n");
    rig.ctl(["undo", "--force", "--session", &second.id]).ok();
    assert_eq!(rig.sh("ls"), "script\n");
}

#[test]
fn a_jobs_changes_after_its_turn_count_as_far_as_they_can_be_told_from_the_users() {
    let rig = rig().file("script", SCRIPT).file("f", "0");
    let session = rig.session();
    let job = json!({"command": "sh script /dev/null; echo late > late", "background": true});
    let started = turn(&rig, &session, [edit("f", "0", "1"), call("bash", job)]);
    rig.model.play([say("noted")]);
    rig.write("mine", "user");
    rig.write("../go", "");
    session.wait("job.finished");
    session.wait("turn.finished");

    assert_eq!(changed(&session), ["f", "late"]);
    let turn = string(&started.finished["turnId"]);
    assert_has(rig.ctl(["undo", &turn]).exits(1).stderr, "them: mine\n");
    assert_eq!(rig.sh("cat f; ls"), "0f\nmine\nscript\n");
}

#[test]
fn what_a_hook_makes_of_the_turns_files_is_the_turns() {
    let rig = rig().file("f", "0").settings(
        "hooks.PostToolUse = [{ hooks = [{ command = 'echo formatted >> f' }] }]\n\
         hooks.Stop = [{ hooks = [{ command = 'echo sorted >> f' }] }]\n",
    );
    turn(&rig, &rig.session(), [edit("f", "0", "1")]);
    assert_eq!(rig.read("f"), "1formatted\nsorted\n");
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read("f"), "0");
}

#[test]
fn a_crash_in_a_command_or_at_a_question_keeps_the_turns_changes_apart() {
    let calls = [bash("sh script agent"), bash("rm script"), say("done")];
    let rig = Rig::new(by_step(calls))
        .file("script", SCRIPT)
        .settings("permissions.ask = ['Bash(rm *)']");
    rig.write("../go", "");
    let session = rig.session_in("auto");
    let turn = session.prompt("go");
    let request = session.wait("approval.requested");
    rig.kill9();
    rig.write("mine", "user");
    rig.start();
    let session = rig.attach(&session.id);
    let answer = json!({"approvalId": request["approvalId"], "decision": "deny"});
    session.client.call("approval/answer", answer);
    session.finish(&turn).ok();
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.sh("rm ../go; ls"), "mine\nscript\n");

    rig.model
        .play(by_step([bash("sh script agent"), say("done")]));
    let session = rig.session();
    let turn = session.prompt("go");
    session.wait("tool.output");
    rig.kill9();
    let killed = std::time::Instant::now();
    eventually("the daemon to be long gone", || {
        killed.elapsed().as_millis() > 400
    });
    rig.write("later", "user");
    rig.start();
    rig.attach(&session.id).finish(&turn).ok();
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "them: later\n");
    assert_eq!(rig.sh("ls"), "later\nmine\nscript\n");
}

#[test]
fn an_undo_that_was_cut_off_from_its_event_is_logged_once_after_a_restart() {
    let rig = rig().file("f", "0");
    let session = rig.session();
    turn(&rig, &session, [edit("f", "0", "1")]);
    // Each trigger stops the undo where a crash could: before its event, and after it.
    let faults = [
        ("agentd.db", "INSERT ON events"),
        ("checkpoints.db", "UPDATE OF undone_by ON checkpoints"),
    ];
    for (round, (database, when)) in faults.into_iter().enumerate() {
        let run = |statement: &str| {
            let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute(sys.argv[2])";
            let path = rig.data.join(database);
            rig.sh(&format!(
                "python3 -c '{script}' {} '{statement}'",
                path.display()
            ));
        };
        run(&format!(
            "CREATE TRIGGER fault BEFORE {when} BEGIN SELECT RAISE(ABORT, \"fault\"); END"
        ));
        rig.ctl(["undo"]).exits(1);
        assert_eq!(rig.read("f"), "0");
        rig.kill9();
        run("DROP TRIGGER fault");
        rig.start();

        let session = rig.attach(&session.id);
        let listed = session.call("checkpoint/list", json!({}));
        assert_eq!(listed["checkpoints"][0]["status"], "undone");
        let is_undo = |event: &Value| event["type"] == "files.restored" && event["redo"] != true;
        let undos = session.stored().into_iter().filter(is_undo).count();
        assert_eq!(undos, round + 1);
        rig.ctl(["undo", "--redo"]).ok();
        assert_eq!(rig.read("f"), "1");
    }
}
