//! Guesses from a failed command's output whether the sandbox was the cause, and tells the model
//! how to ask for the access that the command lacked.

use std::path::Path;

use agentd_exec::{Confinement, Grant, protected};
use agentd_text::tail;

use crate::tools::Call;

const NEEDS_NETWORK: &str = "the sandbox has a loopback of its own, and reaches other hosts only \
                             through $HTTPS_PROXY. For a server on the user's machine, run the \
                             command again with access: [\"host:localhost:PORT\"], and for a \
                             program that ignores proxies, with access: [\"network\"]. A check or \
                             a set-up command needs the user's rule Grant(network: COMMAND) for \
                             that";
const HAS_NO_PROXY: &str = "the sandbox has no network; if the command needs it, run it again with \
                            access: [\"network\"]. A check or a set-up command needs the user's \
                            rule Grant(network: COMMAND)";
const NEEDS_GIT: &str =
    "the sandbox keeps .git read-only; to change it, run the command again with access: [\"git\"]";
const NEEDS_PATH: &str = "the sandbox lets commands write only in the workspace and $TMPDIR; to write \
                          elsewhere, run the command again with that folder in access";
pub(super) const NEEDS_PROTECTED: &str = "the sandbox protects hooks and settings that later run outside it; to \
                               ask the user, use write_file or edit_file, or run the command again \
                               with that path in access";
const NEEDS_HOST: &str = "the sandbox hides credentials, sockets and other processes; end jobs \
                          with job_stop, and if the command needs the rest, run it again with \
                          access: [\"unconfined\"]";
const NEEDS_KEY: &str = "the sandbox hides the user's signing key; to sign outside the sandbox, run \
                         the command again with access: [\"unconfined\"], and do not turn signing off";
const NEEDS_LOGIN: &str = "the sandbox hides the user's logins; to use one outside the sandbox, run \
                           the command again with access: [\"unconfined\"]";
const PRIVATE_TMP: &str =
    "the sandbox has a /tmp of its own; keep files that other tools use in the workspace";

/// How many bytes at the end of the output are searched for signs.
const MAX_SEARCHED_BYTES: usize = 8 << 10;

// Each list holds pieces of error messages, in lower case.
const NETWORK_SIGNS: [&str; 11] = [
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "network is unreachable",
    "connection refused",
    "failed to connect",
    "eai_again",
    "econnrefused",
    "enetunreach",
    // Without the space this would match Python's `ModuleNotFoundError`.
    " enotfound",
    "dial tcp",
];
const READ_ONLY_SIGNS: [&str; 2] = ["read-only file system", "erofs"];
const HOST_SIGNS: [&str; 3] = ["operation not permitted", "no new privileges", ".sock"];
const SIGNING_SIGNS: [&str; 6] = [
    "failed to sign the data",
    "unable to sign the tag",
    "gpg: signing failed",
    "no secret key",
    "couldn't load public key",
    "couldn't get agent socket",
];
const LOGIN_SIGNS: [&str; 10] = [
    "publickey",
    "host key verification",
    "bad owner or permissions on",
    "could not read username",
    "could not read password",
    "authentication failed for",
    "gh auth login",
    "eneedauth",
    "cargo login",
    "credential not found for",
];

/// Returns a hint for the model, if the output of a failed command points to the sandbox.
pub(super) fn for_failure(
    output: &str,
    call: &Call,
    confinement: Confinement,
) -> Option<&'static str> {
    if call.sandbox.unconfined {
        return None;
    }
    let mut grant = call.sandbox.clone();
    grant.network |= call.scope.config.settings.sandbox.network;
    diagnose(output, &grant, confinement)
}

/// Picks the hint that fits the output. The more specific signs are tried first.
fn diagnose(output: &str, grant: &Grant, confinement: Confinement) -> Option<&'static str> {
    let output = tail(output, MAX_SEARCHED_BYTES).to_lowercase();
    let is_read_only_git =
        |line: &str| line.contains(".git/") && contains_any(line, &READ_ONLY_SIGNS);
    let is_protected = |line: &str| {
        // `sed -i` names only its own temporary file.
        if line.contains("cannot rename") && line.contains("resource busy") {
            return true;
        }
        let mut words = line.split([' ', ':', '\'', '"', '‘', '’']);
        let is_listed = |word: &str| {
            let is_rest_of_git = word.contains(".git/") && !word.contains(".git/hooks");
            !is_rest_of_git && protected::is_listed(Path::new(word))
        };
        (contains_any(line, &READ_ONLY_SIGNS) || line.contains("resource busy"))
            && words.any(is_listed)
    };
    let is_missing_in_tmp = |line: &str| line.contains("/tmp/") && line.contains("no such file");
    // Landlock has no network namespace, so it is creating the socket that fails.
    let is_socket_refused =
        confinement == Confinement::Landlock && output.contains("operation not permitted");

    // A program that misses its keys often complains too that it cannot write beside them.
    if contains_any(&output, &SIGNING_SIGNS) {
        Some(NEEDS_KEY)
    } else if contains_any(&output, &LOGIN_SIGNS) {
        Some(NEEDS_LOGIN)
    } else if output.lines().any(is_protected) {
        Some(NEEDS_PROTECTED)
    } else if !grant.git && output.lines().any(is_read_only_git) {
        Some(NEEDS_GIT)
    } else if contains_any(&output, &READ_ONLY_SIGNS) {
        Some(NEEDS_PATH)
    } else if !grant.network && (is_socket_refused || contains_any(&output, &NETWORK_SIGNS)) {
        match confinement {
            Confinement::Namespaces => Some(NEEDS_NETWORK),
            _ => Some(HAS_NO_PROXY),
        }
    } else if contains_any(&output, &HOST_SIGNS) {
        Some(NEEDS_HOST)
    } else if output.lines().any(is_missing_in_tmp) {
        Some(PRIVATE_TMP)
    } else if output.contains("permission denied") {
        Some(NEEDS_PATH)
    } else {
        None
    }
}

fn contains_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_access_that_it_lacks() {
        let rows = [
            (
                "fatal: Unable to create '/p/.git/index.lock': Read-only file system",
                Some(NEEDS_GIT),
            ),
            (
                "touch: cannot touch '/etc/x': Read-only file system",
                Some(NEEDS_PATH),
            ),
            (
                "sh: .git/hooks/pre-push: Read-only file system",
                Some(NEEDS_PROTECTED),
            ),
            ("npm error code EAI_AGAIN", Some(NEEDS_NETWORK)),
            ("[6] Couldn't resolve host name", Some(NEEDS_NETWORK)),
            (
                "git@host: Permission denied (publickey).",
                Some(NEEDS_LOGIN),
            ),
            (
                "To get started, please run:  gh auth login",
                Some(NEEDS_LOGIN),
            ),
            (
                "error: gpg failed to sign the data:\ngpg: '/h/.gnupg/x': Read-only file system",
                Some(NEEDS_KEY),
            ),
            (
                "bash: kill: (7) - Operation not permitted",
                Some(NEEDS_HOST),
            ),
            (
                "cat: /tmp/notes: No such file or directory",
                Some(PRIVATE_TMP),
            ),
            ("ModuleNotFoundError: No module named 'x'", None),
            ("test result: FAILED. 1 passed; 1 failed", None),
        ];
        for (output, expected) in rows {
            assert_eq!(
                diagnose(output, &Grant::default(), Confinement::Namespaces),
                expected,
                "{output}"
            );
        }
        assert_eq!(
            diagnose(
                "Connection refused",
                &Grant {
                    network: true,
                    ..Grant::default()
                },
                Confinement::Namespaces
            ),
            None
        );
    }
}
