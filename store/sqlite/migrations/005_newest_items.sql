CREATE INDEX fermata_items_newest ON fermata_items (updated DESC, path, key);
