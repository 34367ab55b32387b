"""The pytest plugin: real servers, each started when a test first needs it."""

import os
import secrets
import shlex
from collections.abc import Awaitable, Callable, Generator, Iterator
from functools import partial

import pytest
from aiokafka import ConsumerRecord

from devstack import tools, topics
from devstack.buckets import Bucket
from devstack.console import StackError
from devstack.folders import PRIVATE
from devstack.proxy import Proxy
from devstack.sandbox import Sandbox
from devstack.servers.connect import Connect
from devstack.servers.mysql import MySQL
from devstack.service import Service
from devstack.stack import Stack, shared_stack
from devstack.system import System

_OPEN_SANDBOXES = pytest.StashKey[list[Sandbox]]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_OPEN_SANDBOXES] = []
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    """Install before the first test, where progress shows and no test's time limit runs."""
    used = {name for item in session.items for name in getattr(item, "fixturenames", ())}
    if used & {"stack", "own_stack", "full_stack"} and not session.config.option.collectonly:
        try:
            tools.install_servers()
        except StackError as error:
            pytest.exit(str(error), 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the logs of a failed test's services."""
    report = yield
    if report.failed:
        for sandbox in item.config.stash[_OPEN_SANDBOXES]:
            for service in sandbox.services:
                title = f"Log of {shlex.join(service.command)[:60]}"
                report.sections.append((title, service.logs[-6000:]))
    return report


@pytest.fixture(scope="session")
def stack() -> Iterator[Stack]:
    """Servers that all tests share: never stop or flush one. Those found running stay up."""
    shared = shared_stack()
    yield shared
    shared.stop(only_started_here=True)


@pytest.fixture
def own_stack() -> Iterator[Stack]:
    """Private servers that a test may start, stop and flush."""
    private = Stack(PRIVATE / secrets.token_hex(6))
    yield private
    private.erase()


def _sandbox(stack: Stack, pytestconfig: pytest.Config) -> Iterator[Sandbox]:
    """Makes topics, databases, buckets, processes and proxies, and removes them afterwards."""
    with Sandbox(stack) as box:
        pytestconfig.stash[_OPEN_SANDBOXES].append(box)
        yield box
        pytestconfig.stash[_OPEN_SANDBOXES].remove(box)


sandbox = pytest.fixture(_sandbox, name="sandbox")
module_sandbox = pytest.fixture(_sandbox, name="module_sandbox", scope="module")
session_sandbox = pytest.fixture(_sandbox, name="session_sandbox", scope="session")


@pytest.fixture(scope="session")
def kafka_bootstrap(stack: Stack) -> str:
    return stack.kafka.start().bootstrap


@pytest.fixture(scope="session")
def produce(kafka_bootstrap: str) -> Callable[..., Awaitable[None]]:
    return partial(topics.produce, kafka_bootstrap)


@pytest.fixture(scope="session")
def consumed(kafka_bootstrap: str) -> Callable[[str], Awaitable[list[ConsumerRecord]]]:
    return partial(topics.consumed, kafka_bootstrap)


@pytest.fixture(scope="session")
def redis_url(stack: Stack) -> str:
    return stack.redis.start().url


@pytest.fixture(scope="session")
def redis_cluster_url(stack: Stack) -> str:
    return stack.redis_cluster.start().url


@pytest.fixture(scope="session")
def mongo_url(stack: Stack) -> str:
    return stack.mongo.start().url


@pytest.fixture(scope="session")
def mysql(stack: Stack) -> MySQL:
    return stack.mysql.start()


@pytest.fixture(scope="session")
def connect(stack: Stack) -> Connect:
    stack.start("kafka", "connect")
    return stack.connect


@pytest.fixture
def make_topic(sandbox: Sandbox) -> Callable[..., str]:
    return sandbox.topic


@pytest.fixture
def database_url(sandbox: Sandbox) -> str:
    return sandbox.database()


@pytest.fixture
def s3(sandbox: Sandbox) -> Bucket:
    return sandbox.bucket()


@pytest.fixture
def spawn(sandbox: Sandbox) -> Callable[..., Service]:
    return sandbox.spawn


@pytest.fixture
def proxy(sandbox: Sandbox) -> Callable[..., Proxy]:
    return sandbox.proxy


@pytest.fixture(scope="session")
def full_stack() -> Iterator[System]:
    """All that `make up` starts, in a folder of its own."""
    system = System(PRIVATE / secrets.token_hex(6))
    try:
        yield system.up()
    finally:
        system.erase()
