-- The counts and mail_due sum up a thread's rows below. sees_mail says that its last
-- summary came from a writer that keeps waits, so that its deadline is not a due time.
ALTER TABLE fermata_threads ADD last_mail    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD unread       INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD signals      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD signal_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD cancels      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD waits        INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD questions    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD ready        INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD sees_mail    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fermata_threads ADD mail_due     INTEGER;

CREATE INDEX fermata_threads_mail ON fermata_threads (mail_due) WHERE questions > 0 OR mail_due IS NOT NULL;

-- state is 0 for a free signal, 2 for the key of an entry that was taken, and otherwise 1.
CREATE TABLE fermata_mail (
    thread INTEGER NOT NULL,
    seq    INTEGER NOT NULL,
    state  INTEGER NOT NULL,
    kind   TEXT NOT NULL,
    key    TEXT NOT NULL,
    topic  TEXT NOT NULL,
    wait   TEXT NOT NULL,
    run    TEXT NOT NULL,
    sent   INTEGER NOT NULL,
    size   INTEGER NOT NULL,
    head   INTEGER NOT NULL,
    data   BLOB
) STRICT;

CREATE UNIQUE INDEX fermata_mail_seq ON fermata_mail (thread, seq);
CREATE UNIQUE INDEX fermata_mail_key ON fermata_mail (thread, key) WHERE key <> '';
CREATE INDEX fermata_mail_state ON fermata_mail (thread, state, seq);
CREATE INDEX fermata_mail_wait ON fermata_mail (thread, wait) WHERE wait <> '';
CREATE INDEX fermata_mail_free ON fermata_mail (thread, topic, seq) WHERE state = 0;

-- settled is 0 while a wait is unsettled, -1 if its holder settled it, or an entry's seq.
CREATE TABLE fermata_waits (
    thread   INTEGER NOT NULL,
    id       TEXT NOT NULL,
    race     TEXT NOT NULL,
    race_key TEXT NOT NULL,
    since    INTEGER NOT NULL,
    topic    TEXT NOT NULL,
    until    INTEGER,
    settled  INTEGER NOT NULL,
    audience TEXT, -- a JSON array
    question BLOB
) STRICT;

CREATE UNIQUE INDEX fermata_waits_id ON fermata_waits (thread, id);
CREATE INDEX fermata_waits_race ON fermata_waits (thread, race_key);
CREATE INDEX fermata_waits_topic ON fermata_waits (thread, topic, since, id) WHERE settled = 0 AND topic <> '';
CREATE INDEX fermata_waits_until ON fermata_waits (thread, until) WHERE settled = 0 AND until IS NOT NULL;

-- Each name in the audience of each unsettled question, for filters.
CREATE TABLE fermata_audiences (
    name   TEXT NOT NULL,
    thread INTEGER NOT NULL,
    wait   TEXT NOT NULL,
    PRIMARY KEY (name, thread, wait)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER fermata_waits_opened AFTER INSERT ON fermata_waits WHEN new.audience IS NOT NULL BEGIN
    INSERT OR IGNORE INTO fermata_audiences
    SELECT value, new.thread, new.id FROM json_each(new.audience) WHERE new.settled = 0 AND new.question IS NOT NULL;
END;

CREATE TRIGGER fermata_waits_settled AFTER UPDATE OF settled ON fermata_waits WHEN new.audience IS NOT NULL BEGIN
    DELETE FROM fermata_audiences WHERE name IN (SELECT value FROM json_each(old.audience)) AND thread = old.thread AND wait = old.id;
    INSERT OR IGNORE INTO fermata_audiences
    SELECT value, new.thread, new.id FROM json_each(new.audience) WHERE new.settled = 0 AND new.question IS NOT NULL;
END;

CREATE TRIGGER fermata_waits_closed AFTER DELETE ON fermata_waits WHEN old.audience IS NOT NULL BEGIN
    DELETE FROM fermata_audiences WHERE name IN (SELECT value FROM json_each(old.audience)) AND thread = old.thread AND wait = old.id;
END;
