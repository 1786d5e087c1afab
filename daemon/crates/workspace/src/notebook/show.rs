//! Turns a cell's JSON into what a reader wants of it: its source, and its outputs as text.

use agentd_exec::without_escapes;
use serde_json::Value;

use super::joined;

/// The forms of an output that are text, with the most readable first.
const TEXT_FORMS: [&str; 4] = ["text/markdown", "text/plain", "text/latex", "text/html"];

pub struct Cell {
    /// `code`, `markdown` or `raw`.
    pub kind: String,
    pub source: String,
    /// All outputs. An image or a widget has a line with its media type.
    pub output: String,
    /// The images among the outputs, in base64.
    pub images: Vec<String>,
}

impl Cell {
    pub(super) fn new(json: &Value) -> Self {
        let mut cell = Self {
            kind: json["cell_type"]
                .as_str()
                .unwrap_or("unreadable")
                .to_owned(),
            source: joined(&json["source"]),
            output: String::new(),
            images: Vec::new(),
        };
        for output in json["outputs"].as_array().into_iter().flatten() {
            cell.add_text(&joined(&output["text"]));
            cell.add_error(output);
            cell.add_data(&output["data"]);
        }
        cell
    }

    fn add_error(&mut self, output: &Value) {
        let Some(name) = output["ename"].as_str() else {
            return;
        };
        let traceback = output["traceback"].as_array();
        match traceback.filter(|lines| !lines.is_empty()) {
            Some(lines) => lines.iter().for_each(|line| self.add_text(&joined(line))),
            None => self.add_text(&format!("{name}: {}", joined(&output["evalue"]))),
        }
    }

    fn add_data(&mut self, data: &Value) {
        if let Some(text) = TEXT_FORMS.iter().find_map(|form| data.get(form)) {
            self.add_text(&joined(text));
        }
        for (form, content) in data.as_object().into_iter().flatten() {
            if !TEXT_FORMS.contains(&form.as_str()) {
                self.add_text(&format!("[{form}]"));
            }
            if matches!(form.as_str(), "image/png" | "image/jpeg" | "image/gif") {
                self.images.push(joined(content).replace(['\r', '\n'], ""));
            }
        }
    }

    fn add_text(&mut self, text: &str) {
        self.output += &without_escapes(text);
        if !self.output.is_empty() && !self.output.ends_with('\n') {
            self.output.push('\n');
        }
    }
}
