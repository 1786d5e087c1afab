//! Tells the user, in `agentctl doctor`, what the sandbox confines on this machine and what it does
//! not.

use agentd_protocol::daemon::{Finding, Health};

use super::{Abilities, Confinement};

/// The first version of Landlock that the sandbox uses beside namespaces.
const LANDLOCK_USABLE: i32 = 2;
/// The first version of Landlock that bars signals and abstract sockets.
const LANDLOCK_SCOPES: i32 = 6;
/// The first version of Landlock that bars all Unix sockets.
const LANDLOCK_UNIX_SOCKETS: i32 = 9;

const CONFINED_BY_NAMESPACES: &str = "\
    Commands write only to the workspace, a private /tmp and the project's tool caches; .git, hooks \
    and other files that run outside the sandbox are protected; the home folder shows only what a \
    build needs; the daemon's files and the host's sockets are hidden; the network is the session's \
    own loopback, and approved hosts through a proxy";

const CONFINED_BY_LANDLOCK: &str = "\
    Commands write only to the workspace, $TMPDIR and the project's tool caches; they read only what \
    a build needs of the home folder; the daemon's files and the host's sockets are closed to them; \
    they have no network, not even loopback or sandbox.hosts";

impl Abilities {
    /// Describes this machine's sandbox and its gaps.
    pub fn finding(&self) -> Finding {
        let landlock = self.landlock;
        let obstacle = self.obstacle.as_deref().unwrap_or_default();

        let (health, summary) = match self.confinement {
            Confinement::Namespaces => {
                let mechanisms = if landlock < LANDLOCK_USABLE {
                    "namespaces".into()
                } else {
                    format!("namespaces, Landlock {landlock}")
                };
                let summary = format!("{mechanisms} and seccomp. {CONFINED_BY_NAMESPACES}");
                (Health::Ok, summary)
            }
            Confinement::Landlock => {
                let advice = format!("allow user namespaces for the full sandbox ({obstacle})");
                let summary = format!(
                    "Landlock {landlock} and seccomp only: {advice}. {CONFINED_BY_LANDLOCK}"
                );
                (Health::Warning, summary)
            }
            Confinement::None => {
                let message = format!(
                    "none ({obstacle}; no Landlock 3 or later). Commands ask first, in auto mode \
                     too, and run with all your rights"
                );
                return Finding::new("sandbox", Health::Warning, message);
            }
        };

        let message = format!("{summary}. Not confined: {}.", self.gaps().join("; "));
        Finding::new("sandbox", health, message)
    }

    /// What a command can still do, on a machine that has a sandbox.
    fn gaps(&self) -> Vec<&'static str> {
        let mut gaps = Vec::new();
        if self.confinement == Confinement::Namespaces {
            if self.landlock < LANDLOCK_UNIX_SOCKETS {
                gaps.push(
                    "a host socket outside /run and /tmp that appears after the command starts is \
                     reachable",
                );
            }
            if self.landlock < LANDLOCK_SCOPES {
                gaps.push("with network access, so are the host's abstract sockets");
            }
            if self.landlock < LANDLOCK_USABLE {
                gaps.push("commands can inspect those of other sessions, and write to devices");
            }
        } else {
            gaps.push(
                ".git is writable, and hooks and settings are put back only when a command ends",
            );
            gaps.push("files that rules deny are readable in the workspace");
            gaps.push("file modes and times can be changed anywhere, and /dev/shm is shared");
        }

        if self.landlock < LANDLOCK_SCOPES {
            gaps.push("commands can signal your other processes");
        }
        gaps.push(
            "files outside the home folder are readable; hooks and MCP servers run outside it",
        );
        gaps
    }
}
