import pytest

from aftercommit_common.database import Database, DatabaseSettings
from aftercommit_common.migrations import migrate
from aftercommit_scheduler.fcm import Client, FcmSettings
from aftercommit_scheduler.settings import SCHEMA
from fcm_standin.plugin import run_stand_in
from services.scheduler.tests.rig import Rig
from services.scheduler.tests.store import Stepped


@pytest.fixture(scope="session")
def _shared_fcm(tmp_path_factory):
    yield from run_stand_in(tmp_path_factory.mktemp("fcm"))


@pytest.fixture(scope="module")
def _running(module_sandbox, _shared_fcm):
    rig = Rig(module_sandbox, _shared_fcm, JOIN_WAIT_SECONDS=8)
    rig.service = rig.spawn().ready()
    return rig


@pytest.fixture
def live(_running):
    """One running replica that a module's tests share, each with ids of its own."""
    yield _running
    _running.fcm.heal()


@pytest.fixture
def rig(sandbox, fcm):
    """Topics and a database of the test's own, with no replica yet."""
    return Rig(sandbox, fcm)


@pytest.fixture
async def stepped(database_url):
    settings = DatabaseSettings(database_url=database_url, database_timeout_seconds=60)
    await migrate(settings, SCHEMA)
    async with Database(settings, SCHEMA.name) as database:
        yield Stepped(database)


@pytest.fixture
async def client(fcm):
    settings = FcmSettings(fcm_credentials=fcm.credentials, fcm_endpoint=fcm.url)
    async with Client(settings) as client:
        yield client
