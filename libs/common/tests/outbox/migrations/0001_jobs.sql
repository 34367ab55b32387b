CREATE TABLE jobs (name text UNIQUE, wanted int NOT NULL DEFAULT 0, seen int, seen_at timestamptz);
SELECT make_outbox('jobs');
SELECT make_relay('relay');
