-- The log: one stream for each session, and one for each project's task graph.
CREATE TABLE events (
    stream TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    type   TEXT NOT NULL,
    event  TEXT NOT NULL, -- JSON as clients see it, without `seq` and `sessionId`
    detail TEXT,          -- JSON that only the daemon reads
    UNIQUE (stream, seq)
) STRICT;

-- Large payloads, stored once by hash, and the streams that refer to them.
CREATE TABLE blobs (
    name TEXT PRIMARY KEY,
    data BLOB NOT NULL
) STRICT;

CREATE TABLE blob_uses (
    stream TEXT NOT NULL,
    name   TEXT NOT NULL,
    PRIMARY KEY (stream, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX blob_uses_by_name ON blob_uses (name);

-- The results of requests that carried an idempotency key.
CREATE TABLE receipts (
    key    TEXT PRIMARY KEY,
    stream TEXT NOT NULL,
    result TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX receipts_by_stream ON receipts (stream);

-- A stream's state at one event. Any row may be deleted at any time.
CREATE TABLE snapshots (
    stream  TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    seq     INTEGER NOT NULL,
    state   TEXT NOT NULL
) STRICT;

-- The tables below exist for queries, and are written in the same transaction as their events.

CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    cwd        TEXT NOT NULL,
    parent_id  TEXT,
    has_work   INTEGER NOT NULL, -- the daemon takes it up when it starts
    updated_at INTEGER NOT NULL, -- Unix milliseconds
    summary    TEXT NOT NULL     -- JSON as `session/list` returns it
) STRICT, WITHOUT ROWID;

CREATE INDEX sessions_by_time ON sessions (updated_at, id);
CREATE INDEX sessions_by_cwd ON sessions (cwd, updated_at, id);
CREATE INDEX sessions_by_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX sessions_with_work ON sessions (updated_at, id) WHERE has_work;

CREATE TABLE approvals (
    position   INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL,
    pending    TEXT -- JSON as `approval/list` returns it; NULL once it is answered
) STRICT;

CREATE INDEX approvals_pending ON approvals (position) WHERE pending IS NOT NULL;
CREATE INDEX approvals_by_session ON approvals (session_id);

-- What the user and the model said, for `session/search`.
CREATE TABLE said (
    position   INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    seq        INTEGER NOT NULL,
    text       TEXT NOT NULL
) STRICT;

CREATE INDEX said_by_session ON said (session_id);

CREATE VIRTUAL TABLE said_words USING fts5 (text, content = said, content_rowid = position, tokenize = 'porter unicode61');

CREATE TRIGGER said_added AFTER INSERT ON said BEGIN
    INSERT INTO said_words (rowid, text) VALUES (new.position, new.text);
END;

CREATE TRIGGER said_deleted AFTER DELETE ON said BEGIN
    INSERT INTO said_words (said_words, rowid, text) VALUES ('delete', old.position, old.text);
END;
