"""The script that gives each service its role and schema."""

import re

import psycopg

from devstack.provision import SERVICE_ROLES, script


def test_administrator_of_a_managed_server_can_run_it_twice(database_url, sandbox):
    # Roles belong to the whole server, so these get names of their own and are rolled back.
    admin = sandbox.name()
    roles = re.sub(f"'({'|'.join(SERVICE_ROLES)})'", rf"'{admin}_\1'", script("service-roles"))
    with psycopg.connect(database_url) as db, db.transaction(force_rollback=True):
        db.execute(f"CREATE ROLE {admin} CREATEROLE")
        db.execute(f"ALTER DATABASE {db.info.dbname} OWNER TO {admin}")
        db.execute(f"SET ROLE {admin}")
        db.execute(roles)
        db.execute(roles)
        owners = dict(db.execute("SELECT nspname, nspowner::regrole::text FROM pg_namespace"))
    for role in SERVICE_ROLES:
        assert owners[f"{admin}_{role}"] == f"{admin}_{role}"
