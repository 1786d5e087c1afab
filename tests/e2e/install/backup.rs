//! `agentctl backup`, and what `agentctl restore` brings back of the databases and settings.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn restore(rig: &Rig, backup: &Path) -> Ran {
    rig.agentctl(["restore"]).args([backup]).run()
}

#[test]
fn a_restored_backup_has_the_sessions_and_checkpoints_of_its_moment_and_spares_newer_settings() {
    let write = call(
        "write_file",
        json!({"path": "notes", "content": "changed\n"}),
    );
    let rig = Rig::new([write, say("done"), say("later")]).file("notes", "first\n");
    rig.write(
        rig.data.join("skills/tidy/SKILL.md"),
        "---\ndescription: Tidies.\n---\nTidy up.\n",
    );
    let session = rig.session();
    session.run("change the notes").ok();
    rig.ctl([
        "schedule", "add", "--name", "nightly", "--cron", "@yearly", "work",
    ])
    .ok();
    let events = session.stored();
    assert_has(rig.ctl(["backup", "../my backup"]).ok().stdout, "Backed up");
    assert_eq!(
        rig.root.join("my backup").metadata().unwrap().mode() & 0o777,
        0o700
    );

    session.run("say more").ok();
    rig.ctl(["schedule", "remove", "nightly"]).ok();
    rig.configure("tasks.parallel = 9");
    rig.sh("rm -r \"$AGENTD_HOME/skills\"");
    // A crash leaves a write-ahead log, which must not meet the restored file.
    rig.kill9();
    assert!(
        restore(&rig, &rig.root.join("mistyped")).code != 0
            && rig.exists(rig.data.join("agentd.db"))
    );
    let restored = rig.ctl(["restore", "../my backup", "--json"]).ok().json();

    assert_eq!(rig.attach(&session.id).stored(), events);
    assert_has(rig.read(rig.settings_file()), "parallel = 9");
    assert_has(rig.ctl(["skill", "list"]).ok().stdout, "tidy");
    rig.ctl(["schedule", "show", "nightly"]).ok();
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read("notes"), "first\n");

    // What was replaced is a backup too, with the events that were only in its log.
    restore(&rig, string(&restored["replaced"]).as_ref()).ok();
    assert_has(json!(rig.attach(&session.id).stored()), "say more");
}

#[test]
fn a_backup_that_is_damaged_or_partial_is_refused_and_the_daemon_goes_on() {
    let rig = Rig::new([bash("touch made"), say("done")]);
    rig.session().run("work").ok();
    rig.ctl(["backup", "../sound"]).ok();
    let daemon = rig.pid();
    for (damage, cause) in [
        ("rm data/agentd.db", "no data/agentd.db"),
        ("rm data/checkpoints.db", "data/checkpoints.db is missing"),
        ("rm data/backup.json", "data/backup.json is missing"),
        ("rm -r config", "config/config.toml is missing"),
        ("truncate -s 8192 data/agentd.db", "damaged"),
        ("rm data/backup.json; : > data/agentd.db", "is empty"),
        (
            "rm data/backup.json; yes | head -999 > data/agentd.db",
            "damaged",
        ),
    ] {
        rig.sh(&format!(
            "cd ..; rm -rf bad; cp -r sound bad; cd bad; {damage}"
        ));
        assert_has(rig.ctl(["restore", "../bad"]).exits(1).stderr, cause);
    }
    assert_eq!(rig.pid(), daemon);
}

#[test]
fn a_backup_of_the_first_release_is_restored() {
    let rig = Rig::new([]);
    let stored = workspace().join("tests/stored/0.1.0");
    for name in ["agentd.db", "checkpoints.db"] {
        rig.write(format!("../old/data/{name}"), rig.bytes(stored.join(name)));
    }
    let sessions = try_sql(
        &rig.path("../old/data/agentd.db"),
        "SELECT id FROM sessions",
    )
    .unwrap();
    rig.ctl(["restore", "../old"]).ok();
    assert!(!sessions.is_empty());
    for id in sessions {
        rig.client().call("session/get", json!({"sessionId": id}));
    }
}

#[test]
fn a_restore_that_is_interrupted_is_finished_by_the_next_start() {
    let rig = Rig::new(script(|_| say("done")));
    let earlier = rig.session();
    rig.ctl(["backup", "../copy"]).ok();
    let later = rig.session();
    rig.kill9();
    // This is how a kill leaves it when the database has moved aside and its log has not.
    rig.sh(
        "cd $AGENTD_HOME; mkdir -p restoring backups/old/data; printf old > restoring/replaced
            cp ../copy/data/agentd.db restoring; mv agentd.db backups/old/data",
    );

    let listed = || rig.ctl(["session", "list", "--json"]).ok().stdout;
    assert_has(listed(), &earlier.id);
    assert_lacks(listed(), &later.id);
    restore(&rig, &rig.data.join("backups/old")).ok();
    assert_has(listed(), &later.id);
}

#[test]
fn a_schedule_that_came_due_since_the_backup_waits_for_the_user() {
    let rig = Rig::new([]);
    for name in ["due", "ahead"] {
        rig.ctl([
            "schedule", "add", "--name", name, "--cron", "@yearly", "work",
        ])
        .ok();
    }
    let age = "UPDATE schedules SET schedule = json_set(schedule, '$.nextAt', schedule -> \
               '$.createdAt') WHERE schedule ->> 'name' = 'due'";
    rig.stop();
    try_sql(&rig.data.join("agentd.db"), age).unwrap();
    rig.sh(
        "mkdir -p ../old/data; mv $AGENTD_HOME/agentd.db* ../old/data
            echo '{\"format\": 1, \"files\": {}}' > ../old/data/backup.json",
    );

    assert_has(
        rig.ctl(["restore", "../old"]).ok().stderr,
        "schedule resume due",
    );
    let show = |name| rig.ctl(["schedule", "show", name, "--json"]).ok().json();
    assert_eq!(show("due")["status"], "paused");
    assert_eq!(show("ahead")["status"], "active");
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_backup_that_is_made_during_work_is_sound_and_its_open_turns_wait_to_be_resumed() {
    let gate = Gate::new();
    let rig = Rig::new([say("half").hold(&gate)]);
    let held = rig.session();
    let open_turn = held.prompt("wait");
    gate.reached();
    rig.model.play(script(|_| say("done")));
    let (session, finished) = (rig.session(), AtomicBool::new(false));
    session.run("first").ok();
    let id = session.id.clone();
    let backups = together(2, |index| {
        if index == 0 {
            let session = rig.attach(&id);
            while !finished.load(Ordering::Relaxed) {
                session.run("again").ok();
            }
            return Vec::new();
        }
        let backups = [(); 3].map(|()| rig.ctl(["backup", "--json"]));
        finished.store(true, Ordering::Relaxed);
        backups.map(|ran| string(&ran.ok().json()["path"])).into()
    });
    for backup in backups.concat() {
        let other = Rig::new([]).without_settings();
        assert_has(
            restore(&other, backup.as_ref()).ok().stderr,
            "session resume",
        );
        let reopened = other.attach(&held.id);
        assert_eq!(reopened.wait("turn.paused")["reason"], "restored");
        reopened.call("session/resume", json!({}));
        assert_eq!(reopened.finish(&open_turn).ok().answer(), "done");
        assert_has(rig.model.last_request().text(), "restored from a backup");
        let session = other.attach(&id);
        session.call("session/resume", json!({}));
        session.run("last").ok();
        let events = session.stored();
        assert_gapless(&events);
        let count = |kind: &str| events.iter().filter(|event| event["type"] == kind).count();
        assert_eq!(count("prompt.queued"), count("turn.finished"));
        assert_has(other.ctl(["doctor"]).stdout, "is sound");
    }
}

#[test]
fn a_backup_holds_no_key_and_no_environment() {
    let server = "[mcp.servers]\nweb = { url = 'http://127.0.0.1:1', enabled = false, headers = { \
                  X-Auth = 'SECRET-1', X-Team = '${TEAM}' } }\nown = { command = 'true', enabled \
                  = false, args = ['X-Api-Key: SECRET-2'], env = { TOKEN_RO = 'SECRET-3' } }";
    let rig = Rig::new([say("half").stall()])
        .settings(server)
        .env("MY_TOKEN", "SECRET-in-env");
    rig.write(
        rig.settings_file(),
        rig.read(rig.settings_file()) + "# Authorization = 'SECRET-in-comment'\n",
    );
    let local = "[mcp.servers.old]\ncommand = 'true'\nenv = { ANY = 'SECRET-of-project' }";
    rig.write(rig.data.join("projects/0123/rules.toml"), local);
    rig.write(rig.data.join("skills/tidy/.env"), "TOKEN=SECRET-in-skill");
    rig.client().call(
        "model/key",
        json!({"provider": "openai", "key": "SECRET-stored"}),
    );
    rig.ctl(["schedule", "add", "--cron", "@yearly", "work"])
        .ok();
    rig.attach(rig.ctl(["run", "--detach", "work"]).ok().stdout.trim())
        .wait("message.delta");
    let holders = |folder: &Path| {
        let holds = |path: &PathBuf| String::from_utf8_lossy(&rig.bytes(path)).contains("SECRET");
        files_under(folder)
            .into_iter()
            .filter(holds)
            .collect::<Vec<_>>()
    };
    assert_eq!(holders(&rig.data).len(), 6);
    assert_has(rig.ctl(["backup", "copy"]).ok().stderr, "(hidden)");
    assert_eq!(holders(&rig.path("copy")), [] as [PathBuf; 0]);
    ["(hidden)", "${TEAM}"]
        .iter()
        .for_each(|part| assert_has(rig.read("copy/config/config.toml"), part));

    let other = Rig::new([]).without_settings();
    let to_enter = restore(&other, &rig.path("copy")).ok().stderr;
    assert_has(&to_enter, "`add`: openai");
    for key in [
        "old.env.ANY",
        "own.args",
        "own.env.TOKEN_RO",
        "web.headers.X-Auth",
    ] {
        assert_has(&to_enter, &format!("mcp.servers.{key}"));
    }
}

#[test]
fn a_backups_checkpoints_hold_no_secret_file_and_still_undo_the_rest() {
    let work = "echo changed > notes; cat .env > copied; echo TOKEN=SECRET-new-2 > .env; rm deploy";
    let rig = Rig::new([bash(work), say("done"), bash("rm .env"), say("done")])
        .file("notes", "first\n")
        .file(".env", "TOKEN=SECRET-old-1\n")
        .file("deploy", "-----BEGIN RSA PRIVATE KEY-----\nSECRET\n");
    // The log has these secrets: one was not known yet, and the other is in a call's arguments.
    rig.session().run("work with SECRET-new-2").ok();
    rig.ctl(["backup", "../copy"]).ok();
    for file in files_under(&rig.root.join("copy")) {
        assert_lacks(String::from_utf8_lossy(&rig.bytes(file)), "SECRET");
    }

    rig.ctl(["restore", "../copy"]).ok();
    rig.ctl(["undo"]).exits(1);
    rig.ctl(["undo", "--keep", ".env", "--keep", "deploy"]).ok();
    assert_eq!(rig.read("notes"), "first\n");
    // The next turn saves the secret file anew, although that has not changed.
    rig.session().run("work").ok();
    rig.ctl(["undo"]).ok();
    assert_eq!(rig.read(".env"), "TOKEN=SECRET-new-2\n");
}

#[test]
fn damaged_checkpoints_are_found_by_the_doctor_and_left_out_of_a_backup() {
    let rig = Rig::new([bash("touch made"), say("done")]);
    let session = rig.session();
    session.run("work").ok();
    assert_has(rig.ctl(["doctor"]).stdout, "checkpoints.db is sound");
    rig.stop();
    rig.sh("cd $AGENTD_HOME; rm checkpoints.db*; yes | head -9999 > checkpoints.db");

    assert_has(
        rig.ctl(["doctor"]).exits(1).stdout,
        "checkpoints.db is damaged",
    );
    assert_has(
        rig.ctl(["backup", "../copy"]).ok().stderr,
        "checkpoints.db is damaged",
    );
    rig.ctl(["restore", "../copy"]).ok();
    assert_has(json!(rig.attach(&session.id).stored()), "touch made");
    assert_lacks(rig.ctl(["doctor"]).stdout, "damaged");
}

#[test]
fn a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails() {
    let rig = Rig::new([]).file("taken/file", "mine");
    rig.write(rig.data.join("skills/tidy/SKILL.md"), "Tidy up.");
    for (path, cause) in [
        ("taken", "exists already"),
        ("taken/file", "exists already"),
        ("../data/skills/far/in", "inside"),
    ] {
        assert_has(rig.ctl(["backup", path]).exits(2).stderr, cause);
    }
    assert!(!rig.exists(rig.data.join("skills/far")));
    // The databases are copied by the time that this file cannot be read.
    rig.sh("ln -s /proc/self/mem $AGENTD_HOME/skills/tidy/unreadable");
    assert_has(rig.ctl(["backup", "copy"]).exits(1).stderr, "unreadable");
    assert_eq!(rig.sh("ls -A; cat taken/file"), "taken\nmine");
}

#[test]
fn an_empty_folder_is_filled_where_it_is_even_through_a_link() {
    let rig = Rig::new([]);
    assert_eq!(
        rig.sh("mkdir here; cd here; agentctl backup . >/dev/null; ls -A"),
        "config\ndata\n"
    );
    rig.sh("mkdir real; ln -s real link; agentctl backup link");
    assert!(rig.exists("real/data/agentd.db"));
    assert_eq!(rig.sh("stat -c %a real/*"), "700\n700\n");
}

#[test]
fn a_request_that_is_sent_again_makes_one_backup() {
    let rig = Rig::new([]);
    let create = |key| {
        rig.client()
            .call("backup/create", json!({"idempotencyKey": key}))
    };
    rig.start();
    let first = together(2, |_| create("one"));
    rig.restart();
    assert_eq!(first, [create("one"), create("one")]);
    assert_ne!(create("two")["path"], first[0]["path"]);
    assert_eq!(
        std::fs::read_dir(rig.data.join("backups")).unwrap().count(),
        2
    );
}

#[test]
fn a_backup_can_be_made_from_a_full_disk() {
    let mut rig = Rig::new([]);
    let disk = SmallDisk::new(&mut rig, 8);
    rig.start_as(disk.agentd(&rig));
    let session = rig.session();
    disk.fill(0);
    session.client.call(
        "backup/create",
        json!({"path": rig.path("copy"), "idempotencyKey": "key"}),
    );
    assert_eq!(
        try_sql(&rig.path("copy/data/agentd.db"), "SELECT id FROM sessions").unwrap(),
        [session.id]
    );
}
