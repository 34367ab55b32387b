import pytest

from aftercommit_common.database import Database
from aftercommit_common.migrations import migrate
from libs.common.tests.outbox.jobs import SCHEMA, Jobs, settings_for


@pytest.fixture(scope="module")
def shared_url(module_sandbox):
    return module_sandbox.database()


@pytest.fixture
async def jobs(shared_url):
    settings = settings_for(shared_url, database_timeout_seconds=120)
    await migrate(settings, SCHEMA)
    async with Database(settings, SCHEMA.name) as database:
        jobs = Jobs(shared_url, database)
        await jobs.sql("TRUNCATE jobs, relay")
        yield jobs
        await jobs.close()
