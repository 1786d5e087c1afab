//! Splits a diff, or any other text, into parts that can each be read alone.

use agentd_text::{head, headline, tail};

const FILE_HEADER: &str = "diff --git ";
/// The room in each part for the notes that say where it starts.
const NOTE_BYTES: usize = 400;
/// The pieces of a long line overlap by this much, so that each phrase is whole in one of them.
const OVERLAP_BYTES: usize = 200;
/// A smaller part would hold little but notes and overlap.
pub(super) const MIN_PART_BYTES: usize = 1200;

/// Returns one part or more, each of at most `max_bytes`. A file that fits in a part is not split.
pub(super) fn split(text: &str, max_bytes: usize) -> Vec<String> {
    let max_bytes = max_bytes.max(MIN_PART_BYTES);
    let mut parts = Vec::new();
    let mut part = String::new();
    for file in files(text) {
        if part.len() + file.len() > max_bytes && file.len() <= max_bytes {
            parts.push(std::mem::take(&mut part));
        }
        if part.len() + file.len() <= max_bytes {
            part += file;
            continue;
        }

        let mut place = Place::default();
        for line in file.split_inclusive('\n') {
            for piece in pieces(line, max_bytes - NOTE_BYTES) {
                if part.len() + piece.len() > max_bytes {
                    parts.push(std::mem::replace(&mut part, place.note()));
                }
                part += &piece;
            }
            place.pass(line);
        }
    }
    parts.push(part);
    parts
}

/// Cuts a diff before each file's header. Any other text stays in one piece.
fn files(text: &str) -> Vec<&str> {
    let mut files = Vec::new();
    let mut rest = text;
    let separator = format!("\n{FILE_HEADER}");
    while let Some(end) = rest.find(&separator) {
        let (file, others) = rest.split_at(end + 1);
        files.push(file);
        rest = others;
    }
    files.push(rest);
    files
}

/// Cuts a line that is longer than `max_bytes`, and marks each cut.
fn pieces(line: &str, max_bytes: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut rest = line;
    let mut mark = "";
    while rest.len() > max_bytes {
        let start = head(rest, max_bytes);
        pieces.push(format!("{mark}{start} [the line goes on]\n"));
        rest = &rest[start.len() - tail(start, OVERLAP_BYTES).len()..];
        mark = "[more of the same line] ";
    }
    pieces.push(format!("{mark}{rest}"));
    pieces
}

/// Where in a diff the next line is.
#[derive(Default)]
struct Place {
    header: Option<String>,
    /// Its number in the new file.
    line: Option<u64>,
}

impl Place {
    fn pass(&mut self, line: &str) {
        if line.starts_with(FILE_HEADER) {
            self.header = Some(headline(line, 250));
        } else if line.starts_with("@@ ") {
            let new_range = line.split_once(" +").map(|(_, range)| range);
            self.line = new_range.and_then(|range| range.split([',', ' ']).next()?.parse().ok());
        } else if line.starts_with([' ', '+']) {
            self.line = self.line.map(|number| number.saturating_add(1));
        }
    }

    /// The first lines of a part that starts here.
    fn note(&self) -> String {
        match (&self.header, self.line) {
            (None, _) => String::new(),
            (Some(header), None) => format!("{header}\n"),
            (Some(header), Some(line)) => {
                format!("{header}\n[continued from line {line} of the new file]\n")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_is_in_a_part_that_fits_and_that_says_where_it_is() {
        let lines = |count: u32| -> String { (1..=count).map(|n| format!("+é{n};\n")).collect() };
        let file = |name: &str, body: &str| format!("diff --git {name}\n@@ -0,0 +1,9 @@\n{body}");
        let one_line = format!("+{}", lines(3000).replace('\n', ""));
        for (text, words) in [
            (String::new(), 0),
            (lines(3000), 3000),
            (file("a", &one_line), 3000),
            (file("a", &lines(3)) + &file("b", &lines(3000)), 3000),
        ] {
            let parts = split(&text, 2000);
            assert!(parts.iter().all(|part| part.len() <= 2000));
            for word in (1..=words).map(|n| format!("é{n};")) {
                assert!(parts.iter().any(|part| part.contains(&word)), "{word}");
            }
        }

        let small = file("a", &lines(200));
        assert_eq!(split(&small.repeat(2), 2000), [small.as_str(); 2]);
        let second = &split(&file("b", &lines(400)), 2000)[1];
        let number = second.split(['é', ';']).nth(1).unwrap();
        let note = format!("diff --git b\n[continued from line {number} of the new file]\n+é");
        assert!(second.starts_with(&note), "{second}");
    }
}
