//! Answers a client's questions about permissions: lists the rules, and explains a decision
//! without running anything.

use std::sync::Arc;

use agentd_config::{ProjectConfig, own_env};
use agentd_core::{ApiError, MAX_COMMAND_BYTES, within};
use agentd_exec::Confinement;
use agentd_protocol::Paths;
use agentd_protocol::permission::{
    PermissionCheck, PermissionChecked, PermissionRule, Permissions,
};

use super::{Access, Command, GitSettings, Origin, Policy, Stance, Subject, absolute, check_rules};

/// Lists a project's rules, the strictest first. Rules that are not in force are marked inactive.
pub fn list(config: &ProjectConfig) -> Permissions {
    let active = config.rules.iter().map(|rule| (rule, true));
    let inactive = config.inert_rules().map(|rule| (rule, false));
    let mut rules = Vec::new();
    for (rule, is_active) in active.chain(inactive) {
        rules.push(PermissionRule::new(rule.ruling, &rule.text, is_active).file(rule.file.clone()));
    }
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.decision));

    let settings = &config.settings.permissions;
    Permissions::new(
        settings.mode,
        rules,
        settings.additional_directories.clone(),
        config.problems.clone(),
    )
}

/// Judges the call that a client describes, as a session of this project would. `git` is read for
/// the question's target.
pub fn check(
    config: &ProjectConfig,
    paths: &Paths,
    sandbox: Confinement,
    question: &PermissionCheck,
    git: GitSettings,
) -> Result<PermissionChecked, ApiError> {
    check_rules(&question.allow)?;
    within(
        "the target",
        question.target.len(),
        MAX_COMMAND_BYTES,
        "bytes",
    )?;

    let mode = question
        .permission_mode
        .unwrap_or(config.settings.permissions.mode);
    let stance = Stance {
        mode,
        cwd: &question.cwd,
        allow: &question.allow,
        deny: &[],
        readable: &[],
        sandbox,
    };
    let (tool, access) = described_call(question, paths, git)?;
    let env = Arc::new(question.env.clone().unwrap_or_else(own_env));
    let policy = Policy::new(config, paths, stance).with_env(env);
    let verdict = policy.judge(&Subject {
        tool,
        source: &origin_of(tool, config),
        accesses: access.as_slice(),
    });

    let need_names = if matches!(access, Some(Access::Command(_))) {
        verdict.access()
    } else {
        Vec::new()
    };
    let answer = PermissionChecked::new(verdict.decision, verdict.code, verdict.reason, mode)
        .rule(verdict.rule)
        .file(verdict.file)
        .always(verdict.always)
        .for_session(verdict.for_session)
        .access(need_names);
    Ok(answer)
}

/// Tells where a tool comes from by its name, which for an MCP tool is `mcp__server__tool`.
fn origin_of(tool: &str, config: &ProjectConfig) -> Origin {
    let Some(name) = tool.strip_prefix("mcp__") else {
        return Origin::BuiltIn;
    };
    let (server, tool) = name.split_once("__").unwrap_or((name, ""));
    let server_settings = config.settings.mcp.servers.get(server);
    Origin::Mcp {
        server: server.into(),
        tool: tool.into(),
        plugin: None,
        trusted: server_settings.is_some_and(|settings| settings.trusted),
    }
}

/// Returns the tool that a question is about, and the access that a call of it would declare. The
/// question may name the tool as a rule does (`Edit`) or as the model does (`edit_file`).
fn described_call<'a>(
    question: &'a PermissionCheck,
    paths: &Paths,
    git: GitSettings,
) -> Result<(&'a str, Option<Access>), ApiError> {
    let PermissionCheck {
        cwd, tool, target, ..
    } = question;
    let path = || absolute(target, cwd, &paths.home);
    let command = || {
        Access::Command(Command {
            git,
            ..Command::new(target, cwd)
        })
    };
    let named = |kind| Access::Named {
        kind,
        name: target.clone(),
    };

    let (name, access) = match tool.to_ascii_lowercase().as_str() {
        "bash" => ("bash", command()),
        "read" | "read_file" => ("read_file", Access::Read(path())),
        "grep" => ("grep", Access::Read(path())),
        "glob" => ("glob", Access::Read(path())),
        "edit" | "edit_file" => ("edit_file", Access::Write(path())),
        "write" | "write_file" => ("write_file", Access::Write(path())),
        "webfetch" | "web_fetch" => ("web_fetch", Access::Host(host_of(target))),
        "websearch" | "web_search" => return Ok(("web_search", Some(Access::WebSearch))),
        "host" => {
            let host = target.parse().map_err(ApiError::invalid)?;
            ("bash", Access::Connect(host))
        }
        "agent" | "run_subagent" => ("run_subagent", named("Agent")),
        "skill" | "load_skill" => ("load_skill", named("Skill")),
        // Any other tool is judged by its name alone.
        _ if target.is_empty() && tool.contains('_') && !tool.contains(' ') => {
            return Ok((tool, None));
        }
        _ => {
            return Err(ApiError::invalid(format!(
                "cannot check {tool:?}: name Bash, Read, Edit, WebFetch, Host, Agent or Skill and \
                 its target, as in `Bash 'git push'`, or a tool such as mcp__server__tool alone"
            )));
        }
    };
    if target.is_empty() {
        return Err(ApiError::invalid(format!(
            "{tool} needs a target: the command, path, address or name"
        )));
    }
    Ok((name, Some(access)))
}

/// The host in a URL, in `domain:HOST`, or in a bare host name.
fn host_of(target: &str) -> String {
    let url = url::Url::parse(target).ok();
    let host = url.as_ref().and_then(url::Url::host_str);
    host.unwrap_or_else(|| target.trim_start_matches("domain:"))
        .to_owned()
}
