//! Embeds the web page's files in the daemon, as they are. Nothing is bundled here, so a build needs
//! no Node.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const PAGE: &str = "web/page";
/// A file with any other extension is not served.
const CONTENT_TYPES: [(&str, &str); 8] = [
    ("css", "text/css; charset=utf-8"),
    ("html", "text/html; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("txt", "text/plain; charset=utf-8"),
    ("webmanifest", "application/manifest+json"),
    ("woff2", "font/woff2"),
];

/// Writes a `match` on a variable `path`, which `src/rpc/http/files.rs` includes. A table would hold
/// pointers, which the loader writes at every start. Code and bytes are read from the program's
/// file only when they are used.
fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PAGE}");

    let mut files = Vec::new();
    find_files(Path::new(PAGE), &mut files)?;
    files.sort();

    let mut code = String::from("match path {\n");
    for file in files {
        let extension = file.extension().unwrap_or_default();
        let Some((_, content_type)) = CONTENT_TYPES.iter().find(|it| extension == it.0) else {
            continue;
        };
        let source = format!("/{}", file.display());
        let path = &source[1 + PAGE.len()..];
        let bytes = format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {source:?}))");
        code += &format!("    {path:?} => Some(({content_type:?}, {bytes})),\n");
    }
    code += "    _ => None,\n}\n";

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("page_files.rs"), code)
}

fn find_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Editors leave hidden lock files beside the files that they have open.
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        if entry.file_type()?.is_dir() {
            find_files(&entry.path(), files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}
