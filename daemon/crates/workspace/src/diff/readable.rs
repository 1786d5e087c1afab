//! Puts the changes of several files into the text that an approval shows. No file goes unnamed.

use agentd_protocol::checkpoint::Diff;

/// Returns a turn's diffs, with a line for each change that has no diff.
pub fn for_approval(diff: &Diff) -> String {
    let mut text = String::new();
    for change in &diff.changes {
        let path = &change.path;
        let has_hunks = change.diff.contains("\n@@ ");
        if !has_hunks && change.added + change.removed > 0 {
            text += &format!(
                "{path:?} is {}, with +{} -{} lines: `agentctl diff --last | less` shows them\n",
                change.kind, change.added, change.removed
            );
        } else if !has_hunks {
            text += &format!("{path:?} is {}, with no lines to show\n", change.kind);
        }
        text += &change.diff;
    }
    for path in &diff.uncovered {
        text += &format!("{path:?} has changed too, and cannot be shown or taken back\n");
    }
    for path in &diff.doubtful {
        text += &format!("{path:?} has changed too, perhaps by someone else, and stays as it is\n");
    }
    for gap in &diff.gaps {
        text += &format!("{gap}\n");
    }
    text
}

/// Replaces the encoded content of each binary file in git's patch by a line that says so.
pub fn without_binary_data(patch: &str) -> String {
    let mut text = String::new();
    let mut is_in_data = false;
    // Each line of a hunk starts with its own mark, so no file's text can pass for these two.
    for line in patch.split_inclusive('\n') {
        if line == "GIT binary patch\n" {
            is_in_data = true;
            text += "This file is binary, so its content is not shown.\n";
        } else if line.starts_with("diff --git ") {
            is_in_data = false;
        }
        if !is_in_data {
            text += line;
        }
    }
    text
}
