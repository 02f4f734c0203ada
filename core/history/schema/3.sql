ALTER TABLE requests ADD COLUMN recomputed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN first_token INTEGER; -- in earlier rows, the queue and the prefill give it

PRAGMA user_version = 3;
