//! A line of styled text that is safe to print, and the ways to cut or wrap it to a width.

use std::borrow::Cow;

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::style::{DIM, PLAIN};

/// What a tab becomes when a line is cut or wrapped.
const TAB: &str = "    ";

/// Pieces of text, each with a style. All text that is added passes through [`clean`], so a line
/// holds no control characters except newlines and tabs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line(Vec<(Style, String)>);

impl Line {
    pub(crate) fn styled(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().with(style, text)
    }

    /// Appends text in the given style.
    pub(crate) fn with(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.push(style, text.as_ref());
        self
    }

    /// Appends text with no style.
    pub(crate) fn plain(self, text: impl AsRef<str>) -> Self {
        self.with(PLAIN, text)
    }

    /// Appends dimmed text.
    pub(crate) fn dim(self, text: impl AsRef<str>) -> Self {
        self.with(DIM, text)
    }

    /// Appends another line, and keeps its styles.
    pub(crate) fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Appends text in place. Text in the style of the last piece extends that piece.
    pub(crate) fn push(&mut self, style: Style, text: &str) {
        match self.0.last_mut() {
            Some((last_style, last_text)) if *last_style == style => {
                last_text.push_str(&clean(text))
            }
            _ if text.is_empty() => {}
            _ => self.0.push((style, clean(text).into_owned())),
        }
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = (Style, &str)> {
        self.0.iter().map(|(style, text)| (*style, text.as_str()))
    }

    /// Returns how many columns of a terminal the line takes.
    pub(crate) fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Puts the line on one row of at most `width` columns, with an ellipsis where it was cut.
    pub(crate) fn fit(mut self, width: usize) -> Self {
        for (_, text) in &mut self.0 {
            *text = text.replace('\n', " ").replace('\t', TAB);
        }
        if self.width() <= width {
            return self;
        }

        let mut cut = Self::default();
        // One column is reserved for the ellipsis.
        let mut used = 1;
        for (style, glyph) in self.glyphs() {
            used += glyph.width();
            if used > width {
                return cut.with(style, if width > 0 { "…" } else { "" });
            }
            cut.push(style, glyph);
        }
        cut
    }

    /// Wraps the line into rows of at most `width` columns, between words where possible. The first
    /// row starts with `first` and the others with `rest`, which must have the same width.
    pub(crate) fn hang(&self, first: &Self, rest: &Self, width: usize) -> Vec<Self> {
        // The widest glyphs take two columns.
        let mut wrapper = Wrapper::new(width.saturating_sub(first.width()).max(2));
        for (style, glyph) in self.glyphs() {
            wrapper.push(style, glyph);
        }

        let mut lines = Vec::new();
        for row in wrapper.finish() {
            let prefix = if lines.is_empty() { first } else { rest };
            let mut line = prefix.clone();
            for (style, glyph) in row {
                line.push(style, glyph);
            }
            lines.push(line);
        }
        lines
    }

    /// Wraps the line as [`hang`](Self::hang) does, with spaces under `first`.
    pub(crate) fn after(&self, first: impl Into<Self>, width: usize) -> Vec<Self> {
        let first = first.into();
        self.hang(&first, &" ".repeat(first.width()).into(), width)
    }

    /// Returns each character as a reader sees it (a grapheme cluster), with its style.
    fn glyphs(&self) -> impl Iterator<Item = (Style, &str)> {
        self.pieces()
            .flat_map(|(style, text)| text.graphemes(true).map(move |glyph| (style, glyph)))
    }

    /// Returns the text without its styles.
    pub(crate) fn text(&self) -> String {
        self.pieces().map(|(_, text)| text).collect()
    }

    /// Returns the text with the escape sequences of its styles.
    pub(crate) fn painted(&self) -> String {
        self.pieces()
            .map(|(style, text)| format!("{style}{text}{style:#}"))
            .collect()
    }
}

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::styled(PLAIN, text)
    }
}

/// The glyphs on one row of the terminal, with their styles.
type Row<'a> = Vec<(Style, &'a str)>;

/// Fills rows of at most `width` columns, one glyph at a time.
struct Wrapper<'a> {
    width: usize,
    finished: Vec<Row<'a>>,
    row: Row<'a>,
    /// How many columns `row` takes.
    used: usize,
}

impl<'a> Wrapper<'a> {
    fn new(width: usize) -> Self {
        Self {
            width,
            finished: Vec::new(),
            row: Vec::new(),
            used: 0,
        }
    }

    fn push(&mut self, style: Style, mut glyph: &'a str) {
        if glyph == "\t" {
            glyph = &TAB[..TAB.len().min(self.width)];
        }
        if glyph == "\n" || (glyph == " " && !self.fits(glyph)) {
            self.end_row();
            return;
        }

        if !self.fits(glyph) {
            self.break_before_last_word();
            // The word that moved down may fill the new row by itself.
            if !self.fits(glyph) {
                self.end_row();
            }
        }
        self.row.push((style, glyph));
        self.used += glyph.width();
    }

    fn fits(&self, glyph: &str) -> bool {
        self.used + glyph.width() <= self.width
    }

    /// Ends the row, and moves its unfinished word to the next row. The word is split instead if
    /// moving it would leave less than a third of the row.
    fn break_before_last_word(&mut self) {
        let last_space = self.row.iter().rposition(|(_, glyph)| *glyph == " ");
        let mut word = Vec::new();
        if let Some(space) = last_space
            && space >= self.row.len() / 3
        {
            word = self.row.split_off(space + 1);
            self.row.truncate(space);
        }
        self.end_row();
        self.used = word.iter().map(|(_, glyph)| glyph.width()).sum();
        self.row = word;
    }

    fn end_row(&mut self) {
        self.finished.push(std::mem::take(&mut self.row));
        self.used = 0;
    }

    fn finish(mut self) -> Vec<Row<'a>> {
        self.end_row();
        self.finished
    }
}

/// Makes control characters visible, except newlines and tabs, so that they can neither steer the
/// terminal nor hide text.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    if text
        .chars()
        .all(|character| visible_form(character).is_none())
    {
        return text.into();
    }
    text.replace("\r\n", "\n")
        .chars()
        .map(|character| visible_form(character).unwrap_or(character))
        .collect()
}

/// Returns the symbol to print in place of a control character, or `None` for a safe character.
pub(super) fn visible_form(character: char) -> Option<char> {
    match character {
        '\n' | '\t' => None,
        // Unicode's pictures of these controls start at U+2400, in the same order.
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32),
        '\x7f' => Some('␡'),
        // The C1 controls, and the marks that reorder text.
        '\u{80}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            Some(char::REPLACEMENT_CHARACTER)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible() {
        for (text, shown) in [
            ("a\tb\r\nc\n", "a\tb\nc\n"),
            ("\x1b]0;title\x07", "␛]0;title␇"),
            ("rm -rf x\rls", "rm -rf x␍ls"),
            ("\u{9b}2J \u{202e}txt.exe\x7f", "�2J �txt.exe␡"),
        ] {
            assert_eq!(Line::from(text).painted(), shown);
        }
    }

    #[test]
    fn rows_break_between_words_and_never_overflow() {
        for (text, rows) in [
            ("one two three", vec!["- one two", "  three"]),
            ("a verylongword", vec!["- a veryl", "  ongword"]),
            ("日本語の文章", vec!["- 日本語", "  の文章"]),
            ("a\n\n\tb", vec!["- a", "  ", "      b"]),
        ] {
            assert_eq!(
                Line::from(text)
                    .after("- ", 9)
                    .iter()
                    .map(Line::text)
                    .collect::<Vec<_>>(),
                rows
            );
        }
    }

    #[test]
    fn a_line_is_cut_by_columns() {
        for (text, width, shown) in [
            ("abc", 3, "abc"),
            ("a\nbcd", 4, "a b…"),
            ("日本語", 4, "日…"),
            ("ab", 0, ""),
        ] {
            assert_eq!(Line::from(text).fit(width).text(), shown);
        }
    }
}
