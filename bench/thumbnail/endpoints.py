"""Documents go through their whole life, a step at a time over 32 connections, with a 20 kB PNG
and the real outbox-worker. A step lasts until the objects that it retired are reported gone, so
its cost includes their deletion. CPU is thumbnail's plus PostgreSQL's, which also serves the
worker. Each list has 50 items whose URLs are cached. The bucket is then checked to be empty.
"""

import json
from collections.abc import Sequence
from contextlib import closing
from statistics import median
from typing import Any

from bench.harness import Bench, Incomplete, Table
from bench.thumbnail.client import request, send
from bench.thumbnail.deployment import PAGE_ITEMS, Deployment, figures, put_all, token, upload_url
from bench.thumbnail.pictures import noise
from devstack.waiting import eventually

REPEATS = 5
"""The cheapest calls are made this many times each, to give the CPU clock enough to measure."""


async def measure(bench: Bench) -> Table:
    with bench.sandbox() as box, closing((deployment := Deployment(box)).bucket.client()) as s3:
        deployment.start_outbox_worker()
        await _live(deployment, members=1)  # Start-up and first connections are not measured.
        runs = [await _live(deployment, bench.size(5, 2)) for _ in range(bench.runs)]
        if left := s3.list_objects_v2(Bucket=deployment.bucket.bucket).get("Contents"):
            raise Incomplete(f"{left[0]['Key']} is still there")
    return {
        step: {column: median(run[step][column] for run in runs) for column in columns}
        for step, columns in runs[0].items()
    }


async def _live(deployment: Deployment, members: int) -> Table:
    """Take a page of documents a member from creation to deletion, and give each step's cost."""
    table: Table = {}
    bearers = [token(member) for member in range(members)] * PAGE_ITEMS
    picture = noise("PNG", 20_000)

    async def step(name: str, requests: Sequence[bytes]) -> list[Any]:
        with deployment.connect() as database, deployment.meter() as cpu:
            bodies = await send(deployment.port, requests)
            await eventually(lambda: not database.execute("SELECT FROM deletions LIMIT 1").rowcount)
        table[name] = figures(len(requests), cpu)
        return [json.loads(body) for body in bodies]

    def on_each(method: str, path: str, replies: Sequence[Any], **body: object) -> list[bytes]:
        pairs = zip(bearers, replies, strict=True)
        return [request(bearer, method, path.format_map(one), **body) for bearer, one in pairs]

    async def images(purpose: str) -> list[Any]:
        asked = [
            upload_url(bearer, doc["docId"], len(picture), purpose=purpose)
            for bearer, doc in zip(bearers, docs, strict=True)
        ]
        await put_all(uploads := await step("upload-url", asked), picture)
        return await step("complete", on_each("POST", "/api/images/{imageId}/complete", uploads))

    docs = await step("create", on_each("POST", "/api/document", [{}] * len(bearers), title="A"))
    for turn, name in enumerate(("confirm the first thumbnail", "confirm a replacement"), 1):
        await step("save", on_each("PUT", "/api/document/{docId}/save/1", docs) * REPEATS)
        fields = {"requestToken": turn * REPEATS, "signature": name}
        confirmations = [
            request(bearer, "PUT", f"/api/document/{doc['docId']}/thumbnail", **fields, **image)
            for bearer, doc, image in zip(bearers, docs, await images("DOC_THUMBNAIL"), strict=True)
        ]
        await step(name, confirmations)
    content = await images("DOC_CONTENT")
    await step("get an image", on_each("GET", "/api/images/{imageId}", content) * REPEATS)
    await step("list", on_each("GET", "/api/document", docs) * REPEATS)
    await step("delete an image", on_each("DELETE", "/api/images/{imageId}", content))
    await step("delete a document", on_each("DELETE", "/api/document/{docId}", docs))
    return table
