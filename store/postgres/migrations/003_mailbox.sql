-- The counts and mail_due sum up a thread's rows below, and whoever changes those holds
-- the lock on this one. sees_mail says that its last summary came from a writer that
-- keeps waits, so that its deadline is not a due time. Times are Unix microseconds.
ALTER TABLE fermata_threads
    ADD last_mail    bigint NOT NULL DEFAULT 0,
    ADD signal_bytes bigint NOT NULL DEFAULT 0,
    ADD unread       integer NOT NULL DEFAULT 0,
    ADD signals      integer NOT NULL DEFAULT 0,
    ADD cancels      integer NOT NULL DEFAULT 0,
    ADD waits        integer NOT NULL DEFAULT 0,
    ADD questions    integer NOT NULL DEFAULT 0,
    ADD ready        integer NOT NULL DEFAULT 0,
    ADD mail_due     bigint,
    ADD sees_mail    boolean NOT NULL DEFAULT false;

CREATE INDEX ON fermata_threads (mail_due) WHERE questions > 0 OR mail_due IS NOT NULL;

-- Most threads have a row or two here, so the planner would as soon read all of a
-- thread's as look one up, and some threads have 20,000. An index that begins with the
-- thread therefore has a condition, which only the queries meant for it repeat.

-- state is 0 for a free signal, 2 for the key of an entry that was taken, and otherwise 1.
CREATE TABLE fermata_mail (
    seq    bigint NOT NULL,
    sent   bigint NOT NULL,
    size   bigint NOT NULL,
    head   bigint NOT NULL,
    state  bigint NOT NULL,
    thread text COLLATE "C" NOT NULL,
    kind   text NOT NULL,
    key    text COLLATE "C" NOT NULL,
    topic  text COLLATE "C" NOT NULL,
    wait   text COLLATE "C" NOT NULL,
    run    text NOT NULL,
    data   bytea,
    PRIMARY KEY (seq, thread)
);

CREATE UNIQUE INDEX ON fermata_mail (key, thread) WHERE key <> '';
CREATE INDEX ON fermata_mail (wait, thread) WHERE wait <> '';
CREATE INDEX ON fermata_mail (thread, state, seq) WHERE kind <> '';
CREATE INDEX ON fermata_mail (thread, topic, seq) WHERE state = 0 AND topic <> '';

-- settled is 0 while a wait is unsettled, -1 if its holder settled it, or an entry's seq.
CREATE TABLE fermata_waits (
    since    bigint NOT NULL,
    settled  bigint NOT NULL,
    until    bigint,
    thread   text COLLATE "C" NOT NULL,
    id       text COLLATE "C" NOT NULL,
    race     text NOT NULL,
    race_key text COLLATE "C" NOT NULL,
    topic    text COLLATE "C" NOT NULL,
    audience jsonb,
    question bytea,
    PRIMARY KEY (id, thread)
);

CREATE INDEX ON fermata_waits (race_key, thread);
CREATE INDEX ON fermata_waits (thread) WHERE id <> '';
CREATE INDEX ON fermata_waits (thread, topic, since, id) WHERE settled = 0 AND topic <> '';
CREATE INDEX ON fermata_waits (thread, until) WHERE settled = 0 AND until IS NOT NULL;
CREATE INDEX ON fermata_waits USING gin (audience) WITH (fastupdate = off) WHERE settled = 0 AND audience IS NOT NULL;
