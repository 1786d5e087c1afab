//! Judges reading and changing files, whichever tool or command does it, and tells the sandbox
//! which files to hide and which to keep read-only.

use std::path::{Path, PathBuf};

use agentd_config::rule::{PathPattern, Rule};
use agentd_exec::FileView;
use agentd_protocol::approval::SessionOffer;
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::PermissionMode;

use super::path::{Purpose, ResolvedPath, locate};
use super::places::{PathRule, Places};
use super::search::MAX_SEARCHED_ENTRIES;
use super::{Policy, Verdict};

impl Policy {
    /// Judges one use of the file at an absolute path.
    pub(super) fn judge_file(&self, purpose: Purpose, path: &Path) -> Verdict {
        let file = ResolvedPath::seen_in(&self.view, path);
        let restriction = self.judge_by_restrictions(purpose, &file);
        let permission = self.judge_by_permissions(purpose, &file);
        Verdict::strictest(restriction.into_iter().chain([permission]))
    }

    /// The deny rules that cover this very path, whatever is on the disk there.
    pub fn deny_rules_for(&self, path: &Path) -> impl Iterator<Item = &Rule> {
        let file = ResolvedPath::without_links(path);
        let rules = self.places().restrictions();
        let covering = rules.filter(move |found| found.reaches(&file, &self.root));
        let rules = covering.map(|found| found.rule.as_ref());
        rules.filter(|rule| rule.ruling == Ruling::Deny)
    }

    /// The verdict of the deny and ask rules on a file, if any of them matches.
    pub(super) fn judge_by_restrictions(
        &self,
        purpose: Purpose,
        file: &ResolvedPath,
    ) -> Option<Verdict> {
        // No rule opens the HTTP token, with which a model could approve its own calls.
        if file.real == self.places().http_token {
            return Some(Verdict::deny(
                ReasonCode::Protected,
                "the daemon's HTTP token is for its user alone",
            ));
        }
        let rule = self.places().restriction(purpose, file)?;
        Some(Verdict::by_rule(rule, &self.describe_use(purpose, file)))
    }

    /// The verdict of the allow rules and the mode on a file. It ignores deny and ask rules.
    pub(super) fn judge_by_permissions(&self, purpose: Purpose, file: &ResolvedPath) -> Verdict {
        let places = self.places();
        let real = &file.real;
        let action = || self.describe_use(purpose, file);
        let is_private = self.is_private(real);
        let is_inside = places.is_in_workspace(real) && !is_private;

        // No allow rule changes these three outcomes.
        match purpose {
            Purpose::Read if is_inside || places.is_in_readable_folder(real) => {
                return Verdict::harmless();
            }
            Purpose::Write if self.mode == PermissionMode::Plan => {
                return Verdict::not_in_plan(&action());
            }
            Purpose::Write if is_private || self.is_protected(file) => {
                let reason = format!("{} can change what may run", action());
                return Verdict::ask(ReasonCode::Protected, reason);
            }
            _ => {}
        }
        if let Some(rule) = places.allow_rule(purpose, real) {
            return Verdict::by_rule(rule, &action());
        }

        if is_private {
            let reason = format!("{} can reveal credentials or other sessions", action());
            return Verdict::ask(ReasonCode::Protected, reason);
        }
        let accepts_edits = matches!(
            self.mode,
            PermissionMode::AcceptEdits | PermissionMode::Auto
        );
        let question = if !is_inside {
            let reason = format!("{} reaches outside the workspace", action());
            Verdict::ask(ReasonCode::OutsideWorkspace, reason)
        } else if accepts_edits {
            return self.allowed_by_mode();
        } else {
            Verdict::ask(ReasonCode::NoRule, format!("no rule allows {}", action()))
                .with_offer(Some(self.all_edits()))
        };
        question.with_always(self.always_rule(purpose, real))
    }

    /// The offer to allow what `acceptEdits` mode would. Like any allow rule, its rules open no
    /// protected file.
    fn all_edits(&self) -> SessionOffer {
        let additional = self.places().additional.iter();
        let names = additional.filter_map(|folder| folder.to_str());
        let mut rules = vec!["Edit(/**)".to_owned()];
        rules.extend(names.map(|name| format!("Edit(/{}/**)", PathPattern::escape(name))));
        SessionOffer::new("all edits", rules)
    }

    /// The rule that an "always" answer saves for a path.
    fn always_rule(&self, purpose: Purpose, real: &Path) -> Option<String> {
        // A rule for a folder covers all under it, which is too much to give in passing for a
        // folder that holds the project or the user's home.
        if self.root.starts_with(real) || self.paths.home.starts_with(real) {
            return None;
        }
        let tool = match purpose {
            Purpose::Read => "Read",
            Purpose::Write => "Edit",
        };
        // A rule for the session's own `/tmp` would never match in another session.
        if self.view.is_temporary(real) {
            return None;
        }
        let name = self.places().relative(real).to_str()?;
        Some(format!("{tool}(/{})", PathPattern::escape(name)))
    }

    /// Words for a reason, such as "changing src/main.rs".
    fn describe_use(&self, purpose: Purpose, file: &ResolvedPath) -> String {
        let verb = match purpose {
            Purpose::Read => "reading",
            Purpose::Write => "changing",
        };
        let named = self.places().relative(&file.named).display();
        let real = self.places().relative(&file.real).display();
        if file.named == file.real
            || self.view.is_temporary(&file.real) && self.view.seen(&file.real) == file.named
        {
            format!("{verb} {named}")
        } else {
            format!("{verb} {real} (through {named})")
        }
    }

    /// Whether a search or a listing may show a file under a folder that was allowed.
    pub fn may_read(&self, path: &Path) -> bool {
        self.is_readable(&ResolvedPath::new(path))
    }

    /// Answers as [`Self::may_read`] does, for a path that is known to have no link in it. This
    /// makes no system call.
    pub fn may_read_real(&self, path: &Path) -> bool {
        self.is_readable(&ResolvedPath::without_links(path))
    }

    /// Whether a deny or an ask rule covers reading a file.
    pub fn restricts_reading(&self, path: &Path) -> bool {
        let file = ResolvedPath::new(path);
        self.places().restriction(Purpose::Read, &file).is_some()
    }

    /// Whether the workspace or an allow rule covers a canonical path, whatever the mode allows.
    pub fn is_opened_for_reading(&self, real: &Path) -> bool {
        let places = self.places();
        places.is_in_workspace(real) || places.allow_rule(Purpose::Read, real).is_some()
    }

    fn is_readable(&self, file: &ResolvedPath) -> bool {
        let places = self.places();
        if file.real == places.http_token {
            return false;
        }

        let restriction = places.restriction(Purpose::Read, file);
        if self.mode == PermissionMode::BypassPermissions {
            // This mode answers every question with yes, so only a deny rule counts.
            return restriction.is_none_or(|rule| rule.ruling == Ruling::Ask);
        }

        let is_opened = || {
            places.is_in_readable_folder(&file.real)
                || places.allow_rule(Purpose::Read, &file.real).is_some()
        };
        restriction.is_none() && (!self.is_private(&file.real) || is_opened())
    }

    /// Whether reading a file would be allowed without a question.
    pub fn reads_freely(&self, path: &Path) -> bool {
        match self.mode {
            PermissionMode::BypassPermissions => self.may_read(path),
            _ => self.judge_file(Purpose::Read, path).decision == Ruling::Allow,
        }
    }

    /// The paths that the sandbox is to hide: those that `Read` deny rules name outright, or match
    /// directly under the start of their patterns.
    pub fn unreadable(&self) -> Vec<PathBuf> {
        let rules = self.places().read_restrictions();
        let mut paths: Vec<_> = rules
            .filter(|rule| rule.denies())
            .flat_map(|rule| top_level_matches(rule, &self.view))
            .collect();
        // Hiding a folder that holds the project would hide the project too.
        paths.retain(|path| !self.root.starts_with(path));
        paths.sort();
        paths.dedup();
        paths
    }

    /// The paths in the project that the sandbox is to keep read-only: the settings and hook scripts in
    /// use, and those that `Edit` deny rules name outright.
    pub fn unwritable(&self) -> Vec<PathBuf> {
        let mut paths = self.rights_files.clone();
        for rule in self.places().restrictions() {
            if rule.denies() && rule.governs(Purpose::Write) && names_one_path(rule) {
                paths.push(rule.start.real.clone());
            }
        }
        paths.retain(|path| path.starts_with(&self.root) && *path != self.root);
        paths
    }

    /// The folders besides the project that count as the workspace.
    pub fn writable_roots(&self) -> Vec<PathBuf> {
        self.places().additional.clone()
    }

    pub(super) fn places(&self) -> &Places {
        self.places.get_or_init(|| Places::new(self))
    }
}

/// The existing paths that a rule names outright, or matches directly under its pattern's start.
fn top_level_matches(rule: &PathRule, view: &FileView) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let Some(pattern) = rule.pattern() else {
        return paths;
    };
    let start = &rule.start.real;

    if pattern.has_wildcard() {
        let sources = view.sources(start);
        let entries = sources
            .iter()
            .flat_map(|source| source.read_dir())
            .flatten();
        for entry in entries.flatten().take(MAX_SEARCHED_ENTRIES) {
            if pattern.matches(Path::new(&entry.file_name())) {
                paths.push(locate(view, &start.join(entry.file_name())));
            }
        }
        paths.extend(rule.nearest.clone());
    } else if view.source(start).exists() {
        paths.push(start.clone());
    }
    paths
}

/// Whether a rule covers exactly one file or one whole folder, as `Edit(/docs/**)` does.
pub(super) fn names_one_path(rule: &PathRule) -> bool {
    let folder = rule.rule.text.strip_suffix("/**)");
    let names_whole_folder = folder.is_some_and(|folder| !folder.contains(['*', '?', '[']));
    rule.pattern()
        .is_some_and(|pattern| !pattern.has_wildcard() || names_whole_folder)
}
