//! `web_fetch`: fetches a web page, and returns one part of it as Markdown.

mod download;
mod guard;
mod page;

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::time::Duration;

use agentd_policy::Access;
use agentd_protocol::tool::ToolKind;
use agentd_text::{head, headline};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::download::{Download, fetch, parse_url};
use self::guard::Guard;
use super::files::parts::Parts;
use super::files::pdf;
use super::{Call, Effect, Exposure, Intent, Output, Scope, Spec, Subject, Tool, ToolError, parse};

const NAME: &str = "web_fetch";
/// How many bytes of its budget a result keeps free for the lines before and after the page.
const FRAME_BYTES: usize = 700;

pub(crate) struct WebFetch;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
    /// Where to go on in a long page.
    #[serde(default)]
    offset: usize,
}

static SPEC: LazyLock<Spec> = LazyLock::new(|| {
    let description = "Fetch a web page, text file or PDF from an http(s) URL, as Markdown.";
    Spec::new::<Arguments>(NAME, description, Exposure::OnDemand, Effect::Reads)
        .labelled(ToolKind::Fetch, Subject::Argument("url"))
});

#[async_trait]
impl Tool for WebFetch {
    fn spec(&self) -> &Spec {
        &SPEC
    }

    async fn prepare(&self, arguments: &Value, scope: &Scope) -> Result<Intent, ToolError> {
        let Arguments { url, .. } = parse(arguments)?;
        let url = parse_url(&url)?;
        let host = Guard::new(scope, &url)?.host;
        Ok(Intent {
            title: format!("Fetch a page from {host}"),
            accesses: vec![Access::Host(host)],
            preview: url.into(),
            choices: None,
        })
    }

    async fn run(&self, arguments: &Value, call: &Call) -> Result<Output, ToolError> {
        let Arguments { url, offset } = parse(arguments)?;
        let scope = &call.scope;

        let seconds = scope.config.settings.web.timeout.get();
        let timeout = Duration::from_secs(seconds.into());
        let Ok(fetched) = tokio::time::timeout(timeout, fetch(parse_url(&url)?, scope)).await
        else {
            return Err(format!("The page did not arrive in {seconds} s (web.timeout).").into());
        };
        let download = fetched?;

        let final_url = headline(download.url.as_str(), 300);
        let heading = format!("{final_url} ({})", download.status);
        let max_bytes = scope.budget.saturating_sub(FRAME_BYTES).max(FRAME_BYTES);
        if download.status.is_success() && download.body.starts_with(pdf::SIGNATURE) {
            let parts = Parts::new(Some(offset as u64), None, max_bytes);
            return read_pdf(download, &heading, parts).await;
        }

        let downloaded_bytes = download.body.len();
        let convert = move || page::text(&download.body, &download.content_type);
        let text = tokio::task::spawn_blocking(convert)
            .await?
            .map_err(|reason| format!("{heading}: {reason}"))?;

        let total = text.len();
        if offset > 0 && offset >= total {
            return Err(format!("The page has only {total} bytes: use a smaller offset.").into());
        }
        let start = text.floor_char_boundary(offset);
        let part = head(&text[start..], max_bytes);
        let end = start + part.len();

        let mut paragraphs = vec![heading];
        if text.trim().is_empty() {
            paragraphs.push("(The page has no text. It may need JavaScript.)".to_owned());
        } else {
            paragraphs.push(part.to_owned());
        }
        if end < total {
            paragraphs.push(format!(
                "[Bytes {start} to {end} of {total}. Go on with offset {end}.]"
            ));
        } else if download.is_truncated {
            paragraphs.push(format!(
                "[Only the first {downloaded_bytes} bytes were downloaded (web.max_bytes). For all, \
                 save the page to a file with a command.]"
            ));
        }
        Ok(Output {
            failed: !download.status.is_success()
                || (download.is_truncated && call.needs_whole_result()),
            ..Output::text(paragraphs.join("\n\n"))
        })
    }
}

async fn read_pdf(download: Download, heading: &str, parts: Parts) -> Result<Output, ToolError> {
    // The table of a PDF's objects is at its end.
    if download.is_truncated {
        return Err(ToolError(format!(
            "{heading}: this PDF is larger than web.max_bytes. Save it with a command, and call \
             read_file."
        )));
    }
    let store = move || {
        let file = tempfile::tempfile()?;
        file.write_all_at(&download.body, 0)?;
        std::io::Result::Ok(file)
    };
    let file = tokio::task::spawn_blocking(store).await??;
    let mut output = pdf::read(file, "The page", parts).await?;
    output.text = format!("{heading}\n\n{}", output.text);
    Ok(output)
}
