"""How long Kafka can still hand out a topic's record."""

from datetime import timedelta

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from aftercommit_common.errors import Outage
from aftercommit_common.kafka.connection import client_options, dial, outages
from aftercommit_common.settings import ServiceSettings

_FOR_EVER_MS = 100 * 365 * 24 * 3600 * 1000


async def retention_of(settings: ServiceSettings, topic: str) -> timedelta | None:
    """None means for ever. Kafka deletes whole segments, so a segment's age is added."""
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        async with outages():
            await dial(settings)
            await admin.start()
            [reply] = await admin.describe_configs(
                [ConfigResource(ConfigResourceType.TOPIC, topic)]
            )
    finally:
        await admin.close()
    [(code, message, _, _, entries)] = reply.resources
    if code:
        raise Outage("kafka", f"cannot read the retention of {topic}: {message}")
    config = {name: value for name, value, *_ in entries}
    retention_ms = int(config["retention.ms"])
    total_ms = retention_ms + int(config.get("segment.ms") or 0)
    if retention_ms < 0 or total_ms > _FOR_EVER_MS or "delete" not in config["cleanup.policy"]:
        return None
    return timedelta(milliseconds=total_ms)
