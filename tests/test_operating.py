"""The commands in the runbook and in docs/operating.md work as typed, with a service's own role."""

import json
import re
import shlex
import sys

import pytest

from deploy.reference.services import SERVICES, package
from devstack.folders import ROOT
from devstack.service import run_command

MANUAL = "".join((ROOT / "docs" / name).read_text() for name in ("runbook.md", "operating.md"))
LINES = re.findall(r'(?:^|`)cli ("\$service"|[a-z-]+) ([^`|#\n]+)', MANUAL, re.MULTILINE)
# These stand for the reader's own rows and letters, which are not found here.
EXAMPLE_IDS = {"41", "0:3"}

# One process runs them all, because its imports take longer than any command.
RUN_EACH = """
import importlib, json, sys
from click.testing import CliRunner
main = importlib.import_module(sys.argv[1]).main
results = [CliRunner().invoke(main, line, catch_exceptions=False) for line in sys.argv[2:]]
print(json.dumps([(result.exit_code, result.output) for result in results]))
"""


@pytest.mark.parametrize("service", SERVICES)
def test_each_command_runs(full_stack, service):
    lines = sorted({line.strip() for named, line in LINES if named in (service, '"$service"')})
    if service == "read-fanout":  # It has no outbox, and so none of the alerts that lead here.
        lines = [line for line in lines if not line.startswith("failed")]
    assert len(lines) > 5
    command = [sys.executable, "-c", RUN_EACH, f"{package(service)}.cli", *lines]
    done = run_command(command, full_stack.service_env(service), check=True, timeout=280)
    for line, (status, output) in zip(lines, json.loads(done.stdout), strict=True):
        assert status == (1 if EXAMPLE_IDS.intersection(shlex.split(line)) else 0), (line, output)
