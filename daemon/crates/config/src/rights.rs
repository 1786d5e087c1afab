//! Lists everything in a project that grants rights or runs commands. These are the items that the
//! user is asked to trust.
//!
//! The items' hashes are stored in trust files. A change to what goes into a hash makes users trust
//! their projects again.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentd_protocol::config::{Problem, Severity, TrustItem};
use serde_json::Value;

use crate::layer::Layer;
use crate::markdown::{self, Document, Visits, is_markdown};
use crate::merged::{Layers, joins_lists};
use crate::trust::{self, Item};
use crate::{Project, Stamps, hook_scripts, parse, read_text, secret};

/// The folders of Markdown definitions, and how many levels of each are searched.
const DEFINITION_FOLDERS: [(&str, usize); 7] = [
    (".agentd/agents", markdown::MAX_DEPTH),
    (".claude/agents", markdown::MAX_DEPTH),
    (".agentd/commands", markdown::MAX_DEPTH),
    (".claude/commands", markdown::MAX_DEPTH),
    (".agentd/skills", 2),
    (".agents/skills", 2),
    (".claude/skills", 2),
];

/// The result of [`find`].
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) items: Vec<Item>,
    /// Each `.mcp.json`, with the text from which its items were made.
    pub(crate) server_files: Vec<(PathBuf, String)>,
}

/// Searches a project's settings and files. `folders` lead from the project's root to the working
/// folder. The files that are read, and their problems, are noted in `layers`.
pub(crate) fn find(
    project: &Project,
    folders: &[&Path],
    home: &Path,
    layers: &mut Layers,
) -> Found {
    let mut finder = Finder {
        project,
        stamps: &mut layers.stamps,
        problems: &mut layers.problems,
        found: Found::default(),
    };
    for layer in &layers.list {
        finder.add_layer(layer);
    }

    // A linked worktree lacks the files that git ignores, so the main worktree's files count too.
    let main_root = project.main_root_if_linked();
    if let Some(main_root) = main_root
        && !project.root.join(".mcp.json").exists()
    {
        finder.add_servers(&main_root.join(".mcp.json"));
    }
    for folder in folders {
        finder.add_servers(&folder.join(".mcp.json"));
    }

    let home = home.canonicalize().ok();
    for folder in folders.iter().copied().chain(main_root) {
        // The definitions in the home folder are the user's, and need no trust.
        if home.as_deref() == Some(folder) {
            continue;
        }
        for (name, depth) in DEFINITION_FOLDERS {
            finder.add_definitions(&folder.join(name), depth, &mut Visits::default());
        }
    }

    finder.add_workflows(&project.root);
    if let Some(main_root) = main_root {
        finder.add_workflows(main_root);
    }
    finder.found
}

struct Finder<'a> {
    project: &'a Project,
    stamps: &'a mut Stamps,
    problems: &'a mut Vec<Problem>,
    found: Found,
}

impl Finder<'_> {
    /// Adds the settings of one of the project's files, and the scripts that its hooks run.
    fn add_layer(&mut self, layer: &Layer) {
        let Some(base) = &layer.base else { return };
        for (key, value) in trust::split(&layer.values, &[]).guarded {
            let section = key.split('.').next().unwrap_or_default();
            match value {
                // Each rule and hook is a separate item, so that the user sees which one is new.
                Value::Array(list) if joins_lists(section) => {
                    for value in list {
                        self.add_value(&layer.file, &key, value);
                    }
                }
                value => self.add_value(&layer.file, &key, value),
            }
        }
        for hook in &layer.hooks {
            for script in hook_scripts::find(hook, base) {
                self.add_script(&script);
            }
        }
    }

    /// A hook runs outside the sandbox, so a change to its script is a change to the hook.
    fn add_script(&mut self, script: &Path) {
        if !self.project.contains(script) || !self.stamps.note(script) || !script.is_file() {
            return;
        }
        let mut hasher = blake3::Hasher::new();
        if let Ok(file) = File::open(script)
            && hasher.update_reader(file).is_ok()
        {
            let hash = hasher.finalize();
            self.add(script, "script", hash.as_bytes(), "a hook runs this file");
        }
    }

    /// Adds each server of an `.mcp.json`.
    fn add_servers(&mut self, file: &Path) {
        let Some(text) = self.read(file) else { return };
        self.found
            .server_files
            .push((file.to_owned(), text.clone()));

        let Ok(table) = parse(file, &text) else {
            self.add(
                file,
                "mcpServers",
                text.as_bytes(),
                "the file is not valid JSON",
            );
            return;
        };
        for (key, value) in table {
            match (key.as_str(), value) {
                ("$schema", _) => {}
                ("mcpServers", Value::Object(servers)) => {
                    for (name, server) in servers {
                        self.add_value(file, &format!("{key}.{name}"), server);
                    }
                }
                (_, value) => self.add_value(file, &key, value),
            }
        }
    }

    /// Adds each workflow as a whole, because any of its steps may run a command.
    fn add_workflows(&mut self, root: &Path) {
        for file in self.stamps.list(&root.join(".agentd/workflows")) {
            if file
                .extension()
                .is_some_and(|extension| extension == "toml")
                && let Some(text) = self.read(&file)
            {
                self.add(&file, "workflow", text.as_bytes(), &text);
            }
        }
    }

    /// Adds the agents, skills and commands in `depth` levels of a folder.
    fn add_definitions(&mut self, folder: &Path, depth: usize, visits: &mut Visits) {
        if depth == 0 || !visits.enter(folder) {
            return;
        }
        for path in self.stamps.list(folder) {
            if path.is_dir() {
                self.add_definitions(&path, depth - 1, visits);
            } else if is_markdown(&path) {
                self.add_definition(&path);
            }
        }
    }

    /// A definition that is too large or does not parse is never loaded, so it has no item.
    fn add_definition(&mut self, file: &Path) {
        let Some(text) = self.read(file) else { return };
        if markdown::is_too_large(file) {
            return;
        }
        let Ok(document) = Document::parse(&text) else {
            return;
        };
        let rights = document.rights();
        if !rights.is_empty() {
            self.add(file, markdown::TRUST_KEY, rights.as_bytes(), &rights);
        }
        let (hooks, _faults) = document.hooks(file, Some(self.project));
        for hook in &hooks {
            for script in hook_scripts::find(hook, &self.project.root) {
                self.add_script(&script);
            }
        }
    }

    /// Adds a setting. The order of its keys does not count, and its secrets are not shown.
    fn add_value(&mut self, file: &Path, key: &str, mut value: Value) {
        let mut sorted = value.clone();
        sorted.sort_all_objects();

        secret::hide_named(key, &mut value);
        let shown = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.add(file, key, sorted.to_string().as_bytes(), &shown);
    }

    /// Adds an item, unless an equal one is listed. `content` is hashed, and the user sees `shown`.
    fn add(&mut self, file: &Path, key: &str, content: &[u8], shown: &str) {
        // The name is relative, so that the item is the same in every worktree.
        let name = file
            .strip_prefix(&self.project.root)
            .or_else(|_| file.strip_prefix(&self.project.main_root))
            .unwrap_or(file);
        let hashed = [name.as_os_str().as_bytes(), key.as_bytes(), content].join(&0);
        let hash = blake3::hash(&hashed).to_string();

        if self.found.items.iter().all(|item| item.hash != hash) {
            let shown = TrustItem::new(name, key, shown, true);
            self.found.items.push(Item { shown, hash });
        }
    }

    /// Reads a file if it exists, and reports one that cannot be read.
    fn read(&mut self, file: &Path) -> Option<String> {
        if !self.stamps.note(file) {
            return None;
        }
        match read_text(file) {
            Ok(text) => Some(text),
            Err(error) => {
                let message = format!("cannot be read: {error}");
                self.problems
                    .push(Problem::new(Severity::Warning, file, message));
                None
            }
        }
    }
}
