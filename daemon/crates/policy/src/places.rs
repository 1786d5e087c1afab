//! The folders, files and path rules that matter to a policy, with their links resolved.
//!
//! This file says where a path lies and which rule matches it. `files.rs` makes verdicts of that.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_config::rule::{PathPattern, Rule, Target};
use agentd_exec::{FileView, credential_places, protected};
use agentd_protocol::permission::Ruling;

use super::Policy;
use super::path::{Purpose, ResolvedPath, absolute, locate, resolve};

/// The places of one policy. Every path here, and every argument named `real`, has no link in it.
pub(super) struct Places {
    /// The root of the project's checkout.
    root: PathBuf,
    /// The user's home folder, if the project or a further folder holds it.
    home_in_workspace: Option<PathBuf>,
    /// The further folders that count as the workspace.
    pub(super) additional: Vec<PathBuf>,
    /// The session's own `/tmp`.
    temporary: Option<PathBuf>,
    /// The further folders that the session may read, such as a skill's.
    readable: Vec<PathBuf>,
    /// The daemon's folders, and the user's credentials.
    private: Vec<PathBuf>,
    /// The file that holds the token of the daemon's HTTP interface.
    pub(super) http_token: PathBuf,
    /// The settings files and hook scripts in use.
    rights_files: Vec<PathBuf>,
    /// Sorted with the strictest first: deny, then ask, then allow.
    rules: Vec<PathRule>,
}

/// A `Read(…)` or `Edit(…)` rule, placed in the file system.
pub(super) struct PathRule {
    pub(super) rule: Arc<Rule>,
    /// The fixed start of the pattern, before any wildcard.
    pub(super) start: ResolvedPath,
    /// For a floating name, which matches at any depth as `.env` does: where the file of that name
    /// directly under `start` leads, if the file exists.
    pub(super) nearest: Option<PathBuf>,
}

impl Places {
    pub(super) fn new(policy: &Policy) -> Self {
        let Policy {
            root, paths, view, ..
        } = policy;
        let home = resolve(&paths.home);
        let resolve_all = |list: &[PathBuf]| list.iter().map(|path| resolve(path)).collect();

        let configured = &policy.settings.permissions.additional_directories;
        // A folder is added by its real path. A command may have put a link in its place since.
        let added = policy.added_folders.iter();
        let added = added.filter(|folder| resolve(folder) == **folder);
        let additional: Vec<PathBuf> = configured
            .iter()
            .chain(added)
            .map(|folder| locate(view, &absolute(folder, &view.seen(root), &home)))
            .collect();
        let holds_home = home.starts_with(root) || is_under_any(&home, &additional);
        let mut private = vec![resolve(&paths.config), resolve(&paths.data)];
        private.extend(credential_places(&home));
        let path_rule = |rule| PathRule::new(rule, root, &home, view);

        Self {
            root: root.clone(),
            home_in_workspace: holds_home.then(|| home.clone()),
            additional,
            temporary: view.temporary.clone(),
            readable: resolve_all(&policy.readable),
            private,
            http_token: resolve(&paths.http_token_file()),
            rights_files: resolve_all(&policy.rights_files),
            rules: policy.rules.iter().filter_map(path_rule).collect(),
        }
    }

    pub(super) fn is_in_workspace(&self, real: &Path) -> bool {
        real.starts_with(&self.root)
            || is_under_any(real, &self.additional)
            || self.is_temporary(real)
    }

    /// Whether a path lies in the home folder, and that folder lies in the workspace.
    pub(super) fn is_in_workspace_home(&self, real: &Path) -> bool {
        is_under_any(real, self.home_in_workspace.as_slice()) && !self.is_temporary(real)
    }

    fn is_temporary(&self, real: &Path) -> bool {
        is_under_any(real, self.temporary.as_slice())
    }

    /// Whether a path lies in one of the further folders that the session may read.
    pub(super) fn is_in_readable_folder(&self, real: &Path) -> bool {
        is_under_any(real, &self.readable)
    }

    /// Whether a path lies among the daemon's files or the user's credentials.
    pub(super) fn is_private(&self, real: &Path) -> bool {
        // A worktree that the daemon keeps among its files is not private from its session.
        let is_in_worktree_under = |folder: &Path| {
            real.starts_with(&self.root) && self.root.starts_with(folder) && self.root != folder
        };
        let is_under = |folder: &PathBuf| real.starts_with(folder) && !is_in_worktree_under(folder);
        !self.is_temporary(real) && self.private.iter().any(is_under)
    }

    /// Whether a file's name says that changing it could grant rights, or get code run outside the
    /// sandbox.
    pub(super) fn grants_rights(&self, file: &ResolvedPath) -> bool {
        let has_rights_name = |path: &Path| protected::is_listed(self.relative(path));
        // Nothing in the session's `/tmp` is read as a setting, wherever that folder lies.
        has_rights_name(&file.named)
            || (has_rights_name(&file.real) && !self.is_temporary(&file.real))
            || self.rights_files.contains(&file.real)
    }

    /// The path from the project's root, or the whole path if it lies outside the project.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// The deny and ask rules, the strictest first.
    pub(super) fn restrictions(&self) -> impl Iterator<Item = &PathRule> {
        self.rules.iter().take_while(|rule| !rule.allows())
    }

    pub(super) fn allow_rules(&self) -> impl Iterator<Item = &PathRule> {
        self.rules.iter().filter(|rule| rule.allows())
    }

    pub(super) fn has_restrictions(&self) -> bool {
        self.restrictions().next().is_some()
    }

    /// The deny and ask rules that keep files from being read.
    pub(super) fn read_restrictions(&self) -> impl Iterator<Item = &PathRule> {
        self.restrictions()
            .filter(|rule| rule.governs(Purpose::Read))
    }

    /// The strictest deny or ask rule that matches a file's name, or where the name leads.
    pub(super) fn restriction(&self, purpose: Purpose, file: &ResolvedPath) -> Option<&Rule> {
        self.restrictions()
            .filter(|rule| rule.governs(purpose))
            .find(|rule| rule.reaches(file, &self.root))
            .map(|found| found.rule.as_ref())
    }

    /// An allow rule for a path. A private path is opened only by a rule that itself starts in a
    /// private place, so that a wide rule such as `Read(~/**)` exposes no credentials.
    pub(super) fn allow_rule(&self, purpose: Purpose, real: &Path) -> Option<&Rule> {
        let is_private = self.is_private(real);
        self.rules
            .iter()
            .filter(|rule| rule.allows() && rule.governs(purpose))
            .find(|rule| rule.matches(real) && (!is_private || self.is_private(&rule.start.real)))
            .map(|found| found.rule.as_ref())
    }
}

impl PathRule {
    /// Returns `None` for a rule that is not about paths.
    pub(super) fn new(rule: &Arc<Rule>, root: &Path, home: &Path, view: &FileView) -> Option<Self> {
        let (Target::Read(pattern) | Target::Edit(pattern)) = &rule.target else {
            return None;
        };
        let pattern = pattern.as_ref();

        let base = view.seen(rule.base.as_deref().unwrap_or(root));
        let start = pattern.map_or(Path::new("/"), |pattern| &pattern.start);
        let start = ResolvedPath::seen_in(view, &absolute(start, &base, home));
        let floating_name = pattern.and_then(|pattern| pattern.floating.as_ref());
        let nearest = floating_name.and_then(|name| start.real.join(name).canonicalize().ok());
        Some(Self {
            rule: rule.clone(),
            start,
            nearest,
        })
    }

    fn allows(&self) -> bool {
        self.rule.ruling == Ruling::Allow
    }

    pub(super) fn denies(&self) -> bool {
        self.rule.ruling == Ruling::Deny
    }

    /// The rule's pattern. A bare `Read` or `Edit` has none, and matches every path.
    pub(super) fn pattern(&self) -> Option<&PathPattern> {
        match &self.rule.target {
            Target::Read(pattern) | Target::Edit(pattern) => pattern.as_ref(),
            _ => None,
        }
    }

    /// Whether the rule applies to this use of a file. An edit shows the text that it changes, so
    /// what may be edited may be read, and what may not be read may not be edited.
    pub(super) fn governs(&self, purpose: Purpose) -> bool {
        match self.rule.target {
            Target::Read(_) => purpose == Purpose::Read || !self.allows(),
            _ => purpose == Purpose::Write || self.allows(),
        }
    }

    /// Whether the rule matches the file's name or where the name leads, as a deny rule must.
    pub(super) fn reaches(&self, file: &ResolvedPath, root: &Path) -> bool {
        let is_floating = self
            .pattern()
            .is_some_and(|pattern| pattern.floating.is_some());
        // A floating name also matches outside the folder in which its pattern starts.
        let is_matched = |path: &Path| {
            self.matches(path)
                || (is_floating && self.matches_rest(path.strip_prefix(root).unwrap_or(path)))
        };
        // If `.env` is a link, a rule for `.env` also covers the link's target.
        let is_link_target = self
            .nearest
            .as_ref()
            .is_some_and(|nearest| file.real.starts_with(nearest));

        is_matched(&file.real)
            || (file.named != file.real && is_matched(&file.named))
            || is_link_target
    }

    /// Whether the path lies under the pattern's start and matches the rest of the pattern.
    pub(super) fn matches(&self, path: &Path) -> bool {
        let rest = path
            .strip_prefix(&self.start.real)
            .or_else(|_| path.strip_prefix(&self.start.named));
        rest.is_ok_and(|rest| self.matches_rest(rest))
    }

    fn matches_rest(&self, rest: &Path) -> bool {
        self.pattern().is_none_or(|pattern| pattern.matches(rest))
    }
}

fn is_under_any(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
