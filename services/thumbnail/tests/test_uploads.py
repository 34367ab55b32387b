import hashlib
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from devstack.waiting import wait_until

from .deployment import ok, refusal, staging_key
from .pictures import HTML, ORDINARY, SVG, png, raw_png

BAD_SIZE, BAD_TYPE = (400, "INVALID_IMAGE_SIZE"), (400, "INVALID_IMAGE_CONTENT_TYPE")
NOT_COMPLETED, NO_IMAGE = (409, "IMAGE_UPLOAD_NOT_COMPLETED"), (404, "IMAGE_NOT_FOUND")


def queued(deployment):
    return {key for (key,) in deployment.sql("SELECT object_key FROM deletions")}


@pytest.mark.parametrize("name", ["jpeg-mpo", "png-interlaced", "gif-animated", "webp-animated"])
def test_image_is_served_as_it_was_uploaded(deployment, member, doc, name):
    content_type, data = ORDINARY[name]
    image = member.image(doc, data, content_type=content_type, purpose="DOC_CONTENT")
    assert (image["status"], image["size"]) == ("ACTIVE", len(data))
    assert image["objectKey"].startswith(f"users/{member.id}/docs/{doc}/images/")
    served = deployment.http.get(image["imageUrl"])
    assert (served.content, served.headers["content-type"]) == (data, content_type)
    assert "max-age=3600" in served.headers["cache-control"]
    assert deployment.http.get(image["imageUrl"].partition("?")[0]).status_code == 403


def test_type_that_the_upload_claims_is_never_the_one_served(deployment, member, doc):
    data = ORDINARY["jpeg"][1]
    upload = ok(member.upload_url(doc, len(data), "Image/JPG; q=1", "doc_content"))
    member.put(upload, data, "text/html").raise_for_status()
    image = ok(member.complete(upload))
    assert (image["contentType"], image["objectKey"][-4:]) == ("image/jpeg", ".jpg")
    assert deployment.http.get(image["imageUrl"]).headers["content-type"] == "image/jpeg"


def test_size_and_type_are_refused_before_any_upload(member, doc):
    for size in (0, -1, 5 * 2**20 + 1, 2**64):
        assert refusal(member.upload_url(doc, size)) == BAD_SIZE
    assert refusal(member.upload_url(doc, 10, "image/svg+xml")) == BAD_TYPE
    assert refusal(member.upload_url(doc, 10, purpose="AVATAR")) == (400, "INVALID_REQUEST")
    assert member.listed(doc)["thumbnailStatus"] == "EMPTY"
    ok(member.upload_url(doc, 5 * 2**20))


def test_url_takes_only_the_declared_size_and_complete_can_wait_for_it(member, doc):
    upload = ok(member.upload_url(doc, len(png())))
    assert member.put(upload, png() + b"more").status_code == 403
    assert refusal(member.complete(upload)) == NOT_COMPLETED
    member.put(upload, png()).raise_for_status()
    assert ok(member.complete(upload))["status"] == "ACTIVE"


def test_complete_checks_the_size_where_the_store_did_not(deployment, member, doc):
    upload = ok(member.upload_url(doc, 10))
    deployment.put(staging_key(upload), png())
    assert refusal(member.complete(upload)) == BAD_SIZE


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (HTML, BAD_TYPE),
        (SVG, BAD_TYPE),
        (png()[:-100], BAD_TYPE),
        (ORDINARY["gif"][1], BAD_TYPE),
        (raw_png(50_000, 50_000, b""), BAD_SIZE),
    ],
    ids=["html", "svg", "truncated", "other-format", "too-many-pixels"],
)
def test_rejected_upload_is_never_promoted_and_is_queued_for_deletion(
    deployment, member, doc, data, expected
):
    upload = member.upload(doc, data)
    assert refusal(member.complete(upload)) == expected
    assert member.status(upload) == "DELETING"
    assert staging_key(upload) in queued(deployment)
    assert not deployment.keys(upload["objectKey"])
    assert refusal(member.complete(upload)) == NO_IMAGE


def test_reused_url_cannot_change_a_checked_image(member, doc):
    image = member.image(doc, png(1))
    for data in (png(2), HTML.ljust(len(png()))):
        member.put(image, data).raise_for_status()
        assert member.fetch(ok(member.complete(image))["imageUrl"]) == png(1)


def test_racing_uploads_and_completes_agree_on_one_image(member, doc):
    def upload_and_complete(upload, seed):
        member.put(upload, png(seed)).raise_for_status()
        reply = member.complete(upload)
        if reply.status_code == 200:
            return member.fetch(reply.json()["imageUrl"])
        assert refusal(reply) == NOT_COMPLETED
        return None

    # SeaweedFS makes a writer that finds its key busy wait for seconds, hence so few.
    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            upload = ok(member.upload_url(doc, len(png())))
            served = set(pool.map(upload_and_complete, [upload] * 4, range(4)))
            assert served - {None} == {member.fetch(ok(member.complete(upload))["imageUrl"])}


def test_interrupted_complete_is_finished_only_with_the_bytes_that_it_checked(
    deployment, member, doc
):
    upload = member.upload(doc, png(2))
    pin = "UPDATE images SET sha256 = %s, open_promotions = 1 WHERE id = %s"
    deployment.sql(pin, hashlib.sha256(png(1)).digest(), upload["imageId"])
    assert refusal(member.complete(upload)) == NOT_COMPLETED
    member.put(upload, png(1)).raise_for_status()
    assert member.fetch(ok(member.complete(upload))["imageUrl"]) == png(1)


def test_delete_retires_a_content_image_and_no_thumbnail(member, doc):
    path = "/api/images/{imageId}".format_map
    content, thumbnail = member.image(doc, purpose="DOC_CONTENT"), member.thumbnail(doc)
    for _ in range(2):
        deleted = ok(member.call("DELETE", path(content)))
        assert (deleted["status"], deleted["imageUrl"]) == ("DELETING", None)
    assert refusal(member.call("DELETE", path(thumbnail))) == (400, "INVALID_THUMBNAIL_PURPOSE")
    assert member.status(thumbnail) == "ACTIVE"


def test_another_members_image_looks_like_a_missing_one(deployment, member, doc):
    image = member.upload(doc, purpose="DOC_CONTENT")
    other = deployment.member()
    for method, rest in [("GET", ""), ("DELETE", ""), ("POST", "/complete")]:
        replies = [
            other.call(method, f"/api/images/{image_id}{rest}")
            for image_id in (image["imageId"], uuid4(), 7)
        ]
        assert refusal(replies[0]) == NO_IMAGE
        assert len({reply.text for reply in replies}) == 1
    assert member.status(image) == "PENDING"


def test_calls_that_share_a_statement_each_get_their_own_answer(deployment):
    members = [deployment.member() for _ in range(4)]
    docs = [one.create() for one in members]
    pairs = [(caller, owner) for caller in range(4) for owner in range(4)] * 4
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda pair: members[pair[0]].upload_url(docs[pair[1]], 9), pairs)
    for (caller, owner), reply in zip(pairs, replies, strict=True):
        if caller == owner:
            assert members[caller].status(ok(reply)) == "PENDING"
        else:
            assert refusal(reply) == (404, "DOCUMENT_NOT_FOUND")


def test_upload_that_races_its_documents_deletion_is_retired_or_refused(member):
    with ThreadPoolExecutor(8) as pool:
        for _ in range(8):
            doc = member.create()
            uploads = [pool.submit(member.upload_url, doc, 9) for _ in range(6)]
            ok(member.on_document("DELETE", doc))
            for reply in (upload.result() for upload in uploads):
                assert reply.status_code == 404 or member.status(ok(reply)) == "DELETING"


def test_sweeper_leaves_pending_and_unknown_uploads_alone(deployment, member, doc):
    pending, retired = member.upload(doc), member.image(doc)
    unknown = staging_key({"imageId": uuid4()})
    deployment.put(unknown, b"another deployment's")
    deployment.sql("DELETE FROM deletions WHERE object_key = %s", staging_key(retired))
    wait_until(lambda: staging_key(retired) in queued(deployment))
    assert not {staging_key(pending), unknown} & queued(deployment)
