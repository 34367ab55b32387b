"""OpenTelemetry spans, with W3C `traceparent` text as the context. Free until configured."""

import contextlib
import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from aftercommit_common.records import Headers, Record

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_HEADER = "traceparent"
_VALID = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_NO_SPAN = contextlib.nullcontext()

# OpenTelemetry's context is itself per process, so the switch is too.
_tracer: "Tracer | None" = None


def configure(service: str, endpoint: str) -> None:
    """Export spans to a collector. The standard `OTEL_*` variables set sampling and headers."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    global _tracer
    provider = TracerProvider(resource=Resource.create({"service.name": f"aftercommit-{service}"}))
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=2)))
    _tracer = provider.get_tracer("aftercommit")


def span(name: str, parent: str | None = None) -> AbstractContextManager[object]:
    """A span under `parent`, or else under the current span."""
    if _tracer is None:
        return _NO_SPAN
    from opentelemetry.propagate import extract

    return _tracer.start_as_current_span(name, extract({_HEADER: parent}) if parent else None)


def traceparent() -> str | None:
    """The current span, in the form that a row or a header carries."""
    if _tracer is None:
        return None
    from opentelemetry.propagate import inject

    carrier: dict[str, str] = {}
    inject(carrier)
    return carrier.get(_HEADER)


def parent_of(record: Record) -> str | None:
    if _tracer is None:
        return None
    for name, value in record.headers:
        if name.lower() == _HEADER and value and _VALID.fullmatch(value):
            return value.decode()
    return None


def headers(parent: str | None) -> Headers:
    """The Kafka headers that carry a context on."""
    return [(_HEADER, parent.encode())] if parent else ()
