-- Applied to each service's schema before the service's own migrations, which call
-- make_outbox and make_relay.

CREATE FUNCTION outbox_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(TG_TABLE_SCHEMA || '.' || TG_TABLE_NAME, '');
    RETURN NULL;
END $$;

-- Adds the standard columns, indexes and wake-up trigger to a table of the service's own columns.
CREATE FUNCTION make_outbox(outbox text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        ALTER TABLE %1$I
            ADD id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            ADD version          bigint NOT NULL DEFAULT 0,
            -- The version at which the row was last reopened. If that is still its version when
            -- it settles, it was changed while a worker held it, and it runs again.
            ADD reopened_version bigint,
            ADD created_at       timestamptz NOT NULL DEFAULT now(),
            ADD due_at           timestamptz NOT NULL DEFAULT now(),
            ADD lease_until      timestamptz,
            ADD done_at          timestamptz,
            ADD retry_count      integer NOT NULL DEFAULT 0,
            ADD max_retry        integer NOT NULL DEFAULT 10,
            ADD crash_count      integer NOT NULL DEFAULT 0,
            ADD outcome_unknown  boolean NOT NULL DEFAULT false,
            ADD status           text COLLATE "C" NOT NULL DEFAULT 'OPEN'
                CHECK (status IN ('OPEN', 'PROCESSING', 'DONE', 'FAILED')),
            ADD last_error       text,
            ADD traceparent      text,
            -- Claims walk over dead index entries until they are vacuumed, so vacuum after a
            -- number of changes, and not after a share of a table that may be huge.
            SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 10000);

        CREATE INDEX %2$I ON %1$I (due_at) WHERE status = 'OPEN';
        CREATE INDEX %3$I ON %1$I (due_at) WHERE status = 'OPEN' AND crash_count >= 2;
        CREATE INDEX %4$I ON %1$I (lease_until) WHERE status = 'PROCESSING';
        CREATE INDEX %5$I ON %1$I (done_at) WHERE status = 'DONE';
        CREATE INDEX %6$I ON %1$I (done_at) WHERE status = 'FAILED';

        CREATE TRIGGER outbox_notify AFTER INSERT OR UPDATE OF reopened_version ON %1$I
            FOR EACH STATEMENT EXECUTE FUNCTION outbox_notify();
    $sql$, outbox, outbox || '_open', outbox || '_suspect', outbox || '_processing',
        outbox || '_done', outbox || '_failed');
END $$;

-- Creates an outbox of Kafka records.
CREATE FUNCTION make_relay(relay text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I (topic text NOT NULL, key bytea, value bytea NOT NULL)', relay);
    PERFORM make_outbox(relay);
END $$;
