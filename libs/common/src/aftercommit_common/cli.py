"""The command line that every service starts from."""

import asyncio
import contextlib
import gc
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import click
import structlog
import uvloop

from aftercommit_common import logs, tracing
from aftercommit_common.errors import Misconfigured, Outage, Refused
from aftercommit_common.kafka import Kafka, commands
from aftercommit_common.runtime import Runtime, run_process, try_probe
from aftercommit_common.settings import ServiceSettings, load, unknown_names

S = TypeVar("S", bound=ServiceSettings)
Wire = Callable[[S, Runtime], Awaitable[None]]
Check = Callable[[S], Awaitable[object]]
"""Tries one dependency, and raises with what is wrong."""

_CHECK_SECONDS = 20


class _Command(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Misconfigured, Outage, Refused) as error:
            raise click.ClickException(str(error)) from None


def service_command(
    kind: type[S],
    wire: Wire[S],
    checks: Mapping[str, Check[S]],
    run_options: Sequence[click.Option] = (),
) -> click.Group:
    """Build `run`, `check`, `topics`, `partitions` and `dead-letters`. Services add their own.

    Each of `run_options` overrides the setting of its name.
    """

    @click.group(cls=_Command, help=f"Aftercommit {kind.service}. Settings are AFTERCOMMIT_*.")
    @click.version_option(package_name=f"aftercommit-{kind.service}")
    @click.pass_context
    def main(context: click.Context) -> None:
        context.obj = kind
        logs.configure(kind.service, "ERROR")

    @main.command(params=list(run_options))
    def run(**options: object) -> None:
        """Run the service until SIGTERM."""
        given = {name: value for name, value in options.items() if value is not None}
        sys.exit(0 if _run(load(kind, **given), wire) else 1)

    @main.command()
    def check() -> None:
        """Try the settings and each dependency, and name what is wrong."""
        settings = load(kind)
        for name in unknown_names(kind):
            click.echo(f"warning  {name} is not a setting of {kind.service}")
        sys.exit(0 if asyncio.run(_check(settings, {"kafka": _check_kafka, **checks})) else 1)

    for command in (commands.topics, commands.partitions, commands.dead_letter_commands):
        main.add_command(command)
    return main


def _run(settings: S, wire: Wire[S]) -> bool:
    logs.configure(settings.service, settings.log_level)
    if unknown := unknown_names(type(settings)):
        structlog.get_logger().warning("unknown_settings", names=unknown)
    if settings.otlp_endpoint:
        tracing.configure(settings.service, settings.otlp_endpoint)
    # Batches make many short-lived objects and few cycles, so the collector need not run often,
    # nor scan what the imports made.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    return uvloop.run(run_process(settings, partial(wire, settings)))


async def _check_kafka(settings: ServiceSettings) -> None:
    async with contextlib.aclosing(Kafka(settings)) as kafka:
        await kafka.probe()
        await kafka.committed(settings.topics())


async def _check(settings: S, checks: Mapping[str, Check[S]]) -> bool:
    problems = await asyncio.gather(
        *(try_probe(partial(check, settings), _CHECK_SECONDS) for check in checks.values())
    )
    for name, problem in zip(checks, problems, strict=True):
        click.echo(f"ok       {name}" if problem is None else f"FAILED   {name}: {problem}")
    return not any(problems)
