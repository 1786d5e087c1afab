//! Tells the values that a repository has committed as ordinary ones from its secrets.
//!
//! A value that may be a secret is none if any committed file holds it. A value that looks like a
//! key is none only if a test or a sample holds it. So the model reads such files as they are.
//! A key that only its shape gives away is none even before that test is committed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use agentd_config::secret::{self, Evidence, Secret};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use crate::Repository;
use crate::secret_files::is_named_like_secret;

/// What git has not found by then counts as a secret.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REMEMBERED: usize = 50_000;
/// A path with one of these words in it belongs to a test or a sample.
const FIXTURE_WORDS: &str = "e2e example examples fixture fixtures mock mocks sample samples spec \
                             specs template test testdata testing tests";
/// People type these into the keys that they make up.
const TYPED_PARTS: [&str; 7] = [
    "123456", "a1b2c3", "abc123", "abcdef", "dummy", "fake", "qwerty",
];

/// The values that each checkout was found to have committed.
static COMMITTED: LazyLock<Mutex<LruCache<(PathBuf, Secret), ()>>> =
    LazyLock::new(|| Mutex::new(LruCache::unbounded()));

/// A value that may be a secret.
pub(super) struct Candidate {
    pub(super) secret: Secret,
    /// The project's file that holds it, from the project's root.
    pub(super) file: Option<PathBuf>,
}

impl Candidate {
    /// Whether it stood in some text, and only has the shape of a well-known service's key.
    fn is_bare_key(&self) -> bool {
        self.file.is_none() && secret::in_text(&self.secret.value).contains(&self.secret)
    }

    fn looks_made_up(&self) -> bool {
        looks_typed(&self.secret) && self.is_bare_key()
    }
}

pub(crate) fn looks_typed(secret: &Secret) -> bool {
    let lower = secret.value.to_ascii_lowercase();
    TYPED_PARTS.iter().any(|part| lower.contains(part))
}

/// Drops the bare keys that a test or a sample in `root` holds now. Such a file is often new, and
/// another agent may have written it.
pub(super) async fn without_fixtures(root: &Path, mut overheard: Vec<Candidate>) -> Vec<Candidate> {
    let keys = overheard.iter().filter(|it| it.is_bare_key());
    let patterns = keys.map(|it| it.secret.written()).collect();
    let paths = FIXTURE_WORDS
        .split(' ')
        .map(|word| format!(":(icase)*{word}*"));
    let paths: Vec<String> = paths.collect();
    let mut place = vec!["--untracked", "--"];
    place.extend(paths.iter().map(String::as_str));
    // The saved output of a test may hold a real key.
    place.extend([":!*.log", ":!*.out", ":!*.txt"]);

    let matches = search(root, patterns, &place).await;
    let is_fixtures = |value: &str| {
        let mut matches = matches.iter();
        matches.any(|it| it.text == value && it.is_in_fixture && !it.is_in_secret_file)
    };
    overheard.retain(|it| !is_fixtures(&it.secret.value));
    overheard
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

    let patterns = unclear.iter().map(|it| it.secret.written()).collect();
    let matches = search(checkout, patterns, &["HEAD", "--"]).await;
    let mut secrets = Vec::new();
    for candidate in unclear {
        let written = candidate.secret.written();
        let is_weak = candidate.secret.evidence == Evidence::Weak || candidate.looks_made_up();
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
    is_in_secret_file: bool,
}

/// Looks for texts in the files that `place` names to `git grep`.
async fn search(checkout: &Path, patterns: Vec<String>, place: &[&str]) -> HashSet<Found> {
    if patterns.is_empty() {
        return HashSet::new();
    }
    let found = tokio::time::timeout(TIMEOUT, grep(checkout, &patterns, place)).await;
    found.ok().flatten().unwrap_or_default()
}

async fn grep(checkout: &Path, patterns: &[String], place: &[&str]) -> Option<HashSet<Found>> {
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
    git.args(["--no-recurse-submodules", "-f", "-"]).args(place);
    git.env("GIT_NO_LAZY_FETCH", "1").kill_on_drop(true);
    git.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = git.spawn().ok()?;

    let mut input = child.stdin.take()?;
    input.write_all(patterns.join("\n").as_bytes()).await.ok()?;
    drop(input);

    let output = child.wait_with_output().await.ok()?;
    let found = |line: &str| {
        let (file, text) = line.split_once('\0')?;
        Some(Found {
            text: text.to_owned(),
            is_in_fixture: is_fixture(Path::new(file)),
            is_in_secret_file: is_named_like_secret(Path::new(file)),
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
