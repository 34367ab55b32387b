"""HTTP/2 in front of the FCM stand-in, which speaks only HTTP/1.1."""

import sys
from typing import Any, cast

import aiohttp
import uvloop
from hypercorn.asyncio import serve
from hypercorn.config import Config
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from devstack.ports import HOST


async def main(port: str, stand_in: str) -> None:
    async def forward(request: Request) -> Response:
        if request.method == "POST" and request.scope["http_version"] != "2":
            return Response("HTTP/2 only", 505)
        headers = {
            k: v for k, v in request.headers.items() if k in ("authorization", "content-type")
        }
        async with session.request(
            request.method, stand_in + request.url.path, data=await request.body(), headers=headers
        ) as answer:
            return Response(await answer.read(), answer.status, media_type=answer.content_type)

    config = Config()
    config.bind = [f"{HOST}:{port}"]
    config.keep_alive_max_requests = 10**9
    config.keep_alive_timeout = 3600
    app = Starlette(routes=[Route("/{path:path}", forward, methods=["GET", "POST"])])
    async with aiohttp.ClientSession() as session:
        await serve(cast(Any, app), config)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
