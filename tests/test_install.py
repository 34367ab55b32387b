"""Each service does its job from an environment of its own, outside the checkout."""

import shutil
import sys

import pytest

from deploy.reference.services import SERVICES
from devstack.folders import ROOT, TOOLS
from tests import deployments
from tests.deployments import run

UV = TOOLS / "python" / "bin" / "uv"
BUILD_PINS = ("--build-constraints", ROOT / "requirements" / "build.txt")

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def system(full_stack):
    with deployments.stopped(full_stack, *SERVICES):
        yield full_stack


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


def files(folder):
    return {path.relative_to(folder) for path in folder.glob("aftercommit_*/**/*")}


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
        installed = files(next(home.glob("lib/*/site-packages")))
        for project in (source / "libs" / "common", source / "services" / service):
            assert files(project / "src") <= installed
    shutil.rmtree(source)

    replicas = []
    for service in SERVICES:
        command = str(tmp_path / service / "bin" / f"aftercommit-{service}")
        for replica in deployments.replicas(system, service):
            replica.command = [command, "run"]
            replicas.append(replica)
    with deployments.running(replicas):
        played = deployments.demo(system.env_file)
        assert played.returncode == 0, played.stdout + played.stderr
