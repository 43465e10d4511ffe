-- However a thread is deleted, the server's records about it go with it.
CREATE TRIGGER fermata_delete_records AFTER DELETE ON fermata_threads WHEN OLD.created IS NOT NULL
BEGIN
    DELETE FROM fermata_server_records WHERE kind IN ('a2a_task', 'cron', 'receipt', 'turns') AND parent = OLD.id;
    DELETE FROM fermata_server_records WHERE kind = 'expiry' AND id = OLD.id;
END;
