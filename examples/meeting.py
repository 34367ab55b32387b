"""A meeting, as the commands that an application sends to the scheduler."""

import secrets
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from examples.application import Json


@dataclass
class Member:
    name: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    phone: str = field(default_factory=lambda: f"phone-{secrets.token_hex(8)}")


@dataclass
class Push:
    id: str
    title: str
    body: str
    due: float
    about: Member | None = None


class Meeting:
    def __init__(self) -> None:
        self.id = f"meeting-{secrets.token_hex(6)}"
        self.members = [Member("Ana"), Member("Ben"), Member("Chloe")]

    def joins(self) -> list[Json]:
        return [
            command
            for member in self.members
            for command in (
                {"type": "device.register", "member_id": member.id, "token": member.phone},
                {"type": "group.join", "group_id": self.id, "member_id": member.id},
            )
        ]

    def welcome(self, due: float) -> Push:
        return Push(f"{self.id}-welcome", "Dinner at seven", "You are on the list.", due)

    def plan(self, first_due: float, seconds_apart: float) -> list[Push]:
        """A departure reminder about each member, then the ETA notice. All go to the group."""
        pushes = [
            Push(
                f"{self.id}-{member.name.lower()}",
                f"{member.name} should leave",
                "Time to set off.",
                first_due + turn * seconds_apart,
                about=member,
            )
            for turn, member in enumerate(self.members)
        ]
        due = first_due + len(pushes) * seconds_apart
        return [*pushes, Push(f"{self.id}-eta", "Share your ETA", "Dinner is in 30 minutes.", due)]

    def schedule(self, push: Push) -> Json:
        about = {"about_member_id": push.about.id} if push.about else {}
        return {
            "type": "message.schedule",
            "message_id": push.id,
            "group_id": self.id,
            "send_at": datetime.fromtimestamp(push.due, UTC).isoformat(),
            "notification": {"title": push.title, "body": push.body},
            **about,
        }
