//! Keeps the schedules of a restored backup from firing a second time for the same moment.

use agentd_protocol::Time;
use agentd_protocol::schedule::FiringOutcome;
use agentd_store::{Statement, Store, StoreError};

use super::{history, label};

/// Pauses each schedule that has come due since the backup was made, and returns their names.
pub(crate) async fn pause_overdue(store: &Store) -> Result<Vec<String>, StoreError> {
    const REASON: &str = "it comes from a backup, and may have fired since that was made";

    let mut paused = Vec::new();
    for mut schedule in store.schedules().await? {
        let is_starting = history::pending_firing(&schedule).is_some();
        let is_overdue = schedule.next_at.is_some_and(|due| due <= Time::now());
        if !is_starting && !is_overdue {
            continue;
        }
        if is_starting {
            history::abandon_firing(&mut schedule, FiringOutcome::Skipped, REASON.to_owned());
        }
        history::pause(&mut schedule, REASON.to_owned());
        let saving = Statement::save_schedule(&schedule)?;
        store.write(vec![saving]).await?;
        paused.push(label(&schedule).to_owned());
    }
    Ok(paused)
}
