//! Judges the commands of a shell line that share one sandbox.
//!
//! They are parsed into parts (simple commands) and redirections. Each of those gets a verdict,
//! as do the files that the parts name, the access that the line needs beyond the sandbox, and any
//! doubt that the parser has. The strictest verdict wins.

use std::path::PathBuf;

use agentd_config::rule::{Need, Rule, Target};
use agentd_exec::{Confinement, Grant};
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::PermissionMode;

use super::command_rules::{CommandRules, bash_rule, quote};
use super::line::Group;
use super::path::{Purpose, ResolvedPath, is_stream};
use super::programs::{self, FileUse, Usage};
use super::search::{self, Search};
use super::shell::{Doubt, Part, Redirect, Role, expand_globs};
use super::{PLACEHOLDER, Policy, Verdict, grants};

/// Judges the commands of a line that share one sandbox. `declared` is what is asked for them
/// beyond the sandbox, and `doubt` is the parser's doubt about the line.
pub(super) fn judge(
    policy: &Policy,
    rules: &CommandRules,
    group: &Group,
    declared: &Grant,
    doubt: Option<Doubt>,
) -> Verdict {
    let (grant, mut verdicts) = grants::judge(policy, rules, &group.parts, declared);
    let line = CommandLine {
        policy,
        rules,
        text: rules.line,
        grant,
    };

    verdicts.extend(line.rules.restriction(&[line.text.to_owned()]));
    for (part, usage) in &group.parts {
        verdicts.extend(line.rules.restriction(&part.restriction_spellings()));
        let reads = line.judge_files(part, usage, &mut verdicts);
        if part.role == Role::Judged {
            verdicts.push(line.judge_part(part, reads));
        }
    }
    let mut protected = Vec::new();
    for redirect in &group.redirects {
        protected.extend(line.judge_redirect(redirect, &mut verdicts));
    }
    if let Some(doubt) = doubt {
        verdicts.push(line.judge_doubt(doubt));
    }

    // The model sees the placeholder where a secret was, and could write it over the real secret.
    if line.text.contains(PLACEHOLDER) && group.may_write() {
        let reason = format!(
            "{PLACEHOLDER} stands for a secret, and must not take its place; use the variable"
        );
        verdicts.push(Verdict::deny(ReasonCode::Protected, reason));
    }

    // The user is asked about each of these files, and a yes must let the command write it.
    let mut grant = line.grant;
    if policy.is_sandboxed() {
        protected.retain(|file| !grant.writable.contains(file));
        grant.writable.extend(protected);
    }
    Verdict {
        grant,
        ..Verdict::strictest(verdicts)
    }
}

/// A whole command line that is being judged.
struct CommandLine<'a> {
    policy: &'a Policy,
    rules: &'a CommandRules<'a>,
    text: &'a str,
    /// What the line gets beyond the plain sandbox if it is allowed.
    grant: Grant,
}

impl CommandLine<'_> {
    /// Judges whether one part may run. `reads` is the verdict on the files that the part reads,
    /// and is present only if the part is read-only.
    fn judge_part(&self, part: &Part, reads: Option<Verdict>) -> Verdict {
        let mode = self.policy.mode;
        let name = quote(&part.text());
        let allow_rule = self.rules.allowing(part).next().map(|(rule, _)| rule);
        let allow_rule = allow_rule.or_else(|| self.rules.git.allowing(part, None));

        match (reads, allow_rule) {
            (Some(reads), _) if reads.decision == Ruling::Allow => reads,
            (None, _) if mode == PermissionMode::Plan => Verdict::not_in_plan(&name),
            (_, Some(rule)) => Verdict::by_rule(rule, &name),
            _ if self.is_left_to_sandbox() => allowed_in_sandbox(),
            (Some(reads), None) => reads,
            // The part's access has a verdict of its own, which stands for the part too.
            (None, None)
                if mode == PermissionMode::Auto
                    && self.has_grant()
                    && self.rules.granting(part).next().is_some() =>
            {
                allowed_in_sandbox()
            }
            (None, None) => {
                let question = if mode == PermissionMode::Auto && !self.policy.is_sandboxed() {
                    let reason = format!("this machine has no sandbox to confine {name}");
                    Verdict::ask(ReasonCode::NoSandbox, reason)
                } else {
                    Verdict::ask(ReasonCode::NoRule, format!("no rule allows {name}"))
                };
                let need = self.grant.unconfined.then_some(Need::Unconfined);
                question
                    .with_always(self.rules.always_pattern(part).map(bash_rule))
                    .with_offer(self.rules.git.offer(part, need.as_ref()))
            }
        }
    }

    /// Adds to `verdicts` what the deny and ask rules say about the files of a part. If the part is
    /// read-only, returns the verdict on its reads, which an allow rule for the part can override.
    fn judge_files(
        &self,
        part: &Part,
        usage: &Usage,
        verdicts: &mut Vec<Verdict>,
    ) -> Option<Verdict> {
        let policy = self.policy;
        if !usage.is_read_only && !policy.places().has_restrictions() {
            return None;
        }

        let mut reads = Vec::new();
        for (file_use, word) in &usage.files {
            for path in word.paths(&part.folders) {
                let Some(path) = path else {
                    let name = quote(&part.text());
                    let reason = format!("{name} does not show which files it reads");
                    reads.push(self.ask_about_whole_line(reason));
                    continue;
                };
                if is_stream(&path) {
                    continue;
                }
                let file = ResolvedPath::seen_in(&policy.view, &path);
                if *file_use == FileUse::Mentions && !policy.view.source(&file.real).is_file() {
                    continue;
                }

                let restriction = match file_use {
                    FileUse::Lists => None,
                    FileUse::Writes => policy.judge_by_restrictions(Purpose::Write, &file),
                    _ => policy.judge_by_restrictions(Purpose::Read, &file),
                };
                verdicts.extend(restriction);
                if let FileUse::Searches(scope) = file_use {
                    match search::preview(policy, &file, *scope, self.confinement()) {
                        Search::Clear => {}
                        Search::Restricted(restriction) => verdicts.push(*restriction),
                        Search::TooLarge => reads.push(self.ask_about_large_search(part)),
                    }
                }
                reads.push(policy.judge_by_permissions(Purpose::Read, &file));
            }
        }
        usage.is_read_only.then(|| Verdict::strictest(reads))
    }

    /// Adds to `verdicts` the verdicts on each file that a redirection may open. Returns the protected
    /// files of the workspace that it writes.
    fn judge_redirect(&self, redirect: &Redirect, verdicts: &mut Vec<Verdict>) -> Vec<PathBuf> {
        let policy = self.policy;
        let purpose = if redirect.writes {
            Purpose::Write
        } else {
            Purpose::Read
        };
        let targets = expand_globs(
            std::slice::from_ref(&redirect.target),
            &redirect.folders,
            &policy.view,
        );
        let paths = targets
            .iter()
            .flat_map(|target| target.paths(&redirect.folders));

        let mut protected = Vec::new();
        for path in paths {
            let verdict = match path {
                Some(path) if is_stream(&path) => continue,
                Some(path) => {
                    let file = ResolvedPath::seen_in(&policy.view, &path);
                    verdicts.extend(policy.judge_by_restrictions(purpose, &file));
                    let verdict = policy.judge_by_permissions(purpose, &file);
                    let is_writable = policy.places().is_in_workspace(&file.real)
                        && !policy.view.is_temporary(&file.real);
                    if redirect.writes && is_writable && policy.is_protected(&file) {
                        verdicts.push(verdict);
                        protected.push(file.real);
                        continue;
                    }
                    verdict
                }
                None if redirect.writes && policy.mode == PermissionMode::Plan => {
                    Verdict::not_in_plan("a redirection")
                }
                None => {
                    let reason = format!("{} may be any file", quote(&redirect.target.raw));
                    self.ask_about_whole_line(reason)
                }
            };
            verdicts.push(self.settle_redirect_question(verdict));
        }
        protected
    }

    /// Turns a question about a redirection into an allow where the sandbox, or a rule for the
    /// whole line, answers it. Returns any other verdict unchanged.
    fn settle_redirect_question(&self, verdict: Verdict) -> Verdict {
        if verdict.decision != Ruling::Ask {
            return verdict;
        }

        let is_protected = verdict.code == ReasonCode::Protected;
        // Without namespaces the sandbox cannot keep a command from protected files.
        let sandbox_suffices = !is_protected || self.policy.sandbox == Confinement::Namespaces;
        if self.is_left_to_sandbox() && sandbox_suffices {
            return allowed_in_sandbox();
        }
        match self.rules.allowing_whole_line() {
            Some(rule) if !is_protected => Verdict::by_rule(rule, &quote(self.text)),
            // The user is asked about a command, and not about an edit.
            _ => verdict.with_offer(None),
        }
    }

    /// Judges a line that the parser could not follow for certain.
    fn judge_doubt(&self, doubt: Doubt) -> Verdict {
        if self.policy.mode == PermissionMode::Plan {
            return Verdict::not_in_plan(&quote(self.text));
        }

        // A rule for every command must not let a hidden command past a deny or ask rule.
        let has_restrictions = self.rules.has_restrictions();
        if let Some(rule) = self.rules.allowing_whole_line()
            && (is_exact(rule) || !has_restrictions || doubt == Doubt::Construct)
        {
            return Verdict::by_rule(rule, &quote(self.text));
        }

        let may_evade_rules =
            doubt == Doubt::Syntax || (doubt == Doubt::Hidden && has_restrictions);
        if self.is_left_to_sandbox() && !may_evade_rules {
            return allowed_in_sandbox();
        }

        self.ask_about_whole_line(match doubt {
            Doubt::Syntax => "the command does not parse, so its parts cannot be judged",
            _ => "the command may run more than its text shows",
        })
    }

    /// Asks about something unclear. An "always" answer saves the whole line, word for word.
    fn ask_about_whole_line(&self, reason: impl Into<String>) -> Verdict {
        let always = self.rules.whole_line_pattern().map(bash_rule);
        Verdict::ask(ReasonCode::Unclear, reason).with_always(always)
    }

    fn ask_about_large_search(&self, part: &Part) -> Verdict {
        let reason = "it searches a large folder, which may hold files that rules forbid";
        let always = self.rules.always_pattern(part).map(bash_rule);
        Verdict::ask(ReasonCode::Unclear, reason).with_always(always)
    }

    fn has_grant(&self) -> bool {
        self.grant != Grant::default()
    }

    /// Whether auto mode runs the line without asking, because the plain sandbox confines it.
    fn is_left_to_sandbox(&self) -> bool {
        self.policy.mode == PermissionMode::Auto && self.policy.is_sandboxed() && !self.has_grant()
    }

    /// How this line will be confined when it runs.
    fn confinement(&self) -> Confinement {
        if self.policy.is_sandboxed() && !self.grant.unconfined {
            self.policy.sandbox
        } else {
            Confinement::None
        }
    }
}

/// What a part does to files, with its globs expanded.
pub(super) fn usage_of(part: &Part, policy: &Policy) -> Usage {
    // Only deny and ask rules look at an observed part's files, and expanding globs lists folders.
    if part.role == Role::Observed && !policy.places().has_restrictions() {
        return Usage::default();
    }
    let mut usage = programs::usage(&expand_globs(&part.words, &part.folders, &policy.view));
    // A variable such as `LD_PRELOAD` can make any program do anything.
    usage.is_read_only &= part.variables.is_empty();
    usage
}

/// Whether a rule names one command word for word.
fn is_exact(rule: &Rule) -> bool {
    matches!(&rule.target, Target::Command(pattern) if pattern.is_exact())
}

fn allowed_in_sandbox() -> Verdict {
    Verdict::allow(
        ReasonCode::Sandboxed,
        "auto mode allows it inside the sandbox",
    )
}
