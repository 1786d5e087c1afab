//! Finds the secrets that any text gives away by their form: those in URLs, private keys, and
//! the keys of well-known services.

use super::names::{is_among, is_secret_name};
use super::shapes;
use super::values::{Evidence, Secret, has_key_prefix, looks_like_token, looks_random};

/// Parameters of a query that hold a secret without being named like one.
const SIGNATURES: &str = "sig signature x-amz-signature x-goog-signature";
/// A parameter with one of these in its name only says where a listing goes on.
const PAGING_PARTS: [&str; 4] = ["page", "next", "continu", "cursor"];
/// No more than this of a URL is read.
const MAX_URL_BYTES: usize = 8 << 10;
const MAX_PARAMETER_NAME_BYTES: usize = 64;
/// A private key that has not ended after this many bytes is none.
const MAX_KEY_BYTES: usize = 16 << 10;
/// What stands before a parameter of a URL.
const PARAMETER_MARKS: [char; 3] = ['?', '&', '#'];
const KEY_START: &str = "-----BEGIN ";
const KEY_END: &str = "-----END ";

/// Returns the secrets in a text's URLs, the lines of its private keys, and its well-known keys.
pub fn in_text(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for (start, separator) in text.match_indices("://") {
        secrets.extend(in_url(url_at(&text[start + separator.len()..])));
    }
    secrets.extend(in_parameters(text));
    secrets.extend(in_private_keys(text));
    secrets.extend(shapes::in_words(text));
    secrets
}

/// How many bytes at the end of a stream's `text` [`in_text`] cannot judge yet, because the next
/// piece may go on with a secret. An ordinary address or prompt is never among them.
pub fn undecided(text: &str) -> usize {
    let word = last_word(text);
    if open_private_key(text).is_some() || may_end_in_secret(word) || shapes::may_end_in_key(word) {
        word.len()
    } else {
        0
    }
}

/// The end of a stream's `text` that [`in_text`] needs to judge the next piece.
pub fn lead_in(text: &str) -> &str {
    let last_line = || {
        let end = agentd_text::tail(text, MAX_URL_BYTES / 8);
        end.rsplit('\n').next().unwrap_or_default()
    };
    open_private_key(text).unwrap_or_else(last_line)
}

fn may_end_in_secret(word: &str) -> bool {
    let last_pair = word.rsplit_once(PARAMETER_MARKS);
    let parameter = last_pair.and_then(|(_, pair)| pair.split_once('='));
    if parameter.is_some_and(|(name, _)| is_secret_parameter(name)) {
        return true;
    }
    let Some((_scheme, url)) = word.rsplit_once("://") else {
        return false;
    };
    if let Some((authority, path)) = url.split_once('/') {
        return is_webhook(authority, path);
    }
    // Until an `@` or a `/` comes, only a host and a port are known to be no login.
    let (name, port) = url.rsplit_once(':').unwrap_or((url, "80"));
    let is_host = name == "localhost" || name.contains(['.', '[']);
    let is_address = is_host && port.parse::<u16>().is_ok();
    !is_address && !url.contains('@')
}

/// The private key that has begun in `text` and not ended.
fn open_private_key(text: &str) -> Option<&str> {
    let end = agentd_text::tail(text, MAX_KEY_BYTES);
    let block = &end[end.rfind(KEY_START)?..];
    (block.contains("PRIVATE KEY") && !block.contains(KEY_END)).then_some(block)
}

fn ends_url(character: char) -> bool {
    character.is_whitespace() || "\"'`<>\\".contains(character)
}

/// The part of a URL with which `text` begins.
fn url_at(text: &str) -> &str {
    let mut words = agentd_text::head(text, MAX_URL_BYTES).split(ends_url);
    let url = words.next().unwrap_or_default();
    url.trim_end_matches(['.', ',', ';', ')', ']'])
}

fn last_word(text: &str) -> &str {
    let mut words = agentd_text::tail(text, MAX_URL_BYTES).rsplit(ends_url);
    words.next().unwrap_or_default()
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
        secrets.extend(token_of_link(user));
    }
    for pair in query.split(['&', '#']) {
        if let Some((name, value)) = pair.split_once('=')
            && is_secret_parameter(name)
            && (value.contains(|c: char| c.is_ascii_digit()) || value.len() >= 16)
        {
            // `in_parameters` finds the generated values.
            let secret = in_place(&pair[..=name.len()], value);
            secrets.extend(secret.filter(|it| it.evidence == Evidence::Weak));
        }
    }
    if is_webhook(host, path) {
        secrets.extend(in_webhook(address));
    }
    secrets
}

/// The generated values of secret parameters. These need no scheme before them, since a server's
/// log has only paths, and JSON may escape the slashes.
fn in_parameters(text: &str) -> impl Iterator<Item = Secret> {
    text.match_indices(PARAMETER_MARKS)
        .filter_map(|(index, _)| {
            let pair = &text[index + 1..];
            let is_name = |c: char| c.is_ascii_alphanumeric() || "_-.;%[]".contains(c);
            let start = agentd_text::head(pair, MAX_PARAMETER_NAME_BYTES);
            let (name, rest) = pair.split_at(start.find(|c| !is_name(c))?);
            let rest = rest.strip_prefix('=')?;
            if !is_secret_parameter(name) {
                return None;
            }
            let value = url_at(rest).split(['&', '#']).next()?;
            let is_generated = Secret::password("", value)?.evidence == Evidence::Strong;
            token_of_link(value).filter(|_| is_generated)
        })
}

/// Source code has links whose tokens are public, such as those of badges and images.
fn token_of_link(token: &str) -> Option<Secret> {
    let evidence = if has_key_prefix(token) {
        Evidence::Strong
    } else {
        Evidence::Weak
    };
    Secret::anywhere(token, evidence)
}

fn is_webhook(host: &str, path: &str) -> bool {
    host.starts_with("hook")
        || host.contains("webhook")
        || host == "api.telegram.org"
        || path.starts_with("api/webhooks/")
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
    for block in text.split(KEY_START).skip(1) {
        let Some((label, rest)) = block.split_once("-----") else {
            continue;
        };
        if !label.contains("PRIVATE KEY") {
            continue;
        }
        let (body, evidence) = match rest.split_once(KEY_END) {
            Some((body, _)) => (body, Evidence::Strong),
            None => (rest, Evidence::Weak),
        };
        let body = body.replace("\\n", "\n").replace("\\r", "");
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        for word in body.split(|c| !is_base64(c)).filter(|it| is_key_line(it)) {
            // A diff puts a plus before the line.
            let line = word.trim_start_matches('+');
            secrets.extend(Secret::anywhere(line, evidence));
        }
    }
    secrets
}

/// Source code may name the start of a key, and go on with anything.
fn is_key_line(word: &str) -> bool {
    let is_long = word.len() >= 40 && word.contains(|c: char| c.is_ascii_alphabetic());
    is_long || looks_random(word) || (word.len() >= 8 && word.ends_with("=="))
}
