//! What shows that a command did not make a change, although it was running at the time.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentd_exec::protected;

use super::scan::{CLOCK_LAG, changed_at};

/// A larger file may have been written through a memory map, or in one long call. A count of
/// written bytes shows neither in time.
const MAX_EDITED_BYTES: u64 = 1 << 20;
/// How many other counts may come between two equal ones. A count is too high while output is in the
/// pipe.
const MAX_STRAY_COUNTS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Alibi {
    /// Whether its sandbox keeps the protected files at the top of the project from it.
    pub(super) is_guarded: bool,
    /// The times in which it wrote to no file, oldest first.
    pauses: Vec<Pause>,
}

/// A time in which a command's count of written bytes stood still, in milliseconds since 1970.
#[derive(Clone, Copy)]
struct Pause {
    written: u64,
    from: i64,
    to: i64,
}

impl Alibi {
    /// Adds one reading of the count, which was taken at some time during `span`.
    pub(super) fn add_count(&mut self, written: u64, span: Range<i64>) {
        let reading = Pause {
            written,
            from: span.end,
            to: span.start,
        };
        let recent = self.pauses.len().saturating_sub(MAX_STRAY_COUNTS + 1);
        let is_same = |pause: &Pause| pause.written == reading.written;
        if let Some(position) = self.pauses[recent..].iter().position(is_same) {
            self.pauses.truncate(recent + position + 1);
            self.pauses[recent + position].to = reading.to;
            return;
        }
        // A busy command must not make the list grow.
        if self.pauses.get(recent).is_some_and(|it| it.to <= it.from) && recent > 0 {
            self.pauses.remove(recent);
        }
        self.pauses.push(reading);
    }

    /// Whether the last change at `path` was probably someone else's. This blocks.
    pub(super) fn covers(&self, root: &Path, path: &Path) -> bool {
        let top = path.strip_prefix(root).ok().and_then(|it| it.iter().next());
        let is_protected = top.is_some_and(|top| protected::is_listed(Path::new(top)));
        (self.is_guarded && is_protected) || self.was_saved_in_pause(path)
    }

    fn was_saved_in_pause(&self, path: &Path) -> bool {
        if self.pauses.is_empty() {
            return false;
        }
        let Ok(file) = path.symlink_metadata() else {
            return false;
        };
        // An empty file takes no write, and whole seconds are too coarse to place one.
        if !file.is_file()
            || !(1..=MAX_EDITED_BYTES).contains(&file.len())
            || file.ctime_nsec() == 0
        {
            return false;
        }
        let first = file
            .mtime()
            .saturating_mul(1000)
            .saturating_add(file.mtime_nsec() / 1_000_000);
        let last = changed_at(&file) + CLOCK_LAG.as_millis() as i64;
        let mut pauses = self.pauses.iter();
        first <= last && pauses.any(|pause| pause.from < first && last < pause.to)
    }
}
