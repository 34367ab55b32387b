-- Commands arrive in any order, so each fact keeps the stamp of its latest addition and of its
-- latest removal, and what holds now is worked out from the two.

-- {record time in microseconds, partition, offset}. Partitions of member.events count down from -1.
CREATE DOMAIN stamp AS bigint[];

-- Of two commands with one time, an addition wins only by being later in the same partition.
CREATE FUNCTION outlives(added bigint[], removed bigint[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT added IS NOT NULL AND (removed IS NULL OR added[1] > removed[1]
        OR (added[1] = removed[1] AND added[2] = removed[2] AND added[3] > removed[3]))
$$;

-- Removals with one time in two partitions beat every addition of that time, so together they
-- get a partition that no record has.
CREATE FUNCTION later_removal(a bigint[], b bigint[]) RETURNS bigint[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN a[1] = b[1] AND a[2] <> b[2] THEN ARRAY[a[1], 4294967296, 0]
        ELSE greatest(a, b) END
$$;
CREATE AGGREGATE last_removal(bigint[]) (SFUNC = later_removal, STYPE = bigint[]);

-- Only members who have withdrawn. Rows stay for as long as member.events does: for ever.
CREATE TABLE withdrawals (
    member_id text COLLATE "C" PRIMARY KEY,
    withdrawn stamp NOT NULL,
    returned  stamp  -- The member's latest join or registration.
);

CREATE TABLE groups (
    group_id      text COLLATE "C" PRIMARY KEY,
    -- Any installed app can subscribe to a topic whose name it knows.
    default_topic text NOT NULL DEFAULT 'g-' || replace(gen_random_uuid()::text, '-', ''),
    named_topic   text,
    named         stamp,
    topic         text COLLATE "C" GENERATED ALWAYS AS (coalesce(named_topic, default_topic)) STORED,
    closed        stamp,
    changed_at    timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON groups (changed_at);

CREATE TABLE memberships (
    group_id   text COLLATE "C" NOT NULL,
    member_id  text COLLATE "C" NOT NULL,
    joined     stamp,
    departed   stamp,
    active     boolean NOT NULL,
    topic      text COLLATE "C",  -- The one that the member's devices are held on for this group.
    changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (group_id, member_id)
);
-- Each has a condition of its own, so that a query can be planned only through the one that is
-- meant for it. Statistics lag, and know nothing of one huge group or of a member who is in all.
CREATE INDEX ON memberships (group_id, joined, member_id) WHERE active;
CREATE INDEX ON memberships (member_id, topic) WHERE topic IS NOT NULL;
CREATE INDEX ON memberships (member_id, joined, group_id) WHERE joined IS NOT NULL;
CREATE INDEX ON memberships (changed_at) WHERE NOT active;

-- Memberships whose `active`, `topic` or subscriptions may be behind the stamps. One command can
-- touch any number, so intake works them off in steps before it commits the command's offset.
CREATE TABLE unresolved (
    group_id  text COLLATE "C",
    member_id text COLLATE "C",
    PRIMARY KEY (group_id, member_id)
);

-- A group or member whose memberships must all be resolved, or a device whose subscriptions must
-- all be checked because its owner lost it or FCM calls it dead. They go in the order of the key.
-- The last two columns tell how far that has got.
CREATE TABLE walks (
    kind         text COLLATE "C" CHECK (kind IN ('dead', 'device', 'group', 'member')),
    id           text COLLATE "C",
    after_joined stamp NOT NULL DEFAULT '{}',
    after_id     text COLLATE "C" NOT NULL DEFAULT '',
    PRIMARY KEY (kind, id)
);

-- One row for each member that a device has been named with. Only the current owner's has the
-- address (the token or FID); the others know the device by its digest.
CREATE TABLE devices (
    device_key text COLLATE "C" NOT NULL,
    member_id  text COLLATE "C" NOT NULL,
    kind       text,
    address    text,
    live       boolean GENERATED ALWAYS AS (address IS NOT NULL) STORED,
    registered stamp,
    removed    stamp,
    changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (device_key, member_id)
);
CREATE INDEX ON devices (member_id) WHERE live;
CREATE INDEX ON devices (device_key) WHERE address IS NOT NULL;
CREATE INDEX ON devices (member_id, registered) WHERE registered IS NOT NULL;
CREATE INDEX ON devices (changed_at) WHERE address IS NULL;

-- The desired state of one device on one FCM topic. A row goes once it is unsubscribed.
CREATE TABLE subscriptions (
    device_key text COLLATE "C" NOT NULL,
    topic      text COLLATE "C" NOT NULL,
    address    text NOT NULL,
    wanted     boolean NOT NULL,
    pending    boolean NOT NULL DEFAULT true,  -- FCM has not confirmed `wanted` yet.
    subscribed boolean NOT NULL DEFAULT false,  -- What FCM confirmed last.
    unanswered_at timestamptz,  -- When a subscribe last ended with an unknown outcome.
    UNIQUE (device_key, topic)
);
SELECT make_outbox('subscriptions');
CREATE INDEX ON subscriptions (topic, wanted) WHERE pending;
CREATE INDEX ON subscriptions (device_key) WHERE status = 'FAILED';

CREATE TABLE messages (
    message_id      text COLLATE "C" NOT NULL UNIQUE,
    group_id        text COLLATE "C",
    member_id       text COLLATE "C",
    topic           text COLLATE "C",
    about_member_id text COLLATE "C",
    send_at         timestamptz NOT NULL,
    expires_at      timestamptz NOT NULL,
    push            text NOT NULL,
    issued          stamp NOT NULL,
    first_issued    stamp NOT NULL,
    repeated_at     timestamptz,  -- When its id was last scheduled again.
    dismissal       text,  -- Why it must not be sent. Never unset.
    waiting_since   timestamptz,  -- For subscriptions to its topic.
    reached         text[] NOT NULL DEFAULT '{}',  -- Keys of the devices that FCM took it for.
    -- How it ended, once its status is DONE.
    ending          text NOT NULL DEFAULT 'DONE' CHECK (ending IN ('DONE', 'DISMISSED', 'EXPIRED')),
    reason          text
);
SELECT make_outbox('messages');
-- For a removal to find the messages that it dooms. Each leaves these as it is marked.
CREATE INDEX ON messages (group_id, about_member_id, (first_issued[1]))
    WHERE group_id IS NOT NULL AND status <> 'DONE' AND dismissal IS NULL;
CREATE INDEX ON messages (member_id, (first_issued[1]))
    WHERE member_id IS NOT NULL AND status <> 'DONE' AND dismissal IS NULL;
CREATE INDEX ON messages (about_member_id, (first_issued[1]))
    WHERE about_member_id IS NOT NULL AND status <> 'DONE' AND dismissal IS NULL;

-- Messages as producers and operators know them.
CREATE VIEW message_states AS
SELECT id, message_id,
    CASE status WHEN 'DONE' THEN ending WHEN 'FAILED' THEN 'FAILED' ELSE 'PENDING' END AS status,
    CASE WHEN status = 'DONE' THEN reason
        WHEN status = 'FAILED' AND outcome_unknown THEN 'outcome_unknown'
        WHEN status = 'FAILED' THEN last_error END AS reason,
    group_id, member_id, topic, about_member_id, send_at, expires_at, done_at,
    retry_count, last_error, push, traceparent
FROM messages;

-- Every audience of a message that was rescheduled to another one. A dismissal is final, so only
-- by holding the message to all of them does the order of arrival make no difference.
CREATE TABLE other_audiences (
    id              bigint NOT NULL REFERENCES messages ON DELETE CASCADE,
    group_id        text COLLATE "C",
    member_id       text COLLATE "C",
    about_member_id text COLLATE "C"
);
CREATE UNIQUE INDEX ON other_audiences
    (id, coalesce(group_id, ''), coalesce(member_id, ''), coalesce(about_member_id, ''));
CREATE INDEX ON other_audiences (group_id, about_member_id);
CREATE INDEX ON other_audiences (member_id);
CREATE INDEX ON other_audiences (about_member_id);

CREATE VIEW audiences AS
SELECT id, group_id, member_id, about_member_id FROM messages
WHERE status <> 'DONE' AND dismissal IS NULL
UNION ALL
SELECT id, group_id, member_id, about_member_id FROM other_audiences;

CREATE TABLE cancels (
    message_id text COLLATE "C" PRIMARY KEY,
    changed_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON cancels (changed_at);

SELECT make_relay('results');

-- Intake holds this lock alone. Statements that settle rows share it, before they lock any row,
-- so they cannot deadlock with intake. Claims skip locked rows, and need not wait.
CREATE FUNCTION intake_lock() RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(current_schema() || ' intake', 0)
$$;

CREATE FUNCTION wait_for_intake() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(intake_lock());
    RETURN NULL;
END $$;

CREATE TRIGGER wait_for_intake BEFORE UPDATE OF done_at ON messages
    FOR EACH STATEMENT EXECUTE FUNCTION wait_for_intake();
CREATE TRIGGER wait_for_intake BEFORE UPDATE OF done_at ON subscriptions
    FOR EACH STATEMENT EXECUTE FUNCTION wait_for_intake();
