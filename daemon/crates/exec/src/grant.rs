//! What a command's sandbox is made from, and what this machine can enforce of it.

use std::path::PathBuf;

use agentd_protocol::id::SessionId;

use crate::WorktreeView;

/// Describes the sandbox that one command is to run in.
#[derive(Clone, Debug)]
pub struct Sandbox {
    /// The command's session, whose commands share a loopback interface and a temporary folder.
    pub session: SessionId,
    /// The root of the checkout, with no link in its path.
    pub workspace: PathBuf,
    /// Set if the workspace is one of the daemon's worktrees.
    pub worktree: Option<WorktreeView>,
    /// Identifies the project, whose commands share tool caches.
    pub project_key: String,
    pub grant: Grant,
    /// The command has the network, or is an install that has hosts to download from.
    pub may_download: bool,
    /// Paths to show even if they lie in a hidden folder.
    pub readable: Vec<PathBuf>,
    /// Paths to show if they are hidden only because they lie in the home folder.
    pub shown: Vec<PathBuf>,
    /// Paths to hide, in addition to the daemon's files and most of the home folder.
    pub hidden: Vec<PathBuf>,
    /// Paths to keep read-only even if they lie in a writable folder.
    pub protected: Vec<PathBuf>,
    /// The command has git replace files of the checkout, which may be protected ones.
    pub checks_out: bool,
    /// The command runs in the background.
    pub is_job: bool,
    /// Set if the command is another vendor's agent.
    pub agent: Option<AgentRights>,
}

/// What another vendor's agent gets beyond the plain sandbox, in a home folder that is private to
/// its session. The paths are absolute, and need not exist.
#[derive(Clone, Debug, Default)]
pub struct AgentRights {
    /// Tells the homes of one session's agents apart.
    pub name: String,
    /// The folders that the agent writes. Private ones take their place, wherever they lie.
    pub folders: Vec<PathBuf>,
    /// The user's own files and folders, which are shown read-only.
    pub settings: Vec<PathBuf>,
    /// The user's own files, which stay writable because a refreshed token replaces the old one.
    pub logins: Vec<PathBuf>,
    /// The project's JSON files that the agent must not obey, each with what it reads in their place.
    pub replaced: Vec<(PathBuf, &'static str)>,
    /// The agent may not change the workspace.
    pub only_reads: bool,
}

impl Sandbox {
    /// The sandbox of a command with no access, session or settings.
    pub fn plain(workspace: PathBuf, worktree: Option<WorktreeView>) -> Self {
        Self {
            session: "".into(),
            workspace,
            worktree,
            project_key: String::new(),
            grant: Grant::default(),
            may_download: false,
            readable: Vec::new(),
            shown: Vec::new(),
            hidden: Vec::new(),
            protected: Vec::new(),
            checks_out: false,
            is_job: false,
            agent: None,
        }
    }
}

/// What a command may do beyond the plain sandbox.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// The host's network, in place of the session's private loopback.
    pub network: bool,
    /// Writing to the repository's `.git`, apart from its hooks and the settings that run programs.
    pub git: bool,
    /// Writing to these paths, in addition to the workspace.
    pub writable: Vec<PathBuf>,
    /// No sandbox at all.
    pub unconfined: bool,
}

/// What this machine's kernel offers for a sandbox.
#[derive(Clone, Debug)]
pub struct Abilities {
    pub confinement: Confinement,
    /// The kernel's version of Landlock, or 0 if it has none.
    pub(crate) landlock: i32,
    /// Why namespaces cannot be used, if they cannot.
    pub(crate) obstacle: Option<String>,
}

/// How far this machine lets commands be confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    /// User, mount and network namespaces, with Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone: `.git` stays writable, and there is no loopback.
    Landlock,
    /// No sandbox: commands run with all of the user's rights.
    None,
}
