-- In earlier rows, load includes the swap.
ALTER TABLE requests ADD COLUMN swap INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN priority INTEGER NOT NULL DEFAULT 0; -- -1 is low, and 1 high
ALTER TABLE requests ADD COLUMN failure TEXT NOT NULL DEFAULT ''; -- what follows its first line is for admins

-- A query can use this only if it has the same condition, word for word.
CREATE INDEX requests_failed ON requests (created) WHERE outcome NOT IN ('ok', 'cancelled');

ALTER TABLE owners ADD COLUMN failures INTEGER NOT NULL DEFAULT 0; -- how many of its requests failed
CREATE INDEX requests_failed_by_owner ON requests (owner, key, created) WHERE outcome NOT IN ('ok', 'cancelled');
UPDATE owners SET failures = (
    SELECT count(*) FROM requests r WHERE r.owner = owners.id AND r.key = owners.key AND outcome NOT IN ('ok', 'cancelled')
);
CREATE TRIGGER failure_added AFTER INSERT ON requests WHEN new.outcome NOT IN ('ok', 'cancelled') BEGIN
    UPDATE owners SET failures = failures + 1 WHERE id = new.owner AND key = new.key;
END;
CREATE TRIGGER failure_removed AFTER DELETE ON requests WHEN old.outcome NOT IN ('ok', 'cancelled') BEGIN
    UPDATE owners SET failures = failures - 1 WHERE id = old.owner AND key = old.key;
END;

PRAGMA user_version = 3;
