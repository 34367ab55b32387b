"""Outages, credentials, tracing and `check`, each on a replica of its own."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from devstack.ports import free_port
from devstack.waiting import eventually, wait_until

from .deployment import Deployment, ok, refusal
from .pictures import png

UNAVAILABLE = (503, "SERVICE_UNAVAILABLE")


@pytest.fixture
def own(sandbox):
    return Deployment(sandbox)


def test_outage_is_answered_503_and_loses_nothing(own, proxy):
    postgres, s3 = proxy(own.env["DATABASE_URL"]), proxy(own.bucket.endpoint)
    own.start(
        DATABASE_URL=postgres.url,
        DATABASE_TIMEOUT_SECONDS=3,
        S3_ENDPOINT=s3.url,
        S3_PUBLIC_ENDPOINT=own.bucket.endpoint,
    )
    member = own.member()
    doc = member.create()
    request_token = member.save(doc)

    s3.cut()
    upload = member.upload(doc, png(1))
    reply = member.complete(upload)
    assert (refusal(reply), reply.headers["retry-after"]) == (UNAVAILABLE, "1")
    assert member.listed(doc)["thumbnailStatus"] == "PENDING"
    wait_until(lambda: "s3" in own.http.get(f"{own.service.ops_url}/readyz").json()["problems"])
    s3.restore()

    for fault in (postgres.hang, postgres.cut):
        fault()
        assert refusal(member.upload_url(doc, 9)) == UNAVAILABLE
        assert refusal(member.complete(upload)) == UNAVAILABLE
    postgres.restore()

    wait_until(lambda: member.complete(upload).status_code == 200)
    assert member.fetch(ok(member.confirm(doc, upload, request_token))["thumbnailUrl"]) == png(1)
    assert own.service.ready().terminate() == 0
    assert "X-Amz-Signature" not in own.service.logs


def test_missing_bucket_is_not_mistaken_for_a_missing_upload(own):
    member = own.start().member()
    upload = member.upload(member.create())
    own.bucket.drop()
    assert refusal(member.complete(upload)) == UNAVAILABLE
    checked = own.command("check")
    assert checked.returncode == 1
    assert "ok       postgres" in checked.stdout
    assert "NoSuchBucket" in checked.stdout


def test_urls_follow_rotating_credentials_from_the_default_chain(own, tmp_path):
    issued, config = tmp_path / "issued.json", tmp_path / "config"

    def issue(access_key):
        # botocore renews credentials that are this close to their expiry.
        expiry = datetime.now(UTC) + timedelta(minutes=12)
        keys = {"AccessKeyId": access_key, "SecretAccessKey": own.bucket.secret_key}
        draft = tmp_path / "draft"
        draft.write_text(json.dumps({"Version": 1, "Expiration": expiry.isoformat(), **keys}))
        draft.replace(issued)

    issue(own.bucket.access_key)
    config.write_text(f"[default]\ncredential_process = cat {issued}\n")
    own.start(
        S3_ACCESS_KEY=None,
        S3_SECRET_KEY=None,
        AWS_CONFIG_FILE=config,
        AWS_SHARED_CREDENTIALS_FILE=tmp_path / "none",
    )
    member = own.member()
    doc = member.create()
    assert member.fetch(member.thumbnail(doc)["thumbnailUrl"]) == png()
    issue("ROTATED")
    wait_until(lambda: "Credential=ROTATED" in member.listed(doc)["thumbnailUrl"])
    assert "Credential=ROTATED" in ok(member.upload_url(doc, 9))["uploadUrl"]


async def test_trace_goes_from_the_http_call_to_the_delete_request(own, consumed):
    member = own.start(OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}").member()
    doc = member.create()
    ok(member.upload_url(doc, 9))
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    member.headers["traceparent"] = f"00-{trace_id}-00f067aa0ba902b7-01"
    ok(member.on_document("DELETE", doc))
    for record in await eventually(lambda: consumed(own.env["DELETE_REQUESTS_TOPIC"])):
        assert dict(record.headers)["traceparent"].decode().split("-")[1] == trace_id
