"""The adapter and the operators' commands, through a service process on real Kafka."""

import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from devstack import Sandbox, topics
from devstack.ports import free_port
from devstack.service import run_command
from devstack.waiting import eventually

COPIER = [sys.executable, Path(__file__).with_name("copier.py")]


class Copier:
    def __init__(self, box, bootstrap, partitions=4, **in_config):
        self.box, self.bootstrap = box, bootstrap
        self.source = box.topic(partitions=partitions, **in_config)
        self.env = {
            "KAFKA_BOOTSTRAP": bootstrap,
            "KAFKA_GROUP": self.source,
            "KAFKA_SESSION_SECONDS": 6,
            "IN_TOPIC": self.source,
            "OUT_TOPIC": box.topic(partitions=partitions),
            "DEAD_LETTER_TOPIC": box.topic(),
        }

    def start(self, **env):
        return self.box.spawn([*COPIER, "run"], self.env | env)

    def command(self, *words, **env):
        return run_command([*COPIER, *words], self.env | env)

    async def send(self, values, **options):
        await topics.produce(self.bootstrap, self.source, values, **options)

    async def copies(self, at_least=1, topic="OUT_TOPIC"):
        async def enough():
            records = await topics.consumed(self.bootstrap, self.env[topic])
            assert len({record.value for record in records}) >= at_least
            return records

        return await eventually(enough, timeout=120)


@pytest.fixture
def copier(sandbox, kafka_bootstrap):
    return Copier(sandbox, kafka_bootstrap)


def numbers(count, start=0):
    return [str(number).encode() for number in range(start, start + count)]


async def test_sigkill_in_mid_batch_loses_nothing(copier):
    await copier.send(numbers(1000))
    service = copier.start(BATCH_SECONDS=0.3)
    await copier.copies()
    service.kill()
    assert len(await copier.copies()) < 1000
    copier.start()
    assert {record.value for record in await copier.copies(1000)} == set(numbers(1000))


async def test_rebalances_and_sigterm_neither_lose_nor_repeat(copier):
    first = copier.start(BATCH_SECONDS=0.3).ready()
    await copier.send(numbers(5000))
    second = copier.start(BATCH_SECONDS=0.05).ready()
    assert first.terminate() == 0
    assert sorted(record.value for record in await copier.copies(5000)) == sorted(numbers(5000))
    assert second.metric("aftercommit_kafka_records_total") > 0


async def test_replica_that_was_frozen_past_its_session_rejoins(copier):
    frozen = copier.start(KAFKA_SESSION_SECONDS=2).ready()
    frozen.send_signal(signal.SIGSTOP)
    other = copier.start().ready()
    assert other.terminate() == 0
    frozen.send_signal(signal.SIGCONT)
    await copier.send(numbers(100))
    assert {record.value for record in await copier.copies(100)} == set(numbers(100))


async def test_bug_in_a_handler_ends_the_process_and_commits_nothing(copier):
    await copier.send([b"bug"], partition=0)
    service = copier.start()
    assert service.wait() == 1
    assert "a bug in the handler" in service.logs
    assert all(json.loads(line)["service"] == "copier" for line in service.logs.splitlines())
    assert service.start().wait() == 1


async def test_dead_letter_keeps_bytes_origin_and_time_and_replays_once(copier):
    sent_at = 1_798_000_000_000
    await copier.send([b"1", b"!\xff", b"2"], key=b"k", partition=2, timestamp_ms=sent_at)
    service = copier.start()
    assert [record.value for record in await copier.copies(2)] == [b"1", b"2"]
    (letter,) = await copier.copies(topic="DEAD_LETTER_TOPIC")
    assert (letter.key, letter.value) == (b"k", b"!\xff")
    assert json.loads(copier.command("dead-letters", "list").stdout) == {
        "id": "0:0",
        "cause": "it starts with !",
        "topic": copier.source,
        "partition": "2",
        "offset": "1",
        "timestamp": str(sent_at),
    }
    assert service.metric("aftercommit_dead_letters_total") == 1
    service.terminate()

    assert copier.command("dead-letters", "replay").stdout == "replayed 1\n"
    assert copier.command("dead-letters", "replay").stdout == "replayed 0\n"
    copier.start(STRICT=False)
    assert (b"!\xff", sent_at) in [(r.value, r.timestamp) for r in await copier.copies(3)]


async def test_letter_too_large_for_its_topic_does_not_stall_the_partition(
    sandbox, kafka_bootstrap
):
    copier = Copier(sandbox, kafka_bootstrap, 1, max_message_bytes=8_000_000)
    fits, too_large = b"!" + os.urandom(900_000), b"!" + os.urandom(3_000_000)
    await copier.send([b"!small", fits, too_large, b"after"])
    copier.start()
    assert [record.value for record in await copier.copies()] == [b"after"]
    letters = await copier.copies(3, "DEAD_LETTER_TOPIC")
    assert [letter.value for letter in letters[:2]] == [b"!small", fits]
    assert dict(letters[2].headers)["aftercommit-truncated"] == b"3000001"
    replayed = copier.command("dead-letters", "replay")
    assert (replayed.stdout, "left 0:2" in replayed.stderr) == ("replayed 2\n", True)


async def test_missing_topic_is_named_and_the_service_starts_once_it_is_created(copier):
    missing = f"{copier.source}.later"
    service = copier.start(IN_TOPIC=missing)
    checked = copier.command("check", IN_TOPIC=missing)
    assert checked.returncode == 1
    assert f"topic {missing} is missing" in checked.stdout
    await eventually(lambda: f"topic {missing} is missing" in service.logs)
    assert httpx.get(f"{service.ops_url}/livez").status_code == 200
    assert httpx.get(f"{service.ops_url}/readyz").status_code == 503

    created = copier.command("topics", "create", "--partitions", "3", IN_TOPIC=missing)
    assert f"created {missing}" in created.stdout
    service.ready()
    await topics.produce(copier.bootstrap, missing, [b"1"], partition=1)
    await copier.copies()

    def rows():
        lines = copier.command("partitions", IN_TOPIC=missing).stdout.splitlines()
        table = [line.split() for line in lines[1:]]
        assert [row[1:5] for row in table] == [
            ["0", "0", "0", "0"],
            ["1", "1", "1", "0"],
            ["2", "0", "0", "0"],
        ]
        return table

    assert all(row[5].endswith(f"/{service.pid}") for row in await eventually(rows))


async def test_service_outlasts_a_broker_that_is_absent_killed_and_frozen(own_stack):
    kafka = own_stack.kafka.start()
    with Sandbox(own_stack) as box:
        copier = Copier(box, kafka.bootstrap)
        kafka.stop()
        service = copier.start()
        await eventually(lambda: "cannot connect to" in service.logs)
        kafka.start()
        await copier.send(numbers(100))
        await copier.copies(100)

        def is_unready():
            return httpx.get(f"{service.ops_url}/readyz").status_code == 503

        kafka.kill()
        await eventually(is_unready)
        kafka.start()
        await copier.send(numbers(100, 100))
        assert {record.value for record in await copier.copies(200)} == set(numbers(200))

        service.ready()
        os.kill(kafka.pid, signal.SIGSTOP)
        try:
            await eventually(is_unready)
            assert service.terminate() == 0
        finally:
            os.kill(kafka.pid, signal.SIGCONT)
        assert await topics.consumed(kafka.bootstrap, copier.env["DEAD_LETTER_TOPIC"]) == []


async def test_trace_context_passes_through_kafka_to_the_collector(copier):
    trace_id, spans = "ab" * 16, []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", free_port()), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        service = copier.start(OTLP_ENDPOINT=f"http://127.0.0.1:{collector.server_port}")
        await copier.send([b"1"], headers={"traceparent": f"00-{trace_id}-{'cd' * 8}-01"})
        (copy,) = await copier.copies()
        assert service.terminate() == 0
        collector.shutdown()
    (span,) = spans
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (trace_id, "cd" * 8)
    assert dict(copy.headers)["traceparent"].decode() == f"00-{trace_id}-{span.span_id.hex()}-01"
