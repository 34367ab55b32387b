"""A batch of records becomes rows."""

from collections.abc import Callable, Sequence

from aftercommit_common.database import Connection, Database
from aftercommit_common.errors import Outage
from aftercommit_common.records import DeadLetter, Record
from aftercommit_scheduler import messages, metrics, resolution, results, roster
from aftercommit_scheduler.changes import Changes, of_commands, of_member_events
from aftercommit_scheduler.statements import STEP_ROWS, alone

CAUTIOUS_RECORDS = 25


class Intake:
    """Taking a record in again changes nothing, except that a finished id is answered again.

    One command can touch any number of rows, as the close of a huge group does. They are changed
    `step_rows` to a transaction, so that none runs into the database's time limit or keeps the
    senders from settling. After a crash between two steps the batch comes again and does the rest.

    Storing one command is bounded, but thousands that are all at that bound can pass the time limit
    together, which looks like an outage. So after one, the batch is stored in small parts.
    """

    def __init__(self, database: Database, results_topic: str, step_rows: int = STEP_ROWS) -> None:
        self._database = database
        self._results_topic = results_topic
        self._step_rows = step_rows
        self._cautious: set[object] = set()

    async def commands(self, records: Sequence[Record]) -> list[DeadLetter]:
        return await self._take(records, of_commands)

    async def member_events(self, records: Sequence[Record]) -> list[DeadLetter]:
        return await self._take(records, of_member_events)

    async def apply(self, changes: Changes) -> list[DeadLetter]:
        async with alone(self._database) as connection:
            await self._store(connection, changes)
            more = await self._step(connection, changes)
        while more:
            async with alone(self._database) as connection:
                more = await self._step(connection, changes)
        for name, count in changes.types().items():
            metrics.COMMANDS.labels(name).inc(count)
        return changes.dead_letters

    async def _take(
        self, records: Sequence[Record], read: Callable[[Sequence[Record]], Changes]
    ) -> list[DeadLetter]:
        size = CAUTIOUS_RECORDS if read in self._cautious else len(records)
        dead_letters = []
        try:
            for start in range(0, len(records), size):
                dead_letters += await self.apply(read(records[start : start + size]))
        except Outage:
            self._cautious.add(read)
            raise
        self._cautious.discard(read)
        return dead_letters

    async def _store(self, connection: Connection, changes: Changes) -> None:
        answered = {*changes.cancels, *(refusal.message_id for refusal in changes.refusals)}
        if changes.roster:
            metrics.DISPLACED.inc(await roster.record(connection, changes.roster))
        if changes.cancels:
            await messages.cancel(connection, changes.cancels)
        if changes.schedules:
            answered |= await messages.schedule(connection, changes.schedules)
        dismissed = []
        if named := [schedule.message_id for schedule in changes.schedules] + changes.cancels:
            dismissed = await messages.dismiss_named(connection, named)
        await self._answer(connection, dismissed, answered)
        if changes.refusals:
            await results.publish_refusals(connection, self._results_topic, changes.refusals)

    async def _step(self, connection: Connection, changes: Changes) -> bool:
        """Carry the roster's changes on to messages and subscriptions. True if more is left."""
        if not changes.roster:
            return False
        more = False
        if removals := changes.removals():
            dismissed, more = await messages.dismiss_for(connection, removals, self._step_rows)
            await self._answer(connection, dismissed, set())
        return await resolution.step(connection, self._step_rows) or more

    async def _answer(self, connection: Connection, dismissed: list[str], others: set[str]) -> None:
        if message_ids := others.union(dismissed):
            await results.publish(connection, self._results_topic, list(message_ids))
        metrics.FINISHED.labels("DISMISSED").inc(len(dismissed))
