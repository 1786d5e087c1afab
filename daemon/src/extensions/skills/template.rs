//! Fills in the placeholders in a skill's text, which stand for its arguments and for folders.
//!
//! Arguments become text in the prose. A command gets them as shell variables, so they are never
//! read as code.

use std::sync::LazyLock;

use agentd_config::markdown::{self, Part};
use agentd_protocol::Env;
use agentd_text::shell_word;
use regex::{Captures, Regex};

/// Matches each [`Placeholder`]. It takes a whole number, so that `$10` and `$1.50` are not `$1`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) (?<backslashes> \\* ) \$ (?:
        ARGUMENTS \[ (?<index> [0-9]+ ) \]
        | (?<number> [0-9]+ (?: [.,] [0-9]+ )? )
        | (?<word> [A-Za-z_] [A-Za-z0-9_]* (?: - [A-Za-z0-9_]+ )* )
        | \{ (?<name> [A-Za-z0-9_]+ ) \}
    )";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches the pieces of an example script in which `$0` is awk's line or the script's name.
static SCRIPTS_ZERO: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"\bg?awk [^'\n]*'[^'\n]*'|\b(?:basename|dirname|[Uu]sage:) "?\$0"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// What the placeholders stand for.
pub(super) struct Values<'a> {
    /// All that was typed after the skill's name.
    pub(super) arguments: &'a str,
    pub(super) numbering: Numbering,
    /// The names that the front matter gives the arguments, in order.
    pub(super) names: &'a [String],
    /// The variables that name folders.
    pub(super) variables: Env,
}

/// What `$1` means in a skill. Claude Code once counted from one and now counts from zero, and
/// files of both kinds are in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Numbering {
    FromZero,
    FromOne,
    /// In the prose it is a price or a part of an example. In a command it is the first argument.
    None,
}

impl Numbering {
    /// A text counts from zero if it names its arguments, or calls the first one number 0.
    pub(super) fn of(body: &str, names: &[String], takes_arguments: bool) -> Self {
        let has_zero = |text: &str| {
            PLACEHOLDER.captures_iter(text).any(|found| {
                let number = found.name("number").or(found.name("index"));
                number.is_some_and(|number| number.as_str() == "0") && !is_escaped(&found)
            })
        };
        let names_zero = |part: Part| match part {
            Part::Prose(prose) => has_zero(&SCRIPTS_ZERO.replace_all(prose, "")),
            Part::Command(command) => split_at_single_quotes(command).step_by(2).any(has_zero),
        };
        if !names.is_empty() || markdown::parts(body).into_iter().any(names_zero) {
            Self::FromZero
        } else if takes_arguments {
            Self::FromOne
        } else {
            Self::None
        }
    }
}

#[derive(Clone, Copy)]
enum Placeholder<'a> {
    /// `$ARGUMENTS` or `${ARGUMENTS}`.
    AllArguments,
    /// `$ARGUMENTS[0]`, with the word's index.
    Indexed(usize),
    /// `$name`, with the word's index.
    Named(usize),
    /// `$0` to `$9`, with the word's index.
    Numbered(usize),
    /// `${NAME}`.
    Variable(&'a str),
}

impl Values<'_> {
    /// Returns prose with its placeholders filled in. A name without an argument becomes nothing. A
    /// number stays, since it may be a part of an example. `\$1` becomes the text `$1`.
    pub(super) fn prose(&self, text: &str) -> String {
        let words = split_words(self.arguments);
        let word = |index: usize| words.get(index).map(|word| (*word).to_owned());
        self.replace(text, "", |placeholder| match placeholder {
            Placeholder::AllArguments => Some(self.arguments.to_owned()),
            Placeholder::Numbered(_) if self.numbering == Numbering::None => None,
            Placeholder::Indexed(index) | Placeholder::Numbered(index) => word(index),
            Placeholder::Named(index) => Some(word(index).unwrap_or_default()),
            Placeholder::Variable(name) => self.variables.get(name).cloned(),
        })
    }

    /// Returns up to how many words of the arguments the prose has places for.
    pub(super) fn words_placed_in(&self, text: &str) -> usize {
        let count = |(placeholder, _rest)| match placeholder {
            Placeholder::AllArguments => usize::MAX,
            Placeholder::Indexed(index) | Placeholder::Named(index) => index.saturating_add(1),
            Placeholder::Numbered(index) if self.numbering != Numbering::None => index + 1,
            Placeholder::Numbered(_) | Placeholder::Variable(_) => 0,
        };
        PLACEHOLDER
            .captures_iter(text)
            .filter(|found| !is_escaped(found))
            .filter_map(|found| self.parse(&found))
            .map(count)
            .max()
            .unwrap_or(0)
    }

    /// Writes out the folders in a rule or a command, so that a skill's rules match its commands. A
    /// folder with characters that mean something to a shell stays a variable.
    pub(super) fn with_folders(&self, text: &str) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "/._-+".contains(c);
        self.replace(text, "\\", |placeholder| {
            let Placeholder::Variable(name) = placeholder else {
                return None;
            };
            let folder = self.variables.get(name)?;
            folder.chars().all(is_plain).then(|| folder.clone())
        })
    }

    /// Returns a shell command, preceded by statements that set the variables which it uses.
    pub(super) fn command(&self, text: &str) -> String {
        // To the shell, the first argument is the positional parameter `${1}`.
        let positional = |placeholder: Placeholder| match placeholder {
            Placeholder::Numbered(_) if self.numbering != Numbering::FromZero => None,
            Placeholder::Indexed(index @ 0..=255)
            | Placeholder::Named(index)
            | Placeholder::Numbered(index) => Some(format!("${{{}}}", index + 1)),
            _ => None,
        };
        let mut command = String::new();
        for (index, piece) in split_at_single_quotes(&self.with_folders(text)).enumerate() {
            if index.is_multiple_of(2) {
                command += &self.replace(piece, "\\", positional);
            } else {
                command += piece;
            }
        }
        // Each of these starts with the name of a variable that the command may use.
        let references: Vec<&str> = command
            .split('$')
            .skip(1)
            .map(|rest| rest.trim_start_matches('{'))
            .collect();

        let mut statements = Vec::new();
        let uses_positional = references
            .iter()
            .any(|rest| rest.starts_with(|c| matches!(c, '1'..='9' | '@' | '*' | '#')));
        if uses_positional && !self.arguments.is_empty() {
            let words = split_words(self.arguments);
            let quoted: Vec<String> = words.into_iter().map(shell_word).collect();
            statements.push(format!("set -- {}", quoted.join(" ")));
        }

        let variables = self
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in variables.chain([("ARGUMENTS", self.arguments)]) {
            if references.iter().any(|rest| rest.starts_with(name)) {
                statements.push(format!("{name}={}", shell_word(value)));
            }
        }

        statements.push(command);
        statements.join("; ")
    }

    /// Replaces each placeholder for which `value` returns a text. That text is not searched again.
    /// An argument's placeholder after one backslash stays, with `escape` in place of that.
    fn replace(
        &self,
        text: &str,
        escape: &str,
        value: impl Fn(Placeholder) -> Option<String>,
    ) -> String {
        let replacement = |found: &Captures| {
            let is_variable = found.name("name").is_some();
            let parsed = self.parse(found);
            let is_argument = parsed.is_some() || found.name("number").is_some();
            if is_escaped(found) && is_argument && !is_variable {
                return format!("{escape}{}", &found[0][1..]);
            }
            match parsed.and_then(|(placeholder, rest)| Some((value(placeholder)?, rest))) {
                Some((value, rest)) => format!("{}{value}{rest}", &found["backslashes"]),
                None => found[0].to_owned(),
            }
        };
        PLACEHOLDER.replace_all(text, replacement).into_owned()
    }

    /// Returns a match's placeholder and the rest of the match, which is `-fix` in `$issue-fix`.
    /// Returns `None` for a match that only looks like a placeholder, such as `$10`.
    fn parse<'t>(&self, found: &Captures<'t>) -> Option<(Placeholder<'t>, &'t str)> {
        if let Some(index) = found.name("index") {
            return Some((Placeholder::Indexed(index.as_str().parse().ok()?), ""));
        }
        if let Some(number) = found.name("number") {
            let [digit] = number.as_str().as_bytes() else {
                return None;
            };
            let first = u8::from(self.numbering != Numbering::FromZero);
            let index = (digit - b'0').checked_sub(first)?;
            return Some((Placeholder::Numbered(index.into()), ""));
        }

        let by_name = |name: &str| match self.names.iter().position(|known| known == name) {
            Some(index) => Some(Placeholder::Named(index)),
            None => (name == "ARGUMENTS").then_some(Placeholder::AllArguments),
        };
        if let Some(name) = found.name("name").map(|name| name.as_str()) {
            return Some((by_name(name).unwrap_or(Placeholder::Variable(name)), ""));
        }
        let word = found.name("word")?.as_str();
        let hyphens = word.rmatch_indices('-').map(|(index, _)| index);
        let mut ends = std::iter::once(word.len()).chain(hyphens);
        ends.find_map(|end| Some((by_name(&word[..end])?, &word[end..])))
    }
}

fn is_escaped(found: &Captures) -> bool {
    found["backslashes"].len() == 1
}

/// Splits a command so that every second piece is a text in single quotes, such as awk's program.
fn split_at_single_quotes(command: &str) -> impl Iterator<Item = &str> {
    let mut cuts = vec![0];
    let mut quote = None;
    let mut characters = command.char_indices();
    while let Some((index, character)) = characters.next() {
        match (quote, character) {
            (None, '\'') | (Some('\''), '\'') => {
                cuts.push(index);
                quote = quote.xor(Some('\''));
            }
            (None | Some('"'), '"') => quote = quote.xor(Some('"')),
            (None | Some('"'), '\\') => _ = characters.next(),
            _ => {}
        }
    }
    cuts.push(command.len());
    (1..cuts.len()).map(move |end| &command[cuts[end - 1]..cuts[end]])
}

/// Splits arguments at blanks. A quote counts only at a word's start, so an apostrophe is text.
pub(super) fn split_words(arguments: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut text = arguments.trim_start();
    while let Some(first) = text.chars().next() {
        let quoted = text
            .strip_prefix(['"', '\''])
            .and_then(|rest| rest.split_once(first));
        let (word, rest) = quoted
            .or_else(|| text.split_once(char::is_whitespace))
            .unwrap_or((text, ""));
        words.push(word);
        text = rest.trim_start();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(arguments: &str) -> Values<'_> {
        let variables = Env::from([
            ("PLAIN".into(), "/a/b".into()),
            ("ODD".into(), "/a b/$(c)".into()),
        ]);
        Values {
            arguments,
            numbering: Numbering::FromOne,
            names: &[],
            variables,
        }
    }

    #[test]
    fn arguments_are_put_in_the_prose_once() {
        for (text, arguments, expected) in [
            ("Fix $ARGUMENTS.", "a  b", "Fix a  b."),
            (
                "$2, $1, [$3] $ARGUMENTS[1]",
                "it's \"b c\"",
                "b c, it's, [$3] b c",
            ),
            (
                "awk '{print $1}' $ARGUMENTS[2]",
                "",
                "awk '{print $1}' $ARGUMENTS[2]",
            ),
            ("$1 for $1.50 or $10, $0", "x", "x for $1.50 or $10, $0"),
            (
                "${ARGUMENTS} $ARGUMENTS_X ${ODD} ${HOME}",
                "$1 ${ODD}",
                "$1 ${ODD} $ARGUMENTS_X /a b/$(c) ${HOME}",
            ),
        ] {
            assert_eq!(values(arguments).prose(text), expected);
        }
    }

    #[test]
    fn a_text_counts_from_zero_if_it_uses_zero_or_names_its_arguments() {
        for (body, names, prose) in [
            ("$0 to $1, not $2 or \\$1", "", "a to b, not $2 or $1"),
            ("$1 to $2: `dirname $0`", "", "a to b: `dirname $0`"),
            ("$1: awk -F: '{print $0}'", "", "a: awk -F: '{print $0}'"),
            ("Message: $0, on $1", "", "Message: a, on b"),
            ("Use awk on $0 for $1", "", "Use awk on a for b"),
            ("$1 after $ARGUMENTS[0]", "", "b after a"),
            (
                "$from-x $to-whom $1 $fromage [$c]",
                "from to-whom c",
                "a-x b b $fromage []",
            ),
        ] {
            let names: Vec<String> = names.split_whitespace().map(str::to_owned).collect();
            let values = Values {
                numbering: Numbering::of(body, &names, true),
                names: &names,
                ..values("a b")
            };
            assert_eq!(values.prose(body), prose);
        }
        let values = Values {
            numbering: Numbering::FromZero,
            ..values("a")
        };
        assert_eq!(
            values.command(r#"cat "it's $0" | awk '{print $1}'"#),
            r#"set -- 'a'; cat "it's ${1}" | awk '{print $1}'"#
        );
    }

    #[test]
    fn a_command_gets_arguments_only_as_variables() {
        for (text, arguments, expected) in [
            ("git status", "; rm x", "git status"),
            (
                "echo \"$ARGUMENTS\"",
                "'; rm x",
                r#"ARGUMENTS=''\''; rm x'; echo "$ARGUMENTS""#,
            ),
            (
                "view $1 $ARGUMENTS[1]",
                "$(a) 'b c'",
                "set -- '$(a)' 'b c'; view $1 ${2}",
            ),
            (
                "${PLAIN}/x \"${ODD}\"",
                "",
                "ODD='/a b/$(c)'; /a/b/x \"${ODD}\"",
            ),
        ] {
            assert_eq!(values(arguments).command(text), expected);
        }
    }
}
