//! Showing, undoing and redoing what turns did.

use super::*;

/// Every name, mode, link and content in the project.
fn picture(rig: &Rig) -> String {
    rig.sh(
        "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | LC_ALL=C \
         sort",
    )
}

fn id(turn: &Turn) -> String {
    string(&turn.finished["turnId"])
}

#[test]
fn undo_and_redo_cover_every_kind_of_change_in_a_plain_folder_and_in_git() {
    let project = || {
        rig()
            .file("edited", "a\r\n")
            .file("gone", b"\0\xff")
            .file("dir/x", "x")
            .file("run.sh", "")
            .file("file", "f")
    };
    for rig in [project(), project().git()] {
        let history = || {
            if rig.exists(".git") {
                rig.sh("find .git -type f -exec cksum {} +")
            } else {
                String::new()
            }
        };
        let (before, history_before) = (picture(&rig), history());
        let commands = r#"rm gone file; mv dir moved; ln -s moved dir; mkdir -p file/in empty; echo y > file/in/y
                          chmod +x run.sh; echo odd > "$(printf 'new\nline \377')""#;
        let session = rig.session();
        let turn = turn(
            &rig,
            &session,
            [
                edit("edited", "a", "b"),
                write("new/deep/n", "n"),
                bash(commands),
            ],
        );
        assert_eq!(turn.all("checkpoint.created")[0]["count"], 10);
        let after = rig.sh("find . -name .git -prune -o -printf '%p %y %m %l %s\\n' | cksum");
        rig.ctl(["undo"]).ok();
        assert_eq!(picture(&rig), before);
        rig.ctl(["undo", "--redo"]).ok();
        assert_eq!(
            rig.sh("find . -name .git -prune -o -printf '%p %y %m %l %s\\n' | cksum"),
            after
        );
        assert_eq!(
            [rig.read("edited"), rig.read("file/in/y")],
            ["b\r\n", "y\n"]
        );
        assert_eq!(history(), history_before);
    }
}

#[test]
fn undo_stops_at_a_later_change_and_leaves_other_work_alone() {
    let rig = rig().file("a", "1\n").file("b", "1\n");
    let session = rig.session();
    turn(
        &rig,
        &session,
        [edit("a", "1", "agent"), write("made", "agent\n")],
    );
    rig.sh("echo user >> a; echo user >> b; echo user > c");
    let as_left = picture(&rig);
    let refusal = session
        .client
        .refused("session/undo", json!({"sessionId": session.id}));
    assert_eq!(refusal["code"], 1002);
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "have changed since: a.");
    let preview = rig.ctl(["undo", "--preview"]).ok();
    assert_has(&preview.stdout, "-agent\n-user\n+1\n");
    assert_has(&preview.stderr, "it would stop");
    assert_eq!(picture(&rig), as_left);

    rig.ctl(["undo", "--keep", "a"]).ok();
    assert_eq!(
        [rig.read("a"), rig.read("b"), rig.read("c")],
        ["agent\nuser\n", "1\nuser\n", "user\n"]
    );
    assert!(!rig.exists("made"));
    rig.ctl(["undo", "--redo"]).ok();
    rig.ctl(["undo", "--force"]).ok();
    assert_eq!(rig.read("a"), "1\n");
    rig.ctl(["undo", "--redo"]).ok();
    assert_eq!(
        picture(&rig),
        as_left,
        "a redo brings back what --force overwrote"
    );
}

#[test]
fn a_running_turn_has_a_diff_and_changes_that_no_file_tool_made_are_listed() {
    let gate = Gate::new();
    let calls = [
        edit("tool", "1", "2"),
        edit("both", "1", "2"),
        bash("echo 2 > shell"),
        after(&gate).say("done"),
    ];
    let rig = Rig::new(calls).file("tool", "1").file("both", "1");
    let session = rig.session();
    let turn = session.prompt("go");
    gate.reached();
    rig.sh("echo user > user; echo user >> both");
    assert_eq!(
        list(&session.call("session/diff", json!({}))["changes"]).len(),
        3,
        "a running turn has a diff"
    );
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "a turn is running");
    gate.open();
    session.finish(&turn).ok();
    assert_eq!(
        session.call("session/undo", json!({"preview": true}))["diff"]["notByTools"],
        json!(["shell"])
    );
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "changed since: both.");
    let printed = rig.ctl(["undo", "--keep", "both"]).ok().stdout;
    assert_has(&printed, "D shell +0 -1  (not changed by a file tool)\n");
    assert_has(&printed, "M tool +1 -1\n");
}

#[test]
fn undo_walks_back_turn_by_turn_and_the_model_is_told() {
    let rig = rig().file("f", "0");
    let session = rig.session();
    let first = turn(&rig, &session, [edit("f", "0", "1")]);
    turn(&rig, &session, [edit("f", "1", "2")]);
    assert!(
        turn(&rig, &session, [bash("cat f")])
            .all("checkpoint.created")
            .is_empty()
    );
    for expected in ["1", "0"] {
        session.call("session/undo", json!({}));
        assert_eq!(rig.read("f"), expected);
    }
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "left to undo");
    let last = session.stored().pop().unwrap();
    assert_eq!(
        (&last["type"], &last["turnIds"]),
        (&json!("files.restored"), &json!([id(&first)]))
    );
    turn(&rig, &session, []);
    assert_has(
        rig.model.last_request().news(),
        &rig.path("f").display().to_string(),
    );
}

#[test]
fn checkpoints_can_be_listed_shown_and_restored() {
    let rig = rig().file("f", "0\n");
    let session = rig.session();
    let turns = [write("f", "1\n"), write("g", "g\n"), write("f", "3\n")]
        .map(|call| id(&turn(&rig, &session, [call])));
    let page = session.call("checkpoint/list", json!({"limit": 2}));
    let rest = session.call("checkpoint/list", json!({"cursor": page["nextCursor"]}));
    assert_eq!(
        [
            &page["checkpoints"][0]["turnId"],
            &rest["checkpoints"][0]["turnId"]
        ],
        [&turns[2], &turns[0]]
    );
    let shown = rig.ctl(["checkpoint", "show", &turns[0][..8]]).ok().stdout;
    assert_has(&shown, "make the change\n");
    assert_has(&shown, "-0\n+1\n");
    assert_has(
        rig.ctl(["checkpoint", "show", "zz"]).exits(2).stderr,
        "no turn zz",
    );

    rig.ctl(["checkpoint", "restore", &turns[1]]).ok();
    assert_eq!((rig.read("f").as_str(), rig.exists("g")), ("1\n", false));
    let listed = rig.ctl(["checkpoint", "list"]).ok().stdout;
    assert_eq!(
        (
            listed.matches("undone").count(),
            listed.matches("applied").count()
        ),
        (2, 1),
        "{listed}"
    );
    assert_eq!(
        rig.ctl(["undo", "--redo", "--json"]).ok().json()["turnIds"],
        json!(turns[1..])
    );
    rig.ctl(["undo", &turns[1]]).ok();
    assert_eq!((rig.read("f").as_str(), rig.exists("g")), ("3\n", false));
}

#[test]
fn a_restore_stops_at_a_change_made_between_its_turns() {
    let rig = rig().file("f", "0\n");
    let session = rig.session();
    let first = turn(&rig, &session, [bash("echo 1 >> f")]);
    rig.sh("echo user >> f");
    turn(&rig, &session, [bash("echo 2 >> f")]);
    assert_has(
        rig.ctl(["checkpoint", "restore", &id(&first)])
            .exits(1)
            .stderr,
        "have changed since: f.",
    );
    assert_eq!(rig.read("f"), "0\n1\nuser\n2\n");
}

#[test]
fn diff_is_a_patch_in_a_pipe_and_coloured_on_a_terminal() {
    let rig = rig()
        .file("f", "0\n")
        .file("crlf", "a\r\n")
        .file("old", "x\n")
        .git();
    let session = rig.session();
    turn(
        &rig,
        &session,
        [write("f", "1\n"), edit("crlf", "a", "b"), bash("rm old")],
    );
    turn(
        &rig,
        &session,
        [write("f", "2\n"), write("new file", "\x1b[2Jn")],
    );
    assert_eq!(
        rig.ctl(["diff", "--last", "--stat"]).ok().stdout,
        "M f +1 -1\nA new file +1 -0\n"
    );
    let coloured = rig.agentctl(["diff"]).terminal().finish().stdout;
    assert_has(&coloured, "\x1b[31m-0");
    assert_lacks(&coloured, "\x1b[2J");
    rig.write("../all.patch", rig.ctl(["diff"]).ok().stdout);
    assert_eq!(
        rig.sh("git apply -R ../all.patch && git status --porcelain")
            .trim(),
        ""
    );
}

#[test]
fn a_crash_in_mid_turn_loses_no_part_of_the_checkpoint() {
    let gate = Gate::new();
    let rig = Rig::new(by_step([
        bash("echo 1 > a"),
        after(&gate).bash("echo 1 > b"),
        say("done"),
    ]))
    .file("a", "0");
    let session = rig.session();
    let turn = session.prompt("go");
    gate.reached();
    rig.restart();
    gate.open();
    rig.attach(&session.id).finish(&turn).ok();
    rig.restart();
    rig.ctl(["undo"]).ok();
    assert_eq!((rig.read("a").as_str(), rig.exists("b")), ("0", false));
}

#[test]
fn undo_never_writes_through_a_folder_that_has_become_a_link() {
    let rig = rig().file("dir/f", "0").file("../elsewhere/other", "");
    turn(&rig, &rig.session(), [bash("rm dir/f")]);
    rig.sh("rmdir dir && ln -s ../elsewhere dir");
    assert_has(
        rig.ctl(["undo", "--force"]).exits(1).stderr,
        "in the way): dir/f",
    );
    assert!(!rig.exists("../elsewhere/f"));
}

#[test]
fn a_new_folder_stays_while_it_holds_the_users_files() {
    let rig = rig();
    turn(&rig, &rig.session(), [write("new/agent", "a")]);
    rig.write("new/user", "u");
    rig.ctl(["undo"]).ok();
    assert_eq!(
        (rig.exists("new/agent"), rig.exists("new/user")),
        (false, true)
    );
}

#[test]
fn undo_stops_when_another_branch_is_checked_out() {
    let rig = rig().file("f", "0").git();
    turn(
        &rig,
        &rig.session(),
        [bash("git switch -qc work"), edit("f", "0", "1")],
    );
    rig.sh("git commit -qam Work");
    for (elsewhere, content) in [
        ("main", "0"),
        ("--detach work", "1"),
        ("-c other work", "1"),
    ] {
        rig.sh(&format!("git switch -q {elsewhere}"));
        assert_has(
            rig.ctl(["undo"]).exits(1).stderr,
            "the turn was on the branch work",
        );
        assert_eq!(rig.read("f"), content);
    }
    rig.ctl(["undo", "--force"]).ok();
    assert_eq!(rig.read("f"), "0");
    rig.sh("git switch -q work");
    assert_has(
        rig.ctl(["undo", "--redo"]).exits(1).stderr,
        "the undo was on the branch other",
    );
    rig.sh("git switch -q other");
    rig.ctl(["undo", "--redo"]).ok();
    rig.sh("git switch -q work");
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read("f"), "0");
}

#[test]
fn the_branch_of_a_reftable_repository_is_known_too() {
    let rig = rig().file("f", "0");
    let refusal = rig.sh("git init -q -b work --ref-format=reftable || echo old");
    if !refusal.is_empty() {
        return eprintln!("this git has no reftable format");
    }
    turn(&rig, &rig.session(), [edit("f", "0", "1")]);
    rig.sh("git switch -qc other");
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "on the branch work");
}

#[test]
fn a_restore_of_several_turns_stops_when_an_earlier_one_was_on_another_branch() {
    let rig = rig().file("f", "0").file("g", "0").git();
    let session = rig.session();
    turn(
        &rig,
        &session,
        [bash("git switch -qc work"), edit("f", "0", "1")],
    );
    let first = string(&session.stored().last().unwrap()["turnId"]);
    rig.sh("git commit -qam Work && git switch -q main");
    turn(&rig, &session, [edit("g", "0", "1")]);
    assert_has(
        rig.ctl(["checkpoint", "restore", &first]).exits(1).stderr,
        "the turn was on the branch work",
    );
    assert_eq!(rig.read("g"), "1");
}

#[test]
fn what_others_change_during_the_second_of_two_questions_is_not_the_turns() {
    let reads = call("read_file", json!({"path": "a"})).call("read_file", json!({"path": "b"}));
    let rig = Rig::new([edit("f", "0", "1"), reads, say("done")])
        .file("f", "0")
        .file("a", "")
        .file("b", "");
    let rig = rig.settings("permissions.ask = ['Read(a)', 'Read(b)']");
    let session = rig.session_in("acceptEdits");
    let turn = session.prompt("go");
    let requests = [(); 2].map(|()| session.wait("approval.requested"));
    let allow = |request: &Value| {
        session.client.call(
            "approval/answer",
            json!({"approvalId": request["approvalId"], "decision": "allow"}),
        )
    };
    allow(&requests[0]);
    session.wait("tool.finished");
    rig.write("mine", "user");
    allow(&requests[1]);
    session.finish(&turn).ok();
    rig.ctl(["undo"]).ok();
    assert_eq!((rig.read("f").as_str(), rig.exists("mine")), ("0", true));
}

#[test]
fn what_others_change_while_a_turn_waits_for_an_answer_is_not_the_turns() {
    for (decision, count) in [("allow", 3), ("deny", 2)] {
        let calls = [
            edit("early", "0", "agent"),
            write("new/agent", ""),
            bash("echo agent >> late"),
            say("done"),
        ];
        let rig = Rig::new(calls)
            .file("early", "0")
            .file("late", "0")
            .file("edited", "0")
            .file("gone", "0");
        let rig = rig.settings("permissions.ask = ['Bash(echo *)']");
        let session = rig.session_in("acceptEdits");
        let turn = session.prompt("go");
        let request = session.wait("approval.requested");
        rig.sh("echo user | tee late edited made new/user; rm gone");
        assert_eq!(
            list(&session.call("session/diff", json!({}))["changes"]).len(),
            2
        );
        session.client.call(
            "approval/answer",
            json!({"approvalId": request["approvalId"], "decision": decision}),
        );
        assert_eq!(
            session.finish(&turn).ok().all("checkpoint.created")[0]["count"],
            count
        );
        rig.ctl(["undo"]).ok();
        assert_eq!(
            rig.sh("cat late edited made new/user early"),
            "user\nuser\nuser\nuser\n0"
        );
        assert!(!rig.exists("gone") && !rig.exists("new/agent"));
    }
}

#[test]
fn undo_says_that_the_worktree_of_applied_work_is_gone() {
    let rig = Rig::new([edit("f", "0", "1"), say("done")])
        .file("f", "0")
        .git();
    rig.ctl(["run", "--worktree", "--mode", "auto", "work"])
        .ok();
    rig.ctl(["session", "apply"]).ok();
    assert_has(
        rig.ctl(["undo", "--force"]).exits(1).stderr,
        "which is gone",
    );
    assert_eq!(rig.read("f"), "1");
}
