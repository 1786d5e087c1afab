//! Finds the secrets that a saved file gives away by their form, although the daemon has never met
//! them. A wrong guess would damage the file's copy, so this is stricter than overhearing is.

use std::collections::BTreeSet;
use std::path::Path;

use agentd_config::secret::{self, Secret};
use agentd_policy::Secrets;
use tokio::runtime::Handle;

use super::committed::{Candidate, is_fixture, without_committed};

/// The generated secrets in a file's text that none of `checkouts` has committed as ordinary values.
/// `name` is the file's path from its project. This blocks.
pub(crate) fn in_file(name: &Path, text: &str, checkouts: &BTreeSet<&Path>) -> Vec<Secret> {
    if is_fixture(name) {
        return Vec::new();
    }
    let mut secrets = secret::in_text(text);
    secrets.retain(|secret| secret.lead.is_empty() && !Secrets::is_known(secret));
    if secrets.is_empty() {
        return secrets;
    }

    let sorting = async {
        let mut left = secrets.clone();
        for checkout in checkouts {
            let candidates = left
                .into_iter()
                .map(|secret| Candidate { secret, file: None });
            left = without_committed(checkout, candidates.collect()).await;
        }
        left
    };
    // The caller's own thread may be driving a future already.
    let runtime = Handle::current();
    let sorted = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(sorting)).join());
    sorted.unwrap_or(secrets)
}
