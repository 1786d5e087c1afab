//! Plugins: folders of skills, commands, agents, hooks and MCP servers, installed for all of a
//! user's projects.

use std::path::PathBuf;

use crate::config::Problem;
use crate::skill::Skill;
use crate::{Done, Env};

method! {
    /// Lists the installed plugins.
    "plugin/list" => pub struct PluginList {
        cwd: PathBuf,
    } optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Plugins;

    /// Returns one installed plugin.
    "plugin/show" => pub struct PluginShow {
        cwd: PathBuf,
        name: String,
    } -> Plugin;

    /// Says what a plugin holds and what is wrong in it. It installs nothing, and runs none of its
    /// code.
    "plugin/validate" => pub struct PluginValidate {
        cwd: PathBuf,
        origin: Origin,
    } optional {
        env: Option<Env>,
    } -> Plugin;

    /// Copies a plugin and enables it. Installing it again from the same place updates it.
    "plugin/install" => pub struct PluginInstall {
        cwd: PathBuf,
        origin: Origin,
    } optional {
        env: Option<Env>,
        /// The digest of what the user was shown. If the plugin has changed since, the answer is a
        /// conflict.
        digest: Option<String>,
    } -> Plugin;

    /// Copies a plugin again from where it came, and keeps the present files for `plugin/rollback`.
    "plugin/update" => pub struct PluginUpdate {
        cwd: PathBuf,
        name: String,
    } optional {
        env: Option<Env>,
        /// Follow this branch, tag or commit from now on.
        revision: Option<String>,
        /// The digest of what the user was shown. If the plugin has changed since, the answer is a
        /// conflict.
        digest: Option<String>,
        /// Only say what would be installed.
        preview: bool,
    } -> Plugin;

    /// Goes back to the files from before the last update.
    "plugin/rollback" => pub struct PluginRollback {
        cwd: PathBuf,
        name: String,
    } -> Plugin;

    /// Turns a plugin on again.
    "plugin/enable" => pub struct PluginEnable { name: String } -> Done;

    /// Turns a plugin off, and keeps its files.
    "plugin/disable" => pub struct PluginDisable { name: String } -> Done;

    /// Deletes a plugin with all its versions.
    "plugin/remove" => pub struct PluginRemove { name: String } -> Done;

    /// Reads a marketplace and remembers it, so that its plugins can be installed by name. Adding it
    /// again refreshes its list of plugins.
    "marketplace/add" => pub struct MarketplaceAdd {
        cwd: PathBuf,
        /// A folder, the URL of a git repository, or `owner/repository` on GitHub.
        source: String,
    } optional {
        /// A branch, a tag or a whole commit id.
        revision: Option<String>,
        env: Option<Env>,
    } -> Marketplace;

    /// Lists the marketplaces that were added, with the plugins that they had then.
    "marketplace/list" => pub struct MarketplaceList {} optional {
        cursor: Option<String>,
        limit: Option<u32>,
    } -> Marketplaces;

    /// Forgets a marketplace. The plugins that were installed from it stay.
    "marketplace/remove" => pub struct MarketplaceRemove { name: String } -> Done;
}

wire! {
    /// One page of the installed plugins.
    pub struct Plugins {
        plugins: Vec<Plugin>,
    } optional {
        next_cursor: Option<String>,
    }

    /// Where a plugin is copied from.
    pub struct Origin {
        /// A folder, the URL of a git repository, or a marketplace's plugin as `NAME` or
        /// `NAME@MARKETPLACE`.
        source: String,
    } optional {
        /// A branch, a tag or a whole commit id. With a revision, a folder is also read as a
        /// repository.
        revision: Option<String>,
        /// The plugin's folder within the source.
        path: Option<PathBuf>,
        /// The plugin's name in the source's `marketplace.json`.
        name: Option<String>,
    }

    /// One page of the marketplaces.
    pub struct Marketplaces {
        marketplaces: Vec<Marketplace>,
    } optional {
        next_cursor: Option<String>,
    }

    /// A repository or a folder whose `marketplace.json` lists plugins.
    pub struct Marketplace {
        name: String,
        origin: Origin,
        plugins: Vec<OfferedPlugin>,
    }

    /// A plugin that a marketplace lists.
    pub struct OfferedPlugin {
        name: String,
        description: String,
    }

    /// A plugin, and what it holds.
    pub struct Plugin {
        name: String,
        origin: Origin,
        /// A digest of the plugin's files as they were copied.
        digest: String,
        /// Its skills and Markdown commands.
        skills: Vec<Skill>,
        agents: Vec<String>,
        /// What the plugin runs by itself, outside the sandbox.
        programs: Vec<Program>,
        problems: Vec<Problem>,
    } optional {
        version: Option<String>,
        description: String,
        /// The commit to which the plugin is pinned.
        commit: Option<String>,
        /// Where the plugin is installed. Absent if it is not installed.
        folder: Option<PathBuf>,
        enabled: bool,
        /// How many times the plugin can be rolled back.
        earlier_versions: u32,
    }

    /// A hook or an MCP server that a plugin runs.
    pub struct Program {
        kind: ProgramKind,
        /// A hook's event and matcher, or a server's name.
        name: String,
        /// A command line or a URL, as written.
        command: String,
    }
}

wire_enum! {
    pub enum ProgramKind {
        Hook = "hook",
        Server = "server",
    }
}
