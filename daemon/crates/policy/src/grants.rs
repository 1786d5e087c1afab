//! Works out what a command line needs beyond the plain sandbox, such as the network or write
//! access to `.git`, and judges whether it may have that.

use std::path::Path;

use agentd_config::rule::{Need, Rule, Target, Wildcard};
use agentd_exec::Grant;
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::PermissionMode;

use super::command::usage_of;
use super::command_rules::{CommandRules, quote};
use super::path::{Purpose, ResolvedPath};
use super::programs::{self, Usage};
use super::shell::{Part, Role, Script, Word};
use super::{Command, Policy, Verdict};

/// Returns the access that a line needs, and the verdicts on that access. The line needs what the
/// call `declared`, and what its programs are known to need.
pub(super) fn judge(
    policy: &Policy,
    rules: &CommandRules,
    parts: &[(&Part, Usage)],
    declared: &Grant,
) -> (Grant, Vec<Verdict>) {
    if !policy.is_sandboxed() {
        return (Grant::default(), Vec::new());
    }

    let parts = parts_to_judge(rules, parts);
    let mut grant = with_program_needs(declared, &parts);
    // If the settings give every command the network, there is nothing to ask for.
    grant.network &= !policy.settings.sandbox.network;
    if grant.network && !declared.network && proxy_suffices(policy, rules, &parts) {
        grant.network = false;
    }
    let mut verdicts = judge_writable_paths(policy, &grant);

    let needs = needs_of(&grant);
    let wanted = describe_all(&grant);
    let question = || Verdict {
        // Declared access does not show in the command's text, so a hook may not approve it.
        is_binding: *declared != Grant::default(),
        ..Verdict::ask(ReasonCode::NeedsAccess, format!("it needs {wanted}"))
    };
    if !needs.is_empty() && policy.mode == PermissionMode::Plan {
        verdicts.push(Verdict::not_in_plan(&format!("a command with {wanted}")));
    } else if !needs.is_empty() && parts.is_empty() {
        verdicts.push(question());
    }

    // All parts of a line share one sandbox, so each must be allowed all of the access.
    for part in parts {
        for need in &needs {
            let verdict = match granting_rule(rules, part, need) {
                Some(rule) => Verdict::by_rule(rule, &quote(&part.text())),
                None => {
                    let grant_rule = |pattern| format!("Grant({}: {pattern})", rule_name(need));
                    question()
                        .with_always(rules.grant_pattern(part, need).map(grant_rule))
                        .with_offer(rules.git.offer(part, Some(need)))
                }
            };
            verdicts.push(verdict);
        }
    }
    (grant, verdicts)
}

impl Policy {
    /// The access that the rules give to every part of a line, whether or not it asks for that.
    pub fn granted_by_rules(&self, text: &str, cwd: &Path) -> Grant {
        let mut grant = Grant::default();
        if self.mode == PermissionMode::Plan {
            return grant;
        }
        let script = Script::parse(text, cwd, &self.paths.home);
        let parts = script.parts.iter();
        let parts: Vec<_> = parts.map(|part| (part, usage_of(part, self))).collect();
        let command = Command::new(text, cwd);
        let rules = CommandRules::new(self, &command, parts.len());
        let parts = parts_to_judge(&rules, &parts);

        grant.network = has_network_by_rule(self, &rules, &parts);
        let candidates = parts.iter().take(1).flat_map(|part| rules.granting(part));
        for (_, need) in candidates {
            let is_granted = |part: &&Part| granting_rule(&rules, part, need).is_some();
            match need {
                _ if !parts.iter().all(is_granted) => {}
                Need::Network => {}
                Need::Git => grant.git = true,
                Need::Unconfined => grant.unconfined = true,
                Need::Write(path) => grant.writable.push(self.root.join(path)),
            }
        }
        let objections = judge_writable_paths(self, &grant);
        if objections.iter().any(|it| it.decision != Ruling::Allow) {
            grant.writable.clear();
        }
        grant
    }
}

/// Whether a line that is known to use the network is left to the proxy and the approved hosts.
fn proxy_suffices(policy: &Policy, rules: &CommandRules, parts: &[&Part]) -> bool {
    // SSH knows no proxy, and an approved host is no leave to publish there.
    let needs_more = |part: &&Part| {
        let publishes = |word: &Word| matches!(word.text(), "push" | "publish");
        programs::needs(&part.words).contains(&Need::Network)
            && (matches!(part.program(), "gh" | "scp" | "ssh")
                || part.arguments().iter().any(publishes))
    };
    policy.has_proxy()
        && !parts.iter().any(needs_more)
        && !has_network_by_rule(policy, rules, parts)
}

/// Whether rules give each of the parts the whole network.
fn has_network_by_rule(policy: &Policy, rules: &CommandRules, parts: &[&Part]) -> bool {
    // "Always" must not give more than the call that was approved had. Where that call had the
    // network, a `Grant` rule was saved too.
    let is_meant = |rule: &Rule| {
        matches!(rule.target, Target::Grant { .. })
            || rule.file.as_ref() != Some(&policy.saved_rules)
    };
    let has_it = |part: &&Part| granting_rule(rules, part, &Need::Network).is_some_and(is_meant);
    !parts.is_empty() && parts.iter().all(has_it)
}

/// The parts that must be allowed the line's access. Read-only parts, such as the `tail` in
/// `cargo build | tail`, are left out unless the line has no others.
fn parts_to_judge<'a>(rules: &CommandRules, parts: &[(&'a Part, Usage)]) -> Vec<&'a Part> {
    let mut commands: Vec<_> = parts
        .iter()
        .filter(|(part, _)| part.role == Role::Judged && !part.words.is_empty())
        .collect();
    if commands.iter().any(|(_, usage)| !usage.is_read_only) {
        commands
            .retain(|(part, usage)| !usage.is_read_only || rules.git.may_run_planted_code(part));
    }
    commands.into_iter().map(|(part, _)| *part).collect()
}

/// Adds what the parts' programs are known to need to the access that the call declared.
fn with_program_needs(declared: &Grant, parts: &[&Part]) -> Grant {
    let mut grant = declared.clone();
    for need in parts.iter().flat_map(|part| programs::needs(&part.words)) {
        grant.network |= need == Need::Network;
        grant.git |= need == Need::Git;
        grant.unconfined |= need == Need::Unconfined;
    }
    grant
}

/// The verdicts on those writable paths of a grant that are restricted by a rule, or protected.
fn judge_writable_paths(policy: &Policy, grant: &Grant) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for path in &grant.writable {
        let file = ResolvedPath::new(path);
        verdicts.extend(policy.judge_by_restrictions(Purpose::Write, &file));
        let permission = policy.judge_by_permissions(Purpose::Write, &file);
        if permission.code == ReasonCode::Protected {
            verdicts.push(permission);
        }
    }
    verdicts
}

/// The rule that gives a part what it needs: a `Grant` or `Git` rule, or an allow rule that would be
/// of no use without the access.
fn granting_rule<'a>(rules: &'a CommandRules, part: &Part, need: &Need) -> Option<&'a Rule> {
    if let Some((rule, _)) = rules.granting(part).find(|(_, granted)| *granted == need) {
        return Some(rule);
    }
    if let Some(rule) = rules.git.allowing(part, Some(need)) {
        return Some(rule);
    }
    let (rule, _) = rules
        .allowing(part)
        .find(|(_, pattern)| implies(pattern, need))?;
    Some(rule)
}

/// Whether the fixed start of a pattern already has this need, as `git commit *` needs `.git`.
fn implies(pattern: &Wildcard, need: &Need) -> bool {
    let mut words: Vec<_> = pattern
        .start()
        .split_whitespace()
        .map(Word::literal)
        .collect();
    if programs::needs(&words).contains(need) {
        return true;
    }

    // `git branch` alone only lists, but `git branch *` is written in order to name a branch.
    let ends_at_subcommand = words.len() == 2 && !pattern.is_exact();
    words.push(Word::literal("name"));
    ends_at_subcommand && *need == Need::Git && programs::needs(&words).contains(need)
}

/// Lists a grant as separate needs. Running without a sandbox includes all the others.
pub(super) fn needs_of(grant: &Grant) -> Vec<Need> {
    if grant.unconfined {
        return vec![Need::Unconfined];
    }
    let mut needs = Vec::new();
    if grant.network {
        needs.push(Need::Network);
    }
    if grant.git {
        needs.push(Need::Git);
    }
    needs.extend(grant.writable.iter().cloned().map(Need::Write));
    needs
}

/// A need as a `Grant` rule spells it.
pub(super) fn rule_name(need: &Need) -> String {
    match need {
        Need::Network => "network".into(),
        Need::Git => "git".into(),
        Need::Write(path) => format!("write {}", path.display()),
        Need::Unconfined => "unconfined".into(),
    }
}

/// A grant in words, for a reason.
pub(super) fn describe_all(grant: &Grant) -> String {
    let needs: Vec<_> = needs_of(grant).iter().map(describe).collect();
    needs.join(" and ")
}

/// A need in words, for a reason.
fn describe(need: &Need) -> String {
    match need {
        Need::Network => "the network".into(),
        Need::Git => "write access to .git".into(),
        Need::Write(path) => format!("write access to {}", path.display()),
        Need::Unconfined => "leave to run outside the sandbox".into(),
    }
}
