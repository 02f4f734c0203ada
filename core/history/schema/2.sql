-- An owner is a key on a server, with the limits that were set for its rows. A row names its owner by id and key.
-- Schema 1 had no owners. Its rows have the id 0, and no server or limits until a server adopts them.
CREATE TABLE owners (
    id                 INTEGER NOT NULL,
    key                TEXT NOT NULL,
    server             TEXT NOT NULL DEFAULT '',
    fingerprint        TEXT NOT NULL DEFAULT '', -- of the key's name and secret
    removal            INTEGER NOT NULL DEFAULT 0, -- 0 while the server has the key. Those that lost it together share a number
    request_retention  INTEGER NOT NULL DEFAULT 0, -- 0 is no limit
    max_requests       INTEGER NOT NULL DEFAULT 0,
    response_retention INTEGER NOT NULL DEFAULT 0,
    max_size           INTEGER NOT NULL DEFAULT 0,
    requests           INTEGER NOT NULL DEFAULT 0, -- how many it has
    size               INTEGER NOT NULL DEFAULT 0, -- of its responses
    PRIMARY KEY (id, key)
) STRICT, WITHOUT ROWID;
INSERT INTO owners (id, key, requests, size)
SELECT 0, key, sum(requests), sum(size) FROM (
    SELECT key, count(*) AS requests, 0 AS size FROM requests GROUP BY key
    UNION ALL SELECT key, 0, size FROM responses
) GROUP BY key;

ALTER TABLE requests ADD COLUMN owner INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN recomputed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN first_token INTEGER; -- in rows of schema 1, the queue and the prefill give it
ALTER TABLE requests ADD COLUMN withheld INTEGER NOT NULL DEFAULT 0; -- 1 if only an admin may learn of the cache hit
CREATE INDEX requests_by_owner ON requests (owner, key, created);
CREATE TRIGGER request_added AFTER INSERT ON requests BEGIN
    UPDATE owners SET requests = requests + 1 WHERE id = new.owner AND key = new.key;
END;
CREATE TRIGGER request_removed AFTER DELETE ON requests BEGIN
    UPDATE owners SET requests = requests - 1 WHERE id = old.owner AND key = old.key;
END;

ALTER TABLE summaries RENAME TO old_summaries;
CREATE TABLE summaries (
    width   INTEGER NOT NULL,
    start   INTEGER NOT NULL,
    key     TEXT NOT NULL,
    model   TEXT NOT NULL,
    outcome TEXT NOT NULL,
    owner   INTEGER NOT NULL,
    tally   BLOB NOT NULL,
    PRIMARY KEY (width, start, key, model, outcome, owner)
) STRICT, WITHOUT ROWID;
INSERT INTO summaries SELECT width, start, key, model, outcome, 0, tally FROM old_summaries;
DROP TABLE old_summaries;

DROP TRIGGER response_added;
DROP TRIGGER response_removed;
DROP TABLE responses_size;
DROP INDEX responses_by_time;
ALTER TABLE responses ADD COLUMN owner INTEGER NOT NULL DEFAULT 0;
CREATE INDEX responses_by_owner ON responses (owner, key, created);
CREATE TRIGGER response_added AFTER INSERT ON responses BEGIN
    UPDATE owners SET size = size + new.size WHERE id = new.owner AND key = new.key;
END;
CREATE TRIGGER response_removed AFTER DELETE ON responses BEGIN
    UPDATE owners SET size = size - old.size WHERE id = old.owner AND key = old.key;
END;

PRAGMA user_version = 2;
