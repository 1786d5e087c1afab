//! Lets the file tools read what a sandboxed `cat` would read without asking.
//!
//! The file tools run in the daemon, which sees more than a command does. So a file must also be
//! one that the sandbox shows.

use std::path::Path;

use agentd_exec::Grant;
use agentd_protocol::permission::{ReasonCode, Ruling};

use super::path::{Purpose, ResolvedPath};
use super::{Approver, Command, Policy, Verdict, line};

impl Policy {
    /// Judges a file tool's read of an absolute path.
    pub(super) fn judge_read(&self, path: &Path) -> Verdict {
        let verdict = self.judge_file(Purpose::Read, path);
        self.judge_as_cat(path, &verdict).unwrap_or(verdict)
    }

    /// Returns the test of whether a search or a listing of `start`, which was allowed, may show a
    /// file under it. That test takes the file's path on the host.
    pub fn search_filter(&self, start: &Path) -> impl Fn(&Path) -> bool + use<'_> {
        let verdict = self.judge_file(Purpose::Read, start);
        let is_as_cat = self.judge_as_cat(start, &verdict).is_some();
        move |path| {
            if !is_as_cat {
                return self.may_read(path);
            }
            let file = ResolvedPath::new(path);
            self.visibility().shows(&file.real)
                && self.judge_by_restrictions(Purpose::Read, &file).is_none()
        }
    }

    /// The verdict that allows `cat` of a path, if the path would ask only for lying where it does.
    fn judge_as_cat(&self, path: &Path, as_file: &Verdict) -> Option<Verdict> {
        let asks_for_place = as_file.decision == Ruling::Ask
            && match as_file.code {
                ReasonCode::OutsideWorkspace => true,
                // The sandbox hides only the credentials that exist when a command starts.
                ReasonCode::Protected => path.exists(),
                _ => false,
            };
        if !asks_for_place || !self.is_sandboxed() {
            return None;
        }

        let name = path.to_str()?;
        let is_plain = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
        let text = if name.chars().all(is_plain) {
            format!("cat {name}")
        } else {
            format!("cat '{}'", name.replace('\'', r"'\''"))
        };
        let verdict = line::judge(self, &Command::new(text, &self.cwd), Approver::Nobody);
        let runs = verdict.decision == Ruling::Allow && verdict.grant == Grant::default();
        (runs && self.visibility().shows(&self.locate(path))).then_some(verdict)
    }
}
