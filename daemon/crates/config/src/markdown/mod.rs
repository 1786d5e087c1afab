//! Parses the Markdown files that define agents, skills and commands: optional YAML front matter,
//! and a body that may hold shell commands.
//!
//! This is the only parser for these files. Loading a definition and deciding what in it needs
//! trust both use it, so what the user trusts is what runs.

mod body;
mod front_matter;
mod visits;
mod yaml;

use std::path::Path;

use agentd_protocol::config::Problem;
use serde_json::Value;

pub use self::body::{Part, parts};
use self::front_matter::FrontMatter;
pub use self::front_matter::{SyntaxError, is_same_key};
pub use self::visits::Visits;
use crate::hooks::{Hook, SKILL_VARIABLES};
use crate::locate::Finding;
use crate::{Project, ProjectConfig, hook_check};

/// The size of the largest definition that is loaded, in KiB.
pub const MAX_FILE_KIB: u64 = 256;
/// How many levels of folders are searched for commands and agents.
pub const MAX_DEPTH: usize = 4;

/// The key of the trust item that holds a definition's [rights](Document::rights).
pub(crate) const TRUST_KEY: &str = "rights";
/// The keys of the front matter that grant rights.
const GRANTING_KEYS: [&str; 4] = ["allowed-tools", "permissionMode", "hooks", "mcpServers"];

/// A parsed definition.
#[derive(Debug)]
pub struct Document {
    front_matter: FrontMatter,
    /// The text after the front matter, trimmed.
    pub body: String,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.trim_start().lines();
        if !lines.next().is_some_and(is_fence) {
            return Ok(Self {
                front_matter: FrontMatter::default(),
                body: text.trim().to_owned(),
            });
        }

        let lines: Vec<&str> = lines.collect();
        let Some(end) = lines.iter().position(|line| is_fence(line)) else {
            return Err(SyntaxError {
                line: 1,
                message: "the front matter has no closing `---` line",
            });
        };
        Ok(Self {
            front_matter: FrontMatter::parse(&lines[..end])?,
            body: lines[end + 1..].join("\n").trim().to_owned(),
        })
    }

    /// Returns the keys of the front matter, as they are written.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.front_matter.fields.keys()
    }

    /// Returns a field as text, unless it is missing or empty.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = match self.front_matter.get(key)? {
            Value::Null => return None,
            Value::String(text) => text.trim().to_owned(),
            // YAML takes a hint such as `[file]` for a list, but its author meant text.
            Value::Array(items) => {
                let items: Vec<String> = items.iter().map(unquoted).collect();
                format!("[{}]", items.join(", "))
            }
            other => other.to_string(),
        };
        (!text.is_empty()).then_some(text)
    }

    /// Returns a field that is a YAML list, or a text with commas or spaces between its items.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        match self.front_matter.get(key)? {
            Value::Array(items) => {
                let texts = items.iter().filter_map(Value::as_str);
                Some(texts.map(|item| item.trim().to_owned()).collect())
            }
            _ => Some(split_list(&self.text(key)?)),
        }
    }

    /// Returns a field that is a list of globs, or a text with commas between them.
    pub fn globs(&self, key: &str) -> Vec<String> {
        match self.front_matter.get(key) {
            Some(Value::Array(_)) => self.list(key).unwrap_or_default(),
            _ => split_globs(&self.text(key).unwrap_or_default()),
        }
    }

    /// Returns the shell commands in the body, in order.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        body::commands(&self.body)
            .into_iter()
            .map(|command| command.text)
    }

    /// Returns the hooks in the front matter of `file`, and what is wrong with them. `project` is
    /// given if the file is a project's.
    pub fn hooks(&self, file: &Path, project: Option<&Project>) -> (Vec<Hook>, Vec<Problem>) {
        let Some(table) = self
            .front_matter
            .get("hooks")
            .filter(|table| !table.is_null())
        else {
            return (Vec::new(), Vec::new());
        };
        let base = project.map(|project| project.root.as_path());
        let mut findings = Vec::new();
        let mut hooks = hook_check::compile_table(table, file, base, &mut findings);
        Finding::keep_first(&mut findings);

        let project_dir = project.map(|project| {
            if file.starts_with(&project.root) {
                &project.root
            } else {
                &project.main_root
            }
        });
        let folder = file.parent().unwrap_or(file).to_string_lossy();
        for hook in &mut hooks {
            hook.project_dir = project_dir.cloned();
            for name in SKILL_VARIABLES {
                hook.variables.insert(name.into(), folder.to_string());
            }
        }
        let faults = findings
            .into_iter()
            .map(|it| Problem::new(it.severity, file, it.message).unsupported(it.unsupported));
        (hooks, faults.collect())
    }

    /// Whether the user has trusted exactly the rights that this document has, in the project's
    /// file `file`. The file may have changed since the project's settings were read.
    pub fn is_trusted(&self, file: &Path, config: &ProjectConfig) -> bool {
        let rights = self.rights();
        config.is_trusted()
            && config.trust.items.iter().any(|item| {
                item.key == TRUST_KEY && file.ends_with(&item.file) && item.value == rights
            })
    }

    /// Returns the lines that need the user's trust, as they are written: the entries of the front
    /// matter that grant rights, and the lines of the body that run a command.
    pub(crate) fn rights(&self) -> String {
        let mut lines = self.front_matter.source_of(&GRANTING_KEYS);
        lines.extend(body::command_lines(&self.body));
        lines.join("\n")
    }
}

pub fn is_markdown(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Whether a definition's file is larger than [`MAX_FILE_KIB`].
pub fn is_too_large(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|metadata| metadata.len() > MAX_FILE_KIB * 1024)
}

fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn without_brackets(list: &str) -> &str {
    let inner = list.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    inner.unwrap_or(list)
}

/// Splits a text such as `Read, Bash(git log *) Grep` at commas and spaces outside parentheses.
fn split_list(text: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |character: char| {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        depth == 0 && (character == ',' || character.is_whitespace())
    };
    without_brackets(text)
        .split(is_separator)
        .map(|item| item.trim_matches(['"', '\'']))
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Splits a text at line ends, and at commas outside braces. The text may be a list that YAML has
/// refused, because an unquoted `*` starts an alias there.
fn split_globs(text: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |character: char| {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        character == '\n' || (depth == 0 && character == ',')
    };
    without_brackets(text)
        .split(is_separator)
        .map(|item| item.split(" #").next().unwrap_or(item).trim())
        .map(|item| {
            item.trim_start_matches("- ")
                .trim()
                .trim_matches(['"', '\''])
        })
        .filter(|item| !item.is_empty() && !item.starts_with('#'))
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn front_matter_is_read_as_people_write_it() {
        for (text, fields, body) in [
            ("Only a body.\n", json!({}), "Only a body."),
            ("---\n---\nBody", json!({}), "Body"),
            (
                "\n--- \nname: a\n---\n\nBody\n---\nmore",
                json!({"name": "a"}),
                "Body\n---\nmore",
            ),
            (
                "---\n# note\ndescription: Use when: it fails\ntools:\n  - Read\n---\n",
                json!({"description": "Use when: it fails", "tools": ["Read"]}),
                "",
            ),
            (
                "---\ndescription: See: <example>\nuser: hi\n</example>\nmodel: m\n---\n",
                json!({"description": "See: <example>\nuser: hi\n</example>", "model": "m"}),
                "",
            ),
            (
                "---\ndescription: A.\n\nExamples:\nContext: b\nuser: c: d\nTools: Read\n---\n",
                json!({"description": "A.\n\nExamples:\nContext: b\nuser: c: d", "Tools": "Read"}),
                "",
            ),
        ] {
            let document = Document::parse(text).unwrap();
            assert_eq!(
                Value::Object(document.front_matter.fields),
                fields,
                "{text}"
            );
            assert_eq!(document.body, body, "{text}");
        }
    }

    #[test]
    fn a_syntax_error_names_its_line() {
        for (text, line) in [
            ("---\nname: a\n", 1),
            ("---\njust words\nname: a\n---\n", 2),
            ("---\nname: a\ntools Read\n---\n", 3),
        ] {
            assert_eq!(Document::parse(text).unwrap_err().line, line, "{text}");
        }
    }

    #[test]
    fn a_list_may_be_one_text() {
        let document = Document::parse("---\ntools: Read, Bash(git log *) Grep\n---\n").unwrap();
        assert_eq!(
            document.list("tools").unwrap(),
            ["Read", "Bash(git log *)", "Grep"]
        );
    }

    #[test]
    fn globs_are_read_quoted_or_not() {
        for written in [
            r#"["**/*.{a,b}", "c d/**"]"#,
            "[**/*.{a,b}, c d/**]",
            "**/*.{a,b}, c d/**",
            "\n  - **/*.{a,b} # both\n  - 'c d/**'",
        ] {
            let document = Document::parse(&format!("---\npaths: {written}\n---\n")).unwrap();
            assert_eq!(document.globs("paths"), ["**/*.{a,b}", "c d/**"]);
        }
    }

    /// Trust files hold hashes of these texts, so they must not change between releases.
    #[test]
    fn rights_are_the_lines_that_grant_or_run_something() {
        for (front_matter, body, rights) in [
            ("name: a", "Use `println!`.\n```\n!`example`\n```", ""),
            (
                "name: a\nallowed-tools:\n  - Read\n\nmodel: m\npermission_mode: plan",
                "",
                "allowed-tools:\n  - Read\n\npermission_mode: plan",
            ),
            (
                "description: Use when: asked\nallowed-tools: Bash(git:*)",
                "Prose\n- A: !`a` and !`b`\nProse\n```!\nc\nd\n```\nProse",
                "allowed-tools: Bash(git:*)\n- A: !`a` and !`b`\n```!\nc\nd",
            ),
            // The value is written elsewhere, so all of the front matter counts.
            (
                "name: &rules Bash\nallowed-tools: *rules",
                "",
                "name: &rules Bash\nallowed-tools: *rules",
            ),
            (
                "name: a\n\"allowed\\x2dtools\": Bash",
                "",
                "name: a\n\"allowed\\x2dtools\": Bash",
            ),
            // Of two spellings the first counts, so both are shown.
            (
                "allowed_tools: Read\nname: a\nallowedTools: Bash",
                "",
                "allowed_tools: Read\nallowedTools: Bash",
            ),
        ] {
            let document = Document::parse(&format!("---\n{front_matter}\n---\n{body}")).unwrap();
            assert_eq!(document.rights(), rights);
        }
    }
}
