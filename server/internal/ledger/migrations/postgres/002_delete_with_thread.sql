-- However a thread is deleted, the server's records about it go with it.
CREATE FUNCTION fermata_delete_records() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids text[] := ARRAY(SELECT id FROM deleted WHERE created IS NOT NULL);
BEGIN
    DELETE FROM fermata_server_records WHERE kind IN ('a2a_task', 'cron', 'receipt', 'turns') AND parent = ANY (ids);
    DELETE FROM fermata_server_records WHERE kind = 'expiry' AND id = ANY (ids);
    RETURN NULL;
END $$;

CREATE TRIGGER fermata_delete_records AFTER DELETE ON fermata_threads REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT EXECUTE FUNCTION fermata_delete_records();
