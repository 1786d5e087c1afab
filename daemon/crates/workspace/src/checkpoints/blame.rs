//! Decides whose a change is, from the calls and jobs that ran when it was made.

use std::collections::BTreeMap;
use std::path::Path;

use agentd_policy::Footprint;
use agentd_protocol::id::{SessionId, TurnId};
use serde::{Deserialize, Serialize};

use super::alibi::Alibi;
use super::record::{Certainty, Delta, Deltas, Origin};
use super::scan::{Scanner, changed_at};
use super::version::Version;

/// A turn whose checkpoint gets a call's changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub session: SessionId,
    pub turn: TurnId,
}

/// What kind of call makes the changes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Author {
    FileTool,
    Other,
}

/// A call or a job that may be changing files. It is stored while it runs.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Writer {
    /// The call's own turn, and then those of the sessions above it. A restore has none.
    pub(super) owners: Vec<Owner>,
    pub(super) footprint: Footprint,
    pub(super) author: Author,
    pub(super) scanner: Scanner,
    /// In milliseconds since 1970, as `last_seen` is.
    pub(super) began: i64,
    /// Whether it runs in the background, beside whatever the user does.
    pub(super) is_job: bool,
    /// Set once it is over but could not be closed, as after a crash: when it last ran for certain.
    #[serde(skip)]
    pub(super) last_seen: Option<i64>,
    #[serde(skip)]
    pub(super) alibi: Alibi,
}

/// How well a writer explains a change, from the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It could have made the change, but so could the user, who was not waiting for it.
    Possible,
    /// It could have made the change, and its turn was waiting for it.
    Running,
    NamedByJob,
    NamedByCall,
}

/// Returns the changes that each owner gets, by the index of a writer and of the owner within it.
/// `records` says whether a writer learns of a change from this listing, and not from another.
pub(super) fn share_out(
    deltas: &Deltas,
    writers: &[Writer],
    records: impl Fn(usize, &Path, &Delta) -> bool,
) -> BTreeMap<(usize, usize), Deltas> {
    let mut shares: BTreeMap<_, Deltas> = BTreeMap::new();
    for (path, delta) in deltas {
        let evidence: Vec<_> = writers.iter().map(|it| it.explains(path, delta)).collect();
        let Some(best) = evidence.iter().flatten().max().copied() else {
            continue;
        };
        let suspects = || (0..writers.len()).filter(|index| evidence[*index] == Some(best));

        let mut served = Vec::new();
        for index in suspects().filter(|index| records(*index, path, delta)) {
            let writer = &writers[index];
            for (position, owner) in writer.owners.iter().enumerate() {
                if served.contains(&owner) {
                    continue;
                }
                served.push(owner);
                let is_sure = best > Evidence::Possible
                    && suspects().all(|other| writers[other].works_for(&owner.session));
                let share = Delta {
                    origin: match writer.author {
                        Author::FileTool => Origin::FileTools,
                        Author::Other => Origin::Other,
                    },
                    certainty: if is_sure {
                        Certainty::Own
                    } else {
                        Certainty::Doubtful
                    },
                    ..delta.clone()
                };
                let shares = shares.entry((index, position)).or_default();
                shares.insert(path.clone(), share);
            }
        }
    }
    shares
}

impl Writer {
    pub(super) fn works_for(&self, session: &SessionId) -> bool {
        self.owners.iter().any(|owner| owner.session == *session)
    }

    /// Whether a change is to one of the writer's targets, or is a new folder that holds one.
    pub(super) fn names(&self, path: &Path, delta: &Delta) -> bool {
        let mut later = self.footprint.targets.range(path.to_owned()..);
        self.footprint.names(path)
            || (delta.is_folder() && later.next().is_some_and(|it| it.starts_with(path)))
    }

    /// Whether the writer may change anything at or under `path`.
    pub(super) fn reaches(&self, path: &Path) -> bool {
        let root = &self.scanner.root;
        let mut later = self.footprint.targets.range(path.to_owned()..);
        self.footprint.names(path)
            || later.next().is_some_and(|it| it.starts_with(path))
            || (!self.footprint.is_exact() && (path.starts_with(root) || root.starts_with(path)))
    }

    fn explains(&self, path: &Path, delta: &Delta) -> Option<Evidence> {
        let footprint = &self.footprint;
        let is_named = self.names(path, delta);
        if !is_named && (footprint.is_exact() || !path.starts_with(&self.scanner.root)) {
            return None;
        }
        if self.last_seen.is_some_and(|seen| changed_after(path, seen)) {
            return Some(Evidence::Possible);
        }
        if !is_named && self.alibi.covers(&self.scanner.root, path) {
            return Some(Evidence::Possible);
        }

        // In `touch app.js && npm start`, naming the file says nothing of a change an hour later.
        let is_lasting = footprint.is_exact()
            || footprint.outputs.contains(path)
            || delta.after == Version::Absent;
        Some(match (self.is_job, is_named) {
            (false, true) => Evidence::NamedByCall,
            (false, false) => Evidence::Running,
            (true, true) if is_lasting => Evidence::NamedByJob,
            (true, _) => Evidence::Possible,
        })
    }
}

/// Whether a file, or for a deleted one its folder, was last changed after `time`.
fn changed_after(path: &Path, time: i64) -> bool {
    let nearest = path.ancestors().find_map(|it| it.symlink_metadata().ok());
    nearest.is_none_or(|metadata| changed_at(&metadata) > time)
}
