-- Times are microseconds since 1970. A due of 0 means never. What users wrote is
-- in request and progress, and in the events' data.
CREATE TABLE fermata_runs (
    created   bigint NOT NULL,
    updated   bigint NOT NULL,
    due       bigint NOT NULL,
    ended     boolean NOT NULL,
    started   boolean NOT NULL,
    temporary boolean NOT NULL,
    id        text COLLATE "C" PRIMARY KEY,
    thread    text COLLATE "C" NOT NULL,
    graph     text COLLATE "C" NOT NULL,
    owner     text COLLATE "C" NOT NULL,
    limit_key text COLLATE "C" NOT NULL,
    state     text COLLATE "C" NOT NULL,
    gate      text COLLATE "C" NOT NULL,
    progress  bytea NOT NULL,
    request   bytea NOT NULL
);
CREATE INDEX fermata_runs_thread ON fermata_runs (thread, created);
CREATE INDEX fermata_runs_lane   ON fermata_runs (thread)           WHERE NOT ended;
CREATE INDEX fermata_runs_state  ON fermata_runs (state, owner)     WHERE NOT ended;
CREATE INDEX fermata_runs_key    ON fermata_runs (limit_key, state) WHERE NOT ended AND limit_key <> '';
CREATE INDEX fermata_runs_gate   ON fermata_runs (gate, created)    WHERE gate <> '';
CREATE INDEX fermata_runs_due    ON fermata_runs (ended, due)       WHERE due <> 0;

-- The few rows that are unfinished change often, however many have ended.
ALTER TABLE fermata_runs SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 10000);

CREATE TABLE fermata_run_events (
    last_id bigint NOT NULL,
    run     text COLLATE "C" NOT NULL,
    data    bytea NOT NULL,
    PRIMARY KEY (run, last_id)
);

-- A readiness check writes to this row.
CREATE TABLE fermata_probe (checks bigint NOT NULL);
INSERT INTO fermata_probe VALUES (0);

-- However a thread is deleted, its runs go with it. A run that was made to outlive
-- its thread goes at its own time.
CREATE FUNCTION fermata_delete_runs() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids text[] := ARRAY(SELECT id FROM deleted WHERE created IS NOT NULL);
BEGIN
    WITH gone AS (DELETE FROM fermata_runs WHERE thread = ANY (ids) AND NOT temporary RETURNING id)
    DELETE FROM fermata_run_events WHERE run = ANY (ARRAY(SELECT id FROM gone));
    RETURN NULL;
END $$;

CREATE TRIGGER fermata_delete_runs AFTER DELETE ON fermata_threads REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT EXECUTE FUNCTION fermata_delete_runs();
