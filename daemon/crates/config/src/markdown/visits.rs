//! Bounds a search for definitions in folders that link to each other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// How often one search enters the same folder. A few links to it may each give it a name.
const MAX_VISITS: usize = 8;

/// How often a search has entered each folder, by the folder's canonical path.
#[derive(Default)]
pub struct Visits(HashMap<PathBuf, usize>);

impl Visits {
    /// Counts a visit, and tells whether the search is to enter the folder.
    pub fn enter(&mut self, folder: &Path) -> bool {
        let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let count = self.0.entry(real).or_default();
        *count += 1;
        *count <= MAX_VISITS
    }
}
