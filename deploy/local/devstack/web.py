"""HTTP calls to the stack's own servers, which never go through the user's proxy."""

from functools import cache

import httpx


@cache
def client() -> httpx.Client:
    return httpx.Client(
        trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0)
    )


def is_ok(url: str) -> bool:
    try:
        return client().get(url, timeout=5).is_success
    except httpx.TransportError:
        return False
