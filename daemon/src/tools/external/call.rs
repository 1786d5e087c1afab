//! Describes an agent's tool call in agentd's own terms, and records its result.

use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1 as acp;
use agentd_core::{OpenCall, Stage, ToolCall};
use agentd_policy::{Access, Command, Origin, tidy};
use agentd_protocol::id::CallId;
use agentd_protocol::session::PermissionMode;
use agentd_protocol::tool::{CallLabel, Change, Connection, ToolKind};
use agentd_store::StoreError;
use agentd_text::headline;
use agentd_workspace::diff;
use serde_json::{Value, json};

use crate::external_agents::{CallReport, ExternalAgent, redact};
use crate::tools::{Output, Scope, record};

const MAX_NAME_BYTES: usize = 80;
const MAX_TITLE_BYTES: usize = 200;
/// A tool's own input is stored as it is only up to this size and this many nested values.
const MAX_INPUT_BYTES: usize = 64 << 10;
const MAX_INPUT_BRACKETS: usize = 64;

/// One call of an agent's. Only `accesses` may hold a secret.
#[derive(Clone)]
pub(crate) struct ExternalCall {
    pub(crate) id: CallId,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) label: CallLabel,
    pub(super) kind: ToolKind,
    pub(super) origin: Origin,
    pub(super) accesses: Vec<Access>,
    /// The title of its approval.
    pub(super) question: String,
    pub(super) preview: String,
    changes: Vec<Change>,
}

impl ExternalCall {
    pub(crate) fn new(
        id: &CallId,
        report: &CallReport,
        agent: &ExternalAgent,
        scope: &Scope,
    ) -> Self {
        let cwd = scope.policy.view().seen(&scope.cwd).into_owned();
        let paths = report.paths();
        let paths: Vec<PathBuf> = paths.iter().map(|it| tidy(&cwd.join(it))).collect();
        let title = headline(&redact(&report.call.title), MAX_TITLE_BYTES);
        let mut call = Self {
            id: id.clone(),
            name: String::new(),
            arguments: storable(report.input()),
            label: CallLabel::new(),
            kind: kind_of(report.call.kind),
            origin: Origin::BuiltIn,
            accesses: Vec::new(),
            question: title.clone(),
            preview: String::new(),
            changes: Vec::new(),
        };
        let url = report.input()["url"]
            .as_str()
            .and_then(|it| url::Url::parse(it).ok());
        let host = url.as_ref().and_then(url::Url::host_str);
        match call.kind {
            ToolKind::Execute => call.describe_command(report, &cwd),
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move if !paths.is_empty() => {
                call.describe_change(report, &paths, &cwd);
            }
            ToolKind::Read | ToolKind::Search if !paths.is_empty() => {
                call.describe_read(&paths, &cwd)
            }
            ToolKind::Fetch if let Some(host) = host => {
                "web_fetch".clone_into(&mut call.name);
                call.accesses.push(Access::Host(host.to_owned()));
            }
            ToolKind::Fetch => {
                "web_search".clone_into(&mut call.name);
                call.accesses.push(Access::WebSearch);
            }
            _ => call.describe_other(report, agent, scope),
        }

        if call.label.title.is_empty() {
            call.label.title = if title.is_empty() {
                call.name.clone()
            } else {
                title
            };
        }
        call.label.kind = Some(call.kind);
        call
    }

    fn describe_command(&mut self, report: &CallReport, cwd: &Path) {
        let text = report.command();
        let input = report.input();
        let folder = input["workdir"].as_str().or(input["cwd"].as_str());
        let folder = tidy(&cwd.join(folder.unwrap_or_default()));
        self.preview = redact(&text);
        self.question = format!("Run {}", headline(&self.preview, MAX_TITLE_BYTES / 2));
        self.name_as("bash", self.preview.clone());
        self.arguments = json!({"command": self.preview});
        self.accesses = vec![Access::Command(Command::new(text, &folder))];
    }

    fn describe_change(&mut self, report: &CallReport, paths: &[PathBuf], cwd: &Path) {
        let first = shown(&paths[0], cwd);
        let mut edits = Vec::new();
        let mut content = None;
        for change in report.diffs() {
            let old = change.old_text.as_deref().map(redact);
            let new = redact(&change.new_text);
            let path = shown(&tidy(&cwd.join(&change.path)), cwd);
            let after = Some(new.as_bytes()).filter(|_| self.kind != ToolKind::Delete);
            let before = old.as_deref().map(str::as_bytes);
            self.changes
                .push(diff::between(path.clone(), before, after));
            match old.filter(|old| !old.is_empty()) {
                _ if path != first => {}
                Some(old) => edits.push(json!({"old": old, "new": new})),
                None => content = Some(new),
            }
        }
        self.preview = self.changes.iter().map(|it| it.diff.as_str()).collect();

        let names: Vec<String> = paths
            .iter()
            .map(|it| shown(it, cwd).display().to_string())
            .collect();
        let names = names.join(", ");
        let verb = match self.kind {
            ToolKind::Delete => "Delete",
            ToolKind::Move => "Move",
            _ => "Edit",
        };
        self.question = headline(&format!("{verb} {names}"), MAX_TITLE_BYTES);
        if let Some(content) = content {
            self.name_as("write_file", names);
            self.arguments = json!({"path": first, "content": content});
        } else {
            self.name_as("edit_file", names);
            self.arguments = json!({"path": first, "edits": edits});
        }
        self.label.path = Some(first).filter(|_| paths.len() == 1);
        self.accesses = paths.iter().cloned().map(Access::Write).collect();
    }

    fn describe_read(&mut self, paths: &[PathBuf], cwd: &Path) {
        let first = shown(&paths[0], cwd);
        self.arguments["path"] = json!(first);
        if self.kind == ToolKind::Read {
            self.name_as("read_file", first.display().to_string());
            self.label.path = Some(first);
        } else {
            "grep".clone_into(&mut self.name);
        }
        self.accesses = paths.iter().cloned().map(Access::Read).collect();
    }

    /// Nothing tells what such a call touches, so rules know it as the tool of an MCP server. In auto
    /// mode it is left to the sandbox.
    fn describe_other(&mut self, report: &CallReport, agent: &ExternalAgent, scope: &Scope) {
        let own_name = report
            .call
            .name
            .clone()
            .unwrap_or_else(|| self.kind.to_string());
        let mut own_name = headline(&own_name, MAX_NAME_BYTES);
        own_name.retain(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let of_server = own_name
            .strip_prefix("mcp__")
            .and_then(|it| it.split_once("__"));
        let (server, tool) = of_server.unwrap_or((&agent.name, &own_name));
        self.name = format!("mcp__{server}__{tool}");
        let is_harmless = matches!(
            self.kind,
            ToolKind::Read | ToolKind::Search | ToolKind::Think
        );
        self.origin = Origin::Mcp {
            server: server.to_owned(),
            tool: tool.to_owned(),
            plugin: None,
            trusted: is_harmless || scope.policy.mode() == PermissionMode::Auto,
        };
    }

    fn name_as(&mut self, tool: &str, subject: String) {
        tool.clone_into(&mut self.name);
        self.label.title = headline(&format!("{tool} {subject}"), MAX_TITLE_BYTES);
        self.label.subject = subject;
    }

    pub(super) fn at(&self, stage: Stage) -> OpenCall {
        let call = ToolCall {
            id: self.id.clone(),
            name: self.name.clone(),
            arguments: self.arguments.clone(),
            fault: None,
        };
        OpenCall {
            call,
            direct: None,
            stage,
        }
    }

    /// Records the result that the agent has reported. `logins` are the files of its login.
    pub(crate) async fn finish(
        self,
        report: &CallReport,
        connections: Vec<Connection>,
        logins: &[PathBuf],
        scope: &Scope,
    ) -> Result<(), StoreError> {
        let open = self.at(Stage::Fresh);
        let failed = report.has_failed();
        let text = if self.names_any(logins) {
            "[not recorded, because the call names the agent's login]".to_owned()
        } else {
            redact(&report.output())
        };
        let output = Output {
            failed,
            exit_code: report.exit_code(),
            changes: if failed { Vec::new() } else { self.changes },
            connections,
            ..Output::text(text)
        };
        // The ending names no files, so that the daemon does not read them for their secrets.
        record::finish(&open, output.into(), scope).await
    }

    fn names_any(&self, files: &[PathBuf]) -> bool {
        // A project may have a file of the same name, but hardly in a folder of the same name too.
        let ending = |file: &PathBuf| {
            let folder = Path::new(file.parent()?.file_name()?);
            Some(folder.join(file.file_name()?).display().to_string())
        };
        let is_named = |ending: String| self.label.subject.contains(&ending);
        files.iter().filter_map(ending).any(is_named)
    }
}

/// A path as events have it: relative to the session's folder if it lies inside.
fn shown(path: &Path, cwd: &Path) -> PathBuf {
    let path = path.strip_prefix(cwd).unwrap_or(path);
    path.to_string_lossy().into_owned().into()
}

/// A tool's input as an object that holds no secret and fits in the log.
fn storable(input: &Value) -> Value {
    if input.is_null() {
        return json!({});
    }
    let text = redact(&input.to_string());
    let fits =
        text.len() <= MAX_INPUT_BYTES && text.matches(['{', '[']).count() <= MAX_INPUT_BRACKETS;
    match serde_json::from_str(&text) {
        Ok(Value::Object(fields)) if fits => fields.into(),
        _ => json!({"input": agentd_text::ends(&text, MAX_INPUT_BYTES)}),
    }
}

fn kind_of(kind: acp::ToolKind) -> ToolKind {
    match kind {
        acp::ToolKind::Read => ToolKind::Read,
        acp::ToolKind::Edit => ToolKind::Edit,
        acp::ToolKind::Delete => ToolKind::Delete,
        acp::ToolKind::Move => ToolKind::Move,
        acp::ToolKind::Search => ToolKind::Search,
        acp::ToolKind::Execute => ToolKind::Execute,
        acp::ToolKind::Think => ToolKind::Think,
        acp::ToolKind::Fetch => ToolKind::Fetch,
        _ => ToolKind::Other,
    }
}
