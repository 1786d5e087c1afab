//! Matching by meaning, with a provider's route and with the built-in model.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;

use super::*;

/// No file has this word. The models of these tests know that it means the same as "receipt".
const SYNONYM: &str = "invoice";

fn finds_by_meaning_once_computed(rig: &Rig) {
    assert_eq!(search(rig, SYNONYM), NOTHING);
    eventually("the vectors are computed", || {
        status(rig)["embeddings"]["files"] == json!({"done": 3, "total": 3})
    });
    let results = ask(rig, "search", json!({"query": SYNONYM}))["results"].take();
    assert_eq!(
        (paths(&results), &results[0]["reasons"][0]),
        (vec!["shop/mailer.py".into()], &json!("close in meaning"))
    );
}

/// Serves both providers' routes, and records the texts that it is sent.
fn provider(texts: Arc<Mutex<Vec<String>>>) -> Server {
    let serve = move |headers: HeaderMap, Json(request): Json<Value>| async move {
        if headers["authorization"] != "Bearer right-key-123" {
            return (
                StatusCode::UNAUTHORIZED,
                Json(json!({"error": {"message": "wrong-key-456 is no key"}})),
            );
        }
        let input: Vec<_> = list(&request["input"]).iter().map(string).collect();
        let vector = |text: &String| {
            if text.contains("receipt") || text.contains(SYNONYM) {
                [3, 0]
            } else {
                [0, 2]
            }
        };
        let vectors: Vec<_> = input.iter().map(vector).collect();
        texts.lock().extend(input);
        let data: Vec<_> = vectors
            .iter()
            .enumerate()
            .rev()
            .map(|(i, v)| json!({"index": i, "embedding": v}))
            .collect();
        let tokens = 1000 * vectors.len();
        let answer = match request["model"] == "ollama" {
            true => json!({"embeddings": vectors, "prompt_eval_count": tokens}),
            false => json!({"data": data, "usage": {"prompt_tokens": tokens}}),
        };
        (StatusCode::OK, Json(answer))
    };
    Server::start(
        Router::new()
            .route("/v1/embeddings", post(serve.clone()))
            .route("/api/embed", post(serve)),
    )
}

fn with_provider(server: &Server, api: &str) -> Rig {
    let provider = format!(
        "{{ api = '{api}', base_url = '{}/v1', api_key_env = 'VECTOR_KEY' }}",
        server.url
    );
    shop([]).settings(&format!(
        "index.embeddings = 'vectors/{api}'\nproviders.vectors = {provider}"
    ))
}

#[test]
fn a_provider_computes_each_files_vector_once() {
    for api in ["openai-chat", "ollama"] {
        let texts = Arc::default();
        let server = provider(Arc::clone(&texts));
        let rig = with_provider(&server, api).env("VECTOR_KEY", "right-key-123");
        finds_by_meaning_once_computed(&rig);
        rig.restart();
        texts.lock().clear();
        assert_eq!(search(&rig, SYNONYM), ["shop/mailer.py"]);
        assert_eq!(*texts.lock(), [SYNONYM]);
    }
}

#[test]
fn a_provider_is_sent_no_secret() {
    let texts = Arc::default();
    let server = provider(Arc::clone(&texts));
    let rig = with_provider(&server, "openai-chat").env("VECTOR_KEY", "right-key-123");
    rig.write(".env", "TOKEN=Zq81xT4vLp09Rk27\n");
    finds_by_meaning_once_computed(&rig);
    search(&rig, "why is Zq81xT4vLp09Rk27 refused");
    assert_has(texts.lock().last().unwrap(), "why is [REDACTED");
}

#[test]
fn a_providers_embeddings_are_counted_in_the_spending() {
    for api in ["openai-chat", "ollama"] {
        let server = provider(Arc::default());
        let price = format!("models.'vectors/{api}'.price = {{ input = 500, output = 0 }}");
        let rig = with_provider(&server, api)
            .settings(&price)
            .env("VECTOR_KEY", "right-key-123");
        finds_by_meaning_once_computed(&rig);
        let spent = rig.ctl(["stats", "--by", "model", "--json"]).ok().json()["groups"][0].take();
        assert_eq!(spent["name"], format!("vectors/{api}"));
        assert_eq!(
            (&spent["usage"]["inputTokens"], &spent["usage"]["cost"]),
            (&json!(4000), &json!(2.0))
        );
    }
}

#[test]
fn the_days_budget_stops_a_providers_embeddings() {
    let texts = Arc::default();
    let server = provider(Arc::clone(&texts));
    let rig = with_provider(&server, "openai-chat")
        .settings("models.'vectors/openai-chat'.price = { input = 500, output = 0 }")
        .env("VECTOR_KEY", "right-key-123");
    finds_by_meaning_once_computed(&rig);
    texts.lock().clear();

    rig.configure("budget.day = 2");
    assert_eq!(search(&rig, "receipt"), ["shop/mailer.py"]);
    assert!(texts.lock().is_empty());
    assert_has(rig.ctl(["index", "status"]).ok().stderr, "raise budget.day");
    rig.configure("budget.day = 3");
    assert_eq!(search(&rig, SYNONYM), ["shop/mailer.py"]);
}

#[test]
fn a_failing_provider_leaves_search_working_and_the_clients_key_fixes_it() {
    let server = provider(Arc::default());
    let rig = with_provider(&server, "openai-chat").env("VECTOR_KEY", "wrong-key-456");
    assert_eq!(search(&rig, "receipt"), ["shop/mailer.py"]);
    eventually("the failure shows", || {
        status(&rig)["embeddings"]["error"].is_string()
    });
    assert_has(rig.ctl(["index", "status"]).ok().stderr, "[key] is no key");
    let with_key = json!({"query": SYNONYM, "env": {"VECTOR_KEY": "right-key-123"}});
    eventually("it finds by meaning", || {
        paths(&ask(&rig, "search", with_key.clone())["results"]) == ["shop/mailer.py"]
    });
}

#[cfg(not(feature = "embeddings"))]
#[test]
fn a_build_without_the_built_in_model_says_how_to_get_it_and_downloads_nothing() {
    let requests = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&requests);
    let count_request = move || async move { *counter.lock() += 1 };
    let hub = Server::start(Router::new().fallback(count_request));
    let rig = shop([])
        .settings("index.embeddings = 'builtin'")
        .env("HF_ENDPOINT", &hub.url);

    assert_eq!(search(&rig, "receipt"), ["shop/mailer.py"]);
    let status = rig.ctl(["index", "status"]).ok().stderr;
    let download = rig.ctl(["index", "download"]).exits(1).stderr;
    for message in [&status, &download] {
        assert_has(message, "built without the built-in embedding model");
        assert_has(message, "release archive");
        assert_has(message, "cargo install --locked --features embeddings");
        assert_has(message, "provider/model");
    }
    assert_eq!(*requests.lock(), 0);
}

#[cfg(feature = "embeddings")]
#[test]
fn the_built_in_model_is_downloaded_only_on_request() {
    use axum::extract::Path;
    use axum::routing::get;

    let asked = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&asked);
    let serve = move |Path(name): Path<String>| async move {
        *counter.lock() += 1;
        tiny_model(&name)
    };
    let hub = Server::start(Router::new().route(
        "/sentence-transformers/all-MiniLM-L6-v2/resolve/main/{name}",
        get(serve),
    ));
    let rig = shop([])
        .settings("index.embeddings = 'builtin'")
        .env("HF_ENDPOINT", &hub.url);
    assert_eq!(search(&rig, "receipt"), ["shop/mailer.py"]);
    assert_has(
        &status(&rig)["embeddings"]["error"],
        "agentctl index download",
    );
    assert_eq!(*asked.lock(), 0);

    let wrong_hub = rig
        .agentctl(["index", "download"])
        .env("HF_ENDPOINT", format!("{}/elsewhere", hub.url));
    assert_has(wrong_hub.run().exits(1).stderr, "404");
    rig.ctl(["index", "download"]).ok();
    finds_by_meaning_once_computed(&rig);
}

/// A BERT without layers, whose vector for a text is the mean of those for its words.
#[cfg(feature = "embeddings")]
fn tiny_model(file: &str) -> Vec<u8> {
    let config = json!({
        "vocab_size": 3, "hidden_size": 2, "num_hidden_layers": 0, "num_attention_heads": 1, "intermediate_size": 2,
        "hidden_act": "gelu", "hidden_dropout_prob": 0.0, "max_position_embeddings": 128, "type_vocab_size": 1,
        "initializer_range": 0.0, "layer_norm_eps": 1e-12, "pad_token_id": 0,
    });
    let words =
        json!({"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "receipt": 1, SYNONYM: 2}});
    match file {
        "config.json" => return config.to_string().into(),
        "tokenizer.json" => {
            return json!({"pre_tokenizer": {"type": "Whitespace"}, "model": words})
                .to_string()
                .into();
        }
        _ => {}
    }
    let tensors: [(_, &[usize], &[f32]); 5] = [
        (
            "word_embeddings.weight",
            &[3, 2],
            &[0.0, 1.0, 1.0, 0.0, 1.0, 0.0],
        ),
        ("position_embeddings.weight", &[128, 2], &[0.0; 256]),
        ("token_type_embeddings.weight", &[1, 2], &[0.0; 2]),
        ("LayerNorm.weight", &[2], &[1.0; 2]),
        ("LayerNorm.bias", &[2], &[1.0; 2]),
    ];
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape, values) in tensors {
        let offsets = [data.len(), data.len() + 4 * values.len()];
        header[format!("embeddings.{name}")] =
            json!({"dtype": "F32", "shape": shape, "data_offsets": offsets});
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    let header = header.to_string();
    [
        &(header.len() as u64).to_le_bytes()[..],
        header.as_bytes(),
        &data,
    ]
    .concat()
}
