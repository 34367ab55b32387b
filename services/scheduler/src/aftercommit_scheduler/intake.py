"""A batch of records becomes rows, in one transaction."""

from collections.abc import Sequence

from aftercommit_common.database import Database
from aftercommit_common.records import DeadLetter, Record
from aftercommit_scheduler import messages, metrics, results, roster
from aftercommit_scheduler.changes import Changes, of_commands, of_member_events
from aftercommit_scheduler.statements import alone


class Intake:
    """Taking a record in again changes nothing, except that a finished id is answered again."""

    def __init__(self, database: Database, results_topic: str) -> None:
        self._database = database
        self._results_topic = results_topic

    async def commands(self, records: Sequence[Record]) -> list[DeadLetter]:
        return await self.apply(of_commands(records))

    async def member_events(self, records: Sequence[Record]) -> list[DeadLetter]:
        return await self.apply(of_member_events(records))

    async def apply(self, changes: Changes) -> list[DeadLetter]:
        answered = {*changes.cancels, *(refusal.message_id for refusal in changes.refusals)}
        async with alone(self._database) as connection:
            if changes.roster:
                await roster.apply(connection, changes.roster)
            if changes.cancels:
                await messages.cancel(connection, changes.cancels)
            if changes.schedules:
                answered |= await messages.schedule(connection, changes.schedules)
            named = [schedule.message_id for schedule in changes.schedules] + changes.cancels
            dismissed = await messages.dismiss(connection, named, changes.roster)
            if answered := answered.union(dismissed):
                await results.publish(connection, self._results_topic, list(answered))
            if changes.refusals:
                await results.publish_refusals(connection, self._results_topic, changes.refusals)
        metrics.FINISHED.labels("DISMISSED").inc(len(dismissed))
        for name, count in changes.types().items():
            metrics.COMMANDS.labels(name).inc(count)
        return changes.dead_letters
