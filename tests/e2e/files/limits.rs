//! What checkpoints leave out, and how much room they take.

use std::fs;

use super::*;

fn stored_bytes(rig: &Rig) -> u64 {
    let ours = files_under(&rig.data)
        .into_iter()
        .filter(|path| path.to_string_lossy().contains("checkpoints.db"));
    ours.map(|path| fs::metadata(path).unwrap().len()).sum()
}

#[test]
fn many_small_edits_beside_a_huge_file_take_little_room() {
    let rig = rig().file(".gitignore", "build/\n").file("f", "<0>").git();
    rig.sh(
        "truncate -s 2G huge; mkdir build; head -c 7M /dev/urandom > build/out; head -c 1M \
         /dev/urandom > asset",
    );
    rig.sh("touch -d '1 hour ago' .agentd-tmp-left");
    let session = rig.session();
    for n in 0..20 {
        turn(
            &rig,
            &session,
            [edit("f", &format!("<{n}>"), &format!("<{}>", n + 1))],
        );
    }
    assert!(stored_bytes(&rig) < 6 << 20, "{} bytes", stored_bytes(&rig));
    assert!(!rig.exists(".agentd-tmp-left"));
    let all = list(&session.call("checkpoint/list", json!({}))["checkpoints"]);
    session.call("checkpoint/restore", json!({"turnId": all[19]["turnId"]}));
    assert_eq!(rig.read("f"), "<0>");
}

#[test]
fn past_the_quota_the_oldest_checkpoints_expire() {
    let rig = rig().settings("checkpoints.quota_mib = 4").file("f", "");
    let session = rig.session();
    let mut contents = Vec::new();
    for _ in 0..12 {
        turn(&rig, &session, [bash("head -c 900K /dev/urandom > f")]);
        contents.push(rig.bytes("f"));
    }
    // The write-ahead log comes on top of the quota.
    assert!(stored_bytes(&rig) < 9 << 20, "{} bytes", stored_bytes(&rig));
    assert!(fs::metadata(rig.data.join("checkpoints.db")).unwrap().len() <= 4 << 20);
    let all = list(&session.call("checkpoint/list", json!({}))["checkpoints"]);
    assert_eq!(
        [&all[0]["status"], &all[11]["status"]],
        ["applied", "expired"]
    );
    assert_has(
        rig.ctl(["undo", &string(&all[11]["turnId"])])
            .exits(1)
            .stderr,
        "has expired",
    );
    assert_has(rig.ctl(["diff"]).exits(1).stderr, "expired");
    rig.ctl(["undo"]).ok();
    assert!(rig.bytes("f") == contents[10]);
}

#[test]
fn what_a_file_tool_did_is_undone_wherever_the_file_is() {
    let rig = rig()
        .file(".gitignore", ".env\nbuild/\n")
        .file(".env", "a")
        .file("../outside", "a")
        .file("build/x", "a");
    let calls = [
        edit(".env", "a", "b"),
        edit("../outside", "a", "b"),
        edit("build/x", "a", "b"),
        write("../new/f", "b"),
    ];
    turn(&rig, &rig.session(), calls);
    rig.ctl(["undo"]).ok();
    assert_eq!(
        [
            rig.read(".env"),
            rig.read("../outside"),
            rig.read("build/x")
        ],
        ["a", "a", "a"]
    );
    assert!(!rig.exists("../new"));
}

#[test]
fn a_change_of_the_ignore_rules_makes_undo_delete_nothing() {
    let rig = rig()
        .file(".gitignore", ".env\ndata/\n")
        .file(".env", "a")
        .file("data/x", "a")
        .file("notes", "a");
    let turn = turn(
        &rig,
        &rig.session(),
        [bash("echo notes > .gitignore; sed -i s/a/b/ data/x notes")],
    );
    assert_eq!(turn.all("checkpoint.created")[0]["count"], 3);
    rig.ctl(["undo"]).ok();
    assert_eq!(
        [rig.read(".env"), rig.read("data/x"), rig.read("notes")],
        ["a", "a", "a"]
    );
}

#[test]
fn a_file_moved_in_from_outside_is_not_deleted() {
    let rig = rig().file("../only-copy", "precious").file("a", "a");
    let session = rig.session();
    turn(&rig, &session, [bash("true")]);
    if fs::metadata(rig.path("a")).unwrap().created().is_err() {
        return eprintln!("this file system keeps no birth times");
    }
    eventually("the file to be older than a clock tick", || {
        fs::metadata(rig.path("../only-copy"))
            .unwrap()
            .created()
            .unwrap()
            .elapsed()
            .unwrap()
            .as_millis()
            > 50
    });
    turn(
        &rig,
        &session,
        [bash("echo ../only-copy . a b | xargs -n2 mv")],
    );
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "): only-copy\n");
    assert_eq!(
        (rig.exists("only-copy"), rig.exists("a"), rig.exists("b")),
        (true, true, false)
    );
}

#[test]
fn a_home_folder_or_a_huge_tree_is_not_scanned_and_undo_says_so() {
    let home = rig();
    let huge = rig()
        .settings("checkpoints.max_files = 3")
        .file("1", "")
        .file("2", "")
        .file("3", "");
    for (rig, folder, reason) in [
        (&home, &home.home, "home folder"),
        (&huge, &huge.project, "more than 3 files"),
    ] {
        rig.write(folder.join("f"), "a");
        rig.write(folder.join("private"), "a text that no scan may copy");
        let session =
            rig.session_with(json!({"cwd": folder, "permissionMode": "bypassPermissions"}));
        turn(
            rig,
            &session,
            [edit("f", "a", "b"), bash("echo by-shell | xargs touch")],
        );
        assert_has(
            rig.ctl(["undo", "--session", &session.id]).exits(1).stderr,
            reason,
        );
        assert_eq!(
            (
                rig.read(folder.join("f")).as_str(),
                folder.join("by-shell").exists()
            ),
            ("a", true)
        );
        for file in files_under(&rig.data) {
            assert_lacks(
                String::from_utf8_lossy(&rig.bytes(file)),
                "no scan may copy",
            );
        }
    }
}

#[test]
fn a_tree_that_outgrows_the_limit_in_a_turn_keeps_its_old_files_covered() {
    let rig = rig().settings("checkpoints.max_files = 3").file("f", "a");
    turn(
        &rig,
        &rig.session(),
        [bash("echo f 1 2 3 4 | xargs truncate -s 0")],
    );
    assert_has(
        rig.ctl(["undo"]).exits(1).stderr,
        "files that commands created are not covered",
    );
    assert_eq!(rig.read("f"), "a");
}

#[test]
fn a_change_that_keeps_size_and_time_is_noticed() {
    let rig = rig().file("f", "a");
    let session = rig.session();
    turn(&rig, &session, [bash("touch -d 2020-01-01 f; sleep 0.05")]);
    turn(
        &rig,
        &session,
        [bash("printf b > f; touch -d 2020-01-01 f")],
    );
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read("f"), "a");
}

#[test]
fn a_damaged_checkpoint_file_stops_changes_until_it_is_moved_away() {
    let rig = rig().file("f", "a");
    rig.write(
        rig.data.join("checkpoints.db"),
        "not a database ".repeat(100),
    );
    let session = rig.session();
    assert_refused(
        &turn(&rig, &session, [edit("f", "a", "b")]),
        0,
        "checkpoints.db (move it away",
    );
    assert_eq!(rig.read("f"), "a");
    fs::remove_file(rig.data.join("checkpoints.db")).unwrap();
    turn(&rig, &session, [edit("f", "a", "b")]);
    assert_eq!(rig.read("f"), "b");
}

#[test]
fn a_turn_that_only_reads_makes_no_checkpoint_file() {
    let rig = rig().file("f", "a");
    turn(&rig, &rig.session(), [read("f")]);
    assert_has(rig.ctl(["checkpoint", "list"]).ok().stderr, "No turn");
    assert_eq!(stored_bytes(&rig), 0);
}
