//! Downloads a URL for `web_fetch`. Redirects are followed here and not by the HTTP client, so that
//! the policy judges each new host.

use agentd_net::Transport;
use agentd_protocol::permission::Ruling;
use agentd_text::headline;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, StatusCode, redirect};
use url::Url;

use super::guard::Guard;
use crate::tools::{Scope, ToolError};

/// The most redirects that one fetch follows.
const MAX_REDIRECTS: usize = 10;

/// The response at the end of the redirects.
pub(super) struct Download {
    pub(super) url: Url,
    pub(super) status: StatusCode,
    /// The `Content-Type` header in lower case, or empty if there is none.
    pub(super) content_type: String,
    pub(super) body: Vec<u8>,
    /// The body was longer than `web.max_bytes`, and only its start is here.
    pub(super) is_truncated: bool,
}

/// Downloads a URL whose host the pipeline has cleared.
pub(super) async fn fetch(mut url: Url, scope: &Scope) -> Result<Download, ToolError> {
    let cleared_host = Guard::new(scope, &url)?.host;
    for _ in 0..=MAX_REDIRECTS {
        let guard = Guard::new(scope, &url)?;
        if guard.host != cleared_host {
            check_redirect(&guard, &url)?;
        }

        let response = get(&url, guard, scope).await?;
        let Some(target) = redirect_target(&url, &response) else {
            return read_body(response, scope.config.settings.web.max_bytes).await;
        };
        url = parse_url(&target)
            .map_err(|ToolError(reason)| format!("Its redirect was not followed. {reason}"))?;
    }
    Err(format!("It redirects more than {MAX_REDIRECTS} times.").into())
}

/// Parses an HTTP or HTTPS URL that carries no credentials.
pub(super) fn parse_url(text: &str) -> Result<Url, ToolError> {
    let url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => {
            return Err(ToolError(format!(
                "{:?} is no web address. Give a whole one, such as https://example.com/.",
                headline(text, 200)
            )));
        }
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(ToolError::from(
            "An address with a user name or a password is not fetched. Leave them out.",
        ));
    }
    Ok(url)
}

/// Refuses a redirect to another host, unless the policy allows that host without asking.
fn check_redirect(guard: &Guard, url: &Url) -> Result<(), String> {
    let verdict = guard.verdict();
    let target = headline(url.as_str(), 2000);
    match verdict.decision {
        Ruling::Allow => Ok(()),
        Ruling::Ask => Err(format!(
            "It redirects to {target}, which needs approval: fetch that."
        )),
        _ => Err(format!(
            "It redirects to {target}, which is denied: {}.",
            verdict.reason
        )),
    }
}

/// Returns where the response to a request for `url` redirects to, if it is a redirect.
fn redirect_target(url: &Url, response: &Response) -> Option<String> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = String::from_utf8_lossy(response.headers().get(LOCATION)?.as_bytes());
    match url.join(&location) {
        Ok(absolute) => Some(absolute.into()),
        Err(_) => Some(location.into_owned()),
    }
}

/// Sends one request. The guard resolves the host, and refuses local addresses.
async fn get(url: &Url, guard: Guard, scope: &Scope) -> anyhow::Result<Response> {
    let transport = Transport::to(url, &scope.env);
    if transport.has_proxy() && url.domain().is_some() {
        let checked = guard.check_before_proxy().await;
        checked.map_err(anyhow::Error::msg)?;
    }
    let client = transport
        .client(|builder| {
            builder
                .redirect(redirect::Policy::none())
                .dns_resolver(guard)
        })
        .await?;
    let request = client
        .get(url.clone())
        .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
    Ok(request.send().await?)
}

async fn read_body(mut response: Response, max_bytes: usize) -> Result<Download, ToolError> {
    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_lowercase();

    let mut body = Vec::new();
    // An `anyhow::Error` prints the causes that reqwest's own message leaves out.
    while body.len() <= max_bytes
        && let Some(bytes) = response.chunk().await.map_err(anyhow::Error::from)?
    {
        body.extend_from_slice(&bytes);
    }
    let is_truncated = body.len() > max_bytes;
    body.truncate(max_bytes);

    Ok(Download {
        url: response.url().clone(),
        status: response.status(),
        content_type,
        body,
        is_truncated,
    })
}
