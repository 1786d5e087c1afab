//! What a command deletes or overwrites comes back, or the command asks first.

use super::*;

const PICTURE: &str = "find . \\( -name .git -o -name node_modules \\) -prune -o \
                       -type f -exec cksum {} + | LC_ALL=C sort";

fn project() -> Rig {
    rig()
        .file(".gitignore", ".env\ndata/\ndist/\n*.log\nnode_modules/\n")
        .file("clean.sh", "rm -rf data survey.csv; echo KEY= > .env\n")
        .git()
        .file(".env", "KEY=1\n")
        .file("data/dev.db", "records")
        .file("data/build/results", "kept")
        .file("run.log", "history")
        .file("dist/app.js", "built")
        .file("dist/results.csv", "measured")
        .file("lib/CMakeLists.txt", "")
        .file("lib/CMakeCache.txt", "")
        .file("node_modules/a/index.js", "no scan may copy")
}

/// Starts a turn of one command, and returns the approval that the command asks for.
fn asks(rig: &Rig, session: &Session, command: &str) -> (String, Value) {
    rig.model.play([bash(command), say("done")]);
    (session.prompt("go"), session.wait("approval.requested"))
}

fn answer(session: &Session, (turn, request): (String, Value), decision: &str) {
    let answer = json!({"approvalId": request["approvalId"], "decision": decision});
    session.client.call("approval/answer", answer);
    session.finish(&turn).ok();
}

#[test]
fn ignored_and_large_files_come_back_and_rebuildable_ones_are_not_saved() {
    let rig = project()
        .settings("permissions.allow = ['Grant(git: git clean -fdx)', 'Bash(git clean -fdx)']");
    rig.sh("truncate -s 33M survey.csv; echo end >> survey.csv");
    let before = rig.sh(PICTURE);
    let session = rig.session_in("auto");
    for command in [
        "rm -rf data .env survey.csv dist lib",
        "find dist lib -type f -delete",
        "echo run.log dist/* | xargs shred",
        "cp .env a.txt; mv *.txt data",
        "sh clean.sh",
        "for f in data/*.db survey.csv; do echo x >> $f; done; cp .env data/new",
    ] {
        turn(&rig, &session, [bash(command)]);
        assert_ne!(rig.sh(PICTURE), before, "{command}");
        rig.ctl(["undo"]).ok();
        assert_eq!(rig.sh(PICTURE), before, "{command}");
    }

    turn(&rig, &session, [bash("git clean -fdx")]);
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "): node_modules\n");
    assert_eq!(rig.sh(PICTURE), before);

    let building = "echo run.log dist/new | xargs truncate -s 99";
    let built = turn(&rig, &session, [bash(building)]);
    assert!(built.all("checkpoint.created").is_empty());
    for file in files_under(&rig.data) {
        assert_lacks(
            String::from_utf8_lossy(&rig.bytes(file)),
            "no scan may copy",
        );
    }
}

#[test]
fn what_a_build_makes_is_in_no_diff_and_stops_no_undo() {
    let rig = project()
        .file("f", "0")
        .file(
            "build.sh",
            "mkdir -p dist; cat f > dist/app.js; touch dist/$(cat f).js",
        )
        .file("Makefile", "build:\n\tsh build.sh\n");
    let session = rig.session_in("auto");
    let built = turn(&rig, &session, [edit("f", "0", "1"), bash("make build")]);
    assert_eq!(built.all("checkpoint.created")[0]["count"], 1);

    turn(&rig, &session, [edit("f", "1", "2"), bash("sh build.sh")]);
    rig.write("dist/app.js", "built by the user");
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.sh("cat f dist/app.js"), "1built by the user");

    // Data is data wherever it lies, and even if it has been made anew.
    let again = bash("echo dist/results.csv | xargs touch");
    turn(&rig, &session, [bash("rm dist/results.csv"), again]);
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read("dist/results.csv"), "measured");
}

#[test]
fn what_is_too_large_to_save_is_out_of_reach_until_the_user_agrees() {
    let rig = project().settings("[checkpoints]\nmax_file_mib = 1\nmax_files = 20\n");
    rig.sh("truncate -s 2M survey.csv; cd data; touch $(seq 30)");
    let session = rig.session_in("auto");
    let cleaned = turn(&rig, &session, [bash("sh clean.sh")]);
    assert_has(cleaned.output(0), "to bring back: data, survey.csv.");
    assert!(rig.exists("survey.csv") && rig.exists("data/dev.db"));
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read(".env"), "KEY=1\n");

    let asked = asks(&rig, &session, "rm -r data");
    assert_has(&asked.1["reason"], "too large to save: data");
    answer(&session, asked, "deny");
    assert!(rig.exists("data/dev.db"));

    let asked = asks(&rig, &session, "rm survey.csv .env");
    answer(&session, asked, "allow");
    let preview = session.call("session/undo", json!({"preview": true}));
    assert_eq!(preview["incomplete"], true);
    let rewound = rig.ctl(["session", "rewind"]).exits(1);
    assert_has(rewound.stderr, "): survey.csv\n");
    assert!(rig.exists(".env") && !rig.exists("survey.csv"));
}

#[test]
fn where_no_scan_is_made_named_files_come_back_and_a_script_asks() {
    let rig = project().settings("checkpoints.max_files = 3");
    let before = rig.sh(PICTURE);
    let session = rig.session_in("auto");
    turn(&rig, &session, [bash("rm data/dev.db; mv .env moved")]);
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.sh(PICTURE), before);

    let asked = asks(&rig, &session, "sh clean.sh");
    assert_has(&asked.1["reason"], "more than 3 files");
    assert_eq!(asked.1["always"], json!(["Bash(sh clean.sh)"]));
    answer(&session, asked, "always");
    turn(&rig, &session, [bash("make test"), bash("sh clean.sh")]);
    assert_has(rig.ctl(["undo"]).exits(1).stderr, "There was no scan");

    rig.write(rig.home.join("notes/plan"), "mine");
    let place = json!({"cwd": rig.home, "permissionMode": "bypassPermissions"});
    let at_home = rig.session_with(place);
    turn(&rig, &at_home, [bash("rm -r notes")]);
    rig.ctl(["undo", "--session", &at_home.id]).ok();
    assert_eq!(rig.read(rig.home.join("notes/plan")), "mine");
}
