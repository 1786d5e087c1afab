//! The context that every command gets: the working folder, the form of output, and the connection
//! to the daemon.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentd_protocol::id::SessionId;
use agentd_protocol::session::{Session, SessionGet, SessionList};
use agentd_protocol::{Client, ClientError, Env, Method, Paths};
use anyhow::{Context, Result};
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::exit::usage;
use crate::{launch, output};

/// How many times in all a call that is safe to repeat is sent.
const MAX_CALL_ATTEMPTS: usize = 4;
/// How many ids the error about an ambiguous prefix lists.
const MAX_AMBIGUOUS_IDS: usize = 5;

/// What a command needs to call the daemon and to print the result.
pub(crate) struct Ctl {
    pub(crate) paths: Paths,
    /// Whether `--json` was given.
    pub(crate) json: bool,
    /// The current folder, or the folder given with `-C`.
    pub(crate) cwd: PathBuf,
    /// The session to use when a command names none. Without it, the folder's latest is used.
    default_session: Option<SessionId>,
    /// The connection, which is opened by the first call.
    client: RefCell<Option<Arc<Client>>>,
}

impl Ctl {
    /// Creates the context and enters `directory`, so that relative paths among the arguments start
    /// there, as they do in git and make.
    pub(crate) fn new(directory: Option<&Path>, json: bool) -> Result<Self> {
        let paths = Paths::from_env().map_err(|error| usage(error.to_string()))?;
        if let Some(directory) = directory {
            std::env::set_current_dir(directory).map_err(|error| {
                usage(format!("cannot work in {}: {error}", directory.display()))
            })?;
        }
        let cwd = std::env::current_dir().map_err(|error| {
            usage(format!(
                "the current folder is gone ({error}): change to another, or use -C DIR"
            ))
        })?;

        Ok(Self {
            paths,
            json,
            cwd,
            default_session: None,
            client: RefCell::default(),
        })
    }

    /// Returns the context for a command that the user typed inside a session.
    pub(crate) fn within(&self, cwd: &Path, session: Option<&SessionId>) -> Self {
        Self {
            paths: self.paths.clone(),
            json: false,
            cwd: cwd.to_owned(),
            default_session: session.cloned(),
            client: self.client.clone(),
        }
    }

    /// The session in which the command was typed, if it was typed in one.
    pub(crate) fn own_session(&self) -> Option<&SessionId> {
        self.default_session.as_ref()
    }

    /// Returns the absolute path that the user means by a path, which no shell may have expanded.
    pub(crate) fn path(&self, typed: &Path) -> PathBuf {
        match typed.strip_prefix("~") {
            Ok(rest) => self.paths.home.join(rest),
            Err(_) => self.cwd.join(typed),
        }
    }

    /// Returns an open connection to the daemon, and starts the daemon if none answers.
    pub(crate) async fn client(&self) -> Result<Arc<Client>> {
        let cached = self.client.borrow().clone();
        if let Some(client) = cached {
            let is_closed = client.closed().now_or_never().is_some();
            if !is_closed {
                return Ok(client);
            }
        }

        let client = Arc::new(launch::connect(&self.paths).await?);
        self.client.replace(Some(Arc::clone(&client)));
        Ok(client)
    }

    /// Calls a method once.
    pub(crate) async fn call<M: Method>(&self, params: &M) -> Result<M::Result> {
        Ok(self.client().await?.call(params).await?)
    }

    /// Calls a method whose answer one can do without. This never starts a daemon that the user
    /// has stopped.
    pub(crate) async fn call_if_running<M: Method>(&self, params: &M) -> Option<M::Result> {
        let cached = self.client.borrow().clone();
        let client = match cached.filter(|client| client.closed().now_or_never().is_none()) {
            Some(client) => client,
            None => Arc::new(launch::find(&self.paths).await.ok()??.0),
        };
        client.call(params).await.ok()
    }

    /// Calls a method that is safe to repeat, and retries if the daemon goes away before it
    /// answers.
    pub(crate) async fn call_with_retry<M: Method>(&self, params: &M) -> Result<M::Result> {
        for _ in 1..MAX_CALL_ATTEMPTS {
            match self.client().await?.call(params).await {
                Err(ClientError::Disconnected(_)) => *self.client.borrow_mut() = None,
                answer => return Ok(answer?),
            }
        }
        self.call(params).await
    }

    /// Calls a method that returns a list, and joins its pages, up to the `limit` in the params.
    pub(crate) async fn list<M: Method>(&self, params: &M) -> Result<M::Result> {
        parse_result(self.fetch_pages(params).await?)
    }

    /// Calls a method as [`list`](Self::list) does, prints the result and returns it. With `--json`
    /// the result is printed as the daemon sent it, and otherwise `print_text` prints it.
    pub(crate) async fn report<M: Method>(
        &self,
        params: &M,
        print_text: impl FnOnce(&M::Result),
    ) -> Result<M::Result> {
        let raw = self.fetch_pages(params).await?;
        self.print_result(raw, print_text)
    }

    /// Prints a result that has already been fetched, as [`report`](Self::report) does.
    pub(crate) fn print_result<T: DeserializeOwned>(
        &self,
        raw: Value,
        print_text: impl FnOnce(&T),
    ) -> Result<T> {
        if self.json {
            output::json(&raw);
            return parse_result(raw);
        }

        let result = parse_result(raw)?;
        print_text(&result);
        Ok(result)
    }

    /// Does what [`report`](Self::report) does, for a caller that does not need the result.
    pub(crate) async fn print<M: Method>(
        &self,
        params: &M,
        print_text: impl FnOnce(&M::Result),
    ) -> Result<()> {
        self.report(params, print_text).await?;
        Ok(())
    }

    /// Finds the session whose id starts with `id`. Without an id, finds the latest session of this
    /// folder, or else of the nearest folder above it in the same repository.
    pub(crate) async fn session(&self, id: Option<&str>) -> Result<Session> {
        let default_id = self.default_session.as_ref().map(SessionId::as_str);
        if let Some(id) = id.or(default_id) {
            return self.call(&SessionGet::new(id)).await;
        }

        let levels_to_root = self
            .cwd
            .ancestors()
            .position(|folder| folder.join(".git").exists())
            .unwrap_or(0);
        for folder in self.cwd.ancestors().take(levels_to_root + 1) {
            if let Some(session) = self.latest_session_in(folder).await? {
                return Ok(session);
            }
        }
        Err(usage(format!(
            "there is no session in {} yet: start one with `agentctl run PROMPT`, or name one \
             from `agentctl session list`",
            self.cwd.display()
        )))
    }

    async fn latest_session_in(&self, folder: &Path) -> Result<Option<Session>> {
        let mut params = SessionList::new().cwd(folder.to_owned());
        loop {
            let page = self.call(&params).await?;
            let latest = page.sessions.into_iter().find(is_top_level);
            if latest.is_some() || page.next_cursor.is_none() {
                return Ok(latest);
            }
            params.cursor = page.next_cursor;
        }
    }

    /// Follows `nextCursor` and returns one result that holds the items of all the pages. This
    /// works on JSON, because every method has its own types for its params and its pages.
    async fn fetch_pages<M: Method>(&self, params: &M) -> Result<Value> {
        let client = self.client().await?;
        let mut joined = client.call_raw(params).await?;
        let mut next_params = serde_json::to_value(params)?;
        let limit = next_params["limit"].as_u64();

        while let Some(cursor) = joined["nextCursor"].as_str() {
            if let Some(limit) = limit {
                let missing = limit.saturating_sub(item_count(&joined));
                if missing == 0 {
                    break;
                }
                next_params["limit"] = missing.into();
            }
            next_params["cursor"] = cursor.into();

            let params: M = serde_json::from_value(next_params.clone())?;
            let page = client.call_raw(&params).await?;
            joined = join_pages(joined, page);
        }
        Ok(joined)
    }
}

/// Returns the length of a page's longest list, which is the list that is being paged.
fn item_count(page: &Value) -> u64 {
    let fields = page
        .as_object()
        .into_iter()
        .flat_map(|object| object.values());
    let longest = fields.filter_map(Value::as_array).map(Vec::len).max();
    longest.unwrap_or(0) as u64
}

/// Returns the later page, with the earlier page's items at the start of each of its lists.
fn join_pages(mut earlier: Value, mut later: Value) -> Value {
    for (name, field) in later.as_object_mut().into_iter().flatten() {
        if let Value::Array(items) = field
            && let Value::Array(earlier_items) = earlier[name].take()
        {
            items.splice(..0, earlier_items);
        }
    }
    later
}

fn parse_result<T: DeserializeOwned>(raw: Value) -> Result<T> {
    serde_json::from_value(raw).context("the daemon's answer was not understood")
}

/// Returns whether a session is neither a subagent nor an attempt at a task or a step.
pub(crate) fn is_top_level(session: &Session) -> bool {
    session.parent_id.is_none() && session.agent.is_none()
}

/// Returns this client's environment, in which the daemon runs commands. Variables that are not
/// Unicode are left out, because JSON cannot carry them.
pub(crate) fn env() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Returns a new idempotency key, which makes a call safe to send again.
pub(crate) fn key() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Returns the only item whose id starts with `prefix`. For the error messages, `noun` says what
/// an item is, and `list_command` is the command that shows the ids.
pub(crate) fn by_prefix<T>(
    noun: &str,
    list_command: &str,
    prefix: &str,
    mut items: Vec<T>,
    id_of: impl Fn(&T) -> &str,
) -> Result<T> {
    items.retain(|item| !prefix.is_empty() && id_of(item).starts_with(prefix));
    if let Some(exact) = items.iter().position(|item| id_of(item) == prefix) {
        return Ok(items.swap_remove(exact));
    }

    match items.len() {
        1 => Ok(items.swap_remove(0)),
        0 => Err(usage(format!(
            "no {noun} has an id that starts with {prefix:?}: see `{list_command}`"
        ))),
        _ => {
            let ids: Vec<&str> = items.iter().take(MAX_AMBIGUOUS_IDS).map(id_of).collect();
            let ids = ids.join(", ");
            Err(usage(format!(
                "more than one {noun} starts with {prefix:?}: {ids}"
            )))
        }
    }
}
