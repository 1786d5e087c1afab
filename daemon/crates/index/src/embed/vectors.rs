//! Holds the embeddings of one worktree's source files, and computes the missing ones in the
//! background.

use std::sync::Arc;

use agentd_protocol::index::{EmbeddingStatus, Progress};
use anyhow::Result;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::task::spawn_blocking;

use super::{Embedder, MAX_TEXT_BYTES, Vector};
use crate::file::{Digest, File};
use crate::tree::Tree;
use crate::view::View;
use crate::words;

/// How many files are sent to the model in one request.
const FILES_PER_BATCH: usize = 16;

/// One worktree's vectors from one model.
pub(crate) struct Vectors {
    /// The value of `index.embeddings` that the vectors belong to.
    pub(super) model: String,
    /// The embedder that the last search used. Holding it keeps the built-in model in memory.
    pub(super) embedder: Mutex<Option<Embedder>>,
    state: Mutex<State>,
    /// Locked by the one task that computes missing vectors.
    fill_lock: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    by_digest: FxHashMap<Digest, Vector>,
    /// The model's last failure, until it next succeeds.
    error: Option<String>,
}

impl Vectors {
    /// Returns a tree's vectors for `model`, from the cache if they are not in memory. The vectors
    /// of any other model are dropped from memory.
    pub(super) async fn load(tree: &Tree, model: Option<&str>) -> Option<Arc<Self>> {
        tree.vectors
            .lock()
            .take_if(|vectors| Some(vectors.model.as_str()) != model);
        let model = model?.to_owned();
        let loaded = tree.vectors.lock().clone();
        if loaded.is_some() {
            return loaded;
        }

        let cache = Arc::clone(&tree.context.cache);
        let read_cache = move || {
            let state = State {
                by_digest: cache.vectors(&model),
                error: None,
            };
            Arc::new(Self {
                model,
                embedder: Mutex::default(),
                state: Mutex::new(state),
                fill_lock: Arc::default(),
            })
        };
        let vectors = spawn_blocking(read_cache).await.ok()?;
        // Another search may have loaded the vectors in the meantime.
        Some(Arc::clone(tree.vectors.lock().get_or_insert(vectors)))
    }

    /// Reports how many of the source files among `files` have a vector.
    pub(crate) fn status(&self, files: &[Arc<File>]) -> EmbeddingStatus {
        let state = self.state.lock();
        let sources = || files.iter().filter(|file| file.is_source());
        let done = sources()
            .filter(|file| state.by_digest.contains_key(&file.digest))
            .count();
        let progress = Progress::new(done as u64, sources().count() as u64);
        EmbeddingStatus::new(&self.model, progress).error(state.error.clone())
    }

    /// Returns the cosine between `query` and each vector.
    pub(super) fn cosines(&self, query: &[f32]) -> FxHashMap<Digest, f32> {
        let cosine = |vector: &Vector| vector.iter().zip(query).map(|(a, b)| a * b).sum();
        let state = self.state.lock();
        state
            .by_digest
            .iter()
            .map(|(digest, vector)| (*digest, cosine(vector)))
            .collect()
    }

    /// Keeps a failure for the status.
    pub(super) fn record_error(&self, error: &anyhow::Error) {
        self.state.lock().error = Some(format!("{error:#}"));
    }

    pub(super) fn clear_error(&self) {
        self.state.lock().error = None;
    }

    /// Starts a task that computes the missing vectors, unless such a task is running.
    pub(super) fn fill_in_background(
        self: &Arc<Self>,
        tree: &Arc<Tree>,
        view: View,
        embedder: &Embedder,
    ) {
        let Ok(guard) = Arc::clone(&self.fill_lock).try_lock_owned() else {
            return;
        };
        let vectors = Arc::clone(self);
        let tree = Arc::clone(tree);
        let embedder = embedder.clone();
        tokio::spawn(async move {
            let fill = vectors.fill(&tree, view, &embedder);
            if let Some(Err(error)) = tree.context.stop.run_until_cancelled(fill).await {
                vectors.record_error(&error);
            }
            drop(guard);
        });
    }

    /// Computes and stores the missing vectors of the source files in `view`, batch by batch.
    async fn fill(self: &Arc<Self>, tree: &Tree, view: View, embedder: &Embedder) -> Result<()> {
        let missing = self.missing(&view.files);
        // Each batch is read on a blocking thread, and a view cannot be shared without a lock.
        let view = Arc::new(Mutex::new(view));
        for batch in missing.chunks(FILES_PER_BATCH) {
            let batch = batch.to_vec();
            let view = Arc::clone(&view);
            let (digests, texts) = spawn_blocking(move || summaries(&view.lock(), &batch)).await?;
            if texts.is_empty() {
                continue;
            }

            let computed: Vec<_> = std::iter::zip(digests, embedder.embed(texts).await?).collect();
            let vectors = Arc::clone(self);
            let cache = Arc::clone(&tree.context.cache);
            spawn_blocking(move || {
                cache.write_vectors(&vectors.model, &computed);
                let mut state = vectors.state.lock();
                state.by_digest.extend(computed);
                state.error = None;
            })
            .await?;
        }
        Ok(())
    }

    /// Returns the source files that have no vector yet.
    fn missing(&self, files: &[Arc<File>]) -> Vec<Arc<File>> {
        let state = self.state.lock();
        files
            .iter()
            .filter(|file| file.is_source() && !state.by_digest.contains_key(&file.digest))
            .cloned()
            .collect()
    }
}

/// Returns the digests and the summaries of those `files` that are readable and unchanged. This
/// function blocks.
fn summaries(view: &View, files: &[Arc<File>]) -> (Vec<Digest>, Vec<String>) {
    files
        .iter()
        .filter_map(|file| Some((file.digest, summary(file, &view.permitted_text(file)?))))
        .unzip()
}

/// Builds the text that is embedded for a file: the distinct words in the end of its path and in
/// the names that it defines. If the file defines nothing, the words of its `text` are used.
fn summary(file: &File, text: &str) -> String {
    let (path, _extension) = file.path.rsplit_once('.').unwrap_or((&file.path, ""));
    let mut pieces: Vec<&str> = path.rsplit('/').take(3).collect();
    for definition in file.content.main_definitions() {
        pieces.push(&definition.name);
    }
    // A secret that has been split into words is no longer recognised.
    let mut text = agentd_policy::Secrets::known().redact(text);
    for secret in agentd_config::secret::in_text(&text) {
        text = text.replace(&secret.value, "").into();
    }
    if file.content.definitions.is_empty() {
        pieces.push(&text);
    }

    let mut seen = FxHashSet::default();
    let distinct_words: Vec<_> = pieces
        .into_iter()
        .flat_map(words::identifiers)
        .flat_map(words::parts)
        .map(str::to_lowercase)
        .filter(|word| seen.insert(word.clone()))
        // More words than bytes cannot fit, so the rest of a long text need not be split.
        .take(MAX_TEXT_BYTES)
        .collect();
    format!(
        "{}.",
        agentd_text::head(&distinct_words.join(" "), MAX_TEXT_BYTES)
    )
}
