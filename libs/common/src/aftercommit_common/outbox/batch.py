"""The rows of one claim, as a handler sees them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic

from aftercommit_common.outbox.outcomes import Outcome
from aftercommit_common.outbox.table import R


class Batch(Generic[R]):
    """Answer each row as soon as its outcome is known: answers are written while the rest run."""

    def __init__(self, rows: Sequence[R]) -> None:
        self.rows = rows
        self._unanswered = {row.id: row for row in rows}
        self._answers: list[tuple[R, Outcome]] = []

    def settle(self, row: R, outcome: Outcome) -> None:
        """Record the row's outcome. Its first answer stands."""
        if self._unanswered.pop(row.id, None) is not None:
            self._answers.append((row, outcome))

    def settle_rest(self, outcome: Outcome) -> None:
        """Give every row that has no answer yet this one."""
        self._answers += [(row, outcome) for row in self._unanswered.values()]
        self._unanswered.clear()

    def take_answers(self) -> list[tuple[R, Outcome]]:
        answers, self._answers = self._answers, []
        return answers


Handler = Callable[[Batch[R]], Awaitable[None]]
"""Raising Outage pauses the unanswered rows as not attempted. The deadline pauses them too, as
attempts of unknown outcome. Any other exception, or returning early, counts against them."""
