//! The keys of a `.claude/settings.json` that take rights away, besides its rules.

use super::*;

const FILE: &str = ".claude/settings.json";

#[test]
fn a_disabled_mode_is_refused_and_ends_for_a_session_that_is_in_it() {
    let rig = with_permissions("").git();
    let earlier = rig.session_in("bypassPermissions");
    let permissions = json!({"disableBypassPermissionsMode": "disable"});
    let settings = json!({"permissions": permissions, "disableAutoMode": "disable"});
    rig.write(FILE, settings.to_string());

    for mode in ["bypassPermissions", "auto"] {
        let ran = rig.ctl(["run", "--mode", mode, "go"]);
        assert_has(ran.stderr, &format!("the mode {mode} is disabled"));
    }
    rig.ctl(["task", "add", "Work"]).ok();
    assert_has(
        rig.ctl(["task", "run", "--mode", "auto"]).stderr,
        "is disabled",
    );
    assert!(rig.model.requests().is_empty());

    let asked = attempt(&rig, &earlier, bash("touch made"));
    assert_eq!(asked.fate, "asked");
    assert_has(json!(asked.turn.events), "works in default mode");
}

#[test]
fn other_restrictions_are_enforced_or_named() {
    let settings = json!({
        "disableSkillShellExecution": true,
        "disabledMcpjsonServers": ["tracker"],
        "allowedMcpServers": [],
        "sandbox": {"filesystem": {"denyRead": ["./private"], "denyWrite": ["locked"]}},
    });
    let servers = json!({"mcpServers": {"tracker": {"command": "true"}}});
    let rig = with_permissions("")
        .file(FILE, settings.to_string())
        .file(".mcp.json", servers.to_string())
        .file(".claude/commands/look.md", "!`touch made`")
        .file("private/notes", "not for commands");
    rig.ctl(["trust", "--yes"]).ok();

    let stderr = rig.ctl(["run", "--mode", "auto", "/look"]).ok().stderr;
    assert_has(&stderr, "allowedMcpServers");
    assert_has(&stderr, "does not enforce");
    assert!(!rig.exists("made"));
    assert_has(rig.ctl(["mcp", "list"]).stdout, "disabled");

    let session = rig.session_in("auto");
    assert_lacks(
        attempt(&rig, &session, bash("cat priv*/*")).output,
        "not for commands",
    );
    assert_eq!(attempt(&rig, &session, write("locked/a")).fate, "denied");
}
