"""Real objects in an unversioned SeaweedFS bucket are deleted, from the first request produced to
the last result consumed, and the bucket is then checked to be empty. The peer stores requests in
batches too, then runs 16 lanes that each claim one row, call `DeleteObject`, publish the result
and finish the row. It gets 1,500 objects a run and the others 6,000, to keep the run short. The
ceiling is `DeleteObjects` alone, in calls as large and as many as the worker's, with no Kafka or
PostgreSQL.
"""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import aiohttp

from aftercommit_outbox_worker.s3_deletes import KEYS_PER_CALL
from bench.cpu import CpuMeter
from bench.deletes import DeleteWorker
from bench.harness import OURS, Bench, Comparison, Figures, Incomplete, peer_command
from devstack.buckets import Bucket

RATE = "deletes per second"
PEER = "One claim and DeleteObject a row"
CEILING = "Bare DeleteObjects (ceiling)"
CEILING_CALLS = 8


class _Objects:
    """The same keys are stored again for each run, so their URLs are signed once."""

    def __init__(self, bucket: Bucket, count: int) -> None:
        self.bucket = bucket.bucket
        self.client = bucket.client()
        self._urls = {
            key: self.client.generate_presigned_url(
                "put_object", {"Bucket": self.bucket, "Key": key}
            )
            for key in (f"users/{number % 50}/{number}.png" for number in range(count))
        }

    async def store(self, count: int) -> list[str]:
        async def lane(left: Iterator[str]) -> None:
            for key in left:
                async with session.put(self._urls[key], data=b"image") as reply:
                    reply.raise_for_status()

        keys = list(self._urls)[:count]
        async with aiohttp.ClientSession() as session:
            left = iter(keys)
            await asyncio.gather(*(lane(left) for _ in range(16)))
        return keys

    def check_gone(self) -> None:
        if left := self.client.list_objects_v2(Bucket=self.bucket).get("Contents"):
            raise Incomplete(f"{left[0]['Key']} is still there")

    def close(self) -> None:
        self.client.close()


async def measure(bench: Bench) -> Comparison:
    count, peer_count = bench.size((6000, 1500), (600, 200))
    store = bench.stack.s3

    async def through(worker: DeleteWorker, count: int) -> Figures:
        keys = await objects.store(count)
        targets = [{"kind": "s3", "bucket": objects.bucket, "key": key} for key in keys]
        cpu = await worker.carry_out(targets, store)
        objects.check_gone()
        return _figures(count, cpu)

    async def ceiling() -> Figures:
        keys = [{"Key": key} for key in await objects.store(count)]

        def delete(start: int) -> None:
            listed = {"Objects": keys[start : start + KEYS_PER_CALL], "Quiet": True}
            objects.client.delete_objects(Bucket=objects.bucket, Delete=listed)

        with ThreadPoolExecutor(CEILING_CALLS) as threads, CpuMeter(store=[store]) as cpu:
            list(threads.map(delete, range(0, count, KEYS_PER_CALL)))
        objects.check_gone()
        return _figures(count, cpu)

    with bench.sandbox() as box, closing(_Objects(bucket := box.bucket(), count)) as objects:
        settings = {**bucket.settings, "S3_ALLOW": f"{bucket.bucket}/users/"}
        ours = DeleteWorker(box, settings)
        peer = DeleteWorker(box, settings, peer_command("delete_per_row"))
        for worker in ours, peer:
            await through(worker, 100)  # Start-up and first connections are not measured.
        table = await bench.alternate(
            {
                OURS: partial(through, ours, count),
                PEER: partial(through, peer, peer_count),
                CEILING: ceiling,
            }
        )
    return Comparison(table[OURS][RATE], table[PEER][RATE], table)


def _figures(count: int, cpu: CpuMeter) -> Figures:
    names = {"worker": "worker", "postgres": "PostgreSQL", "store": "SeaweedFS"}
    each = {
        f"{names[n]} CPU µs per delete": spent / count * 1e6 for n, spent in cpu.seconds.items()
    }
    return {RATE: count / cpu.wall_seconds, **each}
