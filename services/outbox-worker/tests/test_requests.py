"""The request parser and the allow-lists, with plain values."""

import json
import posixpath

import pytest
from bson import Binary, ObjectId
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercommit_common.errors import Refused
from aftercommit_outbox_worker.allow import MongoAllowed, S3Allowed
from aftercommit_outbox_worker.requests import (
    MAX_REQUEST_BYTES,
    S3Delete,
    accept,
    document_id,
    refusal,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

S3 = {"request_id": "r", "kind": "s3", "bucket": "media", "key": "users/a"}
MONGO = {"request_id": "r", "kind": "mongo", "database": "app", "collections": {"blocks": [1, "a"]}}
OID = "0123456789abcdef01234567"

words = st.sampled_from(
    ["$oid", "$uuid", "$numberLong", "$ne", OID, OID + "\n", "9" * 19, "s3", "mongo", "", "\0"]
) | st.text(st.characters(exclude_categories=()), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=6,
)
near_misses = st.builds(
    lambda request, changes: json.dumps(request | changes).encode(),
    st.sampled_from([S3, MONGO]),
    st.dictionaries(st.sampled_from([*S3, *MONGO, "not_before", "status"]), values, max_size=2)
    | st.builds(lambda ids: {"collections": {"blocks": ids}}, st.lists(values, max_size=3)),
)
damaged = st.builds(
    lambda record, at, junk: record[:at] + junk + record[at + 1 :],
    near_misses,
    st.integers(0, 90),
    st.binary(max_size=2),
)


def fingerprint(request):
    return accept(json.dumps(request).encode()).fingerprint


@seeded
@given(near_misses | damaged)
def test_any_record_is_accepted_as_storable_or_refused_with_a_sendable_answer(record):
    try:
        accepted = accept(record)
    except Refused as refused:
        cause = refused.cause
    else:
        assert "\0" not in accepted.request + accepted.request_id
        assert accept(accepted.request.encode()).fingerprint == accepted.fingerprint
        return
    if answer := refusal(record, cause):
        result = json.loads(answer[1])
        assert (result["status"], str(result["request_id"])) == ("FAILED", answer[0].decode())


@seeded
@given(values)
def test_id_is_a_scalar_or_refused(value):
    try:
        parsed = document_id(json.loads(json.dumps(value).replace("\\ud", "\\u0")))
    except Refused:
        return
    assert type(parsed) in {str, int, ObjectId, Binary}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (S3 | {"request_id": 7}, S3 | {"request_id": "7"}),
        (S3, S3 | {"not_before": "2030-01-01T00:00:00Z", "unknown": 1}),
        (MONGO, MONGO | {"collections": {"blocks": ["a", {"$numberLong": "1"}, 1]}}),
        (
            MONGO | {"collections": {"a": [{"$oid": OID}], "b": []}},
            MONGO | {"collections": {"b": [], "a": [{"$oid": OID.upper()}]}},
        ),
    ],
)
def test_another_spelling_is_the_same_request(one, other):
    assert fingerprint(one) == fingerprint(other)


def test_another_id_or_target_is_another_request():
    changes = [{}, {"request_id": "R"}, {"bucket": "media/users", "key": "a"}, {"key": "users/A"}]
    ids = [[1], ["1"], [OID], [{"$oid": OID}], [f"oid:{OID}"], [1, 2]]
    requests = [S3 | change for change in changes]
    requests += [MONGO | {"collections": {name: values}} for values in ids for name in "ab"]
    assert len(set(map(fingerprint, requests))) == len(requests)


def test_fingerprints_that_are_stored_never_change():
    request = MONGO | {"collections": {"a": [1, "a", {"$oid": OID}, {"$uuid": "0" * 32}]}}
    assert [fingerprint(S3).hex()[:16], fingerprint(request).hex()[:16]] == [
        "6728607b7d2e4ce9",
        "fc0ccc72f2038f91",
    ]


@pytest.mark.parametrize("more", [{"database": None, "collections": None}, {"status": "OPEN"}])
def test_refusal_repeats_the_target_whatever_else_the_request_holds(more):
    _, answer = refusal(json.dumps(S3 | more | {"not_before": 5}).encode(), "why")
    assert json.loads(answer) == S3 | {"status": "FAILED", "error": "why"}


def test_request_whose_result_would_not_fit_is_refused_with_one_that_does():
    record = json.dumps(MONGO | {"collections": {"blocks": ["x" * 1000] * 950}}).encode()
    with pytest.raises(Refused, match="split it") as raised:
        accept(record)
    assert len(refusal(record, raised.value.cause)[1]) < MAX_REQUEST_BYTES


@seeded
@given(st.lists(st.sampled_from(["users", "/", "/", "\\", ".", "..", "a", "-x"]), max_size=7))
def test_allowed_key_stays_under_its_prefix_however_a_store_resolves_it(parts):
    key = "users" + "".join(parts)
    if S3Allowed(["media/users"]).denial(S3Delete(request_id=1, bucket="media", key=key)) is None:
        assert key.startswith("users/")
        assert (posixpath.normpath(key.replace("\\", "/")) + "/").startswith("users/")


@pytest.mark.parametrize(
    ("entries", "bucket", "key", "allowed"),
    [
        ([], "media", "a", False),
        (["media"], "media", "a..b/...", True),
        (["media/"], "media", "a", True),
        (["media"], "media", "/", False),
        (["media"], "media2", "a", False),
        (["media/a", "media/b/"], "media", "b/c", True),
        (["media/a", "other/b"], "media", "b/c", False),
        (["media/users"], "media", "Users/a", False),
    ],
)
def test_only_listed_buckets_and_folders_are_allowed(entries, bucket, key, allowed):
    denial = S3Allowed(entries).denial(S3Delete(request_id=1, bucket=bucket, key=key))
    assert (denial is None) == allowed


@pytest.mark.parametrize(
    ("kind", "entry"),
    [
        (S3Allowed, "s3://media/users"),
        (S3Allowed, "media/users/*"),
        (S3Allowed, "*"),
        (S3Allowed, "/users"),
        (MongoAllowed, "app"),
        (MongoAllowed, "app.*"),
    ],
)
def test_entry_that_would_not_mean_what_it_seems_to_is_refused(kind, entry):
    with pytest.raises(ValueError, match="must be"):
        kind([entry])
