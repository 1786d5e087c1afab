//! The instruction files that people write for Claude Code.

use crate::harness::*;

#[test]
fn each_place_of_instructions_is_read_in_order_and_in_worktrees_too() {
    let rig = Rig::new(script(|_| say("ok")));
    let app = rig.home.join("work/app");
    let settings = r#"{"claudeMdExcludes": ["**/rules/other-team/**"],
        "permissions": {"allow": ["Read(~/.claude/shared.md)"]}}"#;
    for (path, text) in [
        (".claude/settings.json", settings),
        (".claude/rules/mine.md", "MY-RULE"),
        (".claude/shared.md", "MY-IMPORT"),
        (".claude/private.md", "HIDDEN"),
        ("work/CLAUDE.md", "FROM-ABOVE"),
        ("work/app/.gitignore", "CLAUDE.local.md"),
        (
            "work/app/.claude/CLAUDE.md",
            "<!-- HIDDEN\n-->\nTEAM-FILE @../a.md#part @~/.claude/private.md",
        ),
        ("work/app/a.md", "TEAM-IMPORT"),
        (
            "work/app/.claude/rules/deep/all.md",
            "\u{feff}---\r\ndescription: HIDDEN\r\n---\r\nTEAM-RULE",
        ),
        ("work/app/.claude/rules/other-team/a.md", "HIDDEN"),
        (
            "work/app/CLAUDE.local.md",
            "LOCAL-FILE @~/.claude/shared.md @a.md",
        ),
    ] {
        rig.write(rig.home.join(path), text);
    }
    rig.sh("cd ~/work/app && git init -q && git add . && git commit -qm a && git worktree add -q ~/linked");

    let parts = "MY-RULE FROM-ABOVE TEAM-FILE TEAM-IMPORT TEAM-RULE LOCAL-FILE MY-IMPORT";
    for folder in [app, rig.home.join("linked")] {
        let folder = folder.to_str().unwrap();
        let ran = rig.ctl(["run", "-C", folder, "hi"]).ok();
        assert_has(ran.stderr, "private.md");
        let system = rig.model.last_request().system();
        let found: Vec<_> = system
            .split_whitespace()
            .filter(|word| parts.split(' ').any(|part| part == *word))
            .collect();
        assert_eq!(found.join(" "), parts);
        assert_lacks(system, "HIDDEN");
        assert_has(rig.ctl(["doctor", "-C", folder]).stdout, "CLAUDE.local.md");
    }
}

#[test]
fn a_rule_with_paths_arrives_once_when_a_matching_file_is_touched() {
    let read = |path: &str| call("read_file", json!({"path": path}));
    let rig = Rig::new([
        read("src/a.rs"),
        read("top.py"),
        read("src/b.tsx"),
        read("src/b.tsx"),
        say("ok"),
    ])
    .file(
        ".claude/rules/web.md",
        "---\npaths: src/**/*.{ts,tsx}, lib\n---\nWEB-RULE",
    )
    .file("src/a.rs", "a")
    .file("src/b.tsx", "b")
    .file("top.py", "c");
    let users = rig.home.join(".claude/rules/python.md");
    rig.write(users, "---\npaths:\n  - **/*.py\n---\nPYTHON-RULE");
    rig.session().run("hi").ok();

    let counts = |rule: &str| -> Vec<_> {
        let requests = rig.model.requests();
        requests
            .iter()
            .map(|request| request.text().matches(rule).count())
            .collect()
    };
    assert_eq!(counts("PYTHON-RULE"), [0, 0, 1, 1, 1]);
    assert_eq!(counts("WEB-RULE"), [0, 0, 0, 1, 1]);
}
