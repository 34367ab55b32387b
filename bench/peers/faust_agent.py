"""A stock Faust agent that does one Redis `SET NX` a row, and tells no client."""

import os
from collections.abc import AsyncIterable
from typing import Any

import faust
from redis.asyncio import Redis

topic = os.environ["AFTERCOMMIT_CDC_TOPIC"]
app = faust.App(
    topic,
    broker=f"kafka://{os.environ['AFTERCOMMIT_KAFKA_BOOTSTRAP']}",
    web_enabled=False,
    topic_disable_leader=True,
    topic_allow_declare=False,
)
redis = Redis.from_url(os.environ["AFTERCOMMIT_REDIS_URL"])


@app.agent(app.topic(topic, key_serializer="raw", value_serializer="json"))
async def receipts(events: AsyncIterable[Any]) -> None:
    async for event in events:
        change = event.get("payload", event)
        row = change["after"]
        if change["op"] == "u" and row["is_read"] and row["batch_in"] and row["public_uuid"]:
            key = f"{topic}:{row['room_no']}:{row['public_uuid']}:{row['batch_in']}"
            await redis.set(key, 1, nx=True, ex=600)


if __name__ == "__main__":
    app.main()
