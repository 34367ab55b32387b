"""A push at intake and at send time."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from firebase_admin import messaging
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercommit_common.errors import Refused
from aftercommit_scheduler.fcm import Target, check_device, check_topic, finish, prepare
from aftercommit_scheduler.fcm.quota import Quota
from fcm_standin import messages

NOW = datetime(2030, 1, 1, tzinfo=UTC)
EPOCH = int(NOW.timestamp())
HELLO = {"title": "Hello"}
PHONE = Target("token", "phone")


def sent(ttl=600, target=PHONE, **push):
    prepared = prepare("m1", to_topic=target.kind == "topic", **push)
    return json.loads(finish(prepared, target, NOW + timedelta(seconds=ttl), NOW))["message"]


def lifetimes(message):
    return (
        message["android"]["ttl"],
        message["apns"]["headers"]["apns-expiration"],
        message["webpush"]["headers"]["TTL"],
    )


@pytest.mark.parametrize("kind", ["token", "fid", "topic"])
def test_the_target_goes_in_its_own_field(kind):
    message = sent(target=Target(kind, "x"))
    assert {key: message[key] for key in message.keys() & {"token", "fid", "topic"}} == {kind: "x"}


def test_numbers_and_booleans_become_strings_and_nulls_are_left_out():
    data = {"n": 7, "big": 2**70, "f": 1.5, "yes": True, "none": None, "nul": "a\0b"}
    assert sent(data=data)["data"] == {
        "n": "7",
        "big": str(2**70),
        "f": "1.5",
        "yes": "true",
        "nul": "a\0b",
        "aftercommit_id": "m1",
    }
    assert "\0" not in prepare("m1", to_topic=False, data=data)


def test_the_id_reaches_a_platform_whose_data_replaces_the_common_data():
    message = sent(data={"a": 1}, android={"data": {"b": 2}}, webpush={"data": {}})
    assert message["android"]["data"] == {"b": "2", "aftercommit_id": "m1"}
    assert "data" not in message["webpush"]


@pytest.mark.parametrize(
    ("ttl", "expected"),
    [
        (600.9, ("600s", str(EPOCH + 600), "600")),
        (-5, ("0s", "0", "0")),
        (10**8, ("2419200s", str(EPOCH + 2419200), "2419200")),
    ],
)
def test_the_expiry_bounds_the_lifetime_on_every_platform(ttl, expected):
    assert lifetimes(sent(ttl)) == expected


@pytest.mark.parametrize(("own", "kept"), [(30, 30), (9000, 600)])
def test_a_platforms_own_lifetime_can_only_shorten_it(own, kept):
    message = sent(
        android={"ttl": f"{own}s"},
        apns={"headers": {"APNS-Expiration": EPOCH + own}},
        webpush={"headers": {"ttl": own}},
    )
    assert lifetimes(message) == (f"{kept}s", str(EPOCH + kept), str(kept))
    assert list(message["webpush"]["headers"]) == ["TTL"]


def test_a_data_only_push_is_a_background_push_for_apple():
    message = sent(data={"a": "b"}, priority="high")
    assert message["android"]["priority"] == "high"
    assert message["apns"]["headers"]["apns-priority"] == "5"
    assert message["apns"]["headers"]["apns-push-type"] == "background"
    assert message["apns"]["payload"] == {"aps": {"content-available": 1}}


@pytest.mark.parametrize(
    "push", [{"notification": HELLO}, {"apns": {"payload": {"aps": {"alert": "Hello"}}}}]
)
def test_priority_and_collapse_key_are_spelled_out_for_each_platform(push):
    message = sent(priority="HIGH", collapse_key="eta", **push)
    assert message["android"] == {"priority": "high", "collapse_key": "eta", "ttl": "600s"}
    assert message["apns"]["headers"] == {
        "apns-priority": "10",
        "apns-collapse-id": "eta",
        "apns-expiration": str(EPOCH + 600),
    }
    assert message["webpush"]["headers"] == {"Urgency": "high", "Topic": "eta", "TTL": "600"}


def test_a_collapse_key_that_a_platform_would_reject_is_hashed_for_it():
    message = sent(collapse_key="회의:" * 20)
    assert message["android"]["collapse_key"] == "회의:" * 20
    assert len(message["apns"]["headers"]["apns-collapse-id"]) == 32
    assert message["webpush"]["headers"]["Topic"].isalnum()


def test_a_platforms_block_wins_and_leaves_no_trace_on_the_next_push():
    own = sent(priority="high", android={"priority": "normal"}, apns={"headers": {"x": "y"}})
    assert own["android"]["priority"] == "normal"
    following = sent(priority="high")
    assert following["android"]["priority"] == "high"
    assert "x" not in following["apns"]["headers"]


def test_camel_case_means_the_same_as_snake_case():
    camel = {"collapseKey": "k", "notification": {"channelId": "c", "visibility": "public"}}
    snake = {"collapse_key": "k", "notification": {"channel_id": "c", "visibility": "PUBLIC"}}
    assert sent(android=camel) == sent(android=snake)


def test_every_field_that_the_sdk_can_write_passes_unchanged():
    text = dict.fromkeys(
        ["title", "body", "icon", "sound", "tag", "click_action", "body_loc_key", "title_loc_key"],
        "x",
    )
    flags = ["sticky", "local_only", "default_sound", "default_vibrate_timings"]
    shown = messaging.AndroidNotification(
        **text,
        **dict.fromkeys([*flags, "default_light_settings"], True),
        **dict.fromkeys(["channel_id", "image", "ticker"], "x"),
        color="#aabbcc",
        body_loc_args=["1"],
        title_loc_args=["2"],
        event_timestamp=NOW,
        priority="max",
        vibrate_timings_millis=[100, 2000],
        light_settings=messaging.LightSettings("#aabbcc", 100, 200),
        visibility="secret",
        notification_count=3,
        proxy="if_priority_lowered",
    )
    written = messaging.Message(
        topic="t",
        notification=messaging.Notification("a", "b", "https://example.com/c.png"),
        android=messaging.AndroidConfig(
            "k", "high", 1.5, "app", None, shown, messaging.AndroidFCMOptions("l"), True, True, True
        ),
        apns=messaging.APNSConfig(
            {"apns-priority": "10"},
            messaging.APNSPayload(messaging.Aps("hi", 1, mutable_content=True), own={"a": [1]}),
            messaging.APNSFCMOptions("l", "https://example.com/c.png"),
            "activity",
        ),
        webpush=messaging.WebpushConfig(
            {"Urgency": "low"},
            None,
            messaging.WebpushNotification("a", "b", require_interaction=True),
            messaging.WebpushFCMOptions("https://example.com"),
        ),
    )
    push = json.loads(str(written))
    del push["topic"]
    prepared = json.loads(prepare("m1", to_topic=True, **push))
    assert prepared == push | {"data": {"aftercommit_id": "m1"}}


@pytest.mark.parametrize(("to_topic", "limit"), [(False, 4096), (True, 2048)])
def test_the_size_limit_counts_bytes_and_includes_the_id(to_topic, limit):
    room = limit - len("aftercommit_id" + "m1" + "k" + "title" + "Hello")
    fitting = "한" * (room // 3) + "x" * (room % 3)
    prepare("m1", to_topic=to_topic, notification=HELLO, data={"k": fitting})
    with pytest.raises(Refused, match=f"{limit + 1} bytes.*takes {limit}"):
        prepare("m1", to_topic=to_topic, notification=HELLO, data={"k": fitting + "x"})


def test_platforms_do_not_count_against_each_other():
    large = {"data": {"k": "x" * 4000}}
    prepare("m1", to_topic=False, android=large, webpush=large)


@pytest.mark.parametrize(
    ("push", "cause"),
    [
        *(
            ({"data": {key: "x"}}, "reserved")
            for key in ["from", "message_type", "google.c", "gcm", "aftercommit_id"]
        ),
        ({"android": {"data": {"from": "x"}}}, "android.data key 'from' is reserved"),
        ({"data": {"k": {"nested": 1}}}, "send nested JSON as a string"),
        ({"data": {"k": "\ud800"}}, "lone surrogate"),
        ({"collapse_key": "\ud800"}, "lone surrogate"),
        ({"notification": {"titel": "x"}}, "notification has no field 'titel'"),
        ({"notification": {"body": "x" * 4096}}, "FCM takes 4096"),
        ({"apns": {"payload": {"own": ["x" * 4096]}}}, "on apns"),
        ({"apns": {"payload": {"aps": 1}}}, "apns.payload.aps must be an object"),
        ({"apns": {"headers": {"apns-expiration": "soon"}}}, "whole number of seconds"),
        ({"apns": {"headers": {"x": "y" * 70_000}}}, "in all"),
        ({"priority": "urgent"}, "priority must be one of normal, high"),
        ({"android": {"ttl": 60}}, "android.ttl must be a duration"),
        ({"android": {"collapse_key": "a", "collapseKey": "b"}}, "twice"),
        ({"webpush": {"fcm_options": {"link": "http://example.com"}}}, "https://"),
    ],
)
def test_what_fcm_would_reject_is_refused_with_its_cause(push, cause):
    with pytest.raises(Refused, match=cause):
        prepare("m1", to_topic=False, **push)


def test_names_are_checked():
    assert check_topic("/topics/a-b_c.d~e%20") == "a-b_c.d~e%20"
    assert check_device(" abc:APA91-_\n") == "abc:APA91-_"
    for name in ["", "a b", "a\nb", "회의", "..", "x" * 3000]:
        with pytest.raises(Refused):
            check_topic(name)
        with pytest.raises(Refused):
            check_device(name)


KEYS = st.sampled_from(
    ["data", "notification", "headers", "payload", "aps", "ttl", "TTL", "title", "priority", "k"]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["high", "5s"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=5
)
FIELDS = ["data", "notification", "priority", "collapse_key", "android", "apns", "webpush"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2))
def test_any_json_is_refused_or_becomes_a_valid_message(push):
    try:
        message = sent(**push)
    except Refused:
        return
    assert messages.objection(messages.decode_message(json.dumps(message))) is None
    assert message["data"]["aftercommit_id"] == "m1"


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 40), st.lists(st.sampled_from([0, 0, 0, 0.01, 0.3, 5]), max_size=150))
def test_no_window_holds_more_starts_than_the_quota(limit, gaps):
    quota, now, starts = Quota(limit, 1), 0.0, []
    for gap in gaps:
        now += gap
        starts.append(now + quota.reserve(now, float("inf")))
    assert all(late - early > 0.999 for early, late in zip(starts, starts[limit:], strict=False))
