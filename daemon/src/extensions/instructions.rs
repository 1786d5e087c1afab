//! Reads the instruction files `AGENTS.md` and `CLAUDE.md`, and the files that they import with
//! `@path`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::{ProjectConfig, read_text};
use agentd_policy::Policy;
use agentd_protocol::Paths;

const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// How long a chain of imports may be.
const MAX_IMPORT_DEPTH: usize = 5;
/// The longest path that is read after an `@`.
const MAX_MENTION_BYTES: usize = 1024;

/// The text of one instruction file.
pub(crate) struct Instructions {
    /// The file's canonical path.
    pub(crate) path: PathBuf,
    pub(crate) text: String,
    /// Tells the user what of the file, or of its imports, the text lacks.
    pub(crate) warning: Option<String>,
}

impl Instructions {
    /// Returns the files as one text for the model, and their paths. No files make no text.
    pub(crate) fn render(files: Vec<Self>) -> Option<(String, Vec<PathBuf>)> {
        if files.is_empty() {
            return None;
        }
        let mut sections = Vec::new();
        let mut paths = Vec::new();
        for Self { path, text, .. } in files {
            sections.push(format!("# Instructions from {}\n{text}", path.display()));
            paths.push(path);
        }
        Some((sections.join("\n\n"), paths))
    }
}

/// Returns each instruction file at most once. Its methods block.
pub(crate) struct Reader {
    config: Arc<ProjectConfig>,
    policy: Arc<Policy>,
    /// The canonical paths of the files that are not to be returned again.
    seen: Vec<PathBuf>,
}

/// Whose file is being read. A cloned project must not be able to pull the user's other files into
/// a prompt.
#[derive(Clone, Copy)]
enum Author<'a> {
    User { home: &'a Path },
    Project,
}

impl Reader {
    /// `seen` are the files that the model already has.
    pub(crate) fn new(config: Arc<ProjectConfig>, policy: Arc<Policy>, seen: Vec<PathBuf>) -> Self {
        Self {
            config,
            policy,
            seen,
        }
    }

    /// Reads the user's instructions, which apply in every project.
    pub(crate) fn of_user(&mut self, paths: &Paths) -> Vec<Instructions> {
        let author = Author::User { home: &paths.home };
        let mut found = Vec::new();
        for name in FILE_NAMES {
            found.extend(self.read(&paths.config.join(name), author, 0));
        }
        found.extend(self.read(&paths.home.join(".claude/CLAUDE.md"), author, 0));
        found
    }

    /// Reads the instructions of each folder from the project's root down to a file or folder.
    pub(crate) fn down_to(&mut self, path: &Path) -> Vec<Instructions> {
        let mut found = Vec::new();
        for folder in self.config.project.folders_down_to(path) {
            for name in FILE_NAMES {
                found.extend(self.read(&folder.join(name), Author::Project, 0));
            }
        }
        found
    }

    /// Reads the present text of a project's file that an earlier reader returned.
    pub(crate) fn again(&mut self, path: &Path) -> Vec<Instructions> {
        self.read(path, Author::Project, 0)
    }

    /// Reads a file and then its imports. `depth` is how many imports led to the file.
    fn read(&mut self, path: &Path, author: Author<'_>, depth: usize) -> Vec<Instructions> {
        let Ok(path) = path.canonicalize() else {
            return Vec::new();
        };
        if !self.should_read(&path, author) {
            return Vec::new();
        }
        self.seen.push(path.clone());

        let mut warning = None;
        let mut text = match read_text(&path) {
            Ok(text) => text.trim().to_owned(),
            Err(error) => {
                let name = path.display();
                warning = Some(format!("The model is not given {name}: {error}"));
                format!("[This file could not be read: {error}]")
            }
        };

        let folder = path.parent().unwrap_or(&path);
        let mut imported = Vec::new();
        let mut too_deep = Vec::new();
        for import in mentions(&text) {
            let target = match (import.strip_prefix("~/"), author) {
                (Some(rest), Author::User { home }) => home.join(rest),
                _ => folder.join(import),
            };
            if depth < MAX_IMPORT_DEPTH {
                imported.extend(self.read(&target, author, depth + 1));
            } else if let Ok(target) = target.canonicalize()
                && self.should_read(&target, author)
            {
                too_deep.push(target.display().to_string());
            }
        }
        if !too_deep.is_empty() {
            let files = too_deep.join(", ");
            text += &format!("\n[These imports are not included. Read them yourself: {files}]");
            warning = Some(format!(
                "Imports go only {MAX_IMPORT_DEPTH} levels deep, so the model is not given {files}."
            ));
        }

        let own = (!text.is_empty()).then_some(Instructions {
            path,
            text,
            warning,
        });
        own.into_iter().chain(imported).collect()
    }

    fn should_read(&self, path: &Path, author: Author<'_>) -> bool {
        let is_permitted = match author {
            Author::User { .. } => true,
            Author::Project => {
                path.starts_with(&self.config.project.root) && self.policy.may_read(path)
            }
        };
        is_permitted && path.is_file() && !self.seen.iter().any(|seen| seen == path)
    }
}

/// Returns the paths that a text names as `@path` or `@"a path"`, outside code.
pub(crate) fn mentions(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    let mut in_code_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            in_code_block = !in_code_block;
        } else if !in_code_block {
            // Every second piece between backticks is inline code.
            for prose in line.split('`').step_by(2) {
                let signs = prose.match_indices('@');
                paths.extend(signs.filter_map(|(index, _)| mention_at(prose, index)));
            }
        }
    }
    paths
}

/// Returns the path after the `@` at `index`, unless the `@` is inside a word such as an address.
fn mention_at(prose: &str, index: usize) -> Option<&str> {
    let previous = prose[..index].chars().next_back();
    if previous.is_some_and(|previous| !previous.is_whitespace() && previous != '(') {
        return None;
    }

    // A line such as `(@(@(@…` would otherwise be read to its end for each sign.
    let rest = &prose[index + "@".len()..];
    let rest = &rest[..rest.floor_char_boundary(MAX_MENTION_BYTES)];
    let path = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => {
            let word = rest.split(char::is_whitespace).next()?;
            word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])
        }
    };
    (!path.is_empty()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn mentions_are_words_that_start_with_an_at_sign_outside_code() {
        for (text, expected) in [
            ("see @docs/a.md, and (@b.md).", &["docs/a.md", "b.md"][..]),
            ("@\"my notes.md\" too", &["my notes.md"]),
            ("mail a@example.org or @ noon", &[]),
            ("`@code` and\n```\n@fenced\n```\n@after", &["after"]),
        ] {
            assert_eq!(mentions(text), expected, "{text}");
        }
    }
}
