"""One watched room's markers, and which of their changes are news. No I/O."""

from ..store import markers
from . import frames


class View:
    """What this gateway knows of a room.

    Whatever Redis publishes, loses or forgets, `pending` never holds a READ at or below one that
    the room's subscribers have had.
    """

    __slots__ = ("_forgotten", "_markers", "_snapshot", "committed_ms", "number", "pending")

    def __init__(self, number: int) -> None:
        self.number = number
        self.pending: list[bytes] = []
        """Frames that every current subscriber is owed."""
        self.committed_ms = 0
        """The commit time behind the first pending frame."""
        self._markers: dict[str, int] = {}
        self._forgotten: dict[str, int] = {}
        self._snapshot: bytes | None = None

    def apply(self, publication: bytes) -> None:
        if publication.startswith(markers.DROPPED):
            self._forget(publication[1:].decode())
            return
        if not self.pending:
            self.committed_ms = markers.first_commit_ms(publication)
        came_back_lower = False
        for reader, message in markers.entries(publication):
            if message <= self._markers.get(reader, -1):
                continue
            self._markers[reader] = message
            self._snapshot = None
            if message > self._forgotten.get(reader, -1):
                self.pending.append(frames.read(self.number, reader, message))
            else:
                came_back_lower = True
        if came_back_lower:  # which only a snapshot may say
            self.pending.append(self.snapshot())

    def load(self, data: bytes) -> None:
        """Takes the room as Redis has it. The caller owes every subscriber a snapshot."""
        stored = dict(markers.entries(data))
        for reader, message in list(self._markers.items()):
            if reader in stored:
                stored[reader] = max(stored[reader], message)
            else:
                self._forget(reader)
        self._markers, self._snapshot = stored, None

    def snapshot(self) -> bytes:
        if self._snapshot is None:
            self._snapshot = frames.snapshot(self.number, self._markers)
        return self._snapshot

    def _forget(self, reader: str) -> None:
        if (message := self._markers.pop(reader, None)) is not None:
            self._forgotten[reader] = max(message, self._forgotten.get(reader, -1))
            self._snapshot = None
