"""Requests of ten ObjectIds each delete real documents from one collection, from the first request
produced to the last result consumed. The collection is then checked to be empty.
"""

from functools import partial
from typing import Any

from bson import ObjectId
from pymongo import MongoClient

from bench.deletes import DeleteWorker
from bench.harness import Bench, Figures, Incomplete, Table

IDS_PER_REQUEST = 10


async def measure(bench: Bench) -> Table:
    mongo = bench.stack.mongo.start()

    async def delete(requests: int) -> Figures:
        groups = [[ObjectId() for _ in range(IDS_PER_REQUEST)] for _ in range(requests)]
        database.blocks.insert_many({"_id": value} for group in groups for value in group)
        targets = [
            {
                "kind": "mongo",
                "database": database.name,
                "collections": {"blocks": [{"$oid": str(value)} for value in group]},
            }
            for group in groups
        ]
        cpu = await worker.carry_out(targets, mongo)
        if left := database.blocks.count_documents({}):
            raise Incomplete(f"{left} documents are still there")
        documents = requests * IDS_PER_REQUEST
        return {
            "documents per second": documents / cpu.wall_seconds,
            "worker CPU µs per document": cpu.seconds["worker"] / documents * 1e6,
            "MongoDB CPU µs per document": cpu.seconds["store"] / documents * 1e6,
        }

    with bench.sandbox() as box, MongoClient[dict[str, Any]](mongo.url) as client:
        database = client[box.name()]
        worker = DeleteWorker(
            box, {"MONGO_URL": mongo.url, "MONGO_ALLOW": f"{database.name}.blocks"}
        )
        try:
            await delete(10)  # Start-up and first connections are not measured.
            sizes = bench.size((1000, 10_000), (100, 1000))
            return await bench.alternate({f"{n:,} requests": partial(delete, n) for n in sizes})
        finally:
            client.drop_database(database.name)
