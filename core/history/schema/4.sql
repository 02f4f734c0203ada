-- 0 while the server has the key. The owners that lost it together share a number.
ALTER TABLE owners ADD COLUMN removal INTEGER NOT NULL DEFAULT 0;

PRAGMA user_version = 4;
