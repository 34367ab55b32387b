from datetime import UTC, datetime
from urllib.parse import parse_qs, quote, urlsplit
from uuid import uuid4

import pytest
from botocore import auth, credentials
from botocore.awsrequest import AWSRequest
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercommit_thumbnail import cursors, keys
from aftercommit_thumbnail.shapes import Purpose
from aftercommit_thumbnail.urls import Credentials, Urls, bucket_url

BUCKET = "https://images.s3.eu-west-1.amazonaws.com"
HOUR = 1_800_000_000
TEMPORARY = Credentials("ASIA1", "secret/1", "session+token/=")
seeded = settings(derandomize=True, deadline=None)


def urls_at(now, **options):
    urls = Urls(
        BUCKET, "eu-west-1", upload_seconds=300, read_seconds=3600, clock=lambda: now, **options
    )
    urls.use(TEMPORARY)
    return urls


def query(url):
    return {name: value for name, (value,) in parse_qs(urlsplit(url).query).items()}


@pytest.mark.parametrize("key", ["users/7/a.png", "users/a%2Fb@c/sha256=1/~ +é.png"])
def test_signatures_are_those_that_botocore_makes(key, monkeypatch):
    monkeypatch.setattr(auth, "get_current_datetime", lambda: datetime.fromtimestamp(HOUR, UTC))
    for ours, method, headers, seconds in [
        (urls_at(HOUR + 9).read(key), "GET", {}, 7200),
        (urls_at(HOUR).upload(key, 12), "PUT", {"content-length": "12"}, 300),
    ]:
        request = AWSRequest(method, f"{BUCKET}/{quote(key)}", headers)
        signer = auth.S3SigV4QueryAuth(
            credentials.Credentials(*TEMPORARY), "s3", "eu-west-1", seconds
        )
        signer.add_auth(request)
        assert (urlsplit(ours)[:3], query(ours)) == (urlsplit(request.url)[:3], query(request.url))


def test_replicas_give_one_read_url_for_a_whole_period():
    first, last, next_hour = (urls_at(HOUR + late).read("k") for late in (0, 3599.9, 3600))
    assert first == last != next_hour


def test_new_credentials_replace_cached_urls():
    urls = urls_at(HOUR)
    urls.read("k")
    urls.use(Credentials("ASIA2", "secret/2", "other"))
    assert query(urls.read("k"))["X-Amz-Security-Token"] == "other"


def test_cdn_serves_reads_and_not_uploads():
    urls = urls_at(HOUR, cdn_url="https://cdn.example.com/x/")
    assert urls.read("users/a%2Fb/c.png") == "https://cdn.example.com/x/users/a%252Fb/c.png"
    assert urls.upload("k", 1).startswith(BUCKET)


@pytest.mark.parametrize(
    ("endpoint", "bucket", "virtual_host", "expected"),
    [
        ("https://s3.amazonaws.com", "img", True, "https://img.s3.amazonaws.com"),
        ("https://s3.amazonaws.com", "img.x", True, "https://s3.amazonaws.com/img.x"),
        ("https://Files.Example.com:443/", "img", False, "https://files.example.com/img"),
        ("http://store:8080", "img", False, "http://store:8080/img"),
    ],
)
def test_host_is_signed_as_a_browser_sends_it(endpoint, bucket, virtual_host, expected):
    assert bucket_url(endpoint, bucket, virtual_host=virtual_host) == expected


@seeded
@given(
    st.lists(
        st.text(min_size=1) | st.text("./%2E", min_size=1), min_size=2, max_size=2, unique=True
    )
)
def test_each_id_fills_one_segment_of_its_own(ids):
    image_id = uuid4()
    key = keys.image_key(*ids, Purpose.DOC_CONTENT, image_id, "png")
    _, member, _, doc, _, _ = key.split("/")
    assert member != doc
    assert not member.startswith(".")
    assert key.isascii()
    assert len(key) <= 1024
    assert keys.image_id_of(key) == keys.image_id_of(keys.staging_key(image_id)) == image_id


@seeded
@given(st.datetimes(timezones=st.just(UTC)), st.integers(0, 2**63 - 1))
def test_cursor_keeps_its_position_to_the_microsecond(updated_at, row_id):
    position = cursors.Position(updated_at, row_id)
    assert cursors.decode(cursors.encode(position)) == position
