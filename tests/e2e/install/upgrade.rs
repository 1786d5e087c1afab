//! New programs under a running turn, and an older or newer database under a new daemon.

use std::os::unix::fs::MetadataExt;

use sqlx::Connection;

use super::*;

#[test]
fn a_turn_outlasts_the_replacement_of_the_programs_and_the_restart_after_it() {
    let (replaced, restarted) = (Gate::new(), Gate::new());
    let rig = Rig::new(by_step([
        after(&replaced).bash("echo old >> runs"),
        after(&restarted).bash("echo new >> runs"),
        say("done"),
    ]));
    let install = || ["agentctl", "agentd"].map(|name| place(name, &rig.root.join("bin")));
    let [agentctl, agentd] = install();
    let runs_installed = || {
        let inode = |path: &Path| path.metadata().unwrap().ino();
        inode(format!("/proc/{}/exe", rig.pid()).as_ref()) == inode(&agentd)
    };
    let client = rig.program(&agentctl).args(["run", "--mode", "auto", "--allow", "Bash", "work"]).spawn();
    replaced.reached();
    install();
    replaced.open();
    restarted.reached();
    assert!(!runs_installed());
    rig.program(&agentctl).args(["daemon", "restart"]).run().ok();
    restarted.open();
    assert_eq!(client.finish().ok().stdout, "done\n");
    assert!(runs_installed());
    assert_eq!(rig.read("runs"), "old\nnew\n");
}

fn execute(database: &Path, statements: &'static str) {
    block_on(async {
        let mut connection = sqlx::SqliteConnection::connect(database.to_str().unwrap()).await.unwrap();
        sqlx::raw_sql(statements).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    });
}

/// The format is in the file's header.
fn format_of(database: &Path) -> u8 {
    std::fs::read(database).unwrap()[63]
}

fn home_of_the_first_format() -> (Rig, PathBuf) {
    let rig = Rig::new([say("hello")]);
    let database = rig.data.join("agentd.db");
    rig.write(&database, "");
    execute(&database, include_str!("../../../migrations/0001_sessions.sql"));
    execute(&database, "INSERT INTO blobs VALUES ('from before', x'00'); PRAGMA user_version = 1");
    (rig, database)
}

#[test]
fn a_migration_backs_the_database_up_first() {
    let (rig, database) = home_of_the_first_format();
    rig.session().run("hi").ok();
    rig.stop();
    let copy = rig.data.join("backups/agentd-format-1.db");
    assert!(format_of(&copy) == 1 && format_of(&database) > 1);
    assert_has(String::from_utf8_lossy(&rig.bytes(&copy)), "from before");
    assert_eq!(copy.metadata().unwrap().mode() & 0o777, 0o600);
    rig.start();
    assert_eq!(files_under(&rig.data.join("backups")), [copy]);
}

#[test]
fn a_database_that_cannot_be_backed_up_is_not_migrated() {
    let (rig, database) = home_of_the_first_format();
    rig.write(rig.data.join("backups"), "in the way");
    assert_has(rig.agentd().run().exits(1).stderr, "cannot be backed up");
    assert_eq!(format_of(&database), 1);
}

#[test]
fn a_backup_from_a_newer_release_is_refused_with_not_a_byte_changed() {
    let (rig, database) = home_of_the_first_format();
    execute(&database, "PRAGMA user_version = 200");
    let before = rig.bytes(&database);
    assert_has(rig.agentd().run().exits(1).stderr, "newer");
    assert!(rig.bytes(&database) == before, "the database was changed");
}
