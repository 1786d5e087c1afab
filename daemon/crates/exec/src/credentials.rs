//! Lists where programs keep their users' keys and tokens, so that commands and tools can be kept
//! from reading them.
//!
//! The sandbox hides most of the home folder in any case. These places stay hidden even where a folder
//! around them is opened, and no wide rule lets a file tool read them.

use std::path::{Path, PathBuf};

/// npm's settings. They also name the registry, so the sandbox shows them without their logins.
const NPMRC: &str = ".npmrc";

/// Each row is the variable that can move a folder, the usual place of that folder in the home
/// folder, and the credentials under the folder.
const PLACES: &[(&str, &str, &[&str])] = &[
    (
        "HOME",
        "",
        &[
            ".aws",
            ".azure",
            ".claude/.credentials.json",
            ".claude.json",
            ".codex",
            ".docker",
            ".gem/credentials",
            ".gemini/oauth_creds.json",
            ".git-credentials",
            ".gnupg",
            ".kube",
            ".mozilla",
            ".netrc",
            ".password-store",
            ".pgpass",
            ".pypirc",
            ".ssh",
            ".terraform.d/credentials.tfrc.json",
            ".vault-token",
        ],
    ),
    ("CARGO_HOME", ".cargo", &["credentials", "credentials.toml"]),
    (
        "XDG_CACHE_HOME",
        ".cache",
        &["huggingface/stored_tokens", "huggingface/token"],
    ),
    (
        "XDG_CONFIG_HOME",
        ".config",
        &[
            "BraveSoftware",
            "chromium",
            "gcloud",
            "gh",
            "git/credentials",
            "glab-cli",
            "google-chrome",
            "op",
            "rclone",
            "sops",
        ],
    ),
    (
        "XDG_DATA_HOME",
        ".local/share",
        &["keyrings", "kwalletd", "opencode/auth.json"],
    ),
];

/// The usual places of credentials under a home folder, whether or not they exist.
pub fn credential_places(home: &Path) -> impl Iterator<Item = PathBuf> {
    let places = PLACES
        .iter()
        .flat_map(|(_, usual, names)| names.iter().map(move |name| Path::new(usual).join(name)));
    places.chain([NPMRC.into()]).map(|place| home.join(place))
}

/// The places to hide from a command with this environment: the usual ones, and those to which its
/// variables have moved credentials.
#[cfg(target_os = "linux")]
pub(super) fn to_hide(home: &Path, env: &agentd_protocol::Env) -> Vec<PathBuf> {
    let places = credential_places(home).filter(|path| !path.ends_with(NPMRC));
    let mut places: Vec<PathBuf> = places.collect();

    for (variable, usual, names) in PLACES {
        if let Some(folder) = env.get(*variable).map(Path::new)
            && folder.is_absolute()
            && folder != home.join(usual)
        {
            places.extend(names.iter().map(|name| folder.join(name)));
        }
    }
    places
}
