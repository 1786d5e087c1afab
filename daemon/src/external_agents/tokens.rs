//! Keeps an agent's login out of the log. agentd never reads the login, so it knows the tokens only
//! by their shapes.

use std::sync::LazyLock;

use agentd_policy::{PLACEHOLDER, Secrets};
use regex::Regex;

/// A field of a login file up to its value, or else a JSON web token or an OAuth token.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    // A value has none of a shell's syntax, or an approval would hide a part of its command.
    let field =
        r#"(["'](?:[A-Za-z_]*[Tt]oken|access|refresh)\\?["'] ?: ?\\?["'])[A-Za-z0-9_.~+/=-]{20,}"#;
    let shapes =
        r"(?-u:\b)(?:eyJ[A-Za-z0-9_-]{8,}\.|ya29\.|1//0|rt[_.][A-Za-z0-9]{16})[A-Za-z0-9_.-]{20,}";
    Regex::new(&format!("{field}|{shapes}")).expect("the pattern is valid")
});

/// Hides the known secrets in a text of an agent's, and whatever looks like a key or a token.
pub(crate) fn redact(text: &str) -> String {
    let text = Secrets::known().with_evident().redact(text);
    let hidden = format!("${{1}}{PLACEHOLDER}");
    TOKEN.replace_all(&text, hidden).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_hidden_by_their_shapes() {
        let body = "Zq81xT4vLp09Rk27Zq81xT4vLp09Rk27Zq81xT4v";
        for (template, secret) in [
            (r#"{"refreshToken": "§"}"#, body.to_owned()),
            (r#"{\"access_token\":\"§\"}"#, body.to_owned()),
            ("{'refresh_token': '§'}", body.to_owned()),
            (r#"echo '"token":"§';touch${IFS}x"#, body.to_owned()),
            ("a § b", format!("eyJhbGciOiJSUzI1.{body}.{body}")),
            ("a § b", format!("ya29.{body}")),
            ("a § b", format!("rt_{body}")),
            ("a § b", format!("sk-ant-oat01-{body}")),
        ] {
            let text = template.replace('§', &secret);
            assert_eq!(redact(&text), template.replace('§', PLACEHOLDER));
        }
        let ordinary = r#"{"token": "short"} sort_by_the_longest_name_of_all_the_files_here"#;
        assert_eq!(redact(ordinary), ordinary);
    }
}
