//! The web page's files, which `build.rs` embeds from `web/page`.

use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

struct PageFile {
    content_type: &'static str,
    plain: &'static [u8],
    gzip: &'static [u8],
}

/// Returns the response to a request for a file, if the page has one at this path.
pub(super) fn respond(path: &str, headers: &HeaderMap) -> Option<Response> {
    let file = find(if path == "/" { "/index.html" } else { path })?;
    let (encoding, bytes) = if accepts_gzip(headers) {
        (Some([(CONTENT_ENCODING, "gzip")]), file.gzip)
    } else {
        (None, file.plain)
    };

    // A browser asks again at each use, so it never mixes the files of two releases.
    let tag = format!("\"{}\"", &blake3::hash(bytes).to_hex()[..32]);
    // A proxy that compresses the file puts `W/` before the tag.
    let held = headers.get(IF_NONE_MATCH).and_then(|it| it.to_str().ok());
    let is_unchanged = held.is_some_and(|held| held.contains(&tag));
    let caching = [
        (CACHE_CONTROL, "no-cache".to_owned()),
        (ETAG, tag),
        (VARY, ACCEPT_ENCODING.to_string()),
    ];

    if is_unchanged {
        return Some((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let content_type = [(CONTENT_TYPE, file.content_type)];
    Some((caching, content_type, encoding, bytes).into_response())
}

/// Browsers give `gzip` no weight. A client that does gets the plain file, which is always allowed.
fn accepts_gzip(headers: &HeaderMap) -> bool {
    let accepted = headers.get(ACCEPT_ENCODING).and_then(|it| it.to_str().ok());
    accepted.is_some_and(|list| list.split(',').any(|coding| coding.trim() == "gzip"))
}

fn find(path: &str) -> Option<PageFile> {
    include!(concat!(env!("OUT_DIR"), "/page_files.rs"))
}
