//! The web page's files, which `build.rs` embeds from `web/page`.

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

/// Returns the response to a request for a file, if the page has one at this path.
pub(super) fn respond(path: &str, headers: &HeaderMap) -> Option<Response> {
    let (content_type, bytes) = find(if path == "/" { "/index.html" } else { path })?;

    // A browser asks again at each use, so it never mixes the files of two releases.
    let tag = format!("\"{}\"", &blake3::hash(bytes).to_hex()[..32]);
    // A proxy that compresses the file puts `W/` before the tag.
    let held = headers.get(IF_NONE_MATCH).and_then(|it| it.to_str().ok());
    let is_unchanged = held.is_some_and(|held| held.contains(&tag));
    let caching = [(CACHE_CONTROL, "no-cache".to_owned()), (ETAG, tag)];

    if is_unchanged {
        return Some((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    Some((caching, [(CONTENT_TYPE, content_type)], bytes).into_response())
}

/// Returns a file's content type and its content.
fn find(path: &str) -> Option<(&'static str, &'static [u8])> {
    include!(concat!(env!("OUT_DIR"), "/page_files.rs"))
}
