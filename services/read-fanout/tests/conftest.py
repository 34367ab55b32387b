import pytest

from .harness import Client, Deployment, token


@pytest.fixture(scope="session")
def pair(session_sandbox, redis_url):
    """Two replicas that tests share, each test in rooms of its own: `a` consumes, `b` does not."""
    deployment = Deployment(session_sandbox, redis_url)
    deployment.a, deployment.b = deployment.start(), deployment.start("gateway")
    deployment.a.ready()
    deployment.b.ready()
    return deployment


@pytest.fixture
async def connect_to():
    """Opens a socket that says nothing yet, and drops it after the test."""
    clients = []

    async def connect(replica, **options):
        clients.append(client := await Client.open(replica, **options))
        return client

    yield connect
    for client in clients:
        client.socket.transport.abort()


@pytest.fixture
def watch(connect_to):
    """Opens a socket that is subscribed to these rooms."""

    async def subscribed(replica, *rooms, **claims):
        client = await connect_to(replica)
        await client.authenticate(token(rooms, **claims))
        for room in rooms:
            assert isinstance(await client.subscribe(room), dict)
        return client

    return subscribed
