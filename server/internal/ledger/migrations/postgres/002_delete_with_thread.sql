-- However a thread is deleted, the server's records about it go with it.
CREATE FUNCTION fermata_delete_records() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM fermata_server_records
    WHERE kind IN ('a2a_task', 'cron', 'receipt', 'turns') AND parent = OLD.id OR kind = 'expiry' AND id = OLD.id;
    RETURN NULL;
END $$;

CREATE TRIGGER fermata_delete_records AFTER DELETE ON fermata_threads
FOR EACH ROW WHEN (OLD.created IS NOT NULL) EXECUTE FUNCTION fermata_delete_records();
