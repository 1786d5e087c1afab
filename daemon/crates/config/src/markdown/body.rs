//! Finds the shell commands in the body of a skill or a Markdown command.
//!
//! A command is ``!`…` `` at the start of a word, or a block fenced with `` ```! ``. Inside any
//! other fenced block, such text is only an example.

use std::ops::Range;

/// A piece of a body.
#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Prose(&'a str),
    Command(&'a str),
}

/// A command, and where it is in the body.
pub(super) struct Command<'a> {
    /// What the shell runs.
    pub(super) text: &'a str,
    /// The bytes of the command with its backticks or fences.
    span: Range<usize>,
    /// The bytes of the lines that hold the command, without a block's closing fence.
    lines: Range<usize>,
}

/// A fenced block whose closing fence has not been seen yet.
struct OpenBlock<'a> {
    fence: &'a str,
    is_command: bool,
    /// The bytes of the line with the opening fence.
    first_line: Range<usize>,
}

/// Splits a body into prose and commands, in order.
pub fn parts(body: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut prose_start = 0;
    for command in commands(body) {
        parts.push(Part::Prose(&body[prose_start..command.span.start]));
        parts.push(Part::Command(command.text));
        prose_start = command.span.end;
    }
    parts.push(Part::Prose(&body[prose_start..]));
    parts
}

/// Returns each line that holds a command or a part of one.
pub(super) fn command_lines(body: &str) -> impl Iterator<Item = &str> {
    let mut commands = commands(body);
    commands.dedup_by_key(|command| command.lines.start);
    commands
        .into_iter()
        .flat_map(|command| body[command.lines].lines())
}

pub(super) fn commands(body: &str) -> Vec<Command<'_>> {
    let mut commands = Vec::new();
    let mut open_block: Option<OpenBlock> = None;
    let mut line_end = 0;
    for line in body.split_inclusive('\n') {
        let line_start = line_end;
        line_end += line.len();
        let (fence, info) = split_fence(line.trim());

        match &open_block {
            Some(block) if fence.starts_with(block.fence) && info.is_empty() => {
                if block.is_command {
                    commands.push(Command {
                        text: body[block.first_line.end..line_start].trim(),
                        span: block.first_line.start..line_start + line.trim_end().len(),
                        lines: block.first_line.start..line_start,
                    });
                }
                open_block = None;
            }
            Some(_) => {}
            None if fence.len() >= 3 && !info.contains('`') => {
                open_block = Some(OpenBlock {
                    fence,
                    is_command: line.trim() == "```!",
                    first_line: line_start..line_end,
                });
            }
            None => commands.extend(inline_commands(line, line_start)),
        }
    }
    commands
}

/// Splits a line into the backticks or tildes with which it starts, and the rest.
fn split_fence(line: &str) -> (&str, &str) {
    let mark = if line.starts_with('~') { '~' } else { '`' };
    let info = line.trim_start_matches(mark);
    line.split_at(line.len() - info.len())
}

/// Returns the ``!`…` `` commands of a line that starts at the byte `line_start` of the body.
fn inline_commands(line: &str, line_start: usize) -> Vec<Command<'_>> {
    const OPENER: &str = "!`";

    let mut commands = Vec::new();
    let mut cursor = 0;
    // How many backticks the line has before the byte `counted`.
    let mut backticks = 0;
    let mut counted = 0;
    while let Some(offset) = line[cursor..].find(OPENER) {
        let start = cursor + offset;
        backticks += line[counted..start].matches('`').count();
        counted = start;
        let is_in_code_span = backticks % 2 == 1;
        cursor = start + OPENER.len();

        let before = &line[..start];
        let starts_word = before.chars().next_back().is_none_or(char::is_whitespace);
        if let Some((text, _)) = line[cursor..].split_once('`')
            && !text.is_empty()
            && starts_word
            && !is_in_code_span
        {
            cursor += text.len() + "`".len();
            commands.push(Command {
                text: text.trim(),
                span: line_start + start..line_start + cursor,
                lines: line_start..line_start + line.len(),
            });
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn examples_of_commands_are_not_commands() {
        for (body, expected) in [
            ("!`a` and !`b c`\n- d: !`e`", vec!["a", "b c", "e"]),
            ("```!\na\nb\n```\n!`c`", vec!["a\nb", "c"]),
            ("Use `!` or `x !` then `y`, wow!`z`, !`` and !`open", vec![]),
            (
                "````md\n```\n!`a`\n```\n!`b`\n````\n~~~\n!`c`\n~~~\n!`d`",
                vec!["d"],
            ),
            ("```!\nnever closed", vec![]),
        ] {
            let found: Vec<_> = commands(body).iter().map(|command| command.text).collect();
            assert_eq!(found, expected, "{body}");
        }
    }

    #[test]
    fn the_prose_is_what_lies_between_the_commands() {
        let expected = [
            Part::Prose("A "),
            Part::Command("b"),
            Part::Prose(".\n"),
            Part::Command("c"),
            Part::Prose("\nD"),
        ];
        assert_eq!(parts("A !`b`.\n```!\nc\n```\nD"), expected);
    }
}
