"""The delete contract, from a Kafka request to its result, on one running worker."""

import json
import time
from datetime import UTC, datetime, timedelta, timezone
from uuid import uuid4

from bson import Binary, ObjectId

from aftercommit_outbox_worker.s3_deletes import VERSIONS_PER_PAGE
from devstack.waiting import eventually

AWKWARD_NAMES = [
    "a space", " leading", "trailing ", "tab\there", "line\nfeed", "carriage\rreturn", "bell\x07",
    "back\\slash", "<a>&amp;\"'", "plus+percent%20", "%2e%2e%2fup", "question?#hash", "한글 😀",
    "e\u0301", "\u00e9", "next\x85line", "\uffff", "...", "..hidden", "star*[x]", "two//slashes",
    "/".join(["long" * 50] * 4),
]  # fmt: skip


def statuses(results):
    return [result["status"] for result in results]


async def test_object_goes_and_the_answer_repeats_the_request(worker):
    worker.put("users/1/a.png", "users/1/a.png.keep")
    request = worker.s3_request("users/1/a.png", request_id=7)
    assert await worker.ask(request | {"new_field": 1}) == [
        request | {"status": "DONE", "error": None}
    ]
    assert (worker.exists("users/1/a.png"), worker.exists("users/1/a.png.keep")) == (False, True)
    assert b"7" in {record.key for record in await worker.records()}


async def test_missing_object_is_done_and_missing_bucket_is_failed(worker):
    names = ["none", "no\\ne", "x" * 1000, "x" * 1000 + "\n"]
    absent = [worker.s3_request(f"users/{name}") for name in names]
    *found, no_bucket = await worker.ask(*absent, worker.s3_request("a", bucket=worker.missing))
    assert statuses([*found, no_bucket]) == ["DONE"] * 4 + ["FAILED"]
    assert "NoSuchBucket" in no_bucket["error"]


async def test_awkward_keys_really_go_and_spare_their_look_alikes(worker):
    keys = [f"users/awkward/{name}" for name in AWKWARD_NAMES]
    spared = [f"users/awkward/{name}" for name in ("trailing", "plus percent ", "question")]
    worker.put(*keys, *spared, "users/up")
    results = await worker.ask(*map(worker.s3_request, keys))
    assert [(result["key"], result["status"]) for result in results] == [(k, "DONE") for k in keys]
    assert [key for key in keys if worker.exists(key)] == []
    assert all(map(worker.exists, [*spared, "users/up"]))


async def test_key_of_a_folder_deletes_its_marker_and_nothing_else(worker):
    kept = {"users/folder/inner/a", "users/folder/a.png"}
    worker.put("users/folder/inner/", "users/folder/empty/", *kept)
    names = ["", "folder", "folder/inner/", "folder/empty/"]
    names += [f"folder/a.png{end}" for end in ("/", "//", "\\")]
    results = await worker.ask(*(worker.s3_request(f"users/{name}") for name in names))
    assert set(statuses(results)) == {"DONE"}
    left = worker.s3.list_object_versions(Bucket=worker.bucket.bucket, Prefix="users/folder")
    assert {version["Key"] for version in left["Versions"]} == kept


async def test_every_version_of_the_exact_key_goes(worker):
    bucket, keys = worker.versioned, ["doc", "/lead", *(f"odd/{name}" for name in AWKWARD_NAMES)]

    def versioning(status):
        worker.s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": status})

    def stored():
        page = worker.s3.list_object_versions(Bucket=bucket)
        return [entry["Key"] for entry in page.get("Versions", []) + page.get("DeleteMarkers", [])]

    worker.put(*keys, bucket=bucket)
    await worker.ask(worker.s3_request("while unversioned", bucket=bucket))
    versioning("Enabled")
    worker.put(*keys, *keys, "doc2", "doc2", "doc-a", "later", "later", bucket=bucket)
    worker.s3.delete_object(Bucket=bucket, Key="doc")
    results = await worker.ask(*(worker.s3_request(key, bucket=bucket) for key in [*keys, "none"]))
    assert set(statuses(results)) == {"DONE"}
    assert sorted(stored()) == ["doc-a", "doc2", "doc2", "later", "later"]
    versioning("Suspended")
    await worker.ask(worker.s3_request("later", bucket=bucket))
    assert "later" not in stored()


async def test_key_with_more_versions_than_a_page_holds_loses_them_all(worker):
    bucket = worker.versioned
    worker.s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    worker.put(*["busy"] * (VERSIONS_PER_PAGE + 10), bucket=bucket)
    assert statuses(await worker.ask(worker.s3_request("busy", bucket=bucket))) == ["DONE"]
    assert not worker.s3.list_object_versions(Bucket=bucket, Prefix="busy").get("Versions")


async def test_key_behind_a_page_of_longer_keys_loses_its_versions(worker):
    bucket, longer = worker.locked, ["crowded-1"] * (VERSIONS_PER_PAGE + 1)
    worker.put("crowded", "crowded", *longer, bucket=bucket)
    assert statuses(await worker.ask(worker.s3_request("crowded", bucket=bucket))) == ["DONE"]
    left = worker.s3.list_object_versions(Bucket=bucket, Prefix="crowded")["Versions"]
    assert [version["Key"] for version in left] == longer


async def test_marker_of_a_full_versioned_folder_is_answered_truthfully(worker):
    bucket, markers = worker.locked, ["full/plain/", "full/tab\t/"]
    inside = {f"{marker}a" for marker in markers}
    worker.put(*inside, *markers, bucket=bucket)
    results = await worker.ask(*(worker.s3_request(key, bucket=bucket) for key in markers))
    failed = {result["key"] for result in results if result["status"] == "FAILED"}
    left = worker.s3.list_object_versions(Bucket=bucket, Prefix="full/")["Versions"]
    assert {version["Key"] for version in left} == inside | failed


async def test_key_that_the_store_refuses_inside_a_200_fails_alone(worker):
    bucket = worker.locked
    worker.s3.put_object(Bucket=bucket, Key="held", Body=b"x", ObjectLockLegalHoldStatus="ON")
    worker.put("free", bucket=bucket)
    held, free = await worker.ask(*(worker.s3_request(k, bucket=bucket) for k in ("held", "free")))
    listed = worker.s3.list_object_versions(Bucket=bucket)["Versions"]
    worker.s3.put_object_legal_hold(Bucket=bucket, Key="held", LegalHold={"Status": "OFF"})
    assert statuses([held, free]) == ["FAILED", "DONE"]
    assert "AccessDenied" in held["error"]
    assert {version["Key"] for version in listed} & {"held", "free"} == {"held"}


async def test_request_outside_the_allow_list_fails_and_touches_nothing(worker):
    worker.put("secret", "users-archive/a")
    worker.mongo.accounts.insert_one({"_id": 1})
    worker.mongo.pages.insert_one({"_id": "kept"})
    results = await worker.ask(
        *map(worker.s3_request, ["secret", "users-archive/a", "users/../secret"]),
        worker.s3_request("users/a", bucket="another"),
        worker.mongo_request(pages=["kept"], accounts=[1]),
        worker.mongo_request(blocks=[1]) | {"database": "admin"},
    )
    assert {(r["status"], r["error"][:11]) for r in results} == {("FAILED", "not allowed")}
    assert all(map(worker.exists, ["secret", "users-archive/a"]))
    assert worker.ids("accounts") == [1]
    assert "kept" in worker.ids("pages")


async def test_repeat_is_answered_again_and_deletes_nothing(worker):
    request = worker.s3_request("users/again")
    await worker.send(request, request)
    await worker.answered(request, times=2)
    worker.put("users/again")
    await worker.send(dict(reversed(request.items())))
    assert statuses(await worker.answered(request, times=3)) == ["DONE"]
    assert worker.exists("users/again")
    await worker.ask(worker.s3_request("users/again"))
    assert not worker.exists("users/again")
    assert len((await worker.answers(request))[0]) == 3


async def test_same_id_for_another_target_is_another_request(worker):
    worker.put("users/first", "users/second")
    first = worker.s3_request("users/first")
    await worker.ask(first)
    await worker.send(first | {"key": "users/second"})
    await worker.answered(first, times=2)
    assert not worker.exists("users/second")


async def test_nothing_goes_before_its_time(worker):
    worker.put("users/soon", "users/next-year")
    soon = datetime.now(timezone(timedelta(hours=9))) + timedelta(seconds=2)
    next_year = datetime.now(UTC) + timedelta(days=365)
    await worker.send(worker.s3_request("users/next-year", not_before=next_year.isoformat()))
    await worker.ask(worker.s3_request("users/soon", not_before=soon.isoformat()))
    assert time.time() >= soon.timestamp()
    assert (worker.exists("users/soon"), worker.exists("users/next-year")) == (False, True)


async def test_documents_go_by_id_of_the_exact_type(worker):
    oid, uuid = ObjectId(), uuid4()
    gone = [oid, Binary.from_uuid(uuid), "plain-id", 7, 2**62 + 1, "$ne", "nul\0"]
    spared = [str(oid), "7", 2**62, "PLAIN-ID"]
    worker.mongo.blocks.drop()
    worker.mongo.blocks.insert_many({"_id": value} for value in gone + spared)
    worker.mongo.pages.insert_many({"_id": number} for number in range(6000))
    request = worker.mongo_request(
        blocks=[
            *({"$oid": str(oid).upper()}, {"$uuid": str(uuid)}, {"$numberLong": str(2**62 + 1)}),
            *("plain-id", 7, "$ne", "nul\0", "missing"),
        ],
        pages=list(range(6000)),
    )
    assert await worker.ask(request) == [request | {"status": "DONE", "error": None}]
    assert worker.ids() == spared
    assert not any(isinstance(value, int) for value in worker.ids("pages"))


async def test_collection_that_refuses_deletes_fails_only_its_own_requests(worker):
    worker.mongo.create_collection("view", viewOn="blocks")
    worker.mongo.pages.insert_one({"_id": "beside a view"})
    refused, done = await worker.ask(
        worker.mongo_request(view=[1], blocks=[1]), worker.mongo_request(pages=["beside a view"])
    )
    assert statuses([refused, done]) == ["FAILED", "DONE"]
    assert f"{worker.mongo.name}.view" in refused["error"]
    assert "beside a view" not in worker.ids("pages")


async def test_query_operator_as_an_id_is_refused_and_deletes_nothing(worker):
    worker.mongo.blocks.drop()
    worker.mongo.blocks.insert_one({"_id": "kept"})
    operators = [{"$ne": None}, {"$regex": ".*"}, {"$oid": "0" * 24, "$gt": ""}, ["kept"], None]
    requests = [worker.mongo_request(blocks=["kept", operator]) for operator in operators]
    for request, result in zip(requests, await worker.ask(*requests), strict=True):
        assert "is not a document id" in result.pop("error")
        assert result == request | {"status": "FAILED"}
    assert worker.ids() == ["kept"]


async def test_bad_records_are_dead_lettered_and_hold_up_nobody(worker):
    unreadable = [b"\xff", b"[" * 100_000, b'{"kind":"s3"}', b'{"request_id":"\\ud800"}']
    answerable = [
        worker.s3_request("users/a", not_before="2030-01-01T00:00:00"),
        worker.s3_request("users/nul\0"),
        worker.s3_request("users/a", kind="ftp"),
        worker.s3_request(5),
    ]
    good = worker.s3_request("users/good")
    await worker.send(*unreadable, *answerable, b"\xef\xbb\xbf" + json.dumps(good).encode())
    results = await worker.answered(*answerable, good)
    assert statuses(results) == ["FAILED"] * 4 + ["DONE"]
    assert "not_before" in results[0]["error"]

    async def dead_lettered():
        letters = {record.value for record in await worker.records("DEAD_LETTER_TOPIC")}
        return letters >= {*unreadable, *(json.dumps(bad).encode() for bad in answerable)}

    await eventually(dead_lettered)
