"""The push that every contender sends."""

from hashlib import sha512

MEMBERS = 5000
NOTIFICATION = {"title": "Time to leave", "body": "The meeting starts in 30 minutes."}
DATA = {"kind": "departure", "meeting": "48213", "eta_minutes": "25"}


def token_of(member: int) -> str:
    """About as long as a real registration token."""
    return f"device{member:016}:APA91b{sha512(str(member).encode()).hexdigest()}"
