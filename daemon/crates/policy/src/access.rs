//! What a call declares that it touches, and where its tool comes from.

use std::path::{Path, PathBuf};

use agentd_config::rule::HostPattern;
use agentd_exec::Grant;

use super::GitSettings;

/// One thing that a tool call touches. The policy judges each access separately.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// Reading a file or a folder. The path is absolute, and the policy resolves its links.
    Read(PathBuf),
    /// Creating, changing or deleting a file. The path is as for `Read`.
    Write(PathBuf),
    Command(Command),
    Input(Input),
    /// Fetching from a host.
    Host(String),
    /// Searching the web, through a model's provider.
    WebSearch,
    /// Letting a sandboxed command connect to these hosts.
    Connect(HostPattern),
    /// Using what a rule such as `Agent(name)` or `Skill(name)` names.
    Named {
        kind: &'static str,
        name: String,
    },
}

/// Running a shell command line.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub text: String,
    pub cwd: PathBuf,
    /// What the call asks for beyond the sandbox.
    pub needs: Grant,
    /// They tell which of the line's git commands need the user's credentials.
    pub git: GitSettings,
    pub launch: Launch,
}

/// Typing into the terminal of a running job.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub text: String,
    /// The line that started the job, and the folder in which it did.
    pub job: String,
    pub cwd: PathBuf,
    /// Whether the job got anything that the plain sandbox withholds, or runs without a sandbox.
    pub has_more_access: bool,
}

/// How a tool can start a command line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launch {
    /// In one shell, as a job must be.
    Whole,
    /// As the verdict's [`Segment`](super::Segment)s, if it has any.
    InSegments,
}

impl Command {
    /// A line that asks for nothing, with git's settings unread.
    pub fn new(text: impl Into<String>, cwd: &Path) -> Self {
        Self {
            text: text.into(),
            cwd: cwd.to_owned(),
            needs: Grant::default(),
            git: GitSettings::default(),
            launch: Launch::InSegments,
        }
    }
}

/// Where a tool comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    BuiltIn,
    Mcp {
        server: String,
        /// The server's name for the tool, which rules match.
        tool: String,
        /// The plugin that brought the server, if any.
        plugin: Option<String>,
        /// Whether the settings let the server's tools run without asking.
        trusted: bool,
    },
}
