import time

import jwt
import pytest

from .deployment import ORIGIN, ok, refusal, token

INVALID = (400, "INVALID_REQUEST")


def operations(deployment):
    paths = ok(deployment.http.get(f"{deployment.url}/openapi.json"))["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def test_every_call_needs_a_valid_token(deployment):
    claims = {"sub": "someone", "exp": time.time() + 60}
    wrong = [
        "",
        "Bearer",
        f"Basic {token('someone')}",
        f"Bearer {token('someone', exp=int(time.time()) - 1)}",
        f"Bearer {token('someone', exp=None)}",
        f"Bearer {jwt.encode(claims, 'another secret of thirty-two bytes')}",
        f"Bearer {jwt.encode(claims, None, 'none')}",
    ]
    found = operations(deployment)
    assert len(found) == 9
    for method, path in found:
        for authorization in wrong:
            headers = {"Authorization": authorization}
            reply = deployment.http.request(method, deployment.url + path, headers=headers)
            assert refusal(reply) == (401, "LOGIN_REQUIRED")
            assert reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"title=x",
        b"[]",
        b'{"title": 7}',
        b'{"title": "a\\u0000b"}',
        b'{"title": "\\ud800"}',
        b'{"title": "\xff"}',
        b'{"title": "%s"}' % (b"x" * 1025),
        b'{"title": "x", "y": %s}' % (b"[" * 20_000 + b"]" * 20_000),
    ],
    ids=lambda body: ascii(body[:24]),
)
def test_bad_body_is_refused(member, body):
    assert refusal(member.call("POST", "/api/document", content=body)) == INVALID
    assert member.documents() == []


def test_byte_order_mark_and_unknown_fields_are_accepted(member):
    ok(member.call("POST", "/api/document", content=b'\xef\xbb\xbf{"title": "x", "more": 1}'))


def test_null_stands_for_an_absent_body_or_field(member):
    doc = member.create(ownerId=None, docId=None)
    for body in (b"null", b'{"title": null}'):
        ok(member.call("PUT", f"/api/document/{doc}/save/1", content=body))
    assert member.listed(doc)["title"] == "Notes"


def test_large_body_is_refused_with_or_without_a_length(member):
    for content in (bytes(70_000), iter([bytes(35_000)] * 2)):
        reply = member.call("POST", "/api/document", content=content)
        assert refusal(reply) == (413, "REQUEST_TOO_LARGE")


@pytest.mark.parametrize("doc_id", ["%00", "%ff", "x" * 600], ids=["nul", "not-utf-8", "long"])
def test_id_that_cannot_exist_is_refused(member, doc_id):
    assert refusal(member.call("DELETE", f"/api/document/{doc_id}")) == INVALID


def test_unknown_path_and_method_have_the_error_shape(member):
    assert refusal(member.call("GET", "/api/documents")) == (404, "ROUTE_NOT_FOUND")
    reply = member.call("PATCH", "/api/document")
    assert (refusal(reply), reply.headers["allow"]) == ((405, "METHOD_NOT_ALLOWED"), "POST, GET")


def test_only_allowed_origins_may_call_and_they_can_read_errors(deployment):
    def allowed(method, origin):
        headers = {
            "Origin": origin,
            "Access-Control-Request-Method": "PUT",
            "Access-Control-Request-Headers": "authorization,content-type,traceparent",
        }
        reply = deployment.http.request(method, f"{deployment.url}/api/document", headers=headers)
        return reply.status_code, reply.headers.get("access-control-allow-origin")

    assert allowed("OPTIONS", ORIGIN) == (200, ORIGIN)
    assert allowed("GET", ORIGIN) == (401, ORIGIN)
    assert allowed("OPTIONS", "https://other.example.com") == (400, None)
    assert allowed("GET", "https://other.example.com") == (401, None)


def test_docs_page_needs_nothing_from_elsewhere(deployment):
    page = deployment.http.get(f"{deployment.url}/docs")
    assert page.headers["content-type"].startswith("text/html")
    assert 'fetch("openapi.json")' in page.text
    assert "//" not in page.text


def test_calls_are_counted_by_operation_and_status(deployment, member):
    def count():
        name = "aftercommit_thumbnail_request_seconds_count"
        return deployment.service.metric(name, operation="delete_document", status="404")

    before = count()
    member.on_document("DELETE", "missing")
    assert count() == before + 1
