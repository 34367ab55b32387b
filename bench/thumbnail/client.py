"""An HTTP client that costs far less than the server it loads: requests are encoded beforehand."""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import closing

from bench.harness import Incomplete
from devstack.ports import HOST

CONNECTIONS = 32

_LENGTH = re.compile(rb"content-length: (\d+)")


def request(token: str, method: str, path: str, **body: object) -> bytes:
    content = json.dumps(body) if body else ""
    return (
        f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
    ).encode()


async def send(port: int, requests: Sequence[bytes], connections: int = CONNECTIONS) -> list[bytes]:
    """The body of each reply, which must be a 200. A connection has one request open at a time."""

    async def lane() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        with closing(writer):
            for place, encoded in left:
                writer.write(encoded)
                head = await reader.readuntil(b"\r\n\r\n")
                bodies[place] = await reader.readexactly(int(_LENGTH.findall(head)[0]))
                if not head.startswith(b"HTTP/1.1 200"):
                    raise Incomplete(f"a request was answered {bodies[place]!r}")

    left, bodies = enumerate(requests), [b""] * len(requests)
    async with asyncio.timeout(300):
        await asyncio.gather(*(lane() for _ in range(connections)))
    return bodies
