"""Pushes are scheduled, and some are dismissed: well ahead, or just as they fall due."""

import asyncio
import time
from collections.abc import Iterable
from random import Random
from typing import Any

from chaos.broker import COMMANDS, MEMBER_EVENTS, rfc3339
from chaos.history import Message
from chaos.load.application import Application, new_id


def device_of(member: str) -> str:
    return f"device-{member}"


class Messages:
    def __init__(self, app: Application) -> None:
        self._app = app

    async def to_a_member(self, rng: Random) -> None:
        member = await self.register(new_id(rng))
        send_at = time.time() + rng.uniform(0, 2)
        names = [new_id(rng) for _ in range(12)]
        await self.schedule(names, send_at, (device_of(member),), member_id=member)
        await self.cancel(names[0])
        await asyncio.sleep(send_at - time.time() + rng.uniform(-0.02, 0.1))
        await self.cancel(names[1])

    async def to_a_meeting(self, rng: Random) -> None:
        """All get a notice and a reminder about each. Then one goes, or the group closes."""
        group, members = new_id(rng), [await self.register(new_id(rng)) for _ in range(3)]
        joins = ({"type": "group.join", "group_id": group, "member_id": m} for m in members)
        await self._app.broker.publish(COMMANDS, group, *joins)
        send_at = time.time() + rng.uniform(1, 3)
        devices = tuple(map(device_of, members))
        names = {about: new_id(rng) for about in (None, *members)}
        for about, name in names.items():
            await self.schedule([name], send_at, devices, group_id=group, about_member_id=about)
        await asyncio.sleep(rng.uniform(0, 1))

        leaver = members[0]
        kind = rng.choice(["group.leave", "group.close", "member.withdraw", "member.withdrawn"])
        topic = MEMBER_EVENTS if kind == "member.withdrawn" else COMMANDS
        command = {"type": kind, "group_id": group, "member_id": leaver}
        left_at = await self._app.broker.publish(topic, leaver, command)
        self._dismissed(names.values() if kind == "group.close" else [names[leaver]], left_at)
        for name in names.values():
            message = self._app.history.messages[name]
            message.devices, message.leaver = devices[1:], (devices[0], left_at)

    async def register(self, member: str) -> str:
        command = {"type": "device.register", "member_id": member, "token": device_of(member)}
        await self._app.broker.publish(COMMANDS, member, command)
        return member

    async def schedule(
        self, names: list[str], send_at: float, devices: tuple[str, ...], **audience: Any
    ) -> None:
        for name in names:
            self._app.history.messages[name] = Message(send_at, devices)
        fields = {"type": "message.schedule", "send_at": rfc3339(send_at), **audience}
        commands = ({**fields, "message_id": name, "data": {"text": "soon"}} for name in names)
        await self._app.broker.publish(COMMANDS, names[0], *commands)

    async def cancel(self, name: str) -> None:
        command = {"type": "message.cancel", "message_id": name}
        self._dismissed([name], await self._app.broker.publish(COMMANDS, name[::-1], command))

    def _dismissed(self, names: Iterable[str], at: float) -> None:
        for name in names:
            self._app.history.messages[name].dismissed_at = at
