CREATE TABLE fermata_server_records (
    kind    text COLLATE "C" NOT NULL,
    id      text COLLATE "C" NOT NULL,
    owner   text COLLATE "C",
    parent  text COLLATE "C",
    state   text COLLATE "C",
    holder  text COLLATE "C",
    created bigint NOT NULL,
    due     bigint,
    version bigint NOT NULL,
    data    bytea NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX fermata_server_records_owner  ON fermata_server_records (kind, owner, created)  WHERE owner IS NOT NULL;
CREATE INDEX fermata_server_records_parent ON fermata_server_records (kind, parent, created) WHERE parent IS NOT NULL;
CREATE INDEX fermata_server_records_state  ON fermata_server_records (kind, state)           WHERE state IS NOT NULL;
CREATE INDEX fermata_server_records_holder ON fermata_server_records (kind, holder, state)   WHERE holder IS NOT NULL;
CREATE INDEX fermata_server_records_due    ON fermata_server_records (kind, due)             WHERE due IS NOT NULL;

CREATE TABLE fermata_server_events (
    run  text COLLATE "C" NOT NULL,
    id   bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (run, id)
);
