//! Reads what the text of an instruction file holds besides prose: imports and comments.

/// The longest path that is read after an `@`.
const MAX_MENTION_BYTES: usize = 1024;

/// Removes the HTML comments that have lines of their own, outside code. They are notes for people.
pub(super) fn without_comments(text: &str) -> String {
    let mut kept = String::new();
    let mut in_code_block = false;
    let mut rest = text;
    while let Some(line) = rest.split_inclusive('\n').next() {
        if line.trim_start().starts_with("```") {
            in_code_block = !in_code_block;
        } else if !in_code_block && line.starts_with("<!--") {
            // A comment that is never closed must not swallow the instructions after it.
            let Some((_comment, after)) = rest.split_once("-->") else {
                return kept + rest;
            };
            rest = after.strip_prefix('\n').unwrap_or(after);
            continue;
        }
        kept += line;
        rest = &rest[line.len()..];
    }
    kept
}

/// Returns the paths that a text names as `@path` or `@"a path"`, outside code.
pub(crate) fn mentions(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    let mut in_code_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            in_code_block = !in_code_block;
        } else if !in_code_block {
            // Every second piece between backticks is inline code.
            for prose in line.split('`').step_by(2) {
                let signs = prose.match_indices('@');
                paths.extend(signs.filter_map(|(index, _)| mention_at(prose, index)));
            }
        }
    }
    paths
}

/// Returns the path after the `@` at `index`, unless the `@` is inside a word such as an address.
fn mention_at(prose: &str, index: usize) -> Option<&str> {
    let previous = prose[..index].chars().next_back();
    if previous.is_some_and(|previous| !previous.is_whitespace() && previous != '(') {
        return None;
    }

    // A line such as `(@(@(@…` would otherwise be read to its end for each sign.
    let rest = &prose[index + "@".len()..];
    let rest = &rest[..rest.floor_char_boundary(MAX_MENTION_BYTES)];
    let path = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => {
            let word = rest.split(char::is_whitespace).next()?;
            word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])
        }
    };
    (!path.is_empty()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn mentions_are_words_that_start_with_an_at_sign_outside_code() {
        for (text, expected) in [
            ("see @docs/a.md, and (@b.md).", &["docs/a.md", "b.md"][..]),
            ("@\"my notes.md\" too", &["my notes.md"]),
            ("mail a@example.org or @ noon", &[]),
            ("`@code` and\n```\n@fenced\n```\n@after", &["after"]),
        ] {
            assert_eq!(mentions(text), expected, "{text}");
        }
    }
}
