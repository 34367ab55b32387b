"""Wires the service: Kafka to Redis in the consumer role, Redis to sockets in the gateway role."""

from aftercommit_common.kafka import Kafka
from aftercommit_common.runtime import Runtime

from .cdc.decoder import Decoder
from .gateway.server import Gateway
from .intake import Intake
from .recovery import Recovery
from .settings import Settings
from .store.client import Client
from .store.markers import Markers
from .store.state import State


async def wire(settings: Settings, runtime: Runtime) -> None:
    client = Client(settings.redis_url.get_secret_value(), settings.redis_prefix)
    runtime.on_close(client.aclose)
    markers, state = Markers(client, settings.marker_ttl_seconds), State(client)
    runtime.watch("redis", state.probe)

    if settings.role != "gateway":
        kafka = Kafka(settings, runtime)
        intake = Intake(Decoder(settings.columns()), markers, state)
        runtime.background("recovery", Recovery(settings, kafka, intake, markers, state).run())
        # Member events first, so that a withdrawal applies to the changes fetched with it.
        kafka.consume(
            {
                settings.member_events_topic: intake.on_member_events,
                settings.cdc_topic: intake.on_changes,
            },
            # A repeat costs next to nothing here, and each commit is a write on the broker.
            commit_seconds=1,
        )
    if settings.role != "consumer":
        await Gateway(settings, client, markers, state).start(runtime)
