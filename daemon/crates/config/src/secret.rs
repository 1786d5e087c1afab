//! Tells which values in the settings and the environment are secrets, and hides them.

mod names;
mod shapes;
mod texts;
mod values;

use serde_json::Value;

pub use self::names::{is_descriptive_name, is_secret_name};
pub use self::texts::{in_text, lead_in, undecided};
pub use self::values::{
    Evidence, Secret, in_variable, is_path, is_switch, looks_like_token, looks_random,
};

/// What is shown in place of a secret.
pub const HIDDEN: &str = "(hidden)";

/// Returns the password in a URL such as `postgres://me:password@host/db`.
pub fn url_password(text: &str) -> Option<&str> {
    let (_scheme, rest) = text.split_once("://")?;
    let authority = rest.split(['/', '?', '#', ' ']).next()?;
    let (login, _host) = authority.rsplit_once('@')?;
    let (_user, password) = login.split_once(':')?;
    (!password.is_empty()).then_some(password)
}

/// Replaces each secret in settings by [`HIDDEN`], and returns the secrets.
pub fn hide(settings: &mut Value) -> Vec<String> {
    let mut secrets = Vec::new();
    hide_under("", settings, &mut secrets);
    secrets
}

/// Hides only whole values whose keys are named like secrets. This is for what the user is asked to
/// trust, where no part of a command may be hidden by passing for a secret.
pub(crate) fn hide_named(key: &str, value: &mut Value) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                hide_named(key, value);
            }
        }
        Value::String(text) if is_secret_name(key) && !text.contains('$') => {
            HIDDEN.clone_into(text);
        }
        _ => {}
    }
}

/// Hides the secrets in a value, which `name` is the key or the command-line flag of.
fn hide_under(name: &str, value: &mut Value, secrets: &mut Vec<String>) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                if name == crate::notify::KEY && key == "url" {
                    hide_webhook(value, secrets);
                }
                hide_under(key, value, secrets);
                // Any header or variable may be a secret, so it is hidden. Most are not, so it is
                // not returned to be redacted from output too.
                let is_literal = value.as_str().is_some_and(|text| !text.contains("${"));
                if matches!(name, "headers" | "env") && is_literal {
                    *value = HIDDEN.into();
                }
            }
        }
        Value::Array(arguments) => {
            // A flag names the argument after it, as in `--password abc`.
            let mut previous_flag = String::new();
            for argument in arguments {
                let is_flag = |word: &&str| word.starts_with('-') && !word.contains('=');
                let flag = argument.as_str().filter(is_flag);
                let flag = flag.unwrap_or_default().to_owned();
                hide_under(&previous_flag, argument, secrets);
                previous_flag = flag;
            }
        }
        Value::String(text) => {
            for secret in secrets_in(name, text) {
                *text = text.replace(&secret, HIDDEN);
                secrets.push(secret);
            }
        }
        _ => {}
    }
}

/// Hides all of a URL that lets anyone who knows it post, or read what was posted.
fn hide_webhook(value: &mut Value, secrets: &mut Vec<String>) {
    if let Value::String(url) = value
        && !url.trim().is_empty()
    {
        secrets.push(url.trim().to_owned());
        secrets.extend(secrets_in("", url));
        HIDDEN.clone_into(url);
    }
}

/// Returns the secrets in a text, which `name` is the key or the command-line flag of.
fn secrets_in(name: &str, text: &str) -> Vec<String> {
    let mut candidates = Vec::new();
    if is_secret_name(name) {
        candidates.push(text.strip_prefix("Bearer ").unwrap_or(text));
    }
    // These are the pairs of a URL's query or of a command line.
    for pair in text.split(['?', '&', ' ']) {
        if let Some((name, value)) = pair.split_once('=')
            && is_secret_name(name)
        {
            candidates.push(value);
        }
    }
    if let Some((_, rest)) = text.split_once("Bearer ")
        && let Some(token) = rest.split([' ', '"', '\'']).next()
    {
        candidates.push(token);
    }
    if let Some(password) = url_password(text) {
        candidates.push(password);
    }
    let in_urls = in_text(text);
    candidates.extend(in_urls.iter().map(|secret| secret.value.as_str()));

    // A reference to a variable or a command is no secret.
    let is_reference = |text: &str| text.trim_start_matches('"').starts_with(['$', '`']);
    candidates
        .into_iter()
        .filter(|candidate| !candidate.is_empty() && !is_reference(candidate))
        .map(str::to_owned)
        .collect()
}
