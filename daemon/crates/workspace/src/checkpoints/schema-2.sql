-- A second listing, whose entries replace those of `tree`, so that a small change is a small write.
-- An absent entry stands for a removal.
ALTER TABLE baselines ADD COLUMN amendments TEXT;
-- Set while a call or a job runs: JSON that says whose it is and what it can change. The row then
-- lists the paths that the call names, and its `root` is only a key.
ALTER TABLE baselines ADD COLUMN watch TEXT;

-- 0: the turn's own. 1: someone else changed the file in between. 2: it may be someone else's.
ALTER TABLE changes ADD COLUMN certainty INTEGER NOT NULL DEFAULT 0;

-- Set on a restore from before its first write until its event is in the session's log, as JSON.
ALTER TABLE checkpoints ADD COLUMN unlogged TEXT;

PRAGMA user_version = 2;
