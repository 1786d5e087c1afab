//! Turns a file's bytes into text and back, so that an edit keeps the file's encoding and its byte
//! order mark.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A file's content as text, with what is needed to write it back the same way.
#[derive(Debug)]
pub struct Text {
    /// The text, without a byte order mark.
    pub content: String,
    pub format: Format,
}

/// How a text is stored as bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Format {
    encoding: &'static Encoding,
    has_bom: bool,
}

/// The error for a character that the file's encoding has no bytes for.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the file is saved as {encoding}, which cannot hold {character:?}")]
pub struct Unencodable {
    encoding: &'static str,
    character: char,
}

impl Text {
    /// Detects the encoding of `bytes` and decodes them. Returns `None` for binary data.
    ///
    /// Invalid bytes become U+FFFD, so check [`Text::round_trips`] before writing the text back.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (encoding, bom_length) = match Encoding::for_bom(bytes) {
            Some(marked) => marked,
            None if bytes.contains(&0) => return None,
            None if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
            None => (guess_legacy_encoding(bytes), 0),
        };
        let (content, _had_errors) = encoding.decode_without_bom_handling(&bytes[bom_length..]);
        Some(Self {
            content: content.into_owned(),
            format: Format {
                encoding,
                has_bom: bom_length > 0,
            },
        })
    }

    /// The encoding of a file that begins with these bytes, unless it is UTF-8 or marked.
    pub fn legacy_encoding(start: &[u8]) -> Option<&'static Encoding> {
        // The bytes may end inside a character.
        let is_legacy = str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
        let end = start.iter().rposition(|byte| *byte == b'\n');
        let lines = &start[..end.unwrap_or(start.len())];
        (is_legacy && Encoding::for_bom(start).is_none()).then(|| guess_legacy_encoding(lines))
    }

    /// Whether writing this text back would produce exactly `bytes`.
    pub fn round_trips(&self, bytes: &[u8]) -> bool {
        self.format
            .encode(&self.content)
            .is_ok_and(|encoded| encoded == bytes)
    }
}

impl Format {
    /// Returns the format of new files: UTF-8 without a byte order mark.
    pub fn plain() -> Self {
        Self {
            encoding: UTF_8,
            has_bom: false,
        }
    }

    /// Returns the name of the encoding.
    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    /// Names the encoding, and the byte order mark if there is one.
    pub(crate) fn description(self) -> String {
        let mark = if self.has_bom {
            " with a byte order mark"
        } else {
            ""
        };
        format!("{}{mark}", self.name())
    }

    /// Turns `text` into bytes in this format.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, Unencodable> {
        let text = if self.has_bom && !text.starts_with(BYTE_ORDER_MARK) {
            Cow::Owned(format!("{BYTE_ORDER_MARK}{text}"))
        } else {
            Cow::Borrowed(text)
        };

        // encoding_rs follows the web's standard, which decodes UTF-16 but never writes it.
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }

        let (bytes, _, is_lossy) = self.encoding.encode(&text);
        if is_lossy {
            let character = text.chars().find(|&c| !self.can_encode(c));
            return Err(Unencodable {
                encoding: self.name(),
                character: character.unwrap_or(char::REPLACEMENT_CHARACTER),
            });
        }
        Ok(bytes.into_owned())
    }

    fn can_encode(self, character: char) -> bool {
        let mut buffer = [0; 4];
        let (_, _, is_lossy) = self.encoding.encode(character.encode_utf8(&mut buffer));
        !is_lossy
    }
}

fn guess_legacy_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Deny)
}

/// Cuts `text` to at most `max_bytes`, between characters, and marks a cut with an ellipsis.
pub(crate) fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

/// Drops a final LF or CRLF from a line.
pub(crate) fn without_line_ending(line: &[u8]) -> &[u8] {
    match line {
        [text @ .., b'\r', b'\n'] | [text @ .., b'\n'] => text,
        text => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_as_the_bytes_it_was() {
        let rows: &[(&[u8], &str)] = &[
            (b"", ""),
            (b"caf\xc3\xa9\r\n", "café\r\n"),
            (b"\xef\xbb\xbfn=1\n", "n=1\n"),
            (b"un caf\xe9 tr\xe8s chaud\n", "un café très chaud\n"),
            (b"\xff\xfen\0\xe9\0", "né"),
            (b"\xfe\xff\0n\0\xe9", "né"),
            (
                b"// \x82\xb1\x82\xf1\x82\xc9\x82\xbf\x82\xcd\x90\xa2\x8a\x45\n",
                "// こんにちは世界\n",
            ),
        ];
        for (bytes, content) in rows {
            let text = Text::decode(bytes).unwrap();
            assert_eq!(text.content, *content);
            assert!(text.round_trips(bytes), "{content}");
        }
    }

    #[test]
    fn damaged_text_is_known_not_to_round_trip() {
        for bytes in [
            &b"\xef\xbb\xbfa\xff"[..],
            b"\xff\xfea\0b",
            b"\xff\xfe\x00\xd8a\0",
        ] {
            assert!(
                !Text::decode(bytes).unwrap().round_trips(bytes),
                "{bytes:?}"
            );
        }
    }

    #[test]
    fn binary_data_is_not_text() {
        assert!(Text::decode(b"\x7fELF\0\0").is_none());
    }

    #[test]
    fn a_character_that_the_encoding_lacks_is_named() {
        let format = Text::decode(b"un caf\xe9 tr\xe8s chaud").unwrap().format;
        assert_eq!(
            format.encode("é 世"),
            Err(Unencodable {
                encoding: "windows-1252",
                character: '世'
            })
        );
    }
}
