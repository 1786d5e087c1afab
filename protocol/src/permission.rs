//! Permission rules, and the reasons for a decision.

use std::path::PathBuf;

use crate::config::Problem;
use crate::session::PermissionMode;

method! {
    /// Lists the rules that apply in a folder: deny, then ask, then allow.
    "permission/list" => pub struct PermissionList {
        cwd: PathBuf,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Permissions;

    /// Says what would be decided for a call, and runs nothing.
    "permission/check" => pub struct PermissionCheck {
        cwd: PathBuf,
        /// The tool as a rule names it: `Bash`, `Read`, `Edit`, `WebFetch`, `Host`, `Agent`,
        /// `Skill`, or any tool's name.
        tool: String,
    } optional {
        /// The command, path, address or name.
        target: String,
        /// The mode to decide in. The default is the mode in the settings.
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
        /// Further allow rules, as a run may have.
        allow: Vec<String>,
        /// The client's environment, which says where git's settings and the user's logins are.
        env: Option<crate::Env>,
    } -> PermissionChecked;

    /// Saves a rule, which counts from each session's next step. A project that was trusted stays
    /// trusted.
    "permission/add" => pub struct PermissionAdd {
        cwd: PathBuf,
        #[serde(deserialize_with = "crate::declare::known")]
        decision: Ruling,
        rule: String,
    } optional {
        #[serde(deserialize_with = "crate::declare::known")]
        scope: RuleScope,
    } -> PermissionRule;

    /// Removes a rule from each file that `permission/list` names for it.
    "permission/remove" => pub struct PermissionRemove {
        cwd: PathBuf,
        rule: String,
    } optional {
        /// Needed if the rule is listed with more than one decision.
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        decision: Option<Ruling>,
    } -> RulesRemoved;
}

wire! {
    /// The permission settings that apply in a folder.
    pub struct Permissions {
        /// The mode of a session that names no mode.
        permission_mode: PermissionMode,
        rules: Vec<PermissionRule>,
        additional_directories: Vec<PathBuf>,
        problems: Vec<Problem>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A rule that allows or denies calls, or makes them ask.
    pub struct PermissionRule {
        decision: Ruling,
        rule: String,
        /// False while the project is not trusted.
        active: bool,
    } optional {
        file: Option<PathBuf>,
    }

    /// The rules that were removed, each with its file.
    pub struct RulesRemoved { rules: Vec<PermissionRule> }

    /// What would be decided for a call, and why.
    pub struct PermissionChecked {
        decision: Ruling,
        code: ReasonCode,
        reason: String,
        permission_mode: PermissionMode,
    }
    optional {
        /// The rule that decided. `file` says where it is written.
        rule: Option<String>,
        file: Option<PathBuf>,
        /// The rules that `always` would save.
        always: Vec<String>,
        /// What the approval would offer to allow for the session.
        for_session: Option<crate::approval::SessionOffer>,
        /// What the command gets beyond the sandbox: `network`, `git`, `write PATH` or
        /// `unconfined`.
        access: Vec<String>,
    }
}

wire_enum! {
    /// What a rule or a mode decides for a call, from the most lenient to the strictest.
    #[derive(PartialOrd, Ord)]
    pub enum Ruling {
        Allow = "allow",
        Ask = "ask",
        Deny = "deny",
    }

    /// Whom a saved rule is for.
    #[derive(Default)]
    pub enum RuleScope {
        /// This user in this project. The rule is kept outside the project.
        #[default]
        Local = "local",
        /// Everyone in this project. The rule is kept in `.agentd/config.toml`.
        Project = "project",
        /// This user in every project.
        User = "user",
    }

    /// Why a call is allowed, asks, or is denied.
    pub enum ReasonCode {
        DenyRule = "denyRule",
        AskRule = "askRule",
        AllowRule = "allowRule",
        /// The call only reads in the workspace, or touches nothing.
        ReadOnly = "readOnly",
        /// The mode allows or forbids the call.
        Mode = "mode",
        /// `auto` allows the command because the sandbox confines it.
        Sandboxed = "sandboxed",
        /// The user has marked the tool's server as trusted.
        TrustedSource = "trustedSource",
        /// No rule and no mode covers the call.
        NoRule = "noRule",
        OutsideWorkspace = "outsideWorkspace",
        /// The file grants rights, or holds credentials.
        Protected = "protected",
        /// The command does not parse, or does not show what it runs or writes.
        Unclear = "unclear",
        /// The command needs something that the sandbox withholds.
        NeedsAccess = "needsAccess",
        /// `auto` would allow the command, but this machine has no sandbox to confine it.
        NoSandbox = "noSandbox",
        /// An extension's tool that no rule allows.
        Extension = "extension",
        /// A settings file cannot be read, so its deny rules are unknown.
        BrokenSettings = "brokenSettings",
    }
}
