"""What a service holds of Kafka."""

import contextlib
from collections.abc import AsyncGenerator, Iterable, Mapping

from aftercommit_common import metrics
from aftercommit_common.errors import Outage
from aftercommit_common.kafka import header_names
from aftercommit_common.kafka.batch_loop import BatchLoop
from aftercommit_common.kafka.cluster import Cluster, Offsets
from aftercommit_common.kafka.producer import Producer
from aftercommit_common.records import Handler, Outgoing, Record
from aftercommit_common.runtime import Runtime
from aftercommit_common.settings import ServiceSettings


class Kafka:
    """Clients connect at their first use, so creating this never waits or fails."""

    def __init__(self, settings: ServiceSettings, runtime: Runtime | None = None) -> None:
        """With a runtime, Kafka and the service's topics are part of its readiness."""
        header_names.tolerate()
        self._settings = settings
        self._runtime = runtime
        self.cluster = Cluster(settings)
        self._producer = Producer(settings, self.cluster)
        if runtime is not None:
            runtime.on_close(self.aclose)
            runtime.watch("kafka", self.probe)

    def consume(
        self,
        handlers: Mapping[str, Handler],
        max_records: int = 5000,
        commit_seconds: float = 0.05,
    ) -> None:
        """Join the group and hand each topic's records to its handler, until the service stops.

        Batches run one at a time. Commits follow them, at most one in `commit_seconds`.
        """
        runtime = self._runtime
        assert runtime is not None

        async def stay_in_group() -> None:
            while not runtime.stopping.is_set():
                try:
                    await BatchLoop(
                        runtime, self.cluster, self._producer, handlers, max_records, commit_seconds
                    ).run()
                except Outage as outage:
                    runtime.report("consumer", outage.cause)
                    await runtime.pause(1)

        for topic in handlers:
            # A counter that starts at its first increment hides that increment from alerts.
            metrics.DEAD_LETTERS.labels(topic)
        runtime.report("consumer", "joining the group")
        runtime.spawn("consumer", stay_in_group())

    async def produce(self, records: Iterable[Outgoing]) -> None:
        """Return once all are stored. Raise `Outage`, or `Refused` if one is too large."""
        await self._producer.produce(records)

    async def end_offsets(self, topics: Iterable[str]) -> Offsets:
        return await self.cluster.end_offsets(topics)

    async def committed(self, topics: Iterable[str]) -> Offsets:
        """How far this service's replicas have durably got. It reaches `end_offsets` when idle."""
        return await self.cluster.committed(topics, self._settings.kafka_group)

    def read(
        self, topic: str, start: Offsets | None = None, end: Offsets | None = None
    ) -> contextlib.aclosing[AsyncGenerator[list[Record], None]]:
        """Read outside the group, from the oldest record to the present end by default.

        Use it as `async with kafka.read(topic) as batches: async for batch in batches: ...`.
        """
        return contextlib.aclosing(self.cluster.read(topic, start, end))

    async def probe(self) -> None:
        await self.cluster.partitions(self._settings.topics())

    async def aclose(self) -> None:
        await self._producer.close()
        await self.cluster.close()
