-- Times are Unix microseconds. A row whose created is null holds only a lease.
CREATE TABLE fermata_threads (
    key        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL,
    token      TEXT NOT NULL DEFAULT '',
    expires    INTEGER NOT NULL DEFAULT 0,
    created    INTEGER,
    updated    INTEGER,
    graph      TEXT NOT NULL DEFAULT '',
    status     TEXT NOT NULL DEFAULT '',
    head       INTEGER NOT NULL DEFAULT 0, -- as of the summary, so that a lost last row is missed
    snapshot   INTEGER NOT NULL DEFAULT 0,
    stamp      TEXT NOT NULL DEFAULT '',
    deadline   INTEGER,
    interrupts BLOB,
    metadata   TEXT NOT NULL DEFAULT '{}'
) STRICT;

CREATE UNIQUE INDEX fermata_threads_id ON fermata_threads (id);
CREATE INDEX fermata_threads_created ON fermata_threads (created, id DESC) WHERE created IS NOT NULL;
CREATE INDEX fermata_threads_updated ON fermata_threads (updated, id DESC) WHERE created IS NOT NULL;
CREATE INDEX fermata_threads_status ON fermata_threads (status, graph) WHERE created IS NOT NULL;
CREATE INDEX fermata_threads_deadline ON fermata_threads (deadline) WHERE interrupts IS NOT NULL OR deadline IS NOT NULL;

-- A digest of each metadata key with its value, for filters.
CREATE TABLE fermata_labels (
    label  BLOB NOT NULL,
    thread INTEGER NOT NULL,
    PRIMARY KEY (label, thread)
) STRICT, WITHOUT ROWID;

-- The journals. A thread's head moves with its highest last_seq, so a step writes only here.
CREATE TABLE fermata_chunks (
    thread    INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq  INTEGER NOT NULL,
    data      BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX fermata_chunks_seq ON fermata_chunks (thread, last_seq);
