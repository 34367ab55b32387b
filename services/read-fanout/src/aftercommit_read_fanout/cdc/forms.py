"""Finds the operation, the row and the commit time in any JSON shape that a connector emits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from aftercommit_common import payloads
from aftercommit_common.errors import Refused

_JSON = msgspec.json.Decoder()
_WRAPPER_FIELDS = frozenset({"schema", "schemaId", "payload"})
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_USE_JSON = "set value.converter=org.apache.kafka.connect.json.JsonConverter"

Headers = Sequence[tuple[str, bytes | None]]


@dataclass(slots=True)
class Found:
    op: str
    """Debezium's operation code, or the name of a record that is not a row change."""
    row: Any = None
    committed_ms: Any = None
    scales: dict[str, int] = field(default_factory=dict)
    """The scale of each Decimal column, if the record came with a schema."""


def find_change(value: bytes, headers: Headers) -> Found:
    """Raises Refused, naming the connector setting, for a form that cannot be read for certain."""
    body, scales = _unwrap(_parse(value))
    found = _classify(body, headers)
    found.scales = found.scales or scales
    return found


def _parse(value: bytes) -> Any:
    if value.startswith(b"\0"):
        # A schema registry's magic byte and schema id, then JSON or something binary.
        with suppress(Refused):
            if isinstance(body := payloads.decode(_JSON, value[5:]), dict):
                return body
        raise Refused(f"the value is Avro or Protobuf: {_USE_JSON}")
    if not value.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"null")):
        raise Refused(f"the value is not a JSON object: {_USE_JSON}")
    return payloads.decode(_JSON, value)


def _unwrap(body: Any) -> tuple[Any, dict[str, int]]:
    if isinstance(body, dict) and "payload" in body and body.keys() <= _WRAPPER_FIELDS:
        return body["payload"], _scales(body.get("schema"))
    return body, {}


def _scales(schema: Any) -> dict[str, int]:
    if schema is None:
        return {}
    try:
        fields = schema.get("fields") or ()
        columns = next((f.get("fields") or () for f in fields if f.get("field") == "after"), fields)
        return {
            column["field"]: int(column["parameters"]["scale"])
            for column in columns
            if column.get("name") == _DECIMAL
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Refused(f"the record's schema is not a Kafka Connect schema: {_USE_JSON}") from None


def _classify(body: Any, headers: Headers) -> Found:
    if body is None:
        return Found("tombstone")
    if not isinstance(body, dict):
        raise Refused(f"the value is not a JSON object: {_USE_JSON}")
    if "specversion" in body and "data" in body:
        return _cloud_event(body)
    if "op" in body and ("after" in body or "before" in body):
        source = body.get("source")
        committed_ms = source.get("ts_ms") if isinstance(source, dict) else None
        return Found(_op(body["op"]), body.get("after"), committed_ms)
    if body.keys() == {"ts_ms"}:
        return Found("heartbeat")
    if body.get("status") in ("BEGIN", "END") and "event_count" in body:
        return Found("transaction")
    if "ddl" in body and "source" in body:
        return Found("schema_change")
    return _flattened(body, headers)


def _cloud_event(body: dict[str, Any]) -> Found:
    data, scales = _unwrap(body["data"])
    if not isinstance(data, dict):
        raise Refused(
            "the CloudEvent's data is not JSON: set value.converter.data.serializer.type=json"
        )
    if "iodebeziumop" not in body:
        raise Refused(
            "the CloudEvent has no iodebeziumop, so an update cannot be told from an insert: "
            "set value.converter.extension.attributes.enable=true"
        )
    row = data.get("after", data)
    return Found(_op(body["iodebeziumop"]), row, body.get("iodebeziumtsms"), scales)


def _flattened(row: dict[str, Any], headers: Headers) -> Found:
    """ExtractNewRecordState's output: `add.fields` and `add.headers` carry what it removed."""

    def added(name: str) -> Any:
        for key in (f"__{name}", name):  # the default prefix, or an empty one
            if key in row:
                return row[key]
            for header, value in headers:
                if header == key and value is not None:
                    return _header_value(value)
        return None

    if row.get("__deleted") in ("true", True):
        return Found("d")
    if (op := added("op")) is None:
        raise Refused(
            "the record has no op, so an update cannot be told from an insert: with "
            "ExtractNewRecordState set transforms.<name>.add.fields=op,source.ts_ms and keep the "
            "default add.fields.prefix; remove any other transform that reshapes the value"
        )
    return Found(_op(op), row, added("source_ts_ms"))


def _header_value(value: bytes) -> Any:
    """Plain text from the default header converter, or JSON from JsonConverter."""
    if value.startswith((b"{", b'"')):
        return _unwrap(payloads.decode(_JSON, value))[0]
    return value.decode("latin-1")


def _op(value: Any) -> str:
    if not isinstance(value, str) or len(value) != 1:
        raise Refused("op is not one of Debezium's one-letter operation codes")
    return value.lower()
