"""What the tests of the ways to deploy share."""

import secrets
import subprocess
import sys
from contextlib import contextmanager

from aftercommit_common.settings import PREFIX
from deploy.reference.services import settings_class
from devstack import tools
from devstack.folders import ROOT, RUN
from devstack.service import run_command
from devstack.system import System
from devstack.wiring import REPLICAS


def run(*command, cwd=ROOT, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tool(name):
    return tools.environment("deploy") / "bin" / name


def setting_names(service):
    fields = settings_class(service).model_fields
    return {f"{PREFIX}{field.upper()}{suffix}" for field in fields for suffix in ("", "_FILE")}


def pinned(service):
    """The versions in a service's requirements file, by package."""
    lines = (ROOT / "services" / service / "requirements.txt").read_text().splitlines()
    return {tuple(line.split()[0].split("==")) for line in lines if "==" in line.split()[0]}


LIST_PACKAGES = """
import re
from importlib.metadata import distributions
for found in distributions():
    print(re.sub(r"[-_.]+", "-", found.name.lower()), found.version)
"""


def assert_holds_only(service, listing):
    """`listing` is what LIST_PACKAGES printed."""
    unpinned = {tuple(line.split()) for line in listing.splitlines()} - pinned(service)
    assert {name for name, _ in unpinned} == {"aftercommit-common", f"aftercommit-{service}"}


@contextmanager
def system_without_services():
    system = System(RUN / "private" / secrets.token_hex(6))
    try:
        yield system.up(services=False)
    finally:
        system.erase()


def replicas(system, service):
    """Not started. Their ports are those in the system's env file."""
    return [system.replica(service, number + 1) for number in range(REPLICAS[service])]


def play_demo(system):
    demo = [sys.executable, "-m", "examples.demo", "--env", system.env_file]
    assert "All checks passed" in run_command(demo, check=True, timeout=280).stdout
