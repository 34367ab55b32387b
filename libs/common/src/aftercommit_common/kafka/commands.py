"""The operators' commands for Kafka: topics, partitions and dead letters."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

import click

from aftercommit_common.errors import Refused
from aftercommit_common.kafka import Kafka, Outgoing, Record, dead_letters
from aftercommit_common.kafka.cluster import Offsets
from aftercommit_common.settings import ServiceSettings, load

_DAY_MS = 86_400_000


def _settings() -> ServiceSettings:
    kind: type[ServiceSettings] = click.get_current_context().obj
    return load(kind)


def topic_config(settings: ServiceSettings, topic: str) -> dict[str, str]:
    if topic == settings.dead_letter_topic:
        return {"retention.ms": str(30 * _DAY_MS), "max.message.bytes": str(8 * 1024 * 1024)}
    if topic == getattr(settings, "member_events_topic", None):
        return {"retention.ms": "-1"}
    return {"retention.ms": str(7 * _DAY_MS)}


@click.group()
def topics() -> None:
    """The topics that this service needs."""


@topics.command()
@click.option("--partitions", type=click.IntRange(1), default=6, show_default=True)
@click.option("--replicas", type=click.IntRange(1), help="Default: the broker's.")
def create(partitions: int, replicas: int | None) -> None:
    """Create the missing topics. Those that exist are left as they are."""
    settings = _settings()

    async def run() -> None:
        async with contextlib.aclosing(Kafka(settings)) as kafka:
            for topic in settings.topics():
                count = 1 if topic == settings.dead_letter_topic else partitions
                config = topic_config(settings, topic)
                made = await kafka.cluster.create_topic(topic, count, replicas or -1, config)
                click.echo(f"{'created' if made else 'exists '} {topic}")

    asyncio.run(run())


@click.command()
def partitions() -> None:
    """Show each consumed partition with its lag and the replica that owns it."""
    settings = _settings()

    async def run() -> None:
        async with contextlib.aclosing(Kafka(settings)) as kafka:
            owners = await kafka.cluster.owners(settings.kafka_group)
            committed = await kafka.committed(settings.topics())
            consumed = {partition.topic for partition in [*owners, *committed]}
            if not consumed:
                raise click.ClickException(f"group {settings.kafka_group} has consumed nothing yet")
            starts = await kafka.cluster.start_offsets(consumed)
            ends = await kafka.end_offsets(consumed)
        rows = [("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "OWNER")]
        for partition, end in sorted(ends.items()):
            lag = end - max(starts[partition], committed.get(partition, 0))
            numbers = (partition.partition, committed.get(partition, "-"), end, max(lag, 0))
            a, b, c, d = map(str, numbers)
            rows.append((partition.topic, a, b, c, d, owners.get(partition, "-")))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())

    asyncio.run(run())


@click.group("dead-letters")
def dead_letter_commands() -> None:
    """Records that this service refused."""


class _Letters:
    """The dead-letter topic, with a consumer group as the bookmark of what was dealt with."""

    def __init__(self, settings: ServiceSettings, kafka: Kafka) -> None:
        self._kafka = kafka
        self._topic = settings.dead_letter_topic
        self._group = f"{settings.kafka_group}.dead-letters"
        self._end: Offsets = {}

    async def read(self, everything: bool) -> AsyncIterator[list[Record]]:
        cluster = self._kafka.cluster
        start = {} if everything else await cluster.committed([self._topic], self._group)
        self._end = await cluster.end_offsets([self._topic])
        async with self._kafka.read(self._topic, start, self._end) as batches:
            async for batch in batches:
                yield batch

    async def mark_read(self) -> None:
        await self._kafka.cluster.commit(self._end, self._group)


def _id(letter: Record) -> str:
    return f"{letter.partition}:{letter.offset}"


@dead_letter_commands.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those replayed or skipped.")
@click.option("--values", is_flag=True, help="Also each record's key and value.")
def list_letters(everything: bool, values: bool) -> None:
    """Print the waiting letters, one JSON object a line."""
    settings = _settings()

    async def run() -> None:
        async with contextlib.aclosing(Kafka(settings)) as kafka:
            async for batch in _Letters(settings, kafka).read(everything):
                for letter in batch:
                    shown: dict[str, object] = {"id": _id(letter), **dead_letters.facts(letter)}
                    if values:
                        for name, part in (("key", letter.key), ("value", letter.value)):
                            shown[name] = (part and part.decode(errors="backslashreplace")) or None
                    click.echo(json.dumps(shown))

    asyncio.run(run())


@dead_letter_commands.command()
@click.argument("ids", nargs=-1)
def replay(ids: tuple[str, ...]) -> None:
    """Send letters back to their topics: those with these IDS, or else all that wait.

    A record that is refused again becomes a new letter.
    """
    settings = _settings()

    async def run() -> None:
        missing, count = set(ids), 0
        async with contextlib.aclosing(Kafka(settings)) as kafka:
            letters = _Letters(settings, kafka)
            async for batch in letters.read(everything=bool(ids)):
                chosen = [letter for letter in batch if not ids or _id(letter) in missing]
                missing -= set(map(_id, chosen))
                count += await _send_back(kafka, chosen)
            if not ids:
                await letters.mark_read()
        click.echo(f"replayed {count}")
        if missing:
            raise click.ClickException(f"no such letter: {', '.join(sorted(missing))}")

    asyncio.run(run())


async def _send_back(kafka: Kafka, letters: list[Record]) -> int:
    small: list[Outgoing] = []
    count = 0
    for letter in letters:
        try:
            record = dead_letters.original(letter)
            if dead_letters.is_small(letter):
                small.append(record)
            else:
                await kafka.produce([record])
            count += 1
        except Refused as refused:
            click.echo(f"left {_id(letter)}: {refused}", err=True)
    await kafka.produce(small)
    return count


@dead_letter_commands.command()
def skip() -> None:
    """Mark all waiting letters as dealt with. They stay in the topic."""
    settings = _settings()

    async def run() -> None:
        async with contextlib.aclosing(Kafka(settings)) as kafka:
            letters = _Letters(settings, kafka)
            count = sum([len(batch) async for batch in letters.read(everything=False)])
            await letters.mark_read()
        click.echo(f"skipped {count}")

    asyncio.run(run())
