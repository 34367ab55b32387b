-- One role per service. Each owns the schema of its name and can use no other. Safe to repeat.
-- A role cannot log in by password until you give it one.
DO $$
DECLARE
    service text;
BEGIN
    FOREACH service IN ARRAY ARRAY['scheduler', 'thumbnail', 'outbox_worker'] LOOP
        IF to_regrole(service) IS NULL THEN
            EXECUTE format('CREATE ROLE %I LOGIN', service);
            -- A managed server's administrator is no superuser, and needs this to give it a schema.
            EXECUTE format('GRANT %I TO CURRENT_USER', service);
        END IF;
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), service);
        EXECUTE format('CREATE SCHEMA IF NOT EXISTS %1$I AUTHORIZATION %1$I', service);
    END LOOP;
END $$;
