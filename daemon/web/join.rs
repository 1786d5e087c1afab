//! Joins the page's modules into one script, and its style sheets into one. A browser spends far
//! longer on sixty requests than on their bytes, most of all over a phone's network.
//!
//! `build.rs` uses this in place of a bundler, so that a build needs no Node. It understands only
//! the forms of `import` and `export` that the page uses, and fails the build on any other.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// The libraries are bundled already, and stay a module of their own beside the script.
const VENDOR: &str = "vendor/vendor.js";
/// An importer gets a copy of the value, so nothing that can be assigned again may be exported.
const DECLARATIONS: [&str; 4] = ["async function ", "class ", "const ", "function "];

/// Returns a script that does what the module `entry` does with all that it imports.
pub fn script(entry: &Path) -> Result<String> {
    let mut script = Script {
        text: format!("import * as $0 from \"./{VENDOR}\";\n"),
        joined: vec![entry.with_file_name(VENDOR).canonicalize()?],
        importers: Vec::new(),
    };
    script.add(entry)?;
    Ok(script.text)
}

/// Returns the style sheet `entry`, with the file that each `@import` names in its place.
pub fn style_sheet(entry: &Path) -> Result<String> {
    let mut text = String::new();
    for line in fs::read_to_string(entry)?.lines() {
        match line.strip_prefix("@import ") {
            Some(name) => {
                let file = entry.with_file_name(name.trim_matches(['"', ';']));
                text += &style_sheet(&file).with_context(|| format!("in {}", file.display()))?;
            }
            None => text.extend([line, "\n"]),
        }
    }
    Ok(text)
}

/// Each module becomes a function that is called once, and returns the module's exports.
struct Script {
    text: String,
    /// The modules in `text`. The constant `$N` holds the exports of the one at index N.
    joined: Vec<PathBuf>,
    /// The modules that wait for their imports to be added.
    importers: Vec<PathBuf>,
}

impl Script {
    /// Adds a module after those that it imports, unless it is there. Returns its index.
    fn add(&mut self, file: &Path) -> Result<usize> {
        let file = file.canonicalize()?;
        if let Some(index) = self.joined.iter().position(|it| *it == file) {
            return Ok(index);
        }
        ensure!(!self.importers.contains(&file), "the imports form a cycle");

        self.importers.push(file.clone());
        let body = self.body_of(&file)?;
        self.importers.pop();

        let index = self.joined.len();
        self.text += &format!("const ${index} = (() => {{\n{body}}})();\n");
        self.joined.push(file);
        Ok(index)
    }

    fn body_of(&mut self, file: &Path) -> Result<String> {
        let source = fs::read_to_string(file)?;
        let mut lines = source.lines();
        let mut body = String::new();
        let mut exports = Vec::new();

        while let Some(line) = lines.next() {
            if let Some(start) = line.strip_prefix("import ") {
                let mut import = start.to_owned();
                while !import.ends_with(';') {
                    import += lines.next().context("an import has no end")?;
                }
                let binding = self.binding(file, &import);
                body += &binding.with_context(|| format!("at `import {import}`"))?;
            } else if let Some(declaration) = line.strip_prefix("export ") {
                exports.push(declared_name(declaration)?);
                body += declaration;
            } else {
                body += line;
            }
            body.push('\n');
        }
        Ok(format!("{body}return {{ {} }};\n", exports.join(", ")))
    }

    /// Turns `{ a, b as c } from "./x.js";` into `const { a, b: c } = $N;`.
    fn binding(&mut self, importer: &Path, import: &str) -> Result<String> {
        let parts = import.split_once(" from ");
        let Some((names, path)) = parts.filter(|_| import.starts_with('{')) else {
            bail!("only names in braces can be imported");
        };
        let index = self.add(&importer.with_file_name(path.trim_matches(['"', ';'])))?;
        Ok(format!("const {} = ${index};", names.replace(" as ", ": ")))
    }
}

fn declared_name(declaration: &str) -> Result<&str> {
    let mut keywords = DECLARATIONS.iter();
    let rest = keywords.find_map(|keyword| declaration.strip_prefix(keyword));
    rest.and_then(|rest| rest.split([' ', '(']).next())
        .filter(|name| name.starts_with(char::is_alphabetic))
        .with_context(|| {
            format!("only a class, a constant or a function can be exported: {declaration}")
        })
}
