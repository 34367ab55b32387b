"""What producers send and what they get back, and the rules for both. No I/O."""

import hashlib
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from bson import Binary, ObjectId
from msgspec import Meta, Struct

from aftercommit_common import payloads
from aftercommit_common.errors import Refused

MAX_KEY_BYTES = 1024
MAX_ID_BYTES = 1024
MAX_REQUEST_BYTES = 900_000
"""A result repeats its request, and has to fit in a Kafka record of the default 1 MiB."""

Name = Annotated[str, Meta(min_length=1, max_length=255)]
DocumentId = str | int | ObjectId | Binary


class _Request(Struct, tag_field="kind", kw_only=True, omit_defaults=True):
    request_id: payloads.OpaqueId
    not_before: Annotated[
        str | None, Meta(description="RFC 3339 time with an offset. Nothing is deleted earlier.")
    ] = None


class S3Delete(_Request, tag="s3"):
    """Delete one object, with all of its versions."""

    bucket: Name
    key: Annotated[str, Meta(min_length=1, description="The exact key, not URL-encoded.")]


class MongoDelete(_Request, tag="mongo"):
    """Delete documents by `_id`."""

    database: Name
    collections: Annotated[
        dict[Name, list[Any]],
        Meta(
            description="Ids by collection: strings, integers, "
            'or objects with one key out of "$oid", "$uuid", "$numberLong" and "$numberInt".'
        ),
    ]


DeleteRequest = S3Delete | MongoDelete


class DeleteResult(Struct, kw_only=True):
    """The answer to one request. It repeats the request's id and target as they were sent."""

    request_id: payloads.OpaqueId
    status: Literal["DONE", "FAILED"] = "FAILED"
    error: str | None = None
    kind: str | msgspec.UnsetType = msgspec.UNSET
    bucket: str | msgspec.UnsetType = msgspec.UNSET
    key: str | msgspec.UnsetType = msgspec.UNSET
    database: str | msgspec.UnsetType = msgspec.UNSET
    collections: dict[str, list[Any]] | msgspec.UnsetType = msgspec.UNSET


class Accepted(Struct):
    """A well-formed request, ready to store."""

    kind: str
    fingerprint: bytes
    """Equal for two requests exactly when their ids and their targets are."""
    request: str
    """The id and the target as a JSON object."""
    request_id: str
    not_before: datetime | None


class _Id(Struct):
    request_id: payloads.OpaqueId


_REQUEST = msgspec.json.Decoder(DeleteRequest)
_ID = msgspec.json.Decoder(_Id)
_FIELDS = msgspec.json.Decoder(dict[str, Any])
_TARGET_FIELDS = ("kind", "bucket", "key", "database", "collections")
_OBJECT_ID = re.compile(r"[0-9a-fA-F]{24}")
_INTEGER = re.compile(r"-?[0-9]{1,19}")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")


def accept(value: bytes | None) -> Accepted:
    """Raise Refused, naming the cause, unless `value` is a request that can be carried out."""
    request: DeleteRequest = payloads.decode(_REQUEST, value)
    request_id = payloads.id_text(request.request_id, "request_id")
    time, request.not_before = request.not_before, None
    not_before = None if time is None else payloads.parse_time(time, "not_before")
    target = _target(request)
    stored = msgspec.json.encode(request)
    if len(stored) > MAX_REQUEST_BYTES:
        raise Refused(f"the request is over {MAX_REQUEST_BYTES} bytes; split it")
    fingerprint = hashlib.sha256(msgspec.json.encode([request_id, target])).digest()
    return Accepted(target[0], fingerprint, stored.decode(), request_id, not_before)


def document_id(value: Any) -> DocumentId:
    """Only scalars come out, so MongoDB can never read an id as an operator or a pattern."""
    match value:
        case str() if len(value.encode()) <= MAX_ID_BYTES:
            return value
        case int() if not isinstance(value, bool) and -(2**63) <= value < 2**63:
            return value
        case {"$oid": str(text), **rest} if not rest and _OBJECT_ID.fullmatch(text):
            return ObjectId(text)
        case {"$uuid": str(text), **rest} if not rest and _UUID.fullmatch(text):
            return Binary.from_uuid(UUID(text))
        case {"$numberLong": str(text), **rest} | {"$numberInt": str(text), **rest} if (
            not rest and _INTEGER.fullmatch(text)
        ):
            return document_id(int(text))
    raise Refused(
        f"{msgspec.json.encode(value).decode()[:80]} is not a document id. An id is a string of up "
        f"to {MAX_ID_BYTES} bytes, a 64-bit integer, or one of $oid, $uuid, $numberLong, $numberInt"
    )


def refusal(value: bytes | None, cause: str) -> tuple[bytes, bytes] | None:
    """The key and FAILED result for a malformed request, or None if it has no id to answer to."""
    try:
        request_id = payloads.decode(_ID, value).request_id
        key = payloads.id_text(request_id).encode()
    except Refused:
        return None
    error = cause[:500].encode(errors="backslashreplace").decode()
    with suppress(Refused, msgspec.ValidationError):
        sent = payloads.decode(_FIELDS, value)
        target = {name: sent[name] for name in _TARGET_FIELDS if sent.get(name) is not None}
        answer = msgspec.convert({"request_id": request_id, "error": error, **target}, DeleteResult)
        if len(encoded := msgspec.json.encode(answer)) <= MAX_REQUEST_BYTES:
            return key, encoded
    return key, msgspec.json.encode(DeleteResult(request_id=request_id, error=error))


def _target(request: DeleteRequest) -> list[Any]:
    """The target in a form that does not depend on its order or spelling."""
    if isinstance(request, S3Delete):
        if len(request.key.encode()) > MAX_KEY_BYTES or "\0" in request.key:
            raise Refused(f"an S3 key has at most {MAX_KEY_BYTES} bytes, and no NUL")
        return ["s3", request.bucket, request.key]
    collections = {
        name: sorted({_spelling(document_id(value)) for value in values})
        for name, values in sorted(request.collections.items())
    }
    return ["mongo", request.database, collections]


def _spelling(value: DocumentId) -> str:
    """Fingerprints are stored, so this can never change."""
    if isinstance(value, ObjectId):
        return f"oid:{value}"
    if isinstance(value, Binary):
        return f"uuid:{value.hex()}"
    return f"string:{value}" if isinstance(value, str) else f"integer:{value}"
