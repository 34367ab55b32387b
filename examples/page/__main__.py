"""`python -m examples.page --port P`"""

from pathlib import Path

import click
from aiohttp import web

from examples.application import env_option, read_env
from examples.page.server import create_server


@click.command()
@click.option("--port", type=int, required=True)
@env_option
def main(port: int, env_file: Path) -> None:
    """Serve the demo page on loopback. It has no login, so it takes no other address."""
    server = create_server(read_env(env_file), port)
    web.run_app(server, host="127.0.0.1", port=port, access_log=None, shutdown_timeout=1)


main()
