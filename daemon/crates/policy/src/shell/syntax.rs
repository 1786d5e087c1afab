//! Parses shell text into a syntax tree, in bounded time.

use std::time::{Duration, Instant};

use tree_sitter::{Parser, Tree};

/// How long the parser may take for one line. On some broken text its time grows with the square of
/// the length.
const MAX_TIME: Duration = Duration::from_secs(1);
/// How much text the parser is given at a time.
const CHUNK_BYTES: usize = 4 << 10;

/// The time at which to give up on a line that is parsed from now on.
pub(super) fn deadline() -> Instant {
    Instant::now() + MAX_TIME
}

/// Returns `None` if the deadline passes.
pub(super) fn parse(text: &str, deadline: Instant) -> Option<Tree> {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    // A short text is never given up on, so that a busy machine judges it as an idle one does.
    if text.len() <= CHUNK_BYTES {
        return parser.parse(text, None);
    }

    // The time goes into reading ahead, so after the deadline the text seems to end.
    let mut is_late = false;
    let mut read = |offset: usize, _| {
        is_late |= Instant::now() > deadline;
        let rest = text.as_bytes().get(offset..).filter(|_| !is_late);
        let rest = rest.unwrap_or_default();
        &rest[..rest.len().min(CHUNK_BYTES)]
    };
    let tree = parser.parse_with_options(&mut read, None, None);
    tree.filter(|_| !is_late)
}
