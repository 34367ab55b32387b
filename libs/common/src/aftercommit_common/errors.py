"""The two ways in which work fails, named for what happens next."""


class Outage(Exception):
    """A dependency is down, throttling or rejecting our credentials.

    The work pauses and is tried again. It spends no retry and is never dead-lettered.
    """

    def __init__(
        self, dependency: str, cause: object, retry_after_seconds: float | None = None
    ) -> None:
        self.dependency = dependency
        self.cause = describe(cause)
        self.retry_after_seconds = retry_after_seconds
        super().__init__(f"{dependency}: {self.cause}")


class Refused(Exception):
    """This input can never succeed. The message tells its sender why."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(cause)


class Misconfigured(Exception):
    """The service cannot work until an operator acts. It exits with this message."""


def describe(cause: object) -> str:
    """Give a cause as text, also for errors such as a timeout that have no message."""
    if isinstance(cause, Outage):
        return cause.cause
    return str(cause) or type(cause).__name__
