//! Reads the instruction files, such as `AGENTS.md`, `CLAUDE.md` and the rules in `.claude/rules`,
//! and the files that they import with `@path`.

mod rules;
mod text;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::markdown::is_markdown;
use agentd_config::{ProjectConfig, read_text};
use agentd_policy::Policy;

use self::rules::Rule;
pub(crate) use self::text::mentions;

/// The files of a folder that come before its rules, and the one that comes after them.
const SHARED_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const LOCAL_FILE: &str = "CLAUDE.local.md";
/// How long a chain of imports may be.
const MAX_IMPORT_DEPTH: usize = 5;

/// The text of one instruction file.
pub(crate) struct Instructions {
    /// The file's canonical path.
    pub(crate) path: PathBuf,
    /// Empty if the file is left out.
    pub(crate) text: String,
    /// Tells the user what of the file, or of its imports, the text lacks.
    pub(crate) warning: Option<String>,
}

impl Instructions {
    /// Returns the files as one text for the model, and their paths. No files make no text.
    pub(crate) fn render(mut files: Vec<Self>) -> Option<(String, Vec<PathBuf>)> {
        files.retain(|file| !file.text.is_empty());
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
    home: PathBuf,
    /// The canonical paths of the files that are not to be returned again.
    seen: Vec<PathBuf>,
}

/// Whose file is being read. A cloned project must not be able to pull the user's other files into
/// a prompt.
#[derive(Clone, Copy)]
enum Author<'a> {
    User,
    Project,
    /// The file is in this folder above the project, which may be a clone too.
    Above(&'a Path),
}

impl Reader {
    /// `seen` are the files that the model already has.
    pub(crate) fn new(config: Arc<ProjectConfig>, policy: Arc<Policy>, seen: Vec<PathBuf>) -> Self {
        let home = &policy.paths().home;
        Self {
            home: home.canonicalize().unwrap_or_else(|_| home.clone()),
            config,
            policy,
            seen,
        }
    }

    /// Reads all that applies in a working folder: the user's instructions, those of the folders
    /// above the project, and the project's down to `cwd`.
    pub(crate) fn at_start(&mut self, cwd: &Path) -> Vec<Instructions> {
        let settings = self.policy.paths().config.clone();
        let users = [
            settings.join("AGENTS.md"),
            settings.join("CLAUDE.md"),
            self.home.join(".claude/CLAUDE.md"),
        ];
        let mut found = Vec::new();
        for file in users {
            found.extend(self.read(&file, Author::User, 0));
        }
        found.extend(self.rules_of_user(Path::new("")));

        let config = self.config.clone();
        let parents = config.project.main_root.ancestors().skip(1);
        let above: Vec<_> = parents.filter(|it| it.starts_with(&self.home)).collect();
        for folder in above.into_iter().rev() {
            for name in ["CLAUDE.md", LOCAL_FILE] {
                found.extend(self.read(&folder.join(name), Author::Above(folder), 0));
            }
        }

        for folder in config.project.folders_down_to(cwd) {
            found.extend(self.of_folder(folder, Path::new("")));
        }
        found
    }

    /// Reads what applies to a file that a call has touched: the instructions of the folders down to
    /// it, and the rules that name it. Those of `cwd` and above are in the system text.
    pub(crate) fn for_file(&mut self, path: &Path, cwd: &Path) -> Vec<Instructions> {
        let config = self.config.clone();
        let Ok(from_root) = path.strip_prefix(&config.project.root) else {
            return Vec::new();
        };
        let mut found = self.rules_of_user(from_root);
        for folder in config.project.folders_down_to(path) {
            let relative = path.strip_prefix(folder).unwrap_or(path);
            if path.parent() == Some(cwd) {
                found.extend(self.rules_of_folder(folder, relative));
            } else {
                found.extend(self.of_folder(folder, relative));
            }
        }
        found
    }

    /// Reads the present text of a file that an earlier reader returned.
    pub(crate) fn again(&mut self, path: &Path) -> Vec<Instructions> {
        let is_it = |file: &PathBuf| file.canonicalize().is_ok_and(|real| real == path);
        if self.seen.iter().any(|seen| seen == path) {
            Vec::new()
        } else if rules::files_of(&self.home).iter().any(is_it) {
            self.read(path, Author::User, 0)
        } else {
            self.read(path, Author::Project, 0)
        }
    }

    /// Reads the instructions of one of the project's folders, for a path that is given from there.
    fn of_folder(&mut self, folder: &Path, relative: &Path) -> Vec<Instructions> {
        let mut found = Vec::new();
        for name in SHARED_FILES {
            found.extend(self.read(&folder.join(name), Author::Project, 0));
        }
        found.extend(self.rules_of_folder(folder, relative));
        found.extend(self.read(&self.local_file(folder), Author::Project, 0));
        found
    }

    /// Git ignores a `CLAUDE.local.md`, so a linked worktree uses the main worktree's.
    fn local_file(&self, folder: &Path) -> PathBuf {
        let project = &self.config.project;
        let file = folder.join(LOCAL_FILE);
        match file.strip_prefix(&project.root) {
            Ok(name) if !file.exists() => project.main_root.join(name),
            _ => file,
        }
    }

    fn rules_of_user(&mut self, relative: &Path) -> Vec<Instructions> {
        self.read_rules(rules::files_of(&self.home), relative, Author::User)
    }

    fn rules_of_folder(&mut self, folder: &Path, relative: &Path) -> Vec<Instructions> {
        self.read_rules(rules::files_of(folder), relative, Author::Project)
    }

    fn read_rules(
        &mut self,
        files: Vec<PathBuf>,
        relative: &Path,
        author: Author<'_>,
    ) -> Vec<Instructions> {
        let mut found = Vec::new();
        for file in files {
            // What is wrong with a rule is reported by `read`.
            let applies = |real: PathBuf| {
                !self.is_permitted(&real, author)
                    || read_text(&real).map_or(true, |text| Rule::parse(&text).applies_to(relative))
            };
            if self.unread(&file).is_some_and(applies) {
                found.extend(self.read(&file, author, 0));
            }
        }
        found
    }

    /// Reads a file and then its imports. `depth` is how many imports led to the file.
    fn read(&mut self, path: &Path, author: Author<'_>, depth: usize) -> Vec<Instructions> {
        let Some(path) = self.unread(path) else {
            return Vec::new();
        };
        if !self.is_permitted(&path, author) {
            return vec![left_out(path)];
        }
        self.seen.push(path.clone());

        let mut warning = None;
        let mut text = text_for_model(&path).unwrap_or_else(|error| {
            let name = path.display();
            warning = Some(format!("The model is not given {name}: {error}"));
            format!("[This file could not be read: {error}]")
        });

        let folder = path.parent().unwrap_or(&path);
        let mut imported = Vec::new();
        let mut too_deep = Vec::new();
        for import in mentions(&text) {
            let target = self.target_of(import, folder);
            if depth < MAX_IMPORT_DEPTH {
                imported.extend(self.read(&target, author, depth + 1));
            } else if let Some(target) = self.unread(&target)
                && self.is_permitted(&target, author)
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

    /// Returns the file that an import in `folder` names. It may name a section, as in `a.md#tests`.
    fn target_of(&self, import: &str, folder: &Path) -> PathBuf {
        let resolve = |import: &str| match import.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => folder.join(import),
        };
        let target = resolve(import);
        match import.split_once('#') {
            Some((file, _section)) if !target.exists() => resolve(file),
            _ => target,
        }
    }

    /// Returns a file's canonical path, unless it is missing, excluded or has been returned. A
    /// worktree's own copy stands in for a file of the main worktree.
    fn unread(&self, path: &Path) -> Option<PathBuf> {
        let mut real = path.canonicalize().ok()?;
        if let Some(own) = self.own_copy(&real).and_then(|own| own.canonicalize().ok()) {
            real = own;
        }
        let project = &self.config.project;
        let is_excluded = |path: &Path| {
            let in_checkout = path.strip_prefix(&project.root);
            let in_checkout = project.main_root.join(in_checkout.unwrap_or(path));
            let mut globs = self.config.settings.prompt.exclude.iter();
            globs.any(|glob| rules::is_match(glob, path) || rules::is_match(glob, &in_checkout))
        };
        let is_new = real.is_file() && !self.seen.contains(&real);
        (is_new && !is_excluded(path) && !is_excluded(&real)).then_some(real)
    }

    /// Returns where a linked worktree has, or would have, a file of the main worktree.
    fn own_copy(&self, path: &Path) -> Option<PathBuf> {
        let project = &self.config.project;
        let name = path.strip_prefix(project.main_root_if_linked()?).ok()?;
        (!path.starts_with(&project.root)).then(|| project.root.join(name))
    }

    fn is_permitted(&self, path: &Path, author: Author<'_>) -> bool {
        let policy = &self.policy;
        let own = self.own_copy(path);
        let own = own.as_deref().unwrap_or(path);
        let is_open_text = is_markdown(path) && !policy.restricts_reading(path);
        match author {
            Author::User => true,
            _ if own.starts_with(&self.config.project.root) => policy.may_read(own),
            Author::Above(folder) if path.starts_with(folder) => is_open_text,
            _ => is_open_text && policy.is_opened_for_reading(path),
        }
    }
}

fn left_out(path: PathBuf) -> Instructions {
    let warning = format!(
        "The model is not given {0}. A project's instructions may hold its own readable files, and \
         Markdown files that a rule such as `Read(/{0})` allows.",
        path.display()
    );
    Instructions {
        path,
        text: String::new(),
        warning: Some(warning),
    }
}

/// Returns a file's text without a rule's front matter, and without comments in Claude Code's files.
fn text_for_model(path: &Path) -> io::Result<String> {
    let mut text = read_text(path)?;
    let is_rule = path.ancestors().any(|it| it.ends_with(".claude/rules"));
    if is_rule {
        text = Rule::parse(&text).into_text();
    }
    if is_rule || path.ends_with("CLAUDE.md") || path.ends_with(LOCAL_FILE) {
        text = text::without_comments(&text);
    }
    Ok(text.trim().to_owned())
}
