-- What Debezium needs in the application's database. Safe to repeat.
-- The role cannot log in by password until you give it one.
DO $$
BEGIN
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
