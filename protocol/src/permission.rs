//! Permission rules, and the reasons for a decision.

use std::path::PathBuf;

use crate::config::Problem;
use crate::session::PermissionMode;

method! {
    /// Lists the rules that apply in a folder: deny, then ask, then allow.
    "permission/list" => pub struct PermissionList { cwd: PathBuf } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Permissions;

    /// Says what would be decided for a call, and runs nothing.
    "permission/check" => pub struct PermissionCheck {
        cwd: PathBuf,
        /// As in a rule: `Bash`, `Read`, `Edit`, `WebFetch`, `Agent`, `Skill`, or any tool's name.
        tool: String,
    } optional {
        /// The command, path, address or name.
        target: String,
        /// Without it, that of the settings.
        #[serde(deserialize_with = "crate::declare::known_if_given")]
        permission_mode: Option<PermissionMode>,
        /// Further allow rules, as a run may have.
        allow: Vec<String>,
    } -> PermissionChecked;
}

wire! {
    pub struct Permissions {
        /// That of a session which names none.
        permission_mode: PermissionMode,
        rules: Vec<PermissionRule>,
        additional_directories: Vec<PathBuf>,
        problems: Vec<Problem>,
    } optional { next_cursor: Option<String> }

    pub struct PermissionRule {
        decision: Ruling,
        rule: String,
        /// False while the project is not trusted.
        active: bool,
    } optional { file: Option<PathBuf> }

    pub struct PermissionChecked { decision: Ruling, code: ReasonCode, reason: String, permission_mode: PermissionMode }
    optional {
        /// The rule that decided, and its file.
        rule: Option<String>,
        file: Option<PathBuf>,
        /// The rules that `always` would save.
        always: Vec<String>,
        /// What the command gets beyond the sandbox: `network`, `git`, `write PATH` or `unconfined`.
        access: Vec<String>,
    }
}

wire_enum! {
    /// From the most lenient to the strictest.
    #[derive(PartialOrd, Ord)]
    pub enum Ruling { Allow = "allow", Ask = "ask", Deny = "deny" }

    /// Why a call is allowed, asks, or is denied.
    pub enum ReasonCode {
        DenyRule = "denyRule",
        AskRule = "askRule",
        AllowRule = "allowRule",
        /// It only reads in the workspace, or touches nothing.
        ReadOnly = "readOnly",
        /// The mode allows it, or forbids it.
        Mode = "mode",
        /// `auto` allows it because the sandbox confines it.
        Sandboxed = "sandboxed",
        /// The user has marked its server as trusted.
        TrustedSource = "trustedSource",
        /// No rule and no mode covers it.
        NoRule = "noRule",
        OutsideWorkspace = "outsideWorkspace",
        /// The file grants rights, or holds credentials.
        Protected = "protected",
        /// The command does not parse, or does not show what it runs or writes.
        Unclear = "unclear",
        /// The command needs something that the sandbox withholds.
        NeedsAccess = "needsAccess",
        /// `auto` would allow it, but this machine cannot confine it.
        NoSandbox = "noSandbox",
        /// An extension's tool that no rule allows.
        Extension = "extension",
        /// A settings file cannot be read, so its deny rules are unknown.
        BrokenSettings = "brokenSettings",
    }
}
