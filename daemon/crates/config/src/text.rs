//! Reads and edits the small text files that people also edit by hand.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use parking_lot::Mutex;
use toml_edit::DocumentMut;

use crate::{toml_depth, write_atomic};

/// The size of the largest file that is read, unless the caller sets another limit.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Held from reading a file to writing it, so that no edit overwrites another.
static EDIT_LOCK: Mutex<()> = Mutex::new(());

/// Reads a regular file, and decodes it with [`agentd_text::decode`].
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    read_text_within(path.as_ref(), MAX_FILE_BYTES)
}

/// Does the same as [`read_text`], for a kind of file that may be larger than settings are.
pub fn read_text_within(path: &Path, max_bytes: u64) -> io::Result<String> {
    Ok(agentd_text::decode(&read_bytes(path, max_bytes)?))
}

/// Changes a TOML file, and keeps its comments. A file that does not parse is left as it is.
pub fn edit_toml(
    path: &Path,
    edit: impl FnOnce(&mut DocumentMut) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    edit_text(path, |text| {
        toml_depth::check(text)?;
        let mut document: DocumentMut = text
            .parse()
            .context("fix its syntax error, then try again")?;
        edit(&mut document)?;
        Ok(document.to_string())
    })
}

/// Changes a file, which need not exist, and keeps its line ends and encoding. `edit` takes and
/// returns text with LF line ends.
pub fn edit_text(
    path: &Path,
    edit: impl FnOnce(&str) -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    let _lock = EDIT_LOCK.lock();
    let name = path.display();
    let original = match read_bytes(path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        result => result.with_context(|| format!("cannot read {name}"))?,
    };

    let before = agentd_text::decode(&original);
    // Writing this text back would destroy the characters that could not be decoded.
    ensure!(
        !before.contains(char::REPLACEMENT_CHARACTER),
        "{name} was left as it is: save it as UTF-8 first"
    );
    let after = edit(&before).with_context(|| format!("{name} was left as it is"))?;

    write_atomic(path, &encode_like(&original, &after))
        .with_context(|| format!("cannot write {name}"))
}

fn read_bytes(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    // Reading a pipe or a device might never end.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > max_bytes {
        let message = format!("it is larger than {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    fs::read(path)
}

/// Encodes `text` with the line ends, the byte order mark and the encoding of `original`.
fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let (original_text, encoding, _) = UTF_8.decode(original);
    let line_end = ["\r\n", "\n", "\r"]
        .into_iter()
        .find(|line_end| original_text.contains(line_end))
        .unwrap_or("\n");
    let mut text = text.replace('\n', line_end);
    if Encoding::for_bom(original).is_some() {
        text.insert(0, '\u{feff}');
    }

    // encoding_rs decodes UTF-16, but does not encode it.
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.into_bytes()
    }
}
