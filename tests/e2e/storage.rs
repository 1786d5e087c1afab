//! A damaged or newer database, a torn write and a full disk get clear errors, and lose nothing.

use std::fs;
use std::path::PathBuf;

use crate::harness::*;

fn database(rig: &Rig) -> PathBuf {
    rig.data.join("agentd.db")
}

fn sql(rig: &Rig, statement: &'static str) -> Vec<String> {
    try_sql(&database(rig), statement).unwrap()
}

/// A stopped daemon's home, and the id of the session in it.
fn used_home() -> (Rig, String) {
    let rig = Rig::new(script(|_| say("hello")));
    let session = rig.session();
    session.run("hi").ok();
    rig.stop();
    (rig, session.id)
}

#[track_caller]
fn assert_refused_and_untouched(rig: &Rig, cause: &str) {
    let before = rig.bytes(database(rig));
    for refusal in [rig.agentd().run(), rig.ctl(["session", "list"])] {
        assert!(refusal.code > 0, "{refusal:?}");
        assert_has(&refusal.stderr, "agentd.db");
        assert_has(&refusal.stderr, cause);
    }
    assert!(
        rig.bytes(database(rig)) == before,
        "the database was changed"
    );
}

#[test]
fn after_a_clean_stop_the_database_file_alone_holds_everything() {
    let (rig, id) = used_home();
    let moved = Rig::new([]);
    moved.write(database(&moved), rig.bytes(database(&rig)));
    assert_eq!(moved.attach(&id).stored(), rig.attach(&id).stored());
}

#[test]
fn a_damaged_database_is_refused_and_left_as_it_is() {
    let (rig, _) = used_home();
    let sound = rig.bytes(database(&rig));
    let scribbled = [&sound[..100], &vec![0xAB; sound.len() - 100]].concat();
    for damaged in [
        b"not a database ".repeat(100),
        scribbled,
        sound[..sound.len() / 2].to_vec(),
    ] {
        rig.write(database(&rig), damaged);
        assert_refused_and_untouched(&rig, "damaged");
    }
}

#[test]
fn a_database_that_was_emptied_is_refused_and_one_that_is_gone_is_reported() {
    let (rig, _) = used_home();
    rig.sh("rm -f $AGENTD_HOME/agentd.db-*");
    rig.write(database(&rig), "");
    assert_refused_and_untouched(&rig, "emptied");

    // A service manager starts the daemon, so no client sees it start.
    rig.sh("rm $AGENTD_HOME/agentd.db");
    rig.start();
    rig.restart();
    let list = || rig.ctl(["session", "list"]).ok().stderr;
    assert_has(list(), "agentd.db was gone");
    assert_has(rig.ctl(["doctor"]).stdout, "agentd.db was gone");
    rig.sh("rm $AGENTD_HOME/started-afresh");
    assert_lacks(list(), "was gone");
    assert_eq!(Rig::new([]).ctl(["daemon", "start"]).ok().stderr, "");
}

#[test]
fn a_database_from_a_newer_release_is_refused_and_left_as_it_is() {
    let (rig, _) = used_home();
    sql(&rig, "PRAGMA user_version = 9999");
    assert_refused_and_untouched(&rig, "newer");
}

#[test]
fn one_unreadable_event_spoils_no_other_session() {
    let rig = Rig::new([say("half").stall()]);
    let broken = rig.session();
    broken.prompt("hi");
    broken.wait("message.delta");
    rig.kill9();
    sql(&rig, "UPDATE events SET event = '{\"torn' WHERE seq = 2");
    rig.model.play([say("hello")]);
    rig.session().run("hi").ok();
    let client = rig.client();
    assert_eq!(
        list(&client.call("session/list", json!({}))["sessions"]).len(),
        2
    );
    let error = client.refused(
        "session/prompt",
        json!({"sessionId": broken.id, "text": "again"}),
    );
    assert_eq!(error["code"], 1005);
    assert_has(error, "damaged");
    rig.ctl(["session", "delete", &broken.id]).ok();
    assert_eq!(
        list(&client.call("session/list", json!({}))["sessions"]).len(),
        1
    );
}

#[test]
fn a_torn_last_commit_loses_no_earlier_one() {
    let (rig, id) = used_home();
    let session = rig.attach(&id);
    let whole = session.run("second").ok().finished["seq"].as_u64().unwrap() as usize;
    session.run("third").ok();
    let before = session.stored();
    rig.kill9();
    let log = fs::File::options()
        .write(true)
        .open(rig.data.join("agentd.db-wal"))
        .unwrap();
    log.set_len(log.metadata().unwrap().len() - 100).unwrap();
    let session = rig.attach(&id);
    session.run("fourth").ok();
    assert_eq!(session.stored()[..whole], before[..whole]);
    assert_gapless(&session.stored());
    rig.stop();
    assert_eq!(sql(&rig, "PRAGMA integrity_check"), ["ok"]);
}

fn start_on_a_small_disk(rig: &mut Rig) -> SmallDisk {
    let disk = SmallDisk::new(rig, 8);
    rig.start_as(disk.agentd(rig));
    disk
}

#[test]
fn a_full_disk_refuses_new_work_and_still_serves_what_is_stored() {
    let mut rig = Rig::new([say("1"), say("2")]);
    let disk = start_on_a_small_disk(&mut rig);
    let session = rig.session();
    session.run("one").ok();
    let before = session.stored();
    disk.fill(0);
    let prompt = json!({"sessionId": session.id, "text": "lost ".repeat(20_000)});
    let create = json!({"cwd": rig.project});
    for error in [
        session.client.refused("session/prompt", prompt),
        session.client.refused("session/create", create),
    ] {
        assert_eq!(error["code"], 1005, "{error}");
        assert_has(error, "full");
    }
    assert_eq!(session.stored(), before);
    disk.make_room();
    assert_eq!(session.run("two").ok().answer(), "2");
    assert_lacks(rig.model.last_request().text(), "lost");
    assert_gapless(&session.stored());
}

#[test]
fn a_turn_that_meets_a_full_disk_runs_nothing_unrecorded_and_goes_on_when_there_is_room() {
    let gate = Gate::new();
    let mut rig = Rig::new(by_step([
        say("Next.").hold(&gate).bash("echo ran >> runs"),
        say("done"),
    ]));
    let disk = start_on_a_small_disk(&mut rig);
    let session = rig.session();
    let turn = session.prompt("work");
    session.wait("message.delta");
    disk.fill(0);
    gate.open();
    assert_has(session.wait("session.warning"), "full");
    assert!(!rig.exists("runs"));
    disk.make_room();
    assert_eq!(session.finish(&turn).ok().answer(), "done");
    assert_eq!(rig.read("runs"), "ran\n");
    assert_gapless(&session.stored());
}

#[test]
fn a_command_whose_result_a_full_disk_lost_is_not_run_again() {
    let command = "echo ran >> runs; echo up; cat release";
    let mut rig = Rig::new(by_step([bash(command), say("done")]));
    rig.sh("mkfifo release");
    let disk = start_on_a_small_disk(&mut rig);
    let session = rig.session();
    let turn = session.prompt("work");
    session.wait("tool.output");
    disk.fill(0);
    rig.write("release", "finished");
    assert_has(session.wait("session.warning"), "full");
    disk.make_room();
    assert_eq!(session.finish(&turn).ok().all("tool.finished").len(), 1);
    assert_eq!(rig.read("runs"), "ran\n");
}
