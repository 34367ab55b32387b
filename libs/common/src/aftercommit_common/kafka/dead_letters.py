"""A dead letter is the record's own key, value and headers, plus headers for origin and cause."""

from collections.abc import Sequence

import structlog

from aftercommit_common import metrics
from aftercommit_common.errors import Outage, Refused
from aftercommit_common.kafka.faust_driver import BATCH_BYTES
from aftercommit_common.kafka.producer import Producer
from aftercommit_common.records import DeadLetter, Outgoing, Record

_PREFIX = "aftercommit-"
_KEPT_BYTES = 64 * 1024
_LOGGED_PER_BATCH = 10

log = structlog.get_logger()


async def send(producer: Producer, topic: str, letters: Sequence[DeadLetter]) -> None:
    """Store each letter whole. One that Kafka refuses as too large keeps its start and origin."""
    try:
        await producer.produce(
            _wrap(topic, letter) for letter in letters if is_small(letter.record)
        )
        for letter in letters:
            if not is_small(letter.record):
                try:
                    await producer.produce([_wrap(topic, letter)])
                except Refused:
                    await producer.produce([_wrap(topic, letter, truncated=True)])
    except Refused:
        raise Outage("kafka", f"raise max.message.bytes of {topic} to at least 1 MB") from None
    for record, _ in letters:
        metrics.DEAD_LETTERS.labels(record.topic).inc()
    for record, cause in letters[:_LOGGED_PER_BATCH]:
        origin = f"{record.topic}/{record.partition}/{record.offset}"
        log.warning("dead_letter", origin=origin, cause=cause)


def facts(letter: Record) -> dict[str, str]:
    """Give `cause`, `topic`, `partition`, `offset`, `timestamp` and, if it was, `truncated`."""
    return {
        name.removeprefix(_PREFIX): (value or b"").decode(errors="replace")
        for name, value in letter.headers
        if name.startswith(_PREFIX)
    }


def original(letter: Record) -> Outgoing:
    """The record as it first came. It keeps its timestamp, which may decide what wins."""
    known = facts(letter)
    if "truncated" in known or "topic" not in known:
        raise Refused("it does not hold the whole record")
    headers = [header for header in letter.headers if not header[0].startswith(_PREFIX)]
    timestamp = int(known["timestamp"])
    return Outgoing(
        known["topic"], letter.key, letter.value, headers, timestamp if timestamp >= 0 else None
    )


def is_small(record: Record) -> bool:
    """A small record shares a batch. A large one goes alone, as Kafka may refuse it."""
    parts = [record.key, record.value, *(part for header in record.headers for part in header)]
    return sum(len(part) for part in parts if part) < BATCH_BYTES


def _wrap(topic: str, letter: DeadLetter, truncated: bool = False) -> Outgoing:
    record = letter.record
    key, value, headers = record.key, record.value, list(record.headers)
    known: dict[str, object] = {
        "cause": letter.cause[:2000],
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
    }
    if truncated:
        known["truncated"] = len(value or b"")
        key, value, headers = key and key[:_KEPT_BYTES], value and value[:_KEPT_BYTES], []
    headers += [
        (_PREFIX + name, str(fact).encode(errors="replace")) for name, fact in known.items()
    ]
    return Outgoing(topic, key, value, headers)
