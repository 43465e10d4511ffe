CREATE TABLE fermata_server_records (
    kind    text NOT NULL,
    id      text NOT NULL,
    owner   text,
    parent  text,
    state   text,
    holder  text,
    created bigint NOT NULL,
    due     bigint,
    version bigint NOT NULL,
    data    blob NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX fermata_server_records_owner  ON fermata_server_records (kind, owner, created)  WHERE owner IS NOT NULL;
CREATE INDEX fermata_server_records_parent ON fermata_server_records (kind, parent, created) WHERE parent IS NOT NULL;
CREATE INDEX fermata_server_records_state  ON fermata_server_records (kind, state)           WHERE state IS NOT NULL;
CREATE INDEX fermata_server_records_holder ON fermata_server_records (kind, holder, state)   WHERE holder IS NOT NULL;
CREATE INDEX fermata_server_records_due    ON fermata_server_records (kind, due)             WHERE due IS NOT NULL;

CREATE TABLE fermata_server_events (
    run  text NOT NULL,
    id   bigint NOT NULL,
    name text NOT NULL,
    data blob NOT NULL,
    PRIMARY KEY (run, id)
);
