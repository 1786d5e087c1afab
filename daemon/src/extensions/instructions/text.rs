//! Reads what the text of an instruction file holds besides prose: imports and comments.

/// The longest path that is read after an `@`.
const MAX_MENTION_BYTES: usize = 1024;

/// Removes the HTML comments that have lines of their own, outside code. They are notes for people.
pub(super) fn without_comments(text: &str) -> String {
    let mut kept = String::new();
    let mut blocks = CodeBlocks::default();
    let mut rest = text;
    while let Some(line) = rest.split_inclusive('\n').next() {
        if blocks.is_prose(line) && line.starts_with("<!--") {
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
    let mut blocks = CodeBlocks::default();
    for line in text.lines() {
        if blocks.is_prose(line) {
            // Every second piece between backticks is inline code.
            for prose in line.split('`').step_by(2) {
                let signs = prose.match_indices('@');
                paths.extend(signs.filter_map(|(index, _)| mention_at(prose, index)));
            }
        }
    }
    paths
}

/// Follows the fenced code blocks of a text, whose lines it is given in order.
#[derive(Default)]
struct CodeBlocks<'a> {
    /// The backticks or tildes that opened the present block. Fewer of them do not close it.
    open_fence: Option<&'a str>,
}

impl<'a> CodeBlocks<'a> {
    fn is_prose(&mut self, line: &'a str) -> bool {
        let line = line.trim();
        let info = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
        let fence = &line[..line.len() - info.len()];
        match self.open_fence {
            Some(open) if fence.starts_with(open) && info.is_empty() => self.open_fence = None,
            Some(_) => {}
            None if fence.len() >= 3 && !info.contains('`') => self.open_fence = Some(fence),
            None => return true,
        }
        false
    }
}

/// Returns the path after the `@` at `index`, unless the `@` is inside a word such as an address.
fn mention_at(prose: &str, index: usize) -> Option<&str> {
    let previous = prose[..index].chars().next_back();
    if previous.is_some_and(|previous| !previous.is_whitespace() && !"([*".contains(previous)) {
        return None;
    }

    // A line such as `(@(@(@…` would otherwise be read to its end for each sign.
    let rest = &prose[index + "@".len()..];
    let rest = &rest[..rest.floor_char_boundary(MAX_MENTION_BYTES)];
    let path = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => {
            let word = rest.split(char::is_whitespace).next()?;
            // The path may be the text of a link, or be in bold.
            let word = word.split("](").next()?;
            word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*'])
        }
    };
    (!path.is_empty()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::{mentions, without_comments};

    #[test]
    fn comments_in_code_blocks_stay() {
        for code in [
            "~~~\n<!-- a -->\n~~~\n",
            "````md\n```html\n<!-- a -->\n```\n````\n",
        ] {
            assert_eq!(without_comments(&format!("{code}<!-- b -->\n")), code);
        }
    }

    #[test]
    fn mentions_are_words_that_start_with_an_at_sign_outside_code() {
        for (text, expected) in [
            ("see @docs/a.md, and (@b.md).", &["docs/a.md", "b.md"][..]),
            ("@\"my notes.md\" too", &["my notes.md"]),
            ("**@a.md**: [@b.md](b.md)", &["a.md", "b.md"]),
            ("```x``` @a\n~~~\n@fenced\n~~~\n@b", &["a", "b"]),
            ("mail a@example.org or @ noon", &[]),
            ("`@code` and\n```\n@fenced\n```\n@after", &["after"]),
        ] {
            assert_eq!(mentions(text), expected, "{text}");
        }
    }
}
