"""Pacing that keeps a replica inside a quota. No I/O."""


class Quota:
    """Hands out start times, so that no window of `seconds` holds more than `limit` of them.

    A tenth of the limit may start at once, and the rest is spread evenly.
    """

    def __init__(self, limit: int, seconds: float) -> None:
        burst = limit // 10
        self._interval = seconds / (limit - burst)
        self._credit = burst * self._interval
        self._next = float("-inf")

    def reserve(self, now: float, latest: float) -> float | None:
        """Return the seconds to wait, or None, taking nothing, if that would pass `latest`."""
        turn = max(self._next, now - self._credit)
        if max(turn, now) > latest:
            return None
        self._next = turn + self._interval
        return max(turn - now, 0.0)
