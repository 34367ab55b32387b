"""The generated pages are current, complete and true."""

from importlib import import_module

import jsonschema
import pytest
import yaml
from prometheus_client import REGISTRY

from deploy import reference
from deploy.reference import asyncapi, metrics
from deploy.reference.services import SERVICES, package, settings_class


@pytest.mark.parametrize("name", ["settings.md", "metrics.md", "asyncapi.yaml"])
def test_page_is_current(name):
    path = reference.DOCS / name
    assert path.read_text("utf-8") == reference.pages()[path], "run `make docs`"


def test_no_metric_is_declared_where_the_reference_does_not_look():
    for service in SERVICES:
        import_module(f"{package(service)}.cli")
    listed = {m.name.removesuffix("_total") for part in metrics.declared().values() for m in part}
    served = {family.name for family in REGISTRY.collect()}
    assert {name for name in served if name.startswith("aftercommit_")} == listed


def test_every_topic_setting_has_a_channel():
    fields = {name for service in SERVICES for name in settings_class(service).model_fields}
    topics = {name for name in fields if name.endswith("_topic")} - {"dead_letter_topic"}
    assert {channel.setting for channel in asyncapi.CHANNELS} == topics


SCHEDULE = {"type": "message.schedule", "message_id": 7, "group_id": "g", "data": {"a": "b"}}
DELETE = {"request_id": "r", "kind": "s3", "bucket": "b", "key": "users/1"}


@pytest.mark.parametrize(
    ("topic", "value", "fits"),
    [
        ("notification.commands", SCHEDULE, True),
        ("notification.commands", SCHEDULE | {"added_later": 1}, True),
        ("notification.commands", SCHEDULE | {"type": "message.send"}, False),
        ("notification.commands", {"type": "group.join", "group_id": "g"}, False),
        ("notification.results", {"message_id": "7", "status": "DONE", "reason": None}, True),
        ("notification.results", {"message_id": "7", "status": "SENT", "reason": None}, False),
        ("storage.delete.requests", DELETE, True),
        ("storage.delete.requests", DELETE | {"kind": "mongo"}, False),
        ("storage.delete.results", DELETE | {"status": "DONE", "error": None}, True),
        ("member.events", {"type": "room.left", "room_no": 7, "member_id": "m"}, True),
        ("member.events", {"type": "member.withdrawn"}, False),
    ],
)
def test_published_schemas_tell_good_messages_from_bad(topic, value, fits):
    document = yaml.safe_load((reference.DOCS / "asyncapi.yaml").read_text("utf-8"))
    channel = next(one for one in document["channels"].values() if one["address"] == topic)
    payloads = [message["payload"] for message in channel["messages"].values()]
    schema = {"oneOf": payloads, "components": document["components"]}
    jsonschema.Draft7Validator.check_schema(schema)
    assert jsonschema.Draft7Validator(schema).is_valid(value) is fits
