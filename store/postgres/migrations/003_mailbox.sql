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

-- A ref joins a thread's ID to a name in it, and is null if there is no name. With an index
-- on the two apart, the planner would as soon read all of a thread's rows as look one up,
-- since most threads have one or two. Some have 20,000.

-- state is 0 for a free signal, 2 for the key of an entry that was taken, and otherwise 1.
CREATE TABLE fermata_mail (
    seq       bigint NOT NULL,
    sent      bigint NOT NULL,
    size      bigint NOT NULL,
    head      bigint NOT NULL,
    state     bigint NOT NULL,
    ref       text COLLATE "C" PRIMARY KEY,
    key_ref   text COLLATE "C",
    topic_ref text COLLATE "C",
    wait_ref  text COLLATE "C",
    thread    text COLLATE "C" NOT NULL,
    kind      text NOT NULL,
    key       text NOT NULL,
    topic     text NOT NULL,
    wait      text NOT NULL,
    run       text NOT NULL,
    data      bytea
);

CREATE INDEX ON fermata_mail (thread, state, seq) WHERE thread <> '';
CREATE UNIQUE INDEX ON fermata_mail (key_ref) WHERE key_ref IS NOT NULL;
CREATE INDEX ON fermata_mail (wait_ref) WHERE wait_ref IS NOT NULL;
CREATE INDEX ON fermata_mail (topic_ref, seq) WHERE state = 0 AND topic_ref IS NOT NULL;

-- settled is 0 while a wait is unsettled, -1 if its holder settled it, or an entry's seq.
CREATE TABLE fermata_waits (
    since     bigint NOT NULL,
    settled   bigint NOT NULL,
    until     bigint,
    ref       text COLLATE "C" PRIMARY KEY,
    race_ref  text COLLATE "C" NOT NULL,
    topic_ref text COLLATE "C",
    thread    text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    race      text NOT NULL,
    topic     text NOT NULL,
    audience  jsonb,
    question  bytea
);

CREATE INDEX ON fermata_waits (thread, settled, until) WHERE thread <> '';
CREATE INDEX ON fermata_waits (race_ref);
CREATE INDEX ON fermata_waits (topic_ref, since, id) WHERE settled = 0 AND topic_ref IS NOT NULL;
CREATE INDEX ON fermata_waits USING gin (audience) WITH (fastupdate = off) WHERE settled = 0 AND audience IS NOT NULL;
