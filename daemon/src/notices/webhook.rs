//! Makes one message of some notices, and posts it in the form that the receiver takes.
//!
//! The URL is a secret, so no error here holds any part of it, nor anything that the receiver wrote.

use std::time::Duration;

use agentd_config::notify::NotifySettings;
use agentd_net::Transport;
use agentd_protocol::notify::NoticeFormat;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response};
use serde_json::json;
use url::Url;

use super::Notice;

const TIMEOUT: Duration = Duration::from_secs(15);
/// How many different notices a message spells out. With more, it could pass ntfy's 4,096 bytes.
const MAX_LINES: usize = 10;

pub(super) struct Webhook {
    url: Url,
    pub(super) format: NoticeFormat,
}

pub(super) struct Message {
    title: &'static str,
    body: String,
    pub(super) link: Option<String>,
    needs_user: bool,
}

pub(super) struct PostError {
    pub(super) reason: String,
    /// What the receiver's `Retry-After` asks for, or else 0.
    pub(super) asked_wait_millis: i64,
}

/// A blank URL turns notices off, as no URL does.
pub(super) fn configured_url(settings: &NotifySettings) -> Option<&str> {
    let url = settings.url.as_deref()?.trim();
    (!url.is_empty()).then_some(url)
}

impl Webhook {
    /// Returns `None` while notices are off, and an error if the URL is of no use.
    pub(super) fn configured(settings: &NotifySettings) -> Option<Result<Self, &'static str>> {
        let url = Url::parse(configured_url(settings)?).ok();
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Some(Err(
                "notify.url is not a URL that starts with https:// or http://",
            ));
        };
        let format = settings.format.unwrap_or_else(|| format_of(&url));
        Some(Ok(Self { url, format }))
    }

    pub(super) async fn post(&self, message: &Message) -> Result<(), PostError> {
        let url = self.url.clone();
        let format = self.format;
        let headers = message.ntfy_headers();
        let body = message.text_for(format);
        // The runtime panics when it needs a thread and none can start. That ends only this task.
        let sending = tokio::spawn(async move {
            let request = request_to(url).await?;
            let request = match format {
                NoticeFormat::Ntfy => headers
                    .into_iter()
                    .fold(request, |request, (name, value)| {
                        request.header(name, value)
                    })
                    .header(CONTENT_TYPE, "text/plain; charset=utf-8")
                    .body(body),
                _ => request.json(&json!({"text": body, "mrkdwn": false, "unfurl_links": false})),
            };
            judge(request.send().await)
        });
        let unstarted = |_| Err(PostError::new("the post could not start"));
        sending.await.unwrap_or_else(unstarted)
    }
}

impl Message {
    /// Merges notices. `page` is the page's address, if it has one.
    pub(super) fn of(notices: &[Notice], page: Option<&str>) -> Self {
        // What holds work up comes first, and so is never among the lines that are left out.
        let mut sorted: Vec<&Notice> = notices.iter().collect();
        sorted.sort_by_key(|notice| !notice.needs_user);
        let mut counted: Vec<(&str, usize)> = Vec::new();
        for notice in sorted {
            match counted.iter_mut().find(|(text, _)| *text == notice.text) {
                Some((_, count)) => *count += 1,
                None => counted.push((&notice.text, 1)),
            }
        }

        let mut lines = Vec::new();
        for (text, count) in counted.iter().take(MAX_LINES) {
            lines.push(match count {
                1 => (*text).to_owned(),
                _ => format!("{text} ({count} times)"),
            });
        }
        if counted.len() > MAX_LINES {
            lines.push(format!("And {} more.", counted.len() - MAX_LINES));
        }

        // Only the inbox shows several matters.
        let view = match notices {
            [first, rest @ ..] if rest.iter().all(|it| it.view == first.view) => {
                first.view.as_str()
            }
            _ => "/",
        };
        let link = page.map(|page| format!("{page}/#{view}"));
        lines.extend(link.clone());
        let needs_user = notices.iter().any(|notice| notice.needs_user);
        Self {
            title: if needs_user {
                "agentd needs you"
            } else {
                "agentd"
            },
            body: lines.join("\n"),
            link,
            needs_user,
        }
    }

    fn ntfy_headers(&self) -> Vec<(&'static str, String)> {
        let mut headers = vec![("Title", self.title.to_owned())];
        if self.needs_user {
            headers.push(("Priority", "high".to_owned()));
        }
        headers.extend(self.link.clone().map(|link| ("Click", link)));
        headers
    }

    fn text_for(&self, format: NoticeFormat) -> String {
        if format == NoticeFormat::Ntfy {
            return self.body.clone();
        }
        // Slack makes links and mentions of these characters even where `mrkdwn` is off.
        format!("{}: {}", self.title, self.body)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    }
}

impl PostError {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            asked_wait_millis: 0,
        }
    }
}

/// An ntfy server's path is only the topic. Every chat's webhook has a longer path.
fn format_of(url: &Url) -> NoticeFormat {
    if url.path().trim_matches('/').contains('/') {
        NoticeFormat::Slack
    } else {
        NoticeFormat::Ntfy
    }
}

/// The client is not kept, so that no connection stays open in an idle daemon.
async fn request_to(url: Url) -> Result<RequestBuilder, PostError> {
    let transport = Transport::to(&url, &agentd_config::own_env());
    // A redirect would turn the post into a GET, which succeeds and delivers nothing.
    let client = transport.client(|builder| builder.redirect(Policy::none()).timeout(TIMEOUT));
    match client.await {
        Ok(client) => Ok(client.post(url)),
        Err(_) => Err(PostError::new(
            "the daemon's proxy or certificate variables cannot be used",
        )),
    }
}

fn judge(sent: reqwest::Result<Response>) -> Result<(), PostError> {
    let response = sent.map_err(|error| {
        PostError::new(if error.is_timeout() {
            "the receiver did not answer in time"
        } else if error.is_connect() {
            "no connection could be made, or the receiver's certificate is not trusted"
        } else {
            "the connection broke"
        })
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let retry_after = response.headers().get(RETRY_AFTER);
    let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    Err(PostError {
        reason: format!("the receiver answered {status}"),
        asked_wait_millis: i64::from(seconds.unwrap_or(0)) * 1000,
    })
}
