//! `read_file`: returns a page of a text file, an image, or the names in a folder.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::sync::LazyLock;

use agentd_policy::{Access, DiffFilter};
use agentd_workspace::page::{MAX_LINE_BYTES, Window, page};
use agentd_workspace::text::Text;
use agentd_workspace::{MAX_FILE_BYTES, hash, read};
use async_trait::async_trait;
use encoding_rs_io::DecodeReaderBytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::target::Target;
use super::{blocking, image, max_content_bytes};
use crate::tools::{Call, Effect, Exposure, Intent, Output, Scope, Spec, Tool, ToolError, parse};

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
    /// First line, from 1
    #[schemars(with = "Option<i64>")]
    offset: Option<u64>,
    #[schemars(with = "Option<i64>")]
    limit: Option<u64>,
    #[schemars(with = "Option<i64>")]
    column: Option<u64>,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Read a file as `number|line`, view an image, or list a folder.";
    Spec::new::<Arguments>("read_file", description, Exposure::Essential, Effect::Reads)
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
        blocking(&call.scope, move |scope| {
            let target = Target::new(scope, &arguments.path)?;
            read_target(scope, &target, window).map_err(|error| target.explain(&error))
        })
        .await
    }
}

fn read_target(scope: &Scope, target: &Target, window: Window) -> io::Result<Output> {
    match read::open(&target.path) {
        Ok(file) => read_file(file, scope, target, window),
        Err(error) if error.kind() == ErrorKind::IsADirectory => list_folder(scope, target, window),
        Err(error) => Err(error),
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
            let decoded = BufReader::new(DecodeReaderBytes::new(file));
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
