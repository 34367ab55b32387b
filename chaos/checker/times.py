"""Times as a violation shows them."""

from datetime import UTC, datetime


def clock(at: float) -> str:
    """In UTC, as the services' logs are."""
    return datetime.fromtimestamp(at, UTC).strftime("%H:%M:%S.%f")[:-3]
