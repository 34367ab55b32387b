"""The OpenAPI document, made from the operations and the types that their handlers use."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from aftercommit_thumbnail import shapes
from aftercommit_thumbnail.errors import HTTP_STATUS, Code
from aftercommit_thumbnail.operations import Operation

_COMPONENT = "#/components/schemas/{name}"
_ANY_CALL = (Code.INVALID_REQUEST, Code.LOGIN_REQUIRED, Code.SERVICE_UNAVAILABLE)


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    types = [kind for one in operations for kind in (one.body, one.reply) if kind]
    _, schemas = msgspec.json.schema_components([*types, shapes.Error], ref_template=_COMPONENT)
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation)
    bearer = {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Aftercommit thumbnail",
            "version": version("aftercommit-thumbnail"),
            "description": "Browsers upload images straight to S3. This service checks them, and "
            "decides which one is each document's thumbnail.",
        },
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": bearer}},
        "security": [{"bearer": []}],
    }


def _describe(operation: Operation) -> dict[str, Any]:
    described: dict[str, Any] = {
        "operationId": operation.name,
        "summary": operation.summary,
        "description": operation.description,
        "parameters": _parameters(operation),
    }
    errors = {*_ANY_CALL, *operation.errors}
    if operation.body:
        errors.add(Code.REQUEST_TOO_LARGE)
        required = any(field.required for field in msgspec.structs.fields(operation.body))
        described["requestBody"] = {"required": required, **_json(operation.body)}
    failures = {
        str(status): {
            "description": ", ".join(sorted(one for one in errors if HTTP_STATUS[one] == status)),
            **_json(shapes.Error),
        }
        for status in sorted({HTTP_STATUS[code] for code in errors})
    }
    described["responses"] = {
        "200": {"description": "Success", **_json(operation.reply)}
    } | failures
    return described


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    text = {"type": "string", "minLength": 1}
    found = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in operation.path_ids
    ]
    if operation.query:
        fields = msgspec.json.schema(operation.query)["$defs"][operation.query.__name__]
        found += [
            {"name": name, "in": "query", "required": False, "schema": schema}
            for name, schema in fields["properties"].items()
        ]
    return found


def _json(kind: type) -> dict[str, Any]:
    schema = {"$ref": _COMPONENT.format(name=kind.__name__)}
    return {"content": {"application/json": {"schema": schema}}}
