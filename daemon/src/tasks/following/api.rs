//! Requests to GitHub's API for one pull request, made by `gh` with the user's login.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use agentd_text::headline;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::Halt;

const TIMEOUT: Duration = Duration::from_secs(120);
/// The exit code with which `gh` says that nobody is logged in.
const NO_LOGIN: i32 = 4;

pub(super) struct Api {
    checkout: PathBuf,
    host: String,
    pub(super) owner: String,
    pub(super) name: String,
    pub(super) number: u64,
}

/// Why a request has no result.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    /// The request may succeed later. The text is the same each time, so that the log gets it once.
    Passing(String),
    /// The request may succeed once the user has logged in.
    NoLogin,
    /// GitHub will answer the same again, as for something that is gone or is not the user's to see.
    Refused(String),
}

/// An answer as `gh api --include` prints it.
struct Response {
    status: u16,
    /// In lower case.
    headers: String,
    body: String,
}

impl Api {
    /// `url` is the address of the pull request's page.
    pub(super) fn new(checkout: &Path, url: &str) -> Result<Self, Halt> {
        let parse = || {
            let url = Url::parse(url.trim()).ok()?;
            let segments: Vec<&str> = url.path_segments()?.collect();
            let [owner, name, "pull", number, ..] = segments[..] else {
                return None;
            };
            Some(Self {
                checkout: checkout.to_owned(),
                host: url.host_str()?.to_owned(),
                owner: owner.to_owned(),
                name: name.to_owned(),
                number: number.parse().ok()?,
            })
        };
        parse().ok_or_else(|| {
            let url = headline(url, 200);
            Halt::Stop(format!("{url:?} is not the address of a pull request"))
        })
    }

    /// Whether `url` is one of the spellings of this pull request's address.
    pub(super) fn is_for(&self, url: &str) -> bool {
        Self::new(&self.checkout, url).is_ok_and(|other| {
            other.host == self.host
                && other.number == self.number
                && other.path("").eq_ignore_ascii_case(&self.path(""))
        })
    }

    /// The path of something in the pull request's repository.
    pub(super) fn path(&self, rest: &str) -> String {
        format!("repos/{}/{}/{rest}", self.owner, self.name)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.request(&[path]).await?.json()
    }

    /// Returns each page of a list.
    pub(super) async fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Failure> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut pages = Vec::new();
        loop {
            let page = pages.len() + 1;
            let path = format!("{path}{separator}per_page=100&page={page}");
            let response = self.request(&[&path]).await?;
            pages.push(response.json()?);
            if !response.header("link").contains(r#"rel="next""#) {
                return Ok(pages);
            }
        }
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Failure> {
        let pages: Vec<Vec<T>> = self.pages(path).await?;
        Ok(pages.into_iter().flatten().collect())
    }

    /// Sends fields of the form `NAME=TEXT`.
    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        fields: &[String],
    ) -> Result<T, Failure> {
        let mut arguments = vec![path];
        for field in fields {
            arguments.extend(["--raw-field", field]);
        }
        self.request(&arguments).await?.json()
    }

    /// Returns a text that may have colours in it.
    pub(super) async fn text(&self, path: &str) -> Result<String, Failure> {
        // A newer gh prints such a text only with this flag, which an older one does not know.
        let output = self.run(&[path, "--allow-escape-sequences"]).await?;
        let response = match Response::parse(&output) {
            Some(response) => response.checked()?,
            None => self.request(&[path]).await?,
        };
        Ok(response.body)
    }

    async fn request(&self, arguments: &[&str]) -> Result<Response, Failure> {
        let output = self.run(arguments).await?;
        match Response::parse(&output) {
            Some(response) => response.checked(),
            None if output.status.code() == Some(NO_LOGIN) => Err(Failure::NoLogin),
            None => Err(unreachable()),
        }
    }

    async fn run(&self, arguments: &[&str]) -> Result<Output, Failure> {
        let mut gh = agentd_exec::gh(&self.checkout);
        gh.args(["api", "--include", "--hostname", &self.host])
            .args(arguments)
            .kill_on_drop(true);
        match tokio::time::timeout(TIMEOUT, gh.output()).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(Failure::Passing(format!("gh cannot be started: {error}"))),
            Err(_) => Err(unreachable()),
        }
    }
}

impl Response {
    fn parse(output: &Output) -> Option<Self> {
        let text = String::from_utf8_lossy(&output.stdout);
        let (head, body) = text.strip_prefix("HTTP/")?.split_once("\r\n\r\n")?;
        Some(Self {
            status: head.split(' ').nth(1)?.parse().ok()?,
            headers: head.to_ascii_lowercase(),
            body: body.to_owned(),
        })
    }

    /// A header that is absent is empty.
    fn header(&self, name: &str) -> &str {
        let mut lines = self.headers.lines();
        let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }

    fn checked(self) -> Result<Self, Failure> {
        #[derive(Default, Deserialize)]
        struct Error {
            message: String,
        }
        if self.status < 300 {
            return Ok(self);
        }
        let Error { message } = serde_json::from_str(&self.body).unwrap_or_default();
        // One of GitHub's secondary limits may show in the message alone.
        let is_rate_limit = self.status == 429
            || self.header("x-ratelimit-remaining") == "0"
            || !self.header("retry-after").is_empty()
            || message.contains("rate limit");
        Err(match self.status {
            401 => Failure::NoLogin,
            403 | 429 if is_rate_limit => Failure::rate_limit(),
            500.. => Failure::Passing("GitHub's server fails".into()),
            status => Failure::Refused(format!("{} (HTTP {status})", headline(&message, 200))),
        })
    }

    /// A connection that breaks leaves half an answer.
    fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.body).map_err(|error| {
            tracing::warn!(%error, "an answer of GitHub cannot be read");
            Failure::Passing("GitHub's answer cannot be read".into())
        })
    }
}

impl Failure {
    pub(super) fn rate_limit() -> Self {
        Self::Passing("GitHub's rate limit is reached".into())
    }
}

fn unreachable() -> Failure {
    Failure::Passing("GitHub cannot be reached".into())
}

/// Turns a refusal into `None`, for what the following can do without.
pub(super) fn unless_refused<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(Failure::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// Makes a name, such as a branch's, one segment of a path.
pub(super) fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Passing(why) => Self::Wait(why),
            Failure::NoLogin => {
                Self::WaitForUser("gh is not logged in; run `gh auth login`".into())
            }
            Failure::Refused(why) => Self::Stop(format!("GitHub refuses a request: {why}")),
        }
    }
}
