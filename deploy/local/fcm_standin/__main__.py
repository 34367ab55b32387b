"""`python -m fcm_standin --port P --write-credentials FILE`"""

import asyncio
import gc
import signal
from pathlib import Path

import click
import uvloop

from .account import Account, key_in
from .server import serve


@click.command()
@click.option("--port", type=int, required=True)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option(
    "--write-credentials",
    "credentials",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Where to write the throw-away service account.",
)
@click.option("--public-url", help="The URL by which clients reach this server, if not host:port.")
def main(port: int, host: str, credentials: Path, public_url: str | None) -> None:
    """Stand in for Firebase Cloud Messaging until SIGTERM."""

    async def run() -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        async with serve(Account(key_in(credentials)), credentials, host, port, public_url) as url:
            print(f"FCM stand-in on {url}", flush=True)
            await stopping.wait()

    # The log of sends only grows, and collecting often would show up as lateness in a benchmark.
    gc.set_threshold(50_000, 50, 1000)
    try:
        uvloop.run(run())
    except (OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None


main()
