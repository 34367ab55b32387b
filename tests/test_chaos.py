"""Short runs of the fault suite: the real services pass, and sabotaged ones are caught."""

import json
import secrets
import subprocess
import sys

import pytest

from devstack.folders import PRIVATE, ROOT, remove
from devstack.system import System

pytestmark = pytest.mark.timeout(1500)


@pytest.fixture
def chaos(stack):
    """Runs the suite as `make chaos` does. Asking for `stack` has the servers installed first."""
    into = PRIVATE / secrets.token_hex(6)

    def run(arguments):
        command = [sys.executable, "-m", "chaos", "--into", into, *arguments.split()]
        code = subprocess.run(command, cwd=ROOT).returncode
        print((into / "chaos" / "faults.log").read_text())
        return code, json.loads((into / "chaos.json").read_text())

    yield run
    System(into / "chaos" / "stack").erase()
    remove(into)


def test_a_short_run_breaks_no_promise(chaos):
    code, report = chaos("short --seed 1")
    assert (code, report["violations"], report["examples"]) == (0, 0, [])
    assert report["seed"] == 1
    assert report["faults"] >= 25
    assert report["events"] >= 20_000
    assert report["duplicate_pushes"] < report["messages"]


def test_committing_before_the_write_and_finishing_without_the_fence_are_caught(chaos):
    code, report = chaos(
        "aimed --seed 1 --patience 15"
        " --sabotage outbox-worker commit-first --sabotage scheduler no-fence"
    )
    assert code == 1
    assert "every_delete_is_answered" in report["violations_by_rule"]
    assert "one_final_state" in report["violations_by_rule"]
