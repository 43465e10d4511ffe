-- Long-term memory. In path, the byte 0x1F ends each label of the namespace.
CREATE TABLE fermata_items (
    created timestamptz NOT NULL,
    updated timestamptz NOT NULL,
    expires timestamptz,
    path    text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    value   text NOT NULL,
    -- Of unit length. A plain array, so that pgvector may come and go.
    vector  real[],
    PRIMARY KEY (path, key)
);

CREATE INDEX ON fermata_items (expires) WHERE expires IS NOT NULL;

-- Vectors do not compress, and a search reads them all: keep them in the row.
ALTER TABLE fermata_items SET (toast_tuple_target = 8160);
