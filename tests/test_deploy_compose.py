"""compose.yaml as Compose reads it, and its own steps on the local stack's servers."""

import json
import re
import sys
from functools import partial
from urllib.parse import urlsplit

import pytest
import yaml

from deploy.reference.services import SERVICES
from devstack.folders import LOCAL, ROOT
from devstack.provision import SERVICE_ROLES
from devstack.service import run_command
from devstack.stack import in_parallel
from examples.application import read_env
from tests.deployments import run, setting_names, tool

STEPS = (sys.executable, "-m", "deploy.compose")


@pytest.fixture(scope="module")
def services():
    config = run(tool("docker-compose"), "--profile", "demo", "config", "--format", "json")
    return json.loads(config)["services"]


def needs(services, name):
    direct = services[name].get("depends_on", {})
    return set(direct).union(*(needs(services, other) for other in direct))


def test_demo_starts_everything_else_first(services):
    assert needs(services, "demo") == services.keys() - {"demo"}


def test_whatever_is_waited_for_can_tell_when_it_is_ready(services):
    for service in services.values():
        for name, dependency in service.get("depends_on", {}).items():
            if dependency["condition"] == "service_completed_successfully":
                assert "restart" not in services[name]
            elif name in SERVICES:
                assert "HEALTHCHECK" in (ROOT / services[name]["build"]["dockerfile"]).read_text()
            else:
                assert services[name]["healthcheck"]["test"]


def test_whatever_reads_a_secret_mounts_it_and_starts_after_it_is_made(services):
    for name, service in services.items():
        if "/state/" in json.dumps([service.get("command"), service.get("environment")]):
            assert "/state" in [volume["target"] for volume in service["volumes"]]
            assert "secrets" in needs(services, name)


@pytest.mark.parametrize("name", SERVICES)
def test_service_can_scale_is_confined_and_gets_real_settings(services, name):
    service = services[name]
    assert not service.keys() & {"ports", "container_name", "network_mode"}
    assert service["read_only"]
    assert service["cap_drop"] == ["ALL"]
    assert service["environment"].keys() <= setting_names(name)


def test_service_images_are_built_for_the_platform_that_has_every_wheel(services):
    built = [one for one in services.values() if "services/" in str(one.get("build"))]
    assert {one.get("platform") for one in built} == {"linux/amd64"}


def test_every_address_in_the_env_file_leads_through_loopback_to_a_service(services, tmp_path):
    run(*STEPS, "secrets", "--state", tmp_path)
    env = read_env(tmp_path / "env")
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    published = {port["published"]: str(port["target"]) for port in services["edge"]["ports"]}
    assert set(re.findall(r"127\.0\.0\.1:(\d+)", " ".join(env.values()))) == published.keys()

    edge = (ROOT / "deploy/compose/edge.conf").read_text()
    routes = dict(re.findall(r"^ +(\d+) +([\w.-]+):\d+;", edge, re.MULTILINE))
    assert routes.keys() == set(re.findall(r"listen (\d+);", edge)) == set(published.values())
    assert set(routes.values()) - {"127.0.0.1"} <= services.keys()

    thumbnail = services["thumbnail"]["environment"]
    assert thumbnail["AFTERCOMMIT_S3_PUBLIC_ENDPOINT"] == env["S3_ENDPOINT"]
    assert env["DEMO_URL"] in thumbnail["AFTERCOMMIT_ALLOWED_ORIGINS"].split(",")
    assert str(urlsplit(env["DEMO_URL"]).port) in services["page"]["command"]


def test_secrets_survive_a_restart_and_differ_between_installations(tmp_path):
    def secrets_in(folder):
        folder.mkdir(exist_ok=True)
        run(*STEPS, "secrets", "--state", folder)
        return {file.read_text() for file in folder.iterdir()}

    first = secrets_in(tmp_path / "a")
    assert secrets_in(tmp_path / "a") == first
    assert secrets_in(tmp_path / "b").isdisjoint(first)


@pytest.mark.parametrize(
    ("name", "pins"),
    [("postgres", "postgres"), ("redis", "redis"), ("mongo", "mongo"), ("s3", "seaweedfs")],
)
def test_servers_have_the_versions_that_the_tests_run(services, name, pins):
    environment = yaml.safe_load((LOCAL / "environments" / f"{pins}.yml").read_text())
    version = environment["dependencies"][0].partition("=")[2]
    assert services[name]["image"].partition(":")[2] == version


def test_kafka_and_connect_have_the_version_that_the_tests_run(services):
    image = services["kafka"]["image"]
    assert f"<version>{image.partition(':')[2]}<" in (LOCAL / "jars/kafka/pom.xml").read_text()
    assert f"={image}\n" in (ROOT / services["connect"]["build"]["dockerfile"]).read_text()


@pytest.fixture
def stack(full_stack):
    yield full_stack.stack
    full_stack.up()  # Compose's set-up gave the bucket the origin of Compose's page.


def test_after_setup_each_service_passes_its_check(services, full_stack, stack, tmp_path):
    # In Compose the servers take their secrets from the volume. Here they were there first.
    for role in ("postgres", "app", "debezium", *SERVICE_ROLES):
        (tmp_path / f"{role}-secret").write_text(stack.postgres.memory.secret(role))
    (tmp_path / "s3-secret").write_text(stack.s3.secret_key)
    state = ("--state", tmp_path, "--postgres", f"127.0.0.1:{stack.postgres.port}")
    servers = ("--kafka", stack.kafka.bootstrap, "--s3", stack.s3.endpoint)
    run_command([*STEPS, "secrets", *state], check=True)
    run_command([*STEPS, "setup", *state, *servers, "--connect", stack.connect.url], check=True)

    here = {
        "kafka:9092": stack.kafka.bootstrap,
        "http://s3:8333": stack.s3.endpoint,
        "http://127.0.0.1:18333": stack.s3.endpoint,
        "redis://redis:6379": stack.redis.url,
        "mongodb://mongo:27017": stack.mongo.url,
        "http://fcm:8085": full_stack.env["FCM_FAKE_URL"],
        "/state/service-account.json": str(full_stack.wiring.fcm_credentials),
    }

    def check(name):
        env = {
            key: here.get(value, value.replace("/state/", f"{tmp_path}/"))
            for key, value in services[name]["environment"].items()
        }
        if f"{name}-migrate" in services:
            migration = services[f"{name}-migrate"]
            run_command([f"aftercommit-{name}", *migration["command"]], env, check=True)
        report = run_command(f"aftercommit-{name} check", env, check=True).stdout
        assert {line.split()[0] for line in report.splitlines()} == {"ok"}

    in_parallel(partial(check, name) for name in SERVICES)
