//! Keeps the policy and the sandbox in step: both protect the same files and hide the same ones.

use std::path::{Path, PathBuf};

use agentd_config::rule::Target;
use agentd_exec::{Sandbox, Visibility, protected};
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::PermissionMode;

use super::command::usage_of;
use super::files::names_one_path;
use super::path::ResolvedPath;
use super::shell::Script;
use super::{Approver, Command, Policy, absolute, line, programs, resolve, tidy};

impl Policy {
    /// Whether changing a file could grant rights, or get code run outside the sandbox.
    pub(super) fn is_protected(&self, file: &ResolvedPath) -> bool {
        let find = || protected::unlisted(&self.root, self.home(), &self.env);
        self.places().grants_rights(file)
            || self
                .unlisted
                .get_or_init(find)
                .iter()
                .any(|path| file.real.starts_with(path))
    }

    /// Whether a path lies among the daemon's files or the user's credentials. If the workspace holds
    /// the home folder, so does all that the sandbox hides there.
    pub(super) fn is_private(&self, real: &Path) -> bool {
        let is_in_home = self.places().is_in_workspace_home(real);
        self.places().is_private(real) || (is_in_home && self.visibility().hides(real))
    }

    /// The paths that a command may see although no build needs them: the folders of the session's
    /// skills, what allow rules name, and what the command names if it was approved by itself.
    pub fn shown_to(&self, command: Option<(&str, &Path)>) -> Vec<PathBuf> {
        let rules = self
            .places()
            .allow_rules()
            .filter(|rule| names_one_path(rule));
        let mut paths: Vec<PathBuf> = rules.map(|rule| rule.start.named.clone()).collect();
        paths.extend_from_slice(&self.readable);
        // In this mode nobody has looked at a command that only needs the plain sandbox.
        if let Some((text, cwd)) = command.filter(|_| self.mode != PermissionMode::Auto) {
            paths.extend(self.named_if_approved(text, cwd));
        }
        paths.retain(|path| !path.starts_with(&self.root));
        paths
    }

    /// The files that a command names, if the command can only be running because the user said yes to
    /// exactly this text.
    fn named_if_approved(&self, text: &str, cwd: &Path) -> Vec<PathBuf> {
        let script = Script::parse(text, cwd, &self.paths.home);
        let mut paths = Vec::new();
        for part in &script.parts {
            let files = usage_of(part, self).files.into_iter().map(|(_, word)| word);
            let program = part
                .words
                .first()
                .filter(|word| !programs::is_system_program(word));
            for word in files.chain(program.cloned()) {
                paths.extend(word.paths(&part.folders));
            }
        }
        for redirect in script.redirects.iter().filter(|redirect| !redirect.writes) {
            paths.extend(redirect.target.paths(&redirect.folders));
        }
        let mut paths: Vec<PathBuf> = paths.iter().flatten().map(|path| tidy(path)).collect();
        paths.retain(|path| !self.view.in_worktree(path).starts_with(&self.root));
        if paths.is_empty() {
            return paths;
        }

        let verdict = line::judge(self, &Command::new(text, cwd), Approver::User);
        let was_asked = verdict.decision == Ruling::Ask
            && matches!(
                verdict.code,
                ReasonCode::NoRule | ReasonCode::OutsideWorkspace | ReasonCode::AskRule
            );
        let has_exact_rule = self.rules.iter().any(|rule| {
            Some(&rule.text) == verdict.rule.as_ref()
                && matches!(&rule.target, Target::Command(pattern) if pattern.is_exact())
        });
        if was_asked || has_exact_rule {
            paths
        } else {
            Vec::new()
        }
    }

    /// Whether an absolute path of the session's exists, and is hidden from commands although no rule
    /// or setting of the user's says so. This blocks.
    pub fn is_hidden_by_default(&self, path: &Path) -> bool {
        let real = self.locate(path);
        let sandbox = self.plain_sandbox();
        real.exists()
            && !self.places().is_private(&real)
            && !sandbox
                .hidden
                .iter()
                .any(|hidden| real.starts_with(resolve(hidden)))
            && self.visibility().hides(&real)
    }

    pub(super) fn visibility(&self) -> &Visibility {
        let find = || Visibility::new(&self.plain_sandbox(), &self.paths, &self.env);
        self.visibility.get_or_init(find)
    }

    fn plain_sandbox(&self) -> Sandbox {
        let settings = &self.settings.sandbox;
        let root = self.view.seen(&self.root);
        let on_host = |path| {
            let seen = tidy(&absolute(path, &root, &self.paths.home));
            self.view.in_worktree(&seen).into_owned()
        };
        let mut hidden: Vec<PathBuf> = settings.hidden.iter().map(on_host).collect();
        hidden.extend(self.unreadable());
        // A worktree's commands do not see the checkout's own files.
        hidden.extend(self.view.worktree.iter().map(|view| view.checkout.clone()));
        let opened = settings.readable.iter().chain(&settings.writable);
        let mut sandbox = Sandbox {
            readable: opened.map(on_host).collect(),
            shown: self.shown_to(None),
            hidden,
            ..Sandbox::plain(self.root.clone(), self.view.worktree.clone())
        };
        sandbox.grant.writable = self.writable_roots();
        sandbox
    }
}
