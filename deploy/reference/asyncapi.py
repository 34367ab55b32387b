"""docs/asyncapi.yaml, from the types with which the services decode and encode Kafka records."""

from importlib.metadata import version
from typing import Any, NamedTuple, get_args

import msgspec
import yaml

from aftercommit_common.member_events import MemberEventMessage
from aftercommit_outbox_worker.requests import DeleteRequest, DeleteResult
from aftercommit_scheduler.commands import CommandMessage
from aftercommit_scheduler.results import ResultMessage
from deploy.reference.markdown import NOTICE
from deploy.reference.services import SERVICES, settings_class

Json = dict[str, Any]

_DESCRIPTION = """\
Record values are JSON in UTF-8, delivered at least once. Unknown fields are ignored. An id may be
a string or an integer: 7 and "7" are the same. A `traceparent` header is passed on when tracing is
on. These schemas give each message's shape, and a service may refuse one that fits it, such as a
time without an offset. A refused record goes to that service's dead-letter topic with its cause.
"""


class Channel(NamedTuple):
    setting: str
    """Each service that has this setting uses the topic, and receives unless it is the sender."""
    description: str
    messages: Any = None
    sender: str | None = None


CHANNELS = [
    Channel("commands_topic", "Keyed by group or member.", CommandMessage),
    Channel("results_topic", "Keyed by message id.", ResultMessage, "scheduler"),
    Channel("delete_requests_topic", "Any producer may ask.", DeleteRequest, "thumbnail"),
    Channel("delete_results_topic", "Keyed by request id.", DeleteResult, "outbox-worker"),
    Channel("member_events_topic", "Keyed by member, and kept indefinitely.", MemberEventMessage),
    Channel("cdc_topic", "Debezium's change events, in any of its JSON forms."),
]


def _structs(channel: Channel) -> tuple[type, ...]:
    return () if channel.messages is None else get_args(channel.messages) or (channel.messages,)


def _reference(*path: str) -> Json:
    return {"$ref": "/".join(["#", *path])}


def document() -> Json:
    channels: Json = {}
    operations: Json = {}
    for channel in CHANNELS:
        key = channel.setting.removesuffix("_topic")
        for service in SERVICES:
            if field := settings_class(service).model_fields.get(channel.setting):
                address = field.default
                action = "send" if service == channel.sender else "receive"
                operations[f"{service}.{action}.{key}"] = {
                    "action": action,
                    "channel": _reference("channels", key),
                }
        setting = f"AFTERCOMMIT_{channel.setting.upper()}"
        channels[key] = {
            "address": address,
            "description": f"{channel.description} {setting} changes the name.",
            "messages": {
                kind.__name__: {"payload": _reference("components", "schemas", kind.__name__)}
                for kind in _structs(channel)
            },
        }
    _, schemas = msgspec.json.schema_components(
        [kind for channel in CHANNELS for kind in _structs(channel)],
        ref_template="#/components/schemas/{name}",
    )
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Aftercommit's Kafka topics",
            "version": version("aftercommit-common"),
            "description": " ".join(_DESCRIPTION.split()),
        },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas},
    }


def page() -> str:
    return f"# {NOTICE}\n" + yaml.safe_dump(document(), sort_keys=False, width=90)
