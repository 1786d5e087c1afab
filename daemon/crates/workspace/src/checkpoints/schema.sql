-- File contents, stored once each under their BLAKE3 hash.
CREATE TABLE objects (hash TEXT PRIMARY KEY, content BLOB NOT NULL);

-- The listings that scans made, by their hash.
CREATE TABLE trees (hash TEXT PRIMARY KEY, listing BLOB NOT NULL);

-- The latest listing of each project folder. The next scan reads only the files whose stamp differs
-- from it.
CREATE TABLE baselines (root BLOB PRIMARY KEY, tree TEXT NOT NULL, at INTEGER NOT NULL);

CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    turn TEXT NOT NULL,
    -- 'open' while the turn runs, then 'turn'. A 'restore' is what an undo changed, for a redo.
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    root BLOB NOT NULL,
    -- Only 0.1.0 set this: the listing from before an open turn's first change.
    tree TEXT,
    -- What the scans could not cover, in words.
    gap TEXT,
    -- The branch that was checked out when the turn ended or the restore was made, if any.
    branch TEXT,
    -- The restore that took this turn back.
    undone_by INTEGER,
    -- Its contents were deleted to stay under the quota.
    expired INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX checkpoints_by_session ON checkpoints (session, id);
CREATE INDEX checkpoints_by_tree ON checkpoints (tree) WHERE tree IS NOT NULL;

-- Versions are JSON.
CREATE TABLE changes (
    checkpoint INTEGER NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
    path BLOB NOT NULL,
    before TEXT NOT NULL,
    after TEXT NOT NULL,
    by_tools INTEGER NOT NULL,
    PRIMARY KEY (checkpoint, path)
) WITHOUT ROWID;

PRAGMA user_version = 1;
