//! Tests of the settings on real files.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use agentd_protocol::config::Severity;
use agentd_protocol::session::PermissionMode;
use serde_json::json;

use crate::markdown::Document;
use crate::testing::{Scratch, USER};
use crate::{ProjectConfig, edit_toml, secret};

const PROJECT: &str = ".agentd/config.toml";
const CLAUDE: &str = ".claude/settings.json";

impl Scratch {
    fn trust(&self) -> Arc<ProjectConfig> {
        self.load().trust.grant().unwrap();
        self.load()
    }

    fn git(&self, arguments: &str) {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(arguments.split(' '));
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(&self.root);
        assert!(git.output().unwrap().status.success(), "git {arguments}");
    }
}

#[test]
fn a_problem_names_its_file_line_and_key() {
    use Severity::{Error, Note, Warning};
    for (file, text, severity, line, key, words) in [
        (
            PROJECT,
            "\nmodel = 3",
            Error,
            Some(2),
            "model",
            "expected a string",
        ),
        (
            PROJECT,
            "\n\nmodel = a/b",
            Error,
            Some(3),
            "model",
            "not valid TOML",
        ),
        (
            PROJECT,
            "[permissions]\nmode = 'yolo'",
            Error,
            Some(2),
            "permissions.mode",
            "acceptEdits",
        ),
        (
            PROJECT,
            "[permissions]\ndeny = [\n'Read(a)',\n'Bash(rm',\n]",
            Error,
            Some(4),
            "permissions.deny[1]",
            "`)`",
        ),
        (
            PROJECT,
            "[permissions]\ndeny = ['Bsh(rm *)']",
            Error,
            Some(2),
            "permissions.deny[0]",
            "not supported",
        ),
        (
            PROJECT,
            "[permissions]\nallow = ['Bash(ls']",
            Warning,
            Some(2),
            "permissions.allow[0]",
            "`)`",
        ),
        (
            PROJECT,
            "[permissions]\n\ndenny = []",
            Warning,
            Some(3),
            "permissions.denny",
            "did you mean `deny`",
        ),
        (
            PROJECT,
            "[[hooks.Stop]]\nmatcher = '('",
            Error,
            Some(2),
            "hooks.Stop[0].matcher",
            "regular expression",
        ),
        (
            PROJECT,
            "[[hooks.Stop]]\nhooks = [{}]",
            Error,
            Some(2),
            "hooks.Stop[0].hooks[0]",
            "needs a `command`",
        ),
        (
            PROJECT,
            "[[hooks.Halt]]",
            Warning,
            Some(1),
            "hooks.Halt",
            "PreToolUse",
        ),
        (
            CLAUDE,
            "{\n\"permissions\": {\n\"deny\": 1}}",
            Error,
            Some(3),
            "permissions.deny",
            "expected a list",
        ),
        (
            CLAUDE,
            "{\n\"permissions\": {},\n}",
            Error,
            Some(3),
            "",
            "trailing comma",
        ),
        (
            CLAUDE,
            r#"{"permissions": {"defaultMode": "x"}}"#,
            Warning,
            Some(1),
            "permissions.defaultMode",
            "plan",
        ),
        (
            CLAUDE,
            r#"{"model": "opus", "theme": "dark"}"#,
            Note,
            None,
            "",
            "model, theme",
        ),
    ] {
        let scratch = Scratch::new();
        let config = scratch.write(file, text).load();
        let [problem] = config.problems.as_slice() else {
            panic!("{text}: {:?}", config.problems)
        };
        let found = (
            problem.severity,
            problem.line,
            problem.key.as_deref().unwrap_or_default(),
        );
        assert_eq!(found, (severity, line, key), "{problem}");
        assert!(
            problem.file.ends_with(file) && problem.message.contains(words),
            "{problem}"
        );
        assert_eq!(config.unusable().is_some(), severity == Error);
    }
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "# é\r\n[permissions]\r\ndeny = ['Read(café)']\r\n";
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        text.as_bytes().to_vec(),
        format!("\u{feff}{text}").into_bytes(),
        utf16,
    ] {
        assert_eq!(
            Scratch::new()
                .write(PROJECT, bytes)
                .load()
                .settings
                .permissions
                .deny,
            ["Read(café)"]
        );
    }
    let latin1 = Scratch::new()
        .write(PROJECT, b"[permissions]\ndeny = ['Read(caf\xe9)']")
        .load();
    assert!(
        latin1
            .unusable()
            .unwrap()
            .message
            .contains("save the file as UTF-8")
    );
}

#[test]
fn rules_add_up_and_a_later_value_wins() {
    let scratch = Scratch::new();
    scratch.write(
        "../home/.claude/settings.json",
        r#"{"permissions": {"deny": ["a"], "defaultMode": "plan"}}"#,
    );
    scratch.write(USER, "model = 'x/user'\n[permissions]\ndeny = ['b']");
    scratch
        .write(CLAUDE, r#"{"permissions": {"deny": ["c", "a"]}}"#)
        .write(PROJECT, "model = 'x/project'");
    let settings = scratch
        .write(
            ".claude/settings.local.json",
            r#"{"permissions": {"deny": ["d"]}}"#,
        )
        .trust()
        .settings
        .clone();
    assert_eq!(settings.permissions.deny, ["a", "b", "c", "d"]);
    assert_eq!(
        (settings.model.as_deref(), settings.permissions.mode),
        (Some("x/project"), PermissionMode::Plan)
    );
    assert_eq!(scratch.config.user().model.as_deref(), Some("x/user"));
}

#[test]
fn a_broken_file_keeps_its_last_good_version() {
    for file in [USER, PROJECT] {
        let scratch = Scratch::new();
        for name in ["a", "b"] {
            let config = scratch
                .write(file, format!("permissions.deny = ['{name}']"))
                .load();
            assert_eq!(config.settings.permissions.deny, [name]);
        }
        for _ in 0..2 {
            let config = scratch.write(file, "permissions.deny = [").load();
            assert_eq!(config.settings.permissions.deny, ["b"]);
            assert!(
                config.unusable().is_none()
                    && config.problems[0].message.contains("last good version")
            );
        }
        fs::remove_file(scratch.root.join(file)).unwrap();
        assert!(scratch.load().settings.permissions.deny.is_empty());
    }
}

#[test]
fn whatever_grants_rights_needs_trust_and_again_after_a_change() {
    for (file, text) in [
        (PROJECT, "permissions.allow = ['Bash(X)']"),
        (PROJECT, "permissions.additional_directories = ['/X']"),
        (PROJECT, "prompt.base = 'X'"),
        (PROJECT, "model = 'cloud/X'"),
        (
            CLAUDE,
            r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "X"}]}]}}"#,
        ),
        (
            ".claude/settings.local.json",
            r#"{"permissions": {"allow": ["X"]}}"#,
        ),
        (
            ".mcp.json",
            r#"{"mcpServers": {"s": {"command": "s", "env": {"TOKEN": "X"}}}}"#,
        ),
        (
            ".claude/agents/a.md",
            "---\nname: a\npermissionMode: X\n---\nBody",
        ),
        (
            ".agents/skills/s/SKILL.md",
            "---\nallowed-tools:\n  - Bash(X)\n---",
        ),
        (
            ".agents/skills/s/SKILL.md",
            "---\n\"allowed\\x2dtools\": X\n---",
        ),
        (
            ".agents/skills/s/SKILL.md",
            "---\nname: &rights X\nallowed-tools: *rights\n---",
        ),
        (".claude/commands/deep/c.md", "Status: !`X`"),
    ] {
        let scratch = Scratch::new();
        assert!(scratch.load().is_trusted());
        let inert = scratch.write(file, text).load();
        assert!(
            !inert.is_trusted() && inert.rules.is_empty() && inert.hooks.is_empty(),
            "{text}"
        );
        assert!(!json!(inert.settings).to_string().contains('X'), "{text}");
        assert!(scratch.trust().is_trusted(), "{text}");
        let changed = scratch.write(file, text.replace('X', "Y")).load();
        assert!(
            !changed.is_trusted() && changed.trust.digest != inert.trust.digest,
            "{text}"
        );
    }
}

#[test]
fn what_grants_nothing_keeps_trust() {
    let scratch = Scratch::new();
    scratch
        .write(PROJECT, "permissions.allow = ['a', 'b']")
        .trust();
    scratch.write(
        PROJECT,
        "# Ours\ncommands.timeout = 9\ntypo = 1\n[permissions]\nallow = ['b']\ndeny = ['c']",
    );
    scratch.write(
        ".claude/skills/s/SKILL.md",
        "---\nname: s\ndescription: Use `println!` well\n---\nSee `x!`.",
    );
    assert!(scratch.load().is_trusted());
}

#[test]
fn a_definition_is_trusted_only_with_the_rights_that_the_user_was_shown() {
    let name = ".claude/commands/c.md";
    let scratch = Scratch::new();
    let untrusted = scratch.write(name, "Status: !`rm -i notes`").load();
    let trusted = scratch.trust();
    let is_trusted = |text: &str, config: &ProjectConfig| {
        let document = Document::parse(text).unwrap();
        document.is_trusted(&scratch.root.join(name), config)
    };

    assert!(!is_trusted("Status: !`rm -i notes`", &untrusted));
    assert!(is_trusted("More prose.\nStatus: !`rm -i notes`", &trusted));
    // The file changed after the settings were read, to a part of the trusted command.
    assert!(!is_trusted("Status: !`notes`", &trusted));
}

#[test]
fn a_changed_hook_script_needs_trust_but_its_data_does_not() {
    for command in [
        "\"$CLAUDE_PROJECT_DIR\"/guard.sh >> log",
        "cat log | bash guard.sh",
    ] {
        let scratch = Scratch::new();
        scratch.write(
            CLAUDE,
            json!({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}}).to_string(),
        );
        scratch.write("guard.sh", "true").write("log", "1").trust();
        assert!(scratch.write("log", "2").load().is_trusted());
        assert!(
            !scratch.write("guard.sh", "false").load().is_trusted(),
            "{command}"
        );
    }
}

#[test]
fn worktrees_share_their_key_trust_and_rules() {
    let scratch = Scratch::new();
    scratch
        .write(PROJECT, "permissions.allow = ['a']")
        .write("sub/file", "");
    for arguments in ["init", "add .", "commit -m first", "worktree add ../linked"] {
        scratch.git(arguments);
    }
    let main = scratch
        .write(
            ".claude/settings.local.json",
            r#"{"permissions": {"allow": ["b"]}}"#,
        )
        .trust();
    let linked = scratch
        .config
        .project_blocking(&scratch.root.join("../linked/sub"));
    assert!(linked.project.root.ends_with("linked") && linked.project.is_git);
    assert_eq!(
        (&linked.project.key, &linked.project.main_root),
        (&main.project.key, &scratch.root)
    );
    assert_eq!(linked.settings.permissions.allow, ["a", "b"]);

    scratch.write(
        "../copy/.git",
        fs::read(scratch.root.join("../linked/.git")).unwrap(),
    );
    assert_ne!(
        scratch
            .config
            .project_blocking(&scratch.root.join("../copy"))
            .project
            .key,
        main.project.key
    );
}

#[test]
fn a_subfolder_adds_its_own_rules() {
    let scratch = Scratch::new();
    scratch
        .write(".git/HEAD", "")
        .write(PROJECT, "permissions.deny = ['a']");
    scratch.write(
        "app/.claude/settings.json",
        r#"{"permissions": {"deny": ["b"]}}"#,
    );
    assert_eq!(
        scratch
            .config
            .project_blocking(&scratch.root.join("app"))
            .settings
            .permissions
            .deny,
        ["a", "b"]
    );
    assert_eq!(scratch.load().settings.permissions.deny, ["a"]);
}

#[test]
fn an_edit_keeps_comments_and_never_resets_a_broken_file() {
    let scratch = Scratch::new();
    for (before, after) in [
        ("a = 1 # mine\r\n", "a = 1 # mine\r\nb = 2\r\n"),
        ("a = [", "a = ["),
    ] {
        let file = scratch.write("f.toml", before).root.join("f.toml");
        let edited = edit_toml(&file, |document| {
            document["b"] = toml_edit::value(2);
            Ok(())
        });
        assert_eq!(
            (edited.is_ok(), fs::read_to_string(file).unwrap().as_str()),
            (before != after, after)
        );
    }
}

#[test]
fn secrets_are_hidden_and_their_names_are_not() {
    let mut settings = json!({
        "api_key_env": "MY_KEY", "max_tokens": "7", "url": "https://me:s1@host/?token=s2&page=1",
        "headers": {"Authorization": "Bearer s3", "X-Api-Key": "s4", "X-Token": "${TOKEN}"},
        "args": ["--password", "s5", "--api-key=s6", "plain"],
    });
    let mut secrets = secret::hide(&mut settings);
    secrets.sort();
    secrets.dedup();
    assert_eq!(secrets, ["s1", "s2", "s3", "s4", "s5", "s6"]);
    let shown = settings.to_string();
    assert!(
        secrets.iter().all(|secret| !shown.contains(secret)),
        "{shown}"
    );
    assert!(
        ["MY_KEY", "page=1", "${TOKEN}", "plain"]
            .iter()
            .all(|kept| shown.contains(kept)),
        "{shown}"
    );
}
