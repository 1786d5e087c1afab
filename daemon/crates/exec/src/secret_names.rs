//! The one list of the names of files that are likely to hold keys or passwords.

use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

/// Each pattern is matched against the end of a path, whatever the case of its letters.
const SECRET: &[&str] = &[
    // Variables.
    ".env",
    ".env[._-]*",
    "*.env",
    "*.env{~,.bak,.backup,.local,.old,.orig}",
    ".envrc",
    ".envrc.*",
    ".dev.vars",
    ".dev.vars.*",
    "*.{tfvars,tfvars.json,tfstate,tfstate.backup}",
    // Private keys and key stores.
    "id_{rsa,dsa,ecdsa,ed25519}*",
    "*_{rsa,dsa,ecdsa,ed25519}",
    "*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}",
    // Logins.
    ".{netrc,npmrc,pypirc,pgpass,htpasswd,git-credentials,vault-token,s3cfg,my.cnf}",
    "{.,}{secret,secrets,credentials}.{json,yaml,yml,toml,ini,txt,properties}",
    ".{secret,secrets,credentials}",
    "{client_secret,service-account,service_account,serviceaccount}*.json",
    "kubeconfig",
    "{.,}{token,tokens}.{json,txt}",
    "secrets/*.{json,yaml,yml,toml,ini,txt}",
    ".{aws,ssh,gnupg,kube,secrets}/**",
    ".docker/config.json",
];

/// Samples and public halves, which have the name of a secret file but hold no secret.
const HARMLESS: &[&str] = &[
    "*[._-]{example,sample,template,tmpl,dist,defaults,schema}",
    "*[._-]{example,sample,template}.*",
    "{example,sample,template}.*",
    "*.{pub,md,d.ts}",
];

/// Whether the end of a path is named like a secret file.
pub fn has_secret_name(path: &Path) -> bool {
    static SECRET_SET: LazyLock<GlobSet> = LazyLock::new(|| compile(SECRET));
    static HARMLESS_SET: LazyLock<GlobSet> = LazyLock::new(|| compile(HARMLESS));
    SECRET_SET.is_match(path) && !HARMLESS_SET.is_match(path)
}

fn compile(patterns: &[&str]) -> GlobSet {
    let globs = patterns.iter().map(|pattern| {
        GlobBuilder::new(&format!("**/{pattern}"))
            .literal_separator(true)
            .case_insensitive(true)
            .empty_alternates(true)
            .build()
            .expect("the patterns are valid")
    });
    GlobSet::new(globs).expect("the patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_files_are_told_from_their_samples() {
        let rows = [
            (".env", true),
            ("api/.env.production", true),
            ("prod.env", true),
            ("deploy/id_ed25519", true),
            ("certs/Server.KEY", true),
            ("config/secrets.yml", true),
            (".aws/credentials", true),
            (".env~", true),
            ("prod.env.bak", true),
            ("secrets/db_password.txt", true),
            ("src/secrets/mod.rs", false),
            (".env.example", false),
            (".env.local.sample", false),
            ("example.env", false),
            ("deploy/id_ed25519.pub", false),
            ("src/secrets.py", false),
            (".env/bin/python", false),
            ("environment.yml", false),
        ];
        for (path, expected) in rows {
            assert_eq!(has_secret_name(Path::new(path)), expected, "{path}");
        }
    }
}
