//! Settings and trust.

use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

use crate::Env;
use crate::trial::TriedCommand;

method! {
    /// Returns the settings in force, with secrets hidden.
    "config/show" => pub struct ConfigShow {} optional {
        /// Adds the settings of this folder's project to the user's.
        cwd: Option<PathBuf>,
    } -> ConfigShown;

    /// Sets or removes one key in a settings file, and keeps the comments. A wrong key or value
    /// changes nothing.
    "config/set" => pub struct ConfigSet {
        /// The setting's key, with dots between its parts as in TOML.
        key: String,
    } optional {
        /// A TOML value, or bare text. Without a value, the key is removed.
        value: Option<String>,
        /// Changes the file of this folder's project instead of the user's.
        cwd: Option<PathBuf>,
    } -> ConfigEdited;

    /// Lists the changes that would bring a settings file up to date, and makes those that are
    /// named.
    "config/update" => pub struct ConfigUpdate {} optional {
        /// The keys of the changes to make.
        apply: Vec<String>,
        /// Updates the file of this folder's project instead of the user's.
        cwd: Option<PathBuf>,
    } -> ConfigEdited;

    /// Describes every setting, with its default.
    "config/describe" => pub struct ConfigDescribe {} -> ConfigDescription;

    /// Proposes the project's check and set-up, from the manifests in its root. It changes nothing.
    "config/propose" => pub struct ConfigPropose { cwd: PathBuf } optional {
        /// Try the commands in a throw-away worktree, propose only those that work, and learn the
        /// hosts that they need. Outside git this has no effect.
        trial: bool,
        /// Hosts that the user has approved.
        hosts: Vec<String>,
        /// Let the trial reach the public web hosts that the project asks for, and propose them.
        approve_public_hosts: bool,
        env: Option<Env>,
    } -> Proposal;

    /// Says which project a folder belongs to, and what in it needs the user's trust.
    "workspace/status" => pub struct WorkspaceStatus { cwd: PathBuf } -> Workspace;

    /// Trusts the project's hooks, servers, rules and commands as they are now.
    "workspace/trust" => pub struct WorkspaceTrust {
        cwd: PathBuf,
    } optional {
        /// The digest of what the user was shown. If the project has changed since, the answer is a
        /// conflict.
        digest: Option<String>,
        /// Trust only these keys of `.agentd/config.toml`, out of `validate.command`,
        /// `worktrees.setup` and `sandbox.hosts`. They then apply whatever else waits for trust.
        keys: Vec<String>,
    } -> Workspace;

    /// Revokes all trust in the project.
    "workspace/untrust" => pub struct WorkspaceUntrust { cwd: PathBuf } -> Workspace;
}

wire! {
    /// The settings in force, and where they come from.
    pub struct ConfigShown {
        /// The settings in the shape of `config.toml`, defaults included.
        settings: Value,
        /// The files that were read; a later one wins.
        files: Vec<PathBuf>,
        problems: Vec<Problem>,
        /// The project's keys that are left out until it is trusted.
        inert: Vec<String>,
    }

    /// The state of a settings file after an edit.
    pub struct ConfigEdited {
        file: PathBuf,
        /// The changes that `config/update` can still make to the file.
        changes: Vec<ConfigChange>,
        problems: Vec<Problem>,
    }

    /// A change that would bring a settings file up to date.
    pub struct ConfigChange {
        key: String,
        description: String,
    }

    /// Every setting, described in three forms.
    pub struct ConfigDescription {
        /// A JSON schema of `config.toml`.
        schema: Value,
        /// A `config.toml` with every key commented out.
        sample: String,
        /// A reference of the settings, in Markdown.
        reference: String,
    }

    /// A suggested check, set-up and hosts for a project.
    pub struct Proposal {
        /// The files that the command comes from.
        manifests: Vec<String>,
    } optional {
        /// The suggested value for `validate.command`.
        command: Option<String>,
        /// The value of `validate.command` in the project's file now.
        current: Option<String>,
        /// The suggested value for `worktrees.setup`.
        setup: Option<String>,
        current_setup: Option<String>,
        /// The suggested entries for `sandbox.hosts`.
        hosts: Vec<String>,
        current_hosts: Vec<String>,
        /// Those of `hosts` that only the project asked for, and not the user's own settings.
        project_hosts: Vec<String>,
        /// The hosts that the project asks for, and that nobody has approved.
        wanted_hosts: Vec<String>,
        /// How the suggested and the current commands went in the trial.
        tried: Vec<TriedCommand>,
        /// Why a current command cannot start.
        obstacle: Option<String>,
        warnings: Vec<String>,
        /// Whether a trial would run with all the user's rights, for want of a sandbox.
        unconfined: bool,
    }

    /// A project, and whether the user trusts it.
    pub struct Workspace {
        /// The root of this git worktree or, outside git, the folder itself.
        root: PathBuf,
        /// Whether the user trusts all of `items`. Also true when nothing needs trust.
        trusted: bool,
        /// A digest of `items` as they are now, for `workspace/trust`.
        digest: String,
        /// Everything in the project that grants rights or runs commands. These have no effect
        /// unless `trusted` is true, or their key is in `trustedKeys`.
        items: Vec<TrustItem>,
        problems: Vec<Problem>,
    } optional {
        /// The keys that the user has trusted by themselves.
        trusted_keys: Vec<String>,
    }

    /// One thing in a project that grants rights or runs a command.
    pub struct TrustItem {
        /// The file that holds the item, relative to the project.
        file: PathBuf,
        key: String,
        /// The item's value, with secrets hidden.
        value: String,
        /// Whether the user has yet to trust this item.
        new: bool,
    }

    /// Something wrong in a file that the user wrote.
    pub struct Problem {
        severity: Severity,
        file: PathBuf,
        message: String,
    } optional {
        line: Option<u32>,
        key: Option<String>,
        /// The file is right for another program, and asks for something that agentd does not do.
        unsupported: bool,
    }
}

wire_enum! {
    pub enum Severity {
        /// The file cannot be used.
        Error = "error",
        /// A part of the file is left out, or an earlier version of it is in use.
        Warning = "warning",
        /// Nothing is wrong; a part of the file is for another program.
        Note = "note",
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        if let Some(key) = &self.key {
            write!(f, ", key {key}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for Problem {}
