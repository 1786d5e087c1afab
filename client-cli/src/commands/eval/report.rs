//! The results of `agentctl eval`, and their three forms: a table, JSON and a web page.

use serde::Serialize;

use crate::output::style::{GREEN, RED};
use crate::output::{self, Line, Table, human};

const TOTAL_HEADINGS: [&str; 6] = [
    "Contestant",
    "Passed",
    "Time",
    "Tokens in",
    "Tokens out",
    "Cost",
];
const ATTEMPT_HEADINGS: [&str; 7] = [
    "Task",
    "Result",
    "Time",
    "Tokens in",
    "Tokens out",
    "Cost",
    "Notes",
];

/// What an evaluation has found so far.
#[derive(Serialize)]
pub(super) struct Results {
    pub(super) contestants: Vec<Contestant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) skipped: Vec<Skipped>,
}

/// An exercise that this machine cannot test. It is in no contestant's totals.
#[derive(Serialize)]
pub(super) struct Skipped {
    pub(super) task: String,
    pub(super) reason: String,
}

/// The results of all contestants, with the limits under which they worked.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    pub(super) max_steps: u32,
    pub(super) timeout_seconds: u64,
    #[serde(flatten)]
    pub(super) results: &'a Results,
}

impl Report<'_> {
    /// Prints a table with each contestant's totals.
    pub(super) fn print(&self) {
        let mut table = Table::new(TOTAL_HEADINGS);
        for contestant in &self.results.contestants {
            table.row(contestant.cells().map(Line::from));
        }
        table.print_or("No task ran.");
        for remark in self.remarks() {
            say!("{remark}");
        }
    }

    /// What there is to say of a polyglot suite: the pass rates, and how much of it was skipped.
    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for Contestant { name, rates, .. } in &self.results.contestants {
            if let Some(PassRates {
                pass_rate_1,
                pass_rate_2,
            }) = rates
            {
                remarks.push(format!(
                    "{name}: pass_rate_1 {pass_rate_1:.1}, pass_rate_2 {pass_rate_2:.1}"
                ));
            }
        }
        if !self.results.skipped.is_empty() {
            let count = human::count(self.results.skipped.len(), "exercise");
            remarks.push(format!(
                "{count} could not be tested on this machine. The figures are for the others only."
            ));
        }
        remarks
    }

    /// Returns a page with the totals, followed by a table of attempts for each contestant.
    pub(super) fn to_html(&self) -> String {
        let mut page = include_str!("head.html").to_owned();
        let contestants = &self.results.contestants;
        let attempts = if contestants.iter().any(|it| it.rates.is_some()) {
            "Up to two tries at each exercise, each"
        } else {
            "One attempt at each task,"
        };
        page += &format!(
            "<p>{attempts} of at most {} seconds and, for agentd, {} model calls. \
             A dash is a figure that is not known.</p>\n",
            self.timeout_seconds, self.max_steps
        );

        let totals = contestants
            .iter()
            .map(|contestant| ("total", contestant.cells()));
        page += &html_table(TOTAL_HEADINGS, totals);
        for remark in self.remarks() {
            page += &format!("<p>{}</p>\n", escape_html(&remark));
        }

        for Contestant { name, attempts, .. } in contestants {
            let rows = attempts
                .iter()
                .map(|attempt| (attempt.result(), attempt.cells()));
            page += &format!("<h2>{}</h2>\n", escape_html(name));
            page += &html_table(ATTEMPT_HEADINGS, rows);
        }
        if !self.results.skipped.is_empty() {
            let skipped = self.results.skipped.iter();
            let rows = skipped.map(|it| ("skip", [it.task.clone(), it.reason.clone()]));
            page += "<h2>Skipped</h2>\n";
            page += &html_table(["Task", "Reason"], rows);
        }
        page + "</html>\n"
    }
}

/// The attempts of one model, set-up or baseline, with their totals.
#[derive(Default, Serialize)]
pub(super) struct Contestant {
    pub(super) name: String,
    pub(super) passed: usize,
    pub(super) attempted: usize,
    #[serde(flatten)]
    rates: Option<PassRates>,
    #[serde(flatten)]
    spent: Spent,
    attempts: Vec<Attempt>,
}

/// The percentages of exercises that passed at the first try and within two, under Aider's names.
#[derive(Serialize)]
struct PassRates {
    pass_rate_1: f64,
    pass_rate_2: f64,
}

impl PassRates {
    /// There are none for tasks that have only one try.
    fn of(attempts: &[Attempt]) -> Option<Self> {
        attempts.first()?.tries?;
        let within = |tries| {
            let passed = attempts
                .iter()
                .filter(|it| it.passed && it.tries <= Some(tries));
            100.0 * passed.count() as f64 / attempts.len() as f64
        };
        Some(Self {
            pass_rate_1: within(1),
            pass_rate_2: within(2),
        })
    }
}

impl Contestant {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    /// Records an attempt, and updates the totals.
    pub(super) fn add(&mut self, attempt: Attempt) {
        self.attempted += 1;
        if attempt.passed {
            self.passed += 1;
        }
        self.attempts.push(attempt);
        self.spent = Spent::total(&self.attempts);
        self.rates = PassRates::of(&self.attempts);
    }

    fn cells(&self) -> [String; 6] {
        let score = format!("{}/{}", self.passed, self.attempted);
        let [time, input, output, cost] = self.spent.cells();
        [self.name.clone(), score, time, input, output, cost]
    }
}

/// The result of one contestant's attempt at one task.
#[derive(Default, Serialize)]
pub(super) struct Attempt {
    pub(super) task: String,
    pub(super) passed: bool,
    /// How many tries were taken at a polyglot exercise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tries: Option<u8>,
    #[serde(flatten)]
    pub(super) spent: Spent,
    /// Why the agent did not finish by itself. The check runs all the same.
    pub(super) stopped: Option<String>,
    /// Why the check failed.
    pub(super) failure: Option<String>,
}

impl Attempt {
    /// Returns the line that is printed as soon as the attempt ends.
    pub(super) fn progress_line(&self, contestant: &str) -> Line {
        let color = if self.passed { GREEN } else { RED };
        let time = human::duration(self.spent.duration_ms);
        Line::styled(color, self.result())
            .plain(format!("  {}  {contestant}  {time}", self.task))
            .dim(format!("  {}", self.notes()).trim_end())
    }

    fn result(&self) -> &'static str {
        if self.passed { "pass" } else { "fail" }
    }

    fn notes(&self) -> String {
        let mut notes = Vec::new();
        if self.passed && self.tries > Some(1) {
            notes.push("at the second try");
        }
        notes.extend(self.stopped.as_deref());
        notes.extend(self.failure.as_deref());
        notes.join("; ")
    }

    fn cells(&self) -> [String; 7] {
        let result = self.result().to_owned();
        let [time, input, output, cost] = self.spent.cells();
        [
            self.task.clone(),
            result,
            time,
            input,
            output,
            cost,
            self.notes(),
        ]
    }
}

/// The time, tokens and dollars that were spent. An unknown figure is `None`, never zero.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spent {
    pub(super) duration_ms: u64,
    pub(super) input_tokens: Option<u64>,
    pub(super) output_tokens: Option<u64>,
    pub(super) cost: Option<f64>,
}

impl Spent {
    /// Adds up the attempts. A total is unknown if one of its parts is.
    fn total(attempts: &[Attempt]) -> Self {
        let parts = || attempts.iter().map(|attempt| attempt.spent);

        // An attempt that got no reply has no price, which must not make the total unknown.
        let costs: Vec<Option<f64>> = parts()
            .filter(|part| part.input_tokens != Some(0))
            .map(|part| part.cost)
            .collect();
        let cost = if costs.is_empty() {
            None
        } else {
            costs.into_iter().sum()
        };

        Self {
            duration_ms: parts().map(|part| part.duration_ms).sum(),
            input_tokens: parts().map(|part| part.input_tokens).sum(),
            output_tokens: parts().map(|part| part.output_tokens).sum(),
            cost,
        }
    }

    fn cells(self) -> [String; 4] {
        let unknown = || "-".to_owned();
        [
            human::duration(self.duration_ms),
            self.input_tokens.map_or_else(unknown, human::amount),
            self.output_tokens.map_or_else(unknown, human::amount),
            self.cost.map_or_else(unknown, human::dollars),
        ]
    }
}

/// Returns an HTML table. Each row is given as its CSS class and its cells.
fn html_table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = (&'static str, [String; N])>,
) -> String {
    let headings = headings
        .map(|heading| format!("<th>{heading}</th>"))
        .concat();
    let mut html = format!("<table>\n<tr>{headings}</tr>\n");
    for (class, cells) in rows {
        let cells = cells
            .map(|cell| format!("<td>{}</td>", escape_html(&cell)))
            .concat();
        html += &format!("<tr class=\"{class}\">{cells}</tr>\n");
    }
    html + "</table>\n"
}

fn escape_html(text: &str) -> String {
    output::clean(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}
