"""Deletes MongoDB documents by id, with the requests of a batch merged by collection."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from pydantic import SecretStr
from pymongo import AsyncMongoClient
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.errors import ConfigurationError, OperationFailure, PyMongoError, WriteConcernError

from aftercommit_common.errors import Misconfigured, Outage
from aftercommit_common.outbox import DONE, Batch, Fail, Outcome, Pause, Retry
from aftercommit_outbox_worker.allow import MongoAllowed
from aftercommit_outbox_worker.requests import MongoDelete, document_id
from aftercommit_outbox_worker.store import DeleteRow

IDS_PER_CALL = 5000
"""Ids have at most 1 KiB, so a command stays well under MongoDB's 16 MiB."""
TIMEOUT_MS = 10_000

# Unauthorized, AuthenticationFailed, and the codes that the retryable-writes specification lists
# for a node that is stepping down, shutting down or out of reach.
_OUTAGE_CODES = {13, 18, 6, 7, 89, 91, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436}
_REQUEST = msgspec.json.Decoder(MongoDelete)

Client = AsyncMongoClient[dict[str, Any]]


def open_client(url: SecretStr) -> Client:
    """DONE is final, so a delete is acknowledged only once a failover cannot roll it back."""
    try:
        return AsyncMongoClient(
            url.get_secret_value(), w="majority", timeoutMS=TIMEOUT_MS, appname="aftercommit"
        )
    except (ConfigurationError, ValueError):
        # The driver's message can quote the password.
        raise Misconfigured(
            "AFTERCOMMIT_MONGO_URL must look like mongodb://user:password@host/, "
            "with the user and password URL-encoded"
        ) from None


class MongoDeletes:
    """An outbox handler. Without a client it answers every request FAILED."""

    def __init__(self, client: Client | None, allowed: MongoAllowed) -> None:
        self._client = client
        self._allowed = allowed

    async def __call__(self, batch: Batch[DeleteRow]) -> None:
        if self._client is None:
            batch.settle_rest(Fail("not allowed: AFTERCOMMIT_MONGO_URL is not set"))
            return
        wanted: dict[tuple[str, str], list[tuple[DeleteRow, list[Any]]]] = defaultdict(list)
        for row in batch.rows:
            request = _REQUEST.decode(row.request)
            if denial := self._allowed.denial(request):
                batch.settle(row, Fail(denial))
                continue
            for collection, ids in request.collections.items():
                wanted[request.database, collection].append((row, ids))
        # Collections stand apart: a right or a shard may be missing for only one of them.
        async with asyncio.TaskGroup() as group:
            for (database, collection), askers in wanted.items():
                group.create_task(_delete(self._client[database][collection], askers, batch))
        batch.settle_rest(DONE)

    async def probe(self) -> None:
        try:
            if self._client is not None:
                await self._client.admin.command("ping")
        except PyMongoError as error:
            raise Outage("mongodb", str(error)) from error


async def _delete(
    collection: AsyncCollection[dict[str, Any]],
    askers: Sequence[tuple[DeleteRow, list[Any]]],
    batch: Batch[DeleteRow],
) -> None:
    """Answer the rows only if it fails, since they may name other collections too."""
    ids = [document_id(value) for _, values in askers for value in values]
    try:
        for start in range(0, len(ids), IDS_PER_CALL):
            await collection.delete_many({"_id": {"$in": ids[start : start + IDS_PER_CALL]}})
    except PyMongoError as error:
        cause = f"{collection.full_name}: {error}"
        outcome: Outcome = Pause(Outage("mongodb", cause)) if _is_outage(error) else Retry(cause)
        for row, _ in askers:
            batch.settle(row, outcome)


def _is_outage(error: PyMongoError) -> bool:
    return (
        not isinstance(error, OperationFailure)
        or isinstance(error, WriteConcernError)
        or error.timeout
        or error.code in _OUTAGE_CODES
        or error.has_error_label("SystemOverloadedError")
    )
