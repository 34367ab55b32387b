-- What Debezium needs in the application's database. Safe to repeat.
-- The role cannot log in by password until you give it one.
DO $$
BEGIN
    -- Once such a table is published, PostgreSQL refuses the application's own updates to it.
    IF EXISTS (
        SELECT FROM pg_class
        WHERE oid = 'chat.message_read_status'::regclass AND relreplident <> 'f'
            AND pg_get_replica_identity_index(oid) IS NULL
    ) THEN
        RAISE 'the table needs a primary key, or REPLICA IDENTITY FULL, before it is published';
    END IF;

    IF to_regrole('debezium') IS NULL THEN
        CREATE ROLE debezium LOGIN REPLICATION;
    END IF;
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO debezium', current_database());

    -- Updates only, since nothing else is a read. A partition's rows appear as its parent's.
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'aftercommit') THEN
        CREATE PUBLICATION aftercommit FOR TABLE chat.message_read_status
            WITH (publish = 'update', publish_via_partition_root = true);
    END IF;
END $$;

GRANT USAGE ON SCHEMA chat TO debezium;
GRANT SELECT ON chat.message_read_status TO debezium;
