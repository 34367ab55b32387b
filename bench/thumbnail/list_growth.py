"""One member owns half of the documents, and the others own 50 each. One connection asks for pages
of 50: first those of ordinary members, then the large owner's first page, then a page from the
middle of that owner's list. The URLs are cached, so what is timed is the query and the reply.
"""

from datetime import UTC, datetime, timedelta
from functools import partial

from aftercommit_thumbnail import cursors
from bench.harness import Bench, Figures, Incomplete, Table
from bench.thumbnail.client import request
from bench.thumbnail.deployment import PAGE_ITEMS, Deployment, token

ORDINARY_MEMBERS = 20


async def measure(bench: Bench) -> Table:
    calls = bench.size(400, 60)

    async def pages(deployment: Deployment, documents: int) -> Figures:
        middle = cursors.Position(datetime.now(UTC) - timedelta(seconds=documents // 2), 0)
        ordinary = [request(token(n), "GET", "/api/document") for n in range(ORDINARY_MEMBERS)]
        kinds = {
            "an ordinary member": ordinary * (calls // ORDINARY_MEMBERS),
            "the large owner": [request(token("large"), "GET", "/api/document")] * calls,
            "the middle page": [
                request(token("large"), "GET", f"/api/document?cursor={cursors.encode(middle)}")
            ]
            * calls,
        }
        times = {}
        for kind, requests in kinds.items():
            await deployment.call(requests[:ORDINARY_MEMBERS], connections=1)  # Fills the cache.
            replies, cpu = await deployment.call(requests, connections=1)
            if any(len(page["items"]) != PAGE_ITEMS for page in replies):
                raise Incomplete(f"a page does not have {PAGE_ITEMS} items")
            times[f"ms for {kind}"] = cpu.wall_seconds / calls * 1000
        return times

    with bench.sandbox() as box:
        sizes = {}
        for documents in bench.size((10_000, 1_000_000), (10_000, 100_000)):
            deployment = Deployment(box)
            others = documents // 2 // PAGE_ITEMS
            owner = f"CASE WHEN n % 2 = 0 THEN 'large' ELSE (n / 2 % {others})::text END"
            deployment.add_documents(documents, owner)
            sizes[f"{documents:,} documents"] = partial(pages, deployment, documents)
        return await bench.alternate(sizes)
