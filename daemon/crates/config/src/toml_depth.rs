//! Refuses TOML that is nested too deeply to be parsed safely.
//!
//! The library limits brackets and dotted keys separately. Together they reach thousands of levels,
//! which overflows the stack.

use serde::de::{DeserializeOwned, Error as _};
use toml::de::Error;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// The most levels in a table's header, and in a key together with its value.
const MAX_DEPTH: usize = 32;

/// Does the same as [`toml::from_str`], for a text from anywhere.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    check(text)?;
    toml::from_str(text)
}

pub(crate) fn check(text: &str) -> Result<(), Error> {
    // For each open bracket, the token that closes it and the depth inside it.
    let mut open: Vec<(TokenKind, usize)> = Vec::new();
    let mut dots = 0;
    for token in Source::new(text).lex() {
        let depth = open.last().map_or(0, |(_, depth)| *depth) + dots;
        if depth > MAX_DEPTH {
            let message = format!("it is nested more than {MAX_DEPTH} levels deep");
            return Err(Error::custom(message));
        }
        match token.kind() {
            TokenKind::Dot => dots += 1,
            TokenKind::Comma => dots = 0,
            // In an inline table, a line may end between a key and its value.
            TokenKind::Newline if open.is_empty() => dots = 0,
            TokenKind::LeftSquareBracket => {
                open.push((TokenKind::RightSquareBracket, depth + 1));
                dots = 0;
            }
            TokenKind::LeftCurlyBracket => {
                open.push((TokenKind::RightCurlyBracket, depth + 1));
                dots = 0;
            }
            kind => _ = open.pop_if(|(closer, _)| *closer == kind),
        }
    }
    Ok(())
}
