"""The client against the stand-in, and the stand-in against the bare SDK."""

import asyncio
import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import pytest
from firebase_admin import messaging
from pydantic import ValidationError

from aftercommit_common.errors import Outage
from aftercommit_scheduler.fcm import Client, FcmSettings, Outcome, Target, finish, prepare, results
from devstack.ports import free_port
from devstack.waiting import eventually
from fcm_standin import account, sdk
from fcm_standin.control import Control


def push(to="phone", kind="token"):
    now = datetime.now(UTC)
    prepared = prepare("m1", to_topic=kind == "topic")
    return finish(prepared, Target(kind, to), now + timedelta(hours=1), now)


def client_of(fcm, **settings):
    defaults = {"fcm_credentials": fcm.credentials, "fcm_endpoint": fcm.url}
    return Client(FcmSettings(**defaults | settings))


async def test_a_batch_shares_one_access_token_and_arrives_once(fcm, client):
    sent = await asyncio.gather(*(client.send(push(f"phone-{n}")) for n in range(300)))
    assert {result.outcome for result in sent} == {Outcome.ACCEPTED}
    assert fcm.requests() == {"token": 1, "send": 300}
    assert [message["data"] for message in fcm.inbox("phone-7")] == [{"aftercommit_id": "m1"}]


@pytest.mark.parametrize("device", ["abc:APA91b-_", "a/b?c#d%2F+{e}"])
async def test_a_topic_reaches_a_device_only_while_it_is_subscribed(fcm, client, device):
    for change in (client.subscribe, client.subscribe, client.unsubscribe, client.unsubscribe):
        assert (await change(device, "a%20b")).outcome is Outcome.ACCEPTED
        await client.send(push("a%20b", "topic"))
    assert [send["devices"] for send in fcm.sends()] == [[device], [device], [], []]
    assert len(fcm.inbox(device)) == 2


async def test_an_uninstalled_app_is_a_dead_token_for_every_call(fcm, client):
    fcm.unregister("phone")
    calls = client.send(push()), client.subscribe("phone", "t"), client.unsubscribe("phone", "t")
    assert [result.outcome for result in await asyncio.gather(*calls)] == [Outcome.DEAD_TOKEN] * 3


BAD_TOKEN = "The registration token is not a valid FCM registration token"


@pytest.mark.parametrize(
    ("fault", "outcome", "retry_after", "unknown"),
    [
        ({"status": 400, "message": BAD_TOKEN}, Outcome.DEAD_TOKEN, None, False),
        ({"status": 400, "message": "Invalid key: registration"}, Outcome.REFUSED, None, False),
        ({"status": 403, "code": "SENDER_ID_MISMATCH"}, Outcome.REFUSED, None, False),
        ({"status": 401, "code": "THIRD_PARTY_AUTH_ERROR"}, Outcome.RETRY, None, False),
        ({"status": 401}, Outcome.OUTAGE, None, False),
        ({"status": 403}, Outcome.OUTAGE, None, False),
        ({"status": 429}, Outcome.OUTAGE, 60, False),
        ({"status": 429, "retry_after": 7}, Outcome.OUTAGE, 7, False),
        ({"status": 429, "message": "Topic quota exceeded."}, Outcome.RETRY, 60, False),
        ({"status": 503, "retry_after": 3}, Outcome.OUTAGE, 3, False),
        ({"status": 500}, Outcome.OUTAGE, None, True),
        ({"status": 500, "target": "phone", "retry_after": 2}, Outcome.RETRY, 2, True),
        ({"status": 502}, Outcome.OUTAGE, None, True),
        ({"kind": "drop", "accept": True}, Outcome.OUTAGE, None, True),
    ],
)
async def test_each_failure_has_its_outcome_after_one_request(
    fcm, client, fault, outcome, retry_after, unknown
):
    fcm.fail(**fault)
    result = await client.send(push())
    assert result.outcome is outcome
    assert (result.retry_after_seconds, result.unknown) == (retry_after, unknown)
    assert fcm.requests()["send"] == 1
    fcm.heal()
    assert (await client.send(push())).outcome is Outcome.ACCEPTED


async def test_an_unsubscribe_is_not_repeated_when_its_connection_closes(fcm, client):
    await client.subscribe("phone", "t")
    fcm.drop(times=1)
    assert (await client.unsubscribe("phone", "t")).outcome is Outcome.OUTAGE
    assert fcm.requests()["unsubscribe"] == 1


async def test_a_wrong_endpoint_retires_no_device(fcm):
    async with client_of(fcm, fcm_endpoint=f"{fcm.url}/elsewhere") as client:
        assert (await client.send(push())).outcome is Outcome.OUTAGE
        assert (await client.subscribe("phone", "t")).outcome is Outcome.OUTAGE


async def test_a_refused_connection_is_certainly_not_sent_and_names_no_token(fcm):
    async with client_of(fcm, fcm_endpoint=f"http://127.0.0.1:{free_port()}") as client:
        result = await client.subscribe("secret-token", "t")
    assert (result.outcome, result.unknown) == (Outcome.OUTAGE, False)
    assert "ConnectionRefusedError" in result.cause
    assert "secret-token" not in result.cause


async def test_when_fcm_hangs_only_the_pushes_that_went_out_are_unknown(fcm):
    async with client_of(fcm, fcm_timeout_seconds=2, fcm_connections=3) as client:
        await client.probe()
        fcm.hang(accept=True)
        sent = await asyncio.gather(*(client.send(push()) for _ in range(50)))
    assert {result.outcome for result in sent} == {Outcome.OUTAGE}
    assert sum(result.unknown for result in sent) == fcm.count() == 3


async def test_a_backlog_beyond_the_quota_is_paced_and_the_rest_handed_back(fcm):
    async with client_of(fcm, fcm_subscriptions_per_second=10, fcm_timeout_seconds=2) as client:
        await client.probe()
        began = time.monotonic()
        changes = await asyncio.gather(*(client.subscribe(f"p{n}", "t") for n in range(60)))
    assert time.monotonic() - began > 1.5
    accepted = sum(result.outcome is Outcome.ACCEPTED for result in changes)
    assert 10 < accepted == fcm.requests()["subscribe"] <= 21
    assert {result.outcome for result in changes[accepted:]} == {Outcome.OUTAGE}


async def test_the_probe_delivers_nothing_and_names_what_is_wrong(fcm, client):
    await client.probe()
    assert fcm.count() == 0
    fcm.fail(403)
    with pytest.raises(Outage, match="403 PERMISSION_DENIED"):
        await client.probe()


async def test_a_revoked_access_token_is_replaced(fcm, client):
    await client.probe()
    fcm.revoke_access_tokens()
    assert (await client.send(push())).outcome is Outcome.OUTAGE
    assert (await client.send(push())).outcome is Outcome.ACCEPTED


async def test_pushes_flow_while_a_token_is_being_renewed(fcm, client, monkeypatch):
    await client.probe()
    monkeypatch.setattr("aftercommit_scheduler.fcm.credentials._RENEW_AHEAD_SECONDS", 4000)
    fcm.hang(on="token")

    async def renewing():
        assert (await client.send(push())).outcome is Outcome.ACCEPTED
        return fcm.requests()["token"] == 2

    await eventually(renewing)
    assert (await client.send(push())).outcome is Outcome.ACCEPTED
    fcm.heal()


@pytest.mark.parametrize("broken", ["missing", "not json", "[]", "another key"])
async def test_bad_credentials_are_an_outage_until_the_file_is_mended(fcm, client, broken):
    good = fcm.credentials.read_text()
    if broken == "missing":
        fcm.credentials.unlink()
    elif broken == "another key":
        account.Account(account.new_key()).write(fcm.credentials, fcm.url)
    else:
        fcm.credentials.write_text(broken)
    result = await client.send(push())
    assert (result.outcome, result.unknown) == (Outcome.OUTAGE, False)
    assert result.cause.startswith("no access token")
    assert "timed out" not in result.cause

    async def accepted():
        return (await client.send(push())).outcome is Outcome.ACCEPTED

    fcm.credentials.write_text(good)
    await eventually(accepted)


async def test_application_default_credentials_serve_when_no_file_is_set(fcm, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(fcm.credentials))
    settings = FcmSettings.model_construct(fcm_endpoint=fcm.url)
    async with Client(settings) as client:
        assert (await client.send(push())).outcome is Outcome.ACCEPTED


def test_the_workload_identity_is_never_sent_over_plain_http():
    with pytest.raises(ValidationError, match="needs FCM_CREDENTIALS"):
        FcmSettings(fcm_endpoint="http://127.0.0.1:1")


def test_retry_after_may_be_a_date_and_nonsense_is_ignored():
    def wait(header):
        return results.of_send(503, b"", header).retry_after_seconds

    assert 100 < wait(formatdate(time.time() + 120, usegmt=True)) <= 120
    assert [wait(header) for header in ("soon", "-1", "nan", "1e99")] == [None, 0, 0, 3600]


@pytest.mark.parametrize(
    ("field", "outcome"), [("message.token", Outcome.DEAD_TOKEN), ("message.data", Outcome.REFUSED)]
)
def test_a_field_violation_says_whether_the_token_is_at_fault(field, outcome):
    details = [{"fieldViolations": [{"field": field}]}]
    error = {"status": "INVALID_ARGUMENT", "message": "Bad " + "t" * 150, "details": details}
    result = results.of_send(400, json.dumps({"error": error}).encode(), None)
    assert (result.outcome, result.cause) == (outcome, "FCM answered 400 INVALID_ARGUMENT: Bad ...")


def test_the_bare_sdk_works_with_the_stand_in(fcm):
    app = sdk.connect(fcm.credentials, fcm.url)
    fcm.unregister("gone")
    joined = messaging.subscribe_to_topic(["a:1", "b", "gone"], "news", app=app)
    assert [(error.index, error.reason) for error in joined.errors] == [(2, "UNREGISTERED")]
    assert messaging.unsubscribe_from_topic(["b"], "news", app=app).success_count == 1
    messaging.send(messaging.Message(topic="news", data={"a": "b"}), app=app)
    assert (fcm.inbox("a:1"), fcm.inbox("b")) == ([{"topic": "news", "data": {"a": "b"}}], [])
    with pytest.raises(messaging.UnregisteredError):
        messaging.send(messaging.Message(fid="gone"), app=app)


async def test_a_client_outlives_a_restart_of_the_stand_in(tmp_path):
    port, credentials = free_port(), tmp_path / "account.json"
    url = f"http://127.0.0.1:{port}"
    arguments = ["--port", str(port), "--write-credentials", credentials]

    async def delivered():
        return (await client.send(push())).outcome is Outcome.ACCEPTED

    async with Client(FcmSettings(fcm_credentials=credentials, fcm_endpoint=url)) as client:
        for _ in range(2):
            with subprocess.Popen([sys.executable, "-m", "fcm_standin", *arguments]) as process:
                try:
                    await eventually(delivered)
                    assert Control(url).count() == 1
                finally:
                    process.terminate()
            assert process.returncode == 0
