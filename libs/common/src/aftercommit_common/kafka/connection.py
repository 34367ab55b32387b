"""How every Kafka client connects, and how its errors become outages."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.helpers import create_ssl_context
from aiokafka.protocol.metadata import MetadataRequest

from aftercommit_common.errors import Misconfigured, Outage
from aftercommit_common.settings import PREFIX, ServiceSettings

REQUEST_SECONDS = 15
METADATA_SECONDS = 10
"""How soon added partitions are noticed."""


def security(settings: ServiceSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": "SSL" if settings.kafka_tls else "PLAINTEXT"}
    if settings.kafka_tls:
        try:
            options["ssl_context"] = create_ssl_context(
                cafile=settings.kafka_ca,
                certfile=settings.kafka_certificate,
                keyfile=settings.kafka_key,
            )
        except OSError as error:
            raise Misconfigured(f"cannot load Kafka's CA, certificate or key: {error}") from None
    if settings.kafka_username and settings.kafka_password:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


def client_options(settings: ServiceSettings) -> dict[str, Any]:
    return {
        "bootstrap_servers": settings.kafka_bootstrap,
        # The `partitions` command shows this as a partition's owner.
        "client_id": f"{settings.service}@{socket.gethostname()}/{os.getpid()}",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "metadata_max_age_ms": METADATA_SECONDS * 1000,
        **security(settings),
    }


@contextlib.asynccontextmanager
async def outages(seconds: float = REQUEST_SECONDS) -> AsyncIterator[None]:
    """Bound a call, since aiokafka retries some for ever, and turn its failure into `Outage`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Outage("kafka", f"no answer in {seconds:g} s") from None
    except (KafkaError, OSError) as error:
        raise Outage("kafka", error) from error


async def discard(closing: Coroutine[Any, Any, object], seconds: float = 2) -> bool:
    """Close a client that has no further use. False if that hung or failed, which ends nothing.

    After an outage, aiokafka's closing can wait for ever, or raise what its tasks ended with.
    """
    task = asyncio.create_task(closing)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    await asyncio.wait([task], timeout=seconds)
    return not (task.cancel() or task.cancelled() or task.exception())


async def dial(settings: ServiceSettings) -> None:
    """Reach one broker, or say why not. aiokafka's own bootstrap hides TLS and SASL errors."""

    async def attempt(host: str, port: int) -> None:
        try:
            async with outages():
                with contextlib.closing(
                    await create_conn(host, port, **security(settings))
                ) as link:
                    # A broker that wants SASL accepts the connection, and closes it at this point.
                    await link.send(MetadataRequest([]))
        except Outage as outage:
            cause = f"cannot connect to {host}:{port}: {outage.cause}"
            if isinstance(outage.__cause__, KafkaConnectionError):
                cause += (
                    f" (if the broker wants TLS or SASL, set {PREFIX}KAFKA_TLS"
                    f" or {PREFIX}KAFKA_USERNAME)"
                )
            raise Outage("kafka", cause) from None

    brokers = collect_hosts(settings.kafka_bootstrap)
    attempts = [asyncio.create_task(attempt(host, port)) for host, port, _ in brokers]
    try:
        for finished in asyncio.as_completed(attempts):
            with contextlib.suppress(Outage):
                return await finished
        await attempts[0]
    finally:
        for task in attempts:
            task.cancel()
