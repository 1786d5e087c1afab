//! Takes the logins out of a tool's settings, and keeps the rest, such as the address of a mirror.

use std::path::Path;
use std::sync::LazyLock;

use agentd_config::secret::is_secret_name;
use regex::{Captures, Regex};

/// The endings of keys that hold a login in some tool, besides the names of secrets in general.
const LOGIN_ENDINGS: [&str; 5] = ["_auth", "authident", "extraheader", "oauth", "passwd"];
/// The properties that Gradle and its common plugins read. Any other is the user's own invention,
/// so its name does not tell whether it is a login.
const GRADLE_PREFIXES: [&str; 5] = ["android.", "kotlin.", "org.gradle.", "sdk.", "systemProp."];
/// Bundler keeps a login under the name of its host, as in `BUNDLE_GEMS__EXAMPLE__COM`.
const BUNDLER_GROUPS: [&str; 4] = ["BUILD__", "GEM__", "LOCAL__", "MIRROR__"];

/// Returns the text of the settings file `name` without its logins.
pub(super) fn without(name: &Path, text: &str) -> String {
    let is_xml = text.trim_start().starts_with('<');
    if text.trim().is_empty() {
        text.to_owned()
    } else if is_xml {
        without_in_urls(&without_elements(text))
    } else if name.ends_with("settings.xml") {
        "<settings/>\n".to_owned()
    } else if name.ends_with("gradle.properties") {
        without_in_urls(&without_lines(&without_own_properties(text)))
    } else if !text.contains(['=', ':', '[', ' ']) {
        // This is no file of settings, so it may be a bare key.
        String::new()
    } else {
        without_in_urls(&without_lines(text))
    }
}

/// A token may stand in the place of a user's name, so over HTTP that name goes too.
fn without_in_urls(text: &str) -> String {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        compile(r#"(https?\\?://)[^ \t\r\n/"'<]+@|(://)[^ \t\r\n/"'<:]*:[^ \t\r\n/"'<]+@"#)
    });
    if !text.contains('@') {
        return text.to_owned();
    }
    LOGIN.replace_all(text, "$1$2").into_owned()
}

/// Drops each line that gives a value to a key for a login, also in a comment.
fn without_lines(text: &str) -> String {
    let settings = whole_lines(text).into_iter();
    settings.filter(|setting| !sets_login(setting)).collect()
}

fn sets_login(line: &str) -> bool {
    // A section's name, as in `[credential "https://example.com"]`, is no key.
    let header = line
        .trim_start()
        .strip_prefix('[')
        .and_then(|it| it.split_once(']'));
    let line = header.map_or(line, |(_, rest)| rest);
    let is_in_key = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    line.match_indices(['=', ':', ' ']).any(|(at, separator)| {
        let before = line[..at].trim_end().trim_end_matches(['"', '\'']);
        let key = &before[before.trim_end_matches(is_in_key).len()..];
        let value = line[at + 1..].trim();
        // Yarn and Groovy put only a space between a key and its quoted value.
        let is_setting = separator != " " || value.starts_with(['"', '\'']);
        is_setting && !is_trivial(value) && is_login_key(key)
    })
}

fn is_login_key(key: &str) -> bool {
    if let Some(rest) = key.strip_prefix("BUNDLE_")
        && rest.contains("__")
    {
        return !BUNDLER_GROUPS.iter().any(|group| rest.starts_with(group));
    }
    // In git this names a key, and does not hold it.
    let lower = key.to_ascii_lowercase();
    lower != "signingkey"
        && (is_secret_name(key) || LOGIN_ENDINGS.iter().any(|end| lower.ends_with(end)))
}

fn is_trivial(value: &str) -> bool {
    matches!(value, "" | "true" | "false")
}

/// Empties the properties that are not known, and leaves their names, which a build may ask for.
fn without_own_properties(text: &str) -> String {
    let mut kept = String::new();
    for line in whole_lines(text) {
        let Some((key, value)) = line.split_once(['=', ':']) else {
            continue;
        };
        let (key, value) = (key.trim(), value.trim());
        let is_known = GRADLE_PREFIXES.iter().any(|start| key.starts_with(start));
        let is_place =
            value.starts_with("http") || value.starts_with('/') && Path::new(value).exists();
        if key.starts_with(['#', '!']) {
            continue;
        }
        if (is_known || is_place || is_trivial(value)) && !sets_login(line) {
            kept += line;
        } else {
            kept += &format!("{key}=\n");
        }
    }
    kept
}

/// Splits a text into lines, each with those that continue it: after a backslash, in triple quotes
/// or in a list.
fn whole_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut is_quoted = false;
    let mut is_in_list = false;
    for line in text.split_inclusive('\n') {
        end += line.len();
        is_quoted ^= line.matches("\"\"\"").count() % 2 == 1;
        let trimmed = line.trim_end();
        is_in_list = trimmed.ends_with("= [") || (is_in_list && !trimmed.ends_with(']'));
        if end == text.len() || !(is_quoted || is_in_list || trimmed.ends_with('\\')) {
            lines.push(&text[start..end]);
            start = end;
        }
    }
    lines
}

/// Drops comments, the sections in which Maven and NuGet keep logins, and the values of elements
/// that are named like a login.
fn without_elements(xml: &str) -> String {
    static SECTION: LazyLock<Regex> = LazyLock::new(|| {
        let names = ["servers", "packageSourceCredentials", "apikeys", "master"];
        let sections =
            names.map(|name| format!(r"<{name}(?:[ \t\r\n][^>/]*)?>.*?(?:</{name}[ \t\r\n]*>|\z)"));
        let added = r#"<add [^>]*key="[^"]*[Pp]assword"[^>]*>"#;
        compile(&format!("(?s)<!--.*?-->|{added}|{}", sections.join("|")))
    });
    static ELEMENT: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?s)<([A-Za-z0-9_.:-]+)>([^<]*(?:<!\[CDATA\[.*?\]\]>[^<]*)?)</")
    });

    let xml = SECTION.replace_all(xml, "");
    let emptied = ELEMENT.replace_all(&xml, |element: &Captures| {
        let name = &element[1];
        if is_login_key(name) || name.ends_with(".login") || sets_login(&element[2]) {
            format!("<{name}></")
        } else {
            element[0].to_owned()
        }
    });
    emptied.into_owned()
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_their_mirror_and_lose_their_login() {
        let rows = [
            (
                ".npmrc",
                "registry=https://m.example/\r\n//m.example/:_authToken=X\r\n; _auth=X\r\nalways-auth=true",
                "registry=https://m.example/\r\nalways-auth=true",
            ),
            (
                ".yarnrc",
                "registry \"https://m.example\"\n\"//m.example/:_authToken\" \"X\"\n",
                "registry \"https://m.example\"\n",
            ),
            (
                "pip.conf",
                "[global]\nindex-url = https://me:X@m.example/simple\n",
                "[global]\nindex-url = https://m.example/simple\n",
            ),
            (
                "config.toml",
                "[registries.m]\nindex = 'sparse+https://m.example/'\ntoken = \"\"\"\nX\n\"\"\"\n",
                "[registries.m]\nindex = 'sparse+https://m.example/'\n",
            ),
            (
                ".gitconfig",
                "[user]\nsigningKey = A1\n[url \"https://X@h.example/\"]\ninsteadOf = ssh://git@h.example/\n[http]\nextraHeader = A: X\n",
                "[user]\nsigningKey = A1\n[url \"https://h.example/\"]\ninsteadOf = ssh://git@h.example/\n[http]\n",
            ),
            (
                "gradle.properties",
                "org.gradle.jvmargs=-Xmx2g\nmirror=https://m.example\nnexusPw=X\\\n X\nsystemProp.http.proxyPassword=X\nX\n",
                "org.gradle.jvmargs=-Xmx2g\nmirror=https://m.example\nnexusPw=\nsystemProp.http.proxyPassword=\n",
            ),
            (
                "settings.xml",
                "<s><!-- X --><servers><server>X</server></servers><url>https://m.example</url><password>X</password></s>",
                "<s><url>https://m.example</url><password></password></s>",
            ),
            ("settings.xml", "X\n", "<settings/>\n"),
            (
                "config",
                "BUNDLE_PATH: \"vendor\"\nBUNDLE_GEMS__EXAMPLE: \"X\"\n",
                "BUNDLE_PATH: \"vendor\"\n",
            ),
        ];
        for (name, text, expected) in rows {
            assert_eq!(without(Path::new(name), text), expected, "{name}");
        }
    }
}
