-- A transaction locks a document before its images, and images before their deletions.

CREATE TABLE documents (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    doc_id          text COLLATE "C" NOT NULL UNIQUE,
    doc_id_is_int   boolean NOT NULL DEFAULT false,
    owner_id        text COLLATE "C" NOT NULL,
    title           text NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),
    updated_at      timestamptz NOT NULL DEFAULT now(),
    status          text NOT NULL DEFAULT 'EMPTY',
    request_token   bigint NOT NULL DEFAULT 0,
    -- The current image and the token that confirmed it. The key is repeated here, so that the
    -- list reads one table.
    confirmed_token bigint NOT NULL DEFAULT -1,
    image_id        uuid,
    image_key       text,
    signature       text
) WITH (fillfactor = 90);

CREATE INDEX documents_list ON documents (owner_id, updated_at, id);

-- No foreign key: an image outlives its document until its object is known to be gone.
CREATE TABLE images (
    id              uuid PRIMARY KEY,
    document        bigint NOT NULL,
    owner_id        text COLLATE "C" NOT NULL,
    purpose         text NOT NULL,
    object_key      text NOT NULL,
    content_type    text NOT NULL,
    size            bigint NOT NULL,
    file_name       text,
    -- The document's token when the upload URL was given out.
    request_token   bigint NOT NULL,
    status          text NOT NULL DEFAULT 'PENDING',
    -- Set before the first write to object_key. No other bytes are ever written there.
    sha256          bytea,
    -- Writes to object_key that began and were not seen to end. One may land after a deletion.
    open_promotions integer NOT NULL DEFAULT 0,
    -- When an upload that is still not in use counts as abandoned.
    abandoned_at    timestamptz NOT NULL,
    -- When the sweeper next looks at the row. Null for an image that is in use.
    sweep_at        timestamptz
);

-- Each step of an erasure or a sweep finds its rows without passing those of another step.
CREATE INDEX images_document ON images (document) WHERE status IN ('PENDING', 'ACTIVE');
CREATE INDEX images_unused ON images (sweep_at)
    WHERE sweep_at IS NOT NULL AND status IN ('PENDING', 'ACTIVE');
CREATE INDEX images_rewritten ON images (sweep_at)
    WHERE status IN ('DELETING', 'DELETED') AND open_promotions > 0;
CREATE INDEX images_gone ON images (sweep_at) WHERE status = 'DELETED' AND open_promotions = 0;

-- Deleted documents that had more images than one transaction retires. The sweeper does the rest.
CREATE TABLE erasures (
    document bigint PRIMARY KEY,
    reason   text NOT NULL
);

-- Objects that outbox-worker was asked to delete and has not reported gone.
CREATE TABLE deletions (
    object_key  text COLLATE "C" PRIMARY KEY,
    -- Only the answer to the newest request proves anything.
    request_id  text NOT NULL,
    -- The image that becomes DELETED with this object.
    image_id    uuid,
    created_at  timestamptz NOT NULL DEFAULT now(),
    retry_at    timestamptz NOT NULL,
    failures    integer NOT NULL DEFAULT 0,
    last_error  text
);

CREATE INDEX deletions_retry ON deletions (retry_at);

CREATE TABLE withdrawals (
    member_id    text COLLATE "C" PRIMARY KEY,
    withdrawn_at timestamptz NOT NULL,
    -- When to erase once more, for a document that was being created during the first erasure.
    erase_at     timestamptz
);

CREATE INDEX withdrawals_erase ON withdrawals (erase_at) WHERE erase_at IS NOT NULL;

-- Scratch space of `reconcile`. The service's role need not have the right to temporary tables.
CREATE UNLOGGED TABLE unseen (id uuid PRIMARY KEY);

SELECT make_relay('delete_requests');
