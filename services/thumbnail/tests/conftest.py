import pytest

from .deployment import Deployment


@pytest.fixture(scope="session")
def deployment(session_sandbox):
    """One replica and no outbox-worker, so retired images stay DELETING."""
    return Deployment(session_sandbox).start()


@pytest.fixture
def member(deployment):
    return deployment.member()


@pytest.fixture
def doc(member):
    return member.create()
