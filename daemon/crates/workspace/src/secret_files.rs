//! Tells whether a file in a project is likely to hold keys or passwords.

use std::path::Path;
use std::sync::LazyLock;

pub(crate) use agentd_exec::has_secret_name;
use regex::bytes::Regex;

use crate::read;

/// A larger file is not searched for a private key.
const MAX_KEY_BYTES: u64 = 16 << 10;

/// Whether a file or folder of the project at `root` is named like a secret, or is a private key
/// under any name. This blocks.
pub(crate) fn holds_secret(root: &Path, relative: &Path) -> bool {
    let path = root.join(relative);
    // A folder in `secrets` may be source code.
    let is_named = has_secret_name(relative) || (is_named_like_secret(relative) && path.is_file());
    is_named || is_private_key(&path)
}

/// Whether a file, which is known to be no folder, is named like a secret.
pub(crate) fn is_named_like_secret(file: &Path) -> bool {
    let is_in_secrets = file.parent().is_some_and(|it| it.ends_with("secrets"));
    has_secret_name(file) || (is_in_secrets && file.extension().is_none())
}

fn is_private_key(file: &Path) -> bool {
    read::whole(file, MAX_KEY_BYTES).is_ok_and(|content| has_private_key(&content))
}

/// Whether a file's content is a private key, or a service account's file with one.
pub(crate) fn has_private_key(content: &[u8]) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?-u)(\A\s*|"private_key":\s*")-----BEGIN [A-Z ]*PRIVATE KEY"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    KEY.is_match(content)
}
