"""Deletes S3 objects, a bucket's keys at a time, and settles each key by itself."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from aftercommit_common import s3
from aftercommit_common.errors import Outage, describe
from aftercommit_common.outbox import DONE, Batch, Fail, Outcome, Pause, Retry
from aftercommit_outbox_worker.allow import S3Allowed
from aftercommit_outbox_worker.requests import S3Delete
from aftercommit_outbox_worker.store import DeleteRow

KEYS_PER_CALL = 250
"""S3 takes 1,000, but a store may delete them in turn: smaller calls overlap, and end in time."""
CALLS_AT_ONCE = 16
VERSIONS_PER_PAGE = 100
"""A page fills up with the keys that start with the wanted one, so a small page costs less."""
MISSING_BUCKET_RETRIES = 2
"""A store that is starting may not know its buckets yet, so one such reply is not the answer."""

# Keys that do not survive DeleteObjects. XML cannot carry most control characters, and parsers
# rewrite line ends and trim spaces; SeaweedFS reports a key with a backslash deleted and keeps it.
_AWKWARD = re.compile(r"[\x00-\x1f\x7f-\x9f\\\u2028\ufffe\uffff]|\A\s|\s\Z|\A/|//")
# SeaweedFS takes `a.png/` for `a.png`, so a key with such an end goes only if a listing shows it.
_FOLDER_ENDS = ("/", "\\")
_SLASHES = re.compile(r"[/\\]+")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_GONE = {"NoSuchKey", "NoSuchVersion"}
_REQUEST = msgspec.json.Decoder(S3Delete)


def _is_full_folder(key: str, code: str | None) -> bool:
    """SeaweedFS can say this for as long as a folder has keys in it, so it is no outage."""
    return code == "InternalError" and key.endswith(_FOLDER_ENDS)


class S3Deletes:
    """An outbox handler."""

    def __init__(self, client: Any, allowed: S3Allowed) -> None:
        self._client = client
        self._allowed = allowed

    async def __call__(self, batch: Batch[DeleteRow]) -> None:
        buckets: dict[str, dict[str, list[DeleteRow]]] = defaultdict(lambda: defaultdict(list))
        for row in batch.rows:
            request = _REQUEST.decode(row.request)
            if denial := self._allowed.denial(request):
                batch.settle(row, Fail(denial))
            else:
                buckets[request.bucket][request.key].append(row)
        async with asyncio.TaskGroup() as group:
            for bucket, rows in buckets.items():
                group.create_task(_BucketDeletes(self._client, bucket, rows, batch).run())

    async def probe(self) -> None:
        """Raise if S3 is out. A bucket that is missing fails only its own requests."""
        await self.check(s3.is_outage)

    async def check(self, matters: Callable[[Exception], bool] = lambda _: True) -> None:
        """Raise unless every allowed bucket exists and tells whether it is versioned."""
        for bucket in self._allowed.prefixes:
            try:
                await self._client.get_bucket_versioning(Bucket=bucket)
            except s3.S3_ERRORS as error:
                if matters(error):
                    raise Outage("s3", f"bucket {bucket}: {describe(error)}") from error


class _BucketDeletes:
    """The part of one batch that is in one bucket."""

    def __init__(
        self, client: Any, bucket: str, rows: dict[str, list[DeleteRow]], batch: Batch[DeleteRow]
    ) -> None:
        self._client = client
        self._bucket = bucket
        self._rows = rows
        self._batch = batch
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self._outage: Outage | None = None

    async def run(self) -> None:
        await self._attempt(list(self._rows), self._delete_all)

    async def _delete_all(self) -> None:
        # Asked for each batch: once versioning is switched on, a plain delete keeps the bytes.
        # A suspended bucket still holds its older versions.
        versioned = "Status" in await self._client.get_bucket_versioning(Bucket=self._bucket)
        listed = {key for key in self._rows if versioned or key.endswith(_FOLDER_ENDS)}
        singly = [key for key in self._rows if key in listed or _AWKWARD.search(key)]
        together = sorted(self._rows.keys() - singly)
        async with asyncio.TaskGroup() as group:
            for start in range(0, len(together), KEYS_PER_CALL):
                keys = together[start : start + KEYS_PER_CALL]
                group.create_task(self._in_turn(keys, partial(self._delete_objects, keys)))
            for key in singly:
                delete_one = self._delete_versions if key in listed else self._delete_object
                group.create_task(self._in_turn([key], partial(delete_one, key)))

    async def _delete_objects(self, keys: Sequence[str]) -> None:
        self._settle_errors(await self._delete_listed([{"Key": key} for key in keys]), keys)

    async def _delete_object(self, key: str, **version: str) -> None:
        try:
            await self._client.delete_object(Bucket=self._bucket, Key=key, **version)
        except s3.S3_ERRORS as error:
            if _is_full_folder(key, code := s3.error_code(error)):
                self._settle([key], Retry(str(error)))
            elif code not in _GONE:
                raise

    async def _delete_versions(self, key: str) -> None:
        # SeaweedFS lists an awkward key under another spelling. Every delete names the key as it
        # was given, so the version id of an object that really has that spelling matches nothing.
        for spelling in {key, _SLASHES.sub("/", key).removeprefix("/")}:
            # S3 lists a key before those that merely start with it. SeaweedFS lists its versions
            # where `<key>.versions` would stand, and its later pages skip them.
            if await self._delete_first_versions(key, spelling, spelling):
                await self._delete_first_versions(key, spelling, f"{spelling}.versions")

    async def _delete_first_versions(self, key: str, spelling: str, prefix: str) -> bool:
        """Go on until the first page has no more of them. True if other keys then overflow it."""
        seen: set[str] = set()
        while True:
            found, truncated = await self._first_versions(spelling, prefix)
            versions = sorted(found - seen)
            seen |= found
            if _AWKWARD.search(key):
                for version in versions:
                    await self._delete_object(key, VersionId=version)
            elif versions:
                listed = [{"Key": key, "VersionId": version} for version in versions]
                self._settle_errors(await self._delete_listed(listed), [key])
            if not (truncated and versions):
                return truncated

    async def _first_versions(self, key: str, prefix: str) -> tuple[set[str], bool]:
        page = await self._client.list_object_versions(
            Bucket=self._bucket, Prefix=prefix, MaxKeys=VERSIONS_PER_PAGE
        )
        names = key, _NOT_IN_XML.sub("\ufffd", key)
        entries = (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))
        found = {entry["VersionId"] for entry in entries if entry["Key"] in names}
        return found, bool(page.get("IsTruncated"))

    async def _delete_listed(self, objects: list[dict[str, str]]) -> list[dict[str, str]]:
        """Failures come key by key, inside a 200."""
        reply = await self._client.delete_objects(
            Bucket=self._bucket, Delete={"Objects": objects, "Quiet": True}
        )
        return [error for error in reply.get("Errors", ()) if error.get("Code") not in _GONE]

    def _settle_errors(self, errors: Sequence[dict[str, str]], keys: Sequence[str]) -> None:
        for error in errors:
            code = error.get("Code")
            cause = f"{code}: {error.get('Message')}"
            out = code in s3.OUTAGE_CODES and not _is_full_folder(error.get("Key", ""), code)
            # A failure under a key that was not sent could be anybody's.
            failed = [error["Key"]] if error.get("Key") in self._rows else keys
            self._settle(failed, Pause(Outage("s3", cause)) if out else Retry(cause))

    async def _in_turn(self, keys: Sequence[str], call: Callable[[], Awaitable[None]]) -> None:
        async with self._slots:
            if self._outage:
                self._settle(keys, Pause(self._outage))
            else:
                await self._attempt(keys, call)

    async def _attempt(self, keys: Sequence[str], call: Callable[[], Awaitable[None]]) -> None:
        """Settle the keys that `call` itself leaves without an answer."""
        try:
            await call()
        except s3.S3_ERRORS as error:
            if s3.is_outage(error):
                self._outage = Outage("s3", error)
                self._settle(keys, Pause(self._outage))
            elif s3.error_code(error) == "NoSuchBucket":
                self._settle_missing_bucket(keys)
            else:
                self._settle(keys, Retry(str(error)))
        else:
            self._settle(keys, DONE)

    def _settle_missing_bucket(self, keys: Sequence[str]) -> None:
        cause = f"NoSuchBucket: the bucket {self._bucket} does not exist"
        for key in keys:
            for row in self._rows[key]:
                final = row.retry_count >= MISSING_BUCKET_RETRIES
                self._batch.settle(row, Fail(cause) if final else Retry(cause))

    def _settle(self, keys: Sequence[str], outcome: Outcome) -> None:
        for key in keys:
            for row in self._rows[key]:
                self._batch.settle(row, outcome)
