//! Embeds the web page's files in the daemon, each as it is sent and compressed. It needs no Node.

#[path = "web/join.rs"]
mod join;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

const PAGE: &str = "web/page";
const SCRIPT: &str = "main.js";
const STYLE_SHEET: &str = "styles/main.css";
/// The files that are served, and their content types.
const FILES: [(&str, &str); 6] = [
    ("index.html", "text/html; charset=utf-8"),
    ("icon.svg", "image/svg+xml"),
    (SCRIPT, "text/javascript; charset=utf-8"),
    (STYLE_SHEET, "text/css; charset=utf-8"),
    ("vendor/vendor.js", "text/javascript; charset=utf-8"),
    ("vendor/LICENSES.txt", "text/plain; charset=utf-8"),
];

/// Writes a `match` on a variable `path`, which `src/rpc/http/files.rs` includes. A table would hold
/// pointers, which the loader writes at every start. Code and bytes are read from the program's
/// file only when they are used.
fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={PAGE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo has set no OUT_DIR")?);

    let mut code = String::from("match path {\n");
    for (name, content_type) in FILES {
        let text = read(name).with_context(|| format!("cannot embed {PAGE}/{name}"))?;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(text.as_bytes())?;

        let copy = name.replace('/', "-");
        let plain = embed(&out, &copy, text.as_bytes())?;
        let gzip = embed(&out, &format!("{copy}.gz"), &gzip.finish()?)?;
        let fields = format!("content_type: {content_type:?}, plain: {plain}, gzip: {gzip}");
        code += &format!("    \"/{name}\" => Some(PageFile {{ {fields} }}),\n");
    }
    code += "    _ => None,\n}\n";
    Ok(fs::write(out.join("page_files.rs"), code)?)
}

fn read(name: &str) -> Result<String> {
    let file = Path::new(PAGE).join(name);
    match name {
        SCRIPT => join::script(&file),
        STYLE_SHEET => join::style_sheet(&file),
        _ => Ok(fs::read_to_string(file)?),
    }
}

/// Saves bytes in the build's folder, and returns the code that includes them.
fn embed(out: &Path, name: &str, bytes: &[u8]) -> Result<String> {
    fs::write(out.join(name), bytes)?;
    Ok(format!(
        "include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{name}\"))"
    ))
}
