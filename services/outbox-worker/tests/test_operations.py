"""Outages, restarts and the operators' commands."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pymongo import MongoClient

from devstack import web
from devstack.waiting import eventually


def pauses(service, outbox):
    return service.metric("aftercommit_outbox_settled_total", outbox=outbox, outcome="pause")


async def test_outages_longer_than_the_retry_schedule_fail_nothing(rig, proxy):
    s3, mongo, postgres = map(proxy, (rig.bucket.endpoint, rig.mongo_url, rig.env["DATABASE_URL"]))
    service = rig.start(S3_ENDPOINT=s3.url, MONGO_URL=mongo.url, DATABASE_URL=postgres.url)
    rig.put("users/a", "users/b")
    rig.mongo.blocks.insert_many([{"_id": 1}, {"_id": 2}])

    def ready():
        return web.is_ok(f"{service.ops_url}/readyz")

    s3.cut()
    await rig.send(first := rig.s3_request("users/a"))
    await eventually(lambda: pauses(service, "s3_deletes") >= 4 and not ready())
    assert (await rig.ask(rig.mongo_request(blocks=[1])))[0]["status"] == "DONE"
    assert await rig.answers(first) == [[]]

    mongo.cut()
    s3.restore()
    await rig.send(second := rig.mongo_request(blocks=[2]))
    await rig.answered(first)
    await eventually(lambda: pauses(service, "mongo_deletes") >= 1)

    postgres.cut()
    mongo.restore()
    await rig.send(third := rig.s3_request("users/b"))
    await eventually(lambda: "consumer_paused" in service.logs)
    postgres.restore()

    assert {result["status"] for result in await rig.answered(first, second, third)} == {"DONE"}
    assert (rig.exists("users/a"), rig.exists("users/b"), rig.ids()) == (False, False, [])
    retries = "SELECT retry_count FROM s3_deletes UNION SELECT retry_count FROM mongo_deletes"
    assert rig.sql(retries) == [(0,)]
    assert await rig.records("DEAD_LETTER_TOPIC") == []
    await eventually(ready)


async def test_connections_that_hang_past_the_lease_fail_nothing(rig, proxy):
    s3, mongo, postgres = map(proxy, (rig.bucket.endpoint, rig.mongo_url, rig.env["DATABASE_URL"]))
    urls = {"S3_ENDPOINT": s3.url, "MONGO_URL": mongo.url, "DATABASE_URL": postgres.url}
    service = rig.start(**urls, OUTBOX_LEASE_SECONDS=3, DATABASE_TIMEOUT_SECONDS=3)
    rig.put("users/a")
    rig.mongo.blocks.insert_one({"_id": 1})

    def down(dependency):
        return service.metric("aftercommit_dependency_up", dependency=dependency) == 0

    s3.hang()
    mongo.hang()
    await rig.send(*(requests := [rig.s3_request("users/a"), rig.mongo_request(blocks=[1])]))
    await eventually(lambda: pauses(service, "s3_deletes") and pauses(service, "mongo_deletes"))
    postgres.hang()
    await eventually(lambda: all(map(down, ["s3", "mongodb", "postgres"])))
    for link in s3, mongo, postgres:
        link.restore()

    assert [result["status"] for result in await rig.answered(*requests)] == ["DONE", "DONE"]
    assert (rig.exists("users/a"), rig.ids()) == (False, [])
    retries = "SELECT retry_count FROM s3_deletes UNION SELECT retry_count FROM mongo_deletes"
    assert rig.sql(retries) == [(0,)]
    service.ready()


async def test_wrong_credentials_pause_and_a_killed_workers_rows_are_finished(rig, proxy):
    rig.put("users/a")
    assert rig.run("migrate").returncode == 0
    service = rig.box.spawn("aftercommit-outbox-worker run", rig.env | {"S3_SECRET_KEY": "wrong"})
    await rig.send(request := rig.s3_request("users/a"))
    await eventually(lambda: rig.sql("SELECT 1 FROM s3_deletes WHERE last_error LIKE 's3:%'"))
    assert service.terminate() == 0

    (s3 := proxy(rig.bucket.endpoint)).hang()
    service = rig.box.spawn(service.command, rig.env | {"S3_ENDPOINT": s3.url})
    await eventually(lambda: rig.sql("SELECT 1 FROM s3_deletes WHERE status = 'PROCESSING'"))
    service.kill()
    rig.sql("UPDATE s3_deletes SET lease_until = now() RETURNING 1")

    rig.start()
    assert (await rig.answered(request))[0]["status"] == "DONE"
    assert rig.sql("SELECT retry_count FROM s3_deletes") == [(0,)]
    assert not rig.exists("users/a")


async def test_missing_right_on_one_collection_holds_up_only_its_requests(
    rig, own_stack, monkeypatch
):
    prepare = own_stack.mongo.prepare
    monkeypatch.setattr(own_stack.mongo, "prepare", lambda: [*prepare(), "--auth"])
    url, name = own_stack.mongo.start().url, rig.mongo.name

    def may_remove(collection):
        return [{"resource": {"db": name, "collection": collection}, "actions": ["remove"]}]

    with MongoClient(url) as first:
        first.admin.command("createUser", "root", pwd="secret", roles=["root"])
    with MongoClient(url, username="root", password="secret") as root:
        root.admin.command("createRole", "deleter", privileges=may_remove("blocks"), roles=[])
        root.admin.command("createUser", "worker", pwd="secret", roles=["deleter"])
        for collection in "blocks", "pages":
            root[name][collection].insert_one({"_id": 1})
        rig.start(MONGO_URL=url.replace("//", "//worker:secret@"))

        await rig.send(held := rig.mongo_request(pages=[1]), free := rig.mongo_request(blocks=[1]))
        assert (await rig.answered(free))[0]["status"] == "DONE"
        await eventually(lambda: rig.sql("SELECT 1 FROM mongo_deletes WHERE last_error <> ''"))
        root.admin.command("grantPrivilegesToRole", "deleter", privileges=may_remove("pages"))
        assert (await rig.answered(held))[0]["status"] == "DONE"
        assert [root[name][each].count_documents({}) for each in ("blocks", "pages")] == [0, 0]
    assert rig.sql("SELECT DISTINCT retry_count FROM mongo_deletes") == [(0,)]


async def test_failed_requests_are_listed_and_replayed_once_they_are_allowed(rig):
    rig.put("users/a")
    rig.mongo.blocks.insert_one({"_id": 1})
    service = rig.start(S3_ALLOW=None, MONGO_URL=None, MONGO_ALLOW=None)
    requests = rig.s3_request("users/a"), rig.mongo_request(blocks=[1])
    objects, documents = await rig.ask(*requests)
    assert "S3_ALLOW" in objects["error"]
    assert "MONGO_URL" in documents["error"]
    assert service.terminate() == 0

    listed = [json.loads(line) for line in rig.run("failed list").stdout.splitlines()]
    assert [row["request"] for row in listed] == list(requests)
    replay = rig.run(f"failed replay {listed[0]['id']} 999")
    assert (replay.stdout, replay.returncode) == ("replayed 1\n", 1)
    assert "999" in replay.stderr
    assert rig.run("failed replay --all").stdout == "replayed 1\n"

    rig.start()
    assert {result["status"] for result in await rig.answered(*requests, times=2)} == {"DONE"}
    assert (rig.exists("users/a"), rig.ids()) == (False, [])


def test_check_and_run_name_what_is_wrong(rig):
    refused = rig.run("run", OPS_PORT=0)
    assert refused.returncode == 1
    assert "aftercommit-outbox-worker migrate" in refused.stdout + refused.stderr
    wrong = rig.run("check", S3_ALLOW="no-such-bucket", MONGO_URL="mongodb://me:hunter@2@127.0.0.1")
    assert wrong.returncode == 1
    for cause in ("aftercommit-outbox-worker migrate", "bucket no-such-bucket", "URL-encoded"):
        assert cause in wrong.stdout
    assert "hunter" not in wrong.stdout + wrong.stderr
    rig.run("migrate")
    right = rig.run("check")
    assert right.returncode == 0
    assert "ok       topic retention" in right.stdout


async def test_trace_runs_from_the_request_to_its_result_without_mongodb(rig):
    trace, spans = "a" * 32, set()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                for scope in resource.scope_spans:
                    spans.update((span.trace_id.hex(), span.name) for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        rig.start(OTLP_ENDPOINT=endpoint, MONGO_URL=None, MONGO_ALLOW=None)
        request = rig.s3_request("users/a")
        await rig.send(request, headers={"traceparent": f"00-{trace}-{'b' * 16}-01"})
        assert (await rig.answered(request))[0]["status"] == "DONE"
        await eventually(lambda: spans >= {(trace, "take in delete request"), (trace, "delete")})
        collector.shutdown()
    [result] = await rig.records()
    assert trace.encode() in dict(result.headers)["traceparent"]


async def test_request_is_remembered_for_as_long_as_its_topic_could_replay_it(rig):
    rig.env["DELETE_REQUESTS_TOPIC"] = rig.box.topic(retention_ms=100 * 86_400_000)
    service = rig.start()
    recent, old, repeated = (
        rig.s3_request("users/a", request_id=name) for name in ("recent", "old", "repeated")
    )
    await rig.ask(recent, old, repeated)
    rig.sql("UPDATE s3_deletes SET done_at = now() - interval '99 days' RETURNING 1")
    await rig.send(repeated)
    await rig.answered(repeated, times=2)
    service.terminate()
    rig.sql("""
        UPDATE s3_deletes SET done_at = done_at - interval '30 days'
        WHERE request_id <> 'recent' RETURNING 1
    """)
    service.start()
    kept = "SELECT request_id FROM s3_deletes ORDER BY 1"
    await eventually(lambda: ("old",) not in rig.sql(kept))
    assert rig.sql(kept) == [("recent",), ("repeated",)]
