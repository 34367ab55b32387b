"""The `aftercommit-read-fanout` command."""

from contextlib import aclosing

import click

from aftercommit_common.auth import Verifier
from aftercommit_common.cli import service_command
from aftercommit_common.errors import Misconfigured
from aftercommit_common.token_command import token_command

from .app import wire
from .settings import Settings
from .store.client import Client
from .store.state import State


async def _check_redis(settings: Settings) -> None:
    url = settings.redis_url.get_secret_value()
    async with aclosing(Client(url, settings.redis_prefix)) as client:
        await State(client).status()
        async with client.server() as server:
            memory = await server.redis.info("memory")
    if memory.get("maxmemory") and memory.get("maxmemory_policy") != "noeviction":
        raise Misconfigured("it may evict markers unnoticed: set maxmemory-policy to noeviction")


main = service_command(
    Settings,
    wire,
    checks={"redis": _check_redis, "tokens": lambda settings: Verifier(settings).probe()},
    run_options=[
        click.Option(
            ["--role"],
            type=click.Choice(["all", "consumer", "gateway"], case_sensitive=False),
            help="Read Kafka, serve sockets, or both.  [default: all]",
        )
    ],
)
main.add_command(token_command)


@main.command()
def migrate() -> None:
    """Do nothing: Redis needs no schema. Every service has this command, for uniform deploys."""
    click.echo("read-fanout has nothing to migrate.")
