"""`python -m examples.demo`"""

import asyncio
import logging
from pathlib import Path

import aiohttp
import click
import psycopg
from aiokafka.errors import KafkaError
from websockets import WebSocketException

from examples.application import env_option, open_application, read_env
from examples.demo import pushes, receipts, thumbnails
from examples.demo.script import Failed, heading
from examples.documents import Rejected

_UNREACHABLE = (OSError, KafkaError, psycopg.Error, aiohttp.ClientError, WebSocketException)


async def _play(env: dict[str, str]) -> None:
    async with open_application(env) as app:
        for story in (receipts, pushes, thumbnails):
            await story.play(app)


@click.command()
@env_option
def main(env_file: Path) -> None:
    """Show each service at work. Exits 0 only if all that it shows is so."""
    env = read_env(env_file)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        asyncio.run(_play(env))
    except (Failed, Rejected) as failure:
        raise click.ClickException(str(failure)) from None
    except _UNREACHABLE as error:
        raise click.ClickException(f"{error}. Is the stack running? Try `make up`.") from None
    heading("All checks passed.")
    if page := env.get("DEMO_URL"):
        click.echo(f"Try it yourself at {page}, and stop everything with `make down`.")


main()
