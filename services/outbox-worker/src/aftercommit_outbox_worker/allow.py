"""What the worker may touch. Anything that is not listed is denied. No I/O."""

import re
from collections.abc import Iterable

from aftercommit_outbox_worker.requests import MongoDelete, S3Delete

_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}")
_COLLECTION = re.compile(r'[^/\\. "$*\0]+\.[^$*\0]+')
# Stores that keep objects as files resolve these, some with a backslash as the separator too.
_DOT_SEGMENT = re.compile(r"(?:\A|[/\\])\.\.?(?:[/\\]|\Z)")


class S3Allowed:
    """Entries are `bucket` or `bucket/prefix`. A prefix is a folder: `users` means `users/`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.prefixes: dict[str, tuple[str, ...]] = {}
        for entry in entries:
            bucket, _, prefix = entry.partition("/")
            if not _BUCKET.fullmatch(bucket) or prefix.startswith("/") or "*" in prefix:
                raise ValueError(
                    f"{entry!r} must be `bucket` or `bucket/prefix`, without wildcards"
                )
            folder = prefix and prefix.removesuffix("/") + "/"
            self.prefixes[bucket] = (*self.prefixes.get(bucket, ()), folder)

    def denial(self, request: S3Delete) -> str | None:
        if not request.key.startswith(self.prefixes.get(request.bucket, ())):
            return "not allowed: the bucket and key are outside AFTERCOMMIT_S3_ALLOW"
        if _DOT_SEGMENT.search(request.key):
            return "not allowed: a `.` or `..` segment in the key could name another object"
        if not request.key.strip("/\\"):
            return "not allowed: a key made only of slashes could name the bucket itself"
        return None


class MongoAllowed:
    """Entries are `database.collection`, matched exactly."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._collections: dict[str, set[str]] = {}
        for entry in entries:
            if not _COLLECTION.fullmatch(entry):
                raise ValueError(f"{entry!r} must be `database.collection`, without wildcards")
            database, _, collection = entry.partition(".")
            self._collections.setdefault(database, set()).add(collection)

    def denial(self, request: MongoDelete) -> str | None:
        """One collection that is not allowed denies the whole request."""
        allowed = self._collections.get(request.database)
        if allowed is None:
            return "not allowed: the database is outside AFTERCOMMIT_MONGO_ALLOW"
        if outside := sorted(request.collections.keys() - allowed):
            return f"not allowed: collection {outside[0]!r} is outside AFTERCOMMIT_MONGO_ALLOW"
        return None
