//! Shows a Jupyter notebook as its cells, and changes one cell without rewriting the others. This
//! module is pure, and touches no file.

mod edit;
mod show;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::edit::{CellEdit, CellError, CellType};
pub use self::show::Cell;

/// A notebook's text, with the place of each cell in it.
pub struct Notebook<'a> {
    text: &'a str,
    /// The list of the cells, with its brackets.
    list: &'a RawValue,
    cells: Vec<&'a RawValue>,
    /// Cells have ids since version 4.5 of the format, and must have none before it.
    has_ids: bool,
}

#[derive(Deserialize)]
struct Top<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    #[serde(default)]
    nbformat_minor: u32,
}

impl<'a> Notebook<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        let top: Top = serde_json::from_str(text)?;
        Ok(Self {
            text,
            list: top.cells,
            cells: serde_json::from_str(top.cells.get())?,
            has_ids: top.nbformat_minor >= 5,
        })
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// Returns the cell with this number, counted from 1.
    pub fn cell(&self, number: usize) -> Option<Cell> {
        let raw = self.cells.get(number.checked_sub(1)?)?;
        Some(Cell::new(
            &serde_json::from_str(raw.get()).unwrap_or_default(),
        ))
    }
}

/// A notebook stores a text either whole or as a list of its lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}
