//! Matches a query to files by meaning, with embeddings from a provider or from the built-in model.
//!
//! The files' vectors are computed in the background once a search has needed them. No failure here
//! fails a search: the error is kept for `index/status`, and the search goes on without embeddings.

#[cfg(feature = "embeddings")]
mod bert;
mod download;
mod provider;
mod vectors;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentd_config::own_env;
use agentd_llm::Llm;
use agentd_protocol::index::Progress;
use agentd_protocol::{Env, Paths};
use agentd_store::Store;
use agentd_workspace::secret_values::{Freshness, SecretSources};
use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::provider::ProviderModel;
pub(crate) use self::vectors::Vectors;
use crate::file::Digest;
use crate::tree::{Files, Tree};
use crate::view::View;
use crate::{Asker, Search};

/// The value of `index.embeddings` that selects the built-in model.
const BUILT_IN: &str = "builtin";
/// What a build without the feature `embeddings` says when it is asked for the built-in model.
const NO_BUILT_IN_MODEL: &str = "\
    this agentd was built without the built-in embedding model. To get the model, install agentd \
    from the release archive, or run `cargo install --locked --features embeddings --path daemon` \
    in its source folder, and restart the daemon. Or set index.embeddings to a provider's model, \
    as \"provider/model\"";
/// The most of a text that is embedded, which is about as much as a small model reads.
const MAX_TEXT_BYTES: usize = 1000;
/// After this long a search goes on without the query's vector.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);

/// An embedding, scaled to length 1 so that a dot product is a cosine.
type Vector = Arc<[f32]>;

/// The daemon's access to the models that compute embeddings.
pub(crate) struct Models {
    llm: Llm,
    store: Store,
    /// The folder of the built-in model's files.
    folder: PathBuf,
    /// The built-in model, which stays in memory while a loaded project uses it.
    #[cfg(feature = "embeddings")]
    bert: tokio::sync::Mutex<std::sync::Weak<bert::Bert>>,
    /// Set while the built-in model is being downloaded.
    download: Mutex<Option<Progress>>,
}

/// A model that is ready to compute embeddings.
#[derive(Clone)]
enum Embedder {
    #[cfg(feature = "embeddings")]
    BuiltIn(Arc<bert::Bert>),
    Provider(Arc<ProviderModel>),
}

impl Models {
    pub(crate) fn new(paths: &Paths, llm: &Llm, store: &Store) -> Self {
        Self {
            store: store.clone(),
            llm: llm.clone(),
            folder: paths.cache.join("models").join(download::MODEL_NAME),
            #[cfg(feature = "embeddings")]
            bert: Default::default(),
            download: Mutex::default(),
        }
    }

    /// Returns the cosine between the query and each file, by the file's digest. The result is
    /// empty when embeddings are off, incomplete or failing.
    pub(crate) async fn similarities(
        &self,
        tree: &Arc<Tree>,
        files: &Files,
        asker: &Asker,
        search: &Search,
    ) -> FxHashMap<Digest, f32> {
        let model = asker.config.settings.index.embeddings.as_deref();
        let Some(vectors) = Vectors::load(tree, model).await else {
            return FxHashMap::default();
        };
        let result = self.compare(&vectors, tree, files, asker, search).await;
        result.unwrap_or_else(|error| {
            vectors.record_error(&error);
            FxHashMap::default()
        })
    }

    /// Starts to compute the missing vectors, and compares the query with those that exist.
    async fn compare(
        &self,
        vectors: &Arc<Vectors>,
        tree: &Arc<Tree>,
        files: &Files,
        asker: &Asker,
        search: &Search,
    ) -> Result<FxHashMap<Digest, f32>> {
        let embedder = self.embedder(vectors, asker, search.env.as_deref()).await?;
        if asker.local_only && embedder.is_remote() {
            return Ok(FxHashMap::default());
        }

        embedder.set_day_budget(asker.config.settings.budget.day);

        let sources = SecretSources::new(&asker.config.project);
        if let Some(env) = &search.env {
            agentd_policy::Secrets::remember_env(env);
        }
        sources.learn(Freshness::Now).await;
        let secrets = sources.overhear(&search.query, |_| false).await;

        let Progress { done, total, .. } = vectors.status(files).files;
        if done < total {
            let view = View::new(tree, Arc::clone(files), asker);
            vectors.fill_in_background(tree, view, &embedder);
        }
        // Until nine tenths of the files have a vector, those that do would have an unfair lead.
        if done * 10 < total * 9 {
            return Ok(FxHashMap::default());
        }

        let query = agentd_text::head(&secrets.redact(&search.query), MAX_TEXT_BYTES).to_owned();
        let embedded = tokio::time::timeout(QUERY_TIMEOUT, embedder.embed(vec![query]))
            .await
            .context("the model was too slow for a search")??;
        vectors.clear_error();
        Ok(vectors.cosines(&embedded[0]))
    }

    /// Returns the embedder for the model of `vectors`. A search that brings no environment reuses
    /// the last embedder, and with it the key of the last client that brought one.
    async fn embedder(
        &self,
        vectors: &Vectors,
        asker: &Asker,
        env: Option<&Env>,
    ) -> Result<Embedder> {
        let last = vectors.embedder.lock().clone();
        if let Some(last) = last
            && env.is_none()
        {
            return Ok(last);
        }

        let embedder = if let Some((provider, id)) = vectors.model.split_once('/') {
            let env = env.cloned().unwrap_or_else(own_env);
            let model = ProviderModel::new(self, provider, id, asker, &env)?;
            Embedder::Provider(Arc::new(model))
        } else if vectors.model == BUILT_IN {
            self.built_in().await?
        } else {
            bail!("index.embeddings must be \"{BUILT_IN}\" or \"provider/model\"");
        };
        *vectors.embedder.lock() = Some(embedder.clone());
        Ok(embedder)
    }

    /// Returns the built-in model, which is loaded unless a project already uses it.
    #[cfg(feature = "embeddings")]
    async fn built_in(&self) -> Result<Embedder> {
        let mut loaded = self.bert.lock().await;
        let bert = match loaded.upgrade() {
            Some(bert) => bert,
            None => Arc::new(bert::Bert::load(self.folder.clone()).await?),
        };
        *loaded = Arc::downgrade(&bert);
        Ok(Embedder::BuiltIn(bert))
    }

    #[cfg(not(feature = "embeddings"))]
    async fn built_in(&self) -> Result<Embedder> {
        bail!(NO_BUILT_IN_MODEL)
    }
}

impl Embedder {
    /// Computes a vector for each text.
    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vector>> {
        let count = texts.len();
        let vectors = match self {
            #[cfg(feature = "embeddings")]
            Self::BuiltIn(bert) => bert.embed(texts).await?,
            Self::Provider(model) => model.embed(&texts).await?,
        };
        ensure!(
            vectors.len() == count,
            "the model returned {} vectors for {count} texts",
            vectors.len()
        );
        Ok(vectors.iter().map(|vector| unit_vector(vector)).collect())
    }

    fn set_day_budget(&self, dollars: Option<f64>) {
        match self {
            #[cfg(feature = "embeddings")]
            Self::BuiltIn(_) => {}
            Self::Provider(model) => *model.day_budget.lock() = dollars,
        }
    }

    /// Whether the texts would leave this machine.
    fn is_remote(&self) -> bool {
        matches!(self, Self::Provider(model) if !model.is_local())
    }
}

fn unit_vector(vector: &[f32]) -> Vector {
    let squares: f32 = vector.iter().map(|x| x * x).sum();
    let length = squares.sqrt().max(f32::MIN_POSITIVE);
    vector.iter().map(|x| x / length).collect()
}
