//! Adds a permission rule to a settings file, or removes one, when the user asks.

use std::path::{Path, PathBuf};

use agentd_config::rule::Rule;
use agentd_config::{Config, ProjectConfig, document, edit_text, parse, project_file};
use agentd_core::{ApiError, within};
use agentd_exec::{blocking, protected};
use agentd_protocol::code;
use agentd_protocol::config::TrustItem;
use agentd_protocol::permission::{
    PermissionAdd, PermissionRemove, PermissionRule, RuleScope, Ruling,
};
use anyhow::{Context, ensure};
use toml_edit::{Array, DocumentMut, Item, Value};

use super::{MAX_RULE_BYTES, list};

const PERMISSIONS: &str = "permissions";

/// Saves a rule, and returns it as it is now listed. `params.cwd` must be canonical.
pub async fn add_rule(config: &Config, params: PermissionAdd) -> Result<PermissionRule, ApiError> {
    let PermissionAdd { cwd, decision, .. } = &params;
    within("the rule", params.rule.len(), MAX_RULE_BYTES, "bytes")?;
    let parsed = Rule::parse(*decision, &params.rule).map_err(ApiError::invalid)?;

    let before = config.project(cwd).await;
    let save = {
        let config = config.clone();
        let project = before.clone();
        let text = parsed.text.clone();
        move || {
            let file = file_for(params.scope, &config, &project)?;
            edit(&file, |old| with_rule(old, parsed.ruling, &text))?;
            Ok(file)
        }
    };
    let file = blocking(save).await?.map_err(settings_error)?;

    // The user wrote this rule, so it must not cost the project its trust. Whatever else has
    // changed meanwhile still needs trust.
    let mut after = config.project(cwd).await;
    let is_this_rule =
        |item: &TrustItem| item.key == "permissions.allow" && item.value == parsed.text;
    let mut new_items = after.trust.items.iter().filter(|item| item.new);
    if before.is_trusted() && !after.is_trusted() && new_items.all(is_this_rule) {
        let digest = after.trust.digest.clone();
        after = config.trust(cwd.clone(), Some(digest)).await?;
    }

    let waits_for_trust =
        params.scope == RuleScope::Project && *decision == Ruling::Allow && !after.is_trusted();
    Ok(PermissionRule::new(*decision, parsed.text, !waits_for_trust).file(file))
}

/// Removes a rule from every file that has it, and returns it as it was listed for each.
pub async fn remove_rule(
    config: &Config,
    params: PermissionRemove,
) -> Result<Vec<PermissionRule>, ApiError> {
    let text = params.rule.trim();
    let project = config.project(&params.cwd).await;
    let mut found = list(&project).rules;
    found.retain(|rule| rule.rule == text);
    found.retain(|rule| params.decision.is_none_or(|named| named == rule.decision));
    found.dedup();

    let Some(first) = found.first() else {
        return Err(ApiError::not_found(format!(
            "there is no such rule as {text:?}: see `agentctl permission list`"
        )));
    };
    if let Some(other) = found.iter().find(|rule| rule.decision != first.decision) {
        return Err(ApiError::invalid(format!(
            "{text} is listed under both {} and {}: say which to remove",
            first.decision, other.decision
        )));
    }

    let remove = move || {
        for rule in &found {
            let file = rule.file.as_deref().context("the rule is in no file")?;
            edit(file, |old| without_rule(file, old, rule))?;
        }
        Ok(found)
    };
    blocking(remove).await?.map_err(settings_error)
}

fn file_for(scope: RuleScope, config: &Config, project: &ProjectConfig) -> anyhow::Result<PathBuf> {
    match scope {
        RuleScope::User => Ok(config.paths().config_file()),
        RuleScope::Project => project_file(&project.project),
        _ => Ok(config.saved_rules(&project.project)),
    }
}

/// Changes a settings file in such a way that the sandbox does not take the change for the work of
/// a command that is running.
fn edit(file: &Path, change: impl FnOnce(&str) -> anyhow::Result<String>) -> anyhow::Result<()> {
    edit_text(file, change)?;
    protected::approve(file, &std::fs::read(file)?);
    Ok(())
}

/// The text of a TOML file with the rule at the end of its list, unless the list has the rule.
fn with_rule(text: &str, decision: Ruling, rule: &str) -> anyhow::Result<String> {
    edit_toml_list(text, decision, |rules| {
        if rules.iter().all(|old| !is_rule(old.as_str(), rule)) {
            rules.push(rule);
        }
        Ok(())
    })
}

/// The text of a TOML or JSON file without the rule.
fn without_rule(file: &Path, text: &str, listed: &PermissionRule) -> anyhow::Result<String> {
    const IMPLIED: &str = "the rule stands for another of its settings, so edit the file yourself";
    let rule = listed.rule.as_str();

    if file.extension().is_none_or(|extension| extension != "json") {
        return edit_toml_list(text, listed.decision, |rules| {
            let count = rules.len();
            rules.retain(|old| !is_rule(old.as_str(), rule));
            ensure!(rules.len() < count, IMPLIED);
            Ok(())
        });
    }

    let mut settings = parse(file, text)?;
    let rules = settings
        .get_mut(PERMISSIONS)
        .and_then(|permissions| permissions.get_mut(listed.decision.as_str()))
        .and_then(serde_json::Value::as_array_mut)
        .context(IMPLIED)?;
    let count = rules.len();
    rules.retain(|old| !is_rule(old.as_str(), rule));
    ensure!(rules.len() < count, IMPLIED);
    Ok(serde_json::to_string_pretty(&settings)? + "\n")
}

/// Changes one of a TOML file's three lists of rules, and keeps the file's comments.
fn edit_toml_list(
    text: &str,
    decision: Ruling,
    change: impl FnOnce(&mut Array) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    const BROKEN: &str = "fix its syntax error, then try again";
    // This refuses a text that is nested too deeply for `toml_edit`.
    agentd_config::parse_toml::<serde::de::IgnoredAny>(text).context(BROKEN)?;
    let mut settings: DocumentMut = text.parse().context(BROKEN)?;

    let permissions = settings.get(PERMISSIONS);
    let mut rules = match permissions.and_then(|table| table.get(decision.as_str())) {
        Some(old) => {
            let not_a_list = || format!("`{PERMISSIONS}.{decision}` is not a list");
            old.as_array().with_context(not_a_list)?.clone()
        }
        None => Array::new(),
    };
    change(&mut rules)?;

    // `put` brings back the comments of the old list.
    for rule in rules.iter_mut() {
        *rule.decor_mut() = toml_edit::Decor::new("\n    ", "");
    }
    rules.set_trailing_comma(true);
    rules.set_trailing(if rules.is_empty() { "" } else { "\n" });
    let path = [PERMISSIONS.to_owned(), decision.to_string()];
    document::put(&mut settings, &path, Item::Value(Value::Array(rules)))?;
    Ok(settings.to_string())
}

fn is_rule(written: Option<&str>, rule: &str) -> bool {
    written.is_some_and(|written| written.trim() == rule)
}

fn settings_error(error: anyhow::Error) -> ApiError {
    ApiError::new(code::SETTINGS, format!("{error:#}"))
}
