//! The steps in the life of a turn's checkpoint: opening it, adding to it and closing it. Every
//! call blocks.

use std::path::Path;

use agentd_protocol::checkpoint::CheckpointCreated;
use agentd_protocol::id::SessionId;
use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::blame::Owner;
use super::compare::Comparison;
use super::db::{Batch, Db};
use super::merge::without_ours;
use super::record::{
    Certainty, Delta, Deltas, HAS_BUILD_OUTPUT, HAS_CONTENT, Kind, Origin, Record,
    delete_unused_trees,
};
use super::rules::Rules;
use super::scan::{Pass, Scanner};
use super::version::Version;
use super::{head, report};

/// Returns the checkpoint to which a turn's changes are added, and creates one of `kind` if need be.
pub(super) fn open(db: &Db, owner: &Owner, kind: Kind, root: &Path) -> Result<Record> {
    match db.record(&owner.session, &owner.turn)? {
        Some(record) if !record.undone && !record.expired => Ok(record),
        _ => db.add_record(&owner.session, &Record::new(kind, &owner.turn, root)),
    }
}

/// Adds changes to a turn's checkpoint.
pub(super) fn add(
    db: &Db,
    batch: &mut Batch,
    owner: &Owner,
    root: &Path,
    deltas: Deltas,
) -> Result<()> {
    // The user works beside a job. That must not bring an undone turn back to the top of the list.
    let is_sure = |delta: &Delta| delta.certainty == Certainty::Own;
    let record = match db.record(&owner.session, &owner.turn)? {
        Some(record) if !record.undone && !record.expired => record,
        Some(_) if !deltas.values().any(is_sure) => return Ok(()),
        _ => open(db, owner, Kind::Turn, root)?,
    };

    let mut earlier = db.deltas_near(record.id, &deltas)?;
    for (path, later) in deltas {
        let delta = match earlier.remove(&path) {
            Some(earlier) => join(db, batch, earlier, later)?,
            None => later,
        };
        let cancels_out = delta.before == delta.after
            && delta.before.is_restorable()
            && delta.certainty != Certainty::Mixed;
        if cancels_out {
            batch.remove_delta(record.id, &path);
        } else {
            batch.set_delta(record.id, &path, &delta)?;
        }
    }
    Ok(())
}

/// Notes that a turn may have changed more than its checkpoint knows.
pub(super) fn add_gap(db: &Db, owner: &Owner, root: &Path, gap: &str) -> Result<()> {
    let record = open(db, owner, Kind::Turn, root)?;
    if record.gap.is_some() {
        return Ok(());
    }
    let update = sqlx::query("UPDATE checkpoints SET gap = ? WHERE id = ?");
    db.commit(vec![update.bind(gap).bind(record.id)])
}

/// Makes one change of two that a turn made to the same path.
fn join(db: &Db, batch: &mut Batch, earlier: Delta, later: Delta) -> Result<Delta> {
    let is_doubtful = |delta: &Delta| delta.certainty == Certainty::Doubtful;
    // A doubtful change beside a sure one is taken for the user's, which undo then keeps.
    match (is_doubtful(&earlier), is_doubtful(&later)) {
        (false, true) => return Ok(earlier),
        (true, false) => return Ok(later),
        _ if earlier.before == later.before && later.before.is_restorable() => return Ok(later),
        _ => {}
    }

    let mut joined = Delta {
        before: earlier.before.clone(),
        after: later.after,
        origin: earlier.origin.then(later.origin),
        certainty: earlier.certainty,
    };
    let is_built = earlier.after == Version::Rebuildable
        || earlier.origin == Origin::Build
        || later.origin == Origin::Build;
    if earlier.after != later.before && !is_built {
        match rebase(db, batch, &earlier, &later.before)? {
            Some(before) => joined.before = before,
            None => joined.certainty = joined.certainty.max(Certainty::Mixed),
        }
    }
    Ok(joined)
}

/// Someone has turned what `ours` left into `theirs`. Returns the file with only their change.
fn rebase(db: &Db, batch: &mut Batch, ours: &Delta, theirs: &Version) -> Result<Option<Version>> {
    let mut contents = Vec::new();
    let mut modes = Vec::new();
    for version in [&ours.before, &ours.after, theirs] {
        let Version::File { hash, mode } = version else {
            return Ok(None);
        };
        let Ok(content) = db.content(hash) else {
            return Ok(None);
        };
        contents.push(content);
        modes.push(*mode);
    }

    let Some(content) = without_ours(&contents[0], &contents[1], &contents[2]) else {
        return Ok(None);
    };
    let they_kept_the_mode = modes[1] == modes[2];
    Ok(Some(Version::File {
        hash: batch.save(content)?,
        mode: modes[if they_kept_the_mode { 0 } else { 2 }],
    }))
}

/// Whether something that may add to a checkpoint is still running when its turn ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Jobs {
    Running,
    None,
}

/// Closes a checkpoint, and returns its summary if it has any content.
pub(super) fn close(db: &Db, record: &Record, jobs: Jobs) -> Result<Option<CheckpointCreated>> {
    let deltas = db.deltas(record.id)?;
    let has_content = record.gap.is_some() || deltas.values().any(|delta| !delta.is_folder());
    let close = sqlx::query("UPDATE checkpoints SET kind = 'turn', branch = ? WHERE id = ?");
    let mut statements = vec![close.bind(head::branch(&record.root)).bind(record.id)];
    // An empty checkpoint keeps its place in the order for what a job may still change.
    if !has_content && jobs == Jobs::None {
        let delete = format!("DELETE FROM checkpoints WHERE id = ? AND NOT {HAS_BUILD_OUTPUT}");
        statements.push(sqlx::query(AssertSqlSafe(delete)).bind(record.id));
    }
    db.commit(statements)?;
    Ok(has_content.then(|| report::summary(record, &deltas)))
}

/// Closes the checkpoints of a session's turns that ended without doing so.
pub(super) fn close_abandoned(db: &Db, session: &SessionId) -> Result<()> {
    let close = format!(
        "UPDATE checkpoints SET kind = 'turn' WHERE session = ? AND kind = 'open'
         AND ({HAS_CONTENT} OR {HAS_BUILD_OUTPUT})"
    );
    let delete = "DELETE FROM checkpoints WHERE session = ? AND kind = 'open'";
    db.commit(vec![
        sqlx::query(AssertSqlSafe(close)).bind(session.as_str()),
        sqlx::query(delete).bind(session.as_str()),
    ])
}

/// Works out the changes so far of the turns that 0.1.0 left open. Such a checkpoint has a listing
/// from before the turn, and for each file that a tool was about to write only the old version.
pub(super) fn upgrade_open(db: &Db, scanner_at: impl Fn(&Path) -> Scanner) -> Result<()> {
    let sql = "
        SELECT * FROM checkpoints WHERE kind = 'open' AND (tree IS NOT NULL OR id IN
            (SELECT checkpoint FROM changes WHERE by_tools = 1 AND before = after AND NOT certainty))";
    for record in db.rows::<Record>(sqlx::query(sql))? {
        let mut batch = db.batch();
        let save = &mut |content| batch.save(content);
        let mut deltas = Deltas::new();
        if let Some(before) = record.tree.as_ref().and_then(|hash| db.tree(hash).ok())
            && record.root.is_dir()
        {
            let root = &record.root;
            let after = scanner_at(root).scan(Pass::Later, &mut Rules::new(root), &before, save)?;
            let comparison = Comparison {
                root,
                before: &before,
                after: after.as_ref(),
                began: record.at.unix_millis(),
            };
            deltas = comparison.deltas(save)?;
        }
        for (path, mut delta) in db.deltas(record.id)? {
            delta.after = Version::observe(&path, save)?;
            let scanned = deltas.get(&path).map(|it| &it.before);
            if !scanned.is_some_and(|it| it.is_restorable() && *it != delta.before) {
                deltas.insert(path, delta);
            }
        }

        batch.push(sqlx::query("DELETE FROM changes WHERE checkpoint = ?").bind(record.id));
        for (path, delta) in &deltas {
            if delta.before != delta.after || !delta.before.is_restorable() {
                batch.set_delta(record.id, path, delta)?;
            }
        }
        batch.push(sqlx::query("UPDATE checkpoints SET tree = NULL WHERE id = ?").bind(record.id));
        batch.push(delete_unused_trees());
        batch.commit()?;
    }
    Ok(())
}
