//! Writes patches in git's format, from which `git apply` makes the same bytes again.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use miniz_oxide::deflate::compress_to_vec_zlib;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::Hunks;
use crate::repository::{Repository, failure};

/// The largest patch that is sent to a client.
pub const MAX_PATCH_BYTES: usize = 64 << 20;

const BASE85_DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The letter that starts a line of binary data says how many bytes the line holds.
const LINE_LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// The fastest level of compression, which git uses too.
const COMPRESSION_LEVEL: u8 = 1;

/// A file as git sees it.
#[derive(PartialEq)]
pub(crate) struct Blob {
    pub(crate) mode: Mode,
    /// For a link, this is its target.
    pub(crate) content: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    File = 0o100_644,
    Executable = 0o100_755,
    Link = 0o120_000,
}

/// The hash by which a repository names its contents.
#[derive(Clone, Copy)]
pub(crate) enum ObjectFormat {
    Sha1,
    Sha256,
}

/// Returns the part of a patch that turns `old` into `new`, where `None` means that there is no
/// file. `path` is relative.
pub(crate) fn of_file(
    path: &Path,
    old: Option<&Blob>,
    new: Option<&Blob>,
    format: ObjectFormat,
) -> Vec<u8> {
    let modes = match (old, new) {
        (None, None) => return Vec::new(),
        (Some(old), Some(new)) if old == new => return Vec::new(),
        // A file cannot change into a link, so the one is deleted and the other created.
        (Some(old), Some(new)) if (old.mode == Mode::Link) != (new.mode == Mode::Link) => {
            let deletion = of_file(path, Some(old), None, format);
            return [deletion, of_file(path, None, Some(new), format)].concat();
        }
        (None, Some(new)) => format!("new file mode {:o}\n", new.mode as u32),
        (Some(old), None) => format!("deleted file mode {:o}\n", old.mode as u32),
        (Some(old), Some(new)) if old.mode == new.mode => String::new(),
        (Some(old), Some(new)) => {
            let old_mode = old.mode as u32;
            let new_mode = new.mode as u32;
            format!("old mode {old_mode:o}\nnew mode {new_mode:o}\n")
        }
    };

    let mut header = first_line(path) + &modes;
    let object_id = match format {
        ObjectFormat::Sha1 => object_id::<Sha1>,
        ObjectFormat::Sha256 => object_id::<Sha256>,
    };
    header += &format!("index {}..{}", object_id(old), object_id(new));
    if let (Some(old), Some(new)) = (old, new)
        && old.mode == new.mode
    {
        header += &format!(" {:o}", old.mode as u32);
    }
    header.push('\n');
    [header.into_bytes(), body(path, old, new)].concat()
}

/// Returns a stand-in for a change that a patch cannot hold. It makes `git apply` refuse the whole
/// patch, which would otherwise apply the rest as if that were all.
pub(crate) fn of_missing_file(path: &Path) -> Vec<u8> {
    let old_name = quoted("a", path);
    let new_name = quoted("b", path);
    let note = format!("index 0000000..0000000\nFiles {old_name} and {new_name} differ\n");
    (first_line(path) + &note).into_bytes()
}

impl Repository {
    /// Returns the patch between two commits, byte for byte as git prints it.
    pub async fn exact_patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        let arguments = ["diff-tree", "-p", "--binary", "--find-renames", from, to];
        let output = self.run(arguments, &[]).await?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        Ok(output.stdout)
    }

    /// Outside a repository, `git apply` takes SHA-1.
    pub(crate) async fn object_format(&self) -> ObjectFormat {
        match self
            .git(["rev-parse", "--show-object-format"])
            .await
            .as_deref()
        {
            Ok("sha256") => ObjectFormat::Sha256,
            _ => ObjectFormat::Sha1,
        }
    }
}

fn first_line(path: &Path) -> String {
    format!("diff --git {} {}\n", quoted("a", path), quoted("b", path))
}

/// Returns the change of a file's content, as lines or as binary data.
fn body(path: &Path, old: Option<&Blob>, new: Option<&Blob>) -> Vec<u8> {
    let old_content: &[u8] = old.map_or(&[], |blob| &blob.content);
    let new_content: &[u8] = new.map_or(&[], |blob| &blob.content);
    if old_content == new_content {
        return Vec::new();
    }
    if old_content.contains(&0) || new_content.contains(&0) {
        // The old content is for `git apply --reverse`.
        let header = b"GIT binary patch\n".to_vec();
        return [header, literal(new_content), literal(old_content)].concat();
    }

    // Each byte goes through the comparison as the character of its number, whatever the encoding.
    let as_text = |bytes: &[u8]| -> String { bytes.iter().copied().map(char::from).collect() };
    let hunks = Hunks::between(&as_text(old_content), &as_text(new_content));
    let old_label = label("a", path, old);
    let new_label = label("b", path, new);
    let mut body = format!("--- {old_label}\n+++ {new_label}\n").into_bytes();
    body.extend(hunks.text.chars().map(|character| character as u8));
    body
}

fn label(side: &str, path: &Path, blob: Option<&Blob>) -> String {
    if blob.is_none() {
        return "/dev/null".to_owned();
    }
    let name = quoted(side, path);
    // The tab shows where a name with spaces ends.
    if name.contains(' ') {
        name + "\t"
    } else {
        name
    }
}

/// Returns a file's name on one side of a patch, with C's escapes if it is not plain ASCII.
fn quoted(side: &str, path: &Path) -> String {
    let mut name = format!("{side}/");
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'"' | b'\\' => name.extend(['\\', char::from(byte)]),
            b' '..=b'~' => name.push(char::from(byte)),
            _ => name += &format!("\\{byte:03o}"),
        }
    }
    if name.contains('\\') {
        format!("\"{name}\"")
    } else {
        name
    }
}

/// Returns git's id of a content, against which `git apply` checks a binary file. Zeros
/// stand for a file that does not exist.
fn object_id<Hash: Digest>(blob: Option<&Blob>) -> String {
    let Some(Blob { content, .. }) = blob else {
        return "00".repeat(<Hash as Digest>::output_size());
    };
    let digest = Hash::new()
        .chain_update(format!("blob {}\0", content.len()))
        .chain_update(content)
        .finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Encodes a whole binary file: compressed, and in git's base 85.
fn literal(content: &[u8]) -> Vec<u8> {
    let mut encoded = format!("literal {}\n", content.len()).into_bytes();
    for line in compress_to_vec_zlib(content, COMPRESSION_LEVEL).chunks(LINE_LENGTHS.len()) {
        encoded.push(LINE_LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            for place in (0..5).rev() {
                let digit = number / 85_u32.pow(place) % 85;
                encoded.push(BASE85_DIGITS[digit as usize]);
            }
        }
        encoded.push(b'\n');
    }
    encoded.push(b'\n');
    encoded
}
