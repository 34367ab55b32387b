"""Logs: one JSON object a line on standard error, an event name plus fields."""

import logging

import structlog
from aiokafka.errors import KafkaError
from structlog.typing import Processor

# These log each failed attempt, many times a second, and botocore's debug output holds
# credentials. Our adapters log the cause of an outage once.
_NOISY = ("aiokafka", "faust", "mode")
_NEVER_DEBUG = ("aiobotocore", "botocore", "google", "pymongo", "urllib3", "uvicorn", "websockets")


def configure(service: str, level: str) -> None:
    shared: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        lambda _logger, _method, event: {**event, "service": service},
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared
        )
    )
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.captureWarnings(True)
    for name in _NOISY:
        logging.getLogger(name).setLevel(logging.INFO if level == "DEBUG" else logging.CRITICAL)
    for name in _NEVER_DEBUG:
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("asyncio").addFilter(_is_not_abandoned_kafka_call)


def _is_not_abandoned_kafka_call(record: logging.LogRecord) -> bool:
    """A call that we gave up on fails later inside aiokafka. Its outage has been logged."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, KafkaError) and "never retrieved" in record.getMessage())
