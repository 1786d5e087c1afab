//! Replaces, inserts or deletes one cell. New JSON is laid out as the file's own is, and is spliced
//! into the text, so that every other byte stays.

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;
use serde_json::{Map, Serializer, Value, json};

use super::{Notebook, joined};
use crate::edit::{self, Miss};

/// What to do at a cell's number.
pub enum CellEdit<'a> {
    Replace {
        source: &'a str,
        /// `None` keeps the cell's type.
        kind: Option<CellType>,
    },
    /// The new cell gets the number.
    Insert {
        source: &'a str,
        kind: CellType,
    },
    Delete,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CellType {
    Code,
    Markdown,
    Raw,
}

/// Why nothing was changed. The message is for the model.
#[derive(Debug, thiserror::Error)]
pub enum CellError {
    #[error("The notebook has {count} cells, numbered from 1, so {number} is out of range.")]
    NoSuchCell { number: usize, count: usize },
    #[error("The cell is damaged: {0}.")]
    Damaged(#[from] serde_json::Error),
    #[error(transparent)]
    Elision(#[from] Miss),
}

/// A part of the text, and what takes its place.
type Splice = (Range<usize>, String);

impl Notebook<'_> {
    /// Returns the notebook's text after an edit of the cell with this number, counted from 1.
    pub fn edit(&self, number: usize, edit: &CellEdit) -> Result<String, CellError> {
        let count = self.cells.len();
        let last = count + usize::from(matches!(edit, CellEdit::Insert { .. }));
        if !(1..=last).contains(&number) {
            return Err(CellError::NoSuchCell { number, count });
        }

        let index = number - 1;
        let mut splices = match *edit {
            CellEdit::Replace { source, kind } => self.replace(self.cells[index], source, kind)?,
            CellEdit::Insert { source, kind } => vec![self.insert(index, source, kind)?],
            CellEdit::Delete => vec![self.delete(index)],
        };
        splices.sort_by_key(|(range, _)| range.start);
        let mut text = self.text.to_owned();
        for (range, replacement) in splices.into_iter().rev() {
            text.replace_range(range, &replacement);
        }
        Ok(text)
    }

    fn replace(
        &self,
        raw: &RawValue,
        source: &str,
        kind: Option<CellType>,
    ) -> Result<Vec<Splice>, CellError> {
        let mut cell: Map<String, Value> = serde_json::from_str(raw.get())?;
        let old_source = cell.get("source").cloned().unwrap_or_default();
        let source = edit::rewrite(&joined(&old_source), source)?;
        let is_same_source = joined(&old_source) == source;
        let source = match old_source {
            Value::String(_) => source.into(),
            _ => lines(&source),
        };

        let new_kind = kind.filter(|kind| cell.get("cell_type") != Some(&json!(kind)));
        if new_kind.is_some() || !cell.contains_key("source") {
            cell.insert("source".into(), source);
            if let Some(kind) = new_kind {
                set_kind(&mut cell, kind);
            }
            return Ok(vec![self.overwrite(raw, &cell.into())?]);
        }
        if is_same_source {
            return Ok(Vec::new());
        }

        // The outputs are those of the old source, and would pass for results of the new one.
        let changes = [
            ("source", source),
            ("outputs", json!([])),
            ("execution_count", Value::Null),
        ];
        let fields: HashMap<String, &RawValue> = serde_json::from_str(raw.get())?;
        let mut splices = Vec::new();
        for (name, value) in changes {
            if let Some(field) = fields.get(name) {
                splices.push(self.overwrite(field, &value)?);
            }
        }
        Ok(splices)
    }

    fn insert(&self, index: usize, source: &str, kind: CellType) -> serde_json::Result<Splice> {
        let mut cell = Map::new();
        cell.insert("metadata".into(), json!({}));
        cell.insert("source".into(), lines(source));
        if self.has_ids {
            // The id must be the same in the approval's diff and in the write, so it is not random.
            let mut id = crate::hash(format!("{index}{source}{}", self.text).as_bytes());
            id.truncate(8);
            cell.insert("id".into(), id.into());
        }
        set_kind(&mut cell, kind);

        let Some(neighbour) = self.cells.get(index).or(self.cells.last()) else {
            return self.overwrite(self.list, &json!([cell]));
        };
        let Range { start, end } = self.range_of(neighbour);
        let json = self.lay_out(&cell.into(), start)?;
        let gap = &self.text[self.text[..start].trim_end().len()..start];
        Ok(if index < self.cells.len() {
            (start..start, format!("{json},{gap}"))
        } else {
            (end..end, format!(",{gap}{json}"))
        })
    }

    fn delete(&self, index: usize) -> Splice {
        let own = self.range_of(self.cells[index]);
        let range = match self.cells.get(index + 1) {
            Some(next) => own.start..self.range_of(next).start,
            None if index > 0 => self.range_of(self.cells[index - 1]).end..own.end,
            None => return (self.range_of(self.list), "[]".to_owned()),
        };
        (range, String::new())
    }

    fn overwrite(&self, raw: &RawValue, value: &Value) -> serde_json::Result<Splice> {
        let range = self.range_of(raw);
        let json = self.lay_out(value, range.start)?;
        Ok((range, json))
    }

    /// Where a value is in the text, of which it is a slice.
    fn range_of(&self, raw: &RawValue) -> Range<usize> {
        let start = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + raw.get().len()
    }

    /// Writes a value that is to start at the offset `at`, with the file's indentation and line ends.
    fn lay_out(&self, value: &Value, at: usize) -> serde_json::Result<String> {
        let step = self.indentation_at(self.range_of(self.list).start);
        if step.is_empty() {
            return serde_json::to_string(value);
        }
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(step.as_bytes());
        value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;

        let is_crlf = self.text[..at].contains("\r\n");
        let ending = if is_crlf { "\r\n" } else { "\n" };
        let line_break = format!("{ending}{}", self.indentation_at(at));
        Ok(String::from_utf8_lossy(&bytes).replace('\n', &line_break))
    }

    /// The indentation of the line that holds an offset.
    fn indentation_at(&self, offset: usize) -> &str {
        let line = self.text[..offset].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start().len()]
    }
}

fn lines(source: &str) -> Value {
    source.split_inclusive('\n').collect()
}

/// Gives a cell a type, with the fields that the format demands and allows for that type.
fn set_kind(cell: &mut Map<String, Value>, kind: CellType) {
    cell.insert("cell_type".into(), json!(kind));
    if kind == CellType::Code {
        cell.shift_remove("attachments");
        cell.insert("execution_count".into(), Value::Null);
        cell.insert("outputs".into(), json!([]));
    } else {
        cell.shift_remove("execution_count");
        cell.shift_remove("outputs");
    }
    // Jupyter writes them in this order.
    cell.sort_keys();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(source: &str) -> Value {
        json!({
            "cell_type": "code", "execution_count": null, "metadata": {}, "outputs": [],
            "source": lines(source),
        })
    }

    fn markdown(source: &str) -> Value {
        json!({"cell_type": "markdown", "metadata": {}, "source": lines(source)})
    }

    #[test]
    fn an_edited_notebook_is_what_its_own_writer_would_have_saved() {
        let mut ran = code("a");
        ran["execution_count"] = 3.into();
        ran["outputs"] = json!([{"output_type": "stream", "text": ["1\n"]}]);
        let source = "x = \"é\"\n\\";
        let replace = |kind| CellEdit::Replace { source, kind };
        let insert = |kind| CellEdit::Insert { source, kind };
        let text = markdown("b");
        let rows = [
            (
                json!([ran, text]),
                1,
                replace(None),
                json!([code(source), text]),
            ),
            (
                json!([ran, text]),
                2,
                replace(None),
                json!([ran, markdown(source)]),
            ),
            (
                json!([ran]),
                1,
                replace(Some(CellType::Markdown)),
                json!([markdown(source)]),
            ),
            (
                json!([ran]),
                1,
                insert(CellType::Code),
                json!([code(source), ran]),
            ),
            (
                json!([ran]),
                2,
                insert(CellType::Markdown),
                json!([ran, markdown(source)]),
            ),
            (json!([]), 1, insert(CellType::Code), json!([code(source)])),
            (json!([ran, text]), 1, CellEdit::Delete, json!([text])),
            (json!([ran, text]), 2, CellEdit::Delete, json!([ran])),
            (json!([ran]), 1, CellEdit::Delete, json!([])),
        ];
        let writers: [fn(Value) -> String; 3] = [
            |json| json.to_string(),
            |json| format!("{json:#}\n"),
            |json| {
                format!("{json:#}")
                    .replace("  ", "\t")
                    .replace('\n', "\r\n")
            },
        ];
        for (before, number, edit, after) in rows {
            for write in writers {
                let text = write(json!({"cells": before, "nbformat": 4}));
                let edited = Notebook::parse(&text).unwrap().edit(number, &edit).unwrap();
                assert_eq!(edited, write(json!({"cells": after, "nbformat": 4})));
            }
        }
    }
}
