"""A scheduler's topics, database and replicas, driven as an application drives them."""

import json
import secrets
from datetime import UTC, datetime, timedelta

import psycopg
from psycopg.rows import dict_row

from devstack import topics
from devstack.service import run_command
from devstack.waiting import eventually

DONE = ("DONE", None)


def at(seconds=0.0):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def names(count):
    return [f"n{secrets.token_hex(6)}" for _ in range(count)]


def phone(member):
    return f"phone-of-{member}"


def register(member, token=None, **more):
    return {"type": "device.register", "member_id": member, "token": token or phone(member), **more}


def remove(member, token=None, **more):
    return register(member, token, **more) | {"type": "device.remove"}


def join(group, member, **more):
    return {"type": "group.join", "group_id": group, "member_id": member, **more}


def leave(group, member, **more):
    return {"type": "group.leave", "group_id": group, "member_id": member, **more}


def close(group, **more):
    return {"type": "group.close", "group_id": group, **more}


def withdraw(member, **more):
    return {"type": "member.withdraw", "member_id": member, **more}


def schedule(message, **more):
    return {"type": "message.schedule", "message_id": message, **more}


def cancel(message, **more):
    return {"type": "message.cancel", "message_id": message, **more}


def seated(group, *members):
    return [command for member in members for command in (register(member), join(group, member))]


class Rig:
    def __init__(self, box, fcm, **settings):
        self.box, self.fcm = box, fcm
        self.bootstrap = box.stack.kafka.start().bootstrap
        self.database_url = box.database()
        self.env = {
            "KAFKA_BOOTSTRAP": self.bootstrap,
            "KAFKA_GROUP": box.name(),
            "KAFKA_SESSION_SECONDS": 6,
            "DATABASE_URL": self.database_url,
            "COMMANDS_TOPIC": box.topic(3),
            "RESULTS_TOPIC": box.topic(),
            "MEMBER_EVENTS_TOPIC": box.topic(),
            "DEAD_LETTER_TOPIC": box.topic(),
            "OUTBOX_RETRY_BASE_SECONDS": 0.02,
            "OUTBOX_RETRY_CAP_SECONDS": 0.1,
            **fcm.env,
            **settings,
        }
        self.cli("migrate")

    def spawn(self, **settings):
        return self.box.spawn("aftercommit-scheduler run", self.env | settings)

    def cli(self, *words, check=True, **settings):
        return run_command(["aftercommit-scheduler", *words], self.env | settings, check=check)

    async def send(self, *commands, partition=0, topic="COMMANDS_TOPIC", **more):
        await topics.produce(self.bootstrap, self.env[topic], commands, partition=partition, **more)

    async def taken_in(self, *commands, partition=0):
        """Send commands, and return once they have had their effect on the database."""
        [marker] = names(1)
        await self.send(*commands, cancel(marker), partition=partition)
        await eventually(lambda: self.sql("SELECT 1 FROM cancels WHERE message_id = %s", marker))

    async def records(self, topic):
        return await topics.consumed(self.bootstrap, self.env[topic])

    async def results(self, message=None):
        found = [json.loads(record.value) for record in await self.records("RESULTS_TOPIC")]
        return [result for result in found if message in (None, result["message_id"])]

    async def ending(self, message):
        """The one status and reason that are published for the message."""
        results = await eventually(lambda: self.results(message))
        [ending] = {(result["status"], result["reason"]) for result in results}
        return ending

    def got(self, device):
        return [push["data"]["aftercommit_id"] for push in self.fcm.inbox(device)]

    def row(self, message):
        return next(iter(self.sql("SELECT * FROM messages WHERE message_id = %s", message)), {})

    def sql(self, statement, *values):
        with psycopg.connect(
            self.database_url, options="-c search_path=scheduler", row_factory=dict_row
        ) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []
