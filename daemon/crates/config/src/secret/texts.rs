//! Finds the secrets that any text gives away by their form: those in URLs, and private keys.

use super::names::{is_among, is_secret_name};
use super::values::{Evidence, Secret, looks_like_token, looks_random};

/// Parameters of a query that hold a secret without being named like one.
const SIGNATURES: &str = "sig signature x-amz-signature x-goog-signature";
/// A parameter with one of these in its name only says where a listing goes on.
const PAGING_PARTS: [&str; 4] = ["page", "next", "continu", "cursor"];
/// No more than this of a URL is read.
const MAX_URL_BYTES: usize = 8 << 10;

/// Returns the secrets in a text's URLs, and the lines of its private keys.
pub fn in_text(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for (start, separator) in text.match_indices("://") {
        let rest = agentd_text::head(&text[start + separator.len()..], MAX_URL_BYTES);
        let ends_url = |c: char| c.is_whitespace() || "\"'`<>\\".contains(c);
        let url = rest.split(ends_url).next().unwrap_or_default();
        secrets.extend(in_url(url.trim_end_matches(['.', ',', ';', ')', ']'])));
    }
    secrets.extend(in_private_keys(text));
    secrets
}

/// `url` is without its scheme.
fn in_url(url: &str) -> Vec<Secret> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, path) = address.split_once('/').unwrap_or((address, ""));
    // What follows a colon and is no port is a password with a `/` or `?` that nobody has escaped.
    let after_colon = authority.rsplit_once(':').map_or("", |(_, rest)| rest);
    let is_cut = !authority.contains(['@', '[']) && after_colon.contains(char::is_alphabetic);
    let with_login = if is_cut { url } else { authority };
    let (login, host) = with_login.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));

    let mut secrets = Vec::from_iter(in_place(&format!("://{user}:"), password));
    if looks_random(user) || (user.len() >= 20 && looks_like_token(user)) {
        secrets.extend(Secret::anywhere(user, Evidence::Strong));
    }
    for pair in query.split(['&', '#']) {
        if let Some((name, value)) = pair.split_once('=')
            && is_secret_parameter(name)
            && (value.contains(|c: char| c.is_ascii_digit()) || value.len() >= 16)
        {
            secrets.extend(in_place(&pair[..=name.len()], value));
        }
    }
    let is_webhook = host.starts_with("hook")
        || host.contains("webhook")
        || host == "api.telegram.org"
        || path.starts_with("api/webhooks/");
    if is_webhook {
        secrets.extend(in_webhook(address));
    }
    secrets
}

/// Manuals are full of made-up passwords, so only a generated one is hidden outside its URL.
fn in_place(lead: &str, value: &str) -> Option<Secret> {
    let secret = Secret::password(lead, value)?;
    Some(match secret.evidence {
        Evidence::Strong => secret,
        Evidence::Weak => Secret::after(lead, value),
    })
}

fn is_secret_parameter(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_paging = PAGING_PARTS.iter().any(|part| lower.contains(part));
    is_among(SIGNATURES, &lower) || (is_secret_name(name) && !is_paging)
}

/// Whoever knows the path of a webhook can post to it.
pub(super) fn in_webhook(url: &str) -> impl Iterator<Item = Secret> {
    let address = url.split_once("://").map_or(url, |(_scheme, rest)| rest);
    let segments = address.split(['/', '?']).skip(1);
    segments
        .filter(|segment| looks_like_token(segment))
        .filter_map(|segment| Secret::password("", segment))
}

/// Each line of a key is a secret of its own, so that the key is found however its lines are
/// numbered, indented or escaped.
fn in_private_keys(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for block in text.split("-----BEGIN ").skip(1) {
        let Some((label, rest)) = block.split_once("-----") else {
            continue;
        };
        if !label.contains("PRIVATE KEY") {
            continue;
        }
        let body = rest.split("-----END ").next().unwrap_or_default();
        let body = body.replace("\\n", "\n").replace("\\r", "");
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        for word in body.split(|c| !is_base64(c)).filter(|it| is_key_line(it)) {
            // A diff puts a plus before the line.
            let line = word.trim_start_matches('+');
            secrets.extend(Secret::anywhere(line, Evidence::Strong));
        }
    }
    secrets
}

/// Source code may name the start of a key, and go on with anything.
fn is_key_line(word: &str) -> bool {
    let is_long = word.len() >= 40 && word.contains(|c: char| c.is_ascii_alphabetic());
    is_long || looks_random(word) || (word.len() >= 8 && word.ends_with("=="))
}
