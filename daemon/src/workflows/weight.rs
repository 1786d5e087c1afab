//! Tells from a text's tokens whether Jinja can handle it inside the daemon.
//!
//! Jinja's fuel bounds what a text computes. It does not bound the recursion over a long chain of
//! operators, nor the walk through a value that holds itself or many references to another.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::language::Form;

/// The most tokens in one tag, and the deepest nesting of its brackets.
const MAX_TAG_TOKENS: usize = 100;
const MAX_BRACKETS: usize = 6;
/// The deepest nesting of blocks. Each `elif` is one more level.
const MAX_BLOCKS: usize = 12;
/// The deepest nesting of loops, each of which can wrap the value of the loop around it.
const MAX_LOOPS: usize = 2;

/// The words that put a value into another one any number of times. `tojson` pays for its indent
/// only after writing it, and `map` can run any of these filters by a name that it computes.
const BUILDING_WORDS: [&str; 7] = [
    "set",
    "with",
    "recursive",
    "batch",
    "slice",
    "tojson",
    "map",
];

/// How much a text may cost, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    Light,
    /// The text is safe to parse, but may build a value of any size or depth.
    Building,
    /// Even parsing the text may overflow a stack.
    Deep,
}

pub(super) fn of(source: &str, form: Form) -> Weight {
    let is_expression = matches!(form, Form::Expression);
    let mut scale = Scale::default();
    // The parser stops at the tokenizer's first error too.
    for (token, _) in tokenize(source, is_expression, SyntaxConfig::default()).map_while(Result::ok)
    {
        scale.add(&token);
        if scale.tag_tokens > MAX_TAG_TOKENS
            || scale.brackets > MAX_BRACKETS
            || scale.blocks.iter().sum::<usize>() > MAX_BLOCKS
        {
            return Weight::Deep;
        }
    }
    if scale.is_building {
        Weight::Building
    } else {
        Weight::Light
    }
}

/// What the tokens so far add up to.
#[derive(Default)]
struct Scale {
    tag_tokens: usize,
    brackets: usize,
    /// The levels that each open block adds.
    blocks: Vec<usize>,
    loops: usize,
    /// Whether the next token is the first of a `{% … %}`.
    expects_statement: bool,
    is_building: bool,
}

impl Scale {
    fn add(&mut self, token: &Token) {
        self.tag_tokens += 1;
        if std::mem::take(&mut self.expects_statement)
            && let Token::Ident(statement) = token
        {
            self.add_statement(statement);
        }
        match token {
            Token::TemplateData(_) | Token::VariableStart => self.tag_tokens = 0,
            Token::BlockStart => {
                self.tag_tokens = 0;
                self.expects_statement = true;
            }
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => self.brackets += 1,
            Token::BracketClose | Token::ParenClose | Token::BraceClose => {
                self.brackets = self.brackets.saturating_sub(1);
            }
            Token::Mul => self.is_building = true,
            Token::Ident(word) => {
                self.is_building |= BUILDING_WORDS.contains(word);
            }
            _ => {}
        }
    }

    fn add_statement(&mut self, statement: &str) {
        match statement {
            "else" => {}
            "elif" => {
                if let Some(levels) = self.blocks.last_mut() {
                    *levels += 1;
                }
            }
            "for" => {
                self.blocks.push(1);
                self.loops += 1;
                self.is_building |= self.loops > MAX_LOOPS;
            }
            "endfor" => {
                self.blocks.pop();
                self.loops = self.loops.saturating_sub(1);
            }
            _ if statement.starts_with("end") => _ = self.blocks.pop(),
            // A `set` without an end is no block. To count it as one errs on the safe side.
            _ => self.blocks.push(1),
        }
    }
}
