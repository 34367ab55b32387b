"""The consumer's loop: fetch a batch, make its effects durable, and only then commit it."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping
from typing import Any

import structlog
from aiokafka.errors import KafkaError

from aftercommit_common import metrics
from aftercommit_common.errors import Outage
from aftercommit_common.kafka import dead_letters, faust_driver
from aftercommit_common.kafka.cluster import Cluster
from aftercommit_common.kafka.connection import outages
from aftercommit_common.kafka.producer import Producer
from aftercommit_common.records import DeadLetter, Handler
from aftercommit_common.runtime import Runtime

BATCH_TIMEOUT_SECONDS = 120
_POLL_MS = 500
_MAX_PAUSE_SECONDS = 5.0
_COMMIT_TIMEOUT_SECONDS = 5

log = structlog.get_logger()


class BatchLoop:
    """One membership of the consumer group. After an `Outage` of Kafka, make a new one."""

    def __init__(
        self,
        runtime: Runtime,
        cluster: Cluster,
        producer: Producer,
        handlers: Mapping[str, Handler],
        max_records: int,
        commit_seconds: float,
    ) -> None:
        self._runtime = runtime
        self._cluster = cluster
        self._producer = producer
        self._handlers = handlers
        self._max_records = max_records
        self._commit_seconds = commit_seconds
        self._faust = faust_driver.Consumer(runtime.settings, self._hand_over, self._take_over)
        self._in_batch = asyncio.Lock()
        self._joined = False
        self._done: dict[Any, Any] = {}
        """Offsets whose records are all durable, within the present assignment."""
        self._committed: dict[Any, Any] = {}
        self._advanced = asyncio.Event()
        self._pause_seconds = 0.0
        self._lag_shown_at = 0.0

    async def run(self) -> None:
        await self._cluster.partitions([*self._handlers, self._runtime.settings.dead_letter_topic])
        committer = asyncio.create_task(self._commit_soon())
        try:
            async with outages():
                await self._faust.start()
                await self._faust.subscribe(self._handlers)
            while not self._runtime.stopping.is_set():
                await self._turn()
        finally:
            committer.cancel()
            await self._commit()
            metrics.KAFKA_LAG.clear()
            await self._faust.leave()

    async def _turn(self) -> None:
        try:
            fetched = await self._faust.fetch(_POLL_MS, self._max_records)
        except KafkaError as error:
            raise Outage("kafka", error) from error
        if not (fetched or self._joined):
            return
        ownership = self._faust.ownership()
        # Positions also pass transaction markers, so a commit reaches the partition's very end.
        reached = ownership.all_consumed_offsets()
        try:
            async with self._in_batch:
                if fetched:
                    await self._handle(fetched)
                if ownership.active and reached != self._done:
                    self._done = reached
                    self._advanced.set()
            self._pause_seconds = 0.0
        except Outage as outage:
            if ownership.active:
                for partition, records in fetched.items():
                    self._faust.client.seek(partition, records[0].offset)
            await self._wait_out(outage)
        self._show_lag()

    async def _handle(self, fetched: Mapping[Any, list[Any]]) -> None:
        started = time.monotonic()
        batches: dict[str, list[Any]] = {topic: [] for topic in self._handlers}
        for partition, records in fetched.items():
            batches[partition.topic] += records
        letters: list[DeadLetter] = []
        try:
            async with asyncio.timeout(BATCH_TIMEOUT_SECONDS):
                for topic, batch in batches.items():
                    if batch:
                        letters += await self._handlers[topic](batch)
        except TimeoutError:
            raise Outage("handler", "a batch timed out") from None
        if letters:
            topic = self._runtime.settings.dead_letter_topic
            await dead_letters.send(self._producer, topic, letters)
        for topic, batch in batches.items():
            metrics.KAFKA_RECORDS.labels(topic).inc(len(batch))
        metrics.KAFKA_BATCH_SECONDS.observe(time.monotonic() - started)

    async def _wait_out(self, outage: Outage) -> None:
        metrics.KAFKA_PAUSES.labels(outage.dependency).inc()
        if not self._pause_seconds:
            log.warning("consumer_paused", dependency=outage.dependency, cause=outage.cause)
        self._pause_seconds = min(max(0.1, 2 * self._pause_seconds), _MAX_PAUSE_SECONDS)
        await self._runtime.pause(min(outage.retry_after_seconds or self._pause_seconds, 60))

    async def _commit_soon(self) -> None:
        """Commit beside the next batch. A commit that is late or lost only repeats records."""
        while True:
            await self._advanced.wait()
            self._advanced.clear()
            if not await self._commit():
                self._advanced.set()
            await asyncio.sleep(self._commit_seconds)

    async def _commit(self) -> bool:
        done = self._done
        if not done or done == self._committed:
            return True
        try:
            async with outages(_COMMIT_TIMEOUT_SECONDS):
                await self._faust.client.commit(done)
        except Outage as outage:
            log.debug("commit_failed", cause=outage.cause)
            return False
        self._committed = done
        return True

    async def _hand_over(self) -> None:
        """Finish and commit the batch in hand, so that the next owner repeats nothing."""
        self._joined = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(faust_driver.REBALANCE_SECONDS / 2), self._in_batch:
                pass
        await self._commit()
        self._done = self._committed = {}
        metrics.KAFKA_LAG.clear()

    def _take_over(self, partitions: Collection[Any]) -> None:
        self._done = self._committed = {}
        self._joined = True
        metrics.KAFKA_REBALANCES.inc()
        self._runtime.report("consumer", None)
        log.info("partitions_assigned", partitions=sorted(f"{t}/{n}" for t, n in partitions))

    def _show_lag(self) -> None:
        if not self._joined or time.monotonic() - self._lag_shown_at < 1:
            return
        self._lag_shown_at = time.monotonic()
        for partition, position in self._faust.ownership().all_consumed_offsets().items():
            end = self._faust.client.highwater(partition)
            if end is not None:
                metrics.KAFKA_LAG.labels(*partition).set(max(0, end - position.offset))
