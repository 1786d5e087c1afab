//! Sessions and subagents that work in a worktree of their own.

use std::path::PathBuf;

use serde_json::json;

use super::until_idle;
use crate::harness::*;

fn assert_no_worktree(rig: &Rig) {
    assert_eq!(
        rig.sh("git worktree list | wc -l; git for-each-ref refs/agentd refs/heads/agentd | wc -l")
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["1", "0"]
    );
}

#[test]
fn a_worktree_session_leaves_the_checkout_alone_until_it_is_applied() {
    let rig = Rig::new([
        bash("cat a draft .env ready > seen; echo agent >> a"),
        say("done"),
        bash("cat seen ready"),
        say("again"),
    ])
    .settings("[worktrees]\nsetup = \"echo set-up > ready\"\ncopy = [\".env\"]\n")
    .file("a", "one\ntwo\nthree\n")
    .file(".gitignore", ".env\nready\n")
    .git();
    rig.write("draft", "uncommitted\n");
    rig.write(".env", "ignored\n");
    let before = rig.sh("git rev-parse HEAD; git status --porcelain");
    assert_has(
        rig.ctl(["run", "--worktree", "--mode", "auto", "work"])
            .ok()
            .stderr,
        "session apply",
    );
    assert_eq!(rig.sh("git rev-parse HEAD; git status --porcelain"), before);
    ["show", "brief"]
        .iter()
        .for_each(|verb| assert_has(rig.ctl(["session", verb]).ok().stdout, "session apply"));

    rig.write("a", "user\ntwo\nthree\n");
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("a"), "user\ntwo\nthree\nagent\n");
    assert_eq!(
        rig.read("seen"),
        "one\ntwo\nthree\nuncommitted\nignored\nset-up\n"
    );
    assert_eq!(rig.sh("git diff --cached --name-only"), "");
    assert_no_worktree(&rig);
    assert_lacks(rig.ctl(["session", "brief"]).ok().stdout, "session apply");

    assert_has(
        rig.ctl(["run", "--continue", "more"]).ok().stderr,
        "session apply",
    );
    assert_has(
        rig.model.last_request().results().last().unwrap(),
        "set-up\nset-up",
    );
}

#[test]
fn a_conflict_changes_nothing_and_keeps_the_work() {
    let rig = Rig::new([bash("echo agent > a; echo new > b"), say("done")])
        .file("a", "one\n")
        .git();
    rig.ctl(["run", "--worktree", "--mode", "auto", "work"])
        .ok();
    rig.write("a", "user\n");
    let refused = rig.ctl(["session", "apply"]).exits(1);
    assert_has(refused.stdout, "conflicts in 1 file");
    assert_eq!((rig.read("a").as_str(), rig.exists("b")), ("user\n", false));
    assert_eq!(
        rig.sh("git show $(git branch --list 'agentd/*' --format='%(refname)'):b")
            .trim(),
        "new"
    );
    assert_has(refused.stderr, "the same on both sides");
    rig.write("a", "agent\n");
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.read("b"), "new\n");
}

#[test]
fn applying_makes_every_kind_of_change_as_a_checkout_would() {
    let work = r#"mv dir moved; ln -s moved dir; rm -r file link gone; mkdir -p file/in link; echo y > file/in/y
                  echo z > link/x; chmod +x run; echo 2 > private; echo odd > "$(printf -- '-*\n\377')"; echo b > a.bat"#;
    let rig = Rig::new([bash(work), say("done")]).file(".gitattributes", "*.bat eol=crlf\n");
    rig.sh(
        "mkdir -p dir/empty gone/deep kept; echo 1 | tee dir/x gone/deep/x kept/x file run \
         private; ln -s kept link",
    );
    let rig = rig.git();
    rig.sh("chmod 600 private; mkdir .git/.agentd-tmp-crashed");
    rig.ctl(["run", "--worktree", "--mode", "bypassPermissions", "work"])
        .ok();
    let tree = rig.sh(&format!(
        "git clone -q . ../by-hand; cd ../by-hand; {work}; git add -A; git write-tree"
    ));
    rig.ctl(["session", "apply"]).ok();
    assert_eq!(rig.sh("git add -A; git write-tree"), tree);
    assert_eq!(
        (rig.read("a.bat"), rig.read("dir/x"), rig.exists("gone")),
        ("b\r\n".into(), "1\n".into(), false)
    );
    assert_eq!(
        rig.sh("stat -c %a private; find . -name '.agentd-tmp-*'"),
        "600\n"
    );
}

#[test]
fn applying_overwrites_no_ignored_file() {
    let work = "rm -r dir; mkdir above; echo agent | tee same dir above/x";
    let rig = Rig::new([bash(work), say("done")]).file("dir/x", "x").git();
    rig.ctl(["run", "--worktree", "--mode", "bypassPermissions", "work"])
        .ok();
    rig.sh(
        "git config core.excludesFile ../ignored; printf '/same\\n/above\\nmine\\n' > ../ignored",
    );
    rig.sh("echo user | tee same above dir/mine");
    assert_has(
        rig.ctl(["session", "apply"]).exits(1).stdout,
        "conflicts in 3 files",
    );
    assert_eq!(
        rig.sh("cat same above dir/mine dir/x"),
        "user\nuser\nuser\nx"
    );
}

#[test]
fn applying_on_a_full_disk_leaves_every_file_whole_and_can_be_finished() {
    // With git's own folder on another disk, the files are replaced one by one.
    let apart = "echo \"gitdir: $PWD/.git\" > ../.git; mv ../.git";
    for (copy, cause, small) in [
        ("cp -a .git", "nothing was applied", "old"),
        (apart, "stopped at large", "new\n"),
    ] {
        let work = "echo new > a; ln -s a b; yes | head -c 1000000 > large";
        let mut rig = Rig::new([bash(work), say("done")])
            .file("a", "old")
            .file("large", "old")
            .git();
        let disk = SmallDisk::new(&mut rig, 16);
        let project = disk.data.with_file_name("project");
        rig.sh(&format!(
            "to='{}'; mkdir $to; cp a large $to; {copy} $to",
            project.display()
        ));
        rig.write(project.join("large"), "the user's");
        rig.start_as(disk.agentd(&rig));
        let cwd = rig.root.join("disk/project");
        let session = rig.session_with(
            json!({"cwd": cwd, "worktree": true, "permissionMode": "bypassPermissions"}),
        );
        session.run("work").ok();

        disk.fill(500_000);
        assert_has(
            session
                .client
                .refused("session/apply", json!({"sessionId": session.id})),
            cause,
        );
        assert_eq!(
            [rig.read(project.join("a")), rig.read(project.join("large"))],
            [small, "the user's"]
        );
        assert_eq!(
            rig.sh(&format!(
                "find '{}' . -name '.agentd-tmp-*'",
                project.display()
            )),
            ""
        );
        disk.make_room();
        session.call("session/apply", json!({}));
        assert_eq!(
            (
                rig.read(project.join("b")),
                rig.bytes(project.join("large")).len()
            ),
            ("new\n".into(), 1_000_000)
        );
    }
}

#[test]
fn a_worktree_is_removed_although_a_command_left_a_read_only_folder() {
    let rig = Rig::new([
        bash("mkdir cache; echo x > cache/x; chmod 555 cache"),
        say("done"),
    ])
    .file("a", "")
    .git();
    // Root would pass over the mode.
    rig.start_as(
        rig.program("unshare")
            .args(["--map-user=1000", "--map-group=1000", "agentd"]),
    );
    rig.ctl(["run", "--worktree", "--mode", "bypassPermissions", "work"])
        .ok();
    rig.ctl(["session", "apply"]).ok();
    assert_no_worktree(&rig);
}

#[test]
fn outside_git_a_worktree_is_refused_with_the_way_out() {
    assert_has(
        Rig::new([])
            .ctl(["run", "--worktree", "work"])
            .exits(2)
            .stderr,
        "git init",
    );
}

#[test]
fn children_that_write_in_parallel_each_get_a_worktree_and_their_work_is_merged() {
    let gate = Gate::new();
    let child = |name: &str| {
        vec![
            bash(&format!("echo {name} > {name}")),
            after(&gate).bash("ls"),
            say("wrote"),
        ]
    };
    let both = call("run_subagent", json!({"task": "LEFT"}))
        .call("run_subagent", json!({"task": "RIGHT"}));
    let rig = Rig::new(by_prompt([
        ("PARENT", vec![both, say("done")]),
        ("LEFT", child("left")),
        ("RIGHT", child("right")),
    ]))
    .file("base", "")
    .git();
    let session = rig.session_in("auto");
    let turn = session.prompt("PARENT");
    gate.reached_by(2);
    assert!(!rig.exists("left") && !rig.exists("right"));
    gate.open();
    assert_has(
        session.finish(&turn).ok().output(0),
        "merged into your folder",
    );
    assert_eq!(rig.read("left") + &rig.read("right"), "left\nright\n");
    assert_no_worktree(&rig);
}

#[test]
fn a_background_childs_worktree_waits_for_the_parent_to_merge_it() {
    let gate = Gate::new();
    let start = call(
        "run_subagent",
        json!({"task": "CHILD", "name": "w", "background": true, "worktree": true}),
    );
    let parent = vec![
        start,
        say("waiting"),
        call("merge_subagent", json!({"name": "w"})),
        say("merged"),
    ];
    let rig = Rig::new(by_prompt([
        ("PARENT", parent),
        (
            "CHILD",
            vec![bash("echo x > made"), after(&gate).say("wrote")],
        ),
    ]))
    .file("base", "")
    .git();
    let session = rig.session_in("auto");
    session.run("PARENT").ok();
    gate.open();
    assert_has(&session.wait("message.notice")["text"], "merge_subagent");
    until_idle(&rig);
    assert_eq!(rig.read("made"), "x\n");
    assert_no_worktree(&rig);
}

#[test]
fn the_approval_of_a_merge_shows_its_diff() {
    let gate = Gate::new();
    let start = json!({"task": "CHILD", "name": "w", "background": true, "worktree": true});
    let parent = vec![
        call("run_subagent", start),
        say("waiting"),
        call("merge_subagent", json!({"name": "w"})),
    ];
    let child = vec![bash("echo news > made"), after(&gate).say("wrote")];
    let rig = Rig::new(by_prompt([("PARENT", parent), ("CHILD", child)]));
    let rig = rig.file("base", "").git();
    let session = rig.session_in("auto");
    session.run("PARENT").ok();
    gate.reached();
    session.call("session/update", json!({"permissionMode": "default"}));
    gate.open();
    assert_has(&session.wait("approval.requested")["preview"], "+news");
}

#[test]
fn an_ignored_file_that_a_tool_wrote_keeps_the_worktree_until_the_checkout_has_it() {
    let write = |path: &str| call("write_file", json!({"path": path, "content": "mine"}));
    let rig = Rig::new([
        write("dist/notes"),
        write("../top.local"),
        write("ok"),
        bash("touch dist/built"),
        say("done"),
    ]);
    let rig = rig
        .file(".gitignore", "dist/\n*.local\n")
        .file("sub/a", "")
        .git();
    let session = rig.session_with(
        json!({"cwd": rig.path("sub"), "worktree": true, "permissionMode": "bypassPermissions"}),
    );
    session.run("work").ok();
    let worktree = PathBuf::from(string(
        &session.call("session/get", json!({}))["worktree"]["path"],
    ));
    assert_has(
        rig.ctl(["session", "apply", &session.id]).ok().stderr,
        "  sub/dist/notes\n",
    );
    assert_eq!(
        (
            rig.read("sub/ok"),
            rig.read(worktree.join("sub/dist/notes"))
        ),
        ("mine".into(), "mine".into())
    );
    assert_has(
        rig.ctl(["session", "delete", &session.id]).exits(1).stderr,
        "never applied",
    );
    rig.write("sub/dist/notes", "mine");
    assert_eq!(
        session.call("session/apply", json!({}))["ignored"],
        json!(["top.local"])
    );
    rig.write("top.local", "mine");
    session.call("session/apply", json!({}));
    assert!(!worktree.exists());
}

#[test]
fn the_parent_hears_of_an_ignored_file_that_a_child_wrote_in_its_worktree() {
    let spawn = call("run_subagent", json!({"task": "write", "worktree": true}));
    let write = call("write_file", json!({"path": "my.local", "content": "mine"}));
    let rig = Rig::new([spawn, write, say("written"), say("done")])
        .file(".gitignore", "*.local\n")
        .git();
    let turn = rig.session().run("delegate").ok();
    let (_, kept) = turn
        .output(0)
        .split_once("NOT merged and stay in ")
        .unwrap();
    assert_eq!(
        rig.read(kept.trim_end_matches('.').replace(": ", "/")),
        "mine"
    );
}

#[test]
fn the_fork_of_a_worktree_session_goes_on_in_a_worktree_of_its_own() {
    let rig = Rig::new([
        bash("echo 1 > first"),
        say("done"),
        bash("cp first second"),
        say("done"),
    ])
    .file("a", "")
    .git();
    rig.ctl(["run", "--worktree", "--mode", "bypassPermissions", "work"])
        .ok();
    let fork = rig.attach(rig.ctl(["session", "fork"]).ok().stdout.trim());
    fork.run("go on").ok();
    assert!(!rig.exists("first") && !rig.exists("second"));
    assert_eq!(
        fork.call("session/apply", json!({}))["paths"],
        json!(["first", "second"])
    );
}
