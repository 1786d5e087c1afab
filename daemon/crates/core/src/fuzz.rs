//! A mutation fuzzer that runs as an ordinary test. It looks for input on which a parser panics,
//! overflows its stack or takes far too long.
//!
//! It tries the same few cases each time. With `FUZZ_SECONDS` it tries new cases for that long.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::STACK_BYTES;

/// How many cases are tried without `FUZZ_SECONDS`.
const FEW_CASES: u64 = 300;
/// The most processor time for one case. The parsers are not optimised in a test.
const MAX_CASE_TIME: Duration = Duration::from_secs(5);
/// Text that is special to many parsers.
const COMMON_WORDS: &[&str] = &[
    "\0",
    "\n",
    "\r\n",
    " ",
    "\\",
    "\"",
    "'",
    "é",
    "😀",
    "\u{feff}",
    "\u{2028}",
    "-1",
    "4000000000",
    "18446744073709551615",
    "1e999",
];

/// What the inputs of one parser are made of.
pub struct Corpus {
    pub name: &'static str,
    /// Valid inputs, of which each case changes one.
    pub seeds: &'static [&'static str],
    /// Pieces of the parser's syntax.
    pub words: &'static [&'static str],
    /// Each opening text that can nest, with its closing text.
    pub pairs: &'static [(&'static str, &'static str)],
    /// The size of the largest input that can reach the parser.
    pub max_bytes: usize,
}

/// One change to a part of a text.
#[derive(Clone, Debug)]
struct Mutation {
    kind: Kind,
    start: Index,
    /// How many bytes the part has.
    length: usize,
    /// Chooses the word, the pair or the seed.
    choice: Index,
    times: usize,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Delete,
    Repeat,
    Insert,
    Replace,
    Nest,
    Splice,
}

impl Corpus {
    /// Gives `parse` each seed, and then changed seeds. A case is saved in the temporary folder while
    /// it runs, because a stack overflow ends the whole process.
    pub fn fuzz(&self, parse: impl Fn(&str) + Send) {
        on_small_stack(move || {
            let seconds = number_in("FUZZ_SECONDS").map(Duration::from_secs);
            let seed = number_in("FUZZ_SEED").unwrap_or(1);
            let file_name = format!("agentd-fuzz-{}-{}", self.name, std::process::id());
            let file = std::env::temp_dir().join(file_name);
            println!("seed {seed}; a failing case stays in {}", file.display());

            let mut runner = TestRunner::new(Config {
                rng_seed: RngSeed::Fixed(seed),
                ..Config::default()
            });
            let started = Instant::now();
            let mut count = 0;
            let mut slowest = Duration::ZERO;
            while seconds.map_or(count < FEW_CASES, |limit| started.elapsed() < limit) {
                let text = match self.seeds.get(count as usize) {
                    Some(seed) => (*seed).to_owned(),
                    None => self.case(&mut runner),
                };
                std::fs::write(&file, &text).expect("the case can be saved");
                slowest = slowest.max(timed(|| parse(&text)));
                count += 1;
            }
            _ = std::fs::remove_file(&file);
            println!("{}: {count} cases, the slowest {slowest:?}", self.name);
        });
    }

    fn case(&self, runner: &mut TestRunner) -> String {
        let cases = (any::<Index>(), prop::collection::vec(mutations(), 1..5));
        let case = cases.new_tree(runner).expect("no case is rejected");
        let (seed, mutations) = case.current();
        let mut text = (*seed.get(self.seeds)).to_owned();
        for mutation in &mutations {
            self.mutate(&mut text, mutation);
        }
        text
    }

    fn mutate(&self, text: &mut String, mutation: &Mutation) {
        let start = text.floor_char_boundary(mutation.start.index(text.len() + 1));
        let end = text.floor_char_boundary(start + mutation.length);
        let part = &text[start..end];
        let room = self.max_bytes.saturating_sub(text.len());
        let times = |bytes: usize| mutation.times.min(room / bytes.max(1));
        let words = [self.words, COMMON_WORDS].concat();
        let word = *mutation.choice.get(&words);

        let changed = match mutation.kind {
            Kind::Delete => String::new(),
            Kind::Repeat => part.repeat(times(part.len()) + 1),
            Kind::Insert => word.repeat(times(word.len())) + part,
            Kind::Replace => word.to_owned(),
            Kind::Nest => {
                let (open, close) = mutation.choice.get(self.pairs);
                let depth = times(open.len() + close.len());
                open.repeat(depth) + part + &close.repeat(depth)
            }
            Kind::Splice => {
                let seed = mutation.choice.get(self.seeds);
                seed.repeat(times(seed.len())) + part
            }
        };
        text.replace_range(start..end, &changed);
    }
}

fn mutations() -> impl Strategy<Value = Mutation> {
    use Kind::{Delete, Insert, Nest, Repeat, Replace, Splice};

    let kinds = prop::sample::select(&[Delete, Repeat, Insert, Replace, Nest, Splice][..]);
    // Large cases are slow, so they are rare.
    let times = prop_oneof![85 => 1..3_usize, 13 => 3..300_usize, 2 => 300..100_000_usize];
    (kinds, any::<Index>(), 0..24_usize, any::<Index>(), times).prop_map(
        |(kind, start, length, choice, times)| Mutation {
            kind,
            start,
            length,
            choice,
            times,
        },
    )
}

/// Fails if `work` needs more stack or time than a parser may. It is for a fuzzer's findings.
pub fn within_bounds(work: impl FnOnce() + Send) {
    on_small_stack(|| _ = timed(work));
}

/// In the daemon, a parser's callers need a part of the stack too.
fn on_small_stack(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES / 4 * 3);
        thread.spawn_scoped(scope, work).expect("a thread starts");
    });
}

/// Returns the processor time that `work` takes, which a busy machine does not lengthen.
fn timed(work: impl FnOnce()) -> Duration {
    let before = thread_time();
    work();
    let time = thread_time().saturating_sub(before);
    assert!(time < MAX_CASE_TIME, "the case took {time:?}");
    time
}

/// A kernel that keeps no such figure gives zero.
fn thread_time() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = figures.split(' ').next().and_then(|text| text.parse().ok());
    Duration::from_nanos(nanoseconds.unwrap_or_default())
}

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.parse().ok()
}
