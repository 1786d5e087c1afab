//! Judges what is typed into a running job.
//!
//! The text shows nothing for certain: `ls` may be an alias, the end of an earlier line, or a word of
//! another language. So input counts as any command with the job's access, and its text can only
//! make the verdict stricter.

use agentd_config::rule::Target;
use agentd_protocol::permission::{ReasonCode, Ruling};
use agentd_protocol::session::PermissionMode;

use super::command_rules::{CommandRules, quote};
use super::{Approver, Command, Input, PLACEHOLDER, Policy, Verdict, line};

/// The tool that types, which an allow rule may name.
const TOOL: &str = "job_input";
/// Programs that take what is typed for commands, as `Bash(…)` rules mean them.
const SHELLS: [&str; 12] = [
    "ash", "bash", "csh", "dash", "fish", "ksh", "nu", "sh", "ssh", "su", "tcsh", "zsh",
];
/// What starts a line that a debugger, a database's client or IPython hands to a shell.
const SHELL_ESCAPES: [&str; 5] = ["!", "\\!", "shell ", ".shell ", ".system "];

pub(super) fn judge(policy: &Policy, input: &Input) -> Verdict {
    if input.text.contains(PLACEHOLDER) {
        let reason = format!("{PLACEHOLDER} stands for a secret, and must not take its place");
        return Verdict::deny(ReasonCode::Protected, reason);
    }

    let mut texts = vec![input.job.as_str(), input.text.as_str()];
    for line in input.text.lines().map(str::trim) {
        let escaped = SHELL_ESCAPES.iter().find_map(|it| line.strip_prefix(it));
        texts.push(escaped.unwrap_or(line));
    }
    texts.dedup();
    let restrictions = texts
        .into_iter()
        .filter_map(|text| restriction(policy, &Command::new(text, &input.cwd)));

    let mut verdict = Verdict::strictest(restrictions.chain([permission(policy, input)]));
    // A hook that allows harmless commands would take the text for one.
    verdict.is_binding |= verdict.decision == Ruling::Ask;
    verdict
}

/// What the deny and ask rules and the protected files say to a text, if it is taken for a command.
fn restriction(policy: &Policy, command: &Command) -> Option<Verdict> {
    let verdict = line::judge(policy, command, Approver::Nobody);
    let restricts = matches!(
        verdict.code,
        ReasonCode::DenyRule | ReasonCode::AskRule | ReasonCode::Protected
    );
    // No answer can give a running job more access.
    restricts.then(|| Verdict {
        grant: Default::default(),
        segments: Vec::new(),
        always: Vec::new(),
        ..verdict
    })
}

/// Whether anything at all may be typed into this job.
fn permission(policy: &Policy, input: &Input) -> Verdict {
    let job = quote(&input.job);
    let what = format!("typing into {job}");
    if policy.mode == PermissionMode::Plan {
        return Verdict::not_in_plan(&what);
    }
    // On a machine without a sandbox, a job has no more access than any command.
    if input.has_more_access && policy.is_sandboxed() {
        let reason = format!("{job} has access beyond the sandbox, and so has all that is typed");
        return Verdict::ask(ReasonCode::NeedsAccess, reason);
    }

    let command = Command::new(input.job.as_str(), &input.cwd);
    if runs_shell(&input.job) && CommandRules::new(policy, &command, 1).has_restrictions() {
        let reason = "a shell may make more of what is typed than the rules can see";
        return Verdict::ask(ReasonCode::Unclear, reason);
    }

    let is_confined = policy.is_sandboxed();
    let rule = policy.strictest_rule(|target| match target {
        Target::Command(pattern) => pattern.matches_all(),
        Target::Tool(pattern) => is_confined && pattern.matches(TOOL),
        _ => false,
    });
    match rule {
        Some(rule) => Verdict::by_rule(rule, &what),
        None if is_confined && policy.mode == PermissionMode::Auto => Verdict::allow(
            ReasonCode::Sandboxed,
            "auto mode allows it inside the sandbox",
        ),
        None => Verdict::ask(ReasonCode::NoRule, format!("no rule allows {what}")),
    }
}

/// Whether a line names a shell anywhere, as `env -i /bin/sh` and `$SHELL` do.
fn runs_shell(line: &str) -> bool {
    let line = line.replace(['\'', '"', '\\'], "");
    let is_separator = |it: char| it.is_whitespace() || "/;&|()".contains(it);
    line.contains(['$', '`']) || line.split(is_separator).any(|word| SHELLS.contains(&word))
}
