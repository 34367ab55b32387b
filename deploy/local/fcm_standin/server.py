"""The stand-in's server: Google's API, and beside it the `/_…` routes that inspect and steer it."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec
from aiohttp import web

from .account import Account
from .api import Api
from .devices import Devices
from .faults import Fault, reply


@contextlib.asynccontextmanager
async def serve(
    account: Account, credentials: Path, host: str, port: int, public_url: str | None = None
) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the base URL. Port 0 takes a free one."""
    api = Api(account)
    app = web.Application()
    app.add_routes(api.routes() + _control_routes(api))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        url = (public_url or f"http://{host}:{runner.addresses[0][1]}").rstrip("/")
        account.write(credentials, url)
        yield url
    finally:
        api.heal()
        await runner.cleanup()


def _control_routes(api: Api) -> list[web.RouteDef]:
    def sends(request: web.Request, body: bytes) -> object:
        return [
            {"at": send.at, "message": msgspec.Raw(send.message), "devices": send.devices}
            for send in api.devices.sends[int(request.query.get("after", 0)) :]
        ]

    def reset(request: web.Request, body: bytes) -> None:
        api.heal()
        api.devices = Devices()
        api.requests.clear()

    def name(request: web.Request) -> str:
        return request.match_info["name"]

    actions: dict[str, Callable[[web.Request, bytes], object]] = {
        "GET /_inbox/{name:.+}": lambda request, _: api.devices.inbox(name(request)),
        "GET /_topics/{name:.+}": lambda request, _: api.devices.topics(name(request)),
        "GET /_subscribers/{name}": lambda request, _: sorted(
            api.devices.subscribers.get(name(request), ())
        ),
        "GET /_count": lambda *_: len(api.devices.sends),
        "GET /_sends": sends,
        "GET /_requests": lambda *_: dict(api.requests),
        "PUT /_unregistered/{name:.+}": lambda request, _: api.devices.unregister(name(request)),
        "POST /_faults": lambda _, body: api.faults.append(msgspec.json.decode(body, type=Fault)),
        "DELETE /_faults": lambda *_: api.heal(),
        "DELETE /_tokens": lambda *_: api.account.revoke_tokens(),
        "DELETE /_state": reset,
    }
    routes = []
    for route, action in actions.items():
        method, path = route.split()
        routes.append(web.route(method, path, _handler(action)))
    return routes


def _handler(
    action: Callable[[web.Request, bytes], object],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        if "Origin" in request.headers:
            return reply({"error": "web pages may not steer the stand-in"}, 403)
        try:
            return reply(action(request, await request.read()))
        except ValueError as cause:
            return reply({"error": str(cause)}, 400)

    return handle
