"""The `token` command, which mints a token for development."""

import time
from typing import Any

import click
import jwt

from aftercommit_common.auth import AuthSettings
from aftercommit_common.errors import Misconfigured
from aftercommit_common.settings import PREFIX, load


@click.command("token")
@click.argument("member_id")
@click.option("--room", "rooms", type=int, multiple=True, help="A room that it may watch.")
@click.option("--scope", help="Its scope, such as backend.")
@click.option("--seconds", type=click.IntRange(1), default=3600, show_default=True)
def token_command(member_id: str, rooms: tuple[int, ...], scope: str | None, seconds: int) -> None:
    """Mint a development token with the shared secret."""
    settings = load(AuthSettings)
    if settings.jwt_secret is None:
        raise Misconfigured(f"only the issuer can sign for a JWKS URL: set {PREFIX}JWT_SECRET")
    now = int(time.time())
    claims: dict[str, Any] = {"sub": member_id, "iat": now, "exp": now + seconds, "rooms": rooms}
    optional = {"scope": scope, "iss": settings.jwt_issuer, "aud": settings.jwt_audience}
    claims |= {name: value for name, value in optional.items() if value}
    click.echo(jwt.encode(claims, settings.jwt_secret.get_secret_value(), "HS256"))
