//! Tells the values that a repository has committed as ordinary ones from its secrets.
//!
//! A value that may be a secret is none if any committed file holds it. A value that looks like a
//! key is none only if a test or a sample holds it. So the model reads such files as they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use agentd_config::secret::{Evidence, Secret};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use crate::Repository;

/// What git has not found by then counts as a secret.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REMEMBERED: usize = 50_000;
/// A path with one of these words in it belongs to a test or a sample.
const FIXTURE_WORDS: &str = "e2e example examples fixture fixtures mock mocks sample samples spec \
                             specs template test testdata testing tests";

/// The values that each checkout was found to have committed.
static COMMITTED: LazyLock<Mutex<LruCache<(PathBuf, Secret), ()>>> =
    LazyLock::new(|| Mutex::new(LruCache::unbounded()));

/// A value that may be a secret.
pub(super) struct Candidate {
    pub(super) secret: Secret,
    /// The project's file that holds it, from the project's root.
    pub(super) file: Option<PathBuf>,
}

/// Returns the candidates that are secrets.
pub(super) async fn without_committed(
    checkout: &Path,
    mut candidates: Vec<Candidate>,
) -> Vec<Secret> {
    let key = |secret: &Secret| (checkout.to_owned(), secret.clone());
    candidates.retain(|it| !COMMITTED.lock().contains(&key(&it.secret)));
    if candidates.is_empty() {
        return Vec::new();
    }

    // A project may have hundreds of keys for its tests, which would make the search slow.
    let fixtures = tracked_fixtures(checkout, &candidates).await;
    let is_in_fixture =
        |it: &Candidate| it.file.as_ref().is_some_and(|file| fixtures.contains(file));
    let (mut ordinary, unclear): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_in_fixture);

    let search = tokio::time::timeout(TIMEOUT, search_head(checkout, &unclear));
    let matches = search.await.ok().flatten().unwrap_or_default();
    let mut secrets = Vec::new();
    for candidate in unclear {
        let written = candidate.secret.written();
        let is_weak = candidate.secret.evidence == Evidence::Weak;
        let clears =
            |found: &Found| found.text.contains(&written) && (is_weak || found.is_in_fixture);
        if matches.iter().any(clears) {
            ordinary.push(candidate);
        } else {
            secrets.push(candidate.secret);
        }
    }

    let mut committed = COMMITTED.lock();
    for candidate in ordinary {
        committed.put(key(&candidate.secret), ());
        if committed.len() > MAX_REMEMBERED {
            committed.pop_lru();
        }
    }
    secrets
}

async fn tracked_fixtures(checkout: &Path, candidates: &[Candidate]) -> HashSet<PathBuf> {
    let mut files = candidates.iter().filter_map(|it| it.file.as_deref());
    let mut fixtures = HashSet::new();
    if files.any(is_fixture) {
        let repository = Repository(checkout.to_owned());
        let tracked = repository.fields(["ls-files", "-z"]).await;
        fixtures.extend(tracked.into_iter().flatten().filter(|it| is_fixture(it)));
    }
    fixtures
}

#[derive(PartialEq, Eq, Hash)]
struct Found {
    text: String,
    is_in_fixture: bool,
}

/// Looks for the candidates in the files of `HEAD`.
async fn search_head(checkout: &Path, candidates: &[Candidate]) -> Option<HashSet<Found>> {
    if candidates.is_empty() {
        return None;
    }
    let mut git = agentd_exec::git(checkout);
    git.args([
        "grep",
        "-I",
        "-F",
        "-o",
        "-z",
        "--no-color",
        "--no-line-number",
        "--no-column",
    ]);
    // Other users could read the values among the arguments.
    git.args(["--no-recurse-submodules", "-f", "-", "HEAD", "--"]);
    git.env("GIT_NO_LAZY_FETCH", "1").kill_on_drop(true);
    git.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = git.spawn().ok()?;

    let patterns: Vec<_> = candidates.iter().map(|it| it.secret.written()).collect();
    let mut input = child.stdin.take()?;
    input.write_all(patterns.join("\n").as_bytes()).await.ok()?;
    drop(input);

    let output = child.wait_with_output().await.ok()?;
    let found = |line: &str| {
        let (file, text) = line.split_once('\0')?;
        Some(Found {
            text: text.to_owned(),
            is_in_fixture: is_fixture(Path::new(file)),
        })
    };
    let lines = String::from_utf8_lossy(&output.stdout);
    Some(lines.lines().filter_map(found).collect())
}

pub(super) fn is_fixture(path: &Path) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let mut words = path.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| FIXTURE_WORDS.split(' ').any(|listed| listed == word))
}
