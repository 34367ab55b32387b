"""The smallest service: it copies one topic to another, and refuses values that start with `!`."""

import asyncio

from aftercommit_common import tracing
from aftercommit_common.cli import service_command
from aftercommit_common.kafka import DeadLetter, Kafka, Outgoing
from aftercommit_common.settings import ServiceSettings


class Settings(ServiceSettings):
    service = "copier"

    in_topic: str
    out_topic: str
    batch_seconds: float = 0
    strict: bool = True


async def wire(settings, runtime):
    kafka = Kafka(settings, runtime)

    async def copy(records):
        await asyncio.sleep(settings.batch_seconds)
        copies, letters = [], []
        for record in records:
            if record.value == b"bug":
                raise RuntimeError("a bug in the handler")
            if settings.strict and record.value.startswith(b"!"):
                letters.append(DeadLetter(record, "it starts with !"))
                continue
            with tracing.span("copy", tracing.parent_of(record)):
                headers = tracing.headers(tracing.traceparent())
            copies.append(
                Outgoing(settings.out_topic, record.key, record.value, headers, record.timestamp)
            )
        await kafka.produce(copies)
        return letters

    kafka.consume({settings.in_topic: copy}, max_records=50)


if __name__ == "__main__":
    service_command(Settings, wire, {})(prog_name="aftercommit-copier")
