"""`member.withdrawn`: refuse the member's earlier tokens, and erase what they made before."""

from collections.abc import Sequence
from datetime import datetime

from aftercommit_common import tracing
from aftercommit_common.database import Database
from aftercommit_common.errors import Refused
from aftercommit_common.kafka import DeadLetter, Record
from aftercommit_common.member_events import MemberWithdrawn, decode_member_event
from aftercommit_thumbnail.retirement import Retirement

_DOCUMENTS_PER_TRANSACTION = 200


class Withdrawals:
    def __init__(self, database: Database, retirement: Retirement) -> None:
        self._database = database
        self._retirement = retirement

    async def take_events(self, records: Sequence[Record]) -> list[DeadLetter]:
        """Kafka handler. Order and repeats make no difference: the latest withdrawal counts."""
        latest: dict[str, tuple[datetime, Record]] = {}
        dead_letters = []
        for record in records:
            try:
                event = decode_member_event(record)
            except Refused as refused:
                dead_letters.append(DeadLetter(record, str(refused)))
                continue
            if isinstance(event, MemberWithdrawn) and (
                event.member_id not in latest or latest[event.member_id][0] < event.at
            ):
                latest[event.member_id] = event.at, record
        if latest:
            for member_id in await self._record({one: at for one, (at, _) in latest.items()}):
                with tracing.span("withdraw", parent=tracing.parent_of(latest[member_id][1])):
                    await self._erase(member_id)
        return dead_letters

    async def erase_again(self, limit: int) -> int:
        """Catch documents that were created before a withdrawal and committed after its erasure."""
        async with self._database.connection() as connection:
            due = await connection.execute(
                "SELECT member_id, erase_at FROM withdrawals WHERE erase_at <= now() LIMIT %s",
                [limit],
            )
        for member_id, erase_at in await due.fetchall():
            await self._erase(member_id)
            async with self._database.connection() as connection:
                await connection.execute(
                    "UPDATE withdrawals SET erase_at = NULL WHERE member_id = %s AND erase_at = %s",
                    [member_id, erase_at],
                )
        return due.rowcount

    async def _record(self, times: dict[str, datetime]) -> list[str]:
        """Return the members who own documents."""
        async with self._database.connection() as connection:
            owners = await connection.execute(
                """
                WITH recorded AS (
                    INSERT INTO withdrawals AS w (member_id, withdrawn_at, erase_at)
                    SELECT member_id, at, greatest(at, now()) + interval '30 seconds'
                    FROM unnest(%(members)b::text[], %(times)b::timestamptz[]) AS e (member_id, at)
                    ORDER BY member_id
                    ON CONFLICT (member_id) DO UPDATE
                    SET withdrawn_at = excluded.withdrawn_at, erase_at = excluded.erase_at
                    WHERE w.withdrawn_at < excluded.withdrawn_at
                )
                SELECT member_id FROM unnest(%(members)b::text[]) AS member_id
                WHERE EXISTS (SELECT FROM documents WHERE owner_id = member_id)
                """,
                {"members": list(times), "times": list(times.values())},
            )
            return [member_id for (member_id,) in await owners.fetchall()]

    async def _erase(self, member_id: str) -> None:
        while True:
            async with self._database.transaction() as connection:
                # The inner query stops at its limit; the outer one locks in the common order.
                earlier = await connection.execute(
                    """
                    SELECT id FROM documents WHERE id = ANY (ARRAY(
                        SELECT id FROM documents WHERE owner_id = %(member_id)s AND created_at <=
                            (SELECT withdrawn_at FROM withdrawals WHERE member_id = %(member_id)s)
                        LIMIT %(limit)s
                    )) ORDER BY doc_id FOR UPDATE
                    """,
                    {"member_id": member_id, "limit": _DOCUMENTS_PER_TRANSACTION},
                )
                if not earlier.rowcount:
                    return
                ids = [row_id for (row_id,) in await earlier.fetchall()]
                await self._retirement.documents(connection, ids, "withdrawn")
