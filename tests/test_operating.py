"""The commands in the runbook and in docs/operating.md work as typed, with a service's own role."""

import re
import shlex
from functools import partial
from importlib import import_module

import click
import pytest

from deploy.reference.services import SERVICES, package
from devstack.folders import ROOT
from devstack.service import run_command
from devstack.stack import in_parallel

MANUAL = "".join((ROOT / "docs" / name).read_text() for name in ("runbook.md", "operating.md"))
COMMANDS = {
    (service, tuple(shlex.split(arguments)))
    for service, arguments in re.findall(
        r'(?:^|`)cli ("\$service"|[a-z-]+) ([^`|#\n]+)', MANUAL, re.MULTILINE
    )
}
# These stand for the reader's own rows and letters.
EXAMPLE_IDS = {"41", "0:3"}


def parse(command, words):
    """Raises for a subcommand, option or choice that the command does not have."""
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    command.make_context(command.name, list(words))


def test_each_command_exists_in_every_service_that_it_is_given_for():
    assert len(COMMANDS) > 15
    for named, words in COMMANDS:
        with_outbox = SERVICES[1:] if words[0] == "failed" else SERVICES
        for service in [named] if named in SERVICES else with_outbox:
            parse(import_module(f"{package(service)}.cli").main, words)


@pytest.mark.timeout(900)
def test_each_command_runs(full_stack):
    def run_all(commands):
        for words, service in commands:
            done = run_command([f"aftercommit-{service}", *words], full_stack.service_env(service))
            assert "Traceback" not in done.stderr, done.stderr
            wanted = 1 if EXAMPLE_IDS.intersection(words) else 0
            assert done.returncode == wanted, (service, words, done.stdout + done.stderr)

    # Once for each form: a start takes seconds, and the services share most commands' code.
    forms = {words: name if name in SERVICES else "scheduler" for name, words in sorted(COMMANDS)}
    commands = list(forms.items())
    in_parallel(partial(run_all, commands[half::2]) for half in (0, 1))
