"""One scheduler replica with its topics, its database and a stand-in for FCM."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from bench.harness import Incomplete
from bench.scheduler.workload import DATA, MEMBERS, NOTIFICATION, token_of
from devstack import Sandbox, topics, web
from devstack.ports import HOST, free_port
from devstack.service import run_command
from devstack.waiting import wait_until
from fcm_standin.control import Control

PATIENCE_SECONDS = 600


class StandIn(Control):
    def __init__(self, box: Sandbox, folder: Path) -> None:
        port = free_port()
        super().__init__(f"http://{HOST}:{port}")
        self.credentials = folder / f"fcm-{port}.json"
        options = ["--port", port, "--write-credentials", self.credentials]
        box.spawn([sys.executable, "-m", "fcm_standin", *options])
        wait_until(lambda: web.is_ok(f"{self.url}/_count"))


class Deployment:
    """The replica has default settings, FCM's default quotas included."""

    def __init__(self, box: Sandbox, fcm: StandIn) -> None:
        self.fcm = fcm
        self.database_url = box.database()
        self._bootstrap = box.stack.kafka.start().bootstrap
        self._commands = box.topic(6)
        self._ids = count()
        self._sent = 0
        env = {
            "KAFKA_BOOTSTRAP": self._bootstrap,
            "KAFKA_GROUP": box.name(),
            "DATABASE_URL": self.database_url,
            "COMMANDS_TOPIC": self._commands,
            "RESULTS_TOPIC": box.topic(6),
            "MEMBER_EVENTS_TOPIC": box.topic(3),
            "DEAD_LETTER_TOPIC": box.topic(),
            "FCM_ENDPOINT": fcm.url,
            "FCM_CREDENTIALS": fcm.credentials,
        }
        run_command("aftercommit-scheduler migrate", env, check=True)
        self.service = box.spawn("aftercommit-scheduler run", env)

    async def register_members(self) -> None:
        self.service.ready()
        await self.take_in(
            {"type": "device.register", "member_id": member, "token": token_of(member)}
            for member in range(MEMBERS)
        )

    def message(self, send_at: float | None = None, **fields: object) -> dict[str, object]:
        """A push with a new id, to one member's device unless `fields` name a group."""
        number = next(self._ids)
        return {
            "type": "message.schedule",
            "message_id": f"message-{number}",
            "member_id": None if "group_id" in fields else number % MEMBERS,
            "send_at": send_at and datetime.fromtimestamp(send_at, UTC).isoformat(),
            "notification": NOTIFICATION,
            "data": DATA,
            **fields,
        }

    async def send(self, commands: Iterable[object]) -> None:
        listed = list(commands)
        self._sent += len(listed)
        await topics.produce(self._bootstrap, self._commands, listed)

    async def take_in(self, commands: Iterable[object]) -> None:
        await self.send(commands)
        await until(lambda: self.service.metric("aftercommit_commands_total") >= self._sent)

    def settled(self, outbox: str) -> float:
        """Rows done so far. A row of `results` is done once Kafka has stored it."""
        return self.service.metric(
            "aftercommit_outbox_settled_total", outbox=outbox, outcome="done"
        )

    async def until_settled(self, outbox: str, rows: float, pause_seconds: float = 0.5) -> None:
        await until(lambda: self.settled(outbox) >= rows, pause_seconds)

    def arrivals(self, expected: int) -> dict[str, float]:
        """When FCM accepted each message since the last call. Each must have come just once."""
        sends = self.fcm.sends()
        self.fcm.reset()
        found = {send["message"]["data"]["aftercommit_id"]: send["at"] for send in sends}
        if not len(found) == len(sends) == expected:
            raise Incomplete(f"{len(sends)} pushes of {len(found)} messages came, not {expected}")
        return found


async def until(check: Callable[[], Any], pause_seconds: float = 0.25) -> None:
    """Polls slowly, because answering costs the measured process CPU."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not check():
        if time.monotonic() > deadline:
            raise Incomplete(f"the work was not finished in {PATIENCE_SECONDS} s")
        await asyncio.sleep(pause_seconds)
