//! Tells the model, and through it the user, when a command has missed a path that the sandbox hides.

use std::path::{Path, PathBuf};

use agentd_policy::absolute;
use agentd_text::tail;

use crate::tools::Call;

/// How many bytes at the end of the output are searched, and how many of the paths there are tried.
const MAX_SEARCHED_BYTES: usize = 8 << 10;
const MAX_PATHS_TRIED: usize = 100;
const MAX_PATHS_NAMED: usize = 3;

/// Pieces of error messages in lower case. A pipe often hides the failure's exit status.
const SIGNS: [&str; 3] = ["no such file", "permission denied", "enoent"];

/// Returns a note if a command or its errors name a path that exists and is hidden. `cwd` is where on
/// the host the command started.
pub(super) async fn note(
    command: &str,
    output: &str,
    has_failed: bool,
    cwd: &Path,
    call: &Call,
) -> Option<String> {
    let output = tail(output, MAX_SEARCHED_BYTES);
    let lower = output.to_lowercase();
    if call.sandbox.unconfined || !(has_failed || SIGNS.iter().any(|sign| lower.contains(sign))) {
        return None;
    }

    let policy = call.scope.policy.clone();
    let home = PathBuf::from(call.scope.env.get("HOME")?);
    let cwd = policy.view().seen(cwd).into_owned();
    let text = format!("{command}\n{output}")
        .replace("${HOME}", "~")
        .replace("$HOME", "~");
    let find = move || {
        let words = text.split(|c: char| c.is_whitespace() || "\"'`‘’:;,=()[]<>|&".contains(c));
        let names = words
            .filter(|word| word.contains(['/', '.']))
            .take(MAX_PATHS_TRIED);
        let paths = names.map(|name| absolute(name.trim_end_matches('.'), &cwd, &home));
        let mut hidden: Vec<String> = Vec::new();
        for path in paths.filter(|path| policy.is_hidden_by_default(path)) {
            let real = policy.locate(&path);
            let in_home = real
                .strip_prefix(&home)
                .map(|rest| Path::new("~").join(rest));
            let name = format!("{:?}", in_home.as_ref().unwrap_or(&real).to_string_lossy());
            if !hidden.contains(&name) && hidden.len() < MAX_PATHS_NAMED {
                hidden.push(name);
            }
        }
        hidden
    };
    let hidden = tokio::task::spawn_blocking(find).await.ok()?;
    let list = hidden.join(", ");
    (!hidden.is_empty()).then(|| {
        format!(
            "the sandbox hides {list}: it shows only what a build needs of the home folder, and no \
             secret file beside the project. To ask the user, use read_file, or run the command again \
             with access: [{list}]. The user shows it for good with the setting sandbox.readable = \
             [{list}]"
        )
    })
}
