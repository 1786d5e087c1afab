//! The title, the kind and the subject of a call.

use agentd_policy::Secrets;
use agentd_protocol::tool::{CallLabel, ToolKind};
use agentd_text::head;
use serde_json::Value;

use crate::tools::{Registry, find_tools};

/// The size limit of a title, with its ellipsis.
const MAX_TITLE_BYTES: usize = 200;
/// The arguments that say most about a call to an unknown tool, in order of preference.
const TELLING_ARGUMENTS: [&str; 9] = [
    "command", "pattern", "query", "path", "url", "question", "task", "title", "name",
];

/// What the title of a tool's call names.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// The tool's name says it all.
    None,
    /// The argument with this name.
    Argument(&'static str),
    /// The argument with this name, which is the one file that the call reads or edits.
    File(&'static str),
    /// What this function makes of the arguments.
    Derived(fn(&Value) -> String),
    /// The most telling argument, or else all of them.
    Arguments,
}

pub(super) struct Labeller<'a> {
    pub(super) registry: &'a Registry,
    pub(super) secrets: &'a Secrets,
}

impl Labeller<'_> {
    /// Fills in a label. What is stored in it already, as for another vendor's agent, is kept.
    pub(super) fn complete(&self, label: &mut CallLabel, name: &str, arguments: &Value) {
        let held = find_tools::held_call(name, arguments);
        let (name, arguments) = match &held {
            Some(call) => (call.name.as_str(), &call.arguments),
            None => (name, arguments),
        };

        let (kind, subject) = self.declared(name);
        label.kind.get_or_insert(kind);
        if let Subject::File(key) = subject
            && let Some(path) = arguments[key].as_str()
        {
            label.path = Some(self.secrets.redact(path).as_ref().into());
        }
        if label.subject.is_empty() {
            label.subject = subject.of(arguments);
        }

        // A secret that has been cut or folded is no longer recognised, so redaction comes first.
        self.secrets.redact_in(&mut label.subject);
        label.title = if label.title.is_empty() {
            one_line(&format!("{} {}", self.secrets.redact(name), label.subject))
        } else {
            one_line(&self.secrets.redact(&label.title))
        };
    }

    /// What the tool of this name says about its calls. Only built-in tools say anything.
    pub(super) fn declared(&self, name: &str) -> (ToolKind, Subject) {
        match self.registry.built_in(name) {
            Some(entry) => (entry.tool.spec().kind, entry.tool.spec().subject),
            None => (ToolKind::Other, Subject::Arguments),
        }
    }
}

impl Subject {
    /// The arguments have passed no schema, so they may be anything.
    fn of(self, arguments: &Value) -> String {
        let text = |key: &str| Some(arguments[key].as_str()?.trim().to_owned());
        let named = match self {
            Self::None => return String::new(),
            Self::Derived(derive) => return derive(arguments),
            Self::Argument(key) | Self::File(key) => text(key),
            Self::Arguments => None,
        };
        let all = || {
            let all = arguments.as_object()?;
            (!all.is_empty()).then(|| arguments.to_string())
        };
        named
            .or_else(|| TELLING_ARGUMENTS.into_iter().find_map(text))
            .or_else(all)
            .unwrap_or_default()
    }
}

/// Joins the lines of a text, and cuts the result to the size of a title.
fn one_line(text: &str) -> String {
    let mut title = String::new();
    for line in text.split(['\n', '\r']).map(str::trim) {
        if !title.is_empty() && !line.is_empty() {
            title.push(' ');
        }
        title += line;
        if title.len() > MAX_TITLE_BYTES {
            return format!("{}…", head(&title, MAX_TITLE_BYTES - '…'.len_utf8()));
        }
    }
    title
}
