//! Tells which of the host's files a sandboxed command can read, for code that reads on a command's
//! behalf from outside the sandbox.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentd_protocol::{Env, Paths};
use nix::unistd::{getegid, geteuid};

use super::home::Survey;
use super::layout::{Layout, View, home, real_path};
use crate::Sandbox;

/// The files under `/proc` that read the same for every process.
const SHARED_IN_PROC: [&str; 5] = ["cpuinfo", "loadavg", "meminfo", "uptime", "version"];

/// The host's files as a command with no further access sees them.
pub struct Visibility(Layout);

impl Visibility {
    /// `env` is the command's environment. This blocks.
    pub fn new(sandbox: &Sandbox, paths: &Paths, env: &Env) -> Self {
        let survey = Survey::current(sandbox, paths, &home(paths, env), env);
        let mut layout = Layout::basic(sandbox, paths, &survey);
        for path in sandbox.hidden.iter().filter_map(real_path) {
            layout.set(path, View::Hidden);
        }
        layout.hide_home(sandbox, &survey);
        layout.make_private(sandbox, Path::new(""), paths, env);
        Self(layout)
    }

    /// Whether the sandbox conceals a path that has no link in it. The host's temporary folders and
    /// sockets do not count.
    pub fn hides(&self, real: &Path) -> bool {
        match self.0.view_of(real) {
            View::Hidden | View::Blank | View::Scrubbed(_) => true,
            View::Unlisted => !self.is_way_in(real),
            _ => false,
        }
    }

    /// Whether an unlisted folder exists in the sandbox, because something inside it is shown.
    fn is_way_in(&self, folder: &Path) -> bool {
        let is_shown = |(_, view): (_, &View)| matches!(view, View::ReadOnly | View::Writable);
        self.0.view_of(folder) == &View::Unlisted && self.0.inside(folder).any(is_shown)
    }

    /// Whether a command finds the host's own file at a path that has no link in it.
    pub fn shows(&self, real: &Path) -> bool {
        if let Ok(name) = real.strip_prefix("/proc") {
            return SHARED_IN_PROC.iter().any(|shared| name == *shared);
        }
        let is_mounted =
            matches!(self.0.view_of(real), View::ReadOnly | View::Writable) || self.is_way_in(real);
        is_mounted && !real.starts_with("/dev") && (!geteuid().is_root() || modes_allow(real))
    }
}

/// Whether root could read a file without its privilege, which it does not have in the sandbox.
fn modes_allow(real: &Path) -> bool {
    const READ: u32 = 0o4;
    const SEARCH: u32 = 0o1;
    real.ancestors().all(|path| {
        let Ok(file) = path.metadata() else {
            return true;
        };
        let shift = if file.uid() == geteuid().as_raw() {
            6
        } else if file.gid() == getegid().as_raw() {
            3
        } else {
            0
        };
        let needed = if path == real { READ } else { SEARCH };
        (file.mode() >> shift) & needed != 0
    })
}
