"""One trace across services: through HTTP, two outboxes and Kafka, to a collector."""

import secrets
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from devstack import topics
from devstack.ports import free_port
from devstack.waiting import eventually
from examples.application import open_application
from examples.documents import Documents, picture
from examples.meeting import Meeting
from tests import deployments

TRACED = ("scheduler", "thumbnail", "outbox-worker")


class Trace:
    """The spans that the collector got for one caller's trace."""

    def __init__(self):
        self.id, self.root = secrets.token_hex(16), secrets.token_hex(8)
        self.headers = {"traceparent": f"00-{self.id}-{self.root}-01"}
        self._spans = {}

    async def receive(self, request):
        for group in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            attributes = {one.key: one.value.string_value for one in group.resource.attributes}
            for span in (span for scope in group.scope_spans for span in scope.spans):
                if span.trace_id.hex() == self.id:
                    name = f"{attributes['service.name']}: {span.name}"
                    self._spans[span.span_id.hex()] = name, span.parent_span_id.hex()
        return web.Response(content_type="application/x-protobuf")

    def _path(self, span_id):
        if span_id == self.root:
            return []
        name, parent = self._spans.get(span_id, ("not exported yet", self.root))
        return [*self._path(parent), name]

    async def until_path(self, *names):
        def found():
            assert list(names) in [self._path(span_id) for span_id in self._spans]
            return True

        await eventually(found)

    async def until_on(self, bootstrap, topic):
        async def found():
            records = await topics.consumed(bootstrap, topic)
            parents = [dict(record.headers).get("traceparent", b"") for record in records]
            return any(self.id in parent.decode() for parent in parents)

        await eventually(found)


@pytest.fixture(scope="module")
def collector_port(full_stack):
    port = free_port()
    replicas = deployments.replicas(full_stack, *TRACED)
    for replica in replicas:
        replica.env["AFTERCOMMIT_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
        replica.env["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    with deployments.stopped(full_stack, *TRACED), deployments.running(replicas):
        yield port


@pytest.fixture
async def trace(collector_port):
    trace, collector = Trace(), web.Application()
    collector.router.add_post("/v1/traces", trace.receive)
    async with TestServer(collector, port=collector_port):
        yield trace


@pytest.fixture
async def app(full_stack):
    async with open_application(full_stack.env) as app:
        yield app


async def test_an_http_call_is_followed_to_the_delete_and_its_result(app, trace):
    documents = Documents(app, secrets.token_hex(8))
    doc = await documents.create("Traced")
    await documents.upload(doc, picture("red"), "DOC_CONTENT")
    app.http.headers.update(trace.headers)
    await documents.call("DELETE", f"/document/{doc}")

    await trace.until_path(
        "aftercommit-thumbnail: delete_document",
        "aftercommit-outbox-worker: take in delete request",
        "aftercommit-outbox-worker: delete",
    )
    await trace.until_on(app.env["KAFKA_BOOTSTRAP"], "storage.delete.results")


async def test_a_command_is_followed_to_the_push_and_its_result(app, trace):
    meeting, bootstrap = Meeting(), app.env["KAFKA_BOOTSTRAP"]
    await app.command(*meeting.joins())
    command = meeting.schedule(meeting.welcome(time.time()))
    await topics.produce(bootstrap, "notification.commands", [command], headers=trace.headers)

    await trace.until_path(
        "aftercommit-scheduler: message.schedule", "aftercommit-scheduler: message.send"
    )
    await trace.until_on(bootstrap, "notification.results")
