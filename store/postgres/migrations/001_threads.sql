-- A row whose created is null holds only a lease. What a step or a lease changes
-- is in no index, and pages have room to spare, so those updates stay in place.
CREATE TABLE fermata_threads (
    key        bigint GENERATED ALWAYS AS IDENTITY,
    head       bigint NOT NULL DEFAULT 0,
    snapshot   bigint NOT NULL DEFAULT 0,
    expires    timestamptz,
    created    timestamptz,
    updated    timestamptz,
    deadline   timestamptz,
    id         text COLLATE "C" PRIMARY KEY,
    token      text,
    graph      text COLLATE "C" NOT NULL DEFAULT '',
    status     text COLLATE "C" NOT NULL DEFAULT '',
    stamp      text NOT NULL DEFAULT '',
    interrupts bytea,
    -- Each value is JSON text in a string: jsonb itself refuses a NUL.
    metadata   jsonb NOT NULL DEFAULT '{}',
    -- For each metadata key, a digest of its value, for filters.
    labels     jsonb
) WITH (fillfactor = 70);

CREATE INDEX ON fermata_threads (created, id DESC);
CREATE INDEX ON fermata_threads (updated, id DESC);
CREATE INDEX ON fermata_threads (status, graph);
CREATE INDEX ON fermata_threads (deadline) WHERE interrupts IS NOT NULL OR deadline IS NOT NULL;
CREATE INDEX ON fermata_threads USING gin (labels jsonb_path_ops) WHERE labels IS NOT NULL;

CREATE TABLE fermata_chunks (
    thread    bigint NOT NULL,
    first_seq bigint NOT NULL,
    last_seq  bigint NOT NULL,
    data      bytea NOT NULL,
    PRIMARY KEY (thread, last_seq)
);

-- The built-in compression takes longer than the write that it saves.
ALTER TABLE fermata_chunks ALTER data SET STORAGE EXTERNAL;
