//! Fuzzes the parsers of definitions, rules and settings files, and keeps what that has found.

use std::path::Path;

use agentd_core::fuzz::{Corpus, within_bounds};
use agentd_protocol::permission::Ruling;

use crate::layer::Layer;
use crate::markdown::{self, Document};
use crate::rule::{Rule, Target};

#[test]
fn fuzz_front_matter() {
    let corpus = Corpus {
        name: "front-matter",
        seeds: &[
            "---\nname: a\ntools: Read, Bash(git *)\nmaxTurns: 3\n---\nRun !`ls` and\n```!\npwd\n```",
            "---\ndescription: Use when: <example>\nuser: hi\n</example>\ntools:\n  - Read\n---\n",
            "---\na: &a [x, y]\nb: &b [*a, *a]\nallowed-tools: *b\nc: |\n  text\n---\n$1",
            "---\nhooks:\n  PreToolUse:\n    - matcher: ^(?!Read)\n      hooks: [{command: a, if: Bash}]\n---",
        ],
        words: &[
            "---\n",
            "- ",
            "? ",
            ": ",
            "a: b\n",
            "*a, ",
            "*b, ",
            "&a ",
            "!t ",
            "# ",
            " !`a`",
            "```",
            "<example>",
            "hooks:\n",
            "  ",
            "<<: *a\n",
        ],
        pairs: &[
            ("[", "]"),
            ("{a: ", "}"),
            ("(", ")"),
            ("\"", "\""),
            ("(?=", ")"),
        ],
        max_bytes: 256 << 10,
    };
    corpus.fuzz(read_definition);
}

fn read_definition(text: &str) {
    let Ok(document) = Document::parse(text) else {
        return;
    };
    document.rights();
    document.text("description");
    document.list("tools");
    markdown::parts(&document.body);
    for hook in document.hooks(Path::new("/a.md"), None).0 {
        hook.matches("mcp__server__tool");
    }
}

#[test]
fn fuzz_rules() {
    let corpus = Corpus {
        name: "rules",
        seeds: &[
            "Bash(git push * --force:*)",
            "Read(//etc/**/{a,b}/[c-f]?.pem)",
            "Edit(~/.env*)",
            "Host(*.example.com:443)",
            "Host([::1]:5432)",
            "WebFetch(domain:example.com)",
            "Grant(write /tmp/a: make *)",
            "mcp__server__*",
        ],
        words: &[
            "*", "**/", "?", "\\*", "[!a]", "[é-", "{a,b}", "../", ":", ".", "|", "xn--",
        ],
        pairs: &[("(", ")"), ("{a,", "}"), ("[", "]"), ("{*", "}")],
        max_bytes: 256 << 10,
    };
    corpus.fuzz(read_rule);
}

fn read_rule(text: &str) {
    for ruling in [Ruling::Allow, Ruling::Deny] {
        match Rule::parse(ruling, text).map(|rule| rule.target) {
            Ok(Target::Command(pattern) | Target::Tool(pattern) | Target::Host(pattern)) => {
                pattern.matches(text);
                pattern.matches("git push origin --force");
            }
            Ok(Target::Read(Some(pattern)) | Target::Edit(Some(pattern))) => {
                pattern.matches(Path::new("etc/x/a/dd.pem"));
            }
            _ => {}
        }
    }
}

#[test]
fn fuzz_settings() {
    let corpus = Corpus {
        name: "settings",
        seeds: &[
            "model = 'a/b'\n[permissions]\ndeny = ['Read(.env)']\n[sandbox]\nhosts = ['a.test']\n",
            "[[hooks.Stop]]\nmatcher = 'a|b'\nhooks = [{ command = 'c', timeout = 1.5, x = 1 }]\n",
            r#"{"permissions": {"allow": ["Bash(ls)"], "disableAutoMode": "disable"}, "x": [1]}"#,
            r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "prompt", "if": "Bash"}]}]}}"#,
            r#"{"sandbox": {"filesystem": {"denyRead": ["~/a*"]}}, "deniedMcpServers": [{}]}"#,
        ],
        words: &[
            "a.",
            "[a]\n",
            "a = 1\n",
            "\"a\": 1, ",
            "null",
            "\"Bad(\", ",
            "{}, ",
            "nan",
        ],
        pairs: &[
            ("[", "]"),
            ("{a = ", "}"),
            ("{a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a = ", "}"),
            ("{\"a\": ", "}"),
            ("(", ")"),
        ],
        max_bytes: 64 << 10,
    };
    corpus.fuzz(|text| {
        for file in ["/p/.agentd/config.toml", "/p/.claude/settings.json"] {
            _ = Layer::from_text(Path::new(file), Some(Path::new("/p")), text);
        }
    });
}

#[test]
fn a_definition_costs_no_more_than_its_size() {
    let large = "x".repeat(100_000);
    let copies = "*a,".repeat(40_000);
    for text in [
        format!("---\nx: [&a {large}, {copies}]\n---\n"),
        format!("---\nx: {}\n---\n", "[".repeat(250_000)),
        format!("---\nx:\n {}a\n---\n", "- ".repeat(100_000)),
        " !`a`".repeat(50_000),
    ] {
        within_bounds(|| {
            read_definition(&text);
            let value = Document::parse(&text).unwrap().text("x");
            assert!(value.unwrap_or_default().len() < text.len());
        });
    }
}

#[test]
fn an_example_that_is_never_closed_hides_no_key() {
    let text = "---\ndescription: See: <example>\ntools: Read\n---\n";
    assert_eq!(
        Document::parse(text).unwrap().list("tools").unwrap(),
        ["Read"]
    );
}

#[test]
fn a_glob_that_is_too_large_to_compile_is_an_invalid_rule() {
    let rule = |count| Rule::parse(Ruling::Deny, &format!("Read({})", "?".repeat(count)));
    assert!(rule(4096).is_ok() && rule(250_000).is_err());
}
