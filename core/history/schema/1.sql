-- Times are Unix microseconds, and durations nanoseconds. NULL is unknown. A key or a model that is '' is none.

CREATE TABLE requests (
    seq           INTEGER PRIMARY KEY,
    id            TEXT NOT NULL UNIQUE,
    created       INTEGER NOT NULL,
    api           TEXT NOT NULL,
    key           TEXT NOT NULL,
    model         TEXT NOT NULL,
    outcome       TEXT NOT NULL,
    prompt        INTEGER NOT NULL, -- 0 if no count is known
    unread        INTEGER NOT NULL,
    cached        INTEGER,
    completion    INTEGER NOT NULL,
    reasoning     INTEGER,
    drafted       INTEGER NOT NULL,
    accepted      INTEGER NOT NULL,
    decode_tokens INTEGER NOT NULL,
    load          INTEGER NOT NULL,
    queue         INTEGER,
    prefill       INTEGER,
    decode        INTEGER,
    duration      INTEGER NOT NULL,
    outside       INTEGER NOT NULL,
    explanation   TEXT
) STRICT;
CREATE INDEX requests_by_time ON requests (created);
CREATE INDEX requests_by_key ON requests (key, created);
CREATE INDEX requests_by_model ON requests (model, created);
CREATE INDEX requests_by_outcome ON requests (outcome, created);

-- The requests created in [start, start + width), added up. They change in the same transaction as the requests.
CREATE TABLE summaries (
    width   INTEGER NOT NULL,
    start   INTEGER NOT NULL,
    key     TEXT NOT NULL,
    model   TEXT NOT NULL,
    outcome TEXT NOT NULL,
    tally   BLOB NOT NULL,
    PRIMARY KEY (width, start, key, model, outcome)
) STRICT, WITHOUT ROWID;

-- One turn each: input has only the items that its own request brought.
CREATE TABLE responses (
    id       TEXT NOT NULL UNIQUE,
    created  INTEGER NOT NULL,
    key      TEXT NOT NULL,
    previous TEXT NOT NULL,
    size     INTEGER NOT NULL,
    padding  BLOB NOT NULL,
    output   TEXT NOT NULL,
    input    TEXT NOT NULL,
    envelope TEXT NOT NULL
) STRICT;
CREATE INDEX responses_by_time ON responses (created);

CREATE TABLE responses_size (total INTEGER NOT NULL) STRICT;
INSERT INTO responses_size VALUES (0);
CREATE TRIGGER response_added AFTER INSERT ON responses BEGIN
    UPDATE responses_size SET total = total + new.size;
END;
CREATE TRIGGER response_removed AFTER DELETE ON responses BEGIN
    UPDATE responses_size SET total = total - old.size;
END;

PRAGMA user_version = 1;
