"""Each service does its job from an environment of its own, outside the checkout."""

import shutil
import sys

import pytest

from deploy.reference.services import SERVICES
from devstack.folders import ROOT, TOOLS
from devstack.service import run_command
from tests import deployments
from tests.deployments import run

UV = TOOLS / "python" / "bin" / "uv"
BUILD_PINS = ("--build-constraints", ROOT / "requirements" / "build.txt")

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def system():
    with deployments.system_without_services() as started:
        yield started


@pytest.fixture
def source(tmp_path):
    """A copy, so that uncommitted work is tested too."""
    copy = tmp_path / "source"
    for folder in ("libs", "services"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


def from_wheels(source):
    wheels = source.parent / "dist"
    build = ("build", "--all-packages", "--python", sys.executable, "--out-dir", wheels)
    run(UV, *build, *BUILD_PINS, cwd=source)
    return lambda name: next(wheels.glob(f"aftercommit_{name.replace('-', '_')}-*.whl"))


def from_git(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        run("git", *identity, *command, cwd=source)

    def url(name):
        folder = "libs/common" if name == "common" else f"services/{name}"
        return f"aftercommit-{name} @ git+{source.as_uri()}#subdirectory={folder}"

    return url


@pytest.mark.parametrize("route", [from_wheels, from_git])
def test_services_installed_apart_pass_the_demo(route, source, system, tmp_path):
    package = route(source)
    for service in SERVICES:
        home = tmp_path / service
        pins = ("--constraints", ROOT / "services" / service / "requirements.txt", *BUILD_PINS)
        run(UV, "venv", "--python", sys.executable, home, cwd=tmp_path)
        # --no-sources: as pip does, which knows nothing of the workspace.
        install = ("pip", "install", "--no-sources", "--python", home, *pins)
        run(UV, *install, package("common"), package(service), cwd=tmp_path)
        listing = run(home / "bin" / "python", "-c", deployments.LIST_PACKAGES, cwd=tmp_path)
        deployments.assert_holds_only(service, listing)
    shutil.rmtree(source)

    running = []
    try:
        for service in SERVICES:
            command = str(tmp_path / service / "bin" / f"aftercommit-{service}")
            run_command([command, "migrate"], system.service_env(service), check=True)
            for replica in deployments.replicas(system, service):
                replica.command = [command, "run"]
                running.append(replica.start())
        for replica in running:
            replica.ready(240)
        deployments.play_demo(system)
    finally:
        exit_codes = [replica.terminate() for replica in running]
    assert set(exit_codes) == {0}
