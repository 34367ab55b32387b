"""Serves the page's files and its backend, to this machine's own page and to no other site."""

from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from examples.application import open_application
from examples.page.backend import Backend

_STATIC = Path(__file__).parent / "static"


def create_server(env: dict[str, str], port: int) -> web.Application:
    hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
    files = {f"/{path.name}": path for path in _STATIC.iterdir()}
    files["/"] = _STATIC / "index.html"
    files["/read-receipts.js"] = _STATIC.parent.parent / "read-receipts.js"
    services = [env["THUMBNAIL_URL"], env["S3_ENDPOINT"], *env["GATEWAY_URLS"].split(",")]
    headers = {
        "Content-Security-Policy": (
            f"default-src 'self'; connect-src 'self' {' '.join(services)}; "
            f"img-src 'self' {env['S3_ENDPOINT']}; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        ),
        "Cache-Control": "no-cache",
        "X-Content-Type-Options": "nosniff",
    }

    @web.middleware
    async def same_site_only(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site's name can be made to resolve to loopback, and its forms can post here.
        if request.host not in hosts:
            raise web.HTTPForbidden(text=f"Open this page as http://{hosts[0]}")
        if request.method == "POST" and request.headers.get("Origin") != f"http://{request.host}":
            raise web.HTTPForbidden(text="Only the demo page may call this")
        response = await handler(request)
        response.headers.update(headers)
        return response

    async def serve_file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(files[request.path])

    backend = Backend()

    async def connected(_: web.Application) -> AsyncIterator[None]:
        async with open_application(env) as backend.app:
            yield

    server = web.Application(middlewares=[same_site_only])
    server.add_routes([*backend.routes(), *(web.get(path, serve_file) for path in files)])
    server.cleanup_ctx.append(connected)
    return server
