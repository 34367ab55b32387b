"""The images, built and run by the engine at DOCKER_HOST. BASE_IMAGE replaces their base."""

import os
import secrets
import shutil
from contextlib import closing

import docker
import pytest

from deploy.reference.services import SERVICES
from devstack.folders import PRIVATE, ROOT
from devstack.system import System
from devstack.waiting import wait_until
from tests import deployments

pytestmark = [pytest.mark.images, pytest.mark.timeout(1800)]

# As the chart runs them, but on the host's network, where the local stack is.
CONFINED = {
    "read_only": True,
    "tmpfs": {"/tmp": ""},
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges"],
    "network_mode": "host",
}
ON_LOOPBACK = {
    "AFTERCOMMIT_OPS_HOST": "127.0.0.1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}


@pytest.fixture(scope="module")
def engine():
    with closing(docker.from_env(timeout=900)) as client:
        yield client


def build(engine, name, dockerfile):
    base = os.environ.get("BASE_IMAGE")
    try:
        image, _ = engine.images.build(
            path=str(ROOT),
            dockerfile=dockerfile,
            tag=f"aftercommit-{name}:test",
            buildargs={"BASE_IMAGE": base} if base else {},
            network_mode="host",
            forcerm=True,
        )
    except docker.errors.BuildError as error:
        pytest.fail("".join(line.get("stream", "") for line in error.build_log) + str(error))
    return image


@pytest.fixture(scope="module")
def images(engine):
    return {name: build(engine, name, f"services/{name}/Dockerfile") for name in SERVICES}


@pytest.fixture(scope="module")
def tools_image(engine):
    return build(engine, "tools", "deploy/compose/tools.Dockerfile")


@pytest.fixture
def system():
    """Empty schemas, and no services yet."""
    system = System(PRIVATE / secrets.token_hex(6))
    try:
        yield system.up(services=False)
    finally:
        system.erase()


@pytest.fixture
def volume(engine):
    """Ask for it before `start`, so that it is removed after its containers."""
    made = engine.volumes.create()
    yield made
    made.remove()


@pytest.fixture
def start(engine):
    started = []

    def start(image, command=None, **options):
        started.append(engine.containers.create(image, command, **CONFINED, **options))
        started[-1].start()
        return started[-1]

    yield start
    for container in started:
        print(container.attrs["Config"]["Entrypoint"], container.logs(tail=40).decode())
        container.remove(force=True)


def output(container):
    status = container.wait()["StatusCode"]
    assert status == 0, container.logs().decode()
    return container.logs().decode()


def healthy(container):
    container.reload()
    if container.status != "running":
        raise RuntimeError(container.logs().decode())
    return container.health == "healthy"


@pytest.mark.parametrize("service", SERVICES)
def test_image_holds_one_service_and_no_build_tool(service, images, start):
    listing = start(images[service], ["-c", deployments.LIST_PACKAGES], entrypoint="python")
    deployments.assert_holds_only(service, output(listing))


@pytest.mark.parametrize("service", SERVICES)
def test_image_does_not_run_as_root(service, images, start):
    assert output(start(images[service], "-u", entrypoint="id")).strip() == "10001"


def test_compose_writes_secrets_that_the_services_can_read(volume, images, tools_image, start):
    mount = {"volumes": [f"{volume.name}:/state"]}
    writer = start(tools_image, "python -m deploy.compose secrets", **mount)
    output(writer)
    reader = start(images["scheduler"], "/state/scheduler-url", entrypoint="cat", **mount)
    assert output(reader).startswith("postgresql://scheduler:")


def test_containers_pass_the_demo_and_stop_cleanly(system, images, tools_image, start, tmp_path):
    def mounted(file):
        copy = tmp_path / file.name
        shutil.copyfile(file, copy)
        copy.chmod(0o644)
        return [f"{copy}:/mnt/{file.name}:ro"], f"/mnt/{file.name}"

    volumes, credentials = mounted(system.wiring.fcm_credentials)
    containers = []
    for service in SERVICES:
        for replica in deployments.replicas(system, service):
            env = replica.env | ON_LOOPBACK
            if "AFTERCOMMIT_PORT" in env:
                env["AFTERCOMMIT_HOST"] = "127.0.0.1"
            if "AFTERCOMMIT_FCM_CREDENTIALS" in env:
                env["AFTERCOMMIT_FCM_CREDENTIALS"] = credentials
            output(start(images[service], "migrate", environment=env, volumes=volumes))
            containers.append(start(images[service], environment=env, volumes=volumes))
    wait_until(lambda: all(map(healthy, containers)), 300)

    volumes, env_file = mounted(system.env_file)
    demo = start(tools_image, f"python -m examples.demo --env {env_file}", volumes=volumes)
    assert "All checks passed" in output(demo)

    for container in containers:
        container.stop(timeout=35)
        assert "unknown_settings" not in output(container)
