-- In earlier rows, load includes the swap.
ALTER TABLE requests ADD COLUMN swap INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN priority INTEGER NOT NULL DEFAULT 0; -- -1 is low, and 1 high
ALTER TABLE requests ADD COLUMN failure TEXT NOT NULL DEFAULT ''; -- what follows its first line is for admins

-- A query can use this only if it has the same condition, word for word.
CREATE INDEX requests_failed ON requests (created) WHERE outcome NOT IN ('ok', 'cancelled');

PRAGMA user_version = 3;
