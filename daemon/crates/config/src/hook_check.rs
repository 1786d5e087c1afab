//! Checks the hooks that a file declares. A guard that cannot run as its author meant is kept, with
//! its defect, so that it blocks what it guards.

use std::path::Path;
use std::time::Duration;

use agentd_protocol::Env;
use agentd_protocol::config::Severity;
use agentd_protocol::hook::HookEvent;
use agentd_protocol::permission::Ruling;
use fancy_regex::Regex;
use serde_json::Value;

use crate::hooks::{CALL_EVENTS, GUARD_EVENTS, Hook, HookCommand, HookGroup, HookSettings};
use crate::locate::Finding;
use crate::markdown::is_same_key;
use crate::plainly;
use crate::rule::Rule;

/// The keys of a [`HookGroup`].
const GROUP_KEYS: [&str; 2] = ["matcher", "hooks"];
/// The keys of a [`HookCommand`].
const COMMAND_KEYS: [&str; 7] = [
    "type",
    "command",
    "args",
    "if",
    "timeout",
    "async",
    "asyncRewake",
];

/// How alike an unknown event and a guard's event must be, from 0 to 1, for it to count as a typo.
const MIN_SIMILARITY: f64 = 0.85;
/// The longest matcher, and the most matchers of one file. Each takes memory once it is compiled.
const MAX_MATCHER_BYTES: usize = 4 << 10;
const MAX_GROUPS: usize = 500;

/// Does the same as [`compile`], for a table whose types have not been checked yet.
pub(crate) fn compile_table(
    written: &Value,
    file: &Path,
    base: Option<&Path>,
    findings: &mut Vec<Finding>,
) -> Vec<Hook> {
    match serde_path_to_error::deserialize::<_, HookSettings>(written) {
        Ok(all) => compile(&all, written, file, base, findings),
        Err(error) => {
            let message = plainly(&error.to_string());
            findings.push(Finding::new(Severity::Error, ["hooks"], message));
            Vec::new()
        }
    }
}

/// Checks the hooks of one file. `written` is the table that `all` was read from, which still has
/// the keys that agentd does not know.
pub(crate) fn compile(
    all: &HookSettings,
    written: &Value,
    file: &Path,
    base: Option<&Path>,
    findings: &mut Vec<Finding>,
) -> Vec<Hook> {
    if all.values().map(Vec::len).sum::<usize>() > MAX_GROUPS {
        let message = format!("a file may have up to {MAX_GROUPS} groups of hooks");
        findings.push(Finding::new(Severity::Error, ["hooks"], message));
        return Vec::new();
    }

    let mut hooks = Vec::new();
    for (name, groups) in all {
        let event = match (name.parse::<HookEvent>(), misspelt_guard(name)) {
            (Ok(event), _) | (Err(_), Some(event)) => event,
            (Err(error), None) => {
                let message = format!("these hooks never run: {error}");
                let finding = Finding::new(Severity::Warning, ["hooks", name], message);
                findings.push(finding.unsupported(true));
                continue;
            }
        };
        for (index, group) in groups.iter().enumerate() {
            let mut compiler = GroupCompiler {
                event,
                event_name: name,
                index,
                written: &written[name][index],
                file,
                base,
                findings,
            };
            hooks.extend(compiler.group(group));
        }
    }
    hooks
}

/// Returns the guard's event that an unknown event's name was probably meant to be.
fn misspelt_guard(name: &str) -> Option<HookEvent> {
    GUARD_EVENTS.into_iter().find(|event| {
        let spelling = event.as_str();
        is_same_key(name, spelling)
            || agentd_text::closest(name, &[spelling], MIN_SIMILARITY).is_some()
    })
}

/// Whether the hook is only a shell, which would take its standard input for commands.
fn is_bare_shell(hook: &HookCommand) -> bool {
    const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "fish"];
    let program = Path::new(hook.command.trim());
    let has_no_args = hook.args.as_ref().is_none_or(Vec::is_empty);
    let is_one_word = !hook.command.trim().contains(char::is_whitespace);
    has_no_args && is_one_word && SHELLS.iter().any(|shell| program.ends_with(shell))
}

/// Checks one [`HookGroup`], and reports what is wrong in it.
struct GroupCompiler<'a> {
    event: HookEvent,
    /// The event as the file spells it.
    event_name: &'a str,
    /// The group's place in its event's list.
    index: usize,
    /// The group as the file has it.
    written: &'a Value,
    file: &'a Path,
    base: Option<&'a Path>,
    findings: &'a mut Vec<Finding>,
}

impl GroupCompiler<'_> {
    fn group(&mut self, group: &HookGroup) -> Vec<Hook> {
        if group.matcher.len() > MAX_MATCHER_BYTES {
            let message = format!("a matcher may have up to {MAX_MATCHER_BYTES} bytes");
            self.report(Severity::Error, &["matcher"], message);
            return Vec::new();
        }
        let Ok(pattern) = compile_matcher(&group.matcher) else {
            let message = format!("{:?} is not a regular expression", group.matcher);
            self.report(Severity::Error, &["matcher"], message);
            return Vec::new();
        };

        let mut hooks = Vec::new();
        for (index, command) in group.hooks.iter().enumerate() {
            hooks.extend(self.hook(index, command));
        }
        if group.hooks.is_empty() {
            hooks.extend(self.misplaced_hook());
        }
        for hook in &mut hooks {
            hook.matcher.clone_from(&group.matcher);
            hook.pattern.clone_from(&pattern);
        }
        hooks
    }

    /// Stands in for a hook that is written beside its matcher, and not in the list `hooks`.
    fn misplaced_hook(&mut self) -> Option<Hook> {
        let message = "this entry has no list of `hooks`, so nothing runs";
        self.report(Severity::Warning, &[], message);
        let mut hook = self.new_hook(&HookCommand::default(), self.written);
        hook.command = self.written["command"].as_str().unwrap_or_default().into();
        self.check_keys(&mut hook, self.written, &GROUP_KEYS, &[]);
        hook.defect.is_some().then_some(hook)
    }

    /// Returns the hook without its group's matcher, or `None` for one that is left out.
    fn hook(&mut self, index: usize, command: &HookCommand) -> Option<Hook> {
        let written = &self.written["hooks"][index];
        let index = &index.to_string();
        self.check_basics(index, command)?;
        let mut hook = self.new_hook(command, written);

        if let Some(text) = &command.r#if {
            match Rule::parse(Ruling::Ask, text) {
                Ok(rule) => hook.condition = Some(rule.declared_in(self.file, self.base).into()),
                Err(error) => self.disable(&mut hook, &["hooks", index, "if"], error.to_string()),
            }
        }
        if command.r#type != "command" {
            let kind = &command.r#type;
            hook.command = format!("({kind})");
            let defect = format!("its type is {kind:?}, and agentd runs only \"command\"");
            self.disable_unsupported(&mut hook, &["hooks", index, "type"], defect);
            return Some(hook);
        }
        if self.event_name != self.event.as_str() {
            let defect = format!(
                "there is no event `{}`: write `{}`",
                self.event_name, self.event
            );
            self.disable(&mut hook, &[], defect);
        }
        if hook.args.is_some() && hook.command_line().contains("${user_config.") {
            let defect = "agentd has no values for `${user_config.…}`".to_owned();
            self.disable_unsupported(&mut hook, &["hooks", index], defect);
        }
        if is_bare_shell(command) {
            let defect = "a shell with no script would run the event as one".to_owned();
            self.disable(&mut hook, &["hooks", index], defect);
        }
        self.check_keys(&mut hook, self.written, &GROUP_KEYS, &[]);
        self.check_keys(&mut hook, written, &COMMAND_KEYS, &["hooks", index]);
        Some(hook)
    }

    fn new_hook(&self, command: &HookCommand, written: &Value) -> Hook {
        // A settings file is in a subfolder such as `.claude`.
        let project_dir = self.base.and(self.file.ancestors().nth(2));
        let lead_in = written["rewakeMessage"].as_str();
        let lead_in = lead_in.unwrap_or("A hook that ran in the background objects:");
        Hook {
            event: self.event,
            matcher: String::new(),
            pattern: None,
            condition: None,
            command: command.command.clone(),
            args: command.args.clone(),
            defect: None,
            timeout: Duration::try_from_secs_f64(command.timeout).unwrap_or_default(),
            is_async: command.r#async || command.async_rewake,
            rewake: command.async_rewake.then(|| lead_in.to_owned()),
            once: written["once"] == true,
            file: self.file.to_owned(),
            base: self.base.map(Path::to_owned),
            project_dir: project_dir.map(Path::to_owned),
            variables: Env::new(),
        }
    }

    /// Returns `None` if the entry describes nothing that could run.
    fn check_basics(&mut self, index: &str, command: &HookCommand) -> Option<()> {
        if command.r#type == "command" && command.command.trim().is_empty() {
            let message = "a hook needs a `command`";
            self.report(Severity::Error, &["hooks", index], message);
            return None;
        }
        if command.r#if.is_some() && !CALL_EVENTS.contains(&self.event) {
            let message = format!(
                "this hook never runs: `if` matches tool calls, and {} has none",
                self.event
            );
            self.report(Severity::Warning, &["hooks", index, "if"], message);
            return None;
        }
        if !Duration::try_from_secs_f64(command.timeout).is_ok_and(|timeout| !timeout.is_zero()) {
            let message = "give a number of seconds above 0";
            self.report(Severity::Error, &["hooks", index, "timeout"], message);
            return None;
        }
        Some(())
    }

    /// Disables the hook if `table`, which lies at `path`, has a key that cannot be ignored.
    fn check_keys(&mut self, hook: &mut Hook, table: &Value, valid: &[&str], path: &[&str]) {
        for (key, value) in table.as_object().into_iter().flatten() {
            if !valid.contains(&key.as_str()) && !can_ignore(hook, key, value) {
                let defect = format!(
                    "agentd does not support the key `{key}`, which could change what the hook does"
                );
                self.disable_unsupported(hook, &[path, &[key]].concat(), defect);
            }
        }
    }

    fn disable(&mut self, hook: &mut Hook, path: &[&str], defect: String) {
        let consequence = if hook.is_guard() {
            "this hook never runs, and blocks all that it guards"
        } else {
            "this hook never runs"
        };
        self.report(Severity::Warning, path, format!("{consequence}: {defect}"));
        hook.defect.get_or_insert(defect);
    }

    /// Does the same as [`Self::disable`], for a hook that another program could run.
    fn disable_unsupported(&mut self, hook: &mut Hook, path: &[&str], defect: String) {
        self.disable(hook, path, defect);
        if let Some(finding) = self.findings.last_mut() {
            finding.unsupported = true;
        }
    }

    /// `path` leads from the group to the key that is wrong.
    fn report(&mut self, severity: Severity, path: &[&str], message: impl Into<String>) {
        let group = ["hooks", self.event_name, &self.index.to_string()].map(str::to_owned);
        let path = group.iter().map(String::as_str).chain(path.iter().copied());
        self.findings.push(Finding::new(severity, path, message));
    }
}

/// Whether the hook does the same without a key that agentd does not use.
fn can_ignore(hook: &Hook, key: &str, value: &Value) -> bool {
    match key {
        _ if value.is_null() => true,
        "comment" | "description" | "id" | "name" | "statusMessage" => true,
        // `once` counts only in a skill's front matter.
        "once" => true,
        "shell" => value == "bash" || hook.args.is_some(),
        "rewakeMessage" | "rewakeSummary" => true,
        // A guard that breaks blocks in any case.
        "onFailure" => value == "continue" || hook.is_guard(),
        // JSON has no comments, so people write them as keys.
        _ => key.starts_with(['_', '/', '#']) || key == "$comment",
    }
}

/// Compiles a matcher, unless it matches everything.
fn compile_matcher(matcher: &str) -> Result<Option<Regex>, Box<fancy_regex::Error>> {
    if matches!(matcher.trim(), "" | "*") {
        return Ok(None);
    }
    let is_list_of_names = matcher
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c));
    if !is_list_of_names {
        return Ok(Some(Regex::new(matcher)?));
    }

    // A plain name must match whole, so that `Write` leaves `TodoWrite` alone.
    let names: Vec<&str> = matcher.split(['|', ',']).map(str::trim).collect();
    Ok(Some(Regex::new(&format!("^(?:{})$", names.join("|")))?))
}
