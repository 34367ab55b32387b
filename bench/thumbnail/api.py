"""1,000 members with 50 documents each call in turn over 32 connections. CPU is the service's plus
PostgreSQL's. The peer has the same tables, pool size and server (uvicorn with uvloop and
httptools). For each request it verifies the token with PyJWT, runs one prepared statement, and
signs with a long-lived aioboto3 client. The members' 50,000 read URLs are more than Aftercommit
caches, so both sides sign all 50 URLs of every list. Aftercommit remembers verified tokens, and
concurrent `upload-url` calls share a commit; the rows for one connection show it with nothing to
share, and have no target. The peer gets fewer requests a run, to keep the run short.
"""

from functools import partial
from itertools import count, islice

from bench.harness import OURS, Bench, Comparison, Figures, Incomplete, peer_command
from bench.thumbnail.client import CONNECTIONS, request
from bench.thumbnail.deployment import (
    PAGE_ITEMS,
    RATE,
    Deployment,
    figures,
    put_all,
    token,
    upload_url,
)
from devstack import Sandbox
from devstack.service import Command

PEER = "Plain Starlette"
MEMBERS = 1000
IMAGE_BYTES = 20_000


class _Side:
    def __init__(self, box: Sandbox, peer: Command | None = None) -> None:
        self._deployment = Deployment(box, peer)
        self._deployment.add_documents(MEMBERS * PAGE_ITEMS, f"n % {MEMBERS}")
        self._tokens = [token(member) for member in range(MEMBERS)]
        self._uploads, self._lists = count(), count()

    async def upload_urls(self, calls: int, connections: int = CONNECTIONS) -> Figures:
        docs = [number % (MEMBERS * PAGE_ITEMS) for number in islice(self._uploads, calls)]
        requests = [upload_url(self._tokens[doc % MEMBERS], doc, IMAGE_BYTES) for doc in docs]
        uploads, cpu = await self._deployment.call(requests, connections)
        with self._deployment.connect() as connection:
            ids = [upload["imageId"] for upload in uploads]
            stored = connection.execute("SELECT FROM images WHERE id = ANY (%s::uuid[])", [ids])
        if stored.rowcount != calls:
            raise Incomplete(f"{stored.rowcount} of {calls} uploads were recorded")
        await put_all(uploads[:1], bytes(IMAGE_BYTES))
        return figures(calls, cpu)

    async def lists(self, calls: int) -> Figures:
        bearers = [self._tokens[number % MEMBERS] for number in islice(self._lists, calls)]
        path = f"/api/document?limit={PAGE_ITEMS}"
        pages, cpu = await self._deployment.call([request(one, "GET", path) for one in bearers])
        for page in pages:
            if sum("Signature=" in item["thumbnailUrl"] for item in page["items"]) != PAGE_ITEMS:
                raise Incomplete(f"a page does not have {PAGE_ITEMS} signed URLs")
        return figures(calls, cpu)


async def measure(bench: Bench) -> Comparison:
    scale = bench.size(10, 2)
    with bench.sandbox() as box:
        ours, peer = _Side(box), _Side(box, peer_command("plain_thumbnail"))
        for side in ours, peer:  # Start-up and first connections are not measured.
            await side.upload_urls(300)
            await side.lists(CONNECTIONS)
        table = await bench.alternate(
            {
                f"upload-url: {OURS}": partial(ours.upload_urls, 1000 * scale),
                f"upload-url: {PEER}": partial(peer.upload_urls, 300 * scale),
                f"list: {OURS}": partial(ours.lists, 100 * scale),
                f"list: {PEER}": partial(peer.lists, 10 * scale),
                f"upload-url, one connection: {OURS}": partial(ours.upload_urls, 150 * scale, 1),
                f"upload-url, one connection: {PEER}": partial(peer.upload_urls, 100 * scale, 1),
            }
        )
    rates = [
        (table[f"{call}: {OURS}"][RATE], table[f"{call}: {PEER}"][RATE])
        for call in ("upload-url", "list")
    ]
    return Comparison(*min(rates, key=lambda pair: pair[0] / pair[1]), table)
