"""A delete worker as its producers see it: requests go in, and the clock runs until the answers."""

import asyncio
import json
from collections.abc import Mapping, Sequence

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from bench.cpu import CpuMeter
from bench.harness import Incomplete
from devstack import Sandbox
from devstack.server import Server
from devstack.service import Command, run_command

WORKER = "aftercommit-outbox-worker"
PARTITIONS = 6
RECORDS_PER_BATCH = 100


class DeleteWorker:
    def __init__(
        self, box: Sandbox, settings: Mapping[str, object], peer: Command | None = None
    ) -> None:
        self._box = box
        self._bootstrap = box.stack.kafka.start().bootstrap
        self._requests, self._results = box.topic(PARTITIONS), box.topic(PARTITIONS)
        env = {
            "KAFKA_BOOTSTRAP": self._bootstrap,
            "KAFKA_GROUP": box.name(),
            "DELETE_REQUESTS_TOPIC": self._requests,
            "DELETE_RESULTS_TOPIC": self._results,
            "DEAD_LETTER_TOPIC": box.topic(),
            "DATABASE_URL": box.database(),
            **settings,
        }
        if peer is None:
            run_command(f"{WORKER} migrate", env, check=True)
        self._process = box.spawn(peer or f"{WORKER} run", env)

    async def carry_out(self, targets: Sequence[Mapping[str, object]], store: Server) -> CpuMeter:
        """Raise Incomplete unless every target is answered DONE."""
        prefix = self._box.name()
        requests = {f"{prefix}-{number}": target for number, target in enumerate(targets)}
        values = [
            json.dumps({"request_id": key, **rest}).encode() for key, rest in requests.items()
        ]
        async with (
            AIOKafkaProducer(bootstrap_servers=self._bootstrap, max_batch_size=2**19) as producer,
            AIOKafkaConsumer(self._results, bootstrap_servers=self._bootstrap) as consumer,
        ):
            await consumer.seek_to_end()
            for partition in consumer.assignment():
                await consumer.position(partition)
            postgres = self._box.stack.postgres
            with CpuMeter(worker=[self._process], postgres=[postgres], store=[store]) as cpu:
                for number, value in enumerate(values):
                    partition = number // RECORDS_PER_BATCH % PARTITIONS
                    await producer.send(self._requests, value, partition=partition)
                await _await_answers(consumer, set(requests))
        return cpu


async def _await_answers(consumer: AIOKafkaConsumer, waiting: set[str]) -> None:
    try:
        async with asyncio.timeout(300):
            while waiting:
                for records in (await consumer.getmany(timeout_ms=500)).values():
                    for result in (json.loads(record.value) for record in records):
                        if result["status"] != "DONE":
                            raise Incomplete(f"a request was answered {result}")
                        waiting.discard(result["request_id"])
    except TimeoutError:
        raise Incomplete(f"{len(waiting)} requests were not answered") from None
