//! `read_file`: returns a page of a text file, a PDF or a notebook, an image, or the names in a folder.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use agentd_policy::{Access, DiffFilter};
use agentd_protocol::tool::ToolKind;
use agentd_workspace::notebook::Notebook;
use agentd_workspace::page::{MAX_LINE_BYTES, Window, page};
use agentd_workspace::text::Text;
use agentd_workspace::{MAX_FILE_BYTES, hash, read};
use async_trait::async_trait;
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::parts::Parts;
use super::target::Target;
use super::{blocking, image, max_content_bytes, notebook, pdf};
use crate::tools::{
    Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse,
};

/// How many lines a page has unless the call sets a limit.
const DEFAULT_LINES: u64 = 2000;
/// How many bytes of a file are loaded into memory: enough for any image that can be viewed. A
/// larger text file is streamed.
const MAX_LOADED_BYTES: u64 = image::MAX_IMAGE_BYTES;
/// The most entries of a folder that are listed.
const MAX_FOLDER_ENTRIES: usize = 10_000;

pub(crate) struct ReadFile;

// The numbers are declared as signed, which spares every request a `minimum` for each.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    path: String,
    /// First line, page or cell, from 1
    #[schemars(with = "Option<i64>")]
    offset: Option<u64>,
    #[schemars(with = "Option<i64>")]
    limit: Option<u64>,
    #[schemars(with = "Option<i64>")]
    column: Option<u64>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Read a file as `number|line`, a PDF, a notebook, an image or a folder.";
    Spec::new::<Arguments>("read_file", description, Exposure::Essential, Effect::Reads)
        .labelled(ToolKind::Read, Subject::File("path"))
});

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let Arguments { path, .. } = parse(arguments)?;
        blocking(scope, move |scope| {
            Ok(Target::new(scope, &path)?.read_intent("Read"))
        })
        .await
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let arguments: Arguments = parse(arguments)?;
        // Some models fill in every argument, with 0 or 1 for those that they do not need.
        let limit = arguments.limit.filter(|&limit| limit > 0);
        let column = arguments.column.filter(|&column| column > 1);
        let (default_lines, max_line_bytes) = if call.needs_whole_result() {
            (u64::MAX, usize::MAX)
        } else {
            (DEFAULT_LINES, MAX_LINE_BYTES)
        };
        let window = Window {
            max_line_bytes,
            line: arguments.offset.unwrap_or(1),
            lines: limit.unwrap_or(default_lines),
            column,
            max_bytes: max_content_bytes(&call.scope),
        };

        let file = Access::Read(arguments.path.as_str().into());
        call.scope.learn_secrets_after(&[file]).await;
        let request = Request {
            window,
            parts: Parts::new(arguments.offset, limit, window.max_bytes),
            // A workflow's next step may parse the file.
            as_cells: !call.needs_whole_result(),
        };
        let found = blocking(&call.scope, move |scope| {
            let target = Target::new(scope, &arguments.path)?;
            read_target(scope, &target, request).map_err(|error| target.explain(&error))
        });
        match found.await? {
            Found::Shown(output) => Ok(*output),
            Found::Pdf {
                file,
                name,
                parts,
                seen,
            } => Ok(Output {
                seen,
                ..pdf::read(file, &name, parts).await?
            }),
        }
    }
}

/// What a call asks for, as lines of a text and as pages or cells.
struct Request {
    window: Window,
    parts: Parts,
    as_cells: bool,
}

enum Found {
    Shown(Box<Output>),
    /// Another process must read it.
    Pdf {
        file: File,
        name: String,
        parts: Parts,
        seen: BTreeMap<PathBuf, String>,
    },
}

fn read_target(scope: &Scope, target: &Target, request: Request) -> io::Result<Found> {
    let output = match read::open(&target.path) {
        Ok(mut file) if is_pdf(&file) => {
            let content_hash = hash_large_file(&mut file)?;
            file.rewind()?;
            return Ok(Found::Pdf {
                file,
                name: target.name.clone(),
                parts: request.parts,
                seen: BTreeMap::from_iter(content_hash.map(|it| (target.on_host.clone(), it))),
            });
        }
        Ok(file) if request.as_cells && notebook::is_notebook(target) => {
            read_notebook(file, scope, target, request)
        }
        Ok(file) => read_file(file, scope, target, request.window),
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            list_folder(scope, target, request.window)
        }
        Err(error) => Err(error),
    };
    Ok(Found::Shown(Box::new(output?)))
}

fn is_pdf(file: &File) -> bool {
    let mut start = [0; pdf::SIGNATURE.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == pdf::SIGNATURE
}

/// A notebook that is broken or too large is read as text, so that it can be looked at and repaired.
fn read_notebook(
    file: File,
    scope: &Scope,
    target: &Target,
    request: Request,
) -> io::Result<Output> {
    let as_text = |why: &dyn Display| -> io::Result<Output> {
        let mut output = read_file(file, scope, target, request.window)?;
        output.text += &format!("\n[This cannot be shown as a notebook's cells: {why}.]");
        Ok(output)
    };
    let bytes = match read::whole(&target.path, MAX_FILE_BYTES) {
        Ok(bytes) => bytes,
        Err(error) => return as_text(&error),
    };
    let text = Text::decode(&bytes)
        .map(|text| text.content)
        .unwrap_or_default();
    match Notebook::parse(&text) {
        Ok(parsed) => Ok(Output {
            seen: [(target.on_host.clone(), hash(&bytes))].into(),
            ..notebook::show(&parsed, request.parts, scope)
        }),
        Err(error) => as_text(&error),
    }
}

fn read_file(mut file: File, scope: &Scope, target: &Target, window: Window) -> io::Result<Output> {
    let name = &target.name;
    let mut loaded = Vec::new();
    // The extra byte shows whether there is more.
    file.by_ref()
        .take(MAX_LOADED_BYTES + 1)
        .read_to_end(&mut loaded)?;
    let is_whole = loaded.len() as u64 <= MAX_LOADED_BYTES;
    let content_hash = if is_whole {
        Some(hash(&loaded))
    } else {
        hash_large_file(&mut file)?
    };

    let mut output = match (image::media_type(&loaded), Text::decode(&loaded)) {
        (Some(media_type), _) => image::view(name, media_type, &loaded),
        (None, None) => Output::failure(format!(
            "{name} holds binary data. Inspect it with a command."
        )),
        (None, Some(text)) if is_whole => {
            // A page may end inside a secret.
            let content = scope.secrets().redact(&text.content);
            let content = DiffFilter::apply(&scope.policy, &content);
            Output::text(page(content.as_bytes(), window)?)
        }
        (None, Some(_)) => {
            file.rewind()?;
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(Text::legacy_encoding(&loaded));
            let decoded = BufReader::new(decoder.build(file));
            Output::text(page(decoded, window)?)
        }
    };

    // A later edit compares hashes to learn whether the file has changed since this read.
    if let Some(content_hash) = content_hash {
        output.seen.insert(target.on_host.clone(), content_hash);
    }
    Ok(output)
}

/// Hashes a file without loading it. Returns `None` for a file that is too large to be edited,
/// because nothing would use its hash.
fn hash_large_file(file: &mut File) -> io::Result<Option<String>> {
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Ok(None);
    }
    file.rewind()?;
    let digest = blake3::Hasher::new().update_reader(file)?.finalize();
    Ok(Some(digest.to_string()))
}

/// Lists the entries of a folder that the policy lets the model read.
fn list_folder(scope: &Scope, target: &Target, window: Window) -> io::Result<Output> {
    let mut entries = fs::read_dir(&target.path)?.flatten();
    let may_show = target.filter(scope);
    let mut lines = Vec::new();
    for entry in entries.by_ref().take(MAX_FOLDER_ENTRIES) {
        let path = entry.path();
        if may_show(&path) {
            let slash = if path.is_dir() { "/" } else { "" };
            lines.push(format!("{}{slash}\n", entry.file_name().display()));
        }
    }
    lines.sort_unstable();

    let name = &target.name;
    if lines.is_empty() {
        return Ok(Output::text(format!("{name} is an empty folder.")));
    }
    let mut listing = page(lines.concat().as_bytes(), window)?;
    if entries.next().is_some() {
        listing += &format!("\n[Only {MAX_FOLDER_ENTRIES} entries are listed. `ls` gives all.]");
    }
    Ok(Output::text(format!("{name} is a folder:\n{listing}")))
}
