//! Decides whether a tool call may run: allow, ask or deny, with the reason.
//!
//! A call declares what it touches as a list of [`Access`]es. [`Policy::judge`] gives each access
//! and the tool itself a [`Verdict`], and the strictest verdict wins. A decision depends on the
//! rules, the mode, the call and the file system, and never on a model.
//!
//! This crate is internal to agentd and is not a stable API. Only `agentd-protocol` is.

mod access;
mod command;
mod command_rules;
mod coverage;
mod credentials;
mod denied_files;
mod diffs;
mod explain;
mod files;
mod footprint;
mod git_work;
mod grants;
mod hosts;
mod input;
mod like_cat;
mod line;
mod path;
mod places;
mod programs;
pub mod publishing;
mod reach;
mod remember;
mod rule_edit;
mod sandbox_view;
mod search;
mod secrets;
mod shell;
mod verdict;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use agentd_config::rule::{Rule, RuleError, Target};
use agentd_config::{ProjectConfig, Settings};
use agentd_core::{ApiError, within};
use agentd_exec::{Confinement, FileView, Visibility};
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::{Env, Paths};

pub use self::access::{Access, Command, Input, Launch, Origin};
pub use self::coverage::Coverage;
pub use self::credentials::GitSettings;
pub use self::denied_files::DeniedFiles;
pub use self::diffs::DiffFilter;
pub use self::explain::{check, list};
pub use self::footprint::{Extent, Footprint};
pub use self::hosts::{HostRuling, host_rule};
pub use self::line::{Approver, Segment};
use self::path::Purpose;
pub use self::path::{absolute, resolve, tidy};
use self::places::Places;
pub use self::reach::{Reach, checks_out, hides_a_command, needs_real_identity, reach};
pub use self::remember::remember;
pub use self::rule_edit::{add_rule, remove_rule};
pub use self::secrets::{CommandEnv, PLACEHOLDER, Secrets};
pub use self::shell::Condition;
pub use self::verdict::Verdict;

/// The most allow rules that a client may give for one run.
const MAX_RUN_RULES: usize = 1000;
/// The longest such rule, in bytes.
const MAX_RULE_BYTES: usize = 4 << 10;

/// The rules of one session at one step. Creating a policy reads no file.
pub struct Policy {
    mode: PermissionMode,
    sandbox: Confinement,
    cwd: PathBuf,
    /// The root of the project's checkout.
    root: PathBuf,
    paths: Paths,
    settings: Arc<Settings>,
    /// The environment that the session's commands get.
    env: Arc<Env>,
    /// Sorted with the strictest first: deny, then ask, then allow.
    rules: Vec<Arc<Rule>>,
    /// Further folders that may be read, such as a skill's.
    readable: Vec<PathBuf>,
    /// The folders that the user has added to this session's workspace.
    added_folders: Vec<PathBuf>,
    /// The settings files and hook scripts in use. Changing one can grant rights.
    rights_files: Vec<PathBuf>,
    /// The file of the rules that "always" answers have saved.
    saved_rules: PathBuf,
    /// Set when some deny rules could not be read. Every call is then denied.
    settings_error: Option<String>,
    /// What the paths in a call mean on the host.
    view: FileView,
    /// Resolved on first use, because resolving paths takes system calls.
    places: OnceLock<Places>,
    /// Worked out when a file tool first reads outside the workspace.
    visibility: OnceLock<Visibility>,
    /// The protected paths that have no listed name. Worked out when a file is first changed.
    unlisted: OnceLock<Vec<PathBuf>>,
}

/// What a session adds to its project's settings.
pub struct Stance<'a> {
    pub mode: PermissionMode,
    pub cwd: &'a Path,
    /// Extra rules for one run or one agent. Validate them first with [`check_rules`].
    pub allow: &'a [String],
    pub deny: &'a [String],
    /// Further folders that may be read, such as a skill's.
    pub readable: &'a [PathBuf],
    /// How far this machine can confine the session's commands.
    pub sandbox: Confinement,
}

/// A tool call, as the policy sees it.
pub struct Subject<'a> {
    pub tool: &'a str,
    pub source: &'a Origin,
    pub accesses: &'a [Access],
}

impl Policy {
    /// Combines a project's rules with what the session adds to them.
    pub fn new(config: &ProjectConfig, paths: &Paths, stance: Stance) -> Self {
        let mut rules = config.rules.clone();
        let mut settings_error = config.unusable().map(ToString::to_string);
        for (ruling, texts) in [(Ruling::Allow, stance.allow), (Ruling::Deny, stance.deny)] {
            for text in texts {
                match Rule::parse(ruling, text) {
                    Ok(rule) => rules.push(Arc::new(rule)),
                    // Skipping a mistyped deny rule would let through what it was meant to stop.
                    Err(error @ RuleError::Syntax { .. }) if ruling == Ruling::Deny => {
                        settings_error = Some(error.to_string());
                    }
                    Err(_) => {}
                }
            }
        }
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.ruling));

        let root = config.project.root.clone();
        let scripts = config
            .trust
            .items
            .iter()
            .filter(|item| item.key == "script")
            .map(|item| root.join(&item.file));
        let rights_files = scripts.chain(config.files()).collect();

        Self {
            mode: stance.mode,
            sandbox: stance.sandbox,
            cwd: stance.cwd.to_owned(),
            root,
            paths: paths.clone(),
            settings: config.settings.clone(),
            env: Arc::default(),
            rules,
            readable: stance.readable.to_vec(),
            added_folders: Vec::new(),
            rights_files,
            saved_rules: config.project.saved_rules(paths),
            settings_error,
            view: FileView::default(),
            places: OnceLock::new(),
            visibility: OnceLock::new(),
            unlisted: OnceLock::new(),
        }
    }

    /// The rules that apply to everybody in a project, whatever a session adds.
    pub fn of_project(config: &ProjectConfig, paths: &Paths) -> Self {
        let stance = Stance {
            mode: PermissionMode::Default,
            cwd: &config.project.root,
            allow: &[],
            deny: &[],
            readable: &[],
            sandbox: Confinement::None,
        };
        Self::new(config, paths, stance)
    }

    /// Whether a deny rule covers reading a path from the project's root, whatever is on the disk.
    pub fn denies_reading(&self, relative: &Path) -> bool {
        let file = self.root.join(relative);
        let mut rules = self.deny_rules_for(&file);
        rules.any(|rule| matches!(rule.target, Target::Read(_)))
    }

    pub fn denies_some_reads(&self) -> bool {
        let mut rules = self.rules.iter();
        rules.any(|rule| rule.ruling == Ruling::Deny && matches!(rule.target, Target::Read(_)))
    }

    /// For a session to which the file tree looks different than it does on the host.
    pub fn with_view(self, view: FileView) -> Self {
        Self { view, ..self }
    }

    pub fn paths(&self) -> &Paths {
        &self.paths
    }

    /// For a session to whose workspace the user has added these folders.
    #[must_use]
    pub fn with_added_folders(self, added_folders: Vec<PathBuf>) -> Self {
        Self {
            added_folders,
            ..self
        }
    }

    pub fn added_folders(&self) -> &[PathBuf] {
        &self.added_folders
    }

    pub fn mode(&self) -> PermissionMode {
        self.mode
    }

    pub fn view(&self) -> &FileView {
        &self.view
    }

    /// Where on the host an absolute path of the session's leads, with every link followed.
    pub fn locate(&self, path: &Path) -> PathBuf {
        path::locate(&self.view, path)
    }

    /// Sets the environment of the session's commands, which says where the user's logins are.
    #[must_use]
    pub fn with_env(self, env: Arc<Env>) -> Self {
        Self { env, ..self }
    }

    /// Decides whether a call may run.
    ///
    /// Judging resolves the call's paths, which takes microseconds. It lists folders only for a
    /// command with a glob, or for a recursive search under a `Read` deny rule, and then only up to
    /// a fixed number of entries.
    pub fn judge(&self, subject: &Subject) -> Verdict {
        self.judge_for(subject, Approver::User)
    }

    /// As [`Self::judge`], for a call whose questions may not reach the user.
    pub fn judge_for(&self, subject: &Subject, approver: Approver) -> Verdict {
        if let Some(problem) = &self.settings_error {
            return Verdict::deny(
                ReasonCode::BrokenSettings,
                format!("nothing runs until this is fixed: {problem}"),
            );
        }

        let accesses = subject
            .accesses
            .iter()
            .map(|access| self.judge_access(access, approver));
        let mut verdict = Verdict::strictest(accesses.chain([self.judge_tool(subject)]));
        verdict.grant.unconfined |= !self.is_sandboxed();

        // Two modes never ask: one answers every question with yes, and the other with no.
        match (verdict.decision, self.mode) {
            (Ruling::Ask, PermissionMode::BypassPermissions) => Verdict {
                grant: verdict.grant,
                ..self.allowed_by_mode()
            },
            (Ruling::Ask, PermissionMode::DontAsk) => {
                let reason = format!("{}, and dontAsk mode does not ask", verdict.reason);
                Verdict {
                    decision: Ruling::Deny,
                    reason,
                    ..verdict
                }
            }
            _ => verdict,
        }
    }

    fn judge_access(&self, access: &Access, approver: Approver) -> Verdict {
        match access {
            Access::Read(path) => self.judge_read(&self.cwd.join(path)),
            Access::Write(path) => self.judge_file(Purpose::Write, &self.cwd.join(path)),
            Access::Command(command) => line::judge(self, command, approver),
            Access::Input(input) => input::judge(self, input),
            Access::Host(host) => self.judge_host(host),
            Access::WebSearch => self.judge_web_search(),
            Access::Connect(host) => self.judge_request_for(host),
            Access::Named { kind, name } => self.judge_named(kind, name),
        }
    }

    /// Judges fetching from a host, which asks unless a rule decides.
    fn judge_host(&self, host: &str) -> Verdict {
        let host = host.trim_end_matches('.').to_lowercase();
        let matches_host =
            |target: &Target| matches!(target, Target::Host(pattern) if pattern.matches(&host));
        let is_exact =
            |target: &Target| matches!(target, Target::Host(pattern) if pattern.is_exact());

        let strictest = self.strictest_rule(matches_host);
        let restriction = strictest.filter(|rule| rule.ruling != Ruling::Allow);
        // Of several allow rules, the one that names this very host is the best one to report.
        let exact = self.strictest_rule(|target| matches_host(target) && is_exact(target));
        match restriction.or(exact).or(strictest) {
            Some(rule) => Verdict::by_rule(rule, &host),
            None => {
                let reason = format!("no rule allows fetching from {host}");
                Verdict::ask(ReasonCode::NoRule, reason)
                    .with_always([format!("WebFetch(domain:{host})")])
            }
        }
    }

    /// Judges searching the web, which asks unless a rule decides.
    fn judge_web_search(&self) -> Verdict {
        match self.tool_rule(&["web_search"]) {
            Some(rule) => Verdict::by_rule(rule, "web_search"),
            None => Verdict::ask(ReasonCode::NoRule, "no rule allows searching the web")
                .with_always(["WebSearch".to_owned()]),
        }
    }

    /// Judges the use of an agent or a skill, which is allowed unless a rule decides.
    fn judge_named(&self, kind: &str, name: &str) -> Verdict {
        let rule = self.strictest_rule(|target| match target {
            Target::Named {
                kind: rule_kind,
                name: pattern,
            } => rule_kind.eq_ignore_ascii_case(kind) && pattern.matches(name),
            _ => false,
        });
        rule.map_or_else(Verdict::harmless, |rule| Verdict::by_rule(rule, name))
    }

    /// Judges the tool itself, whatever the call touches.
    fn judge_tool(&self, subject: &Subject) -> Verdict {
        let name = subject.tool;
        match subject.source {
            Origin::BuiltIn => {
                // An allow rule for a tool does not speak for what the call touches.
                let rule = self
                    .tool_rule(&[name])
                    .filter(|rule| rule.ruling != Ruling::Allow || subject.accesses.is_empty());
                rule.map_or_else(Verdict::harmless, |rule| Verdict::by_rule(rule, name))
            }
            Origin::Mcp {
                server,
                tool,
                trusted,
                ..
            } => {
                let whole_server = format!("mcp__{server}");
                let full_name = format!("mcp__{server}__{tool}");
                match self.tool_rule(&[name, &whole_server, &full_name]) {
                    Some(rule) if rule.ruling == Ruling::Deny => Verdict::by_rule(rule, name),
                    // Nothing tells what an MCP tool changes, so plan mode runs none.
                    _ if self.mode == PermissionMode::Plan => Verdict::not_in_plan(name),
                    Some(rule) => Verdict::by_rule(rule, name),
                    None if *trusted => Verdict::allow(
                        ReasonCode::TrustedSource,
                        format!("the server {server} is trusted"),
                    ),
                    None => {
                        // The saved rule must parse, and must cover this one tool only.
                        let always = [full_name.as_str(), name].into_iter().find(|rule| {
                            !rule.contains([' ', '(', ')', '*']) && *rule != whole_server
                        });
                        let reason = format!(
                            "{name} comes from the MCP server {server}, and no rule allows it"
                        );
                        Verdict::ask(ReasonCode::Extension, reason)
                            .with_always(always.map(str::to_owned))
                    }
                }
            }
        }
    }

    /// The strictest rule that matches any of a tool's names.
    fn tool_rule(&self, names: &[&str]) -> Option<&Rule> {
        self.strictest_rule(|target| match target {
            Target::Tool(pattern) => names.iter().any(|name| pattern.matches(name)),
            _ => false,
        })
    }

    /// The strictest rule whose target `matches` accepts.
    fn strictest_rule(&self, matches: impl Fn(&Target) -> bool) -> Option<&Rule> {
        self.rules
            .iter()
            .map(Arc::as_ref)
            .find(|rule| matches(&rule.target))
    }

    /// The home folder as the session's commands know it.
    fn home(&self) -> &Path {
        self.env.get("HOME").map_or(&self.paths.home, Path::new)
    }

    fn allowed_by_mode(&self) -> Verdict {
        Verdict::allow(ReasonCode::Mode, format!("{} mode allows it", self.mode))
    }

    /// Whether this session's commands run in a sandbox at all.
    pub fn is_sandboxed(&self) -> bool {
        self.sandbox != Confinement::None && self.mode != PermissionMode::BypassPermissions
    }
}

/// Returns the mode with fewer rights, so that a child never has more than its parent.
pub fn stricter(one: PermissionMode, other: PermissionMode) -> PermissionMode {
    use PermissionMode::{AcceptEdits, Auto, BypassPermissions, Default, DontAsk, Plan};
    let strictest_first = [Plan, DontAsk, Default, AcceptEdits, Auto, BypassPermissions];
    let rank = |mode: &_| strictest_first.iter().position(|listed| listed == mode);
    std::cmp::min_by_key(one, other, rank)
}

/// Validates the number, length and syntax of the allow rules that a client gives for one run.
pub fn check_rules(allow: &[String]) -> Result<(), ApiError> {
    within("allow", allow.len(), MAX_RUN_RULES, "rules")?;
    for text in allow {
        within("a rule", text.len(), MAX_RULE_BYTES, "bytes")?;
        Rule::parse(Ruling::Allow, text).map_err(ApiError::invalid)?;
    }
    Ok(())
}
