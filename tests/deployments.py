"""What the tests of the ways to deploy share."""

import subprocess
import sys
from contextlib import contextmanager

from aftercommit_common.settings import PREFIX
from deploy.reference.services import settings_class
from devstack import tools
from devstack.folders import ROOT
from devstack.service import run_command
from devstack.stack import in_parallel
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


def replicas(system, *services):
    """Those that `up` starts, running or not. Their ports are in the system's env file."""
    return [system.replica(name, n + 1) for name in services for n in range(REPLICAS[name])]


@contextmanager
def stopped(system, *services):
    """Free the services' ports and partitions for other replicas, and bring them back after."""
    try:
        in_parallel(replica.terminate for replica in replicas(system, *services))
        yield system
    finally:
        system.up()


@contextmanager
def running(replicas):
    """Start them, and expect each to stop cleanly."""
    try:
        for replica in replicas:
            replica.start()
        for replica in replicas:
            replica.ready(240)
        yield
    finally:
        in_parallel(replica.terminate for replica in replicas)
    assert {replica.exit_code for replica in replicas} == {0}


def demo(env_file):
    return run_command([sys.executable, "-m", "examples.demo", "--env", env_file], timeout=280)
