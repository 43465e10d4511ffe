-- Long-term memory. In path, the byte 0x1F ends each label of the namespace.
CREATE TABLE fermata_items (
    path    TEXT NOT NULL,
    key     TEXT NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    expires INTEGER,
    value   TEXT NOT NULL,
    -- Little-endian float32s, of unit length.
    vector  BLOB,
    PRIMARY KEY (path, key)
) STRICT;

CREATE INDEX fermata_items_expires ON fermata_items (expires) WHERE expires IS NOT NULL;
