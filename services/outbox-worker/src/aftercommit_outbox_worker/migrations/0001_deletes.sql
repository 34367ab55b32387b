CREATE TABLE s3_deletes (
    -- SHA-256 of the request id and the target.
    fingerprint bytea NOT NULL UNIQUE,
    -- The request id and the target as a JSON object. Not jsonb, which cannot hold NUL.
    request     text NOT NULL,
    -- The id as text, which is the key of the result record.
    request_id  text NOT NULL,
    -- How many records wait for the next answer.
    askers      integer NOT NULL
);

-- A table for each store, so that an outage of one pauses nothing for the other.
CREATE TABLE mongo_deletes (LIKE s3_deletes INCLUDING ALL);

SELECT make_outbox('s3_deletes');
SELECT make_outbox('mongo_deletes');
SELECT make_relay('relay');
