//! Reads the text of a PDF in a process of its own, with limited memory and time. A file that makes
//! the parser panic, loop or unpack gigabytes then ends only that process.

use std::fs::File;
use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Stdio;
use std::time::Duration;

use agentd_exec::without_escapes;
use nix::sys::resource::{Resource, setrlimit};
use pdf_extract::{Document, Object, PlainTextOutput, output_doc_page};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::parts::Parts;
use crate::tools::{Output, ToolError};

/// How every PDF starts.
pub(crate) const SIGNATURE: &[u8] = b"%PDF-";

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_MEMORY_BYTES: u64 = 1 << 30;
/// Processor time, which a busy machine does not use up.
const MAX_SECONDS: u64 = 30;
/// The most text that is taken from one page.
const MAX_PAGE_BYTES: usize = 1 << 20;
/// How long the daemon waits for the process to say anything, as on a disk that does not answer.
const PATIENCE: Duration = Duration::from_secs(4 * MAX_SECONDS);

/// Bounds the memory that the reads of all sessions take together.
static READERS: Semaphore = Semaphore::const_new(2);

/// What the process prints, one on a line: `Refused`, or else `Opened` and then the pages.
#[derive(Serialize, Deserialize)]
enum Message {
    Refused(String),
    Opened { pages: usize },
    Page(String),
}

/// Returns the pages that `parts` asks for. Dropping the future ends the process.
pub(crate) async fn read(file: File, name: &str, mut parts: Parts) -> Result<Output, ToolError> {
    let _place = READERS.acquire().await?;
    // This path holds even after an upgrade has replaced the program's file.
    let mut child = Command::new("/proc/self/exe")
        .args(["--pdf", &parts.next.to_string()])
        .env_clear()
        .stdin(file)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let stdout = child.stdout.take().ok_or("The reader has no output.")?;
    let mut lines = BufReader::new(stdout).lines();
    let mut next_message = async || {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await;
        serde_json::from_str::<Message>(&line.ok()?.ok()??).ok()
    };

    let too_heavy = format!(
        "it is damaged, or needs more than {MAX_SECONDS} s or {} MiB",
        MAX_MEMORY_BYTES >> 20
    );
    let refusal = |why: &str| Output::failure(format!("{name} cannot be read as a PDF: {why}."));
    let count = match next_message().await {
        Some(Message::Opened { pages }) => pages,
        Some(Message::Refused(why)) => return Ok(refusal(&why)),
        _ => return Ok(refusal(&too_heavy)),
    };
    while parts.next <= count {
        let number = parts.next;
        let Some(Message::Page(text)) = next_message().await else {
            parts.add(&format!("[page {number} cannot be read: {too_heavy}]\n"));
            break;
        };
        if !parts.add(&format!("[page {number}]\n{text}\n")) {
            break;
        }
    }
    Ok(parts.finish("page", count))
}

/// Is that process: reads a PDF from the standard input, and prints its pages from `first_page` on.
pub fn serve(first_page: usize) -> anyhow::Result<()> {
    // A crash is expected here, and is worth no core dump.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    for (resource, limit) in [
        (Resource::RLIMIT_DATA, MAX_MEMORY_BYTES),
        (Resource::RLIMIT_CPU, MAX_SECONDS),
    ] {
        // This fails only where the user's own limit is lower.
        _ = setrlimit(resource, limit, limit);
    }

    let send = |message: Message| -> anyhow::Result<()> {
        let line = serde_json::to_string(&message)?;
        Ok(writeln!(io::stdout(), "{line}")?)
    };
    let document = match open() {
        Ok(document) => document,
        Err(error) => return send(Message::Refused(error.to_string())),
    };
    let pages = document.get_pages().len();
    if pages == 0 {
        return send(Message::Refused("it is damaged, and shows no page".into()));
    }
    send(Message::Opened { pages })?;
    for number in first_page..=pages {
        send(Message::Page(page_text(&document, number.try_into()?)))?;
    }
    Ok(())
}

fn open() -> anyhow::Result<Document> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().take(MAX_FILE_BYTES + 1);
    input.read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "it is larger than {} MiB",
        MAX_FILE_BYTES >> 20
    );
    let mut document = Document::load_mem(&bytes)?;
    // Many files are encrypted with an empty password, only to forbid printing.
    let is_locked = document.is_encrypted() && document.decrypt("").is_err();
    anyhow::ensure!(!is_locked, "it needs a password");
    spell_out_widths(&mut document);
    Ok(document)
}

/// Rewrites each `FIRST LAST WIDTH` among the fonts' widths as `FIRST [WIDTH …]`. The library misreads
/// the first form, which Chrome and Google Docs write, and then puts spaces inside words.
fn spell_out_widths(document: &mut Document) {
    let mut rewritten = Vec::new();
    for (id, object) in &document.objects {
        let font = object.as_dict().ok().filter(|it| it.has(b"CIDSystemInfo"));
        let widths = font.and_then(|font| font.get_deref(b"W", document).ok()?.as_array().ok());
        if let Some(lists) = widths.and_then(|widths| as_lists(widths, document)) {
            rewritten.push((*id, lists));
        }
    }
    for (id, lists) in rewritten {
        if let Ok(font) = document.get_dictionary_mut(id) {
            font.set("W", Object::Array(lists));
        }
    }
}

fn as_lists(widths: &[Object], document: &Document) -> Option<Vec<Object>> {
    let mut items = widths
        .iter()
        .map_while(|item| Some(document.dereference(item).ok()?.1));
    let mut lists = Vec::new();
    while let Some(first) = items.next() {
        let list = match items.next()? {
            Object::Array(list) => list.clone(),
            last => {
                let span = last.as_i64().ok()?.checked_sub(first.as_i64().ok()?)?;
                vec![items.next()?.clone(); usize::from(u16::try_from(span).ok()?) + 1]
            }
        };
        lists.extend([first.clone(), Object::Array(list)]);
    }
    Some(lists)
}

fn page_text(document: &Document, number: u32) -> String {
    let mut raw = String::new();
    // The library panics on fonts that it does not know, which spoils only this page.
    let extracted = catch_unwind(AssertUnwindSafe(|| {
        output_doc_page(document, &mut PlainTextOutput::new(&mut raw), number)
    }));
    let is_whole = matches!(extracted, Ok(Ok(()))) && raw.len() <= MAX_PAGE_BYTES;

    let mut text = without_escapes(agentd_text::head(&raw, MAX_PAGE_BYTES).trim());
    for (ligature, letters) in ('\u{fb00}'..).zip(["ff", "fi", "fl", "ffi", "ffl"]) {
        text = text.replace(ligature, letters);
    }
    if !is_whole {
        text += "\n[The rest of this page could not be read.]";
    } else if text.is_empty() {
        text += "[This page has no text. It may be a scan or a picture.]";
    }
    text
}
