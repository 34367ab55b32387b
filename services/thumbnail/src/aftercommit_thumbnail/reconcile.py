"""Compares the bucket with the database. It is safe beside a running service."""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from aftercommit_common.database import Connection, Database
from aftercommit_thumbnail import keys
from aftercommit_thumbnail.bucket import Bucket, Stored
from aftercommit_thumbnail.deletions import Deletions


class Finding(NamedTuple):
    """orphan: an object of our key shape that no live image owns, and that is not queued.
    missing: an ACTIVE image with no object.
    wrong_size: an ACTIVE image whose object is not the one that was checked.
    undeletable: an object that outbox-worker answered FAILED for.
    foreign: an object under `users/` of another key shape. It is never touched.
    """

    finding: Literal["orphan", "missing", "wrong_size", "undeletable", "foreign"]
    key: str
    detail: str = ""


async def compare(
    database: Database, bucket: Bucket, deletions: Deletions, *, delete: bool
) -> AsyncIterator[Finding]:
    """With `delete`, orphans are queued for outbox-worker as they are found.

    A row is written before its object, and an image never returns from retirement. So an object
    that has no live row after it was listed will never have one.
    """
    async with database.dedicated() as connection:
        await connection.execute("SET statement_timeout = 0")
        # Runs take turns. The lock ends with the connection.
        await connection.execute("SELECT pg_advisory_lock(hashtext('thumbnail.reconcile'))")
        # These had their objects before the listing began. Each is struck off as it is seen.
        await connection.execute("""
            TRUNCATE unseen;
            INSERT INTO unseen SELECT id FROM images WHERE status = 'ACTIVE'
        """)
        async for page in bucket.pages(keys.ROOT):
            findings = await _compare_page(connection, bucket, page)
            if delete:
                orphans = [one.key for one in findings if one.finding == "orphan"]
                async with connection.transaction():
                    await deletions.request_unless_open(connection, orphans)
            for finding in findings:
                yield finding
        async for finding, key, detail in connection.cursor().stream("""
            SELECT 'missing', object_key, '' FROM images JOIN unseen USING (id)
            WHERE status = 'ACTIVE'
            UNION ALL
            SELECT 'undeletable', object_key, last_error FROM deletions WHERE last_error IS NOT NULL
        """):
            yield Finding(finding, key, detail)


async def _compare_page(
    connection: Connection, bucket: Bucket, page: list[Stored]
) -> list[Finding]:
    ours = {one: image_id for one in page if (image_id := keys.image_id_of(one.key))}
    findings = [Finding("foreign", one.key) for one in page if one not in ours]
    rows = await connection.execute(
        """
        SELECT i.object_key, i.status, i.size,
               EXISTS (SELECT FROM deletions WHERE object_key = listed.key)
        FROM unnest(%b::text[], %b::uuid[]) WITH ORDINALITY AS listed (key, id, place)
        LEFT JOIN images AS i USING (id) ORDER BY place
        """,
        [[one.key for one in ours], list(ours.values())],
    )
    seen = []
    for stored, (object_key, status, size, queued) in zip(ours, await rows.fetchall(), strict=True):
        is_image = stored.key == object_key
        if status == "ACTIVE" and is_image:
            seen.append(ours[stored])
            if stored.size != size:
                detail = f"{stored.size} bytes, checked as {size}"
                findings.append(Finding("wrong_size", stored.key, detail))
        elif queued or (status == "PENDING" and (is_image or stored.key.startswith(keys.STAGING))):
            continue
        # The service may have finished deleting one of its own since the page was listed.
        elif status is None or await bucket.holds(stored.key):
            findings.append(Finding("orphan", stored.key, f"{stored.size} bytes"))
    await connection.execute("DELETE FROM unseen WHERE id = ANY (%s)", [seen])
    return findings
