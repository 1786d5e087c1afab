//! Reads the arguments of a `/command` that takes one text, such as a rule or a path. The text
//! needs no quotes, since it is all that is not a flag.

use super::table::first_word;

/// Splits arguments into the `--flags` at their start and their end, and the text between them.
pub(super) fn flags_and_text(arguments: &str) -> (Vec<&str>, &str) {
    let mut flags = Vec::new();
    let mut text = arguments.trim();
    while let (word, rest) = first_word(text)
        && is_flag(word)
    {
        flags.push(word);
        text = rest;
    }
    while let Some((rest, word)) = text.rsplit_once(char::is_whitespace)
        && is_flag(word)
    {
        flags.push(word);
        text = rest.trim_end();
    }
    (flags, text)
}

fn is_flag(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    word.strip_prefix("--").is_some_and(is_name)
}

/// A text without the quotes that the user has put around all of it, as in a shell.
pub(super) fn unquoted(text: &str) -> String {
    let word = one_word(text).filter(|_| text.starts_with(['"', '\'']));
    word.unwrap_or_else(|| text.to_owned())
}

/// A path that was typed, completed after an `@`, or dropped on the terminal with its blanks
/// escaped. It is `None` if nothing was typed.
pub(super) fn path(text: &str) -> Option<String> {
    let text = text.strip_prefix('@').unwrap_or(text);
    let path = one_word(text).unwrap_or_else(|| text.to_owned());
    (!path.is_empty()).then_some(path)
}

fn one_word(text: &str) -> Option<String> {
    let [word] = <[String; 1]>::try_from(shlex::split(text)?).ok()?;
    Some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_surround_a_text_that_stays_as_it_was_typed() {
        for (typed, flags, text) in [
            ("Bash(git push --force)", &[][..], "Bash(git push --force)"),
            (
                "--user Bash(echo \"a  b\" *)",
                &["--user"],
                "Bash(echo \"a  b\" *)",
            ),
            ("'Bash(ls *)' --project", &["--project"], "Bash(ls *)"),
            ("Bash(a\\*)", &[], "Bash(a\\*)"),
            ("--force", &["--force"], ""),
        ] {
            let (found, rest) = flags_and_text(typed);
            assert_eq!((&found[..], &*unquoted(rest)), (flags, text));
        }
        for typed in ["my notes", "my\\ notes", "'my notes'", "@\"my notes\""] {
            assert_eq!(path(typed).as_deref(), Some("my notes"));
        }
        assert_eq!(path("it's").as_deref(), Some("it's"));
    }
}
