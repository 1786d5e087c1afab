//! Finds the part of a CI job's log that tells why the job failed.

use std::sync::LazyLock;

use agentd_exec::without_escapes;
use agentd_policy::Secrets;
use agentd_text::{head, tail};
use regex::Regex;

/// How much is kept of the lines up to the failure.
const END_BYTES: usize = 6000;
/// How much is kept of the earlier lines that speak of an error.
const EARLIER_BYTES: usize = 2000;
const MAX_EARLIER_LINE_BYTES: usize = 300;
/// GitHub Actions puts this before a step's errors, and last before its exit code.
const ERROR_MARK: &str = "##[error]";

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\x{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z ").expect("the pattern is valid")
});
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(error|fail|failed|failure|panicked)\b").expect("the pattern is valid")
});

pub(super) fn telling_part(log: &str) -> String {
    // A secret that is cut in two would not be known any more.
    let log = without_escapes(log);
    let log = Secrets::known().redact(&log);
    let mut lines: Vec<_> = log.lines().map(|it| TIMESTAMP.replace(it, "")).collect();
    // What follows the failed step is the job's cleaning up.
    if let Some(last) = lines.iter().rposition(|it| it.starts_with(ERROR_MARK)) {
        lines.truncate(last + 1);
    }
    let text = lines.join("\n");
    let end = tail(&text, END_BYTES);
    let before = &text[..text.len() - end.len()];
    if before.is_empty() {
        return end.trim().to_owned();
    }

    let errors = before.lines().filter(|line| ERROR.is_match(line));
    let errors: Vec<&str> = errors.map(|it| head(it, MAX_EARLIER_LINE_BYTES)).collect();
    let errors = errors.join("\n");
    let errors = head(&errors, EARLIER_BYTES);
    format!("{errors}\n[Lines are left out up to here.]\n{end}")
        .trim()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_errors_and_the_lines_before_the_failure_are_kept() {
        let stamped = |text: &str| format!("2025-01-02T03:04:05.678Z {text}\r\n");
        let log = [
            stamped("\x1b[31merror\x1b[0m: the cause"),
            stamped("compiling").repeat(5000),
            stamped("1 test did not pass"),
            stamped("##[error]Process completed with exit code 1."),
            stamped("Post job cleanup.").repeat(1000),
        ];
        let part = telling_part(&log.concat());
        assert!(part.starts_with("error: the cause\n[Lines are left out"));
        assert!(part.ends_with("did not pass\n##[error]Process completed with exit code 1."));
        assert!(part.len() < END_BYTES + 100);
    }
}
