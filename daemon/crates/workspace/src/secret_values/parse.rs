//! Picks the secrets out of a secret file's text.
//!
//! Every dialect of `.env`, INI, TOML and YAML is read by one lenient rule. A strict parser would
//! give up at a line that it does not know, and leave the secrets after that line unhidden.

use std::path::Path;

use agentd_config::secret::{
    Evidence, Secret, in_text, in_variable, is_descriptive_name, looks_like_token, looks_random,
};
use serde_json::Value;

/// A quoted value that is longer is taken for a quote that was never closed.
const MAX_QUOTED_BYTES: usize = 16 << 10;
/// A shorter part of a URL's path, or a shorter row of words, is not taken for a secret.
const MIN_UNNAMED_BYTES: usize = 16;

pub(super) fn secrets_in(path: &Path, text: &str) -> Vec<Secret> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_ascii_lowercase();
    let mut secrets = in_text(text);

    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        in_json("", &json, &mut secrets);
    } else if name.ends_with("netrc") {
        let words: Vec<&str> = text.split_whitespace().collect();
        for pair in words.windows(2).filter(|pair| pair[0] == "password") {
            secrets.extend(Secret::password("password ", pair[1].trim_matches('"')));
        }
    } else if name == ".pgpass" {
        for (login, password) in text.lines().filter_map(|line| line.rsplit_once(':')) {
            secrets.extend(Secret::password(&format!("{login}:"), password));
        }
    } else if name == "config" || name == ".gitconfig" {
        // Git's settings have secrets only in URLs and in headers for the remote.
        let lines = text
            .lines()
            .filter(|line| line.to_lowercase().contains("authorization:"));
        let tokens = lines.filter_map(|line| line.split_whitespace().last());
        secrets.extend(tokens.filter_map(|it| Secret::password("", it.trim_matches('"'))));
    } else if is_lone_value(text.trim()) {
        secrets.extend(Secret::password("", text.trim()));
    } else {
        let is_env = name.contains("env") || name.starts_with(".dev.vars");
        for assignment in assignments(text) {
            secrets.extend(assignment.secrets(is_env));
        }
    }
    secrets
}

/// Whether a file holds a key and nothing else. Base64 has `=` only at its end.
fn is_lone_value(text: &str) -> bool {
    let is_padded = text.ends_with('=') && looks_random(text);
    let value = if is_padded {
        text.trim_end_matches('=')
    } else {
        text
    };
    !value.contains(|c: char| c.is_whitespace() || c == '=') && !value.contains("://")
}

fn in_json(key: &str, value: &Value, secrets: &mut Vec<Secret>) {
    match value {
        Value::String(text) => secrets.extend(in_variable(key, &format!("{key}\": \""), text)),
        Value::Array(items) => items.iter().for_each(|it| in_json(key, it, secrets)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| in_json(key, it, secrets)),
        _ => {}
    }
}

struct Assignment<'a> {
    name: &'a str,
    /// The text from the start of the name to the start of the value.
    lead: &'a str,
    value: &'a str,
}

impl Assignment<'_> {
    fn secrets(&self, is_env: bool) -> Vec<Secret> {
        let Self { name, lead, value } = *self;
        if let Ok(json @ Value::Object(_)) = serde_json::from_str(value) {
            let mut secrets = Vec::new();
            in_json(name, &json, &mut secrets);
            return secrets;
        }

        let mut secrets = in_variable(name, lead, value);
        // A program gets the value without its escapes.
        if value.contains('\\') {
            let unescaped = value.replace("\\n", "\n").replace('\\', "");
            secrets.extend(in_variable(name, lead, &unescaped));
        }
        if secrets.is_empty() {
            secrets = self.unnamed_secrets(is_env);
        }
        secrets
    }

    /// What may be a secret although its name does not say so.
    fn unnamed_secrets(&self, is_env: bool) -> Vec<Secret> {
        let Self { name, lead, value } = *self;
        let maybe = |value| Secret::anywhere(value, Evidence::Weak);
        if value.contains("://") {
            // Some services put the key in the path.
            let segments = value.split(['/', '?', '&', '=']).skip(3);
            let keys = segments.filter(|it| it.len() >= MIN_UNNAMED_BYTES && looks_random(it));
            return keys.filter_map(maybe).collect();
        }
        if is_descriptive_name(name) {
            return Vec::new();
        }
        if looks_like_token(value) && (is_env || looks_random(value)) {
            return Vec::from_iter(maybe(value));
        }
        // Words may be a passphrase, or a name that the source code has too.
        let is_words = value.chars().all(|c| c.is_alphabetic() || "-_".contains(c));
        let may_be_phrase = is_env && is_words && value.len() >= MIN_UNNAMED_BYTES;
        Vec::from_iter(may_be_phrase.then(|| Secret::after(lead, value)))
    }
}

/// Each `NAME=value` and `name: value`. One that is commented out counts, as an old key may still
/// be valid.
fn assignments(text: &str) -> Vec<Assignment<'_>> {
    let mut assignments = Vec::new();
    let mut rest = text;
    for line in text.split_inclusive('\n') {
        assignments.extend(assignment(line, rest));
        rest = &rest[line.len()..];
    }
    assignments
}

/// `rest` is the text from the start of `line` on, since a quoted value may span lines.
fn assignment<'a>(line: &'a str, rest: &'a str) -> Option<Assignment<'a>> {
    let separator = line.find('=').into_iter().chain(line.find(": ")).min()?;
    let before = line[..separator].trim_end();
    // Before the name there may be `export`, a list's dash or a comment's mark.
    let mut words = before
        .rsplit([' ', '\t', '#'])
        .filter(|word| !word.is_empty());
    let name = words.next()?;
    let is_prose = line[separator..].starts_with(':') && before.trim_start().starts_with('#');
    if words.count() > 2 || (is_prose && line[separator + 1..].trim().contains(' ')) {
        return None;
    }
    let name_start = before.rfind(name)?;

    let after = line[separator + 1..].trim_start_matches([' ', '\t']);
    let mut start = line.len() - after.len();
    let value = match after.chars().next()? {
        quote @ ('"' | '\'' | '`') => {
            start += 1;
            quoted(&rest[start..], quote).unwrap_or(line[start..].trim_end())
        }
        _ => {
            let comment = after.find(" #").or(after.find("\t#"));
            after[..comment.unwrap_or(after.len())].trim_end()
        }
    };
    Some(Assignment {
        name: name.trim_matches(['"', '\'']),
        lead: &line[name_start..start],
        value,
    })
}

/// The text up to the closing quote.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let text = agentd_text::head(text, MAX_QUOTED_BYTES);
    let mut ends = text.match_indices(quote).map(|(index, _)| &text[..index]);
    ends.find(|value| quote == '\'' || !value.ends_with('\\'))
}

#[cfg(test)]
mod tests {
    use agentd_policy::{PLACEHOLDER, Secrets};

    use super::*;

    /// `§` stands for a key in the file, and for the placeholder in what is shown.
    #[test]
    fn each_syntax_loses_its_secrets_and_nothing_else() {
        let rows = [
            (
                ".env",
                "PORT=3000\nNODE_ENV=development\nAPI_KEY=§\nURL=http://localhost:3000/v1",
            ),
            (
                ".env",
                "export A_TOKEN=\"§\" # mine\nAWS_REGION=eu-central-1\n",
            ),
            (
                ".env",
                "a line that is broken\nSTRIPE = '§'\nMODEL=claude-sonnet-4-5\n",
            ),
            (
                ".env",
                "# OLD_KEY=§\n# The token: ask your team\nKEY=changeme\nB_KEY=${KEY}\n",
            ),
            (
                ".env",
                "DATABASE_URL=postgres://app:§@db/app\nDB_PASSWORD=postgres\n",
            ),
            (".env", "A_SECRET=\"\n§\n\"\nSALT_ROUNDS=10\n"),
            (
                ".env",
                "LOGIN='{\"type\": \"account\", \"api_key\": \"§\"}'",
            ),
            (
                ".npmrc",
                "//registry.example/:_authToken=§\nsave-exact=true\n",
            ),
            (".netrc", "machine h.example login me password §\n"),
            (".pypirc", "[main]\nusername = __token__\npassword = §\n"),
            (
                ".env",
                "RPC_URL=https://node.example/v2/§\nDB=pg://app:§@db:5432/a@b\n",
            ),
            (".pgpass", "db:5432:app:me:§\n"),
            (
                "secrets.yml",
                "production:\n  mailer: §\n  host: mail.example\n",
            ),
            (
                "credentials.json",
                "{\"client_id\": \"a1b2c3d4e5\", \"client_secret\": \"§\"}",
            ),
            ("master.key", "§\n"),
            (
                "a.pem",
                "-----BEGIN EC PRIVATE KEY-----\n§\n-----END EC PRIVATE KEY-----\n",
            ),
            (
                "config",
                "[remote \"origin\"]\n\turl = https://§@hub.example/a.git\n",
            ),
        ];
        for (name, template) in rows {
            let text = template.replace('§', "Zq81xT4vLp09Rk27");
            let secrets = Secrets::of(&secrets_in(Path::new(name), &text));
            assert_eq!(secrets.redact(&text), template.replace('§', PLACEHOLDER));
        }
    }
}
