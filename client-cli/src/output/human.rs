//! Formats ids, times, amounts and paths for people to read.

use std::path::Path;

use agentd_protocol::Time;
use agentd_protocol::usage::TOKENS_PER_DOLLAR;

/// Shortens an id to its first eight characters, which commands accept in place of the whole id.
pub(crate) fn id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// Says how long ago a time was, in its largest unit: "just now", "5m ago", "3d ago".
pub(crate) fn ago(time: Time) -> String {
    match (Time::now().unix_millis() - time.unix_millis()) / 1000 {
        ..1 => "just now".into(),
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// Formats a duration in at most two units: "250ms", "12s", "3m 5s", "1h 20m".
pub(crate) fn duration(millis: u64) -> String {
    match millis / 1000 {
        0 => format!("{millis}ms"),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Abbreviates a large number: 950, 12.3k, 1.2M.
pub(crate) fn amount(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        // Anything larger would be rounded to "1000.0k".
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Puts a number before a noun whose plural ends in s: "1 file", "2 files".
pub(crate) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats a cost in US dollars. Less than a cent gets four decimals, so that it does not look
/// free.
pub(crate) fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 {
        format!("${cost:.4}")
    } else {
        format!("${cost:.2}")
    }
}

/// Formats the budget of a run or a schedule, which holds for a model of unknown price too.
pub(crate) fn budget(cost: f64) -> String {
    let tokens = amount((cost * TOKENS_PER_DOLLAR).round() as u64);
    format!("{} (or {tokens} tokens of unknown price)", dollars(cost))
}

/// Formats a path with `~` for the home folder.
pub(crate) fn path(path: &Path) -> String {
    // If the home folder is `/`, every path would start with `~`.
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) if rest.as_os_str().is_empty() => "~".into(),
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}
