//! Parses the patches that OpenAI's models write, which name lines by their text and not by number.
//!
//! ```text
//! *** Begin Patch
//! *** Update File: app.py
//! @@ def main():
//! -    size = 5
//! +    size = 8
//! *** End Patch
//! ```

use std::iter::Peekable;

/// The first line of every patch.
pub const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const ADD: &str = "*** Add File:";
const DELETE: &str = "*** Delete File:";
const UPDATE: &str = "*** Update File:";
const MOVE: &str = "*** Move to:";
const END_OF_FILE: &str = "*** End of File";

/// All that a patch does to one file.
#[derive(Debug, PartialEq)]
pub struct FilePatch {
    pub path: String,
    pub action: Action,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Add(String),
    Delete,
    Update {
        /// The hunks of each `Update File` section. A section applies to the result of the one before.
        sections: Vec<Vec<Hunk>>,
        move_to: Option<String>,
    },
}

/// One change, with the lines round it.
#[derive(Debug, Default, PartialEq)]
pub struct Hunk {
    /// The texts after `@@`: lines that come before the change, such as a class and its method.
    pub(super) anchors: Vec<String>,
    pub(super) lines: Vec<(Mark, String)>,
    pub(super) is_at_end: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Kept,
    Removed,
    Added,
}

/// Why a text is no patch. The message is for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("A patch starts with the line `{BEGIN}`, and ends with the line `{END}`.")]
    Frame,
    #[error("The patch names no file.")]
    Empty,
    #[error("Line {0} of the patch must be `{ADD} PATH`, `{UPDATE} PATH` or `{DELETE} PATH`.")]
    Header(usize),
    #[error("Line {0} of the patch is in a new file, so it must start with `+`.")]
    AddedLine(usize),
    #[error("Line {0} of the patch must start with a space, `-`, `+` or `@@`.")]
    HunkLine(usize),
    #[error("The patch for {0} has no line with `-` or `+`, so it changes nothing.")]
    NoChange(String),
    #[error("The patch has sections for {0} that do not go together. Send one section for it.")]
    Repeated(String),
}

/// Returns the files of a patch in their order, each once.
pub fn parse(text: &str) -> Result<Vec<FilePatch>, Malformed> {
    let all: Vec<&str> = text.trim().lines().collect();
    let body = match all.as_slice() {
        [first, body @ .., last] if first.trim() == BEGIN && last.trim() == END => body,
        _ => return Err(Malformed::Frame),
    };

    let mut files = Vec::new();
    let mut lines = (2..).zip(body.iter().copied()).peekable();
    while let Some((number, line)) = lines.next() {
        if line.trim().is_empty() {
            continue;
        }
        let (path, action) = if let Some(path) = path_after(ADD, line) {
            (path, Action::Add(new_text(&section(&mut lines))?))
        } else if let Some(path) = path_after(DELETE, line) {
            (path, Action::Delete)
        } else if let Some(path) = path_after(UPDATE, line) {
            let update = update(&path, &section(&mut lines))?;
            (path, update)
        } else {
            return Err(Malformed::Header(number));
        };
        add(&mut files, FilePatch { path, action })?;
    }
    if files.is_empty() {
        return Err(Malformed::Empty);
    }
    Ok(files)
}

/// Returns a text that [`parse`] turns into these files.
pub fn render(files: &[FilePatch]) -> String {
    let mut lines = vec![BEGIN.to_owned()];
    for FilePatch { path, action } in files {
        match action {
            Action::Add(text) => {
                lines.push(format!("{ADD} {path}"));
                lines.extend(text.lines().map(|line| format!("+{line}")));
            }
            Action::Delete => lines.push(format!("{DELETE} {path}")),
            Action::Update { sections, move_to } => {
                for (number, hunks) in (1..).zip(sections) {
                    lines.push(format!("{UPDATE} {path}"));
                    if number == sections.len() {
                        lines.extend(move_to.iter().map(|to| format!("{MOVE} {to}")));
                    }
                    lines.extend(hunks.iter().flat_map(Hunk::render));
                }
            }
        }
    }
    lines.push(END.to_owned());
    lines.join("\n")
}

impl Hunk {
    /// Makes the hunk put the lines of `new` in the place of those of `old`.
    pub fn replace(&mut self, old: &str, new: &str) {
        self.lines.clear();
        for (mark, text) in [(Mark::Removed, old), (Mark::Added, new)] {
            if !text.is_empty() {
                let lines = text.split('\n').map(|line| (mark, line.to_owned()));
                self.lines.extend(lines);
            }
        }
    }

    fn render(&self) -> Vec<String> {
        let mut lines = vec!["@@".to_owned()];
        lines.extend(self.anchors.iter().map(|anchor| format!("@@ {anchor}")));
        for (mark, text) in &self.lines {
            let sign = match mark {
                Mark::Kept => ' ',
                Mark::Removed => '-',
                Mark::Added => '+',
            };
            lines.push(format!("{sign}{text}"));
        }
        lines.extend(self.is_at_end.then(|| END_OF_FILE.to_owned()));
        lines
    }

    /// The lines that the hunk expects in the file.
    pub fn before(&self) -> Vec<&str> {
        self.lines_without(Mark::Added)
    }

    /// The lines that the hunk leaves in their place.
    pub fn after(&self) -> Vec<&str> {
        self.lines_without(Mark::Removed)
    }

    fn lines_without(&self, unwanted: Mark) -> Vec<&str> {
        let wanted = self.lines.iter().filter(|(mark, _)| *mark != unwanted);
        wanted.map(|(_, text)| text.as_str()).collect()
    }
}

/// A line of the patch, with its number.
type Numbered<'a> = (usize, &'a str);

fn path_after(marker: &str, line: &str) -> Option<String> {
    let path = line.trim().strip_prefix(marker)?.trim();
    (!path.is_empty()).then(|| path.to_owned())
}

/// Takes the lines up to the next file, without the empty ones that only set it apart.
fn section<'a>(lines: &mut Peekable<impl Iterator<Item = Numbered<'a>>>) -> Vec<Numbered<'a>> {
    let is_header = |line: &str| [ADD, DELETE, UPDATE].iter().any(|it| line.starts_with(it));
    let mut section = Vec::new();
    while let Some(line) = lines.next_if(|(_, line)| !is_header(line)) {
        section.push(line);
    }
    while section.last().is_some_and(|(_, line)| line.is_empty()) {
        section.pop();
    }
    section
}

fn new_text(section: &[Numbered]) -> Result<String, Malformed> {
    let mut text = String::new();
    for &(number, line) in section {
        match line.strip_prefix('+') {
            Some(line) => text += line,
            None if line.is_empty() => {}
            None if line.trim() == END_OF_FILE => continue,
            None => return Err(Malformed::AddedLine(number)),
        }
        text.push('\n');
    }
    Ok(text)
}

fn update(path: &str, section: &[Numbered]) -> Result<Action, Malformed> {
    let move_to = section.first().and_then(|(_, line)| path_after(MOVE, line));
    let mut hunks = Vec::new();
    let mut hunk = Hunk::default();
    for &(number, line) in &section[usize::from(move_to.is_some())..] {
        if let Some(header) = line.strip_prefix("@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }
            hunk.anchors.extend(anchor(header));
            continue;
        }
        let mark = match line.chars().next() {
            // Editors and models drop the space of an empty line.
            None if hunk.lines.is_empty() => continue,
            None | Some(' ') => Mark::Kept,
            Some('-') => Mark::Removed,
            Some('+') => Mark::Added,
            _ if line.trim_end() == END_OF_FILE => {
                hunk.is_at_end = true;
                continue;
            }
            _ if line.starts_with(r"\ No newline") => continue,
            _ => return Err(Malformed::HunkLine(number)),
        };
        let text = line.get(1..).unwrap_or_default();
        hunk.lines.push((mark, text.to_owned()));
    }
    hunks.push(hunk);
    hunks.retain(|hunk| !hunk.lines.is_empty());

    if move_to.is_none() && hunks.iter().all(|hunk| hunk.before() == hunk.after()) {
        return Err(Malformed::NoChange(path.to_owned()));
    }
    Ok(Action::Update {
        sections: vec![hunks],
        move_to,
    })
}

/// The text after `@@`. The line numbers of a unified diff are dropped, as models get them wrong.
fn anchor(header: &str) -> Option<String> {
    let is_range = |it: char| it.is_ascii_digit() || " +-,".contains(it);
    let text = match header.split_once("@@") {
        Some((ranges, rest)) if ranges.chars().all(is_range) => rest,
        Some((text, rest)) if rest.trim().is_empty() => text,
        _ => header,
    };
    let text = text.strip_prefix(' ').unwrap_or(text).trim_end();
    (!text.is_empty()).then(|| text.to_owned())
}

/// Adds a section to the files, or joins it to an earlier one for the same path.
fn add(files: &mut Vec<FilePatch>, next: FilePatch) -> Result<(), Malformed> {
    let Some(earlier) = files.iter_mut().find(|file| file.path == next.path) else {
        files.push(next);
        return Ok(());
    };
    match (&mut earlier.action, next.action) {
        // This is how models replace all of a file.
        (action @ Action::Delete, Action::Add(text)) => *action = Action::Add(text),
        (
            Action::Update {
                sections,
                move_to: move_to @ None,
            },
            Action::Update {
                sections: more,
                move_to: later_move,
            },
        ) => {
            sections.extend(more);
            *move_to = later_move;
        }
        _ => return Err(Malformed::Repeated(next.path)),
    }
    Ok(())
}
