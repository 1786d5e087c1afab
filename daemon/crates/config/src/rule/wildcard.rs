//! The patterns with which rules match commands, hosts and names.

/// Text in which `*` stands for anything, and `\*` for a star.
#[derive(Debug)]
pub struct Wildcard {
    /// The literal texts before, between and after the stars.
    pieces: Vec<String>,
    /// Whether more words may follow: `ls *` matches `ls` and `ls -l`, but not `lsof`.
    takes_arguments: bool,
}

impl Wildcard {
    pub fn new(pattern: &str) -> Self {
        let mut pieces = Vec::<String>::new();
        for piece in pattern.split('*') {
            match pieces.last_mut() {
                // The star was escaped, so it is a part of the previous piece.
                Some(previous) if previous.ends_with('\\') => {
                    previous.pop();
                    previous.push('*');
                    previous.push_str(piece);
                }
                _ => pieces.push(piece.to_owned()),
            }
        }
        Self {
            pieces,
            takes_arguments: false,
        }
    }

    /// Parses the pattern of a command, in which a final ` *` or `:*` stands for any arguments.
    pub(super) fn command(pattern: &str) -> Self {
        let pattern = pattern.replace("\\(", "(").replace("\\)", ")");
        let before_arguments = pattern
            .strip_suffix(" *")
            .or_else(|| pattern.strip_suffix(":*"));
        match before_arguments {
            Some(start) => Self {
                takes_arguments: true,
                ..Self::new(start.trim_end())
            },
            None => Self::new(&pattern),
        }
    }

    /// Returns the pattern that matches this text and no other.
    pub fn escape(text: &str) -> String {
        text.replace('*', "\\*")
            .replace('(', "\\(")
            .replace(')', "\\)")
    }

    /// Returns the text before the first star.
    pub fn start(&self) -> &str {
        self.pieces.first().map_or("", String::as_str)
    }

    /// Whether the pattern matches only one text.
    pub fn is_exact(&self) -> bool {
        self.pieces.len() == 1 && !self.takes_arguments
    }

    /// Whether the pattern is nothing but stars.
    pub fn matches_all(&self) -> bool {
        self.pieces.len() > 1 && self.pieces.iter().all(String::is_empty)
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some(mut rest) = text.strip_prefix(self.start()) else {
            return false;
        };
        let [_first, middle @ .., last] = self.pieces.as_slice() else {
            return self.may_end_before(rest);
        };

        // The earliest match of a piece leaves the most text for the later pieces.
        for piece in middle {
            let Some((_, after)) = rest.split_once(piece.as_str()) else {
                return false;
            };
            rest = after;
        }
        // `match_indices` skips overlapping matches, so it could miss the one at the very end.
        rest.ends_with(last.as_str())
            || rest
                .match_indices(last.as_str())
                .any(|(index, _)| self.may_end_before(&rest[index + last.len()..]))
    }

    /// Whether a text still matches if `rest` is left over after the last piece.
    fn may_end_before(&self, rest: &str) -> bool {
        rest.is_empty() || (self.takes_arguments && rest.starts_with(' '))
    }
}
