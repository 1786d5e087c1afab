//! The keys of MCP servers in the keys file. Each belongs to one server in one scope, so that no
//! other definition gets it by using the same variable.

use agentd_protocol::mcp::McpScope;
use agentd_protocol::{Env, Paths};

use super::{StoredKeys, edit_keys, keys_file};
use crate::Project;

/// How the name of each server's key begins. No provider's name has a slash.
pub(super) const PREFIX: &str = "mcp/";

/// One definition of a server.
pub struct ServerName<'a> {
    pub scope: McpScope,
    pub project: &'a Project,
    pub name: &'a str,
}

impl ServerName<'_> {
    /// Replaces the server's stored keys. This blocks.
    pub fn store(&self, paths: &Paths, keys: &Env) -> anyhow::Result<()> {
        let file = keys_file(paths);
        if keys.is_empty() && !file.exists() {
            return Ok(());
        }
        edit_keys(&file, |all| {
            all.retain(|name, _| self.variable_in(name).is_none());
            for (variable, key) in keys {
                all[&format!("{}{variable}", self.prefix())] = toml_edit::value(key);
            }
        })
    }

    /// The variable that a name in the keys file stands for, if the name is this server's.
    fn variable_in<'a>(&self, name: &'a str) -> Option<&'a str> {
        let variable = name.strip_prefix(&self.prefix())?;
        (!variable.contains('/')).then_some(variable)
    }

    /// This is a stored format.
    fn prefix(&self) -> String {
        let Self { scope, name, .. } = self;
        match scope {
            McpScope::User => format!("{PREFIX}{scope}/{name}/"),
            _ => format!("{PREFIX}{scope}/{}/{name}/", self.project.key),
        }
    }
}

impl StoredKeys {
    /// A server's keys, by the variables that stand for them in its definition.
    pub fn of_server(&self, server: &ServerName) -> Env {
        let keys = self.0.iter();
        keys.filter_map(|(name, key)| Some((server.variable_in(name)?.to_owned(), key.clone())))
            .collect()
    }

    pub fn of_all_servers(&self) -> impl Iterator<Item = &String> {
        let keys = self.0.iter();
        keys.filter_map(|(name, key)| name.starts_with(PREFIX).then_some(key))
    }
}
