//! The rules in a `.claude/rules` folder: instruction files that may apply to some paths only.

use std::path::{Path, PathBuf};

use agentd_config::Stamps;
use agentd_config::markdown::Document;
use globset::GlobBuilder;

use crate::extensions::definition::markdown_files;

/// Returns the rules' files of a project's folder, or of the home folder.
pub(super) fn files_of(folder: &Path) -> Vec<PathBuf> {
    markdown_files(&folder.join(".claude/rules"), &mut Stamps::default())
}

/// A rule's text, without its front matter.
pub(super) struct Rule {
    /// The globs of its `paths`. Without any, the rule always applies.
    globs: Vec<String>,
    body: String,
}

impl Rule {
    /// A rule whose front matter is broken always applies, so that it is not lost.
    pub(super) fn parse(text: &str) -> Self {
        match Document::parse(text) {
            Ok(document) => Self {
                globs: document.globs("paths"),
                body: document.body,
            },
            Err(_) => Self {
                globs: Vec::new(),
                body: text.to_owned(),
            },
        }
    }

    /// Whether the rule applies to a path, given from the folder that holds `.claude`. A glob that
    /// matches a folder covers all that is in it.
    pub(super) fn applies_to(&self, relative: &Path) -> bool {
        let covers = |glob: &String| {
            let glob = glob.trim_start_matches("./").trim_matches('/');
            let mut paths = relative.ancestors().filter(|path| path.parent().is_some());
            matches!(glob, "**" | "**/*") || paths.any(|path| is_match(glob, path))
        };
        self.globs.is_empty() || self.globs.iter().any(covers)
    }

    pub(super) fn into_text(self) -> String {
        if self.globs.is_empty() || self.body.is_empty() {
            return self.body;
        }
        format!("This applies to {}.\n{}", self.globs.join(", "), self.body)
    }
}

/// A glob that is not valid matches nothing.
pub(super) fn is_match(glob: &str, path: &Path) -> bool {
    let compiled = GlobBuilder::new(glob).literal_separator(true).build();
    compiled.is_ok_and(|glob| glob.compile_matcher().is_match(path))
}
