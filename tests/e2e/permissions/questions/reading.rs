//! The file tools read what a sandboxed `cat` would read without asking, and nothing else.

use super::*;

fn read(path: &str) -> Reply {
    call("read_file", json!({"path": path}))
}

fn with_files() -> Rig {
    rig()
        .file("../home/.pyenv/lib/it's here.txt", "needle in the open")
        .file("../home/.ssh/id", "needle SECRET")
        .file("../home/unlisted", "needle SECRET")
        .file("../outside/.env", "needle SECRET")
        .file("../home/.pyenv/diary/today", "needle SECRET")
        .file("../home/.pyenv/notes/key.pem", "needle SECRET")
        .file("../home/.pyenv/notes/asked", "needle SECRET")
        .file("../home/.aws/config", "region")
        .settings(
            "[sandbox]\nhidden = ['~/.pyenv/diary']\nreadable = ['~/.aws']\n[permissions]\ndeny = \
             ['Read(*.pem)']\nask = ['Read(~/.pyenv/notes/asked)']",
        )
}

#[test]
fn in_auto_the_file_tools_read_outside_the_workspace() {
    let rig = with_files();
    let calls = [
        read("~/.pyenv/lib/it's here.txt"),
        call("glob", json!({"pattern": "~/.pyenv/lib/*.txt"})),
        read("/etc/passwd"),
        read("~/.aws/config"),
    ];
    let played = play(&rig, &rig.session_in("auto"), "deny", calls);
    let played = played.unasked().ok();
    assert_has(played.turn.output(0), "needle in the open");
    assert_has(played.turn.output(1), "it's here.txt");
}

#[test]
fn a_search_leaves_out_what_the_sandbox_hides() {
    let rig = with_files();
    let calls = [
        call("grep", json!({"pattern": "needle", "path": "~"})),
        call("glob", json!({"pattern": "**", "path": "~"})),
        read("~"),
    ];
    let played = play(&rig, &rig.session_in("auto"), "deny", calls);
    let played = played.unasked().ok();
    assert_has(played.turn.output(0), "needle in the open");
    assert_lacks(played.turn.output(0), "SECRET");
    for index in [1, 2] {
        assert_has(played.turn.output(index), ".pyenv");
        assert_lacks(played.turn.output(index), "diary");
    }
}

#[test]
fn what_a_sandboxed_command_cannot_read_still_asks() {
    let rig = with_files();
    rig.sh("ln -s ~/.pyenv/diary/today link");
    let session = rig.session_in("auto");
    let paths = [
        "~/.ssh/id",
        "~/.pyenv/diary/today",
        "~/unlisted",
        "../outside/.env",
        "link",
        "~/.pyenv/notes/asked",
        "../data/config.toml",
        &format!("/proc/{}/environ", rig.pid()),
        "/proc/self/environ",
        "/run/no-such-file",
        "/dev/shm/no-such-file",
    ];
    for path in paths {
        let played = play(&rig, &session, "deny", [read(path)]);
        assert_eq!(played.asked.len(), 1, "{path}");
    }
    let denied = play(&rig, &session, "allow", [read("~/.pyenv/notes/key.pem")]).unasked();
    assert_eq!(denied.turn.tool(0)["status"], "denied");
}

#[test]
fn in_other_modes_a_rule_for_cat_decides() {
    let rig = with_files();
    let session = rig.session_in("default");
    let open = || [read("~/.pyenv/lib/it's here.txt")];
    play(&rig, &session, "deny", open()).only_question();

    rig.configure("permissions.allow = ['Bash(cat *)']");
    play(&rig, &session, "deny", open()).unasked().ok();
    play(&rig, &session, "deny", [read("~/.pyenv/diary/today")]).only_question();
    play(&rig, &session, "deny", [write("~/.pyenv/lib/new")]).only_question();
}
