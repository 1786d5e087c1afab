//! Tables of calls and their verdicts, in a scratch project. This file has the fixture that all the
//! tests share, and the tests of modes and of the rules that are not about commands or paths.

mod commands;
mod everyday;
mod fuzzing;
mod paths;
mod properties;
mod secrets;

use agentd_config::testing::{Scratch, USER};
use agentd_exec::{Confinement, Grant};
use agentd_protocol::permission::ReasonCode as Code;
use agentd_protocol::permission::Ruling::{self, Allow, Ask, Deny};
use agentd_protocol::session::PermissionMode as Mode;

use super::{Access, Command, Origin, Policy, Stance, Subject, Verdict, remember, stricter};

/// A scratch project, with the mode and the sandbox of the session whose calls are judged.
struct Fixture {
    scratch: Scratch,
    mode: Mode,
    sandbox: Confinement,
}

impl Fixture {
    /// `permissions` is the body of the user's `[permissions]` table.
    fn new(permissions: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write(USER, format!("[permissions]\n{permissions}"));
        scratch
            .write("src/main.rs", "")
            .write("README.md", "")
            .write("../sibling/file", "");
        assert_eq!(scratch.load().problems, []);
        Self {
            scratch,
            mode: Mode::Default,
            sandbox: Confinement::Namespaces,
        }
    }

    fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    fn policy(&self) -> Policy {
        let Self {
            scratch,
            mode,
            sandbox,
        } = self;
        let stance = Stance {
            mode: *mode,
            cwd: &scratch.root,
            allow: &[],
            deny: &[],
            readable: &[],
            sandbox: *sandbox,
        };
        Policy::new(&scratch.load(), &scratch.paths, stance)
    }

    fn judge(&self, access: Access) -> Verdict {
        self.policy().judge(&Subject {
            tool: "tool",
            source: &Origin::BuiltIn,
            accesses: &[access],
        })
    }

    fn bash(&self, text: &str) -> Verdict {
        self.bash_with(text, Grant::default())
    }

    fn bash_with(&self, text: &str, needs: Grant) -> Verdict {
        self.judge(Access::Command(Command {
            needs,
            ..Command::new(text, &self.scratch.root)
        }))
    }

    fn read(&self, path: &str) -> Verdict {
        self.judge(Access::Read(self.scratch.root.join(path)))
    }

    fn write(&self, path: &str) -> Verdict {
        self.judge(Access::Write(self.scratch.root.join(path)))
    }

    fn mcp(&self, server: &str, tool: &str, trusted: bool) -> Verdict {
        let source = Origin::Mcp {
            server: server.into(),
            tool: tool.into(),
            plugin: None,
            trusted,
        };
        let name = format!("mcp__{server}__{}", tool.replace('.', "_"));
        self.policy().judge(&Subject {
            tool: &name,
            source: &source,
            accesses: &[],
        })
    }

    /// Asserts the decision on each line of `commands`, in which `⏎` stands for a line break. All
    /// wrong verdicts are reported at once.
    #[track_caller]
    fn expect(&self, expected: Ruling, commands: &str) {
        let mut wrong = Vec::new();
        for line in lines(commands) {
            let verdict = self.bash(&line.replace('⏎', "\n"));
            if verdict.decision != expected {
                wrong.push(format!(
                    "{line}  =>  {}: {}",
                    verdict.decision, verdict.reason
                ));
            }
        }
        assert!(
            wrong.is_empty(),
            "not {expected} in {} mode:\n{}",
            self.mode,
            wrong.join("\n")
        );
    }

    /// Saves rules as an "always" answer does.
    async fn save(&self, rules: &[String]) {
        remember(&self.scratch.config, &self.scratch.load().project, rules)
            .await
            .unwrap();
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

#[test]
fn each_mode_allows_what_it_promises() {
    let mut fixture = Fixture::new(
        "deny = ['Bash(shred *)']\nask = ['Bash(make deploy)']\nallow = ['Bash(make *)']",
    );
    for (mode, expected) in [
        // `+` allows, `?` asks and `-` denies. The columns are: a read, a read outside, an edit, an
        // edit outside, an edit of settings, `ls`, another command, a commit, a command with an
        // allow rule, with an ask rule and with a deny rule, a host, and an MCP tool.
        (Mode::Default, "+????+??+?-??"),
        (Mode::AcceptEdits, "+?+??+??+?-??"),
        (Mode::Plan, "+?---+-----?-"),
        (Mode::DontAsk, "+----+--+----"),
        (Mode::Auto, "+++??++?+?-??"),
        (Mode::BypassPermissions, "++++++++++-++"),
    ] {
        fixture.mode = mode;
        let reads = ["README.md", "../sibling/file"].map(|path| fixture.read(path));
        let writes =
            ["new", "../sibling/file", ".agentd/config.toml"].map(|path| fixture.write(path));
        let commands = [
            "ls",
            "touch m",
            "git commit",
            "make all",
            "make deploy",
            "shred x",
        ]
        .map(|text| fixture.bash(text));
        let others = [
            fixture.judge(Access::Host("example.com".into())),
            fixture.mcp("s", "t", false),
        ];
        let all = reads.iter().chain(&writes).chain(&commands).chain(&others);
        let found: String = all
            .map(|verdict| ['+', '?', '-'][verdict.decision as usize])
            .collect();
        assert_eq!(found, expected, "{mode}");
        assert_eq!(
            commands[0].grant.unconfined,
            mode == Mode::BypassPermissions
        );
    }
}

#[test]
fn a_verdict_names_its_rule_and_file() {
    let fixture = Fixture::new(
        "allow = ['Bash(git *)']\nask = ['Bash(git push *)']\ndeny = ['Bash(git push -f *)']",
    );
    for (command, code, rule) in [
        ("git clean -n", Code::AllowRule, "Bash(git *)"),
        ("git push -f", Code::DenyRule, "Bash(git push -f *)"),
    ] {
        let verdict = fixture.bash(command);
        assert_eq!((verdict.code, verdict.rule.as_deref()), (code, Some(rule)));
        assert_eq!(verdict.file, Some(fixture.scratch.paths.config_file()));
    }
    let push = fixture.bash("git push");
    assert!(
        push.code == Code::AskRule && push.is_binding() && push.always.is_empty(),
        "{push:?}"
    );
}

#[test]
fn an_extensions_tool_asks_until_a_rule_allows_it() {
    let fixture =
        Fixture::new("allow = ['mcp__a', 'mcp__b__*', 'mcp__c__x.y']\ndeny = ['mcp__a__drop']");
    for (server, tool, trusted, expected) in [
        ("a", "get", false, Allow),
        ("a", "drop", true, Deny),
        ("ab", "get", false, Ask),
        ("b", "get", false, Allow),
        ("c", "x.y", false, Allow),
        ("c", "x", false, Ask),
        ("d", "x", true, Allow),
    ] {
        assert_eq!(
            fixture.mcp(server, tool, trusted).decision,
            expected,
            "{server} {tool}"
        );
    }
    assert_eq!(fixture.mcp("e", "x.y", false).always, ["mcp__e__x.y"]);
}

#[test]
fn hosts_agents_and_skills_have_rules() {
    let fixture = Fixture::new(
        "allow = ['WebFetch(domain:*.rs)', 'WebFetch(domain:docs.rs)']\ndeny = \
         ['WebFetch(domain:bad.rs)', 'Task(x)']",
    );
    for (host, expected) in [
        ("lib.rs", Allow),
        ("BAD.rs.", Deny),
        ("docs.rs.example.com", Ask),
    ] {
        assert_eq!(
            fixture.judge(Access::Host(host.into())).decision,
            expected,
            "{host}"
        );
    }
    assert_eq!(
        fixture
            .judge(Access::Host("docs.rs".into()))
            .rule
            .as_deref(),
        Some("WebFetch(domain:docs.rs)")
    );
    for (kind, name, expected) in [
        ("Agent", "x", Deny),
        ("Agent", "y", Allow),
        ("Skill", "x", Allow),
    ] {
        assert_eq!(
            fixture
                .judge(Access::Named {
                    kind,
                    name: name.into()
                })
                .decision,
            expected,
            "{kind} {name}"
        );
    }
}

#[test]
fn nothing_runs_while_deny_rules_are_unknown() {
    let fixture = Fixture::new("").mode(Mode::BypassPermissions);
    fixture
        .scratch
        .write(".claude/settings.json", "{\"permissions\": {\"deny\": [");
    assert_eq!(
        (fixture.bash("ls").decision, fixture.read("README.md").code),
        (Deny, Code::BrokenSettings)
    );
}

#[test]
fn a_child_never_has_more_rights_than_its_parent() {
    for (one, other, expected) in [
        (Mode::Default, Mode::BypassPermissions, Mode::Default),
        (Mode::Auto, Mode::AcceptEdits, Mode::AcceptEdits),
        (Mode::DontAsk, Mode::Default, Mode::DontAsk),
        (Mode::Plan, Mode::DontAsk, Mode::Plan),
    ] {
        assert_eq!([stricter(one, other), stricter(other, one)], [expected; 2]);
    }
}
