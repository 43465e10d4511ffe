-- Times are microseconds since 1970. A due of 0 means never. What users wrote is
-- in request and progress, and in the events' data.
CREATE TABLE fermata_runs (
    created   integer NOT NULL,
    updated   integer NOT NULL,
    due       integer NOT NULL,
    ended     boolean NOT NULL,
    started   boolean NOT NULL,
    temporary boolean NOT NULL,
    id        text PRIMARY KEY,
    thread    text NOT NULL,
    graph     text NOT NULL,
    owner     text NOT NULL,
    limit_key text NOT NULL,
    state     text NOT NULL,
    gate      text NOT NULL,
    progress  blob NOT NULL,
    request   blob NOT NULL
);
CREATE INDEX fermata_runs_thread ON fermata_runs (thread, created);
CREATE INDEX fermata_runs_lane   ON fermata_runs (thread)           WHERE NOT ended;
CREATE INDEX fermata_runs_state  ON fermata_runs (state, owner)     WHERE NOT ended;
CREATE INDEX fermata_runs_key    ON fermata_runs (limit_key, state) WHERE NOT ended AND limit_key <> '';
CREATE INDEX fermata_runs_gate   ON fermata_runs (gate, created)    WHERE gate <> '';
CREATE INDEX fermata_runs_due    ON fermata_runs (ended, due)       WHERE due <> 0;

CREATE TABLE fermata_run_events (
    last_id integer NOT NULL,
    run     text NOT NULL,
    data    blob NOT NULL,
    PRIMARY KEY (run, last_id)
);

-- A readiness check writes to this row.
CREATE TABLE fermata_probe (checks integer NOT NULL);
INSERT INTO fermata_probe VALUES (0);

-- However a thread is deleted, its runs go with it. A run that was made to outlive
-- its thread goes at its own time.
CREATE TRIGGER fermata_delete_runs AFTER DELETE ON fermata_threads WHEN OLD.created IS NOT NULL
BEGIN
    DELETE FROM fermata_run_events WHERE run IN (SELECT id FROM fermata_runs WHERE thread = OLD.id AND NOT temporary);
    DELETE FROM fermata_runs WHERE thread = OLD.id AND NOT temporary;
END;
