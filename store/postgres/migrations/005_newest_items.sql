CREATE INDEX ON fermata_items (updated DESC, path, key);
