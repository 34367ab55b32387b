"""A batch of Kafka records becomes rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from aftercommit_common import tracing
from aftercommit_common.database import Database
from aftercommit_common.errors import Refused
from aftercommit_common.kafka import DeadLetter, Record
from aftercommit_outbox_worker import metrics
from aftercommit_outbox_worker.requests import Accepted, accept, refusal
from aftercommit_outbox_worker.store import RELAY, Requests


class Intake:
    """A malformed record is dead-lettered, and also answered FAILED if it has a request id."""

    def __init__(
        self, database: Database, stores: Mapping[str, Requests], results_topic: str
    ) -> None:
        self._database = database
        self._stores = stores
        self._results_topic = results_topic

    async def __call__(self, records: Sequence[Record]) -> list[DeadLetter]:
        accepted: dict[str, list[tuple[Accepted, str | None]]] = defaultdict(list)
        letters = []
        refusals = []
        for record in records:
            with tracing.span("take in delete request", tracing.parent_of(record)):
                parent = tracing.traceparent()
                try:
                    request = accept(record.value)
                    accepted[request.kind].append((request, parent))
                except Refused as refused:
                    letters.append(DeadLetter(record, refused.cause))
                    if answer := refusal(record.value, refused.cause):
                        refusals.append((self._results_topic, *answer, parent))
        async with self._database.transaction() as connection:
            for kind, requests in sorted(accepted.items()):
                await self._stores[kind].add(connection, requests)
            await RELAY.add(connection, refusals)
        for kind, requests in accepted.items():
            metrics.REQUESTS.labels(kind).inc(len(requests))
        metrics.REQUESTS.labels("malformed").inc(len(letters))
        return letters
