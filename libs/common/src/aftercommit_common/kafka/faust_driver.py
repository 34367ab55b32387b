"""The only module that knows Faust. It overrides private hooks, so Faust's version is pinned.

Faust runs the producer, and the consumer's life and group membership. Its streams are left out:
they commit past a record whose agent raised, and cost over 100 µs a record.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

import aiokafka
import faust
from aiokafka.errors import ProducerClosed
from faust.transport.drivers import aiokafka as driver
from mode.utils.futures import maybe_async

from aftercommit_common.kafka.connection import client_options, discard
from aftercommit_common.settings import ServiceSettings

BATCH_BYTES = 256 * 1024
"""Records are packed up to this size. A larger record travels alone."""
REBALANCE_SECONDS = 30


def _transport(settings: ServiceSettings) -> driver.Transport:
    app = faust.App(
        settings.kafka_group,
        broker=[f"kafka://{broker}" for broker in settings.kafka_bootstrap],
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        table_standby_replicas=0,
        producer_acks=-1,
        producer_linger=0,
        producer_max_batch_size=BATCH_BYTES,
        # Faust's own commit timers find nothing to do, so they need not wake often.
        broker_commit_interval=3600,
    )
    app.finalize()
    return driver.Transport(app.conf.broker, app)


class Producer(driver.Producer):
    def __init__(self, settings: ServiceSettings) -> None:
        self._options = client_options(settings)
        super().__init__(_transport(settings))

    def _settings_extra(self) -> Mapping[str, Any]:
        return self._options

    @property
    def client(self) -> Any:
        return self._ensure_producer()

    async def abandon(self) -> None:
        """Stop at once, failing what is unsent. A plain `stop` waits for a dead broker."""
        if self._producer is not None:
            self._producer._message_accumulator.fail_all(ProducerClosed())
            await discard(self._producer.client.close())
        await discard(self.stop(), seconds=1)


class _OnTheLoop(driver.AIOKafkaConsumerThread):
    """Faust's consumer thread, without the thread.

    Two hand-overs of the interpreter lock a batch would add up to 10 ms to each receipt.
    """

    consumer: "Consumer"

    async def maybe_start(self) -> bool:
        await self.on_start()
        return True

    async def stop(self) -> None:
        if self._consumer is not None:
            await self._consumer.stop()

    async def call_thread(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await maybe_async(fun(*args, **kwargs))

    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        settings = self.consumer.settings
        session_ms = int(settings.kafka_session_seconds * 1000)
        options = client_options(settings)
        # A join is answered only when the slowest member has finished its batch, or is dropped.
        options["request_timeout_ms"] = max(session_ms, REBALANCE_SECONDS * 1000) + 5000
        return aiokafka.AIOKafkaConsumer(
            **options,
            group_id=settings.kafka_group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            # Faust reads uncommitted, which would act on a transaction that was rolled back.
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 3),
            rebalance_timeout_ms=REBALANCE_SECONDS * 1000,
        )


class Consumer(driver.Consumer):
    """A group member that calls `before_revoke` and waits for it, before partitions move."""

    def __init__(
        self,
        settings: ServiceSettings,
        before_revoke: Callable[[], Awaitable[None]],
        after_assign: Callable[[Collection[Any]], None],
    ) -> None:
        self.settings = settings
        self._before_revoke = before_revoke
        self._after_assign = after_assign
        transport = _transport(settings)
        super().__init__(
            transport, transport.app.topics.on_message, None, None, loop=transport.loop
        )

    def _new_consumer_thread(self) -> _OnTheLoop:
        return _OnTheLoop(self, loop=self.loop, thread_loop=self.loop, beacon=self.beacon)

    async def threadsafe_partitions_revoked(self, receiver_loop: Any, revoked: Any) -> None:
        await self._before_revoke()

    async def threadsafe_partitions_assigned(
        self, receiver_loop: Any, assigned: Any, generation_id: int = 0
    ) -> None:
        self._after_assign(assigned)

    async def on_stop(self) -> None:
        """Offsets are committed by the batch loop, never by Faust."""

    @property
    def client(self) -> Any:
        return self._thread._ensure_consumer()

    def ownership(self) -> Any:
        """The present assignment. Each rebalance makes a new one, at the committed offsets."""
        return self.client._subscription.subscription.assignment

    async def fetch(self, timeout_ms: int, max_records: int) -> dict[Any, list[Any]]:
        """Give the next records by partition, or none after the timeout, also in a rebalance.

        `getmany` alone waits for an assignment without bound. It would never collect the error
        of a failed join, and aiokafka tries again only once that has been collected.
        """
        try:
            async with asyncio.timeout(3 * timeout_ms / 1000):
                fetched: dict[Any, list[Any]] = await self.client.getmany(
                    timeout_ms=timeout_ms, max_records=max_records
                )
        except TimeoutError:
            return {}
        return fetched

    async def leave(self) -> None:
        """Leave the group, so that partitions move at once. Give up on a broker that is down."""
        if not await discard(self.stop()) and (client := self._thread._consumer) is not None:
            if client._coordinator is not None:
                client._coordinator._coordination_task.cancel()
                await discard(client._fetcher.close())
            await discard(client._client.close())
