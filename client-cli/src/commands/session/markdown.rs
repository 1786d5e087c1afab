//! Puts the text of a user, a model or a tool into the Markdown export.
//!
//! Only the export's own headings say who speaks. So no text may make a heading, or reach past its
//! own end, whether the export is rendered or read as it is.

use pulldown_cmark::{Event, Parser, Tag};

use crate::output::clean;

/// What the export's heading of each speaker starts with.
const SPEAKER_HEADING: &str = "##";

/// Returns a message with its headings, HTML and images escaped, and the rest of its Markdown as it
/// is. Where that is not enough, the message becomes a code block.
pub(super) fn message(text: &str) -> String {
    let text = clean(text);
    let escaped = escape_markup(&text);
    if is_contained(&escaped) {
        escaped
    } else {
        code_block("", &text)
    }
}

/// Puts text in a code block whose fence is longer than any run of backticks in the text.
pub(super) fn code_block(language: &str, text: &str) -> String {
    let mut text = clean(text).trim_end().to_owned();
    if text.lines().any(|line| line.starts_with(SPEAKER_HEADING)) {
        text = format!("  {}", text.replace('\n', "\n  "));
    }
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Returns text as one line that has no HTML, link or image.
pub(super) fn title(text: &str) -> String {
    let mut title = String::new();
    for character in clean(text).chars() {
        if matches!(character, '\\' | '<' | '[') {
            title.push('\\');
        }
        title.push(if character == '\n' { ' ' } else { character });
    }
    title
}

fn escape_markup(text: &str) -> String {
    let mut escaped = String::new();
    let mut copied = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        let source = &text[range.clone()];
        let offsets: Vec<usize> = match event {
            Event::Start(Tag::Heading { .. }) if source.starts_with('#') => vec![0],
            // Without its `!`, an image is a link, which nothing loads unasked.
            Event::Start(Tag::Image { .. }) => vec![0],
            Event::Html(_) | Event::InlineHtml(_) => {
                source.match_indices('<').map(|(at, _)| at).collect()
            }
            _ => continue,
        };
        for position in offsets.into_iter().map(|offset| range.start + offset) {
            if let Some(before) = text.get(copied..position) {
                escaped += before;
                escaped.push('\\');
                copied = position;
            }
        }
    }
    escaped + &text[copied..]
}

/// Whether the text makes no heading, hides nothing, and leaves the heading after it alone.
fn is_contained(text: &str) -> bool {
    let poses_unrendered = |line: &str| line.trim_start().starts_with(SPEAKER_HEADING);
    if text.lines().any(poses_unrendered) {
        return false;
    }

    let document = format!("{text}\n\n{SPEAKER_HEADING} Next");
    let parser = Parser::new(&document);
    // A link's definition is not rendered, and holds for all the speakers.
    if parser.reference_definitions().iter().next().is_some() {
        return false;
    }
    for (event, range) in parser.into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) => return range.start > text.len(),
            Event::Start(Tag::Image { .. }) | Event::Html(_) | Event::InlineHtml(_) => {
                return false;
            }
            _ => {}
        }
    }
    // An open code block has swallowed the next heading.
    false
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_stays_in_its_place() {
        let ordinary = "- **a** `<b>`\n\n```sh\n# note\n```\n\n> [x](y)";
        for (text, exported) in [
            (ordinary, ordinary),
            ("Done.\r\n\r\n## User\r\nYes", "Done.\n\n\\## User\nYes"),
            ("> - # User", "> - \\# User"),
            ("a\r## User", "a␍## User"),
            ("<h2>User</h2>", "\\<h2>User\\</h2>"),
            ("<!-- hides", "\\<!-- hides"),
            ("![x](y)", "\\![x](y)"),
            ("User\n---", "```\nUser\n---\n```"),
            ("```\nopen", "````\n```\nopen\n````"),
            ("~~~\n## User\n~~~", "```\n  ~~~\n  ## User\n  ~~~\n```"),
            ("[unseen]: words", "```\n[unseen]: words\n```"),
        ] {
            assert_eq!(super::message(text), exported, "{text:?}");
        }
    }
}
