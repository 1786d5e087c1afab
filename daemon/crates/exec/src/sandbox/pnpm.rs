//! Keeps pnpm to the user's store.
//!
//! Pnpm wants its store on the project's mount. In the sandbox it would start a new store inside the
//! project, and then refuse the `node_modules` that was made from the user's.

use std::path::{Path, PathBuf};

use agentd_protocol::Env;

use super::layout::{Layout, View, has_program, real_path};
use crate::Sandbox;

/// Pnpm's record of how it made `node_modules`. It is YAML in some versions and JSON in others.
const RECORD: &str = "node_modules/.modules.yaml";
const MAX_RECORD_BYTES: u64 = 16 << 20;

/// Names the store in the command's environment, unless the user has.
pub(super) fn pin_store(layout: &Layout, env: &mut Env, home: &Path, sandbox: &Sandbox) {
    // Npm warns about these variables.
    if !has_program(env, "pnpm") || sandbox.workspace.join("package-lock.json").exists() {
        return;
    }
    let store = store_in_use(sandbox).unwrap_or_else(|| usual_store(env, home));
    if matches!(
        layout.view_of(&store),
        View::Writable | View::WritableFrom(_) | View::Own(_)
    ) {
        for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
            let value = env.entry(name.to_owned());
            value.or_insert_with(|| store.to_string_lossy().into_owned());
        }
    }
}

/// The store from which the checkout's `node_modules` was made, if it lies outside the checkout.
pub(super) fn store_in_use(sandbox: &Sandbox) -> Option<PathBuf> {
    let worktree = sandbox.worktree.as_ref();
    let checkout = worktree.map_or(&sandbox.workspace, |worktree| &worktree.checkout);
    let record = agentd_config::read_text_within(&checkout.join(RECORD), MAX_RECORD_BYTES).ok()?;
    let line = record.lines().find(|line| line.contains("storeDir"))?;
    let versioned = Path::new(line.split_once(':')?.1.trim_matches([' ', '"', '\'', ',']));

    // A command could have written the record, so it must name what looks like a store.
    let version = versioned.file_name()?.to_str()?.strip_prefix('v')?;
    let is_store = versioned.is_absolute()
        && version.parse::<u32>().is_ok()
        && versioned.join("files").is_dir();
    let store = real_path(versioned.parent().filter(|_| is_store)?)?;
    (!store.starts_with(checkout) && !checkout.starts_with(&store)).then_some(store)
}

fn usual_store(env: &Env, home: &Path) -> PathBuf {
    let folder = |name| env.get(name).map(PathBuf::from);
    let data = folder("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"));
    let pnpm_home = folder("PNPM_HOME").unwrap_or_else(|| data.join("pnpm"));
    pnpm_home.join("store")
}
