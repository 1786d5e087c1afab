//! The syntax of permission rules, such as `Bash(cargo test *)` and `Read(.env)`. The policy crate
//! matches calls against the parsed rules.

mod host_pattern;
mod path_pattern;
mod wildcard;

use std::path::{Path, PathBuf};

use agentd_core::MAX_GLOB_BYTES;
use agentd_protocol::permission::Ruling;

pub use self::host_pattern::{Destination, HostPattern, NotAHost};
pub use self::path_pattern::PathPattern;
pub use self::wildcard::Wildcard;

/// One allow, ask or deny rule.
#[derive(Debug)]
pub struct Rule {
    pub ruling: Ruling,
    /// The rule as it was written.
    pub text: String,
    pub target: Target,
    /// The settings file that declares the rule. A rule of one run or one agent has none.
    pub file: Option<PathBuf>,
    /// The folder that the rule's paths are relative to. Without it, that is the project's root.
    pub base: Option<PathBuf>,
}

/// What a rule covers.
#[derive(Debug)]
pub enum Target {
    Command(Wildcard),
    /// Reading the matching paths, or without a pattern every path.
    Read(Option<PathPattern>),
    /// Changing the matching paths, or without a pattern every path.
    Edit(Option<PathPattern>),
    /// Fetching from the matching hosts.
    Host(Wildcard),
    /// A sandboxed command's connections to the matching hosts. Its rules are written `Host(…)`.
    Connect(HostPattern),
    /// A subagent or a skill by its name. `kind` is `Agent` or `Skill`.
    Named {
        kind: &'static str,
        name: Wildcard,
    },
    /// A tool by its name, whatever the call touches.
    Tool(Wildcard),
    /// Lets matching commands have something that the sandbox withholds.
    Grant {
        need: Need,
        command: Wildcard,
    },
    /// Making branches, staging and committing in the project's own repository.
    Git(GitWork),
}

/// How much a `Git(…)` rule allows. The second includes the first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum GitWork {
    Ordinary,
    /// A commit that is signed may also run outside the sandbox.
    Signed,
}

/// Something that the sandbox withholds from a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Network,
    /// Write access to `.git`.
    Git,
    Write(PathBuf),
    /// Running with no sandbox at all.
    Unconfined,
}

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("the rule {rule:?} is not valid: {hint}")]
    Syntax { rule: String, hint: String },
    #[error(
        "the rule {0:?} is not supported: only Bash, Read, Edit, WebFetch, Host, Agent, Skill and \
         Grant take a pattern"
    )]
    UnknownTool(String),
    #[error(
        "the rule {0:?} is not supported: there are only the allow rules Git(ordinary) and \
         Git(signed); name other commands as in Bash(git push *)"
    )]
    UnknownGitWork(String),
    #[error("the rule {0:?} is not supported: a pattern cannot be negated with `!`")]
    Negated(String),
}

impl RuleError {
    /// Whether the rule is well formed, and means something to another program.
    pub fn is_unsupported(&self) -> bool {
        !matches!(self, Self::Syntax { .. })
    }
}

impl Rule {
    /// Parses `Tool` or `Tool(pattern)`.
    pub fn parse(ruling: Ruling, text: &str) -> Result<Self, RuleError> {
        let text = text.trim();
        Ok(Self {
            ruling,
            text: text.to_owned(),
            target: RuleText::split(text)?.target(ruling)?,
            file: None,
            base: None,
        })
    }

    pub(crate) fn declared_in(self, file: &Path, base: Option<&Path>) -> Self {
        Self {
            file: Some(file.to_owned()),
            base: base.map(Path::to_owned),
            ..self
        }
    }
}

/// What people put between two rules. Read as one rule, they would match neither's calls.
const JOINERS: [char; 3] = ['|', ',', '&'];

/// A rule's text, split at its parentheses.
struct RuleText<'a> {
    whole: &'a str,
    tool: &'a str,
    /// A rule without a pattern has `*`.
    pattern: &'a str,
}

impl<'a> RuleText<'a> {
    fn split(whole: &'a str) -> Result<Self, RuleError> {
        let (tool, pattern) = match whole.split_once('(') {
            Some((tool, rest)) => match rest.strip_suffix(')') {
                Some(pattern) => (tool.trim(), pattern.trim()),
                None => return Err(syntax_error(whole, "it must end with `)`")),
            },
            None => (whole, ""),
        };
        if tool.is_empty() || tool.contains([' ', ')']) {
            let hint = "write Tool or Tool(pattern), such as Bash(cargo test *)";
            return Err(syntax_error(whole, hint));
        }
        if tool.contains(JOINERS) || runs_into_another_rule(pattern) {
            return Err(syntax_error(
                whole,
                "write each rule as an entry of its own",
            ));
        }
        Ok(Self {
            whole,
            tool,
            pattern: if pattern.is_empty() { "*" } else { pattern },
        })
    }

    /// A tool may be given by agentd's name for it or by Claude Code's.
    fn target(&self, ruling: Ruling) -> Result<Target, RuleError> {
        let has_pattern = self.pattern != "*";
        Ok(match self.tool.to_ascii_lowercase().as_str() {
            "bash" => Target::Command(self.command_pattern(ruling)),
            "read" => Target::Read(self.path_pattern()?),
            "read_file" | "grep" | "glob" if has_pattern => Target::Read(self.path_pattern()?),
            "edit" | "write" | "multiedit" | "edit_file" | "write_file" | "apply_patch" => {
                Target::Edit(self.path_pattern()?)
            }
            "webfetch" | "web_fetch" => Target::Host(self.host_pattern()?),
            "host" => {
                let invalid = |error: NotAHost| syntax_error(self.whole, &error.to_string());
                Target::Connect(self.pattern.parse().map_err(invalid)?)
            }
            "agent" | "task" => Target::Named {
                kind: "Agent",
                name: Wildcard::new(self.pattern),
            },
            "skill" => Target::Named {
                kind: "Skill",
                name: Wildcard::command(self.pattern),
            },
            "grant" => self.grant(ruling)?,
            "git" => self.git_work(ruling)?,
            _ if has_pattern => return Err(RuleError::UnknownTool(self.whole.to_owned())),
            name @ ("grep" | "glob") => Target::Tool(Wildcard::new(name)),
            "websearch" => Target::Tool(Wildcard::new("web_search")),
            "notebookedit" => Target::Tool(Wildcard::new("edit_notebook")),
            "todowrite" => Target::Tool(Wildcard::new("todo_write")),
            "askuserquestion" => Target::Tool(Wildcard::new("ask_user")),
            _ => Target::Tool(Wildcard::new(self.tool)),
        })
    }

    fn command_pattern(&self, ruling: Ruling) -> Wildcard {
        // An allow rule for an exact command keeps its blanks, which may be inside quotes.
        if ruling == Ruling::Allow && !self.pattern.ends_with('*') {
            return Wildcard::command(self.pattern);
        }
        // In other rules a doubled blank is a typo, with which the rule would match nothing.
        let words: Vec<&str> = self.pattern.split_whitespace().collect();
        Wildcard::command(&words.join(" "))
    }

    fn path_pattern(&self) -> Result<Option<PathPattern>, RuleError> {
        if self.pattern == "*" {
            return Ok(None);
        }
        if self.pattern.starts_with('!') {
            return Err(RuleError::Negated(self.whole.to_owned()));
        }
        if self.pattern.len() > MAX_GLOB_BYTES {
            let hint = format!("its pattern has more than {MAX_GLOB_BYTES} bytes");
            return Err(syntax_error(self.whole, &hint));
        }
        PathPattern::parse(self.pattern)
            .map(Some)
            .map_err(|error| syntax_error(self.whole, &error.kind().to_string()))
    }

    fn host_pattern(&self) -> Result<Wildcard, RuleError> {
        let host = self.pattern.strip_prefix("domain:").unwrap_or(self.pattern);
        let host = host.trim().trim_end_matches('.');
        if host.contains('/') {
            let hint = "name a host, as in WebFetch(domain:example.com)";
            return Err(syntax_error(self.whole, hint));
        }
        Ok(Wildcard::new(&host.to_lowercase()))
    }

    fn git_work(&self, ruling: Ruling) -> Result<Target, RuleError> {
        match (ruling, self.pattern) {
            (Ruling::Allow, "ordinary") => Ok(Target::Git(GitWork::Ordinary)),
            (Ruling::Allow, "signed") => Ok(Target::Git(GitWork::Signed)),
            // Other agents' settings may name a tool of that name, and must stay usable.
            (_, "*") => Ok(Target::Tool(Wildcard::new(self.tool))),
            _ => Err(RuleError::UnknownGitWork(self.whole.to_owned())),
        }
    }

    fn grant(&self, ruling: Ruling) -> Result<Target, RuleError> {
        if ruling == Ruling::Allow
            && let Some((need, command)) = self.pattern.split_once(": ")
            && let Some(need) = parse_need(need.trim())
        {
            let command = Wildcard::command(command.trim());
            return Ok(Target::Grant { need, command });
        }
        let hint = "it must be an allow rule, Grant(ACCESS: command), with network, git, \
                    unconfined or write PATH";
        Err(syntax_error(self.whole, hint))
    }
}

fn parse_need(text: &str) -> Option<Need> {
    Some(match text {
        "network" => Need::Network,
        "git" => Need::Git,
        "unconfined" => Need::Unconfined,
        _ => Need::Write(text.strip_prefix("write ")?.trim().into()),
    })
}

/// Whether a pattern reads like `a *)|Bash(b *`, which is what two joined rules leave.
fn runs_into_another_rule(pattern: &str) -> bool {
    pattern.split_once(')').is_some_and(|(first, rest)| {
        !first.contains('(') && rest.trim_start().starts_with(JOINERS) && rest.contains('(')
    })
}

fn syntax_error(rule: &str, hint: &str) -> RuleError {
    RuleError::Syntax {
        rule: rule.to_owned(),
        hint: hint.to_owned(),
    }
}
