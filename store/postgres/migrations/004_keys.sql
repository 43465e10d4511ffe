-- The keys that data may be encrypted with. A fingerprint gives nothing of a key away.
CREATE TABLE fermata_keys (
    id          text PRIMARY KEY,
    fingerprint bytea NOT NULL
);

-- An item whose value is encrypted has it here, and an empty value.
ALTER TABLE fermata_items ADD sealed bytea;
