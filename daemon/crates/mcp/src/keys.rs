//! Takes the keys out of a server's entry, so that the entry can go into a file that others see.

use agentd_config::secret::{self, is_descriptive_name, is_secret_name, looks_random};
use agentd_protocol::Env;
use serde_json::Value;

/// A generated word in a URL's path or among the arguments is a key if it is this long.
const MIN_UNNAMED_KEY_BYTES: usize = 16;

/// Replaces each key in an entry of `.mcp.json` by a `${VARIABLE}`, and returns the keys by their
/// variables.
pub(super) fn extract(server: &str, entry: &mut Value) -> Env {
    let mut keys = Keys {
        server,
        found: Env::new(),
    };
    for (field, value) in entry.as_object_mut().into_iter().flatten() {
        match (field.as_str(), value) {
            ("env" | "headers" | "oauth", Value::Object(pairs)) => {
                for (name, value) in pairs {
                    keys.take(name, value);
                }
            }
            ("url" | "serverUrl", url) => keys.take("url", url),
            ("args", Value::Array(arguments)) => keys.take_from_arguments(arguments),
            _ => {}
        }
    }
    keys.found
}

struct Keys<'a> {
    server: &'a str,
    found: Env,
}

impl Keys<'_> {
    fn take_from_arguments(&mut self, arguments: &mut [Value]) {
        // A flag names the argument after it, as in `--token abc`.
        let mut flag = String::new();
        for argument in arguments {
            let word = argument.as_str().unwrap_or_default().to_owned();
            let is_flag = word.starts_with('-');
            // A word may also name itself: `--token=abc`, `TOKEN=abc` or `Authorization: abc`.
            let is_name = |name: &str| {
                name.chars()
                    .all(|c| c.is_alphanumeric() || "_-".contains(c))
            };
            let named = word.split_once(['=', ':']);
            match named.filter(|(name, value)| is_name(name) && !value.starts_with("//")) {
                _ if is_secret_name(&flag) && !is_flag => self.take(&flag, argument),
                Some((name, value)) => self.replace(name, value.trim(), argument),
                None if is_flag => {}
                None => self.take(&flag, argument),
            }
            flag = if is_flag && named.is_none() {
                word
            } else {
                String::new()
            };
        }
    }

    fn take(&mut self, name: &str, value: &mut Value) {
        if let Some(text) = value.as_str().map(str::to_owned) {
            self.replace(name, &text, value);
        }
    }

    /// Takes the keys out of `text`, which is the end of the string `whole`.
    fn replace(&mut self, name: &str, text: &str, whole: &mut Value) {
        let Some(start) = whole
            .as_str()
            .and_then(|it| it.trim_end().strip_suffix(text.trim_end()))
        else {
            return;
        };
        let mut rest = text.to_owned();
        for (lead, key) in keys_in(name, text) {
            let written = format!("{lead}{key}");
            if rest.contains(&written) {
                let variable = self.variable_for(name, key);
                rest = rest.replace(&written, &format!("{lead}${{{variable}}}"));
            }
        }
        if rest != text {
            *whole = format!("{start}{rest}").into();
        }
    }

    /// Names a key so that a colleague who shares the file can set it in their environment.
    fn variable_for(&mut self, name: &str, key: String) -> String {
        let name = if name.is_empty() { "key" } else { name };
        let words = format!("MCP {} {name}", self.server).to_ascii_uppercase();
        let words = words.split(|c: char| !c.is_ascii_alphanumeric());
        let stem = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_");

        let mut variable = stem.clone();
        let mut number = 1;
        while self.found.contains_key(&variable) {
            number += 1;
            variable = format!("{stem}_{number}");
        }
        self.found.insert(variable.clone(), key);
        variable
    }
}

/// The keys in a value, each with the text before it that tells its place.
fn keys_in(name: &str, text: &str) -> Vec<(String, String)> {
    let is_url = text.contains("://");
    let is_literal = !text.contains("${") && !text.trim().is_empty();
    let is_key = if is_secret_name(name) {
        !secret::is_switch(text) && !secret::is_path(text)
    } else {
        // A package's name has a slash, an `@` or a dot, and may have a long version.
        let is_package = name.is_empty() && text.contains(['/', '@', '.']);
        let token = text.strip_prefix("Bearer ").unwrap_or(text);
        let is_generated = secret::looks_like_token(token) && looks_random(token);
        is_generated && !is_descriptive_name(name) && !is_package
    };
    if is_literal && is_key && !is_url {
        let scheme = ["Bearer ", "Basic "]
            .into_iter()
            .find(|it| text.starts_with(it));
        let scheme = scheme.unwrap_or_default();
        return vec![(scheme.to_owned(), text[scheme.len()..].to_owned())];
    }

    let secrets = secret::in_variable(name, "", text).into_iter();
    let mut keys: Vec<_> = secrets.map(|it| (it.lead, it.value)).collect();
    if is_url && !text.starts_with("git+") {
        // Hosted servers often put the key in the path, or in a parameter of any name.
        let words = text.split(['/', '?', '&', '=']).skip(3);
        let is_unnamed_key = |word: &&str| {
            word.len() >= MIN_UNNAMED_KEY_BYTES && looks_random(word) && !word.contains("${")
        };
        keys.extend(
            words
                .filter(is_unnamed_key)
                .map(|it| (String::new(), it.to_owned())),
        );
    }
    // Some servers take all their headers as JSON in one variable.
    if let Ok(Value::Object(fields)) = serde_json::from_str(text) {
        for (name, value) in fields {
            keys.extend(keys_in(&name, value.as_str().unwrap_or_default()));
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `§` stands for a key that is given, and for a variable in what is saved.
    #[test]
    fn keys_leave_an_entry_and_all_else_stays() {
        const KEY: &str = "Zq81xT4vLp09Rk27";
        for (template, variable) in [
            (
                r#"{"env":{"API_TOKEN":"§","MODE":"fast","B_KEY":"${B}"}}"#,
                "API_TOKEN",
            ),
            (r#"{"env":{"DB":"postgres://me:§@db/app"}}"#, "DB"),
            (
                r#"{"env":{"HEADERS":"{\"Authorization\":\"Bearer §\"}"}}"#,
                "HEADERS",
            ),
            (
                r#"{"headers":{"Authorization":"Bearer §","Accept":"a/b"}}"#,
                "AUTHORIZATION",
            ),
            (r#"{"headers":{"X-Tracker":"§"}}"#, "X_TRACKER"),
            (r#"{"url":"https://h.example/mcp?a=1&api_key=§"}"#, "URL"),
            (r#"{"url":"https://h.example/s/§/mcp"}"#, "URL"),
            (
                r#"{"args":["-y","@a/server@1.2.3","--token","§","--port","80"]}"#,
                "TOKEN",
            ),
            (r#"{"args":["--api-key=§"]}"#, "API_KEY"),
            (r#"{"args":["run","-e","A_SECRET=§"]}"#, "A_SECRET"),
            (
                r#"{"args":["--header","Authorization: Bearer §"]}"#,
                "AUTHORIZATION",
            ),
            (r#"{"args":["server","§"]}"#, "KEY"),
            (
                r#"{"oauth":{"clientId":"a1b2c3d4e5f6","clientSecret":"§"}}"#,
                "CLIENTSECRET",
            ),
        ] {
            let variable = format!("MCP_MY_SERVER_{variable}");
            let mut entry = serde_json::from_str(&template.replace('§', KEY)).unwrap();
            let keys = extract("my.server", &mut entry);
            assert_eq!(
                entry.to_string(),
                template.replace('§', &format!("${{{variable}}}"))
            );
            assert_eq!(keys, Env::from([(variable, KEY.into())]));
        }
    }
}
