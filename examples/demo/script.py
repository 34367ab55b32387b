"""How the demo speaks, waits and checks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import click

PATIENCE_SECONDS = 60


class Failed(Exception):
    """Something that the demo was about to show is not so."""


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def step(text: str) -> None:
    click.echo(f"  {text}")


def check(holds: bool, text: str) -> None:
    if not holds:
        raise Failed(f"expected: {text}")
    click.echo(f"    {click.style('ok', fg='green')}  {text}")


@contextlib.asynccontextmanager
async def waiting_for(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise Failed(f"waited {PATIENCE_SECONDS} s for {what}") from None


async def until(what: str, holds: Callable[[], bool]) -> None:
    async with waiting_for(what):
        while not await asyncio.to_thread(holds):
            await asyncio.sleep(0.1)
