//! Exports and imports a session as JSON Lines. A file has a header, then each event with its
//! detail after the blobs that the event needs, and then an end line.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use agentd_config::{Config, read_text_within};
use agentd_core::{ApiError, Detail, Entry, blob_name};
use agentd_protocol::history::{Export, SessionImport};
use agentd_protocol::id::SessionId;
use agentd_protocol::session::{NewSession, SessionCreated};
use agentd_protocol::{Event, EventKind, Method};
use agentd_store::{Receipt, Statement, StoreError, StreamId};
use serde::{Deserialize, Serialize};

use crate::session::create::ForkOrigin;
use crate::session::{Creator, SessionSetup, Sessions, folder};

/// The version of the file format.
const VERSION: u32 = 1;
/// A page of an export ends with the event that takes it past this size.
const PAGE_BYTES: usize = 4 << 20;
const MAX_IMPORT_BYTES: u64 = 1 << 30;

/// Exports and imports sessions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Transfer {
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) creator: Creator,
    pub(in crate::session) config: Config,
    /// Held during an import, because all imports share one staging stream.
    pub(in crate::session) import_lock: Arc<tokio::sync::Mutex<()>>,
}

/// One line of a file. This is a stored format: variants and fields are only ever added.
#[derive(Serialize, Deserialize)]
#[serde(
    tag = "line",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum Line {
    /// The header.
    AgentdSession {
        version: u32,
        session_id: SessionId,
        title: String,
    },
    /// An image in base64, or a tool's whole output.
    Blob { text: String },
    Event {
        event: Box<Event>,
        #[serde(default)]
        detail: Box<Detail>,
    },
    /// The last line, by whose count an import knows that the file is whole.
    End { events: u64 },
}

/// A file that was read and found whole.
struct ParsedFile {
    session_id: SessionId,
    title: String,
    event_count: u64,
    /// These write the file's events and blobs into the staging stream.
    statements: Vec<Statement>,
}

impl Transfer {
    /// Returns a page of lines, for the events after the `seq` `after`. The first page starts with
    /// the header, and the last page is the end line.
    pub(crate) async fn export(&self, id: &SessionId, mut after: u64) -> Result<Export, ApiError> {
        let summary = self.sessions.summary(id).await?;
        let secrets = self.secrets_of(&summary.cwd).await;
        let stream = id.into();
        let mut lines = Vec::new();
        if after == 0 {
            let header = Line::AgentdSession {
                version: VERSION,
                session_id: id.clone(),
                title: secrets.redact(&summary.title).into_owned(),
            };
            lines.push(header.to_json()?);
        }
        let entries = self.sessions.store().entries(&stream, after).await?;
        if entries.is_empty() {
            lines.push(Line::End { events: after }.to_json()?);
            return Ok(Export::new(lines));
        }

        // A blob is named by its content, so one that loses a secret gets another name.
        let mut exported_names: HashMap<String, String> = HashMap::new();
        for entry in entries {
            after = entry.seq;
            let mut names: Vec<String> = entry.detail.blobs().map(str::to_owned).collect();
            let line = Line::Event {
                event: entry.event().seq(entry.seq).into(),
                detail: entry.detail.into(),
            };
            let mut line = crate::secrets::redacted(line, &secrets)?.to_json()?;
            for name in crate::tools::excerpt::stored_names(&line) {
                // Any text can look like an excerpt, so the name may stand for nothing.
                if self.sessions.store().blob(&stream, name).await?.is_some() {
                    names.push(name.to_owned());
                }
            }
            for name in names {
                if !exported_names.contains_key(&name) {
                    let mut text = self.blob_text(&stream, &name).await?;
                    secrets.redact_in(&mut text);
                    exported_names.insert(name.clone(), blob_name(text.as_bytes()));
                    lines.push(Line::Blob { text }.to_json()?);
                }
                line = line.replace(&name, &exported_names[&name]);
            }
            lines.push(line);
            if lines.iter().map(String::len).sum::<usize>() > PAGE_BYTES {
                break;
            }
        }
        Ok(Export::new(lines).next_cursor(after.to_string()))
    }

    /// The secrets that an export must lack, with those that the project of `cwd` has now.
    pub(crate) async fn secrets_of(&self, cwd: &Path) -> agentd_policy::Secrets {
        let config = self.config.project(cwd).await;
        crate::secrets::learn(&config, None).await.with_evident()
    }

    /// Creates a session from an exported file. The events are staged in the store, and the new
    /// session is a fork of them, so no mode, rule or open call in the file has any effect.
    pub(crate) async fn import(&self, params: SessionImport) -> Result<NewSession, ApiError> {
        let key = params.idempotency_key.clone();
        let carry_out = |receipt| self.import_once(params, receipt);
        self.sessions
            .store()
            .once(SessionImport::NAME, key.as_deref(), carry_out)
            .await
    }

    async fn import_once(
        &self,
        params: SessionImport,
        receipt: Receipt,
    ) -> Result<NewSession, ApiError> {
        let store = self.sessions.store();
        let cwd = folder(&params.cwd).await?;
        let mode = self.config.project(&cwd).await.settings.permissions.mode;

        let _importing = self.import_lock.lock().await;
        let path = params.path.clone();
        let parsed = agentd_exec::blocking(move || parse_file(&path)).await?;
        let file = parsed.map_err(|why| {
            ApiError::invalid(format!("cannot import {}: {why}", params.path.display()))
        })?;
        // An earlier import may have crashed and left its events in the staging stream.
        let mut staging = Statement::delete_stream(&staging_stream());
        staging.extend(file.statements);
        store.write(staging).await?;

        let id = SessionId::generate();
        let result = NewSession::new(&id);
        let mut statements = Statement::delete_stream(&staging_stream());
        statements.extend(receipt.statement(&(&id).into(), &result)?);
        let origin = ForkOrigin {
            session: file.session_id,
            stream: staging_stream(),
            through: file.event_count,
            worktree: None,
            keeps_skills: false,
        };
        let setup = SessionSetup {
            fork_of: Some(origin),
            statements,
            ..SessionSetup::new(id)
        };
        let created = SessionCreated::new(cwd, mode).title(file.title);
        self.creator.create(created, setup).await?;
        Ok(result)
    }

    async fn blob_text(&self, stream: &StreamId, name: &str) -> Result<String, StoreError> {
        let Some(blob) = self.sessions.store().blob(stream, name).await? else {
            return Err(StoreError::Damaged(format!("blob {name} is missing")));
        };
        Ok(String::from_utf8_lossy(&blob).into_owned())
    }
}

impl Line {
    fn to_json(&self) -> Result<String, ApiError> {
        serde_json::to_string(self).map_err(ApiError::failed)
    }
}

/// The stream that holds an import's events until the new session has copied them.
fn staging_stream() -> StreamId {
    StreamId::of_kind("import", "staged")
}

/// Reads an exported file, or says what is wrong with it. This blocks.
fn parse_file(path: &Path) -> Result<ParsedFile, String> {
    let metadata = path.metadata().map_err(|error| error.to_string())?;
    if !path.is_absolute() || !metadata.is_file() || metadata.len() > MAX_IMPORT_BYTES {
        return Err("give the absolute path of a regular file of at most 1 GiB".into());
    }
    let text = read_text_within(path, MAX_IMPORT_BYTES).map_err(|error| error.to_string())?;
    let numbered = text.lines().zip(1..);
    let mut lines = numbered.filter(|(line, _)| !line.trim().is_empty());
    let mut file = parse_header(lines.next().map_or("", |(line, _)| line))?;

    let stream = staging_stream();
    let mut blobs = HashSet::new();
    for (line, number) in lines {
        let at_line = |why: &dyn Display| format!("line {number}: {why}");
        let next_seq = file.event_count + 1;
        match serde_json::from_str(line).map_err(|error| at_line(&error))? {
            Line::Blob { text } => {
                blobs.insert(blob_name(text.as_bytes()));
                let save = Statement::save_blob(&stream, text.into_bytes());
                file.statements.extend(save);
            }
            Line::Event { event, .. } if event.kind == EventKind::Unknown => {
                return Err(at_line(&"a newer agentd wrote this event"));
            }
            Line::Event { event, detail } if event.seq == Some(next_seq) => {
                // A blob's name is the hash of its content.
                if let Some(name) = detail.blobs().find(|name| !blobs.contains(*name)) {
                    return Err(at_line(&format!("blob {name} is missing or was changed")));
                }
                let entry = Entry {
                    seq: next_seq,
                    at: event.at,
                    turn: event.turn_id,
                    kind: event.kind,
                    detail: *detail,
                };
                let stage = Statement::stage(&stream, &entry).map_err(|error| at_line(&error))?;
                file.statements.push(stage);
                file.event_count = next_seq;
            }
            Line::End { events } if events == file.event_count => return Ok(file),
            _ => return Err(at_line(&format!("expected event {next_seq}"))),
        }
    }
    Err(format!(
        "it is cut short after event {}; export it again",
        file.event_count
    ))
}

/// Reads a file's first line, and returns the file with no events yet.
fn parse_header(line: &str) -> Result<ParsedFile, String> {
    let Ok(Line::AgentdSession {
        version,
        session_id,
        title,
    }) = serde_json::from_str(line)
    else {
        return Err("it is not what `agentctl session export --format jsonl` writes".into());
    };
    if version > VERSION {
        return Err("a newer agentd wrote it; upgrade to read it".into());
    }
    Ok(ParsedFile {
        session_id,
        title,
        event_count: 0,
        statements: Vec::new(),
    })
}
